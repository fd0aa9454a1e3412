"""What the reductions compute: the built-in operators, and users' own graphs."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tilecore as tc
from tests.support import CHIPS, assert_right

FOLDS = ["reduce_sum", "reduce_mean", "reduce_max", "reduce_min", "reduce_prod", "reduce_any"]
FOLDS += ["reduce_all", "relu_with_reduce_sum", "sum_and_square_sum"]
DTYPES = ["float32", "float16", "int32", "int8", "uint16", "int64"]
TINY = tc.hardware("ascend950", ub_bytes=2048, vector_cores=6)

chips = st.builds(
    tc.hardware,
    st.sampled_from(CHIPS),
    ub_bytes=st.sampled_from([6000, 9000, 20480, 2**17]),
    vector_cores=st.sampled_from([1, 3, 8, 40]),
    block_bytes=st.sampled_from([32, 32, 8, 64]),
    cache_line_bytes=st.sampled_from([256, 64, 512]),
)
shapes = st.lists(
    st.one_of(st.integers(1, 5), st.integers(0, 40), st.integers(1, 2000)), max_size=5
).filter(lambda shape: math.prod(size or 1 for size in shape) <= 6000)


def subsets(count):
    return st.lists(st.booleans(), min_size=count, max_size=count)


def result(op, x, hw=TINY, **attrs):
    return tc.run(tc.tile(op, [x], hw=hw, attrs=attrs), x)[0]


@given(st.sampled_from(FOLDS), shapes, st.sampled_from(DTYPES), chips, st.booleans(), st.data())
def test_every_fold_on_any_axes(op, shape, dtype, hw, keepdims, data):
    axes = [axis for axis, chosen in enumerate(data.draw(subsets(len(shape)))) if chosen]
    config = {"fill_cores": hw.ub_bytes < 2**17 or data.draw(st.booleans())}
    assert_right(tc.tile(op, [shape], dtype, hw, {"axes": axes, "keepdims": keepdims}, config))


@given(st.sampled_from(["argmax", "argmin"]), shapes.filter(all), chips, st.data())
def test_positions_are_numpys_among_ties_and_nans(op, shape, hw, data):
    axis = data.draw(st.sampled_from([None, *range(len(shape))]))
    dtype = data.draw(st.sampled_from([*DTYPES, "bool"]))
    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    values = [-np.inf, np.inf, np.nan, 0, -0.0, 1] if "float" in dtype else [0, 1, 2]
    x = np.asarray(rng.choice(values, shape, p=rng.dirichlet([0.1] * len(values))), dtype)
    np.testing.assert_array_equal(result(op, x, hw, axis=axis), getattr(np, op)(x, axis))


@tc.operator
def weighted(x, w, scale, *, axes=None, keepdims=False):
    return (x * w).sum(axes, keepdims=keepdims) / (np.abs(scale) + 1)


@tc.operator
def variance(x, w, scale, *, axes=None, keepdims=False):
    y = x + w
    mean = y.mean(axes, keepdims=keepdims)
    return (y * y).mean(axes, keepdims=keepdims) - mean * mean, mean * scale


@tc.operator
def summary(x, w, scale, *, axes=None, keepdims=False):
    count = (x > w).sum(axes, keepdims=keepdims)
    peak = np.abs(x - w).max(axes, keepdims=not keepdims)
    return count, peak, np.where((x + w > 3).any(axes, keepdims=keepdims), scale, count)


@tc.operator
def nearest(x, w, scale, *, axes=None, keepdims=False):
    distance, axis = np.abs(x - w), axes[0] if len(axes) == 1 else None
    return distance.min(axis, keepdims=keepdims), distance.argmin(axis, keepdims=keepdims) + scale


@given(st.sampled_from([weighted, variance, summary, nearest]), shapes, chips, st.data())
def test_users_graphs_fuse_with_inputs_that_broadcast_on_either_side(op, shape, hw, data):
    rank, keepdims = len(shape), data.draw(st.booleans())
    folded = data.draw(subsets(rank))
    if op is nearest:
        shape = [size or 1 for size in shape]
        folded = folded if sum(folded) == 1 else [True] * rank

    def part(sizes):
        return [size if keep else 1 for size, keep in zip(sizes, data.draw(subsets(len(sizes))))]

    w = part(shape)
    x = [max(pair) if all(pair) else 0 for pair in zip(part(shape), shape)]
    x = [data.draw(st.sampled_from([1, size])) if own == size else size for own, size in zip(w, x)]
    results = [1 if fold else size for size, fold in zip(shape, folded) if keepdims or not fold]
    attrs = {"axes": [axis for axis in range(rank) if folded[axis]], "keepdims": keepdims}
    dtype = data.draw(
        st.sampled_from(["float32", "float16", "int32", ["float16", "int8", "float32"]])
    )
    assert_right(tc.tile(op, [x, w, part(results)], dtype, hw, attrs, strategy="reduction"))


@pytest.mark.parametrize("hw", ["ascend950", "ascend910"])
@pytest.mark.parametrize("op", [weighted, variance, summary])
@pytest.mark.parametrize(("x", "axis"), [((2, 3, 9000), 2), ((3000, 3, 5), 0)])
def test_groups_finish_with_inputs_that_broadcast(hw, op, x, axis):
    chip = tc.hardware(hw, ub_bytes=65536, vector_cores=16)
    scale = (3,) if axis else (3, 1)
    tiling = tc.tile(op, [x, x[-1:], scale], "float16", chip, {"axes": [axis]})
    assert tiling.strategy == "reduction.group"
    assert_right(tiling)


def test_folds_of_different_ranks_line_up_from_the_right():
    average = tc.operator(lambda x, w: (x * w).sum(-1) / np.abs(w).sum(-1))
    assert_right(tc.tile(average, [(30, 700), (700,)], hw=TINY, strategy="reduction"))
    with pytest.raises(tc.TilecoreError, match="take 1 and 700 values"):
        tc.tile(average, [(30, 700), (30, 1)], strategy="reduction")


def test_a_broadcast_counts_each_repeat():
    repeated = tc.operator(lambda x: np.broadcast_to(x, (5, 70)).sum(0))
    x = np.arange(70, dtype=np.int32)
    np.testing.assert_array_equal(result(repeated, x), 5 * x)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: x - x.max(1, keepdims=True), "an output has 12 elements"),
        (lambda x: (x - x.max(1, keepdims=True)).sum(1), "needs the result of another reduction"),
        (lambda x: (x.sum(0), x.sum(1)), "must share their axes"),
        (lambda x: (x.sum(0), x + 1), "out1 depends on no reduction"),
        (lambda x: x.sum(1) + x.max(1, keepdims=True), "agree on keepdims"),
    ],
)
def test_other_graphs_are_declined_with_the_reason(function, reason):
    with pytest.raises(tc.TilecoreError, match=reason):
        tc.tile(tc.operator(function), [(3, 4)], strategy="reduction")


def test_float16_is_summed_in_float32_and_rounded_once():
    assert result("reduce_sum", np.ones(4096, np.float16), "ascend950") == 4096
    x = np.random.default_rng(0).uniform(0, 0.1, 10**6).astype(np.float16)
    assert result("reduce_sum", x, "ascend950") == np.float16(x.sum(dtype=np.float64))


@pytest.mark.parametrize("op", ["reduce_sum", "argmax"])
def test_results_are_the_same_bits_in_any_core_order(op):
    x = np.random.default_rng(0).standard_normal(200001, np.float32)
    tiling = tc.tile(op, [x])
    assert tiling.data.r_group_cnt > 1
    backwards = tc.run(tiling, x, core_order=range(tiling.block_dim - 1, -1, -1))
    assert backwards[0].tobytes() == tc.run(tiling, x)[0].tobytes()


def test_integers_never_pass_through_float32():
    x = np.full((2, 3001), 2**24 + 1, np.int32)
    assert result("reduce_max", x) == result("reduce_mean", x) == 2**24 + 1
    assert result("reduce_sum", x.astype(np.int64) << 20) == 6002 * (2**24 + 1) << 20
    assert result("reduce_mean", np.array([-7, 0], np.int8)) == -3
    x[1] = -(2**24)
    assert result(tc.operator(lambda x: x.mean(0)), x)[0] == 0.5


def test_padding_is_neutral_after_the_prologue():
    logs = tc.operator(lambda x: np.log(x).sum(1))
    assert not result(logs, np.ones((3, 1001), np.float32)).any()
    assert (result("reduce_max", np.full((3, 1001), -np.inf, np.float32), axes=1) == -np.inf).all()


@pytest.mark.parametrize("op", ["sum", "mean", "max", "min", "prod"])
def test_nan_and_infinities_behave_as_in_numpy(op):
    x = np.ones((4, 1500), np.float32)
    x[0, -1], x[1, 700], x[2, :2], x[3, 3] = np.nan, np.inf, (np.inf, -np.inf), -np.inf
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(result(f"reduce_{op}", x, axes=1), getattr(np, op)(x, 1))


@pytest.mark.parametrize(
    ("op", "dtype", "value"),
    [
        ("reduce_sum", "float16", 0),
        ("reduce_prod", "int32", 1),
        ("reduce_mean", "float32", np.nan),
        ("reduce_mean", "int32", 0),
        ("reduce_max", "float16", -np.inf),
        ("reduce_max", "int8", -128),
        ("reduce_min", "float32", np.inf),
        ("reduce_min", "uint8", 255),
        ("reduce_any", "bool", False),
        ("reduce_all", "bool", True),
        ("euclidean_norm", "float16", 0),
    ],
)
def test_the_fold_of_nothing(op, dtype, value):
    found = result(op, np.empty((700, 0), dtype), axes=1)
    np.testing.assert_array_equal(found, np.full(700, value, dtype), strict=True)


def test_the_fold_of_nothing_passes_through_the_epilogue():
    shifted = tc.operator(lambda x, y: np.exp(x.sum(1)) + y)
    x, y = np.empty((90, 0, 7), np.float32), np.arange(7, dtype=np.float32)
    (found,) = tc.run(tc.tile(shifted, [x, y], hw=TINY), x, y)
    np.testing.assert_array_equal(found, np.broadcast_to(y + 1, (90, 7)))


def test_nothing_has_no_position():
    assert result("argmax", np.empty((0, 5), np.float32), axis=1).shape == (0,)
    with pytest.raises(tc.TilecoreError, match="no position to return"):
        tc.tile("argmax", [(5, 0)], attrs={"axis": 1})


def test_a_tail_writes_only_its_outputs():
    x = np.random.default_rng(0).standard_normal((37, 40)).astype(np.float16)
    np.testing.assert_array_equal(result("reduce_max", x, "ascend910b", axes=1), x.max(1))


def test_axes_may_come_in_any_order():
    x = np.arange(36, dtype=np.int32).reshape(2, 3, 2, 3)
    np.testing.assert_array_equal(result("reduce_sum", x, axes=[1, 0, 3]), x.sum((0, 1, 3)))


def test_check_allows_that_a_whole_mean_rounds():
    # 45 * float32(1 / 15) is just over 3.
    tiling = tc.tile(tc.operator(lambda x: (x * x).mean()), [(15,)])
    assert all(tc.check(tiling, seed=seed).ok for seed in range(30))


def test_garbage_lanes_may_hold_negative_exponents():
    x = np.full((400, 41), 3, np.int32)
    np.testing.assert_array_equal(result(tc.operator(lambda x: (2**x).max(1)), x), np.full(400, 8))
