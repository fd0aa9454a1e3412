"""The space that is tiled, and its tiles. All of this is in the planner subset."""

from collections.abc import Sequence

import attrs

from tilecore.plugin import Decline, Hardware, Shapes, product, with_rank
from tilecore.strategies.rowwise.record import MAX_RANK, RowwiseFacts

# The two groups of axes. A row is one position of the kept axes.
KEPT = 0
FOLDED = 1


@attrs.frozen
class Space:
    """The problem, with neighbouring axes joined where all tensors treat them alike."""

    shape: list[int]
    folded: list[int]
    tensors: list[list[int]]  # each one's shape, at the record's length
    parameters: list[bool]  # for each tensor: is it an input that is the same for every row?
    row_shape: list[int]
    rows: int
    length: int
    ub_bytes: int  # that a core may spend on it


def space_of(shapes: Shapes, facts: RowwiseFacts, hw: Hardware) -> Space:
    given = [*shapes.inputs, *shapes.outputs]
    tensors = [placed(own, facts, index) for index, own in enumerate(given)]
    joined = [[1] * MAX_RANK for _ in tensors]
    shape: list[int] = []
    folded: list[int] = []
    previous: list[bool] = []
    for axis, group in enumerate(facts.folded):
        sizes = [tensor[axis] for tensor in tensors]
        size = 0 if 0 in sizes else max(sizes)
        if size == 1:
            continue
        if sizes.count(size) + sizes.count(1) < len(sizes):
            raise Decline(f"the tensors do not broadcast on axis {axis}")
        varies = [each != 1 for each in sizes]
        if varies != previous or group != folded[-1]:
            if len(shape) == MAX_RANK:
                raise Decline(f"more than the {MAX_RANK} axes of its record remain after joining")
            shape.append(1)
            folded.append(group)
        last = len(shape) - 1
        shape[last] *= size
        for index, each in enumerate(sizes):
            joined[index][last] *= each
        if group == FOLDED and False in varies:
            require_terms(varies, facts, size)
        previous = varies
    if len(shape) == 0:
        shape.append(1)
        folded.append(FOLDED)
    parameters = [
        index < facts.inputs and is_parameter(own, folded) for index, own in enumerate(joined)
    ]
    rows = row_shape(shape, folded)
    length = count_along(shape, folded, FOLDED)
    space = Space(
        shape, folded, joined, parameters, rows, product(rows), length, hw.usable_ub_bytes
    )
    require_served(space, facts)
    return space


def placed(shape: Sequence[int], facts: RowwiseFacts, index: int) -> list[int]:
    """A tensor's shape on the graph's axes."""
    rank = len(facts.folded)
    if facts.tensor_bytes[index] == 0:
        return [1] * rank
    if len(shape) > rank:
        raise Decline(f"tensor {index} has rank {len(shape)}, and the graph {rank}")
    if len(shape) == rank and facts.dropped[index] == 0:
        return list(shape)
    if facts.dropped[index] == 0:
        return with_rank(shape, rank)
    sizes = [1] * rank
    left = len(shape)
    for axis in range(rank - 1, -1, -1):
        if left > 0 and facts.folded[axis] == KEPT:
            left -= 1
            sizes[axis] = shape[left]
    return sizes


def at_least(shapes: Shapes, facts: RowwiseFacts, group: int) -> int:
    """The rows, or their length, by one input alone: a quick bound to decline by."""
    shape = placed(shapes.inputs[facts.main], facts, facts.main)
    return count_along(shape, facts.folded, group)


def require_terms(varies: Sequence[bool], facts: RowwiseFacts, size: int) -> None:
    """Each fold must have an input that spans this folded axis."""
    for start in range(0, len(facts.feeds), facts.inputs):
        spanned = False
        for index in range(facts.inputs):
            spanned = spanned or (facts.feeds[start + index] == 1 and varies[index])
        if not spanned:
            raise Decline(f"a fold has one term along an axis of {size}")


def require_served(space: Space, facts: RowwiseFacts) -> None:
    for index in facts.single:
        if product(space.tensors[index]) != 1:
            raise Decline(f"input {index} was compiled as a scalar, so it must have one element")
    if space.rows > 0 and space.length > 0:
        return
    for index in range(facts.inputs, len(space.tensors)):
        shape = space.tensors[index]
        per_row = space.rows > 0 and count_along(shape, space.folded, FOLDED) == 1
        if product(shape) > 0 and not per_row:
            raise Decline(f"no tile holds output {index - facts.inputs}: the rows have no elements")


def count_along(shape: Sequence[int], folded: Sequence[int], group: int) -> int:
    """The product of the kept axes, or of the folded ones."""
    count = 1
    for axis, own in enumerate(folded):
        if own == group:
            count *= shape[axis]
    return count


def tiles_along(
    shape: Sequence[int], tile: Sequence[int], folded: Sequence[int], group: int
) -> int:
    """The tiles of rows, or the chunks of a row. An empty row is one chunk."""
    count = 1
    for axis, own in enumerate(folded):
        if own == group:
            count *= (shape[axis] + tile[axis] - 1) // tile[axis]
    return 1 if count == 0 and group == FOLDED else count


def tile_of(space: Space, rows: int, chunk: int) -> list[int]:
    """The largest box within `rows` x `chunk` that takes inner axes whole."""
    tile = [1] * len(space.shape)
    left = [rows, chunk]
    for axis in range(len(tile) - 1, -1, -1):
        size, group = space.shape[axis], space.folded[axis]
        if size > 0 and left[group] > 0:
            tile[axis] = size if size < left[group] else left[group]
            left[group] //= size
    return tile


def boxed(space: Space, group: int, count: int) -> int:
    """The most rows, or elements of a row, up to `count` that make a box."""
    return count_along(tile_of(space, count, count), space.folded, group)


def row_shape(shape: Sequence[int], folded: Sequence[int]) -> list[int]:
    """The shape of a per-row value."""
    return [1 if group == FOLDED else size for size, group in zip(shape, folded)]


def is_parameter(shape: Sequence[int], folded: Sequence[int]) -> bool:
    """Whether an input is the same for every row."""
    return count_along(shape, folded, KEPT) == 1
