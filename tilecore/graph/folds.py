"""numpy's reductions, as primitives. Each takes `axes` (sorted, non-negative) and `keepdims`."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tilecore.graph.fold_samples import extremes, factors, rarely
from tilecore.graph.primitive import Bounded, Primitive
from tilecore.values.dtypes import Array, kind_of, numpy_dtype
from tilecore.values.errors import InputError
from tilecore.values.shapes import Shape

Axes = tuple[int, ...]

# The elementwise function that combines two partial results of each fold.
COMBINE: dict[str, np.ufunc] = {
    "sum": np.add,
    "mean": np.add,
    "prod": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
    "any": np.logical_or,
    "all": np.logical_and,
}


def neutral(combine: np.ufunc, dtype: str) -> Any:
    """The value that leaves a fold unchanged, which is also the fold of nothing."""
    if combine not in (np.maximum, np.minimum):
        return combine.identity
    lowest = combine is np.maximum
    if kind_of(dtype) == "int":
        span = np.iinfo(numpy_dtype(dtype))
        return span.min if lowest else span.max
    if dtype == "bool":
        return not lowest
    return -math.inf if lowest else math.inf


def _folded(shape: Shape, *, axes: Axes, keepdims: bool) -> Shape:
    if keepdims:
        return tuple([1 if axis in axes else size for axis, size in enumerate(shape)])
    return tuple([size for axis, size in enumerate(shape) if axis not in axes])


def _searched(shape: Shape, *, axes: Axes, keepdims: bool) -> Shape:
    if any(shape[axis] == 0 for axis in axes):
        raise InputError(f"shape {list(shape)} is empty along {list(axes)}: no position to return")
    return _folded(shape, axes=axes, keepdims=keepdims)


def _fold(name: str, **rest: Any) -> Primitive:
    combine = COMBINE[name]

    def reference(x: Array, *, axes: Axes, keepdims: bool) -> Any:
        start = neutral(combine, "complex64" if x.dtype.kind == "c" else x.dtype.name)
        total = combine.reduce(x, axes, x.dtype, keepdims=keepdims, initial=start)
        return total / math.prod(x.shape[axis] for axis in axes) if name == "mean" else total

    return Primitive(name, reference, _folded, reads_all=True, **rest)


def _product_error(result: Array, x: Bounded, *, axes: Axes, keepdims: bool) -> Array:
    return product_error(result, x, partial(np.sum, axis=axes, keepdims=keepdims))


def product_error(result: Array, x: Bounded, total: Callable[[Array], Array]) -> Array:
    """Relative errors add up, and partial products may leave float32's range in any order.

    `total` adds up what belongs to the factors of each result.
    """
    if kind_of(x.dtype) == "int":  # it wraps, but never rounds
        doubt = np.zeros(x.value.shape) if x.error is None else x.error
        return np.where(total(doubt) > 0, np.inf, 0.0)
    size = np.abs(x.value)
    relative = np.zeros_like(size) if x.error is None else x.error / np.maximum(size, 1e-300)
    growth = np.expm1(total(relative + 2.0**-23))
    exponents = np.log2(np.where(size > 0, size, 1))
    rising = total(np.maximum(exponents, 0))
    falling = total(np.minimum(exponents, 0))
    flushed = np.where(falling < -125, np.exp2(np.minimum(rising, 128) - 125), 0)
    error = np.abs(result) * growth + flushed
    unsure = np.isnan(error) & np.isfinite(result)  # a factor of 0 that may not be 0
    return np.where((rising > 127) | unsure, np.inf, np.nan_to_num(error, posinf=np.inf))


def _search(name: str, sign: int) -> Primitive:
    def reference(x: Array, *, axes: Axes, keepdims: bool) -> Any:
        return getattr(np, name)(x, axes[0] if len(axes) == 1 else None, keepdims=keepdims)

    def error(result: Array, x: Bounded, *, axes: Axes, keepdims: bool) -> Array:
        """Where rounding could change the winner, any position passes."""
        if x.error is None:
            return np.zeros(result.shape)
        surely = (sign * x.value - x.error).max(axes, keepdims=True)
        rivals = (sign * x.value + x.error >= surely).sum(axes, keepdims=keepdims)
        return np.where(rivals > 1, np.inf, 0.0)

    return Primitive(
        name, reference, _searched, lambda _, **__: "int64", rounding=error, reads_all=True
    )


FOLDS: dict[str, Primitive] = {
    "sum": _fold("sum", exact=True),
    "mean": _fold("mean", takes="float", exact=True),
    "prod": _fold("prod", rounding=_product_error, sample=factors),
    "max": _fold("max", rounding="select", exact=True, sample=partial(extremes, True)),
    "min": _fold("min", rounding="select", exact=True, sample=partial(extremes, False)),
    "any": _fold("any", takes="bool", rounding="select", sample=partial(rarely, True)),
    "all": _fold("all", takes="bool", rounding="select", sample=partial(rarely, False)),
    "argmax": _search("argmax", 1),
    "argmin": _search("argmin", -1),
}
