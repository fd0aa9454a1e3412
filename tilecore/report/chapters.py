"""The whole of what `explain` says: the short form, the document, and chips side by side."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from tilecore.engine.pipeline import Pipeline
from tilecore.engine.selection import reasons
from tilecore.report import pipelines, plan_sections, run_sections
from tilecore.report.document import Block, Chapter, Picture, Section, Table
from tilecore.report.study import Study
from tilecore.report.text import (
    headline,
    labelled,
    most_blocks,
    shapes_text,
    split_lines,
    used_bytes,
)
from tilecore.values.hardware import MEMORIES

Writer = Callable[[Study], Iterable[Block]]
# Each section's title, its writer, whether it needs a sound tiling, and its pictures.
_SECTIONS: tuple[tuple[str, Writer, bool, tuple[str, ...]], ...] = (
    ("The operator's graph", plan_sections.graph, False, ()),
    ("Strategy", plan_sections.strategy, False, ()),
    ("Shapes", plan_sections.shapes, False, ()),
    ("Split and core ranges", run_sections.split, False, ("tiles",)),
    ("Schedule", plan_sections.schedule, False, ("lifetimes",)),
    ("Memory budget", plan_sections.memory, False, ("memory",)),
    ("TilingData, key and workspace", plan_sections.record, False, ()),
    ("Loops and flags", run_sections.flags, True, ()),
    ("Determinism", run_sections.determinism, True, ()),
    ("Audit", run_sections.audit, False, ()),
    ("Estimate", run_sections.estimate, True, ("pipes", "roofline")),
)


def _summary(study: Study) -> Iterator[tuple[str, Sequence[str]]]:
    tiling, origin = study.tiling, study.origin
    strategy, hw = origin.match.strategy, tiling.hw
    cores = f"{hw.cube_cores} cube" if strategy.uses_cube else f"{hw.vector_cores} vector"
    yield "strategy", [f"{strategy.name}, on {tiling.block_dim} of {cores} cores"]
    yield "declined", reasons(each for each in origin.refusals if each.stage != "graph")
    yield "split", split_lines(tiling)
    counts = [str(len(each.buffers)) for each in study.programs.values()]
    yield "schedule", [f"buffers for the elementwise steps: {', '.join(counts)}"] * bool(counts)
    yield "memory", list(plan_sections.budget_lines(study))
    yield "launch", [f"tiling key {tiling.tiling_key}, workspace {tiling.workspace_bytes} bytes"]
    yield "audit", [run_sections.verdict(study), *map(str, study.report.faults)]
    if study.is_timed:
        yield "estimate", [run_sections.time_summary(study), run_sections.improvement(study)]
    elif study.report.ok:
        yield "estimate", [run_sections.NO_CLOCK]


def _title(study: Study) -> str:
    return f"{headline(study.tiling)} -> {shapes_text(study.tiling.outputs)}"


def short_form(study: Study) -> str:
    if isinstance(study.tiling, Pipeline):
        return "\n".join([_title(study), "", *pipelines.short_form(study, study.tiling)])
    lines = [line for label, each in _summary(study) for line in labelled(label, each)]
    return "\n".join([_title(study), "", *lines])


def chapters_of(study: Study, draw: Callable[[Study], Sequence[Picture]]) -> list[Chapter]:
    """One for each launch, after one on the whole if that is a pipeline."""
    chapters = [chapter_of(part, draw(part)) for part in study.parts]
    if isinstance(study.tiling, Pipeline):
        chapters.insert(0, pipelines.chapter(_title(study), study, study.tiling))
    return chapters


def chapter_of(study: Study, pictures: Sequence[Picture]) -> Chapter:
    sections = [
        Section(title, [*write(study), *(p for p in pictures if p.name.split("-")[0] in drawn)])
        for title, write, needs_sound, drawn in _SECTIONS
        if study.report.ok or not needs_sound
    ]
    rows = [
        ("" if number else label, line)
        for label, lines in _summary(study)
        for number, line in enumerate(lines)
    ]
    return Chapter(_title(study), (Table.of(("Summary", ""), rows),), tuple(sections))


def side_by_side(studies: Sequence[tuple[str, Study | None]]) -> Table:
    """One column a chip. A chip may have no tiling."""
    columns = [{"strategy": "none"} if study is None else _figures(study) for _, study in studies]
    labels = dict.fromkeys(label for each in sorted(columns, key=len)[::-1] for label in each)
    rows = ((label, *(column.get(label) for column in columns)) for label in labels)
    return Table.of(("", *(name for name, _ in studies)), rows)


def _figures(study: Study) -> Mapping[str, Any]:
    tiling = study.tiling
    figures: dict[str, Any] = {"strategy": tiling.strategy, "block_dim": most_blocks(tiling)}
    for memory in MEMORIES:
        if used := used_bytes(tiling, memory):
            figures[f"{memory.upper()} bytes"] = f"{used} of {tiling.hw.capacity(memory)}"
    figures["workspace bytes"] = tiling.workspace_bytes
    figures["audit"] = "ok" if study.report.ok else "FAILED"
    if study.is_timed:
        found = study.estimate
        figures["estimate (us)"], figures["roofline (us)"] = found.time_us, found.bound_us
        figures["cores in use"] = f"{found.core_efficiency:.0%}"
    data = tiling.to_dict().get("data", {"launches": len(tiling.parts)})
    return figures | {name: value for name, value in data.items() if not isinstance(value, list)}
