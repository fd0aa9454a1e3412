"""The kernel of `window.conv2d`."""

from collections.abc import Iterator, Sequence

import attrs

from tilecore.plugin import (
    Core,
    Grid,
    Tile,
    View,
    ceil_div,
    dense_strides,
    offset_of,
    product,
    share,
    unravel,
)
from tilecore.strategies.cube_unit import Handover, rows_by_unit
from tilecore.strategies.window.conv.blocks import Product
from tilecore.strategies.window.conv.facts import ConvFacts, ConvTilingData
from tilecore.strategies.window.geometry import BATCH, FILTERS, GROUPS, HEIGHT, WIDTH, clipped
from tilecore.strategies.window.tiles import (
    Finisher,
    fill_pads,
    patch_under,
    piece,
    sizes_in,
)


def conv_kernel(core: Core, r: ConvTilingData, facts: ConvFacts) -> None:
    if not r.total_tiles:
        return
    rules = attrs.evolve(facts.rules, copies=r.n_buffer_num)
    problem = Product(sizes_in(r, facts.geometry), facts, rules)
    cube = _Cube(core, r, problem)
    vectors = None if facts.direct else _Vectors(core, r, problem)
    # A block of filters passes over all images, so the batch is numbered after the filters.
    order = (GROUPS, FILTERS, BATCH, HEIGHT, WIDTH)
    grid = Grid([r.output_shape[axis] for axis in order], [r.tile_shape[axis] for axis in order])
    filter_blocks, patches = grid.counts[1], product(grid.counts[2:])
    first, stop = share(r.total_tiles, r.block_num, core.index)
    for block in core.loop(first // patches, ceil_div(stop, patches)):
        group, filter_block = divmod(block, filter_blocks)
        cube.choose_filters(group, filter_block * r.tile_shape[FILTERS])
        for number in core.loop(max(first, block * patches), min(stop, (block + 1) * patches)):
            origin, shape = grid.tile(number)
            places = [order.index(axis) for axis in range(5)]
            tile = Tile([origin[at] for at in places], tuple([shape[at] for at in places]))
            sums = cube.sums(tile)
            if vectors:
                vectors.finish(tile, sums, number - first)
            else:
                strides = dense_strides(r.output_shape)
                at = offset_of(tile.origin, strides)
                core.store(
                    facts.fusion.after.output_names[0], at, _as_tile(sums, tile.shape), strides
                )


def _as_tile(sums: View, shape: Sequence[int]) -> View:
    """(filters, pixels) in the output's five axes."""
    images, _, filters, rows, columns = shape
    return sums.reshape(filters, 1, images, rows, columns).transpose(2, 1, 0, 3, 4)


class _Cube:
    """A block's L1 and L0, and the steps that turn them into a tile's sums."""

    def __init__(self, core: Core, r: ConvTilingData, problem: Product) -> None:
        self.core, self.r, self.problem, self.fusion = core, r, problem, problem.facts.fusion
        rules, choice = problem.rules, r.choice
        blocks = problem.blocks(choice)
        self.l1 = {
            name: core.alloc(name, "l1", (size,), rules.operand, copies)
            for name, (size, copies) in problem.l1_buffers(choice).items()
        }
        self.weights = self.l1["weights"].reshape(blocks.bm, blocks.bk)
        self.left = core.alloc("left", "l0a", (blocks.bm, blocks.bk0), rules.operand, rules.copies)
        self.right = core.alloc(
            "right", "l0b", (blocks.bk0, blocks.bn), rules.operand, rules.copies
        )
        self.l0c = core.alloc(
            "sums", "l0c", (blocks.bm, blocks.bn), rules.accumulator, r.l0c_copies
        )
        self.channels = r.input_shape[FILTERS]
        self.loads = ceil_div(self.channels, r.l1_channels)
        if "ones" in self.l1:
            core.fill(self.l1["ones"], 1)

    def choose_filters(self, group: int, first: int) -> None:
        """Load what stays in L1 while the tiles of these filters pass."""
        r, bias = self.r, self.fusion.bias
        count = piece(first, r.tile_shape[FILTERS], r.output_shape[FILTERS])
        if self.loads == 1:
            self.load_weights(group, first, count, 0, self.channels)
        if bias and "bias" in self.l1:
            self.core.load(
                self.l1["bias"][:count], bias.name, group * r.output_shape[FILTERS] + first
            )

    def load_weights(self, group: int, first: int, count: int, channel: int, channels: int) -> None:
        r, each = self.r, self.channels * self.r.taps
        assert self.fusion.weights is not None
        at = (group * r.output_shape[FILTERS] + first) * each + channel * r.taps
        view = self.weights[:count, : channels * r.taps]
        self.core.load(view, self.fusion.weights.name, at, (each, 1))

    def sums(self, tile: Tile) -> View:
        """The tile, as (filters, pixels)."""
        core, r, filters = self.core, self.r, tile.shape[FILTERS]
        pixels = product(tile.shape) // filters
        sums, left, right = self.l0c[:filters, :pixels], self.left[:filters], self.right[:, :pixels]
        biased = "bias" in self.l1
        if biased:  # the bias table serves columns, and filters are rows: so it is one more tap
            core.copy(left[:, 0], self.l1["bias"][:filters])
            core.copy(right[0], self.l1["ones"][:pixels])
            core.mmad(sums, left[:, :1], right[:1], True)
        elif not self.loads:
            core.fill(sums, 0)
        for load in core.loop(0, self.loads):
            channel = load * r.l1_channels
            channels = piece(channel, r.l1_channels, self.channels)
            if self.loads > 1:
                self.load_weights(
                    tile.origin[GROUPS], tile.origin[FILTERS], filters, channel, channels
                )
            windows, depth = self.windows(tile, channel, channels), channels * r.taps
            for start in range(0, depth, r.base_k):
                step = min(r.base_k, depth - start)
                core.copy(left[:, :step], self.weights[:filters, start : start + step])
                for row, rows, key in _boxes(start, start + step, windows.shape[:3]):
                    source = windows[key]
                    core.copy(
                        right[row - start : row - start + rows].reshape(*source.shape), source
                    )
                init = not biased and start == 0 and bool(load == 0)
                core.mmad(sums, left[:, :step], right[:step], init)
        return sums

    def windows(self, tile: Tile, channel: int, channels: int) -> View:
        """Load a patch, and see it as (channel, tap down, tap across, image, row, column)."""
        core, problem, sizes, images = (
            self.core,
            self.problem,
            self.problem.sizes,
            tile.shape[BATCH],
        )
        down, across = (
            patch_under(slide, tile.origin[axis], tile.shape[axis], 0, slide.taps)
            for slide, axis in ((problem.down, HEIGHT), (sizes.across, WIDTH))
        )
        shape, flat = [images, channels, down.length, across.length], self.l1["patch"]
        image, plane, row, _ = pitches = dense_strides(shape)
        shift = -(down.inside.start * row + across.inside.start) % problem.facts.lanes
        patch, strides = flat.strided(shape, pitches, shift), dense_strides(sizes.source)
        strides[HEIGHT] *= problem.row_step
        fill_pads(core, patch, down, across, 0)
        at = offset_of([*tile.origin[:FILTERS], channel, down.first, across.first], strides)
        inside = patch[..., down.inside, across.inside]
        core.load(
            inside, self.fusion.window.operands[0].tensor, at, [strides[BATCH], *strides[FILTERS:]]
        )
        taps = [plane, row * sizes.down.dilation, sizes.across.dilation]
        pixels = [image, row * problem.down.stride, sizes.across.stride]
        shape = [channels, *self.r.kernel_shape, images, *tile.shape[HEIGHT:]]
        return flat.strided(shape, taps + pixels, shift)


def _boxes(
    start: int, stop: int, shape: Sequence[int]
) -> Iterator[tuple[int, int, tuple[int | slice, ...]]]:
    """A run of row-major positions as a few boxes: the first position, count and index of each."""
    strides = dense_strides(shape)
    while start < stop:
        place = unravel(start, shape)
        axis = next(a for a, size in enumerate(strides) if start % size == 0 <= stop - start - size)
        count = min(shape[axis] - place[axis], (stop - start) // strides[axis])
        yield start, count * strides[axis], (*place[:axis], slice(place[axis], place[axis] + count))
        start += count * strides[axis]


class _Vectors:
    """A block's vector cores, which share a tile's filters."""

    def __init__(self, core: Core, r: ConvTilingData, problem: Product) -> None:
        self.core, self.r, rules = core, r, problem.rules
        blocks, largest = problem.blocks(r.choice), clipped(r.tile_shape, problem.sizes)
        largest[FILTERS] = r.ub_filters
        self.handover = Handover(core, rules, "staged", blocks.bm * blocks.bn)
        shape = (r.ub_filters, blocks.bn)
        self.incoming = [
            core.alloc("incoming", "ub", shape, rules.accumulator, rules.copies, unit)
            for unit in range(core.vectors)
        ]
        self.finishers = [
            Finisher(core, r, problem.facts.fusion, largest, unit) for unit in range(core.vectors)
        ]

    def finish(self, tile: Tile, sums: View, turn: int) -> None:
        core, most = self.core, self.r.ub_filters
        fetch = self.handover.send(sums, turn)
        for unit, first, count in rows_by_unit(tile.shape[FILTERS], core.vectors):
            for at in range(first, first + count, most):
                corner, shape = list(tile.origin), list(tile.shape)
                corner[FILTERS], shape[FILTERS] = (
                    corner[FILTERS] + at,
                    min(most, first + count - at),
                )
                part, finisher = Tile(corner, tuple(shape)), self.finishers[unit]
                incoming = self.incoming[unit][: shape[FILTERS], : sums.shape[1]]
                fetch(incoming, at, 0)
                core.copy(finisher.results(part), _as_tile(incoming, shape))
                finisher.finish(part)
