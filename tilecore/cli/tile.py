"""`tilecore tile`."""

from functools import partial
from typing import Any

import typer

from tilecore.cases.case import Case
from tilecore.cli.answers import Answer
from tilecore.cli.options import Common, with_common
from tilecore.cli.output import Overview, RowPrinter
from tilecore.cli.records import Own, own_from
from tilecore.cli.runner import answer_all
from tilecore.engine.engine import Engine
from tilecore.engine.pipeline import Pipeline
from tilecore.engine.tiling import Tiling
from tilecore.report.text import most_blocks, problem_columns, tiling_text, used_bytes


@with_common()
def command(common: Common) -> None:
    """Compute a tiling: TilingData, blockDim and buffers.

    Without --shape, it uses the operator's example. Without an operator, it tiles every example.
    """
    printer = RowPrinter if common.cases else Overview
    raise typer.Exit(answer_all(common, partial(_tile, own_from(common)), printer=printer))


def _tile(own: Own, engine: Engine, case: Case) -> Answer:
    tiling = own.launched(engine, case).tiling
    mismatches = case.mismatches(tiling.to_dict()) if case.expect else []
    return Answer(
        lambda: tiling.to_dict() | ({"mismatches": mismatches} if mismatches else {}),
        lambda: "\n".join([tiling_text(tiling), *(f"failed: {each}" for each in mismatches)]),
        lambda: tiling_columns(tiling),
        tuple(mismatches),
    )


def tiling_columns(tiling: Tiling) -> dict[str, Any]:
    return problem_columns(tiling) | {
        "block_dim": most_blocks(tiling),
        "tiling_key": None if isinstance(tiling, Pipeline) else tiling.tiling_key,
        "ub_bytes": used_bytes(tiling, "ub"),
        "workspace_bytes": tiling.workspace_bytes,
    }
