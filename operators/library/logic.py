"""Comparisons, tests of floats, and operations on truth values and bits."""

from typing import Any

import numpy as np

from tilecore.operators import vendor_calls as calls
from tilecore.operators.library.common import ORDERED, REAL, ROW, X, defined, wide
from tilecore.plugin import INTEGERS, Alias, Array


@defined(X, ROW, dtypes=ORDERED)
def equal(x1: Array, x2: Array) -> Any:
    """x1 == x2"""
    return x1 == x2


@defined(X, ROW, dtypes=ORDERED)
def not_equal(x1: Array, x2: Array) -> Any:
    """x1 != x2"""
    return x1 != x2


@defined(X, ROW, dtypes=ORDERED)
def greater(x1: Array, x2: Array) -> Any:
    """x1 > x2"""
    return x1 > x2


@defined(X, ROW, dtypes=ORDERED)
def greater_equal(x1: Array, x2: Array) -> Any:
    """x1 >= x2"""
    return x1 >= x2


@defined(X, ROW, dtypes=ORDERED)
def less(x1: Array, x2: Array) -> Any:
    """x1 < x2"""
    return x1 < x2


@defined(X, ROW, dtypes=ORDERED)
def less_equal(x1: Array, x2: Array) -> Any:
    """x1 <= x2"""
    return x1 <= x2


@defined(X, X, dtypes=REAL)
def is_close(
    x1: Array, x2: Array, *, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Any:
    """Whether |x1 - x2| <= atol + rtol * |x2|; an infinity is close only to itself"""
    a, b = wide(x1), wide(x2)
    gap = np.abs(a - b)
    close = (a == b) | (np.isfinite(gap) & (gap <= atol + rtol * np.abs(b)))
    return close | (np.isnan(a) & np.isnan(b)) if equal_nan else close


@defined(X)
def is_finite(x: Array) -> Any:
    """Whether x is neither infinite nor NaN"""
    return np.isfinite(x)


@defined(X)
def is_inf(x: Array) -> Any:
    """Whether x is infinite"""
    return np.isinf(x)


@defined(X)
def is_nan(x: Array) -> Any:
    """Whether x is NaN"""
    return np.isnan(x)


@defined(X)
def is_neg_inf(x: Array) -> Any:
    """Whether x is minus infinity"""
    return x == -np.inf


@defined(X)
def is_pos_inf(x: Array) -> Any:
    """Whether x is plus infinity"""
    return x == np.inf


@defined(X)
def signbit(x: Array) -> Any:
    """Whether the sign bit is set, as it is in -0.0"""
    return np.signbit(x)


@defined(X, ROW, dtypes=["bool"])
def logical_and(x1: Array, x2: Array) -> Any:
    """x1 and x2"""
    return x1 & x2


@defined(X, ROW, dtypes=["bool"])
def logical_or(x1: Array, x2: Array) -> Any:
    """x1 or x2"""
    return x1 | x2


@defined(X, dtypes=["bool"])
def logical_not(x: Array) -> Any:
    """not x"""
    return ~x


@defined(X, ROW, dtypes=INTEGERS)
def bitwise_and(x1: Array, x2: Array) -> Any:
    """x1 & x2"""
    return x1 & x2


@defined(X, ROW, dtypes=INTEGERS)
def bitwise_or(x1: Array, x2: Array) -> Any:
    """x1 | x2"""
    return x1 | x2


@defined(X, ROW, dtypes=INTEGERS)
def bitwise_xor(x1: Array, x2: Array) -> Any:
    """x1 ^ x2"""
    return x1 ^ x2


@defined(X, dtypes=INTEGERS)
def invert(x: Array) -> Any:
    """~x"""
    return ~x


@defined(X, X, dtypes=INTEGERS, below=8)
def right_shift(x: Array, y: Array) -> Any:
    """x >> y"""
    return x >> y


@defined(X, dtypes=INTEGERS)
def population_count(x: Array) -> Any:
    """How many bits are set"""
    count: Any = sum((x >> bit) & 1 for bit in range(8 * x.dtype.itemsize))
    return count.astype(np.uint8)


@defined(X, dtypes=REAL)
def adjacent_difference(x: Array, *, y_dtype: str = "int32") -> Any:
    """1 where an element differs from the one before it in memory, and 0 elsewhere"""
    flat = x.ravel()
    return np.pad((flat[1:] != flat[:-1]).astype(y_dtype), (1, 0)).reshape(x.shape)


@defined(X, X, dtypes=ORDERED)
def tensor_equal(input_x: Array, input_y: Array) -> Any:
    """Whether all elements are equal"""
    return (input_x == input_y).all()


@defined(X, X, dtypes=REAL)
def data_compare(x1: Array, x2: Array, *, atol: float = 1e-5, rtol: float = 1e-3) -> Any:
    """How many elements have |x1 - x2| > atol + rtol * |x2|"""
    return wide(np.abs(wide(x1) - wide(x2)) > atol + rtol * np.abs(wide(x2))).sum()


@defined(X, (5,), dtypes=REAL)
def bucketize_v2(
    x: Array, boundaries: Array, *, out_int32: bool = False, right: bool = False
) -> Any:
    """How many of the sorted boundaries lie below x, or with `right` at or below it"""
    after = boundaries > x[..., None] if right else boundaries >= x[..., None]
    return (~after).sum(-1).astype(np.int32 if out_int32 else np.int64)


ALIASES = (
    Alias("tensor_equal", ("aclnnEqual", "torch.equal")),
    Alias("equal", ("Eq", "EqTensor")),
    Alias("adjacent_difference", adapt=calls.naming_dtype("y_dtype")),
)
