"""The kernel that slides windows on a vector core."""

from collections.abc import Sequence

import numpy as np

from tilecore.operators.window import AVG_POOL, MAX_POOL
from tilecore.plugin import (
    Core,
    Node,
    Primitive,
    View,
    ceil_div,
    dense_strides,
    neutral,
    offset_of,
    product,
    share,
    unravel,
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
)
from tilecore.strategies.window.tiles import (
    Finisher,
    Patch,
    Tile,
    fill_pads,
    grid_of,
    loaded,
    patch_under,
    piece,
    sizes_in,
    tile_at,
)
from tilecore.strategies.window.vector.buffers import VectorFacts, rooms_for
from tilecore.strategies.window.vector.planner import SlideTilingData

AXPY = Primitive("axpy", lambda x, weight, total: x * weight + total)
FEW_TAPS = 8  # up to here, an instruction for each tap beats a fold


def slide_kernel(core: Core, r: SlideTilingData, facts: VectorFacts) -> None:
    sizes = sizes_in(core, r, facts.geometry)
    core.require(min(r.part_shape) > 0, f"part_shape is {list(r.part_shape)}")
    slider, grid = _Slider(core, r, facts, sizes), grid_of(r)
    for number in core.loop(*share(r.total_tiles, r.block_num, core.index)):
        slider.compute(tile_at(unravel(number, grid), r))


class _Slider:
    """One core's buffers, and the steps that turn them into a tile."""

    def __init__(self, core: Core, r: SlideTilingData, facts: VectorFacts, sizes: Sizes) -> None:
        self.core, self.r, self.facts, self.sizes = core, r, facts, sizes
        fusion, largest = facts.fusion, clipped(r.tile_shape, sizes)
        self.part = list(map(min, r.part_shape, r.kernel_shape))
        self.split = self.part != list(r.kernel_shape)
        self.combine = np.maximum if fusion.window.op is MAX_POOL else np.add
        self.neutral = neutral(self.combine, fusion.accumulator)
        rooms, copies = rooms_for(sizes, largest, self.part, facts), r.n_buffer_num
        weight_dtype = (fusion.weights or fusion.image).dtype
        self.buffers = {
            name: core.alloc(name, "ub", (room,), dtype, count)
            for name, room, dtype, count in (
                ("input", rooms.input, fusion.image.dtype, copies),
                ("patch", rooms.patch, fusion.accumulator, 1),
                ("weights", rooms.weights, weight_dtype, copies),
                ("wide weights", rooms.weights, fusion.accumulator, 1),
                ("columns", rooms.columns, fusion.accumulator, 1),
                ("partial", rooms.partial, fusion.accumulator, 1),
                ("first taps", rooms.counts, "int32", 1),
                ("last taps", rooms.counts, "int32", 1),
                ("divisors", rooms.counts, "float32", 1),
            )
            if room
        }
        self.finisher = Finisher(core, r, fusion, largest)

    def compute(self, tile: Tile) -> None:
        core, r, sizes, weights = self.core, self.r, self.sizes, self.facts.fusion.weights
        results = self.finisher.results(tile)
        core.fill(results, self.neutral)
        parts = [r.input_shape[FILTERS], *map(ceil_div, r.kernel_shape, self.part)]
        for number in core.loop(0, product(parts)):
            channel, i, j = unravel(number, parts)
            first = (i * self.part[0], j * self.part[1])
            taps = list(map(piece, first, self.part, r.kernel_shape))
            down, across = (
                patch_under(slide, tile.corner[axis], tile.shape[axis], tap, count)
                for slide, axis, tap, count in zip(
                    (sizes.down, sizes.across), (HEIGHT, WIDTH), first, taps
                )
            )
            if down.count and across.count:  # pads alone change nothing
                under = self.under_taps(tile, channel, down, across, taps[0])
                if weights is None:
                    self.pool(results, under, taps[1])
                else:
                    self.weigh(results, under, self.weights(weights, tile, channel, first, taps))
        if self.facts.fusion.window.op is AVG_POOL:
            self.average(results, tile)
        self.finisher.finish(tile)

    def under_taps(self, tile: Tile, channel: int, down: Patch, across: Patch, rows: int) -> View:
        """The patch, as (row of taps, batch, group, 1, output row, input column)."""
        core, slide, strides = self.core, self.sizes.down, dense_strides(self.r.input_shape)
        image, planes = self.facts.fusion.image, [tile.shape[BATCH], tile.shape[GROUPS], 1]
        at = offset_of([*tile.corner[:FILTERS], channel, down.first, across.first], strides)
        flat, shape = self.buffers["input"], [*planes, down.count, across.count]
        inside = loaded(core, flat, image, at, shape, strides, self.facts.lanes)
        pitches = pitches_of(shape, strides, self.facts.lanes)
        whole = [*planes, down.length, across.length]
        if shape != whole or image.dtype != self.facts.fusion.accumulator:
            flat, pitches = self.buffers["patch"], dense_strides(whole)
            patch = flat.carve(whole)
            fill_pads(core, patch, down, across, self.neutral)
            core.copy(patch[..., down.inside, across.inside], inside)
        row = pitches[HEIGHT]
        return flat.strided(
            [rows, *planes, tile.shape[HEIGHT], across.length],
            [row * slide.dilation, *pitches[:HEIGHT], row * slide.stride, 1],
        )

    def pool(self, results: View, under: View, taps: int) -> None:
        """Down the windows and then across them, which takes far fewer steps than tap by tap."""
        core, slide, flat = self.core, self.sizes.across, self.buffers["columns"]
        columns = flat.carve(under.shape[1:])
        core.fold(self.combine, columns, under, 0)
        pitches = dense_strides(columns.shape)[:WIDTH]
        windows = flat.strided([*results.shape, taps], [*pitches, slide.stride, slide.dilation])
        if taps <= FEW_TAPS:
            for tap in range(taps):
                core.map(self.combine, results, results, windows[..., tap])
        elif self.split:
            partial = self.buffers["partial"].carve(results.shape)
            core.fold(self.combine, partial, windows, -1)
            core.map(self.combine, results, results, partial)
        else:
            core.fold(self.combine, results, windows, -1)

    def weights(
        self, tensor: Node, tile: Tile, channel: int, first: Sequence[int], taps: Sequence[int]
    ) -> View:
        """Those of one part of the window, as (group, filter, row, column)."""
        r = self.r
        if self.facts.geometry.causal:
            shape, strides, at = [1, 1, *taps], [0, 0, 0, 1], r.taps - first[1] - taps[1]
        else:
            shape, each = [*tile.shape[1:3], *taps], r.input_shape[FILTERS] * r.taps
            strides = [r.output_shape[FILTERS] * each, each, r.kernel_shape[1], 1]
            at = offset_of([*tile.corner[1:3], *first], strides) + channel * r.taps
        view = loaded(
            self.core, self.buffers["weights"], tensor, at, shape, strides, self.facts.lanes
        )
        wide = self.buffers["wide weights"].carve(shape)
        self.core.copy(wide, view)
        return wide

    def weigh(self, results: View, under: View, weights: View) -> None:
        slide, (rows, taps) = self.sizes.across, weights.shape[2:]
        reach = (results.shape[WIDTH] - 1) * slide.stride + 1
        for i in range(rows):
            line, factors = under[i], weights[:, :, i, None]
            for j in range(taps):
                x, at = j * slide.dilation, taps - 1 - j if self.facts.geometry.causal else j
                pixels = line[..., x : x + reach : slide.stride]
                self.core.map(AXPY, results, pixels, factors[..., at : at + 1], results)

    def average(self, results: View, tile: Tile) -> None:
        """Divide by the taps that count: never the overhang, and the pads only if asked."""
        with_pads, constant = self.facts.fusion.window.params["count_include_pad"], 1
        for axis, slide in ((HEIGHT, self.sizes.down), (WIDTH, self.sizes.across)):
            low = -slide.before if with_pads else 0
            high = slide.size + slide.after if with_pads else slide.size
            start, outputs = tile.corner[axis] * slide.stride - slide.before, tile.shape[axis]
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
            core.map(np.floor_divide, taps, taps, slide.dilation)  # the last tap before the edge
        core.map(np.maximum, first, first, -1)
        core.map(np.minimum, last, last, slide.taps - 1)
        core.map(np.subtract, last, last, first)
        core.map(np.maximum, last, last, 1)
        core.copy(divisors, last)
        return divisors
