"""The UB that a cut takes, and the largest cut that fits. All of this is in the planner subset."""

from collections.abc import Sequence

import attrs

from tilecore.plugin import Decline
from tilecore.strategies.rowwise.record import RowwiseFacts, RowwiseSettings
from tilecore.strategies.rowwise.space import FOLDED, KEPT, Space, boxed, tile_of

# How a buffer holds the last two axes of a tile.
LINES = 0  # the last axis is a line, and each line starts on a block
PACKED = 1  # together they are a line, as in global memory
SWAPPED = 2  # the one before the last is a line

CHUNK_SLOTS = 3  # of each partial result: the row so far, a group of chunks, and one chunk


@attrs.frozen
class Cut:
    """One choice for each setting."""

    rows: int
    chunk: int
    splits: int
    copies: int
    keep: bool


def with_count(cut: Cut, group: int, count: int) -> Cut:
    if group == KEPT:
        return Cut(count, cut.chunk, cut.splits, cut.copies, cut.keep)
    return Cut(cut.rows, count, cut.splits, cut.copies, cut.keep)


def buffer_bytes(
    shape: Sequence[int], tile: Sequence[int], widths: Sequence[int], block: int, order: int
) -> int:
    """One buffer for each width of element, for values that vary along the axes of `shape`."""
    lines, length, axis = 1, 1, 0
    for extent in tile:
        if shape[axis] != 1:
            lines *= length
            length = extent
        axis += 1  # noqa: SIM113  (this loop is hot, and `enumerate` is slower)
    if order != LINES and shape[len(tile) - 1] != 1 and shape[len(tile) - 2] != 1:
        lines = lines // tile[-2] * (1 if order == PACKED else length)
        length = tile[-2] * (length if order == PACKED else 1)
    blocks = 0
    for width in widths:
        blocks += (length * width + block - 1) // block
    return lines * blocks * block


def ub_bytes(space: Space, facts: RowwiseFacts, cut: Cut) -> int:
    """All that the kernel allocates. This one sum decides both what fits and how much of it."""
    tile, block = tile_of(space, cut.rows, cut.chunk), facts.block_bytes
    total = buffer_bytes(space.shape, tile, facts.temp_bytes, block, facts.temp_order)
    total += buffer_bytes(space.row_shape, tile, facts.statistic_bytes, block, LINES)
    if facts.in_chunks:
        slot = buffer_bytes(space.row_shape, tile, facts.partial_bytes, block, LINES)
        total += max(CHUNK_SLOTS, cut.splits) * slot
    for shape, width, is_parameter in zip(space.tensors, facts.tensor_bytes, space.parameters):
        if is_parameter and cut.keep:
            total += buffer_bytes(shape, space.shape, [width], block, LINES)
        else:
            total += cut.copies * buffer_bytes(shape, tile, [width], block, facts.tensor_order)
    return total


def spare_bytes(space: Space, facts: RowwiseFacts, cut: Cut) -> int:
    """The UB that a cut leaves; negative if it does not fit."""
    if cut.rows > space.ub_bytes // cut.chunk:
        return -1  # and the sum could overflow
    return space.ub_bytes - ub_bytes(space, facts, cut)


def most_that_fit(
    space: Space, facts: RowwiseFacts, cut: Cut, spare: int, group: int, wanted: int
) -> int:
    """About the most rows, or the longest chunk, up to `wanted`. `cut` fits with `spare` left."""
    least = cut.rows if group == KEPT else cut.chunk
    count = min(wanted, space.ub_bytes // (cut.chunk if group == KEPT else cut.rows))
    while count > least:  # the sum is nearly linear, so this settles in a step or two
        excess = ub_bytes(space, facts, with_count(cut, group, count)) - space.ub_bytes
        if excess <= 0:
            return count
        count = least + spare * (count - least) // (spare + excess)
    return least


def smaller(space: Space, facts: RowwiseFacts, config: RowwiseSettings, cut: Cut) -> Cut:
    """A chunked cut that takes less UB, by the setting that is not pinned and costs the least."""
    if config.keep_parameters is None and cut.keep:
        return attrs.evolve(cut, keep=False)
    if config.tile_rows is None and cut.splits == 1 and cut.rows > 1:
        return attrs.evolve(cut, rows=cut.rows // 2)
    if config.splits is None and cut.splits > 2:
        return attrs.evolve(cut, splits=(cut.splits + 1) // 2)
    if config.n_buffer_num is not None or cut.copies == 1:
        refuse(space, facts, config, cut)
    return attrs.evolve(cut, copies=1)


def refuse(space: Space, facts: RowwiseFacts, config: RowwiseSettings, cut: Cut) -> None:
    """Decline a cut that does not fit, with the nearest value of a pinned setting that does."""
    rows, chunk, room = cut.rows, cut.chunk, space.ub_bytes
    if config.chunk is not None and facts.in_chunks:
        most = largest_below(space, facts, cut, FOLDED)
        if most > 0:
            raise Decline(
                f"a tile of {rows} x {chunk} does not fit {room} bytes of UB; "
                f"the largest chunk that does is {most}"
            )
    if config.tile_rows is not None:
        most = largest_below(space, facts, cut, KEPT)
        if most > 0:
            raise Decline(
                f"a tile of {rows} x {chunk} does not fit {room} bytes of UB; "
                f"the largest tile_rows that does is {most}"
            )
    if rows > room // chunk:
        raise Decline(f"a tile of {rows} x {chunk} does not fit {room} bytes of UB")
    needed = ub_bytes(space, facts, cut)
    if cut.keep and facts.in_chunks:
        raise Decline(f"with keep_parameters it needs {needed} bytes of UB, and there are {room}")
    raise Decline(f"a tile of {rows} x {chunk} needs {needed} bytes of UB, and there are {room}")


def largest_below(space: Space, facts: RowwiseFacts, cut: Cut, group: int) -> int:
    """Exactly the most rows, or the longest chunk, below those of `cut` that fit; or 0."""
    low = 0
    high = cut.rows if group == KEPT else cut.chunk
    while high - low > 1:
        middle = (low + high) // 2
        if spare_bytes(space, facts, with_count(cut, group, middle)) >= 0:
            low = middle
        else:
            high = middle
    return min(low, boxed(space, group, low))
