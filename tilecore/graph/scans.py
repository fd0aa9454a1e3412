"""`ufunc.accumulate`, as primitives. Each takes `axis`, which is not negative."""

from functools import partial
from typing import Any

import numpy as np

from tilecore.graph.fold_samples import Sample, factors
from tilecore.graph.folds import product_error
from tilecore.graph.primitive import Bounded, Primitive, Spec
from tilecore.graph.reference import SUM_ROUNDINGS, unit_roundoff
from tilecore.values.dtypes import DTYPES, Array, kind_of

_SHORTEST_TILE = 8  # terms that a kernel adds up before it rounds its carry again


def _sum_error(result: Array, x: Bounded, *, axis: int) -> Array:
    """Within a tile the error scales with the terms, and from tile to tile with the carry."""
    given = np.cumsum(np.broadcast_to(0.0 if x.error is None else x.error, result.shape), axis)
    if kind_of(x.dtype) == "int":
        return given
    is_finite = np.isfinite(x.value)
    terms = np.where(is_finite, x.value, 0)
    magnitude = np.cumsum(np.abs(terms), axis)
    if np.max(magnitude, initial=0) <= 2**24 and not given.any() and np.all(terms == terms.round()):
        return given
    count = np.cumsum(is_finite, axis)
    carry = np.maximum.accumulate(np.abs(np.cumsum(terms, axis)) + given, axis)
    reach = SUM_ROUNDINGS * (magnitude + given) + (count / _SHORTEST_TILE + np.sqrt(count)) * carry
    error = given + reach * unit_roundoff("float32")
    error = np.where(np.isfinite(result) | np.isinf(given), error, 0)
    return np.where((magnitude > DTYPES["float32"].largest) | np.isnan(error), np.inf, error)


def _product_error(result: Array, x: Bounded, *, axis: int) -> Array:
    return product_error(result, x, partial(np.cumsum, axis=axis))


def _factors(rng: "np.random.Generator", spec: Spec, *, axis: int) -> Sample:
    return factors(rng, spec, axes=(axis,))


def _drifting(sign: int, rng: "np.random.Generator", spec: Spec, *, axis: int) -> Sample:
    """Values that set new records all along the axis. Random ones soon stop doing so."""
    if kind_of(spec.dtype) not in ("int", "float"):
        return [None]
    trend = np.cumsum(np.ones(spec.shape, np.float32), axis) / max(1, spec.shape[axis])
    values = sign * (3 * trend - 1.5) + rng.random(spec.shape, np.float32) - 0.5
    return [(values + 2) * 25 if kind_of(spec.dtype) == "int" else values]


def _scan(name: str, combine: np.ufunc, **rest: Any) -> Primitive:
    def reference(x: Array, *, axis: int) -> Array:
        return combine.accumulate(x, axis, x.dtype)

    return Primitive(name, reference, lambda x, *, axis: x, reads_all=True, **rest)


_PICKS: dict[str, Any] = {"rounding": "select", "exact": True}
SCANS: dict[np.ufunc, Primitive] = {
    np.add: _scan("running_sum", np.add, rounding=_sum_error, exact=True),
    np.multiply: _scan("running_prod", np.multiply, rounding=_product_error, sample=_factors),
    np.maximum: _scan("running_max", np.maximum, sample=partial(_drifting, 1), **_PICKS),
    np.minimum: _scan("running_min", np.minimum, sample=partial(_drifting, -1), **_PICKS),
}
