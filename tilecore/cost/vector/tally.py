"""Vector calls, added up so that they can be priced under any constants."""

from collections.abc import Sequence
from typing import Literal

import attrs

from tilecore.kernel.instructions.cycles import (
    CYCLES,
    HEAD_CYCLES,
    LANE_FOLD_START,
    Cycles,
    library,
)
from tilecore.values.arith import ceil_div
from tilecore.values.costs import Costs

Form = Literal["plain", "broadcast", "chained"]


@attrs.frozen(cache_hash=True)
class Compute:
    """The calls of one step. `own` and `moves` are in the cycles of the table of instructions."""

    op: str  # the primitive, if a profile may give it another price
    cost: float  # what the table asks for one repeat of it
    is_library: bool  # one call of the library computes it, whose cycles are not published
    calls: float
    starts: float
    own: float  # of the calls that compute `op`
    moves: float  # of those that cast its operands, or bring them into place
    broadcasts: float  # repeats that read what another repeat, or another block, reads too
    chained: float  # repeats that read the result of the one before
    lane_folds: float  # repeats that are reduced to one element
    int64: bool

    def cycles(self, costs: Costs) -> float:
        own = self.own * costs.instructions.get(self.op, self.cost) / self.cost
        own += self.broadcasts * (costs.broadcast_factor - 1)
        own += self.chained * (costs.fold_factor - 1)
        return (
            self.starts * costs.issue_cycles / HEAD_CYCLES
            + (own * (costs.int64_factor if self.int64 else 1) + self.moves) * costs.vector_cycles
            + self.lane_folds * costs.lane_fold_cycles
        )


class Tally:
    def __init__(self, npu_arch: int, block_bytes: int, repeat_bytes: int) -> None:
        self.table = CYCLES[npu_arch]
        self._counts_by_bits = npu_arch == 2201
        self.block_bytes, self.repeat_bytes = block_bytes, repeat_bytes
        self._calls = self._starts = self._own = self._moves = self._lane_folds = 0.0
        self._forms = {"plain": 0.0, "broadcast": 0.0, "chained": 0.0}

    def block_lanes(self, width: int) -> int:
        return max(1, self.block_bytes // width)

    def repeat_lanes(self, width: int) -> int:
        return max(1, self.repeat_bytes // width)

    def add(
        self, call: str | Cycles, width: int, calls: float, repeats: float, form: Form = "plain"
    ) -> None:
        """A call that is given by its name only moves data. Elements have `width` bytes."""
        cycles = self.table[call] if isinstance(call, str) else call
        total = repeats * cycles.repeat * (2 if cycles.by_lane and width < 4 else 1)
        self._calls += calls
        self._starts += calls * cycles.start
        self._forms[form] += repeats
        if isinstance(call, str):
            self._moves += total
        else:
            self._own += total

    def add_dense(self, call: str | Cycles, width: int, elements: int, times: float) -> None:
        self.add(call, width, times, times * ceil_div(elements, self.repeat_lanes(width)))

    def add_count_up(self, elements: int, times: float) -> None:
        """The calls of `tiles::CountUp`."""
        if not self._counts_by_bits:
            self.add_dense("CreateVecIndex", 4, elements, times)
            return
        lanes = self.repeat_lanes(4)
        within = (min(elements, lanes) - 1).bit_length()  # the bits of a lane in the first repeat
        repeats = within + ceil_div(elements, lanes) - 1
        self.add("Duplicate", 4, times, times)
        self.add("Adds", 4, times * (elements - 1).bit_length(), times * repeats)

    def add_lane_folds(self, calls: float, repeats: float) -> None:
        self._calls += calls
        self._starts += calls * LANE_FOLD_START
        self._lane_folds += repeats

    def total(self, op: str, own: Sequence[Cycles], int64: bool) -> Compute:
        """`own` are the calls that compute `op`."""
        cost = sum(call.repeat for call in own) or 1
        is_library = len(own) == 1 and own[0] == library(cost) and cost > 2
        forms = self._forms["broadcast"], self._forms["chained"], self._lane_folds
        sums = self._calls, self._starts, self._own, self._moves
        return Compute(op, cost, is_library, *sums, *forms, int64)
