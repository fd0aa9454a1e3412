"""The record and the planners of the sorts. A network sorts a power of two of elements."""

import attrs

from tilecore.plugin import (
    Decline,
    Hardware,
    Node,
    Plan,
    Shapes,
    VectorSettings,
    align_down,
    align_up,
    c_field,
    ceil_div,
    even_piece,
    product,
    usable_cores,
)
from tilecore.strategies.lines import INNER, LENGTH, LinesFacts, LinesTilingData, lines_of

NAN_TAG = 2**30  # added to the position of a NaN, whose key is infinity
TAG_BYTES = 4
LANES = 8  # lines side by side, from which each step of a network is on whole blocks
SMALLEST_GROUP = 64  # one vector
WORTH_A_CORE = 512  # elements


@attrs.frozen
class SortTilingData(LinesTilingData):
    tile_length: int = c_field("int64", doc="elements of each line in a tile; a power of two")
    tile_lines: int = c_field("int64", doc="lines side by side in a tile")


@attrs.frozen
class SelectTilingData(LinesTilingData):
    group: int = c_field("int64", doc="neighbours that their best element stands for")
    tile_groups: int = c_field("int64", doc="groups that are loaded at once")


@attrs.frozen
class SortFacts(LinesFacts):
    sorts: tuple[Node, ...]  # the values or the positions of one sort
    descending: bool
    kept: int  # 0 for all
    dtype: str  # of the keys
    key_bytes: int
    has_nan: bool
    last_key: complex  # that sorts after every other


def power_of_two(least: int) -> int:
    size = 1
    while size < least:
        size *= 2
    return size


def run_of(facts: SortFacts, length: int) -> int:
    """How many of a tile's `length` elements end up in order."""
    return min(length, power_of_two(facts.kept)) if facts.kept > 0 else length


def select_elements(r: SelectTilingData, facts: SortFacts) -> int:
    """The size of the buffers: for a load, for the groups' best, and for the chosen groups."""
    most = max(ceil_div(r.shape[LENGTH], r.group), facts.kept * r.group)
    return max(r.group * r.tile_groups, power_of_two(most))


def sorted_lines(shapes: Shapes, facts: SortFacts) -> LinesTilingData:
    lines = lines_of(shapes, facts, facts.kept, True)
    if lines.shape[LENGTH] >= NAN_TAG:
        raise Decline(f"it sorts lines of under {NAN_TAG} elements, not {lines.shape[LENGTH]}")
    return lines


def _record(lines: LinesTilingData, length: int, count: int) -> SortTilingData:
    return SortTilingData(
        shape=lines.shape,
        strides=lines.strides,
        offsets=lines.offsets,
        tile_length=length,
        tile_lines=count,
    )


def plan_resident(
    shapes: Shapes, facts: SortFacts, hw: Hardware, config: VectorSettings
) -> Plan[SortTilingData]:
    lines, cores = sorted_lines(shapes, facts), usable_cores(hw.vector_cores, config.max_cores)
    length, others = power_of_two(lines.shape[LENGTH]), product(lines.shape[:LENGTH])
    most = facts.capacity(hw, length) // length
    count = even_piece(lines.shape[INNER], most, WORTH_A_CORE // length, others, cores)
    if LANES < count < lines.shape[INNER]:
        count = min(align_down(most, LANES), align_up(count, LANES))
    jobs = others * ceil_div(lines.shape[INNER], count)
    return Plan(_record(lines, length, count), max(1, min(cores, jobs)))


def plan_select(
    shapes: Shapes, facts: SortFacts, hw: Hardware, config: VectorSettings
) -> Plan[SelectTilingData]:
    lines, run = sorted_lines(shapes, facts), power_of_two(facts.kept)
    length, after = lines.shape[LENGTH], facts.after
    reserved = facts.staging_bytes + after.ub_bytes(hw, run, 2) + run * TAG_BYTES + hw.block_bytes
    room = facts.before.capacity(
        hw, 2, reserved - min(after.scratch_bytes, facts.before.scratch_bytes)
    )
    best, least, group = 0, length // 2, SMALLEST_GROUP
    while facts.kept * group <= min(room, length):
        first, second = power_of_two(ceil_div(length, group)), power_of_two(facts.kept * group)
        if max(first, second) <= room and first + second <= least:
            best, least = group, first + second
        group *= 2
    if best == 0:
        raise Decline(f"the best {facts.kept} groups of {length} elements are too many for a tile")
    record = SelectTilingData(
        shape=lines.shape,
        strides=lines.strides,
        offsets=lines.offsets,
        group=best,
        tile_groups=min(room // best, ceil_div(length, best)),
    )
    cores = usable_cores(hw.vector_cores, config.max_cores)
    return Plan(record, max(1, min(cores, product(lines.shape) // length)))


def plan_merge(
    shapes: Shapes, facts: SortFacts, hw: Hardware, config: VectorSettings
) -> Plan[SortTilingData]:
    lines, cores = sorted_lines(shapes, facts), usable_cores(hw.vector_cores, config.max_cores)
    room = facts.capacity(hw, 2 * LANES)
    count = LANES if lines.shape[INNER] >= LANES and room >= 2 * LANES * LANES else 1
    length = power_of_two(max(2 * LANES, min(room // count // 2 + 1, lines.shape[LENGTH])))
    strips = product(lines.shape[:LENGTH]) * ceil_div(lines.shape[INNER], count)
    tiles = strips * ceil_div(lines.shape[LENGTH], length)
    workspace = tiles * length * count * (facts.key_bytes + TAG_BYTES)
    return Plan(_record(lines, length, count), max(1, min(cores, tiles)), 0, workspace, 1)
