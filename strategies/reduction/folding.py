"""The tiles of the folds' operands, and the two ways to fold them: a tree, and a search."""

from collections.abc import Callable, Sequence

import numpy as np

from tilecore.plugin import (
    Core,
    FusedTiles,
    Tile,
    View,
    align_up,
    dense_strides,
    itemsize,
    kind_of,
    neutral,
    offset_of,
    product,
)
from tilecore.strategies.reduction.axes import MOST_AXES, Axes
from tilecore.strategies.reduction.facts import POSITION, Fold, ReductionFacts
from tilecore.strategies.reduction.records import ReduceTilingData
from tilecore.strategies.reduction.tiles import tree_levels


class Operands:
    """The maps before the folds. A tile is [lanes, slots] in tail-R, [slots, lanes] in tail-A."""

    def __init__(
        self,
        core: Core,
        r: ReduceTilingData,
        facts: ReductionFacts,
        lanes: Axes,
        slots: Axes,
        buffers: Sequence[View],
        bind: Callable[..., FusedTiles],
    ) -> None:
        self._core, self.lanes, self.slots = core, lanes, slots
        self.axis = 0 if r.axis_num % 2 else 1  # that of the slots
        self._room = self._joined(lanes.room, slots.room)
        given = {0: r.axis_stride} if facts.plain else dict(zip(facts.pre_inputs, r.pre_stride))
        strides = {
            at: self._joined(each[0:MOST_AXES:2], each[1:MOST_AXES:2]) for at, each in given.items()
        }
        self._pre = {}
        for node, fold in facts.folds.items():
            # A partner is made in the first extra buffer, so that it can meet the tile before it.
            partner = list(buffers)
            partner[fold.result_buffer] = buffers[facts.p_pre]
            for is_partner, own in ((False, buffers), (True, partner)):
                self._pre[node, is_partner] = bind(fold.pre, own, strides)

    def build(self, fold: Fold, job: Tile, chunk: Tile, is_partner: bool = False) -> View:
        """Load one tile, apply `pre` to all of it, then make the slots without data neutral."""
        tile = Tile(self._joined(job.origin, chunk.origin), self._joined(job.shape, chunk.shape))
        (view,) = self._pre[fold.node, is_partner].run(tile, room=self._room)
        first = len(job.shape) * self.axis
        for axis, (size, room) in enumerate(zip(chunk.shape, self.slots.room), first):
            if size < room:
                gap = view[(slice(None),) * axis + (slice(size, None),)]
                self._core.fill(gap, neutral(fold.combine, fold.dtype))
        return view.carve(self._joined([self.lanes.size], [self.slots.size]))

    def _joined(self, kept: Sequence[int], folded: Sequence[int]) -> tuple[int, ...]:
        return (*kept, *folded) if self.axis else (*folded, *kept)


class Tree:
    """Pairs tiles, folds each pair, and adds the results up as a balanced binary tree."""

    def __init__(self, core: Core, operands: Operands, cache: View) -> None:
        self._core, self._operands, self._cache = core, operands, cache

    def fold_tiles(self, fold: Fold, job: Tile, first: int, count: int) -> list[View]:
        """The partial result of `count` tiles, for each lane."""
        core, operands, combine = self._core, self._operands, fold.combine
        lanes, chunk, depth = operands.lanes.size, operands.slots.tile, tree_levels(count)
        pitch = align_up(lanes, core.block_bytes // itemsize(fold.dtype))
        levels = self._cache.carve((depth, pitch), fold.dtype)[:, :lanes]
        span = 1 << (depth - 1)
        for k in core.loop(0, span):
            tile = operands.build(fold, job, chunk(first + k))
            if span + k < count:
                partner = operands.build(fold, job, chunk(first + span + k), True)
                core.map(combine, tile, tile, partner)
            height = int((k ^ (k + 1)).bit_length()) - 1  # the trailing ones of k
            level = levels[height]
            core.fold(combine, level, tile, operands.axis)
            for lower in range(height):
                core.map(combine, level, level, levels[lower])
        return [levels[depth - 1]]

    def fold_rows(self, fold: Fold, rows: Sequence[View]) -> list[View]:
        """The same, from a row of partial results for each core of a group."""
        total = self._cache.carve(rows[0].shape[1:], fold.dtype)
        self._core.fold(fold.combine, total, rows[0], 0)
        return [total]


class Search:
    """Finds the best value of each lane, and its lowest position. A NaN beats any number.

    `wide` has three tile-sized buffers, and `narrow` three output-sized ones.
    """

    def __init__(
        self, core: Core, operands: Operands, wide: Sequence[View], narrow: Sequence[View]
    ) -> None:
        self._core, self._operands = core, operands
        self._candidates, self._masks, self._slots = wide
        self._best, self._position, self._rival = narrow
        self._strides = dense_strides(operands.slots.sizes)
        # Chips have little or no 64-bit arithmetic, so positions are widened at the end.
        self._counter = "int32" if product(operands.slots.sizes) < 2**31 else POSITION

    def fold_tiles(self, fold: Fold, job: Tile, first: int, count: int) -> list[View]:
        """The best value in `count` tiles and its position, for each lane."""
        core, operands = self._core, self._operands
        lanes = (operands.lanes.size,)
        best, rival = (each.carve(lanes, fold.dtype) for each in (self._best, self._rival))
        position = self._position.carve(lanes, self._counter)
        slots = self._slots.carve((operands.slots.size,), "int32")
        core.iota(slots, 0)
        for number in core.loop(first, first + count):
            chunk = operands.slots.tile(number)
            tile = operands.build(fold, job, chunk)
            candidates = self._candidates.carve(tile.shape, "int32")
            is_first = bool(number == first)
            top = best if is_first else rival
            self._mark_winners(fold, top, candidates, tile, self._along(slots), operands.axis)
            slot = self._masks.carve(lanes, "int32")
            core.fold(np.minimum, slot, candidates, operands.axis)
            self._skip_padding(slot)
            if is_first:
                self._place(position, slot, chunk)
                continue
            # The rival's values are spent once it is known which lanes it wins.
            keeps = self._beats(self._candidates.carve((2, *lanes), "bool"), fold, best, rival)
            core.map(fold.combine, best, best, rival)
            later = self._rival.carve(lanes, self._counter)
            self._place(later, slot, chunk)
            core.map(np.where, position, keeps, position, later)
        return [best, position]

    def fold_rows(self, fold: Fold, rows: Sequence[View]) -> list[View]:
        """The same, from a row of values and one of positions for each core of a group."""
        values, given = rows
        count, length = given.shape
        pitch = align_up(length, self._core.block_bytes // itemsize(self._counter))
        positions = self._slots.carve((count, pitch), self._counter)[:, :length]
        self._core.copy(positions, given)
        best = self._best.carve(values.shape[1:], fold.dtype)
        position = self._position.carve(values.shape[1:], self._counter)
        self._mark_winners(fold, best, positions, values, positions, 0)
        self._core.fold(np.minimum, position, positions, 0)
        return [best, position]

    def _mark_winners(
        self, fold: Fold, best: View, marks: View, values: View, positions: View, axis: int
    ) -> None:
        """Fold `values` into `best`. `marks` gets each winner's position, and elsewhere none."""
        core = self._core
        core.fold(fold.combine, best, values, axis)
        masks = self._masks.carve((2, *values.shape), "bool")
        wins = self._beats(masks, fold, values, best[:, None] if axis else best)
        core.map(np.where, marks, wins, positions, np.iinfo(marks.dtype).max)

    def _beats(self, masks: View, fold: Fold, values: View, others: View) -> View:
        """Where `values` are no worse than `others`, in the first of two masks."""
        core, wins, is_nan = self._core, masks[0], masks[1]
        no_worse = np.greater_equal if fold.combine is np.maximum else np.less_equal
        core.map(no_worse, wins, values, others)
        if kind_of(fold.dtype) in ("float", "complex"):
            core.map(np.not_equal, is_nan, values, values)
            core.map(np.logical_or, wins, wins, is_nan)
        return wins

    def _along(self, slots: View) -> View:
        return slots if self._operands.axis else slots[:, None]

    def _skip_padding(self, slot: View) -> None:
        """Count only the slots with data, where a tile has several padded rows of them."""
        size, width = self._operands.slots.row, self._operands.slots.pitch
        if size < width:
            padding = self._candidates.carve(slot.shape, "int32")
            self._core.map(np.floor_divide, padding, slot, width)
            self._core.map(np.multiply, padding, padding, width - size)
            self._core.map(np.subtract, slot, slot, padding)

    def _place(self, position: View, slot: View, chunk: Tile) -> None:
        self._core.copy(position, slot)
        self._core.map(np.add, position, position, offset_of(chunk.origin, self._strides))
