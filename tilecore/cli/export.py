"""`tilecore export`."""

import json
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import attrs
import typer

from tilecore.cli.answers import error_object, in_words
from tilecore.cli.caveats import Caveats
from tilecore.cli.options import RECORD, SOURCE, Common, option, recipe_for, with_common
from tilecore.engine.engine import Engine
from tilecore.export.case_files import case_names, expected_string
from tilecore.export.compiled import SANITIZED, Compiled, sanitizers
from tilecore.export.files import files_of, tilers_for
from tilecore.export.folder import require_usable, write_files
from tilecore.export.samples import Sample, sample_of
from tilecore.export.tiler import RUNTIME, Tiler
from tilecore.export.verify import GENERATED, Verification, verify
from tilecore.report.text import printable
from tilecore.values.errors import InputError, TilecoreError, Unsupported


@with_common(without=(*SOURCE, *RECORD, "csv", "jobs", "scheduler"))
def command(
    common: Common,
    out: Annotated[Path, option("--out", "DIR", "The folder to write to.")],
    data: Annotated[bool, option("--data", None, "Also write inputs and golden outputs.")] = False,
    table: Annotated[
        bool, option("--table", None, "Export a table of the cases, not planners.")
    ] = False,
    verifying: Annotated[
        bool, option("--verify", None, "Compile it, and compare it with Python.")
    ] = False,
    generated: Annotated[
        int, option("--random", "N", f"Random calls to verify ({GENERATED}).", min=0)
    ] = GENERATED,
    seed: Annotated[int, option("--seed", "N", "Seeds the data and the random calls.", min=0)] = 0,
) -> None:
    """Write a C++ tiler that is generated from the planners, and each case's test files."""
    if common.op is None and common.cases is None and common.tiling is None:
        raise InputError("name an operator, or give --cases or --tiling")
    require_usable(out)
    engine = recipe_for(common.plugin, common.config_file).engine()
    answers = list(_answers(common, engine))
    samples = [each for each in answers if isinstance(each, Sample)]
    tilers = tilers_for(engine, samples, table)
    if tilers:
        write_files(out, files_of(tilers, seed if data else None))
    found = _verified(engine, tilers, generated, seed) if verifying and tilers else {}
    if common.json:
        _print_json(answers, tilers, found, out)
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
    errors = [x for x in answers if isinstance(x, dict) and x["error"]["kind"] != "unsupported"]
    raise typer.Exit(2 if errors or not tilers else int(bool(mismatches)))


def _answers(common: Common, engine: Engine) -> Iterator[Sample | dict[str, Any]]:
    """Each case, or its error. In a file, a bad case does not stop the others."""
    defaults, caveats = common.defaults(), Caveats()
    for entry in common.entries(engine):
        try:
            case = entry.case(engine, defaults)
            caveats.add(entry.where, case.caveats)
            if case.call.get("source"):
                raise InputError("a source has its tiler in C++ already")
            yield sample_of(engine, case.tiling(engine), case.call, case.id)
        except (TilecoreError, SystemExit) as error:
            status = "skipped" if isinstance(error, Unsupported) else "error"
            if (common.debug and status == "error") or not common.is_batch:
                raise
            print(f"{status}: {entry.where}: {printable(in_words(error))}", file=sys.stderr)
            yield error_object(error) | ({} if entry.id is None else {"id": entry.id})
    caveats.say()


def _verified(
    engine: Engine, tilers: Sequence[Tiler], generated: int, seed: int
) -> dict[str, Verification]:
    if (flags := sanitizers()) != SANITIZED:
        print("note: memory is limited, so AddressSanitizer is left out", file=sys.stderr)
    with tempfile.TemporaryDirectory() as scratch:
        program = Compiled(tilers, Path(scratch), flags)
        return {each.stem: verify(engine, each, program, generated, seed) for each in tilers}


def _summary(tiler: Tiler, found: Verification | None, out: Path) -> str:
    rows = {
        "files": ", ".join([*tiler.files, RUNTIME]),
        "planners": ", ".join(tiler.generated),
        "table": f"{tiler.tabled} of the cases" * bool(tiler.tabled),
        "compiled in": ", ".join(tiler.compiled_in),
        "cases": f"{len(tiler.samples)}, in {tiler.stem}_cases/",
    }
    if found:
        counts = {
            "equal to Python": found.equal,
            "refused by both": found.refused,
            "not exported": found.not_exported,
            "too large for C++": found.overflowed,
            "DIFFERENT": found.different,
        }
        rows["verified"] = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
    lines = (f"  {label:<12} {text}" for label, text in rows.items() if text)
    return "\n".join([f"{tiler.request.first.op.name}, exported to {out}", *lines])


def _print_json(
    answers: Sequence[Sample | dict[str, Any]],
    tilers: Sequence[Tiler],
    found: dict[str, Verification],
    out: Path,
) -> None:
    lines: dict[int, dict[str, Any]] = {}
    for tiler in tilers:
        shared: dict[str, Any] = {"files": [str(out / name) for name in (*tiler.files, RUNTIME)]}
        if tiler.stem in found:
            shared |= {
                "ok": not found[tiler.stem].different,
                "verified": attrs.asdict(found[tiler.stem]),
            }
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
    for answer in answers:
        print(json.dumps(lines.get(id(answer), answer)))
