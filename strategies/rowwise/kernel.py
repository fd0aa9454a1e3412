"""The kernels of the row-wise strategies."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from tilecore.plugin import COMBINE, Barrier, Core, dealt, neutral, product, share
from tilecore.strategies.rowwise.partials import Partials
from tilecore.strategies.rowwise.record import RowwiseFacts, RowwiseTilingData
from tilecore.strategies.rowwise.steps import Fold, Step, Sweep
from tilecore.strategies.rowwise.tiles import Place, Tiles

_LEAST_GROUP = 16  # chunks


def resident_kernel(core: Core, r: RowwiseTilingData, facts: RowwiseFacts) -> None:
    if not _has_work(core, r, facts):
        return
    tiles, (sweep,) = Tiles(core, r, facts), facts.sweeps
    for row_tile in dealt(core, r.row_tiles, r.used_cores):
        place = tiles.place(row_tile, 0)
        tiles.load(tiles.loaded, place)
        for step in sweep.body:
            if not isinstance(step, Fold):
                tiles.run(step, sweep, place)
                continue
            (result, terms), combine = tiles.fold_views(step, sweep, place), COMBINE[step.kind]
            if terms.size:
                core.fold(combine, result, terms, tiles.axes)
            else:
                core.fill(result, neutral(combine, result.dtype))
            if step.kind == "mean":
                core.map(np.divide, result, result, tiles.length(step))


def streamed_kernel(core: Core, r: RowwiseTilingData, facts: RowwiseFacts) -> None:
    if not _has_work(core, r, facts):
        return
    chunks = _Chunks(core, r, facts, 0, r.chunks)
    for row_tile in dealt(core, r.row_tiles, r.used_cores):
        place = chunks.begin(row_tile)
        for sweep in facts.sweeps[:-1]:
            chunks.reduce_rows(sweep, row_tile, place)
            chunks.partials.finish(sweep, place)
        chunks.write_rows(facts.sweeps[-1], row_tile, place)


def split_kernel(core: Core, r: RowwiseTilingData, facts: RowwiseFacts) -> Iterator[Barrier]:
    if not _has_work(core, r, facts):
        yield from (core.barrier() for _ in facts.sweeps[:-1])
        return
    row_tile, part = divmod(core.index, r.splits)
    chunks = _Chunks(core, r, facts, *share(r.chunks, r.splits, part))
    chunks.partials.share()
    place = chunks.begin(row_tile)
    for sweep in facts.sweeps[:-1]:
        chunks.reduce_rows(sweep, row_tile, place)
        chunks.partials.publish(sweep, place)
        yield core.barrier()
        chunks.partials.collect(sweep, place, row_tile)
        chunks.partials.finish(sweep, place)
    chunks.write_rows(facts.sweeps[-1], row_tile, place)


class _Chunks:
    """A core's walk over the chunks [first, stop) of its rows."""

    def __init__(
        self, core: Core, r: RowwiseTilingData, facts: RowwiseFacts, first: int, stop: int
    ) -> None:
        self._core, self._first, self._stop = core, first, stop
        self._group = max(_LEAST_GROUP, math.isqrt(r.chunks // r.splits))
        self._tiles = tiles = Tiles(core, r, facts)
        self.partials = Partials(core, r, facts, tiles)
        # A core with a single chunk holds it through every sweep.
        several = bool(stop - first > 1)
        self._streamed = [
            name for name in tiles.loaded if several and tiles.moves_with_chunks(name)
        ]
        self._held = [name for name in tiles.loaded if name not in self._streamed]

    def begin(self, row_tile: int) -> Place:
        place = self._tiles.place(row_tile, self._first)
        self._tiles.load(self._held, place)
        return place

    def reduce_rows(self, sweep: Sweep, row_tile: int, start: Place) -> None:
        """Read the rows once, and leave the results of one level of reductions in slot 0."""
        for chunk, place in self._loaded(sweep, row_tile, start):
            self._accumulate(sweep, place, chunk)

    def write_rows(self, sweep: Sweep, row_tile: int, start: Place) -> None:
        """Read the rows for the last time, and compute and store the outputs."""
        for _, place in self._loaded(sweep, row_tile, start):
            self._compute(sweep.body, sweep, place)

    def _loaded(self, sweep: Sweep, row_tile: int, start: Place) -> Iterator[tuple[int, Place]]:
        self._compute(sweep.before, sweep, start)
        streamed = [name for name in sweep.inputs if name in self._streamed]
        for chunk in self._core.loop(self._first, self._stop) if sweep.body else ():
            place = self._tiles.place(row_tile, chunk)
            self._tiles.load(streamed, place)
            yield chunk, place

    def _accumulate(self, sweep: Sweep, place: Place, chunk: int) -> None:
        """Chunks merge in groups first: a long total would round each single one away."""
        group, position = divmod(chunk - self._first, self._group)
        top = slot = 1 if group else 0
        if position:
            slot += 1
        self._reduce_chunk(sweep, place, slot)
        if top and (position == self._group - 1 or chunk == self._stop - 1):
            top = 0
        for into in reversed(range(top, slot)):
            self.partials.merge(sweep, place, into)

    def _reduce_chunk(self, sweep: Sweep, place: Place, slot: int) -> None:
        for step in sweep.body:
            if isinstance(step, Fold):
                self.partials.reduce(step, sweep, place, slot)
            else:
                self._tiles.run(step, sweep, place)

    def _compute(self, steps: Sequence[Step], sweep: Sweep, place: Place) -> None:
        for step in steps:
            assert not isinstance(step, Fold)
            self._tiles.run(step, sweep, place)


def _has_work(core: Core, r: RowwiseTilingData, facts: RowwiseFacts) -> bool:
    outputs = r.tensor_shapes[facts.inputs :]
    return any(map(product, outputs)) and bool(core.index < r.used_cores)
