"""What the kernels that add rows together share: tiles in the dtype of the sums."""

from collections.abc import Iterator, Sequence

import numpy as np

from tilecore.plugin import (
    WORTH_A_TILE,
    Core,
    Grid,
    Node,
    Tile,
    View,
    align_up,
    even_piece,
    itemsize,
    widened,
)
from tilecore.strategies.matrix_tiles import (
    Fused,
    Fuser,
    MatrixTiles,
)


def fuse_sums(fuser: Fuser, anchor: Node) -> Fused:
    wide = widened(anchor.dtype)
    return fuser.after(
        anchor, wide, ("staged", itemsize(wide), True), ("sums", itemsize(wide), True)
    )


def flat_run(size: int, room: int, lanes: int, cores: int, sum_bytes: int) -> int:
    """The tile for the phases that walk the result as one flat range."""
    return align_up(even_piece(size, max(lanes, room), WORTH_A_TILE // sum_bytes, 1, cores), lanes)


class SumTiles:
    """Data arrives in one buffer, and sums are formed in another."""

    def __init__(self, core: Core, after: MatrixTiles, dtype: str, run: int, workers: int) -> None:
        self._core, self._after, self._run, self._workers = core, after, run, workers
        self._dtype, self._wide = dtype, widened(dtype)

    def arrival(self, shape: Sequence[int]) -> View:
        """Where to load a tile of the operator's data."""
        return self._after.carve("staged", shape, self._dtype)

    def sums(self, shape: Sequence[int]) -> View:
        return self._after.carve("sums", shape, self._wide)

    def widen(self, tile: View) -> View:
        """A tile that has arrived, in the dtype of the sums."""
        if tile.dtype == self._wide:
            return tile
        self._core.copy(self.sums(tile.shape), tile)
        return self.sums(tile.shape)

    def runs(self, size: int) -> Iterator[Tile]:
        """This block's part of a flat range."""
        return Grid((size,), (self._run,)).tiles(self._core, self._workers)

    def clear(self, tensor: str, offset: int, size: int) -> None:
        for (start,), shape in self.runs(size):
            self._core.fill(self.sums(shape), 0)
            self._core.store(tensor, offset + start, self.sums(shape))

    def finish(self, tensor: str, parts: int, size: int) -> None:
        """Add up the `parts` ranges at the start of a tensor in order, and write the outputs."""
        core = self._core
        for (start,), (length,) in self.runs(size):
            total, term = (
                self.sums((1, length)),
                self._after.carve("staged", (1, length), self._wide),
            )
            core.load(total, tensor, start)
            for part in core.loop(1, parts):
                core.load(term, tensor, part * size + start)
                core.map(np.add, total, total, term)
            self._after.store(Tile((0, start), (1, length)), total)
