"""`np.take`, and the elementwise work that follows it."""

from collections.abc import Iterator
from typing import Any

from tilecore.plugin import TAKE, Graph, Hardware, Plan, Shapes, itemsize
from tilecore.strategies.agreement import SingleKernel
from tilecore.strategies.fusion import input_positions, work_after
from tilecore.strategies.gather.invariants import resident_contradictions, rows_contradictions
from tilecore.strategies.gather.lookup.kernel import resident_kernel, rows_kernel
from tilecore.strategies.gather.lookup.planner import (
    GatherResidentData,
    GatherRowsData,
    LookupFacts,
    ResidentSettings,
    lookup_sizes,
    plan_resident,
    plan_rows,
)
from tilecore.strategies.gather.rows import IndexedSettings, RowSettings
from tilecore.strategies.gather.search import smaller_tiles
from tilecore.strategies.matching import only_anchor


class Lookup(SingleKernel):
    def match(self, graph: Graph, hw: Hardware, config: IndexedSettings) -> LookupFacts:
        anchor = only_anchor(graph, TAKE)
        table, indices = anchor.operands
        return LookupFacts(
            table=table.name,
            indices=indices.name,
            index_dtype=indices.dtype,
            positions=input_positions(graph, anchor),
            start=anchor.params["start"],
            stop=anchor.params["stop"],
            element_bytes=itemsize(table.dtype),
            index_bytes=itemsize(indices.dtype),
            after=work_after(graph, anchor, anchor.dtype, config.compute),
        )

    def expected_sizes(self, shapes: Shapes, facts: LookupFacts) -> dict[str, int]:
        return dict(zip(("outer", "rows", "inner", "count"), lookup_sizes(shapes, facts)))


class RowTransfers(Lookup):
    """One transfer for each index, from a table of any size.

    for table, block of indices, strip of columns in this core's run:   # last ones may be short
        load the indices; load the strip of each one's row; store
    """

    name = "gather.rows"
    priority = 30
    record = GatherRowsData
    settings = RowSettings
    plan = staticmethod(plan_rows)
    kernel = staticmethod(rows_kernel)
    contradictions = staticmethod(rows_contradictions)

    def resolved(self, plan: Plan, facts: LookupFacts, config: Any) -> dict[str, int]:
        return {"tile_indices": plan.data.tile_indices, "tile_columns": plan.data.tile_columns}

    def describe(self, r: GatherRowsData, facts: LookupFacts) -> Iterator[str]:
        yield f"{r.count} indices pick from a table of {[r.outer, r.rows, r.inner]}, along axis 1"
        yield f"{r.tiles} tiles of {r.tile_indices} indices by {r.tile_columns} columns"

    def candidates(
        self, shapes: Shapes, facts: LookupFacts, hw: Hardware, config: RowSettings
    ) -> Iterator[dict[str, Any]]:
        return smaller_tiles(self, shapes, facts, hw, config, "tile_indices", "tile_columns")


class ResidentTable(Lookup):
    """Tables that stay in UB while the indices stream past.

    for group of tables, part of the indices in this core's run:
        load the tables
        for block of indices in the part:       # the last may be short
            load the indices; pick the rows within UB; store
    """

    name = "gather.resident"
    priority = 31
    record = GatherResidentData
    settings = ResidentSettings
    plan = staticmethod(plan_resident)
    kernel = staticmethod(resident_kernel)
    contradictions = staticmethod(resident_contradictions)

    def resolved(self, plan: Plan, facts: LookupFacts, config: Any) -> dict[str, int]:
        return {"tile_indices": plan.data.tile_indices, "tile_tables": plan.data.tile_tables}

    def describe(self, r: GatherResidentData, facts: LookupFacts) -> Iterator[str]:
        yield f"{r.count} indices pick from a table of {[r.outer, r.rows, r.inner]}, along axis 1"
        yield f"UB holds {[r.tile_tables, r.rows, r.inner]} of it, on {r.index_parts} cores at once"
        yield f"{r.tiles} tiles of {r.tile_indices} indices"

    def candidates(
        self, shapes: Shapes, facts: LookupFacts, hw: Hardware, config: ResidentSettings
    ) -> Iterator[dict[str, Any]]:
        yield {"always": True}
        yield from smaller_tiles(self, shapes, facts, hw, config, "tile_indices", "tile_tables")
