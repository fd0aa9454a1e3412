"""The planner's half of the grid: merging axes, and cutting them into tiles.

Everything here keeps to the planner subset, so it reaches C++ with the planner that calls it.
"""

from collections.abc import Sequence

from tilecore.values.arith import align_up, ceil_div, product

WORTH_A_TILE = 4096  # bytes; no tile is made smaller only to occupy more cores


def axis_runs(
    shape: Sequence[int],
    shapes: Sequence[Sequence[int]],
    strides: Sequence[Sequence[int]],
    merge: bool = True,
) -> list[int]:
    """Where each merged axis starts among those of `shape`, and where the last one ends.

    Two neighbours merge if each of `shapes` has both or neither, and each of `strides` walks them
    as one. All have the rank of `shape`. An axis of 1 always joins a neighbour.
    """
    starts = [0]
    previous = -1
    for axis in range(len(shape)):
        if shape[axis] == 1:
            continue
        if previous >= 0:
            alike = merge
            for sizes in shapes:
                alike = alike and (sizes[axis] == 1) == (sizes[previous] == 1)
            for steps in strides:
                alike = alike and steps[previous] == steps[axis] * shape[axis]
            if not alike:
                starts.append(axis)
        previous = axis
    starts.append(len(shape))
    return starts


def joined(shape: Sequence[int], starts: Sequence[int]) -> list[int]:
    """A shape on the merged axes."""
    sizes: list[int] = []
    axis = starts[0]
    for stop in starts[1:]:
        size = 1
        while axis < stop:
            size *= shape[axis]
            axis += 1
        sizes.append(size)
    return sizes


def joined_strides(
    shape: Sequence[int], strides: Sequence[int], starts: Sequence[int]
) -> list[int]:
    """Strides on the merged axes of `shape`. An axis of 1 gets 0."""
    merged = [0] * (len(starts) - 1)
    for run in range(len(starts) - 1):
        for axis in range(starts[run], starts[run + 1]):
            if shape[axis] != 1:
                merged[run] = strides[axis]
    return merged


def largest_cut(shape: Sequence[int], room: int) -> tuple[int, int]:
    """The axis and factor of the largest tile that fits `room` elements, which is 1 or more."""
    split = len(shape) - 1
    inner = 1
    while split > 0 and inner * shape[split] <= room:
        inner *= shape[split] if shape[split] > 0 else 1
        split -= 1
    factor = shape[split] if shape[split] < room // inner else room // inner
    return split, factor if factor > 0 else 1


def balanced_cut(
    shape: Sequence[int], room: int, cores: int, element_bytes: int, block_bytes: int
) -> tuple[int, int]:
    """The cut that gives the busiest core the least, counting each tile as a short transfer."""
    best_split, best_factor = largest_cut(shape, room)
    if product(shape) == 0:
        return best_split, best_factor
    least = max(1, min(room, WORTH_A_TILE // element_bytes))
    best_load = -1
    for split in range(best_split, len(shape)):
        outer, inner = product(shape[:split]), product(shape[split + 1 :])
        largest = min(shape[split], room // inner)
        smallest = min(largest, ceil_div(least, inner))
        if best_load >= 0 and largest * inner < least:
            break
        first_waves = ceil_div(outer * ceil_div(shape[split], largest), cores)
        for waves in range(first_waves, first_waves + 3):
            factor = max(smallest, ceil_div(shape[split], waves * cores // outer))
            if inner == 1:
                factor = align_up(factor, max(1, block_bytes // element_bytes))
            factor = min(factor, largest)
            tiles = outer * ceil_div(shape[split], factor)
            load = ceil_div(tiles, cores) * (factor * inner + least)
            if best_load < 0 or load < best_load:
                best_split, best_factor, best_load = split, factor, load
    return best_split, best_factor


def even_piece(size: int, largest: int, smallest: int, repeats: int, cores: int) -> int:
    """A piece of `size` that keeps all cores equally busy, if each piece makes `repeats` jobs."""
    pieces = ceil_div(max(1, size), largest)
    pieces = max(pieces, align_up(pieces * max(1, repeats), cores) // max(1, repeats))
    return max(1, min(size, largest, max(smallest, ceil_div(size, pieces))))


def cut_tile(shape: Sequence[int], split: int, factor: int) -> list[int]:
    """The tile that has `factor` indices of axis `split`, and all of each later axis."""
    tile = [1] * len(shape)
    for axis in range(len(shape)):
        if axis >= split:
            tile[axis] = factor if axis == split else max(1, shape[axis])
    return tile


def tile_count(shape: Sequence[int], tile: Sequence[int]) -> int:
    """How many tiles cover `shape`."""
    count = 1
    for axis in range(len(shape)):
        count *= ceil_div(shape[axis], tile[axis])
    return count
