"""Transforms within UB, by Stockham's stages, which leave the result in natural order."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tilecore.plugin import Array, Core, Primitive, TileBuffer, View
from tilecore.strategies.fft.planner import POINT_BYTES

COMPLEX = "complex64"
STAGE_BUFFERS = (
    TileBuffer("incoming", POINT_BYTES, True),
    TileBuffer("outgoing", POINT_BYTES, True),
    TileBuffer("work", POINT_BYTES, False),
)


def _phasor(turns: Array) -> Any:
    return np.exp(2j * np.pi * turns.astype(np.float64))


# A sine and a cosine, of an angle in whole turns.
PHASOR = Primitive("phasor", _phasor, cost=16)


class Stages:
    """Three buffers, and the roots of unity of one length.

    A tile is (points, transforms), so that every stage works on runs of all the transforms.
    A stage of 4 leaves it where it is, so that the next load can go on meanwhile. Any other moves
    it between `incoming` and `work`. `outgoing` is scratch until the result is copied there.
    """

    def __init__(
        self, core: Core, buffers: Sequence[View], points: int, longest: int, odd_radix: int
    ) -> None:
        self._core = core
        self.incoming, self.outgoing, self.work = (
            each.carve((points,), COMPLEX) for each in buffers
        )
        self._table = self._roots = core.alloc("roots", "ub", (longest,), COMPLEX)
        if odd_radix:
            self._column = core.alloc("dft column", "ub", (odd_radix,), COMPLEX)
            self._powers = core.alloc("dft powers", "ub", (odd_radix,), "int32")
        self._radices: Sequence[int] = ()
        self._sign = -1

    def prepare(self, length: int, radices: Sequence[int], sign: int) -> None:
        """Get ready for transforms of `length`: forward if `sign` is -1."""
        self._roots, self._radices, self._sign = self._table[:length], radices, sign
        turns = self.work.carve((length,), "float32")
        self._core.iota(turns, 0, sign / length)
        self._core.map(PHASOR, self._roots, turns)

    def reverse(self) -> None:
        """Turn forward transforms into backward ones, or back."""
        self._sign = -self._sign
        self._core.map(np.conjugate, self._roots, self._roots)

    def transform(self, front: View, back: View, width: int) -> tuple[View, View]:
        """Transform the `width` columns in `front`. Returns the full buffer and the free one."""
        length, done = self._roots.size, 1
        for radix in self._radices:
            groups = length // (done * radix)
            x = front.carve((radix, groups, done * width))
            if radix != 4:
                front, back = back, front
            y = front.carve((groups, radix, done * width)).transpose(1, 0, 2)
            if radix == 2:
                self._sum_and_difference(y, x[:1], x[1:])
            elif radix == 4:
                self._four_points(y, x)
            else:
                self._odd_points(y, x)
            for k in range(1, radix if groups > 1 else 1):
                self._core.map(np.multiply, y[k], y[k], self._roots[:: k * done][:groups, None])
            done *= radix
        return front, back

    def twiddle(self, tile: View, free: View, first: int, all_groups: int) -> None:
        """Multiply `tile[k, :, p, :]` by root `k * (first + p)` of `length * all_groups` points."""
        core, (length, _, groups, _) = self._core, tile.shape
        turn = self._sign / (length * all_groups)
        ramps = self.outgoing.carve((length + groups,), "float32")
        core.iota(ramps[:length], 0)
        core.iota(ramps[length:], first * turn, turn)
        turns, factors = (
            free.carve((length, groups), "float32"),
            self.outgoing.carve((length, groups)),
        )
        core.map(np.multiply, turns, ramps[:length, None], ramps[length:])
        core.map(PHASOR, factors, turns)
        core.map(np.multiply, tile, tile, factors[:, None, :, None])

    def chirp(self, buffer: View, first: int, count: int, length: int, sign: int) -> View:
        """`exp(sign * pi * i * j^2 / length)` from `j = first`. It spoils `work`."""
        core = self._core
        squares, turns = buffer.carve((count,), "int64"), self.work.carve((count,), "float32")
        core.iota(squares, first)
        core.map(np.multiply, squares, squares, squares)
        core.map(np.remainder, squares, squares, 2 * length)  # float32 could not hold the square
        core.copy(turns, squares)
        core.map(np.divide, turns, turns, sign * 2 * length)
        core.map(PHASOR, buffer[:count], turns)
        return buffer[:count]

    def _sum_and_difference(self, y: View, a: View, b: View) -> None:
        half = a.shape[0]
        self._core.map(np.add, y[:half], a, b)
        self._core.map(np.subtract, y[half:], a, b)

    def _four_points(self, y: View, x: View) -> None:
        pairs = self.outgoing.carve(x.shape)
        self._sum_and_difference(pairs, x[:2], x[2:])
        self._core.map(np.multiply, pairs[3], pairs[3], self._roots[self._roots.size // 4])
        self._sum_and_difference(y, pairs[::2], pairs[1::2])

    def _odd_points(self, y: View, x: View) -> None:
        """The product with the DFT matrix, one column at a time."""
        core, radix = self._core, x.shape[0]
        terms, column, powers = (
            self.outgoing.carve(x.shape),
            self._column[:radix],
            self._powers[:radix],
        )
        for j in range(1, radix):
            core.iota(powers, 0, j)
            core.map(np.remainder, powers, powers, radix)
            core.take(column, self._roots[:: self._roots.size // radix], powers)
            core.map(np.multiply, terms, x[j], column[:, None, None])
            core.map(np.add, y, y if j > 1 else x[0], terms)
