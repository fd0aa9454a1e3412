"""`tilecore generate`. A build takes seconds, so few tests make one."""

import json
import math
import re
from pathlib import Path

import numpy as np
import pytest

import tilecore as tc
from tests.suites.vision import max_pool_3x3_stride_2
from tests.support import ROOT, needs_compiler
from tilecore.export.operator.cases import generable_sample
from tilecore.export.operator.floats import run_time_floats
from tilecore.export.operator.generate import generate

PLUGIN = '''
import numpy as np
import tilecore as tc
from tilecore.plugin import Primitive

twice = Primitive("twice", lambda x: x + x, takes="float", ascendc="Add(y, a, a, n)")

@tc.operator(outputs=("mixed",))
def blend(x, old=None, *, beta=0.9, mode=None):
    """Ends in a backslash \\\\"""
    new = twice(x) * (1 - beta)
    return new if old is None else np.where(x < beta, old, new)
'''
BLEND = "generate blend --plugin own.py --out ops --max-kernels 0"


def folder_of(op, shapes, dtype="float32", hw="ascend910b", most=0, engine=None, **call):
    engine = engine or tc.Engine()
    sample = generable_sample(engine, engine.tile(op, shapes, dtype, hw, **call), call)
    return generate(engine, [sample], most)


def floats_of(function, dtype="float32", **values):
    engine = tc.Engine()
    tiling = engine.tile(tc.operator(function, name="f"), [(64,)], dtype, attrs=values)
    return run_time_floats([generable_sample(engine, tiling, {}).call])


@needs_compiler
def test_a_folder_serves_other_sizes_and_floats_and_refuses_the_rest(cli):
    Path("own.py").write_text(PLUGIN)
    cases = [
        {"inputs": [[999], [999]], "dtype": "float16", "hw": "ascend910b"},
        {"inputs": [[999]], "dtype": "float32", "hw": "ascend950"},
    ]
    Path("cases.jsonl").write_text("".join(json.dumps(x | {"op": "blend"}) + "\n" for x in cases))
    assert cli("generate --cases cases.jsonl --plugin own.py --out ops --max-kernels 0").status == 0
    assert 'Output("mixed")' in Path("ops/blend/op_host/blend_def.cpp").read_text()

    check = "check blend --plugin own.py --source ops/blend --strict --hw ascend950 --dtype float16"
    assert cli(f"{check} --shape 3,70001 --shape 3,70001 --attr beta=0.25").status == 0
    for call, reason in {
        "--shape 3,70 --shape 70": "no kernel was generated",
        "--shape 70 --shape 70 --attr mode=2": "compiled in: attrs.mode",
        "--shape 70": "compiled in: the dtypes",
    }.items():
        done = cli(f"{check} {call}")
        assert (done.status, reason in done.err) == (2, True), done.err


@needs_compiler
def test_verify_passes_a_right_kernel_and_fails_a_wrong_one(cli):
    Path("own.py").write_text(PLUGIN)
    command = f"{BLEND} --shape 999 --verify --random 3 --json"
    done = cli(command)
    verified = json.loads(done.out)["verified"]
    assert (done.status, verified["kernels"]) == (0, 1)
    assert verified["passed"] > 1

    Path("wrong.py").write_text(PLUGIN.replace("Add(y, a, a, n)", "Mul(y, a, a, n)"))
    done = cli(command.replace("own.py", "wrong.py"))
    assert (done.status, json.loads(done.out)["ok"]) == (1, False)
    assert "numeric" in done.err


def test_an_edited_file_is_kept_and_an_outdated_kernel_is_removed(cli):
    relu = "generate relu --shape 100 --out ops --max-kernels"
    assert cli(f"{relu} 1").status == 0
    assert len([*Path("ops/relu/op_kernel").glob("*_key[0-9].h")]) == 2
    assert cli(f"{relu} 0").status == 0
    (kernel,) = Path("ops/relu/op_kernel").glob("*_key[0-9].h")
    kernel.write_text("// mine")
    done = cli(f"{relu} 0 --dtype float16")
    assert (done.status, kernel.read_text()) == (2, "// mine")
    assert "was changed" in done.err


def test_a_folder_has_only_the_headers_that_it_includes():
    files = folder_of("add", [(1000,)] * 2).files
    names = {Path(each).name for each in files}
    included = {x for text in files.values() for x in re.findall(r'#include "(.*)"', text)}
    assert {x for x in names if x.endswith(".h")} <= {Path(each).name for each in included}
    assert {each for each in included if Path(each).name not in names} == {
        "kernel_operator.h",
        "ascendc/host_api/tiling/template_argument.h",
        "log/log.h",
        "register/op_def_registry.h",
        "register/op_impl_registry.h",
        "tiling/platform/platform_ascendc.h",
        "tiling_case_executor.h",
        "tiling_context_faker.h",
    }
    assert not {"cube.h", "fold.h"} & names
    assert files["op_kernel/add_elementwise_key0.h"].count("\n") < 150


def test_no_name_in_a_kernel_is_a_macro_of_the_device_compiler():
    # The TilingData of the elementwise strategy has a field block_num.
    op = tc.operator(lambda block_idx: block_idx + 1, name="f", outputs=("block_num",))
    files = folder_of(op, [(1000,)]).files
    code = "".join(text for name, text in files.items() if name.startswith("op_kernel/"))
    assert "tiling.block_num_;" in code
    assert not re.findall(r"\bblock_(?:idx|num)\b", re.sub("//.*", "", code))


def test_each_strategy_gets_its_keys():
    found = folder_of("gather", [(5000, 512), (64,)], most=5).kernels.found
    assert {x.strategy.name: x.key for x in found} == {"gather.rows": 0, "gather.resident": 1}


def test_a_plugins_strategy_is_generated(cli, monkeypatch):
    (module,) = (ROOT / "examples" / "cumsum").glob("**/*cumsum/__init__.py")
    monkeypatch.syspath_prepend(module.parents[1])
    call = f"cumsum --shape 4,3000 --plugin {module.parent.name} --max-kernels 0"
    done = cli(f"generate {call} --out ops --json")
    assert (done.status, json.loads(done.out)["tiling_key"]) == (0, 0), done.err


def test_pooling_that_is_spelled_out_is_generated_for_any_size(monkeypatch):
    monkeypatch.setattr("tilecore.export.operator.planner.MOST_VARIANTS", 0)

    @tc.operator
    def pool(x):
        windows = np.lib.stride_tricks.sliding_window_view(x, (2, 2), (1, 2))
        return windows[:, ::2, ::2].max((-1, -2))

    engine = tc.Engine()
    assert engine.tile(pool, [(2, 20, 30)]).strategy == "window.pool"
    operator = folder_of(pool, [(2, 20, 30)], engine=engine)
    assert operator.kernel_for(engine, operator.cases[0].with_shapes(((5, 14, 100),)))[0]


def test_a_deep_matmul_does_not_split_k():
    shapes = [(16, 65536), (65536, 16)]
    assert tc.tile("matmul", shapes, "float16", "ascend910b").config["split_k"] > 1
    assert (
        "TPL_AIC_ONLY"
        in folder_of("matmul", shapes, "float16").files["op_kernel/matmul_tiling_key.h"]
    )


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        ("flash_attention", "the planner of attention.flash searches"),
        ("fft", "fails a strict audit"),
        ("add --dtype int64", "no instruction computes add in int64"),
        ("matmul --attr activation=gelu --dtype float16", "cube cores or on vector cores"),
    ],
)
def test_what_cannot_be_generated_is_refused_with_the_reason(cli, call, reason):
    done = cli(f"generate {call} --hw ascend910b --out ops")
    assert (done.status, reason in done.err) == (2, True), done.err
    assert not Path("ops").exists()


def test_arithmetic_on_a_float_attribute_is_left_to_the_host():
    floats = floats_of(lambda x, *, a=2.0, b=2.0: x * (1 - a) + b / a**2 + np.float32(b))
    assert floats.names == ("a", "b")
    assert floats.values({"a": 4.0, "b": 8.0}) == [-3.0, 0.5, 8.0]


def test_numpy_on_a_float_attribute_is_left_to_the_host():
    floats = floats_of(lambda x, *, a=2.0: x / np.sqrt(a) + abs(a) * np.log2(a))
    assert floats.values({"a": 16.0}) == [4.0, 64.0]
    widened = floats_of(lambda x, *, a=2.0, b=0.5: x / np.sqrt(a) > b, "float16")
    assert widened.values({"a": 16.0, "b": 0.1}) == [4.0, np.float32(0.1)]


@pytest.mark.parametrize("usual", [2.5, 1e-12, -1e9, -math.inf])
@pytest.mark.parametrize(
    ("dtype", "held"), [("float16", 0.0999755859375), ("bfloat16", 0.10009765625)]
)
def test_a_float_attribute_that_is_compared_is_rounded_to_the_dtype(usual, dtype, held):
    floats = floats_of(lambda x, *, a=usual: x > a, dtype)
    assert floats.values({"a": 0.1}) == [held]


def test_a_float_attribute_that_escapes_is_compiled_in():
    assert floats_of(lambda x, *, a=2.0, b=3.0: x * math.sqrt(a) + b).names == ("b",)


def test_a_value_that_the_function_tests_for_gets_its_own_kernel():
    scaled = tc.operator(lambda x, *, a=1.0: x + 1 if a == 1 else x * a, name="scaled")
    engine = tc.Engine()
    operator = folder_of(scaled, [(64,)], engine=engine)
    (case,) = operator.cases
    calls = (case.with_shapes(case.shapes, attrs=type(case.attrs)({"a": a})) for a in (1.0, 2, 3))
    assert [operator.kernel_for(engine, call)[0].key for call in calls] == [0, 1, 1]


def test_settings_that_leave_no_scratch_at_another_size_are_not_compiled_in(cli):
    small = "--shape 8,300 --dtype bfloat16 --hw ascend910b --max-kernels 0 --out ops"
    assert "alg_config of euclidean_norm is left out" in cli(f"generate euclidean_norm {small}").err
    result = cli(f"generate reduce_sum {small} --set p_pre=2 --set fill_cores=false")
    assert result.status == 2 and "would hold at every size" in result.err


@pytest.mark.parametrize(("given", "kind"), [("none", "OPTIONAL"), ("tanh", "REQUIRED")])
def test_an_attribute_has_no_default_that_the_host_refuses(given, kind):
    files = folder_of("gelu", [(64,)], "float32", attrs={"approximate": given}).files
    assert f'Attr("approximate").AttrType({kind})' in files["op_host/gelu_def.cpp"]


@pytest.mark.parametrize(
    ("function", "is_free"),
    [
        (lambda x: x - x.sum(-1, keepdims=True) / x.shape[-1], True),
        (lambda x: (x * x).sum() / x.size, True),
        (lambda x: x.sum(-1) / x.shape[0], False),
    ],
)
def test_a_sum_over_its_count_is_generated_for_any_size(function, is_free, monkeypatch):
    monkeypatch.setattr("tilecore.export.operator.planner.MOST_VARIANTS", 0)
    monkeypatch.setattr("tilecore.export.operator.kernels.Kernels.explore", lambda *_: None)
    engine, x = tc.Engine(), np.random.default_rng(0).random((9, 310), "float32")
    operator = folder_of(tc.operator(function, name="f"), [(8, 300)], "float32", engine=engine)
    kernel, tiling = operator.kernel_for(engine, operator.cases[0].with_shapes((x.shape,)))
    assert (kernel is not None) == is_free
    np.testing.assert_allclose(*tc.run(tiling, x), function(x), 1e-5, 1e-6)


def test_pooling_of_too_many_views_is_generated_as_a_pool(monkeypatch):
    monkeypatch.setattr("tilecore.export.operator.planner.MOST_VARIANTS", 0)
    operator = folder_of(tc.operator(max_pool_3x3_stride_2), [(2, 3, 10, 12)])
    assert [each.strategy.name for each in operator.kernels.found] == ["window.pool"]
