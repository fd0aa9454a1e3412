"""The primitives that read and write at indices. Their second operand holds those."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tilecore.graph.graph import Node
from tilecore.graph.primitive import Primitive
from tilecore.values.arith import product
from tilecore.values.dtypes import Array, kind_of
from tilecore.values.errors import InputError
from tilecore.values.shapes import Shape


def check_indices(indices: Array, rows: int, table: str) -> None:
    """Raise InputError unless every index lies in [-rows, rows)."""
    for index in (int(indices.min()), int(indices.max())) if indices.size else ():
        if not -rows <= index < rows:
            raise InputError(f"index {index} is out of range for the {rows} rows of {table}")


def _shape(table: Shape, indices: Shape, *, start: int, stop: int) -> Shape:
    if not product(table[start:stop]) and product(indices):
        raise InputError(f"no index is in range: axis {start} of {list(table)} is empty")
    return table[:start] + indices + table[stop:]


def _dtype(table: str, indices: str, **axes: int) -> str:
    if kind_of(indices) != "int":
        raise InputError(f"indices must be integers, not {indices}")
    return table


def _take(table: Array, indices: Array, *, start: int, stop: int) -> Array:
    rows = product(table.shape[start:stop])
    check_indices(indices, rows, "the table")
    joined = table.reshape(*table.shape[:start], rows, *table.shape[stop:])
    return np.asarray(joined[(slice(None),) * start + (indices,)])


def _sample(
    rng: "np.random.Generator", table: Any, indices: Any, *, start: int, stop: int
) -> list[Array | None]:
    """Indices of both signs, over all the rows that their dtype reaches."""
    rows, span = max(1, product(table.shape[start:stop])), np.iinfo(indices.dtype)
    return [None, rng.integers(max(-rows, span.min), min(rows, span.max + 1), indices.shape)]


# The indices count along the table's axes [start, stop), joined: one axis, or all of them.
TAKE = Primitive(
    "take",
    _take,
    _shape,
    _dtype,
    rounding="select",
    exact=True,
    reads_all=True,
    picks=lambda table, indices, **axes: (0, product(_shape(table, indices, **axes))),
    sample=_sample,
)


def indexed_rows(node: Node, shapes: Mapping[Node, Shape]) -> int | None:
    """How many rows the indices of `node` may name. None if it has no indices."""
    if node.op not in INDEXED:
        return None
    start, stop = node.params.get("start", 0), node.params.get("stop", 1)
    return product(shapes[node.operands[0]][start:stop])


INDEXED = frozenset([TAKE])
