"""The vector cores' part of a matmul: summing slices, and the elementwise work after that."""

from collections.abc import Sequence

import numpy as np

from tilecore.plugin import (
    Core,
    FusedTiles,
    Grid,
    Staging,
    Tile,
    View,
    align_up,
    broadcast_strides,
    ceil_div,
    offset_of,
    product,
)
from tilecore.strategies.cube_unit import Fetch, rows_by_unit
from tilecore.strategies.matmul.facts import MatmulFacts, Product
from tilecore.strategies.matmul.record import AnyRecord
from tilecore.strategies.matmul.sizes import G, M, N, Placement, distinct_dims

PARTIALS = "partial sums"  # in workspace: a whole output for each slice of the inner axis


def vector_buffers(core: Core, r: AnyRecord, facts: MatmulFacts) -> list[list[View]]:
    work = facts.products[0]
    region = work.summing if r.splitK > 1 else work.epilogue
    size, copies = r.ubM * r.ubN, facts.rules.copies
    return [region.allocate(core, size, copies, unit) for unit in range(core.vectors)]


class Finisher:
    """A block's vector cores, at work on one product."""

    def __init__(
        self,
        core: Core,
        r: AnyRecord,
        facts: MatmulFacts,
        work: Product,
        place: Placement,
        buffers: Sequence[Sequence[View]],
        staging: Sequence[Staging | None],
    ) -> None:
        self._core, self._r, self._facts, self._work, self._buffers = core, r, facts, work, buffers
        self._shape, self._distinct = place.dims[:G], distinct_dims(place, work)[:G]
        self._dense = broadcast_strides(self._distinct)  # of one slice's sums in workspace
        reads = list(enumerate(work.inputs))[work.extras_start :]
        writes = list(enumerate(work.outputs, len(work.inputs)))
        self._units = [
            FusedTiles(
                core,
                work.epilogue,
                own,
                {at: place.strides[row][:G] for row, at in reads},
                {at: place.strides[row][:G] for row, at in writes},
                input_offsets={at: place.offsets[row] for row, at in reads},
                output_offsets={at: place.offsets[row] for row, at in writes},
                unit=unit,
                staging=staging[unit],
            )
            for unit, own in enumerate(buffers)
        ]

    def take(self, tile: Tile, part: int, fetch: Fetch) -> None:
        """Share out a tile's rows, to be finished or, if they are one slice's, set aside."""
        core, r, origin = self._core, self._r, tile.origin
        for unit, first, count in rows_by_unit(tile.shape[0], core.vectors):
            pieces = Grid((count, tile.shape[1]), (r.ubM, r.ubN))
            for number in core.loop(0, pieces.count):
                (row, column), shape = pieces.tile(number)
                piece = Tile([*origin[:M], origin[M] + first + row, origin[N] + column], shape)
                sums = self._room(unit, 0, piece)
                fetch(sums[:, : shape[1]], first + row, column)
                if r.splitK == 1:
                    self._finish(unit, piece, sums)
                else:
                    at = self._partial(piece, part)
                    core.store(PARTIALS, at, sums[:, : shape[1]], self._dense[M:])

    def sum_slices(self) -> None:
        """Add the slices in their own order, so that the result depends on no core's timing."""
        core, r = self._core, self._r
        grid, workers = Grid(self._shape, [1] * M + [r.ubM, r.ubN]), core.blocks * core.vectors
        for unit in range(core.vectors):
            worker = unit * core.blocks + core.index
            for turn in core.loop(0, ceil_div(grid.count - worker, workers)):
                origin, shape = grid.tile(turn * workers + worker)
                piece = Tile(origin, shape[M:])
                incoming, total = self._room(unit, 0, piece), self._room(unit, 1, piece)
                rows, columns = (min(shape[axis], self._distinct[axis]) for axis in (M, N))
                terms = incoming[:rows] if columns == shape[N] else incoming[:rows, :1]
                core.fill(total, 0)
                for part in core.loop(0, r.splitK):
                    at = self._partial(piece, part)
                    core.load(incoming[:rows, :columns], PARTIALS, at, self._dense[M:])
                    core.map(np.add, total, total, terms)
                self._finish(unit, piece, total)

    def _room(self, unit: int, which: int, piece: Tile) -> View:
        """The incoming sums (0) or their total (1), in rows that each start on a block."""
        buffer = self._buffers[unit][len(self._work.epilogue.buffers) - 1 + which]
        shape = piece.shape[0], align_up(piece.shape[1], self._facts.lanes)
        return buffer.carve(shape, self._facts.rules.accumulator)

    def _partial(self, piece: Tile, part: int) -> int:
        return part * product(self._distinct) + offset_of(piece.origin, self._dense)

    def _finish(self, unit: int, piece: Tile, sums: View) -> None:
        self._units[unit].run(piece, {self._work.source: sums}, room=sums.shape)
