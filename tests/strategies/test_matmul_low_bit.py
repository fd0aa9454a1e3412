"""The cube's own modes: int4 on the 910B, and fp8 or fp4 with block scales on the 950."""

import attrs
import numpy as np
import pytest

import tilecore as tc
from tests.support import A2, A5, assert_right
from tilecore.device.dry import record
from tilecore.engine.tiling import launch_of
from tilecore.plugin import numpy_dtype

FP4, FP8, SCALE = "float4_e2m1fn", "float8_e4m3fn", "float8_e8m0fnu"


def scaled(x, scales, axis=-1):
    return x.astype("float32") * np.repeat(scales.astype("float32"), 32, axis)


def integers(a, b):
    return a.astype("int32") @ b.astype("int32")


def by_columns(a, b, sa, sb):
    return scaled(a, sa) @ scaled(b, sb, -2)


def linear(a, b, sa, sb, bias):
    def full(x, s):
        return (x.astype("float32").reshape(*s.shape, 32) * s[..., None]).reshape(x.shape)

    return np.tanh(full(a, sa.astype("float32")) @ full(b, sb.astype("float32")).T + bias)


def experts(a, b, sa, sb):
    parts = (slice(0, 3), slice(3, None))
    return np.concatenate([by_columns(a[at], b[e], sa[at], sb[e]) for e, at in enumerate(parts)])


MX4, MX8 = ([x, x, SCALE, SCALE] for x in (FP4, FP8))
CASES = {
    "int4": (integers, [(37, 200), (200, 70)], "int4", A2),
    "w4a4": (
        lambda a, b, s: integers(a, b.T) * s,
        [(2, 9, 70), (41, 70), (41,)],
        ["int4", "int4", "float32"],
        A2,
    ),
    "mxfp4": (by_columns, [(19, 192), (192, 70), (19, 6), (6, 70)], MX4, A5),
    "mxfp8": (linear, [(37, 192), (41, 192), (37, 6), (41, 6), (41,)], [*MX8, "float32"], A5),
    "experts": (experts, [(9, 192), (2, 192, 41), (9, 6), (2, 6, 41)], MX8, A5),
    "one side": (
        lambda a, b, s: a.astype("float32") @ scaled(b, s).T,
        [(5, 192), (9, 192), (9, 6)],
        [FP4, FP4, SCALE],
        A5,
    ),
}


def tile(name, **config):
    function, shapes, dtypes, hw = CASES[name]
    return tc.tile(tc.operator(function), shapes, dtypes, hw, None, config)


@pytest.mark.parametrize("name", CASES)
def test_the_cube_takes_them_as_they_are(name):
    tiling = tile(name)
    assert tiling.strategy == "matmul.low_bit"
    assert tc.check(tiling, strict=True).ok


@pytest.mark.parametrize("name", ["int4", "mxfp4", "mxfp8"])
def test_small_blocks_and_slices_of_k(name):
    tiling = tile(name, bn=64, bk=128, bk0=64, split_k=2, max_cores=3)
    assert tiling.strategy == "matmul.low_bit"
    assert_right(tiling)


def test_each_scale_meets_its_own_block():
    ones, powers = np.ones((2, 128), numpy_dtype(FP4)), np.exp2([[0, 1, 2, 3], [-1, 0, 4, 0]])
    inputs = [ones, ones.T.copy(), *(x.astype(numpy_dtype(SCALE)) for x in (powers, powers.T))]
    tiling = tc.tile(tc.operator(by_columns), inputs)
    assert tiling.strategy == "matmul.low_bit"
    assert tc.run(tiling, *inputs)[0].tolist() == [[2720, 2384], [2384, 8264]]


def test_two_elements_share_a_byte_and_a_step_takes_twice_as_many():
    config = {"bm": 128, "bn": 128, "bk": 512, "bk0": 128}
    four, eight = (
        tc.tile(tc.operator(integers), [(2048, 4096), (4096, 2048)], dtype, A2, None, config)
        for dtype in ("int4", "int8")
    )
    sizes = [{x.memory: x.bytes for x in each.buffers} for each in (four, eight)]
    assert all(2 * sizes[0][memory] == sizes[1][memory] for memory in ("l1", "l0a", "l0b"))
    assert tc.estimate(four).bound_us < 0.55 * tc.estimate(eight).bound_us
    assert tc.estimate(four).time_us < 0.8 * tc.estimate(eight).time_us


@pytest.mark.parametrize(
    ("function", "shapes", "dtypes", "hw"),
    [
        (integers, [(5, 65), (65, 8)], "int4", A2),  # rows start within a byte
        (lambda a, b: integers(a.T, b), [(64, 6), (64, 8)], "int4", A2),
        (by_columns, [(5, 96), (96, 8), (5, 3), (3, 8)], MX8, A5),
        (
            lambda a, b, sa, sb: (a * sa.astype("f4")) @ (b * sb.astype("f4")),
            [(64, 64)] * 4,
            MX8,
            A5,
        ),
    ],
)
def test_what_the_modes_cannot_take_is_widened(function, shapes, dtypes, hw):
    tiling = tc.tile(tc.operator(function), shapes, dtypes, hw)
    assert tiling.strategy == "matmul.fused"
    assert_right(tiling)


@pytest.mark.parametrize(
    ("depth", "sides", "words"),
    [(64, 1, "scales on both operands"), (64, 0, "scales on both"), (32, 2, "multiple of 64")],
)
def test_the_rules_of_mmad_mx(depth, sides, words):
    def kernel(core):
        source, scales = core.alloc("x", "l1", (64, 64), FP4), core.alloc("s", "l1", (64, 2), SCALE)
        a, b = (core.alloc(memory, memory, (64, 64), FP4) for memory in ("l0a", "l0b"))
        for at, (dst, turn) in enumerate([(a, lambda x: x), (b, lambda x: x.T)]):
            core.copy_scaled(dst, source, turn(scales)) if at < sides else core.copy(dst, source)
        core.mmad(core.alloc("sums", "l0c", (64, 64), "float32"), a[:, :depth], b[:depth], True)

    log = record(attrs.evolve(launch_of(tile("mxfp4")), kernel=kernel))
    assert any(words in fault.message for fault in log.faults)
