"""The record, settings and planner of the strategies that slide windows on the vector cores."""

from collections.abc import Sequence

import attrs

from tilecore.plugin import (
    Decline,
    Hardware,
    Plan,
    Shapes,
    VectorSettings,
    align_down,
    c_field,
    ceil_div,
    pinned,
    product,
    setting,
    tile_count,
    usable_cores,
)
from tilecore.strategies.window.geometry import (
    BATCH,
    FILTERS,
    GROUPS,
    HEIGHT,
    WIDTH,
    Sizes,
    WindowTilingData,
    clipped,
    operand_shapes,
    sizes_of,
    span,
    times,
)
from tilecore.strategies.window.vector.buffers import MOST_INTEGER_TAPS, VectorFacts, ub_bytes

INT32_MAX = 2**31 - 1
SHORTEST_ROW = 64  # a tile gives up height before its rows get shorter than this
HALO_SHARE = 4  # a tile is this many times as tall as the rows that it shares with the next
# In input elements read by a tap.
SMALLEST_TILE = 4096  # below this, one more core does not pay
TILE_COST = 4096  # of starting a tile


@attrs.frozen
class SlideTilingData(WindowTilingData):
    part_shape: tuple[int, ...] = c_field("int64", 2, doc="taps of a window that UB holds at once")


@attrs.frozen
class SlideSettings(VectorSettings):
    tile_n: int | None = setting(None, "images in a tile")
    tile_c: int | None = setting(None, "channels in a tile; for a convolution, groups")
    tile_f: int | None = setting(None, "filters of one group in a tile")
    tile_h: int | None = setting(None, "output rows in a tile")
    tile_w: int | None = setting(None, "output columns in a tile")
    part_h: int | None = setting(None, "rows of a window that UB holds at once")
    part_w: int | None = setting(None, "columns of a window that UB holds at once")
    n_buffer_num: int | None = setting(None, "copies of each input and output buffer", high=2)


@attrs.frozen
class Budget:
    """What a tile has to fit in, and the part of a window that it works on."""

    sizes: Sizes
    part: tuple[int, ...]
    copies: int
    room: int


def plan_slide(
    shapes: Shapes, facts: VectorFacts, hw: Hardware, config: SlideSettings
) -> Plan[SlideTilingData]:
    sizes = sizes_of(shapes, facts.geometry)
    if facts.depthwise and (sizes.source[FILTERS] != 1 or sizes.source[GROUPS] == 1):
        raise Decline(
            f"it supports several groups of one channel, and this convolution has "
            f"{sizes.source[GROUPS]} of {sizes.source[FILTERS]}",
            kind="unrelated",
        )
    for slide in [sizes.down, sizes.across]:
        if facts.counts_taps and slide.before + slide.size + slide.after > INT32_MAX // 2:
            raise Decline(f"it counts taps in 32 bits, too few for a side of {slide.size} and pads")
    pins = [
        pinned(config.tile_n, 0),
        pinned(config.tile_c, 0),
        pinned(config.tile_f, 0),
        pinned(config.tile_h, 0),
        pinned(config.tile_w, 0),
    ]
    budget = budget_for(sizes, pins, facts, hw, config)
    cores = usable_cores(hw.vector_cores, config.max_cores)
    tile = choose_tile(pins, cores, budget, facts)
    tiles = tile_count(sizes.result, tile)
    block_num = max(1, min(cores, tiles))
    record = SlideTilingData(
        input_shape=sizes.source,
        output_shape=sizes.result,
        kernel_shape=(sizes.down.taps, sizes.across.taps),
        tile_shape=tuple([max(tile[axis], pins[axis]) for axis in range(5)]),
        operand_shapes=operand_shapes(shapes, facts.geometry, sizes),
        input_cnt=product(sizes.source),
        taps=sizes.down.taps * sizes.across.taps,
        total_tiles=tiles,
        block_num=block_num,
        n_buffer_num=budget.copies,
        part_shape=(
            max(budget.part[0], pinned(config.part_h, 0)),
            max(budget.part[1], pinned(config.part_w, 0)),
        ),
    )
    return Plan(record, block_dim=block_num)


def fits(tile: Sequence[int], budget: Budget, facts: VectorFacts) -> bool:
    return ub_bytes(budget.sizes, tile, budget.part, budget.copies, facts) <= budget.room


def budget_for(
    sizes: Sizes, pins: Sequence[int], facts: VectorFacts, hw: Hardware, config: SlideSettings
) -> Budget:
    """Split the window, rows first, until the least tile leaves room to grow."""
    tile = clipped(pins, sizes)
    room = hw.usable_ub_bytes
    rows = sizes.down.taps if config.part_h is None else min(config.part_h, sizes.down.taps)
    columns = sizes.across.taps if config.part_w is None else min(config.part_w, sizes.across.taps)
    least = (1 if config.part_h is None else rows, 1 if config.part_w is None else columns)
    copies = 2 if config.n_buffer_num is None else config.n_buffer_num
    if config.n_buffer_num is None and ub_bytes(sizes, tile, least, copies, facts) > room:
        copies = 1
    if ub_bytes(sizes, tile, least, copies, facts) > room:
        refuse(tile, Budget(sizes, least, copies, room), facts)
    if ub_bytes(sizes, tile, least, copies, facts) <= room - facts.scratch_bytes:
        room -= facts.scratch_bytes  # only pinned sizes take it
    # Where windows overlap, more outputs cost little room and share what is loaded.
    wanted = (room + ub_bytes(sizes, tile, least, copies, facts)) // 2
    if min(pins[HEIGHT], pins[WIDTH]) > 0:
        wanted = room
    by_taps = facts.is_integer and facts.geometry.weights >= 0
    while (rows > least[0] or columns > least[1]) and (
        ub_bytes(sizes, tile, (rows, columns), copies, facts) > wanted
        or (by_taps and times(rows, columns) > MOST_INTEGER_TAPS)
    ):
        if rows > least[0]:
            rows = ceil_div(rows, 2)
        else:
            columns = ceil_div(columns, 2)
    return Budget(sizes, (rows, columns), copies, room)


def refuse(tile: Sequence[int], budget: Budget, facts: VectorFacts) -> None:
    """Name the nearest tile that fits, or failing that the nearest part of a window."""
    needed = ub_bytes(budget.sizes, tile, budget.part, budget.copies, facts)
    smallest = ub_bytes(budget.sizes, [1] * 5, (1, 1), budget.copies, facts)
    if smallest > budget.room:
        raise Decline(f"one output and one tap need {smallest} bytes of UB, of {budget.room}")
    near = [1] * 5
    rows = budget.part[0]
    columns = budget.part[1]
    while ub_bytes(budget.sizes, near, (rows, columns), budget.copies, facts) > budget.room:
        if rows > 1:
            rows = rows * 15 // 16
        else:
            columns = columns * 15 // 16
    nearest = Budget(budget.sizes, (rows, columns), budget.copies, budget.room)
    for axis in range(WIDTH, -1, -1):
        near[axis] = longest(near, axis, tile[axis], nearest, facts)
    raise Decline(
        f"a tile of {tile[0]} x {tile[1]} x {tile[2]} x {tile[3]} x {tile[4]} with "
        f"{budget.part[0]} x {budget.part[1]} taps needs at least {needed} bytes of UB, but there "
        f"are {budget.room}; the nearest that fits is tile_n {near[0]}, tile_c {near[1]}, "
        f"tile_f {near[2]}, tile_h {near[3]}, tile_w {near[4]}, part_h {rows}, part_w {columns}"
    )


def choose_tile(pins: Sequence[int], cores: int, budget: Budget, facts: VectorFacts) -> list[int]:
    """The largest tile, or one a little smaller if that evens out the cores' loads."""
    sizes = budget.sizes
    total = product(sizes.result)
    taps = min(SMALLEST_TILE, budget.part[0] * budget.part[1])
    terms = max(1, times(sizes.source[FILTERS], times(sizes.down.taps, sizes.across.taps)))
    best = clipped(pins, sizes)
    best_cost = -1.0
    turns = 1
    for _ in range(4):
        outputs = max(ceil_div(total, cores * turns), ceil_div(SMALLEST_TILE, terms))
        tile = grown(pins, outputs, budget, facts)
        waves = ceil_div(tile_count(sizes.result, tile), cores)
        patch = span(sizes.down, tile[HEIGHT], budget.part[0])
        patch *= span(sizes.across, tile[WIDTH], budget.part[1]) * tile[BATCH] * tile[GROUPS]
        cost = waves * 1.0 * (product(tile) * taps + patch + TILE_COST) + 2 * patch
        if best_cost < 0 or cost < best_cost:
            best = tile
            best_cost = cost
        turns = max(turns + 1, waves)
    return best


def grown(pins: Sequence[int], outputs: int, budget: Budget, facts: VectorFacts) -> list[int]:
    """A tile of about `outputs` elements. Inner axes grow first, for the longest transfers."""
    sizes = budget.sizes
    tile = clipped(pins, sizes)
    shared = span(sizes.down, 1, budget.part[0]) - sizes.down.stride
    if pins[HEIGHT] == 0 and pins[WIDTH] == 0 and shared > 0:
        strip = list(tile)
        strip[WIDTH] = max(1, min(SHORTEST_ROW, sizes.result[WIDTH]))
        rows = min(ceil_div(HALO_SHARE * shared, sizes.down.stride), outputs // product(strip))
        tile[HEIGHT] = longest(strip, HEIGHT, min(rows, sizes.result[HEIGHT]), budget, facts)
    for axis in range(WIDTH, -1, -1):
        whole = sizes.result[axis]
        if pins[axis] == 0 and whole > 1:
            wanted = min(whole, ceil_div(outputs, product(tile) // tile[axis]))
            most = longest(tile, axis, wanted, budget, facts)
            unit = facts.lanes if axis == WIDTH and most < whole and most >= facts.lanes else 1
            pieces = ceil_div(whole, align_down(most, unit))
            trial = list(tile)
            trial[axis] = ceil_div(whole, pieces * unit) * unit
            tile[axis] = trial[axis] if fits(trial, budget, facts) else most
            if tile[axis] < whole:
                break
    return tile


def longest(tile: Sequence[int], axis: int, most: int, budget: Budget, facts: VectorFacts) -> int:
    """How far one axis of a tile can grow, up to `most`."""
    trial = list(tile)
    low = tile[axis]
    high = max(low, min(most, budget.room))
    trial[axis] = high
    while low < high:
        if fits(trial, budget, facts):
            low = trial[axis]
        else:
            high = trial[axis] - 1
        trial[axis] = (low + high + 1) // 2
    return low
