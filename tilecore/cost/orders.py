"""Each step as an order to a pipe: its work, and the flags that it waits for and sets.

A core's state is a list of times, its clocks: when each pipe is free, when each buffer's data has
arrived, and when each of its copies was last used.
"""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import attrs
import numpy as np

from tilecore.cost.work import Move, Work, move_of, on_chip_work
from tilecore.device.log import Batch, Log, Loop, Region, Step
from tilecore.values.dtypes import itemsize
from tilecore.values.hardware import Hardware

CUBE = -1  # the unit of a cube core that is apart from its vector cores
_MOST_PARTS = 4  # of a buffer that a kernel uses in turn by itself

Price = tuple[float, float]  # an order's time on its pipe, and its latency after that
Lane = tuple[str, int]  # a pipe, and the unit that it belongs to
Part = tuple[str, str, int, int]  # a buffer's name, memory and unit, and which part of it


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
        self._log, self._hw = log, log.launch.hw
        self._clocks: dict[Hashable, int] = {}
        self._orders: dict[int, Order] = {}
        self._works: dict[Hashable, Work] = {}
        steps = [step for step, _, _ in log.steps() if step.kind != "barrier"]
        self._grains = _grains(log)
        self._starts = _part_starts(steps)
        self._touches = {id(step): self._touch(step) for step in steps}
        self._users: dict[Part, set[Lane]] = defaultdict(set)
        for lane, reads, writes in self._touches.values():
            for part, *_ in reads + writes:
                self._users[part].add(lane)
        self._readers = {
            (step.transfer.tensor, step.phase, self.lane_of(step)[1] == CUBE)
            for step in steps
            if step.transfer and step.transfer.mode == "read"
        }
        self.lanes = {lane: self._clock(lane) for lane, _, _ in self._touches.values()}
        for batch in log.blocks.batches:
            self._follow(batch, defaultdict(dict))

    def __getitem__(self, step: Step) -> Order:
        return self._orders[id(step)]

    @property
    def clock_count(self) -> int:
        return len(self._clocks)

    def lane_of(self, step: Step) -> Lane:
        return self._touches[id(step)][0]

    def _clock(self, name: Hashable) -> int:
        return self._clocks.setdefault(name, len(self._clocks))

    def _touch(self, step: Step) -> tuple[Lane, list[Any], list[Any]]:
        """The step's lane, and the (part, start, stop, copies) that it reads and writes."""
        on_vector = [each for each in step.reads + step.writes if each.memory in ("ub", "reg")]
        if self._log.launch.uses_cube and self._hw.vectors_per_cube > 1:
            unit = CUBE if step.pipe == "FIX" or not on_vector else on_vector[-1].unit
        else:
            unit = 0
        return (step.pipe, unit), [*map(self._span, step.reads)], [*map(self._span, step.writes)]

    def _span(self, region: Region) -> tuple[Part, int, int, int]:
        buffer, start, stop = _extent(region)
        return (*buffer, bisect_right(self._starts[buffer], start)), start, stop, region.copies

    def _follow(self, batch: Batch, seen: dict[Part, dict[Lane, tuple[int, int]]]) -> None:
        """`seen` has the bytes of each part that each lane has read since the part's last turn."""
        for item in batch.items:
            if isinstance(item, Loop):
                for inner in item.batches:
                    self._follow(inner, seen)
            elif item.kind != "barrier":
                self._orders[id(item)] = self._order(item, seen)

    def _order(self, step: Step, seen: dict[Part, dict[Lane, tuple[int, int]]]) -> Order:
        lane, reads, writes = self._touches[id(step)]
        on_cube, clock = lane[1] == CUBE, self._clock
        # A pipe runs in order, so what it alone uses needs no flag.
        reads, writes = (
            [s for s in each if len(self._users[s[0]]) > 1] for each in (reads, writes)
        )
        turns, delivers, hands_over = [], [], False
        waits = [clock((part, "ready")) for part, *_ in reads]
        holds = [clock((part, 0)) for part, *_ in reads + writes]
        for part, start, stop, copies in writes:
            rivals = (span for reader, span in seen[part].items() if reader != lane)
            if any(low < stop and start < high for low, high in rivals):
                waits.append(clock((part, 0)))
                seen[part].clear()
                if copies > 1 and all(part != read for read, *_ in reads):
                    turns.append(tuple(clock((part, copy)) for copy in range(copies)))
            delivers.append(clock((part, "ready")))
            hands_over |= on_cube != (part[1] not in ("ub", "reg")) and self._is_mixed(part)
        for part, start, stop, _ in reads:
            low, high = seen[part].get(lane, (start, stop))
            seen[part][lane] = min(low, start), max(high, stop)
        if transfer := step.transfer:
            if transfer.mode != "read":
                crosses = (transfer.tensor, step.phase, not on_cube) in self._readers
                delivers.append(clock((transfer.tensor, on_cube) if crosses else "stored"))
                hands_over |= crosses
            elif (transfer.tensor, not on_cube) in self._clocks:
                waits.append(clock((transfer.tensor, not on_cube)))
        if step.kind == "read":  # nothing is issued until the scalar unit has its answer
            holds += [position for each, position in self.lanes.items() if each[1] == lane[1]]
        flags = frozenset(waits), frozenset(holds), frozenset(delivers)
        return Order(self._work(step), clock(lane), tuple(turns), *flags, hands_over)

    def _is_mixed(self, part: Part) -> bool:
        return len({unit == CUBE for _, unit in self._users[part]}) > 1

    def _work(self, step: Step) -> Work:
        transfer = step.transfer
        key = transfer or (step.kind, step.op, step.reads, step.writes)
        if (work := self._works.get(key)) is None:
            if transfer is None:
                work = on_chip_work(step, self._hw)
            else:
                width = itemsize(self._log.tensors[transfer.tensor].dtype)
                work = move_of(transfer, width, self._grains[transfer.tensor], self._hw)
            self._works[key] = work
        return work


def _grains(log: Log) -> dict[str, int]:
    """For each tensor, the greatest power of two that divides the offset of every transfer."""
    grains: dict[str, int] = defaultdict(int)
    for step, batch, place in log.steps():
        if step.transfer:
            bits = int(np.bitwise_or.reduce(batch.offsets[place], axis=None))
            grains[step.transfer.tensor] = math.gcd(grains[step.transfer.tensor], bits & -bits)
    return grains


def _extent(region: Region) -> tuple[tuple[str, str, int], int, int]:
    width = itemsize(region.dtype)
    return (region.buffer, region.memory, region.unit), region.start * width, region.stop * width


def _part_starts(steps: Iterable[Step]) -> dict[tuple[str, str, int], list[int]]:
    """Where each buffer falls into a few parts that no step spans, such as ping and pong."""
    starts: dict[tuple[str, str, int], list[int]] = defaultdict(list)
    reach: dict[tuple[str, str, int], int] = {}
    regions = {region for step in steps for region in step.reads + step.writes}
    for buffer, start, stop in sorted(map(_extent, regions)):
        if start >= reach.get(buffer, 0):
            starts[buffer].append(start)
        reach[buffer] = max(stop, reach.get(buffer, 0))
    return {buffer: found if len(found) <= _MOST_PARTS else [] for buffer, found in starts.items()}
