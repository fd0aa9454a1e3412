"""What holds for any sound record of the matmul family."""

from collections.abc import Iterator

from tilecore.plugin import Plan, ceil_div, product
from tilecore.strategies.agreement import (
    COPIES,
    at_least,
    broadcasting,
    equal,
    launched,
    multiples,
    within,
)
from tilecore.strategies.matmul.facts import MatmulFacts
from tilecore.strategies.matmul.plans import blocks_in_l1
from tilecore.strategies.matmul.pricing import longest_slice
from tilecore.strategies.matmul.record import (
    A_RESIDENT,
    B_RESIDENT,
    BATCH_AXES,
    MOST_SLICES,
    WIDEST_BAND,
    AnyRecord,
    FusedMatmulTilingData,
    MatmulTilingData,
)


def _of_blocks(r: AnyRecord, block_dim: int, facts: MatmulFacts) -> Iterator[str]:
    rules, unit_k = facts.rules, facts.rules.unit_k
    yield from launched(r, "usedCoreNum", block_dim, least=block_dim)
    yield from multiples(r, baseM=rules.unit_m, baseN=rules.unit_n, baseK=unit_k, l1K=unit_k)
    yield from within(r, baseK=(1, r.l1K), splitK=(1, MOST_SLICES), swizzle=(0, WIDEST_BAND))
    yield from within(r, iterateOrder=(0, 1), dbL0C=COPIES, resident=(0, 2))
    biased = int(facts.products[0].bias is not None)
    yield from within(r, isBias=(biased, biased + facts.bias_by_product))
    on_vectors = r.splitK > 1 or not facts.direct or (facts.relu and r.ubM != 0)
    yield from at_least(r, ubM=1, ubN=1) if on_vectors else equal(r, ubM=0, ubN=0)


def fused_contradictions(plan: Plan[FusedMatmulTilingData], facts: MatmulFacts) -> Iterator[str]:
    r, work = plan.data, facts.products[0]
    yield from _of_blocks(r, plan.block_dim, facts)
    yield from within(r, transA=(0, 1), transB=(0, 1))
    computes = work.a.piece + work.b.piece > 0
    yield from within(r, computeFirst=(0, int(computes)))
    if len(facts.products) > 1:
        yield from equal(r, splitK=1)
    if len(facts.products) > 1 or work.grouped or facts.rules.scaled:
        yield from equal(r, resident=0)
    kept = [(), r.strides[: work.b_start], r.strides[work.b_start : work.extras_start]]
    if any(any(steps[:BATCH_AXES]) for steps in kept[r.resident]):
        yield f"resident is {r.resident}, but strides gives that operand a batch"


def matmul_contradictions(plan: Plan[MatmulTilingData], facts: MatmulFacts) -> Iterator[str]:
    r, rules, unit_k = plan.data, facts.rules, facts.rules.unit_k
    yield from _of_blocks(r, plan.block_dim, facts)
    yield from at_least(r, M=0, N=0, Ka=0, batchDims=0)
    a_lines = ceil_div(r.M, r.baseM) if r.resident == A_RESIDENT else -1
    b_lines = ceil_div(r.N, r.baseN) if r.resident == B_RESIDENT else -1
    yield from equal(
        r,
        Kb=r.Ka,
        singleCoreM=min(r.baseM, r.M),
        singleCoreN=min(r.baseN, r.N),
        singleCoreK=longest_slice(r.Ka, r.l1K, r.splitK, unit_k),
        BatchNum=product(r.batchDims),
        depthA1=blocks_in_l1(a_lines, r.Ka, r.l1K, r.baseK, rules.copies),
        depthB1=blocks_in_l1(b_lines, r.Ka, r.l1K, r.baseK, rules.copies),
        stepKa=ceil_div(r.l1K, r.baseK),
        stepKb=ceil_div(r.l1K, r.baseK),
        dbL0A=rules.copies,
        dbL0B=rules.copies,
    )
    a, b, *extras = r.inputDims
    yield from broadcasting("inputDims", [a], [*r.batchDims, r.M, 1])
    yield from broadcasting("inputDims", [b], [*r.batchDims, 1, r.N])
    yield from broadcasting("inputDims", extras, [*r.batchDims, r.M, r.N])
    if r.resident and (batch := product(r.inputDims[r.resident - 1][:BATCH_AXES])) > 1:
        yield f"resident is {r.resident}, but inputDims gives that operand a batch of {batch}"
