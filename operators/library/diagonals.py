"""Operators on the diagonals and triangles of matrices. They take whatever dtype the chip has."""

import math
from typing import Any

import numpy as np

from tilecore.operators import vendor_calls as calls
from tilecore.operators.library.common import X, defined
from tilecore.plugin import Alias, Array, InputError


def _column_less_row(x: Array) -> Any:
    if x.ndim < 2:
        raise InputError(f"x must be a matrix or a stack of them, but has {x.ndim} axes")
    rows, columns = (np.arange(size, dtype=np.int32) for size in x.shape[-2:])
    return columns - rows[:, None]


@defined(X, dtypes=None)
def tril(x: Array, *, diagonal: int = 0) -> Any:
    """x, with zeros above this diagonal"""
    return np.where(_column_less_row(x) <= diagonal, x, x.dtype.type(0))


@defined(X, dtypes=None)
def triu(x: Array, *, diagonal: int = 0) -> Any:
    """x, with zeros below this diagonal"""
    return np.where(_column_less_row(x) >= diagonal, x, x.dtype.type(0))


@defined((12,), dtypes=None)
def diag(x: Array) -> Any:
    """Zeros with the axes of x twice, and x on the diagonal"""
    return diag_flat(x).reshape(*x.shape, *x.shape)


@defined((12,), dtypes=None)
def diag_flat(x: Array, *, diagonal: int = 0) -> Any:
    """A square of zeros with the elements of x on this diagonal"""
    rows = np.broadcast_to(x.ravel(), (x.size, x.size))
    square = np.where(_column_less_row(rows) == 0, rows, x.dtype.type(0))
    above, below = max(diagonal, 0), max(-diagonal, 0)
    return np.pad(square, ((below, above), (above, below))) if diagonal else square


@defined((12, 12), dtypes=None)
def diag_part(x: Array) -> Any:
    """The inverse of diag"""
    half = x.shape[: x.ndim // 2]
    return x.reshape(math.prod(half), math.prod(half)).diagonal().reshape(half)


@defined(X, dtypes=None)
def diag_v2(x: Array, *, diagonal: int = 0) -> Any:
    """This diagonal of a matrix"""
    return x.diagonal(diagonal)


@defined((2, 6, 8), (2, 6), dtypes=None)
def matrix_set_diag(x: Array, diagonal: Array) -> Any:
    """Each matrix of x with a new main diagonal"""
    on_diagonal = _column_less_row(x) == 0
    is_wide = x.shape[-2] <= x.shape[-1]
    return np.where(on_diagonal, diagonal[..., None] if is_wide else diagonal[..., None, :], x)


ALIASES = (
    Alias(
        "diag",
        ("aclnnDiag", "torch.diag"),
        adapt=calls.refusing("this API is diag_flat of a vector, and diag_v2 of a matrix"),
    ),
    Alias("diag"),
)
