"""`np.bincount` and `np.histogram`, whose sizes must not depend on the data."""

import math
from typing import Any

import numpy as np

from tilecore.graph.indexing import SCATTER_ADD
from tilecore.graph.primitive import Symbolic
from tilecore.graph.trace import constants
from tilecore.graph.trace.index_arrays import signed
from tilecore.graph.trace.index_writes import filled
from tilecore.values import limits
from tilecore.values.dtypes import kind_of
from tilecore.values.errors import InputError, LimitError
from tilecore.values.shapes import whole_number

_FEW_BINS = 128  # comparing a value with each of these is quicker than a transfer for it


def bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Any:
    """It has `minlength` counts. A value that would make it longer is an index out of range."""
    if (size := whole_number(minlength, "minlength")) <= 0:
        raise InputError(
            "the size of np.bincount would depend on the data; "
            "give it a minlength that is above every value"
        )
    if np.ndim(x) != 1:
        raise InputError(f"np.bincount takes one axis, not {list(np.shape(x))}")
    x = constants.as_traced(weights, x)
    x = signed(x.astype("int32") if x.dtype == bool else x, size)
    totals = _totals(np.where(x >= 0, x, size), _weights(x, weights), size)
    return totals.astype("int64") if weights is None else totals


def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Any, Any]:
    """The counts and the edges. Those are a constant array if no tensor decides them."""
    range = None if range is None else tuple(range)
    if isinstance(bins, str):
        raise InputError(f"with bins={bins!r}, the size of np.histogram would depend on the data")
    is_even = not np.ndim(bins)
    a = constants.together([a, bins if not is_even else None, weights, *(range or ())])[0]
    if kind_of(a.dtype.name) == "complex":
        raise InputError("np.histogram takes real numbers, not complex ones")
    if (is_even and range is None) or any(isinstance(x, Symbolic) for x in (bins, *(range or ()))):
        edges = _spanning(a, whole_number(bins, "bins"), range) if is_even else bins
        return _between(a.ravel(), edges, weights, density), edges
    edges = np.histogram_bin_edges(np.empty(0, a.dtype), bins, range)
    x, size, exact = a.astype("float32"), len(edges) - 1, _in_float32(edges)
    at = _even_bin(x, exact) if is_even else _listed_bin(x, exact)
    is_inside = (x >= float(exact[0])) & (x <= -float(_in_float32(-edges[-1:])[0]))
    at = np.where(is_inside, np.clip(at, 0, size - 1), size).ravel()
    if weights is None and size <= _FEW_BINS:
        counts = (at == constants.positions(a, size, 0, 2)).astype(_counter(a)).sum(1)
    else:
        counts = _totals(at, _weights(a, weights).ravel(), size + 1)[:size]
    counts = counts.astype("int64") if weights is None else counts
    if density:
        counts = counts.astype("float32")
        widths = np.diff(edges) if not is_even else (float(edges[-1]) - float(edges[0])) / size
        counts = counts / widths / counts.sum()
    return counts, edges


def _spanning(a: Any, bins: int, given: Any) -> Any:
    """Even edges between ends that are tensors."""
    low, high = constants.tensors(a * 1.0, *(given or (a.min(), a.max())))[1:]
    margin = np.where(low == high, 0.5, 0).astype((low * 1.0).dtype)
    return np.linspace(low - margin, high + margin, bins + 1)


def _between(x: Any, edges: Any, weights: Any, density: Any) -> Any:
    """For edges that are a tensor. Each value is compared with all of them."""
    is_last = constants.positions(x, len(edges) - 1, 0, 2) == len(edges) - 2
    is_inside = (x >= edges[:-1, None]) & ((x < edges[1:, None]) | (is_last & (x == edges[-1])))
    counts = np.where(is_inside, _weights(x, weights if weights is None else weights.ravel()), 0)
    counts = counts.sum(1)
    if density:
        return counts / np.diff(edges) / counts.sum()
    return counts.astype("int64") if weights is None else counts


def _counter(x: Any) -> str:
    return "int32" if x.size < 2**31 else "int64"


def _weights(x: Any, weights: Any) -> Any:
    if weights is None:
        return np.ones_like(x, _counter(x))
    weights = constants.as_traced(x, weights)
    if weights.shape != x.shape:
        raise InputError(f"weights of {list(weights.shape)} do not match values of {list(x.shape)}")
    return weights if weights.dtype.kind == "c" else weights.astype("float32")


def _totals(indices: Any, weights: Any, size: int) -> Any:
    return SCATTER_ADD(filled(weights, 0, shape=size), indices, weights)


def _in_float32(edges: Any) -> Any:
    """Rounded up, so that a float32 lies below one exactly if it lies below the edge."""
    near = edges.astype(np.float32)
    return np.where(near < edges, np.nextafter(near, np.float32(np.inf)), near)


def _listed_bin(x: Any, edges: Any) -> Any:
    if len(edges) > limits.CONSTANT_RUNS:
        raise LimitError(
            f"np.histogram has {len(edges)} edges that must be compared one by one; "
            f"the limit is {limits.CONSTANT_RUNS}"
        )
    passed = ((x >= edge).astype("int32") for edge in edges[1:-1].tolist())
    return sum(passed, np.zeros_like(x, "int32"))


def _even_bin(x: Any, edges: Any) -> Any:
    """The nearest edge decides. It is computed to the bit, so a value on it goes as in numpy."""
    size, low, high = len(edges) - 1, float(edges[0]), float(edges[-1])
    step = (high - low) / size
    inside = np.where(x > low, np.minimum(x, high), low)  # also for NaN
    nearest = np.rint((inside - low) * (1 / step))
    return nearest.astype("int32") - (x < _edge(nearest, edges, step)).astype("int32")


def _edge(number: Any, edges: Any, step: float) -> Any:
    """`edges[number]`: a coarse line that float32 holds exactly, a fine one, and the exceptions."""
    low = float(edges[0])
    grid = 2.0 ** (math.frexp(2 * float(abs(edges).max()))[1] - 23)
    coarse_low, coarse_step = (round(each / grid) * grid for each in (low, step))

    def line(at: Any) -> Any:
        return (at * coarse_step + coarse_low) + (at * (step - coarse_step) + (low - coarse_low))

    edge = line(number)
    for at in np.flatnonzero(line(np.arange(len(edges), dtype=np.float32)) != edges).tolist():
        edge = np.where(number == at, float(edges[at]), edge)
    return edge
