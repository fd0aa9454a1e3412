"""A launch's time, from its cores' pipelines and the memory that they share."""

from collections.abc import Sequence

import attrs
import numpy as np

from tilecore.cost.memory import Memory, Traffic
from tilecore.cost.orders import CUBE, Order, Orders
from tilecore.cost.pipeline import Pipeline
from tilecore.cost.programs import Programs
from tilecore.device.log import Log
from tilecore.values.dtypes import Array
from tilecore.values.hardware import Hardware

_CLOSE = 1e-6
_MOST_TRIALS = 12


@attrs.frozen
class Phase:
    """The time between two barriers."""

    us: float
    alone_us: float  # of the busiest core, if it had the memory to itself
    traffic: Traffic


class Model:
    """A log, digested once so that it can be priced under any constants of its chip."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self.orders = Orders(log)
        self.memory = Memory(log, self.orders)
        self._programs = Programs(log, self.orders)
        runs = self._programs.runs.values()
        self.distinct_orders = list(dict.fromkeys(order for run in runs for order in run))
        self._roots = [np.unique(row, return_inverse=True) for row in self._programs.roots]
        self._remembered: dict[tuple[int, tuple[tuple[float, float], ...]], Array] = {}

    def time_us(self, hw: Hardware) -> float:
        return self.start_times(self.phases(hw), hw)[-1]

    def launch_us(self, hw: Hardware) -> float:
        on_cube = {unit == CUBE for _, unit in self.orders.lanes}
        blocks_us = hw.costs.block_us * self.log.launch.block_dim
        return hw.costs.launch_us + blocks_us + hw.costs.mixed_launch_us * (len(on_cube) > 1)

    def start_times(self, phases: Sequence[Phase], hw: Hardware) -> list[float]:
        """When each phase starts, and when the last one ends."""
        times = [self.launch_us(hw)]
        for phase in phases:
            times.append(times[-1] + phase.us + hw.costs.barrier_us * (len(times) < len(phases)))
        return times

    def phases(self, hw: Hardware) -> list[Phase]:
        found = []
        for number, traffic in enumerate(self.memory.traffic(hw, len(self._roots))):
            alone = float(self.core_times(number, hw).max())
            # Cores queue for memory now and then even below its limit, so the corner is rounded.
            short, long = sorted((alone, traffic.us))
            power = hw.costs.overlap
            us = long and long * (1 + (short / long) ** power) ** (1 / power)
            found.append(Phase(us, alone, traffic))
        return found

    def core_times(self, phase: int, hw: Hardware, slowdown: float = 1) -> Array:
        """How long each core in use takes for its blocks, with transfers slowed by a factor."""
        prices = {order: order.price(hw, slowdown) for order in self.distinct_orders}
        key = phase, tuple(prices.values())
        if key not in self._remembered:
            pipeline = Pipeline(self._programs, prices, self.orders.clock_count)
            nodes, places = self._roots[phase]
            blocks = np.array([pipeline.duration(node) for node in nodes.tolist()])[places]
            cores = np.arange(len(blocks)) % self.log.launch.cores
            self._remembered[key] = np.bincount(cores, blocks)
        return self._remembered[key]

    def slowdown(self, number: int, phase: Phase, hw: Hardware) -> float:
        """The factor on every transfer with which the busiest core takes as long as the phase."""
        if phase.us <= phase.alone_us * (1 + _CLOSE) or not phase.traffic.us:
            return 1.0
        # The time is convex and piecewise linear in the factor, so secants find it in a few steps.
        last, last_miss = 1.0, phase.alone_us - phase.us
        factor = phase.us / phase.alone_us
        for _ in range(_MOST_TRIALS):
            miss = float(self.core_times(number, hw, factor).max()) - phase.us
            if abs(miss) <= _CLOSE * phase.us:
                break
            slope = (miss - last_miss) / (factor - last)
            last, last_miss = factor, miss
            factor = max(1.0, factor - miss / slope) if slope > 0 else 2 * factor
        return factor

    def counts(self, core: int) -> dict[tuple[int, Order], int]:
        """How often one core carries out each order, by phase."""
        found: dict[tuple[int, Order], int] = {}
        launch, in_batch = self.log.launch, {}
        for step, batch, _ in self.log.steps():
            if batch not in in_batch:
                cores = (
                    batch.cores % launch.cores if launch.block_dim > launch.cores else batch.cores
                )
                in_batch[batch] = int(np.count_nonzero(cores == core))
            if step.kind != "barrier" and in_batch[batch]:
                key = step.phase, self.orders[step]
                found[key] = found.get(key, 0) + in_batch[batch]
        return found
