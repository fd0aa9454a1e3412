"""Views fuse into the loads and stores of the reductions and of the row-wise strategies."""

import random

import numpy as np
import pytest

import tilecore as tc
from tests.suites import basic, language, vision  # noqa: F401
from tests.suites.cases import CASES
from tests.support import CHIPS, assert_right

KEEP = {"keepdims": True}


def softmax(x, axis=-1):
    powers = np.exp(x - x.max(axis, **KEEP))
    return powers / powers.sum(axis, **KEEP)


def standardised(x, axis=-1):
    return (x - x.mean(axis, **KEEP)) / np.sqrt(x.var(axis, **KEEP) + 0.1)


def rms_norm(x, gamma):
    return x / np.sqrt((x * x).mean(-1, **KEEP) + 1e-5) * gamma


def swiglu_quant(x, weight_scale, row_scale):
    gate, up = np.split(x * weight_scale * row_scale, 2, -1)
    y = gate / (1 + np.exp(-gate)) * up
    step = np.abs(y).max(-1, **KEEP) / 127
    return y / step, step[:, 0]


def norm_rope(x, gamma, cos, sin):
    y, half = rms_norm(x, gamma), x.shape[-1] // 2
    return y * cos[:, None] + np.concatenate([-y[..., half:], y[..., :half]], -1) * sin[:, None]


def norm_rope_interleaved(x, gamma, cos, sin):
    y, cos, sin = rms_norm(x, gamma), cos[:, None], sin[:, None]
    even, odd = y[..., ::2], y[..., 1::2]
    return np.stack([even * cos - odd * sin, odd * cos + even * sin], -1).reshape(x.shape)


def split_qk_norm(x, q_gamma, k_gamma):
    q, k, v = np.split(x, [128, 192], -1)
    heads = (x.shape[0], -1, 32)
    return rms_norm(q.reshape(heads), q_gamma), rms_norm(k.reshape(heads), k_gamma), v


def beside(*parts):
    return np.concatenate(parts, -1)


def above(*parts):
    return np.concatenate(parts, 0)


X = (50, 70)
REDUCTIONS = {
    "slice": (lambda x: x[3:, 5:50].sum(-1), [X]),
    "slice down": (lambda x: x[3:, 5:50].mean(0), [X]),
    "steps": (lambda x: x[::2, 1::3].max(-1), [X]),
    "wide steps": (lambda x: x[:, ::20].sum(0), [X]),
    "flip": (lambda x: (x[::-1, ::-1] * x).sum(-1), [X]),
    "last argmax": (lambda x: x[:, ::-1].argmax(-1), [X]),
    "transposed": (lambda x: x.T.sum(-1), [X]),
    "transposed argmin": (lambda x: x.T.argmin(-1), [X]),
    "transposed result": (lambda x: x.sum(1).T, [(30, 17, 9)]),
    "one of two transposed": (lambda x, y: (x.T * y).sum(0), [X, X[::-1]]),
    "stacked results": (lambda x: np.stack([x.min(-1), x.max(-1)], -1), [X]),
    "sliced scale": (lambda x, w: x[1:].sum(-1) * w[::2] * x[2, 3], [X, (98,)]),
    "long": (lambda x: x[1:-1, :2].sum(0), [(40000, 3)]),
}
ROWS = {
    "swiglu": (swiglu_quant, [(2, 192), (192,), (2, 1)]),
    "transposed result": (lambda x: softmax(x).T, [X]),
    "transposed input": (lambda x: softmax(x.T), [X]),
    "heads": (lambda x: softmax(x).transpose(0, 2, 1, 3), [(3, 5, 7, 40)]),
    "flipped": (lambda x: softmax(x[:, ::-1]), [X]),
    "cropped result": (lambda x: softmax(x)[:, :-1], [X]),
    "padded result": (lambda x: np.pad(softmax(x), ((0, 0), (0, 2))), [X]),
    "beside a copy": (lambda x, y: beside(softmax(x), y), [X, (50, 9)]),
    "beside a longer copy": (lambda x, y: beside(y, standardised(x)), [X, (50, 200)]),
    "beside a column": (lambda x, y: beside(softmax(x), y), [X, (50, 1)]),
    "beside its maximum": (lambda x: beside(softmax(x), x.max(-1, **KEEP)), [X]),
    "beside another": (lambda x, y: beside(softmax(x), standardised(y)), [X, (50, 9)]),
    "above a copy": (lambda x, y: above(softmax(x), y), [X, (20, 70)]),
    "above one row": (lambda x, y: above(softmax(x), softmax(y)), [X, (1, 70)]),
    "above another": (lambda x, y: above(softmax(y), softmax(x)), [X, (20, 70)]),
    "interleaved": (lambda x: np.stack([softmax(x), softmax(-x)], -1), [X]),
    "joined sums": (lambda x, y: beside(x.sum(-1), y.mean(-1)), [X, (20, 9)]),
    "rope": (norm_rope, [(9, 4, 32), (32,), (9, 32), (9, 32)]),
    "interleaved rope": (norm_rope_interleaved, [(9, 4, 32), (32,), (9, 16), (9, 16)]),
    "q and k": (split_qk_norm, [(9, 256), (32,), (32,)]),
}


def assert_as_numpy(function, shapes, hw, config=None, strategy=None):
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=shape).astype("float32") for shape in shapes]
    tiling = tc.tile(tc.operator(function), arrays, hw=hw, config=config, strategy=strategy)
    expected = function(*(x.astype(float) for x in arrays))
    expected = expected if isinstance(expected, tuple) else (expected,)
    for got, want in zip(tc.run(tiling, *arrays), expected, strict=True):
        assert got.shape == np.shape(want)
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4)
    assert_right(tiling)
    return tiling


def few_cores(base, **more):
    return tc.hardware(base, vector_cores=4, cube_cores=2, **more)


@pytest.mark.parametrize("base", CHIPS[:2])
@pytest.mark.parametrize("name", REDUCTIONS)
def test_a_reduction_takes_views(name, base):
    assert assert_as_numpy(*REDUCTIONS[name], few_cores(base)).strategy == "reduction.strided"


@pytest.mark.parametrize("base", CHIPS[:2])
@pytest.mark.parametrize("name", ROWS)
def test_rows_take_views(name, base):
    tiling = assert_as_numpy(*ROWS[name], few_cores(base))
    assert (tiling.strategy, tiling.tiling_key) == ("rowwise.resident", 1)


@pytest.mark.parametrize("name", ROWS)
def test_rows_of_views_are_streamed(name):
    assert_as_numpy(*ROWS[name], few_cores("ascend910b"), {"chunk": 24}, "rowwise.streamed")


@pytest.mark.parametrize("name", ["swiglu", "flipped", "beside a longer copy", "beside another"])
def test_rows_of_views_are_split(name):
    assert_as_numpy(*ROWS[name], few_cores("ascend950"), {"splits": 4}, "rowwise.split")


def random_view(rng, shape):
    """A function that gives a value of `shape`, and the shape of its input."""
    order = rng.sample(range(len(shape)), len(shape))
    steps = [rng.choice([1, 1, 1, -1, 2, -3, 9]) for _ in shape]
    starts = [rng.randrange(3) for _ in shape]
    given = [shape[axis] * abs(steps[axis]) + starts[axis] for axis in order]
    crop = tuple(slice(start, None) for start in starts)
    walk = tuple(slice(None, None, step) for step in steps)
    back = [order.index(axis) for axis in range(len(shape))]
    return lambda x: x.transpose(back)[crop][walk], given


@pytest.mark.parametrize("seed", range(30))
def test_random_views_around_a_fold(seed):
    rng = random.Random(seed)
    shape = [rng.choice([1, 2, 3, 8, 13, 37]) for _ in range(rng.randint(1, 3))]
    axis = rng.randrange(len(shape))
    other = [rng.choice([1, 5, 40]) if at == axis else size for at, size in enumerate(shape)]
    (first, x_shape), (second, y_shape) = random_view(rng, shape), random_view(rng, shape)
    third, z_shape = random_view(rng, other)
    along = rng.randrange(len(shape))
    function = rng.choice(
        [
            lambda x, y, z: (first(x) * second(y)).sum(along).T,
            lambda x, y, z: (first(x) + second(y)).argmax(along),
            lambda x, y, z: first(x).mean(along) - second(y).max(along),
            lambda x, y, z: softmax(first(x) + second(y), along).T,
            lambda x, y, z: np.concatenate([softmax(first(x), along), third(z)], axis),
            lambda x, y, z: np.concatenate(
                [standardised(third(z), along), softmax(first(x), along)], axis
            ),
        ]
    )
    hw = few_cores(rng.choice(CHIPS[:2]), ub_bytes=rng.choice([16384, 32768, 196608]))
    assert_as_numpy(function, [x_shape, y_shape, z_shape], hw)


def test_a_transposition_before_a_fold_only_renames_the_axes():
    turned = tc.tile(tc.operator(lambda x: x.T.sum(-1)), [(4096, 2048)])
    plain = tc.tile("reduce_sum", [(4096, 2048)], attrs={"axes": 0})
    assert turned.data.axis_shape == plain.data.axis_shape
    assert tc.estimate(turned).time_us < 1.1 * tc.estimate(plain).time_us


def test_a_norm_before_a_rotary_embedding_is_folded_once():
    shapes = [(4096, 32, 128), (128,), (4096, 128), (4096, 128)]
    r = tc.tile(tc.operator(norm_rope), shapes, "bfloat16").data
    assert (r.rows, r.row_length) == (4096 * 32, 128)


@pytest.mark.parametrize("name", ["group_norm", "quant_int8_per_group"])
def test_it_is_within_twice_its_roofline(name):
    case = CASES[name]
    operator = tc.operator(case.function)
    tiling = tc.tile(operator, case.real_shapes, case.dtypes, "ascend950", case.real_attrs)
    estimate = tc.estimate(tiling)
    assert estimate.time_us < 2 * estimate.bound_us


@pytest.mark.parametrize(("shape", "axes"), [((200000, 2), 0), ((300, 2, 700, 3), (0, 2))])
def test_a_long_sum_of_equal_terms_keeps_its_bound(shape, axes):
    """Added one after another, their roundings all go the same way."""
    x = np.full(shape, 0.1, "float32")
    tiling = tc.tile("reduce_sum", [x], attrs={"axes": axes})
    assert_right(tiling, [x])
    np.testing.assert_allclose(tc.run(tiling, x)[0], x.sum(axes, float), rtol=1e-6)
