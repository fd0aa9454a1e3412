"""What `explain` says of a pipeline as a whole."""

from collections.abc import Iterator, Sequence
from typing import Any

from tilecore.engine.pipeline import Pipeline
from tilecore.engine.selection import reasons
from tilecore.graph.in_place import updated_inputs
from tilecore.report import run_sections
from tilecore.report.document import Bullets, Chapter, Code, Section, Table
from tilecore.report.study import Study
from tilecore.report.text import labelled, part_rows, pipeline_summary, slot_rows, table


def short_form(study: Study, pipeline: Pipeline) -> Iterator[str]:
    for label, lines in _summary(study, pipeline):
        yield from labelled(label, lines)
    yield ""
    yield table(_parts(study, pipeline), "  ")


def chapter(title: str, study: Study, pipeline: Pipeline) -> Chapter:
    parts, slots = _parts(study, pipeline), slot_rows(pipeline)
    summary = [(label, line) for label, lines in _summary(study, pipeline) for line in lines]
    sections = (
        Section("Why one kernel is not enough", [Bullets(reasons(study.refusals))]),
        Section("Launches", [Table.of(parts[0], parts[1:]), Code("\n".join(_steps(pipeline)))]),
        Section("Workspace", [pipeline_summary(pipeline), Table.of(slots[0], slots[1:])]),
    )
    return Chapter(title, (Table.of(("Summary", ""), summary),), sections)


def _summary(study: Study, pipeline: Pipeline) -> Iterator[tuple[str, Sequence[str]]]:
    yield "strategy", [pipeline_summary(pipeline)]
    if updated := updated_inputs(pipeline.launches.whole.graph):
        yield "in place", [f"'{new}' is the memory of '{old}'" for new, old in updated.items()]
    yield "declined", reasons(each for each in study.refusals if each.kind != "unrelated")
    verdict = (
        "It follows the device's rules." if study.report.ok else "It breaks the device's rules."
    )
    yield "audit", [verdict, *map(str, study.report.faults)]
    if study.is_timed:
        yield "estimate", [run_sections.time_summary(study)]


def _parts(study: Study, pipeline: Pipeline) -> list[tuple[Any, ...]]:
    times = ["us", *(part.estimate.time_us for part in study.parts)] if study.is_timed else []
    return [(*row, *times[at : at + 1]) for at, row in enumerate(part_rows(pipeline))]


def _steps(pipeline: Pipeline) -> Iterator[str]:
    """Each part's steps, with the lines of the function that they come from."""
    names = pipeline.launches.whole.names
    for index, part in enumerate(pipeline.launches.cut):
        yield f"part {index}:"
        for node in part.body:
            yield f"  {node}{node._line}" + f" -> {names[node]}" * (node in part.writes)
