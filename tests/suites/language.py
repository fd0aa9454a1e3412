"""The operators of a large language model."""

import ml_dtypes
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tests.suites.cases import (
    BF16,
    F32,
    HW,
    H,
    M,
    attend,
    below,
    case,
    distinct,
    fixed,
    normalised_exp,
    positive,
    rms,
    rotate,
    scales,
    silu,
    to_int8,
)

HEADS, HEADS_BIG = [(19, 4, 32), (19, 32), (19, 32)], [(4096, 32, 128), (4096, 128), (4096, 128)]


@case([(500, 64), (2, 9)], [(151936, 4096), (4, 1024)], "bfloat16 int64", make=below(i1=500))
def embedding(table, ids):
    return table[ids]


@case([(18, 64), (18,)], [H, HW], "float32 int64", {"vocab": 50}, below(i1=50), {"vocab": 151936})
def embedding_backward(dy, ids, *, vocab):
    table = np.zeros_like(dy, shape=(vocab, dy.shape[-1]))
    np.add.at(table, ids, dy)
    return table


@case(HEADS, HEADS_BIG, "bfloat16")
def rope_half(x, cos, sin):
    return x * cos[:, None] + rotate(x) * sin[:, None]


@case([(19, 4, 32), (19, 16), (19, 16)], [(4096, 32, 128), (4096, 64), (4096, 64)], "bfloat16")
def rope_interleaved(x, cos, sin):
    even, odd, c, s = x[..., ::2], x[..., 1::2], cos[:, None], sin[:, None]
    return np.stack([even * c - odd * s, odd * c + even * s], -1).reshape(x.shape)


@case([(19,), (16,)], [HW, (64,)], "int32 float32", make=positive(1))
def rope_table(positions, freq):
    angle = positions[:, None].astype(F32) * freq
    return np.cos(angle), np.sin(angle)


@case(
    [(19, 192)], [(4096, 6144)], "bfloat16", {"cuts": [128, 160]}, real_attrs={"cuts": [4096, 5120]}
)
def split_qkv(x, *, cuts):
    return tuple(np.split(x, list(cuts), -1))


@case([M], [(4096, 24576)], "bfloat16")
def swiglu_packed(x):
    half = x.shape[-1] // 2
    return silu(x[..., :half]) * x[..., half:]


@case([M, M], [(4096, 12288)] * 2, "bfloat16")
def swiglu_two_inputs(gate, up):
    return silu(gate) * up


@case([M, M, (200,)], [H, H, HW], "bfloat16")
def add_rms_norm(x, residual, w):
    h = x + residual
    return rms(h.astype(F32), w).astype(x.dtype), h


@case([M, M, (200,), (200,)], [H, H, HW, HW], "bfloat16")
def add_rms_norm_smooth_quant(x, residual, w, smooth):
    h = x + residual
    return *to_int8(rms(h.astype(F32), w) * smooth), h


@case([M], [H], "bfloat16")
def quant_fp8_per_token(x):
    x = x.astype(F32)
    step = np.abs(x).max(-1, keepdims=True) / 448
    return (x / step).astype(ml_dtypes.float8_e4m3fn), step


@case([(8, 256)], [(4096, 7168)], "bfloat16")
def quant_int8_per_group(x, *, group=128):
    q, step = to_int8(x.astype(F32).reshape(x.shape[0], -1, group))
    return q.reshape(x.shape), step


@case([(8, 256)], [(4096, 7168)], "bfloat16")
def quant_mxfp8(x):
    blocks = x.astype(F32).reshape(x.shape[0], -1, 32)
    step = np.exp2(np.floor(np.log2(np.abs(blocks).max(-1, keepdims=True))) - 8)
    q = np.clip(blocks / step, -448, 448).astype(ml_dtypes.float8_e4m3fn)
    return q.reshape(x.shape), step[..., 0].astype(ml_dtypes.float8_e8m0fnu)


@case(
    [(64, 2, 32), (5, 2, 32), (5,)],
    [(262144, 8, 128), (64, 8, 128), (64,)],
    "bfloat16 bfloat16 int32",
    make=distinct(2, 64),
)
def kv_cache_write(cache, new, slots):
    cache[slots] = new
    return cache


@case([(1, 2, 30, 32), (1, 2, 1, 32)], [(8, 8, 4096, 128), (8, 8, 1, 128)], "bfloat16")
def kv_cache_append(past, new):
    return np.concatenate([past, new], 2)


@case([(1, 2, 24, 32)] * 3, [(1, 32, 4096, 128)] * 3)
def attention_causal(q, k, v):
    return attend(q, k, v, -1, True)


@case(
    [(2, 2, 32), (8, 16, 2, 32), (8, 16, 2, 32), (2, 3), (2,)],
    [(64, 8, 128), (2048, 128, 8, 128), (2048, 128, 8, 128), (64, 32), (64,)],
    "float16 float16 float16 int32 int32",
    make=fixed(i3=[[0, 5, 2], [7, 1, 3]], i4=[40, 17]),
)
def attention_paged(q, k_pages, v_pages, table, lengths):
    k, v = (p[table].reshape(q.shape[0], -1, *q.shape[1:]) for p in (k_pages, v_pages))
    s = np.einsum("bhd,bthd->bht", q, k) * q.shape[-1] ** -0.5
    s = np.where(np.arange(k.shape[1]) < lengths[:, None, None], s, -np.inf)
    return np.einsum("bht,bthd->bhd", normalised_exp(s), v)


@case([(1, 2, 24, 32)] * 4, [(1, 32, 4096, 128)] * 4, "float32")
def attention_backward(dy, q, k, v):
    c = q.shape[-1] ** -0.5
    p, dp = normalised_exp(q @ k.mT * c), dy @ v.mT
    ds = p * (dp - (p * dp).sum(-1, keepdims=True)) * c
    return ds @ k, ds.mT @ q, p.mT @ dy


@case([(2, 24, 24)], [(32, 2048, 2048)])
def causal_softmax(s):
    n = s.shape[-1]
    return normalised_exp(np.where(np.arange(n)[:, None] >= np.arange(n), s, -np.inf))


@case([(37, 16)], [(4096, 128)], "float32", {"k": 4}, real_attrs={"k": 8})
def moe_gate_top_k(logits, *, k):
    best = np.argsort(-logits, -1)[:, :k]
    return normalised_exp(np.take_along_axis(logits, best, -1)), best


@case(
    [(12, 64), (12, 2)],
    [H, (4096, 8)],
    "bfloat16 int32",
    {"experts": 4},
    below(i1=4),
    {"experts": 128},
)
def moe_dispatch(x, chosen, *, experts):
    order = np.argsort(chosen.ravel(), kind="stable")
    return x[order // chosen.shape[1]], order, np.bincount(chosen.ravel(), minlength=experts)


@case(
    [(24, 64), (12, 2), (12, 2)],
    [(32768, 4096), (4096, 8), (4096, 8)],
    "bfloat16 int32 bfloat16",
    make=distinct(1, 24),
)
def moe_combine(rows, where, gates):
    return (rows[where] * gates[..., None]).sum(1)


@case([(2, 19, 64), (48, 64), (48,)], [(4, 1024, 4096), (6144, 4096), (6144,)], "bfloat16")
def linear(x, w, b):
    return x @ w.T + b


@case([(2, 19, 64), (48, 64)], [(4, 1024, 4096), (6144, 4096)], "float16")
def linear_einsum(x, w):
    return np.einsum("bsk,nk->bsn", x, w)


@case([(19, 64), (96, 64), (96, 64)], [H, (12288, 4096), (12288, 4096)], "bfloat16")
def gate_up_swiglu(x, wg, wu):
    return silu(x @ wg.T) * (x @ wu.T)


@case(
    [(5, 128), (128, 48), (2, 48)],
    [(16, 4096), H, (32, 4096)],
    "float16 int4 float16",
    make=scales(2),
)
def matmul_w4a16(x, w, step):
    full = w.astype(x.dtype).reshape(step.shape[0], -1, w.shape[1]) * step[:, None]
    return x @ full.reshape(w.shape)


@case(
    [(19, 64), (64, 48), (19,), (48,)],
    [H, H, HW, HW],
    "float8_e4m3fn float8_e4m3fn float32 float32",
    make=positive(2, 3),
)
def matmul_fp8(a, b, sa, sb):
    return (a.astype(F32) @ b.astype(F32) * sa[:, None] * sb).astype(BF16)


@case(
    [(19, 64), (64, 48), (19, 2), (2, 48)],
    [H, H, (4096, 128), (128, 4096)],
    "float4_e2m1fn float4_e2m1fn float8_e8m0fnu float8_e8m0fnu",
    make=positive(2, 3),
)
def matmul_mxfp4(a, b, sa, sb):
    return (
        (a.astype(F32) * np.repeat(sa.astype(F32), 32, 1))
        @ (b.astype(F32) * np.repeat(sb.astype(F32), 32, 0))
    ).astype(BF16)


@case([M, (37,)], [(4096, 151936), HW], "float32 int64", make=below(i1=200))
def cross_entropy_rows(z, labels):
    top = z.max(-1)
    return top + np.log(np.exp(z - top[:, None]).sum(-1)) - z[np.arange(z.shape[0]), labels]


@case([M, M], [(32768, 4096)] * 2)
def softmax_backward(dy, y):
    return y * (dy - (dy * y).sum(-1, keepdims=True))


@case(
    [M, M, (37, 1), (37, 1), (200,)], [H, H, (4096, 1), (4096, 1), HW], "float32", make=positive(3)
)
def layer_norm_backward(dy, x, mean, rstd, w):
    n, g = (x - mean) * rstd, dy * w
    return (
        rstd * (g - g.mean(-1, keepdims=True) - n * (g * n).mean(-1, keepdims=True)),
        (dy * n).sum(0),
        dy.sum(0),
    )


@case(
    [M] * 4 + [(1,)] * 2,
    [H] * 4 + [(1,)] * 2,
    "float32",
    make=lambda rng, a: {3: np.abs(a[3]), 4: np.array([1e-3]), 5: np.array([7])},
)
def adamw(p, g, m, v, lr, step, *, b1=0.9, b2=0.95, eps=1e-8, decay=0.1):
    m, v = b1 * m + (1 - b1) * g, b2 * v + (1 - b2) * g * g
    return (
        p * (1 - lr * decay) - lr * m / (1 - b1**step) / (np.sqrt(v / (1 - b2**step)) + eps),
        m,
        v,
    )


@case([M] * 4, [H] * 4, "float32", make=positive(3))
def adamw_in_place(p, g, m, v, *, lr=1e-3, b1=0.9, b2=0.95, eps=1e-8, decay=0.1):
    m += (1 - b1) * (g - m)
    v += (1 - b2) * (g * g - v)
    p -= lr * (m / (np.sqrt(v) + eps) + decay * p)
    return p, m, v


@case([M], [H], "float32")
def clip_by_norm(g, *, limit=1.0):
    return g * np.minimum(1, limit / (np.linalg.norm(g) + 1e-6))


@case(
    [(4, 500), (4, 500), (4,)], [(64, 151936), (64, 151936), (64,)], "float32", make=positive(1, 2)
)
def sample_token(logits, noise, temperature):
    return (normalised_exp(logits / temperature[:, None]) / noise).argmax(-1)


@case([(2, 8, 50), (8, 4)], [(4, 8192, 4096), (8192, 4)])
def causal_conv1d(x, taps):
    w = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (taps.shape[1] - 1, 0)]), taps.shape[1], -1)
    return silu((w * taps[:, None]).sum(-1))
