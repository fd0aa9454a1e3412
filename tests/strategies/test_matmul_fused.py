import attrs
import numpy as np
import pytest

import tilecore as tc
from tests.strategies.cube_support import assert_edits_fail
from tests.support import BIG_CHIPS, assert_right, edited
from tilecore.engine.tiling import origin_of
from tilecore.plugin import numpy_dtype


def grouped(x, w, bias):
    parts = np.split(x, [10, 11, 11])
    return np.concatenate([part @ w[e] + bias[e] for e, part in enumerate(parts)])


def by_groups(x, w, step):
    full = w.astype(x.dtype).reshape(step.shape[0], -1, w.shape[1]) * step[:, None]
    return x @ full.reshape(w.shape)


def split_heads(x, w, b):
    return (x @ w + b).reshape(*x.shape[:2], 3, -1).transpose(0, 2, 1, 3)


def merged_heads(x, w):
    return x.transpose(0, 2, 1, 3).reshape(x.shape[0], x.shape[2], -1) @ w


H, Q = "float16", "int8"
X, W = (37, 72), (72, 40)
CASES = {
    "slices": (lambda x, w, b: x[3:, 8:] @ w[8:, 5:30] + b[5:30], [X, W, (40,)], H),
    "steps": (lambda x, w, b: x[::2, ::2] @ w[1::2, ::3] + b[::3], [X, W, (40,)], H),
    "steps in ub": (lambda x, w, b: np.tanh(x[::-1, ::2]) @ w[:36] * b[::-1], [X, W, (40,)], H),
    "one of a stack": (lambda x, w: np.tanh(x @ w[1].T), [X, (3, 40, 72)], H),
    "a vector": (lambda x, w: x[:, 2] @ w[:37], [X, W], H),
    "one row of each": (lambda x, w: x[:, -1:] @ w[:, 1:], [(5, 3, 72), (5, 73, 40)], H),
    "empty": (lambda x, w: x[:, 72:] @ w[72:], [X, W], H),
    "split heads": (split_heads, [(2, 19, 72), (72, 48), (48,)], H),
    "merged heads": (merged_heads, [(2, 3, 19, 24), W], H),
    "stored transposed": (lambda x, w, b: (x @ w + b).T, [X, W, (40,)], H),
    "stored in slices": (lambda x, v, w: np.concatenate([x @ v, x @ w], 1), [X, (72, 9), W], H),
    "split results": (lambda x, w: tuple(np.split(x @ w, [8, 24], 1)), [X, W], H),
    "groups": (grouped, [X, (4, *W), (4, 40)], H),
    "groups of int8": (grouped, [X, (4, *W), (4, 40)], [H, Q, H]),
    "int8 weights": (lambda x, w, s: (x @ w.astype(x.dtype)) * s, [X, W, (40,)], [H, Q, H]),
    "int8 weights, transposed": (lambda x, w: x @ w.astype(x.dtype).T, [X, W[::-1]], [H, Q]),
    "int8 rows": (lambda w, x: w.astype(x.dtype) @ x, [X, (72,)], [Q, H]),
    "scaled weights": (lambda x, w, s, z: x @ ((w + z) * s), [X, W, (40,), ()], [H, Q, H, H]),
    "scales by groups": (by_groups, [(37, 80), (80, 40), (5, 40)], [H, Q, H]),
    "both computed": (lambda x, w: np.tanh(x) @ (w * 2).T + x[:, :40], [X, W[::-1]], H),
}


def tile(name, hw="ascend910b", **config):
    function, shapes, dtype = CASES[name]
    return tc.tile(tc.operator(function), shapes, dtype, hw, None, config)


@pytest.mark.parametrize("hw", BIG_CHIPS)
@pytest.mark.parametrize("name", CASES)
def test_it_is_one_kernel_on_the_cube(name, hw):
    tiling = tile(name, hw)
    assert tiling.strategy == "matmul.fused"
    assert_right(tiling)


@pytest.mark.parametrize("name", ["steps", "merged heads", "scales by groups", "scaled weights"])
@pytest.mark.parametrize("config", [{"split_k": 2}, {"bk": 16}])
def test_small_blocks_cut_across_groups_and_pieces(name, config):
    hw = tc.hardware("ascend910b", ub_bytes=8192, cube_cores=2, vector_cores=4)
    assert_right(tile(name, hw, **{"bm": 16, "bn": 32, "bk": 48} | config))


def test_a_computed_operand_may_stay_in_l1():
    assert_right(tile("scaled weights", bm=16, resident="b", max_cores=1))


@pytest.mark.parametrize("name", ["slices", "merged heads", "groups", "both computed"])
def test_the_vector_cores_serve_what_the_cube_cannot(name):
    function, shapes, _ = CASES[name]
    tiling = tc.tile(tc.operator(function), shapes, "float32", "ascend910a")
    assert tiling.strategy == "matmul.fused_vector"
    assert_right(tiling)


@pytest.mark.parametrize(
    ("function", "shapes", "hw"),
    [
        (lambda x, w, z: x @ w + z, [(9, 72), W, (5, 9, 40)], "ascend910b"),
        (lambda x, w, z: (x @ w)[:, None] * z, [(3, 72), W, (3, 50, 40)], "ascend950"),
        (lambda x, w, z: x @ w - z, [X, (72, 1), (37, 50)], "ascend310p3"),
    ],
)
def test_with_k_split_a_product_that_is_broadcast_is_made_once(function, shapes, hw):
    tiling = tc.tile(tc.operator(function), shapes, H, hw, None, {"split_k": 2})
    assert tiling.workspace_bytes == 2 * 4 * shapes[0][0] * shapes[1][1]
    assert_right(tiling)


def test_the_planner_splits_k_for_that():
    shapes = [(8, 4096), (4096, 1024), (8, 4096, 1024)]
    tiling = tc.tile(tc.operator(lambda t, w, x: x + (t @ w)[:, None]), shapes, H)
    assert tiling.data.splitK > 1 and tiling.workspace_bytes < 2**20


def test_a_transposed_result_is_stored_by_rows():
    r = tile("stored transposed").data
    assert (r.transA, r.transB) == (1, 1)
    assert list(r.strides[-1][6:8]) == [37, 1]


def test_a_wrong_record_field_fails_the_audit():
    tiling = tc.tile("matmul", [X, W], [H, Q], "ascend910b", None, {"bm": 16, "bn": 32})
    assert tiling.strategy == "matmul.fused"
    assert_edits_fail(tiling, {"swizzle", "iterateOrder", "dbL0C", "resident", "transA", "transB"})
    offsets = [offset + 1 for offset in tiling.data.offsets]
    assert not tc.audit(edited(tiling, offsets=offsets)).ok


def test_a_group_of_products_takes_no_split():
    with pytest.raises(tc.TilecoreError, match="nearest valid setting is split_k = 1"):
        function, shapes, _ = CASES["groups"]
        tc.tile(tc.operator(function), shapes, H, config={"split_k": 2}, strategy="matmul.fused")


def block_scaled(a, b, sa, sb):
    a, b, sa, sb = (x.astype(np.float32) for x in (a, b, sa, sb))
    return (a * np.repeat(sa, 32, 1)) @ (b * np.repeat(sb, 32, 0))


FP4, SCALE = "float4_e2m1fn", "float8_e8m0fnu"


@pytest.mark.parametrize(
    ("function", "shapes", "dtypes", "hw", "on_cube"),
    [
        (by_groups, [(5, 128), (128, 48), (2, 48)], [H, "int4", H], "ascend910b", H),
        (lambda a, b: a.astype("int32") @ b.astype("int32"), [X, W], "int4", "ascend950", Q),
        (
            block_scaled,
            [(19, 96), (96, 48), (19, 3), (3, 48)],
            [FP4, FP4, SCALE, SCALE],
            "ascend950",
            "bfloat16",
        ),
    ],
)
def test_four_bits_are_widened_on_the_way(function, shapes, dtypes, hw, on_cube):
    tiling = tc.tile(tc.operator(function), shapes, dtypes, hw)
    assert (tiling.strategy, origin_of(tiling).match.facts.rules.operand) == (
        "matmul.fused",
        on_cube,
    )
    assert_right(tiling)


@pytest.mark.parametrize("narrow", ["int4", FP4, SCALE])
def test_casts_to_and_from_the_narrowest_dtypes(narrow):
    dtype = numpy_dtype(narrow)
    there = tc.tile(tc.operator(lambda x: (abs(x) * 3 + 0.25).astype(dtype)), [(5, 70)])
    back = tc.tile(tc.operator(lambda x: x.astype("float16") * 2), [(5, 70)], narrow)
    assert_right(there)
    assert_right(back)
    (codes,) = tc.run(there, np.full((5, 70), 1.25, np.float32))
    assert codes.dtype == dtype and (tc.run(back, codes)[0] == 8).all()


def test_int4_has_no_arithmetic():
    with pytest.raises(tc.TilecoreError, match="add is not defined for int4: cast it first"):
        tc.tile(tc.operator(lambda x: x + x), [(8,)], "int4")


@pytest.mark.parametrize(
    ("name", "hw", "resident"),
    [
        ("both computed", "ascend910b", "b"),
        ("scaled weights", "ascend950", "none"),
        ("scales by groups", "ascend910b", "none"),
        ("groups of int8", "ascend910b", "none"),
    ],
)
def test_prologues_may_fill_workspace_first(name, hw, resident):
    tiling = tile(name, hw, bm=16, bn=32, resident=resident)
    data = attrs.evolve(tiling.data, computeFirst=1)
    assert_right(attrs.evolve(tiling, data=data, schedule_mode=1, workspace_bytes=2**20))


def test_they_do_where_many_tiles_would_repeat_them():
    function, _, dtypes = CASES["int8 weights"]
    few, many = (
        tc.tile(tc.operator(function), [(m, 4096), (4096, 4096), (4096,)], dtypes, "ascend910b")
        for m in (16, 4096)
    )
    assert (few.data.computeFirst, many.data.computeFirst) == (0, 1)
    assert tc.audit(many).ok
