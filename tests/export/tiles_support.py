"""Running tile functions on the emulator, on layouts that are given at run time.

A `Bench` is one C++ call on tiles of rank 3. Each trial gives it the least scratch that the table
allows, or much more, and compares the whole of the result's buffer.
"""

import attrs
import numpy as np

import tilecore as tc
from tests.emulator.support import Snippets
from tilecore.device.audit import audit
from tilecore.device.log import Region
from tilecore.export.kernel.tiles import Arg, Calls, c_type
from tilecore.kernel.instructions.sets import instruction_set
from tilecore.values.dtypes import itemsize, numpy_dtype

CHIPS = ("ascend910b", "ascend950")
BUFFER_BYTES, MOST_SCRATCH, RANK = 24576, 65536, 3
_WORDS = 2 + 2 * RANK  # a buffer, an offset, a shape and strides
_SHARED = f"""
struct Trial {{
    LocalTensor<uint8_t> buffers[4];
    const int64_t* words;
    template <typename T, int Rank = {RANK}> tiles::Tile<T, Rank> tile(int k) const {{
        const int64_t* w = words + 1 + k * {_WORDS};
        tiles::Dims<Rank> shape, strides;
        for (int axis = 0; axis < Rank; ++axis) {{
            shape[axis] = w[2 + axis], strides[axis] = w[{2 + RANK} + axis];
        }}
        return tiles::View<T, Rank>(buffers[w[0]], shape, strides, w[1]);
    }}
}};
static void trials(void (*step)(const Trial&, tiles::Scratch)) {{
    TPipe pipe;
    Trial t;
    constexpr uint32_t size = {BUFFER_BYTES};
    for (int k = 0; k < 4; ++k) t.buffers[k] = {{TPosition::VECCALC, k * size, size}};
    LocalTensor<uint8_t> rest(TPosition::VECCALC, 4 * size, {MOST_SCRATCH});
    const int64_t* words = (const int64_t*)given[0];
    for (int64_t at = 0; at < words[0]; ++at) {{
        t.words = words + 1 + at * {1 + 4 * _WORDS};
        for (int k = 0; k < 4; ++k) {{
            DataCopy(t.buffers[k], gm<uint8_t>(1)[(4 * at + k) * size], size);
        }}
        PipeBarrier<PIPE_ALL>();
        step(t, {{rest, t.words[0]}});
        PipeBarrier<PIPE_ALL>();
        DataCopy(gm<uint8_t>(2)[at * size], t.buffers[0], size);
        PipeBarrier<PIPE_ALL>();
    }}
}}
"""


def tile(number, dtype, rank=RANK):
    return Arg(f"t.tile<{c_type(dtype)}, {rank}>({number})", dtype)


def chip(hw):
    return instruction_set(tc.hardware(hw))


def snippets(
    bodies, chips=CHIPS, wrap="trials([](const Trial& t, tiles::Scratch scratch_) {{ {}; }});"
):
    """`bodies` has functions from a `Calls` to C++."""
    calls = Calls([tc.hardware(each) for each in chips])
    texts = {name: wrap.format(body(calls)) for name, body in bodies.items()}
    headers, seen = calls.headers(), set()

    def inlined(name):
        if name in seen or name not in headers:
            return ""
        seen.add(name)
        lines = headers[name].replace("#pragma once", "").splitlines()
        named = (inlined(x.split('"')[1]) if x.startswith('#include "') else x for x in lines)
        return "\n".join(named)

    return Snippets(texts, inlined("tiles.h") + _SHARED)


def region(number, dtype, start, shape, strides):
    return Region(str(number), "ub", 0, 1, dtype, int(start), tuple(shape), tuple(strides))


def random_shape(rng, most=2500):
    sizes = (1, 1, 2, 3, 5, 8, 9, 16, 31, 32, 40, 64, 65, 128, 200, 300, 520, 1024, 2100)
    while np.prod(shape := tuple(int(rng.choice(sizes)) for _ in range(RANK))) > most:
        pass
    return shape


def random_region(rng, number, dtype, shape, kind=None, is_source=False):
    """Its `kind` is "dense", "padded", "shifted" or "any"."""
    kind = kind or rng.choice(["dense", "padded", "shifted", "any"])
    lanes, room = 32 // itemsize(dtype), BUFFER_BYTES // itemsize(dtype)
    while True:
        order = rng.permutation(len(shape)) if kind == "any" else range(len(shape))
        strides, span = [0] * len(shape), int(rng.choice([1, 1, 2, 3])) if kind == "any" else 1
        for axis in reversed(order):
            strides[axis] = span
            span *= shape[axis]
            if kind == "padded" and span > 1:
                span = -(-span // lanes) * lanes + lanes * int(rng.integers(2))
            elif kind == "any":
                span += int(rng.integers(3))
        start = (
            int(rng.integers(40)) if kind in ("shifted", "any") else lanes * int(rng.integers(3))
        )
        end = start + sum((n - 1) * by for n, by in zip(shape, strides))
        if end < room:
            break
        kind = "dense" if kind != "any" or rng.random() < 0.1 else kind
    if kind == "any" and rng.random() < 0.3:
        axis = rng.integers(len(shape))
        start, strides[axis] = start + (shape[axis] - 1) * strides[axis], -strides[axis]
    if kind == "any" and is_source and rng.random() < 0.2:  # windows that overlap
        axis = rng.integers(len(shape))
        strides[axis] = min(strides[axis], 1)
    return region(number, dtype, start, shape, strides)


def seen(memory, where):
    """A region of the four buffers, as an array."""
    width, dtype = itemsize(where.dtype), numpy_dtype(where.dtype)
    strides = [by * width for by in where.strides]
    return np.ndarray(where.shape, dtype, memory[int(where.buffer)], where.start * width, strides)


def random_memory(rng, regions, values):
    """`values(dtype, count)` fills each buffer, in the dtype of its first region."""
    memory = np.zeros((4, BUFFER_BYTES), np.uint8)
    for each in reversed(regions):
        count = BUFFER_BYTES // itemsize(each.dtype)
        filled = np.asarray(values(each.dtype, count)).astype(numpy_dtype(each.dtype))
        memory[int(each.buffer)] = filled.view(np.uint8)
    return memory


@attrs.frozen
class Trial:
    regions: list  # the result's first
    memory: np.ndarray
    scratch: int

    @property
    def sources(self):
        return [seen(self.memory, each) for each in self.regions[1:]]


def results(program, name, hw, trials):
    """Each trial's result. The run is strictly sound, and writes to no other lane."""
    words = [len(trials)]
    for trial in trials:
        words.append(trial.scratch)
        for each in (trial.regions * 4)[:4]:
            padding = [1] * (RANK - len(each.shape))
            words += [int(each.buffer), each.start, *each.shape, *padding, *each.strides, *padding]
    inputs = [np.array(words, np.int64), np.concatenate([x.memory.ravel() for x in trials])]
    ran = program.run(name, inputs, [(len(trials) * BUFFER_BYTES, "uint8")], hw)
    assert [str(x) for x in audit(ran.log, strict=True).faults if "'x0'" not in str(x)] == []
    found = []
    for trial, after in zip(trials, ran.outputs[0].reshape(len(trials), 1, -1)):
        found.append(seen(after, trial.regions[0]).copy())
        expected = trial.memory.copy()
        seen(expected, trial.regions[0])[...] = found[-1]
        assert np.array_equal(expected[0], after[0]), trial.regions
    return found
