"""numpy's functions that ask where a value stands in an order: quantiles and searches."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tilecore.graph.trace.refusals import untraceable
from tilecore.values.dtypes import is_inexact
from tilecore.values.errors import InputError
from tilecore.values.shapes import normal_axes

# For each method, where it takes a quantile that lies at this place in the order.
_PLACES: dict[str, Callable[[float], float]] = {
    "linear": float,
    "lower": math.floor,
    "higher": math.ceil,
    "nearest": round,
    "midpoint": lambda at: (math.floor(at) + math.ceil(at)) / 2,
}


def as_rows(a: Any, axes: tuple[int, ...]) -> Any:
    """With these axes joined, as the last one."""
    count = math.prod(int(a.shape[each]) for each in axes)
    kept = [each for each in range(a.ndim) if each not in axes]
    return a.transpose(*kept, *axes).reshape(*(a.shape[each] for each in kept), count)


def quantile(
    a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Any:
    if hasattr(q, "node") or method not in _PLACES:
        untraceable(f"a quantile that is a tensor, or whose method is none of {', '.join(_PLACES)}")
    if np.ndim(q):
        return np.stack([quantile(a, each, axis, method=method, keepdims=keepdims) for each in q])
    axes = tuple(range(a.ndim)) if axis is None else normal_axes(axis, a.ndim)
    rows = as_rows(a, axes)
    if not (count := int(rows.shape[-1])) or not 0 <= q <= 1:
        raise InputError(f"there is no quantile {q} of {count} values")
    ordered = np.sort(rows, -1)
    below, share = divmod(_PLACES[method](float(q) * (count - 1)), 1)
    y = ordered[..., int(below)]
    y = y * (1.0 - share) if method in ("linear", "midpoint") else y.copy()
    if share:
        y = y + ordered[..., int(below) + 1] * share
    if is_inexact(a.node.dtype):  # a NaN sorts last
        y = np.where(np.isnan(ordered[..., -1]), np.nan, y)
    return np.expand_dims(y, axes) if keepdims else y


def percentile(a: Any, q: Any, *args: Any, **options: Any) -> Any:
    return quantile(a, q if hasattr(q, "node") else np.divide(q, 100), *args, **options)


def searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    """Counts what lies before each value: all comparisons, where a search would be scalar work."""
    if a.ndim != 1 or side not in ("left", "right"):
        raise InputError(f"a search takes one axis and left or right, not {a.ndim} and {side!r}")
    v = v[..., None] if np.ndim(v) else v
    if side == "right":
        return ((a <= v) | (v != v)).sum(-1)
    return ((a < v) | ((v != v) & (a == a))).sum(-1)


def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    side = "left" if right else "right"
    before = searchsorted(bins, x, side)
    return np.where(bins[0] > bins[-1], len(bins) - before, before)


def isin(element: Any, test_elements: Any, *, invert: bool = False) -> Any:
    found = (element[..., None] == np.ravel(test_elements)).any(-1)
    return ~found if invert else found


def _median(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return quantile(a, 0.5, axis, keepdims=keepdims)


QUANTILES: dict[Any, Callable[..., Any]] = {
    np.median: _median,
    np.quantile: quantile,
    np.percentile: percentile,
}
SEARCHES: dict[Any, Callable[..., Any]] = {
    np.searchsorted: searchsorted,
    np.digitize: digitize,
    np.isin: isin,
}
