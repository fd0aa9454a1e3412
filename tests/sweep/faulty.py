"""Small strategies that are right, until they are given one of the faults met in the field."""

import attrs
import numpy as np

from tilecore.plugin import (
    FLOATS,
    Decline,
    InputError,
    Plan,
    Primitive,
    Strategy,
    align_down,
    align_up,
    c_field,
    ceil_div,
    itemsize,
    layout_of,
    normal_axes,
    operator,
    product,
    share,
)


@attrs.frozen
class Sizes:
    rows: int = c_field("int64")
    length: int = c_field("int64")
    tile_rows: int = c_field("int64")
    tile: int = c_field("int64")
    shape: tuple = c_field("int64", "rank")


class Toy(Strategy):
    name, record = "toy", Sizes

    def __init__(self, bug=None):
        self.bug = bug

    def match(self, graph, hw, config):
        node = graph.nodes[-1]
        alone = graph.outputs == (node,) and node.operands == graph.inputs
        if not alone or node.op.name != self.primitive or node.dtype not in FLOATS:
            raise Decline("it serves another graph")
        if not self.serves(node):
            raise Decline("it serves other axes")
        return node

    def serves(self, node):
        return True

    def layout(self, node, tiling_key):
        return layout_of(Sizes, rank=16 if tiling_key else 4)

    def planned(self, shape, rows, length, tile_rows, tile, blocks, **launch):
        key = int(len(shape) > 4)
        slots = 16 if key and self.bug != "structs differ" else 4
        record = Sizes(
            rows=rows,
            length=length,
            tile_rows=tile_rows,
            tile=tile,
            shape=(*shape, *[1] * 16)[:slots],
        )
        return Plan(record, blocks, key, **launch)


class Flat(Toy):
    """exp, in flat tiles."""

    op = primitive = "exp"

    def plan(self, shapes, node, hw, config):
        bug, total, width = self.bug, product(shapes.inputs[0]), itemsize(node.dtype)
        total %= 2**32 if bug == "count wraps" else 2**64
        copies = 1 if bug == "double buffering forgotten" else 2
        wide = 0 if bug == "float32 copies not budgeted" or width == 4 else 4
        fits = hw.usable_ub_bytes // (copies * width + wide)
        if bug != "budget checked before the tile grew":
            fits = align_down(fits, 32)
        wanted = 2**16 if bug == "blocks too large" else ceil_div(total, hw.vector_cores)
        tile = align_up(min(fits, max(wanted, 1)), 32)
        blocks = min(hw.vector_cores, ceil_div(total, tile))
        return self.planned(
            shapes.inputs[0], 1, total, 1, tile, blocks + (total == 0 and bug != "empty")
        )

    def kernel(self, core, r, node):
        x = core.alloc("x", "ub", (r.tile,), node.dtype, 2)
        wide = x if node.dtype == "float32" else core.alloc("wide", "ub", (r.tile,), "float32")
        tiles = ceil_div(r.length, r.tile)
        first, stop = share(tiles, core.blocks, core.index)
        if self.bug == "last core loops as often":
            each = ceil_div(tiles, core.blocks)
            first, stop = core.index * each, (core.index + 1) * each
        for tile in core.loop(first, stop):
            at = tile * r.tile
            n = r.length - at if tile == tiles - 1 else r.tile
            if self.bug == "tail as a remainder" and tile == tiles - 1:
                n = r.length % r.tile
            if self.bug == "offset passes 2^31":
                at = (at + 2**31) % 2**32 - 2**31
            core.load(x[:n], "x", at)
            core.copy(wide[:n], x[:n])
            core.map(np.exp, wide[:n], wide[:n])
            core.copy(x[:n], wide[:n])
            core.store("out0", at, x[:n])


class Rows(Toy):
    """reduce_sum along the last axis, with whole rows in UB."""

    op, primitive = "reduce_sum", "sum"

    def serves(self, node):
        return node.params["axes"] == (node.operands[0].rank - 1,)

    def plan(self, shapes, node, hw, config):
        bug, (*outer, length) = self.bug, shapes.inputs[0]
        pitch = max(
            1,
            length + 1 if bug == "unaligned rows" else align_up(length, 32 // itemsize(node.dtype)),
        )
        resident = 4 * pitch + 128
        if bug != "resident goes negative" and resident > hw.usable_ub_bytes:
            raise Decline(f"a row of {length} does not fit")
        tile_rows = (hw.usable_ub_bytes - resident) // (itemsize(node.dtype) * pitch + 8)
        if length == 0 or (tile_rows == 0 and bug != "tile factor of zero"):
            raise Decline(f"a row of {length} does not fit")
        if bug != "DMA field overflows":
            tile_rows = min(tile_rows, hw.dma.max_rows)
        blocks = max(1, min(hw.vector_cores, product(outer)))
        return self.planned(shapes.inputs[0], product(outer), length, tile_rows, pitch, blocks)

    def kernel(self, core, r, node):
        sum_type = node.dtype if self.bug == "sums kept in float16" else "float32"
        core.alloc("weights", "ub", (r.tile,), "float32")
        x = core.alloc("x", "ub", (r.tile_rows, r.tile), node.dtype)
        sums = core.alloc("sums", "ub", (r.tile_rows,), sum_type)
        y = core.alloc("y", "ub", (r.tile_rows,), node.dtype)
        for tile in core.loop(*share(ceil_div(r.rows, r.tile_rows), core.blocks, core.index)):
            n = min(r.tile_rows, r.rows - tile * r.tile_rows)
            core.load(x[:n, : r.length], "x", tile * r.tile_rows * r.length, split=False)
            if self.bug == "sums kept in float16":
                core.fill(sums, 0)
                for at in core.loop(0, min(r.length, 300)):
                    core.map(np.add, sums[:n], sums[:n], x[:n, at])
                core.fold(np.add, y[:n], x[:n, min(r.length, 300) : r.length], 1)
                core.map(np.add, sums[:n], sums[:n], y[:n])
            else:
                core.fold(np.add, sums[:n], x[:n, : r.length], 1)
            core.copy(y, sums)
            written = r.tile_rows if self.bug == "tail written at full size" else n
            core.store("out0", tile * r.tile_rows, y[:written])


class Columns(Toy):
    """reduce_sum along the first axis: each core adds some rows, and then core 0 adds the cores."""

    op, primitive = "reduce_sum", "sum"

    def serves(self, node):
        return node.params["axes"] == (0,) and node.dtype == "float32"

    def plan(self, shapes, node, hw, config):
        rows, *inner = shapes.inputs[0]
        if 8 * align_up(length := product(inner), 8) > hw.usable_ub_bytes:
            raise Decline(f"a row of {length} does not fit")
        blocks = max(1, min(hw.vector_cores, rows))
        slots = 64 if self.bug == "workspace for 64 cores" else blocks
        mode = int(self.bug != "barrier without the launch mode")
        launch = {"workspace_bytes": 4 * slots * length, "schedule_mode": mode}
        return self.planned(shapes.inputs[0], rows, length, 1, length, blocks, **launch)

    def kernel(self, core, r, node):
        x, total = (core.alloc(name, "ub", (r.length,), "float32") for name in ("x", "total"))
        partials = core.workspace("partials", core.blocks * r.length, "float32")

        def add_up(tensor, first, stop):
            core.fill(total, 0)
            for row in core.loop(first, stop):
                core.load(x, tensor, row * r.length)
                core.map(np.add, total, total, x)

        add_up("x", *share(r.rows, core.blocks, core.index))
        if self.bug == "order-dependent sums":
            if core.index == 0:
                core.store("out0", 0, total)
            yield core.barrier()
            if core.index:
                core.store("out0", 0, total, accumulate=True)
            return
        core.store(partials, core.index * r.length, total)
        if self.bug != "barrier forgotten":
            yield core.barrier()
        if core.index == 0:
            add_up(partials, 0, core.blocks)
            core.store("out0", 0, total)


def _total_shape(x, *, axes):
    return tuple(size for axis, size in enumerate(x) if axis not in axes)


TOTAL = Primitive("total", lambda x, *, axes: x.sum(axes), _total_shape)


@operator(dtypes=["float32"], example=[(6, 10, 12)], example_attrs={"axes": (1, 2)})
def total(x, *, axes):
    """A sum whose primitive gets its axes in the caller's order."""
    if not isinstance(axes, tuple) or not normal_axes(axes, x.ndim):
        raise InputError("it needs a list of axes")
    return TOTAL(x, axes=tuple(axis % x.ndim for axis in axes))


class LastAxes(Rows):
    op, primitive = total, "total"

    def serves(self, node):
        rank, axes = node.operands[0].rank, node.params["axes"]
        return sorted(axes) == list(range(rank - len(axes), rank))

    def plan(self, shapes, node, hw, config):
        shape, axes = shapes.inputs[0], node.params["axes"]
        first = axes[0] if self.bug == "unsorted axes" else min(axes)
        flat = attrs.evolve(shapes, inputs=((product(shape[:first]), product(shape[first:])),))
        return super().plan(flat, node, hw, config)


def _slope(x):
    return np.diff(x, append=np.zeros_like(x[..., :1])) if x.size else x


SLOPE = Primitive("slope", _slope, lambda x: x, rounding=lambda y, x: 2.0**-22 * (1 + abs(y)))


@operator(dtypes=["float32"], example=[(64, 1024)])
def slope(x):
    """Each element's right neighbour, or zero, less itself."""
    if not x.ndim:
        raise InputError("it needs an axis")
    return SLOPE(x)


class Stencil(Toy):
    op, primitive = slope, "slope"

    def plan(self, shapes, node, hw, config):
        *outer, length = shapes.inputs[0]
        blocks = max(1, min(hw.vector_cores, product(outer)))
        return self.planned(shapes.inputs[0], product(outer), length, 1, 256, blocks)

    def kernel(self, core, r, node):
        x, y = (core.alloc(name, "ub", (r.tile + 1,), "float32") for name in "xy")
        core.fill(x, 0)
        for row in core.loop(*share(r.rows, core.blocks, core.index)):
            for tile in core.loop(0, ceil_div(r.length, r.tile)):
                left = r.length - tile * r.tile
                n, at = min(r.tile, left), row * r.length + tile * r.tile
                core.load(x[: min(r.tile + 1, left)], "x", at)
                if left <= r.tile:
                    edge = r.tile if self.bug == "partial stencil tile" else n
                    core.fill(x[edge : edge + 1], 0)
                core.map(np.subtract, y[:n], x[1 : n + 1], x[:n])
                core.store("out0", at, y[:n])
