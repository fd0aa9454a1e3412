"""The kernel of `window.stencil`."""

from collections.abc import Iterator
from operator import index as as_int

from tilecore.plugin import (
    Core,
    FusedTiles,
    Grid,
    Node,
    Tile,
    View,
    align_up,
    on_chip,
)
from tilecore.strategies.window.stencil.planner import PoolParam, StencilFacts
from tilecore.strategies.window.stencil.stages import AXES, Border, Reach, Stage


def stencil_kernel(core: Core, r: PoolParam, facts: StencilFacts) -> None:
    if core.index >= r.block_num:
        return
    shape = (r.total_cnt // (r.height * r.width), r.height, r.width)
    walk = _Walk(core, r, facts)
    for tile in Grid(shape, (1, r.tiled_cnt_h, r.tiled_cnt_w)).tiles(core, r.block_num):
        walk.tile(tile)


class _Walk:
    """One core's windows, and the steps that turn them into a tile of the outputs."""

    def __init__(self, core: Core, r: PoolParam, facts: StencilFacts) -> None:
        self.core, self.r, self.facts = core, r, facts
        cells = (r.tiled_cnt_h + facts.halo_rows) * (r.tiled_cnt_w + facts.halo_columns)
        windows = facts.windows.allocate(core, cells, r.n_buffer_num)
        self.buffers = [[windows[index] for index in own] for own in facts.stage_windows]
        strides = [(r.height * r.width, r.width, 1)] * len(facts.windows.stores)
        self.work = [
            FusedTiles(core, stage.work, buffers, output_strides=strides) if stage.work else None
            for stage, buffers in zip(facts.stages, self.buffers)
        ]
        self.registers: dict[Node, View] = {}
        for leaf in dict.fromkeys(leaf for stage in facts.stages for leaf in stage.scalars):
            tensor = leaf.operands[0] if leaf.operands else leaf
            register = core.alloc(leaf.name, "reg", (), on_chip(leaf.dtype, facts.compute))
            core.load(register, tensor.name, leaf.params.get("at", 0))
            self.registers[leaf] = register

    def tile(self, tile: Tile) -> None:
        (image, top, left), (_, rows, columns) = tile
        filled: dict[tuple[Node, Border | None], tuple[View, Stage]] = {}
        for stage, work, buffers in zip(self.facts.stages, self.work, self.buffers):
            down, across = stage.reach
            # Whole blocks to a row, so that the transfers are aligned.
            width = align_up(as_int(columns), self.facts.unit) + across.high - across.low
            shape = (as_int(rows) + down.high - down.low, width)
            if work is None:
                results = [self.load(stage, buffers, shape, image, (top, left))]
            else:
                held = dict(self.registers)
                for tap in stage.taps:
                    window, source = filled[tap.source, tap.border]
                    y, x = (stage.reach[a].low + tap.shift[a] - source.reach[a].low for a in AXES)
                    held[tap.leaf] = window[y : y + shape[0], x : x + shape[1]]
                results = work.run(Tile(tile.origin, (rows, columns)), held, room=shape)
            for window in results:  # the last stage stores its own
                if stage.border is not None:
                    self.continue_past_ends(window, stage, stage.border, (top, left))
                filled[stage.nodes[0], stage.border] = window, stage

    def load(
        self,
        stage: Stage,
        buffers: list[View],
        shape: tuple[int, int],
        image: int,
        corner: tuple[int, int],
    ) -> View:
        """The part of an input under the window, in the dtype that the stages compute in."""
        core, (node,) = self.core, stage.nodes
        window = buffers[0].carve(shape, node.dtype)
        height, width = self.extent(stage)
        top, left = (corner[axis] + stage.reach[axis].low for axis in AXES)
        for y, row, rows in _pieces(top, shape[0], height, 0 in self.facts.periodic):
            for x, column, columns in _pieces(left, shape[1], width, 1 in self.facts.periodic):
                part = landing = window[y : y + rows, x : x + columns]
                if x % self.facts.unit:  # a wrapped piece that no transfer can reach
                    landing = buffers[1].carve(shape, node.dtype)[:rows, :columns]
                core.load(landing, node.name, (image * height + row) * width + column, (width, 1))
                if landing is not part:
                    core.copy(part, landing)
        dtype = on_chip(node.dtype, self.facts.compute)
        if dtype == node.dtype:
            return window
        wide = buffers[-1].carve(shape, dtype)
        core.copy(wide, window)
        return wide

    def continue_past_ends(
        self, window: View, stage: Stage, border: Border, corner: tuple[int, int]
    ) -> None:
        """Give the cells outside the value what `np.pad` would."""
        for axis in border.axes:
            lines = window.T if axis else window
            count = lines.shape[0]
            before, after = _outside(
                corner[axis], stage.reach[axis], count, self.extent(stage)[axis]
            )
            if border.mode == "constant":
                for outside in (lines[:before], lines[count - after :]):
                    if outside.size:
                        self.core.fill(outside, border.value)
            else:
                for number in range(before + after):
                    line = number if number < before else count - after + number - before
                    origin = _origin(line - before, count - after - before, border.mode)
                    self.core.copy(lines[line], lines[before + origin])

    def extent(self, stage: Stage) -> tuple[int, int]:
        return self.r.height + stage.reach[0].extra, self.r.width + stage.reach[1].extra


def _origin(line: int, size: int, mode: str) -> int:
    """Which of `size` lines `np.pad` repeats at a place outside them."""
    if mode == "edge":
        return 0 if line < 0 else size - 1
    repeated = int(mode == "symmetric")  # whether the line at each end comes twice
    period = max(1, 2 * (size - 1 + repeated))
    place = line % period
    return place if place < size else period - repeated - place


def _outside(corner: int, reach: Reach, count: int, size: int) -> tuple[int, int]:
    """How many of a window's `count` lines lie before a value of `size`, and how many after."""
    start = corner + reach.low
    return as_int(min(count, max(0, -start))), as_int(min(count, max(0, start + count - size)))


def _pieces(start: int, count: int, size: int, wraps: bool) -> Iterator[tuple[int, int, int]]:
    """The runs of a window's lines that a tensor has: where in each they begin, and how many."""
    line = 0 if wraps else as_int(min(count, max(0, -start)))
    while line < count and (wraps or start + line < size):
        origin = (start + line) % size
        length = as_int(min(count - line, size - origin))
        yield line, origin, length
        line += length
