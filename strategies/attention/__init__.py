"""Flash attention, on the cube's block rules."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import TypeVar

import attrs

from tilecore.plugin import (
    Barrier,
    Core,
    Graph,
    Hardware,
    KeyField,
    Layout,
    Plan,
    Shapes,
    Strategy,
    ceil_div,
    layout_of,
)
from tilecore.strategies.attention.budget import least_blocks, misfit, units_of
from tilecore.strategies.attention.facts import AttentionFacts, attention_node, facts_of
from tilecore.strategies.attention.invariants import attention_contradictions
from tilecore.strategies.attention.kernel import attention_kernel
from tilecore.strategies.attention.planner import plan_attention, plan_fused, shortlist
from tilecore.strategies.attention.record import (
    AttentionSettings,
    AttentionTilingData,
    FusedAttentionTilingData,
)
from tilecore.strategies.attention.sizes import (
    accesses_of,
    dense_places,
    dense_sizes,
    fused_places,
    fused_sizes,
)
from tilecore.strategies.attention.tasks import Tasks
from tilecore.strategies.cube import buffer_copies, check_pins, cores_of

CANDIDATES = 8
R = TypeVar("R", AttentionTilingData, FusedAttentionTilingData)


class _Attention(Strategy[AttentionFacts, AttentionSettings, R]):
    settings = AttentionSettings
    key = (KeyField("split_kv"),)
    uses_cube = True
    tabulated = True

    def match(self, graph: Graph, hw: Hardware, config: AttentionSettings) -> AttentionFacts:
        node = attention_node(graph, self.takes_views)
        facts_with = partial(facts_of, graph, hw, node, self.uses_cube, self.takes_views)
        facts = facts_with(
            buffer_copies(config.use_double_buffer, lambda n: _fault(facts_with(n), {}))
        )
        units = units_of(facts.rules)
        check_pins({name: getattr(config, name) for name in units}, units, partial(_fault, facts))
        return facts

    def expected_key(self, r: R, facts: AttentionFacts) -> int:
        return int(r.split_kv > 1)

    def contradictions(self, plan: Plan[R], facts: AttentionFacts) -> Iterator[str]:
        return attention_contradictions(plan.data, plan.block_dim, facts)

    def resolved(
        self, plan: Plan[R], facts: AttentionFacts, config: AttentionSettings
    ) -> dict[str, int]:
        chosen = {name: getattr(plan.data, name) for name in ("bm", "bn", "bk", "split_kv")}
        return chosen | {"use_double_buffer": facts.rules.copies > 1}

    def describe(self, r: R, facts: AttentionFacts) -> Iterator[str]:
        tasks = Tasks(r, facts).count
        stacked = f" of each of {r.block_heads} heads" if r.block_heads > 1 else ""
        yield f"{tasks} tasks of {r.block_tokens} queries{stacked}, on {r.used_core_num} cores"
        skipping = ""
        if facts.band.before is not None or facts.band.after is not None:
            what = "causal mask" if facts.band.before is None else "window"
            skipping = f", except those that the {what} hides"
        yield f"each visits {ceil_div(r.kv_len, r.bn)} blocks of {r.bn} keys{skipping}"
        if r.split_kv > 1:
            yield f"the blocks are split into {r.split_kv} parts, merged in order"
        if r.bv < r.value_dim:
            yield f"a task has {r.bv} of the {r.value_dim} columns of v, so scores are recomputed"
        yield f"a vector core takes {r.ub_rows} rows at a time"

    def candidates(
        self, shapes: Shapes, facts: AttentionFacts, hw: Hardware, config: AttentionSettings
    ) -> Iterator[dict[str, int]]:
        sizes = (fused_sizes if self.takes_views else dense_sizes)(shapes, facts)
        choices = shortlist(sizes, facts, cores_of(facts.rules, hw, config.max_cores), config)
        for each in sorted(choices, key=lambda each: each.cycles)[:CANDIDATES]:
            yield {"bm": each.blocks.bm, "bn": each.blocks.bn, "split_kv": each.split}


class FlashAttention(_Attention[AttentionTilingData]):
    """Attention with an online softmax, so that the scores never exist whole.

    for each (query rows, part of the keys) of this core:   # short heads of a group are stacked
        for each block of bn keys that those rows can see:  # three blocks are under way at once
            cube:   scores = q @ k.T, bk of the head at a time
            vector: scale, mask, weights = exp(scores - the running peak)
            cube:   values = weights @ v
            vector: add them to the running output, and rescale it
        divide by the sum of the weights, and store
    with split keys, after a barrier: merge the parts in order, then divide and store
    """

    name = "attention.flash"
    priority = 58
    record = AttentionTilingData
    plan = staticmethod(plan_attention)

    def kernel(
        self, core: Core, r: AttentionTilingData, facts: AttentionFacts
    ) -> Iterator[Barrier]:
        yield from attention_kernel(core, r, facts, dense_places(r, facts))

    def expected_sizes(self, shapes: Shapes, facts: AttentionFacts) -> dict[str, int]:
        return attrs.asdict(dense_sizes(shapes, facts))


class VectorAttention(FlashAttention):
    """Attention on the vector cores alone, for dtypes that the chip's cube lacks.

    The loops are those of attention.flash, and the products are made as in matmul.vector.
    """

    name = "attention.vector"
    priority = 57
    uses_cube = False


class FusedAttention(_Attention[FusedAttentionTilingData]):
    """Attention on views, with a window, a mask or a bias, prologues and an epilogue.

    the loops of attention.flash, with any offsets and strides
        blocks of keys outside the window are skipped
        the bias and the mask are loaded for each block of scores
        the epilogue runs on the rows of the result, before they are stored
    """

    name = "attention.fused"
    priority = 56
    record = FusedAttentionTilingData
    takes_views = True
    plan = staticmethod(plan_fused)

    def kernel(
        self, core: Core, r: FusedAttentionTilingData, facts: AttentionFacts
    ) -> Iterator[Barrier]:
        yield from attention_kernel(core, r, facts, fused_places(r, facts))

    def layout(self, facts: AttentionFacts, tiling_key: int) -> Layout:
        return layout_of(self.record, accesses=sum(map(len, facts.uses)))

    def expected_sizes(self, shapes: Shapes, facts: AttentionFacts) -> dict[str, object]:
        accesses = [each for own in accesses_of(shapes, facts) for each in own]
        return attrs.asdict(fused_sizes(shapes, facts)) | {
            "offsets": [each.offset for each in accesses],
            "strides": [list(each.strides) for each in accesses],
        }


class FusedVectorAttention(FusedAttention):
    """attention.fused on the vector cores alone, for dtypes that the chip's cube lacks."""

    name = "attention.fused_vector"
    priority = 55
    uses_cube = False


def _fault(facts: AttentionFacts, sizes: Mapping[str, int]) -> str | None:
    return misfit(facts, least_blocks(facts, sizes))


STRATEGIES = (FlashAttention(), VectorAttention(), FusedAttention(), FusedVectorAttention())
