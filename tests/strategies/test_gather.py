import attrs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tilecore as tc
from tests.support import BIG_CHIPS, CHIPS, assert_right, edited, rules

sizes = st.sampled_from([0, 1, 1, 2, 3, 7, 8, 9, 17, 33, 100])
some = sizes.filter(bool)
dtypes = st.sampled_from(["float32", "float16", "int8", "int64", "complex64"])
index_dtypes = st.sampled_from(["int32", "int64"])
chips = st.fixed_dictionaries(
    {"base": st.sampled_from(CHIPS)},
    optional={
        "ub_bytes": st.sampled_from([1536, 2048, 5000]),
        "vector_cores": st.sampled_from([1, 3, 64]),
    },
)
CASES = {
    "gather.rows": ("gather", [(3, 50, 700), (90,)], {"axis": 1}),
    "gather.resident": ("gather", [(9, 20, 3), (400,)], {"axis": 1}),
    "gather.scatter": ("scatter_add", [(20, 70), (300,), (300, 70)], {}),
    "gather.csr": ("csr_matmul", [(200,), (200,), (31,), (20, 70)], {}),
}


def small_case(strategy, **options):
    op, shapes, attrs = CASES[strategy]
    hw = tc.hardware("ascend910b", ub_bytes=2304, vector_cores=5)
    return tc.tile(op, shapes, "float16", hw, attrs, strategy=strategy, **options)


def assert_sound(tiling):
    assert_right(tiling)
    call = (tiling.op, tiling.inputs, tiling.dtype, tiling.hw, tiling.attrs)
    assert tc.tile(*call, tiling.config, tiling.strategy) == tiling


def dense_of(values, columns, offsets, width):
    matrix = np.zeros((len(offsets) - 1, width))
    for row in range(len(matrix)):
        for at in range(offsets[row], offsets[row + 1]):
            matrix[row, columns[at]] += values[at]
    return matrix


@given(sizes, some, sizes, st.lists(sizes, max_size=1), dtypes, index_dtypes, chips, st.booleans())
def test_any_gather(outer, rows, inner, picks, dtype, index_dtype, hw, always):
    call = ("gather", [(outer, rows, inner), picks], [dtype, index_dtype], hw, {"axis": -2})
    strategy = "gather.rows"
    if always and outer * inner * all(picks) and rows * inner <= 40 and inner < 9:
        strategy = "gather.resident"
    config = {"always": True} if strategy == "gather.resident" else {}
    assert_sound(tc.tile(*call, config, strategy))


@given(some, st.lists(sizes, max_size=1), sizes, dtypes, index_dtypes, chips, st.integers(0, 4))
def test_any_scatter_add(rows, inner, count, dtype, index_dtype, hw, parts):
    shapes = [(rows, *inner), (count,), (count, *inner)]
    config = {"index_parts": parts or None}
    assert_sound(tc.tile("scatter_add", shapes, [dtype, index_dtype, dtype], hw, config=config))


@given(some, sizes, some, sizes, dtypes, index_dtypes, chips)
def test_any_csr_matmul(rows, nonzeros, depth, inner, dtype, index_dtype, hw):
    shapes = [(nonzeros,), (nonzeros,), (rows + 1,), (depth, inner)]
    assert_sound(tc.tile("csr_matmul", shapes, [dtype, index_dtype, index_dtype, dtype], hw))


@pytest.mark.parametrize(
    ("table", "count", "axis", "strategy"),
    [
        ((32000, 4096), 4096, 0, "gather.rows"),
        ((10**6,), 100, 0, "gather.rows"),
        ((8, 1024), 10**5, 0, "gather.rows"),
        ((256, 16), 10**5, 0, "gather.resident"),
        ((10**5, 8), 3, 1, "gather.resident"),
    ],
)
def test_the_shape_chooses_the_strategy(table, count, axis, strategy):
    tiling = tc.tile("gather", [table, (count,)], attrs={"axis": axis})
    assert tiling.strategy == strategy
    assert tc.audit(tiling).ok


def test_a_few_rows_longer_than_ub_occupy_every_core():
    tiling = tc.tile("gather", [(3, 200_000), (2,)])
    assert tiling.block_dim == tiling.hw.vector_cores
    assert_right(tiling)


@pytest.mark.parametrize("strategy", ["gather.rows", "gather.resident"])
def test_negative_indices_wrap_and_others_are_an_error(strategy):
    table = np.arange(12, dtype=np.float32).reshape(4, 3)
    tiling = tc.tile("gather", [table, (2, 2)], strategy=strategy)
    (rows,) = tc.run(tiling, table, [[-1, 0], [3, -4]])
    assert rows[..., 0].tolist() == [[9, 0], [9, 0]]
    for index in (4, -5):
        with pytest.raises(tc.TilecoreError, match=f"index {index} is out of range for the 4 rows"):
            tc.run(tiling, table, [[0, 1], [index, 2]])


def test_a_scatter_out_of_range_leaves_its_inputs_alone():
    base = np.zeros((4, 3), np.float32)
    tiling = tc.tile("scatter_add", [base, (2,), (2, 3)])
    with pytest.raises(tc.TilecoreError, match="index 4 is out of range"):
        tc.run(tiling, base, [0, 4], np.ones((2, 3), np.float32))
    assert not base.any()


@pytest.mark.parametrize("inner", [1, 24, 900])
def test_equal_indices_give_the_same_bits_in_any_core_order(inner):
    rng = np.random.default_rng(0)
    base, updates = (rng.standard_normal((n, inner), np.float32) for n in (5, 600))
    tiling = tc.tile("scatter_add", [base, (600,), updates])
    assert tiling.block_dim > 1
    assert not any("same elements" in note for note in tc.audit(tiling).notes)
    orders = [rng.permutation(tiling.block_dim).tolist() for _ in range(3)]
    results = [tc.run(tiling, base, [2] * 600, updates, core_order=order)[0] for order in orders]
    assert len({result.tobytes() for result in results}) == 1
    np.testing.assert_allclose(results[0][2], base[2] + updates.sum(0), atol=1e-3)


def test_float16_updates_are_added_in_float32():
    ones = np.ones(4096, np.float16)
    tiling = tc.tile("scatter_add", [ones[:1], ones.shape, ones], config={"index_parts": 1})
    assert tc.run(tiling, ones[:1] * 0, [0] * 4096, ones)[0].tolist() == [4096]


def test_a_row_too_long_for_ub_gives_no_factor_of_zero():
    tiling = tc.tile("scatter_add", [(1024, 509, 1049), (10000,), (10000, 509, 1049)])
    assert 1 <= tiling.data.tile_columns < 509 * 1049
    assert tiling.data.tile_indices >= 1
    assert tc.audit(tiling).ok


@pytest.mark.parametrize(
    "lengths", [[0, 0, 900, 0], [1] * 300, [0] * 400 + [5] + [0] * 400 + [300, 2], [0, 0], []]
)
def test_sparse_rows_of_any_length_give_the_same_bits_in_any_core_order(lengths):
    rng = np.random.default_rng(0)
    offsets = np.cumsum([0, *lengths], dtype=np.int32)
    values = rng.standard_normal(offsets[-1], np.float32)
    columns = rng.integers(11, size=len(values), dtype=np.int32)
    inputs = (values, columns, offsets, rng.standard_normal((11, 5), np.float32))
    tiling = tc.tile("csr_matmul", inputs, hw=tc.hardware(ub_bytes=4096, vector_cores=7))
    orders = [rng.permutation(tiling.block_dim).tolist() for _ in range(3)]
    results = [tc.run(tiling, *inputs, core_order=order)[0] for order in orders]
    assert len({result.tobytes() for result in results}) == 1
    np.testing.assert_allclose(results[0], dense_of(*inputs[:3], 11) @ inputs[3], atol=1e-3)


@pytest.mark.parametrize(
    ("columns", "offsets", "words"),
    [
        ([0, 1, 2], [1, 2, 2, 3], r"'offsets\[0\]' holds 1"),
        ([0, 1, 2], [0, 1, 2, 2], r"'offsets\[-1\]' holds 2"),
        ([0, 1, 2], [0, 2, 1, 3], r"'diff\(offsets\)' holds -1"),
        ([0, 1, 2], [0, 2**31 - 1, -5, 3], r"'diff\(offsets\)' holds -5"),
        ([0, 4, 2], [0, 1, 2, 3], "index 4 is out of range for the 4 rows of 'dense'"),
    ],
)
def test_an_unsound_sparse_matrix_is_an_error(columns, offsets, words):
    tiling = tc.tile("csr_matmul", [(3,), (3,), (4,), (4, 2)])
    with pytest.raises(tc.TilecoreError, match=words):
        tc.run(tiling, [1, 2, 3], columns, offsets, np.ones((4, 2), np.float32))


@pytest.mark.parametrize(
    ("op", "shapes", "dtype", "words"),
    [
        ("gather", [(0, 4), (2,)], None, "no index is in range"),
        ("gather", [(), (2,)], None, "a scalar has no axis"),
        ("gather", [(3, 4), (2,)], ["float32", "float32"], "must be like int32"),
        ("scatter_add", [(3, 4), (2,), (2, 5)], None, r"updates must be \[2, 4\]"),
        ("scatter_add", [(0, 4), (2,), (2, 4)], None, "has no rows"),
        ("scatter_add", [(3,), (2,), (2,)], ["half", "int32", "float"], "of one dtype"),
        ("csr_matmul", [(3,), (2,), (4,), (4, 2)], None, "lists of one length"),
        ("csr_matmul", [(3,), (3,), (0,), (4, 2)], None, r"rows \+ 1 entries"),
        ("csr_matmul", [(3,), (3,), (1,), (4, 2)], None, "cannot hold 3 values"),
        ("csr_matmul", [(2**31,), (2**31,), (4,), (4, 2)], None, "need int64 offsets"),
    ],
)
def test_bad_input_is_named(op, shapes, dtype, words):
    with pytest.raises(tc.TilecoreError, match=words):
        tc.tile(op, shapes, dtype)


@pytest.mark.parametrize("strategy", CASES)
def test_a_tile_that_is_too_large_is_refused_with_one_that_fits(strategy):
    with pytest.raises(tc.TilecoreError, match=r"the most that fit .* is \d+") as refusal:
        small_case(strategy, config={"tile_indices": 5000})
    most = int(str(refusal.value).split()[-1])
    tiling = small_case(strategy, config={"tile_indices": most})
    assert tiling.data.tile_indices == most
    assert_right(tiling)


@pytest.mark.parametrize("strategy", CASES)
def test_a_wrong_size_in_the_record_fails_the_audit(strategy):
    tiling = small_case(strategy)
    assert_right(tiling)
    problem = {"outer", "rows", "inner", "count", "nonzeros", "dense_rows", "tiles", "jobs"}
    for field, value in tiling.to_dict()["data"].items():
        for wrong in (0, value - 1, value + 1) if field in problem else (0,):
            assert not tc.audit(edited(tiling, **{field: wrong})).ok, (field, wrong)
    assert not tc.audit(edited(tiling, block_dim=4)).ok
    assert not tc.audit(edited(tiling, used_cores=6)).ok
    assert "capacity" in rules(tc.audit(edited(tiling, pitch=5000)))


@pytest.mark.parametrize(
    ("op", "shapes"),
    [
        ("gather", [(10**7, 4096), (10**6,)]),
        ("gather", [(1000, 4), (10**9,)]),
        ("scatter_add", [(10**8, 128), (10**6,), (10**6, 128)]),
        ("csr_matmul", [(10**7,), (10**7,), (10**6 + 1,), (10**7, 256)]),
    ],
)
def test_huge_sizes_pass_the_audit(op, shapes):
    assert tc.audit(tc.tile(op, shapes, "float16", "ascend910b")).ok


@pytest.mark.parametrize("rows", [6, 5000])
@pytest.mark.parametrize("hw", CHIPS[:3])
def test_work_after_a_users_own_lookup_is_fused(rows, hw):
    @tc.operator(input_dtypes={"ids": "int64"})
    def embed(table, ids, places, scale):
        embedded = table[ids] * scale + places
        return embedded, embedded > 0

    assert_right(tc.tile(embed, [(rows, 5), (4, 30), (4, 30, 5), ()], "float16", hw))
    assert_right(tc.tile(embed, [(rows, 5), (4, 30), (30, 5), ()], "float16", hw))


small_chips = st.sampled_from(CHIPS[:3]).map(
    lambda c: tc.hardware(c, ub_bytes=6144, vector_cores=3)
)
masks = st.lists(st.booleans(), min_size=3, max_size=3)


def part_of(shape, mask):
    return [size if kept else 1 for size, kept in zip(shape, mask)]


@given(st.tuples(some, some, some), masks, small_chips, st.sampled_from([1, 2]), st.booleans())
def test_inputs_broadcast_after_a_lookup(shape, mask, hw, axis, resident):
    @tc.operator(input_dtypes={"ids": "int32"})
    def scaled(table, ids, scale):
        return np.take(table, ids, axis) * scale

    shape = (min(shape[0], 3), *shape[1:])
    table = [3 if at == axis else size for at, size in enumerate(shape)]
    choice = ({"always": True}, "gather.resident") if resident and table[1] * table[2] < 99 else ()
    shapes = [table, (shape[axis],), part_of(shape, mask)]
    assert_right(tc.tile(scaled, shapes, "float16", hw, None, *choice))


@given(st.tuples(some, st.integers(1, 3), some), masks, masks, small_chips)
def test_inputs_broadcast_around_a_scatter(shape, before, after, hw):
    from tilecore.operators.irregular import scatter_add

    @tc.operator(input_dtypes={"at": "int32"})
    def combine(base, at, rows, weights, bias):
        return scatter_add(base * 2, at, rows * weights) + bias

    base = (4, *shape[1:])
    shapes = [base, shape[:1], shape, part_of(shape, before), part_of(base, after)]
    assert_right(tc.tile(combine, shapes, "float32", hw))


def test_work_on_a_table_and_on_indices_is_fused():
    @tc.operator(input_dtypes={"ids": "int32", "shift": "int32"})
    def lookup(table, other, ids, shift):
        return (table - other)[ids + shift]

    table, ids = np.arange(12, dtype=np.float32).reshape(4, 3), np.array([[0, 1], [2, 0]], np.int32)
    inputs = (table * 3, table, ids, np.array([1, -1], np.int32))
    tiling = tc.tile(lookup, inputs)
    assert (tiling.strategy, tiling.tiling_key) == ("gather.rows", 1)
    np.testing.assert_array_equal(tc.run(tiling, *inputs)[0], 2 * table[[[1, 0], [3, -1]]])
    assert tc.audit(tiling).ok
    wrong = attrs.evolve(tiling.data, broadcast_runs=[[1, 1, 1, 12]] * 4)
    assert not tc.audit(attrs.evolve(tiling, data=wrong)).ok


def test_work_after_a_sum_is_fused():
    from tilecore.operators.irregular import csr_matmul, scatter_add

    @tc.operator(input_dtypes={"at": "int32"})
    def segment_mean(base, at, rows, weights):
        return scatter_add(base, at, rows) * weights

    @tc.operator(input_dtypes={"columns": "int32", "offsets": "int32"})
    def graph_layer(dense, values, columns, offsets):
        return np.maximum(csr_matmul(values, columns, offsets, dense), 0)

    for dtype in ("float32", "float16"):
        assert_right(tc.tile(segment_mean, [(9, 5), (70,), (70, 5), (9, 5)], dtype))
        assert_right(tc.tile(graph_layer, [(9, 5), (70,), (70,), (12,)], dtype))


def test_the_estimate_counts_only_the_rows_that_are_picked():
    small, large = (tc.estimate(tc.tile("gather", [(n, 1024), (500,)])) for n in (1000, 10**6))
    assert small.bound_us == large.bound_us <= large.time_us
    assert small.time_us == pytest.approx(large.time_us)


def test_the_bound_of_a_computed_table_counts_only_the_rows_that_are_picked():
    @tc.operator(input_dtypes={"ids": "int32"})
    def lookup(table, other, ids):
        return (table - other)[ids]

    estimate = tc.estimate(tc.tile(lookup, [(10**6, 1024), (10**6, 1024), (500,)]))
    assert estimate.bound_us <= estimate.time_us


def test_check_names_a_bad_index_even_if_the_rows_are_empty():
    table, at = np.zeros((3, 0), np.float32), np.array([7], np.int32)
    for op, inputs in [
        ("gather", [table, at]),
        ("scatter_add", [table, at, table[:1]]),
        ("csr_matmul", [np.ones(1, np.float32), at, np.arange(2), table]),
    ]:
        with pytest.raises(tc.TilecoreError, match="index 7 is out of range for the 3 rows"):
            tc.check(tc.tile(op, inputs), inputs)


@pytest.mark.parametrize(
    ("dtype", "config"), [("int32", {}), ("float32", {"deterministic": False})]
)
def test_atomic_adds_share_one_copy_of_the_sums(dtype, config):
    small = tc.tile("scatter_add", [(7, 24), (900,), (900, 24)], dtype, config=config)
    assert small.data.index_parts > 1
    assert small.workspace_bytes == 0
    assert_sound(small)
    shapes = [(10**6, 64), (10**5,), (10**5, 64)]
    estimate = tc.estimate(tc.tile("scatter_add", shapes, dtype, "ascend950", config=config))
    assert estimate.time_us < 1.5 * estimate.bound_us


@pytest.mark.parametrize("hw", BIG_CHIPS)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "int32"])
@pytest.mark.parametrize(
    ("op", "shapes"),
    [
        ("gather", [(10**6, 3), (10**6,)]),
        ("gather", [(30000, 3), (10**7,)]),
        ("scatter_add", [(5000, 1001), (10**5,), (10**5, 1001)]),
        ("csr_matmul", [(10**6,), (10**6,), (10**4,), (10**4, 9)]),
    ],
)
def test_default_tilings_are_strict(op, shapes, dtype, hw):
    assert tc.audit(tc.tile(op, shapes, dtype, hw), strict=True).faults == ()
