"""What `np.stack` and `sliding_window_view` give while tracing: a small array of tensors.

A stack adds no node of its own. Its axes are unrolled, so folding them leaves plain slices and
maps in the graph, as if the function had looped over its window.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tilecore.graph.folds import COMBINE
from tilecore.graph.primitive import Symbolic
from tilecore.graph.shifts import crop, spelled_out
from tilecore.graph.trace.refusals import no_attribute, spelled
from tilecore.graph.trace.spellings import NARROW_INTEGERS, squared_size
from tilecore.values import limits
from tilecore.values.dtypes import Array, is_inexact, promote
from tilecore.values.errors import InputError, LimitError, brief
from tilecore.values.shapes import Shape, as_shape, normal_axes


def sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> "Stack":
    sizes = as_shape(window_shape if np.iterable(window_shape) else [window_shape])
    listed = range(x.ndim) if axis is None else axis if np.iterable(axis) else [axis]
    axes = [normal_axes(each, x.ndim)[0] for each in listed]
    if len(axes) != len(sizes) or not all(sizes):
        raise InputError(f"a window of {list(sizes)} cannot slide along the axes {axes}")
    if math.prod(sizes) > limits.GRAPH_NODES:
        raise LimitError(f"a window of {list(sizes)} needs more than {limits.GRAPH_NODES} nodes")

    def part(place: Shape) -> Any:
        widths = [(0, 0)] * x.ndim
        for along, size, at in zip(axes, sizes, place):
            widths[along] = (widths[along][0] + at, widths[along][1] + size - 1 - at)
        return x.viewed(lambda whole: crop(whole, tuple(widths)), None)

    return Stack(_table(sizes, part), x.ndim)


def stack(arrays: Sequence[Any], axis: int = 0) -> "Stack":
    if not all(isinstance(each, Symbolic) for each in arrays):
        raise InputError("np.stack can be traced only on tensors computed from the inputs")
    (first,) = normal_axes(axis, arrays[0].ndim + 1)
    arrays[0].builder.read_units = True
    if len(shapes := {each.traced_shape for each in arrays}) > 1:
        raise InputError(f"np.stack takes tensors of one shape, not {sorted(map(list, shapes))}")
    dtype = promote(*(each.node.dtype for each in arrays))
    return Stack(_table((len(arrays),), lambda place: arrays[place[0]].astype(dtype)), first)


def _fold(combined: Callable[[list[Any]], Any]) -> Callable[..., Any]:
    def fold(x: "Stack", axis: Any = None, *, keepdims: bool = False) -> Any:
        axes = [each - x.first for each in normal_axes(axis, x.ndim)]
        if not all(0 <= each < x.parts.ndim for each in axes):
            raise InputError(f"fold the stacked axes {list(x.axes)} first, not {brief(axis)}")
        kept = tuple(1 if each in axes else size for each, size in enumerate(x.parts.shape))

        def part(place: Shape) -> Any:
            key = tuple(slice(None) if each in axes else at for each, at in enumerate(place))
            return combined(list(np.ravel(x.parts[(*key, ...)]))).copy()

        parts = _table(kept, part)
        return x.holding(parts if keepdims else parts.squeeze(tuple(axes)))

    return spelled("a fold of windows or stacked tensors", fold)


def _combined(name: str, parts: list[Any]) -> Any:
    if name in ("sum", "prod") and parts[0].node.dtype in ("bool", *NARROW_INTEGERS):
        parts = [part.astype("int32") for part in parts]
    total = reduce(COMBINE[name], parts)
    return total.astype("bool") if name in ("any", "all") else total


def _mean(parts: list[Any]) -> Any:
    return reduce(np.add, [part * 1.0 for part in parts]) / len(parts)


def _variance(parts: list[Any]) -> Any:
    mean = _mean(parts)
    return _mean([squared_size(part - mean) for part in parts])


def _median(parts: list[Any]) -> Any:
    for a, b in _sorting_network(len(parts)):
        parts[a], parts[b] = np.minimum(parts[a], parts[b]), np.maximum(parts[a], parts[b])
    return _mean(parts[(len(parts) - 1) // 2 : len(parts) // 2 + 1])


def _sorting_network(count: int) -> Iterator[tuple[int, int]]:
    """The pairs that Batcher's odd-even merge sort compares."""
    for level in range((count - 1).bit_length()):
        run = 1 << level
        for gap in (run >> halvings for halvings in range(level + 1)):
            for start in range(gap % run, count - gap, 2 * gap):
                for a in range(start, min(start + gap, count - gap)):
                    if a // (2 * run) == (a + gap) // (2 * run):
                        yield a, a + gap


class Stack(NDArrayOperatorsMixin):
    """A tensor whose axes from `first` on, as many as `parts` has, are held apart."""

    def __init__(self, parts: Array, first: int) -> None:
        self.parts, self.first = parts, first
        self.axes = range(first, first + parts.ndim)
        self.ndim: int = parts.ndim + parts.flat[0].ndim
        self.dtype = parts.flat[0].dtype

    @property
    def shape(self) -> Shape:
        own: Shape = self.parts.flat[0].shape
        return own[: self.first] + self.parts.shape + own[self.first :]

    def holding(self, parts: Array) -> Any:
        return Stack(parts, min(self.first, parts.flat[0].ndim)) if parts.ndim else parts.item()

    mean, var = _fold(_mean), _fold(_variance)
    std = _fold(lambda parts: np.sqrt(_variance(parts)))
    sum, max, min, prod, any, all = (
        _fold(partial(_combined, name)) for name in ("sum", "max", "min", "prod", "any", "all")
    )

    def astype(self, dtype: Any) -> Any:
        return _each(lambda part: part.astype(dtype), self)

    def reshape(self, *shape: Any) -> Any:
        sizes, own = tuple(shape[0] if np.iterable(shape[0]) else shape), self.shape
        stop = len(sizes) - (self.ndim - self.axes.stop)
        if sizes[: self.first] + sizes[stop:] != own[: self.first] + own[self.axes.stop :]:
            raise InputError(f"only the stacked axes {list(self.axes)} can be reshaped")
        return self.holding(self.parts.reshape(sizes[self.first : stop]))

    def __getitem__(self, key: Any) -> Any:
        index = spelled_out(key, self.ndim)
        rest = index[: self.first] + index[self.axes.stop :]
        parts = self.parts[(*index[self.first : self.axes.stop], ...)]
        if not parts.size:
            raise InputError(f"the index {brief(key)} leaves nothing of the stacked axes")
        return self.holding(_table(parts.shape, lambda place: parts[place][rest]))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc.signature:
            _unsupported(ufunc.__name__)
        return _each(ufunc, *args)

    def __array_function__(self, func: Any, types: Any, args: Any, options: Any) -> Any:
        if func not in _FUNCTIONS:
            _unsupported(func.__name__)
        return spelled(f"np.{func.__name__}", _FUNCTIONS[func])(*args, **options)

    def __getattr__(self, name: str) -> NoReturn:
        no_attribute(name, repr(self))

    def __repr__(self) -> str:
        return "windows or stacked tensors"

    def __bool__(self) -> NoReturn:
        _unsupported("bool")

    def __array__(self, *args: Any, **options: Any) -> NoReturn:
        _unsupported("asarray")


def _table(shape: Shape, part: Callable[[Shape], Any]) -> Array:
    table = np.empty(shape, object)
    for place in np.ndindex(shape):
        table[place] = part(place)
    return table


def _each(function: Callable[..., Any], *args: Any) -> Any:
    """An elementwise function, applied part by part."""
    like = next(arg for arg in args if isinstance(arg, Stack))
    tables = np.broadcast_arrays(*(_parts_of(arg, like) for arg in args))
    return like.holding(_table(tables[0].shape, lambda at: function(*(t[at] for t in tables))))


def _parts_of(operand: Any, like: Stack) -> Array:
    """An operand along the stacked axes: another stack, weights, or what all parts share."""
    if isinstance(operand, Stack):
        if (operand.axes, operand.ndim) != (like.axes, like.ndim):
            raise InputError(f"the stacked axes {list(operand.axes)} and {list(like.axes)} differ")
        return operand.parts
    if np.ndim(operand) <= like.ndim - like.axes.stop:
        return _table((), lambda _: operand)
    weights: Any = operand if isinstance(operand, Symbolic) else np.asarray(operand)
    shape = (1,) * (like.ndim - weights.ndim) + weights.shape
    sizes = shape[like.first : like.axes.stop]
    if len(shape) > like.ndim or math.prod(sizes) != weights.size:
        raise InputError(
            f"weights of shape {list(weights.shape)} vary along more than the stacked axes "
            f"{list(like.axes)} of {list(like.shape)}"
        )
    tail = (0,) * (like.ndim - like.axes.stop)
    return _table(sizes, lambda at: weights[((0,) * like.first + at + tail)[-weights.ndim :]])


def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    if not isinstance(a, Stack):
        _unsupported("tensordot with the weights first")
    last = list(range(a.ndim - np.ndim(b), a.ndim))
    pairs = [last[-axes:], range(axes)] if isinstance(axes, int) else map(np.atleast_1d, axes)
    mine, theirs = ([int(at) % rank for at in p] for p, rank in zip(pairs, (a.ndim, np.ndim(b))))
    if sorted(zip(mine, theirs)) != list(zip(last, range(len(last)))):
        _unsupported(f"tensordot along {brief(axes)}")
    terms = a * b
    total, dtype = terms.sum(tuple(last)), terms.parts.flat[0].node.dtype
    return total if is_inexact(dtype) else total.astype(dtype)  # unlike `sum`, it does not widen


def _einsum(subscripts: str, *operands: Any, optimize: Any = False) -> Any:
    given, arrow, result = subscripts.replace(" ", "").partition("->")
    named = sorted(zip(given.split(","), operands), key=lambda pair: not isinstance(pair[1], Stack))
    (whole, windows), (summed, weights) = named[0], named[-1]
    kept, letters = whole.removesuffix(summed), whole.replace("...", "")
    plain = len(named) == 2 and kept != whole and len(set(letters)) == len(letters)
    if not plain or "." in summed or (result != kept if arrow else list(kept) != sorted(kept)):
        _unsupported(f"einsum('{subscripts}')")
    return _tensordot(windows, weights, len(summed))


def _unsupported(name: str) -> NoReturn:
    raise InputError(
        f"np.{name} cannot be traced on windows or stacked tensors; "
        "multiply them by weights and fold the stacked axes"
    )


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{getattr(np, name): getattr(Stack, name) for name in (*COMBINE, "var", "std", "astype")},
    np.amax: Stack.max,
    np.amin: Stack.min,
    np.median: _fold(_median),
    np.reshape: Stack.reshape,
    np.where: lambda condition, x, y: _each(np.where, condition, x, y),
    np.tensordot: _tensordot,
    np.einsum: _einsum,
    np.ndim: lambda x: x.ndim,
    np.shape: lambda x: x.shape,
}
