"""The primitive, and the operator that uses it."""

import numpy as np

from tilecore.plugin import FLOATS, InputError, Primitive, normal_axes, operator

CUMSUM = Primitive(
    "cumsum",
    reference=lambda x, *, axis: np.cumsum(x, axis, x.dtype),
    shape=lambda x, *, axis: x,
    rounding="sum",
    exact=True,
    reads_all=True,
)


@operator(dtypes=(*FLOATS, "int32"), example=[(64, 4096)])
def cumsum(x, *, axis=-1):
    """The running sums of x along an axis"""
    if x.ndim == 0 or not isinstance(axis, int):
        raise InputError(f"it takes one axis of a tensor, not axis {axis} of rank {x.ndim}")
    return CUMSUM(x, axis=normal_axes(axis, x.ndim)[0])
