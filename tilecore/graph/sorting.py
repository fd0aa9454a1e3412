"""Sorting, as primitives. Ties keep their order, and NaN is the largest value.

Both take `axis`, `descending` (the ascending order, flipped) and `kept`: how many of the first
results remain, or 0 for all. `ARGSORT` also knows whether the function asked for a `stable` sort.
"""

from typing import Any

import numpy as np

from tilecore.graph.primitive import Bounded, Primitive
from tilecore.values.dtypes import Array
from tilecore.values.shapes import Shape


def _kept(results: Array, *, axis: int, descending: bool, kept: int, **_: bool) -> Array:
    results = np.flip(results, axis) if descending else results
    return results[(slice(None),) * axis + (slice(kept or None),)]


def _order(x: Array, axis: int) -> Array:
    # The narrow floats that numpy lacks do not sort NaN last.
    return np.argsort(x if x.dtype.kind in "iub" else x.astype(np.float64), axis, stable=True)


def _argsort(x: Array, **params: Any) -> Array:
    return _kept(_order(x, params["axis"]), **params)


def _sort(x: Array, **params: Any) -> Array:
    return np.take_along_axis(x, _argsort(x, **params), params["axis"])


def _shape(shape: Shape, *, axis: int, descending: bool, kept: int, stable: bool = True) -> Shape:
    if kept == 0:
        return shape
    return (*shape[:axis], min(kept, shape[axis]), *shape[axis + 1 :])


def _position_error(result: Array, x: Bounded, **params: Any) -> Array:
    """Where rounding could change places, any position passes."""
    if x.error is None:
        return np.zeros(result.shape)
    axis, order = params["axis"], _order(x.value, params["axis"])
    errors = np.take_along_axis(np.broadcast_to(x.error, x.value.shape), order, axis)
    values, errors = (np.moveaxis(a, axis, 0) for a in (np.sort(x.value, axis) * 1.0, errors))
    low = np.where(errors > 0, np.nextafter(values - errors, -np.inf), values)
    high = np.where(errors > 0, np.nextafter(values + errors, np.inf), values)
    unsure = np.broadcast_to(np.isinf(errors).any(0), values.shape).copy()
    unsure[1:] |= np.fmax.accumulate(high)[:-1] > low[1:]
    unsure[:-1] |= np.fmin.accumulate(low[::-1])[::-1][1:] < high[:-1]
    return np.where(_kept(np.moveaxis(unsure, 0, axis), **params), np.inf, 0.0)


def tied(x: Array, **params: Any) -> Array:
    """Which results of `ARGSORT` a sort that is not stable may give in another order."""
    values = np.moveaxis(np.sort(x, params["axis"]), params["axis"], 0)
    same = (values[1:] == values[:-1]) | (values[:-1] != values[:-1])
    found = np.zeros(values.shape, bool)
    found[1:] |= same
    found[:-1] |= same
    return _kept(np.moveaxis(found, 0, params["axis"]), **params)


SORT = Primitive("sort", _sort, _shape, rounding="select", exact=True, reads_all=True)
ARGSORT = Primitive(
    "argsort", _argsort, _shape, lambda _, **__: "int64", rounding=_position_error, reads_all=True
)
