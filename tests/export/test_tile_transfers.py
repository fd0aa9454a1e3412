"""The tile functions that move data: between GM and UB, and through the cube."""

import itertools

import numpy as np
import pytest

import tilecore as tc
from tests.export.tiles_support import CHIPS, snippets
from tests.support import needs_compiler
from tilecore.device.audit import audit
from tilecore.export.kernel.tiles import Arg, c_type
from tilecore.values.arith import align_up, dense_strides
from tilecore.values.dtypes import numpy_dtype

pytestmark = needs_compiler
F16, BF16, F32 = "float16", "bfloat16", "float32"
ALL = "PipeBarrier<PIPE_ALL>()"
START = """TPipe pipe; const int64_t* w = (const int64_t*)given[0];
using at = LocalTensor<uint8_t>;
tiles::Scratch scratch_{{}}; {};"""


def words(first, count):
    return [f"w[{first + at}]" for at in range(count)]


def view(dtype, buffer, shape, strides, offset="0", memory="ub"):
    dims = ", ".join(f"{{{', '.join(each)}}}" for each in (shape, strides))
    return Arg(
        f"tiles::View<{c_type(dtype)}, {len(shape)}>({buffer}, {dims}, {offset})", dtype, memory
    )


def tensor(number, dtype):
    return Arg(f"gm<{c_type(dtype)}>({number})", dtype, "global")


def moving(calls):
    """The words are a shape of rank 6, and strides in UB, in the input and in the output."""
    tile = view(F16, "ub", words(0, 6), words(6, 6))
    steps = [
        "auto ub = at(TPosition::VECCALC, 0, 163840)",
        calls.load(tile, tensor(1, F16), "3", words(12, 6)),
        calls.store(tensor(2, F16), "0", tile, words(18, 6), False),
    ]
    return f"; {ALL}; ".join(steps)


def indexing(calls):
    rows, indices = view(F32, "ub", ["6", "5"], ["8", "1"]), view("int64", "ub", ["6"], ["1"], "64")
    steps = [
        "auto ub = at(TPosition::VECCALC, 0, 1024)",
        calls.load(indices, tensor(0, "int64"), "0", None),
        calls.load(rows, tensor(1, F32), "0", None),
        calls.store(tensor(2, F32), "0", rows, None, False),
        calls.store(tensor(2, F32), "0", rows, None, True),
        calls.gather(rows, tensor(1, F32), indices, "6", "5", "0"),
        calls.scatter(tensor(2, F32), indices, rows, "6", "5", "0"),
    ]
    return f"; {ALL}; ".join(steps)


def converting(calls):
    """A uint64 as a float and back, in registers."""
    number = Arg("x", F32, "reg")
    load = calls.load(number, tensor(0, "uint64"), "0", None)
    fill = calls.fill(Arg("uint64_t y", "uint64", "reg"), number)
    return f"float {load}; {fill}; gm<uint64_t>(1).SetValue(0, y)"


def multiplying(dtype, relu):
    """The words are m, k, n, and the strides of A and B in L1 and GM. Two steps of 32 make k."""

    def body(calls):
        m, k, n = words(0, 3)
        sums = view(F32, "l0c", [m, n], ["64", "1"], memory="l0c")
        row, table = (
            view(x, y, [n], ["1"], memory=z)
            for x, y, z in ((F32, "row", "l1"), (F32, "bt", "bias"))
        )
        a = view(dtype, "a1", [m, k], words(3, 2), memory="l1")
        b = view(dtype, "b1", [k, n], words(5, 2), memory="l1")
        left = view(dtype, "a2", [m, "depth"], ["32", "1"], memory="l0a")
        right = view(dtype, "b2", ["depth", n], ["64", "1"], memory="l0b")
        steps = [
            "auto a1 = at(TPosition::A1, 0, 16384), b1 = at(TPosition::B1, 16384, 16384),"
            "row = at(TPosition::C1, 32768, 256), a2 = at(TPosition::A2, 0, 8192),"
            "b2 = at(TPosition::B2, 0, 8192), l0c = at(TPosition::CO1, 0, 16384),"
            "bt = at(TPosition::C2, 0, 256)",
            calls.load(a, tensor(1, dtype), "0", words(7, 2)),
            calls.load(b, tensor(2, dtype), "0", words(9, 2)),
            calls.load(row, tensor(3, F32), "0", None),
            calls.copy(table, row),
            f"if (w[11]) {calls.copy(sums, table)}",
            f"for (int64_t done = 0; done < {k}; done += 32) {{int64_t depth = min(32, {k} - done)",
            calls.copy(left, view(dtype, "a1", [m, "depth"], words(3, 2), "done * w[4]", "l1")),
            calls.copy(right, view(dtype, "b1", ["depth", n], words(5, 2), "done * w[5]", "l1")),
            calls.mmad(sums, left, right, "!w[11] && !done"),
            "}",
            calls.store(tensor(4, dtype), "0", sums, None, False, relu),
        ]
        return f"; {ALL}; ".join(steps)

    return body


PRODUCTS = {F16: False, BF16: True, F32: False}
PROGRAM = snippets(
    {"move": moving, "index": indexing, "convert": converting}
    | {x: multiplying(x, relu) for x, relu in PRODUCTS.items()},
    wrap=START,
)


def ran(name, hw, inputs, size, dtype):
    found = PROGRAM.run(name, [np.array(inputs[0], np.int64), *inputs[1:]], [(size, dtype)], hw)
    assert [str(x) for x in audit(found.log, strict=True).faults if x.rule != "coverage"] == []
    return found.outputs[0]


def layouts(hw):
    """A shape, and its strides in UB, in the input and in the output."""
    yield (5000, 3), (16, 1), (7, 1), (3, 1)  # more rows than one call takes
    yield (4, 3, 20), (96, 32, 1), (0, 5, 1), (20, 80, 1)  # rows that repeat and overlap
    yield (9,), (16,), (4,), (1,)
    yield (2, 0, 3), (16, 16, 1), (3, 3, 1), (3, 3, 1)
    if tc.hardware(hw).dma.compact_rows:
        yield (5000, 3), (3, 1), (7, 1), (4, 1)
        yield (33,), (1,), (2,), (3,)
        yield (5, 7), (7, 1), (1, 0), (7, 1)
        shape = (3, 2, 2, 2, 2, 3)
        yield shape, dense_strides(shape), (1, 0, 9, 0, 30, 100), dense_strides(shape)


@pytest.mark.parametrize("hw", CHIPS)
def test_loads_and_stores_take_any_strides_in_gm(hw):
    x = np.random.default_rng(0).integers(2048, size=40000).astype(F16)
    for shape, *strides in layouts(hw):
        given = [n for each in (shape, *strides) for n in (*[1] * (6 - len(shape)), *each)]
        found = ran("move", hw, [given, x], 20000, F16)
        wanted = np.ndarray(shape, F16, x, 6, [2 * by for by in strides[1]])
        assert np.array_equal(
            np.ndarray(shape, F16, found, 0, [2 * by for by in strides[2]]), wanted
        )


@pytest.mark.parametrize("hw", CHIPS)
def test_rows_are_gathered_and_added_at_their_indices(hw):
    table, indices = np.arange(30, dtype=F32).reshape(6, 5), [5, -6, 2, 2, -1, 3]
    wanted = 2 * table
    np.add.at(wanted, indices, table[indices])
    assert np.array_equal(ran("index", hw, [indices, table], 30, F32), wanted.ravel())
    with pytest.raises(AssertionError, match="calls Trap"):
        ran("index", hw, [[6] * 6, table], 30, F32)


@pytest.mark.parametrize("hw", CHIPS)
@pytest.mark.parametrize("dtype", PRODUCTS)
def test_the_cube_multiplies_operands_that_lie_either_way(dtype, hw):
    rng = np.random.default_rng(0)
    for number, flips in enumerate(itertools.product((False, True), repeat=3)):
        m, k, n = (int(rng.choice([1, 7, 16, 24, 33, 50, 64])) for _ in range(3))
        a, b, bias = (rng.integers(-2, 3, shape) for shape in ((m, k), (k, n), n))
        in_l1, in_gm, stored = [], [], []
        for matrix, is_transposed in zip((a, b), flips):
            matrix, way = (matrix.T, -1) if is_transposed else (matrix, 1)
            pitch = 70000 if number == 7 else matrix.shape[1]  # too far apart for one copy
            stored.append(np.zeros((len(matrix), pitch), numpy_dtype(dtype)))
            stored[-1][:, : matrix.shape[1]] = matrix
            in_l1 += [align_up(matrix.shape[1], 16), 1][::way]
            in_gm += [pitch, 1][::way]
        inputs = [[m, k, n, *in_l1, *in_gm, flips[2]], *stored, bias.astype(F32)]
        wanted = a @ b + bias * flips[2]
        wanted = np.maximum(wanted, 0) if PRODUCTS[dtype] else wanted
        assert np.array_equal(ran(dtype, hw, inputs, m * n, dtype), wanted.ravel()), (
            m,
            k,
            n,
            flips,
        )


@pytest.mark.parametrize("number", [0, 255, 2**32 - 1, 2**63, 2**63 + 2**39 + 1, 2**64 - 2**40])
def test_an_unsigned_scalar_rounds_as_in_numpy(number):
    given = np.array([number], np.uint64)
    found = ran("convert", CHIPS[0], [given.view(np.int64)], 1, "uint64")
    assert found == given.astype(F32).astype(np.uint64)
