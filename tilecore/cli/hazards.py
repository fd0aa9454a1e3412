"""`tilecore hazards`."""

import json
from functools import partial
from pathlib import Path
from typing import Annotated

import attrs
import typer

from tilecore.cases.case import Case
from tilecore.cli.answers import Answer
from tilecore.cli.options import Common, Strict, option, recipe_for, with_common
from tilecore.cli.records import Own, own_from
from tilecore.cli.runner import run_cases
from tilecore.engine.engine import Engine
from tilecore.engine.pipeline import Pipeline
from tilecore.engine.tiling import Tiling
from tilecore.report.text import headline, printable, problem_columns
from tilecore.sync import parse, verdict
from tilecore.sync.kernels import inspected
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
        bool, option("--locks", None, "For an operator: use lock/unlock instead of flags.")
    ] = False,
    strict: Strict = False,
) -> None:
    """Find races and hangs between the pipes of a core.

    Give a file of steps and flags to check it. Give an operator to list the flags that it needs.
    """
    if subject is None and not (common.cases or common.tiling):
        raise InputError("give a file of steps and flags, or an operator")
    if subject is None or common.shape or common.source or not _is_path(subject):
        common = attrs.evolve(common, op=subject)
        run_cases(common, partial(_derive, own_from(common), locks, strict))
    elif locks or common.dtype or common.attr or common.settings or common.strategy or common.csv:
        raise InputError(
            f"{subject} is read as a file, which takes only --hw, --hw-set, --strict and --json"
        )
    else:
        raise typer.Exit(_check_file(subject, common, strict))


def _is_path(subject: str) -> bool:
    return not subject.isidentifier() or Path(subject).is_file()


def _check_file(name: str, common: Common, strict: bool) -> int:
    engine = recipe_for(common.plugin).engine()
    hw = engine.hardware(common.defaults().fill({})["hw"])
    text = read_text(Path(name), encoding=common.encoding)
    found = verdict(parse(text, name), hw, strict)
    print(json.dumps(found.to_dict()) if common.json else printable(str(found)))
    return int(bool(found.hazards))


def _derive(own: Own, locks: bool, strict: bool, engine: Engine, case: Case) -> Answer:
    tiling = own.launched(engine, case).tiling
    answers = [_inspected(part, locks, strict) for part in tiling.parts]
    if not isinstance(tiling, Pipeline):
        return answers[0]
    problems = tuple(f"part {at}: {x}" for at, each in enumerate(answers) for x in each.problems)
    flags = sum(each.columns()["flags"] for each in answers)
    totals = {"flags": flags, "ok": not problems}
    return Answer(
        lambda: totals | {"parts": [each.to_dict() for each in answers]},
        lambda: "\n\n".join(each.to_text() for each in answers),
        lambda: problem_columns(tiling) | totals,
        problems,
    )


def _inspected(tiling: Tiling, locks: bool, strict: bool) -> Answer:
    listing, found = inspected(tiling, locks, strict)
    comments = [f"{headline(tiling)}: {tiling.strategy}", *str(found).splitlines()]
    return Answer(
        lambda: found.to_dict() | {"flags": len(listing.flags), "listing": str(listing)},
        lambda: printable("\n".join([*(f"# {each}" for each in comments), str(listing)])),
        lambda: problem_columns(tiling) | {"flags": len(listing.flags), "ok": not found.hazards},
        tuple(map(str, found.hazards)),
    )
