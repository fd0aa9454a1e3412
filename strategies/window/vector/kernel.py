"""The kernel that slides windows on a vector core."""

from collections.abc import Sequence

import numpy as np

from tilecore.operators.window import AVG_POOL, MAX_POOL
from tilecore.plugin import (
    Core,
    FusedTiles,
    Grid,
    Node,
    Primitive,
    Tile,
    View,
    align_up,
    ceil_div,
    dense_strides,
    neutral,
    offset_of,
    product,
)
from tilecore.strategies.window.geometry import (
    BATCH,
    FILTERS,
    GROUPS,
    HEIGHT,
    WIDTH,
    Sizes,
    Slide,
    clipped,
    pitches_of,
    span,
)
from tilecore.strategies.window.tiles import (
    Finisher,
    Patch,
    fill_pads,
    loaded,
    operand_strides,
    patch_under,
    sizes_in,
)
from tilecore.strategies.window.vector.buffers import (
    FEW_WEIGHTS,
    MOST_INTEGER_TAPS,
    VectorFacts,
    before_copies,
    in_parts,
    rooms_for,
)
from tilecore.strategies.window.vector.planner import SlideTilingData

AXPY = Primitive("axpy", lambda x, weight, total: x * weight + total, ascendc="mul_add")
FEW_TAPS = 8  # up to here, an instruction for each tap of a pooling beats a fold
_BLOCK_LANES = 8  # of the sums


def slide_kernel(core: Core, r: SlideTilingData, facts: VectorFacts) -> None:
    slider = _Slider(core, r, facts, sizes_in(r, facts.geometry))
    for tile in Grid(r.output_shape, r.tile_shape).tiles(core, r.block_num):
        slider.compute(tile)


def _reach(slide: Slide, patch: Patch, tap: int, outputs: int) -> tuple[slice, slice]:
    """The outputs whose `tap` lies in the tensor, and the places of those taps in its part."""
    offset = tap * slide.dilation - patch.inside.start
    low = max(0, ceil_div(-offset, slide.stride))
    high = min(outputs, ceil_div(patch.count - offset, slide.stride))
    first, last = (offset + each * slide.stride for each in (low, high - 1))
    return slice(low, high), slice(first, last + 1, slide.stride)


def _shares_columns(results: View, taps: Sequence[int]) -> bool:
    """Whether the taps of one column could read one shifted copy, in whole 32-byte blocks."""
    is_aligned = results.shape[WIDTH] % _BLOCK_LANES == 0
    return is_aligned and taps[0] > 1 and product(taps) <= FEW_WEIGHTS


class _Slider:
    """One core's buffers, and the steps that turn them into a tile."""

    def __init__(self, core: Core, r: SlideTilingData, facts: VectorFacts, sizes: Sizes) -> None:
        self.core, self.r, self.facts, self.sizes = core, r, facts, sizes
        fusion, largest = facts.fusion, clipped(r.tile_shape, sizes)
        self.part = list(map(min, r.part_shape, r.kernel_shape))
        self.in_parts = in_parts(sizes, self.part)
        self.combine = np.maximum if fusion.window.op is MAX_POOL else np.add
        self.neutral = neutral(self.combine, fusion.accumulator)
        rooms, copies = rooms_for(sizes, largest, self.part, facts), r.n_buffer_num
        image = facts.image or fusion.window
        weight_dtype = (fusion.weights or image).dtype
        self.buffers = {
            name: core.alloc(name, "ub", (room,), dtype, count)
            for name, room, dtype, count in (
                ("input", rooms.input if facts.image else 0, image.dtype, copies),
                ("patch", rooms.patch, fusion.accumulator, 1),
                ("weights", rooms.weights, weight_dtype, copies),
                ("wide weights", rooms.weights, fusion.accumulator, 1),
                ("flipped", rooms.flipped, fusion.accumulator, 1),
                ("order", rooms.flipped, "int32", 1),
                ("columns", rooms.columns, fusion.accumulator, 1),
                ("partial", rooms.partial, fusion.accumulator, 1),
                ("first taps", rooms.counts, "int32", 1),
                ("last taps", rooms.counts, "int32", 1),
                ("divisors", rooms.counts, "float32", 1),
            )
            if room
        }
        room = align_up(rooms.input, facts.block_bytes)
        buffers = facts.before.allocate(core, room, before_copies(facts, copies))
        shapes = r.operand_shapes[len(facts.geometry.operands) :]
        strides = operand_strides(facts.geometry.image_operands, shapes, r.input_shape[FILTERS])
        self.before = FusedTiles(core, facts.before, buffers, strides)
        self.finisher = Finisher(core, r, fusion, largest)

    def compute(self, tile: Tile) -> None:
        core, r, sizes, weights = self.core, self.r, self.sizes, self.facts.fusion.weights
        results = self.finisher.results(tile)
        core.fill(results, self.neutral)
        parts = Grid([r.input_shape[FILTERS], *r.kernel_shape], [1, *self.part])
        for number in core.loop(0, parts.count):
            (channel, *first), (_, *taps) = parts.tile(number)
            down, across = (
                patch_under(slide, tile.origin[axis], tile.shape[axis], tap, count)
                for slide, axis, tap, count in zip(
                    (sizes.down, sizes.across), (HEIGHT, WIDTH), first, taps
                )
            )
            if down.count and across.count:  # pads alone change nothing
                inside = self.inside(tile, channel, down, across)
                if weights is None and max(taps) <= FEW_TAPS:
                    self.pool_by_taps(results, inside, down, across, taps)
                elif weights is None:
                    self.pool(results, *self.padded(inside, down, across), taps[0], taps[1])
                else:
                    factors = self.weights(weights, tile, channel, first, taps)
                    if self.facts.stages and _shares_columns(results, taps):
                        self.weigh_by_columns(results, inside, down, across, factors)
                    else:
                        self.weigh(results, *self.padded(inside, down, across), factors)
        if self.facts.fusion.window.op is AVG_POOL:
            self.average(results, tile)
        self.finisher.finish(tile)

    def inside(self, tile: Tile, channel: int, down: Patch, across: Patch) -> View:
        """The input under a tile, without its pads."""
        core, facts, strides = self.core, self.facts, dense_strides(self.r.input_shape)
        origin = [*tile.origin[:FILTERS], channel, down.first, across.first]
        shape = (tile.shape[BATCH], tile.shape[GROUPS], 1, down.count, across.count)
        if facts.image is None:
            room = (*shape[:WIDTH], align_up(across.count, facts.lanes))
            return self.before.run(Tile(origin, shape), room=room)[0][..., : across.count]
        flat, at = self.buffers["input"], offset_of(origin, strides)
        inside = loaded(core, flat, facts.image, at, shape, strides, facts.lanes)
        if facts.before.program:
            (inside,) = self.before.run(Tile(origin, shape), {facts.image: inside})
        return inside

    def padded(self, inside: View, down: Patch, across: Patch) -> tuple[View, list[int]]:
        """A flat buffer that has the input with its pads, and its strides there."""
        facts, whole = self.facts, (*inside.shape[:HEIGHT], down.length, across.length)
        is_ready = not facts.before.program and inside.dtype == facts.fusion.accumulator
        if is_ready and inside.shape == whole:
            strides = dense_strides(self.r.input_shape)
            return self.buffers["input"], pitches_of(whole, strides, facts.lanes)
        patch = self.buffers["patch"].carve(whole)
        fill_pads(self.core, patch, down, across, self.neutral)
        self.core.copy(patch[..., down.inside, across.inside], inside)
        return self.buffers["patch"], dense_strides(whole)

    def pool_by_taps(
        self, results: View, inside: View, down: Patch, across: Patch, taps: Sequence[int]
    ) -> None:
        """Each tap goes only to the outputs for which it is no pad.

        Pads in UB would push the rows off their 32-byte blocks, and each step would need `Gather`.
        """
        core, sizes = self.core, self.sizes
        if inside.dtype != results.dtype:
            wide = self.buffers["patch"].carve(inside.shape)
            core.copy(wide, inside)
            inside = wide
        columns = self.buffers["columns"].carve((*results.shape[:WIDTH], across.count))
        core.fill(columns, self.neutral)
        for tap in range(taps[0]):
            outputs, inputs = _reach(sizes.down, down, tap, results.shape[HEIGHT])
            if outputs.start < outputs.stop:
                part = columns[..., outputs, :]
                core.map(self.combine, part, part, inside[..., inputs, :])
        for tap in range(taps[1]):
            outputs, inputs = _reach(sizes.across, across, tap, results.shape[WIDTH])
            if outputs.start < outputs.stop:
                part = results[..., outputs]
                core.map(self.combine, part, part, columns[..., inputs])

    def pool(
        self, results: View, patch: View, pitches: Sequence[int], rows: int, taps: int
    ) -> None:
        """Down the windows and then across them, which takes far fewer steps than tap by tap."""
        core, down, slide = self.core, self.sizes.down, self.sizes.across
        flat, row = self.buffers["columns"], pitches[HEIGHT]
        shape = [*results.shape[:WIDTH], span(slide, results.shape[WIDTH], taps)]
        steps = [row * down.dilation, *pitches[:HEIGHT], row * down.stride, 1]
        core.fold(self.combine, flat.carve(shape), patch.strided([rows, *shape], steps), 0)
        steps = [*dense_strides(shape)[:WIDTH], slide.stride, slide.dilation]
        windows = flat.strided([*results.shape, taps], steps)
        if taps <= FEW_TAPS:
            for tap in range(taps):
                core.map(self.combine, results, results, windows[..., tap])
        else:
            self.fold(results, windows, (-1,))

    def fold(
        self, results: View, windows: View, axes: tuple[int, ...], weights: View | None = None
    ) -> None:
        """Into the results, or by way of a buffer if other parts add to them too."""
        partial = self.buffers["partial"].carve(results.shape) if self.in_parts else results
        self.core.fold(self.combine, partial[(..., *[None] * len(axes))], windows, axes, weights)
        if self.in_parts:
            self.core.map(self.combine, results, results, partial)

    def weights(
        self, tensor: Node, tile: Tile, channel: int, first: Sequence[int], taps: Sequence[int]
    ) -> View:
        """Those of one part of the window, as (group, filter, row, column)."""
        core, r = self.core, self.r
        if self.facts.geometry.causal:
            shape, strides, at = [1, 1, *taps], [0, 0, 0, 1], r.taps - first[1] - taps[1]
        else:
            shape, each = [*tile.shape[1:3], *taps], r.input_shape[FILTERS] * r.taps
            strides = [r.output_shape[FILTERS] * each, each, r.kernel_shape[1], 1]
            at = offset_of([*tile.origin[1:3], *first], strides) + channel * r.taps
        view = loaded(core, self.buffers["weights"], tensor, at, shape, strides, self.facts.lanes)
        wide = self.buffers["wide weights"].carve(shape)
        core.copy(wide, view)
        if not self.facts.geometry.causal:
            return wide
        flipped, order = (self.buffers[name][: taps[1]] for name in ("flipped", "order"))
        core.iota(order, taps[1] - 1, -1)
        core.take(flipped, wide.reshape(taps[1]), order)
        return flipped.reshape(*shape)

    def weigh(self, results: View, patch: View, pitches: Sequence[int], weights: View) -> None:
        down, across, taps = self.sizes.down, self.sizes.across, weights.shape[2:]
        row, factors = pitches[HEIGHT], weights[:, :, None, None]
        outputs = [*pitches[:FILTERS], 0, row * down.stride, across.stride]
        steps = [*outputs, row * down.dilation, across.dilation]
        windows = patch.strided([*results.shape, *taps], steps)
        if product(taps) > (MOST_INTEGER_TAPS if self.facts.is_integer else FEW_WEIGHTS):
            self.fold(results, windows, (-2, -1), factors)
            return
        for i in range(taps[0]):
            for j in range(taps[1]):
                self.core.map(AXPY, results, windows[..., i, j], factors[..., i, j], results)

    def weigh_by_columns(
        self, results: View, inside: View, down: Patch, across: Patch, weights: View
    ) -> None:
        """One `Gather` for each column of the window, where `weigh` takes one for each tap."""
        core, (height, width) = self.core, results.shape[HEIGHT:]
        shifted = self.buffers["patch"].carve((*inside.shape[:WIDTH], width))
        for j in range(weights.shape[3]):
            columns, sources = _reach(self.sizes.across, across, j, width)
            if columns.start < columns.stop:
                if columns.stop - columns.start < width:
                    core.fill(shifted, 0)
                core.copy(shifted[..., columns], inside[..., sources])
                for i in range(weights.shape[2]):
                    rows, inputs = _reach(self.sizes.down, down, i, height)
                    if rows.start < rows.stop:
                        part, factors = results[..., rows, :], weights[:, :, i, j, None, None]
                        core.map(AXPY, part, shifted[..., inputs, :], factors, part)

    def average(self, results: View, tile: Tile) -> None:
        """Divide by the taps that count: never the overhang, and the pads only if asked."""
        with_pads, constant = self.facts.fusion.window.params["count_include_pad"], 1
        for axis, slide in ((HEIGHT, self.sizes.down), (WIDTH, self.sizes.across)):
            low = -slide.before if with_pads else 0
            high = slide.size + slide.after if with_pads else slide.size
            start, outputs = tile.origin[axis] * slide.stride - slide.before, tile.shape[axis]
            last = start + (outputs - 1) * slide.stride + (slide.taps - 1) * slide.dilation
            if low <= start and last < high:
                constant *= slide.taps
            else:
                divisors = self.taps_within(slide, low - start, high - start, outputs)
                along = divisors[:, None] if axis == HEIGHT else divisors
                self.core.map(np.divide, results, results, along)
        if constant > 1:
            self.core.map(np.divide, results, results, float(constant))

    def taps_within(self, slide: Slide, low: int, high: int, outputs: int) -> View:
        """Each output's taps in [low, high), which is measured from the first output's first."""
        core = self.core
        first, last, divisors = (
            self.buffers[name][:outputs] for name in ("first taps", "last taps", "divisors")
        )
        for taps, edge in ((first, low), (last, high)):
            core.iota(taps, edge - 1, -slide.stride)
            if slide.dilation > 1:  # the last tap before the edge
                core.map(np.floor_divide, taps, taps, slide.dilation)
        core.map(np.maximum, first, first, -1)
        core.map(np.minimum, last, last, slide.taps - 1)
        core.map(np.subtract, last, last, first)
        core.map(np.maximum, last, last, 1)
        core.copy(divisors, last)
        return divisors
