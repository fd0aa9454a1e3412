"""How a kernel goes through the axes of one label, tile by tile."""

from collections.abc import Sequence
from typing import NamedTuple

from tilecore.plugin import Core, View, align_up, ceil_div, offset_of, product, unravel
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
        self._inner = tuple(sizes[split + 1 :])
        widths = (*self._inner[:-1], *(align_up(size, unit) for size in self._inner[-1:]))
        self.shape = (room, *widths)
        self.size = product(self.shape)
        self.chunks = ceil_div(sizes[split], factor)
        self._grid = [*sizes[:split], self.chunks]
        self.pieces = product(self._grid)
        self._tail = sizes[split] - (self.chunks - 1) * factor

    @classmethod
    def within(cls, sizes: Sequence[int], budget: int) -> "Walk":
        """The largest unpadded tiles of at most `budget` elements."""
        split, factor = largest_cut(sizes, sizes, 0, 1, budget)
        return cls(sizes, split, factor, factor)

    def piece(self, number: int) -> Piece:
        place = unravel(number, self._grid)
        is_short = self._tail != self.factor and place[-1] == self.chunks - 1
        place[-1] = place[-1] * self.factor
        return Piece(place, (self._tail if is_short else self.factor, *self._inner))

    def locate(self, piece: Piece, strides: Sequence[int]) -> tuple[int, Sequence[int]]:
        """A piece's offset and strides in a tensor with these strides along the walk's axes."""
        return offset_of(piece.place, strides), strides[self.split : len(self.sizes)]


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
    sizes = tuple([size if stride else 1 for size, stride in zip(view.shape, strides)])
    if spare is None or sizes == view.shape:
        core.load(view, tensor, offset, strides)
    else:
        source = corner(spare, sizes)
        core.load(source, tensor, offset, strides)
        core.copy(view, source)
