"""The stand-in for an array that turns a numpy function into a graph."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tilecore.graph import shifts, stacks
from tilecore.graph.builder import Builder
from tilecore.graph.folds import COMBINE, FOLDS
from tilecore.graph.graph import Node, Number
from tilecore.graph.indexing import take
from tilecore.graph.keepdims import added_axes, expanded_axes, indexed_axes, with_keepdims
from tilecore.graph.maps import CAST, MAPS, WHERE
from tilecore.graph.primitive import Primitive, Symbolic
from tilecore.graph.spectral import fft
from tilecore.graph.structural import BROADCAST, BROADCAST_LIKE, MATMUL, TRANSPOSE
from tilecore.values.arith import product
from tilecore.values.dtypes import Array, dtype_name, kind_of, numpy_dtype
from tilecore.values.errors import InputError
from tilecore.values.shapes import Shape, as_shape, normal_axes

_TWO_PARTS = "make each part an input, or an output, of its own"
_REWRITES = {
    "concatenate": _TWO_PARTS,
    "hstack": _TWO_PARTS,
    "take_along_axis": "compare the indices with an input of positions, then use np.where and sum",
    "einsum": "use @, or multiply and sum",
    "reshape": "tensors are dense, so give the input with the shape that the function needs",
}
_NARROW_INTEGERS = ("int8", "uint8", "int16", "uint16")


def _fold(name: str) -> Callable[..., Any]:
    def fold(x: "Tracer", axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
        if name.startswith("arg") and isinstance(axis, tuple | list):
            raise InputError(f"{name} takes one axis, not {list(axis)}")
        if dtype is None and name in ("sum", "prod") and x.node.dtype in _NARROW_INTEGERS:
            dtype = "int32"  # numpy widens them too, but to 64 bits, which some chips lack
        source = x if dtype is None else x.astype(dtype)
        return FOLDS[name](source, axes=normal_axes(axis, x.ndim), keepdims=bool(keepdims))

    return fold


def _variance(x: "Tracer", axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    centred = x - x.mean(axis, keepdims=True)
    variance = (centred * centred).mean(axis, keepdims=keepdims)
    if not ddof:
        return variance
    count = product([x.shape[each] for each in normal_axes(axis, x.ndim)])
    return variance * (count / (count - ddof))


def _deviation(x: "Tracer", axis: Any = None, **options: Any) -> Any:
    return np.sqrt(_variance(x, axis, **options))


def _norm(x: "Tracer", ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    count = len(normal_axes(axis, x.ndim))
    size = x if kind_of(x.node.dtype) in ("float", "complex") else x.astype("float32")
    if ord is None or (ord, count) in ((2, 1), ("fro", 2)):
        size = np.abs(size) if kind_of(x.node.dtype) == "complex" else size
        return np.sqrt((size * size).sum(axis, keepdims=keepdims))
    if count != 1 or ord not in (1, np.inf):
        _untraceable(f"np.linalg.norm of {count} axes with ord={ord!r}")
    return (np.sum if ord == 1 else np.max)(np.abs(size), axis, keepdims=keepdims)


def _with_keepdims(x: "Tracer", axes: tuple[int, ...], keepdims: bool) -> Any:
    node = with_keepdims(x._builder, x.node, axes, keepdims)
    if node is None:
        _untraceable(f"adding or dropping axes {list(axes)}, which no fold has just removed,")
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
        _untraceable("a reshape that does more than add axes of size 1", "reshape")
    return _with_keepdims(x, axes, True) if axes else x.copy()


def _round(x: "Tracer", decimals: int = 0) -> Any:
    if kind_of(x.node.dtype) != "float":
        return x.copy() if decimals >= 0 and x.dtype.kind in "iu" else _untraceable("this np.round")
    return np.rint(x * 10.0**decimals) / 10.0**decimals


def _split(x: "Tracer", indices_or_sections: Any, axis: int = 0) -> list[Any]:
    (axis,) = normal_axes(axis, x.ndim)
    cuts = indices_or_sections
    if not np.ndim(cuts):
        if cuts < 1 or x.shape[axis] % cuts:
            raise InputError(f"{x.shape[axis]} elements do not split into {cuts} equal parts")
        cuts = [x.shape[axis] // cuts * part for part in range(1, cuts)]
    before = [slice(None)] * axis
    return [x[*before, start:stop] for start, stop in pairwise([None, *cuts, None])]


def _clip(x: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = a_min if min is None else min, a_max if max is None else max
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


def _transpose(x: "Tracer", axes: Any = None) -> Any:
    order = range(x.ndim - 1, -1, -1) if axes is None else axes
    if len(normal_axes(order, x.ndim)) != x.ndim:
        raise InputError(f"axes {list(order)} are not a permutation of {x.ndim} axes")
    order = tuple(axis % x.ndim for axis in order)
    return x if order == tuple(range(x.ndim)) else TRANSPOSE(x, axes=order)


def _swapaxes(x: "Tracer", axis1: int, axis2: int) -> Any:
    if not x.ndim:
        raise InputError("a scalar has no axes to swap")
    (first,), (second,) = normal_axes(axis1, x.ndim), normal_axes(axis2, x.ndim)
    order = list(range(x.ndim))
    order[first], order[second] = second, first
    return _transpose(x, order)


def _dot(a: "Tracer", b: "Tracer") -> Any:
    if np.ndim(b) > 2:
        raise InputError("np.dot pairs every batch of one operand with all of the other; use @")
    return a @ b if np.ndim(a) and np.ndim(b) else a * b


def _astype(x: Any, dtype: Any, *, copy: bool = True) -> Any:
    return CAST(x, to=dtype_name(dtype))


def _broadcast_to(x: "Tracer", shape: Any) -> Any:
    return BROADCAST(x, shape=as_shape([shape] if isinstance(shape, int) else shape))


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

    T = property(_transpose)
    mT = property(lambda self: _swapaxes(self, -1, -2))
    real = property(MAPS[np.real])
    imag = property(MAPS[np.imag])
    sum, mean, prod = _fold("sum"), _fold("mean"), _fold("prod")
    max, min, any, all = _fold("max"), _fold("min"), _fold("any"), _fold("all")
    argmax, argmin = _fold("argmax"), _fold("argmin")
    var, std, clip, swapaxes, astype = _variance, _deviation, _clip, _swapaxes, _astype
    take, squeeze, reshape, round = take, _squeeze, _reshape, _round

    def transpose(self, *axes: Any) -> Any:
        return _transpose(self, axes[0] if len(axes) == 1 else axes or None)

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
            return _fold(name)(*args, **{"axis": 0} | options)
        op = MATMUL if ufunc is np.matmul else MAPS.get(ufunc)
        if op is None or method != "__call__":
            _untraceable(f"np.{ufunc.__name__}" + f".{method}" * (method != "__call__"))
        (target,) = options.pop("out", (None,))
        if options:
            _untraceable(f"the argument '{next(iter(options))}' of np.{ufunc.__name__}")
        result = self.record(op, args, {})
        if target is None:
            return result
        if not isinstance(target, Tracer):
            if target is not args[0] or target.base is not None:
                _untraceable("writing into an array")
            # `total += y` now names the result. The stale array must not pass as a constant.
            target.flat[-1:] = np.nan if target.dtype.kind in "fc" else ~target.flat[:1]
            return _astype(result, _chip_dtype(target))
        # `x += y` changes x for everyone who holds it, and keeps its dtype, as in numpy.
        target.node = _astype(result, target.node.dtype).node
        return target

    def __array_function__(self, func: Any, types: Any, args: Any, options: Any) -> Any:
        if stacks.Stack in types:
            return NotImplemented
        if func not in _FUNCTIONS:
            _untraceable(f"np.{func.__name__}", func.__name__)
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
            self.node = _astype(np.where(key, value, self), self.dtype).node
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


def _untraceable(what: str, function: str = "") -> NoReturn:
    rewrite = _REWRITES.get(function, "use other numpy calls")
    raise InputError(f"{what} cannot be traced; {rewrite}, or define a Primitive")


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{getattr(np, name): _fold(name) for name in FOLDS},
    np.amax: _fold("max"),
    np.amin: _fold("min"),
    np.var: _variance,
    np.std: _deviation,
    np.linalg.norm: _norm,
    np.squeeze: _squeeze,
    np.expand_dims: lambda a, axis: _with_keepdims(a, expanded_axes(axis, a.ndim), True),
    np.reshape: lambda a, shape: _reshape(a, shape),
    np.round: _round,
    np.around: _round,
    np.split: _split,
    np.where: WHERE,
    np.real: MAPS[np.real],
    np.imag: MAPS[np.imag],
    np.clip: _clip,
    np.astype: _astype,
    np.broadcast_to: _broadcast_to,
    np.broadcast_arrays: lambda *xs: tuple(BROADCAST_LIKE(x, *xs) for x in xs),
    np.dot: _dot,
    np.transpose: _transpose,
    np.swapaxes: _swapaxes,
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
