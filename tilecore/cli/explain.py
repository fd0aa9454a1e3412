"""`tilecore explain`."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import attrs
import typer

from tilecore.cases.case import Case
from tilecore.cli.answers import Answer, error_object
from tilecore.cli.options import Common, option, recipe_for, with_common
from tilecore.cli.records import Own, own_from
from tilecore.cli.runner import answer_all
from tilecore.engine.engine import Engine
from tilecore.report import writing
from tilecore.report.chapters import chapters_of, short_form, side_by_side
from tilecore.report.chrome_trace import Event, traces_of, write_trace
from tilecore.report.document import Chapter
from tilecore.report.study import Study
from tilecore.report.text import call_text, printable, problem_columns, table
from tilecore.values import limits
from tilecore.values.destinations import require_folder, require_writable, warn_of_suffix
from tilecore.values.errors import HardwareError, InputError, NoTilingError, TilecoreError
from tilecore.values.hardware import Hardware


@attrs.frozen
class Written:
    """One case's part of the files."""

    chapters: tuple[Chapter, ...]
    traces: tuple[list[Event], ...]


@with_common()
def command(
    common: Common,
    out: Annotated[
        Path | None, option("--out", "FILE", "Write the whole document, as .md or .html.")
    ] = None,
    trace: Annotated[
        Path | None, option("--trace", "FILE", "Write the timeline as a Chrome trace.")
    ] = None,
) -> None:
    """Write the design document of a tiling.

    Without --out, print a summary. Give --hw more than once to compare chips.
    """
    if out and not writing.is_html(out) and not writing.can_draw():
        print(f"note: pictures need the report extra: {writing.INSTALL_HINT}", file=sys.stderr)
    if trace:
        warn_of_suffix(trace, "--trace", ".json")
    for path in filter(None, (out, trace)):
        require_writable(path, common.cases, common.tiling, common.config_file)
    if out and not writing.is_html(out) and writing.can_draw():
        require_folder(writing.pictures_folder(out))
    chips = []
    if len(common.hw or ()) > 1:
        if own_from(common) != Own(None, {}):
            raise InputError("your TilingData and launch values are for one chip: give --hw once")
        engine = recipe_for(common.plugin).engine()
        each_alone = [attrs.evolve(common, hw=[name]) for name in common.hw or ()]
        chips = [engine.hardware(each.defaults().fill({})["hw"]) for each in each_alone]
        common = each_alone[0]
    parts: list[Written] = []
    work = partial(_explain, own_from(common), tuple(chips), bool(out), bool(trace))
    most = limits.EXPLAINED_CASES if out or trace else None
    status = answer_all(common, work, parts.append, most=most)
    if out and parts:
        writing.write_document(out, [chapter for part in parts for chapter in part.chapters])
        print(f"wrote {out}", file=sys.stderr)
    if trace and any(part.traces for part in parts):
        write_trace(trace, [each for part in parts for each in part.traces])
        print(f"wrote {trace}", file=sys.stderr)
    raise typer.Exit(status)


def _explain(
    own: Own, chips: tuple[Hardware, ...], writes: bool, traces: bool, engine: Engine, case: Case
) -> Answer:
    attempts = [(chip.name, _attempt(engine, case, chip)) for chip in chips]
    studies = [each for _, each in attempts if isinstance(each, Study)]
    try:
        studies = studies or [Study(engine, own.launched(engine, case).tiling)]
    except NoTilingError as error:  # with every strategy's reason
        raise NoTilingError("\n".join([str(error), *getattr(error, "__notes__", ())])) from None
    refusals = [f"{name}: {each}" for name, each in attempts if not isinstance(each, Study)]
    title = call_text(studies[0].tiling)
    compared = side_by_side([(n, e if isinstance(e, Study) else None) for n, e in attempts])
    chapters = [Chapter(title, (compared, *refusals))] if chips else []
    chapters += [x for study in studies if writes for x in chapters_of(study, writing.pictures_of)]
    events = [x for study in studies if traces and study.report.ok for x in traces_of(study)]

    def to_text() -> str:
        if not chips:
            return short_form(studies[0])
        return printable(
            "\n".join([title, "", table([compared.header, *compared.rows]), *refusals])
        )

    return Answer(
        lambda: {"chips": [_result(e) for _, e in attempts]} if chips else _result(studies[0]),
        to_text,
        lambda: _columns(studies, bool(chips)),
        tuple(str(fault) for study in studies for fault in study.report.faults),
        Written(tuple(chapters), tuple(events)) if writes or traces else None,
    )


def _attempt(engine: Engine, case: Case, chip: Hardware) -> Study | TilecoreError:
    try:
        return Study(engine, engine.tile(**{**case.call, "hw": chip}))
    except (HardwareError, NoTilingError) as refusal:
        return refusal


def _result(study: Study | TilecoreError) -> dict[str, Any]:
    if not isinstance(study, Study):
        return error_object(study)
    return {
        "tiling": study.tiling.to_dict(),
        "declined": {each.strategy: each.reason for each in study.refusals},
        "audit": study.report.to_dict(),
        "estimate": study.estimate.to_dict() if study.is_timed else None,
    }


def _columns(studies: list[Study], by_chip: bool) -> dict[str, Any]:
    columns = problem_columns(studies[0].tiling)
    if by_chip:
        del columns["hw"], columns["strategy"]
    for study in (each for each in studies if each.is_timed):
        suffix = f" on {study.tiling.hw.name}" * by_chip
        columns[f"estimated_us{suffix}"] = study.estimate.time_us
        columns |= {} if by_chip else {"limit": study.estimate.limit}
    return columns
