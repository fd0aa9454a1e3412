"""Users' own neighbourhood functions. Each is compared with numpy's run of the same function."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

import tilecore as tc
from tests.support import CHIPS, assert_right

MODES = ["constant", "edge", "reflect", "symmetric", "wrap"]
GAUSS = np.outer([1, 2, 1], [1, 3, 4]) / 32
SMALL_TILES = {"tiled_cnt_h": 3, "tiled_cnt_w": 8}


def box(x, mode="constant"):
    h, w = x.shape
    p = np.pad(x, 1, mode=mode)
    return sum(p[i : i + h, j : j + w] for i in range(3) for j in range(3)) / 9


def windows(x):
    return sliding_window_view(np.pad(x, 1, "edge"), (3, 3))


def summed_into(start):
    def blur(x):
        total, p = start(x), np.pad(x, 1, "reflect")
        for (i, j), weight in np.ndenumerate(GAUSS):
            total += weight * p[i : i + len(x), j : j + x.shape[1]]
        return total

    return blur


def interior(x):
    y = x.copy()
    y[1:-1, 1:-1] = (x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:]) / 4
    return y


def written_through_views(x):
    y = np.zeros_like(x)
    below = y[1:]
    y[:, 1:] += x[:, :-1]
    below -= x[:-1]
    y[:2] = 5
    y[y < -1] = 0
    return y


def separable(x):
    p = np.pad(x, 2, "symmetric")
    across = p[:, :-4] + 2 * p[:, 2:-2] - p[:, 4:]
    return across[:-4] - 3 * across[2:-2] + across[4:]


def life(x):
    alive = (x > 0).astype(np.int32)
    around = sum(np.roll(np.roll(alive, i, 0), j, 1) for i in (-1, 0, 1) for j in (-1, 0, 1))
    return np.where((around == 3) | (around - alive == 3), 1.0, 0.0)


def gradients(x):
    p = np.pad(x, ((0, 1), (0, 1)), "edge")
    return p[1:, :-1] - x, p[:-1, 1:] - x


def cylinder(x):
    p = np.pad(np.pad(x, ((1, 1), (0, 0)), "edge"), ((0, 0), (1, 1)), "wrap")
    return p[:-2, :-2] - p[2:, 2:]


FUNCTIONS = {
    "box": box,
    "twice": lambda x: box(box(x, "reflect"), "edge"),
    "two borders": lambda x: box(x, "edge") - box(x),
    "unsharp": lambda x: np.tanh(2 * x - box(np.exp(x))),
    "zeros_like": summed_into(np.zeros_like),
    "zeros": summed_into(lambda x: np.zeros(x.shape)),
    "interior": interior,
    "views": written_through_views,
    "separable": separable,
    "life": life,
    "two outputs": gradients,
    "cylinder": cylinder,
    "valid": lambda x: x[2:, 1:] - x[:-2, :-1],
    "pad alone": lambda x: np.pad(x, (2, 3), constant_values=0.1),
    "window mean": lambda x: windows(x).mean(axis=(-2, -1)),
    "window max": lambda x: np.max(windows(x), axis=(2, 3)),
    "window std": lambda x: windows(x).std((2, 3)),
    "window weights": lambda x: (GAUSS * windows(x)).sum((-1, -2)),
    "window index": lambda x: windows(x)[..., 0, 2] - windows(x)[:, :, 1].min(-1),
    "einsum": lambda x: np.einsum("ijkl,kl->ij", windows(x), GAUSS),
    "tensordot": lambda x: np.tensordot(windows(x), GAUSS, axes=((2, 3), (0, 1))),
    "median": lambda x: np.median(windows(x).reshape(*x.shape, -1), axis=-1),
    "stack": lambda x: np.median(np.stack([x, *(np.roll(x, i, 1) for i in (1, 2, -9))]), 0),
}


def assert_as_numpy(function, inputs, **options):
    tiling = tc.tile(tc.operator(name="mine")(function), inputs, **options)
    assert tiling.strategy == "window.stencil"
    wanted = function(*(x.astype(np.float64) for x in inputs))
    for got, want in zip(tc.run(tiling, *inputs), wanted if type(wanted) is tuple else [wanted]):
        assert got.shape == want.shape
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5)
    return tiling


def image(*shape):
    return np.random.default_rng(1).uniform(-2, 2, shape).astype(np.float32)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_it_is_tiled_as_it_is_written(name):
    def function(x):
        return FUNCTIONS[name](x)

    assert_as_numpy(function, [image(7, 19)], hw="ascend910b", config=SMALL_TILES)
    assert_right(tc.tile(tc.operator(function), [(9, 21)], dtype="float16"))


def test_weights_and_scales_may_be_inputs():
    def correlate(x, weights, scale):
        return (windows(x) * weights).sum((2, 3)) * scale + weights[1, -1]

    assert_right(assert_as_numpy(correlate, [image(9, 30), image(3, 3), image()]))


def test_signals_and_batches_of_images():
    def smooth(x):
        return np.roll(x, 1, -1) + x

    for shape in [(1000,), (2, 3, 5, 40)]:
        assert_as_numpy(smooth, [image(*shape)], config=SMALL_TILES)


def test_a_function_that_reads_no_size_is_traced_once():
    calls = []

    @tc.operator
    def slope(x):
        calls.append(x)
        return np.pad(x, 1)[2:, 1:-1] - x

    tc.tile(slope, [(8, 8)]), tc.tile(slope, [(90, 70)])
    assert len(calls) == 1


widths = st.tuples(*[st.tuples(st.integers(0, 5), st.integers(0, 10))] * 2)


@given(
    passes=st.lists(st.tuples(widths, st.sampled_from(MODES)), min_size=1, max_size=2),
    shape=st.tuples(st.integers(1, 14), st.integers(1, 40)),
    ub_bytes=st.sampled_from([2**16, 2**17]),
    config=st.sampled_from([None, SMALL_TILES, {"tiled_cnt_h": 1, "tiled_cnt_w": 16}]),
    chip=st.sampled_from(CHIPS),
)
def test_any_halo_and_border(passes, shape, ub_bytes, config, chip):
    wraps = any(mode == "wrap" for _, mode in passes)

    def corners(x):
        h, w = x.shape
        for pads, mode in passes:
            p = np.pad(x, pads, "wrap" if wraps else mode)
            x = p[:h, :w] - p[-h:, :w] / 2 + p[:h, -w:] / 4 - p[-h:, -w:] / 8
            x = x + np.pad(x, ((0, 0), (1, 0)), "wrap" if wraps else mode)[:, :-1]
        return x

    hw = tc.hardware(chip, ub_bytes=ub_bytes)
    assert_as_numpy(corners, [image(*shape)], hw=hw, config=config)


def kept_alias(x):
    total = alias = np.zeros(x.shape)
    total += x
    return x + alias / 9


@pytest.mark.parametrize(
    "function",
    [lambda x: np.pad(x, 1, "mean"), lambda x: np.pad(x, 1, constant_values=(1, 2)), kept_alias],
)
def test_what_it_declines_is_served_by_others(function):
    op, x = tc.operator(function, name="f"), image(4, 8, 8)
    with pytest.raises(tc.TilecoreError, match="has views"):
        tc.tile(op, [x.shape], strategy="window.stencil")
    np.testing.assert_allclose(*tc.run(tc.tile(op, [x.shape]), x), function(x), atol=1e-6)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: np.pad(x, -1), "not be negative"),
        (lambda x: np.roll(x, 1, 0), "last two axes only"),
        (lambda x: x[..., 1:] + x[..., :1], "slices of one size"),
        (lambda x: np.roll(x, 1, 2) + np.pad(x[..., 1:], [(0, 0), (0, 0), (1, 0)]), "both wrap"),
        (lambda x: np.unique(sliding_window_view(x, 3, -1)), "np.unique"),
    ],
)
def test_what_it_cannot_serve_is_named(function, words):
    with pytest.raises(tc.TilecoreError, match=words):
        tc.tile(tc.operator(function), [(4, 8, 8)], strategy="window.stencil")
