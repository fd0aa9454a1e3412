"""The kernel's half of the grid: each core's tiles, with their origins and sizes."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tilecore.kernel.core import Core
from tilecore.values.arith import ceil_div, product, share


class Tile(NamedTuple):
    """A box of a grid. If `shape` has fewer axes than `origin`, they are the last ones."""

    origin: Sequence[int]
    shape: tuple[int, ...]


def dealt(core: Core, jobs: int, workers: int, first: int = 0) -> Iterable[int]:
    """Loop over this block's run of jobs. A block beyond `workers` has none.

    Block `first` has the first run, so that several short loops can fall to different blocks.
    """
    if core.index >= workers:
        return ()
    worker = (core.index - first) % workers if first else core.index
    return core.loop(*share(jobs, workers, worker))


def used_axes(entries: Sequence[int], rank: int) -> list[int]:
    """The first `rank` entries of a record's array. The others must stand for axes of 1.

    A generated kernel keeps those as outer axes, so that it serves every rank.
    """
    return list(entries[:rank])


def stored_sizes(shape: Sequence[int], strides: Sequence[int]) -> list[int]:
    """`shape`, with 1 where a stride of 0 repeats an element."""
    return [size if stride else 1 for size, stride in zip(shape, strides)]


def replaced(values: Sequence[int], place: int, value: int) -> list[int]:
    """`values`, with another at `place`. A place outside them changes nothing."""
    return [value if axis == place else values[axis] for axis in range(len(values))]


class Grid:
    """`shape`, cut into tiles of `tile` that are numbered in row-major order.

    The last tile along an axis takes what is left, or `tails`, for a record that states them.
    Axes of 1 are cheap, so give it a record's arrays whole: one kernel then serves every rank.
    """

    def __init__(
        self, shape: Sequence[int], tile: Sequence[int], tails: Sequence[int] | None = None
    ) -> None:
        self.counts = [ceil_div(size, step) for size, step in zip(shape, tile)]
        self.count = product(self.counts)
        if tails is None:
            tails = [size - (n - 1) * step for size, step, n in zip(shape, tile, self.counts)]
        self._first = [tail if n == 1 else step for tail, step, n in zip(tails, tile, self.counts)]
        self._inner_first = list(zip(range(len(shape)), self.counts, tile, tails))[::-1]

    def tile(self, number: int) -> Tile:
        """One tile, by its number."""
        origin, shape = [0] * len(self._first), list(self._first)
        for axis, count, step, tail in self._inner_first:
            if count > 1:
                number, place = divmod(number, count)
                origin[axis] = place * step
                if tail != step and place == count - 1:
                    shape[axis] = tail
        return Tile(origin, tuple(shape))

    def tiles(self, core: Core, workers: int, first: int = 0) -> Iterator[Tile]:
        """Loop over this block's run of tiles, when the first `workers` blocks share them."""
        for number in dealt(core, self.count, workers, first):
            yield self.tile(number)
