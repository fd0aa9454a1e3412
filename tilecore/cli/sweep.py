"""`tilecore sweep`."""

import json
import shlex
import sys
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Annotated, Any

import attrs
import typer

from tilecore.cases.workers import in_order
from tilecore.cli.answers import error_object
from tilecore.cli.options import (
    RECORD,
    Common,
    EngineRecipe,
    Strict,
    option,
    recipe_for,
    with_common,
)
from tilecore.engine.config import strategies_named
from tilecore.report.text import printable, shapes_text
from tilecore.sweep import BUDGET, Finding, Sweep, sweep
from tilecore.sweep.hunt import chips_named
from tilecore.values.errors import InputError, PluginError, TilecoreError, counted

_MOST_FAULTS = 3


@with_common(without=(*RECORD, "cases", "tiling", "csv", "scheduler"))
def command(
    common: Common,
    seed: Annotated[int, option("--seed", "N", "The same seed tries the same cases.", min=0)] = 0,
    budget: Annotated[
        int, option("--budget", "N", f"Cases for each operator. Default: {BUDGET}.", min=1)
    ] = BUDGET,
    keep_going: Annotated[
        bool, option("--keep-going", None, "Continue after a failure, to find other kinds.")
    ] = False,
    shapes_only: Annotated[
        bool, option("--no-vary", None, "Never change the chip's sizes, or any setting.")
    ] = False,
    idle_cores: Annotated[
        bool,
        option("--idle-cores", None, "Also fail a large case that leaves half the cores idle."),
    ] = False,
    strict: Strict = False,
) -> None:
    """Try many shapes to find a wrong tiling, and shrink that case.

    It starts from the operator's example, or from --shape. Every other option that you give
    applies to all cases. `--hw all` uses every chip.
    """
    recipe = recipe_for(common.plugin, common.config_file)
    defaults = attrs.evolve(common, hw=None).defaults()
    options = {key: value for key, value in defaults.call.items() if key != "op"} | {
        "hw": common.hw,
        "hw_set": defaults.hw_set,
        "seed": seed,
        "budget": budget,
        "keep_going": keep_going,
        "idle_cores": idle_cores,
        "strict": strict,
        "vary": not shapes_only,
    }
    for chip in chips_named(recipe.engine(), common.hw):  # said once, not for each operator
        recipe.engine().hardware(chip, **defaults.hw_set)
    if common.strategy is not None:
        strategies_named(common.strategy, recipe.engine()._registry)
    names = [common.op] if common.op else sorted(recipe.engine()._registry.operators)
    work = partial(_sweep, recipe, options, common)
    statuses = []
    with in_order(work, names, partial(_unswept, common), common.jobs) as results:
        for status, text in results:
            statuses.append(status)
            print(text, flush=True)
    if all(status is None for status in statuses):
        raise InputError("no operator could be swept with these options")
    if len(names) > 1:
        tally = f"{statuses.count(1)} with findings, {statuses.count(None)} skipped"
        print(f"{len(names)} operators: {tally}", file=sys.stderr)
    raise typer.Exit(max(status or 0 for status in statuses))


def _sweep(
    recipe: EngineRecipe, options: Mapping[str, Any], common: Common, name: str
) -> tuple[int | None, str]:
    """The exit status for one operator (None if it is skipped), and what to print."""
    try:
        result = sweep(name, engine=recipe.engine(), **options)
    except TilecoreError as error:
        return _unswept(common, name, error)
    commands = [
        _command(finding, result.seed, options["strict"], common) for finding in result.findings
    ]
    whole = result.to_dict()
    for finding, line in zip(whole["findings"], commands):
        finding["command"] = line
    text = json.dumps(whole) if common.json else printable("\n".join(_lines(result, commands)))
    return int(not result.ok), text


def _unswept(common: Common, name: str, error: Exception) -> tuple[int | None, str]:
    if common.op:
        raise error
    status, found = 2 if isinstance(error, PluginError) else None, error_object(error)
    found["error"]["kind"] = "plugin" if status else "unsupported"
    words = f"{name}: {'error' if status else 'skipped'}: {' '.join(str(error).split())}"
    return status, json.dumps(found | {"op": name}) if common.json else printable(words)


def _lines(result: Sweep, commands: list[str]) -> Iterator[str]:
    counts, found = result.counts, len(result.findings)
    verdict = f"FAILED: {counted(found, 'finding')}" if found else "ok: nothing found"
    skipped = f", {counts['skipped']} skipped as too slow" if counts["skipped"] else ""
    yield (
        f"{result.op}: {verdict} in {counts['checked']} checked and {counts['audited']} audited "
        f"cases ({counts['refused']} more were refused{skipped})"
    )
    if result.strategies:
        yield "  by " + ", ".join(f"{name} {count}" for name, count in result.strategies.items())
    yield from (f"  declined by {reason}" for reason in result.declined[:_MOST_FAULTS])
    for finding, line in zip(result.findings, commands):
        case, who = finding.trial.to_dict(), finding.verdict.strategy or "a planner"
        small, large = shapes_text(case["inputs"]), shapes_text(finding.first.to_dict()["inputs"])
        yield f"\n{who} fails on {small}" + f", shrunk from {large}" * (small != large)
        yield from (f"  {failure}" for failure in finding.failures[:_MOST_FAULTS])
        yield f"case:    {json.dumps(case)}"
        yield f"repeat:  {line}"


def _command(finding: Finding, seed: int, strict: bool, common: Common) -> str:
    trial, rule = finding.trial, finding.failures[0].rule
    case = trial.to_dict()
    verb = "check" if finding.verdict.depth == "checked" else "audit"
    if rule in ("order", "idle", "crash"):  # only a sweep calls these failures
        verb = "sweep"
    words = ["tilecore", verb, case["op"]]
    for shape in case["inputs"]:
        words += ["--shape", shapes_text([shape])]
    if trial.dtype:
        words += ["--dtype", trial.dtype if isinstance(trial.dtype, str) else ",".join(trial.dtype)]
    words += ["--hw", str(trial.hw), *["--strategy", trial.strategy or ""] * bool(trial.strategy)]
    words += _assignments("--attr", trial.attrs) + _assignments("--hw-set", trial.hw_set)
    words += _assignments("--set", trial.config)
    for plugin in common.plugin or ():
        words += ["--plugin", plugin]
    words += ["--source", str(common.source)] * bool(common.source)
    for flag, values in (("--include", common.include), ("--define", common.define)):
        words += [word for value in values or () for word in (flag, value)]
    words += ["--config-file", str(common.config_file)] * bool(common.config_file)
    words += ["--seed", str(seed)] * (seed != 0 and verb != "audit")
    words += ["--budget", "1"] * (verb == "sweep") + ["--idle-cores"] * (rule == "idle")
    return shlex.join(words + ["--strict"] * strict)


def _assignments(flag: str, table: Mapping[str, Any]) -> list[str]:
    words = []
    for key, value in table.items():
        is_word = isinstance(value, str) and value.isidentifier()
        words += [flag, f"{key}={value if is_word else json.dumps(value, separators=(',', ':'))}"]
    return words
