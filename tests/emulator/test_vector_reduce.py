"""The emulator's reductions, bit for bit in the order of addition that the documents give."""

import numpy as np
import pytest

from tests.emulator.vectors import A5, BOTH, Table, lanes, put, sample
from tests.support import needs_compiler
from tilecore.emulator.launch import FILLERS

pytestmark = needs_compiler
table = Table()
row = table.row


def tree(values):
    """Pairwise sums along the last axis, in the values' own dtype."""
    while (size := values.shape[-1]) > 1:
        values = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, size % 2)])
        values = values[..., ::2] + values[..., 1::2]
    return values[..., 0]


def by_repeat(values):
    per_repeat = 256 // values.itemsize
    return np.pad(values, (0, -values.size % per_repeat)).reshape(-1, per_repeat)


def index_bits(indices, like):
    return np.asarray(indices).astype(f"u{like.itemsize}").view(like.dtype)


def with_index(rows, which):
    index = getattr(rows, f"arg{which}")(-1)
    return np.stack([getattr(rows, which)(-1), index_bits(index, rows)], -1)


def blocks(a, repeats):
    return a[: repeats * 256 // a.itemsize].reshape(repeats, 8, -1)


COMPUTED = [
    (row("ReduceSum(d, a, t, 3001);"), lambda a, b, d: np.cumsum(tree(by_repeat(a[:3001])))[-1]),
    (
        row("ReduceSum(d[1], a, t, 999);", "float16"),
        lambda a, b, d: [d[0], np.cumsum(tree(by_repeat(a[:999])))[-1]],
    ),
    (row("ReduceSum(d, a, t, 3001);", chips=A5), lambda a, b, d: tree(a[:3001])),
    (row("ReduceSum(d, a, t, 200);", chips=A5), lambda a, b, d: tree(sum(by_repeat(a[:200])))),
    (row("ReduceSum(d, a, t, 200);", "int64", chips=A5), lambda a, b, d: a[:200].sum()),
    (
        row("ReduceSum(d, a, t, 11, 300, 1);", chips=BOTH),
        lambda a, b, d: tree(tree(a[lanes("float32", 11, 300, 1, 1)])),
    ),
    (row("ReduceSum(t, a, t, 50); Duplicate(d, GetAccVal<T>(), 1);"), lambda a, b, d: tree(a[:50])),
    (row("ReduceMax(d, a, a, 3001);", chips=BOTH), lambda a, b, d: a[:3001].max()),
    (
        row("ReduceMax(d, a, t, 8000, true);", "float16"),
        lambda a, b, d: with_index(a[:8000], "max"),
    ),
    (row("ReduceMin(d, a, t, 1, true);"), lambda a, b, d: with_index(a[:1], "min")),
    (
        row("ReduceMin(d, a, a, 999, true);", "int32", chips=A5),
        lambda a, b, d: with_index(a[:999], "min"),
    ),
    (
        row("WholeReduceSum(d, a, 50, 9, 2, 2, 16);", chips=BOTH),
        lambda a, b, d: put(d, np.s_[:18:2], tree(a[lanes("float32", 50, 9, 2, 16)])),
    ),
    (
        row("uint64_t on[] = {6, 1}; WholeReduceSum(d, a, on, 2, 1, 1, 8);", "float16"),
        lambda a, b, d: a[[1, 129]] + a[[2, 130]] + a[[64, 192]],
    ),
    (
        row("WholeReduceSum(d, d, 64, 9, 1, 1, 8);"),
        lambda a, b, d: tree(by_repeat(d[: 9 * 64])),
    ),
    (
        row(
            "SetMaskCount(); SetVectorMask<T>(0, 70);WholeReduceSum<T, false>(d, a, 0, 1, 1, 1, 8);"
        ),
        lambda a, b, d: tree(by_repeat(a[:70])),
    ),
    (
        row("ReduceRepeat<ReduceType::SUM>(d, a, 128, 2, 1, 1, 8);", "int16", "int32", A5),
        lambda a, b, d: by_repeat(a[:256]).sum(1),
    ),
    (
        row("WholeReduceMax(d, a, 64, 5, 1, 1, 8);"),
        lambda a, b, d: with_index(by_repeat(a[:320]), "max"),
    ),
    (
        row("WholeReduceMin(d, a, 128, 2, 1, 1, 8, ReduceOrder::ORDER_INDEX_VALUE);", "float16"),
        lambda a, b, d: with_index(by_repeat(a[:256]), "min")[:, ::-1],
    ),
    (
        row("WholeReduceMin(d, a, 128, 2, 1, 1, 8, ReduceOrder::ORDER_ONLY_INDEX);", "float16"),
        lambda a, b, d: by_repeat(a[:256]).argmin(1).astype("uint32").view("float16"),
    ),
    (
        row(
            "ReduceRepeat<ReduceType::MAX>(d[1], a, 3, 4, 1, 1, 1, ReduceOrder::ORDER_ONLY_VALUE);"
        ),
        lambda a, b, d: [d[0], *a[:32].reshape(4, 8)[:, :3].max(1)],
    ),
    (
        row(
            "WholeReduceMax(t, a, 64, 5, 1, 1, 8); T best, index;"
            "GetReduceMaxMinCount(best, index); Duplicate(d, index, 2); Duplicate(d, best, 1);"
        ),
        lambda a, b, d: with_index(a[:320], "max"),
    ),
    (
        row("BlockReduceSum(d, a, 3, 128, 1, 1, 8);", "float16", chips=BOTH),
        lambda a, b, d: tree(blocks(a, 3)),
    ),
    # A block with no lane on is left alone by the 910B, and filled by the 950.
    (
        row("BlockReduceMax(d, a, 2, 16, 1, 1, 8);"),
        lambda a, b, d: put(d, [0, 1, 8, 9], blocks(a, 2)[:, :2].max(2).ravel()),
    ),
    (
        row("ReduceDataBlock<ReduceType::MIN>(d, a, 9, 1, 1, 1, 8);", chips=A5),
        lambda a, b, d: [a[:8].min(), a[8], *[np.inf] * 6],
    ),
    (
        row("PairReduceSum(d, a, 3, 64, 1, 1, 8);", chips=BOTH),
        lambda a, b, d: a[:192:2] + a[1:192:2],
    ),
    (row("RepeatReduceSum(d, a, 2, 64, 0, 1, 1, 8);"), lambda a, b, d: tree(by_repeat(a[:128]))),
]


@pytest.mark.parametrize(("case", "expected"), COMPUTED, ids=lambda x: getattr(x, "code", ""))
def test_a_reduction_is_exact_and_leaves_the_rest(case, expected):
    table.assert_computes(case, expected)


IN_PLACE = row("ReduceMax(d, d, d, 640);")


def test_scratch_is_spoiled_around_the_result():
    d = sample("float32", 0)
    one, other = (table.result(IN_PLACE, (), (), d, filler=each) for each in FILLERS[1:])
    assert one[0] == other[0] == d[:640].max()
    assert np.flatnonzero(one != other).tolist() == list(range(1, 24))


def test_an_extreme_is_nan_if_a_lane_is():
    assert np.isnan(table.result(IN_PLACE, (), (), np.float32([1, np.nan, 2]))[0])


@pytest.mark.parametrize(
    ("case", "rule", "words"),
    [
        (row("ReduceSum(d, a, t, 8);", "int32", chips=BOTH), "instruction", "not int32"),
        (row("BlockReduceMax(d, a, 1, 8, 1, 1, 8);", "bfloat16"), "instruction", "not bfloat16"),
        (row("WholeReduceSum(d, a, 8, 256, 1, 1, 1);"), "instruction", "repeatTime of Whole"),
        (row("WholeReduceSum(d[64], d, 64, 2, 1, 1, 8);"), "instruction", "repeat 1 reads"),
        (row("WholeReduceSum(d, a, 8, 1, 1, 1, 8);", "int16", chips=A5), "instruction", "int32"),
        (row("WholeReduceMax(d[1], a, 8, 1, 1, 1, 8);"), "alignment", "no multiple of 8"),
        (row("BlockReduceSum(d[4], a, 1, 8, 1, 1, 8);", "float16"), "alignment", "multiple of 16"),
        (row("ReduceSum(d, a[1], t, 8);"), "alignment", "src of ReduceSum"),
        (row("ReduceMax(d, a, t[4088], 640);"), "capacity", "needs 96 bytes, but has 32"),
        (row("ReduceMax(d, a, t[4088], 64, true);"), "capacity", "needs 64 bytes"),
        (row("ReduceSum(d, a, t[4088], 64, 9, 8);"), "capacity", "needs 64 bytes"),
        (row("ReduceMax(d, a, t, 128, 600, 0, true);", "float16"), "instruction", "last index"),
    ],
    ids=lambda x: getattr(x, "code", ""),
)
def test_a_reduction_that_the_documents_rule_out_is_reported(case, rule, words):
    table.assert_refuses(case, rule, words)
