"""The cube's calls: a tiled matmul against numpy, each layout by itself, and planted faults."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

from tests.emulator.support import Snippets
from tests.support import A2, A5, needs_compiler
from tilecore.cost.work import on_chip_work

pytestmark = needs_compiler
M, N, K = 45, 50, 70

SHARED = """
using P = TPosition;
constexpr bool IS_950 = __NPU_ARCH__ == 3510;
template <HardEvent event> void await() { SetFlag<event>(0), WaitFlag<event>(0); }
int parts(int size, int unit) { return (size + unit - 1) / unit; }

// Leaves a tile in L0 with k along its rows. `is_turned` says that GM has k down its columns.
template <typename T>
void load(LocalTensor<T> l0, LocalTensor<T> l1, GlobalTensor<T> from, int rows, int k, int pitch,
          bool is_turned, bool is_zz) {
    constexpr int LANES = 32 / sizeof(T), FRACTAL = 16 * LANES;
    int down = parts(rows, 16), across = parts(k, LANES);
    DataCopy(l1, from, Nd2NzParams{1, is_turned ? k : rows, is_turned ? rows : k, 0, pitch,
                                   32, 1, 0});
    await<HardEvent::MTE2_MTE1>();
    if (IS_950) {
        int steps = is_turned ? down * 16 / LANES : across;
        return LoadData(l0, l1, LoadData2DParamsV2{0, 0, is_turned ? parts(k, 16) : down, steps,
                                                   2, down, is_turned, 0});
    }
    if (is_turned && sizeof(T) == 4) {
        LoadData3DParamsV2<T> map = {{}, 1, 32, 32, rows, k};
        return map.enTranspose = true, LoadData(l0, l1, map);
    }
    for (int row = 0; row < down; ++row) {
        LoadData(l0[row * (is_zz ? across : 1) * FRACTAL], l1, LoadData2DParams{
            is_turned ? 2 * row : row, across, is_turned ? 1 : 2, 0, is_zz ? 0 : down - 1,
            is_turned});
    }
}

// relu(a @ b + bias), in tiles of 32 each way.
template <typename T, typename Sum>
void matmul(bool turns_a, bool turns_b, int M = 45, int N = 50, int K = 70) {
    LocalTensor<T> a1(P::A1, 0, 1024), b1(P::B1, 4096, 1024), a(P::A2, 0, 1024), b(P::B2, 0, 1024);
    LocalTensor<Sum> bias1(P::C1, 8192, 32), bias(P::C2, 0, 32), c(P::CO1, 0, 1024);
    for (int i = 0; i < M; i += 32) for (int j = 0; j < N; j += 32) {
        int m = min(32, M - i), n = min(32, N - j);
        DataCopy(bias1, gm<Sum>(2)[j], {1, 1, n, 0, n, 1, 1, 0});
        await<HardEvent::MTE2_MTE1>();
        DataCopy(bias, bias1, {1, IS_950 ? 4 : 2, 0, 0});
        for (int at = 0; at < K; at += 32) {
            int k = min(32, K - at);
            load(a, a1, gm<T>(0)[turns_a ? at * M + i : i * K + at], m, k, turns_a ? M : K,
                 turns_a, true);
            load(b, b1, gm<T>(1)[turns_b ? j * K + at : at * N + j], n, k, turns_b ? K : N,
                 !turns_b, false);
            await<HardEvent::MTE1_M>();
            MmadParams params = {m, n, k, at + k < K ? 2 : 3, at == 0, false};
            params.kDirectionAlign = turns_a;
            Mmad(c, a, b, params);
            PipeBarrier<PIPE_M>(), await<HardEvent::M_MTE1>(), await<HardEvent::MTE1_MTE2>();
        }
        FixpipeParamsV220 out = {n, m, parts(m, 16) * 16, N, true};
        out.unitFlag = 3;
        Fixpipe(gm<Sum>(3)[i * N + j], c, out);
    }
}

MmadParams of(int m, int n, int k) { return {m, n, k, 0, false, true}; }

// Small tensors, and a `c` that is a 16 by 48 product of bytes.
#define SMALL LocalTensor<int8_t> l1(P::A1, 0, 4096), a(P::A2, 0, 1024), b(P::B2, 0, 2048); \\
    LocalTensor<int32_t> c(P::CO1, 0, 768); auto y = gm<int32_t>(3); \\
    DataCopy(l1, gm<int8_t>(0), 512); DataCopy(l1[512], gm<int8_t>(1), 1536); \\
    LoadData(a, l1, {0, 1, 1}); LoadData(b, l1, {1, 3, 1}); Mmad(c, a, b, of(16, 48, 32));
template <typename T, typename U> auto as(LocalTensor<U> t) { return LocalTensor<T>(t.place); }
constexpr uint64_t HALVED = 0x3F000000, SIGNED = 1ul << 46, PLUS_3 = 3ul << 37;
"""
TYPES = {"half": "float16", "bfloat16_t": bfloat16, "float": "float32", "int8_t": "int8"}
SUMS = {name: "int32_t" if name == "int8_t" else "float" for name in TYPES}
MATMULS = {
    (name, a, b): f"matmul<{name}, {SUMS[name]}>({a}, {b});"
    for name in TYPES
    for a, b in [(0, 1), (1, 0), (0, 0), (1, 1)][: {"int8_t": 1, "bfloat16_t": 2}.get(name, 4)]
}

X, W = (np.random.default_rng(n).integers(-4, 5, (n, 32), np.int8) for n in (16, 48))
C = X.astype(np.int32) @ W.T
SCALES = np.arange(1, 49, dtype=np.float32)


def nz(matrix, lanes):
    return np.concatenate([matrix[:, at : at + lanes].ravel() for at in range(0, 48, lanes)])


ON_BOTH = {
    "Fixpipe<int32_t, int32_t, CFG_NZ>(y, c, {48, 16, 16, 32});": nz(C, 16),
    "Fixpipe(y, c, {16, 16, 16, 16, false, NoQuant, 0, 3, 1, 256});": nz(C, 16),
    "Fixpipe(gm<half>(3), c, {48, 16, 16, 48, false, DEQF16, HALVED});": (C / 2).astype("f2"),
    """LocalTensor<uint64_t> scales(P::C1, 4096, 48); DataCopy(scales, gm<uint64_t>(2), 48);
    Fixpipe(gm<half>(3), c, scales, {48, 16, 16, 48, false, VDEQF16});""": (C * SCALES).astype(
        "f2"
    ),
    """Fixpipe<int8_t, int32_t, CFG_NZ>(gm<int8_t>(3), c,
    {48, 16, 16, 16, true, REQ8, HALVED | SIGNED | PLUS_3});""": nz(
        np.rint(C.clip(0) / 2) + 3, 32
    ).astype("i1"),
    """SetFixpipeNz2ndFlag(1, 0, 0);
    DataCopy(y, c, DataCopyCO12DstParams{48, 16, 48, 16, NoQuant, 1, false, true});""": C.clip(0),
    """Fixpipe(y, c, {48, 16, 16, 48}); SetAtomicAdd<int32_t>();
    Fixpipe(y, c, {48, 16, 16, 48});""": 2 * C,
    # With one row, A is read as a plain vector.
    "Mmad(c, a, b, of(1, 16, 64)); Fixpipe(y, c, {16, 1, 16, 16});": (
        X[0].astype("i4") @ W[:16].T + X[1].astype("i4") @ W[16:32].T
    ),
    """LoadDataWithTranspose(b, l1[512], {0, 1, 1}); Mmad(c, a, b, of(16, 32, 32));
    Fixpipe(y, c, {32, 16, 16, 32});""": X.astype("i4") @ W[:32],
    # The rest of a fractal is undefined.
    "Mmad(c, a, b, of(15, 14, 32)); Fixpipe(y, c, {16, 16, 16, 16});": np.pad(
        C[:15, :14], ((0, 1), (0, 2)), constant_values=-1
    ),
    """auto h = as<half>(l1); Fill(h, {1, 16, 0, 2}); LocalTensor<float> bias(P::C2, 0, 32);
    DataCopy(bias, h, {1, IS_950 ? 2 : 1, 0, 0}); LoadData(as<half>(a), h, {0, 1, 1});
    LoadData(as<half>(b), h, {0, 1, 1});
    Mmad(as<float>(c), as<half>(a), as<half>(b), bias, of(16, 16, 5));
    Fixpipe(gm<half>(3), as<float>(c), {16, 16, 16, 16, false, F322F16});""": np.full(
        256, 22, "f2"
    ),
}
ON_910B = {
    """auto h = as<half>(l1); DataCopy(as<uint64_t>(l1), gm<uint64_t>(2), 48);
    Fixpipe<half, int32_t, CFG_NZ>(h, c, as<uint64_t>(l1), {48, 16, 16, 16, false, VDEQF16});
    DataCopy(gm<half>(3), h, 768);""": nz(C * SCALES, 16).astype("f2"),
    """Fixpipe<half, int32_t, CFG_NZ>(as<half>(l1), c, {48, 16, 16, 16, false, DEQF16, HALVED});
    DataCopy(gm<half>(3), as<half>(l1), 768);""": nz(C / 2, 16).astype("f2"),
}
ON_950 = {
    """FixpipeParamsArch3510<CO2Layout::COLUMN_MAJOR> out = {48, 16, 16, 16};
    out.params = {1, 0, 0, 1}; Fixpipe<int32_t, int32_t, CFG_COLUMN_MAJOR>(y, c, out);""": C.T,
    """LocalTensor<int32_t> ub(P::VECIN, 0, 768);
    Fixpipe(ub, c, FixpipeParamsArch3510<>{48, 16, 16, 48}); DataCopy(y, ub, 768);""": C,
    """DataCopy(l1, gm<int8_t>(0), Dn2NzParams{1, 16, 32, 0, 16, 16, 1, 0});
    LoadData(a, l1, {0, 1, 1}); Mmad(c, a, b, of(16, 48, 32));
    Fixpipe(y, c, {48, 16, 16, 48});""": (X.reshape(32, 16).T.astype("i4") @ W.T),
}
FAULTS = [
    (A2, "DataCopy(l1, gm<int8_t>(0), {1, 2, 8, 0, 70000, 16, 1, 0});", "dma", "is 70000"),
    (A2, "LoadData(a[32], l1, {0, 1, 1});", "alignment", "no multiple of 512"),
    (A2, "LoadData(a, l1, {0, 3, 1});", "bounds", "dst of LoadData spans bytes [0, 1536)"),
    (A2, "LoadData(a, l1, {0, 1, 1, 0, 0, true});", "instruction", "16-bit types only"),
    (
        A2,
        "LoadData(a, l1, LoadData2DParamsV2{0, 0, 1, 1, 1, 1, 0, 0});",
        "dma",
        "no LoadData2DParamsV2",
    ),
    (A2, "LoadData(a, b, {0, 1, 1});", "dma", "no path from L0B to L0A"),
    (A2, "Mmad(c, b, b, of(16, 16, 16));", "instruction", "fm of Mmad is in L0B"),
    (A2, "Mmad(c, a, b, of(16, 16, 4096));", "instruction", "k of Mmad is 4096"),
    (A2, "Mmad(c, a, b, of(17, 17, 1));", "bounds", "dst of Mmad spans bytes [0, 4096)"),
    (
        A2,
        "Mmad(as<float>(c), a, b, of(16, 16, 16));",
        "instruction",
        "int8 times int8 into float32",
    ),
    (A2, "Fixpipe(gm<half>(3), c, {48, 16, 16, 48});", "instruction", "int32 into float16"),
    (A2, "Fixpipe<int32_t, int32_t, CFG_NZ>(y, c, {40, 16, 16, 32});", "dma", "nSize"),
    (A2, "Fixpipe(y, c, {48, 16, 16, 48, 0, NoQuant, 0, 1, 0, 0, 3});", "sync", "its unitFlag"),
    (A2, "Fixpipe(LocalTensor<int32_t>(P::VECIN, 0, 8), c, {8, 1, 16, 8});", "dma", "L0C to UB"),
    (
        A2,
        "DataCopy(LocalTensor<float>(P::C2, 0, 32), as<bfloat16_t>(l1), {1, 1, 0, 0});",
        "instruction",
        "does not take bfloat16",
    ),
    (A5, "LoadData(a, l1, LoadData2DParamsV2{0, 0, 1, 1, 1, 1, true, 0});", "dma", "mStep"),
    (A5, "LoadDataWithTranspose(a, l1, {0, 1, 1});", "dma", "no path from L1 to L0A"),
    (A5, "Fill(as<half>(a), {1, 1, 0, 0});", "dma", "cannot write to L0A"),
]
SMALL = {A2: ON_BOTH | ON_910B, A5: ON_BOTH | ON_950}
KERNELS = {
    hw: Snippets(
        MATMULS | {x: f"SMALL {x}" for x in [*cases, *(f[1] for f in FAULTS if f[0] == hw)]}, SHARED
    )
    for hw, cases in SMALL.items()
}


def multiplied(hw, name, turns_a, turns_b):
    rng, wide = np.random.default_rng(0), SUMS[name].removesuffix("_t").replace("float", "float32")
    a, b, bias = (rng.integers(-9, 10, shape) for shape in ((M, K), (K, N), N))
    inputs = [
        (x.T if turns else x).astype(TYPES[name]) for x, turns in ((a, turns_a), (b, turns_b))
    ]
    key = name, turns_a, turns_b
    ran = KERNELS[hw].run(key, [*inputs, bias.astype(wide)], [(M * N, wide)], hw)
    return ran, (a @ b + bias).clip(0).ravel()


def run_small(hw, body, output):
    return KERNELS[hw].run(body, [X, W, SCALES.view("u4").astype("u8")], [output], hw)


@pytest.mark.parametrize("hw", [A2, A5])
@pytest.mark.parametrize("case", MATMULS, ids=str)
def test_a_tiled_matmul_with_tails_is_exact_and_has_no_fault(hw, case):
    ran, expected = multiplied(hw, *case)
    np.testing.assert_array_equal(ran.outputs[0], expected)
    assert not ran.report.faults


def test_an_mmad_is_priced_by_its_fractals():
    ran, _ = multiplied(A2, "half", 0, 0)
    steps = [step for step, *_ in ran.log.steps() if step.kind == "mmad"]
    assert (steps[-1].reads[0].shape, steps[-1].writes[0].shape) == ((13, 6), (13, 18))
    assert on_chip_work(steps[-1], ran.log.launch.hw).steps == 2


@pytest.mark.parametrize(("hw", "body"), [(hw, x) for hw, cases in SMALL.items() for x in cases])
def test_each_layout_and_conversion(hw, body):
    expected = SMALL[hw][body].ravel()
    ran = run_small(hw, body, (expected.size, expected.dtype.name))
    np.testing.assert_array_equal(ran.outputs[0], expected)
    assert ran.rules <= {"sync"}  # the snippets set no flags


@pytest.mark.parametrize(("hw", "body", "rule", "words"), FAULTS)
def test_a_planted_fault_is_named(hw, body, rule, words):
    faults = run_small(hw, body, (768, "int32")).report.faults
    assert [each for each in faults if each.rule == rule and words in each.message], faults
