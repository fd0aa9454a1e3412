"""What holds for any sound record of the attention family."""

from collections.abc import Iterator

from tilecore.operators.attention import scale_of
from tilecore.plugin import float32
from tilecore.strategies.agreement import at_least, equal, launched, multiples, within
from tilecore.strategies.attention.budget import units_of
from tilecore.strategies.attention.facts import AttentionFacts
from tilecore.strategies.attention.planner import stacking
from tilecore.strategies.attention.record import (
    MOST_PARTS,
    AttentionTilingData,
)


def attention_contradictions(
    r: AttentionTilingData, block_dim: int, facts: AttentionFacts
) -> Iterator[str]:
    rules = facts.rules
    yield from launched(r, "used_core_num", block_dim, least=block_dim)
    yield from at_least(r, batch=0, kv_heads=0, group=0, q_len=0, kv_len=0, head_dim=1, value_dim=0)
    yield from multiples(r, **units_of(rules), bv=facts.unit_v, l1_k=rules.unit_k)
    yield from within(r, split_kv=(1, MOST_PARTS), ub_rows=(1, r.bm), bk=(1, r.l1_k))
    heads, tokens = stacking(r, r.bm)
    scale = float32(scale_of(facts.scale, r.head_dim))
    yield from equal(r, block_heads=heads, block_tokens=tokens, scale=scale)
