"""The planner of the matmul family: it prices a short list of tiles, and takes the cheapest."""

import attrs

from tilecore.plugin import (
    Decline,
    Hardware,
    Plan,
    Shapes,
    align_down,
    align_up,
    ceil_div,
)
from tilecore.strategies.cube import (
    cores_of,
    even_block,
    l0c_copies,
    l1_room,
    largest_bk,
    largest_bk0,
    largest_bm,
    largest_bn,
    staged_elements,
)
from tilecore.strategies.matmul.facts import MatmulFacts
from tilecore.strategies.matmul.record import (
    A_RESIDENT,
    B_RESIDENT,
    NEITHER,
    MatmulSettings,
    MatmulTilingData,
)
from tilecore.strategies.matmul.sizes import Sizes, sizes_of


@attrs.frozen
class Choice:
    bm: int
    bn: int
    bk: int
    bk0: int
    split: int
    resident: int
    cycles: int  # -1 if it does not fit


def plan_matmul(shapes: Shapes, facts: MatmulFacts, hw: Hardware, config: MatmulSettings) -> Plan:
    sizes, rules = sizes_of(shapes, facts), facts.rules
    cores = cores_of(rules, hw, config.max_cores)
    best = cheapest(shortlist(sizes, facts, cores, config), sizes, facts)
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
    splits = 1 if best.split > 1 else 0
    return Plan(
        record,
        block_dim=used,
        tiling_key=splits + 2 * best.resident,
        workspace_bytes=sums * rules.accumulator_bytes,
        schedule_mode=splits,
    )


def pinned(setting: int | None, otherwise: int) -> int:
    if setting is None:
        return otherwise
    return setting


def shortlist(sizes: Sizes, facts: MatmulFacts, cores: int, config: MatmulSettings) -> list[Choice]:
    """For each of a few heights, the widths that fill whole waves, with and without split-K."""
    rules = facts.rules
    m, n = max(1, sizes.m), max(1, sizes.n)
    least_k0 = pinned(config.bk0, rules.unit_k)
    least_k = pinned(config.bk, least_k0)
    tallest = largest_bm(rules, pinned(config.bn, rules.unit_n), least_k, least_k0)
    line = max(
        rules.unit_n, align_down(facts.rates.line_bytes // rules.element_bytes, rules.unit_n)
    )
    choices: list[Choice] = []
    for bm in heights(m, tallest, rules.unit_m, config):
        rows = max(1, sizes.batch) * ceil_div(m, bm)
        most = pinned(config.bn, largest_bn(rules, bm, least_k, least_k0))
        fewest = rows * ceil_div(n, most)
        for split in splits(sizes, facts, cores, fewest, config):
            widths = [most]
            if config.bn is None:
                waves = ceil_div(fewest * split, cores)
                across = waves * cores // (rows * split)
                widths = [align_up(ceil_div(n, across), rules.unit_n)]
                more = align_up(ceil_div(n, (waves + 1) * cores // (rows * split)), rules.unit_n)
                whole = min(align_up(widths[0], line), align_down(most, line))
                if more != widths[0]:
                    widths.append(more)
                if not facts.b.transposed and 0 < whole < n and whole != widths[0]:
                    widths.append(whole)
            for bn in widths:
                add_residents(choices, sizes, facts, cores, config, bm, bn, split)
    return choices


def heights(m: int, tallest: int, unit: int, config: MatmulSettings) -> list[int]:
    """1, 2, 3, 4, 6, 8, 12, ... units, each evened out over the rows."""
    if config.bm is not None:
        return [config.bm]
    found: list[int] = []
    units = 1
    while len(found) == 0 or (found[len(found) - 1] < m and units * unit <= tallest):
        bm = even_block(m, units * unit, unit)
        if len(found) == 0 or bm != found[len(found) - 1]:
            found.append(bm)
        units += units // 3 if units % 3 == 0 else max(1, units // 2)
    return found


def splits(
    sizes: Sizes, facts: MatmulFacts, cores: int, tiles: int, config: MatmulSettings
) -> list[int]:
    """No split, and those that give the idle cores work."""
    if config.split_k is not None:
        return [config.split_k]
    found = [1]
    most = min(cores // tiles, sizes.k * facts.rules.element_bytes // facts.rates.line_bytes, 4096)
    if (
        facts.rules.ub >= facts.lanes * facts.ub_element_bytes
        and sizes.batch * sizes.m * sizes.n > 0
    ):
        while most > 1:
            found.append(most)
            most //= 2
    return found


def add_residents(
    choices: list[Choice],
    sizes: Sizes,
    facts: MatmulFacts,
    cores: int,
    config: MatmulSettings,
    bm: int,
    bn: int,
    split: int,
) -> None:
    """Price this tile with each operand that it could keep in L1."""
    if facts.resident >= 0:
        choices.append(priced(sizes, facts, cores, config, bm, bn, split, facts.resident))
        return
    choices.append(priced(sizes, facts, cores, config, bm, bn, split, NEITHER))
    if split == 1 and sizes.batch * ceil_div(sizes.m, bm) * ceil_div(sizes.n, bn) > cores:
        if sizes.m <= 2 * bm and kept_bytes(sizes, facts, A_RESIDENT) < facts.rules.l1:
            choices.append(priced(sizes, facts, cores, config, bm, bn, 1, A_RESIDENT))
        if sizes.n <= 2 * bn and kept_bytes(sizes, facts, B_RESIDENT) < facts.rules.l1:
            choices.append(priced(sizes, facts, cores, config, bm, bn, 1, B_RESIDENT))


def kept_bytes(sizes: Sizes, facts: MatmulFacts, resident: int) -> int:
    rules = facts.rules
    lines = align_up(sizes.m, rules.unit_m)
    if resident == B_RESIDENT:
        lines = align_up(sizes.n, rules.unit_n)
    return lines * align_up(sizes.k, rules.unit_k) * rules.element_bytes


def priced(
    sizes: Sizes,
    facts: MatmulFacts,
    cores: int,
    config: MatmulSettings,
    bm: int,
    bn: int,
    split: int,
    resident: int,
) -> Choice:
    """The tile with its depths, and roughly the cycles that the busiest core takes."""
    rules, rates, size = facts.rules, facts.rates, facts.rules.element_bytes
    deepest = largest_bk(rules, bm, bn)
    if resident != NEITHER:
        streamed = bn if resident == A_RESIDENT else bm
        room = l1_room(rules, bn, kept_bytes(sizes, facts, resident))
        deepest = min(deepest, align_down(room // streamed, rules.unit_k))
        if (sizes.a_batch if resident == A_RESIDENT else sizes.b_batch) != 1:
            deepest = 0
    least = pinned(config.bk0, rules.unit_k)
    if deepest < pinned(config.bk, least):
        return Choice(bm, bn, 0, 0, split, resident, -1)
    line = max(rules.unit_k, align_down(rates.line_bytes // size, rules.unit_k))
    share = align_up(ceil_div(sizes.k, split), rules.unit_k)
    bk = min(deepest, share, max(line, share // 8))
    bk = pinned(config.bk, max(least, align_down(bk, line) if bk > line else bk))
    bk0 = pinned(config.bk0, even_block(bk, largest_bk0(rules, bm, bn), rules.unit_k))

    m, n, k = min(bm, sizes.m), min(bn, sizes.n), longest_slice(sizes.k, bk, split, rules.unit_k)
    waves = ceil_div(sizes.batch * ceil_div(sizes.m, bm) * ceil_div(sizes.n, bn) * split, cores)
    loads = max(1, ceil_div(k, bk))
    steps = loads * ceil_div(bk, bk0) * rates.issue_cycles
    step_m, step_k, step_n = rules.step
    cube = ceil_div(m, step_m) * ceil_div(n, step_n) * ceil_div(k, step_k) + steps
    feed = k * size * m // rates.feed_a + k * size * n // rates.feed_b + 2 * steps
    moved = (0 if resident == A_RESIDENT else m) + (0 if resident == B_RESIDENT else n)
    load = moved * k * size // rates.load + 2 * loads * rates.transfer_cycles
    sum_bytes = facts.output_bytes if facts.direct and split == 1 else rules.accumulator_bytes
    store = m * n * sum_bytes // rates.store
    tile = max(cube, feed, load) if rules.copies > 1 else cube + feed + load
    tile = max(tile, store) if l0c_copies(rules, bm, bn) > 1 else tile + store
    unique = (sizes.a_batch * sizes.m + sizes.b_batch * sizes.n) * sizes.k * size
    cycles = max(waves * tile, unique // rates.hbm) + (load + cube) // loads + waves * tile // 16
    if resident != NEITHER:
        cycles += kept_bytes(sizes, facts, resident) // rates.load
    if split > 1:
        partials = split * sizes.batch * sizes.m * sizes.n * rules.accumulator_bytes
        cycles += rates.barrier_cycles + partials // (cores * rates.load)
        cycles += split * rates.transfer_cycles
    return Choice(bm, bn, bk, bk0, split, resident, cycles)


def cheapest(choices: list[Choice], sizes: Sizes, facts: MatmulFacts) -> Choice:
    best = choices[0]
    for choice in choices:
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


def slice_grain(k: int, bk: int, split: int, unit: int) -> int:
    """What the slices of the inner axis are multiples of: whole loads, if there are enough."""
    return bk if ceil_div(k, bk) >= split else unit


def longest_slice(k: int, bk: int, split: int, unit: int) -> int:
    grain = slice_grain(k, bk, split, unit)
    return min(k, ceil_div(ceil_div(k, grain), split) * grain)


def blocks_in_l1(resident_tiles: int, k: int, bk: int, bk0: int, copies: int) -> int:
    """TCubeTiling's depth of one operand. `resident_tiles` is -1 unless it stays in L1."""
    if resident_tiles >= 0:
        return resident_tiles * ceil_div(k, bk0)
    return copies * ceil_div(bk, bk0)


def square_band(cores: int) -> int:
    """The band in which one wave's tiles are nearest to a square."""
    band = 1
    while (band + 1) * (band + 1) <= cores:
        band += 1
    return band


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
