"""What attention's blocks take of each memory."""

from collections.abc import Mapping
from math import lcm

import attrs

from tilecore.plugin import align_up, ceil_div
from tilecore.strategies.attention.record import AttentionFacts
from tilecore.strategies.cube import Blocks, CubeRules, overflow, overflow_of

ROW_STATISTICS = 6  # float32 values that a vector core keeps for each of its rows


@attrs.frozen
class Cut:
    """The record's block sizes."""

    bm: int
    bn: int
    bk: int
    bv: int
    l1_k: int
    ub_rows: int


def units_of(rules: CubeRules) -> dict[str, int]:
    """The keys are the columns of the first product, and the inner axis of the second."""
    return {"bm": rules.unit_m, "bn": lcm(rules.unit_n, rules.unit_k), "bk": rules.unit_k}


def least_cut(rules: CubeRules, sizes: Mapping[str, int]) -> Cut:
    """The least cut with these sizes. It serves any head size, since the head can be cut too."""
    bm, bn, bk = (sizes.get(name, unit) for name, unit in units_of(rules).items())
    return Cut(bm, bn, bk, rules.unit_n, bk, 1)


def misfit(facts: AttentionFacts, cut: Cut) -> str | None:
    """Words for the first memory that the cut overflows, or None if it fits."""
    rules, bm, bn, bv = facts.rules, cut.bm, cut.bn, cut.bv
    each = rules.copies * rules.element_bytes
    l1 = {"q": bm * cut.l1_k * each, "k": bn * cut.l1_k * each, "v": bn * bv * each}
    l1["weights"] = bm * bn * each
    # Where sums wait in L0C for the vector cores, the two products cannot share a buffer.
    waiting = {"scores": bn, "values": bv} if rules.linked else {}
    l0c = {name: align_up(4 * bm * width, rules.l0_alignment) for name, width in waiting.items()}
    return (
        overflow(rules, Blocks(bm, max(bn, bv), cut.l1_k, cut.bk), l1)
        or overflow_of(rules, "l0c", l0c)
        or overflow_of(rules, "ub", ub_buffers(facts, cut))
    )


def ub_buffers(facts: AttentionFacts, cut: Cut) -> dict[str, int]:
    """The bytes in one vector core."""
    rules, block = facts.rules, facts.block_bytes
    rows, lanes = ceil_div(cut.bm, rules.vectors), cut.ub_rows * max(cut.bn, cut.bv)
    return {
        "output": 4 * rows * cut.bv,
        "row statistics": ROW_STATISTICS * align_up(4 * rows, block),
        "incoming": rules.copies * 4 * lanes,
        "outgoing": rules.copies * rules.element_bytes * lanes,
        "mask": facts.causal * (4 * cut.bn + align_up(cut.ub_rows * cut.bn, block)),
    }
