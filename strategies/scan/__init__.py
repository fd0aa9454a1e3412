"""Running sums, products and extremes along one axis."""

from collections.abc import Iterator, Mapping
from typing import Any

import attrs

from tilecore.plugin import (
    SCANS,
    Graph,
    Hardware,
    Plan,
    Shapes,
    fuse,
    itemsize,
    neutral,
    on_chip,
    staging_bytes,
)
from tilecore.strategies.agreement import at_least
from tilecore.strategies.lines import OUTER, AlongLines, lines_of, strips_of
from tilecore.strategies.matching import only_anchor
from tilecore.strategies.scan.kernel import scan_kernel
from tilecore.strategies.scan.planner import (
    ScanFacts,
    ScanSettings,
    ScanTilingData,
    plan_scan,
)


class Carry(AlongLines[ScanFacts, ScanSettings, ScanTilingData]):
    """Tile after tile along the axis, with a carry from each to the next.

    if cores share a strip: reduce this core's part; barrier; add in the earlier totals
    for strip in this core's share:
        for tile along the axis:
            make the terms; scan in log2(length) rounds; take in the carry; make the outputs
    """

    name = "scan.carry"
    priority = 22
    record = ScanTilingData
    settings = ScanSettings
    plan = staticmethod(plan_scan)
    kernel = staticmethod(scan_kernel)

    def match(self, graph: Graph, hw: Hardware, config: ScanSettings) -> ScanFacts:
        node = only_anchor(graph, *SCANS.values())
        combine = next(ufunc for ufunc, op in SCANS.items() if op is node.op)
        dtype, compute = on_chip(node.dtype, "float32"), config.compute
        size = itemsize(dtype)
        terms = {node.operands[0]: dtype}
        before = fuse(graph, hw, compute, results=terms, name="before", expand=False)
        before = before.with_buffer("spare", size).with_buffer("carry", size)
        after = fuse(graph, hw, compute, held={node: dtype}, name="after", expand=False)
        return ScanFacts(
            node.params["axis"] - node.rank,
            before.with_scratch(hw, combine, staged=True),
            after.with_scratch(hw, staged=True),
            staging_bytes(hw),
            node,
            combine,
            neutral(combine, dtype),
            dtype,
            size,
        )

    def expected_sizes(self, shapes: Shapes, facts: ScanFacts) -> Mapping[str, Any]:
        return attrs.asdict(lines_of(shapes, facts, 0, False))

    def contradictions(self, plan: Plan[ScanTilingData], facts: ScanFacts) -> Iterator[str]:
        r = plan.data
        yield from at_least(r, shape=0, tile=1, parts=1)
        strips = strips_of(r.shape, r.tile[0], r.tile[2]).count
        if r.parts > 1 and plan.block_dim != strips * r.parts:
            yield f"block_dim is {plan.block_dim}, but {strips} strips take {r.parts} cores each"

    def describe(self, r: ScanTilingData, facts: ScanFacts) -> Iterator[str]:
        yield f"{list(r.shape[OUTER:])} is scanned along its middle, in tiles of {list(r.tile)}"
        if r.parts > 1:
            yield f"{r.parts} cores share each strip, and exchange their totals at a barrier"


STRATEGIES = (Carry(),)
