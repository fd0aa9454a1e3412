"""The planner of the attention family: it prices a short list of blocks, and takes the cheapest."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

import attrs

from tilecore.operators.attention import scale_of
from tilecore.plugin import Hardware, Plan, Shapes, align_up, ceil_div
from tilecore.strategies.attention.budget import (
    BlockSizes,
    l1_buffers,
    least_blocks,
    misfit,
    units_of,
)
from tilecore.strategies.attention.facts import AttentionFacts
from tilecore.strategies.attention.record import (
    MOST_PARTS,
    AttentionSettings,
    AttentionTilingData,
    FusedAttentionTilingData,
)
from tilecore.strategies.attention.sizes import (
    Sizes,
    accesses_of,
    dense_sizes,
    fused_sizes,
)
from tilecore.strategies.cube import cores_of, even_block, l1_bytes, largest_bk0, staged_elements
from tilecore.strategies.cube_operands import check_forward
from tilecore.strategies.cube_rates import Rates, bus_bytes, load_cycles, overlapped

PASS_INSTRUCTIONS = 9  # of a vector core, for some rows of a block


@attrs.frozen
class Choice:
    blocks: BlockSizes
    split: int
    cycles: float


def plan_attention(
    shapes: Shapes, facts: AttentionFacts, hw: Hardware, config: AttentionSettings
) -> Plan[AttentionTilingData]:
    return _plan(dense_sizes(shapes, facts), facts, hw, config)


def _plan(
    sizes: Sizes, facts: AttentionFacts, hw: Hardware, config: AttentionSettings
) -> Plan[AttentionTilingData]:
    rules = facts.rules
    cores = cores_of(rules, hw, config.max_cores)
    best = min(shortlist(sizes, facts, cores, config), key=lambda choice: choice.cycles)
    blocks, (heads, tokens) = best.blocks, stacking(sizes, best.blocks.bm)
    tasks = task_count(sizes, blocks) * best.split
    used = max(1, min(cores, tasks))
    record = AttentionTilingData(
        **attrs.asdict(sizes),
        **blocks._asdict(),
        scale=scale_of(facts.scale, sizes.head_dim),
        used_core_num=used,
        block_heads=heads,
        block_tokens=tokens,
        split_kv=best.split,
    )
    rows, splits = heads * tokens, int(best.split > 1)
    row_bytes = blocks.bn * 4 + l1_bytes(rules, blocks.bn) + blocks.bv * 4
    workspace = staged_elements(rules, min(used, tasks), rows) * row_bytes
    workspace += splits * tasks * rows * (blocks.bv + 2) * 4
    for operand, (m, n) in zip(facts.operands, l1_buffers(blocks).values()):
        workspace += operand.staged * l1_bytes(rules, staged_elements(rules, used, m * n))
    return Plan(record, used, tiling_key=splits, workspace_bytes=workspace, schedule_mode=splits)


def plan_fused(
    shapes: Shapes, facts: AttentionFacts, hw: Hardware, config: AttentionSettings
) -> Plan[FusedAttentionTilingData]:
    uses = accesses_of(shapes, facts)
    for operand, accesses in zip(facts.operands, uses):
        if facts.rules.on_cube and not operand.piece:
            check_forward(accesses[0].strides)
    plan = _plan(fused_sizes(shapes, facts), facts, hw, config)
    record = FusedAttentionTilingData(
        **attrs.asdict(plan.data),
        offsets=[each.offset for accesses in uses for each in accesses],
        strides=[each.strides for accesses in uses for each in accesses],
    )
    return Plan(record, plan.block_dim, plan.tiling_key, plan.workspace_bytes, plan.schedule_mode)


def stacking(sizes: Sizes | AttentionTilingData, bm: int) -> tuple[int, int]:
    """The heads and the queries of a task. Short heads that share K and V are stacked."""
    tokens = max(1, min(bm, sizes.q_len))
    return even_block(sizes.group, bm // tokens, 1), tokens


def task_count(sizes: Sizes, blocks: BlockSizes) -> int:
    """Tasks before the keys are split."""
    heads, tokens = stacking(sizes, blocks.bm)
    rows = ceil_div(sizes.group, heads) * ceil_div(sizes.q_len, tokens)
    return sizes.batch * sizes.kv_heads * rows * ceil_div(sizes.value_dim, blocks.bv)


def shortlist(
    sizes: Sizes, facts: AttentionFacts, cores: int, config: AttentionSettings
) -> Iterator[Choice]:
    """The largest few heights and widths that fit, with and without split keys."""
    units = units_of(facts.rules)
    pins = {"bk": config.bk} if config.bk else {}
    heights = [config.bm] if config.bm else _doublings(units["bm"], sizes.group * sizes.q_len)
    widths = _doublings(units["bn"], sizes.kv_len)
    if config.bn:
        widths, pins = [config.bn], pins | {"bn": config.bn}

    def largest(
        name: str, values: Sequence[int], others: dict[str, int], count: int
    ) -> Sequence[int]:
        def overflows(value: int) -> bool:
            return bool(misfit(facts, least_blocks(facts, others | {name: value})))

        return values[: bisect_left(values, True, key=overflows)][-count:]

    for bm in largest("bm", heights, pins, 6):
        for bn in largest("bn", widths, pins | {"bm": bm}, 4):
            blocks = _grown(least_blocks(facts, pins | {"bm": bm, "bn": bn}), sizes, facts, config)
            for split in _splits(sizes, blocks, cores, config):
                yield Choice(blocks, split, _cycles(sizes, facts, blocks, split, cores))


def _doublings(unit: int, size: int) -> list[int]:
    """`unit`, twice that, and so on, up to the first that holds `size`."""
    values = [unit]
    while values[-1] < size:
        values.append(min(2 * values[-1], align_up(size, unit)))
    return values


def _grown(
    blocks: BlockSizes, sizes: Sizes, facts: AttentionFacts, config: AttentionSettings
) -> BlockSizes:
    """The blocks with as much of V's columns, the head and the rows as fit, in that order."""
    rules = facts.rules

    def widened(blocks: BlockSizes, name: str, size: int, unit: int) -> BlockSizes:
        least, most = getattr(blocks, name), align_up(size, unit)
        if not misfit(facts, whole := blocks._replace(**{name: max(least, most)})):
            return whole
        values = range(least, min(most, rules.l1), unit)
        count = bisect_left(
            values, True, key=lambda value: bool(misfit(facts, blocks._replace(**{name: value})))
        )
        even = even_block(size, values[count - 1], unit) if count else least
        return blocks._replace(**{name: max(least, even)})

    blocks = widened(blocks, "bv", sizes.value_dim, facts.unit_v)
    blocks = widened(blocks, "l1_k", sizes.head_dim, rules.unit_k)
    heads, tokens = stacking(sizes, blocks.bm)
    blocks = widened(blocks, "ub_rows", ceil_div(heads * tokens, rules.vectors), 1)
    deepest = min(blocks.l1_k, largest_bk0(rules, blocks.bm, max(blocks.bn, blocks.bv)))
    return blocks._replace(bk=config.bk or deepest)


def _splits(sizes: Sizes, blocks: BlockSizes, cores: int, config: AttentionSettings) -> list[int]:
    """No split, and those that fill one or two waves of cores."""
    if config.split_kv:
        return [config.split_kv]
    tasks, most = task_count(sizes, blocks), min(ceil_div(sizes.kv_len, blocks.bn), MOST_PARTS)
    wanted = [min(most, waves * cores // tasks) for waves in (1, 2)] if tasks else []
    return sorted({1, *(split for split in wanted if split > 1)})


def _cycles(
    sizes: Sizes, facts: AttentionFacts, blocks: BlockSizes, split: int, cores: int
) -> float:
    """Roughly the cycles that the busiest core takes."""
    rules, rates, size = facts.rules, facts.rates, l1_bytes(facts.rules, 1)
    heads, tokens = stacking(sizes, blocks.bm)
    rows, keys, width = (
        heads * tokens,
        min(blocks.bn, sizes.kv_len),
        min(blocks.bv, sizes.value_dim),
    )
    own, most = ceil_div(rows, rules.vectors), ceil_div(sizes.kv_len, blocks.bn)
    fewest, masked, band = most, 0.0, facts.band
    if band.after is not None and most:
        first = band.shift(sizes.q_len, sizes.kv_len) + band.after + tokens
        fewest = min(most, max(1, ceil_div(first, blocks.bn)))
        masked = min(1, 2 * ceil_div(tokens - 1, blocks.bn) / (fewest + most))
    if band.before is not None and most:
        seen = band.before + tokens + (sizes.q_len if band.after is None else band.after)
        fewest = most = min(most, max(1, ceil_div(seen + blocks.bn // 2, blocks.bn)))
        masked = min(1, 2 * ceil_div(tokens, blocks.bn) / most)
    masked += len(facts.masks) - facts.has_sinks
    step_m, step_k, step_n = rules.step
    cube = ceil_div(rows, step_m) * keys * (sizes.head_dim + width) / (step_k * step_n)
    issues = 2 * rates.issue_cycles * (sizes.head_dim + keys) / blocks.bk
    cube = max(
        cube * rates.step_percent / 100, keys * (sizes.head_dim + width) * size / rates.feed_b
    )
    pieces, run = ceil_div(sizes.head_dim, blocks.l1_k), min(blocks.l1_k, sizes.head_dim) * size
    lines = pieces * (keys + rows * (pieces > 1))  # of K, and of Q if it does not stay in L1
    streamed = keys * width * size + bus_bytes(rates, lines, run, sizes.head_dim * size, run)
    reads = max(1, ceil_div(sizes.group, heads) * ceil_div(sizes.q_len, tokens))
    load = load_cycles(rates, keys * (1 + pieces), streamed, reads)
    sums = 4 * rows * (keys + width) / (rates.link if rules.linked else rates.store)
    vector = _vector_cycles(rates, own, keys, width, masked)
    vector += (ceil_div(own, blocks.ub_rows) + 1) * PASS_INSTRUCTIONS * rates.issue_cycles
    waits = 2 * rates.handover_cycles + (1 if rules.linked else 4) * rates.latency_cycles
    exposed = load if pieces > 1 else load / reads  # only the next piece is loaded ahead
    chain = exposed + cube + issues + sums + vector + waits  # two blocks are on it at any time
    block = max(load, vector + sums / 2, cube + sums, chain / 2) if rules.copies > 1 else chain
    tasks = task_count(sizes, blocks) * split
    waves = ceil_div(tasks, cores)
    turns = max(ceil_div(most, split), waves * (fewest + most) / (2 * split))
    alone = turns * block + (waves + 1) * (chain - block) / 2
    distinct = sizes.batch * sizes.kv_heads * sizes.kv_len * (sizes.head_dim + sizes.value_dim)
    cycles = float(overlapped(round(alone), distinct * size // rates.hbm))
    if split > 1:
        part = 2 * rates.latency_cycles + _vector_cycles(rates, own, 0, 2 * width, 0)
        cycles += rates.barrier_cycles + ceil_div(tasks // split, cores) * split * part
    return cycles


def _vector_cycles(rates: Rates, rows: int, keys: int, width: int, masked: float) -> float:
    """One vector core's arithmetic for a block, of which the share `masked` needs a mask."""
    fold, broadcast = rates.fold_percent / 100, rates.broadcast_percent / 100
    each_score = 4 + broadcast + 2 * fold + masked * (broadcast + 2)
    vectors = 4 * (keys * each_score + width * (1 + broadcast)) / rates.vector
    return rows * (vectors + 2 * rates.lane_fold_cycles * (keys > 0))
