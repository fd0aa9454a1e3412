"""How a tile lies in UB.

Steps work on *rows*: the tile's last axes, dense, and padded to whole blocks. An access whose rows
are contiguous in GM is moved straight to or from there. Any other goes through a *window*: the runs
of GM that hold its elements, moved densely and in GM's own order. One copy within UB then picks,
reverses, broadcasts, transposes or interleaves. Neighbouring accesses of a tensor share a window.

A vector call cannot write every other lane. So stores that share a window wait in *planes*, one for
each, and one `Gather` fills the window from them.
"""

from collections.abc import Sequence

import attrs

from tilecore.plugin import align_up, ceil_div, product
from tilecore.strategies.view.record import Operand, ViewFacts, ViewTilingData

SHORT_ROW = 128  # bytes; a shorter row is joined with the next axis instead of being padded


@attrs.frozen
class Space:
    """A section on its merged axes, with the offset and strides of each operand."""

    shape: list[int]
    offsets: list[int]
    strides: list[list[int]]


@attrs.frozen
class Window:
    """An operand's entries in the record."""

    width: int
    lead: int
    run_stride: int
    pitches: list[int]
    place: int


def row_axis(shape: Sequence[int], tile: Sequence[int], narrowest: int, lanes: int) -> int:
    """The first axis of a row. All later ones are whole."""
    axis = len(tile) - 1
    row = tile[axis]
    while axis > 0 and tile[axis] == shape[axis] and row % lanes and row * narrowest < SHORT_ROW:
        axis -= 1
        row *= tile[axis]
    return axis


def row_pitches(tile: Sequence[int], first: int, lanes: int) -> tuple[list[int], int]:
    """The strides of a tile whose rows start at the axis `first`, and the elements it takes."""
    pitches = [0] * len(tile)
    size = 1
    for axis in range(len(tile) - 1, -1, -1):
        pitches[axis] = size
        size = align_up(size * tile[axis], lanes if axis == first else 1)
    return pitches, size


def window_pitches(
    tile: Sequence[int], strides: Sequence[int], width: int, run_stride: int, lanes: int
) -> tuple[list[int], int]:
    """The strides of an access within its window, and the elements that the window takes."""
    pitches = list(strides)
    size = align_up(_run_length(tile, strides, width, run_stride), lanes)
    for axis in range(len(tile) - 1, -1, -1):
        if abs(strides[axis]) > run_stride:
            pitches[axis] = size if strides[axis] > 0 else -size
            size *= tile[axis]
    return pitches, size


def placed_windows(
    space: Space, tile: Sequence[int], first: int, operands: Sequence[Operand], block_bytes: int
) -> tuple[list[Window], int, int]:
    """Each operand's window, and the bytes that those of the loads and of the stores take."""
    windows = [Window(0, 0, 0, [0] * len(tile), 0)] * len(operands)
    used = [0, 0]
    order = rising(space.offsets)
    for leader in order:
        operand, strides = operands[leader], space.strides[leader]
        if operand.is_scalar or windows[leader].width or _has_rows(tile, strides, first):
            continue
        lanes = ceil_div(block_bytes, operand.element_bytes)
        gap = 0 if operand.is_output else lanes  # a load may pass over a block that it does not use
        run_stride = _run_stride(space.shape, tile, strides, 1, gap)
        run = _run_length(tile, strides, 1, run_stride)

        members, width = [leader], 1
        if gap or _is_whole(space.shape, tile, strides, run_stride):
            for other in order:
                lead = space.offsets[other] - space.offsets[leader]
                is_near = width <= lead < width + run + gap and not windows[other].width
                is_like = operands[other].tensor == operand.tensor and not operands[other].is_scalar
                is_next = gap > 0 or other == members[-1] + 1  # as their planes are
                if is_near and is_like and is_next and space.strides[other] == strides:
                    members.append(other)
                    width = lead + 1
        run_stride = _run_stride(space.shape, tile, strides, width, gap)

        pitches, size = window_pitches(tile, strides, width, run_stride, lanes)
        side = int(operand.is_output)
        place = used[side] // operand.element_bytes
        for member in members:
            lead = space.offsets[member] - space.offsets[leader]
            windows[member] = Window(width, lead, run_stride, pitches, place)
        used[side] += size * operand.element_bytes
    return windows, used[0], used[1]


def plane_bytes(r: ViewTilingData, facts: ViewFacts) -> int:
    """The size of each plane; 0 if no stores share a window."""
    widest = 0
    for at in facts.followers:
        if r.leads[at] > 0:
            widest = max(widest, facts.operands[at].element_bytes, 2)
    return widest * r.buffer_elements


def rising(keys: Sequence[int]) -> list[int]:
    """The positions of `keys`, from that of the least."""
    order: list[int] = []
    for position in range(len(keys)):
        at = len(order)
        while at > 0 and keys[order[at - 1]] > keys[position]:
            at -= 1
        order.insert(at, position)
    return order


def finest_first(strides: Sequence[int]) -> list[int]:
    """The axes along which an access moves, in the order of GM."""
    return [axis for axis in rising([abs(stride) for stride in strides]) if strides[axis] != 0]


def _has_rows(tile: Sequence[int], strides: Sequence[int], first: int) -> bool:
    """Whether each row of the tile is a run of GM, and none overlaps the next."""
    for axis in range(len(tile)):
        row = product(tile[max(axis + 1, first) :])
        if tile[axis] > 1 and (strides[axis] < row or (axis >= first and strides[axis] > row)):
            return False
    return True


def _run_length(tile: Sequence[int], strides: Sequence[int], width: int, run_stride: int) -> int:
    """The elements in one row of a window."""
    length = width
    for axis in range(len(tile)):
        if abs(strides[axis]) <= run_stride:
            length += (tile[axis] - 1) * abs(strides[axis])
    return length


def _run_stride(
    shape: Sequence[int], tile: Sequence[int], strides: Sequence[int], width: int, gap: int
) -> int:
    """The longest stride that continues a run, if that may skip `gap` elements at a time."""
    longest, run = 0, width
    for axis in finest_first(strides):
        stride = abs(strides[axis])
        if tile[axis] > 1:
            if stride > run + gap:
                break
            longest = stride
            run += (tile[axis] - 1) * stride
            if not gap and tile[axis] < shape[axis]:  # the last tile would leave a hole
                break
    return longest


def _is_whole(
    shape: Sequence[int], tile: Sequence[int], strides: Sequence[int], run_stride: int
) -> bool:
    """Whether a run has the same length in every tile."""
    for axis in range(len(tile)):
        if abs(strides[axis]) <= run_stride and tile[axis] < shape[axis]:
            return False
    return True
