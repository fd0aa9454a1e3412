"""The emulator's elementwise calls, Cast, Compare and Select, against numpy."""

import numpy as np
import pytest

from tests.emulator.vectors import A5, BOTH, Table, lanes, put, sample, vector_steps, work_of
from tests.support import needs_compiler
from tilecore.emulator.launch import FILLERS

pytestmark = needs_compiler
table = Table()
row = table.row
N = 1003


def first(function, count=N):
    return lambda a, b, d: function(a[:count], b[:count], d[:count])


def unpacked(mask, count):
    return np.unpackbits(mask.view(np.uint8), bitorder="little")[:count].astype(bool)


def strided(a, b, d):
    to, left, right = (lanes("float32", 20, 5, *each) for each in [(2, 17), (1, 3), (0, 1)])
    return put(d, to, a[left] - b[right])


def by_bits(a, b, d):
    at = lanes("float16", [0, 2, 63, 65, 127], 3)
    return put(d, at, a[at] * b[at])


def by_counter(a, b, d):
    to, source = (lanes("float32", 64, 3, *each).ravel()[:130] for each in [(2, 16), (1, 8)])
    return put(d, to, a[source] + np.float32(1))


FORMULAS = [
    ("Add(d, a, b, N)", lambda a, b, d: a + b, "float32 float16 int16"),
    ("Sub(d, a, b, N)", lambda a, b, d: a - b, "int32"),
    ("Mul(d, a, b, N)", lambda a, b, d: a * b, "float16"),
    ("Div(d, a, b, N)", lambda a, b, d: a / b, "float32 float16"),
    ("Max(d, a, b, N)", lambda a, b, d: np.maximum(a, b), "float32"),
    ("Min(d, a, b, N)", lambda a, b, d: np.minimum(a, b), "int32"),
    ("And(d, a, b, N)", lambda a, b, d: a & b, "int16"),
    ("Or(d, a, b, N)", lambda a, b, d: a | b, "uint16"),
    ("Not(d, a, N)", lambda a, b, d: ~a, "int16"),
    ("Abs(d, a, N)", lambda a, b, d: abs(a), "float16"),
    ("Relu(d, a, N)", lambda a, b, d: np.maximum(a, 0), "int32"),
    ("Sqrt(d, a, N)", lambda a, b, d: np.sqrt(a), "float32"),
    ("Rsqrt(d, a, N)", lambda a, b, d: 1 / np.sqrt(a), "float32"),
    ("Reciprocal(d, a, N)", lambda a, b, d: 1 / a, "float16"),
    ("Adds(d, a, 3, N)", lambda a, b, d: a + 3, "float16"),
    ("Muls<T, T>(d, a, T(0.1), N)", lambda a, b, d: a * a.dtype.type(0.1), "float16"),
    ("Maxs<T>(d, a, 1.0, N)", lambda a, b, d: np.maximum(a, 1), "float32"),
    ("Mins(d, a, -7, N)", lambda a, b, d: np.minimum(a, -7), "int16"),
    ("LeakyRelu(d, a, 0.5f, N)", lambda a, b, d: np.where(a < 0, a / 2, a), "float32"),
    ("ShiftLeft(d, a, 3, N)", lambda a, b, d: a << 3, "int32 uint16"),
    ("ShiftLeft(d, a, 12, N)", lambda a, b, d: a << 12, "int16"),
    ("ShiftRight(d, a, 2, N)", lambda a, b, d: a >> 2, "int16"),
    ("ShiftRight(d, a, 32, N)", lambda a, b, d: a >> 31, "int32"),
    ("SubRelu(d, a, b, N)", lambda a, b, d: np.maximum(a - b, 0), "float32"),
    ("Axpy(d, a, T(3), N)", lambda a, b, d: a * 3 + d, "float16"),
    ("MulAddDst(d, a, b, N)", lambda a, b, d: a * b + d, "float32"),
    ("FusedMulAdd(d, a, b, N)", lambda a, b, d: a * d + b, "float16"),
    ("MulAddRelu(d, a, b, N)", lambda a, b, d: np.maximum(a * d + b, 0), "float32"),
    ("Add(d, d, d, N)", lambda a, b, d: d + d, "float32"),
]
FORMULAS_950 = [
    ("Add(d, a, b, N)", lambda a, b, d: a + b, "uint8 int64 complex64"),
    ("Div(d, a, b, N)", lambda a, b, d: np.trunc(a / b), "int32"),
    ("Truncate<T, RoundMode::CAST_CEIL>(d, a, N)", lambda a, b, d: np.ceil(a), "float16"),
    ("Neg(d, a, N)", lambda a, b, d: -a, "int8"),
    ("Subs(d, 5, a, N)", lambda a, b, d: 5 - a, "float32"),
    ("Divs(d, a, b[3], N)", lambda a, b, d: a / b[3], "float32"),
    ("ShiftRight(d, a, b.ReinterpretCast<int64_t>(), N)", lambda a, b, d: a >> b, "uint64"),
]
COMPUTED = [
    (row(code.replace("N)", f"{N})") + ";", dtype, chips=chips), first(function))
    for chips, formulas in [(("ascend910b",), FORMULAS), (A5, FORMULAS_950)]
    for code, function, dtypes in formulas
    for dtype in dtypes.split()
] + [
    (row("Sub(d, a, b, 20, 5, BinaryRepeatParams(2, 1, 0, 17, 3, 1));", chips=BOTH), strided),
    (
        row("uint64_t on[] = {5 | 1ul << 63, 2 | 1ul << 63}; Mul(d, a, b, on, 3, {});", "float16"),
        by_bits,
    ),
    (
        row(
            "SetMaskCount(); SetVectorMask<T, MaskMode::COUNTER>(130);"
            "Adds<T, false>(d, a, 1, MASK_PLACEHOLDER, 999, {2, 1, 16, 8});",
            chips=BOTH,
        ),
        by_counter,
    ),
    (
        row("SetMaskCount(); SetVectorMask<T>(0, 70); Adds<T, false>(d, a, 1, 1);"),
        first(lambda a, b, d: a + 1, 70),
    ),
    # A mask stays in its register, until a count form resets it.
    (
        row("Abs(t, a, 9, 1, {}); Abs<T, false>(d, a, MASK_PLACEHOLDER, 1, {});"),
        first(lambda a, b, d: abs(a), 9),
    ),
    (
        row("SetVectorMask<T>(9); Abs(t, a, 8); Abs<T, false>(d, a, MASK_PLACEHOLDER, 1, {});"),
        first(lambda a, b, d: abs(a), 64),
    ),
    (
        row("Add(d, a, d, 64, 9, {1, 1, 1, 0, 8, 0});", "int32"),
        lambda a, b, d: d[:64] + a[: 9 * 64].reshape(9, 64).sum(0),
    ),
    (row("Abs(d, d[64], 640);"), lambda a, b, d: abs(d[64:704])),
    (row("Add(d, a, b, 0); Add(d, a, b, 64, 0, {}); Add(d, a, b, 0, 1, {});"), lambda a, b, d: d),
    (
        row("ShiftRight(d, a, 3, 64, 2, {}, true);", "int32"),
        first(lambda a, b, d: (a + 4) >> 3, 128),
    ),
    (
        row("MulAddDst(d, a, b, 64, 3, {1, 1, 1, 8, 4, 4});", "float16", "float32"),
        first(lambda a, b, d: a.astype("float32") * b + d, 192),
    ),
    (
        row("Cast(d, a, RoundMode::CAST_NONE, 50, 3, {1, 1, 8, 4});", "float16", "float32"),
        lambda a, b, d: put(d, lanes("float32", 50, 3), a[lanes("float32", 50, 3)]),
    ),
    (
        row("SetDeqScale(half(0.5f)); Cast(d, a, RoundMode::CAST_NONE, 99);", "int32", "float16"),
        lambda a, b, d: a[:99] / 2,
    ),
    (
        row(
            "auto four = as<AscendC::int4b_t>(3)[64]; Cast(four, a, RoundMode::CAST_FLOOR, 300);"
            "Cast(d, four, RoundMode::CAST_NONE, 300);",
            "float16",
        ),
        lambda a, b, d: np.floor(a[:300]),
    ),
    (
        row("AddReluCast(d, a, b, 99);", "float32", "float16"),
        first(lambda a, b, d: np.maximum(a + b, 0), 99),
    ),
    (
        row("SetSaturationFlag<SaturationMode::FLOAT>(true); Muls(d, a, 60000, 99);", "float16"),
        lambda a, b, d: np.clip(a[:99] * np.float16(60000), -65504, 65504),
    ),
    (
        row("Select(d, b.ReinterpretCast<uint16_t>(), a, d, SELMODE(2), 1003);", chips=BOTH),
        lambda a, b, d: np.where(unpacked(b, N), a[:N], d[:N]),
    ),
    (
        row("Select(d, as<uint8_t>(1), a, T(7), SELMODE(1), 128, 3, {});", "float16"),
        lambda a, b, d: np.where(unpacked(b, 384), a[:384], 7),
    ),
    (
        row("Select(d, as<uint8_t>(1), a, d, SELMODE::VSEL_CMPMASK_SPR, 192);"),
        lambda a, b, d: np.where(np.tile(unpacked(b, 64), 3), a[:192], d[:192]),
    ),
    (
        row("Compare(a, b, CMPMODE::LT, 64, {}); Select<T, SELMODE(0)>(d, a, b, 1, {});"),
        first(lambda a, b, d: np.minimum(a, b), 64),
    ),
    (
        row("SetCmpMask(a); Select(d, as<uint8_t>(1), d, 2, {});"),
        lambda a, b, d: np.where(unpacked(b, 128), d[:128], a[0]),
    ),
    (
        row(
            "as<uint32_t>(3).SetValue(0, b.GetPhyAddr()); SetCmpMask(t);"
            "Select<T, SELMODE(2)>(d, a, d, 2, {});"
        ),
        lambda a, b, d: np.where(unpacked(b, 128), a[:128], d[:128]),
    ),
    (
        row("Compare(a, b, CMPMODE::GT, 128, {}); GetCmpMask(d);", "float16", "uint8"),
        lambda a, b, d: np.packbits(a[:128] > b[:128], bitorder="little"),
    ),
    (
        row("CompareScalar(d, a, 1, CMPMODE::GE, 5, 3, {});", "float16", "uint8"),
        lambda a, b, d: np.packbits(a[:384] >= 1, bitorder="little"),
    ),
    (
        row("Compares(d, 9, a, CMPMODE::LT, 512);", "int8", "uint8", A5),
        lambda a, b, d: np.packbits(a[:512] > 9, bitorder="little"),
    ),
]


@pytest.mark.parametrize(("case", "expected"), COMPUTED, ids=lambda x: getattr(x, "code", ""))
def test_a_call_computes_what_numpy_does_and_leaves_the_rest(case, expected):
    table.assert_computes(case, expected)


@pytest.mark.parametrize(
    ("case", "function"), [(row("Exp(d, a, 999);"), np.exp), (row("Ln(d, a, 999);"), np.log)]
)
def test_exp_and_ln_are_within_an_ulp(case, function):
    a = abs(sample("float32", 1))[:999]
    exact = function(a.astype("float64")).astype("float32")
    np.testing.assert_array_max_ulp(table.result(case, a)[:999], exact, 1)


RELATIONS = {"LT": "less", "GT": "greater", "EQ": "equal", "NE": "not_equal"}
RELATIONS |= {"LE": "less_equal", "GE": "greater_equal"}


@pytest.mark.parametrize(
    ("case", "name"),
    [
        (row(f"Compare(d, a, b, CMPMODE::{mode}, 640);", "float32", "uint8"), name)
        for mode, name in RELATIONS.items()
    ],
)
def test_compare_gives_a_bit_for_each_element(case, name):
    a, b = np.random.default_rng(0).choice(np.float32([-1, -0.0, 0, 2, np.nan]), (2, 640))
    packed = np.packbits(getattr(np, name)(a, b), bitorder="little")
    table.assert_computes(case, lambda *_: packed, a=a, b=b)


MODES = ["RINT", "FLOOR", "CEIL", "ROUND", "TRUNC"]


def neighbours(exact, dtype):
    """The values of `dtype` at or below each number, and at or above it."""
    if dtype == "whole":
        return np.floor(exact), np.ceil(exact)
    near = exact.astype(dtype)
    below = np.where(near > exact, np.nextafter(near, near.dtype.type(-np.inf)), near)
    return below, np.where(near < exact, np.nextafter(near, near.dtype.type(np.inf)), near)


def rounded(exact, dtype, mode):
    below, above = neighbours(exact, dtype)
    nearest = np.rint(exact) if dtype == "whole" else exact.astype(dtype)
    inward, outward = np.where(exact < 0, above, below), np.where(exact < 0, below, above)
    if mode == "ODD":
        return np.where(inward.view("uint16") & 1, inward, outward)
    away = np.where(exact - below == above - exact, outward, nearest)
    return dict(zip(MODES, [nearest, below, above, away, inward]))[mode]


PAIRS = "float32>float16 float32>float32 float32>int32 float32>int64 float16>int8 float16>uint8"
PAIRS += " float32>int16 int32>float32 int64>float32 int16>float16"
CASTS = [(*pair.split(">"), mode) for pair in PAIRS.split() for mode in MODES]


@pytest.mark.parametrize(
    ("case", "mode"),
    [
        (row(f"Cast(d, a, RoundMode::CAST_{mode}, 2000);", source, result), mode)
        for source, result, mode in [*CASTS, ("float32", "float16", "ODD")]
    ],
    ids=str,
)
def test_cast_rounds_by_its_mode_and_saturates(case, mode):
    rng = np.random.default_rng(0)
    to_integer, from_integer = (np.dtype(x).kind in "iu" for x in (case.result, case.dtype))
    # Few bits make many ties. The ranges pass those of the results at both ends.
    widths = rng.choice([2, 5, 12, 13, 25, 26], 2000)
    values = rng.integers(-(2**widths), 2**widths)
    if not from_integer:
        values = values * 2.0 ** rng.choice([-40, -26, -12, -2, -1, 0, 4, 40], 2000)
    with np.errstate(all="ignore"):
        a = values.astype(case.dtype)
        is_whole = to_integer or case.result == case.dtype
        wanted = rounded(a.astype("float64"), "whole" if is_whole else case.result, mode)
    if to_integer:
        limits = np.iinfo(case.result)
        wanted = [int(min(max(each, limits.min), limits.max)) for each in wanted.tolist()]
    np.testing.assert_array_equal(table.result(case, a)[:2000], np.array(wanted, case.result))


BFLOAT = row(
    "Cast(as<bfloat16_t>(3), a, RoundMode::CAST_RINT, 4);"
    "Cast(d, as<bfloat16_t>(3), RoundMode::CAST_NONE, 4);"
)
NAN_WINS = row("Max(d, a, b, 2); Min(d[8], a, b, 2); Relu(d[16], a, 1);")
DIVIDES = row("Div(d, a, b, 2);", "int32", chips=A5)
FLUSHES = row(
    "static constexpr DivConfig keep = {DivAlgo::PRECISION_0ULP_FTZ_FALSE};"
    "Div(d, a, b, 1); Div<T, keep>(d[8], a, b, 1);",
    chips=A5,
)
UNSCALED = row("Cast(d, a, RoundMode::CAST_NONE, 1);", "int32", "float16")


def test_bfloat16_rounds_ties_to_even():
    found = table.result(BFLOAT, np.float32([257, 259, -257.5, np.inf]))
    assert found[:4].tolist() == [256, 260, -258, np.inf]


def test_nan_is_never_hidden():
    found = table.result(NAN_WINS, np.float32([np.nan, 1]), np.float32([1, np.nan]))
    assert np.isnan(found[[0, 1, 8, 9, 16]]).all()


def test_what_is_undefined_changes_with_the_filler_and_does_not_crash():
    a, b = np.int32([1, -(2**31)]), np.int32([0, -1])
    one, other = (table.result(DIVIDES, a, b, filler=each) for each in FILLERS[:2])
    assert one[0] != other[0]
    assert one[1] == other[1] == -(2**31)
    one, other = (table.result(UNSCALED, a, filler=each) for each in FILLERS[1:])
    assert one[0] != other[0]


def test_the_950_flushes_subnormal_quotients_unless_told():
    a, b = np.float32([1e-30]), np.float32([1e10])
    assert table.result(FLUSHES, a, b)[[0, 8]].tolist() == [0, (a / b)[0]]


SELECT = "Select(d, bits, a, b, SELMODE(2), 8);"
PAST_SELECT = "LocalTensor<T> last(TPosition::VECCALC, 188416, 8);"
REFUSED = [
    (row("Add(d, a, b, 8);", "int64"), "Add takes int16, int32, float16 or float32 on the 910B"),
    (row("Abs(d, a, 8);", "bfloat16", chips=BOTH), "not bfloat16"),
    (row("Exp(d, a, 8);", "complex64"), "not complex64"),
    (row("Subs(d, a, 1, 8);"), "Subs exists only on the 950"),
    (row("Adds(d, 1, a, 8);"), "Adds with the scalar first exists only on the 950"),
    (row("Adds(d, a, b, 8);"), "with a tensor as its scalar"),
    (row("Add(d, a, b, 8, 1, {});", "int64", chips=A5), "Add of int64 has only the count form"),
    (row("Add(d, a, b, -8);"), "count of Add is -8"),
    (row("Add(d, a, b, 8, 256, {1, 1, 1, 1, 1, 1});"), "repeatTime of Add is 256"),
    (row("Add(d, a, b, 8, 2, {1, 1, 1, 8, 256, 8});"), "src0RepStride of Add is 256"),
    (row("Abs(d, a, 16, 1, {0, 1, 8, 8});"), "dstBlkStride of Abs is 0"),
    (row("Abs(d[64], d, 128);"), "repeat 1 reads byte 33024 of UB, which repeat 0 wrote"),
    (row("Abs(d, d[8], 64);"), "dst and src of Abs overlap in part"),
    (row("Add(d, d, a, 64, 2, {1, 1, 1, 0, 0, 8});"), "dst and src0 of Add overlap"),
    (row("Div(d, a, d, 64, 2, {1, 1, 1, 0, 8, 0});"), "dst and src1 of Div overlap"),
    (row("Cast(d, as<half>(2), RoundMode::CAST_NONE, 128);"), "dst and src of Cast overlap"),
    (row("ShiftLeft(d, a, 17, 8);", "int16"), "scalarValue of ShiftLeft is 17, outside [0, 16]"),
    (
        row("Cast(d, a, RoundMode::CAST_RINT, 8);", "float32", "int8"),
        "no Cast from float32 to int8",
    ),
    (row("Cast(d, a, RoundMode::CAST_NONE, 8);", "float32", "bfloat16"), "not CAST_NONE"),
    (row("Cast(d, a, RoundMode::CAST_NONE, 8);", "int32", "float32", A5), "not CAST_NONE"),
    (row("Cast(as<int4b_t>(2), a, RoundMode::CAST_RINT, 7);", "float16"), "needs whole bytes"),
    (row("Axpy(d, a, 1, 8);", "float32", "float16"), "Axpy cannot make float16 from float32"),
    (row("Compare(bits, a, b, CMPMODE::LT, 64);", "int32"), "only CMPMODE::EQ"),
    (row("Select(d, bits, a, b, SELMODE(2), 8);", "int32"), "Select takes float16 or float32"),
    (row("Select(d, bits, a, 1.f, SELMODE(2), 8);"), "needs VSEL_TENSOR_SCALAR_MODE"),
]


@pytest.mark.parametrize(
    ("case", "rule", "words"),
    [
        *((case, "instruction", words) for case, words in REFUSED),
        (row("Add(d, a[1], b, 8);"), "alignment", "src0 of Add starts at byte 4"),
        (row("Add(d, a, b, 4097);"), "bounds", "[0, 16388)"),
        (row("Abs(d, a, 9, 2, {1, 260, 8, 255});"), "bounds", "src of Abs"),
        (row(PAST_SELECT + SELECT), None, "the buffers reach byte 188448"),
        (row("Add(d, a, b, 65, 1, {});"), None, "mask of Add is 65"),
        (row("AscendCUtils::SetMask<T>(8);"), None, "use SetVectorMask"),
        (row("Add(d, a, b, 0);", chips=A5), None, "does not promise"),
        (row("Cast(d, as<half>(2)[512], RoundMode::CAST_NONE, 512);"), None, "overlap in part"),
        (row("And(d, a, b, 8);", "int32"), None, "counts 16-bit halves"),
        (row("Compare(bits, a, b, CMPMODE::LT, 70);"), None, "the last 6 are not compared"),
    ],
    ids=lambda x: getattr(x, "code", ""),
)
def test_a_call_that_the_documents_rule_out_is_reported(case, rule, words):
    table.assert_refuses(case, rule, words)


def touched(regions):
    return {
        int(region.start + np.dot(index, region.strides))
        for region in regions
        for index in np.ndindex(region.shape)
    }


@pytest.mark.parametrize(
    ("case", "where"),
    [
        (row("Abs(d, a, 70);"), np.arange(70)),
        (row("Abs(d, a, 20, 3, {2, 1, 17, 8});"), lanes("float32", 20, 3, 2, 17)),
        (row("uint64_t on[] = {0xF8}; Abs(d, a, on, 2, {});"), lanes("float32", range(3, 8), 2)),
        (row("uint64_t on[] = {0x666}; Abs(d, a, on, 1, {});"), [1, 2, 5, 6, 9, 10]),
        (
            row("SetMaskCount(); Abs(d, a, 70, 1, {1, 1, 9, 8});"),
            lanes("float32", 64, 2, 1, 9).ravel()[:70],
        ),
    ],
)
def test_the_log_has_the_lanes_that_a_call_touches(case, where):
    (step,) = vector_steps(table.run(case))
    assert step.op.name == "absolute"
    assert touched(step.writes) == set(np.ravel(where).tolist())


PRICED = row(
    "Add(d, a, b, 4096); Compare(bits, a, b, CMPMODE::LT, 4096); Add(d, a, b, 64, 64, {});"
    "Select(d, bits, a, b, SELMODE(2), 4096);"
)


def test_the_estimate_counts_the_same_vectors_in_every_form():
    found = [(each.calls, each.own / each.cost) for each in work_of(table.run(PRICED))]
    assert found == [(1, 64)] * 4
