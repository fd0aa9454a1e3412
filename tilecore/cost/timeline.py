"""One core's steps in time, by a plain replay of every pass."""

from collections.abc import Iterator, Sequence
from itertools import islice

import attrs

from tilecore.cost.accesses import CUBE
from tilecore.cost.model import Model
from tilecore.cost.pipeline import Prices
from tilecore.device.log import ORDERING, Event, Step


@attrs.frozen
class Span:
    """One step of one pass. `unit` is its vector core in the block, or None for the cube core."""

    step: Step
    passes: tuple[int, ...]  # the value of each enclosing loop
    offset: int | None
    block: int
    pipe: str
    unit: int | None
    start_us: float
    duration_us: float
    latency_us: float  # from its end until others may use its result

    @property
    def end_us(self) -> float:
        return self.start_us + self.duration_us

    @property
    def lane(self) -> str:
        """Its pipe, named apart from the block's other pipes of that kind."""
        owner = "cube " if self.unit is None else f"vector {self.unit} " if self.unit else ""
        return owner + self.pipe


@attrs.frozen
class Timeline:
    """Estimated times, counted from before the launch. `spans` are in the kernel's order."""

    core: int
    spans: tuple[Span, ...]
    complete: bool  # false if the core has more steps than were asked for


def timeline_of(model: Model, core: int, max_steps: int) -> Timeline:
    hw = model.log.launch.hw
    phases = model.phases(hw)
    prices = [model.contended(phase, hw) for phase in phases]
    replayed = replay(model, core, model.start_times(phases, hw), prices)
    spans = tuple(islice(replayed, max_steps + 1))
    return Timeline(core, spans[:max_steps], len(spans) <= max_steps)


def replay(
    model: Model, core: int, starts: Sequence[float], prices: Sequence[Prices]
) -> Iterator[Span]:
    """The core's steps, given when each phase starts and the prices in it."""
    launch, orders = model.log.launch, model.orders
    clocks = [starts[0]] * max(1, orders.clock_count)
    for block in range(core, launch.block_dim, launch.cores):
        clocks = [max(clocks)] * len(clocks)
        for event in model.log.replay(block):
            step = event.step
            if step.kind == "barrier":
                arrival, release = max(clocks), starts[step.phase + 1]
                yield _span(event, block, 0, arrival, max(0.0, release - arrival), 0.0)
                clocks = [release] * len(clocks)
            else:
                price = prices[step.phase][orders[step]]
                start = orders[step].advance(clocks, *price)
                if step.kind not in ORDERING:
                    yield _span(event, block, orders.lane_of(step)[1], start, *price)


def _span(event: Event, block: int, unit: int, *times: float) -> Span:
    place = (event.step.pipe, None if unit == CUBE else unit)
    return Span(event.step, event.passes, event.offset, block, *place, *times)
