"""Reductions, beyond the built-in ones."""

import math
from typing import Any

import numpy as np

from tilecore.operators import vendor_calls as calls
from tilecore.operators.library.common import (
    NCHW,
    REAL,
    ROW,
    X,
    all_but,
    axes_of,
    channel_axis,
    defined,
    like,
    wide,
)
from tilecore.plugin import (
    Alias,
    Array,
)

_ROWS = {"axes": 1}


def _p_norm(x: Array, p: float, axes: Any, keepdims: bool = False) -> Any:
    size = np.abs(wide(x))
    if math.isinf(p):
        return (np.max if p > 0 else np.min)(size, axes, keepdims=keepdims)
    if p in (0, 1):
        return (size if p else wide(size != 0)).sum(axes, keepdims=keepdims)
    total = (size**p).sum(axes, keepdims=keepdims)
    return np.sqrt(total) if p == 2 else total ** (1 / p)


@defined(X, dtypes=REAL, outputs="indice values", attrs={"dimension": 1})
def arg_max_with_value(
    x: Array, *, dimension: int, keep_dims: bool = False, indice_dtype: str = "int32"
) -> Any:
    """The place of the first maximum along an axis, and the maximum"""
    place = x.argmax(dimension, keepdims=keep_dims)
    return place.astype(indice_dtype), x.max(dimension, keepdims=keep_dims)


@defined(X, dtypes=REAL, outputs="indice values", attrs={"dimension": 1})
def arg_min_with_value(
    x: Array, *, dimension: int, keep_dims: bool = False, indice_dtype: str = "int32"
) -> Any:
    """The place of the first minimum along an axis, and the minimum"""
    place = x.argmin(dimension, keepdims=keep_dims)
    return place.astype(indice_dtype), x.min(dimension, keepdims=keep_dims)


@defined(X, dtypes=REAL)
def bias_add_grad(x: Array, *, data_format: str = "NHWC") -> Any:
    """The sum of each channel"""
    return like(x, x.sum(all_but(x, channel_axis(x, data_format))))


@defined(ROW, ROW, dtypes=REAL)
def dot(input_x: Array, input_y: Array) -> Any:
    """The inner product of two vectors"""
    return like(input_x, (input_x * input_y).sum())


@defined(X, attrs=_ROWS)
def square_sum_v1(x: Array, *, axes: Any = None, keepdims: bool = False) -> Any:
    """The sum of the squares"""
    return (x * x).sum(axes_of(x, axes), keepdims=keepdims)


@defined(X, X, outputs="y1 y2")
def square_sum_all(x1: Array, x2: Array) -> Any:
    """The sum of the squares of each input"""
    return (x1 * x1).sum(), (x2 * x2).sum()


@defined(X, attrs=_ROWS)
def reduce_log_sum_exp(x: Array, *, axes: Any = None, keepdims: bool = False) -> Any:
    """log(sum(exp(x))), which does not overflow"""
    folded = axes_of(x, axes)
    top = x.max(folded, keepdims=True)
    top = np.where(np.isinf(top), 0, top)
    y = np.log(np.exp(x - top).sum(folded, keepdims=True)) + top
    return y if keepdims else y.squeeze(folded)


@defined(X, outputs="var mean", attrs={"dim": 1})
def reduce_var(x: Array, *, dim: Any = None, correction: int = 1, keepdim: bool = False) -> Any:
    """The variance, whose divisor is the count less the correction, and the mean"""
    axes = axes_of(x, dim)
    return x.var(axes, ddof=correction, keepdims=keepdim), x.mean(axes, keepdims=keepdim)


@defined(X, outputs="std mean", attrs={"dim": 1})
def reduce_std_v2(x: Array, *, dim: Any = None, correction: int = 1, keepdim: bool = False) -> Any:
    """The root of reduce_var's variance, and the mean"""
    variance, mean = reduce_var(x, dim=dim, correction=correction, keepdim=keepdim)
    return np.sqrt(variance), mean


@defined(X, attrs=_ROWS)
def lp_norm_v2(
    x: Array, *, p: float = 2.0, axes: Any = None, keepdim: bool = False, epsilon: float = 1e-12
) -> Any:
    """The p-norm, and at least epsilon"""
    return like(x, np.maximum(_p_norm(x, p, axes_of(x, axes), keepdim), epsilon))


@defined((2, 5, 16), (2, 7, 16))
def cdist(x1: Array, x2: Array, *, p: float = 2.0) -> Any:
    """The distance, in the p-norm, of each row of x1 from each row of x2"""
    return like(x1, _p_norm(wide(x1)[..., None, :] - x2[..., None, :, :], p, -1))


@defined(NCHW)
def global_lp_pool(x: Array, *, p: float = 2.0) -> Any:
    """The p-norm of each channel of each sample"""
    return like(x, _p_norm(x, p, all_but(x, 0, 1), keepdims=True))


_AXES = {"axis": "axes", "dim": "axes", "keep_dims": "keepdims", "noop_with_empty_axes": "noop"}
ALIASES = (
    *(
        Alias(f"arg_{end}_with_value", adapt=calls.naming_dtype("indice_dtype"))
        for end in ("max", "min")
    ),
    *(
        Alias(op, renamed=_AXES, adapt=calls.reduce)
        for op in ("square_sum_v1", "reduce_log_sum_exp")
    ),
    *(Alias(op, neutral={"is_mean_out": calls.EITHER}) for op in ("reduce_var", "reduce_std_v2")),
    Alias("global_lp_pool", neutral={"data_format": ("NCHW",)}),
)
