"""numpy's functions, spelt in the few primitives that a graph has."""

import builtins
import math
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any

import numpy as np

from tilecore.graph.folds import COMBINE, FOLDS, neutral
from tilecore.graph.maps import CAST, WHERE
from tilecore.graph.structural import MATMUL
from tilecore.graph.trace import writes
from tilecore.graph.trace.promotion import named_dtype
from tilecore.graph.trace.refusals import untraceable
from tilecore.values.arith import product
from tilecore.values.dtypes import integer_range, is_inexact, kind_of
from tilecore.values.errors import InputError
from tilecore.values.shapes import normal_axes

if TYPE_CHECKING:
    from tilecore.graph.trace.tracer import Tracer

NARROW_INTEGERS = ("int8", "uint8", "int16", "uint16")


def fold(name: str) -> Callable[..., Any]:
    """The fold with the arguments of numpy's, in their order."""

    def typed(
        x: "Tracer",
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        if out is not None:
            return writes.into(out, typed(x, axis, dtype, None, keepdims, initial, where), None)
        axes = normal_axes(axis, x.ndim)
        if where is not True:
            if name == "mean":
                total = np.sum(x * 1.0, axis, dtype, keepdims=keepdims, where=where)
                return total / _count_where(x, where, axis, keepdims)
            skipped = neutral(COMBINE[name], x.node.dtype)
            x = WHERE(where, x, bool(skipped) if x.dtype == bool else skipped)
        if dtype is not None:
            x = x.astype(dtype)
        elif name in ("sum", "prod") and x.node.dtype in NARROW_INTEGERS:
            x = x.astype("int32")  # numpy widens them too, but to 64 bits, which some chips lack
        op = name
        if dtype is not None and x.node.dtype == "bool":
            op = {"sum": "any", "prod": "all"}.get(name, name)
        if dtype is not None and name == "mean" and not is_inexact(x.node.dtype):
            result = _whole_mean(x, axes, keepdims)
        else:
            result = FOLDS[op](x, axes=axes, keepdims=bool(keepdims))
        if initial is None:
            return result
        if name == "mean" or np.ndim(initial) or hasattr(initial, "node"):
            untraceable(f"this argument 'initial' of np.{name}")
        start = np.array(initial, "float64" if result.dtype.kind in "fV" else result.dtype).item()
        if start == neutral(COMBINE[op], result.node.dtype):
            return result
        return COMBINE[op](result, start)

    def plain(
        x: "Tracer",
        axis: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        return typed(x, axis, None, out, keepdims, initial, where)

    def search(x: "Tracer", axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Any:
        if isinstance(axis, tuple | list):
            raise InputError(f"{name} takes one axis, not {list(axis)}")
        return typed(x, axis, None, out, keepdims)

    return typed if name in ("sum", "prod", "mean") else plain if name in COMBINE else search


def ufunc_fold(ufunc: np.ufunc) -> Callable[..., Any]:
    """`ufunc.reduce`."""
    name = next(name for name, combine in COMBINE.items() if combine is ufunc)

    def reduced(
        x: "Tracer",
        axis: Any = 0,
        dtype: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        options = {"keepdims": keepdims, "initial": initial, "where": where}
        if name in ("sum", "prod"):
            return fold(name)(x, axis, dtype, **options)
        return fold(name)(x if dtype is None else x.astype(dtype), axis, **options)

    return reduced


def _whole_mean(x: "Tracer", axes: tuple[int, ...], keepdims: bool) -> Any:
    """The sum wraps in the dtype, and the quotient rounds toward zero."""
    dtype = x.node.dtype
    if dtype == "bool":
        untraceable("np.mean with dtype=bool")
    total, count = x.sum(axes, dtype, keepdims=keepdims), _count(x, axes)
    total = total.astype("int32") if dtype in NARROW_INTEGERS else total
    return ((total - np.fmod(total, count)) // count).astype(dtype)


def variance(
    x: "Tracer",
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    correction: float = 0,
) -> Any:
    if out is not None:
        untraceable("this argument 'out' of np.var")
    ddof = ddof or correction
    if dtype is not None:
        if kind_of(named_dtype(dtype)) != "float" or x.dtype.kind == "c":
            untraceable(f"np.var of {x.node.dtype} with dtype={named_dtype(dtype)}")
        x = x.astype(dtype)
    if where is not True:
        squares = squared_size(x - x.mean(axis, keepdims=True, where=where))
        free = np.maximum(_count_where(x, where, axis, keepdims) - ddof, 0)
        return squares.sum(axis, keepdims=keepdims, where=where) / free
    variance = squared_size(x - x.mean(axis, keepdims=True)).mean(axis, keepdims=keepdims)
    if not ddof:
        return variance
    count = _count(x, normal_axes(axis, x.ndim))
    return variance * (count / float(count - ddof) if count > ddof else math.inf)


@wraps(variance)  # for its signature
def deviation(*args: Any, **options: Any) -> Any:
    return np.sqrt(variance(*args, **options))


def squared_size(x: Any) -> Any:
    size = np.abs(x) if kind_of(x.node.dtype) == "complex" else x
    return size * size


def norm(x: "Tracer", ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    count = len(normal_axes(axis, x.ndim))
    if axis is not None and count not in (1, 2):
        raise InputError(f"np.linalg.norm takes one axis or two, not {count}")
    size = x if is_inexact(x.node.dtype) else x.astype("float32")
    if ord is None or (ord, count) in ((2, 1), ("fro", 2)):
        return np.sqrt(squared_size(size).sum(axis, keepdims=keepdims))
    if count == 2 and ord in (1, -1, np.inf, -np.inf):  # of a matrix: its extreme column or row
        axes = [each % x.ndim for each in axis or (0, 1)]
        sums = np.abs(size).sum(axes[abs(ord) != 1], keepdims=True)
        return (np.max if ord > 0 else np.min)(sums, tuple(axes), keepdims=keepdims)
    if count != 1 or isinstance(ord, str):
        untraceable(f"np.linalg.norm of {count} axes with ord={ord!r}")
    return vector_norm(size, axis=axis, keepdims=keepdims, ord=ord)


def vector_norm(x: Any, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    size = np.abs(x if is_inexact(x.node.dtype) else x.astype("float32"))
    if name := {1: "sum", np.inf: "max", -np.inf: "min"}.get(ord):
        return fold(name)(size, axis, keepdims=keepdims)
    if ord == 0:
        return (size != 0).astype(size.dtype).sum(axis, keepdims=keepdims)
    total = (size**ord).sum(axis, keepdims=keepdims)
    return np.sqrt(total) if ord == 2 else total ** (1 / ord)


def rounded(x: "Tracer", decimals: int = 0, out: Any = None) -> Any:
    scale = 10.0 ** abs(int(decimals))
    if kind_of(x.node.dtype) == "float":
        result = np.rint(x * scale) / scale if decimals >= 0 else np.rint(x / scale) * scale
    elif decimals >= 0 and x.dtype.kind in "iu":
        result = x.copy()
    else:
        untraceable(f"np.round of {x.node.dtype} to {decimals} decimals")
    return result if out is None else writes.into(out, result, None)


def clip(
    x: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Any:
    low, high = a_min if min is None else min, a_max if max is None else max
    if hasattr(x, "node") and kind_of(x.node.dtype) == "int":
        # numpy lets a Python integer lie beyond the dtype on its own side.
        least, greatest = integer_range(x.node.dtype)
        low = builtins.max(low, least) if type(low) is int else low
        high = builtins.min(high, greatest) if type(high) is int else high
    if not hasattr(x, "node"):
        x = np.asarray(x)  # as numpy does, so the number has a dtype
    result = x if low is None else np.maximum(x, low)
    result = result if high is None else np.minimum(result, high)
    result = result.copy() if result is x else result
    return result if out is None else writes.into(out, result, None)


def where(condition: Any, x: Any = None, y: Any = None, /) -> Any:
    if x is None or y is None:
        untraceable("np.where without both of its values", "mask")
    return WHERE(condition, x, y)


def matmul(a: Any, b: Any) -> Any:
    result = MATMUL(a, b)
    return result != 0 if a.dtype == bool and b.dtype == bool else result


def astype(x: "Tracer", dtype: Any, order: str = "K", *, copy: bool = True) -> Any:
    name = named_dtype(dtype)
    if not copy and name == x.node.dtype:
        return x
    return x.holding(CAST(x, to=name).node, x.is_scalar)


def _count(x: "Tracer", axes: tuple[int, ...]) -> int:
    return product([x.shape[each] for each in axes])


def _count_where(x: "Tracer", where: Any, axis: Any, keepdims: bool) -> Any:
    return np.where(where, np.ones_like(x, "int32"), 0).sum(axis, keepdims=keepdims)
