"""numpy's running sums, products and extremes."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tilecore.graph.scans import SCANS
from tilecore.graph.trace.spellings import NARROW_INTEGERS
from tilecore.values.errors import InputError
from tilecore.values.shapes import normal_axes, whole_number

if TYPE_CHECKING:
    from tilecore.graph.trace.tracer import Tracer

# Truths are scanned as 0 and 1, and the lowest bit is the result.
_ON_TRUTHS: dict[np.ufunc, np.ufunc] = {
    np.logical_or: np.maximum,
    np.logical_and: np.minimum,
    np.logical_xor: np.add,
}
ACCUMULATING = frozenset([*SCANS, *_ON_TRUTHS])


def one_axis(x: "Tracer", axis: Any) -> tuple["Tracer", int]:
    """The tensor and its axis. None stands for the one axis of the flattened tensor."""
    if axis is None or not x.ndim:
        x = x.reshape(-1) if x.ndim != 1 else x
    return x, normal_axes(whole_number(0 if axis is None else axis, "the axis"), x.ndim)[0]


def accumulate(ufunc: np.ufunc, x: "Tracer", axis: Any = 0, dtype: Any = None) -> Any:
    if not x.ndim or (axis is None and x.ndim > 1):
        raise InputError(f"accumulate takes one axis, not axis {axis} of rank {x.ndim}")
    x, axis = one_axis(x, axis)
    if dtype is not None:
        x = x.astype(dtype)
    elif ufunc in (np.add, np.multiply) and x.node.dtype in ("bool", *NARROW_INTEGERS):
        x = x.astype("int32")  # as in a sum
    if x.node.dtype == "int4":
        raise InputError("a scan is not defined for int4: cast it first, as with astype('int8')")
    if ufunc not in _ON_TRUTHS and x.node.dtype != "bool":
        return SCANS[ufunc](x, axis=axis)
    combine = _ON_TRUTHS.get(ufunc, np.maximum if ufunc is np.add else ufunc)
    counts = SCANS[combine](x.astype(bool).astype("int32"), axis=axis)
    return (counts & 1 if combine is np.add else counts) != 0


def _flattening(ufunc: np.ufunc, a: "Tracer", axis: Any = None, dtype: Any = None) -> Any:
    return accumulate(ufunc, *one_axis(a, axis), dtype)


def _cumulative(
    ufunc: np.ufunc,
    x: "Tracer",
    *,
    axis: Any = None,
    dtype: Any = None,
    include_initial: bool = False,
) -> Any:
    if axis is None and x.ndim > 1:
        raise InputError(f"a tensor of {x.ndim} axes needs the argument 'axis'")
    x, axis = one_axis(x, axis)
    result = accumulate(ufunc, x, axis, dtype)
    if not include_initial:
        return result
    widths = [(int(each == axis), 0) for each in range(x.ndim)]
    return np.pad(result, widths, constant_values=ufunc.identity)


METHODS: dict[str, Callable[..., Any]] = {
    "cumsum": partial(_flattening, np.add),
    "cumprod": partial(_flattening, np.multiply),
}
FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.cumulative_sum: partial(_cumulative, np.add),
    np.cumulative_prod: partial(_cumulative, np.multiply),
    np.nancumsum: lambda a, axis=None, dtype=None: np.where(a != a, 0, a).cumsum(axis, dtype),
    np.nancumprod: lambda a, axis=None, dtype=None: np.where(a != a, 1, a).cumprod(axis, dtype),
}
