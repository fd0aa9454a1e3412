"""Comparing a pipeline's compiled header with Python, on the cases of the export."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from tilecore.engine.tiling import problem_of
from tilecore.export import cpp
from tilecore.export.compiled import output_of
from tilecore.export.pipeline import PipelineSample, header_of, offset_name, tilers_of
from tilecore.export.request import dtype_text
from tilecore.export.tiler import Tiler
from tilecore.export.variants.variables import HW_NUMBERS
from tilecore.export.verify import Verification


def verify_pipeline(
    cases: Sequence[PipelineSample], tilers: Sequence[Tiler], folder: Path, flags: Sequence[str]
) -> Verification:
    """The cases share a header. `folder` holds the tilers' files already."""
    stem, own = cases[0].stem, tilers_of(cases[0], tilers)
    (folder / f"{stem}.h").write_text(header_of(cases[0], own), encoding="utf-8")
    program = cpp.text_of(
        ["#include <cstdio>", "#include <cstring>"],
        [*(f'#include "{tiler.stem}.cpp"' for tiler in own), f'#include "{stem}.h"'],
        cpp.block("int main()", [line for each in cases for line in _test(each)]),
    )
    wrong = tuple(map(str.strip, output_of(program, folder, flags).splitlines()))
    return Verification(equal=len(cases) - len(wrong), different=len(wrong), mismatches=wrong)


def _test(sample: PipelineSample) -> list[str]:
    pipeline, space = sample.tiling, sample.stem
    problem = problem_of(pipeline)
    lines = [f"using namespace {space};", "static Request request;", "static Result result;"]
    lines += [f"request.hw.{name} = {getattr(pipeline.hw, name)};" for name in HW_NUMBERS]
    for at, spec in enumerate(problem.specs):
        if spec:
            lines.append(
                f"request.inputs[{at}] = {{{dtype_text(spec.dtype)}, {_ints(spec.shape)}}};"
            )
    call = cpp.string(f"{pipeline.op} of {[list(shape) for shape in problem.present]}")
    for what, test in _expectations(sample):
        told = f'std::printf("%s: %s %s\\n", {call}, {cpp.string(what)}, result.reason)'
        lines += cpp.guarded(f"!({test})", f"return {told};")
    return cpp.block("[]", [*lines, "return 0;"], "}();")


def _expectations(sample: PipelineSample) -> Iterator[tuple[str, str]]:
    pipeline = sample.tiling
    yield "C++ refuses it:", "Tile(request, result) == Status::kOk"
    yield "workspace_bytes differs", f"result.workspace_bytes == {pipeline.workspace_bytes}u"
    for at, shape in enumerate(pipeline.outputs):
        yield f"output {at} differs", f"result.outputs[{at}] == ({_ints(shape)})"
    for slot in pipeline.slots:
        test = f"result.offsets.{offset_name(slot.name)} == {slot.offset}u"
        yield f"the offset of {slot.name} differs", test
    for at, part in enumerate(pipeline.parts):
        raw, own = part.pack(), f"result.part{at}"
        launch = f"{own}.block_dim == {part.block_dim}u && {own}.tiling_key == {part.tiling_key}u"
        yield f"the launch of part {at} differs", launch
        text = "".join(f"\\{byte:o}" for byte in raw)
        yield (
            f"the TilingData of part {at} differs",
            f'!std::memcmp({own}.data, "{text}", {len(raw)})',
        )


def _ints(shape: Sequence[int]) -> str:
    return f"Ints{{{', '.join(map(str, shape))}}}"
