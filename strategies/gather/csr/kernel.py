"""The kernel of `gather.csr`."""

from collections.abc import Iterator

import numpy as np

from tilecore.plugin import Barrier, Core, ceil_div, share
from tilecore.strategies.gather.csr.path import Path
from tilecore.strategies.gather.csr.planner import CsrMatmulData
from tilecore.strategies.gather.sums import SumFacts, SumTiles
from tilecore.strategies.pieces import dealt, piece_at


def csr_kernel(core: Core, r: CsrMatmulData, facts: SumFacts) -> Iterator[Barrier]:
    block = _Block(core, r, facts)
    block.path.validate()
    block.tiles.clear(block.sums, 0, (r.rows + r.path_cores) * r.inner, r.flat_run, r.used_cores)
    yield core.barrier()
    if core.index < r.path_cores:
        block.walk()
    yield core.barrier()
    block.add_carries()
    yield core.barrier()
    block.tiles.finish(block.sums, 1, r.rows * r.inner, r.flat_run, r.used_cores)


class _Block:
    """Earlier cores may have a share in a block's first row, so that goes to a carry of its own.

    The carries follow the rows in `sums`. Every other row has one core that adds to it.
    """

    def __init__(self, core: Core, r: CsrMatmulData, facts: SumFacts) -> None:
        self.core, self.r, self.facts = core, r, facts
        values, columns, offsets, _ = facts.operands
        copies, shape = r.n_buffer_num, (r.tile_indices,)
        self.strips = ceil_div(r.inner, r.tile_columns)
        self.values = core.alloc("value block", "ub", shape, values.dtype, copies)
        self.columns = core.alloc("column block", "ub", shape, columns.dtype, copies)
        self.weights = core.alloc("weights", "ub", shape, facts.sum_dtype)
        self.path = Path(core, r, offsets)
        self.tiles = SumTiles(core, facts, max(r.flat_run, r.tile_indices * r.pitch), copies)
        self.sums = core.workspace("row sums", (r.rows + r.path_cores) * r.inner, facts.sum_dtype)
        self.carried = core.workspace("carried rows", r.path_cores, offsets.dtype)

    def walk(self) -> None:
        core, r, path = self.core, self.r, self.path
        first, last = share(r.tiles, r.path_cores, core.index)
        first_row = path.seek(first * r.tile_indices)
        core.fill(path.row_ids[:1], first_row)
        core.store(self.carried, core.index, path.row_ids[:1])
        for tile in core.loop(first, last):
            start, count = path.advance(*piece_at(tile, r.tile_indices, r.rows + r.nonzeros))
            if count:
                path.redirect(count, first_row, r.rows + core.index)
                self._add_products(start, count)

    def _add_products(self, start: int, count: int) -> None:
        core, r, tiles = self.core, self.r, self.tiles
        values, columns, _, dense = (operand.name for operand in self.facts.operands)
        core.load(self.values[:count], values, start)
        core.load(self.columns[:count], columns, start)
        core.copy(self.weights[:count], self.values[:count])
        for strip in core.loop(0, self.strips):
            column, width = piece_at(strip, r.tile_columns, r.inner)
            tile, products = tiles.arrival((count, r.pitch)), tiles.sums.carve((count, r.pitch))
            core.gather(tile[:, :width], dense, self.columns[:count], r.dense_rows, r.inner, column)
            core.map(np.multiply, products, tiles.widen(tile), self.weights[:count, None])
            rows, ids = r.rows + r.path_cores, self.path.row_ids[:count]
            core.scatter(self.sums, ids, products[:, :width], rows, r.inner, column)

    def add_carries(self) -> None:
        core, r = self.core, self.r
        for strip in dealt(core, self.strips, r.used_cores):
            column, width = piece_at(strip, r.tile_columns, r.inner)
            for number in core.loop(0, ceil_div(r.path_cores, r.tile_indices)):
                first, count = piece_at(number, r.tile_indices, r.path_cores)
                ids = self.path.row_ids[:count]
                carries = self.tiles.sums.carve((count, r.pitch))[:, :width]
                core.load(ids, self.carried, first)
                core.load(carries, self.sums, (r.rows + first) * r.inner + column, (r.inner, 1))
                core.scatter(self.sums, ids, carries, r.rows, r.inner, column)
