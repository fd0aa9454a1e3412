"""How a kernel goes through the axes of one label, tile by tile."""

from collections.abc import Sequence
from typing import NamedTuple

from tilecore.plugin import Core, View, align_up, ceil_div, product, unravel
from tilecore.strategies.reduction.tiles import largest_cut


class Piece(NamedTuple):
    """One tile's share of one label."""

    place: list[int]  # its first index on each axis, up to the one that is cut
    shape: tuple[int, ...]  # what holds data, from that axis on


class Walk:
    """Tiles that take `factor` indices of axis `split`, and all of each later axis.

    On chip the cut axis takes `room`, and the last of the later axes a multiple of `unit`.
    """

    def __init__(
        self, sizes: Sequence[int], split: int, factor: int, room: int, unit: int = 1
    ) -> None:
        self.sizes, self.split, self.factor = sizes, split, factor
        inner = sizes[split + 1 :]
        self.shape = (room, *inner[:-1], align_up(inner[-1], unit)) if inner else (room,)
        self.size = product(self.shape)
        self.chunks = ceil_div(sizes[split], factor)
        self._grid = [*sizes[:split], self.chunks]
        self.pieces = product(self._grid)
        self._full = (factor, *inner)
        self._short = (sizes[split] - (self.chunks - 1) * factor, *inner)

    @classmethod
    def within(cls, sizes: Sequence[int], budget: int) -> "Walk":
        """The largest unpadded tiles of at most `budget` elements."""
        split, factor = largest_cut(sizes, sizes, 0, 1, budget)
        return cls(sizes, split, factor, factor)

    def piece(self, number: int) -> Piece:
        place = unravel(number, self._grid) if self.split else [number]
        is_short = self._short != self._full and place[-1] == self.chunks - 1
        place[-1] = place[-1] * self.factor
        return Piece(place, self._short if is_short else self._full)

    def steps(self, strides: Sequence[int]) -> Sequence[int]:
        """Of a tensor's strides along the walk's axes, those inside a piece."""
        return strides[self.split : len(self.sizes)]


def corner(view: View, shape: tuple[int, ...]) -> View:
    """The part of a tile that holds data."""
    return view if view.shape == shape else view[tuple([slice(size) for size in shape])]


def load_broadcast(
    core: Core,
    view: View,
    spare: View | None,
    tensor: str,
    offset: int,
    strides: Sequence[int],
) -> None:
    """Load a view. Without NDDMA there is a `spare`, where each element lands once."""
    if spare is not None:
        sizes = tuple([size if stride else 1 for size, stride in zip(view.shape, strides)])
        if sizes != view.shape:
            source = corner(spare, sizes)
            core.load(source, tensor, offset, strides)
            core.copy(view, source)
            return
    core.load(view, tensor, offset, strides)
