"""The UB that a choice of settings takes, and the largest tile that fits."""

from collections.abc import Sequence

import attrs

from tilecore.plugin import Decline, align_up
from tilecore.strategies.rowwise.record import RowwiseFacts, RowwiseSettings
from tilecore.strategies.rowwise.space import FOLDED, KEPT, Space, boxed, tile_of

# How a buffer holds the last two axes of a tile.
LINES = 0  # the last axis is a line, and each line starts on a block
PACKED = 1  # together they are a line, as in global memory
SWAPPED = 2  # the one before the last is a line

CHUNK_SLOTS = 3  # of each partial result: the row so far, a group of chunks, and one chunk


@attrs.frozen
class Choice:
    """A value for each setting."""

    rows: int
    chunk: int
    splits: int
    copies: int
    keep: bool


def with_count(choice: Choice, group: int, count: int) -> Choice:
    if group == KEPT:
        return Choice(count, choice.chunk, choice.splits, choice.copies, choice.keep)
    return Choice(choice.rows, count, choice.splits, choice.copies, choice.keep)


def buffer_sizes(
    space: Space, facts: RowwiseFacts, tile: Sequence[int], choice: Choice
) -> list[int]:
    """The bytes of each of `facts.buffers`, with its copies or slots.

    The planner adds them up, and the kernel allocates them.
    """
    block = facts.block_bytes
    sizes: list[int] = []
    for shape, width, is_parameter in zip(space.tensors, facts.tensor_bytes, space.parameters):
        if is_parameter and choice.keep:
            lines, length = lines_of(shape, space.shape, LINES)
        else:
            lines, length = lines_of(shape, tile, facts.tensor_order)
            lines *= choice.copies
        if width > 0:
            sizes.append((length * width + block - 1) // block * block * lines)
    lines, length = lines_of(space.shape, tile, facts.temp_order)
    for width in facts.temp_bytes:
        sizes.append((length * width + block - 1) // block * block * lines)
    lines, length = lines_of(space.row_shape, tile, LINES)
    for width in facts.statistic_bytes:
        sizes.append((length * width + block - 1) // block * block * lines)
    for width in facts.partial_bytes:
        sizes.append(align_up(length * width, block) * lines * max(CHUNK_SLOTS, choice.splits))
    return sizes


def lines_of(shape: Sequence[int], tile: Sequence[int], order: int) -> tuple[int, int]:
    """The lines of a value that varies along the axes of `shape`, and their length."""
    lines, length, axis = 1, 1, 0
    for extent in tile:
        if shape[axis] != 1:
            lines *= length
            length = extent
        axis += 1  # noqa: SIM113  (this loop is hot, and `enumerate` is slower)
    if order != LINES and shape[len(tile) - 1] != 1 and shape[len(tile) - 2] != 1:
        lines = lines // tile[-2] * (1 if order == PACKED else length)
        length = tile[-2] * (length if order == PACKED else 1)
    return lines, length


def ub_bytes(space: Space, facts: RowwiseFacts, choice: Choice) -> int:
    return sum(buffer_sizes(space, facts, tile_of(space, choice.rows, choice.chunk), choice))


def spare_bytes(space: Space, facts: RowwiseFacts, choice: Choice) -> int:
    """The UB that a choice leaves; negative if it does not fit."""
    if choice.rows > space.ub_bytes // choice.chunk:
        return -1  # and the sum could overflow
    return space.ub_bytes - ub_bytes(space, facts, choice)


def most_that_fit(
    space: Space, facts: RowwiseFacts, choice: Choice, spare: int, group: int, wanted: int
) -> int:
    """About the most rows, or the longest chunk, up to `wanted`. `choice` leaves `spare`."""
    slack = min(max(0, facts.ample_scratch - facts.least_scratch), spare // 2)
    room, spare = space.ub_bytes - slack, spare - slack
    least = choice.rows if group == KEPT else choice.chunk
    count = min(wanted, space.ub_bytes // (choice.chunk if group == KEPT else choice.rows))
    while count > least:  # the sum is nearly linear, so this settles in a step or two
        rows, chunk = (count, choice.chunk) if group == KEPT else (choice.rows, count)
        excess = sum(buffer_sizes(space, facts, tile_of(space, rows, chunk), choice)) - room
        if excess <= 0:
            return count
        count = least + spare * (count - least) // (spare + excess)
    return least


def smaller(space: Space, facts: RowwiseFacts, config: RowwiseSettings, choice: Choice) -> Choice:
    """A choice that takes less UB, by the setting that is not pinned and costs the least."""
    if config.keep_parameters is None and choice.keep:
        return attrs.evolve(choice, keep=False)
    if config.tile_rows is None and choice.splits == 1 and choice.rows > 1:
        return attrs.evolve(choice, rows=choice.rows // 2)
    if config.splits is None and choice.splits > 2:
        return attrs.evolve(choice, splits=(choice.splits + 1) // 2)
    if config.n_buffer_num is not None or choice.copies == 1:
        refuse(space, facts, config, choice)
    return attrs.evolve(choice, copies=1)


def refuse(space: Space, facts: RowwiseFacts, config: RowwiseSettings, choice: Choice) -> None:
    """Decline a choice that does not fit, with the nearest value of a pinned setting that does."""
    rows, chunk, room = choice.rows, choice.chunk, space.ub_bytes
    if config.chunk is not None and facts.in_chunks:
        most = largest_below(space, facts, choice, FOLDED)
        if most > 0:
            raise Decline(
                f"a tile of {rows} x {chunk} does not fit {room} bytes of UB; "
                f"the largest chunk that does is {most}"
            )
    if config.tile_rows is not None:
        most = largest_below(space, facts, choice, KEPT)
        if most > 0:
            raise Decline(
                f"a tile of {rows} x {chunk} does not fit {room} bytes of UB; "
                f"the largest tile_rows that does is {most}"
            )
    if rows > room // chunk:
        raise Decline(f"a tile of {rows} x {chunk} does not fit {room} bytes of UB")
    needed = ub_bytes(space, facts, choice)
    if choice.keep and facts.in_chunks:
        raise Decline(f"with keep_parameters it needs {needed} bytes of UB, and there are {room}")
    raise Decline(f"a tile of {rows} x {chunk} needs {needed} bytes of UB, and there are {room}")


def largest_below(space: Space, facts: RowwiseFacts, choice: Choice, group: int) -> int:
    """Exactly the most rows, or the longest chunk, below those of `choice` that fit; or 0."""
    low = 0
    high = choice.rows if group == KEPT else choice.chunk
    while high - low > 1:
        middle = (low + high) // 2
        if spare_bytes(space, facts, with_count(choice, group, middle)) >= 0:
            low = middle
        else:
            high = middle
    return min(low, boxed(space, group, low))
