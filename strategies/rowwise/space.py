"""The space that is tiled, its tiles, and the UB that they take. All in the planner subset."""

from collections.abc import Sequence

import attrs

from tilecore.plugin import (
    Decline,
    Shapes,
    align_up,
    broadcast_shape,
    ceil_div,
    product,
    with_rank,
)
from tilecore.strategies.rowwise.record import MAX_RANK, RowwiseFacts

KEPT = 0
FOLDED = 1


@attrs.frozen
class Space:
    """The problem with alike axes joined. A row is one position of the kept axes."""

    shape: list[int]
    folded: list[int]
    tensors: list[list[int]]
    inputs: int
    rows: int
    length: int


@attrs.frozen
class Cut:
    """One choice for each setting."""

    rows: int
    chunk: int
    splits: int
    copies: int
    keep: bool


def space_of(shapes: Shapes, facts: RowwiseFacts) -> Space:
    given = [*shapes.inputs, *shapes.outputs]
    tensors = [placed(given[index], facts, index) for index in range(len(given))]
    full = broadcast_shape(tensors)
    shape: list[int] = []
    folded: list[int] = []
    joined: list[list[int]] = [[1] * MAX_RANK for _ in tensors]
    previous = -1
    for axis in range(len(full)):
        if full[axis] == 1:
            continue
        alike = previous >= 0 and facts.folded[axis] == facts.folded[previous]
        for tensor in tensors:
            alike = alike and (tensor[axis] == 1) == (tensor[previous] == 1)
        if not alike:
            if len(shape) == MAX_RANK:
                raise Decline(f"more than the {MAX_RANK} axes of its record remain after joining")
            shape.append(1)
            folded.append(facts.folded[axis])
        last = len(shape) - 1
        shape[last] *= full[axis]
        for index in range(len(tensors)):
            joined[index][last] *= tensors[index][axis]
        previous = axis
    if len(shape) == 0:
        shape.append(1)
        folded.append(FOLDED)
    rows, length = count_along(shape, folded, KEPT), count_along(shape, folded, FOLDED)
    space = Space(shape, folded, joined, len(shapes.inputs), rows, length)
    require_whole_rows(space, facts)
    return space


def placed(shape: Sequence[int], facts: RowwiseFacts, index: int) -> list[int]:
    """A tensor's shape on the graph's axes."""
    rank = len(facts.folded)
    if facts.tensor_bytes[index] == 0:
        return [1] * rank
    if len(shape) > rank:
        raise Decline(f"tensor {index} has rank {len(shape)}, and the graph {rank}")
    if facts.dropped[index] == 0:
        return with_rank(shape, rank)
    sizes = [1] * rank
    left = len(shape)
    for axis in range(rank - 1, -1, -1):
        if left > 0 and facts.folded[axis] == KEPT:
            left -= 1
            sizes[axis] = shape[left]
    return sizes


def require_whole_rows(space: Space, facts: RowwiseFacts) -> None:
    for index in facts.single:
        if product(space.tensors[index]) != 1:
            raise Decline(f"input {index} was compiled as a scalar, so it must have one element")
    for axis in range(len(space.shape)):
        if space.folded[axis] == KEPT:
            continue
        for start in range(0, len(facts.feeds), space.inputs):
            spanned = False
            for index in range(space.inputs):
                if facts.feeds[start + index] == 1 and space.tensors[index][axis] != 1:
                    spanned = True
            if not spanned:
                raise Decline(f"a fold has one term along an axis of {space.shape[axis]}")
    if space.rows == 0:
        for index in range(space.inputs, len(space.tensors)):
            if product(space.tensors[index]) > 0:
                raise Decline(f"there are no rows, but output {index - space.inputs} is not empty")


def count_along(shape: Sequence[int], folded: Sequence[int], group: int) -> int:
    """The product of the kept axes, or of the folded ones."""
    count = 1
    for axis in range(len(folded)):
        if folded[axis] == group:
            count *= shape[axis]
    return count


def tiles_along(
    shape: Sequence[int], tile: Sequence[int], folded: Sequence[int], group: int
) -> int:
    """The tiles of rows, or the chunks of a row. An empty row is one chunk."""
    count = 1
    for axis in range(len(folded)):
        if folded[axis] == group:
            count *= ceil_div(shape[axis], tile[axis])
    return max(count, group)


def tile_of(space: Space, rows: int, chunk: int) -> list[int]:
    """The largest box within `rows` x `chunk` that takes inner axes whole."""
    tile = [1] * len(space.shape)
    left = [rows, chunk]
    for axis in range(len(tile) - 1, -1, -1):
        tile[axis] = max(1, min(space.shape[axis], left[space.folded[axis]]))
        left[space.folded[axis]] //= tile[axis]
    return tile


def row_shape(shape: Sequence[int], folded: Sequence[int]) -> list[int]:
    """The shape of a per-row value."""
    return [1 if folded[axis] == FOLDED else shape[axis] for axis in range(len(folded))]


def is_parameter(shape: Sequence[int], folded: Sequence[int]) -> bool:
    """Whether an input is the same for every row."""
    return count_along(shape, folded, KEPT) == 1


def lines_of(shape: Sequence[int], tile: Sequence[int]) -> tuple[int, int]:
    """The lines that a tensor has in a tile, and their length. Each starts on a block of UB."""
    lines = 1
    length = 1
    for axis in range(len(tile)):
        if shape[axis] != 1:
            lines *= length
            length = tile[axis]
    return lines, length


def buffer_bytes(
    shape: Sequence[int], tile: Sequence[int], widths: Sequence[int], block_bytes: int
) -> int:
    """One buffer for each width of element, for values that vary as `shape` does."""
    lines, length = lines_of(shape, tile)
    total = 0
    for width in widths:
        total += lines * align_up(length * width, block_bytes)
    return total


def ub_bytes(space: Space, facts: RowwiseFacts, cut: Cut, block_bytes: int) -> int:
    """All that the kernel allocates. This one sum decides both what fits and how much of it."""
    tile = tile_of(space, cut.rows, cut.chunk)
    total = buffer_bytes(space.shape, tile, facts.temp_bytes, block_bytes)
    rows = row_shape(space.shape, space.folded)
    total += buffer_bytes(rows, tile, facts.statistic_bytes, block_bytes)
    if len(facts.partial_bytes) > 0:
        total += max(2, cut.splits) * buffer_bytes(rows, tile, facts.partial_bytes, block_bytes)
    for index in range(len(space.tensors)):
        shape = space.tensors[index]
        whole = cut.keep and index < space.inputs and is_parameter(shape, space.folded)
        lines, length = lines_of(shape, space.shape if whole else tile)
        size = lines * align_up(length * facts.tensor_bytes[index], block_bytes)
        total += size if whole else size * cut.copies
    return total
