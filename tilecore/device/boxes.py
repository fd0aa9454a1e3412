"""Sets of strided boxes in one tensor: do they tile it, overlap, or lie within others?"""

from collections.abc import Sequence

import attrs
import numpy as np

from tilecore.kernel.launch import Source
from tilecore.values import limits
from tilecore.values.arith import product
from tilecore.values.dtypes import Array
from tilecore.values.errors import LimitError
from tilecore.values.shapes import box_span

Box = tuple[tuple[int, int], ...]


@attrs.frozen(eq=False)
class Access:
    """One step's transfers: the same box at many offsets, each by some core."""

    box: Box
    offsets: Array
    cores: Array
    source: Source

    @property
    def span(self) -> int:
        """From a box's first element to one past its last."""
        return box_span(self.box)

    @property
    def elements(self) -> int:
        return len(self.offsets) * product([size for size, _ in self.box])

    def touching(self, element: int) -> Array:
        """The cores whose box holds `element`, once for each such box."""
        near = (self.offsets <= element) & (element < self.offsets + self.span)
        rest, cores = element - self.offsets[near], self.cores[near]
        for size, stride in self.box:
            if stride:
                rest = rest - np.minimum(rest // stride, size - 1) * stride
        return cores[rest == 0]  # type: ignore[no-any-return]


def canonical(box: Box) -> Box:
    """The same elements, by falling stride, with contiguous axes joined and units dropped."""
    axes: list[tuple[int, int]] = []
    for size, stride in sorted((axis for axis in box if axis[0] != 1), key=lambda axis: axis[1]):
        if axes and stride == axes[-1][0] * axes[-1][1]:
            axes[-1] = (size * axes[-1][0], axes[-1][1])
        else:
            axes.append((size, stride))
    return tuple(reversed(axes))


def first_miscount(accesses: Sequence[Access], start: int, stop: int) -> tuple[int, bool] | None:
    """The first element that is not covered exactly once, and whether it is covered too often.

    A box is the polynomial x^offset * prod((1 - x^(size*stride)) / (1 - x^stride)), and the range
    is one too. With the denominators cleared, both sides are short sums of signed powers, which
    agree if their exponents do. No row is visited.
    """
    for access in accesses:
        strides = [stride for _, stride in access.box]
        if 0 in strides or len(set(strides)) < len(strides):
            return int(access.offsets[0]) + min(
                s for s in strides if s == 0 or strides.count(s) > 1
            ), True
    factors = sorted({1} | {stride for access in accesses for _, stride in access.box})
    _within_limit(sum(len(access.offsets) for access in accesses) << len(factors))
    surplus, deficit = [], []
    whole = (((stop - start, 1),), np.array([start]), -1)
    for box, offsets, sign in [*((each.box, each.offsets, 1) for each in accesses), whole]:
        sizes = {stride: size for size, stride in box}
        corners, signs = np.zeros(1, np.int64), np.array([sign])
        for stride in factors:
            corners = np.concatenate([corners, corners + sizes.get(stride, 1) * stride])
            signs = np.concatenate([signs, -signs])
        surplus.append(np.add.outer(corners[signs > 0], offsets).ravel())
        deficit.append(np.add.outer(corners[signs < 0], offsets).ravel())
    plus, minus = np.sort(np.concatenate(surplus)), np.sort(np.concatenate(deficit))
    differ = np.flatnonzero(plus != minus)
    if not len(differ):
        return None
    extra, lacking = int(plus[differ[0]]), int(minus[differ[0]])
    return min(extra, lacking), extra < lacking


@attrs.frozen(eq=False)
class Rows:
    """Contiguous runs [start, stop), each of some core."""

    starts: Array
    stops: Array
    cores: Array

    def united(self) -> "Rows":
        """The same elements as sorted, disjoint runs of no core in particular."""
        starts, stops = np.sort(self.starts), np.sort(self.stops)
        opens = np.concatenate([[True], starts[1:] > stops[:-1]])[: len(starts)]
        return Rows(starts[opens], stops[np.roll(opens, -1)], np.zeros(opens.sum(), np.int64))

    def overlap(self, starts: Array, stops: Array) -> Array:
        """For each run given, the elements that it shares with these, counted once a run."""
        total = np.zeros(len(starts), np.int64)
        for edges, sign in ((np.sort(self.starts), 1), (np.sort(self.stops), -1)):
            sums = np.concatenate([[0], np.cumsum(edges)])
            for points, side in ((stops, sign), (starts, -sign)):
                before = np.searchsorted(edges, points)
                total += side * (before * points - sums[before])
        return total


def rows_of(accesses: Sequence[Access]) -> Rows:
    """Every row of every box. A core's repeats of one box count once."""
    parts = [(np.zeros(0, np.int64),) * 3]
    total = 0
    for access in accesses:
        order = np.lexsort((access.offsets, access.cores))
        offsets, cores = access.offsets[order], access.cores[order]
        fresh = np.concatenate([[True], (np.diff(offsets) != 0) | (np.diff(cores) != 0)])
        rows = rows_at(access.box, offsets[fresh], cores[fresh], total)
        total += len(rows.starts)
        parts.append((rows.starts, rows.stops, rows.cores))
    return Rows(*map(np.concatenate, zip(*parts)))


def rows_at(box: Box, starts: Array, cores: Array, held: int = 0) -> Rows:
    """The rows of a canonical box at each start. `held` earlier rows count against the limit."""
    axes = [axis for axis in box if axis[1]]
    length = axes.pop()[0] if axes and axes[-1][1] == 1 else 1
    rows = product([size for size, _ in axes])
    _within_limit(4 * (held + len(starts) * rows))
    for size, stride in axes:
        starts = np.add.outer(starts, np.arange(size) * stride).ravel()
    return Rows(starts, starts + length, np.repeat(cores, rows))


def first_clash(ones: Rows, others: Rows) -> int | None:
    """An element that one core has in `ones` and another has in `others`."""
    if not len(ones.starts) or not len(others.starts):
        return None
    # Moving each core's runs to a range of their own leaves only a core's overlap with itself.
    apart = int(max(ones.stops.max(), others.stops.max()))
    own = Rows(
        others.starts + others.cores * apart, others.stops + others.cores * apart, others.cores
    )
    shift = ones.cores * apart
    shared = others.overlap(ones.starts, ones.stops)
    clashing = np.flatnonzero(shared != own.overlap(ones.starts + shift, ones.stops + shift))
    if not len(clashing):
        return None
    at = clashing[0]
    start, stop, core = ones.starts[at], ones.stops[at], ones.cores[at]
    rivals = (others.cores != core) & (others.starts < stop) & (others.stops > start)
    return int(max(start, others.starts[rivals].min()))


def first_outside(rows: Rows, cover: Rows) -> int | None:
    """An element of `rows` that `cover` lacks."""
    cover = cover.united()
    run = np.searchsorted(cover.starts, rows.starts, "right")
    reach = np.concatenate([[0], cover.stops])[run]
    outside = reach < rows.stops
    return int(np.maximum(reach, rows.starts)[outside].min()) if outside.any() else None


def _within_limit(count: int) -> None:
    if count > limits.INTERVALS:
        raise LimitError(
            f"auditing one tensor would sort {count} bounds; the limit is {limits.INTERVALS}"
        )
