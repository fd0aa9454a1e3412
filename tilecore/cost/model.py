"""A launch's time, from its cores' pipelines and the memory that they share."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property

import attrs
import numpy as np

from tilecore.cost.memory import Memory, Traffic
from tilecore.cost.orders import Order, Orders, Price
from tilecore.cost.pipeline import Pipeline, Prices
from tilecore.cost.programs import Programs
from tilecore.cost.work import Move
from tilecore.device.log import ORDERING, Batch, Log
from tilecore.values.costs import Costs
from tilecore.values.dtypes import Array
from tilecore.values.errors import HardwareError
from tilecore.values.hardware import Hardware

_CLOSE = 1e-6
_MOST_TRIALS = 24
_REMEMBERED = 64


@attrs.frozen
class Phase:
    """The time between two barriers."""

    number: int
    us: float
    alone_us: float  # of the busiest core, if it had the memory to itself
    traffic: Traffic
    prices: Prices  # likewise


def require_clock(hw: Hardware) -> None:
    if not hw.clock_mhz:
        raise HardwareError(
            f"a time needs the clock, and the profile of {hw.name} has none: "
            "give clock_mhz, as with --hw-set clock_mhz=1500"
        )


class Model:
    """A log, digested once so that it can be priced under any constants of its chip."""

    def __init__(self, log: Log, in_model: bool = False) -> None:
        require_clock(log.launch.hw)
        self.log, self.in_model = log, in_model
        self.orders = Orders(log)
        self.memory = Memory(log, self.orders, in_model)
        self.is_mixed = any(order.hands_over for order in self.orders.distinct)
        self._programs = Programs(log, self.orders)
        self._roots = [np.unique(row, return_inverse=True) for row in self._programs.roots]
        self._remembered: dict[tuple[int, tuple[Price, ...]], Array] = {}

    def time_us(self, hw: Hardware) -> float:
        return self.start_times(self.phases(hw), hw)[-1]

    def start_times(self, phases: Sequence[Phase], hw: Hardware) -> list[float]:
        """When each phase starts, and when the last one ends."""
        costs, blocks = hw.costs, self.log.launch.block_dim
        times = [costs.launch_us + costs.block_us * blocks + costs.mixed_launch_us * self.is_mixed]
        if self.in_model:
            times[0] += self._fetch_us(costs) - costs.launch_us * costs.launch_overlap
        for phase in phases:
            times.append(times[-1] + phase.us + costs.barrier_us * (phase is not phases[-1]))
        return times

    def _fetch_us(self, costs: Costs) -> float:
        """Within a model, each launch finds another kernel's code in the instruction caches."""
        launch = self.log.launch
        return (
            costs.core_fetch_us * min(launch.block_dim, launch.cores)
            + costs.step_fetch_us * self._code_steps
            + costs.cube_fetch_us * launch.uses_cube
        )

    @cached_property
    def _code_steps(self) -> int:
        """A measure of the length of the kernel's code: its steps, whatever their sizes."""
        steps = (step for step, _, _ in self.log.steps() if step.kind not in ORDERING)
        return len({(x.source, x.op, *(r.buffer for r in x.reads + x.writes)) for x in steps})

    def phases(self, hw: Hardware) -> list[Phase]:
        traffics = self.memory.traffic(hw, len(self._roots))
        prices = self._prices(hw, traffics[0], 1)
        found = []
        for number, traffic in enumerate(traffics):
            alone = self.core_times(number, prices)
            us = _shared_us(alone, traffic.us, hw.costs.overlap, self._exposed(number, prices))
            found.append(Phase(number, us, float(alone.max()), traffic, prices))
        return found

    def _exposed(self, phase: int, prices: Prices) -> float:
        """How much of a short wait for memory counts: it hides behind arithmetic that is slower."""
        busy: dict[tuple[bool, int], float] = defaultdict(float)
        for order, count in self._totals[phase].items():
            busy[isinstance(order.work, Move), order.lane] += count * prices[order][0]
        moving, working = (
            max((us for (moves, _), us in busy.items() if moves == kind), default=0)
            for kind in (True, False)
        )
        return (moving / working) ** 2 if moving < working else 1

    @cached_property
    def _totals(self) -> dict[int, Counter[Order]]:
        """How often all cores together carry out each order, by phase."""
        found: dict[int, Counter[Order]] = defaultdict(Counter)
        for step, batch, _ in self.log.steps():
            if step.kind != "barrier":
                found[step.phase][self.orders[step]] += batch.passes
        return found

    def core_times(self, phase: int, prices: Prices) -> Array:
        """How long each core in use takes for its blocks."""
        key = phase, tuple(prices.values())
        if key not in self._remembered:
            if len(self._remembered) >= _REMEMBERED:
                self._remembered.clear()
            nodes, places = self._roots[phase]
            used = frozenset().union(*(self._programs.clocks[node] for node in nodes))
            lanes = [lane for lane in self.orders.lanes.values() if lane in used]
            pipeline = Pipeline(self._programs, prices, self.orders.clock_count, lanes)
            blocks = np.array([pipeline.duration(node) for node in nodes.tolist()])[places]
            cores = np.arange(len(blocks)) % self.log.launch.cores
            self._remembered[key] = np.bincount(cores, blocks)
        return self._remembered[key]

    def contended(self, phase: Phase, hw: Hardware) -> Prices:
        """Prices with every transfer so slow that the busiest core takes as long as the phase."""
        prices = phase.prices
        if phase.us <= phase.alone_us * (1 + _CLOSE):
            return prices
        # The time is convex and piecewise linear in the factor, so secants find it in a few steps.
        last, last_miss = 1.0, phase.alone_us - phase.us
        factor = phase.us / phase.alone_us
        for _ in range(_MOST_TRIALS):
            prices = self._prices(hw, phase.traffic, factor)
            miss = float(self.core_times(phase.number, prices).max()) - phase.us
            if abs(miss) <= _CLOSE * phase.us:
                break
            slope = (miss - last_miss) / (factor - last)
            last, last_miss = factor, miss
            factor = max(1.0, factor - miss / slope) if slope > 0 else 2 * factor
        return prices

    def counts(self, core: int) -> Counter[tuple[int, Order]]:
        """How often one core carries out each order, by phase."""
        found: Counter[tuple[int, Order]] = Counter()
        passes: dict[Batch, int] = {}
        for step, batch, _ in self.log.steps():
            if batch not in passes:
                passes[batch] = int(batch.passes_by_block()[core :: self.log.launch.cores].sum())
            if step.kind != "barrier":
                found[step.phase, self.orders[step]] += passes[batch]
        return found

    def _prices(self, hw: Hardware, traffic: Traffic, slowdown: float) -> Prices:
        return {order: order.price(hw, traffic.missed, slowdown) for order in self.orders.distinct}


def _shared_us(alone: Array, memory_us: float, overlap: float, exposed: float) -> float:
    """When the last core ends, if all that still run slow down as far as the memory makes them.

    Cores queue for memory now and then even below its limit, so that corner is rounded.
    """
    if not alone.any():
        return memory_us
    stretches = np.diff(np.sort(alone), prepend=0)
    demand = np.arange(len(alone), 0, -1) * (memory_us / alone.sum())
    peak = np.maximum(demand, 1)
    queueing = (1 + (np.minimum(demand, 1) / peak) ** overlap) ** (1 / overlap) - 1
    return float(stretches @ (peak * (1 + queueing * exposed)))
