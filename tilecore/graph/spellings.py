"""numpy's functions, spelt in the few primitives that a graph has."""

from collections.abc import Callable
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from tilecore.graph.folds import FOLDS
from tilecore.graph.maps import CAST
from tilecore.graph.structural import BROADCAST, TRANSPOSE
from tilecore.values.arith import product
from tilecore.values.dtypes import dtype_name, kind_of
from tilecore.values.errors import InputError
from tilecore.values.shapes import as_shape, normal_axes

if TYPE_CHECKING:
    from tilecore.graph.tracer import Tracer

_TWO_PARTS = "make each part an input, or an output, of its own"
_REWRITES = {
    "concatenate": _TWO_PARTS,
    "hstack": _TWO_PARTS,
    "take_along_axis": "compare the indices with an input of positions, then use np.where and sum",
    "einsum": "use @, or multiply and sum",
    "reshape": "tensors are dense, so give the input with the shape that the function needs",
}
_NARROW_INTEGERS = ("int8", "uint8", "int16", "uint16")


def fold(name: str) -> Callable[..., Any]:
    def folded(x: "Tracer", axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
        if name.startswith("arg") and isinstance(axis, tuple | list):
            raise InputError(f"{name} takes one axis, not {list(axis)}")
        if dtype is None and name in ("sum", "prod") and x.node.dtype in _NARROW_INTEGERS:
            dtype = "int32"  # numpy widens them too, but to 64 bits, which some chips lack
        source = x if dtype is None else x.astype(dtype)
        return FOLDS[name](source, axes=normal_axes(axis, x.ndim), keepdims=bool(keepdims))

    return folded


def variance(x: "Tracer", axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    centred = x - x.mean(axis, keepdims=True)
    variance = (centred * centred).mean(axis, keepdims=keepdims)
    if not ddof:
        return variance
    count = product([x.shape[each] for each in normal_axes(axis, x.ndim)])
    return variance * (count / (count - ddof))


def deviation(x: "Tracer", axis: Any = None, **options: Any) -> Any:
    return np.sqrt(variance(x, axis, **options))


def norm(x: "Tracer", ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    count = len(normal_axes(axis, x.ndim))
    size = x if kind_of(x.node.dtype) in ("float", "complex") else x.astype("float32")
    if ord is None or (ord, count) in ((2, 1), ("fro", 2)):
        size = np.abs(size) if kind_of(x.node.dtype) == "complex" else size
        return np.sqrt((size * size).sum(axis, keepdims=keepdims))
    if count != 1 or ord not in (1, np.inf):
        untraceable(f"np.linalg.norm of {count} axes with ord={ord!r}")
    return (np.sum if ord == 1 else np.max)(np.abs(size), axis, keepdims=keepdims)


def rounded(x: "Tracer", decimals: int = 0) -> Any:
    if kind_of(x.node.dtype) != "float":
        return x.copy() if decimals >= 0 and x.dtype.kind in "iu" else untraceable("this np.round")
    return np.rint(x * 10.0**decimals) / 10.0**decimals


def split(x: "Tracer", indices_or_sections: Any, axis: int = 0) -> list[Any]:
    (axis,) = normal_axes(axis, x.ndim)
    cuts = indices_or_sections
    if not np.ndim(cuts):
        if cuts < 1 or x.shape[axis] % cuts:
            raise InputError(f"{x.shape[axis]} elements do not split into {cuts} equal parts")
        cuts = [x.shape[axis] // cuts * part for part in range(1, cuts)]
    before = [slice(None)] * axis
    return [x[*before, start:stop] for start, stop in pairwise([None, *cuts, None])]


def clip(x: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = a_min if min is None else min, a_max if max is None else max
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


def transpose(x: "Tracer", axes: Any = None) -> Any:
    order = range(x.ndim - 1, -1, -1) if axes is None else axes
    if len(normal_axes(order, x.ndim)) != x.ndim:
        raise InputError(f"axes {list(order)} are not a permutation of {x.ndim} axes")
    order = tuple(axis % x.ndim for axis in order)
    return x if order == tuple(range(x.ndim)) else TRANSPOSE(x, axes=order)


def swapaxes(x: "Tracer", axis1: int, axis2: int) -> Any:
    if not x.ndim:
        raise InputError("a scalar has no axes to swap")
    (first,), (second,) = normal_axes(axis1, x.ndim), normal_axes(axis2, x.ndim)
    order = list(range(x.ndim))
    order[first], order[second] = second, first
    return transpose(x, order)


def dot(a: "Tracer", b: "Tracer") -> Any:
    if np.ndim(b) > 2:
        raise InputError("np.dot pairs every batch of one operand with all of the other; use @")
    return a @ b if np.ndim(a) and np.ndim(b) else a * b


def astype(x: Any, dtype: Any, *, copy: bool = True) -> Any:
    return CAST(x, to=dtype_name(dtype))


def broadcast_to(x: "Tracer", shape: Any) -> Any:
    return BROADCAST(x, shape=as_shape([shape] if isinstance(shape, int) else shape))


def untraceable(what: str, function: str = "") -> NoReturn:
    rewrite = _REWRITES.get(function, "use other numpy calls")
    raise InputError(f"{what} cannot be traced; {rewrite}, or define a Primitive")
