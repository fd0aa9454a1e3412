"""numpy's functions that are a line or two of its simpler ones."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from tilecore.graph.trace.constants import positions
from tilecore.graph.trace.refusals import untraceable
from tilecore.values.dtypes import is_inexact, kind_of, largest
from tilecore.values.errors import InputError
from tilecore.values.shapes import normal_axes, whole_number


def _diagonals(like: Any, rows: int, columns: int) -> Any:
    """Which diagonal each element of a matrix is on."""
    return positions(like, int(columns), 1, 2) - positions(like, int(rows), 0, 2)


def _triangle(keeps: np.ufunc, m: Any, k: int = 0) -> Any:
    if not m.ndim:
        raise InputError("a scalar has no triangle")
    rows, columns = m.shape[-2:] if m.ndim > 1 else m.shape * 2
    kept = keeps(_diagonals(m, rows, columns), whole_number(k, "k"))
    return np.where(kept, m, m.dtype.type(0).item())


def diag(v: Any, k: int = 0) -> Any:
    if v.ndim == 2:
        return np.diagonal(v, k)
    if v.ndim != 1:
        raise InputError(f"np.diag takes one axis or two, not {v.ndim}")
    size, row = len(v) + abs(k), np.pad(v, (max(k, 0), max(-k, 0)))
    return np.where(_diagonals(v, size, size) == k, row, v.dtype.type(0).item())


def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return np.diagonal(a, offset, axis1, axis2).sum(-1, dtype)


def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    if whole_number(n, "n") < 0 or not a.ndim:
        raise InputError(f"np.diff cannot take {n} differences along {a.ndim} axes")
    lead = (slice(None),) * normal_axes(axis, a.ndim)[0]

    def end(x: Any) -> Any:
        return x if np.ndim(x) else np.zeros_like(a[*lead, :1]) + x

    if n and (prepend is not None or append is not None):
        a = np.concatenate([end(x) for x in (prepend, a, append) if x is not None], axis)
    for _ in range(n):
        a = (np.not_equal if a.dtype == bool else np.subtract)(a[*lead, 1:], a[*lead, :-1])
    return a


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = np.moveaxis(y, axis, -1)
    widths = dx if x is None else diff(x if x.ndim == 1 else np.moveaxis(x, axis, -1))
    return (widths * (y[..., 1:] + y[..., :-1]) / 2.0).sum(-1)


def nan_to_num(
    x: Any, copy: bool = True, nan: float = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    if not copy or x.dtype.kind == "c":
        untraceable("np.nan_to_num in place, or of complex numbers")
    if not is_inexact(x.node.dtype):
        return x.copy()
    top = largest(x.node.dtype)
    y = np.where(x == np.inf, top if posinf is None else posinf, x)
    y = np.where(x == -np.inf, -top if neginf is None else neginf, y)
    return np.where(np.isnan(x), nan, y).astype(x.dtype)


def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    b = b * 1.0
    close = ((abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b)) | (a == b)
    return close | (np.isnan(a) & np.isnan(b)) if equal_nan else close


def sinc(x: Any) -> Any:
    angle = x * math.pi
    return np.where(x == 0, 1.0, np.sin(angle) / angle)


def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Any:
    if not condlist or len(condlist) != len(choicelist):
        raise InputError(f"np.select got {len(condlist)} conditions for {len(choicelist)} choices")
    for condition, choice in reversed(list(zip(condlist, choicelist))):
        default = np.where(condition, choice, default)
    return default


def polyval(p: Any, x: Any) -> Any:
    return reduce(lambda total, each: total * x + each, p, np.zeros_like(x))


def average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return a.mean(axis, keepdims=keepdims)
    if weights.shape != a.shape:
        axes = normal_axes(axis, a.ndim)
        if axis is None or len(axes) != 1 or weights.shape != (a.shape[axes[0]],):
            untraceable(f"np.average of {list(a.shape)} with weights of {list(weights.shape)}")
        weights = np.expand_dims(weights, tuple(n for n in range(a.ndim) if n not in axes))
    return (a * weights).sum(axis, keepdims=keepdims) / weights.sum(axis, keepdims=keepdims)


def _skipping_nan(fold: Callable[..., Any], neutral: float) -> Callable[..., Any]:
    def folded(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
        if kind_of(a.node.dtype) in ("int", "bool"):
            return fold(a, axis, keepdims=keepdims)
        y = fold(np.where(np.isnan(a), neutral, a), axis, keepdims=keepdims)
        if math.isinf(neutral):
            return np.where(np.isnan(a).all(axis, keepdims=keepdims), np.nan, y)
        return y

    return folded


def nanmean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    count = (~np.isnan(a)).astype("int32").sum(axis, keepdims=keepdims)
    return np.nansum(a, axis, keepdims=keepdims) / count


def linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Any:
    """For ends that are tensors."""
    span = (stop - start) * 1.0
    counts = positions(span, whole_number(num, "num"), 0, span.ndim + 1)
    line = start + counts * (span / max(1, num - endpoint))
    return np.where(counts == num - 1, stop, line) if endpoint and num > 1 else line


def _sliding(flipped: bool, a: Any, v: Any, mode: str) -> Any:
    """`np.convolve`, or with `flipped` False `np.correlate`."""
    if a.ndim != 1 or v.ndim != 1 or mode not in ("full", "same", "valid"):
        raise InputError(f"it takes two vectors and the mode full, same or valid, not {mode!r}")
    if v.shape[0] > a.shape[0]:
        return _sliding(True, v, a, mode) if flipped else _sliding(False, v, a, mode)[::-1].conj()
    taps = len(v)
    widths = {"full": (taps - 1,) * 2, "same": (taps // 2, (taps - 1) // 2), "valid": (0, 0)}
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(a, widths[mode]), taps)
    return np.tensordot(windows, v[::-1] if flipped else v.conj(), 1)


def _as_float(x: Any) -> Any:
    return x if not hasattr(x, "node") or is_inexact(x.node.dtype) else x.astype("float32")


UFUNCS: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys((np.deg2rad, np.radians), lambda x: x * (math.pi / 180)),
    **dict.fromkeys((np.rad2deg, np.degrees), lambda x: x * (180 / math.pi)),
    np.divmod: lambda a, b: (a // b, a % b),
    np.float_power: lambda a, b: _as_float(a) ** _as_float(b),
    np.heaviside: lambda x, at_zero: np.where(x == 0, at_zero, np.maximum(np.sign(x * 1.0), 0)),
    np.logaddexp2: lambda a, b: np.logaddexp(a * math.log(2), b * math.log(2)) / math.log(2),
    np.modf: lambda x: (np.where(np.isinf(x), 0, x - np.trunc(x * 1.0)), np.trunc(x * 1.0)),
}
FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.tril: partial(_triangle, np.less_equal),
    np.triu: partial(_triangle, np.greater_equal),
    np.diag: diag,
    np.diagflat: lambda v, k=0: diag(np.ravel(v), k),
    np.trace: trace,
    np.linalg.trace: lambda x, *, offset=0, dtype=None: trace(x, offset, -2, -1, dtype),
    np.linalg.diagonal: lambda x, *, offset=0: np.diagonal(x, offset, -2, -1),
    np.diff: diff,
    np.ediff1d: lambda ary: diff(np.ravel(ary)),
    np.trapezoid: trapezoid,
    np.nan_to_num: nan_to_num,
    np.isclose: isclose,
    np.allclose: lambda *args, **options: isclose(*args, **options).all(),
    np.isposinf: lambda x: np.isinf(x) & (x > 0),
    np.isneginf: lambda x: np.isinf(x) & (x < 0),
    np.fix: np.trunc,
    np.angle: lambda z, deg=False: np.arctan2(z.imag, z.real) * (180 / math.pi if deg else 1),
    np.sinc: sinc,
    np.select: select,
    np.polyval: polyval,
    np.linspace: linspace,
    np.average: average,
    np.ptp: lambda a, axis=None, *, keepdims=False: (
        a.max(axis, keepdims=keepdims) - a.min(axis, keepdims=keepdims)
    ),
    np.count_nonzero: lambda a, axis=None, *, keepdims=False: (a != 0).sum(axis, keepdims=keepdims),
    np.nansum: _skipping_nan(np.sum, 0),
    np.nanprod: _skipping_nan(np.prod, 1),
    np.nanmax: _skipping_nan(np.max, -np.inf),
    np.nanmin: _skipping_nan(np.min, np.inf),
    np.nanmean: nanmean,
    np.convolve: lambda a, v, mode="full": _sliding(True, a, v, mode),
    np.correlate: lambda a, v, mode="valid": _sliding(False, a, v, mode),
}
