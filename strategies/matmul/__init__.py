"""Matrix products, with the elementwise work before and after them."""

from collections.abc import Iterator, Sequence
from types import MappingProxyType
from typing import TypeVar

from tilecore.plugin import (
    Barrier,
    Core,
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
    product,
)
from tilecore.strategies.matmul.candidates import Change, candidates
from tilecore.strategies.matmul.facts import MatmulFacts, match_matmul
from tilecore.strategies.matmul.invariants import fused_contradictions, matmul_contradictions
from tilecore.strategies.matmul.kernel import matmul_kernel
from tilecore.strategies.matmul.plans import (
    dense_sizes,
    fused_sizes,
    plan_fused,
    plan_low_bit,
    plan_matmul,
)
from tilecore.strategies.matmul.record import (
    RESIDENTS,
    AnyRecord,
    FusedMatmulTilingData,
    MatmulSettings,
    MatmulTilingData,
    key_for,
)
from tilecore.strategies.matmul.sizes import (
    G,
    K,
    M,
    N,
    dense_dims,
    dense_placement,
    inner_size,
    placement,
    placements_in,
)

R = TypeVar("R", MatmulTilingData, FusedMatmulTilingData)


class _Matmul(Strategy[MatmulFacts, MatmulSettings, R]):
    priority = 60
    settings = MatmulSettings
    key = (KeyField("split_k"), KeyField("resident", (0, 1, 2), bits=2))
    uses_cube = True
    is_low_bit = False
    generated_settings = MappingProxyType({"split_k": 1})  # vector cores would add the slices

    def match(self, graph: Graph, hw: Hardware, config: MatmulSettings) -> MatmulFacts:
        return match_matmul(graph, hw, config, self.uses_cube, self.takes_views, self.is_low_bit)

    def expected_key(self, r: R, facts: MatmulFacts) -> int:
        return key_for(r.splitK, r.resident)

    def resolved(
        self, plan: Plan[R], facts: MatmulFacts, config: MatmulSettings
    ) -> dict[str, int | str | None]:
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


class CubeMatmul(_Matmul[MatmulTilingData]):
    """epilogue(a @ b), in tiles that pass through L1 and L0.

    for each (tile, slice of K) of this core:       # given out in turn, band by band of the grid
        start the sums in L0C, from the bias if this is the first slice
        for each bk of the slice:
            load A's and B's blocks into L1         # but for one that is resident
            for each bk0 of them:                   # the last may be short
                copy to L0A and L0B, and multiply
        store the sums, or hand them to the vector cores for the epilogue
    with split-K, after a barrier: add the slices in order, then the epilogue
    """

    name = "matmul.cube"
    record = MatmulTilingData
    plan = staticmethod(plan_matmul)
    contradictions = staticmethod(matmul_contradictions)

    def kernel(self, core: Core, r: MatmulTilingData, facts: MatmulFacts) -> Iterator[Barrier]:
        transposed = facts.a_transposed, facts.b_transposed
        yield from matmul_kernel(core, r, facts, [dense_placement(r, facts)], transposed)

    def layout(self, facts: MatmulFacts, tiling_key: int) -> Layout:
        return layout_of(self.record, inputs=facts.products[0].extras_stop)

    def expected_sizes(self, shapes: Shapes, facts: MatmulFacts) -> dict[str, int]:
        # M may have a batch folded into it, or not.
        return {"N": dense_dims(shapes, facts)[0][N], "Ka": inner_size(shapes, facts)}

    def stages(self, shapes: Shapes, r: MatmulTilingData, facts: MatmulFacts) -> Iterator[Stage]:
        yield "as a batch of products", [[r.BatchNum, r.M, r.Ka], [r.BatchNum, r.Kb, r.N]]

    def describe(self, r: MatmulTilingData, facts: MatmulFacts) -> Iterator[str]:
        return _described(r, [dense_placement(r, facts).dims])

    def candidates(
        self, shapes: Shapes, facts: MatmulFacts, hw: Hardware, config: MatmulSettings
    ) -> Iterator[Change]:
        sizes = dense_sizes(shapes, dense_dims(shapes, facts), facts, hw)
        return candidates(sizes, facts, hw, config)


class VectorMatmul(CubeMatmul):
    """epilogue(a @ b) on the vector cores, for dtypes that the chip's cube lacks.

    The loops are those of matmul.cube. Parts of UB stand in for L1 and L0, and a product of blocks
    is a broadcast multiplication and a sum.
    """

    name = "matmul.vector"
    priority = 59
    uses_cube = False


class FusedMatmul(_Matmul[FusedMatmulTilingData]):
    """epilogue(prologue(a) @ prologue(b)) on views, for one product or a group of them.

    for each product:                               # the cores go on taking turns
        the loops of matmul.cube, with any offsets and strides
        a block with a prologue is computed in pieces by the vector cores, and passed to L1
    where tiles would repeat much of that, the prologues fill workspace first, before a barrier
    """

    name = "matmul.fused"
    record = FusedMatmulTilingData
    takes_views = True
    plan = staticmethod(plan_fused)
    contradictions = staticmethod(fused_contradictions)

    def kernel(self, core: Core, r: FusedMatmulTilingData, facts: MatmulFacts) -> Iterator[Barrier]:
        transposed = r.transA == 1, r.transB == 1
        yield from matmul_kernel(
            core, r, facts, placements_in(r, facts), transposed, r.computeFirst == 1
        )

    def layout(self, facts: MatmulFacts, tiling_key: int) -> Layout:
        accesses = sum(len(work.inputs) + len(work.outputs) for work in facts.products)
        return layout_of(self.record, products=len(facts.products), accesses=accesses)

    def expected_sizes(self, shapes: Shapes, facts: MatmulFacts) -> dict[str, object]:
        places = [placement(shapes, work) for work in facts.products]
        return {
            "dims": [place.dims for place in places],
            "offsets": [offset for place in places for offset in place.offsets],
            "strides": [steps for place in places for steps in place.strides],
        }

    def describe(self, r: FusedMatmulTilingData, facts: MatmulFacts) -> Iterator[str]:
        yield from _described(r, r.dims)
        for name, operand in (("a", facts.products[0].a), ("b", facts.products[0].b)):
            if operand.piece:
                when = "first, into workspace" if r.computeFirst else "on its way to L1"
                yield f"the vector cores compute operand {name} as {operand.dtype}, {when}"

    def candidates(
        self, shapes: Shapes, facts: MatmulFacts, hw: Hardware, config: MatmulSettings
    ) -> Iterator[Change]:
        places = [placement(shapes, work) for work in facts.products]
        sizes = fused_sizes(places[0], [place.dims for place in places], facts, hw)
        return candidates(sizes, facts, hw, config)


class FusedVectorMatmul(FusedMatmul):
    """matmul.fused on the vector cores, for dtypes that the chip's cube lacks."""

    name = "matmul.fused_vector"
    priority = 58
    uses_cube = False


class LowBitMatmul(FusedMatmul):
    """Products of int4, or of fp8 or fp4 with block scales, in the cube's own modes for them.

    the loops of matmul.fused, with two 4-bit elements in each byte of L1 and L0
        block scales are loaded into L1 beside their operand, and go to L0 with it
    """

    name = "matmul.low_bit"
    priority = 61
    is_low_bit = True
    plan = staticmethod(plan_low_bit)


def _described(r: AnyRecord, products: Sequence[Sequence[int]]) -> Iterator[str]:
    items = 0
    for dims in products:
        batch, down, across = (
            product(dims[:M]),
            ceil_div(dims[M], r.baseM),
            ceil_div(dims[N], r.baseN),
        )
        items += batch * down * across * r.splitK
        what = "the product" if batch == 1 else f"each of {batch} products"
        tiles = f"{down} x {across} tiles of {[r.baseM, r.baseN]}"
        yield f"{what} of {list(dims[M:G])} is cut into {tiles}"
    k = max(dims[G] * dims[K] for dims in products)
    yield f"K = {k} is loaded {r.l1K} at a time, and multiplied {r.baseK} at a time"
    if r.splitK > 1:
        most = f" of at most {r.singleCoreK}" if isinstance(r, MatmulTilingData) else ""
        yield f"it is split into {r.splitK} slices{most}, added in order"
    waves = ceil_div(items, r.usedCoreNum)
    yield f"{items} work items on {r.usedCoreNum} cores, at most {waves} per core"
    if r.resident:
        yield f"operand {RESIDENTS[r.resident]} stays in L1"
    if r.ubM:
        yield f"the vector cores finish the sums in pieces of [{r.ubM}, {r.ubN}]"


STRATEGIES = (LowBitMatmul(), CubeMatmul(), VectorMatmul(), FusedMatmul(), FusedVectorMatmul())
