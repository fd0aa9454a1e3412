"""The primitives that read and write at indices. Their second operand holds those."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from tilecore.graph.graph import Node
from tilecore.graph.primitive import Bounded, Primitive
from tilecore.values.arith import product
from tilecore.values.dtypes import DTYPES, Array, is_inexact, kind_of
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


def _scatter_shape(base: Shape, indices: Shape, updates: Shape) -> Shape:
    if not base:
        raise InputError("the base is a scalar, which has no rows")
    if updates != indices + base[1:]:
        raise InputError(
            f"updates must be {list(indices + base[1:])}, one row of the base {list(base)} "
            f"for each of the indices {list(indices)}, not {list(updates)}"
        )
    if not base[0] and product(indices):
        raise InputError(f"no index is in range: the base {list(base)} has no rows")
    return base


def _scatter_add(base: Array, indices: Array, updates: Array) -> Array:
    check_indices(indices, len(base), "the base")
    result = np.array(base)
    np.add.at(result, indices, updates)
    return result


def _scatter_dtype(base: str, indices: str, updates: str) -> str:
    if _dtype(base, indices) != updates or base == "bool":
        raise InputError(f"the data must be numbers of one dtype, not {base} and {updates}")
    return base


SCATTER_ADD = Primitive(
    "scatter_add",
    _scatter_add,
    _scatter_shape,
    _scatter_dtype,
    exact=True,
    reads_all=True,
    sample=lambda rng, base, indices, updates: _sample(rng, base, indices, start=0, stop=1),
)


def _put_shape(
    base: Shape,
    indices: Shape,
    updates: Shape,
    *,
    start: int,
    stop: int,
    ufunc: str = "",
    in_place: bool = False,
    batched: bool = False,
) -> Shape:
    if batched and indices[:start] != base[:start]:
        raise InputError(
            f"indices of {list(indices)} are not one list for each of {list(base[:start])}"
        )
    rows = _shape(base, indices[start * batched :], start=start, stop=stop)
    if updates != rows:
        raise InputError(f"values of {list(updates)} cannot be written into {list(rows)}")
    return base


def _put(
    base: Array,
    indices: Array,
    updates: Array,
    *,
    start: int,
    stop: int,
    ufunc: str = "",
    batched: bool = False,
    **_: Any,
) -> Array:
    rows = product(base.shape[start:stop])
    check_indices(indices, rows, "the base")
    if batched:
        tables = np.arange(product(base.shape[:start]))[:, None]
        own = indices.reshape(len(tables), product(indices.shape[start:])).astype(np.int64)
        indices, rows, start = tables * rows + own % max(rows, 1), len(tables) * rows, 0
    result = np.array(base, order="C").reshape(*base.shape[:start], rows, *base.shape[stop:])
    listed = updates.reshape(*base.shape[:start], indices.size, *base.shape[stop:])
    write: Any = getattr(np, ufunc).at if ufunc else np.ndarray.__setitem__
    write(result, (*[slice(None)] * start, indices.ravel()), listed)
    return result.reshape(base.shape)


def _combined_error(
    value: Array, base: Bounded, indices: Bounded, updates: Bounded, *, ufunc: str, **axes: Any
) -> Array:
    """A sum or a product rounds to its dtype at each update, as in numpy."""

    def combined(name: str, old: Array, new: Array) -> Array:
        return _put(old, indices.value, new, ufunc=name, **axes)

    old, new = (
        np.zeros(x.value.shape) + (0 if x.error is None else x.error) for x in (base, updates)
    )
    if not is_inexact(base.dtype):
        return np.where(combined("add", old, new) > 0, np.inf, 0)
    if ufunc not in ("add", "multiply"):
        return combined("maximum", old, new)
    spec, sizes = DTYPES[base.dtype], (np.abs(base.value), np.abs(updates.value))
    reach = combined(ufunc, sizes[0] + old, sizes[1] + new)
    roundings = combined("add", np.zeros(old.shape), np.full(new.shape, 3.0))
    rounded = roundings * (reach * 2.0**-spec.precision + spec.smallest)
    error = reach - combined(ufunc, *sizes) + rounded
    return np.where(np.isfinite(value), np.where(reach <= spec.largest, error, np.inf), 0)


# The mirror of `TAKE`: the base, with a row of the updates at each index. The last one wins.
# With the parameter `in_place`, the base is an input, and the result is that input's memory.
# With `batched`, the indices begin with the base's axes before `start`: each table has its own.
PUT = Primitive(
    "put",
    _put,
    _put_shape,
    lambda base, indices, updates, **params: _dtype(base, indices),
    rounding="select",
    exact=True,
    reads_all=True,
)
# The same, but the parameter `ufunc` names what combines each update with the row that is there.
COMBINE_AT = attrs.evolve(PUT, name="combine_at", rounding=_combined_error, exact=False)


def indexed_rows(node: Node, shapes: Mapping[Node, Shape]) -> int | None:
    """How many rows the indices of `node` may name. None if it has no indices."""
    if node.op not in INDEXED:
        return None
    start, stop = node.params.get("start", 0), node.params.get("stop", 1)
    return product(shapes[node.operands[0]][start:stop])


INDEXED = frozenset([TAKE, SCATTER_ADD, PUT, COMBINE_AT])
