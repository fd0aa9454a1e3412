"""The calls of a reduction, as `tiles::Fold` makes them (fold.h).

In its nests, operand 0 is the result, 1 the source and 2 the weights.
"""

from typing import NamedTuple

from tilecore.cost.vector.maps import MOST_REPEATS, Operation, Source, count_map
from tilecore.cost.vector.nest import Axis, Nest, Offsets, cuts, moved
from tilecore.cost.vector.tally import Tally
from tilecore.values.arith import align_down, align_up

_GROUP = 128  # terms


class Folding(NamedTuple):
    first: Operation  # makes the first term, of the source and any weights
    combine: Operation  # takes those, or without weights the source and the sums
    deliver: Operation  # copies the sums to the result
    width: int  # of the sums
    converts: bool  # the result has another dtype than the sums
    reduces: bool  # one call reduces the lanes of a repeat
    in_groups: bool  # a long sum down columns is taken in groups


class Folder:
    def __init__(self, tally: Tally, op: Folding, scratch: int) -> None:
        self._tally, self._op, self._scratch = tally, op, scratch
        self._lanes, self._block = tally.repeat_lanes(op.width), tally.block_lanes(op.width)
        self._in_sums = op.combine._replace(sources=(Source(op.width, op.width),) * 2)
        self._room = 0

    def run(self, kept: Nest, folded: Nest) -> None:
        op, repeat = self._op, self._tally.repeat_bytes
        along_rows = bool(folded.axes) and self._is_along_rows(kept, folded.axes[0])
        is_long = folded.count > 2 * _GROUP and self._scratch >= 16 * repeat
        in_groups = op.in_groups and not along_rows and is_long
        outer = kept.merged()
        outer.remove_row()
        if not (op.converts or along_rows or in_groups) and outer.is_aligned(0, self._block):
            self._accumulate(kept, folded, True, 1)
            return
        share = self._scratch // (4 if in_groups else 2) // op.width
        self._room = max(self._lanes, align_down(share, self._lanes))
        self._scratch -= self._room * op.width * (1 + in_groups)
        if along_rows:
            self._along_rows(kept, folded)
        else:
            self._down_columns(kept, folded, in_groups)

    def _is_along_rows(self, kept: Nest, terms: Axis) -> bool:
        order = terms.strides[1], -terms.size
        is_innermost = all(not by[1] or (abs(by[1]), -size) > order for size, by in kept.axes)
        return is_innermost and (terms.size > 4 or kept.count < self._lanes)

    def _accumulate(self, nest: Nest, folded: Nest, starts: bool, times: float) -> None:
        nest = Nest(moved(nest.start, Axis(1, folded.start)), nest.axes)
        if starts:
            self._map(self._op.first, nest.of(range(len(self._op.first.sources) + 1)), times)
        else:
            self._combine(nest, times)
        for axis in folded.axes:
            later = [*nest.axes, Axis(axis.size - 1, axis.strides)]
            self._combine(Nest(moved(nest.start, axis), later), times)
            nest = Nest(nest.start, [*nest.axes, axis])

    def _combine(self, nest: Nest, times: float) -> None:
        is_weighted = len(self._op.first.sources) > 1
        self._map(self._op.combine, nest.of((0, 1, 2 if is_weighted else 0)), times)

    def _down_columns(self, kept: Nest, folded: Nest, in_groups: bool) -> None:
        columns, rows = kept.remove(), kept.remove_longest()
        width = min(align_up(columns.size, self._block), self._room)
        for height, down in cuts(rows.size, self._room // width):
            for size, across in cuts(columns.size, width):
                axes = Axis(size, columns.strides), Axis(height, rows.strides)
                piece, times = _in_scratch(kept.start, *axes, width), kept.count * down * across
                if in_groups:
                    self._accumulate_groups(piece, folded.merged(), times)
                else:
                    self._accumulate(piece, folded, True, times)
                self._deliver(kept.start, *axes, width, times)

    def _accumulate_groups(self, piece: Nest, folded: Nest, times: float) -> None:
        terms, groups = folded.remove_longest(), 0
        for size, count in cuts(terms.size, max(1, _GROUP // folded.count)):
            some = Nest(folded.start, [*folded.axes, Axis(size, terms.strides)], 1)
            self._accumulate(piece, some, True, times * count)
            groups += count
        self._map(self._in_sums, piece.of((0, 0, 0)), times * (groups - 1))

    def _along_rows(self, kept: Nest, folded: Nest) -> None:
        terms, rows = folded.remove(), kept.remove_longest()
        lanes = Axis(min(terms.size, self._lanes), terms.strides)
        (whole, rest), width = divmod(terms.size, lanes.size), align_up(lanes.size, self._block)
        strip = Axis(whole, tuple(lanes.size * by for by in terms.strides))
        strips = Nest(folded.start, [*folded.axes, strip], 1)
        for height, count in cuts(rows.size, min(self._room // width, MOST_REPEATS)):
            down, times = Axis(height, rows.strides), kept.count * count
            self._accumulate(_in_scratch(kept.start, lanes, down, width), strips, True, times)
            if rest:
                start, tail = moved(kept.start, strip, whole), Axis(rest, terms.strides)
                self._accumulate(_in_scratch(start, tail, down, width), folded, False, times)
            self._fold_lanes(kept.start, down, lanes.size, width, times)

    def _fold_lanes(self, start: Offsets, down: Axis, lanes: int, width: int, times: float) -> None:
        if self._op.reduces:
            self._tally.add_lane_folds(times, times * down.size)
            if not self._op.converts:
                return
        else:  # the far half of the lanes joins the near half, again and again
            while lanes > 1:
                near = 1 << ((lanes - 1).bit_length() - 1)
                axes = Axis(lanes - near, (1, 1, 1)), Axis(down.size, (width,) * 3)
                self._map(self._in_sums, Nest((0, near, 0), axes), times)
                lanes = near
        self._deliver(start, Axis(1, (0,)), down, width, times)

    def _deliver(self, start: Offsets, along: Axis, down: Axis, width: int, times: float) -> None:
        axes = Axis(along.size, (along.strides[0], 1)), Axis(down.size, (down.strides[0], width))
        self._map(self._op.deliver, Nest((start[0], 0), axes), times)

    def _map(self, op: Operation, nest: Nest, times: float) -> None:
        count_map(self._tally, op, nest, self._scratch, times)


def _in_scratch(start: Offsets, along: Axis, down: Axis, width: int) -> Nest:
    """A piece whose results go to the front of the sums, in rows of `width`."""
    axes = (Axis(size, (by, *strides[1:])) for (size, strides), by in ((along, 1), (down, width)))
    return Nest((0, *start[1:]), axes)
