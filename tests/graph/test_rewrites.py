"""Attention, convolution and pooling are recognised as users spell them."""

import pickle

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import tilecore as tc
from tests.graph.spelled import agreeing
from tests.suites import basic, vision  # noqa: F401
from tests.suites.cases import CASES, windows
from tests.suites.cases import normalised_exp as softmax
from tests.suites.language import attention_causal
from tilecore.plugin import Primitive, Rewrite

N, M = 20, 28
GAP = np.arange(M) - np.arange(N)[:, None]


def families(tiling):
    return [part.strategy.partition(".")[0] for part in tiling.parts]


SCORES = {
    "plain": lambda s, mask, bias: s / np.sqrt(16),
    "causal": lambda s, mask, bias: np.where(GAP <= M - N, s * 0.25, -np.inf),
    "added": lambda s, mask, bias: s + np.triu(np.full((N, M), -1e9, np.float32), 1),
    "window": lambda s, mask, bias: np.where((GAP > 2) | (GAP < -3), -np.inf, s),
    "blind rows": lambda s, mask, bias: np.where(GAP < -2, s, -np.inf),
    "blind rows, filled": lambda s, mask, bias: np.where(GAP < -2, s, -1e9),
    "mask and band": lambda s, mask, bias: np.where((GAP <= 0) & mask, s, -np.inf),
    "finite fill": lambda s, mask, bias: np.where((GAP <= 0) & mask, s + bias, -1e4),
    "bias": lambda s, mask, bias: (s - bias) * 0.5,
    "distances": lambda s, mask, bias: s - 0.25 * abs(GAP),
    "capped": lambda s, mask, bias: np.where(GAP <= M - N, 3 * np.tanh(s / 12) + bias, -np.inf),
    "temperature": lambda s, mask, bias: s * bias[0, 0, 0],
}


@pytest.mark.parametrize("name", SCORES)
def test_attention_with(name):
    def function(q, k, v, mask, bias):
        return softmax(SCORES[name](q @ k.mT, mask, bias)) @ v

    shapes = [(2, 2, N, 16), (2, 2, M, 16), (2, 2, M, 32), (2, 1, N, M), (2, N, M)]
    used = families(agreeing(function, shapes, "float32 float32 float32 bool float32"))
    assert used[-1] == "attention" and len(used) <= 1 + ("fill" in name)


def grouped(q, k, v):
    s = np.einsum("bqhgd,bkhd->bhgqk", q, k).astype(np.float32) / 4
    return np.einsum("bhgqk,bkhd->bqhgd", softmax(s).astype(v.dtype), v)


def divided_late(q, k, v):
    s = (q * 0.25) @ k.T
    e = np.exp(s - s.max(-1)[:, None])
    return e @ v / e.sum(-1)[:, None]


def by_logarithms(q, k, v):
    s = q @ k.mT
    s *= 0.25
    s -= s.max(-1, keepdims=True)
    return np.exp(s - np.log(np.exp(s).sum(-1, keepdims=True))) @ v


def one_key_head(q, k, v):
    return softmax(np.where(np.tril(np.ones_like(q @ k.mT, bool)), q @ k.mT / 4, -np.inf)) @ v


@pytest.mark.parametrize(
    ("function", "q", "kv"),
    [
        (grouped, (2, N, 2, 3, 16), (2, M, 2, 16)),
        (divided_late, (N, 16), (M, 16)),
        (by_logarithms, (2, N, 16), (2, M, 16)),
        (one_key_head, (3, N, 16), (1, M, 16)),
    ],
)
def test_attention_in_other_shapes(function, q, kv):
    assert families(agreeing(function, [q, kv, kv], "float16")) == ["attention"]


def sinks_in_the_sum(q, k, sinks, *, shift=0):
    s = np.where(GAP < -2, q @ k.mT / 4 + shift if shift else q @ k.mT / 4, -np.inf)
    top = np.maximum(s.max(-1, keepdims=True), sinks)
    e = np.exp(s - top)
    return e / (e.sum(-1, keepdims=True) + np.exp(sinks - top)) @ k


def sinks_as_a_key(q, k, sinks, *, first=0):
    column = np.broadcast_to(sinks, (*q.shape[:-1], 1))
    return softmax(np.concatenate([q @ k.mT / 4, column], -1))[..., first : first + M] @ k


@pytest.mark.parametrize(
    ("function", "is_recognised"),
    [
        (sinks_in_the_sum, True),
        (sinks_as_a_key, True),
        (lambda q, k, sinks: sinks_in_the_sum(q, k, sinks, shift=1.0), False),
        (lambda q, k, sinks: sinks_as_a_key(q, k, sinks, first=1), False),
        (lambda q, k, sinks: softmax(np.tanh(q @ k.mT / 4 + 1)) @ k + sinks, False),
    ],
)
def test_sinks_and_what_only_looks_like_them(function, is_recognised):
    used = families(agreeing(function, [(2, 3, N, 16), (2, 3, M, 16), (3, 1, 1)]))
    assert used == ["attention"] if is_recognised else "attention" not in used


def test_scores_that_are_the_sum_of_two_products_are_not_stored():
    def latent(q, k, q_rope, k_rope):
        return softmax((q @ k.mT + q_rope @ k_rope.mT) * 0.2) @ k

    shapes = [(2, 40, 16), (2, M, 16), (2, 40, 8), (1, M, 8)]
    assert families(agreeing(latent, shapes)) == ["view", "attention"]


def test_a_convolution_in_three_dimensions_takes_its_depth_as_channels():
    def function(x, w):
        own = windows(padded(x, (1, 0), (1, 1), (0, 1)), (2, 3, 2), (2, 1, 2), (2, 1, 1))
        return np.einsum("ncdhwijk,ocijk->nodhw", own, w)

    assert "window" in families(agreeing(function, [(2, 3, 7, 5, 6), (4, 3, 2, 3, 2)]))


def test_weights_that_are_needed_too_are_computed_once():
    tiling = agreeing(lambda q, k: ((p := softmax(q @ k.T)) @ k, p), [(N, 16), (M, 16)])
    assert "attention" not in families(tiling)


def padded(x, *widths, **options):
    return np.pad(x, [(0, 0)] * (x.ndim - len(widths)) + list(widths), **options)


def im2col(x, w):
    columns = windows(x, (3, 2), (2, 1), (1, 1)).transpose(0, 1, 4, 5, 2, 3)
    return w.reshape(8, -1) @ columns.reshape(2, 24, -1)


def in_groups(x, w):
    own = windows(x, (3, 2), (1, 1), (1, 1))
    own = own.reshape(2, 2, 2, *own.shape[2:])
    return np.einsum("ngchwij,gocij->ngohw", own, w.reshape(2, 8, 2, 3, 2))


CONVOLUTIONS = {
    "strided": lambda x, w: np.einsum(
        "nchwij,ocij->nohw", windows(padded(x, (1, 2), (0, 1)), (3, 2), (2, 3), (1, 2)), w
    ),
    "cropped": lambda x, w: np.tensordot(
        windows(x, (3, 2), (1, 1), (1, 1))[:, :, 1:-2], w, ([1, 4, 5], [1, 2, 3])
    ),
    "one axis": lambda x, w: np.einsum(
        "nclk,ock->nol", sliding_window_view(padded(x[:, :, 0], (2, 0)), 3, -1), w[..., 0]
    ),
    "channels last": lambda x, w: np.einsum(
        "nhwcij,ocij->nhwo", sliding_window_view(x.reshape(2, 9, 11, 4), (3, 2), (1, 2)), w
    ),
    "im2col": im2col,
    "a bias": lambda x, w: w[:, 0, :1, 0] + im2col(x, w),
    "an addend": lambda x, w: im2col(x, w) + x[0, 0].ravel()[:40],
    "groups": in_groups,
}


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolution(name):
    assert "window" in families(agreeing(CONVOLUTIONS[name], [(2, 4, 9, 11), (8, 4, 3, 2)]))


@pytest.mark.parametrize(
    ("name", "built_in", "attrs"),
    [
        ("gqa", "flash_attention", {"causal": True, "layout": "bsnd"}),
        ("attention_causal", "flash_attention", {"causal": True}),
        ("conv_2d", "conv2d", {"pads": 1}),
        ("max_pool_3x3_stride_2", "max_pool2d", {"kernel_shape": 3, "strides": 2, "pads": 1}),
        ("linear_einsum", "matmul", {"transpose_b": True}),
    ],
)
def test_it_is_estimated_as_the_built_in(name, built_in, attrs):
    case = CASES[name]
    call = (case.real_shapes, case.dtypes, "ascend950")
    ours = tc.estimate(tc.tile(tc.operator(case.function), *call, case.real_attrs))
    assert ours.time_us <= 1.2 * tc.estimate(tc.tile(built_in, *call, attrs)).time_us


POOLS = {
    "max": lambda x: windows(
        padded(x, (1, 1), (1, 1), constant_values=-np.inf), (3, 3), (2, 2), (1, 1)
    ).max((-2, -1)),
    "zeros win": lambda x: windows(padded(x, (2, 0), (1, 1)), (2, 3), (2, 2), (1, 2)).max((-2, -1)),
    "mean": lambda x: windows(padded(x, (1, 1), (1, 1)), (3, 3), (2, 2), (1, 1)).mean((-2, -1)),
    "sum of one axis": lambda x: windows(x[0], (4,), (3,), (1,)).sum(-1),
    "a fold": lambda x: np.moveaxis(windows(x, (3, 3), (1, 2), (1, 1)), -1, 0).max((0, -1)),
}


@pytest.mark.parametrize("name", POOLS)
def test_pooling(name):
    assert "window" in families(agreeing(POOLS[name], [(2, 4, 9, 11)]))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, w: np.einsum(
            "ncdhwijk,ocijk->nodhw", sliding_window_view(x, (2,) * 3, (2, 3, 4)), w
        ),
        lambda x, w: np.einsum("ncdhwijk,cijk->ncdhw", windows(x, *[(2,) * 3] * 2, (1,) * 3), w[0]),
        lambda x, w: windows(x, (3, 2, 2), (2, 2, 1), (1, 1, 1)).max((-3, -2, -1)),
        lambda x, w: sliding_window_view(x[0], (3, 3), (1, 2))[:, ::2, ::2].mean((-2, -1)),
    ],
)
def test_other_windows_tile_as_they_are_spelt(function):
    agreeing(function, [(2, 3, 5, 6, 7), (4, 3, 2, 2, 2)])


def test_a_rewritten_tiling_is_stored_and_pickled():
    operator = spelt_attention

    engine = tc.Engine([operator])
    tiling = engine.tile(operator, [(1, 2, 24, 32)] * 3, "float16", "ascend950")
    for copy in (pickle.loads(pickle.dumps(tiling)), tc.Tiling.from_dict(tiling.to_dict(), engine)):
        assert copy == tiling and engine.check(copy).ok


@tc.operator
def spelt_attention(q, k, v):
    return attention_causal(q, k, v)


def as_sinh(factor):
    def apply(site):
        a, b = site.node.operands
        if (a.op.name, b.op.name) == ("exp", "exp") and b.operands[0].op.name == "negative":
            return factor * np.sinh(site.tensor(a.operands[0]))
        return None

    return tc.Engine([Rewrite("sinh", "subtract", apply)])


def test_check_tells_a_plugins_wrong_rewrite_from_a_right_one():
    def difference(x):
        return np.exp(x) - np.exp(-x)

    agreeing(difference, [(50,)], engine=as_sinh(2))
    wrong = as_sinh(3)
    (fault,) = wrong.check(wrong.tile(tc.operator(difference), [(50,)])).faults
    assert "the rewrite sinh changes the result" in fault.message


def test_what_no_strategy_serves_is_not_rewritten():
    unknown = Primitive("unknown", np.exp, lambda shape: shape)
    row = Rewrite("unknown", "exp", lambda site: unknown(site.tensor(site.node.operands[0])))
    agreeing(lambda x: np.exp(x), [(50,)], engine=tc.Engine([row]))


def test_a_call_with_one_window_does_not_keep_later_calls_from_their_rewrite():
    @tc.operator
    def pool(x):
        return sliding_window_view(x, (2, 2), (2, 3))[:, :, ::2, ::2].max((-1, -2))

    engine = tc.Engine()
    assert families(engine.tile(pool, [(2, 3, 2, 2)])) == ["view"]
    assert families(engine.tile(pool, [(2, 3, 20, 30)])) == ["window"]


def depthwise_last(x, w):
    windows = sliding_window_view(np.pad(x, [(0, 0), (2, 2), (1, 1), (0, 0)]), (5, 3), (1, 2))
    return np.einsum("nhwcij,ijc->nhwc", windows, w)


def depthwise_first(x, w):
    windows = sliding_window_view(x, (3, 2), (2, 3))[:, :, ::2]
    return (w[:, None, None] * windows).sum((-1, -2))


@pytest.mark.parametrize(
    ("function", "shapes"),
    [(depthwise_last, [(2, 9, 10, 4), (5, 3, 4)]), (depthwise_first, [(1, 4, 9, 10), (4, 3, 2)])],
)
def test_a_depthwise_convolution_is_recognised(function, shapes):
    assert "window.depthwise" in [part.strategy for part in agreeing(function, shapes).parts]


def test_distances_of_points_are_summed_coordinate_by_coordinate():
    def distances(a, b):
        return ((a[:, None] - b) ** 2).sum(-1)

    assert agreeing(distances, [(9, 3), (20, 3)]).strategy == "view.strided"
    assert "reduction" in families(agreeing(distances, [(9, 30), (20, 30)]))
