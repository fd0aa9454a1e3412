"""The strategy. Tensors are seen as [outer, length, inner] around the axis of the sum.

A strip is all the tiles along that axis, at one place of `outer` and `inner`.
"""

import attrs
import numpy as np

from tilecore import plugin as tp
from tilecore.plugin import Decline, Plan, Tile, align_up, c_field, ceil_div, product

from .operators import CUMSUM

SUM_BYTES = 4  # sums are float32 or int32
COPIES = 2  # of each buffer that is loaded or stored
WIDEST_TILE = 256  # elements of `inner`: enough for a good transfer, and leaves room for `length`
SHORTEST_PART = 4096  # elements that are worth a core of their own


@attrs.frozen
class ScanTiling:
    outer: int = c_field("int64", doc="elements before the axis")
    length: int = c_field("int64", doc="elements along the axis")
    inner: int = c_field("int64", doc="elements after the axis")
    tile_outer: int = c_field("int32", doc="a tile's extent in `outer`")
    tile_length: int = c_field("int32", doc="a tile's extent along the axis")
    tile_inner: int = c_field("int32", doc="a tile's extent in `inner`")
    parts: int = c_field("int32", doc="cores that share the length of one strip")


@attrs.frozen
class ScanSettings(tp.Settings):
    split: bool = tp.setting(True, "whether idle cores may share the length of a strip")


@attrs.frozen
class ScanFacts:
    node: tp.Node
    axis: int
    before: tp.FusedRegion  # makes the terms, and holds the scan's own three buffers
    after: tp.FusedRegion  # makes the outputs from the sums


def plan_scan(shapes, facts, hw, config):
    shape = shapes.outputs[0]
    for other in shapes.inputs + shapes.outputs:
        if other != shape:
            raise Decline(f"it does not broadcast {product(other)} elements to {product(shape)}")
    outer, length = product(shape[: facts.axis]), shape[facts.axis]
    inner = product(shape[facts.axis + 1 :])
    lanes = max(facts.before.lanes(hw), facts.after.lanes(hw))
    room = tp.align_down(facts.before.capacity(hw, COPIES, beside=facts.after), lanes)
    if room == 0:
        raise Decline(f"a tile of {lanes} elements does not fit {hw.usable_ub_bytes} bytes of UB")
    cores = tp.usable_cores(hw.vector_cores, config.max_cores)

    tile_inner, tile_length = 1, min(align_up(max(length, 1), lanes), room)
    if inner > 1:
        tile_inner = min(align_up(min(inner, WIDEST_TILE), lanes), room)
        tile_length = min(max(length, 1), room // tile_inner)
    tile_outer = max(1, min(room // (tile_length * tile_inner), outer // cores))
    strips, parts = tp.tile_count([outer, inner], [tile_outer, tile_inner]), 1
    if config.split and strips > 0:
        worthwhile = tile_outer * length * tile_inner // SHORTEST_PART
        parts = max(1, min(cores // strips, ceil_div(length, tile_length), worthwhile))
    record = ScanTiling(
        outer=outer,
        length=length,
        inner=inner,
        tile_outer=tile_outer,
        tile_length=tile_length,
        tile_inner=tile_inner,
        parts=parts,
    )
    if parts == 1:
        return Plan(record, block_dim=max(1, min(cores, strips)))
    totals = strips * parts * tile_outer * tile_inner
    return Plan(record, strips * parts, workspace_bytes=totals * SUM_BYTES, schedule_mode=1)


def scan_kernel(core, r, facts):
    room, dtype = (r.tile_outer, r.tile_length, r.tile_inner), tp.widened(facts.node.dtype)
    strips = tp.Grid([r.outer, r.inner], [r.tile_outer, r.tile_inner])
    along = tp.Grid([r.length], [r.tile_length])
    *buffers, spare, carry, total = facts.before.allocate(core, product(room), COPIES)
    carry, total = (each.carve((r.tile_outer, 1, r.tile_inner), dtype) for each in (carry, total))
    strides = [(r.length * r.inner, r.inner, 1)] * (1 + len(facts.after.stores))
    before = tp.FusedTiles(core, facts.before, buffers, strides)
    buffers = facts.after.allocate(core, product(room), COPIES)
    after = tp.FusedTiles(core, facts.after, buffers, strides, strides)

    def terms(strip, first, stop):
        """Each tile of a strip, with its terms in UB."""
        (o, i), (rows, columns) = strip
        for number in core.loop(first, stop):
            (n,), (length,) = along.tile(number)
            tile = Tile((o, n, i), (rows, length, columns))
            yield tile, before.run(tile, room=room)[0]

    def scan(strip, first, stop):
        for tile, sums in terms(strip, first, stop):
            other, length, shift = spare.carve(room, dtype), tile.shape[1], 1
            while shift < length:  # each round doubles the run that an element has summed
                core.copy(other[:, :shift], sums[:, :shift])
                core.map(np.add, other[:, shift:], sums[:, shift:], sums[:, : room[1] - shift])
                sums, other, shift = other, sums, 2 * shift
            core.map(np.add, sums, sums, carry)
            core.copy(carry, sums[:, length - 1 : length])
            after.run(tile, {facts.node: sums}, room=room)

    if r.parts == 1:
        for strip in strips.tiles(core, core.blocks):
            core.fill(carry, 0)
            scan(strip, 0, along.count)
        return
    strip, part = strips.tile(core.index // r.parts), core.index % r.parts
    first, stop = tp.share(along.count, r.parts, part)
    totals = core.workspace("totals", core.blocks * carry.size, dtype)
    used = (slice(strip.shape[0]), slice(None), slice(strip.shape[1]))
    core.fill(carry, 0)
    for tile, values in terms(strip, first, stop):
        core.fold(np.add, total[used], values[used][:, : tile.shape[1]], axis=1)
        core.map(np.add, carry[used], carry[used], total[used])
    core.store(totals, core.index * carry.size, carry)
    yield core.barrier()
    core.fill(carry, 0)
    for earlier in core.loop(core.index - part, core.index):
        core.load(total, totals, earlier * carry.size)
        core.map(np.add, carry, carry, total)
    scan(strip, first, stop)


class Scan(tp.Strategy[ScanFacts, ScanSettings, ScanTiling]):
    """Running sums, tile by tile, with a carry from each tile to the next.

    if a strip is shared: add up this core's part, wait for all cores, and add the earlier totals
    for strip in this core's share:
        for tile along the axis:
            make the terms; scan in log2(length) rounds; add the carry; make the outputs
    """

    name = "scan"
    record = ScanTiling
    settings = ScanSettings
    plan = staticmethod(plan_scan)
    kernel = staticmethod(scan_kernel)

    def match(self, graph, hw, config):
        if [node.op for node in graph.anchors] != [CUMSUM] or len(graph.inputs) > 1:
            raise Decline("it supports one cumsum in a function of one input", kind="unrelated")
        (node,), dtype = graph.anchors, tp.widened(graph.anchors[0].dtype)
        if tp.itemsize(dtype) != SUM_BYTES or node.rank != graph.inputs[0].rank:
            raise Decline(f"it sums in {SUM_BYTES} bytes at the input's rank, and cannot do {node}")
        before = tp.fuse(graph, hw, results={node.operands[0]: dtype}, name="before", expand=False)
        for name in ("spare", "carry", "total"):
            before = before.with_buffer(name, SUM_BYTES)
        after = tp.fuse(graph, hw, held={node: dtype}, name="after", expand=False)
        return ScanFacts(node, node.params["axis"], before, after)

    def expected_key(self, r, facts):
        return 0

    def contradictions(self, plan, facts):
        r = plan.data
        for name in ("tile_outer", "tile_length", "tile_inner", "parts"):
            if getattr(r, name) < 1:
                yield f"{name} is {getattr(r, name)}, but must be at least 1"
        strips = tp.tile_count([r.outer, r.inner], [r.tile_outer, r.tile_inner])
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
