"""`view.strided`: what it moves, how it moves it, and how near to the roofline that is."""

import attrs
import numpy as np
import pytest

import tilecore as tc
from tests.support import BIG_CHIPS, CHIPS, assert_right, rules
from tilecore.device.dry import record
from tilecore.engine.tiling import launch_of


def rope_half(x, cos, sin):
    a, b = np.split(x, 2, -1)
    return x * cos[:, None] + np.concatenate([-b, a], -1) * sin[:, None]


def rope_interleaved(x, cos, sin):
    even, odd, c, s = x[..., ::2], x[..., 1::2], cos[:, None], sin[:, None]
    return np.stack([even * c - odd * s, odd * c + even * s], -1).reshape(x.shape)


def halves(x):
    return x[:, : x.shape[1] // 2] * x[:, x.shape[1] // 2 :]


def causal_convolution(x, w, bias):
    padded, length = np.pad(x, [(0, 0), (3, 0), (0, 0)]), x.shape[1]
    y = sum(padded[:, k : k + length] * w[k] for k in range(4)) + bias
    return y / (1 + np.exp(-y))


def two_shapes(x, s):
    return x / s[:, None], np.log(s)


def tiled(function, shapes, dtype="float16", hw="ascend950", **config):
    tiling = tc.tile(tc.operator(function), shapes, dtype, hw, config=config)
    assert tiling.strategy == "view.strided"
    return tiling


def transfers(tiling):
    steps = record(launch_of(tiling)).steps()
    return [(step.transfer, len(batch.cores)) for step, batch, _ in steps if step.transfer]


@pytest.mark.parametrize("hw", CHIPS)
@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (rope_half, [(19, 4, 32), (19, 32), (19, 32)]),
        (rope_interleaved, [(19, 4, 30), (19, 15), (19, 15)]),
        (causal_convolution, [(2, 21, 50), (4, 50), (50,)]),
        (two_shapes, [(37, 200), (37,)]),
        (lambda x, y: (x + y, y * 2), [(9, 70), (70,)]),
        (lambda x: x.T, [(2,) * 9]),
        (lambda x, y: np.concatenate([x, y], 1), [(0, 3, 5), (0, 2, 5)]),
        (lambda x: (x[:0], x[::-1].T), [(4, 5)]),
        (lambda x: (x[2, 3], x[0, 0] * x[1]), [(4, 5)]),
    ],
)
def test_it_is_right_on_every_chip(function, shapes, hw):
    assert_right(tiled(function, shapes, hw=hw, tile_elements=300))


@pytest.mark.parametrize("hw", BIG_CHIPS)
@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda x: x.T, [(1024, 1024)]),
        (lambda x: x.transpose(0, 3, 1, 2), [(4, 128, 128, 3)]),
        (lambda x: x.transpose(0, 2, 3, 1), [(4, 3, 128, 128)]),
        (lambda x: x.transpose(1, 0, 2), [(512, 512, 2)]),
        (lambda x: x[:, ::-1], [(512, 1024)]),
        (lambda x: x[:, 1::3], [(512, 1024)]),
        (lambda x: x.repeat(2, 1), [(512, 1024)]),
        (lambda x, y, z: np.stack([x, y, z], -1), [(512, 1024)] * 3),
    ],
)
def test_gm_is_moved_in_long_rows(function, shapes, hw):
    moved = transfers(tiled(function, shapes, "float32", hw))
    for mode in ("read", "write"):
        rows = [(each.rows * n, each.row_bytes) for each, n in moved if each.mode == mode]
        assert sum(n * size for n, size in rows) >= 256 * sum(n for n, _ in rows)


@pytest.mark.parametrize("hw", BIG_CHIPS)
@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "bfloat16", "float32", "int32"])
def test_the_chip_can_take_every_step(dtype, hw):
    def moved(x):
        return np.stack([x[::-1, ::-3], x[:, ::3]], -1), np.pad(x, 1, constant_values=1).T

    assert tc.audit(tiled(moved, [(3000, 5170)], dtype, hw), strict=True).faults == ()
    assert_right(tiled(moved, [(9, 20)], dtype, hw))


def test_even_and_odd_elements_share_one_load():
    moved = transfers(tiled(rope_interleaved, [(64, 8, 128), (64, 64), (64, 64)]))
    loaded = sum(n * each.rows * each.row_bytes for each, n in moved if each.tensor == "x")
    assert loaded == 64 * 8 * 128 * 2


def test_a_wide_step_does_not_load_its_gaps():
    moved = transfers(tiled(lambda x: x[:, 5], [(1000, 500)], "float32"))
    assert sum(n * each.rows * each.row_bytes for each, n in moved if each.mode == "read") == 4000


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (rope_half, [(4096, 32, 128), (4096, 128), (4096, 128)]),
        (rope_interleaved, [(4096, 32, 128), (4096, 64), (4096, 64)]),
        (halves, [(4096, 24576)]),
        (lambda x: tuple(np.split(x, [4096, 5120], -1)), [(4096, 6144)]),
        (lambda past, new: np.concatenate([past, new], 2), [(8, 8, 4096, 128), (8, 8, 1, 128)]),
        (lambda x: x.transpose(0, 2, 1, 3), [(64, 32, 512, 128)]),
        (lambda x: x.T, [(4096, 4096)]),
    ],
)
def test_real_sizes_are_estimated_within_twice_the_roofline(function, shapes):
    estimate = tc.estimate(tiled(function, shapes, "bfloat16"))
    assert estimate.time_us < 2 * estimate.bound_us


def test_two_halves_of_one_input_are_as_quick_as_two_inputs():
    packed = tiled(halves, [(4096, 24576)], "bfloat16", "ascend910b")
    apart = tc.tile("mul", [(4096, 12288)] * 2, "bfloat16", "ascend910b")
    assert tc.estimate(packed).time_us < 1.05 * tc.estimate(apart).time_us


def test_many_small_pieces_spread_over_the_cores():
    def shuffled(x):
        return np.concatenate(np.split(x, np.cumsum(range(1, 24)).tolist(), 1)[::-1], 1)

    tiling = tiled(shuffled, [(8, 300)], "float32")
    assert tiling.block_dim == len(set(tiling.data.first_cores)) == 24
    assert_right(tiling)


def test_a_small_ub_gives_small_tiles_and_then_a_reason():
    operator, shapes = tc.operator(lambda x: x[::-1, ::3].T), [(40, 100)]
    engine = tc.Engine()
    small, tiny = (engine.hardware("ascend310p", ub_bytes=size) for size in (512, 32))
    assert_right(engine.tile(operator, shapes, "float32", small))
    with pytest.raises(tc.TilecoreError, match="needs 64 bytes or more, and UB has 32"):
        engine.tile(operator, shapes, "float32", tiny)


def test_windows_in_the_same_bytes_are_a_fault():
    tiling = tiled(lambda x, y: x.T + y[::-1], [(9, 20), (20, 9)])
    report = tc.audit(attrs.evolve(tiling, data=attrs.evolve(tiling.data, places=[0, 0, 0])))
    assert rules(report) == {"record"} and "in the same bytes" in report.faults[0].message


def test_tuning_tries_other_tiles():
    operator, shapes = tc.operator(lambda x: x[:, ::-1]), [(100, 2000)]
    tuned = tc.tune(operator, shapes, "float32", budget=8)
    assert tc.estimate(tuned).time_us < tc.estimate(tc.tile(operator, shapes, "float32")).time_us
    assert_right(tuned)


@pytest.mark.parametrize(("count", "dtype"), [(2, "float16"), (3, "float32"), (4, "int8")])
def test_interleaved_stores_are_gathered_in_one_step(count, dtype):
    stack = tc.operator(lambda a, b: np.stack([a, b, a, b][:count], -1), name="stack")
    assert tc.check(tc.tile(stack, [(33, 301)] * 2, dtype), strict=True).ok
    found = tc.estimate(tc.tile(stack, [(4096, 4096)] * 2, dtype))
    assert found.time_us < 2.5 * found.bound_us


def test_a_cast_to_bool_has_an_estimate():
    truth = tc.operator(lambda a: a[:, ::2].astype(bool), name="truth")
    found = tc.estimate(tc.tile(truth, [(512, 512)], "float16"))
    assert found.pipes["V"] > 0
