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
from tilecore.report.text import headline, printable, problem_columns
from tilecore.values.report import Report


@with_common()
def command(
    common: Common,
    strict: Strict = False,
    record: records.Record = None,
    block_dim: records.BlockDim = None,
    tiling_key: records.TilingKey = None,
    workspace_bytes: records.WorkspaceBytes = None,
    schedule_mode: records.ScheduleMode = None,
) -> None:
    """Hold a tiling to the device's rules, without data and so at any size."""
    own = records.own_from(common, record, block_dim, tiling_key, workspace_bytes, schedule_mode)
    run_cases(common, partial(_audit, own, strict))


def _audit(own: records.Own, strict: bool, engine: Engine, case: Case) -> Answer:
    found = own.launched(engine, case)
    report = engine.audit(found.tiling, strict)
    report = noted(report, found.notes_after(report.ok))
    return verdict(found.tiling, report, "it keeps the device's rules")


def noted(report: Report, notes: Sequence[str]) -> Report:
    return Report(report.faults, (*notes, *report.notes))


def verdict(tiling: Tiling, report: Report, when_ok: str) -> Answer:
    def to_text() -> str:
        count = len(report.faults)
        lines = [
            f"{headline(tiling)}: {tiling.strategy}, block_dim {tiling.block_dim}",
            f"ok: {when_ok}" if report.ok else f"FAILED: {count} fault{'s' * (count > 1)}",
            *(f"  {fault}" for fault in report.faults),
            *(f"note: {note}" for note in report.notes),
        ]
        return printable("\n".join(lines))

    return Answer(
        report.to_dict,
        to_text,
        lambda: problem_columns(tiling) | {"ok": report.ok},
        tuple(map(str, report.faults)),
    )
