"""Plain text for a terminal: tables, shapes, and a tiling for a person to read."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from tilecore.engine.pipeline import Pipeline, tensor_names
from tilecore.engine.selection import reasons
from tilecore.engine.tiling import Tiling, layout_for, origin_of
from tilecore.values.errors import counted, singular
from tilecore.values.hardware import MEMORIES
from tilecore.values.report import Report

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_WIDEST_COLUMN = 44


def printable(text: str) -> str:
    """Users' text must not steer the terminal."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def cell_text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1e4 else f"{value:.0f}"
    if isinstance(value, bool | list | tuple | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None else printable(str(value)).replace("\n", " ")


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)


def widths_of(rows: Sequence[Sequence[str]]) -> list[int]:
    """The width of each column. One very long cell juts out and does not widen the rest."""
    return [
        max((width for width in map(_width, column) if width <= _WIDEST_COLUMN), default=0)
        for column in zip(*rows)
    ]


def aligned(cells: Sequence[str], widths: Sequence[int]) -> str:
    return "  ".join(c + " " * (width - _width(c)) for c, width in zip(cells, widths)).rstrip()


def table(rows: Iterable[Sequence[Any]], indent: str = "") -> str:
    """Rows in aligned columns. A header is just the first row."""
    cells = [[cell_text(value) for value in row] for row in rows]
    widths = widths_of(cells)
    return "\n".join(indent + aligned(row, widths) for row in cells)


def shapes_text(shapes: Iterable[Sequence[int] | None]) -> str:
    return ", ".join(
        "none" if shape is None else "x".join(map(str, shape)) or "scalar" for shape in shapes
    )


def settings_text(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={cell_text(value)}" for key, value in settings.items())


def dtype_text(tiling: Tiling) -> str:
    dtype = tiling.dtype
    return dtype if isinstance(dtype, str) else ", ".join(name for name in dtype if name)


def call_text(tiling: Tiling) -> str:
    given = {key: value for key, value in tiling.attrs.items() if value is not None}
    attributes = f"; {settings_text(given)}" if given else ""
    call = f"{printable(tiling.op)}({shapes_text(tiling.inputs)}{attributes})"
    return f"{call} in {dtype_text(tiling)}"


def headline(tiling: Tiling) -> str:
    return f"{call_text(tiling)} on {printable(tiling.hw.name)}"


def title_of(tiling: Tiling) -> str:
    """The call, and how it is launched."""
    if isinstance(tiling, Pipeline):
        return f"{headline(tiling)}: {tiling.strategy} of {len(tiling.parts)} launches"
    return f"{headline(tiling)}: {tiling.strategy}, block_dim {tiling.block_dim}"


def most_blocks(tiling: Tiling) -> int:
    return max(part.block_dim for part in tiling.parts)


def changes_text(tiling: Tiling, before: Tiling | None) -> str:
    """The settings in which a tiling departs from another of the same call."""
    if not isinstance(tiling, Pipeline):
        old = before.config if before else {}
        return settings_text(
            {k: v for k, v in tiling.config.items() if v not in (None, old.get(k))}
        )
    if not isinstance(before, Pipeline) or before.launches.cut != tiling.launches.cut:
        return f"another cut, of {len(tiling.parts)} launches"
    changes = enumerate(map(changes_text, tiling.parts, before.parts))
    return "; ".join(f"part {index}: {each}" for index, each in changes if each)


def report_text(report: Report, when_ok: str) -> str:
    count = len(report.faults)
    lines = [
        f"ok: {when_ok}" if report.ok else f"FAILED: {counted(count, 'fault')}",
        *(f"  {fault}" for fault in report.faults),
        *(f"note: {note}" for note in report.notes),
    ]
    return printable("\n".join(lines))


def problem_columns(tiling: Tiling) -> dict[str, Any]:
    """The cells that begin a case's row, whatever the command."""
    return {
        "op": tiling.op,
        "inputs": shapes_text(tiling.inputs),
        "dtype": dtype_text(tiling),
        "hw": tiling.hw.name,
        "strategy": tiling.strategy,
    }


def used_bytes(tiling: Tiling, memory: str) -> int:
    """The most that any of its launches uses."""
    return max(
        sum(each.bytes * each.count for each in part.buffers if each.memory == memory)
        for part in tiling.parts
    )


def split_lines(tiling: Tiling) -> list[str]:
    match = origin_of(tiling).match
    try:
        return list(map(singular, match.strategy.describe(tiling.data, match.facts)))
    except (ArithmeticError, LookupError) as error:  # an edited record may hold anything
        return [f"this TilingData does not describe a valid split: {error}"]


def tiling_text(tiling: Tiling) -> str:
    if not isinstance(tiling, Pipeline):
        return "\n".join(_tiling_lines(tiling))
    parts = (f"part {index}: {tiling_text(part)}" for index, part in enumerate(tiling.parts))
    head = [f"{headline(tiling)} -> {shapes_text(tiling.outputs)}", pipeline_summary(tiling)]
    tables = [table(rows, "  ") for rows in (part_rows(tiling), slot_rows(tiling)) if rows[1:]]
    return "\n\n".join([*head, *tables, *parts])


def pipeline_summary(pipeline: Pipeline) -> str:
    count, room = len(pipeline.parts), pipeline.workspace_bytes
    return f"A pipeline of {count} launches, which share {room} bytes of workspace."


def part_rows(pipeline: Pipeline) -> list[tuple[Any, ...]]:
    rows = [
        (index, part.strategy, part.block_dim, *map(", ".join, tensor_names(part)))
        for index, part in enumerate(pipeline.parts)
    ]
    return [("part", "strategy", "block_dim", "reads", "writes"), *rows]


def slot_rows(pipeline: Pipeline) -> list[tuple[Any, ...]]:
    rows = [(x.name, x.offset, x.bytes, f"{x.first} to {x.last}") for x in pipeline.slots]
    return [("workspace", "offset", "bytes", "parts"), *rows]


def _tiling_lines(tiling: Tiling) -> Iterator[str]:
    origin, hw = origin_of(tiling), tiling.hw
    strategy = origin.match.strategy
    cores, kind = (hw.cube_cores, "cube") if strategy.uses_cube else (hw.vector_cores, "vector")
    yield f"{headline(tiling)} -> {shapes_text(tiling.outputs)}\n"
    summary = (strategy.__doc__ or "").strip().split("\n")[0]
    declined = [each for each in origin.refusals if each.stage != "graph"]
    launch = (
        f"tiling key {tiling.tiling_key}, workspace {tiling.workspace_bytes} bytes, "
        f"schedule mode {tiling.schedule_mode}"
    )
    yield from labelled("strategy", [f"{tiling.strategy}: {summary}"])
    yield from labelled("declined", reasons(declined))
    yield from labelled("split", split_lines(tiling))
    yield from labelled("cores", [f"{tiling.block_dim} of {cores} {kind} cores"])
    yield from labelled("launch", [launch])
    for memory in MEMORIES:
        if buffers := [each for each in tiling.buffers if each.memory == memory]:
            used, room = used_bytes(tiling, memory), hw.capacity(memory)
            yield f"\n{memory.upper()}: {used} of {room} bytes ({used / max(room, 1):.0%})"
            rows = [(b.name, f"{b.count} x {b.bytes}", f"= {b.count * b.bytes}") for b in buffers]
            yield table(rows, "  ")
    layout = layout_for(tiling)
    yield f"\n{layout.record.__name__}: {layout.size} bytes"
    yield table(layout.to_dict(tiling.data).items(), "  ")


def labelled(label: str, lines: Iterable[str]) -> Iterator[str]:
    for number, line in enumerate(lines):
        yield f"{'' if number else label:10}{printable(line)}"
