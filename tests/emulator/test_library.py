"""The library calls of Ascend C against numpy, and their needs for scratch."""

import math

import numpy as np
import pytest

import tilecore as tc
from tests.emulator.support import Snippets
from tests.support import A2, A5, needs_compiler
from tilecore.cost.work import on_chip_work

pytestmark = needs_compiler
A, B = np.random.default_rng(0).uniform([[-0.95], [1.1]], [[0.95], [3]], (2, 256)).astype("f4")
ROWS = A.reshape(8, 32)

# `a` and `b` are loaded, and `y` is stored.
SHARED = """
template <typename T = float>
LocalTensor<T> ub(int at, int size = 256) { return {TPosition::VECCALC, at, size}; }
#define LOADED auto a = ub(0), b = ub(1024), y = ub(2048); auto tmp = ub<uint8_t>(4096, 8192); \\
    DataCopy(a, gm<float>(0), 256); DataCopy(b, gm<float>(1), 256);
template <typename T> LocalTensor<T> as(LocalTensor<float> t) { return t.ReinterpretCast<T>(); }
using AR = Pattern::Reduce::AR;
using RA = Pattern::Reduce::RA;
const uint32_t FULL[] = {8, 32}, RAGGED[] = {8, 29}, COLUMN[] = {8, 1}, ROW[] = {1, 32};
constexpr CumSumConfig DOWN = {false, false, true};
SoftMaxTiling plan;
"""


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    return np.exp(x) / np.exp(x).sum(1, keepdims=True)


def spoiled(array, more):
    return np.pad(array, ((0, 0), (0, more)), constant_values=np.nan)


NUMPY_NAMES = {"Asin": "arcsin", "Acos": "arccos", "Atan": "arctan", "Asinh": "arcsinh"}
NUMPY_NAMES |= {"Atanh": "arctanh"} | {x: x.lower() for x in ("Sin", "Cos", "Tan", "Sign")}
NUMPY_NAMES |= {x: x.lower() for x in ("Sinh", "Cosh", "Tanh", "Floor", "Ceil", "Round", "Trunc")}
ON_910B = {f"{name}(y, a, 256);": getattr(np, same)(A) for name, same in NUMPY_NAMES.items()} | {
    "Acosh(y, b, tmp);": np.arccosh(B),
    "Exp<float, 10>(y, a, tmp, 256);": np.exp(A),
    "Exp<float, false>(y, a, 256);": np.exp(A),
    "Log(y, b);": np.log(B),
    "Log2(y, b, tmp, 256);": np.log2(B),
    "Log10(y, b, 256);": np.log10(B),
    "Erf(y, a, tmp, 7);": np.vectorize(math.erf)(A[:7]),
    "Erfc(y, a);": np.vectorize(math.erfc)(A),
    "Lgamma(y, b, 256);": np.vectorize(math.lgamma)(B),
    "Frac(y, b);": np.modf(B)[0],
    "Sigmoid(y, a);": sigmoid(A),
    "Silu(y, a, 256);": A * sigmoid(A),
    "Swish(y, a, 256, 2.f);": A * sigmoid(2 * A),
    "Gelu(y, a, 256);": A / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (A + 0.044715 * A**3))),
    "FasterGelu(y, a, tmp, 256);": A * sigmoid(1.702 * A),
    "ClampMax(y, a, 0.5f, 256);": np.minimum(A, 0.5),
    "ClampMin(y, a, tmp, 0.5f, 256);": np.maximum(A, 0.5),
    "Power(y, b, a);": B**A,
    "Power(y, a, 3.f, tmp, 256);": A**3,
    "Power<float, false>(y, 2.f, a, 256);": 2**A,
    "Fmod(y, b, a, tmp);": np.fmod(B, A),
    """Xor(as<int16_t>(y), as<int16_t>(a), as<int16_t>(b), 512);
    Xor(as<int16_t>(a), as<int16_t>(y), as<int16_t>(b)); y = a;""": A,
    """auto i = as<int32_t>(a), j = as<int32_t>(b); Arange(i, -2, 1, 5); Power(j, i, 3, 5);
    for (int n = 0; n < 5; ++n) y(n) = j.GetValue(n);""": np.arange(-2, 3) ** 3,
    """auto h = as<half>(b); h(0) = a.GetValue(0); Tanh(h[16], h, 1);
    y(0) = h.GetValue(16);""": np.tanh(A[:1].astype("f2").astype("f4")).astype("f2"),
    "ArithProgression(y, 1.f, 0.5f, 9);": np.arange(1, 5.5, 0.5),
    "ReduceSum<float, AR>(y, a, RAGGED, true);": ROWS[:, :29].sum(1),
    "ReduceSum<float, RA, true>(y, a, tmp, FULL, true);": ROWS.sum(0),
    "ReduceMax<float, RA>(y, a, RAGGED, true);": ROWS[:, :29].max(0),
    "ReduceMin<float, AR>(y, a, FULL, true);": ROWS.min(1),
    "ReduceMean<float, AR>(y, a, FULL, true);": ROWS.mean(1),
    "ReduceProd<float, RA>(y, a, FULL, true);": ROWS.prod(0),
    "Sum(y, a, SumParams{8, 32, 29});": ROWS[:, :29].sum(1),
    "Mean(y, a, tmp, {2, 128, 128});": A.reshape(2, 128).mean(1),
    "CumSum(y, b, a, tmp, {8, 32});": ROWS.cumsum(1),
    "CumSum<float, DOWN>(b, y, a, {8, 32});": ROWS.sum(0),
    "SoftMax(y, a, tmp, plan, {8, 32, 8, 29});": spoiled(softmax(ROWS[:, :29]), 3),
    "SoftMax(a, b, y, a, plan, {8, 32, 8, 32});": ROWS.max(1).repeat(8),
    "Broadcast<float, 2, 1>(y, a, RAGGED, COLUMN, tmp);": A[:8].repeat(29),
    "BroadCast<float, 2, 0>(y, a, FULL, ROW);": np.tile(A[:32], 8),
    # What the documents leave undefined is spoiled.
    "Tanh(a, b, as<uint8_t>(y), 64);": np.full(64, np.nan),
    "DataCopy(y, a, 256); Sin<float, true>(b, y, 8);": np.r_[np.full(8, np.nan), A[8:]],
    "a(1) = 7e4f; Cos(y, a, 2);": np.array([np.cos(A[0]), np.nan]),
}
ON_950 = {
    "Hypot(y, a, b);": np.hypot(A, B),
    "Rint(y, b, 256);": np.rint(B),
    "Clamp(y, b, 1.5f, 2.f, 256);": B.clip(1.5, 2),
    """a(3) = 1 / 0.f; auto c = ub<bool>(3072, 512); IsInf(c, a, 256); LogicalNot(c[256], c, 256);
    Where(y, b, 7.f, c[256], 256);""": np.where(np.arange(256) == 3, 7, B),
    "ReduceSum<float, AR>(y, a, RAGGED, false);": A[: 8 * 29].reshape(8, 29).sum(1),
    """uint32_t to[] = {2, 3, 5}, from[] = {2, 1, 5}; BroadcastTiling how;
    GetBroadcastTilingInfo<float>(3, to, from, false, how); Broadcast(y, a, to, from, &how);""": (
        A[:10].reshape(2, 1, 5).repeat(3, 1)
    ),
}
FAULTS = [
    ("Tanh(a, a, 64);", "instruction", "dst and src of Tanh share 256 bytes"),
    ("Trunc(a[8], a, 64);", "instruction", "dst and src of Trunc share 224 bytes"),
    ("Erf(y, a, as<uint8_t>(a), 64);", "instruction", "src and sharedTmpBuffer of Erf"),
    ("Erf(y, a, ub<uint8_t>(4096, 736), 8);", "capacity", "at least 768 bytes"),
    (
        "ub<uint8_t>(16384, tilecore::capacity(tilecore::Memory::UB) - 16768); Sigmoid(y, a);",
        "capacity",
        "the free UB is only 128",
    ),
    ("ReduceSum<float, RA>(y, a, tmp[8160], FULL, true);", "capacity", "at least 1024 bytes"),
    ("Tanh(as<int32_t>(y), as<int32_t>(a));", "instruction", "Tanh does not take int32"),
    ("Tanh(as<complex64>(y), as<complex64>(a));", "instruction", "does not take complex64"),
    ("ReduceSum<half, AR>(as<half>(y), as<half>(a), FULL, true);", "instruction", "float16"),
    ("ReduceMax<float, AR>(y, a, RAGGED, false);", "instruction", "srcInnerPad"),
    ("Where(y, a, b, ub<bool>(3072), 8);", "instruction", "this chip has no Where"),
    ("Sin(y[1], a, 8);", "alignment", "dst of Sin starts at byte 4"),
    ("Sum(y, a, SumParams{2, 29, 29});", "alignment", "inner of Sum is 29"),
    ("Broadcast<float, 2, 1>(y, a, FULL, ROW);", "instruction", "1 into 8 on axis 0"),
    ("Sin(y, a, 257);", "bounds", "dst of Sin spans bytes [0, 1028)"),
]
IN_PLACE = ["Floor(a, a, 256);", "Trunc(a, a, 256);"]
BODIES = [*ON_910B, *ON_950, *IN_PLACE, *(body for body, *_ in FAULTS)]
KERNELS = {
    hw: Snippets({x: f"LOADED {x} DataCopy(gm<float>(2), y, 256);" for x in bodies}, SHARED)
    for hw, bodies in {A2: [x for x in BODIES if x not in ON_950], A5: ON_950}.items()
}


def run(body, hw=A2):
    return KERNELS[hw].run(body, [A, B], [(256, "float32")], hw)


@pytest.mark.parametrize("body", ON_910B | ON_950)
def test_a_library_call_gives_numpys_values(body):
    expected = (ON_910B | ON_950)[body].ravel()
    ran = run(body, A5 if body in ON_950 else A2)
    np.testing.assert_allclose(ran.outputs[0][: expected.size], expected, rtol=2e-6, atol=2e-6)
    assert ran.rules <= {"sync"}  # the snippets set no flags


@pytest.mark.parametrize(("body", "rule", "words"), FAULTS)
def test_a_planted_fault_is_named(body, rule, words):
    faults = run(body).report.faults
    assert [each for each in faults if each.rule == rule and words in each.message], faults


def test_in_place_is_a_caution_only_where_the_documents_forbid_it():
    floor, trunc = (run(body) for body in IN_PLACE)
    assert floor.rules | trunc.rules <= {"sync"}
    assert (len(floor.log.cautions), len(trunc.log.cautions)) == (1, 0)


def test_a_call_logs_its_price_and_its_scratch():
    tanh, erf = (
        next(step for step, *_ in run(body).log.steps() if step.kind == "map")
        for body in ("Tanh(y, a, 256);", "Erf(y, a, tmp, 7);")
    )
    assert (tanh.op.name, [each.shape for each in tanh.writes]) == ("tanh", [(256,), (1024,)])
    assert [each.shape for each in erf.writes] == [(7,), (768,)]
    assert on_chip_work(erf, tc.hardware(A2)).own == 12
