"""The device's rules that concern the whole launch: bounds, coverage, races and stale reads."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from tilecore.device.boxes import (
    Access,
    Rows,
    canonical,
    first_clash,
    first_miscount,
    first_outside,
    rows_of,
)
from tilecore.device.deciding import deciding
from tilecore.device.dry import record
from tilecore.device.flags import sync_findings
from tilecore.device.instructions import instruction_findings
from tilecore.device.log import Log, Loop
from tilecore.kernel.launch import Launch, Source, Tensor, fault_at
from tilecore.values import limits
from tilecore.values.dtypes import itemsize
from tilecore.values.report import Fault, Report, Rule, combined, graded

_MOST_FAULTS = 20
_LAUNCH_RANGES: dict[str, tuple[Rule, int, int]] = {
    "block_dim": ("launch", 1, limits.BLOCKS),
    "tiling_key": ("launch", 0, 2**64 - 1),
    "schedule_mode": ("launch", 0, 1),
    "workspace_bytes": ("workspace", 0, 2**64 - 1),
}


@attrs.define
class _Phase:
    """What happens to one tensor between two barriers."""

    read: list[Access] = attrs.Factory(list)
    write: list[Access] = attrs.Factory(list)
    accumulate: list[Access] = attrs.Factory(list)
    replace: list[Access] = attrs.Factory(list)  # at indices, so any of its rows may stay
    early: list[Access] = attrs.Factory(list)  # reads and additions before the first write

    @property
    def all(self) -> list[Access]:
        return self.read + self.write + self.accumulate + self.replace


def audit_launch(launch: Launch, strict: bool = False) -> tuple[Report, Log]:
    """Record a launch without data, and hold it to every rule."""
    wrong = tuple(impossible_values(launch))
    if not wrong and launch.contradiction is not None:
        wrong = (Fault("record", launch.contradiction),)
    if wrong:
        return Report(wrong), Log(launch, Loop(), launch.tensors, wrong, (), complete=False)
    log = record(launch)
    return audit(log, strict), log


def audit(log: Log, strict: bool = False) -> Report:
    """The faults that were met as the log was written, and those that only the whole shows."""
    launch, faults, notes = log.launch, list(log.faults), list(log.notes)
    phases: dict[str, dict[int, _Phase]] = defaultdict(lambda: defaultdict(_Phase))
    for step, batch, place in log.steps():
        if (transfer := step.transfer) and all(size for size, _ in transfer.box):
            phase = phases[transfer.tensor][step.phase]
            offsets, cores = deciding(batch, place, log.tensors[transfer.tensor])
            access = Access(canonical(transfer.box), offsets, cores, step.source)
            mode = "replace" if transfer.indexed and transfer.mode == "write" else transfer.mode
            if mode != "write" and not phase.write:
                phase.early.append(access)
            getattr(phase, mode).append(access)
    cautions = list(log.cautions)
    if log.complete and not log.synchronised:  # the emulator holds Ascend C to its own rules
        lacking, slow = instruction_findings(log)
        cautions, notes = cautions + lacking, notes + slow
    for name, tensor in log.tensors.items():
        in_order = [phase for _, phase in sorted(phases[name].items())]
        outside, tails = _out_of_bounds(tensor, in_order, launch.tail_bytes or 0)
        faults += outside
        cautions += [fault for verb, fault in tails if verb == "store"]
        notes += [fault.message for verb, fault in tails if verb == "load"]
        if log.complete and not outside:
            faults += _misused(tensor, in_order, launch.tail_bytes is None, notes)
    notes += [
        f"'{t.same_as}' is updated in place: pass its address for '{t.name}' too"
        for t in log.tensors.values()
        if t.same_as
    ]
    if wide := [f"'{t.name}'" for t in log.tensors.values() if t.size > 2**31]:
        notes.append(f"offsets need 64 bits: {', '.join(wide)} go past element 2^31")
    if launch.block_dim > launch.cores:
        notes.append(f"blockDim {launch.block_dim} takes several rounds on {launch.cores} cores")
    hazards, automatic = sync_findings(log) if log.synchronised else ((), ())
    found = Report((*faults, *hazards), tuple(notes))
    report = combined(found, graded((*cautions, *automatic), strict))
    return Report(report.faults[:_MOST_FAULTS], report.notes)


@attrs.frozen
class Store:
    core: int
    source: Source
    offset: int
    tile: int | None  # the value of its loop, if it is in one


def writer_of(log: Log, tensor: str, element: int, mode: str = "write") -> Store | None:
    """A store that holds this element."""
    for step, batch, place in log.steps():
        if step.transfer and (step.transfer.tensor, step.transfer.mode) == (tensor, mode):
            (offsets, cores), (entries, numbers) = batch.transfers(place), batch.each_pass()
            passes = Access(
                canonical(step.transfer.box), offsets, np.arange(len(offsets)), step.source
            )
            for at in passes.touching(element)[:1]:
                value = int(batch.values[entries[at]] + numbers[at] * batch.is_stretched)
                tile = None if batch in log.blocks.batches else value
                return Store(int(cores[at]), step.source, int(offsets[at]), tile)
    return None


def impossible_values(launch: Launch) -> Iterator[Fault]:
    for name, (rule, low, high) in _LAUNCH_RANGES.items():
        if not low <= (value := getattr(launch, name)) <= high:
            yield Fault(rule, f"{name} is {value}; it must be {low} to {high}")


def _out_of_bounds(
    tensor: Tensor, phases: Sequence[_Phase], tail_bytes: int
) -> tuple[list[Fault], list[tuple[str, Fault]]]:
    """Each line's worst transfer out of the tensor: those beyond its tail, and those within."""
    rule: Rule = "workspace" if tensor.role == "workspace" else "bounds"
    worst: dict[tuple[Source, str], tuple[float, Fault]] = {}
    for phase in phases:
        for verb, accesses in (("load", phase.read), ("store", phase.write + phase.accumulate)):
            for access in accesses:
                is_before = access.offsets.min() < 0
                at = int(access.offsets.argmin() if is_before else access.offsets.argmax())
                start = int(access.offsets[at])
                over = (start + access.span - tensor.size) * itemsize(tensor.dtype)
                distance = math.inf if is_before else over
                if distance > worst.get((access.source, verb), (0,))[0]:
                    message = (
                        f"a {verb} spans [{start}, {start + access.span}) of '{tensor.name}', "
                        f"which has {tensor.size} elements"
                    ) + f": {over} bytes past its end" * (not is_before)
                    fault = fault_at(rule, int(access.cores[at]), message, access.source)
                    worst[access.source, verb] = distance, fault
    beyond = [fault for distance, fault in worst.values() if distance >= tail_bytes]
    return beyond, [(verb, fault) for (_, verb), (_, fault) in worst.items() if fault not in beyond]


def _misused(
    tensor: Tensor, phases: Sequence[_Phase], is_exact: bool, notes: list[str]
) -> Iterator[Fault]:
    stores = [access for phase in phases for access in phase.write + phase.accumulate]
    if tensor.role != "input":
        yield from _written(tensor, phases, is_exact, notes)
    elif is_exact:  # `Core` itself refuses a store to an input
        yield from _unread(tensor, phases)
    elif stores:
        message = f"a store writes to the input '{tensor.name}'"
        yield fault_at("bounds", int(stores[0].cores[0]), message, stores[0].source)


def _unread(tensor: Tensor, phases: Sequence[_Phase]) -> Iterator[Fault]:
    """A stride that is too small stays in bounds, but no longer reaches the tensor's end."""
    if tensor.read_whole:
        start, stop = _extent([access for phase in phases for access in phase.read])
        if (start, stop) != (0, tensor.size):
            yield Fault(
                "coverage",
                f"the loads of '{tensor.name}' span [{start}, {stop}), "
                f"but the result depends on all of its {tensor.size} elements",
            )


def _written(
    tensor: Tensor, phases: Sequence[_Phase], is_exact: bool, notes: list[str]
) -> Iterator[Fault]:
    writes = [access for phase in phases for access in phase.write]
    must_cover = tensor.role == "output" and not tensor.prefilled
    miscount = first_miscount(writes, 0, tensor.size) if must_cover else None
    written_once = must_cover and miscount is None
    if miscount is not None and not is_exact:
        miscount = _first_missed(tensor, writes + [x for each in phases for x in each.accumulate])
    if miscount is not None:
        yield _coverage_fault(tensor, writes, *miscount)
    earlier: list[list[Access]] = []  # the writes of each phase
    for phase in phases:
        pairs = [(phase.write, phase.read + phase.accumulate), (phase.accumulate, phase.read)]
        if not written_once and not _tile_a_range(phase.write):
            pairs.append((phase.write, phase.write))
        if phase.replace:
            pairs.append((phase.replace, phase.write + phase.accumulate))
            if _shared(phase.replace + phase.read):
                pairs += [(phase.replace, phase.replace), (phase.replace, phase.read)]
        for ones, others in pairs:
            if (
                _ranges_meet(ones, others)
                and (element := first_clash(rows_of(ones), rows_of(others))) is not None
            ):
                who = _who(ones if ones is others else ones + others, element)
                yield Fault(
                    "race", f"'{tensor.name}'[{element}] is shared with no barrier by {who}"
                )
        if phase.accumulate and _shared(phase.accumulate):
            notes.append(f"cores may add to the same elements of '{tensor.name}' in no fixed order")
        if not is_exact or tensor.same_as:
            continue
        yield from _stale(tensor, phase.early, earlier)
        if phase.write:
            earlier.append(phase.write)
            yield from _stale(tensor, phase.read + phase.accumulate, earlier)


def _first_missed(tensor: Tensor, stores: Sequence[Access]) -> tuple[int, bool] | None:
    whole = Rows(np.array([0]), np.array([tensor.size]), np.array([0]))
    element = first_outside(whole, rows_of(stores)) if tensor.size else None
    return None if element is None else (element, False)


def _shared(accesses: Sequence[Access]) -> bool:
    """Whether two cores reach one element. Rows are listed only if whole boxes leave it open."""
    distinct = []
    for box in {access.box for access in accesses}:
        alike = [access for access in accesses if access.box == box]
        cores = np.concatenate([access.cores for access in alike])
        offsets, first, group = np.unique(
            np.concatenate([access.offsets for access in alike]), True, True
        )
        if (cores != cores[first][group]).any():
            return True
        distinct.append(attrs.evolve(alike[0], offsets=offsets, cores=cores[first]))
    return not _tile_a_range(distinct) and first_clash(*[rows_of(distinct)] * 2) is not None


def _stale(tensor: Tensor, reads: list[Access], phases: list[list[Access]]) -> Iterator[Fault]:
    if not reads:
        return
    start, stop = _extent(reads)
    writes = [access for phase in phases for access in phase]
    for cover in [*phases, writes]:
        low, high = _extent(cover)
        if low <= start and stop <= high and _tile_a_range(cover):
            return
    element = first_outside(rows_of(reads), rows_of(writes))
    if element is not None:
        who = _who(reads, element)
        yield Fault("undefined", f"'{tensor.name}'[{element}] is read before any write by {who}")


def _extent(accesses: Sequence[Access]) -> tuple[int, int]:
    start = min((int(access.offsets.min()) for access in accesses), default=0)
    return start, max((int(access.offsets.max()) + access.span for access in accesses), default=0)


def _ranges_meet(ones: Sequence[Access], others: Sequence[Access]) -> bool:
    (start, stop), (low, high) = _extent(ones), _extent(others)
    return max(start, low) < min(stop, high)


def _tile_a_range(accesses: Sequence[Access]) -> bool:
    """The common case, which needs no list of rows."""
    start, stop = _extent(accesses)
    if sum(access.elements for access in accesses) != stop - start:
        return False
    return first_miscount(accesses, start, stop) is None


def _coverage_fault(tensor: Tensor, writes: list[Access], element: int, twice: bool) -> Fault:
    place = f"'{tensor.name}'[{element}] of {tensor.size}"
    if twice:
        return Fault("coverage", f"{place} is written more than once, by {_who(writes, element)}")
    hint = f"; the element before it is written by {_who(writes, element - 1)}" if element else ""
    return Fault("coverage", f"{place} is never written{hint}")


def _who(accesses: Sequence[Access], element: int) -> str:
    found = {
        access.source.who(core): None
        for access in accesses
        for core in np.unique(access.touching(element))[:2].tolist()
    }
    return " and ".join(list(found)[:4]) or "overlapping rows of one transfer"
