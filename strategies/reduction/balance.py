"""`fill_cores`: other cuts of the same pattern, which give the busiest core less to do."""

from collections.abc import Sequence

from tilecore.plugin import Hardware, align_up, ceil_div, product
from tilecore.strategies.reduction.facts import ReductionFacts
from tilecore.strategies.reduction.pattern import FOLDED, KEPT, kept_shape
from tilecore.strategies.reduction.tiles import (
    Space,
    Split,
    TileShape,
    cache_need,
    cores_of,
    cut_at,
    cut_within,
    line_cut,
    slot_room,
    vendor_groups,
    vendor_tile,
    with_groups,
)

WORTH_A_CORE = 1024  # bytes of input; balancing makes no tile much smaller
# What a core could go through, in elements, in the time that each of these takes.
TILE_COST = 1024
BARRIER_COST = 24576
LARGE = 2**18  # elements from which at least 70% of the cores work, whatever a barrier costs
MOST_ROUNDS = 8  # of tiles that are tried; with that many, the last wastes under an eighth


def has_rows_for_all(shape: Sequence[int], cores: int, facts: ReductionFacts, hw: Hardware) -> bool:
    """The commonest case in which `may_gain_by_sharing` is false. It needs no pattern."""
    last = len(shape) - 1
    if last < 0 or not facts.folded[last] or shape[last] * facts.load_bytes < hw.cache_line_bytes:
        return False
    return product(kept_shape(shape, facts)) >= MOST_ROUNDS * cores


def may_gain_by_sharing(space: Space, facts: ReductionFacts, fill_cores: bool) -> bool:
    """A quick test, which spares most problems the search for a group."""
    a, values = line_cut(space, space.line), product(space.width[FOLDED::2])
    if not fill_cores:
        return a.pieces <= space.cores // 2
    if a.pieces >= MOST_ROUNDS * space.cores:
        return False
    if a.size * values > BARRIER_COST or values > slot_room(space, a.size, facts):
        return True
    return a.pieces < space.cores and space.elements >= LARGE


def balanced(space: Space, facts: ReductionFacts) -> TileShape:
    """The best tile, where cores may share a job. It uses no fewer cores than the vendor's."""
    cores = space.cores
    best = vendor_tile(space, facts, may_group=True, may_shrink=True)
    if best.groups > 0 and space.scratch_bytes > 0 and best.groups < cores // best.a.pieces:
        best = with_vendors_group(space, best, facts)
    if is_balanced(best, space):
        return best
    fewest_cores, jobs = cores_of(best, cores), min(cores // 2, best.a.pieces)
    if best.groups == 0:
        best = balanced_alone(space, best, facts)
    elif product(space.shape[KEPT::2]) >= fewest_cores * space.lane_unit:
        alone = balanced_alone(space, TileShape(best.a, best.r, 0), facts)
        best = better_of(best, alone, fewest_cores, space, facts)
    is_done = is_balanced(best, space)
    while jobs > 0 and not is_done:
        a = even_cut(space, KEPT, jobs)
        groups = cores // a.pieces
        if groups * a.pieces >= fewest_cores:
            if a.size > space.most_lanes or slot_room(space, a.size, facts) == 0:
                break
            tile = shared_among(space, a, groups, facts)
            best = better_of(best, tile, fewest_cores, space, facts)
            is_done = is_balanced(best, space)
        jobs = fewer_jobs(jobs, cores)
    return best


def with_vendors_group(space: Space, tile: TileShape, facts: ReductionFacts) -> TileShape:
    """The vendor leaves no scratch, and its longer chunks may be dealt to more cores."""
    r = cut_within(space, FOLDED, slot_room(space, tile.a.size, facts, space.scratch_bytes))
    groups = vendor_groups(TileShape(tile.a, r, 0), space.cores)
    return with_groups(tile.a, tile.r, max(tile.groups, groups), facts)


def fewer_jobs(jobs: int, cores: int) -> int:
    """The next count to try: one that divides the cores, or else half as many."""
    groups = cores // jobs + 1
    while cores // groups > jobs // 2:
        if cores % groups == 0:
            return cores // groups
        groups += 1
    return jobs // 2


def better_of(
    best: TileShape, rival: TileShape, fewest_cores: int, space: Space, facts: ReductionFacts
) -> TileShape:
    if cores_of(rival, space.cores) < fewest_cores or cost_of(rival, space) >= cost_of(best, space):
        return best
    return rival if cache_need(rival, facts) <= space.cache_bytes else best


def balanced_alone(space: Space, vendor: TileShape, facts: ReductionFacts) -> TileShape:
    """The best tile when each job has one core."""
    if is_balanced(vendor, space):
        return vendor
    a = spread(space, vendor.a, space.cores, product(space.shape[FOLDED::2]), facts)
    tile = shared_among(space, a, 1, facts)
    return tile if cache_need(tile, facts) <= space.cache_bytes else vendor


def shared_among(space: Space, a: Split, groups: int, facts: ReductionFacts) -> TileShape:
    """These lanes, with R cut evenly for `groups` cores."""
    r = cut_within(space, FOLDED, slot_room(space, a.size, facts))
    if r.pieces > 1 or groups > 1:
        r = spread(space, r, groups, a.size, facts)
    return with_groups(a, r, groups, facts)


def spread(space: Space, start: Split, workers: int, across: int, facts: ReductionFacts) -> Split:
    """`start` or a finer cut, whose tiles go evenly to `workers`.

    Each of its lanes or slots stands for `across` elements.
    """
    label = start.axis % 2
    total = product(space.width[label::2])
    least = ceil_div(WORTH_A_CORE, facts.load_bytes * across)
    if label == KEPT:
        least = max(least, line_cut(space, space.short_line).size)
    most_pieces, overhead = max(1, total // least), TILE_COST // across
    best, fewest = start, ceil_div(start.pieces, workers)
    best_rounds = fewest
    for aim in range(fewest, fewest + MOST_ROUNDS):
        cut = even_cut(space, label, min(aim * workers, most_pieces))
        rounds = ceil_div(cut.pieces, workers)
        gains = rounds * (cut.size + overhead) < best_rounds * (best.size + overhead)
        if gains and cut.size <= start.size:
            best, best_rounds = cut, rounds
        is_even = space.threshold * best_rounds * best.size * workers <= total
        if is_even or aim * workers >= most_pieces:
            break
    return best


def even_cut(space: Space, label: int, pieces: int) -> Split:
    """The cut of one label into as many equal tiles as it can, up to `pieces`."""
    shape, last = space.shape, len(space.shape) - 1
    axis = label
    while axis + 2 <= last and 2 * shape[axis] <= pieces:
        pieces = pieces // shape[axis]
        axis += 2
    factor = ceil_div(shape[axis], pieces)
    if axis == last:
        factor = align_up(factor, space.short_line)
        if factor >= shape[axis]:
            return cut_within(space, label, space.width[axis])
    return cut_at(space, axis, factor)


def rounds_of(tile: TileShape, cores: int) -> int:
    """The tiles of the busiest core."""
    chunks = ceil_div(tile.r.pieces, tile.groups) if tile.groups > 0 else tile.r.pieces
    return ceil_div(tile.a.pieces, cores) * chunks


def cost_of(tile: TileShape, space: Space) -> int:
    """What ranks tiles: the busiest core's time in elements, padding and short chunks included."""
    cost = rounds_of(tile, space.cores) * (tile.a.size * tile.r.size + TILE_COST)
    if tile.groups > 0:
        cost += BARRIER_COST
    if 10 * cores_of(tile, space.cores) < 7 * space.cores and product(space.shape) >= LARGE:
        cost += 2 * BARRIER_COST
    return cost


def is_balanced(tile: TileShape, space: Space) -> bool:
    load = rounds_of(tile, space.cores) * tile.a.size * tile.r.size
    return space.threshold * load * space.cores <= space.elements
