"""`tilecore generate`."""

import json
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import attrs
import typer

from tilecore.cli.answers import error_object, in_words
from tilecore.cli.export import answers_for, engine_for, has_errors, summary
from tilecore.cli.options import RECORD, SOURCE, Common, option, with_common
from tilecore.engine.engine import Engine
from tilecore.engine.source_parts import LAUNCHES
from tilecore.export.case_files import case_names, data_files
from tilecore.export.files import by_stem
from tilecore.export.folder import File, write_files
from tilecore.export.operator.cases import generable_sample
from tilecore.export.operator.generate import Generated, by_operator, generate
from tilecore.export.operator.kernels import MOST_KERNELS
from tilecore.export.operator.pipelines import conditions_of, folder_of, launch_files
from tilecore.export.operator.verify import RANDOM_CALLS, Verification, verify
from tilecore.export.pipeline import PipelineSample
from tilecore.export.samples import Sample
from tilecore.report.text import printable
from tilecore.values.errors import TilecoreError, Unsupported


@with_common(without=(*SOURCE, *RECORD, "csv", "jobs", "scheduler"))
def command(
    common: Common,
    out: Annotated[Path, option("--out", "DIR", "Each operator's folder is written in here.")],
    data: Annotated[bool, option("--data", None, "Also write inputs and golden outputs.")] = False,
    most_kernels: Annotated[
        int,
        option(
            "--max-kernels",
            "N",
            f"Add at most N kernels for other kinds of shapes. Default: {MOST_KERNELS}.",
            min=0,
        ),
    ] = MOST_KERNELS,
    verifying: Annotated[
        bool, option("--verify", None, "Build it for the emulator, and run `check --strict`.")
    ] = False,
    count: Annotated[
        int, option("--random", "N", f"Random calls for --verify. Default: {RANDOM_CALLS}.", min=0)
    ] = RANDOM_CALLS,
    seed: Annotated[
        int, option("--seed", "N", "Seed for the data and the random calls.", min=0)
    ] = 0,
) -> None:
    """Write a whole Ascend C operator, with op_host and op_kernel.

    It has the OpDef, InferShape, the tiling function, the TilingData and the kernels. --shape is
    only an example: the operator computes its tiling at run time.
    """
    engine = engine_for(common, out)
    answers = list(answers_for(common, engine, generable_sample))
    operators, lines = [], dict[int, dict[str, Any]]()
    pipelines = [each for each in answers if isinstance(each, PipelineSample)]
    kernels = [each for each in answers if isinstance(each, Sample)]
    for samples in by_operator([*kernels, *(part for each in pipelines for part in each.parts)]):
        try:
            operators.append(generate(engine, samples, most_kernels))
        except TilecoreError as error:
            if common.debug or not common.is_batch:
                raise
            status = "skipped" if isinstance(error, Unsupported) else "error"
            print(f"{status}: {printable(in_words(error))}", file=sys.stderr)
            lines |= {id(each): error_object(error) | _named(each) for each in samples}
    drawn = seed if data else None
    for case in pipelines:  # one part is of no use without the others
        if refused := [lines[id(part)] for part in case.parts if id(part) in lines]:
            lines |= dict.fromkeys(map(id, case.parts), refused[0])
    operators = [x for x in operators if not all(id(each) in lines for each in x.samples)]
    cuts = by_stem(x for x in pipelines if id(x.parts[0]) not in lines).values()
    if operators:
        files = [
            *(_files(x, drawn) for x in operators),
            *(launch_files(x, cuts, drawn) for x in cuts),
        ]
        write_files(out, chain(*files))
    has_failed = False
    for each in operators:
        folder = out / each.stem
        found = verify(engine, each, folder, count, seed) if verifying else None
        lines |= dict(_lines(engine, each, found, folder))
        if not common.json:
            print(printable(_summary(each, found, folder)), flush=True)
        for note in each.notes:
            print(f"note: {printable(note)}", file=sys.stderr)
        for failure in found.failures if found else ():
            has_failed = True
            print(f"failed: {printable(failure)}", file=sys.stderr)
    for cases in () if common.json else cuts:
        parts = ", ".join(part.call.op.name for part in cases[0].parts)
        head = f"{cases[0].tiling.op}, generated in {out / folder_of(cases[0])}"
        rows = {"launches": parts, "requires": ", ".join(conditions_of(cases[0]))}
        rows["compiled in"] = ", ".join(["ranks", *cases[0].tiling.attrs])
        print(printable(summary(head, rows)))
    lines |= {id(each): _pipeline_line(each, lines, out) for each in pipelines}
    results = [lines.get(id(answer), answer) for answer in answers]
    for result in results if common.json else ():
        print(json.dumps(result))
    if not operators:
        print("error: there is no case to generate", file=sys.stderr)
    raise typer.Exit(2 if has_errors(results) or not operators else int(has_failed))


def _files(operator: Generated, seed: int | None) -> Iterator[File]:
    """With a seed, each case also gets inputs and golden outputs."""
    owner = f"{operator.stem}/"
    for name, text in operator.files.items():
        yield owner, owner + name, text.encode()
    for case, sample in zip(case_names(operator.samples), operator.samples):
        for name, content in () if seed is None else data_files(sample.tiling, seed):
            yield owner, f"{owner}tests/data/{case}/{name}", content


def _summary(operator: Generated, found: Verification | None, folder: Path) -> str:
    kernels = Counter(each.strategy.name for each in operator.kernels.found)
    served = dict.fromkeys(x for each in operator.kernels.found for x in each.examples.values())
    free = (*operator.floats.names, *operator.tiler.request.free.names)
    rows = {
        "chips": ", ".join(dict.fromkeys(call.hw.name for call in served)),
        "dtypes": "; ".join({", ".join(x or "absent" for x in call.dtype): 0 for call in served}),
        "kernels": ", ".join(f"{name} {number}" for name, number in kernels.items()),
        "at run time": ", ".join(["sizes", *free]),
        "compiled in": ", ".join(operator.compiled_in),
    }
    if found:
        counts = {
            f"calls pass, on {found.kernels} of {kernels.total()} kernels": found.passed,
            "have no kernel": found.refused,
            "are too large to run": found.too_large,
            "FAIL": found.failed,
        }
        rows["verified"] = "; ".join(f"{count} {what}" for what, count in counts.items() if count)
    return summary(f"{operator.cases[0].op.name}, generated in {folder}", rows)


def _pipeline_line(
    case: PipelineSample, lines: Mapping[int, dict[str, Any]], out: Path
) -> dict[str, Any]:
    parts, tiling = [lines[id(part)] for part in case.parts], case.tiling
    if refused := [each for each in parts if "error" in each]:
        return refused[0]
    folder = out / folder_of(case)
    own = {"op": tiling.op, "strategy": tiling.strategy, "workspace_bytes": tiling.workspace_bytes}
    verdict = {"ok": all(each["ok"] for each in parts)} if "ok" in parts[0] else {}
    place = {"folder": str(folder), "files": [str(folder / LAUNCHES)]}
    return {**own, **place, **verdict, "parts": parts, **_named(case)}


def _named(sample: Sample | PipelineSample) -> dict[str, Any]:
    return {} if sample.name is None else {"id": sample.name}


def _lines(
    engine: Engine, operator: Generated, found: Verification | None, folder: Path
) -> Iterator[tuple[int, dict[str, Any]]]:
    shared: dict[str, Any] = {"folder": str(folder)}
    shared["files"] = [str(folder / name) for name in operator.files]
    if found:
        shared |= {"ok": not found.failed, "verified": attrs.asdict(found)}
    for sample, call in zip(operator.samples, operator.cases):
        kernel, tiling = operator.kernel_for(engine, call)
        own = {
            "op": tiling.op,
            "strategy": tiling.strategy,
            "block_dim": tiling.block_dim,
            "tiling_key": kernel and kernel.key,
            "workspace_bytes": tiling.workspace_bytes,
        }
        yield id(sample), own | shared | _named(sample)
