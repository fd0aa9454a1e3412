"""`tilecore hazards`."""

import json
from functools import partial
from pathlib import Path
from typing import Annotated

import attrs
import typer

from tilecore.cases.case import Case
from tilecore.cli.answers import Answer
from tilecore.cli.options import Common, option, recipe_for, with_common
from tilecore.cli.runner import run_cases
from tilecore.engine.engine import Engine
from tilecore.report.text import headline, printable, problem_columns
from tilecore.sync import Hazard, hazards, parse, synchronised
from tilecore.sync.text import unwritten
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
    if subject is None and not (common.cases or common.tiling):
        raise InputError("give a file of steps and flags, or an operator")
    if subject is None or common.shape or not _is_path(subject):
        run_cases(attrs.evolve(common, op=subject), partial(_derive, locks))
    elif locks or common.dtype or common.attr or common.settings or common.strategy or common.csv:
        raise InputError(f"{subject} is read as a file, which takes only --hw, --hw-set and --json")
    else:
        raise typer.Exit(_check_file(subject, common))


def _is_path(subject: str) -> bool:
    return not subject.isidentifier() or Path(subject).is_file()


def _check_file(name: str, common: Common) -> int:
    engine = recipe_for(common.plugin).engine()
    event_ids = engine.hardware(common.defaults().fill({})["hw"]).event_ids
    text = read_text(Path(name), encoding=common.encoding)
    listing = parse(text, name)
    found = hazards(listing, event_ids)
    notes = [f"'{each}' is read but never written" for each in unwritten(listing)]
    if common.json:
        print(json.dumps(_verdict(found) | {"notes": notes}))
    else:
        count = len(found)
        head = f"FAILED: {count} hazard{'s' * (count > 1)}" if found else "ok: no hazards"
        lines = [head, *(f"  {each}" for each in found), *(f"note: {each}" for each in notes)]
        print(printable("\n".join(lines)))
    return int(bool(found))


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
