"""How long a program takes on one core: exactly what a replay would give, without its passes.

An order only adds to clocks and takes the later of two. So any stretch of orders is one matrix in
(max, +) algebra, whose entry (i, j) is how long after clock j's old time clock i's new one falls.

A core also falls into a steady rhythm, where the clocks stand as they did before, only later. So
what a stretch does from such a state is worked out once, and most stretches need no matrix.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from tilecore.cost.orders import Order, Price
from tilecore.cost.programs import Programs
from tilecore.values.dtypes import Array

Prices = Mapping[Order, Price]
_MOST_CLOCKS = 160  # beyond this a product of matrices is formed row by row, to save memory
_TRIES = 4  # a node that starts from more states than this is worth its matrix
_DIGITS = 9  # of a microsecond, in which states must agree


class Pipeline:
    """`lanes` are the clocks of the pipes. A state is all clocks, counted from the latest."""

    def __init__(
        self, programs: Programs, prices: Prices, clock_count: int, lanes: Sequence[int]
    ) -> None:
        self._programs, self._prices, self._count = programs, prices, clock_count
        self._lanes = np.array(lanes, np.int64)
        self._states = [np.zeros((clock_count, 1))]
        self._numbers: dict[bytes, int] = {}
        self._outcomes: dict[tuple[int, int], tuple[int, float]] = {}
        self._tries: Counter[int] = Counter()
        self._visited: set[int] = set()
        self._matrices: dict[int, tuple[Array, Array]] = {}

    def duration(self, node: int) -> float:
        return self._outcome(node, 0)[1] if self._programs.clocks[node] else 0.0

    def _outcome(self, node: int, state: int) -> tuple[int, float]:
        """The state that a node leaves, and how much later its latest clock is."""
        if found := self._outcomes.get((node, state)):
            return found
        self._tries[node] += 1
        is_common = self._tries[node] > _TRIES
        if not is_common and (pair := self._programs.pairs.get(node)):
            between, first = self._outcome(pair[0], state)
            after, second = self._outcome(pair[1], between)
            found = after, first + second
        else:
            clocks = self._states[state].copy()
            (self._apply if is_common else self._unfold)(node, clocks)
            found = self._state_of(clocks)
        self._outcomes[node, state] = found
        return found

    def _state_of(self, clocks: Array) -> tuple[int, float]:
        """No order starts before its pipe is free, so what lies before all pipes is forgotten."""
        latest = float(clocks.max())
        clocks = np.maximum(clocks, clocks[self._lanes].min()) - latest
        state = self._numbers.setdefault(clocks.round(_DIGITS).tobytes(), len(self._states))
        if state == len(self._states):
            self._states.append(clocks)
        return state, latest

    def _advance(self, node: int, clocks: Array) -> None:
        """Within a matrix, a node that comes up again is worth its own."""
        is_known = node in self._visited
        self._visited.add(node)
        (self._apply if is_known else self._unfold)(node, clocks)

    def _apply(self, node: int, clocks: Array) -> None:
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
