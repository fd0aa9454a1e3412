"""The strategy, which joins the planner and the kernel to the graphs that they serve."""

from tilecore.plugin import Decline, Strategy, ceil_div, itemsize, product

from .kernel import scan_kernel
from .operators import CUMSUM
from .planner import SUM_BYTES, ScanFacts, ScanSettings, ScanTiling, plan_scan


class Scan(Strategy):
    """Running sums, tile by tile, with a carry from each tile to the next.

    if a strip is shared: add up this core's part, wait for all cores, and add the earlier totals
    for strip in this core's share:
        for tile along the axis:
            load; scan in log2(length) rounds; add the carry; store
    """

    name = "scan"
    record = ScanTiling
    settings = ScanSettings
    plan = staticmethod(plan_scan)
    kernel = staticmethod(scan_kernel)

    def match(self, graph, hw, config):
        node = graph.outputs[0]
        if len(graph.outputs) > 1 or node.op is not CUMSUM or node.operands != graph.inputs:
            raise Decline("it serves a graph that is one cumsum of its one input")
        size = itemsize(node.dtype)
        if size > SUM_BYTES:
            raise Decline(f"it sums in {SUM_BYTES} bytes, and {node.dtype} has {size}")
        source, target = graph.inputs[0].name, graph.output_names[0]
        lanes = hw.block_bytes // size
        return ScanFacts(source, target, node.dtype, size, node.params["axis"], lanes)

    def expected_key(self, r, facts):
        return 0

    def contradictions(self, plan, facts):
        r = plan.data
        for name in ("tile_outer", "tile_length", "tile_inner", "parts"):
            if getattr(r, name) < 1:
                yield f"{name} is {getattr(r, name)}, but must be at least 1"
        strips = ceil_div(r.outer, r.tile_outer) * ceil_div(r.inner, r.tile_inner)
        if r.parts > 1 and plan.block_dim != strips * r.parts:
            yield f"block_dim is {plan.block_dim}, but {strips} strips take {r.parts} cores each"

    def expected_sizes(self, shapes, facts):
        shape, axis = shapes.inputs[0], facts.axis
        outer, inner = product(shape[:axis]), product(shape[axis + 1 :])
        return {"outer": outer, "length": shape[axis], "inner": inner}

    def describe(self, r, facts):
        tile = [r.tile_outer, r.tile_length, r.tile_inner]
        yield f"{[r.outer, r.length, r.inner]} is scanned along its middle, in tiles of {tile}"
        if r.parts > 1:
            yield f"{r.parts} cores share each strip, and exchange their totals at a barrier"
