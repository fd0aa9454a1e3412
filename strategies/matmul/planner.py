"""The planner of the matmul family: it prices a short list of tiles, and takes the cheapest."""

from collections.abc import Sequence

from tilecore.plugin import (
    Decline,
    Hardware,
    Plan,
    Shapes,
    align_down,
    align_up,
    ceil_div,
    pinned,
)
from tilecore.strategies.cube import (
    cores_of,
    even_block,
    l0c_copies,
    l0c_room,
    largest_bm,
    largest_bn,
    staged_elements,
)
from tilecore.strategies.matmul.facts import MatmulFacts
from tilecore.strategies.matmul.pricing import (
    Choice,
    Cut,
    doubled,
    floor_cycles,
    has_ragged_rows,
    kept_bytes,
    longest_slice,
    priced,
    square_band,
)
from tilecore.strategies.matmul.record import (
    A_RESIDENT,
    B_RESIDENT,
    MOST_SLICES,
    NEITHER,
    MatmulSettings,
    MatmulTilingData,
    key_for,
)
from tilecore.strategies.matmul.sizes import Sizes, sizes_of

MOST_PRICED = 10
TAKEN = 2**62  # in place of the floor of a cut that has its price


def plan_matmul(shapes: Shapes, facts: MatmulFacts, hw: Hardware, config: MatmulSettings) -> Plan:
    sizes, rules = sizes_of(shapes, facts), facts.rules
    cores = cores_of(rules, hw, config.max_cores)
    best = cheapest(sizes, facts, cores, config)
    down, across = ceil_div(sizes.m, best.bm), ceil_div(sizes.n, best.bn)
    used = max(1, min(cores, sizes.batch * down * across * best.split))
    ub_m, ub_n = vector_pass(sizes, facts, best, used)
    steps = ceil_div(best.bk, best.bk0)
    a_lines = down if best.resident == A_RESIDENT else -1
    b_lines = across if best.resident == B_RESIDENT else -1
    record = MatmulTilingData(
        M=sizes.m,
        N=sizes.n,
        Ka=sizes.k,
        Kb=sizes.k,
        singleCoreM=min(best.bm, sizes.m),
        singleCoreN=min(best.bn, sizes.n),
        singleCoreK=longest_slice(sizes.k, best.bk, best.split, rules.unit_k),
        BatchNum=sizes.batch,
        usedCoreNum=used,
        baseM=best.bm,
        baseN=best.bn,
        baseK=best.bk0,
        depthA1=blocks_in_l1(a_lines, sizes.k, best.bk, best.bk0, rules.copies),
        depthB1=blocks_in_l1(b_lines, sizes.k, best.bk, best.bk0, rules.copies),
        stepKa=steps,
        stepKb=steps,
        isBias=1 if rules.column_bytes > 0 else 0,
        iterateOrder=0 if sizes.m > sizes.n else 1,
        dbL0A=rules.copies,
        dbL0B=rules.copies,
        dbL0C=l0c_copies(rules, best.bm, best.bn),
        l1K=best.bk,
        splitK=best.split,
        swizzle=square_band(used) if config.swizzle is None else config.swizzle,
        resident=best.resident,
        ubM=ub_m,
        ubN=ub_n,
        batchDims=sizes.batch_dims,
        inputDims=sizes.input_dims,
    )
    outputs = sizes.batch * sizes.m * sizes.n
    sums = 0
    if best.split > 1:
        sums = best.split * outputs
    elif not facts.direct and outputs > 0:
        sums = staged_elements(rules, used, best.bm * best.bn)
    return Plan(
        record,
        block_dim=used,
        tiling_key=key_for(best.split, best.resident),
        workspace_bytes=sums * rules.accumulator_bytes,
        schedule_mode=int(best.split > 1),
    )


def cheapest(sizes: Sizes, facts: MatmulFacts, cores: int, config: MatmulSettings) -> Choice:
    """Pricing takes most of the planner's time, so only the cuts with low floors get a price."""
    cuts = shortlist(sizes, facts, cores, config)
    floors = [cut.floor for cut in cuts]
    best = Choice(0, 0, 0, 0, 0, facts.resident, -1)
    for turn in range(len(cuts)):
        lowest = 0
        for index in range(len(cuts)):
            if floors[index] < floors[lowest]:
                lowest = index
        if best.cycles >= 0 and (turn >= MOST_PRICED or floors[lowest] >= best.cycles):
            break
        floors[lowest] = TAKEN
        choice = priced(sizes, facts, cores, config, cuts[lowest])
        if best.cycles < 0 or 0 <= choice.cycles < best.cycles:
            best = choice
    if best.cycles < 0:
        batch = sizes.a_batch if best.resident == A_RESIDENT else sizes.b_batch
        raise Decline(
            f"a resident operand must be one matrix that leaves room in the {facts.rules.l1} "
            f"bytes of l1, and this is {batch} of {kept_bytes(sizes, facts, best.resident)} "
            "bytes; the nearest valid setting is resident = none"
        )
    return best


def shortlist(sizes: Sizes, facts: MatmulFacts, cores: int, config: MatmulSettings) -> list[Cut]:
    """For each of a few heights, the widths that fill whole waves, with and without split-K."""
    rules, m, n = facts.rules, max(1, sizes.m), max(1, sizes.n)
    bk0 = pinned(config.bk0, rules.unit_k)
    bk = pinned(config.bk, bk0)
    tallest = largest_bm(rules, pinned(config.bn, rules.unit_n), bk, bk0)
    cuts: list[Cut] = []
    for bm in distinct(heights(sizes, tallest, facts, cores, config)):
        rows = max(1, sizes.batch) * ceil_div(m, bm)
        most = pinned(config.bn, largest_bn(rules, bm, bk, bk0))
        tried = list(widths(n, most, rows, cores, facts, config))
        if config.bn is None and has_ragged_rows(sizes, facts):
            whole = largest_bn(rules, bm, max(bk, align_up(sizes.k, rules.unit_k)), bk0)
            if whole > 0:
                tried.append(even_block(n, whole, rules.unit_n))
        for bn in distinct(tried):
            tiles = rows * ceil_div(n, bn)
            for split in splits(sizes, facts, cores, tiles, config):
                for resident in residents(sizes, facts, bm, bn, tiles > cores):
                    floor = floor_cycles(sizes, facts, cores, bm, bn, split, resident)
                    cuts.append(Cut(bm, bn, split, resident, floor))
    return cuts


def heights(
    sizes: Sizes, tallest: int, facts: MatmulFacts, cores: int, config: MatmulSettings
) -> list[int]:
    """1, 2, 3, 4, 6, 8, 12, ... units, evened out over the rows, and two that fill whole waves."""
    if config.bm is not None:
        return [config.bm]
    found: list[int] = []
    rules, m = facts.rules, max(1, sizes.m)
    unit, units, last = rules.unit_m, 1, 0
    area = min(l0c_room(rules, 1), sizes.batch * m * sizes.n // cores)
    while 16 * units * unit * units * unit <= area and 4 * units * unit <= min(m, tallest):
        units *= 2  # tiles much flatter than a square reload too much
    while last < m and units * unit <= tallest and last * last < 4 * l0c_room(rules, 1):
        last = even_block(m, units * unit, unit)
        found.append(last)
        if facts.a.transposed and units % 3 != 0 and units * unit < m:
            found.append(units * unit)  # its rows then start on the memory's lines
        units += units // 3 if units % 3 == 0 else max(1, units // 2)
    for wide in range(1, 3):
        bn = pinned(config.bn, 8 * wide * rules.unit_n)
        most = min(tallest, largest_bm(rules, bn, rules.unit_k, rules.unit_k))
        if most > 0:
            columns = max(1, sizes.batch * ceil_div(sizes.n, bn))
            waves = ceil_div(columns * ceil_div(m, most), cores)
            found.append(filling(m, unit, waves * cores // columns))
    return found


def widths(
    n: int, most: int, rows: int, cores: int, facts: MatmulFacts, config: MatmulSettings
) -> list[int]:
    """The narrowest tiles for the fewest waves and for one more, and some whose rows align."""
    if config.bn is not None:
        return [config.bn]
    found: list[int] = []
    unit = facts.rules.unit_n
    waves = ceil_div(rows * ceil_div(n, most), cores)
    for count in range(waves, waves + 2):
        found.append(filling(n, unit, count * cores // rows))
    power = doubled(unit, found[0])
    if waves > 1 or not facts.b.transposed:
        found.append(power)
    if not facts.b.transposed:
        half = max(unit, power // 2)
        found.append(half)
        while half > 8 * unit:  # narrower aligned tiles even out the last wave
            half //= 2
            found.append(half)
    if waves > 1 and 2 * power <= min(most, n):
        found.append(2 * power)
    # With idle cores, wider tiles and slices of K may do better than narrow tiles.
    while waves == 1 and power < n and 2 * power <= most and power < 16 * unit:
        power *= 2
        found.append(min(power, align_up(n, unit)))
    return found


def splits(
    sizes: Sizes, facts: MatmulFacts, cores: int, tiles: int, config: MatmulSettings
) -> list[int]:
    """No split, and the one that gives the idle cores work."""
    if config.split_k is not None:
        return [config.split_k]
    lines = sizes.k * facts.rules.element_bytes // facts.rates.line_bytes
    most = min(cores // tiles, lines, MOST_SLICES)
    has_room = facts.rules.ub >= facts.lanes * facts.ub_element_bytes
    if most > 1 and has_room and sizes.batch * sizes.m * sizes.n > 0:
        return [1, most]
    return [1]


def residents(sizes: Sizes, facts: MatmulFacts, bm: int, bn: int, reused: bool) -> list[int]:
    """An operand is worth keeping in L1 if it is small, and cores take several tiles each."""
    if facts.resident >= 0:
        return [facts.resident]
    found = [NEITHER]
    if reused and sizes.m <= 2 * bm and kept_bytes(sizes, facts, A_RESIDENT) < facts.rules.l1:
        found.append(A_RESIDENT)
    if reused and sizes.n <= 2 * bn and kept_bytes(sizes, facts, B_RESIDENT) < facts.rules.l1:
        found.append(B_RESIDENT)
    return found


def filling(size: int, unit: int, pieces: int) -> int:
    """The least multiple of `unit` of which so many pieces cover `size`."""
    return align_up(ceil_div(size, pieces), unit)


def distinct(values: Sequence[int]) -> list[int]:
    found: list[int] = []
    for value in values:
        is_new = True
        for each in found:
            is_new = is_new and each != value
        if is_new:
            found.append(value)
    return found


def blocks_in_l1(resident_tiles: int, k: int, bk: int, bk0: int, copies: int) -> int:
    """TCubeTiling's depth of one operand. `resident_tiles` is -1 unless it stays in L1."""
    if resident_tiles >= 0:
        return resident_tiles * ceil_div(k, bk0)
    return copies * ceil_div(bk, bk0)


def vector_pass(sizes: Sizes, facts: MatmulFacts, best: Choice, used: int) -> tuple[int, int]:
    """The rows and columns that a vector core works on at a time."""
    if facts.direct and best.split == 1:
        return 0, 0
    rules, lanes = facts.rules, facts.lanes
    room = rules.ub // facts.ub_element_bytes
    if room < lanes:
        raise Decline(
            f"summing slices needs {lanes * facts.ub_element_bytes} bytes of ub, which has "
            f"{rules.ub}; the nearest valid setting is split_k = 1"
        )
    width, rows = min(best.bn, sizes.n), ceil_div(min(best.bm, sizes.m), rules.vectors)
    columns = even_block(width, align_down(room, lanes), lanes)
    if best.split > 1 and rules.stores_sums:
        rows = sizes.batch * sizes.m * ceil_div(sizes.n, columns)
        rows = min(sizes.m, ceil_div(rows, used * rules.vectors))
    return even_block(rows, room // columns, 1), columns
