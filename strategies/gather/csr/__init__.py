"""A sparse matrix in compressed rows, times a dense one."""

from collections.abc import Iterator
from typing import Any

from tilecore.operators.irregular import CSR_MATMUL
from tilecore.plugin import Decline, Graph, Hardware, Plan, Shapes
from tilecore.strategies.agreement import SingleKernel
from tilecore.strategies.gather.csr.kernel import csr_kernel
from tilecore.strategies.gather.csr.planner import CsrMatmulData, csr_sizes, plan_csr
from tilecore.strategies.gather.invariants import csr_contradictions
from tilecore.strategies.gather.rows import RowSettings
from tilecore.strategies.gather.search import smaller_tiles
from tilecore.strategies.gather.sums import SumFacts, match_sums


class SparseRows(SingleKernel):
    """Equal shares of nonzeros and row ends, so empty and very long rows cost no balance.

    validate the offsets; clear the sums
    barrier
    search the offsets for where this core's share begins
    for tile of the path in this core's run:        # the last may be short
        find the row of each nonzero
        for strip of columns: load the dense rows; scale them; add each to its row's sums
    barrier
    add each core's share of its first row to that row, in order
    barrier
    load the sums; store
    """

    name = "gather.csr"
    priority = 30
    record = CsrMatmulData
    settings = RowSettings
    plan = staticmethod(plan_csr)
    kernel = staticmethod(csr_kernel)
    contradictions = staticmethod(csr_contradictions)

    def match(self, graph: Graph, hw: Hardware, config: RowSettings) -> SumFacts:
        facts = match_sums(graph, CSR_MATMUL, config.compute)
        if (dtype := facts.operands[2].dtype) not in ("int32", "int64"):
            raise Decline(f"offsets must be int32 or int64, not {dtype}")
        return facts

    def expected_sizes(self, shapes: Shapes, facts: SumFacts) -> dict[str, int]:
        return dict(zip(("rows", "nonzeros", "dense_rows", "inner"), csr_sizes(shapes, facts)))

    def resolved(self, plan: Plan, facts: SumFacts, config: Any) -> dict[str, int]:
        return {"tile_indices": plan.data.tile_indices, "tile_columns": plan.data.tile_columns}

    def describe(self, r: CsrMatmulData, facts: SumFacts) -> Iterator[str]:
        yield (
            f"{r.nonzeros} nonzeros and {r.rows} row ends make {r.tiles} tiles of "
            f"{r.tile_indices} steps, on {r.path_cores} cores"
        )
        yield f"dense rows of {r.inner} are taken in strips of {r.tile_columns}"
        yield f"workspace holds the {facts.sum_dtype} sums, and a carry for each core"

    def candidates(
        self, shapes: Shapes, facts: SumFacts, hw: Hardware, config: RowSettings
    ) -> Iterator[dict[str, Any]]:
        return smaller_tiles(self, shapes, facts, hw, config, "tile_indices", "tile_columns")
