"""Vector calls as rows of a table: what each computes from known buffers, or how it is refused."""

import re

import attrs
import numpy as np

from tests.emulator.support import Snippets
from tilecore.cost.work import on_chip_work
from tilecore.emulator.launch import FILLERS

BYTES = 16384  # of each buffer
BOTH, A2, A5 = ("ascend910b", "ascend950"), ("ascend910b",), ("ascend950",)
C_TYPES = {"float32": "float", "float16": "half", "float64": "double", "complex64": "complex64"}

# Buffers a, b and d are loaded from the inputs, and d is stored. Buffer t is fresh.
_SHARED = f"""
constexpr int BYTES = {BYTES};
static LocalTensor<uint8_t> buffers[4];
template <HardEvent event> void pass() {{ SetFlag<event>(0), WaitFlag<event>(0); }}
static void load() {{
    for (int n = 0; n < 4; ++n) buffers[n] = {{TPosition::VECCALC, uint32_t(n * BYTES), BYTES}};
    for (int n = 0; n < 3; ++n) DataCopy(buffers[n], gm<uint8_t>(n), BYTES);
    pass<HardEvent::MTE2_V>();
}}
static void store() {{ pass<HardEvent::V_MTE3>(); DataCopy(gm<uint8_t>(3), buffers[2], BYTES); }}
template <typename T> LocalTensor<T> as(int n) {{ return buffers[n].ReinterpretCast<T>(); }}
"""


def c_type(dtype):
    return C_TYPES.get(dtype, f"{dtype}_t")


@attrs.frozen
class Row:
    """C++ on `a` and `b` of `dtype`, and on `d` and `t` of `result`."""

    code: str
    dtype: str = "float32"
    result: str = attrs.Factory(lambda self: self.dtype, takes_self=True)
    chips: tuple = A2

    def __str__(self):
        return re.sub(r"\s+", " ", f"{self.dtype} {self.result} {self.code}")

    @property
    def body(self):
        source, result = c_type(self.dtype), c_type(self.result)
        return (
            f"using T = {source}; using D = {result}; load(); "
            "auto a = as<T>(0), b = as<T>(1); auto d = as<D>(2), t = as<D>(3); "
            f"auto bits = as<uint8_t>(3);\n{self.code}\nstore();"
        )


def sample(dtype, seed):
    """A full buffer of small numbers, none of them 0."""
    rng, count = np.random.default_rng(seed), BYTES // np.dtype(dtype).itemsize
    sizes = (
        rng.uniform(1, 100, count) if np.dtype(dtype).kind in "iu" else rng.uniform(0.1, 4, count)
    )
    signs = 1 if np.dtype(dtype).kind == "u" else rng.choice([-1, 1], count)
    return (sizes * signs).astype(dtype)


def vector_steps(ran):
    items = ran.log.blocks.batches[0].items
    return [each for each in items if getattr(each, "pipe", "") == "V" and each.writes]


def work_of(ran):
    return [on_chip_work(step, ran.log.launch.hw) for step in vector_steps(ran)]


def padded(values):
    raw = np.ascontiguousarray(values).view(np.uint8).ravel()
    return np.pad(raw, (0, BYTES - raw.size))


class Table:
    """The rows of a file, which are built as one program for each chip."""

    def __init__(self):
        self._bodies = {"ascend910b": {}, "ascend950": {}}
        self._programs = {hw: Snippets(bodies, _SHARED) for hw, bodies in self._bodies.items()}

    def row(self, code, dtype="float32", result=None, chips=A2):
        row = Row(code, dtype, result or dtype, chips)
        for hw in chips:
            self._bodies[hw][str(row)] = row.body
        return row

    def run(self, row, a=(), b=(), d=(), hw=None, filler=FILLERS[0]):
        hw, inputs = hw or row.chips[0], [padded(each) for each in (a, b, d)]
        return self._programs[hw].run(str(row), inputs, [(BYTES, "uint8")], hw, filler)

    def result(self, row, *inputs, **options):
        """What d holds after a run that has no finding."""
        ran = self.run(row, *inputs, **options)
        assert not ran.report.faults, ran.report.faults
        assert not ran.log.cautions, ran.log.cautions
        assert all(each.cycles(ran.log.launch.hw.costs) > 0 for each in work_of(ran))
        return ran.outputs[0].view(row.result)

    def assert_computes(self, row, expected, **inputs):
        """`expected` takes a, b and d, and gives all of d or its first elements."""
        a, b, d = sample(row.dtype, 1), sample(row.dtype, 2), sample(row.result, 3)
        a, b = inputs.get("a", a), inputs.get("b", b)
        wanted = d.copy()
        with np.errstate(all="ignore"):
            first = np.ravel(expected(a, b, d.copy()))
        wanted[: first.size] = first
        for hw in row.chips:
            np.testing.assert_array_equal(self.result(row, a, b, d, hw=hw), wanted)

    def assert_refuses(self, row, rule, words):
        """A rule of None is a caution."""
        for hw in row.chips:
            ran = self.run(row, hw=hw)
            found = ran.report.faults if rule else ran.log.cautions
            assert any(words in x.message and x.rule == (rule or x.rule) for x in found), found
            assert rule or not ran.report.faults


def lanes(dtype, on, repeats, block=1, repeat=8):
    """The elements that each repeat touches. `on` is a count of lanes, or their numbers."""
    per_block = 32 // np.dtype(dtype).itemsize
    on = np.arange(on) if isinstance(on, int) else np.asarray(on)
    starts = np.arange(repeats)[:, None] * repeat + on // per_block * block
    return starts * per_block + on % per_block


def put(d, where, values):
    d[where] = values
    return d
