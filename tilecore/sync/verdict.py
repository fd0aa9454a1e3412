"""A listing on one chip: its hazards, the notes beside them, and what the verdict assumes."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import attrs

from tilecore.device.ordering import core_of, plain
from tilecore.sync.checker import Hazard, finding, findings, position
from tilecore.sync.listing import Listing, Lock, Signal, Step, walk
from tilecore.values.errors import counted
from tilecore.values.hardware import Hardware

_FROM_TPIPE = "the kernel takes its ids from TPipe"


@attrs.frozen
class Verdict:
    hazards: tuple[Hazard, ...]
    notes: tuple[str, ...]
    assumes: tuple[str, ...]

    def __str__(self) -> str:
        count = len(self.hazards)
        head = f"FAILED: {counted(count, 'hazard')}" if count else "ok: no hazards"
        lines = [head, *(f"  {each}" for each in self.hazards)]
        lines += (f"note: {each}" for each in self.notes)
        return "\n".join([*lines, *(f"assumes: {each}" for each in self.assumes)])

    def to_dict(self) -> dict[str, Any]:
        return {
            "ok": not self.hazards,
            "hazards": [each.to_dict() for each in self.hazards],
            "notes": list(self.notes),
            "assumes": list(self.assumes),
        }


def verdict(listing: Listing, hw: Hardware, strict: bool = False) -> Verdict:
    found = [_on_chip(each, hw) for each in findings(listing, hw.event_ids)]
    found = sorted([*found, *_events(listing, hw), *_locks(listing, hw)], key=position)
    excused = [] if strict else [each for each in found if each.unless]
    notes = [f"'{each}' is read but never written" for each in _unwritten(listing)]
    assumes = [*dict.fromkeys(each.unless for each in excused), *_assumptions(listing, hw)]
    hazards = tuple(each for each in found if strict or not each.unless)
    return Verdict(hazards, (*map(str, excused), *notes), tuple(assumes))


def _joins(source: str, target: str, hw: Hardware) -> bool:
    """Whether a flag can join two pipes. Between two cores it is a cross-core flag."""
    return core_of(source) != core_of(target) or hw.has_event(plain(source), plain(target))


def _on_chip(hazard: Hazard, hw: Hardware) -> Hazard:
    if hazard.pipes is None or len(set(hazard.pipes)) == 1 or _joins(*hazard.pipes, hw):
        return hazard
    advice = f", which {hw.name} lacks: use a chain of flags, or a cross-core flag"
    return attrs.evolve(hazard, message=hazard.message + advice)


def _events(listing: Listing, hw: Hardware) -> Iterator[Hazard]:
    for place, item in enumerate(walk(listing.items)):
        if not isinstance(item, Signal) or item.action == "wait":
            continue
        if not _joins(item.source, item.target, hw):
            problem = (
                f"is not an event of {hw.name}; a flag between two cores names the vector core, "
                "as in FIX_V@0"
            )
            yield finding("chip", item, place, problem)
        elif reserved := [each for each in hw.reserved_event_ids if each in (item.ids or ())]:
            problem = f"uses id {reserved[0]}, which a kernel with static tensors may not use"
            yield finding("ids", item, place, problem, _FROM_TPIPE)


def _locks(listing: Listing, hw: Hardware) -> Iterator[Hazard]:
    takers: dict[str, dict[str, list[str]]] = defaultdict(dict)  # by core and lock
    for place, item in enumerate(walk(listing.items)):
        if not isinstance(item, Lock) or item.action != "lock":
            continue
        locks = takers[core_of(item.pipe)]
        pipes = locks.setdefault(item.name, [])
        if item.pipe in pipes:
            continue
        needed = sum(listing.copies.get(name, 1) for name in locks)
        if not hw.lock_ids:
            yield finding("chip", item, place, f"needs a lock, and {hw.name} has none")
            return
        if not pipes and needed > hw.lock_ids:
            yield finding("ids", item, place, f"makes {needed} locks, but a core has {hw.lock_ids}")
        if apart := [each for each in pipes if not _on_one_core(each, item.pipe, hw)]:
            problem = f"shares a lock with {apart[0]}, which is on another core"
            yield finding("chip", item, place, problem)
        pipes.append(item.pipe)


def _on_one_core(one: str, other: str, hw: Hardware) -> bool:
    pipes = {plain(one), plain(other)}
    return not (hw.has_split_cores and "V" in pipes and pipes & {"M", "MTE1", "FIX"})


def _unwritten(listing: Listing) -> list[str]:
    """Names that are read but never written: constants, or slips that would hide a race."""
    steps = [each for each in walk(listing.items) if isinstance(each, Step)]
    written = {name for step in steps for name in step.writes} | set(listing.workspace)
    read = dict.fromkeys(name for step in steps for name in step.reads + step.indices)
    return [name for name in read if name not in written and not name[0].isdigit()]


def _assumptions(listing: Listing, hw: Hardware) -> Iterator[str]:
    statements = list(walk(listing.items))
    signals = [each for each in statements if isinstance(each, Signal)]
    if signals and not hw.events:
        yield f"{hw.name} has an event for any two pipes; its profile lists none"
    if any(core_of(each.source) != core_of(each.target) for each in signals):
        yield "flags between two cores are cross-core flags, and their shared ids are enough"
    yield (
        f"the chip is {hw.name}, buffers with different names do not overlap, "
        "and only a 'workspace' tensor passes data through GM"
    )
