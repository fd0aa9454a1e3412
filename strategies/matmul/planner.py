"""The planner of the matmul family: it prices a short list of tiles, and takes the cheapest."""

from collections.abc import Sequence

import attrs

from tilecore.plugin import (
    Decline,
    align_down,
    align_up,
    ceil_div,
    pinned,
    product,
)
from tilecore.strategies.cube import (
    even_block,
    l0c_room,
    l1_bytes,
    largest_bm,
    largest_bn,
)
from tilecore.strategies.matmul.facts import MatmulFacts
from tilecore.strategies.matmul.pricing import (
    Choice,
    Division,
    doubled,
    floor_cycles,
    has_ragged_rows,
    kept_bytes,
    priced,
    summing_cycles,
)
from tilecore.strategies.matmul.record import (
    A_RESIDENT,
    B_RESIDENT,
    MOST_SLICES,
    NEITHER,
    MatmulSettings,
)
from tilecore.strategies.matmul.sizes import M, N, Sizes

MOST_PRICED = 10
SHALLOW_K = 512  # up to it, storing a tile takes at least a quarter as long as its product
TAKEN = 2**62  # in place of the floor of a division that has its price


def cheapest(sizes: Sizes, facts: MatmulFacts, cores: int, config: MatmulSettings) -> Choice:
    """Pricing takes most of the planner's time, so only those with low floors get a price."""
    divisions = shortlist(sizes, facts, cores, config)
    floors = [division.floor for division in divisions]
    best, least = Choice(0, 0, 0, 0, 0, facts.resident, -1), min(floors, default=0)
    is_plain = int(facts.products[0].a.piece + facts.products[0].b.piece == 0)
    for turn in range(len(divisions)):
        lowest = floors.index(min(floors))
        # Without prologues, every floor is too low by at least half as much as the lowest was.
        hopeless = floors[lowest] + is_plain * (best.cycles - least) // 2 >= best.cycles
        if best.cycles >= 0 and (turn >= MOST_PRICED or hopeless):
            break
        floors[lowest] = TAKEN
        choice = priced(sizes, facts, cores, config, divisions[lowest])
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


def without_repeats(
    sizes: Sizes,
    dims: list[int],
    best: Choice,
    facts: MatmulFacts,
    cores: int,
    config: MatmulSettings,
) -> tuple[Choice, Sizes]:
    """The choice for a product of `dims` that the epilogue spreads over `sizes`, and what it sums.

    Tiles of the result would repeat the product. With K split, the cube makes it once.
    """
    own = attrs.evolve(sizes, batch=product(dims[:M]), m=dims[M], n=dims[N])
    repeats = own.batch * own.m * own.n < sizes.batch * sizes.m * sizes.n
    split = pinned(config.split_k, 2)
    if repeats and split > 1 and sizes.splittable and sizes.k >= split * facts.rules.unit_k:
        once = cheapest(own, facts, cores, attrs.evolve(config, split_k=split))
        if best.split > 1 or once.cycles + summing_cycles(sizes, facts, cores, split) < best.cycles:
            best = once
    return best, own if best.split > 1 else sizes


def shortlist(
    sizes: Sizes, facts: MatmulFacts, cores: int, config: MatmulSettings
) -> list[Division]:
    """For each of a few heights, the widths that fill whole waves, with and without split-K."""
    rules, m, n = facts.rules, max(1, sizes.m), max(1, sizes.n)
    bk0 = pinned(config.bk0, rules.unit_k)
    bk = pinned(config.bk, bk0)
    tallest = largest_bm(rules, pinned(config.bn, rules.unit_n), bk, bk0)
    divisions: list[Division] = []
    for bm in distinct(heights(sizes, tallest, facts, cores, config)):
        rows = max(1, sizes.batch) * ceil_div(m, bm)
        most = pinned(config.bn, largest_bn(rules, bm, bk, bk0))
        tried = list(widths(sizes, most, rows, cores, facts, config))
        if config.bn is None and has_ragged_rows(sizes, facts):
            whole = largest_bn(rules, bm, max(bk, align_up(sizes.k, rules.unit_k)), bk0)
            if whole > 0:
                tried.append(even_block(n, whole, rules.unit_n))
        if config.bn is None and sizes.k <= SHALLOW_K and rows * ceil_div(n, most) > cores:
            paired = align_down(l0c_room(rules, 2) // bm, rules.unit_n)  # two fit L0C
            if 0 < paired < most:
                tried.append(even_block(n, paired, rules.unit_n))
        for bn in distinct(tried):
            tiles = rows * ceil_div(n, bn)
            for split in splits(sizes, facts, cores, tiles, config):
                for resident in residents(sizes, facts, bm, bn, tiles > cores):
                    floor = floor_cycles(sizes, facts, cores, bm, bn, tiles, split, resident)
                    divisions.append(Division(bm, bn, split, resident, floor))
    return divisions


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
        if sizes.a_transposed and units % 3 != 0 and units * unit < m:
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
    sizes: Sizes, most: int, rows: int, cores: int, facts: MatmulFacts, config: MatmulSettings
) -> list[int]:
    """The narrowest tiles for the fewest waves and for one more, and some whose rows align."""
    if config.bn is not None:
        return [config.bn]
    found: list[int] = []
    n, unit = max(1, sizes.n), facts.rules.unit_n
    waves = ceil_div(rows * ceil_div(n, most), cores)
    for count in range(waves, waves + 2):
        found.append(filling(n, unit, count * cores // rows))
    power = doubled(unit, found[0])
    if waves > 1 or not sizes.b_transposed:
        found.append(power)
    if not sizes.b_transposed:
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
    lines = l1_bytes(facts.rules, sizes.k) // facts.rates.line_bytes
    most = min(cores // tiles, lines, MOST_SLICES)
    if most > 1 and sizes.splittable and sizes.batch * sizes.m * sizes.n > 0:
        return [1, most]
    return [1]


def residents(sizes: Sizes, facts: MatmulFacts, bm: int, bn: int, reused: bool) -> list[int]:
    """An operand is worth keeping in L1 if it is small, and cores take several tiles each."""
    if facts.resident >= 0:
        return [facts.resident]
    found, reused = [NEITHER], reused and sizes.k > 0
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
