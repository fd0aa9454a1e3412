"""The kept axes and the folded ones, each as a grid of tiles."""

from collections.abc import Sequence

from tilecore.plugin import Grid, align_up, cut_tile, dense_strides, largest_cut, product
from tilecore.strategies.reduction.facts import ReductionFacts
from tilecore.strategies.reduction.records import (
    ReduceEmptyTilingData,
    ReduceTilingData,
)
from tilecore.strategies.reduction.tiles import row_unit

MOST_AXES = 63  # numpy's arrays have no more than 64, and the record's last ones are unused


class Axes(Grid):
    """Tiles that take `factor` indices of axis `split`, and all of each later axis.

    In UB a tile is the corner of `room`, whose axis `last` is padded to a multiple of `unit`.
    """

    def __init__(
        self, sizes: Sequence[int], split: int, factor: int, last: int = 0, unit: int = 1
    ) -> None:
        tile = cut_tile(sizes, split, factor)
        super().__init__(sizes, tile)
        self.sizes = sizes
        self.room = tuple(
            [align_up(size, unit) if axis == last else size for axis, size in enumerate(tile)]
        )
        self.size, self.pitches = product(self.room), dense_strides(self.room)
        # Where a tile has several padded rows: their length, and how far apart they are.
        self.row = sizes[last] if last > split else 1
        self.pitch = align_up(self.row, unit) if last > split else 1


def axes_of(r: ReduceTilingData, facts: ReductionFacts) -> tuple[Axes, Axes]:
    """The lanes and the slots."""
    shape, last = r.axis_shape[:MOST_AXES], r.axis_num - 1
    unit = row_unit(r.axis_num, facts)
    lane_unit = unit if last % 2 == 0 and last > r.a_split_idx else 1
    slot_unit = unit if last % 2 == 1 else 1
    return (
        Axes(shape[0::2], r.a_split_idx // 2, r.a_ub_factor, last // 2, lane_unit),
        Axes(shape[1::2], r.r_split_idx // 2, r.r_ub_factor, (last - 1) // 2, slot_unit),
    )


def largest_tiles(sizes: Sequence[int], most: int) -> Axes:
    """Unpadded tiles of at most `most` elements."""
    return Axes(sizes, *largest_cut(sizes, most))


def empty_lanes(r: ReduceEmptyTilingData) -> Axes:
    """The outputs of a fold of nothing."""
    return largest_tiles(r.axis_shape[0::2] or (r.a_total,), r.a_ub_factor)
