"""`tilecore audit`."""

from tilecore.cases.case import Case
from tilecore.cli.answers import Answer
from tilecore.cli.options import Common, with_common
from tilecore.cli.runner import run_cases
from tilecore.cli.text import headline, printable, problem_columns
from tilecore.engine.engine import Engine
from tilecore.engine.tiling import Tiling
from tilecore.values.report import Report


@with_common()
def command(common: Common) -> None:
    """Hold a tiling to the device's rules, without data and so at any size."""
    run_cases(common, _audit)


def _audit(engine: Engine, case: Case) -> Answer:
    tiling = case.tiling(engine)
    return verdict(tiling, engine.audit(tiling), "it keeps the device's rules")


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
