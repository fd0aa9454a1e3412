"""Folds along any axes. `axes` absent or empty means all of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tilecore.operators.special import quotient
from tilecore.plugin import FLOATS, INTEGERS, Array, normal_axes, operator, product

Axes = int | Sequence[int] | None

_REAL = (*FLOATS, *INTEGERS)
_NUMBERS = (*_REAL, "complex64")
_ORDERED = (*_REAL, "bool")
_ROWS: dict[str, Any] = {"example": [(4096, 4096)], "example_attrs": {"axes": [1]}}
_COLUMNS: dict[str, Any] = {"example": [(8, 1024)], "example_attrs": {"axes": [0]}}


def _axes(x: Array, axes: Axes) -> tuple[int, ...]:
    return normal_axes(axes, x.ndim) or normal_axes(None, x.ndim)


def _sum(x: Array, axes: Axes, keepdims: bool) -> Any:
    return x.sum(_axes(x, axes), x.dtype, keepdims=keepdims)


@operator(dtypes=_NUMBERS, **_COLUMNS)
def reduce_sum(x: Array, *, axes: Axes = None, keepdims: bool = False) -> Any:
    """The sum along axes. Integers keep their dtype, and wrap."""
    return _sum(x, axes, keepdims)


@operator(dtypes=_NUMBERS, **_ROWS)
def reduce_mean(x: Array, *, axes: Axes = None, keepdims: bool = False) -> Any:
    """The mean along axes. That of integers rounds toward zero."""
    if x.dtype.kind not in "iu":
        return x.mean(_axes(x, axes), keepdims=keepdims)
    count = product([x.shape[axis] for axis in _axes(x, axes)])
    total = _sum(x if x.dtype.itemsize == 8 else x.astype(np.int64), axes, keepdims)
    return quotient(total, count).astype(x.dtype)


@operator(dtypes=_ORDERED, **_ROWS)
def reduce_max(x: Array, *, axes: Axes = None, keepdims: bool = False) -> Any:
    """The largest value along axes; of nothing, the dtype's lowest."""
    return x.max(_axes(x, axes), keepdims=keepdims)


@operator(dtypes=_ORDERED, **_ROWS)
def reduce_min(x: Array, *, axes: Axes = None, keepdims: bool = False) -> Any:
    """The smallest value along axes; of nothing, the dtype's highest."""
    return x.min(_axes(x, axes), keepdims=keepdims)


@operator(dtypes=_NUMBERS, example=[(4096, 64)], example_attrs={"axes": [1]})
def reduce_prod(x: Array, *, axes: Axes = None, keepdims: bool = False) -> Any:
    """The product along axes. Integers keep their dtype, and wrap."""
    return x.prod(_axes(x, axes), x.dtype, keepdims=keepdims)


@operator(dtypes=("bool", *_REAL), **_ROWS)
def reduce_any(x: Array, *, axes: Axes = None, keepdims: bool = False) -> Any:
    """Whether any value along axes is true, or not zero."""
    return x.any(_axes(x, axes), keepdims=keepdims)


@operator(dtypes=("bool", *_REAL), **_ROWS)
def reduce_all(x: Array, *, axes: Axes = None, keepdims: bool = False) -> Any:
    """Whether every value along axes is true, or not zero."""
    return x.all(_axes(x, axes), keepdims=keepdims)


@operator(
    dtypes=(*FLOATS, "int32"),
    example=[(8, 100000)],
    example_attrs={"axes": [1]},
    alg_config={"reduction": {"fill_cores": False, "p_pre": 2, "p_post": 1}},
)
def euclidean_norm(x: Array, *, axes: Axes = None, keepdims: bool = False) -> Any:
    """sqrt(sum(x * x)), tiled as the vendor does. int32 works in float32 and rounds toward zero."""
    wide = x.astype(np.float32) if x.dtype.kind == "i" else x
    return np.sqrt(_sum(wide * wide, axes, keepdims)).astype(x.dtype)


@operator(dtypes=_REAL, **_COLUMNS)
def relu_with_reduce_sum(x: Array, *, axes: Axes = None, keepdims: bool = False) -> Any:
    """max(0, sum(x + 1))"""
    return np.maximum(_sum(x + 1, axes, keepdims), 0)


@operator(dtypes=_NUMBERS, **_ROWS)
def sum_and_square_sum(x: Array, *, axes: Axes = None, keepdims: bool = False) -> Any:
    """sum(x) and sum(x * x)"""
    return _sum(x, axes, keepdims), _sum(x * x, axes, keepdims)


@operator(dtypes=_ORDERED, example=[(32, 151936)], example_attrs={"axis": -1})
def argmax(x: Array, *, axis: int | None = 0, keepdims: bool = False) -> Any:
    """The first position of the largest value along an axis, or of the first NaN."""
    return np.argmax(x, axis, keepdims=keepdims)


@operator(dtypes=_ORDERED, example=[(4096, 1024)], example_attrs={"axis": 0})
def argmin(x: Array, *, axis: int | None = 0, keepdims: bool = False) -> Any:
    """The first position of the smallest value along an axis, or of the first NaN."""
    return np.argmin(x, axis, keepdims=keepdims)
