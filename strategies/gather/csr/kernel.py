"""The kernel of `gather.csr`."""

from collections.abc import Iterator

import numpy as np

from tilecore.plugin import (
    Barrier,
    Core,
    Grid,
    Tile,
    share,
    widened,
)
from tilecore.strategies.gather.csr.path import Path
from tilecore.strategies.gather.csr.planner import CsrFacts, CsrMatmulData
from tilecore.strategies.gather.sums import SumTiles
from tilecore.strategies.matrix_tiles import MatrixTiles


def csr_kernel(core: Core, r: CsrMatmulData, facts: CsrFacts) -> Iterator[Barrier]:
    block = _Block(core, r, facts)
    block.path.validate()
    block.tiles.clear(block.sums, 0, (r.rows + r.path_cores) * r.inner)
    yield core.barrier()
    if core.index < r.path_cores:
        block.walk()
    yield core.barrier()
    block.add_carries()
    yield core.barrier()
    block.tiles.finish(block.sums, 1, r.rows * r.inner)


class _Block:
    """Earlier cores may have a share in a block's first row, so that goes to a carry of its own.

    The carries follow the rows in `sums`. Every other row has one core that adds to it.
    """

    def __init__(self, core: Core, r: CsrMatmulData, facts: CsrFacts) -> None:
        self.core, self.r, dtype = core, r, facts.after.node.dtype
        copies, elements = r.n_buffer_num, max(r.flat_run, r.tile_indices * r.pitch)
        self.strips = Grid((r.inner,), (r.tile_columns,))
        self.values = MatrixTiles(core, r, facts.values, r.nonzeros, r.tile_indices, copies)
        self.columns = MatrixTiles(core, r, facts.columns, r.nonzeros, r.tile_indices, copies)
        self.path = Path(core, r, facts.offsets)
        self.dense = MatrixTiles(core, r, facts.dense, r.inner, elements, copies)
        after = MatrixTiles(core, r, facts.after, r.rows * r.inner, elements, copies)
        self.tiles = SumTiles(core, after, dtype, r.flat_run, r.used_cores)
        self.weights = self.columns.carve("weights", (r.tile_indices,), widened(dtype))
        self.sums = core.workspace("row sums", (r.rows + r.path_cores) * r.inner, widened(dtype))
        self.carried = core.workspace("carried rows", r.path_cores, facts.offsets.dtype)

    def walk(self) -> None:
        core, r, path = self.core, self.r, self.path
        first, last = share(r.tiles, r.path_cores, core.index)
        first_row = path.seek(first * r.tile_indices)
        core.fill(path.row_ids[:1], first_row)
        core.store(self.carried, core.index, path.row_ids[:1])
        grid = Grid((r.rows + r.nonzeros,), (r.tile_indices,))
        for number in core.loop(first, last):
            (step,), (steps,) = grid.tile(number)
            start, count = path.advance(step, steps)
            if count:
                path.redirect(count, first_row, r.rows + core.index)
                self._add_products(start, count)

    def _add_products(self, start: int, count: int) -> None:
        core, r, tiles, nonzeros = self.core, self.r, self.tiles, Tile((0, start), (count,))
        values = self.values.load(nonzeros, self.values.carve("value block", (count,)))
        columns = self.columns.load(nonzeros, self.columns.carve("column block", (count,)))
        core.copy(self.weights[:count], values)
        for strip in core.loop(0, self.strips.count):
            (column,), (width,) = self.strips.tile(strip)
            tile, products = tiles.arrival((count, r.pitch)), tiles.sums((count, r.pitch))
            self.dense.gather(tile, width, columns, r.dense_rows, column)
            core.map(np.multiply, products, tiles.widen(tile), self.weights[:count, None])
            rows, ids = r.rows + r.path_cores, self.path.row_ids[:count]
            core.scatter(self.sums, ids, products[:, :width], rows, r.inner, column)

    def add_carries(self) -> None:
        core, r = self.core, self.r
        blocks = Grid((r.path_cores,), (r.tile_indices,))
        for (column,), (width,) in self.strips.tiles(core, r.used_cores):
            for number in core.loop(0, blocks.count):
                (first,), (count,) = blocks.tile(number)
                ids = self.path.row_ids[:count]
                carries = self.tiles.sums((count, r.pitch))[:, :width]
                core.load(ids, self.carried, first)
                core.load(carries, self.sums, (r.rows + first) * r.inner + column, (r.inner, 1))
                core.scatter(self.sums, ids, carries, r.rows, r.inner, column)
