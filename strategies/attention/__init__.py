"""Flash attention, on the cube's block rules."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import attrs

from tilecore.operators.attention import ATTENTION
from tilecore.plugin import Decline, Graph, Hardware, KeyField, Plan, Shapes, Strategy, ceil_div
from tilecore.strategies.attention.budget import least_cut, misfit, units_of
from tilecore.strategies.attention.invariants import attention_contradictions
from tilecore.strategies.attention.kernel import attention_kernel
from tilecore.strategies.attention.planner import plan_attention, shortlist, sizes_of
from tilecore.strategies.attention.record import (
    AttentionFacts,
    AttentionSettings,
    AttentionTilingData,
)
from tilecore.strategies.attention.tasks import Tasks
from tilecore.strategies.cube import buffer_copies, check_pins, cores_of, rules_for
from tilecore.strategies.cube_rates import rates_of
from tilecore.strategies.matching import anchor_names

CANDIDATES = 8


class FlashAttention(Strategy):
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
    settings = AttentionSettings
    key = (KeyField("split_kv"),)
    uses_cube = True
    tabulated = True
    plan = staticmethod(plan_attention)
    kernel = staticmethod(attention_kernel)
    contradictions = staticmethod(attention_contradictions)

    def match(self, graph: Graph, hw: Hardware, config: AttentionSettings) -> AttentionFacts:
        node = graph.outputs[0]
        if not any(anchor.op is ATTENTION for anchor in graph.anchors):
            raise Decline(
                f"it serves flash_attention, and this graph has {anchor_names(graph)}",
                kind="unrelated",
            )
        if graph.nodes[len(graph.inputs) :] != graph.outputs or len(graph.outputs) > 1:
            raise Decline("it fuses no other operation with attention")
        q, k, v = node.operands

        def facts_with(copies: int) -> AttentionFacts:
            rules = rules_for(hw, self.uses_cube, q.dtype, q.dtype, "float32", copies=copies)
            return AttentionFacts(
                q=q.name,
                k=k.name,
                v=v.name,
                positions=tuple(map(graph.inputs.index, node.operands)),
                output=graph.output_names[0],
                dtype=node.dtype,
                rules=rules,
                rates=rates_of(hw, rules),
                block_bytes=hw.block_bytes,
                **node.params,
            )

        facts = facts_with(
            buffer_copies(config.use_double_buffer, lambda n: _fault(facts_with(n), {}))
        )
        units = units_of(facts.rules)
        check_pins({name: getattr(config, name) for name in units}, units, partial(_fault, facts))
        return facts

    def expected_key(self, r: AttentionTilingData, facts: AttentionFacts) -> int:
        return int(r.split_kv > 1)

    def expected_sizes(self, shapes: Shapes, facts: AttentionFacts) -> dict[str, int]:
        return attrs.asdict(sizes_of(shapes, facts))

    def resolved(self, plan: Plan, facts: AttentionFacts, config: Any) -> dict[str, Any]:
        chosen = {name: getattr(plan.data, name) for name in ("bm", "bn", "bk", "split_kv")}
        return chosen | {"use_double_buffer": facts.rules.copies > 1}

    def describe(self, r: AttentionTilingData, facts: AttentionFacts) -> Iterator[str]:
        tasks = Tasks(r, facts).count
        stacked = f" of each of {r.block_heads} heads" if r.block_heads > 1 else ""
        yield f"{tasks} tasks of {r.block_tokens} queries{stacked}, on {r.used_core_num} cores"
        skipping = ", less those that the causal mask hides" if facts.causal else ""
        yield f"each visits {ceil_div(r.kv_len, r.bn)} blocks of {r.bn} keys{skipping}"
        if r.split_kv > 1:
            yield f"the blocks are split into {r.split_kv} parts, merged in order"
        if r.bv < r.value_dim:
            yield f"a task has {r.bv} of the {r.value_dim} columns of v, so scores are recomputed"
        yield f"a vector core takes {r.ub_rows} rows at a time"

    def candidates(
        self, shapes: Shapes, facts: AttentionFacts, hw: Hardware, config: AttentionSettings
    ) -> Iterator[dict[str, Any]]:
        cores = cores_of(facts.rules, hw, config.max_cores)
        choices = shortlist(sizes_of(shapes, facts), facts, cores, config)
        for each in sorted(choices, key=lambda each: each.cycles)[:CANDIDATES]:
            yield {"bm": each.cut.bm, "bn": each.cut.bn, "split_kv": each.split}


class VectorAttention(FlashAttention):
    """Attention on the vector cores alone, for dtypes that the chip's cube lacks.

    The loops are those of attention.flash, and the products are made as in matmul.vector.
    """

    name = "attention.vector"
    priority = 57
    uses_cube = False


def _fault(facts: AttentionFacts, sizes: Mapping[str, int]) -> str | None:
    return misfit(facts, least_cut(facts.rules, sizes))


STRATEGIES = (FlashAttention(), VectorAttention())
