"""Writing at indices: `x[i] = v`, `ufunc.at` and their kin."""

from itertools import takewhile
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from tilecore.graph.indexing import COMBINE_AT, PUT, SCATTER_ADD
from tilecore.graph.primitive import Symbolic
from tilecore.graph.shifts import full_like
from tilecore.graph.size import as_numbers
from tilecore.graph.structural import RESHAPE
from tilecore.graph.trace import constants, index_arrays, slices, views, writes
from tilecore.graph.trace.index_arrays import Places
from tilecore.graph.trace.refusals import untraceable
from tilecore.values import limits
from tilecore.values.dtypes import kind_of, widened
from tilecore.values.errors import InputError

if TYPE_CHECKING:
    from tilecore.graph.trace.tracer import Tracer

_COMBINED = (
    *(np.add, np.multiply, np.maximum, np.minimum, np.fmax, np.fmin),
    *(np.logical_and, np.logical_or, np.bitwise_and, np.bitwise_or, np.bitwise_xor),
)


def assign(x: "Tracer", key: Any, value: Any) -> None:
    """`x[key] = value`."""
    if index_arrays.has_arrays(key):
        is_mask = hasattr(key, "dtype") and key.dtype == bool
        if is_mask and hasattr(key, "node") and np.ndim(value) == x.ndim - key.ndim + 1:
            _fill_in_order(x, key, constants.as_traced(x, value))
        elif is_mask and (isinstance(key, Symbolic) or not np.ndim(value)):
            writes.assign(x, constants.as_traced(x, key), value)
        elif not np.ndim(value) and (mask := _large_mask(x, key)) is not None:
            writes.assign(x, mask, value)
        else:
            put(index_arrays.places(x, key), value)
        return
    if constants.is_array(value) and np.size(value) != 1:
        value = constants.as_traced(x, value)
    is_update = x.builder.is_input(x) and isinstance(value, Symbolic)
    new = value.node if is_update else None
    writes.assign(x, key, value)
    index, added = slices.spelled_out(key, x.ndim)
    if new and not added:
        x.builder.slice_writes[x.node] = x.like, index, new


def _fill_in_order(x: "Tracer", mask: Any, rows: Any) -> None:
    """`x[mask] = rows`. If the mask picks another number of places, an index is out of range."""
    count = len(rows)
    if count <= 1:
        writes.assign(x, mask, rows[0] if count else rows)
        return
    if mask.shape != x.shape[: mask.ndim]:
        raise InputError(f"a mask of {list(mask.shape)} does not match a tensor of {list(x.shape)}")
    seen = np.cumsum(mask, dtype=np.int32).reshape(mask.shape)
    at = np.where(mask.sum(dtype=np.int32) == count, np.maximum(seen - 1, 0), count)
    new = np.expand_dims(mask, tuple(range(mask.ndim, x.ndim))), rows[at].astype(x.dtype)
    x[...] = np.where(*new, x)


def _large_mask(x: "Tracer", key: Any) -> Any:
    """For constant arrays behind whole axes that name more places than a table holds. Else None."""
    parts = key if type(key) is tuple else (key,)
    lead = list(takewhile(lambda each: each is ... or index_arrays.is_all(each), parts))
    arrays = parts[len(lead) :]
    if not all(map(constants.is_ndarray, arrays)):
        return None
    if max(each.size for each in arrays) <= limits.TABLE_VALUES:
        return None
    rank = sum(each.ndim if each.dtype == bool else 1 for each in arrays)
    first = x.ndim - rank if any(each is ... for each in lead) else len(lead)
    mask = np.zeros(as_numbers(x.shape[first : first + rank]), bool)
    mask[arrays] = True
    return views.broadcast_to(constants.constant(x, mask), x.shape[: first + rank])


def put(places: Places, value: Any) -> None:
    """Where an index repeats, the last write wins."""
    places.table.check_writable()
    places = _in_the_input(places.in_batches())
    places.table.write(with_put(places, value))


def with_put(places: Places, value: Any) -> Any:
    updates = _updates(places, value)
    return PUT(places.table, places.indices, updates, **places.params)


def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    put(index_arrays.along_axis(_target(arr, "np.put_along_axis"), indices, axis), values)


def put_flat(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    """`np.put`."""
    indices = index_arrays.in_mode(np.ravel(ind), int(_target(a, "np.put").size), mode)
    if np.size(v) not in (1, indices.size):
        untraceable(f"np.put of {np.size(v)} values at {indices.size} indices")
    put(index_arrays.places(views.ravel(a), indices), np.ravel(v) if np.ndim(v) else v)


def ufunc_at(ufunc: np.ufunc, x: Any, key: Any, value: Any = None) -> None:
    """Each repeat of an index counts."""
    name = f"np.{ufunc.__name__}.at"
    _target(x, name).check_writable()
    if ufunc not in (*_COMBINED, np.subtract):
        untraceable(name)
    if not index_arrays.has_arrays(key):
        x[key] = ufunc(x[key], value)
        return
    dtype, places = x.node.dtype, _in_the_input(index_arrays.places(x, key).in_batches())
    own = value.dtype if isinstance(value, Symbolic) else np.asarray(value).dtype  # type: ignore[attr-defined]
    if kind_of(dtype) in ("int", "bool") and own.kind not in "biu":
        raise InputError(f"{name} cannot take values of {own.name} into {dtype}; use astype")
    if "logical" in name and dtype != "bool":
        untraceable(f"{name} into {dtype}")
    ufunc(x, x)  # it refuses the dtypes that numpy does
    table, updates = places.table, _updates(places, value)
    if ufunc is np.subtract:
        ufunc, updates = np.add, -updates
    if dtype == "bool":
        ufunc = {np.add: np.logical_or, np.multiply: np.logical_and}.get(ufunc, ufunc)
    is_input = table.builder.is_input(table)
    if ufunc is np.add and (places.start, places.stop) == (0, 1) and not is_input:
        table.write(SCATTER_ADD(table, places.indices, updates))
        return
    # Sums and products stay wide until the end, unless that would take a copy of an input.
    is_wide = ufunc is np.multiply or (ufunc is np.add and not is_input)
    work = widened(dtype) if is_wide else dtype
    operands = table.astype(work), places.indices, updates.astype(work)
    result = COMBINE_AT(*operands, **places.params, ufunc=ufunc.__name__)
    table.write(result.astype(dtype))


def filled(like: "Tracer", fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    """`np.full_like`, which may be of another shape."""
    fill_value = as_numbers(fill_value)
    if isinstance(fill_value, Symbolic) or np.size(fill_value) > 1:
        values = constants.as_traced(like, fill_value).astype(dtype or like.dtype)
        return np.copy(views.broadcast_to(values, like.shape if shape is None else shape))
    if shape is None:
        return full_like(like, fill_value, dtype)
    one = full_like(
        constants.positions(like, 1), fill_value, like.dtype if dtype is None else dtype
    )
    is_scalar = np.iterable(shape) and not list(shape)
    return np.copy(one.reshape(()) if is_scalar else views.broadcast_to(one, shape))


def _in_the_input(places: Places) -> Places:
    """Where the table is an input with its indexed axes joined, the same places in that input."""
    table, start, inner = places.table, places.start, places.table.ndim - places.stop
    for x in table.builder.inputs:
        if table.builder.is_input(x) and table.node.op is RESHAPE and table.is_view_of(x):
            stop = x.ndim - inner
            around = (*table.shape[:start], *table.shape[places.stop :])
            if start < stop and (*x.shape[:start], *x.shape[stop:]) == around:
                return attrs.evolve(places, table=x, stop=stop)
    return places


def _target(x: Any, name: str) -> Any:
    if not isinstance(x, Symbolic):
        raise InputError(
            f"{name} cannot write a tensor's values into a constant array; "
            "make that with np.zeros_like(x, shape=...) of an input x"
        )
    return x


def _updates(places: Places, value: Any) -> Any:
    """`value` in the dtype of the table, with a row for each index."""
    table, start, shape = places.table, places.start, places.shape
    if not isinstance(value, Symbolic):
        table.builder.check_fresh(value)
        array = np.array(value, table.dtype)
        if not array.ndim:
            return filled(table, array, shape=shape)
        value = constants.constant(table, array)
    moved = shape[start : start + places.moved]
    wanted = [*moved, *shape[:start], *shape[start + places.moved :]]
    while value.ndim > len(wanted) and value.shape[0] == 1:
        value = value[0]
    if value.ndim > len(wanted) or not table.builder.fits(value.shape, wanted):
        raise InputError(f"values of {list(value.shape)} cannot be written into {wanted}")
    value = value.astype(table.dtype)
    if list(value.shape) != wanted:
        value = views.broadcast_to(value, wanted)
    return views.moveaxis(value, *places.front[::-1]) if places.moved else value
