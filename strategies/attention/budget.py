"""Attention's buffers. The planner adds them up, and the kernel allocates them."""

from collections.abc import Mapping
from functools import lru_cache
from math import lcm
from typing import NamedTuple

from tilecore.plugin import FusedRegion, align_up, ceil_div, itemsize
from tilecore.strategies.attention.facts import AttentionFacts
from tilecore.strategies.cube import Blocks, CubeRules, l1_bytes, overflow, overflow_of

ROW_STATISTICS = ("peak", "total", "new peak", "new total", "decay")


class BlockSizes(NamedTuple):
    """As in the record."""

    bm: int
    bn: int
    bk: int
    bv: int
    l1_k: int
    ub_rows: int


def units_of(rules: CubeRules) -> dict[str, int]:
    """The keys are the columns of the first product, and the inner axis of the second."""
    return {"bm": rules.unit_m, "bn": lcm(rules.unit_n, rules.unit_k), "bk": rules.unit_k}


def least_blocks(facts: AttentionFacts, sizes: Mapping[str, int]) -> BlockSizes:
    """The least with these sizes. They serve any head size, since the head can be cut too."""
    bm, bn, bk = (sizes.get(name, unit) for name, unit in units_of(facts.rules).items())
    return BlockSizes(bm, bn, bk, facts.unit_v, bk, 1)


def l1_buffers(b: BlockSizes) -> dict[str, tuple[int, int]]:
    """Their shapes. All have the inputs' dtype and `rules.copies`."""
    return {"q": (b.bm, b.l1_k), "k": (b.bn, b.l1_k), "v": (b.bn, b.bv), "weights": (b.bm, b.bn)}


def ub_buffers(
    facts: AttentionFacts, b: BlockSizes
) -> list[tuple[tuple[str, ...], tuple[int, int], str, int]]:
    """Those of the softmax in one vector core: names, a shape, a dtype and copies."""
    rules, band = facts.rules, facts.band
    rows, tile = ceil_div(b.bm, rules.vectors), (b.ub_rows, max(b.bn, b.bv))
    buffers: list[tuple[tuple[str, ...], tuple[int, int], str, int]] = [
        (("incoming",), tile, "float32", rules.copies),
        (("outgoing",), tile, facts.node.dtype, rules.copies),
        (("output",), (rows, b.bv), "float32", 1),
        (ROW_STATISTICS, (1, rows), "float32", 1),
    ]
    if edges := ("keys",) * (band.after is not None) + ("early keys",) * (band.before is not None):
        buffers += [(("visible",), (b.ub_rows, b.bn), "bool", 1), (edges, (1, b.bn), "float32", 1)]
    return [*buffers, (("tokens",), (1, rows), "float32", 1)]


def fused_buffers(facts: AttentionFacts, b: BlockSizes) -> list[tuple[FusedRegion, int]]:
    """The masks and then the epilogue, with the elements in a tile of each."""
    widths = [b.bn] * (len(facts.masks) - facts.has_sinks) + [1]
    masks = [(x, b.ub_rows * align_up(n, x.lanes(facts.hw))) for x, n in zip(facts.masks, widths)]
    return [*masks, (facts.epilogue, b.ub_rows * b.bv)]


@lru_cache(maxsize=4096)  # the planner asks about the same blocks for most sizes
def misfit(facts: AttentionFacts, b: BlockSizes) -> str | None:
    """Words for the first memory that the blocks overflow, or None if they fit."""
    rules, hw, each = facts.rules, facts.hw, l1_bytes(facts.rules, facts.rules.copies)
    l1 = {name: rows * columns * each for name, (rows, columns) in l1_buffers(b).items()}
    if words := overflow(rules, Blocks(b.bm, max(b.bn, b.bv), b.l1_k, b.bk), l1):
        return words
    if rules.linked:  # sums wait in L0C for the vector cores, so the products cannot share it
        widths = ("scores", b.bn), ("values", b.bv)
        l0c = {name: align_up(4 * b.bm * width, rules.l0_alignment) for name, width in widths}
        if words := overflow_of(rules, "l0c", l0c):
            return words
    ub = {
        ", ".join(names): len(names) * copies * align_up(m * n * itemsize(dtype), hw.block_bytes)
        for names, (m, n), dtype, copies in ub_buffers(facts, b)
    }
    if facts.masks or facts.epilogue.buffers:
        regions = fused_buffers(facts, b)
        ub["fused work"] = sum(work.ub_bytes(hw, size, rules.copies) for work, size in regions)
    return overflow_of(rules, "ub", ub)
