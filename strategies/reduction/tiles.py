"""The vendor's rule for the shape of a tile, held to the budgets that the vendor does not check."""

import attrs

from tilecore.plugin import (
    Decline,
    Hardware,
    align_down,
    align_up,
    ceil_div,
    largest_cut,
    product,
    staging_bytes,
    usable_cores,
)
from tilecore.strategies.reduction.facts import LEAST_PRICE, ReductionFacts
from tilecore.strategies.reduction.pattern import FOLDED, KEPT
from tilecore.strategies.reduction.records import BALANCE_THRESHOLD, ReductionSettings

CACHE_BYTES = 16384
MOST_LANES = CACHE_BYTES // LEAST_PRICE


@attrs.frozen
class Space:
    """A pattern, and the room that its tiles have."""

    shape: list[int]
    width: list[int]  # the shape on chip, where the last axis is padded
    elements: int  # in that padded shape
    lane_unit: int  # a tile's lanes are a multiple of this
    slot_unit: int  # and its slots of this; one of the two is 1
    line: int  # elements in a cache line
    short_line: int  # half of it: the shortest run that still loads at nearly full speed
    cores: int
    cache_bytes: int
    staging_bytes: int
    scratch_bytes: int
    buffer_bytes: int  # the rest of UB
    most_lanes: int
    most_elements: int
    threshold: float  # the efficiency at which `fill_cores` is content


@attrs.frozen
class Split:
    """A tile takes `factor` indices of `axis`, and all of each later axis with its label."""

    axis: int
    factor: int
    inner: int  # the later axes, on chip
    size: int  # the tile's lanes (A) or slots (R)
    pieces: int  # tiles that cover the axes with this label


@attrs.frozen
class TileShape:
    a: Split
    r: Split
    groups: int  # cores that share each job; 0 if none do


def row_unit(axes: int, facts: ReductionFacts) -> int:
    """The elements that keep every row on a block. Rows of outputs are padded too in tail-A."""
    return facts.block_bytes // (facts.transfer_bytes if axes % 2 == 1 else facts.load_bytes)


def buffer_room(facts: ReductionFacts, hw: Hardware, config: ReductionSettings) -> int:
    """The UB for buffers. The vendor's rule leaves no scratch."""
    return hw.usable_ub_bytes - (facts.scratch_bytes if config.fill_cores else 0)


def space_of(
    shape: list[int], facts: ReductionFacts, hw: Hardware, config: ReductionSettings
) -> Space:
    unit = row_unit(len(shape), facts)
    lane_unit = unit if len(shape) % 2 == 1 else 1
    slot_unit = unit // lane_unit
    width = list(shape)
    width[len(shape) - 1] = align_up(shape[len(shape) - 1], unit)
    staging = staging_bytes(hw) if facts.has_views else 0
    ub = buffer_room(facts, hw, config) - staging
    most_lanes, most_elements = MOST_LANES, ub
    if config.max_inner_a is not None:
        if config.max_inner_a < lane_unit:
            raise Decline(
                f"max_inner_a is {config.max_inner_a}, but the last axis is kept, "
                f"so a tile has at least {lane_unit} outputs"
            )
        most_lanes = min(most_lanes, config.max_inner_a)
    if config.basic_block is not None:
        most_elements = config.basic_block // facts.pre_bytes
        if most_elements < unit:
            raise Decline(
                f"basic_block is {config.basic_block}, "
                f"but the smallest tile takes {unit * facts.pre_bytes} bytes"
            )
        most_lanes = min(most_lanes, most_elements // slot_unit)
    least = tile_bytes(lane_unit, slot_unit, facts)
    cache = CACHE_BYTES if facts.level_bytes > 0 else 0
    if config.fill_cores and least + cache > ub:
        cache = min(cache, align_down(max(0, ub - least) // 2, facts.block_bytes))
    if least + cache > ub:
        raise Decline(
            f"its smallest tile needs {least} bytes and the cache {cache}, but UB has {ub}"
        )
    line = max(unit, align_down(hw.cache_line_bytes // facts.load_bytes, unit))
    return Space(
        shape,
        width,
        product(width),
        lane_unit,
        slot_unit,
        line,
        align_up(ceil_div(line, 2), unit),
        usable_cores(hw.vector_cores, config.max_cores),
        cache,
        staging,
        hw.usable_ub_bytes - staging - ub,
        ub - cache,
        align_down(most_lanes, lane_unit),
        most_elements,
        BALANCE_THRESHOLD if config.balance_threshold is None else config.balance_threshold,
    )


def post_buffer_bytes(lanes: int, facts: ReductionFacts) -> int:
    return align_up(lanes * facts.post_bytes, facts.block_bytes)


def tile_bytes(lanes: int, slots: int, facts: ReductionFacts) -> int:
    """All buffers but the cache."""
    outputs = align_up(lanes, facts.block_bytes // facts.post_bytes)
    return lanes * slots * facts.pre.kept_bytes + outputs * facts.post.kept_bytes


def cut_at(space: Space, axis: int, factor: int) -> Split:
    shape, last = space.shape, len(space.shape) - 1
    inner, pieces = 1, ceil_div(shape[axis], factor)
    later, earlier = axis + 2, axis - 2
    while later <= last:
        inner *= space.width[later]
        later += 2
    while earlier >= 0:
        pieces *= shape[earlier]
        earlier -= 2
    slots = align_up(factor, space.slot_unit) if axis == last else factor
    return Split(axis, factor, inner, slots * inner, pieces)


def cut_within(space: Space, label: int, budget: int) -> Split:
    """The largest cut of one label within a budget, which is at least that label's unit."""
    unit = space.lane_unit if label == KEPT else space.slot_unit
    split, factor = largest_cut(space.width[label::2], align_down(budget, unit))
    axis = 2 * split + label
    return cut_at(space, axis, min(factor, space.shape[axis]))


def line_cut(space: Space, line: int) -> Split:
    """The fewest lanes whose loads take runs of `line` elements."""
    axis, factor = largest_cut(space.width, line)
    return cut_at(space, axis, factor) if axis % 2 == KEPT else cut_at(space, axis - 1, 1)


def slot_room(space: Space, lanes: int, facts: ReductionFacts, more_bytes: int = 0) -> int:
    """The slots that each of these lanes has room for; 0 if that is less than a row."""
    free = space.buffer_bytes + more_bytes - tile_bytes(lanes, 0, facts)
    elements = min(space.most_elements, free // facts.pre.kept_bytes)
    return align_down(elements // lanes, space.slot_unit) if free > 0 else 0


def tree_levels(tiles: int) -> int:
    """The partial results that folding this many tiles keeps at once."""
    levels = 1
    pairs = 1
    while 2 * pairs < tiles:
        pairs *= 2
        levels += 1
    return levels


def cores_of(tile: TileShape, cores: int) -> int:
    """Those of `cores` that have work."""
    busy = tile.a.pieces * tile.groups if tile.groups > 0 else tile.a.pieces
    return busy if busy < cores else cores


def cache_need(tile: TileShape, facts: ReductionFacts) -> int:
    levels = tree_levels(ceil_div(tile.r.pieces, max(1, tile.groups)))
    return levels * align_up(tile.a.size * facts.level_bytes, facts.block_bytes)


def with_groups(a: Split, r: Split, wanted: int, facts: ReductionFacts) -> TileShape:
    """Phase 2 loads a block from each core of a group into one buffer, which limits the group."""
    groups = min(wanted, r.pieces, a.size * r.size * facts.pre_bytes // facts.block_bytes)
    return TileShape(a, r, groups if groups > 1 else 0)


def vendor_tile(
    space: Space, facts: ReductionFacts, may_group: bool, may_shrink: bool
) -> TileShape:
    """The vendor's tile, with fewer lanes wherever that one would overflow UB or the cache.

    Where the vendor finds no room for a cache line of lanes, it declines unless `may_shrink`.
    """
    a = line_cut(space, space.line)
    most_lanes = space.most_lanes
    while True:
        if a.size > most_lanes:
            a = cut_within(space, KEPT, most_lanes)
        room = slot_room(space, a.size, facts)
        if room == 0 and not may_shrink:
            raise Decline(
                f"a tile of {a.size} outputs needs {tile_bytes(a.size, space.slot_unit, facts)} "
                f"bytes, and the cache leaves {space.buffer_bytes}; fill_cores would shrink it"
            )
        lanes = a.size
        if room > 0:
            tile = completed(space, a, cut_within(space, FOLDED, room), most_lanes, facts)
            if may_group:
                tile = with_groups(tile.a, tile.r, vendor_groups(tile, space.cores), facts)
            if cache_need(tile, facts) <= space.cache_bytes:
                return tile
            lanes = tile.a.size
            if lanes == space.lane_unit:
                raise Decline(
                    f"reducing {tile.r.pieces} tiles needs a cache of {cache_need(tile, facts)} "
                    f"bytes, and it has {space.cache_bytes}"
                )
        most_lanes = max(space.lane_unit, lanes // 2)


def completed(
    space: Space, a: Split, r: Split, most_lanes: int, facts: ReductionFacts
) -> TileShape:
    """Where one tile holds all of R, the rest of UB goes to more lanes."""
    if r.pieces > 1:
        return TileShape(a, r, 0)
    lane_bytes = r.size * facts.pre.kept_bytes + facts.post.kept_bytes
    lanes = min(space.buffer_bytes // lane_bytes, space.most_elements // r.size)
    lanes = min(lanes, most_lanes, product(space.shape[KEPT::2]))
    if facts.level_bytes > 0:
        lanes = min(lanes, space.cache_bytes // facts.level_bytes)
    while align_down(lanes, space.lane_unit) > a.size:
        wider = cut_within(space, KEPT, lanes)
        if tile_bytes(wider.size, r.size, facts) <= space.buffer_bytes:
            return TileShape(wider, r, 0)
        lanes = wider.size - 1  # the output buffers were priced before their rounding
    return TileShape(a, r, 0)


def vendor_groups(tile: TileShape, cores: int) -> int:
    jobs = tile.a.pieces
    if jobs > cores // 2:
        return 0
    tiles = jobs * tile.r.pieces
    busy = ceil_div(tiles, ceil_div(tiles, cores))
    return min(ceil_div(busy, jobs), cores // jobs)
