"""What a generated tiler works out before it calls a planner. All in the planner subset."""

from collections.abc import Sequence

from tilecore.values import limits
from tilecore.values.arith import broadcast_shape
from tilecore.values.errors import HardwareError, InputError, LimitError
from tilecore.values.hardware import Hardware

MOST_AXES = limits.RANK
MOST_ELEMENTS = limits.ELEMENTS


def is_single(shape: Sequence[int]) -> bool:
    single = True
    for size in shape:
        single = single and size == 1
    return single


def single_inputs(shapes: Sequence[Sequence[int]], positions: Sequence[int]) -> list[int]:
    return [at for at in positions if is_single(shapes[at])]


def checked_shape(shape: Sequence[int]) -> Sequence[int]:
    check_shape(shape)
    return shape


def check_shape(shape: Sequence[int]) -> None:
    """Strides must fit int64, even where a zero makes the tensor empty."""
    extent = 1
    for size in shape:
        if size < 0:
            raise InputError("a size is negative")
        extent *= max(1, size)
    if len(shape) > MOST_AXES or extent > MOST_ELEMENTS:
        raise LimitError("a shape has too many axes or elements")


def check_hardware(hw: Hardware) -> None:
    if hw.ub_reserved_bytes >= hw.ub_bytes:
        raise HardwareError("ub_reserved_bytes leaves nothing of ub_bytes")
    if hw.block_bytes & (hw.block_bytes - 1) or hw.cache_line_bytes < hw.block_bytes:
        raise HardwareError("block_bytes must be a power of two, and at most cache_line_bytes")


def common_shape(shapes: Sequence[Sequence[int]]) -> Sequence[int]:
    return checked_shape(broadcast_shape(shapes))


def on_last_axes(shape: Sequence[int], widths: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """Widths for each axis, given those of the last ones."""
    return [(0, 0)] * (len(shape) - len(widths)) + list(widths)
