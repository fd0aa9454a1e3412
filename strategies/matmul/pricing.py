"""A closed formula for a tiling's time, good enough to rank tiles. It follows `estimate`."""

import attrs

from tilecore.plugin import align_down, align_up, ceil_div, pinned
from tilecore.strategies.cube import (
    even_block,
    l0c_copies,
    l1_bytes,
    l1_room,
    largest_bk,
    largest_bk0,
)
from tilecore.strategies.cube_rates import Rates, bus_bytes, load_cycles, overlapped
from tilecore.strategies.matmul.facts import MatmulFacts
from tilecore.strategies.matmul.record import A_RESIDENT, B_RESIDENT, NEITHER, MatmulSettings
from tilecore.strategies.matmul.sizes import Sizes

LOADS_A_TILE = 8  # with fewer, the first load and the last product overlap too little
LEAST_LOAD_BYTES = 512  # along K


@attrs.frozen
class Division:
    """How the work is divided among the cores."""

    bm: int
    bn: int
    split: int
    resident: int
    floor: int  # a quick, low guess at its cycles


@attrs.frozen
class Choice:
    """A division with its depths."""

    bm: int
    bn: int
    bk: int
    bk0: int
    split: int
    resident: int
    cycles: int  # -1 if it does not fit


def kept_bytes(sizes: Sizes, facts: MatmulFacts, resident: int) -> int:
    """What an operand takes of L1, if it stays there."""
    rules = facts.rules
    lines = align_up(sizes.m, rules.unit_m)
    if resident == B_RESIDENT:
        lines = align_up(sizes.n, rules.unit_n)
    return l1_bytes(rules, lines * align_up(sizes.k, rules.unit_k))


def slice_grain(k: int, bk: int, split: int, unit: int) -> int:
    """What the slices of the inner axis are multiples of: whole loads, if there are enough."""
    return bk if ceil_div(k, bk) >= split else unit


def longest_slice(k: int, bk: int, split: int, unit: int) -> int:
    grain = slice_grain(k, bk, split, unit)
    return min(k, ceil_div(ceil_div(k, grain), split) * grain)


def floor_cycles(
    sizes: Sizes,
    facts: MatmulFacts,
    cores: int,
    bm: int,
    bn: int,
    tiles: int,
    split: int,
    resident: int,
) -> int:
    """The busiest core's multiplications or its loads, at their best rates, and its last store."""
    rules, rates = facts.rules, facts.rates
    m, n, k = min(bm, sizes.m), min(bn, sizes.n), sizes.k // split
    items = tiles * split
    steps = m * n * k // (rules.step[0] * rules.step[1] * rules.step[2])
    a_run, b_run = l1_bytes(rules, m), l1_bytes(rules, n)
    if sizes.a_transposed:
        a_run = bus_bytes(rates, 1, a_run, l1_bytes(rules, sizes.m), a_run)
    if not sizes.b_transposed:
        b_run = bus_bytes(rates, 1, b_run, l1_bytes(rules, sizes.n), b_run)
    load = k * (a_run * (resident != A_RESIDENT) + b_run * (resident != B_RESIDENT)) // rates.load
    floor = max(steps * rates.step_percent // 100, load) * ceil_div(items, cores)
    floor += m * n * facts.output_bytes // rates.store + load * items * rates.load // (4 * rates.l2)
    return floor + (rates.barrier_cycles if split > 1 else 0)


def priced(
    sizes: Sizes, facts: MatmulFacts, cores: int, config: MatmulSettings, division: Division
) -> Choice:
    """The division with its depths, and roughly the cycles that it takes."""
    rules, bm, bn = facts.rules, division.bm, division.bn
    deepest = largest_bk(rules, bm, bn)
    if division.resident != NEITHER:
        room = l1_room(rules, bn, kept_bytes(sizes, facts, division.resident))
        streamed = bn if division.resident == A_RESIDENT else bm
        deepest = min(deepest, align_down(room // streamed, rules.unit_k))
        if (sizes.a_batch if division.resident == A_RESIDENT else sizes.b_batch) != 1:
            deepest = 0
    least = pinned(config.bk0, rules.unit_k)
    if deepest < pinned(config.bk, least):
        return Choice(bm, bn, 0, 0, division.split, division.resident, -1)
    bk = pinned(config.bk, max(least, load_depth(sizes, facts, division.split, deepest)))
    bk0 = pinned(config.bk0, even_block(bk, largest_bk0(rules, bm, bn), rules.unit_k))
    return Choice(
        bm,
        bn,
        bk,
        bk0,
        division.split,
        division.resident,
        cycles_of(sizes, facts, cores, division, bk, bk0),
    )


def load_depth(sizes: Sizes, facts: MatmulFacts, split: int, deepest: int) -> int:
    """The `bk` for a tile that has room for `deepest`."""
    rules = facts.rules
    share = align_up(ceil_div(sizes.k, split), rules.unit_k)
    wanted = max(LEAST_LOAD_BYTES * 8 // rules.element_bits, share // LOADS_A_TILE)
    if has_ragged_rows(sizes, facts):
        if share <= deepest:
            return share
        wanted *= 4
    return min(share, doubled(rules.unit_k, min(wanted, deepest)))


def has_ragged_rows(sizes: Sizes, facts: MatmulFacts) -> bool:
    """Whether rows along K start off the memory's lines, so that only whole ones load well."""
    along_k = sizes.b_transposed or (not sizes.a_transposed and sizes.m > facts.rules.unit_m)
    return along_k and l1_bytes(facts.rules, sizes.k) % facts.rates.line_bytes != 0


def doubled(unit: int, most: int) -> int:
    """`unit` times the largest power of two that keeps it within `most`, or else `unit`."""
    while 2 * unit <= most:
        unit *= 2
    return unit


def square_band(cores: int) -> int:
    """The band in which one wave's tiles are nearest to a square."""
    band = 1
    while (band + 1) * (band + 1) <= cores:
        band += 1
    return band


def cycles_of(
    sizes: Sizes, facts: MatmulFacts, cores: int, division: Division, bk: int, bk0: int
) -> int:
    """The busiest core's work, overlapped with all cores' traffic, and what nothing overlaps."""
    rules, rates = facts.rules, facts.rates
    down, across = ceil_div(sizes.m, division.bm), ceil_div(sizes.n, division.bn)
    items = sizes.batch * down * across * division.split
    if items == 0:
        return 0
    used, m, n = min(items, cores), min(division.bm, sizes.m), min(division.bn, sizes.n)
    k = longest_slice(sizes.k, bk, division.split, rules.unit_k)
    depth = max(1, min(bk, k))
    a_reads = used if division.resident == A_RESIDENT else sizes.batch // sizes.a_batch * across
    b_reads = used if division.resident == B_RESIDENT else sizes.batch // sizes.b_batch * down
    a_bits = facts.products[0].a.source_bits if sizes.a_cost > 0 else rules.element_bits
    b_bits = facts.products[0].b.source_bits if sizes.b_cost > 0 else rules.element_bits
    a_load, a_bytes = streamed(
        rates, a_bits, not sizes.a_transposed, m, sizes.m, depth, sizes.k, a_reads
    )
    b_load, b_bytes = streamed(
        rates, b_bits, sizes.b_transposed, n, sizes.n, depth, sizes.k, b_reads
    )
    load = a_load * (division.resident != A_RESIDENT) + b_load * (division.resident != B_RESIDENT)
    width = facts.output_bytes if facts.direct and division.split == 1 else rules.accumulator_bytes
    written = bus_bytes(rates, m, n * width, sizes.n * width, n * width)

    prepared = m * sizes.a_cost * (division.resident != A_RESIDENT)
    prepared += n * sizes.b_cost * (division.resident != B_RESIDENT)
    staged = 0
    if prepared > 0 and not rules.linked:
        staged = l1_bytes(rules, (m * (sizes.a_cost > 0) + n * (sizes.b_cost > 0)) * depth)
        load += staged // rates.load  # computed blocks go out to workspace, and come back
    # The prologues. Their small pieces take about twice as long as their arithmetic.
    load = max(load, 2 * prepared * depth // (rates.vector * rules.vectors))

    work = multiply_cycles(facts, m, n, depth, bk0)
    trip = load + rates.latency_cycles + work  # of one load, from its start to its last product
    step = max(load, work, trip // 2) if rules.copies > 1 else trip
    store = rates.transfer_cycles + max(written // rates.store, m * rates.row_cycles)
    finish = 0
    if division.split == 1 and not facts.direct:
        finish = finish_cycles(facts, ceil_div(m, rules.vectors) * n)
    tile = max(k * step // depth, store, finish)
    if l0c_copies(rules, division.bm, division.bn) == 1:
        tile = max(tile + max(0, store - step), k * work // depth + store)
    alone = max(0, k - depth) * step // depth + trip + store + finish
    if items > cores:
        alone += (ceil_div(items, cores) - 1) * tile
        alone += alone // 32  # the formula is no closer than this, and one wave is the safer choice

    cold = a_bytes * sizes.a_batch + b_bytes * sizes.b_batch
    moved = a_bytes * sizes.a_batch * a_reads + b_bytes * sizes.b_batch * b_reads + items * written
    moved += 2 * items * staged * k // depth
    if min(a_bytes, b_bytes) > rates.l2_bytes:  # each band of the grid sweeps the smaller operand
        bands = ceil_div(down if sizes.m > sizes.n else across, square_band(used))
        cold += (bands - 1) * sizes.batch * min(a_bytes, b_bytes)
    cycles = overlapped(alone, cold // rates.hbm + max(0, moved - cold) // rates.l2)
    cycles += moved // (4 * rates.l2)  # among near ties, the least traffic is the safest too
    if division.resident != NEITHER:
        cycles += kept_bytes(sizes, facts, division.resident) // rates.load + rates.latency_cycles
    if division.split > 1:
        cycles += summing_cycles(sizes, facts, used, division.split)
    return cycles + used * rates.block_cycles


def streamed(
    rates: Rates, bits: int, along_k: bool, lines: int, total: int, depth: int, k: int, reads: int
) -> tuple[int, int]:
    """The cycles to load `lines` x `depth` of a matrix of `total` x `k`, and all its bus bytes."""
    rows, run, pitch = depth, lines, total
    if along_k:
        rows, run, pitch = lines, depth, k
    run, pitch = ceil_div(run * bits, 8), ceil_div(pitch * bits, 8)
    moved = bus_bytes(rates, rows, run, pitch, run)
    return load_cycles(rates, rows, moved, reads), moved * total // lines * k // depth


def multiply_cycles(facts: MatmulFacts, m: int, n: int, depth: int, bk0: int) -> int:
    """For one load's blocks: the copies into L0, and the cube."""
    rules, rates = facts.rules, facts.rates
    issues, run = ceil_div(depth, bk0) * rates.issue_cycles, l1_bytes(rules, depth)
    fractals = ceil_div(m, rules.step[0]) * ceil_div(n, rules.step[2])
    cube = fractals * ceil_div(depth, rules.step[1]) * rates.step_percent // 100 + issues
    feed = run * m // rates.feed_a + run * n // rates.feed_b + 2 * issues
    return max(cube, feed) if rules.copies > 1 else cube + feed


def finish_cycles(facts: MatmulFacts, elements: int) -> int:
    """One vector core's epilogue on so many sums."""
    rates, wide = facts.rates, elements * facts.rules.accumulator_bytes
    arithmetic = wide * facts.vector_cost // rates.vector
    return max(arithmetic, wide // rates.load, elements * facts.output_bytes // rates.store)


def summing_cycles(sizes: Sizes, facts: MatmulFacts, used: int, split: int) -> int:
    """What split-K adds: a barrier, then each vector core's share of all the slices."""
    rules, rates = facts.rules, facts.rates
    elements = max(
        min(sizes.n, 256), ceil_div(sizes.batch * sizes.m * sizes.n, used * rules.vectors)
    )
    load = elements * rules.accumulator_bytes // rates.load + rates.transfer_cycles
    cycles = split * max(load, (load + rates.latency_cycles) // 2) + 2 * rates.latency_cycles
    return cycles + rates.barrier_cycles + finish_cycles(facts, elements)
