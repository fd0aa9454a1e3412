"""The distinct steps of a log: which pipe each runs on, and which parts of buffers it touches."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterable

import attrs
import numpy as np

from tilecore.cost.work import Work, move_of, on_chip_work, scratch_left
from tilecore.device.footprints import byte_range
from tilecore.device.log import Log, Region, Step
from tilecore.kernel.launch import Launch

CUBE = -1  # the unit of a cube core that is apart from its vector cores
_MOST_PARTS = 4  # of a buffer that a kernel uses in turn by itself

Lane = tuple[str, int]  # a pipe, and the unit that it belongs to
Buffer = tuple[str, str, int]  # its name, memory and unit


@attrs.define(eq=False)
class Part:
    """A buffer, or one of a few pieces of it that no step spans, such as ping and pong."""

    copies: int
    lanes: set[Lane] = attrs.Factory(set)
    readers: set[Lane] = attrs.Factory(set)


Span = tuple[Part, int, int]  # with the first byte touched, and one past the last


@attrs.frozen(eq=False)
class Access:
    """What equal steps share. Parts that one pipe alone uses cause no wait, and are left out."""

    step: Step
    lane: Lane
    work: Work
    reads: tuple[Span, ...]
    writes: tuple[Span, ...]
    turns: tuple[Part, ...]  # those of the buffer that moves on to its next copy


def accesses_of(log: Log) -> dict[int, Access]:
    """The access of each step but the barriers, by the step's `id`."""
    alike: dict[Hashable, list[Step]] = defaultdict(list)
    grains: dict[str, int] = defaultdict(int)  # a power of two that divides all offsets in a tensor
    for step, batch, place in log.steps():
        if step.kind != "barrier":
            touched = step.reads, step.writes, step.turns, step.transfer, step.flag
            does = step.kind, step.op, step.call, step.numbers, step.axes
            alike[does, step.pipe, step.phase, touched].append(step)
        if step.transfer:
            cycle, slope = batch.cycle_at(place)
            bits = int(np.bitwise_or.reduce([slope, *map(np.bitwise_or.reduce, cycle)]))
            grains[step.transfer.tensor] = math.gcd(grains[step.transfer.tensor], bits & -bits)
    distinct = [steps[0] for steps in alike.values()]
    spans = _spans({region for step in distinct for region in step.reads + step.writes})
    lanes = [_lane(step, log.launch) for step in distinct]
    uses = [([spans[r] for r in s.reads], [spans[r] for r in s.writes]) for s in distinct]
    for lane, (reads, writes) in zip(lanes, uses):
        for part, _, _ in reads + writes:
            part.lanes.add(lane)
        for part, _, _ in reads:
            part.readers.add(lane)
    parts: dict[Buffer, dict[Part, None]] = defaultdict(dict)
    for region, (part, _, _) in spans.items():
        if len(part.lanes) > 1:
            parts[region.place][part] = None
    found: dict[int, Access] = {}
    scratch = scratch_left(log, distinct)
    for step, steps, lane, sides in zip(distinct, alike.values(), lanes, uses):
        if transfer := step.transfer:
            dtype = log.tensors[transfer.tensor].dtype
            to_cube = any(each.memory not in ("ub", "reg") for each in step.writes)
            work: Work = move_of(transfer, dtype, grains[transfer.tensor], to_cube, log.launch.hw)
        else:
            work = on_chip_work(step, log.launch.hw, scratch)
        read, written = (tuple([span for span in side if len(span[0].lanes) > 1]) for side in sides)
        turns = tuple(parts[step.writes[0].place]) if step.turns else ()
        found |= dict.fromkeys(map(id, steps), Access(step, lane, work, read, written, turns))
    return found


def _lane(step: Step, launch: Launch) -> Lane:
    if flag := step.flag:
        step = attrs.evolve(step, pipe=flag.target if step.kind == "wait" else flag.source)
    if not launch.uses_cube or launch.hw.vectors_per_cube == 1:
        return step.pipe, 0
    units = [each.unit for each in step.reads + step.writes if each.memory in ("ub", "reg")]
    return step.pipe, CUBE if step.pipe == "FIX" or not units else units[-1]


def _spans(regions: Iterable[Region]) -> dict[Region, Span]:
    by_buffer: dict[Buffer, list[tuple[int, int, Region]]] = defaultdict(list)
    for region in regions:
        by_buffer[region.place].append((*byte_range(region), region))
    spans = {}
    for extents in by_buffer.values():
        cuts, reach = [], 0
        for start, stop in sorted(extent[:2] for extent in extents):
            if 0 < reach <= start:
                cuts.append(start)
            reach = max(reach, stop)
        cuts = cuts if len(cuts) < _MOST_PARTS else []
        copies = max(region.copies for _, _, region in extents)
        parts = [Part(copies) for _ in range(len(cuts) + 1)]
        for start, stop, region in extents:
            spans[region] = parts[bisect_right(cuts, start)], start, stop
    return spans
