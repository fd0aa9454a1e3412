"""What `np.stack` and `sliding_window_view` give while tracing: a small array of tensors.

A stack adds no node of its own. Its axes are unrolled, so folding them leaves plain slices and
maps in the graph, as if the function had looped over its window. For any other use it becomes one
tensor: a concatenation, or a view of the windows.
"""

import inspect
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tilecore.graph.folds import COMBINE
from tilecore.graph.primitive import Symbolic
from tilecore.graph.shifts import crop
from tilecore.graph.size import Size, as_numbers
from tilecore.graph.sizes import step_along
from tilecore.graph.trace.constants import tensors
from tilecore.graph.trace.refusals import no_attribute, no_values
from tilecore.graph.trace.slices import joined, spelled_out, strided
from tilecore.graph.trace.spellings import NARROW_INTEGERS, squared_size
from tilecore.values.dtypes import Array, is_inexact, promote
from tilecore.values.errors import InputError
from tilecore.values.shapes import Shape, as_shape, normal_axes


def sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Any:
    sizes = as_shape(window_shape if np.iterable(window_shape) else [window_shape])
    listed = range(x.ndim) if axis is None else axis if np.iterable(axis) else [axis]
    axes = [normal_axes(each, x.ndim)[0] for each in listed]
    if len(axes) != len(sizes) or not all(sizes):
        raise InputError(f"a window of {list(sizes)} cannot slide along the axes {axes}")

    def windows(whole: Any) -> Any:
        shape = list(whole.shape)
        for along, size in zip(axes, sizes):
            shape[along] = max(0, shape[along] - size + 1)
        steps = [step_along(x.ndim, along) for along in (*range(x.ndim), *axes)]
        return strided(whole, [*shape, *sizes], [0] * x.ndim, steps)

    if math.prod(sizes) > x.builder.most_apart:
        return x.viewed(windows, None)

    def part(place: Shape) -> Any:
        widths = [(0, 0)] * x.ndim
        for along, size, at in zip(axes, sizes, place):
            widths[along] = (widths[along][0] + at, widths[along][1] + size - 1 - at)
        return x.viewed(lambda whole: crop(whole, tuple(widths)), None)

    return Stack(_table(sizes, part), x.ndim, lambda: x.viewed(windows, None))


def stack(arrays: Sequence[Any], axis: int = 0, *, dtype: Any = None) -> "Stack":
    arrays = tensors(*arrays)
    (first,) = normal_axes(axis, arrays[0].ndim + 1)
    for each in arrays:
        if each.shape != arrays[0].shape:
            shapes = f"{list(arrays[0].shape)} and {list(each.shape)}"
            raise InputError(f"np.stack takes tensors of one shape, not {shapes}")
    dtype = dtype or promote(*(each.node.dtype for each in arrays))
    return Stack(_table((len(arrays),), lambda place: arrays[place[0]].astype(dtype)), first)


def _fold(combined: Callable[[list[Any]], Any]) -> Callable[..., Any]:
    def fold(x: "Stack", axis: Any = None, *, keepdims: bool = False) -> Any:
        axes = [each - x.first for each in normal_axes(axis, x.ndim)]
        if not all(0 <= each < x.parts.ndim for each in axes):
            raise _NotApart
        kept = tuple(1 if each in axes else size for each, size in enumerate(x.parts.shape))

        def part(place: Shape) -> Any:
            key = tuple(slice(None) if each in axes else at for each, at in enumerate(place))
            return combined(list(np.ravel(x.parts[(*key, ...)]))).copy()

        parts = _table(kept, part)
        return x.holding(parts if keepdims else parts.squeeze(tuple(axes)))

    return fold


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
    """Elementwise work on the parts, which stays in the stencil's kernel. A sort would not."""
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
    """A tensor whose axes from `first` on, as many as `parts` has, are held apart.

    `make` gives it as one tensor, where there is a better way than joining the parts.
    """

    def __init__(self, parts: Array, first: int, make: Callable[[], Any] | None = None) -> None:
        self.parts, self.first = parts, first
        self.axes = range(first, first + parts.ndim)
        self.ndim: int = parts.ndim + parts.flat[0].ndim
        self.dtype = parts.flat[0].dtype
        self._make = make or self._joined
        self._whole: Any = None
        self._has_views = False

    @property
    def shape(self) -> Shape:
        own: Shape = self.parts.flat[0].shape
        return own[: self.first] + self.parts.shape + own[self.first :]

    def holding(self, parts: Array) -> Any:
        return Stack(parts, min(self.first, parts.flat[0].ndim)) if parts.ndim else parts.item()

    def whole(self) -> Any:
        """From now on it is this tensor. If its parts have views, a write would miss those."""
        if self._whole is None:
            self._whole = self._make()
            for each in (self._whole, *self.parts.flat) if self._has_views else ():
                each.lock()
        return self._whole

    def _joined(self) -> Any:
        rows = [np.expand_dims(part, tuple(self.axes)) for part in self.parts.flat]
        for axis, size in reversed(list(zip(self.axes, self.parts.shape))):
            rows = [joined(rows[at : at + size], axis) for at in range(0, len(rows), size)]
        return rows[0]

    def _sharing(self, parts: Array, view_of: Callable[[Any], Any]) -> Any:
        """Other parts of the same memory. As one tensor, a view of windows is still a view."""
        view = self.holding(parts)
        self._has_views = True
        if isinstance(view, Stack):
            view._has_views = True
            if self._make != self._joined:
                view._make = lambda: view_of(self._make())
        return view

    def __getitem__(self, key: Any) -> Any:
        return _either(_indexed, operator.getitem, self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.whole()[key] = value

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        is_map = method == "__call__" and not options and not ufunc.signature
        return _either(is_map and partial(_each, ufunc), getattr(ufunc, method), *args, **options)

    def __array_function__(self, func: Any, types: Any, args: Any, options: Any) -> Any:
        return _either(_FUNCTIONS.get(func), func, *args, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            no_attribute(name, "a tensor")
        if name not in _METHODS:
            return getattr(self.whole(), name)
        return partial(_either, _METHODS[name], lambda x, *a, **k: getattr(x, name)(*a, **k), self)

    def __len__(self) -> int:
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    def __repr__(self) -> str:
        return "windows or stacked tensors"

    def __bool__(self) -> bool:
        return bool(self.whole())

    __array__ = __float__ = __int__ = no_values


class _NotApart(Exception):
    """The operation cannot be done part by part."""


def as_tensor(value: Any) -> Any:
    """`value` with one tensor for each stack, also inside of lists and tuples."""
    if type(value) in (tuple, list):
        return type(value)(map(as_tensor, value))
    return value.whole() if isinstance(value, Stack) else value


def _either(apart: Any, whole: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    """Do it part by part if that can be done, and else on whole tensors."""
    if apart and all(each._whole is None for each in args if isinstance(each, Stack)):
        with suppress(_NotApart):
            if _takes(apart, args, options):
                return apart(*args, **options)
    return whole(*as_tensor(args), **{key: as_tensor(each) for key, each in options.items()})


def _takes(function: Callable[..., Any], args: Any, options: Any) -> bool:
    with suppress(TypeError):
        return bool(inspect.signature(function).bind(*args, **options))
    return False


def _astype(x: Stack, dtype: Any) -> Any:
    return _each(lambda part: part.astype(dtype), x)


def _reshaped(x: Stack, *shape: Any) -> Any:
    sizes = tuple(shape[0] if np.iterable(shape[0]) else shape)
    stop = len(sizes) - (x.ndim - x.axes.stop)
    new, own = sizes[x.first : max(stop, 0)], x.shape
    if not new or any(type(size) is Size for size in new):
        raise _NotApart
    if sizes[: x.first] + sizes[stop:] != own[: x.first] + own[x.axes.stop :]:
        raise _NotApart
    return x._sharing(x.parts.reshape(new), lambda whole: whole.reshape(sizes))


def _indexed(x: Stack, key: Any) -> Any:
    if isinstance(key, Symbolic):
        raise _NotApart
    index, added = spelled_out(key, x.ndim)
    rest = index[: x.first] + index[x.axes.stop :]
    if added or not all(isinstance(part, slice) for part in rest):
        raise _NotApart
    parts = x.parts[(*as_numbers(index[x.first : x.axes.stop]), ...)]
    if not parts.size:
        raise _NotApart
    table = _table(parts.shape, lambda place: parts[place][(*rest, ...)])
    return x._sharing(table, lambda whole: whole[key])


def _table(shape: Shape, part: Callable[[Shape], Any]) -> Array:
    table = np.empty(shape, object)
    for place in np.ndindex(shape):
        table[place] = part(place)
    return table


def _each(function: Callable[..., Any], *args: Any) -> Any:
    """An elementwise function, applied part by part."""
    like = next(arg for arg in args if isinstance(arg, Stack))
    if function is np.multiply and any(_are_filters(arg, like) for arg in args):
        raise _NotApart
    tables = np.broadcast_arrays(*(_parts_of(arg, like) for arg in args))
    return like.holding(_table(tables[0].shape, lambda at: function(*(t[at] for t in tables))))


def _are_filters(weights: Any, windows: Stack) -> bool:
    """One for each plane of an image. Kept whole, their product can become a convolution."""
    if not hasattr(weights, "node") or windows.parts.ndim != 2 or windows.ndim < 5:
        return False
    shape = np.shape(weights)
    is_each = shape[-4:] == (1, 1, *windows.parts.shape) and math.prod(shape[:-4]) > 1
    return windows.axes.stop == windows.ndim and bool(is_each)


def _parts_of(operand: Any, like: Stack) -> Array:
    """An operand along the stacked axes: another stack, weights, or what all parts share."""
    if isinstance(operand, Stack):
        if (operand.axes, operand.ndim) != (like.axes, like.ndim):
            raise _NotApart
        return operand.parts
    operand = as_numbers(operand)
    if np.ndim(operand) <= like.ndim - like.axes.stop:
        return _table((), lambda _: operand)
    weights: Any = operand if isinstance(operand, Symbolic) else np.asarray(operand)
    shape = (1,) * (like.ndim - weights.ndim) + weights.shape
    sizes = shape[like.first : like.axes.stop]
    if len(shape) > like.ndim:
        raise _NotApart
    if math.prod(sizes) != weights.size:  # each part has a slice of them
        if not isinstance(weights, Symbolic):
            raise _NotApart
        head = (slice(None),) * like.first
        return _table(
            as_numbers(sizes), lambda at: operand[(*head, *at)[like.ndim - operand.ndim :]]
        )
    tail = (0,) * (like.ndim - like.axes.stop)
    return _table(
        as_numbers(sizes), lambda at: weights[((0,) * like.first + at + tail)[-weights.ndim :]]
    )


def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    if not isinstance(a, Stack):
        raise _NotApart
    last = list(range(a.ndim - np.ndim(b), a.ndim))
    pairs = [last[-axes:], range(axes)] if isinstance(axes, int) else map(np.atleast_1d, axes)
    mine, theirs = ([int(at) % rank for at in p] for p, rank in zip(pairs, (a.ndim, np.ndim(b))))
    if sorted(zip(mine, theirs)) != list(zip(last, range(len(last)))):
        raise _NotApart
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
        raise _NotApart
    return _tensordot(windows, weights, len(summed))


_METHODS: dict[str, Callable[..., Any]] = {
    **{name: _fold(partial(_combined, name)) for name in COMBINE},
    "mean": _fold(_mean),
    "var": _fold(_variance),
    "std": _fold(lambda parts: np.sqrt(_variance(parts))),
    "astype": _astype,
    "reshape": _reshaped,
}
_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{getattr(np, name): method for name, method in _METHODS.items()},
    np.amax: _METHODS["max"],
    np.amin: _METHODS["min"],
    np.median: _fold(_median),
    np.where: lambda condition, x, y: _each(np.where, condition, x, y),
    np.tensordot: _tensordot,
    np.einsum: _einsum,
    np.ndim: lambda x: x.ndim,
    np.shape: lambda x: x.shape,
}
