"""The vector cores' part of a matmul: summing slices, and the elementwise work after that."""

import attrs
import numpy as np

from tilecore.plugin import (
    Core,
    Node,
    Runner,
    View,
    align_up,
    broadcast_strides,
    ceil_div,
    offset_of,
    unravel,
    widened,
)
from tilecore.strategies.cube_unit import Fetch, extent, rows_by_unit
from tilecore.strategies.matmul.facts import MatmulFacts
from tilecore.strategies.matmul.record import MatmulTilingData

PARTIALS = "partial sums"  # in workspace: a whole output for each slice of the inner axis


@attrs.frozen(eq=False)
class Tile:
    """A rectangle of one matrix of the output."""

    batch: int
    row: int
    column: int
    rows: int
    columns: int

    def offset(self, r: MatmulTilingData) -> int:
        return (self.batch * r.M + self.row) * r.N + self.column


class Finisher:
    """A block's vector cores."""

    def __init__(self, core: Core, r: MatmulTilingData, facts: MatmulFacts) -> None:
        self._core, self._r = core, r
        self._units = [_VectorCore(core, r, facts, unit) for unit in range(core.vectors)]

    def take(self, tile: Tile, part: int, fetch: Fetch) -> None:
        """Share out a tile's rows, to be finished or, if they are one slice's, set aside."""
        core, r = self._core, self._r
        across = ceil_div(tile.columns, r.ubN)
        for unit, first, count in rows_by_unit(tile.rows, core.vectors):
            vector = self._units[unit]
            for number in core.loop(0, ceil_div(count, r.ubM) * across):
                i, j = divmod(number, across)
                row, column = first + i * r.ubM, j * r.ubN
                shape = extent(i, r.ubM, count), extent(j, r.ubN, tile.columns)
                piece = Tile(tile.batch, tile.row + row, tile.column + column, *shape)
                sums = vector.padded(vector.incoming, piece)
                fetch(sums[:, : piece.columns], row, column)
                if r.splitK == 1:
                    vector.finish(piece, sums)
                else:
                    at = part * r.BatchNum * r.M * r.N + piece.offset(r)
                    core.store(PARTIALS, at, sums[:, : piece.columns], (r.N, 1))

    def sum_slices(self) -> None:
        """Add the slices in their own order, so that the result depends on no core's timing."""
        core, r = self._core, self._r
        grid = (r.BatchNum, ceil_div(r.M, r.ubM), ceil_div(r.N, r.ubN))
        pieces, workers = grid[0] * grid[1] * grid[2], core.blocks * core.vectors
        for unit, vector in enumerate(self._units):
            worker = unit * core.blocks + core.index
            for turn in core.loop(0, ceil_div(pieces - worker, workers)):
                batch, i, j = unravel(turn * workers + worker, grid)
                shape = extent(i, r.ubM, r.M), extent(j, r.ubN, r.N)
                vector.sum_slices(Tile(batch, i * r.ubM, j * r.ubN, *shape))


class _VectorCore:
    def __init__(self, core: Core, r: MatmulTilingData, facts: MatmulFacts, unit: int) -> None:
        self._core, self._r, self._facts = core, r, facts
        rules, epilogue, size = facts.rules, facts.epilogue, r.ubM * r.ubN
        self.incoming = core.alloc("incoming", "ub", (size,), rules.accumulator, rules.copies, unit)
        if r.splitK > 1:
            self._total = core.alloc("total", "ub", (size,), rules.accumulator, 1, unit)
        buffers = []
        for index, buffer in enumerate(epilogue.program.buffers):
            shape, copies = (size, buffer.element_bytes), rules.copies if buffer.transferred else 1
            buffers.append(core.alloc(f"buffer{index}", "ub", shape, "uint8", copies, unit))
        self._runner = Runner(core, epilogue.program, buffers)
        self._strides = dict(zip(epilogue.tensors, map(broadcast_strides, r.inputDims[2:])))
        self._scalars = {}
        for leaf in epilogue.scalars:
            self._scalars[leaf] = core.alloc(leaf.name, "reg", (), widened(leaf.dtype), 1, unit)
            core.load(self._scalars[leaf], leaf.name, 0)

    def padded(self, buffer: View, piece: Tile) -> View:
        """A buffer as the piece's rows, each of which starts on a block."""
        return buffer.carve((piece.rows, align_up(piece.columns, self._facts.lanes)))

    def sum_slices(self, piece: Tile) -> None:
        core, r = self._core, self._r
        total, incoming = self.padded(self._total, piece), self.padded(self.incoming, piece)
        core.fill(total, 0)
        for part in core.loop(0, r.splitK):
            at = part * r.BatchNum * r.M * r.N + piece.offset(r)
            core.load(incoming[:, : piece.columns], PARTIALS, at, (r.N, 1))
            core.map(np.add, total, total, incoming)
        self.finish(piece, total)

    def finish(self, piece: Tile, sums: View) -> None:
        core, r, epilogue = self._core, self._r, self._facts.epilogue

        def load(leaf: Node, view: View, spare: View | None) -> None:
            strides, view = self._strides[leaf], view[:, : piece.columns]
            at = offset_of([*unravel(piece.batch, r.batchDims), piece.row, piece.column], strides)
            down, across = strides[-2:]
            if spare is None or (down and across):
                core.load(view, leaf.name, at, (down, across))
            else:
                source = spare.carve((piece.rows if down else 1, piece.columns if across else 1))
                core.load(source, leaf.name, at, (down, across))
                core.copy(view, source)

        def store(port: int, view: View) -> None:
            core.store(epilogue.outputs[port], piece.offset(r), view[:, : piece.columns], (r.N, 1))

        self._runner.run(sums.shape, load, store, {epilogue.source: sums, **self._scalars})
