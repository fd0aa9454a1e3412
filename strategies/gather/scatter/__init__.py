"""Adding rows to the places that indices name."""

from collections.abc import Iterator
from typing import Any

from tilecore.operators.irregular import SCATTER_ADD
from tilecore.plugin import Graph, Hardware, Plan, Shapes, usable_cores
from tilecore.strategies.agreement import SingleKernel
from tilecore.strategies.gather.invariants import scatter_contradictions
from tilecore.strategies.gather.scatter.kernel import scatter_kernel
from tilecore.strategies.gather.scatter.planner import (
    ScatterAddData,
    ScatterSettings,
    adds_in_place,
    plan_scatter,
    scatter_sizes,
)
from tilecore.strategies.gather.search import smaller_tiles
from tilecore.strategies.gather.sums import SumFacts, match_sums
from tilecore.strategies.pieces import halves


class ScatterAdd(SingleKernel):
    """Scatter-add in which no two cores share a sum, so any core order gives the same bits.

    copy the base into the sums of part 0; clear those of the other parts
    barrier
    for part of the indices, strip of columns in this core's run:
        for block of indices in the part:       # the last may be short
            load the indices and their updates; add each row to the part's sums, in order
    barrier
    add up the parts in order; store            # unless part 0's sums are the output itself
    """

    name = "gather.scatter"
    priority = 30
    record = ScatterAddData
    settings = ScatterSettings
    plan = staticmethod(plan_scatter)
    kernel = staticmethod(scatter_kernel)
    contradictions = staticmethod(scatter_contradictions)

    def match(self, graph: Graph, hw: Hardware, config: ScatterSettings) -> SumFacts:
        return match_sums(graph, SCATTER_ADD, config.compute)

    def expected_sizes(self, shapes: Shapes, facts: SumFacts) -> dict[str, int]:
        return dict(zip(("rows", "inner", "count"), scatter_sizes(shapes, facts)))

    def resolved(self, plan: Plan, facts: SumFacts, config: Any) -> dict[str, int]:
        keys = ("index_parts", "tile_indices", "tile_columns")
        return {key: getattr(plan.data, key) for key in keys}

    def describe(self, r: ScatterAddData, facts: SumFacts) -> Iterator[str]:
        yield f"{r.count} rows of {r.inner} are added to {r.rows}, in {r.jobs} jobs"
        yield f"a job is a strip of {r.tile_columns} columns, {r.tile_indices} indices at a time"
        if adds_in_place(r.index_parts, facts):
            yield "the sums are formed in the output"
        else:
            yield f"workspace holds {facts.sum_dtype} sums for each of {r.index_parts} index parts"

    def candidates(
        self, shapes: Shapes, facts: SumFacts, hw: Hardware, config: ScatterSettings
    ) -> Iterator[dict[str, Any]]:
        cores = usable_cores(hw.vector_cores, config.max_cores)
        for parts in dict.fromkeys([1, *reversed(halves(cores, 5)), cores]):
            yield {"index_parts": parts}
        yield from smaller_tiles(self, shapes, facts, hw, config, "tile_indices", "tile_columns")
