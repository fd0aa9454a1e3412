"""Generated operators: their kernels' estimates beside their tilings', and their hosts' time."""

import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import tilecore as tc
from benchmarks.harness import Figure, side_by_side
from tilecore.emulator.compiler import INCLUDE, compiler, needed_compiler
from tilecore.export.folder import write_files
from tilecore.export.operator.cases import generable_sample
from tilecore.export.operator.generate import Generated, generate

CASES = {  # the shapes, and the most lines of the kernel that serves them
    "add": ([(4096, 4096)] * 2, 150),
    "softmax": ([(4096, 4096)], 600),
    "reduce_sum": ([(4096, 4096)], None),
    "matmul": ([(1024, 1024)] * 2, None),
}
_TIMER = """
#include <chrono>
#include "tilecore/host.h"
#include "{stem}_tiling.cpp"
void tilecore::log_error(const char*, int, const char*, ...) {{ abort(); }}
int main() {{
  using tilecore::chip, tilecore::node;
  chip.arch = {hw.npu_arch}, chip.bytes[5] = {hw.usable_ub_bytes};
  chip.vector_cores = {hw.vector_cores}, chip.cube_cores = {hw.cube_cores};
  auto add = [](tilecore::Side& side, std::initializer_list<int64_t> sizes) {{
    side.parameters.push_back({{side.tensors.size(), 1}});
    gert::Tensor& tensor = side.tensors.emplace_back();
    tensor.dtype = ge::DT_FLOAT16;
    for (int64_t size : sizes) tensor.shape.MutableStorageShape().AppendDim(size);
  }};
  {setup}
  gert::TilingContext context;
  double best = 1e9;
  for (int round = 0; round < 50; ++round) {{
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < 200; ++call) {stem}_host::TilingFunc(&context);
    std::chrono::duration<double, std::micro> spent = std::chrono::steady_clock::now() - start;
    best = std::min(best, spent.count() / 200);
  }}
  printf("%f", best);
}}
"""
_FALSE, _LIST = "new bool(false)", "new gert::ContinuousVector{1, new int64_t(-1)}"
_ATTRIBUTES = {
    "softmax": ["new int64_t(-1)"],
    "reduce_sum": [_LIST, _FALSE],
    "matmul": [_FALSE, _FALSE, 'strdup("none")'],
}


def figures() -> Iterator[Figure]:
    if compiler() is None:
        return
    engine = tc.Engine()
    for op, (shapes, most_lines) in CASES.items():
        call = {"attrs": {"axes": [-1]} if op == "reduce_sum" else {}, "hw": "ascend910b"}
        tiling = engine.tile(op, shapes, "float16", **call)
        operator = generate(engine, [generable_sample(engine, tiling, {})], most_kernels=0)
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            write_files(folder, (("", x, text.encode()) for x, text in operator.files.items()))
            built = engine.tile(op, shapes, "float16", source=folder, **call)
            ours, planned = (engine.estimate(each).time_us for each in (built, tiling))
            name = f"estimate of the generated {op}"
            yield Figure(name, ours, "us", "its tiling's", planned, 1.25, relative=True)
            (python,) = side_by_side(lambda case=operator.cases[0]: case.tile(engine))
            time = _host_time(operator, tiling, folder)
            yield Figure(f"tiling function of {op}", time, "us", "Python", python * 1e6, 3)
        (lines,) = (text.count("\n") for x, text in operator.files.items() if "_key0" in x)
        shared = sum(text.count("\n") for x, text in operator.files.items() if "tiles/" in x)
        yield Figure(f"kernel of {op}", lines, "lines", "tile functions", shared, most_lines)


def _host_time(operator: Generated, tiling: tc.Tiling, folder: Path) -> float:
    """Microseconds, with the emulator's TilingContext."""
    sides = {"inputs": filter(None, tiling.inputs), "outputs": tiling.outputs}
    setup = [f"add(node.{x}, {{{str(list(y))[1:-1]}}});" for x in sides for y in sides[x]]
    setup += [f"node.attrs.values.push_back({x});" for x in _ATTRIBUTES.get(tiling.op, ())]
    main, program = folder / "timer.cpp", folder / "timer"
    main.write_text(_TIMER.format(stem=operator.stem, hw=tiling.hw, setup=" ".join(setup)))
    for name in ("log/log.h", "register/op_impl_registry.h", "tiling/platform/platform_ascendc.h"):
        (folder / name).parent.mkdir(parents=True)
        (folder / name).touch()
    includes = [f"-I{each}" for each in (INCLUDE, folder, folder / "op_host")]
    command = [*needed_compiler(), main, "-std=c++17", "-O2", "-w", *includes, "-o", program]
    subprocess.run(command, check=True)
    return float(subprocess.run([program], capture_output=True, check=True).stdout)
