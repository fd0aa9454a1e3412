"""Arithmetic that planners and kernels share.

Everything here keeps to the planner subset, so it reaches C++ with the planner that calls it.
"""

import struct
from collections.abc import Sequence

from tilecore.values.errors import Decline

_FLOAT32 = struct.Struct("f")


def float32(value: float) -> float:
    """Round to the nearest float32, as C does after each operation on `float`."""
    rounded: float = _FLOAT32.unpack(_FLOAT32.pack(value))[0]
    return rounded


def ceil_div(count: int, size: int) -> int:
    """How many pieces of `size` cover `count`."""
    return (count + size - 1) // size


def align_up(count: int, unit: int) -> int:
    """The least multiple of `unit` that is not below `count`."""
    return (count + unit - 1) // unit * unit


def align_down(count: int, unit: int) -> int:
    """The greatest multiple of `unit` that is not above `count`."""
    return count // unit * unit


def product(sizes: Sequence[int]) -> int:
    """The elements in a shape; 1 for a scalar."""
    total = 1
    for size in sizes:
        total *= size
    return total


def pinned(setting: int | None, otherwise: int) -> int:
    """A setting, or the planner's choice where it is not set."""
    if setting is None:
        return otherwise
    return setting


def usable_cores(available: int, max_cores: int | None) -> int:
    """The chip's cores, within the `max_cores` setting."""
    if max_cores is None:
        return available
    return min(available, max_cores)


def share(jobs: int, workers: int, worker: int) -> tuple[int, int]:
    """The start and stop of one worker's run of jobs. The first `jobs % workers` take one more."""
    each = jobs // workers
    extra = jobs % workers
    takes_more = worker < extra  # no branch, so that the audit follows all workers at once
    start = worker * each + extra - takes_more * (extra - worker)
    return start, start + each + takes_more


def padded(values: Sequence[int], length: int, fill: int) -> list[int]:
    """`values`, then `fill` up to `length`: a record array at its full C length."""
    return list(values) + [fill] * (length - len(values))


def with_rank(shape: Sequence[int], rank: int) -> list[int]:
    """`shape` with ones in front, up to `rank`."""
    return [1] * (rank - len(shape)) + list(shape)


def dense_strides(shape: Sequence[int]) -> list[int]:
    """Row-major strides, in elements."""
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return strides


def broadcast_strides(shape: Sequence[int]) -> list[int]:
    """Row-major strides, with 0 wherever the size is 1."""
    strides = [0] * len(shape)
    stride = 1
    for axis in range(len(shape) - 1, -1, -1):
        if shape[axis] != 1:
            strides[axis] = stride
            stride *= shape[axis]
    return strides


def broadcast_shape(shapes: Sequence[Sequence[int]]) -> list[int]:
    """The shape that these broadcast to, as in numpy."""
    rank = 0
    for shape in shapes:
        if len(shape) > rank:
            rank = len(shape)
    full = [1] * rank
    for shape in shapes:
        axis = rank - len(shape)
        for size in shape:
            if size != full[axis] and size != 1:
                if full[axis] != 1:
                    raise Decline(f"sizes {size} and {full[axis]} do not broadcast on axis {axis}")
                full[axis] = size
            axis += 1
    return full


def unravel(number: int, shape: Sequence[int]) -> list[int]:
    """The position of item `number` in a row-major grid. The first axis does not wrap."""
    position = [0] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        position[axis] = number % shape[axis]
        number = number // shape[axis]
    if len(shape) > 0:
        position[0] = number
    return position


def offset_of(position: Sequence[int], strides: Sequence[int]) -> int:
    """A position dotted with strides. Strides beyond the position's length are left out."""
    offset = 0
    for axis in range(len(position)):
        if strides[axis] != 0:
            offset = offset + position[axis] * strides[axis]
    return offset
