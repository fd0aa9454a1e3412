"""The two ways to fold tiles: a tree of values, and a search for a position."""

from collections.abc import Sequence

import numpy as np

from tilecore.plugin import Core, View, align_up, dense_strides, itemsize, kind_of, offset_of
from tilecore.strategies.reduction.facts import POSITION, Fold
from tilecore.strategies.reduction.stages import Tiles
from tilecore.strategies.reduction.tiles import tree_levels
from tilecore.strategies.reduction.walk import Piece


class Tree:
    """Pairs tiles, folds each pair, and adds the results up as a balanced binary tree."""

    def __init__(self, core: Core, tiles: Tiles, cache: View, block_bytes: int) -> None:
        self._core, self._tiles, self._cache, self._block_bytes = core, tiles, cache, block_bytes
        self._levels: dict[tuple[str, int], list[View]] = {}

    def fold_tiles(self, fold: Fold, job: Piece, first: int, count: int) -> list[View]:
        """The partial result of `count` tiles, for each lane."""
        core, tiles, combine = self._core, self._tiles, fold.combine
        if (fold.dtype, count) not in self._levels:
            self._levels[fold.dtype, count] = self._carve_levels(fold.dtype, tree_levels(count))
        levels = self._levels[fold.dtype, count]
        span, piece = 1 << (len(levels) - 1), tiles.slots.piece
        if count == 1:
            core.fold(combine, levels[0], tiles.build(fold, job, piece(first)), tiles.axis)
            return levels
        for start, stop, paired in ((0, count - span, True), (count - span, span, False)):
            for k in core.loop(start, stop):
                tile = tiles.build(fold, job, piece(first + k))
                if paired:
                    core.map(
                        combine, tile, tile, tiles.build(fold, job, piece(first + span + k), True)
                    )
                height = int((k ^ (k + 1)).bit_length()) - 1  # the trailing ones of k
                core.fold(combine, levels[height], tile, tiles.axis)
                for lower in levels[:height]:
                    core.map(combine, levels[height], levels[height], lower)
        return levels[-1:]

    def _carve_levels(self, dtype: str, depth: int) -> list[View]:
        lanes = self._tiles.lanes.size
        pitch = align_up(lanes, self._block_bytes // itemsize(dtype))
        cache = self._cache.carve((depth, pitch), dtype)
        return [cache[level, :lanes] for level in range(depth)]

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
        self, core: Core, tiles: Tiles, wide: Sequence[View], narrow: Sequence[View]
    ) -> None:
        self._core, self._tiles = core, tiles
        self._candidates, self._masks, self._slots = wide
        self._best, self._position, self._rival = narrow
        self._strides = dense_strides(tiles.slots.sizes)

    def fold_tiles(self, fold: Fold, job: Piece, first: int, count: int) -> list[View]:
        """The best value in `count` tiles and its position, for each lane."""
        core, tiles = self._core, self._tiles
        lanes = (tiles.lanes.size,)
        best, rival = (each.carve(lanes, fold.dtype) for each in (self._best, self._rival))
        position = self._position.carve(lanes, POSITION)
        slots = self._slots.carve((tiles.slots.size,), "int32")
        core.iota(slots, 0)
        for number in core.loop(first, first + count):
            piece = tiles.slots.piece(number)
            tile = tiles.build(fold, job, piece)
            candidates = self._candidates.carve(tile.shape, "int32")
            is_first = bool(number == first)
            top = best if is_first else rival
            self._mark_winners(fold, top, candidates, tile, self._along(slots), tiles.axis)
            slot = self._masks.carve(lanes, "int32")
            core.fold(np.minimum, slot, candidates, tiles.axis)
            self._skip_padding(slot, piece)
            if is_first:
                self._place(position, slot, piece)
                continue
            # The rival's values are spent once it is known which lanes it wins.
            keeps = self._beats(self._candidates.carve((2, *lanes), "bool"), fold, best, rival)
            core.map(fold.combine, best, best, rival)
            later = self._rival.carve(lanes, POSITION)
            self._place(later, slot, piece)
            core.map(np.where, position, keeps, position, later)
        return [best, position]

    def fold_rows(self, fold: Fold, rows: Sequence[View]) -> list[View]:
        """The same, from a row of values and one of positions for each core of a group."""
        values, positions = rows
        best = self._best.carve(values.shape[1:], fold.dtype)
        position = self._position.carve(values.shape[1:], POSITION)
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
        return slots if self._tiles.axis else slots[:, None]

    def _skip_padding(self, slot: View, piece: Piece) -> None:
        """Count only the slots with data, where a tile has several padded rows of them."""
        size, width = piece.shape[-1], self._tiles.slots.shape[-1]
        if len(piece.shape) > 1 and size < width:
            padding = self._candidates.carve(slot.shape, "int32")
            self._core.map(np.floor_divide, padding, slot, width)
            self._core.map(np.multiply, padding, padding, width - size)
            self._core.map(np.subtract, slot, slot, padding)

    def _place(self, position: View, slot: View, piece: Piece) -> None:
        self._core.copy(position, slot)
        self._core.map(np.add, position, position, offset_of(piece.place, self._strides))
