"""The stand-in for an array that turns a numpy function into a graph."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tilecore.graph import shifts, spellings, stacks
from tilecore.graph.builder import Builder
from tilecore.graph.folds import COMBINE, FOLDS
from tilecore.graph.graph import Node, Number
from tilecore.graph.indexing import take
from tilecore.graph.keepdims import added_axes, expanded_axes, indexed_axes, with_keepdims
from tilecore.graph.maps import MAPS, WHERE
from tilecore.graph.primitive import Primitive, Symbolic
from tilecore.graph.spectral import fft
from tilecore.graph.spellings import untraceable
from tilecore.graph.structural import BROADCAST_LIKE, MATMUL
from tilecore.values.arith import product
from tilecore.values.dtypes import Array, dtype_name, numpy_dtype
from tilecore.values.errors import InputError
from tilecore.values.shapes import Shape, normal_axes


def _with_keepdims(x: "Tracer", axes: tuple[int, ...], keepdims: bool) -> Any:
    node = with_keepdims(x._builder, x.node, axes, keepdims)
    if node is None:
        untraceable(f"adding or dropping axes {list(axes)} of what is no input and no fold")
    return Tracer(x._builder, node)


def _squeeze(x: "Tracer", axis: Any = None) -> Any:
    units = [at for at, size in enumerate(x.shape) if size == 1] if axis is None else axis
    axes = normal_axes(units, x.ndim)
    return _with_keepdims(x, axes, False) if axes else x.copy()


def _reshape(x: "Tracer", *shape: Any) -> Any:
    sizes = np.ravel(shape).astype(int).tolist()
    if x.ndim == 1 and sorted(sizes) == [-1, *[1] * (len(sizes) - 1)]:
        axes: Any = tuple(axis for axis, size in enumerate(sizes) if size == 1)
    else:
        axes = added_axes(x.shape, np.broadcast_to(0, x.shape).reshape(sizes).shape)
    if axes is None:
        untraceable("a reshape that does more than add axes of size 1", "reshape")
    return _with_keepdims(x, axes, True) if axes else x.copy()


class Tracer(NDArrayOperatorsMixin, Symbolic):
    """A tensor without values. numpy calls on it add nodes to a graph."""

    def __init__(self, builder: Builder, node: Node) -> None:
        self._builder = builder
        self.node = node

    @property
    def shape(self) -> Shape:
        """Reading this ties the trace to these sizes, so prefer `ndim`."""
        self._builder.read_shapes = True
        return self._builder.shapes[self.node]

    @property
    def size(self) -> int:
        return product(self.shape)

    @property
    def ndim(self) -> int:
        return self.node.rank

    @property
    def dtype(self) -> np.dtype[Any]:
        return numpy_dtype(self.node.dtype)

    T = property(spellings.transpose)
    mT = property(lambda self: spellings.swapaxes(self, -1, -2))
    real = property(MAPS[np.real])
    imag = property(MAPS[np.imag])
    sum, mean, prod = spellings.fold("sum"), spellings.fold("mean"), spellings.fold("prod")
    max, min, any, all = map(spellings.fold, ("max", "min", "any", "all"))
    argmax, argmin = spellings.fold("argmax"), spellings.fold("argmin")
    var, std, clip = spellings.variance, spellings.deviation, spellings.clip
    swapaxes, astype = spellings.swapaxes, spellings.astype
    take, squeeze, reshape, round = take, _squeeze, _reshape, spellings.rounded

    def transpose(self, *axes: Any) -> Any:
        return spellings.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def copy(self) -> "Tracer":
        return Tracer(self._builder, self.node)

    def record(self, op: Primitive, args: tuple[Any, ...], params: dict[str, Any]) -> "Tracer":
        args = tuple(self._in_place_of(a) if type(a) is np.ndarray and a.ndim else a for a in args)
        operands = [_operand(op, arg) for arg in args]
        return Tracer(self._builder, self._builder.add(op, operands, params))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        if any(isinstance(arg, stacks.Stack) for arg in args):
            return NotImplemented
        if method == "reduce" and ufunc in COMBINE.values():
            name = next(name for name, combine in COMBINE.items() if combine is ufunc)
            return spellings.fold(name)(*args, **{"axis": 0} | options)
        op = MATMUL if ufunc is np.matmul else MAPS.get(ufunc)
        if op is None or method != "__call__":
            untraceable(f"np.{ufunc.__name__}" + f".{method}" * (method != "__call__"))
        (target,) = options.pop("out", (None,))
        if options:
            untraceable(f"the argument '{next(iter(options))}' of np.{ufunc.__name__}")
        result = self.record(op, args, {})
        if target is None:
            return result
        if not isinstance(target, Tracer):
            if target is not args[0] or target.base is not None:
                untraceable("writing into an array")
            # `total += y` now names the result. The stale array must not pass as a constant.
            target.flat[-1:] = np.nan if target.dtype.kind in "fc" else ~target.flat[:1]
            return spellings.astype(result, _chip_dtype(target))
        # `x += y` changes x for everyone who holds it, and keeps its dtype, as in numpy.
        target.node = spellings.astype(result, target.node.dtype).node
        return target

    def __array_function__(self, func: Any, types: Any, args: Any, options: Any) -> Any:
        if stacks.Stack in types:
            return NotImplemented
        if func not in _FUNCTIONS:
            untraceable(f"np.{func.__name__}", func.__name__)
        return _FUNCTIONS[func](*args, **options)

    def __bool__(self) -> NoReturn:
        raise InputError("an operator cannot branch on a tensor's values; use np.where")

    def __array__(self, *args: Any, **options: Any) -> NoReturn:
        raise InputError(
            "a traced tensor has no values, so it cannot become an array; "
            "np.stack joins tensors, and np.zeros_like makes one to write into"
        )

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, Tracer):
            return take(self, key, axis=0)
        change = indexed_axes(key, self.ndim)
        if change and (node := with_keepdims(self._builder, self.node, *change)):
            return Tracer(self._builder, node)
        index = shifts.spelled_out(key, self.ndim)
        if index and not any(isinstance(part, slice) for part in index):
            return shifts.element(self, index)
        return _Slice(self, shifts.slice_widths(self, index))

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(key, Tracer) and key.dtype == bool and not np.ndim(value):
            self.node = spellings.astype(np.where(key, value, self), self.dtype).node
            return
        target = _Slice(self, shifts.slice_widths(self, shifts.spelled_out(key, self.ndim)))
        # After `x[1:] += y`, Python stores the slice that has already written through.
        if not (isinstance(value, _Slice) and value.base is self and value.widths == target.widths):
            target.assign(value)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    def _in_place_of(self, array: Array) -> Any:
        """A tensor like this one for a constant array, such as the zeros that a sum starts from."""
        if array.shape != self.shape or np.any(array != array.flat[:1]):
            return array
        return shifts.full_like(self, array.flat[0] if array.size else 0, _chip_dtype(array))


class _Slice(Tracer):
    """As in numpy, a view: it sees later writes to its base, and writes through to it."""

    def __init__(self, base: Tracer, widths: shifts.Widths) -> None:
        self._builder, self.base, self.widths = base._builder, base, widths

    @property
    def node(self) -> Node:
        node: Node = shifts.crop(self.base, self.widths).node
        return node

    @node.setter
    def node(self, node: Node) -> None:
        self.assign(Tracer(self._builder, node))

    def assign(self, value: Any) -> None:
        self.base.node = shifts.assigned(self.base, self.widths, value).node


def _chip_dtype(array: Array) -> str:
    """`np.zeros(shape)` is float64 by numpy's default, not by its author's wish."""
    return "float32" if array.dtype == np.float64 else dtype_name(array.dtype)


def check_shapes(rule: Callable[..., None], *inputs: Any) -> None:
    """Call `rule` on the shapes of an operator's inputs; it raises InputError if they are wrong.

    Unlike reading `.shape`, this leaves one trace good for every size.
    """
    if not all(isinstance(each, Tracer) and each.node.kind == "input" for each in inputs):
        rule(*map(np.shape, inputs))
        return
    builder, nodes = inputs[0]._builder, tuple(each.node for each in inputs)
    rule(*(builder.shapes[node] for node in nodes))
    builder.rules.append((rule, nodes))


def _operand(op: Primitive, arg: Any) -> Node | Number:
    if isinstance(arg, Tracer):
        return arg.node
    if isinstance(arg, np.ndarray | np.generic) and arg.ndim == 0:
        arg = arg.item()
    if isinstance(arg, bool | int | float | complex):
        return arg
    raise InputError(
        f"{op.name} got a {type(arg).__name__}; an operand is an input or a number, "
        "so pass a constant array as an input"
    )


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{getattr(np, name): spellings.fold(name) for name in FOLDS},
    np.amax: spellings.fold("max"),
    np.amin: spellings.fold("min"),
    np.var: spellings.variance,
    np.std: spellings.deviation,
    np.linalg.norm: spellings.norm,
    np.squeeze: _squeeze,
    np.expand_dims: lambda a, axis: _with_keepdims(a, expanded_axes(axis, a.ndim), True),
    np.reshape: lambda a, shape: _reshape(a, shape),
    np.round: spellings.rounded,
    np.around: spellings.rounded,
    np.split: spellings.split,
    np.where: WHERE,
    np.real: MAPS[np.real],
    np.imag: MAPS[np.imag],
    np.clip: spellings.clip,
    np.astype: spellings.astype,
    np.broadcast_to: spellings.broadcast_to,
    np.broadcast_arrays: lambda *xs: tuple(BROADCAST_LIKE(x, *xs) for x in xs),
    np.dot: spellings.dot,
    np.transpose: spellings.transpose,
    np.swapaxes: spellings.swapaxes,
    np.matrix_transpose: lambda x: x.mT,
    np.take: take,
    np.fft.fft: fft,
    np.fft.ifft: partial(fft, inverse=True),
    np.pad: shifts.pad,
    np.roll: shifts.roll,
    np.copy: lambda x: x.copy(),
    np.full_like: shifts.full_like,
    np.empty_like: lambda x, dtype=None: shifts.full_like(x, 0, dtype),
    np.zeros_like: lambda x, dtype=None: shifts.full_like(x, 0, dtype),
    np.ones_like: lambda x, dtype=None: shifts.full_like(x, 1, dtype),
    np.stack: stacks.stack,
    np.lib.stride_tricks.sliding_window_view: stacks.sliding_window_view,
    np.ndim: lambda x: x.ndim,
    np.shape: lambda x: x.shape,
}
