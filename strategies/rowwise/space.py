"""The space that is tiled, and its tiles. All of this is in the planner subset."""

from collections.abc import Sequence

import attrs

from tilecore.plugin import (
    Decline,
    Hardware,
    Shapes,
    axis_runs,
    broadcast_shape,
    joined,
    joined_strides,
    padded,
    product,
    staging_bytes,
)
from tilecore.strategies.rowwise.record import MAX_RANK, RowwiseFacts, RowwiseSettings

# The two groups of axes. A row is one position of the kept axes.
KEPT = 0
FOLDED = 1
FEW_ELEMENTS = 2**18
MOST_WASTE = 16  # times the tensors' elements that their box may have


@attrs.frozen
class Views:
    """Where the tensors lie, as the record has it. A dense call has none."""

    offsets: list[int]
    strides: list[list[int]]
    staging_bytes: int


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
    views: Views


def space_of(shapes: Shapes, facts: RowwiseFacts, hw: Hardware, config: RowwiseSettings) -> Space:
    """A tile whose size is set may take the scratch too."""
    size = config.chunk if facts.in_chunks else config.tile_rows
    ub = hw.usable_ub_bytes - (facts.least_scratch if size is None else 0)
    if facts.has_views:
        return space_of_views(shapes, facts, ub, staging_bytes(hw))
    given = [*shapes.inputs, *shapes.outputs]
    tensors = [placed(own, facts, at, facts.dropped[at], 1) for at, own in enumerate(given)]
    full = broadcast_shape(tensors)
    # Axes join only within a group, so the rows count as one more tensor.
    rows = row_shape(full, facts.folded)
    starts = axis_runs(full, [*tensors, rows], [])
    space = joined_space(full, rows, tensors, starts, facts, ub, Views([], [], 0))
    if facts.inputs > 1 or tensors[0] != full:
        require_terms(space, facts)
    return space


def space_of_views(shapes: Shapes, facts: RowwiseFacts, ub: int, staging: int) -> Space:
    """The pieces of a concatenation differ in size, so the space is the box that holds them all."""
    given = [*shapes.inputs, *shapes.outputs]
    dropped = list(facts.dropped)
    if sum(facts.loose) > 0:
        turned = [max(one, other) for one, other in zip(facts.dropped, facts.loose)]
        ranks = [len(own) for at, own in enumerate(given) if facts.loose[at] == 1]
        if max(ranks) <= len(facts.folded) - sum(facts.folded) and product(
            bounding_box(given, facts, turned)
        ) < product(bounding_box(given, facts, dropped)):
            dropped = list(turned)
    full = bounding_box(given, facts, dropped)
    tensors = [placed(own, facts, at, dropped[at], 1) for at, own in enumerate(given)]
    accesses = [*shapes.input_accesses, *shapes.output_accesses]
    steps = [placed(own.strides, facts, at, dropped[at], 0) for at, own in enumerate(accesses)]

    # An axis starts a run where the group changes, and where a tensor ends short of the box.
    marks, group, is_marked, is_ragged = [1] * len(full), -1, False, False
    for axis, size in enumerate(full):
        is_short = any(own[axis] != 1 and own[axis] != size for own in tensors)
        if size != 1 and (is_short or facts.folded[axis] != group):
            group, is_marked = facts.folded[axis], not is_marked
        marks[axis] = size if is_marked else 1
        is_ragged = is_ragged or is_short
    elements = sum([product(own) for own in tensors])
    if is_ragged and product(full) > MOST_WASTE * max(elements, FEW_ELEMENTS):
        raise Decline(f"its tensors have {elements} elements, but span {product(full)} together")
    strides = [varying(own, each) for own, each in zip(tensors, steps)]
    starts = axis_runs(full, [*tensors, marks], strides)
    views = Views(
        [own.offset for own in accesses],
        [padded(joined_strides(full, each, starts), MAX_RANK, 0) for each in strides],
        staging,
    )
    rows = row_shape(full, facts.folded)
    return joined_space(full, rows, tensors, starts, facts, ub - staging, views)


def varying(shape: Sequence[int], strides: Sequence[int]) -> list[int]:
    """Strides, with 0 wherever the size is 1."""
    return [0 if size == 1 else stride for size, stride in zip(shape, strides)]


def bounding_box(
    given: Sequence[Sequence[int]], facts: RowwiseFacts, dropped: Sequence[int]
) -> list[int]:
    """An axis along which some tensor is empty must stay in the record, so it is not 1."""
    full = [1] * len(facts.folded)
    for at, own in enumerate(given):
        for axis, size in enumerate(placed(own, facts, at, dropped[at], 1)):
            full[axis] = max(full[axis], size if size > 0 else 2)
    return full


def joined_space(
    full: list[int],
    rows: list[int],
    tensors: list[list[int]],
    starts: list[int],
    facts: RowwiseFacts,
    room: int,
    views: Views,
) -> Space:
    if len(starts) - 1 > MAX_RANK:
        raise Decline(f"more than the {MAX_RANK} axes of its TilingData remain after merging")
    if len(starts) - 1 < len(full):
        full, rows = joined(full, starts), joined(rows, starts)
        tensors = [joined(own, starts) for own in tensors]
    folded = [FOLDED if size == 1 else KEPT for size in rows]
    unused = [1] * (MAX_RANK - len(full))
    merged = [own + unused for own in tensors]
    parameters = [False] * len(tensors)
    for index in range(facts.inputs):
        parameters[index] = is_parameter(tensors[index], folded)
    length = count_along(full, folded, FOLDED)
    space = Space(full, folded, merged, parameters, rows, product(rows), length, room, views)
    require_served(space, facts)
    return space


def placed(
    values: Sequence[int], facts: RowwiseFacts, index: int, dropped: int, fill: int
) -> list[int]:
    """A tensor's sizes or strides on the graph's axes. Those that it lacks get `fill`."""
    rank = len(facts.folded)
    if facts.tensor_bytes[index] == 0:
        return [fill] * rank
    if len(values) > rank:
        raise Decline(f"tensor {index} has rank {len(values)}, and the graph {rank}")
    if dropped == 0:
        return [fill] * (rank - len(values)) + list(values)
    found = [fill] * rank
    left = len(values)
    for axis in range(rank - 1, -1, -1):
        if left > 0 and facts.folded[axis] == KEPT:
            left -= 1
            found[axis] = values[left]
    return found


def at_least(shapes: Shapes, facts: RowwiseFacts, group: int) -> int:
    """The rows, or their length, by one input alone: a quick bound to decline by."""
    main = facts.main
    if len(shapes.inputs[main]) == len(facts.folded) and facts.dropped[main] == 0:
        return count_along(shapes.inputs[main], facts.folded, group)
    shape = placed(shapes.inputs[main], facts, main, facts.dropped[main], 1)
    return count_along(shape, facts.folded, group)


def require_terms(space: Space, facts: RowwiseFacts) -> None:
    """Each fold must have an input that spans each folded axis."""
    for axis, size in enumerate(space.shape):
        if space.folded[axis] == KEPT:
            continue
        for start in range(0, len(facts.feeds), facts.inputs):
            index = 0
            while facts.feeds[start + index] == 0 or space.tensors[index][axis] != size:
                index += 1
                if index == facts.inputs:
                    raise Decline(f"a reduction has one term along an axis of {size}")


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
