"""`elementwise` and `broadcast.single_split`."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import tilecore as tc
from tests.support import CHIPS, assert_right, edited
from tilecore.engine.default import default_engine

OPERATORS = [
    operator
    for operator in default_engine()._registry.operators.values()
    if operator.function.__module__.endswith((".elementwise", ".activations"))
]
SETTINGS = st.one_of(
    st.just({}),
    st.fixed_dictionaries(
        {}, optional={"tiled_cnt": st.integers(1, 300), "n_buffer_num": st.integers(1, 2)}
    ),
    st.fixed_dictionaries(
        {"merge_axes": st.booleans(), "fill_cores": st.booleans()},
        optional={
            "compute": st.sampled_from(["native", "float32"]),
            "max_cores": st.integers(1, 9),
        },
    ),
)


@st.composite
def calls(draw):
    operator = draw(st.sampled_from(OPERATORS))
    full = draw(st.lists(st.sampled_from([0, 1, 1, 2, 2, 3, 3, 5, 8, 17, 33, 257]), max_size=8))
    assume(np.prod(full) < 30000)
    kept = st.lists(st.booleans(), min_size=len(full), max_size=len(full))
    broadcast = kept.map(lambda keep: [size if flag else 1 for size, flag in zip(full, keep)])
    shape = st.one_of(st.just(full), broadcast, st.integers(0, 8).map(lambda cut: full[cut:]))
    hw = tc.hardware(draw(st.sampled_from(CHIPS)), ub_bytes=draw(st.sampled_from([4096, 196608])))
    dtypes = [each for each in operator.dtypes or ("int8", "float16") if each in hw.dtypes]
    return {
        "op": operator,
        "inputs": [draw(shape) for _ in operator.inputs],
        "dtype": draw(st.sampled_from(dtypes)),
        "hw": hw,
        "attrs": {"shape": full} if "shape" in operator.defaults else operator.example_attrs,
        "config": draw(SETTINGS),
    }


@settings(max_examples=250)
@given(calls())
def test_whatever_tile_returns_is_right(call):
    try:
        tiling = tc.tile(**call)
    except tc.TilecoreError as refusal:
        assert refusal.kind in ("no_tiling", "config")
        assert call["config"] or call["op"].alg_config
        return
    assert_right(tiling)
    assert tc.tile(**call | {"strategy": tiling.strategy, "config": tiling.config}) == tiling


@pytest.mark.parametrize("operator", OPERATORS, ids=lambda operator: operator.name)
def test_every_operator_in_every_dtype(operator):
    attrs = {"shape": (3, 70)} if "shape" in operator.defaults else operator.example_attrs
    for dtype in operator.dtypes or ("bool", "int64", "bfloat16"):
        assert_right(tc.tile(operator, [(3, 70)] * len(operator.inputs), dtype, attrs=attrs))


@pytest.mark.parametrize(
    ("op", "inputs", "expected"),
    [
        ("div", [[7, -7, 7], [2, 2, -2]], [3, -3, -3]),
        ("maximum", [[1.0, np.nan], [2.0, 0.0]], [2, np.nan]),
        ("gelu", [[-1.0, 0.0, 2.0]], [-0.15865525, 0, 1.95449974]),
        ("sigmoid", [[-200.0, 0.0, 200.0]], [0, 0.5, 1]),
        ("mish", [[-1.0, 1.0, 200.0]], [-0.30340146, 0.86509839, 200]),
        ("swiglu", [[1.0], [3.0]], [2.19317574]),
        ("tanh_grad", [[2.0], [0.5]], [1.5]),
    ],
)
def test_known_values(op, inputs, expected):
    arrays = [np.array(each, "int32" if op == "div" else "float32") for each in inputs]
    (result,) = tc.run(tc.tile(op, arrays), *arrays)
    np.testing.assert_allclose(result, expected, rtol=1e-6, atol=1e-30)


def test_run_leaves_its_inputs_alone_and_takes_any_memory_order():
    a, b = np.arange(12, dtype="float32").reshape(3, 4).T, np.ones(3, "float32")
    a.flags.writeable = b.flags.writeable = False
    assert np.array_equal(tc.run(tc.tile("add", [a, b]), a, b)[0], a + b)


@pytest.mark.parametrize("shapes", [[(100003,)] * 2, [(37, 11, 300), (11, 1)]])
@pytest.mark.parametrize("step", [-1, 1])
def test_any_wrong_count_in_a_record_is_found(shapes, step):
    tiling = tc.tile("add", shapes, hw={"base": "ascend950", "ub_bytes": 16384})
    free = ("n_buffer_num", "per_buf_bytes")  # fewer copies, or smaller buffers, may still serve
    data = tiling.to_dict()["data"]
    for field in (name for name, value in data.items() if type(value) is int and name not in free):
        wrong = edited(tiling, **{field: data[field] + step})
        if (field, step) != ("rank", 1):  # the next axis has size 1
            assert not tc.audit(wrong).ok and not tc.check(wrong).ok, field
    assert not tc.audit(edited(tiling, block_dim=tiling.block_dim - 1)).ok


@pytest.mark.parametrize("field", ["input_strides", "output_strides"])
@pytest.mark.parametrize("step", [-1, 1])
def test_a_wrong_stride_is_found_without_data(field, step):
    tiling = tc.tile("add", [(37, 11, 300), (11, 1)])
    strides = tiling.to_dict()["data"][field]
    strides[-1][1] += step
    assert not tc.audit(edited(tiling, **{field: strides})).ok


def test_the_final_buffers_fit():
    hw = tc.hardware("ascend950", vector_cores=8, ub_bytes=245760)
    tiling = tc.tile("mul", [(1, 2048, 7, 7), (2048, 1, 1)], hw=hw)
    assert sum(each.bytes * each.count for each in tiling.buffers) <= 245760
    assert_right(tiling)


def test_widened_copies_appear_in_the_budget():
    tiling = tc.tile("sinh", [(1, 1, 64, 64)], "float16")
    assert 4 * tiling.data.tiled_cnt in {each.bytes for each in tiling.buffers}


def test_a_tile_that_forgets_double_buffering_is_refused_with_the_largest_that_fits():
    with pytest.raises(tc.TilecoreError, match=r"buffers 2 x .*largest tile that fits is 12256"):
        tc.tile("exp", [(10**6,)], hw="ascend910b3", config={"tiled_cnt": 24000})
    assert_right(tc.tile("exp", [(10**6,)], hw="ascend910b3", config={"block_size": 12256}))


def test_an_exact_multiple_has_no_tail():
    data = tc.tile("relu", [(1024,)], config={"tiled_cnt": 256, "max_cores": 1}).data
    assert (data.num_per_block, data.tail_elem_cnt) == (4, 0)


@pytest.mark.parametrize("shapes", [[(0,), (0,)], [(0, 4), ()]])
def test_an_empty_tensor_takes_one_idle_core(shapes):
    tiling = tc.tile("add", shapes)
    (result,) = tc.run(tiling, *(np.ones(shape, "float32") for shape in shapes))
    assert (tiling.block_dim, result.shape) == (1, shapes[0])


def test_offsets_past_2_to_the_31_are_noted():
    report = tc.audit(tc.tile("add", [(13108, 257, 658)] * 2))
    assert report.ok and "64 bits" in " ".join(report.notes)


def test_a_count_past_2_to_the_32_goes_to_another_strategy():
    tiling = tc.tile("add", [(2**32 + 5,)] * 2)
    assert tiling.strategy == "broadcast.single_split" and tc.audit(tiling).ok
    with pytest.raises(tc.TilecoreError, match="audit") as refusal:
        tc.check(tiling)
    assert refusal.value.kind == "limit"


def test_the_defaults_improve_on_the_vendors_rule():
    vendors = {"merge_axes": False, "fill_cores": False}
    assert tc.tile("add", [(1000, 100), (100,)], config=vendors).block_dim <= 4
    assert tc.tile("add", [(1000, 100), (100,)]).block_dim > 20
    assert_right(tc.tile("add", [(2,) * 9, (2,)]))
    with pytest.raises(tc.TilecoreError, match="9 axes"):
        tc.tile("add", [(2,) * 9, (2,)], config=vendors)
