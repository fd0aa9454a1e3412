"""`tilecore audit`."""

from collections.abc import Sequence
from functools import partial

from tilecore.cases.case import Case
from tilecore.cli import records
from tilecore.cli.answers import Answer
from tilecore.cli.options import Common, Strict, with_common
from tilecore.cli.runner import run_cases
from tilecore.engine.engine import Engine
from tilecore.engine.tiling import Tiling
from tilecore.report.text import problem_columns, report_text, title_of
from tilecore.values.report import Report


@with_common()
def command(
    common: Common,
    strict: Strict = False,
) -> None:
    """Check the device's rules without data, at any size.

    The rules cover UB capacity, alignment, bounds, races, and writing each output element once.
    """
    own = records.own_from(common)
    run_cases(common, partial(_audit, own, strict))


def _audit(own: records.Own, strict: bool, engine: Engine, case: Case) -> Answer:
    found = own.launched(engine, case)
    report = engine.audit(found.tiling, strict)
    report = noted(report, found.notes_after(report.ok))
    return verdict(found.tiling, report, "it follows the device's rules")


def noted(report: Report, notes: Sequence[str]) -> Report:
    return Report(report.faults, (*notes, *report.notes))


def verdict(tiling: Tiling, report: Report, when_ok: str) -> Answer:
    def to_text() -> str:
        return f"{title_of(tiling)}\n{report_text(report, when_ok)}"

    return Answer(
        report.to_dict,
        to_text,
        lambda: problem_columns(tiling) | {"ok": report.ok},
        tuple(map(str, report.faults)),
    )
