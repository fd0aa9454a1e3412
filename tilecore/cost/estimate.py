"""The result of `estimate`, and the sentence that says what limits a tiling."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

import attrs
import numpy as np

from tilecore.cost.model import Model, Phase
from tilecore.cost.orders import Order
from tilecore.cost.pipeline import Prices
from tilecore.values.frozen import FrozenMap, plain
from tilecore.values.hardware import Hardware

PIPES = {
    "MTE2": "loads from GM",
    "MTE1": "copies from L1 to L0",
    "M": "cube",
    "FIX": "results out of L0C",
    "V": "vector",
    "MTE3": "stores from UB",
    "S": "scalar",
}
_MOSTLY = 0.7


@attrs.frozen
class Estimate:
    """A modelled time, in microseconds. Nothing in it was measured for this tiling.

    `pipes` is the time that each pipe of the busiest core works. Where the core has a pipe more
    than once, as a cube core with its vector cores has, it is that of the busiest.
    """

    time_us: float
    bound_us: float  # the problem's roofline: no tiling is estimated below it
    launch_us: float
    pipes: Mapping[str, float]
    busiest_core: int
    core_us: tuple[float, ...] = attrs.field(repr=False)  # of each core in use
    core_efficiency: float  # the share of the chip's core time, after the launch, that is used
    read_bytes: int
    written_bytes: int
    hbm_bytes: int  # those of both that L2 does not serve
    limit: str
    basis: str  # where the chip's constants come from

    @property
    def shares(self) -> dict[str, float]:
        """Each pipe's share of the whole time."""
        return {pipe: us / self.time_us for pipe, us in self.pipes.items() if self.time_us}

    @property
    def idle_us(self) -> dict[str, float]:
        """How long each pipe waits, after the launch."""
        running = self.time_us - self.launch_us
        return {pipe: max(0.0, running - us) for pipe, us in self.pipes.items()}

    def to_dict(self) -> dict[str, Any]:
        """What `tilecore estimate --json` prints."""
        fields = attrs.asdict(self, recurse=False)
        del fields["core_us"]
        return {**plain(fields), "shares": self.shares, "idle_us": self.idle_us}


def estimate_of(model: Model, bound_us: float) -> Estimate:
    launch, hw = model.log.launch, model.log.launch.hw
    phases = model.phases(hw)
    prices = [model.contended(phase, hw) for phase in phases]
    core_us = np.sum([model.core_times(*each) for each in enumerate(prices)], axis=0)
    busiest = int(core_us.argmax())
    counts = model.counts(busiest)
    launch_us, *_, time_us = model.start_times(phases, hw)
    available = launch.cores * (time_us - launch_us)
    found = Estimate(
        time_us=time_us,
        bound_us=bound_us,
        launch_us=launch_us,
        pipes=FrozenMap(_pipes(model, counts, prices)),
        busiest_core=busiest,
        core_us=tuple(core_us.tolist()),
        core_efficiency=min(1.0, float(core_us.sum() / available)) if available else 0.0,
        read_bytes=sum(model.memory.read.values()),
        written_bytes=sum(model.memory.written.values()),
        hbm_bytes=round(sum(phase.traffic.hbm_bytes for phase in phases)),
        limit="",
        basis=basis_of(hw) + " The kernel runs within a model." * model.in_model,
    )
    alone = _pipes(model, counts, [phase.prices for phase in phases])
    return attrs.evolve(found, limit=_limit(found, phases, alone, model))


def in_sequence(parts: Sequence[Estimate], bound_us: float) -> Estimate:
    """Launches that follow one another. Each reads its inputs as if nothing had run before it."""
    time_us, launch_us = sum(x.time_us for x in parts), sum(x.launch_us for x in parts)
    core_us = tuple(map(sum, zip_longest(*(each.core_us for each in parts), fillvalue=0.0)))
    used = sum(each.core_efficiency * (each.time_us - each.launch_us) for each in parts)
    pipes = [pipe for pipe in PIPES if any(pipe in each.pipes for each in parts)]
    index, longest = max(enumerate(parts), key=lambda pair: pair[1].time_us)
    limit = f"Part {index} takes {longest.time_us:.3g} us, the most. {longest.limit}"
    if 2 * launch_us >= time_us:
        limit = f"Its {len(parts)} launches take {launch_us:.3g} of the {time_us:.3g} us."
    return Estimate(
        time_us=time_us,
        bound_us=bound_us,
        launch_us=launch_us,
        pipes=FrozenMap({pipe: sum(each.pipes.get(pipe, 0) for each in parts) for pipe in pipes}),
        busiest_core=core_us.index(max(core_us)),
        core_us=core_us,
        core_efficiency=used / (time_us - launch_us) if time_us > launch_us else 0.0,
        read_bytes=sum(each.read_bytes for each in parts),
        written_bytes=sum(each.written_bytes for each in parts),
        hbm_bytes=sum(each.hbm_bytes for each in parts),
        limit=limit,
        basis=longest.basis,
    )


def _pipes(
    model: Model, counts: Mapping[tuple[int, Order], int], prices: Sequence[Prices]
) -> dict[str, float]:
    by_lane: dict[int, float] = defaultdict(float)
    for (phase, order), count in counts.items():
        by_lane[order.lane] += count * prices[phase][order][0]
    lanes = model.orders.lanes.items()
    times = {name: [by_lane[at] for (pipe, _), at in lanes if pipe == name] for name in PIPES}
    return {name: max(each) for name, each in times.items() if each}


def basis_of(hw: Hardware) -> str:
    measured = hw.costs.measured_on
    if not measured:
        return (
            f"{hw.name} has no measurements: its constants are unfitted, so this is a rough guide."
        )
    if measured == hw.name:
        return f"The constants were fitted to times measured on {measured}."
    return f"{hw.name} has no measurements of its own: its constants were fitted on {measured}."


def _limit(
    found: Estimate, phases: Sequence[Phase], alone: Mapping[str, float], model: Model
) -> str:
    """`alone` is each pipe's time if no other core were using the memory."""
    launch = model.log.launch
    fixed = found.time_us - sum(phase.us for phase in phases)
    if 2 * fixed >= found.time_us:
        what = "Launch and barriers take" if len(phases) > 1 else "The launch takes"
        return f"{what} {fixed:.3g} of the {found.time_us:.3g} us: there is little work."
    alone_us = sum(phase.alone_us for phase in phases)
    if sum(phase.traffic.us for phase in phases) >= alone_us:
        return _memory_limit(found, phases, launch.hw)
    if found.core_efficiency < _MOSTLY:
        working = sum(us > 0 for us in found.core_us)
        if working < _MOSTLY * launch.cores:
            verb = "has" if working == 1 else "have"
            return f"Only {working} of the {launch.cores} cores {verb} work."
        return (
            f"The work is uneven: core {found.busiest_core} has the most, "
            f"and the cores idle {1 - found.core_efficiency:.0%} of the time."
        )
    pipe = max(alone, key=lambda pipe: alone[pipe])
    busy = f"{pipe} ({PIPES[pipe]}) is busy {found.shares[pipe]:.0%} of the time"
    if alone[pipe] >= _MOSTLY * alone_us:
        return f"One pipe limits it: {busy}."
    who = "cube and vector cores" if model.is_mixed else "pipes"
    return f"The {who} wait for each other: {busy}."


def _memory_limit(found: Estimate, phases: Sequence[Phase], hw: Hardware) -> str:
    us = sum(phase.traffic.us for phase in phases)
    waste = sum(phase.traffic.waste_us for phase in phases) / us
    moved = found.read_bytes + found.written_bytes
    if waste > 1 - _MOSTLY:
        return f"Memory bandwidth limits it, and short or unaligned rows waste {waste:.0%} of that."
    source = "HBM" if found.hbm_bytes / hw.costs.hbm_gb_per_s / 1000 > us / 2 else "L2"
    return (
        f"{source} bandwidth limits it: it moves {moved / 1e6:,.1f} MB, "
        f"{found.hbm_bytes / 1e6:,.1f} MB of them to or from HBM."
    )
