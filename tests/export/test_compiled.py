"""The generated C++ against Python. All tilers share one build, with both sanitizers."""

import subprocess

import attrs
import numpy as np
import pytest

import tilecore as tc
from tests.export import planners
from tests.support import needs_compiler, vectors
from tilecore.emulator.compiler import compiler
from tilecore.export import cpp
from tilecore.export.compiled import Compiled
from tilecore.export.files import tilers_for
from tilecore.export.samples import outcome_of, sample_of
from tilecore.export.tiler import RUNTIME
from tilecore.export.verify import verify
from tilecore.values.frozen import FrozenMap

pytestmark = needs_compiler


@tc.operator
def branching(x, y):
    """One rare choice of ranks needs more buffers than all the others."""
    if (x.ndim, y.ndim) == (7, 6):
        return np.tanh(x) * np.exp(y) + x * y, x - y
    return x + y


@tc.operator
def rotary(x, cos):
    half = x.shape[-1] // 2
    return x * cos[:, None] + np.concatenate([-x[..., half:], x[..., :half]], -1)


VECTORS = ("elementwise", "broadcast", "reduction", "stencil")
ARGUMENTS = ("op", "inputs", "dtype", "hw", "attrs", "config", "strategy")
OTHERS = [
    {"op": branching, "inputs": [[64, 4096], [4096]], "strategy": "broadcast"},
    {"op": rotary, "inputs": [[96, 8, 64], [96, 64]], "dtype": "bfloat16"},
    {"op": "layer_norm", "inputs": [[64, 4096], [4096]], "dtype": "float16"},
    {"op": planners.odd, "inputs": [[300, 70]], "strategy": "corners"},
    {"op": "flash_attention", "inputs": [[1, 2, 128, 64]] * 3, "dtype": "float16"},
]
PROJECT = """
[[entry]]
op = "layer_norm"
inputs = [[48, 512], [512]]
rowwise = {max_cores = 3}

[[entry]]
op = "layer_norm"
attrs = {axis = 0}
rowwise = {max_cores = 5}

[[entry]]
op = "euclidean_norm"
inputs = [[3, 19793]]
attrs = {axes = "none"}
reduction = {max_cores = 2}
"""
RANDOM = {"add": 1700, "sinh": 1000, "adam_apply_one_assign": 400, "edge": 1000}
RANDOM |= {"euclidean_norm": 2600, "layer_norm": 500, planners.odd.name: 2000}
RANDOM |= {"branching": 300, "rotary": 500}


@attrs.frozen
class Built:
    engine: tc.Engine
    tilers: dict
    program: Compiled
    folder: object

    def reply(self, op, **changes):
        """The C++'s answer for an operator's first case with some arguments changed."""
        call = attrs.evolve(self.tilers[op].samples[0].call, **changes)
        return call, self.program.replies(self.tilers[op], [call])[0]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    (folder / "project.toml").write_text(PROJECT)
    engine = tc.Engine([planners], config_file=folder / "project.toml")
    cases = [case for name in VECTORS for case in vectors(name)] + OTHERS
    calls = [{key: case[key] for key in ARGUMENTS if key in case} for case in cases]
    tilers = tilers_for(engine, [sample_of(engine, engine.tile(**x), x) for x in calls])
    by_name = {tiler.request.first.op.name: tiler for tiler in tilers}
    return Built(engine, by_name, Compiled(tilers, folder), folder)


def test_it_equals_python_on_every_vector_and_on_10000_random_calls(built):
    assert sum(RANDOM.values()) == 10_000
    for op, count in RANDOM.items():
        tiler = built.tilers[op]
        found = verify(built.engine, tiler, built.program, count)
        assert (found.mismatches, tiler.tabled) == ((), 0)
        assert found.equal > len(tiler.samples) + count // 3, (op, found)
        assert found.not_exported + found.overflowed < count // 10, (op, found)
    cases = sum(len(built.tilers[op].samples) for op in list(RANDOM)[:5])
    assert cases == sum(len(vectors(name)) for name in VECTORS)


def test_a_branch_on_rare_ranks_gets_its_own_record(built):
    for inputs in [((2,) * 6 + (4096,), (2,) * 5 + (4096,)), ((2,) * 6 + (4096,), (4096,))]:
        call, reply = built.reply("branching", inputs=inputs)
        assert reply.outcome == outcome_of(call.tile(built.engine))
        assert len(reply.outcome[-2]) == 1 + (len(inputs[1]) == 6)


@pytest.mark.parametrize("shape", [(4097, 3, 250), (1, 8, 64), (7, 1, 2)])
def test_views_take_their_sizes_at_launch(built, shape):
    call, reply = built.reply("rotary", inputs=(shape, shape[::2]))
    assert reply.outcome == outcome_of(call.tile(built.engine))


def test_verification_notices_another_python(built, monkeypatch):
    monkeypatch.setattr(planners, "WEIGHTS", (3, -5, 8))
    found = verify(built.engine, built.tilers[planners.odd.name], built.program, 50)
    assert found.different and "values is [" in found.mismatches[0]


@pytest.mark.parametrize(
    ("op", "changes", "status"),
    [
        ("add", {"inputs": ((3,), (4,))}, "kBadShape"),
        ("add", {"inputs": ((-3,), (-3,))}, "kBadShape"),
        ("add", {"inputs": ((2**40, 2**40),) * 2}, "kOverflow"),
        ("add", {"inputs": ((2**30, 1), (2**30,))}, "kOverflow"),
        ("add", {"inputs": ((1,) * 33,) * 2}, "kOverflow"),
        ("add", {"inputs": ((2**33,),) * 2}, "kNoTiling"),
        ("add", {"config": {"n_buffer_num": 3}}, "kBadSetting"),
        ("add", {"dtype": ("int8", "int8")}, "kNotExported"),
        ("add", {"config": {"temp_bytes": 77}}, "kNotExported"),
        ("add", {"strategy": "broadcast"}, "kNotExported"),
        ("add", {"hw": tc.hardware("ascend910b")}, "kNotExported"),
        ("edge", {"inputs": ((9,),)}, "kBadShape"),
        ("edge", {"hw": attrs.evolve(tc.hardware(), vector_cores=0)}, "kBadHardware"),
        ("edge", {"hw": tc.hardware(block_bytes=64)}, "kNotExported"),
        ("euclidean_norm", {"attrs": {"axes": (4,), "keepdims": False}}, "kBadAttribute"),
        ("euclidean_norm", {"attrs": {"axes": (0, -4), "keepdims": False}}, "kBadAttribute"),
        ("layer_norm", {"inputs": ((8, 16), (15,), None)}, "kBadShape"),
        ("layer_norm", {"attrs": {"axis": -1, "epsilon": 0.5}}, "kNotExported"),
        (planners.odd.name, {"inputs": ((2, 13),)}, "kBadShape"),
        (planners.odd.name, {"hw": tc.hardware(vector_cores=2)}, "kNotExported"),
        (planners.odd.name, {"attrs": {"new": "a", "scale": 0.1}}, "kNotExported"),
        ("layer_norm", {"inputs": ((8, 1), (16,), None)}, "kBadShape"),
        ("rotary", {"inputs": ((96, 8, 64), (95, 64))}, "kNotExported"),
        ("flash_attention", {"inputs": ((1, 2, 256, 64),) * 3}, "kNotExported"),
        ("flash_attention", {"hw": tc.hardware(l1_bytes=2**18)}, "kNotExported"),
    ],
)
def test_what_it_cannot_serve_gets_its_error_code(built, op, changes, status):
    assert built.reply(op, **changes)[1].status == status


def test_a_planner_that_searches_becomes_a_table(built):
    tiler = built.tilers["flash_attention"]
    assert (tiler.generated, tiler.tabled) == ((), 1)
    assert built.reply("flash_attention")[1].outcome == outcome_of(tiler.samples[0].tiling)


@pytest.mark.parametrize(
    ("shape", "axis", "cores"), [((48, 512), -1, 3), ((4096, 512), 0, 5), ((4096, 512), -1, 56)]
)
def test_a_projects_entries_hold_in_cpp(built, shape, axis, cores):
    values = FrozenMap(axis=axis, epsilon=1e-5)
    call, reply = built.reply("layer_norm", inputs=(shape, (512,), None), attrs=values)
    tiling = call.tile(built.engine)
    assert (reply.outcome, tiling.config["max_cores"]) == (outcome_of(tiling), cores)


def test_memory_sizes_and_axes_are_not_compiled_in(built):
    for op in ("add", "adam_apply_one_assign", "euclidean_norm", "layer_norm", "edge"):
        free = {"hw.ub_bytes", "hw.vector_cores", "attrs.axes", "attrs.axis", "attrs.keepdims"}
        assert not free & set(built.tilers[op].compiled_in)


def test_the_keys_follow_the_vendors_encoding_and_nothing_allocates(built):
    stem = built.tilers[planners.odd.name].stem
    (built.folder / "keys.cpp").write_text(f"""
        #include "{stem}.cpp"
        #include "adam_apply_one_assign_tiling_data.h"
        static_assert(adam_apply_one_assign_tiling::BroadcastTilingKey(8) == 1);
        static_assert({stem}::CornersTilingKey(1, 2) == 0b101);
        static_assert({stem}::CornersTilingKey(0, 3) == 0xFFFFFFFFFFFFFFFF);
    """)
    flags = ["-std=c++17", "-fno-exceptions", "-fno-rtti", "-S", "keys.cpp"]
    subprocess.run([*compiler(), *flags], cwd=built.folder, check=True)
    assembly = (built.folder / "keys.s").read_text()
    assert not [name for name in ("_Znwm\n", "_Znwm@", "_Znam", "malloc") if name in assembly]


def test_an_entry_for_an_absent_attribute_holds_in_cpp(built):
    values = FrozenMap(axes=None, keepdims=False)
    call, reply = built.reply("euclidean_norm", inputs=((3, 19793),), attrs=values)
    tiling = call.tile(built.engine)
    assert (reply.outcome, tiling.config["max_cores"]) == (outcome_of(tiling), 2)


@pytest.mark.parametrize(
    ("op", "shapes"), [("matmul", [(64, 96), (96, 80)]), ("layer_norm", [(8, 300), (300,)])]
)
def test_a_tiler_fits_the_stack_that_the_manual_asks_for(op, shapes, tmp_path):
    engine = tc.Engine()
    (tiler,) = tilers_for(engine, [sample_of(engine, engine.tile(op, shapes), {})])
    for name, text in {RUNTIME: cpp.runtime_text(), **tiler.files}.items():
        (tmp_path / name).write_text(text)
    inputs = "".join(
        f"request.inputs[{at}].shape = {{{str(list(shape))[1:-1]}}};"
        f"request.inputs[{at}].dtype = tilecore::DType::kFloat32;"
        for at, shape in enumerate(shapes)
    )
    (tmp_path / "main.cpp").write_text(f"""
        #include "{tiler.stem}.cpp"
        int main() {{
          static {tiler.stem}::Request request;
          static {tiler.stem}::Result result;
          {inputs}
          return Tile(request, result) != tilecore::Status::kOk;
        }}
    """)
    subprocess.run([*compiler(), "-std=c++17", "main.cpp"], cwd=tmp_path, check=True)
    subprocess.run("ulimit -s 512 && ./a.out", shell=True, cwd=tmp_path, check=True)
