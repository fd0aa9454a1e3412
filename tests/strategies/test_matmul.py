import json

import numpy as np
import pytest

import tilecore as tc
from tests.strategies.cube_support import ALL_CHIPS, assert_edits_fail
from tests.support import BIG_CHIPS, CHIPS, ROOT, assert_right, edited, rules, tile_case, vectors

A2_BLOCKS = {"bm": 128, "bn": 256, "bk": 256, "bk0": 64}


def matmul(*inputs, dtype="float16", hw="ascend910b", attrs=None, **config):
    return tc.tile("matmul", inputs, dtype, hw, attrs, config)


def work_items(tiling):
    r = tiling.data
    return r.BatchNum * -(-r.M // r.baseM) * -(-r.N // r.baseN) * r.splitK


def test_the_vendors_configs_are_accepted_as_they_stand():
    lines = (ROOT / "benchmarks" / "data" / "tilings.jsonl").read_text().splitlines()
    measured = [case for case in map(json.loads, lines) if case["op"] == "matmul"]
    for number, case in enumerate(measured + vectors("matmul_vendor")):
        tiling = tile_case(case)
        r = tiling.data
        assert [r.baseM, r.baseN, r.l1K, r.baseK, r.splitK] == list(case["config"].values())
        assert number % 10 or tc.audit(tiling).ok, case


def test_the_default_is_estimated_faster_than_the_vendors_choice():
    ratios = [
        tc.estimate(tile_case(case)).time_us / tc.estimate(tile_case(case | {"config": {}})).time_us
        for case in vectors("matmul_vendor")[::18]
    ]
    assert min(ratios) > 0.9
    assert np.prod(ratios) > 1


@pytest.mark.parametrize(
    ("a", "b", "hw", "rival"),
    [
        ((48, 4096), (4096, 11008), "ascend910b4", {"bm": 48, "bn": 128}),
        ((1024, 2368), (2368, 3584), "ascend910b2", {"bm": 128, "bn": 256}),
    ],
)
def test_aligned_widths_on_both_sides_of_the_even_one_are_considered(a, b, hw, rival):
    default, other = (tc.estimate(matmul(a, b, hw=hw, **config)) for config in ({}, rival))
    assert default.time_us <= 1.05 * other.time_us


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_problem_that_fits_one_wave_takes_one(dtype):
    tiling = matmul((1024, 6144), (6144, 576), dtype=dtype, hw="ascend910b3")
    assert work_items(tiling) == tiling.block_dim == 20


@pytest.mark.parametrize("hw", ALL_CHIPS)
def test_a_thin_problem_uses_half_of_the_cores(hw):
    assert 2 * matmul((1, 16384), (16384, 256), hw=hw).block_dim >= tc.hardware(hw).cube_cores


@pytest.mark.parametrize("hw", ["ascend950pr_9589", "ascend910a"])
def test_blocks_shrink_until_all_cores_have_work(hw):
    tiling = matmul((2, 64, 128), (2, 128, 2048), hw=hw)
    assert work_items(tiling) >= tiling.block_dim == 32


def test_split_k_launches_for_a_barrier_and_sums_in_float32():
    a, b = np.ones((1, 4096), "float16"), np.ones((4096, 16), "float16")
    tiling = tc.tile("matmul", [a, b, (16,)], "float16", "ascend910b", config={"split_k": 30})
    assert (tiling.schedule_mode, tiling.block_dim, tiling.workspace_bytes) == (1, 24, 30 * 16 * 4)
    assert (tc.run(tiling, a, b, np.full(16, 4, "float16"))[0] == 4100).all()
    assert "launch" in rules(tc.audit(edited(tiling, schedule_mode=0)))
    assert "workspace" in rules(tc.audit(edited(tiling, workspace_bytes=64)))


def test_a_small_operand_stays_in_l1():
    tiling = matmul((65536, 256), (256, 128))
    assert tiling.config["resident"] == "b"
    assert [(b.bytes, b.count) for b in tiling.buffers if b.name == "b"] == [(256 * 128 * 2, 1)]


def test_a_shared_b_folds_the_batch_into_the_rows():
    r = matmul((3, 5, 7, 64), (64, 32), (32,)).data
    assert (r.BatchNum, r.M, r.isBias) == (1, 105, 1)


@pytest.mark.parametrize("hw", CHIPS)
@pytest.mark.parametrize(
    "inputs",
    [
        [(5, 0), (0, 7), (7,)],
        [(0, 4), (4, 7)],
        [(0, 3, 4), (4, 7)],
        [(40,), (40,)],
        [(2, 1, 9, 33), (3, 33, 1), (1,)],
        [(1, 20), (20, 1), (2, 5, 7)],
    ],
)
def test_degenerate_shapes(hw, inputs):
    assert_right(matmul(*inputs, hw=hw))


@pytest.mark.parametrize("hw", CHIPS)
def test_the_operators_mean_what_they_say(hw):
    rng = np.random.default_rng(0)
    a, b = rng.integers(-128, 128, (33, 70), "int8"), rng.integers(-128, 128, (70, 50), "int8")
    exact, scale = a.astype(np.int64) @ b, rng.random((33, 1), np.float32)

    def run(op, *inputs, **attrs):
        return tc.run(tc.tile(op, inputs, hw=hw, attrs=attrs), *inputs)[0]

    bias = np.arange(50, dtype="int32") << 20
    found = run("matmul", a, b, bias, activation="relu")
    np.testing.assert_array_equal(found, np.maximum(exact + bias, 0).astype("int32"), strict=True)
    found = run("quant_matmul", a, b, scale, out_dtype="float32")
    np.testing.assert_allclose(found, exact * scale, 1e-6)
    x, y = a.T.astype("float32"), b.astype("float32")
    found = run("gemm", x, y, scale, alpha=2, beta=-3, transpose_a=True)
    np.testing.assert_allclose(found, 2 * exact - 3 * scale, 1e-5)


@pytest.mark.parametrize("hw", CHIPS)
@pytest.mark.parametrize("split_k", [1, 3])
def test_a_users_own_epilogue_is_fused(hw, split_k):
    @tc.operator
    def gated(x, w, bias, gate, floor):
        y = x.astype("float32") @ w.T.astype("float32") + bias
        return np.where(gate > 0, np.tanh(y), floor), y > 1

    inputs = [(2, 21, 100), (45, 100), (45,), (21, 1), ()]
    tiling = tc.tile(gated, inputs, "float16", hw, config={"split_k": split_k})
    assert tiling.strategy == "matmul.cube"
    assert_right(tiling)


@pytest.mark.parametrize(
    ("dtype", "hw"),
    [
        ("float32", "ascend910a"),
        ("int32", "ascend950"),
        (["float16", "float32"], "ascend910b"),
        ("float16", {"base": "ascend950", "cube_cores": 0}),
    ],
)
def test_the_vector_cores_serve_what_the_cube_cannot(dtype, hw):
    tiling = matmul((37, 90), (90, 41), dtype=dtype, hw=hw)
    assert tiling.strategy == "matmul.vector"
    assert {buffer.memory for buffer in tiling.buffers} == {"ub"}
    assert_right(tiling)


@pytest.mark.parametrize("changes", [{"cube": {"float16": [32, 32, 32]}}, {"l1_bytes": 2**18}])
def test_the_profile_decides_the_blocks(changes):
    usual, other = (
        matmul((1008, 4096), (4096, 1008), hw=tc.hardware("ascend910b3", **each))
        for each in ({}, changes)
    )
    assert other.data != usual.data
    assert tc.audit(other).ok


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bm": 100}, "bm = 100 is not a multiple of 16; the nearest valid setting is bm = 96"),
        ({"bn": 48, "dtype": "int8"}, "not a multiple of 32; .* is bn = 64"),
        ({"bm": 256, "bn": 256}, "l0c needs 262144 bytes .* has 131072; .* bm = 128, or bn = 128"),
        (A2_BLOCKS | {"bk0": 128}, "l0b needs 131072 bytes .* bn = 128, or bk0 = 64"),
        (A2_BLOCKS | {"bk": 512}, "l1 needs 786432 bytes .* but has 524288; .* bk = 336"),
        ({"bm": 4096, "bn": 4096}, "the nearest valid setting is bm = 128 and bn = 256"),
        ({"bk": 32, "bk0": 64}, "bk0 = 64 exceeds bk = 32"),
        ({"resident": "b"}, "1 of 2097152 bytes; the nearest valid setting is resident = none"),
    ],
)
def test_a_bad_pin_is_refused_with_the_nearest_valid_value(options, message):
    with pytest.raises(tc.TilecoreError, match=message):
        matmul((1024, 1024), (1024, 1024), **options)


def test_the_bias_table_limits_bn():
    with pytest.raises(tc.TilecoreError, match=r"the bias table needs 2048 bytes .* bn = 256"):
        matmul((16, 64), (64, 512), (512,), bn=512)


def test_double_buffering_is_dropped_only_if_nothing_fits_and_it_is_not_pinned():
    hw = tc.hardware("ascend910b", l0a_bytes=512)
    tiling = matmul((30, 40), (40, 50), hw=hw)
    assert tiling.config["use_double_buffer"] is False
    assert_right(tiling)
    with pytest.raises(tc.TilecoreError, match=r"l0a needs 1024 .* use_double_buffer = false"):
        matmul((30, 40), (40, 50), hw=hw, use_double_buffer=True)


def test_one_buffer_makes_room_for_larger_blocks():
    assert_right(matmul((40, 300), (300, 40), use_double_buffer=False, **A2_BLOCKS | {"bk0": 128}))


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "message"),
    [
        ("matmul", [(4, 5), (6, 7)], {}, "the inner sizes are 5 and 6"),
        ("matmul", [(), (6, 7)], {}, "takes no scalar"),
        ("matmul", [(2, 4, 5), (3, 5, 7)], {}, "do not broadcast"),
        ("matmul", [(4, 5), (5, 7)], {"activation": "tanh"}, "one of none, relu, gelu"),
        ("gemm", [(1, 5), (5, 7), (4, 7)], {}, r"c of \[4, 7\] does not broadcast to .* \[1, 7\]"),
        ("quant_matmul", [(4, 5), (5, 7), ()], {"out_dtype": "int8"}, "out_dtype must be"),
    ],
)
def test_bad_input_is_named(op, inputs, attrs, message):
    with pytest.raises(tc.TilecoreError, match=message):
        tc.tile(op, inputs, attrs=attrs)


def test_np_dot_is_a_product_of_matrices_or_vectors():
    dot = tc.operator(lambda a, b: np.dot(a, b))
    assert_right(tc.tile(dot, [(9, 40), (40,)]))
    stacks = tc.tile(dot, [(2, 9, 40), (2, 40, 9)])
    assert stacks.outputs == ((2, 9, 2, 9),)
    assert tc.check(stacks).ok


def test_a_wrong_record_field_fails_the_audit():
    inputs = [(2, 40, 300), (2, 300, 50), (50,)]
    tiling = matmul(*inputs, bm=16, bn=32, split_k=2)
    assert_edits_fail(tiling, free={"swizzle", "iterateOrder", "dbL0C", "resident", "ubM", "ubN"})
    wrong = tiling.to_dict()["data"]["inputDims"]
    wrong[1][0] = 1
    assert "coverage" in rules(tc.audit(edited(tiling, inputDims=wrong)))


def test_tune_keeps_pins_and_never_loses():
    call = ("matmul", [(512, 7168), (7168, 256)], "float16", "ascend910b", None, {"bm": 64})
    tuned = tc.tune(*call)
    assert tuned.data.baseM == 64
    assert tc.estimate(tuned).time_us <= tc.estimate(tc.tile(*call)).time_us


@pytest.mark.parametrize("hw", ["ascend310b", "ascend910b", "ascend950"])
@pytest.mark.parametrize("inner", [1, 37])
def test_an_epilogue_may_be_wider_than_a_product_on_the_vector_cores(hw, inner):
    widening = tc.operator(lambda a, b, c: a.T @ b + c)
    tiling = tc.tile(widening, [(inner, 1), (inner, 1), (50, 70)], "int32", hw)
    assert tiling.strategy == "matmul.vector"
    assert_right(tiling)


@pytest.mark.parametrize("hw", BIG_CHIPS)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize("inner", [0, 72])
def test_a_bias_and_a_relu_need_no_vector_core(hw, dtype, inner):
    tiling = matmul(
        (37, inner), (inner, 40), (40,), dtype=dtype, hw=hw, attrs={"activation": "relu"}
    )
    assert (tiling.data.ubM, tiling.workspace_bytes) == (0, 0)
    assert tiling.data.isBias == (2 if (hw, dtype) == ("ascend910b", "bfloat16") else 1)
    assert tc.check(tiling, strict=True).faults == ()


def test_a_record_may_leave_the_relu_to_the_vector_cores():
    tiling = matmul((37, 72), (72, 40), hw="ascend950", attrs={"activation": "relu"})
    assert_right(edited(tiling, ubM=8, ubN=48))


def test_only_pins_take_the_reserved_end_of_l1():
    inputs = (64, 4096), (4096, 64)
    pinned = matmul(*inputs, bm=64, bn=64, bk=1024, resident="none")
    assert rules(tc.audit(pinned, strict=True)) == {"instruction"}
    assert tc.audit(matmul((64, 65536), (65536, 64), bm=64, bn=64, split_k=1), strict=True).ok


def test_a_shallow_product_keeps_two_tiles_in_l0c():
    tiling = tc.tile("matmul", [(4096, 128)] * 2, "float16", attrs={"transpose_b": True})
    assert tiling.data.dbL0C == 2
