"""A constant array whose values follow no rule. Its TilingData carries them to GM."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import attrs
import numpy as np

from tilecore.plugin import (
    Core,
    Decline,
    Graph,
    Grid,
    Hardware,
    Layout,
    Plan,
    Settings,
    Shapes,
    Strategy,
    c_field,
    ceil_div,
    layout_of,
    lookup,
    usable_cores,
)

TILE = 32  # values
WORD_BYTES = 4


@attrs.frozen
class FloatTableTilingData:
    count: int = c_field("int64", doc="values in the table")
    values: Sequence[float] = c_field("float32", "count")


@attrs.frozen
class IntTableTilingData:
    count: int = c_field("int64", doc="values in the table")
    values: Sequence[int] = c_field("int32", "count")


TableTilingData = FloatTableTilingData | IntTableTilingData


@attrs.frozen
class TableFacts:
    values: tuple[Any, ...]
    tensor: str
    dtype: str


def _cores(count: int, hw: Hardware, config: Settings) -> int:
    if TILE * hw.block_bytes > hw.usable_ub_bytes:
        raise Decline(f"a tile needs {TILE * hw.block_bytes} bytes of UB, not {hw.usable_ub_bytes}")
    return min(usable_cores(hw.vector_cores, config.max_cores), ceil_div(count, TILE))


def plan_floats(
    shapes: Shapes, facts: TableFacts, hw: Hardware, config: Settings
) -> Plan[TableTilingData]:
    record = FloatTableTilingData(count=len(facts.values), values=facts.values)
    return Plan(record, block_dim=_cores(record.count, hw, config))


def plan_integers(
    shapes: Shapes, facts: TableFacts, hw: Hardware, config: Settings
) -> Plan[TableTilingData]:
    record = IntTableTilingData(count=len(facts.values), values=facts.values)
    return Plan(record, block_dim=_cores(record.count, hw, config))


def table_kernel(core: Core, r: TableTilingData, facts: TableFacts) -> None:
    """Each value gets a 32-byte block of its own, since a fill must start on one."""
    lanes = core.block_bytes // WORD_BYTES
    values = core.alloc("values", "ub", (TILE, lanes), facts.dtype)
    for tile in Grid([r.count], [TILE]).tiles(core, core.blocks):
        for row in core.loop(0, tile.shape[0]):
            core.fill(values[row], lookup(r.values, tile.origin[0] + row))
        core.store(facts.tensor, tile.origin[0], values[: tile.shape[0], :1], (1, 1))


class Floats(Strategy[TableFacts, Settings, TableTilingData]):
    """Writes a constant array that its TilingData lists.

    for tile in this core's run:
        set each value in UB; store the tile
    """

    name = "table.floats"
    dtype = "float32"
    priority = 20
    record: ClassVar[type] = FloatTableTilingData
    plan = staticmethod(plan_floats)
    kernel = staticmethod(table_kernel)

    def match(self, graph: Graph, hw: Hardware, config: Settings) -> TableFacts:
        node = graph.outputs[0]
        if node.op.name != "table" or len(graph.outputs) > 1:
            raise Decline("it only writes a constant array", kind="unrelated")
        if node.dtype != self.dtype:
            raise Decline(f"the array is {node.dtype}", kind="unrelated")
        values = np.frombuffer(node.params["words"], node.dtype)
        return TableFacts(tuple(values.tolist()), graph.output_names[0], node.dtype)

    def layout(self, facts: TableFacts, tiling_key: int) -> Layout:
        return layout_of(self.record, count=len(facts.values))

    def expected_key(self, r: TableTilingData, facts: TableFacts) -> int:
        return 0

    def expected_sizes(self, shapes: Shapes, facts: TableFacts) -> Mapping[str, Any]:
        return {"count": len(facts.values)}

    def contradictions(self, plan: Plan[TableTilingData], facts: TableFacts) -> Iterator[str]:
        listed, own = (np.array(x.values, self.dtype) for x in (plan.data, facts))
        if not np.array_equal(listed, own, equal_nan=True):
            yield "its values are not those of the function's constant array"

    def describe(self, r: TableTilingData, facts: TableFacts) -> Iterator[str]:
        yield f"{r.count} constant values are written in tiles of {TILE}"


class Integers(Floats):
    """As `table.floats`, for an array of integers or of bool."""

    name = "table.integers"
    dtype = "int32"
    record = IntTableTilingData
    plan = staticmethod(plan_integers)


STRATEGIES = (Floats(), Integers())
