"""numpy's statistics, and its functions of sampled curves."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tilecore.graph.trace import constants
from tilecore.graph.trace.ranks import as_rows
from tilecore.graph.trace.refusals import untraceable
from tilecore.graph.trace.spellings import variance
from tilecore.values.errors import InputError
from tilecore.values.shapes import normal_axes

_FEW_KNOTS = 16  # selects among this many lines are quicker than lookups


def cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Any:
    given = constants.together([m] if y is None else [m, y])
    if any(each.ndim > 2 for each in given):
        raise InputError("np.cov takes one axis or two")
    rows = [np.atleast_2d(each if rowvar else each.T) for each in given]
    x = np.concatenate(rows) * np.float32(1)
    x = x - x.mean(1, keepdims=True)
    free = x.shape[1] - (int(not bias) if ddof is None else ddof)
    return np.squeeze(x @ x.conj().T * (1 / free if free > 0 else math.inf))


def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    c = cov(x, y, rowvar)
    if not c.ndim:
        return c / c
    deviations = np.sqrt(np.diagonal(c))
    return np.clip(c / deviations[:, None] / deviations, -1, 1)


def nanvar(a: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    y = variance(a, axis, ddof=ddof, keepdims=keepdims, where=a == a)
    return np.where((a == a).astype("int32").sum(axis, keepdims=keepdims) > ddof, y, np.nan)


def _place_of(fold: Any, worst: float, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return fold(np.where(a == a, a, worst) if a.dtype.kind in "fV" else a, axis, keepdims=keepdims)


def nanquantile(a: Any, q: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    """A NaN sorts last, so each row's quantile lies at a place of its own."""
    if np.ndim(q):
        return np.stack([nanquantile(a, each, axis, keepdims=keepdims) for each in q])
    rows = as_rows(a, axes := normal_axes(axis, a.ndim))
    last = np.maximum((rows == rows).astype("int32").sum(-1, keepdims=True) - 1, 0)
    weights = 1 - abs(constants.positions(a, int(rows.shape[-1])) - last * float(q))
    y = np.where(weights > 0, np.sort(rows, -1) * weights, 0).sum(-1).astype((a * 1.0).dtype)
    return np.expand_dims(y, axes) if keepdims else y


def gradient(f: Any, *spacings: Any, axis: Any = None, edge_order: int = 1) -> Any:
    axes = range(f.ndim) if axis is None else np.atleast_1d(axis).tolist()
    if edge_order != 1 or any(map(np.ndim, spacings)):
        untraceable("np.gradient with coordinates, or with edge_order=2")
    results = []
    for each, step in zip(axes, spacings if len(spacings) > 1 else (spacings or (1,)) * f.ndim):
        y = np.moveaxis(f * 1.0, each, 0)
        if len(y) < 2:
            raise InputError(f"np.gradient needs 2 elements along axis {each}, not {len(y)}")
        parts = [y[1:2] - y[:1], (y[2:] - y[:-2]) / 2, y[-1:] - y[-2:-1]]
        results.append(np.concatenate([np.moveaxis(x / step, 0, each) for x in parts], each))
    return tuple(results) if len(results) > 1 else results[0]


def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    if np.ndim(xp) != 1 or np.shape(xp) != np.shape(fp) or not len(xp):
        raise InputError(
            f"np.interp takes two vectors of one length, not {np.shape(xp)} and {np.shape(fp)}"
        )
    like = next(each for each in (x, xp, fp) if hasattr(each, "node"))
    x, xp, fp = (
        each.astype("float32") if hasattr(each, "node") else np.asarray(each, float)
        for each in (x, xp, fp)
    )
    if len(xp) <= _FEW_KNOTS and hasattr(x, "node"):
        y = x * 0 + fp[0]
        for at in range(len(xp) - 1):
            with np.errstate(all="ignore"):
                slope = (fp[at + 1] - fp[at]) / (xp[at + 1] - xp[at])
            y = np.where(x < xp[at], y, (x - xp[at]) * slope + fp[at])
    else:
        at = np.clip(np.searchsorted(xp, x, "right") - 1, 0, max(0, len(xp) - 2))
        after = np.minimum(at + 1, len(xp) - 1)
        xs, fs = (constants.as_traced(like, v) if hasattr(at, "node") else v for v in (xp, fp))
        fs = constants.as_traced(like, fs)
        with np.errstate(all="ignore"):
            y = (x - xs[at]) / (xs[after] - xs[at]) * (fs[after] - fs[at]) + fs[at]
    y = np.where(x < xp[0], fp[0] if left is None else left, np.where(x >= xp[-1], fp[-1], y))
    return y if right is None else np.where(x > xp[-1], right, y)


def unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: float = 2 * math.pi) -> Any:
    if p.dtype.kind in "iu" and isinstance(period, int):
        untraceable("np.unwrap of integers with a whole period")
    y, half = np.moveaxis(p * 1.0, axis, -1), period / 2
    steps = np.diff(y, prepend=y[..., :1])
    wrapped = (steps + half) % period - half
    wrapped = np.where((wrapped == -half) & (steps > 0), half, wrapped)
    jumps = np.where(abs(steps) < (half if discont is None else discont), 0, wrapped - steps)
    return np.moveaxis(y + jumps.cumsum(-1), -1, axis)


def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    if np.shape(a1) != np.shape(a2):
        return False
    return ((a1 == a2) | ((a1 != a1) & (a2 != a2)) if equal_nan else a1 == a2).all()


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.cov: cov,
    np.corrcoef: corrcoef,
    np.nanvar: nanvar,
    np.nanstd: lambda *args, **options: np.sqrt(np.nanvar(*args, **options)),
    np.nanargmax: partial(_place_of, np.argmax, -math.inf),
    np.nanargmin: partial(_place_of, np.argmin, math.inf),
    np.nanquantile: nanquantile,
    np.nanpercentile: lambda a, q, *args, **options: np.nanquantile(
        a, np.divide(q, 100), *args, **options
    ),
    np.nanmedian: lambda a, *args, **options: np.nanquantile(a, 0.5, *args, **options),
    np.gradient: gradient,
    np.interp: interp,
    np.unwrap: unwrap,
    np.array_equal: array_equal,
}
