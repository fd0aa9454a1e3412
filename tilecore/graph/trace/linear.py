"""numpy's linear algebra, as far as it takes a fixed number of steps."""

from collections.abc import Callable
from functools import cache, reduce
from typing import Any

import numpy as np

from tilecore.graph.trace.constants import positions, together
from tilecore.graph.trace.spellings import norm, vector_norm
from tilecore.graph.trace.stacks import as_tensor
from tilecore.values.errors import InputError, LimitError
from tilecore.values.shapes import whole_number

_MOST_ROWS = 4  # of a matrix whose entries each get nodes of their own
Rows = tuple[int, ...]


def _order(a: Any) -> int:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise InputError(f"it takes square matrices, not {list(a.shape)}")
    return int(a.shape[-1])


def _small_order(a: Any) -> int:
    if not 0 < (order := _order(a)) <= _MOST_ROWS:
        raise LimitError(f"a matrix of {order} rows cannot be factored; the limit is {_MOST_ROWS}")
    return order


def _minors(a: Any) -> Callable[[Rows, Rows], Any]:
    """The determinant of some rows and columns."""
    _small_order(a)

    @cache
    def minor(rows: Rows, columns: Rows) -> Any:
        terms = (
            a[..., rows[0], at] * (-1.0) ** n * minor(rows[1:], columns[:n] + columns[n + 1 :])
            for n, at in enumerate(columns)
        )
        return reduce(np.add, terms) if rows else 1

    return minor


def det(a: Any) -> Any:
    return _minors(a)(*[tuple(range(a.shape[-1]))] * 2)


def inv(a: Any) -> Any:
    minor, whole, order = _minors(a), det(a), range(a.shape[-1])

    def entry(row: int, column: int) -> Any:
        others = (tuple(at for at in order if at != skipped) for skipped in (column, row))
        return minor(*others) * (-1.0) ** (row + column) / whole

    entries = np.stack([entry(row, column) for row in order for column in order], -1)
    return as_tensor(entries).reshape(a.shape)


def solve(a: Any, b: Any) -> Any:
    a, b = together([a, b])
    return inv(a) @ b


def cholesky(a: Any) -> Any:
    """Column by column. Where the matrix is not positive definite, this gives NaN."""
    rows, rest, columns = positions(a, order := _small_order(a)), a * 1.0, []
    for at in range(order):
        column = np.where(rows >= at, rest[..., at], 0) / np.sqrt(rest[..., at, at, None])
        rest = rest - column[..., None] * column[..., None, :]
        columns.append(column)
    return np.stack(columns, -1)


def matrix_power(a: Any, n: int) -> Any:
    order, n = _order(a), whole_number(n, "n")
    if n < 2:
        unit = np.zeros_like(a) + np.eye(order, dtype=a.dtype)
        return a if n == 1 else matrix_power(inv(a), -n) if n else unit
    half = matrix_power(a, n // 2)
    return half @ half @ a if n % 2 else half @ half


def vander(x: Any, N: Any = None, increasing: bool = False) -> Any:
    powers = [np.ones_like(x)]
    for _ in range(1, len(x) if N is None else N):
        powers.append(powers[-1] * x)
    return np.stack(powers if increasing else powers[::-1], -1)


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.linalg.det: det,
    np.linalg.slogdet: lambda a: (np.sign(det(a)), np.log(abs(det(a)))),
    np.linalg.inv: inv,
    np.linalg.cholesky: cholesky,
    np.linalg.solve: solve,
    np.linalg.matrix_power: matrix_power,
    np.linalg.vector_norm: vector_norm,
    np.linalg.matrix_norm: lambda x, *, keepdims=False, ord="fro": norm(x, ord, (-2, -1), keepdims),
    np.vander: vander,
}
