"""The loops of a step, with the stride of each operand in each, as `tiles::Nest` keeps them."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

Offsets = tuple[int, ...]  # of the result, then of each source


class Axis(NamedTuple):
    size: int
    strides: Offsets


def moved(offsets: Offsets, axis: Axis, steps: int = 1) -> Offsets:
    return tuple([at + steps * by for at, by in zip(offsets, axis.strides)])


def cuts(size: int, most: int) -> Iterator[tuple[int, int]]:
    """The sizes into which an axis is cut, and how many pieces have each."""
    whole, rest = divmod(size, most)
    if whole:
        yield most, whole
    if rest:
        yield rest, 1


class Nest:
    """The first axis is the innermost, and none has the size 1."""

    def __init__(self, start: Offsets, axes: Iterable[Axis] = (), key: int = 0) -> None:
        """Axes go in the order of the strides of operand `key`, with those of stride 0 last."""
        self.start = start
        self.axes: list[Axis] = []
        for axis in axes:
            if axis.strides[key] < 0:
                self.start = moved(self.start, axis, axis.size - 1)
                self.axes.append(Axis(axis.size, tuple(-by for by in axis.strides)))
            elif axis.size != 1:
                self.axes.append(axis)
        self.axes = [axis for axis in self.axes if axis.size != 1]
        self.axes.sort(key=lambda axis: axis.strides[key] or math.inf)

    @property
    def count(self) -> int:
        return math.prod([axis.size for axis in self.axes])

    def at(self, index: int) -> Offsets:
        offsets = self.start
        for axis in self.axes:
            index, steps = divmod(index, axis.size)
            offsets = moved(offsets, axis, steps)
        return offsets

    def merged(self) -> "Nest":
        """A copy, in which the neighbours that every operand walks as one are joined."""
        found = Nest(self.start)
        for axis in self.axes:
            last = found.axes[-1] if found.axes else None
            if last and axis.strides == tuple([by * last.size for by in last.strides]):
                found.axes[-1] = Axis(last.size * axis.size, last.strides)
            else:
                found.axes.append(axis)
        return found

    def remove(self, at: int = 0) -> Axis:
        return self.axes.pop(at) if at < len(self.axes) else Axis(1, (0,) * len(self.start))

    def remove_longest(self) -> Axis:
        sizes = [axis.size for axis in self.axes]
        return self.remove(sizes.index(max(sizes)) if sizes else 0)

    def remove_row(self) -> Axis:
        """The innermost axis, if the result is dense along it."""
        return self.remove(0 if self.axes and self.axes[0].strides[0] == 1 else len(self.axes))

    def is_aligned(self, operand: int, lanes: int) -> bool:
        places = [self.start[operand], *(axis.strides[operand] for axis in self.axes)]
        return math.gcd(*places) % lanes == 0

    def of(self, operands: Sequence[int]) -> "Nest":
        """The same loops over these operands."""
        axes = (Axis(size, tuple(by[k] for k in operands)) for size, by in self.axes)
        return Nest(tuple(self.start[k] for k in operands), axes)
