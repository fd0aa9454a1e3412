"""The emulator's fills, gathers, transposes and sorts, against numpy."""

import numpy as np
import pytest

from tests.emulator.vectors import A5, BOTH, Table, lanes, put, sample
from tests.support import needs_compiler

pytestmark = needs_compiler
table = Table()
row = table.row
ORDER = np.random.default_rng(0).permutation(512).astype("uint32")
OFFSETS = "as<uint32_t>(1)"


def lists(dst, src, entry="LocalTensor<T>", suffix=""):
    """For TransDataTo5HD, from the element at which entry i starts."""
    return (
        f"{entry} to[16], from[16]; for (int i = 0; i < 16; ++i) "
        f"to[i] = d[{dst}]{suffix}, from[i] = a[{src}]{suffix};"
    )


def kept(values, pattern):
    return values[np.unpackbits(pattern.view("uint8"), bitorder="little")[: values.size] == 1]


COMPUTED = [
    (row("Duplicate(d, 2.5, 1001);", "float16", chips=BOTH), lambda a, b, d: [2.5] * 1001),
    (row("Duplicate(d, a[1], 9);", "int8", chips=A5), lambda a, b, d: [a[1]] * 9),
    (
        row("uint64_t on[] = {0xE0, 0}; Duplicate<T>(d, 0, on, 9, 1, 1);"),
        lambda a, b, d: put(d, lanes("float32", [5, 6, 7], 9, 1, 1), 0),
    ),
    (row("CreateVecIndex(d, -5, 1001);", "int32"), lambda a, b, d: np.arange(-5, 996)),
    (
        row("CreateVecIndex(d, T(1), 64, 2, 2, 16);"),
        lambda a, b, d: put(d, lanes("float32", 64, 2, 2, 16).ravel(), np.arange(1, 129)),
    ),
    (row("Brcb(d, a, 3, {1, 8});", "float16", chips=BOTH), lambda a, b, d: np.repeat(a[:24], 16)),
    (
        row("Brcb(d, a, 2, {2, 1});"),
        lambda a, b, d: np.repeat(a[:16].reshape(2, 8).T, 8),
    ),
    (
        row("Brcb(t, b, 1, {1, 8}); Mul(d, a, t, 24, 8, {1, 1, 0, 3, 3, 1});"),
        lambda a, b, d: a[:192].reshape(8, 24) * b[:8, None],
    ),
    (
        row("Copy(d, a, 20, 3, {1, 2, 4, 5});", "int32", chips=BOTH),
        lambda a, b, d: put(d, lanes("int32", 20, 3, 1, 4), a[lanes("int32", 20, 3, 2, 5)]),
    ),
    (
        row("SetMaskCount(); SetVectorMask<T>(0, 600); Copy<T, false>(d, a, 0, 3, {1, 1, 75, 0});"),
        lambda a, b, d: np.tile(a[:600], 3),
    ),
    (row("Copy(d, a, 999);", "uint8", chips=A5), lambda a, b, d: a[:999]),
    (
        row("uint64_t n; GatherMask(d, d, 2, false, 0, {1, 3, 8, 0}, n);", chips=BOTH),
        lambda a, b, d: d[1:192:2],
    ),
    (
        row("uint64_t n; GatherMask(d, a, 5, true, 200, {1, 2, 20, 0}, n);", "float16"),
        lambda a, b, d: [a[2:200:4], a[322:520:4]],
    ),
    (
        row(
            f"uint64_t n; GatherMask(d[8], a, {OFFSETS}, true, 300, {{1, 1, 0, 0}}, n);"
            "Duplicate(d, n, 8);"
        ),
        lambda a, b, d: [*[kept(a[:300], b).size] * 8, *kept(a[:300], b)],
    ),
    (row("Interleave(d, d[40], a, b, 40);", chips=A5), lambda a, b, d: np.c_[a[:40], b[:40]]),
    (
        row("DeInterleave(d, d[40], a, a[40], 40);", chips=A5),
        lambda a, b, d: [a[:80:2], a[1:80:2]],
    ),
    (row("DeInterleave(d, d[40], a, 80);", chips=A5), lambda a, b, d: [a[:80:2], a[1:80:2]]),
    (row("Transpose(d, d);", "float16"), lambda a, b, d: d[:256].reshape(16, 16).T),
    (
        row("Transpose(d, a, bits, {2, 3, 2, 8, TransposeType::TRANSPOSE_NCHW2NHWC});"),
        lambda a, b, d: a[:96].reshape(2, 3, 16).transpose(0, 2, 1),
    ),
    (
        row("Transpose(d, a, bits, {2, 3, 2, 8, TransposeType::TRANSPOSE_NHWC2NCHW});"),
        lambda a, b, d: a[:96].reshape(2, 16, 3).transpose(0, 2, 1),
    ),
    (
        row(lists("16 * i", "48 * i") + "TransDataTo5HD(to, from, {0, 0, 3, 16, 1});", "float16"),
        lambda a, b, d: a[:768].reshape(16, 48).T,
    ),
    (
        row(
            lists("i / 2 * 32 + i % 2 * 8", "8 * i", "uint64_t", ".GetPhyAddr()")
            + "TransDataTo5HD<T>(to, from, {0, 0, 2, 2, 16});"
        ),
        lambda a, b, d: a[:256].reshape(32, 8).T,
    ),
    # One repeat starts a stride on.
    (
        row(
            lists("32 * i", "32 * i") + "TransDataTo5HD(to, from, {false, true, 1, 0, 1});", "int8"
        ),
        lambda a, b, d: np.hstack(
            [a[32:544].reshape(16, 32)[:, 16:].T, d[:512].reshape(16, 32)[:, 16:]]
        ),
    ),
]


@pytest.mark.parametrize(("case", "expected"), COMPUTED, ids=lambda x: getattr(x, "code", ""))
def test_a_call_moves_what_numpy_does_and_leaves_the_rest(case, expected):
    table.assert_computes(case, expected)


@pytest.mark.parametrize(
    ("case", "unit", "expected"),
    [
        (
            row(f"Gather(d, a, {OFFSETS}, 6, 500);", "float16", chips=BOTH),
            2,
            lambda a, b, d: a[3 + ORDER[:500]],
        ),
        (
            row(f"Gather(d, a, {OFFSETS}, 0, 9, 3, 2);"),
            4,
            lambda a, b, d: put(d, lanes("int32", 9, 3, 1, 2), a[ORDER[lanes("int32", 9, 3)]]),
        ),
        (
            row(f"Gatherb(d, a, {OFFSETS}, 2, {{1, 8}});", "uint32"),
            32,
            lambda a, b, d: a.reshape(-1, 8)[ORDER[:16]],
        ),
        (
            row(f"Scatter(d, a, {OFFSETS}, 8, 99);", chips=A5),
            4,
            lambda a, b, d: put(d, 2 + ORDER[:99], a[:99]),
        ),
    ],
    ids=lambda x: getattr(x, "code", ""),
)
def test_offsets_count_bytes(case, unit, expected):
    table.assert_computes(case, expected, b=ORDER * unit)


def descending(scores, run):
    """The indices of each `run` scores, sorted with ties in order."""
    order = np.argsort(-scores.reshape(-1, run), kind="stable")
    return (order + np.arange(0, scores.size, run)[:, None]).ravel()


INDEXED = "auto index = as<uint32_t>(1); CreateVecIndex(as<int32_t>(1), 0, 256);"
QUARTERS = (
    "Sort32(t, a, index, 8); MrgSortSrcList<T> four(t, t[64], t[128], t[192]);"
    "uint16_t sizes[] = {32, 32, 32, 32};"
)


@pytest.mark.parametrize(
    ("case", "run", "count"),
    [
        (row(INDEXED + "Sort32(d, a, index, 8);", "float16", chips=BOTH), 32, 256),
        (
            row(
                INDEXED + "LocalTensor<T> c; Concat(c, a, t, 14); Sort<T, true>(d, c, index, t, 7);"
            ),
            224,
            224,
        ),
        (row(INDEXED + QUARTERS + "MrgSort(d, four, {sizes, false, 15, 2});"), 128, 256),
        (row(INDEXED + QUARTERS + "MrgSort(d, four, {sizes, false, 7, 1});"), 96, 96),
    ],
)
def test_sorts_are_descending_and_stable(case, run, count):
    scores = np.rint(sample(case.dtype, 0)[:count] * 3)
    order = descending(scores, run)
    for hw in case.chips:
        found = table.result(case, scores, hw=hw)
        np.testing.assert_array_equal(found[:: 8 // found.itemsize][:count], scores[order])
        np.testing.assert_array_equal(found.view("uint32")[1::2][:count], order)


SUSPENDED = row(
    INDEXED + QUARTERS + "uint32_t taken[4]; MrgSort<T, true>(d, four, sizes, taken, 3, 1);"
    "Duplicate(d[512], taken[0], 1); Duplicate(d[520], taken[1], 1);"
)
EXTRACTED = row(
    INDEXED + "Sort32(t, a, index, 2); Extract(d, as<uint32_t>(2)[64], t, 2);", "float16"
)


def test_a_merge_can_stop_when_a_list_is_used_up():
    found = table.result(SUSPENDED, np.float32([*range(10, 42), *np.arange(32) - 0.5]))
    assert found[[512, 520]].tolist() == [32, 21]
    assert found[2 * 52 : 2 * 54 : 2].tolist() == [10, 0]


def test_extract_parts_scores_from_indices():
    scores = sample("float16", 0)[:64]
    found, order = table.result(EXTRACTED, scores), descending(scores, 32)
    np.testing.assert_array_equal(found[:64], scores[order])
    np.testing.assert_array_equal(found.view("uint32")[64:128], order)


@pytest.mark.parametrize(
    ("case", "rule", "words"),
    [
        (row("Duplicate(d, 0, 8);", "uint8"), "instruction", "not uint8"),
        (row("Duplicate(d[1], 0, 8);"), "alignment", "dst of Duplicate"),
        (row("CreateVecIndex(d, 0, 8);", "uint32"), "instruction", "not uint32"),
        (row("Brcb(d, d, 1, {1, 8});"), "instruction", "dst and src of Brcb must not overlap"),
        (row("Brcb(d[4088], a, 1, {1, 8});"), "bounds", "dst of Brcb"),
        (row("Copy(d, a, 8);"), "instruction", "Copy by count exists only on the 950"),
        (row(f"Gather(d, a, {OFFSETS}, 0, 8);", "int8"), "instruction", "not int8"),
        (row(f"Gather(d, a, {OFFSETS}, 2, 8);"), "alignment", "gives byte 2 of src"),
        (row(f"Gather(d, d, {OFFSETS}, 0, 8);"), "instruction", "must not overlap"),
        (row(f"Gather(d, a, {OFFSETS}, 16384, 8);"), "bounds", "[16384, 16388)"),
        (row("Gather(d, a, as<uint32_t>(3), 0, 8);"), "bounds", "src of Gather"),
        (row(f"Scatter(d, a, {OFFSETS}, 0, 1);"), "instruction", "exists only on the 950"),
        (row(f"Scatter(d, a, {OFFSETS}, 0, 2);", chips=A5), "instruction", "twice"),
        (row("uint64_t n; GatherMask(d, a, 8, false, 0, {1, 1, 8, 0}, n);"), "instruction", "is 8"),
        (row("uint64_t n; GatherMask(d, a, bits, false, 0, {}, n);"), "instruction", "of uint32"),
        (row("Interleave(d, t, a, b, 7);", chips=A5), "instruction", "which is odd"),
        (row("Transpose(d, a);"), "instruction", "not float32"),
        (
            row("Transpose(d, a, bits, {1, 31, 1, 8, TransposeType(11)});"),
            "capacity",
            "needs 16896",
        ),
        (
            row(lists("16 * i", "0") + "TransDataTo5HD(to, to, {0, 0, 2, 1, 1});", "float16"),
            "instruction",
            "which an earlier one wrote",
        ),
        (row(f"Sort32(d, d, {OFFSETS}, 1);"), "instruction", "must not overlap"),
        (row(f"Sort<T, true>(d, a, {OFFSETS}, t[4000], 2);"), "capacity", "needs 512 bytes"),
        (
            row(INDEXED + QUARTERS + "MrgSort(d, four, {sizes, 0, 5, 1});"),
            "instruction",
            "validBit",
        ),
        (row(INDEXED + QUARTERS + "MrgSort(d, four, {sizes, 0, 7, 2});"), "instruction", "repeats"),
    ],
    ids=lambda x: getattr(x, "code", ""),
)
def test_a_move_that_the_documents_rule_out_is_reported(case, rule, words):
    table.assert_refuses(case, rule, words)
