"""`tilecore calibrate`."""

import json
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import attrs
import numpy as np
import typer
from typer import Argument, Option

from tilecore.cli.answers import in_words
from tilecore.cli.caveats import Caveats
from tilecore.cli.options import Common, Encoding, HwSet, InModel, Json, Plugins, option, recipe_for
from tilecore.engine.engine import Engine
from tilecore.engine.timing import model_of
from tilecore.report.text import printable, table
from tilecore.tuning.calibration import Fit, Sample, errors, unfitted
from tilecore.tuning.saving import profile_text, save_profile
from tilecore.values.destinations import require_writable
from tilecore.values.errors import InputError, TilecoreError, Unsupported
from tilecore.values.frozen import plain
from tilecore.values.hardware import Hardware


def command(
    times: Annotated[
        Path | None,
        Argument(metavar="FILE", help="A case file with measured times.", show_default=False),
    ] = None,
    cases: Annotated[
        Path | None, option("--cases", "FILE", "The same file, given as an option.")
    ] = None,
    encoding: Encoding = None,
    hw: Annotated[str | None, option("--hw", "CHIP", "The chip that was measured.")] = None,
    hw_set: HwSet = None,
    out: Annotated[
        Path | None,
        Option("--out", metavar="FILE", help="The profile to write or update."),
    ] = None,
    fresh: Annotated[
        bool, option("--fresh", None, "Start from generic constants, not those of the chip.")
    ] = False,
    folds: Annotated[
        int | None, option("--folds", "N", "Cross-validate in N folds.", min=2, max=100)
    ] = None,
    in_model: InModel = None,
    family: Annotated[
        bool, option("--family", None, "Also use the times of chips that have the same constants.")
    ] = False,
    plugin: Plugins = None,
    as_json: Json = False,
) -> None:
    """Fit the cost model to measured times, and write a profile."""
    source = times or cases
    if source is None or (times and cases):
        raise InputError("give one file of measured times")
    if out and out.suffix.lower() != ".toml":
        raise InputError(f"a profile is written as a .toml file, not as {out}")
    common = Common(hw=[hw] if hw else None, hw_set=hw_set, cases=source, encoding=encoding)
    engine = recipe_for(plugin).engine()
    if out:
        require_writable(out, source)
        if out.exists():  # a faulty file, or another chip's, should not cost a whole fit
            asked = engine.hardware(common.defaults().fill({})["hw"] if hw else out)
            profile_text(out, asked, asked.costs, engine._registry)
    chip, samples, status = _samples(engine, common, in_model, family)
    start = unfitted(chip.costs) if fresh else chip.costs
    fit = Fit(samples, start)
    costs = fit.costs
    found = {"before": errors(samples, start), "fitted": errors(samples, costs)}
    if folds:
        found["held_out"] = fit.held_out_errors([n % folds for n in range(len(samples))])
    if out:
        save_profile(out, chip, costs, engine._registry)
    spread = {name: _spread(each) for name, each in found.items()}
    if as_json:
        fitted = plain(attrs.asdict(attrs.evolve(costs, measured_on=chip.name)))
        print(json.dumps({"hw": chip.name, "times": len(samples), **spread, "costs": fitted}))
    else:
        rows = [(name, *(f"{each:.1%}" for each in two.values())) for name, two in spread.items()]
        print(f"{len(samples)} times on {printable(chip.name)}", file=sys.stderr)
        print(table([("error", "median", "90th percentile"), *rows]), file=sys.stderr)
        if out:
            print(f"wrote {out}; use it with --hw")
        else:
            print(profile_text(None, chip, costs, engine._registry).rstrip())
    raise typer.Exit(status)


def _spread(found: Sequence[float]) -> dict[str, float]:
    return {"median_error": float(np.median(found)), "p90_error": float(np.quantile(found, 0.9))}


def _samples(
    engine: Engine, common: Common, in_model: bool | None, family: bool
) -> tuple[Hardware, list[Sample], int]:
    """The chip, its timed cases, and the exit status. A bad case is reported and left out."""
    defaults = common.defaults()
    asked = engine.hardware(defaults.fill({})["hw"]) if common.hw else None
    samples, passed_over, status = [], Counter[str](), 0
    caveats = Caveats()
    for entry in common.entries(engine):
        try:
            case = entry.case(engine, defaults)
            its = engine.hardware(case.call["hw"])
            name, is_kin = its.name, family and asked and its.costs == asked.costs
            if case.time_us is None:
                passed_over["without time_us"] += 1
            elif asked and not (is_kin or engine._registry.chips.means(name, asked)):
                passed_over[f"on {name}"] += 1
            else:
                within = case.in_model if in_model is None else in_model
                samples.append(Sample(model_of(case.tiling(engine), bool(within)), case.time_us))
                caveats.add(entry.where, case.caveats)
        except (TilecoreError, SystemExit) as error:
            label = "skipped" if isinstance(error, Unsupported) else "error"
            status = status if label == "skipped" else 2
            print(printable(f"{label}: {entry.where}: {in_words(error)}"), file=sys.stderr)
    caveats.say()
    others = ", ".join(f"{count} {why}" for why, count in passed_over.items())
    if not samples:
        what = f"{common.cases} has no usable time{f' for {asked.name}' if asked else ''}"
        raise InputError(f"{what}; its cases are {others}" if others else what)
    if others:
        print(printable(f"skipped: {others}"), file=sys.stderr)
    chips = {(hw := sample.model.log.launch.hw).name: hw for sample in samples}
    if asked is None and len(chips) > 1:
        raise InputError(f"{common.cases} has times of {', '.join(chips)}; choose one with --hw")
    return asked or next(iter(chips.values())), samples, status
