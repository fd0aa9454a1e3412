"""DataCopy, DataCopyPad, NDDMA and atomic stores, against numpy."""

import numpy as np
import pytest

from tests.emulator.support import Snippets
from tests.support import A2, A5, needs_compiler

pytestmark = needs_compiler
X = np.arange(1, 513, dtype=np.int32)
SPOILED = -1  # the first filler, as an integer

SHARED = """
#define X gm<int32_t>(0)
#define Y gm<int32_t>(1)
template <typename T = int32_t>
LocalTensor<T> ub(int at = 0) { return {TPosition::VECIN, at, 512}; }
LocalTensor<int32_t> loaded() { auto t = ub(); DataCopy(t, X, 512); return t; }
void show(int count, int at = 0) { DataCopyPad(Y, ub(at), {1, 4 * count, 0, 0, 0}); }
constexpr auto COMPACT = PaddingMode::Compact;
constexpr NdDmaConfig NEAREST = {true};
using Pad = DataCopyPadExtParams<int32_t>;
"""


def rows(count, length, pitch):
    return X[: count * pitch].reshape(count, pitch)[:, :length]


def padded(array, left, right, value=SPOILED):
    return np.pad(array, ((0, 0), (left, right)), constant_values=value)


def twice(setting):
    return f"auto t = loaded(); DataCopy(Y, t[8], 8); {setting}; DataCopy(Y, t[16], 8);"


ON_BOTH = {
    "DataCopy(ub(), X[3], 21); show(24);": padded(X[None, 3:19], 0, 8),
    "DataCopy(ub(), X, {3, 1, 2, 1}); show(48);": padded(rows(3, 8, 24), 0, 8),
    "DataCopy(Y, loaded(), {3, 2, 1, 0});": rows(3, 16, 24),
    "DataCopy(ub(2048), loaded()[8], 16); show(16, 2048);": X[8:24],
    "DataCopy(ub(2048), loaded(), {2, 1, 3, 0}); show(16, 2048);": rows(2, 8, 32),
    "DataCopyPad(ub(), X, {3, 20, 8, 0, 0}, {true, 1, 1, 9}); show(24);": padded(
        rows(3, 5, 7), 1, 2, 9
    ),
    "DataCopyPad(ub(), X, {2, 20, 0, 0}, {true, 0, 1, 9}); show(16);": padded(
        rows(2, 5, 5), 0, 3, 9
    ),
    "SetPadValue(7); DataCopyPad(ub(), X, {1, 20, 0, 0, 0}, {false, 2, 0, 9}); show(8);": padded(
        rows(1, 5, 5), 2, 1, 7
    ),
    # With no pad, the documents do not promise the value. What was there is lost all the same.
    "DataCopyPad(loaded(), X, {2, 12, 0, 0, 0}, {true, 0, 0, 9}); show(16);": padded(
        rows(2, 3, 3), 0, 5
    ),
    "DataCopyPad(Y, loaded(), {3, 20, 1, 0, 0});": rows(3, 5, 16),
    "DataCopyPad(loaded(), X[9], {0, 32, 0, 0, 0}, Pad{}); show(8);": X[:8],
    "DataCopy(Y, loaded(), 8);": X[:8],
    "InitGlobalMemory(Y, 40001, 5);": np.full(40001, 5),
}
ON_950 = {
    "DataCopyPad<int32_t, COMPACT>(ub(), X, {3, 12, 8, 0, 0}, Pad{}); show(16);": padded(
        rows(3, 3, 5).reshape(1, 9), 0, 7
    ),
    "DataCopyPad<int32_t, COMPACT>(Y, loaded(), {3, 12, 0, 0, 0});": X[:9],
    "DataCopyPad(ub(), X, {3, 32, -32, 0, 0}, Pad{}); show(24);": np.tile(X[:8], 3),
    """SetLoopModePara({2, 3, 64, 32, 400, 64}, DataCopyMVType::OUT_TO_UB); DataCopy(ub(), X, 8);
    ResetLoopModePara(DataCopyMVType::OUT_TO_UB); DataCopy(ub(), X, 8); show(48);""": rows(
        3, 32, 100
    ).reshape(3, 2, 16)[..., :8],
    "DataCopy(ub(), X, NdDmaParams<int32_t, 2>{{{5, 1}, {1, 3}, {3, 5}}, 0}); show(15);": rows(
        3, 5, 5
    ).T,
    "DataCopy(ub(), X, MultiCopyParams<int32_t, 2>{{{0, 1}, {1, 3}, {3, 5}}, 0}); show(15);": (
        X[:5].repeat(3)
    ),
    "DataCopy<int32_t, 2>(ub(), X, {{{1, 9}, {1, 6}, {3, 2}, {1, 0}, {2, 1}}, 7}); show(18);": (
        np.pad(rows(2, 3, 9), ((0, 1), (1, 2)), constant_values=7)
    ),
    """DataCopy<int32_t, 2, NEAREST>(ub(), X, {{{1, 9}, {1, 6}, {3, 2}, {1, 1}, {2, 0}}, 7});
    show(18);""": np.pad(rows(2, 3, 9), ((1, 0), (1, 2)), "edge"),
}
ATOMICS = {
    twice("SetAtomicAdd<int32_t>()"): X[8:16] + X[16:24],
    twice("SetAtomicMax<int32_t>()"): X[16:24],
    twice("SetAtomicMin<int32_t>()"): X[8:16],
    twice("SetAtomicAdd<int32_t>(); SetAtomicNone()"): X[16:24],
}
FAULTS = [
    (A2, "DataCopy(ub()[1], X, 8);", "alignment", "dst of DataCopy starts at byte 4"),
    (A2, "DataCopy(ub(), {(int32_t*)(given[0] + 2)}, 8u);", "alignment", "2 bytes into"),
    (A2, "DataCopyPad(ub()[504], X, {1, 32, 0, 0, 0}, {true, 0, 1, 0});", "bounds", "2080"),
    (A2, "DataCopy(ub(), X[500], 64);", "bounds", "past its end"),
    (A2, "DataCopy(ub(), X, {4096, 0, 0, 0});", "dma", "blockCount of DataCopy is 4096"),
    (A2, "DataCopyPad(ub(), X, {1, 6, 0, 0, 0}, Pad{});", "dma", "6, which is no multiple of 4"),
    (A2, "DataCopyPad(ub(), X, {1, 4, 0, 0, 0}, {true, 9, 0, 0});", "dma", "leftPadding"),
    (
        A2,
        "DataCopyPad(ub<int64_t>(), gm<int64_t>(0), {1, 8, 0, 0, 0}, {true, 1, 0, 5});",
        "dma",
        "must be 0 for int64",
    ),
    (A2, "DataCopy(ub<bool>(), gm<bool>(0), 32);", "instruction", "does not take bool"),
    (A2, "SetAtomicAdd<uint32_t>();", "instruction", "SetAtomicAdd does not take uint32"),
    (A2, "Fill(gm<int8_t>(1), 8, int8_t(0));", "instruction", "Fill does not take int8"),
    (A2, "DataCopyPad<int32_t, COMPACT>(Y, ub(), {1, 4, 0, 0, 0});", "dma", "Compact"),
    (A2, "DataCopy<int32_t, 1>(ub(), X, {{{1}, {1}, {3}}, 0});", "dma", "NdDmaParams"),
    (A2, "DataCopy({TPosition::A2, 0, 128}, X, 8u);", "dma", "no path from GM to L0A"),
    (A5, "DataCopyPad(Y, ub(), {2, 32, 0, -32, 0});", "dma", "dstStride of DataCopyPad is -32"),
    (A5, "DataCopy<int32_t, 2>(ub(), X, {{{1, 4}, {1, 3}, {4, 2}}, 0});", "dma", "reach element 3"),
    (A5, "SetLoopModePara({1, 1, 0, 8}, DataCopyMVType::OUT_TO_UB);", "alignment", "loop1Dst"),
]
BODIES = [*ON_BOTH, *ON_950, *ATOMICS, *(body for _, body, *_ in FAULTS)]
KERNELS = Snippets({body: body for body in BODIES}, SHARED)


@pytest.mark.parametrize(
    ("hw", "body"), [*((A2, x) for x in ON_BOTH), *((A5, x) for x in ON_BOTH | ON_950)]
)
def test_a_copy_moves_what_numpy_slices(hw, body):
    expected = (ON_BOTH | ON_950)[body].ravel()
    ran = KERNELS.run(body, [X], [(expected.size, "int32")], hw)
    np.testing.assert_array_equal(ran.outputs[0], expected)
    assert ran.rules <= {"sync"}  # the snippets set no flags


@pytest.mark.parametrize("body", ATOMICS)
def test_an_atomic_store_combines_until_it_is_turned_off(body):
    ran = KERNELS.run(body, [X], [(8, "int32")])
    np.testing.assert_array_equal(ran.outputs[0], ATOMICS[body])
    *_, last = (step.transfer for step, *_ in ran.log.steps() if step.transfer)
    assert last.mode == ("write" if "None" in body else "accumulate")


def test_a_padded_load_logs_the_bytes_read_and_the_blocks_written():
    body = "DataCopyPad(ub(), X, {3, 20, 8, 0, 0}, {true, 1, 1, 9}); show(24);"
    load, *_ = (step for step, *_ in KERNELS.run(body, [X], [(24, "int32")]).log.steps())
    assert (load.transfer.box, load.writes[0].shape) == (((3, 7), (5, 1)), (3, 8))


@pytest.mark.parametrize(("hw", "body", "rule", "words"), FAULTS)
def test_a_planted_fault_is_named(hw, body, rule, words):
    faults = KERNELS.run(body, [X], [(64, "int32")], hw).report.faults
    assert [each for each in faults if each.rule == rule and words in each.message], faults
