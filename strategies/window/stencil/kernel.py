"""The kernel of `window.stencil`."""

from collections.abc import Iterator
from functools import partial
from operator import index as as_int

import numpy as np

from tilecore.plugin import (
    Core,
    Node,
    Runner,
    View,
    align_up,
    ceil_div,
    on_chip,
    share,
    unravel,
)
from tilecore.strategies.window.stencil.planner import PoolParam, StencilFacts
from tilecore.strategies.window.stencil.stages import AXES, Border, Reach, Stage
from tilecore.strategies.window.tiles import all_held


def stencil_kernel(core: Core, r: PoolParam, facts: StencilFacts) -> None:
    if core.index >= r.block_num:
        return
    tiles = r.num_per_block * r.block_num + r.tail_block_cnt
    images = r.total_cnt // (r.height * r.width)
    grid = [images, ceil_div(r.height, r.tiled_cnt_h), ceil_div(r.width, r.tiled_cnt_w)]
    walk = _Walk(core, r, facts)
    for number in core.loop(*share(tiles, r.block_num, core.index)):
        image, row, column = unravel(number, grid)
        walk.tile(image, (row * r.tiled_cnt_h, column * r.tiled_cnt_w))


class _Walk:
    """One core's windows, and the steps that turn them into a tile of the outputs."""

    def __init__(self, core: Core, r: PoolParam, facts: StencilFacts) -> None:
        self.core, self.r, self.facts = core, r, facts
        cells = (r.tiled_cnt_h + facts.halo_rows) * (r.tiled_cnt_w + facts.halo_columns)
        windows = [
            core.alloc(
                each.name,
                "ub",
                (cells * each.cell_bytes,),
                "uint8",
                r.n_buffer_num if each.transferred else 1,
            )
            for each in facts.windows
        ]
        self.buffers = [[windows[index] for index in own] for own in facts.stage_windows]
        self.runners = [
            None if stage.program is None else Runner(core, stage.program, buffers)
            for stage, buffers in zip(facts.stages, self.buffers)
        ]
        self.registers: dict[Node, View] = {}
        for leaf in dict.fromkeys(leaf for stage in facts.stages for leaf in stage.scalars):
            tensor = leaf.operands[0] if leaf.operands else leaf
            register = core.alloc(leaf.name, "reg", (), on_chip(leaf.dtype, facts.compute))
            core.load(register, tensor.name, leaf.params.get("at", 0))
            self.registers[leaf] = register

    def tile(self, image: int, corner: tuple[int, int]) -> None:
        r = self.r
        rows = as_int(min(r.tiled_cnt_h, r.height - corner[0]))
        columns = as_int(min(r.tiled_cnt_w, r.width - corner[1]))
        filled: dict[tuple[Node, Border | None], tuple[View, Stage]] = {}

        def store(port: int, view: View) -> None:
            at = (image * r.height + corner[0]) * r.width + corner[1]
            self.core.store(self.facts.outputs[port], at, view[:, :columns], (r.width, 1))

        def keep(stage: Stage, port: int, view: View) -> None:
            if stage.border is not None:
                self.continue_past_ends(view, stage, stage.border, corner)
            filled[stage.nodes[0], stage.border] = view, stage

        for stage, runner, buffers in zip(self.facts.stages, self.runners, self.buffers):
            down, across = stage.reach
            # Whole blocks to a row, so that the transfers are aligned.
            width = align_up(columns, self.facts.unit) + across.high - across.low
            shape = (rows + down.high - down.low, width)
            if runner is None:
                keep(stage, 0, self.load(stage, buffers, shape, image, corner))
                continue
            held = dict(self.registers)
            for tap in stage.taps:
                window, source = filled[tap.source, tap.border]
                y, x = (stage.reach[a].low + tap.shift[a] - source.reach[a].low for a in AXES)
                held[tap.leaf] = window[y : y + shape[0], x : x + shape[1]]
            done = store if stage is self.facts.stages[-1] else partial(keep, stage)
            runner.run(shape, all_held, done, held)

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
        down, across = (
            list(_pieces(corner[a] + stage.reach[a].low, shape[a], size, a in self.facts.periodic))
            for a, size in enumerate((height, width))
        )
        for y, row, rows in down:
            for x, column, columns in across:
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
            elif before or after:
                inside = np.arange(before, count - after)
                origins = np.pad(inside, (before, after), border.mode).tolist()  # type: ignore[call-overload]
                for line in (*range(before), *range(count - after, count)):
                    self.core.copy(lines[line], lines[origins[line]])

    def extent(self, stage: Stage) -> tuple[int, int]:
        return self.r.height + stage.reach[0].extra, self.r.width + stage.reach[1].extra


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
