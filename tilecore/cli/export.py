"""`tilecore export`."""

import json
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import attrs
import typer

from tilecore.cli.answers import error_object, in_words
from tilecore.cli.caveats import Caveats
from tilecore.cli.options import RECORD, SOURCE, Common, option, recipe_for, with_common
from tilecore.engine.engine import Engine
from tilecore.engine.pipeline import Pipeline
from tilecore.export.case_files import case_names, expected_string
from tilecore.export.compiled import SANITIZED, Compiled, sanitizers
from tilecore.export.files import by_stem, files_of, pipeline_files, tilers_for
from tilecore.export.folder import require_usable, write_files
from tilecore.export.pipeline import PipelineSample, PipelineSamples
from tilecore.export.samples import Sample, sample_of
from tilecore.export.tiler import RUNTIME, Tiler
from tilecore.export.verify import GENERATED, Verification, verify
from tilecore.export.verify_pipeline import verify_pipeline
from tilecore.report.text import printable
from tilecore.values.errors import InputError, TilecoreError, Unsupported

Exported = Sample | PipelineSample | dict[str, Any]  # a case, or its error


@with_common(without=(*SOURCE, *RECORD, "csv", "jobs", "scheduler"))
def command(
    common: Common,
    out: Annotated[Path, option("--out", "DIR", "The folder to write to.")],
    data: Annotated[bool, option("--data", None, "Also write inputs and golden outputs.")] = False,
    table: Annotated[
        bool, option("--table", None, "Export only a lookup table of the cases.")
    ] = False,
    verifying: Annotated[
        bool, option("--verify", None, "Compile it, and compare it with Python.")
    ] = False,
    generated: Annotated[
        int, option("--random", "N", f"Random calls for --verify. Default: {GENERATED}.", min=0)
    ] = GENERATED,
    seed: Annotated[
        int, option("--seed", "N", "Seed for the data and the random calls.", min=0)
    ] = 0,
) -> None:
    """Write a C++ tiling function, and test files for each case."""
    engine = engine_for(common, out)
    answers = list(answers_for(common, engine))
    samples = [each for each in answers if isinstance(each, Sample)]
    pipelines = [each for each in answers if isinstance(each, PipelineSample)]
    tilers = tilers_for(engine, [*samples, *(x for each in pipelines for x in each.parts)], table)
    if tilers:
        drawn = seed if data else None
        write_files(out, chain(files_of(tilers, drawn), pipeline_files(pipelines, tilers, drawn)))
    found = _verified(engine, tilers, pipelines, generated, seed) if verifying and tilers else {}
    if common.json:
        _print_json(answers, tilers, found, out)
    for stem, cases in () if common.json else by_stem(pipelines).items():
        print(printable(_pipeline_summary(cases, found.get(stem), out)))
    for tiler in tilers:
        if not common.json:
            print(printable(_summary(tiler, found.get(tiler.stem), out)))
        for note in tiler.notes:
            print(f"note: {printable(note)}", file=sys.stderr)
    mismatches = [each for verification in found.values() for each in verification.mismatches]
    for mismatch in mismatches:
        print(f"failed: {printable(mismatch)}", file=sys.stderr)
    if not tilers:
        print("error: there is no case to export", file=sys.stderr)
    raise typer.Exit(2 if has_errors(answers) or not tilers else int(bool(mismatches)))


def engine_for(common: Common, out: Path) -> Engine:
    """After refusing what can be refused before any work."""
    if common.op is None and common.cases is None and common.tiling is None:
        raise InputError("name an operator, or give --cases or --tiling")
    require_usable(out)
    return recipe_for(common.plugin, common.config_file).engine()


def has_errors(answers: Sequence[Exported]) -> bool:
    errors = (each["error"] for each in answers if isinstance(each, dict) and "error" in each)
    return any(error["kind"] != "unsupported" for error in errors)


def summary(head: str, rows: Mapping[str, str]) -> str:
    return "\n".join([head, *(f"  {label:<12} {text}" for label, text in rows.items() if text)])


def answers_for(
    common: Common, engine: Engine, sampled: Callable[..., Sample] = sample_of
) -> Iterator[Exported]:
    """Each case, or its error. In a file, a bad case does not stop the others."""
    defaults, caveats, pipelines = common.defaults(), Caveats(), PipelineSamples(engine, sampled)
    for entry in common.entries(engine):
        try:
            case = entry.case(engine, defaults)
            caveats.add(entry.where, case.caveats)
            if case.call.get("source"):
                raise InputError(
                    "an operator given with --source already has its tiling function in C++"
                )
            if isinstance(tiling := case.tiling(engine), Pipeline):
                yield pipelines.sample(tiling, case.call, case.id)
            else:
                yield sampled(engine, tiling, case.call, case.id)
        except (TilecoreError, SystemExit) as error:
            status = "skipped" if isinstance(error, Unsupported) else "error"
            if (common.debug and status == "error") or not common.is_batch:
                raise
            print(f"{status}: {entry.where}: {printable(in_words(error))}", file=sys.stderr)
            yield error_object(error) | ({} if entry.id is None else {"id": entry.id})
    caveats.say()


def _verified(
    engine: Engine,
    tilers: Sequence[Tiler],
    pipelines: Sequence[PipelineSample],
    generated: int,
    seed: int,
) -> dict[str, Verification]:
    if (flags := sanitizers()) != SANITIZED:
        print("note: memory is limited, so AddressSanitizer is left out", file=sys.stderr)
    with tempfile.TemporaryDirectory() as scratch:
        program = Compiled(tilers, Path(scratch), flags)
        found = {each.stem: verify(engine, each, program, generated, seed) for each in tilers}
        for stem, cases in by_stem(pipelines).items():
            found[stem] = verify_pipeline(cases, tilers, Path(scratch), flags)
        return found


def _pipeline_summary(
    cases: Sequence[PipelineSample], found: Verification | None, out: Path
) -> str:
    tiling, stem = cases[0].tiling, cases[0].stem
    rows = {
        "files": f"{stem}.h, and those of its {len(tiling.parts)} parts",
        "cases": f"{len(cases)}, in {stem}_cases/",
    }
    return _block(tiling.op, rows, found, out)


def _summary(tiler: Tiler, found: Verification | None, out: Path) -> str:
    rows = {
        "files": ", ".join([*tiler.files, RUNTIME]),
        "planners": ", ".join(tiler.generated),
        "table": f"{tiler.tabled} of the cases" * bool(tiler.tabled),
        "compiled in": ", ".join(tiler.compiled_in),
        "cases": f"{len(tiler.samples)}, in {tiler.stem}_cases/",
    }
    return _block(tiler.request.first.op.name, rows, found, out)


def _block(op: str, rows: dict[str, str], found: Verification | None, out: Path) -> str:
    if found:
        counts = {
            "equal to Python": found.equal,
            "refused by both": found.refused,
            "not exported": found.not_exported,
            "too large for C++": found.overflowed,
            "DIFFERENT": found.different,
        }
        rows["verified"] = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
    return summary(f"{op}, exported to {out}", rows)


def _verdict(found: Verification | None) -> dict[str, Any]:
    return {"ok": not found.different, "verified": attrs.asdict(found)} if found else {}


def _print_json(
    answers: Sequence[Exported],
    tilers: Sequence[Tiler],
    found: dict[str, Verification],
    out: Path,
) -> None:
    lines: dict[int, dict[str, Any]] = {}
    for tiler in tilers:
        shared: dict[str, Any] = {"files": [str(out / name) for name in (*tiler.files, RUNTIME)]}
        shared |= _verdict(found.get(tiler.stem))
        for name, sample in zip(case_names(tiler.samples), tiler.samples):
            tiling = sample.tiling
            lines[id(sample)] = {
                "op": tiling.op,
                "strategy": tiling.strategy,
                "block_dim": tiling.block_dim,
                "tiling_key": tiling.tiling_key,
                "workspace_bytes": tiling.workspace_bytes,
                "expected": expected_string(tiling.pack()),
                "folder": str(out / f"{tiler.stem}_cases" / name),
                **shared,
                **({} if sample.name is None else {"id": sample.name}),
            }
    for stem, cases in by_stem(x for x in answers if isinstance(x, PipelineSample)).items():
        for name, case in zip(case_names(cases), cases):
            lines[id(case)] = {
                "op": case.tiling.op,
                "strategy": case.tiling.strategy,
                "workspace_bytes": case.tiling.workspace_bytes,
                "folder": str(out / f"{stem}_cases" / name),
                "files": [str(out / f"{stem}.h")],
                **_verdict(found.get(stem)),
                "parts": [lines[id(part)] for part in case.parts],
                **({} if case.name is None else {"id": case.name}),
            }
    for answer in answers:
        print(json.dumps(lines.get(id(answer), answer)))
