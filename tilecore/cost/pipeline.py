"""How long a program takes on one core: exactly what a replay would give, without its passes.

An order only adds to clocks and takes the later of two. So any stretch of orders is one matrix in
(max, +) algebra, whose entry (i, j) is how long after clock j's old time clock i's new one falls.
"""

from collections.abc import Mapping

import numpy as np

from tilecore.cost.orders import Order, Price
from tilecore.cost.programs import Programs
from tilecore.values.dtypes import Array

Prices = Mapping[Order, Price]
_MOST_CLOCKS = 160  # beyond this a product of matrices is formed row by row, to save memory


class Pipeline:
    def __init__(self, programs: Programs, prices: Prices, clock_count: int) -> None:
        self._programs, self._prices, self._count = programs, prices, clock_count
        self._visited: set[int] = set()
        self._matrices: dict[int, tuple[Array, Array]] = {}

    def duration(self, node: int) -> float:
        clocks = np.zeros((self._count, 1))
        self._advance(node, clocks)
        return float(clocks.max(initial=0))

    def _advance(self, node: int, clocks: Array) -> None:
        """A node that comes up again is worth its matrix."""
        if node not in self._visited:
            self._visited.add(node)
            self._unfold(node, clocks)
            return
        involved, matrix = self._matrices.get(node) or self._matrix(node)
        before = clocks[involved]
        if len(involved) <= _MOST_CLOCKS:
            clocks[involved] = (matrix[:, :, None] + before).max(1, initial=-np.inf)
        else:
            clocks[involved] = [(row[:, None] + before).max(0) for row in matrix]

    def _matrix(self, node: int) -> tuple[Array, Array]:
        involved = np.array(sorted(self._programs.clocks[node]), np.int64)
        clocks = np.full((self._count, len(involved)), -np.inf)
        clocks[involved, np.arange(len(involved))] = 0
        self._unfold(node, clocks)
        self._matrices[node] = involved, clocks[involved]
        return self._matrices[node]

    def _unfold(self, node: int, clocks: Array) -> None:
        for child in self._programs.pairs.get(node, ()):
            self._advance(child, clocks)
        if orders := self._programs.runs.get(node):
            plain = clocks.shape[1] == 1  # Python's floats are quicker than arrays of one
            rows = clocks[:, 0].tolist() if plain else list(clocks)
            for order in orders:
                order.advance(rows, *self._prices[order], max if plain else np.maximum)
            clocks[:] = np.array(rows).reshape(clocks.shape)
