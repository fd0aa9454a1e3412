"""The estimated timeline in Chrome's trace format, for Perfetto or MindStudio Insight."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tilecore.cost.timeline import Span, timeline_of
from tilecore.report.study import Study
from tilecore.values.files import write_atomically

_BUSIEST_STEPS = 20_000
_OTHER_STEPS = 30_000  # shared among the other cores
Event = dict[str, Any]


def traces_of(study: Study) -> Iterator[list[Event]]:
    """One for each launch, which starts when the one before it ends."""
    start = 0.0
    for part in study.parts:
        yield [x | {"ts": start + x["ts"]} if "ts" in x else x for x in trace_events(part)]
        start += part.estimate.time_us


def trace_events(study: Study) -> Iterator[Event]:
    """A process for each core, with a thread for each pipe."""
    model, found = study.model, study.estimate
    cores = len(found.core_us)
    for core in range(cores):
        steps = _BUSIEST_STEPS if core == found.busiest_core else _OTHER_STEPS // cores
        timeline = timeline_of(model, core, steps)
        cut = "" if timeline.complete else f" (its first {steps} steps)"
        yield _name("process_name", core, 0, f"{study.tiling.hw.name} core {core}{cut}")
        threads: dict[str, int] = {}
        for span in timeline.spans:
            if span.lane not in threads:
                threads[span.lane] = len(threads)
                yield _name("thread_name", core, threads[span.lane], span.lane)
            yield _event(span) | {"pid": core, "tid": threads[span.lane]}


def _name(kind: str, process: int, thread: int, name: str) -> Event:
    return {"ph": "M", "name": kind, "pid": process, "tid": thread, "args": {"name": name}}


def _event(span: Span) -> Event:
    step = span.step
    name = step.op.name if step.op and step.kind == "map" else step.kind
    details: Event = {"source": str(step.source), "passes": span.passes}
    if step.transfer:
        name = f"{name} {step.transfer.tensor}"
        details |= {"offset": span.offset, "bytes": step.transfer.rows * step.transfer.row_bytes}
    times = {"ts": span.start_us, "dur": span.duration_us}
    return {"ph": "X", "name": name, "cat": span.pipe, **times, "args": details}


def write_trace(path: Path, traces: Sequence[Sequence[Event]]) -> None:
    """Several tilings' traces lie one below the other."""
    events: list[Event] = []
    for trace in traces:
        first = events[-1]["pid"] + 1 if events else 0
        events += [event | {"pid": first + event["pid"]} for event in trace]
    about = {"note": "Times are estimates from a cost model, not measurements."}
    whole = {"traceEvents": events, "displayTimeUnit": "ns", "otherData": about}
    write_atomically(path, json.dumps(whole))
