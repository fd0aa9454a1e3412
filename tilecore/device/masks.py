"""Which lanes of a buffer are defined, in the reading without data."""

import numpy as np

from tilecore.device.log import Region
from tilecore.kernel.view import View
from tilecore.values.arith import ceil_div
from tilecore.values.dtypes import Array, itemsize


def region_of(view: View) -> Region:
    # A mask has one byte a lane, so its addresses and strides count elements.
    buffer, mask = view._buffer, view._array
    start = mask.ctypes.data - buffer.planes[view.dtype].ctypes.data
    return Region(
        buffer.name,
        buffer.memory,
        buffer.unit,
        buffer.count,
        view.dtype,
        start,
        mask.shape,
        mask.strides,
    )


def mark(view: View, region: Region, defined: Array | bool) -> None:
    """Record a write. It spoils what the same bytes held as any other dtype."""
    view._array[...] = defined
    width = itemsize(view.dtype)
    for dtype, plane in view._buffer.planes.items():
        if dtype != view.dtype:
            other = itemsize(dtype)
            plane[region.lowest * width // other : ceil_div(region.stop * width, other)] = False


def defined_in_all(views: list[View]) -> Array | bool:
    """The lanes that every one of these defines, ready to broadcast."""
    defined: Array | bool = True
    for view in views:
        if not view._array.all():
            defined = defined & view._array
    return defined


def first_undefined(view: View) -> str | None:
    """Words for the undefined lanes of a view, if it has any."""
    mask = view._array
    if mask.all():
        return None
    position = [int(at) for at in np.unravel_index(np.argmin(mask), mask.shape)]
    return (
        f"{mask.size - np.count_nonzero(mask)} undefined lanes of {view}, the first at {position}"
    )
