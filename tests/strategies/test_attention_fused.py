import numpy as np
import pytest

import tilecore as tc
from tests.support import assert_right
from tilecore.operators.attention import MASKED_ATTENTION, attention


def heads_last(q, k, v):
    k, v = (np.repeat(x, q.shape[2] // x.shape[2], 2) for x in (k, v))
    out = attention(*(x.swapaxes(1, 2) for x in (q, k, v)), causal=True)
    return out.swapaxes(1, 2).reshape(*q.shape[:2], -1)


def packed(qkv):
    q, k, v = (qkv[:, :, n] for n in range(3))
    return attention(q, k, v, layout="bsnd")


def int8_cache(q, k, v, s):
    return attention(q * 0.5, k.astype(q.dtype) * (s / 64), v.astype(q.dtype) * s)


def gated(q, k, v, gate, s):
    out = attention(q, k, v) / (1 + np.exp(-gate))
    return out, np.clip(out * s, -100, 100).astype(np.int8)


def with_options(**options):
    return lambda q, k, v: attention(q, k, v, **options)


H = "float16"
Q, KV = (2, 4, 21, 24), (2, 2, 70, 24)
QKV = [Q, KV, KV]
CASES = {
    "heads last": (heads_last, [(2, 21, 6, 24), (2, 70, 2, 24), (2, 70, 2, 24)], H),
    "one key head": (heads_last, [(2, 3, 6, 24), (2, 70, 1, 24), (2, 70, 1, 24)], H),
    "packed": (packed, [(2, 37, 3, 2, 24)], H),
    "part of a cache": (lambda q, k, v: attention(q, k[:, :, 3:50], v[:, :, 3:50]), QKV, H),
    "no batch": (lambda q, k: -attention(q[None], k[None], k[None])[0], [Q[1:], KV[1:]], H),
    "keys transposed": (lambda q, k, v: attention(q, k.mT, v), [Q, (2, 2, 24, 70), KV], H),
    "stored transposed": (lambda q, k, v: attention(q, k, v).mT, QKV, H),
    "int8 cache": (int8_cache, [*QKV, (2, 2, 70, 1)], [H, "int8", "int8", H]),
    "gated": (gated, [*QKV, (4, 1, 24), ()], H),
    "sliding": (with_options(causal=True, window=(17, None)), QKV, H),
    "both sides": (with_options(window=(3, 20), top_left=True), QKV, H),
    "no key": (with_options(window=(-80, None)), QKV, H),
    "top left": (
        with_options(causal=True, top_left=True),
        [(1, 1, 90, 24), *[(1, 1, 40, 24)] * 2],
        H,
    ),
    "mask": (lambda q, k, v, m: attention(q, k, v, m), [*QKV, (21, 70)], [H, H, H, "bool"]),
    "padding": (lambda q, k, v, m: attention(q, k, v, m[:, None, None] > 0), [*QKV, (2, 70)], H),
    "mask and bias": (
        lambda q, k, v, m, b: attention(q, k, v, m, b, causal=True),
        [*QKV, (2, 1, 21, 70), (4, 21, 70)],
        [H, H, H, "bool", H],
    ),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(
    ("hw", "config"), [("ascend950", {}), ("ascend910b", {"bm": 48, "bn": 32, "split_kv": 2})]
)
def test_it_is_one_kernel(name, hw, config):
    function, shapes, dtype = CASES[name]
    tiling = tc.tile(tc.operator(function), shapes, dtype, hw, None, config)
    assert tiling.strategy == "attention.fused"
    assert_right(tiling)


def test_the_vector_cores_serve_what_the_cube_cannot():
    function, shapes, _ = CASES["gated"]
    tiling = tc.tile(tc.operator(function), shapes, "float32", "ascend310p")
    assert tiling.strategy == "attention.fused_vector"
    assert_right(tiling)


def test_repeated_heads_are_a_group():
    function, shapes, dtype = CASES["heads last"]
    r = tc.tile(tc.operator(function), shapes, dtype).data
    assert (r.kv_heads, r.group) == (2, 3)


@pytest.mark.parametrize("top_left", [False, True])
@pytest.mark.parametrize(("before", "after"), [(4, 0), (0, 2), (30, 30), (3, -2)])
def test_it_is_the_softmax_of_the_visible_scores(before, after, top_left):
    rng = np.random.default_rng(0)
    q, k, v = (rng.standard_normal((1, 2, n, 8)) for n in (6, 9, 9))
    mask, bias = rng.random((6, 9)) < 0.8, rng.standard_normal((2, 1, 9))
    ahead = np.arange(9) - np.arange(6)[:, None] - (0 if top_left else 3)
    inside = (-before <= ahead) & (ahead <= after)
    weights = np.exp(q @ k.mT * 0.3 + bias) * (inside & mask)
    expected = weights @ v / np.maximum(weights.sum(-1, keepdims=True), 1e-30)
    options = {"scale": 0.3, "window": (before, after), "top_left": top_left}
    assert np.allclose(attention(q, k, v, mask, bias, **options), expected)
    products = MASKED_ATTENTION.products(
        q.shape, k.shape, v.shape, causal=False, layout="bnsd", **options
    )
    assert products == 2 * inside.sum() * 16


def test_a_window_skips_the_blocks_outside_it():
    def time_us(**options):
        operator = tc.operator(with_options(causal=True, **options))
        return tc.estimate(tc.tile(operator, [(1, 8, 8192, 128)] * 3, H)).time_us

    assert time_us(window=(511, None)) < time_us() / 3


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda q, m: attention(q, q, q, m), "mask must be bool"),
        (
            lambda q, m: attention(q, q, q, m > 0),
            r"\[5, 7\] does not broadcast to \[2, 4, 21, 21\]",
        ),
        (lambda q, m: attention(q, q, q, window=5), "window must be"),
    ],
)
def test_bad_input_is_named(function, message):
    with pytest.raises(tc.TilecoreError, match=message):
        tc.tile(tc.operator(function), [Q, (5, 7)], H)
