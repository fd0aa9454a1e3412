"""The kernel of `two_axis.resident`."""

from collections.abc import Iterator

import numpy as np

from tilecore.plugin import Barrier, Core, FusedTiles, Grid, Tile, View, neutral
from tilecore.strategies.two_axis.planner import TwoAxisFacts, TwoAxisTilingData, varies
from tilecore.strategies.two_axis.steps import (
    COLUMNS,
    ROWS,
    Accumulate,
    Compute,
    Convert,
    Load,
    ReduceRows,
    Step,
    Value,
)


def two_axis_kernel(core: Core, r: TwoAxisTilingData, facts: TwoAxisFacts) -> Iterator[Barrier]:
    rows = _Rows(core, r, facts)
    strides = [[each] for each in r.by_column]
    buffers = facts.after.allocate(core, r.strip, 1)
    after = FusedTiles(core, facts.after, buffers, strides, dict.fromkeys(facts.after.stores, (1,)))

    for step in facts.body:
        if isinstance(step, Load) and not rows.has_rows(step.result.like):
            rows.run(step, 0, 1)
    for step in facts.once:
        rows.run(step, 0, 1)
    for (first,), (count,) in Grid([r.rows], [r.tile_rows]).tiles(core, core.blocks):
        for step in facts.body:
            if not isinstance(step, Load) or rows.has_rows(step.result.like):
                rows.run(step, first, count)

    for step, total in rows.totals.items():
        if r.tile_rows > 1:
            core.fold(step.combine, total[0, : r.columns], total[:, : r.columns], 0)
        if core.blocks > 1:
            core.workspace(_partials(step), core.blocks * r.pitch, total.dtype)
            core.store(_partials(step), core.index * r.pitch, total[0, : r.columns])
    if core.blocks > 1:
        yield core.barrier()

    for strip in Grid([r.columns], [r.strip]).tiles(core, core.blocks):
        (start,), (width,) = strip
        results = {}
        for step, total in rows.totals.items():
            partials = total[:1, start : start + width]
            if core.blocks > 1:
                partials = total.carve((core.blocks, r.strip))[:, :width]
                core.load(partials, _partials(step), start, [r.pitch, 1])
                core.fold(step.combine, partials[0], partials, 0)
            if step.fold.op.name == "mean":
                core.map(np.divide, partials[0], partials[0], r.rows)
            results[step.fold] = partials[0]
        after.run(strip, results)


def _partials(step: Accumulate) -> str:
    return f"partial {step.fold.name}"


class _Rows:
    """One core's buffers, and its steps on a tile of whole rows."""

    def __init__(self, core: Core, r: TwoAxisTilingData, facts: TwoAxisFacts) -> None:
        self._core, self._r, self._homes = core, r, facts.homes
        self._buffers = []
        for each in facts.buffers:
            height, width = self._room(each.like, r.tile_rows)
            copies = r.n_buffer_num if each.moved and self.has_rows(each.like) else 1
            size = height * width * each.element_bytes
            self._buffers.append(core.alloc(each.name, "ub", (size,), "uint8", copies))
        self._regions = {
            step: FusedTiles(core, step.region, [self._home(each) for each in step.slots])
            for step in (*facts.once, *facts.body)
            if isinstance(step, Compute)
        }
        # With a tile's shape, a running result takes a tile in by one elementwise step.
        self.totals: dict[Accumulate, View] = {}
        size = max(r.tile_rows * r.pitch, core.blocks * r.strip)
        for step in facts.totals:
            buffer = core.alloc(f"total {step.fold.name}", "ub", (size,), step.source.dtype)
            self.totals[step] = buffer.carve((r.tile_rows, r.pitch))
            core.fill(self.totals[step], neutral(step.combine, buffer.dtype))

    def has_rows(self, like: int) -> bool:
        return varies(like, ROWS, self._r.by_row) == 1

    def run(self, step: Step, first: int, count: int) -> None:
        """One step on `count` rows."""
        core = self._core
        if isinstance(step, Load):
            view = self._data(step.result, count)
            core.load(view, step.tensor, first * view.shape[1])
        elif isinstance(step, Compute):
            held = {node: self._view(value, count) for node, value in step.held.items()}
            self._regions[step].run(Tile((0, 0), self._room(step.result.like, count)), held)
        elif isinstance(step, Convert):
            core.copy(self._view(step.result, count), self._view(step.source, count))
        elif isinstance(step, ReduceRows):
            result = self._view(step.result, count)
            core.fold(step.combine, result, self._data(step.source, count), 1)
            if step.is_mean:
                core.map(np.divide, result, result, self._r.columns)
        elif isinstance(step, Accumulate):
            total = self.totals[step][:count]
            core.map(step.combine, total, total, self._view(step.source, count))
        else:
            view = self._data(step.source, count)
            core.store(step.tensor, first * view.shape[1], view)

    def _room(self, like: int, count: int) -> tuple[int, int]:
        has_columns = varies(like, COLUMNS, self._r.by_column) == 1
        return count if self.has_rows(like) else 1, self._r.pitch if has_columns else 1

    def _home(self, value: Value) -> View:
        return self._buffers[self._homes[value]]

    def _view(self, value: Value, count: int) -> View:
        """With the padding of its rows, which is undefined."""
        return self._home(value).carve(self._room(value.like, count), value.dtype)

    def _data(self, value: Value, count: int) -> View:
        view = self._view(value, count)
        return view[:, : min(view.shape[1], self._r.columns)]
