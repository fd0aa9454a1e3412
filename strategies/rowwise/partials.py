"""Partial results of folds, and how those of chunks or of cores merge."""

from collections.abc import Sequence

import numpy as np

from tilecore.plugin import COMBINE, Core, View, itemsize, largest, neutral
from tilecore.strategies.rowwise.budget import CHUNK_SLOTS
from tilecore.strategies.rowwise.record import RowwiseFacts, RowwiseTilingData
from tilecore.strategies.rowwise.steps import Fold, Sweep
from tilecore.strategies.rowwise.tiles import Place, Tiles

_COUNT = "partial count"
SCRATCH = "partial scratch"
_NO_TERMS = 1e-30  # the count of an empty chunk: it has no weight, yet its mean is not 0 / 0


def partials_of(sweeps: Sequence[Sweep]) -> dict[str, str]:
    """The dtype of each buffer of partial results, by name."""
    found: dict[str, str] = {}
    for sweep in sweeps:
        found |= {name: dtype for name, (dtype, _) in _states(sweep).items()}
        if any(fold.leader for fold in sweep.folds):
            found[SCRATCH] = "float32"
    return found


def _name(fold: Fold) -> str:
    return f"partial {fold.result.name}"


def _states(sweep: Sweep) -> dict[str, tuple[str, np.ufunc]]:
    """What a sweep carries from chunk to chunk: its dtype, and how two of it combine."""
    states = {_name(fold): (fold.result.dtype, COMBINE[fold.kind]) for fold in sweep.folds}
    for fold in sweep.folds:
        if fold.leads and fold.kind == "mean":
            states[f"{_COUNT} {fold.result.name}"] = ("float32", np.add)
    return states


class Partials:
    """Each partial result has slots: for chunks that are yet to be merged, or for each core."""

    def __init__(self, core: Core, r: RowwiseTilingData, facts: RowwiseFacts, tiles: Tiles) -> None:
        self._core, self._tiles, self._r, self._facts = core, tiles, r, facts
        self._slots = max(CHUNK_SLOTS, r.splits)
        self._buffers: dict[str, View] = {}
        self._strides: dict[str, list[int]] = {}  # the same in UB and in workspace
        self._views: dict[tuple[str, tuple[int, ...]], View] = {}
        for name, dtype in facts.partials.items():
            slot_pitch = tiles.slot_pitch(itemsize(dtype))
            slot_pitches = [slot_pitch, *tiles.row_pitches(itemsize(dtype))]
            self._strides[name] = slot_pitches
            self._buffers[name] = tiles.buffers[name].carve((self._slots, slot_pitch), dtype)

    def share(self) -> None:
        """Give each core a slot of workspace."""
        for name, dtype in self._facts.partials.items():
            if name != SCRATCH:
                self._core.workspace(name, self._r.used_cores * self._strides[name][0], dtype)

    def reduce(self, fold: Fold, sweep: Sweep, place: Place, slot: int) -> None:
        """Reduce one chunk. A mean or maximum that a sum needs at once also gets its result."""
        core, tiles, combine = self._core, self._tiles, COMBINE[fold.kind]
        partial = self._all(_name(fold), place)[slot]
        provisional, terms = tiles.fold_views(fold, sweep, place)
        is_empty = self._facts.has_views and terms.size == 0  # it ends before the row does
        if is_empty:
            core.fill(partial, neutral(combine, partial.dtype))
        else:
            core.fold(combine, partial, terms, tiles.axes)
        if not fold.leads:
            return
        if fold.kind == "max":
            # A chunk that is all -inf must add exp(-inf) = 0, not exp(-inf + inf).
            core.map(np.maximum, provisional, partial, _lowest(fold))
        elif is_empty:
            core.fill(self._counts(fold, place)[slot], _NO_TERMS)
            core.fill(provisional, 0)
        else:
            count = tiles.per_row(terms.shape)
            core.fill(self._counts(fold, place)[slot], count)
            core.map(np.divide, provisional, partial, count)

    def merge(self, sweep: Sweep, place: Place, slot: int) -> None:
        """Merge the next slot into this one."""
        self._rebase(sweep, place, slice(slot, slot + 2))
        for name, (_, combine) in _states(sweep).items():
            partials = self._all(name, place)
            self._core.map(combine, partials[slot], partials[slot], partials[slot + 1])

    def publish(self, sweep: Sweep, place: Place) -> None:
        """Put this core's results in its slot of workspace."""
        for name in _states(sweep):
            pitch, *strides = self._strides[name]
            self._core.store(name, self._core.index * pitch, self._all(name, place)[0], strides)

    def collect(self, sweep: Sweep, place: Place, row_tile: int) -> None:
        """Merge the results of all the cores that share these rows. Each gets the same bits."""
        splits = self._r.splits
        for name in _states(sweep):
            strides = self._strides[name]
            partials = self._all(name, place)[:splits]
            self._core.load(partials, name, row_tile * splits * strides[0], strides)
        self._rebase(sweep, place, slice(splits))
        for name, (_, combine) in _states(sweep).items():
            partials = self._all(name, place)[:splits]
            self._core.fold(combine, partials[0], partials, 0)

    def finish(self, sweep: Sweep, place: Place) -> None:
        """Turn slot 0 into the result of each reduction."""
        core = self._core
        for fold in sweep.folds:
            result = self._tiles.fold_views(fold, sweep, place)[0]
            total = self._all(_name(fold), place)[0]
            if fold.leader is not None and fold.leader.kind == "max":
                # As in numpy, a row that is all -inf sums to NaN.
                top = self._all(_name(fold.leader), place)[0]
                core.map(np.subtract, result, top, top)
                core.map(np.add, total, total, result)
            if fold.kind == "mean":
                core.map(np.divide, result, total, self._tiles.length(fold))
            else:
                core.copy(result, total)

    def _rebase(self, sweep: Sweep, place: Place, slots: slice) -> None:
        for fold in sweep.folds:
            if fold.leader is not None:
                rebase = self._rescale if fold.leader.kind == "max" else self._recentre
                rebase(fold, fold.leader, sweep, place, slots)

    def _rescale(self, fold: Fold, leader: Fold, sweep: Sweep, place: Place, slots: slice) -> None:
        """Online softmax: make each sum of exponentials one about the greatest maximum."""
        core, top = self._core, self._tiles.fold_views(leader, sweep, place)[0]
        sums, tops, factors = (
            self._all(name, place)[slots] for name in (_name(fold), _name(leader), SCRATCH)
        )
        core.fold(np.maximum, top, tops, 0)
        core.map(np.maximum, top, top, _lowest(leader))
        core.map(np.subtract, factors, tops, top)
        core.map(np.exp, factors, factors)
        core.map(np.multiply, sums, sums, factors)

    def _recentre(self, fold: Fold, leader: Fold, sweep: Sweep, place: Place, slots: slice) -> None:
        """Welford's method, by chunks: make each sum of squares one about the common mean."""
        core, counts = self._core, self._counts(leader, place)[slots]
        mean, count = (self._tiles.fold_views(each, sweep, place)[0] for each in (leader, fold))
        squares, sums, shifts = (
            self._all(name, place)[slots] for name in (_name(fold), _name(leader), SCRATCH)
        )
        core.fold(np.add, mean, sums, 0)
        core.fold(np.add, count, counts, 0)
        core.map(np.divide, mean, mean, count)
        core.map(np.divide, shifts, sums, counts)
        core.map(np.subtract, shifts, shifts, mean)
        core.map(np.multiply, shifts, shifts, shifts)
        core.map(np.multiply, shifts, shifts, counts)
        core.map(np.add, squares, squares, shifts)

    def _counts(self, leader: Fold, place: Place) -> View:
        return self._all(f"{_COUNT} {leader.result.name}", place)

    def _all(self, name: str, place: Place) -> View:
        """Every slot, for the rows of this tile."""
        sizes = place.window.sizes
        if (name, sizes) not in self._views:
            shape = [self._slots, *self._tiles.rows_in(place.window)]
            self._views[name, sizes] = self._buffers[name].strided(shape, self._strides[name])
        return self._views[name, sizes]


def _lowest(leader: Fold) -> float:
    return -largest(leader.operand.dtype)
