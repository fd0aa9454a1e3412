"""`tilecore tune`."""

import sys
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import typer

from tilecore.cases.case import Case
from tilecore.cli.answers import Answer
from tilecore.cli.options import RECORD, SOURCE, Common, option, recipe_for, with_common
from tilecore.cli.runner import answer_all
from tilecore.cli.totals import Totals
from tilecore.cost.estimate import basis_of
from tilecore.engine.engine import DEFAULT_CHIP, Engine
from tilecore.engine.pipeline import Pipeline
from tilecore.engine.search import Search, Trial
from tilecore.engine.tiling import Tiling
from tilecore.report.text import (
    changes_text,
    headline,
    most_blocks,
    printable,
    problem_columns,
    table,
    tiling_text,
)
from tilecore.tuning.saving import entries_for, save_entries
from tilecore.values.destinations import require_writable, warn_of_suffix
from tilecore.values.errors import InputError
from tilecore.values.frozen import plain
from tilecore.values.hardware import Hardware
from tilecore.values.limits import TUNING_BUDGET

_RUNNERS_UP = 4


@with_common(without=SOURCE + RECORD)
def command(
    common: Common,
    budget: Annotated[
        int,
        option("--budget", "N", f"Candidates to estimate. Default: {TUNING_BUDGET}.", min=0),
    ] = TUNING_BUDGET,
    save: Annotated[
        Path | None, option("--save", "FILE", "Save the best settings in a project config file.")
    ] = None,
) -> None:
    """Search for the tiling with the lowest estimated time."""
    if save:  # a faulty file should not cost a whole search
        require_writable(save, common.cases, common.tiling)
        if save.exists():
            recipe_for(common.plugin, save)
        else:
            warn_of_suffix(save, "--save", ".toml")
    entries: list[list[dict[str, Any]]] = []  # for each case
    totals = Totals()

    def collect(payload: Any) -> None:
        times, own = payload
        totals.add(times)
        entries.extend([own] if own else [])

    status = answer_all(common, partial(_tune, budget, save is not None), collect)
    totals.say(common)
    if save and entries:
        save_entries(save, chain(*entries), recipe_for(common.plugin).engine()._registry)
        print(f"saved {len(entries)} to {save}; use it with --config-file", file=sys.stderr)
    raise typer.Exit(status)


def _tune(budget: int, saves: bool, engine: Engine, case: Case) -> Answer:
    call = dict(case.call)
    if call.pop("source", None):
        raise InputError(
            "an operator given with --source has its own tiling, so it cannot be tuned"
        )
    if case.stored is not None:  # its settings are one tiling's, and would pin every candidate
        call = {key: value for key, value in call.items() if key not in ("strategy", "config")}
    if saves:
        _require_own_name(engine, engine.hardware(call.get("hw") or DEFAULT_CHIP))
    found = engine._search(**call, budget=budget)
    best, default = found.best, found.default
    times = {"default_estimate_us": default and default.time_us, "best_estimate_us": best.time_us}
    runners_up = [_summary(each) for each in found.trials[1 : 1 + _RUNNERS_UP]]
    tuning = {
        "time_us": best.time_us,
        "default": default and _summary(default),
        "runners_up": runners_up,
    }
    return Answer(
        lambda: best.tiling.to_dict() | {"estimates": tuning},
        lambda: printable("\n".join(_lines(found))),
        lambda: problem_columns(best.tiling) | times | {"changes": _changes(best.tiling, found)},
        payload=(times, entries_for(best.tiling) if saves else None),
    )


def _require_own_name(engine: Engine, hw: Hardware) -> None:
    if engine._registry.chips.by_name.get(hw.name, hw) != hw:
        raise InputError(
            f"settings for this changed {hw.name} would be saved for the real one; "
            "give the changed profile a name, as with --hw-set name=mine"
        )


def _summary(trial: Trial) -> dict[str, Any]:
    return {"time_us": trial.time_us, **_served(trial.tiling)}


def _served(tiling: Tiling) -> dict[str, Any]:
    if isinstance(tiling, Pipeline):
        return {"strategy": tiling.strategy, "parts": [*map(_served, tiling.parts)]}
    return {
        "strategy": tiling.strategy,
        "block_dim": tiling.block_dim,
        "config": plain(tiling.config),
    }


def _lines(found: Search) -> Iterator[str]:
    best, default = found.best, found.default
    yield tiling_text(best.tiling)
    yield f"\nThe best of {len(found.trials)} for {headline(best.tiling)}, by estimated time:"
    named = [("default", default)] if default else []
    named += [("best", best), *(("", each) for each in found.trials[1 : 1 + _RUNNERS_UP])]
    rows = [
        (
            name,
            trial.time_us,
            f"{default.time_us / trial.time_us:.2f}x" if default else "",
            trial.tiling.strategy,
            most_blocks(trial.tiling),
            _changes(trial.tiling, found),
        )
        for name, trial in named
        if name or trial is not default
    ]
    yield table([("", "us", "gain", "strategy", "blocks", "settings changed"), *rows])
    if default is None:
        yield "No strategy supports this problem with its default settings."
    yield basis_of(best.tiling.hw)


def _changes(tiling: Tiling, found: Search) -> str:
    return changes_text(tiling, found.default.tiling if found.default else None)
