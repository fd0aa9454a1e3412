"""Where a tile lies, in the space and in UB. These hold for any rank and any order of the axes.

A generated kernel keeps each as a function, since it only loops over the axes.
"""

from collections.abc import Sequence

from tilecore.plugin import align_up, ceil_div
from tilecore.strategies.rowwise.space import FOLDED

Axes = Sequence[int]


def tile_counts(shape: Axes, tile: Axes) -> list[int]:
    return [ceil_div(size, step) for size, step in zip(shape, tile)]


def tile_start(counts: Axes, tile: Axes, folded: Axes, row_tile: int, chunk: int) -> list[int]:
    """`row_tile` counts along the kept axes, and `chunk` along the reduced ones."""
    start = [0] * len(tile)
    for axis in reversed(range(len(tile))):
        if counts[axis] > 1 and folded[axis] == FOLDED:
            start[axis] = chunk % counts[axis] * tile[axis]
            chunk = chunk // counts[axis]
        elif counts[axis] > 1:
            start[axis] = row_tile % counts[axis] * tile[axis]
            row_tile = row_tile // counts[axis]
    return start


def clipped(tile: Axes, start: Axes, shape: Axes) -> list[int]:
    """The part of a tile that lies within `shape`."""
    return [max(0, min(step, size - at)) for step, at, size in zip(tile, start, shape)]


def along(sizes: Axes, shape: Axes) -> list[int]:
    """`sizes`, with 1 where a value of `shape` is broadcast."""
    return [1 if own == 1 else size for size, own in zip(sizes, shape)]


def within_row(sizes: Axes, folded: Axes) -> list[int]:
    """`sizes`, with 1 for the kept axes."""
    return [size if group == FOLDED else 1 for size, group in zip(sizes, folded)]


def broadcast(one: Axes, other: Axes) -> list[int]:
    return [theirs if size == 1 else size for size, theirs in zip(one, other)]


def common(one: Axes, other: Axes) -> list[int]:
    """The part that two boxes with the same start share."""
    return [min(size, theirs) for size, theirs in zip(one, other)]


def ending(sizes: Axes, part: Axes, shape: Axes, folded: Axes) -> list[int]:
    """`sizes`, but a row ends with `part`, which is what the tile has of a tensor of `shape`."""
    return [
        end if group == FOLDED and own != 1 else size
        for size, end, own, group in zip(sizes, part, shape, folded)
    ]


def is_repeat(start: Axes, shape: Axes) -> bool:
    """Whether an earlier tile holds the same elements of a tensor of `shape`."""
    for axis in range(len(shape)):  # noqa: SIM110
        if shape[axis] == 1 and start[axis] != 0:
            return True
    return False


def line_pitches(shape: Axes, room: Axes, lanes: int) -> list[int]:
    """The strides in UB of `room` elements of a value of `shape`. Lines start on 32-byte blocks."""
    pitches = [0] * len(shape)
    pitch = 1
    for axis in reversed(range(len(shape))):
        if shape[axis] != 1:
            pitches[axis] = pitch
            pitch = align_up(pitch * room[axis], lanes)
    return pitches


def packed_pitches(shape: Axes, room: Axes, lanes: int) -> list[int]:
    """The last two axes together are a line, as in GM."""
    if shape[-2] == 1 or shape[-1] == 1:
        return line_pitches(shape, room, lanes)
    joined = list(room)
    joined[-2] = 1
    joined[-1] = room[-2] * room[-1]
    pitches = line_pitches(shape, joined, lanes)
    pitches[-2] = room[-1]
    return pitches


def swapped_pitches(shape: Axes, room: Axes, lanes: int) -> list[int]:
    """The axis before the last is a line."""
    if shape[-2] == 1 or shape[-1] == 1:
        return line_pitches(shape, room, lanes)
    swapped = list(room)
    swapped[-2] = room[-1]
    swapped[-1] = room[-2]
    pitches = line_pitches(shape, swapped, lanes)
    pitches[-1] = pitches[-2]
    pitches[-2] = 1
    return pitches


def span(room: Axes, pitches: Axes) -> int:
    """The elements of UB that `room` takes."""
    elements = 1
    for axis in range(len(room)):
        if pitches[axis] != 0 and room[axis] == 0:
            return 0
        elements = max(elements, room[axis] * pitches[axis])
    return elements
