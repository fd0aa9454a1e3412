"""`tilecore hazards`."""

import json
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import attrs
import typer

from tilecore.cases.case import Case
from tilecore.cli.answers import Answer
from tilecore.cli.options import Common, option, recipe_for, with_common
from tilecore.cli.runner import run_cases
from tilecore.cli.text import headline, printable, problem_columns
from tilecore.engine.engine import Engine
from tilecore.sync import Hazard, hazards, parse, synchronised
from tilecore.sync.text import unwritten
from tilecore.values import limits
from tilecore.values.errors import InputError
from tilecore.values.files import read_text


@with_common(without=("op",))
def command(
    common: Common,
    subject: Annotated[
        str | None,
        typer.Argument(
            metavar="FILE_OR_OP",
            help="Steps and flags in the text form (- for standard input), or an operator.",
            show_default=False,
        ),
    ] = None,
    locks: Annotated[
        bool, option("--locks", None, "For an operator: lock/unlock segments in place of flags.")
    ] = False,
) -> None:
    """Find the races and hangs in a file of steps and flags, or derive an operator's flags."""
    engine = recipe_for(common.plugin, common.config_file).engine() if subject else None
    if subject is None and not (common.cases or common.tiling):
        raise InputError("give a file of steps and flags, or an operator")
    if engine is None or subject is None or _is_operator(subject, common, engine):
        run_cases(attrs.evolve(common, op=subject), partial(_derive, locks))
        return
    if locks or common != attrs.evolve(common, dtype=None, attr=None, settings=None, strategy=None):
        raise InputError(f"{subject} is read as a file, which takes only --hw, --hw-set and --json")
    event_ids = engine.hardware(common.defaults().fill({})["hw"]).event_ids
    text = sys.stdin.read(limits.FILE_BYTES) if subject == "-" else read_text(Path(subject))
    listing = parse(text, subject)
    found = hazards(listing, event_ids)
    notes = [f"'{name}' is read but never written" for name in unwritten(listing)]
    if common.json:
        print(json.dumps(_verdict(found) | {"notes": notes}))
    else:
        count = len(found)
        head = f"FAILED: {count} hazard{'s' * (count > 1)}" if found else "ok: no hazards"
        lines = [head, *(f"  {each}" for each in found), *(f"note: {each}" for each in notes)]
        print(printable("\n".join(lines)))
    raise typer.Exit(int(bool(found)))


def _is_operator(subject: str, common: Common, engine: Engine) -> bool:
    known = subject.strip().lower() in engine._registry.operators
    return bool(common.shape) or (known and not Path(subject).is_file())


def _verdict(found: list[Hazard]) -> dict[str, object]:
    return {"ok": not found, "hazards": [each.to_dict() for each in found]}


def _derive(locks: bool, engine: Engine, case: Case) -> Answer:
    tiling = case.tiling(engine)
    listing = synchronised(tiling, locks=locks)
    found = hazards(listing, tiling.hw.event_ids)
    comments = [f"{headline(tiling)}: {tiling.strategy}", *map(str, found)]
    return Answer(
        lambda: _verdict(found) | {"flags": len(listing.flags), "listing": str(listing)},
        lambda: printable("\n".join([*(f"# {each}" for each in comments), str(listing)])),
        lambda: problem_columns(tiling) | {"flags": len(listing.flags), "ok": not found},
        tuple(map(str, found)),
    )
