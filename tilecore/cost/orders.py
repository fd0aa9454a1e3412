"""Each step as an order to a pipe: its work, and the flags that it waits for and sets.

A core's state is a list of times, its clocks: when each pipe is free, when each buffer's data has
arrived, and when each of its copies was last used.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import attrs

from tilecore.cost.accesses import CUBE, Access, Lane, Part, accesses_of
from tilecore.cost.work import Move, Work
from tilecore.device.log import Batch, Log, Loop, Step
from tilecore.values.hardware import Hardware

Price = tuple[float, float]  # an order's time on its pipe, and its latency after that
# The bytes of each part that each lane has read since the part was last written over.
_Unreleased = dict[Part, dict[Lane, tuple[int, int]]]


@attrs.frozen(cache_hash=True)
class Order:
    """All but `work` and `hands_over` are positions of clocks."""

    work: Work
    lane: int
    turns: tuple[tuple[int, ...], ...]  # the copies of each buffer that moves on to its next one
    waits: frozenset[int]
    holds: frozenset[int]  # until its end
    delivers: frozenset[int]  # after its latency
    hands_over: bool  # between a cube and a vector core

    @property
    def clocks(self) -> set[int]:
        return {self.lane, *self.waits, *self.holds, *self.delivers}.union(*self.turns)

    def price(self, hw: Hardware, missed: Mapping[str, float], slowdown: float) -> Price:
        """`missed` is each tensor's share of reads from HBM; `slowdown` is that of transfers."""
        work, costs = self.work, hw.costs
        latency = costs.handover_us * self.hands_over
        if isinstance(work, Move):
            cycles = work.cycles(costs, missed.get(work.tensor, 0)) * slowdown
            return cycles / hw.clock_mhz, latency + costs.latency_us
        return work.cycles(costs) / hw.clock_mhz, latency

    def advance(
        self, clocks: Any, duration: float, latency: float, later: Callable[..., Any] = max
    ) -> Any:
        """Carry it out, and return its start. Clocks are times, or arrays of them."""
        for copies in self.turns:
            times = [clocks[copy] for copy in copies]
            for copy, time in zip(copies, times[-1:] + times[:-1]):
                clocks[copy] = time
        start = clocks[self.lane]
        for clock in self.waits:
            start = later(start, clocks[clock])
        end = clocks[self.lane] = start + duration
        for clock in self.holds:
            clocks[clock] = later(clocks[clock], end)
        for clock in self.delivers:
            clocks[clock] = later(clocks[clock], end + latency)
        return start


class Orders:
    """The order for each step of a log."""

    def __init__(self, log: Log) -> None:
        self._accesses = accesses_of(log)
        self._clocks: dict[Hashable, int] = {}
        self._by_step: dict[int, Order] = {}
        self._by_access: dict[tuple[Access, tuple[Part, ...]], Order] = {}
        self._distinct: dict[Order, Order] = {}
        accesses = dict.fromkeys(self._accesses.values())
        self.lanes = {each.lane: self._clock(each.lane) for each in accesses}
        self._transfers = {
            (each.work.tensor, each.work.reads, each.step.phase, each.lane[1] == CUBE)
            for each in accesses
            if isinstance(each.work, Move)
        }
        for batch in log.blocks.batches:
            self._follow(batch, defaultdict(dict))
        self.distinct = list(self._distinct)
        self.clock_count = len(self._clocks)

    def __getitem__(self, step: Step) -> Order:
        return self._by_step[id(step)]

    def lane_of(self, step: Step) -> Lane:
        return self._accesses[id(step)].lane

    def _clock(self, name: Hashable) -> int:
        return self._clocks.setdefault(name, len(self._clocks))

    def _follow(self, batch: Batch, unreleased: _Unreleased) -> None:
        for item in batch.items:
            if isinstance(item, Loop):
                for inner in item.batches:
                    self._follow(inner, unreleased)
            elif access := self._accesses.get(id(item)):
                key = access, _overwritten(access, unreleased)
                if key not in self._by_access:
                    order = self._order(*key)
                    self._by_access[key] = self._distinct.setdefault(order, order)
                self._by_step[id(item)] = self._by_access[key]

    def _order(self, access: Access, overwritten: tuple[Part, ...]) -> Order:
        clock, work, (_, unit) = self._clock, access.work, access.lane
        reads, writes = ([part for part, _, _ in side] for side in (access.reads, access.writes))
        waits = {clock((part, "ready")) for part in reads} | {clock((p, 0)) for p in overwritten}
        holds = {clock((part, 0)) for part in reads + writes}
        delivers = {clock((part, "ready")) for part in writes}
        turns = tuple(tuple(clock((part, n)) for n in range(part.copies)) for part in access.turns)
        on_cube = unit == CUBE
        hands_over = any(on_cube != (other == CUBE) for part in writes for _, other in part.readers)
        if isinstance(work, Move):
            # A cube core and its vector cores also pass data through global memory.
            shared = (
                work.tensor,
                not work.reads,
                access.step.phase,
                not on_cube,
            ) in self._transfers
            if not work.reads:
                delivers.add(clock((work.tensor, on_cube) if shared else "stored"))
                hands_over |= shared
            elif shared:
                waits.add(clock((work.tensor, not on_cube)))
        step = access.step
        every_pipe = {position for lane, position in self.lanes.items() if lane[1] == unit}
        if flag := step.flag:
            name = ("lock", flag.id) if flag.source == flag.target else flag
            (waits if step.kind in ("wait", "lock") else holds).add(clock(name))
        if (step.kind, step.pipe) == ("pipe_barrier", "S"):
            waits |= every_pipe
        if step.kind == "read" or (access.lane[0] == "S" and step.kind in ("wait", "pipe_barrier")):
            holds |= every_pipe  # nothing is issued while the scalar unit waits
        flags = frozenset(waits), frozenset(holds), frozenset(delivers)
        return Order(work, clock(access.lane), turns, *flags, hands_over)


def _overwritten(access: Access, unreleased: _Unreleased) -> tuple[Part, ...]:
    """The parts where the step writes over what another pipe has read. Updates `unreleased`."""
    overwritten = []
    for part, start, stop in access.writes:
        for lane, (low, high) in unreleased[part].items():
            if lane != access.lane and low < stop and start < high:
                overwritten.append(part)
                del unreleased[part]
                break
    for part, start, stop in access.reads:
        low, high = unreleased[part].get(access.lane, (start, stop))
        unreleased[part][access.lane] = min(low, start), max(high, stop)
    return tuple(overwritten)
