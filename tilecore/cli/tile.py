"""`tilecore tile`."""

from functools import partial
from typing import Any

from tilecore.cases.case import Case
from tilecore.cli.answers import Answer
from tilecore.cli.options import Common, with_common
from tilecore.cli.records import Own, own_from
from tilecore.cli.runner import run_cases
from tilecore.engine.engine import Engine
from tilecore.engine.pipeline import Pipeline
from tilecore.engine.tiling import Tiling
from tilecore.report.text import most_blocks, problem_columns, tiling_text, used_bytes


@with_common()
def command(common: Common) -> None:
    """Compute a tiling. With no operator, tile every operator's example."""
    run_cases(common, partial(_tile, own_from(common)))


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
