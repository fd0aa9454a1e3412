"""`fill_cores`: other cuts of the same pattern, which give the busiest core less to do."""

from tilecore.plugin import align_up, ceil_div, product
from tilecore.strategies.reduction.facts import ReductionFacts
from tilecore.strategies.reduction.pattern import FOLDED, KEPT, label_size
from tilecore.strategies.reduction.tiles import (
    Cut,
    Space,
    Tile,
    cache_need,
    cut_at,
    cut_within,
    line_cut,
    slot_room,
    with_groups,
)

WORTH_A_CORE = 1024  # bytes of input; balancing makes no tile much smaller
WORTH_A_BARRIER = 8192  # elements that sharing must take off the busiest core
LARGE = 2**18  # elements from which idle cores are reason enough to share
MOST_ROUNDS = 8  # that are tried beyond the fewest; whole rounds then waste under an eighth


def load_of(tile: Tile, cores: int) -> int:
    """The elements that the busiest core goes through, padding and short chunks included."""
    rounds = ceil_div(tile.a.pieces, cores) * ceil_div(tile.r.pieces, max(1, tile.groups))
    return rounds * tile.a.size * tile.r.size


def is_balanced(load: int, workers: int, total: int, facts: ReductionFacts) -> bool:
    share = ceil_div(total, workers)
    # load * threshold <= share, with no product that could leave int64
    return (
        load // 1000 * facts.balance_permille + load % 1000 * facts.balance_permille // 1000
        <= share
    )


def may_gain_by_sharing(space: Space, fill_cores: bool) -> bool:
    """A quick test, which spares most problems the search for a group."""
    a = line_cut(space, space.line)
    if not fill_cores:
        return a.pieces <= space.cores // 2
    if a.size * label_size(space.width, FOLDED) > WORTH_A_BARRIER:
        return a.pieces < MOST_ROUNDS * space.cores
    return a.pieces < space.cores and product(space.width) >= LARGE


def short_line(space: Space) -> int:
    """The shortest run that still loads at nearly full speed: half a cache line."""
    return align_up(space.line // 2, space.lane_unit * space.slot_unit)


def even_cut(space: Space, label: int, pieces: int) -> Cut:
    """The cut of one label into as many equal tiles as it can, up to `pieces`."""
    shape, last = space.shape, len(space.shape) - 1
    axis = label
    while axis + 2 <= last and 2 * shape[axis] <= pieces:
        pieces = pieces // shape[axis]
        axis += 2
    factor = ceil_div(shape[axis], pieces)
    if axis == last:
        factor = align_up(factor, short_line(space))
        if factor >= shape[axis]:
            return cut_within(space, label, space.width[axis])
    return cut_at(space, axis, factor)


def spread(space: Space, start: Cut, workers: int, least: int, facts: ReductionFacts) -> Cut:
    """`start` or a finer cut, of about `least` or more, whose tiles go evenly to `workers`."""
    label = start.axis % 2
    total = label_size(space.width, label)
    best, best_load = start, ceil_div(start.pieces, workers) * start.size
    fewest = ceil_div(start.pieces, workers)
    most_pieces = max(1, total // least)
    for rounds in range(fewest, fewest + MOST_ROUNDS):
        cut = even_cut(space, label, min(rounds * workers, most_pieces))
        load = ceil_div(cut.pieces, workers) * cut.size
        if cut.size <= start.size and load < best_load:
            best, best_load = cut, load
        if rounds * workers >= most_pieces or is_balanced(best_load, workers, total, facts):
            break
    return best


def shared_among(space: Space, a: Cut, groups: int, facts: ReductionFacts) -> Tile:
    """These lanes, with R cut evenly for `groups` cores."""
    least = ceil_div(WORTH_A_CORE, facts.load_bytes * a.size)
    largest = cut_within(space, FOLDED, slot_room(space, a.size, facts))
    return with_groups(a, spread(space, largest, groups, least, facts), groups, facts)


def balanced_alone(space: Space, vendor: Tile, facts: ReductionFacts) -> Tile:
    """The best tile when each job has one core."""
    if is_balanced(load_of(vendor, space.cores), space.cores, product(space.width), facts):
        return vendor
    worth = ceil_div(WORTH_A_CORE, facts.load_bytes * label_size(space.shape, FOLDED))
    least = max(worth, line_cut(space, short_line(space)).size)
    tile = shared_among(space, spread(space, vendor.a, space.cores, least, facts), 1, facts)
    return tile if cache_need(tile, facts) <= space.cache_bytes else vendor


def balanced(space: Space, vendor: Tile, facts: ReductionFacts) -> Tile:
    """The best tile, where cores may share a job. `vendor` is the vendor's without groups."""
    cores, total = space.cores, product(space.width)
    best = balanced_alone(space, vendor, facts)
    best_load = load_of(best, cores)
    leaves_cores_idle = 10 * min(best.a.pieces, cores) < 7 * cores
    barrier = 0 if leaves_cores_idle and total >= LARGE else WORTH_A_BARRIER
    jobs = min(cores // 2, line_cut(space, space.line).pieces)
    while jobs > 0 and not is_balanced(best_load, cores, total, facts):
        a = even_cut(space, KEPT, jobs)
        if a.size > space.most_lanes or slot_room(space, a.size, facts) == 0:
            break
        tile = shared_among(space, a, cores // a.pieces, facts)
        load = load_of(tile, cores)
        gains = tile.groups > 0 and load + (barrier if best.groups == 0 else 0) < best_load
        if gains and cache_need(tile, facts) <= space.cache_bytes:
            best, best_load = tile, load
        jobs = a.pieces * 3 // 4
    return best
