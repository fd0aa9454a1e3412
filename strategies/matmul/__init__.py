"""A matrix product, and any elementwise work that follows it."""

from collections.abc import Iterator
from typing import Any

from tilecore.plugin import (
    Graph,
    Hardware,
    KeyField,
    Layout,
    Plan,
    Shapes,
    Stage,
    Strategy,
    ceil_div,
    layout_of,
)
from tilecore.strategies.matmul.candidates import candidates
from tilecore.strategies.matmul.facts import MatmulFacts, match_matmul
from tilecore.strategies.matmul.invariants import matmul_contradictions
from tilecore.strategies.matmul.kernel import matmul_kernel
from tilecore.strategies.matmul.planner import plan_matmul
from tilecore.strategies.matmul.record import RESIDENTS, MatmulSettings, MatmulTilingData, key_for
from tilecore.strategies.matmul.sizes import sizes_of


class CubeMatmul(Strategy):
    """epilogue(a @ b), in tiles that pass through L1 and L0.

    for each (tile, slice of K) of this core:       # dealt in turn, band by band of the grid
        start the sums in L0C, from the bias if this is the first slice
        for each bk of the slice:
            load A's and B's blocks into L1         # but for one that is resident
            for each bk0 of them:                   # the last may be short
                copy to L0A and L0B, and multiply
        store the sums, or hand them to the vector cores for the epilogue
    with split-K, after a barrier: add the slices in order, then the epilogue
    """

    name = "matmul.cube"
    priority = 60
    record = MatmulTilingData
    settings = MatmulSettings
    key = (KeyField("split_k"), KeyField("resident", (0, 1, 2), bits=2))
    uses_cube = True
    plan = staticmethod(plan_matmul)
    kernel = staticmethod(matmul_kernel)
    contradictions = staticmethod(matmul_contradictions)

    def match(self, graph: Graph, hw: Hardware, config: MatmulSettings) -> MatmulFacts:
        return match_matmul(graph, hw, config, self.uses_cube)

    def layout(self, facts: MatmulFacts, tiling_key: int) -> Layout:
        return layout_of(self.record, inputs=2 + len(facts.extras))

    def expected_key(self, r: MatmulTilingData, facts: MatmulFacts) -> int:
        return key_for(r.splitK, r.resident)

    def expected_sizes(self, shapes: Shapes, facts: MatmulFacts) -> dict[str, int]:
        sizes = sizes_of(shapes, facts)
        return {"N": sizes.n, "Ka": sizes.k}  # M may have a batch folded into it, or not

    def resolved(self, plan: Plan, facts: MatmulFacts, config: Any) -> dict[str, Any]:
        r = plan.data
        return {
            "bm": r.baseM,
            "bn": r.baseN,
            "bk": r.l1K,
            "bk0": r.baseK,
            "split_k": r.splitK,
            "use_double_buffer": facts.rules.copies > 1,
            "swizzle": r.swizzle,
            "resident": RESIDENTS[r.resident] if 0 <= r.resident < len(RESIDENTS) else None,
        }

    def stages(self, shapes: Shapes, r: MatmulTilingData, facts: Any) -> Iterator[Stage]:
        yield "as a batch of products", [[r.BatchNum, r.M, r.Ka], [r.BatchNum, r.Kb, r.N]]

    def describe(self, r: MatmulTilingData, facts: MatmulFacts) -> Iterator[str]:
        down, across = ceil_div(r.M, r.baseM), ceil_div(r.N, r.baseN)
        items = r.BatchNum * down * across * r.splitK
        what = "the product" if r.BatchNum == 1 else f"each of {r.BatchNum} products"
        yield f"{what} of {[r.M, r.N]} is cut into {down} x {across} tiles of {[r.baseM, r.baseN]}"
        yield f"K = {r.Ka} is loaded {r.l1K} at a time, and multiplied {r.baseK} at a time"
        if r.splitK > 1:
            yield f"it is split into {r.splitK} slices of at most {r.singleCoreK}, added in order"
        waves = ceil_div(items, r.usedCoreNum)
        yield f"{items} work items on {r.usedCoreNum} cores, at most {waves} a core"
        if r.resident:
            yield f"operand {RESIDENTS[r.resident]} stays in L1"
        if r.ubM:
            yield f"the vector cores finish the sums in pieces of [{r.ubM}, {r.ubN}]"

    def candidates(
        self, shapes: Shapes, facts: MatmulFacts, hw: Hardware, config: MatmulSettings
    ) -> Iterator[dict[str, Any]]:
        return candidates(sizes_of(shapes, facts), facts, hw, config)


class VectorMatmul(CubeMatmul):
    """epilogue(a @ b) on the vector cores, for dtypes that the chip's cube lacks.

    The loops are those of matmul.cube. Parts of UB stand in for L1 and L0, and a product of blocks
    is a broadcast multiplication and a sum.
    """

    name = "matmul.vector"
    priority = 59
    uses_cube = False


STRATEGIES = (CubeMatmul(), VectorMatmul())
