"""The sections on what the kernel does: the split, its flags, the audit and the estimate."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from tilecore.cost.estimate import PIPES
from tilecore.report.document import Block, Bullets, Code, Table
from tilecore.report.study import Study
from tilecore.report.text import settings_text, split_lines
from tilecore.sync import synchronised
from tilecore.values.errors import TilecoreError, counted

_WORTH_SAYING = 0.98  # of the estimate
_RANGES_SHOWN = 16
NO_CLOCK = "There is none, since the profile of the chip has no clock_mhz."


def split(study: Study) -> Iterator[Block]:
    if lines := split_lines(study.tiling):
        yield Bullets(lines)
    if study.report.ok:
        yield _core_ranges(study, study.origin.problem.traced.output_names[0])


def _core_ranges(study: Study, tensor: str) -> Table:
    """Neighbouring blocks that store as often and as much share a row."""
    blocks = study.tiling.block_dim
    stores, elements = np.zeros((2, blocks), np.int64)
    starts, stops = np.full(blocks, np.iinfo(np.int64).max), np.zeros(blocks, np.int64)
    for access in study.accesses(tensor, "write"):
        counts = np.bincount(access.cores, minlength=blocks)
        stores += counts
        elements += counts * (access.elements // len(access.offsets))
        np.minimum.at(starts, access.cores, access.offsets)
        np.maximum.at(stops, access.cores, access.offsets + access.span)
    rows = []
    for (count, size), members in groupby(range(blocks), lambda at: (stores[at], elements[at])):
        run = list(members)
        names = f"{run[0]} to {run[-1]}" if len(run) > 1 else run[0]
        rows.append(
            (names, count, size, f"[{starts[run].min()}, {stops[run].max()})" * bool(count))
        )
    if len(rows) > _RANGES_SHOWN:
        rows[_RANGES_SHOWN - 2 : -1] = [("...", "", "", "")]
    return Table.of(("Cores", "Stores each", "Elements each", f"Within {tensor}"), rows)


def flags(study: Study) -> Iterator[Block]:
    try:
        listing = str(synchronised(study.tiling))
    except TilecoreError as error:
        yield f"No flags could be derived: {error}"
    else:
        whose = "that it sets" if study.origin.source else "that its pipes need"
        yield f"The kernel's loops, with the flags {whose}. |A_B is SetFlag, then WaitFlag."
        yield Code(listing or "# the kernel takes no step")


def determinism(study: Study) -> Iterator[Block]:
    steps = [step for step, _, _ in study.log.steps()]
    adds = {s.transfer.tensor for s in steps if s.transfer and s.transfer.mode == "accumulate"}
    barriers = max((step.phase for step in steps), default=0)
    reasons = ["The TilingData alone decides which core takes which tile, and in what order."]
    reasons.append("Every output element is written exactly once, by one core.")
    if any(s.transfer and s.transfer.indexed and s.transfer.mode == "write" for s in steps):
        reasons[-1] = "One core makes all indexed writes to an element, in the indices' order."
    if study.origin.source:
        reasons = ["In this run, no two cores write one element between barriers."]
    if barriers:
        reasons.append(f"Cores see each other's results only after a SyncAll; it has {barriers}.")
    else:
        reasons.append("No core reads what another writes.")
    if unordered := [note for note in study.report.notes if "no fixed order" in note]:
        yield "The result may depend on the order in which cores run:"
        yield Bullets(unordered)
        return
    if adds:
        reasons.append(
            f"Each element of {', '.join(sorted(adds))} is added to by one core at a time."
        )
    yield "The result has the same bits in any order of the cores. The audit shows why:"
    yield Bullets(reasons)


def verdict(study: Study) -> str:
    count = len(study.report.faults)
    return f"FAILED: {counted(count, 'fault')}" if count else "ok: it follows the device's rules"


def audit(study: Study) -> Iterator[Block]:
    how = "runs it on random data" if study.origin.source else "reads the kernel without data"
    yield f"{verdict(study)}. The audit {how}, on a simulated device."
    if remarks := [*map(str, study.report.faults), *(f"note: {n}" for n in study.report.notes)]:
        yield Bullets(remarks)


def time_summary(study: Study) -> str:
    found = study.estimate
    return f"{found.time_us:,.1f} us, against a roofline of {found.bound_us:,.1f} us. {found.limit}"


def estimate(study: Study) -> Iterator[Block]:
    if not study.is_timed:
        yield NO_CLOCK
        return
    found = study.estimate
    yield f"The estimate is {time_summary(study)}"
    yield f"It is modelled, not measured. {found.basis}"
    shares, idle = found.shares, found.idle_us
    yield Table.of(
        (f"Pipe of core {found.busiest_core}", "Does", "Busy (us)", "Share", "Idle (us)"),
        ((p, PIPES[p], us, f"{shares[p]:.0%}", idle[p]) for p, us in found.pipes.items()),
    )
    yield (
        f"The cores are {found.core_efficiency:.0%} in use. They read {found.read_bytes:,} bytes "
        f"and write {found.written_bytes:,}."
    )
    yield improvement(study)


def improvement(study: Study) -> str:
    found, best, tiling = study.estimate, study.best_found, study.tiling
    if study.origin.source and best is not None:
        return f"tilecore's own {best.tiling.strategy} is estimated at {best.time_us:,.1f} us."
    if best is None or best.time_us > _WORTH_SAYING * found.time_us:
        gap = 1 - found.bound_us / found.time_us if found.time_us else 0
        return f"A short search finds nothing better, and no tiling could save more than {gap:.0%}."
    other = best.tiling
    changes = {k: v for k, v in other.config.items() if v not in (None, tiling.config.get(k))}
    how = [other.strategy] * (other.strategy != tiling.strategy) + [settings_text(changes)]
    return (
        f"It would improve to an estimated {best.time_us:,.1f} us with "
        f"{' and '.join(filter(None, how)) or 'the default TilingData'}. See tilecore tune."
    )
