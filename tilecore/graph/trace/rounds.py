"""`reduce`, `accumulate` and `reduceat` of the ufuncs that have no kernel for them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tilecore.graph.folds import COMBINE
from tilecore.graph.trace import constants
from tilecore.graph.trace.scans import one_axis
from tilecore.values.errors import InputError
from tilecore.values.shapes import normal_axes

_GROUP = 16
_ASSOCIATIVE = (np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.fmax, np.fmin, np.hypot)
_ASSOCIATIVE += (np.logaddexp, np.logaddexp2, np.logical_xor)  # type: ignore[assignment]


def _accumulated(ufunc: np.ufunc, x: Any, axis: Any = 0) -> Any:
    """Each round joins every element with the one that is twice as far back."""
    x, axis = one_axis(x, axis)
    y, gap = np.moveaxis(x, axis, -1), 1
    while gap < y.shape[-1]:
        y, gap = np.concatenate([y[..., :gap], ufunc(y[..., :-gap], y[..., gap:])], -1), 2 * gap
    return np.copy(np.moveaxis(y, -1, axis))


def _reduced(ufunc: np.ufunc, x: Any, axis: Any = 0, *, keepdims: bool = False) -> Any:
    """Each round joins the two halves."""
    axes = normal_axes(axis, x.ndim)
    for each in axes:
        y = np.moveaxis(x, each, -1)
        while (count := y.shape[-1]) > 1:
            pairs = ufunc(y[..., : count // 2], y[..., count // 2 : count // 2 * 2])
            y = np.concatenate([pairs, y[..., -1:]], -1) if count % 2 else pairs
        x = np.moveaxis(y, -1, each)
    return np.copy(x if keepdims else np.squeeze(x, axes))


def _log_sum_exp(x: Any, axis: Any = 0, *, keepdims: bool = False) -> Any:
    top = (x * 1.0).max(axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0)
    y = np.log(np.exp(x - top).sum(axis, keepdims=True)) + top
    return y if keepdims else np.squeeze(y, normal_axes(axis, x.ndim))


def _running_log_sum(x: Any, axis: Any = 0) -> Any:
    """Within a group, each result is a sum with its own maximum. The groups' totals follow suit."""
    x, axis = one_axis(x, axis)
    y = np.moveaxis(x * 1.0, axis, -1)
    lead, count, others = y.shape[:-1], int(y.shape[-1]), [(0, 0)] * (y.ndim - 1)
    if count <= _GROUP:
        y = _log_sum_exp(np.where(np.tri(count, dtype=bool), y[..., None, :], -np.inf), -1)
        return np.moveaxis(y, -1, axis)
    groups = np.pad(y, [*others, (0, -count % _GROUP)]).reshape(*lead, -1, _GROUP)
    totals = _running_log_sum(_log_sum_exp(groups[..., :-1, :], -1), -1)
    before = np.pad(totals, [*others, (1, 0)], constant_values=-np.inf)
    y = np.logaddexp(_running_log_sum(groups, -1), before[..., None])
    return np.moveaxis(y.reshape(*lead, -1)[..., :count], -1, axis)


def _in_segments(ufunc: np.ufunc, x: Any, indices: Any, axis: int = 0) -> Any:
    """A segment starts as its first row. Each other row then joins the segment that it is in.

    So the indices must not fall: only then do no two segments overlap. In a tensor, one that
    falls makes an index out of range.
    """
    if constants.is_array(indices) and np.any(np.diff(indices) < 0):
        raise InputError("reduceat can be traced only with indices that do not fall")
    x, starts = constants.together([x, indices])
    rows = np.moveaxis(x, axis, 0)
    rows = rows.astype(ufunc.reduce(rows).dtype)
    count, places = len(starts), constants.positions(x, len(rows))
    segment = (starts <= places[:, None]).sum(1) - 1
    is_taken = (segment < 0) | (starts == places[:, None]).any(1)
    result = np.concatenate([rows[starts], rows[:1]])  # the last row takes what no segment does
    rises = (starts[1:] >= starts[:-1]).all() if count > 1 else True
    ufunc.at(result, np.where(rises, np.where(is_taken, count, segment), count + 1), rows)
    return np.moveaxis(result[:count], 0, axis)


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{(each, "accumulate"): partial(_accumulated, each) for each in _ASSOCIATIVE},
    **{(each, "reduce"): partial(_reduced, each) for each in _ASSOCIATIVE},
    **{(each, "reduceat"): partial(_in_segments, each) for each in COMBINE.values()},
    (np.logaddexp, "accumulate"): _running_log_sum,
    (np.logaddexp, "reduce"): _log_sum_exp,
    (np.fmax, "reduce"): lambda x, axis=0, *, keepdims=False: np.nanmax(x, axis, keepdims=keepdims),
    (np.fmin, "reduce"): lambda x, axis=0, *, keepdims=False: np.nanmin(x, axis, keepdims=keepdims),
}
