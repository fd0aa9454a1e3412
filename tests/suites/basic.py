"""Common operators, from one elementwise step to a recurrent layer."""

import numpy as np

from tests.suites.cases import (
    BIG,
    F32,
    M,
    attend,
    below,
    case,
    logistic,
    normalised_exp,
    positive,
    rms,
    scales,
    silu,
    to_int8,
    windows,
)


@case([M], [BIG], attrs={"base": 2.0, "scale": 1.5, "shift": 0.5})
def exp(x, *, base=-1.0, scale=1.0, shift=0.0):
    t = x * scale + shift
    return np.exp(t) if base <= 0 else base**t


@case([M, M], [BIG, BIG], "float16 int8", {"scale": 0.5}, below(i1=2))
def masked_scale(x, mask, *, scale=1.0):
    return (x * mask * scale).astype(x.dtype)


@case([M], [BIG])
def mish(x):
    return x * np.tanh(np.logaddexp(0, x))


@case([M], [BIG])
def sigmoid(x):
    return logistic(x)


@case([M], [(4096, 24576)])
def swi_glu(x, *, dim=-1):
    gate, up = np.split(x, 2, axis=dim)
    return silu(gate) * up


@case(
    [M] * 4,
    [BIG] * 4,
    "float32",
    {"lr": 1e-3, "beta1": 0.9, "beta2": 0.999, "weight_decay": 0.01},
    positive(3),
)
def apply_adam_w(
    p, g, m, v, *, lr, beta1, beta2, weight_decay, epsilon=1e-8, step=1, maximize=False
):
    first = (beta1 * m + (1 - beta1) * g) / (1 - beta1**step)
    second = (beta2 * v + (1 - beta2) * g**2) / (1 - beta2**step)
    return p + (lr if maximize else -lr) * (first / (np.sqrt(second) + epsilon) + weight_decay * p)


@case([M], [BIG], attrs={"dim": -1})
def arg_max(x, *, dim, keepdim=False):
    return x.argmax(dim, keepdims=keepdim)


@case([M], [BIG], attrs={"dim": -1})
def cummin(x, *, dim):
    low = np.minimum.accumulate(x, dim)
    at = np.arange(x.shape[dim]).reshape([-1 if i == dim % x.ndim else 1 for i in range(x.ndim)])
    return low, np.maximum.accumulate(np.where(x == low, at, 0), dim)


@case([M], [BIG])
def dynamic_quant(x):
    return to_int8(x.astype(F32))


@case([M, M], [BIG, BIG], "int32")
def gcd(a, b):
    return np.gcd(a, b)


@case(
    [(2, 8, 6, 6), (8,), (8,)],
    [(8, 320, 64, 64), (320,), (320,)],
    attrs={"num_groups": 4},
    real_attrs={"num_groups": 32},
)
def group_norm(x, gamma, beta, *, num_groups, epsilon=1e-5):
    g = x.reshape(x.shape[0], num_groups, -1)
    g = (g - g.mean(-1, keepdims=True)) / np.sqrt(g.var(-1, keepdims=True) + epsilon)
    shape = (-1,) + (1,) * (x.ndim - 2)
    return g.reshape(x.shape) * gamma.reshape(shape) + beta.reshape(shape)


@case([M, (200,)], [BIG, BIG])
def maximum(a, b):
    return np.maximum(a, b)


@case(
    [(2, 3, 10, 12)],
    [(2, 8, 512, 512)],
    attrs={"output_size": [15, 7]},
    real_attrs={"output_size": [256, 256]},
)
def resize_bilinear(x, *, output_size=None, align_corners=False, scale_factor=None):
    for axis in (2, 3):
        n = x.shape[axis]
        m = output_size[axis - 2] if output_size else int(n * scale_factor[axis - 2])
        p = (
            np.linspace(0, n - 1, m)
            if align_corners
            else np.clip((np.arange(m) + 0.5) * n / m - 0.5, 0, n - 1)
        )
        lo = p.astype(int)
        t = (p - lo).reshape((-1,) + (1,) * (3 - axis)).astype(x.dtype)
        x = np.take(x, lo, axis) * (1 - t) + np.take(x, np.minimum(lo + 1, n - 1), axis) * t
    return x


@case([M, (200,)], [BIG, (4096,)])
def rms_norm(x, gamma, *, epsilon=1e-6):
    return rms(x.astype(F32), gamma, epsilon).astype(x.dtype)


@case([M], [BIG])
def softmax(x, *, dim=-1):
    return normalised_exp(x, dim)


@case([(2, 3, 7, 8, 9)], [(2, 32, 64, 64, 64)], attrs={"output_size": [2, 4, 4]})
def adaptive_avg_pool_3d(x, *, output_size):
    for axis, m in zip((2, 3, 4), output_size):
        n, lead = x.shape[axis], (slice(None),) * axis
        x = np.stack(
            [x[(*lead, slice(i * n // m, -(-(i + 1) * n // m)))].mean(axis) for i in range(m)], axis
        )
    return x


@case([M, M, (200,)], [(8192, 8192), (8192, 8192), (8192,)])
def add_rms_norm_dynamic_quant(a, b, gamma, *, epsilon=1e-6):
    total = a.astype(F32) + b.astype(F32)
    q, step = to_int8(rms(total, gamma.astype(F32), epsilon))
    return q, total.astype(a.dtype), step


@case(
    [(2, 16, 9, 9), (16, 16, 3, 3), (16,)],
    [(8, 64, 56, 56), (64, 64, 3, 3), (64,)],
    attrs={"strides": [1, 1], "pads": [1, 1, 1, 1]},
)
def conv_2d(x, w, bias, *, strides, pads, dilations=(1, 1)):
    x = np.pad(x, [(0, 0), (0, 0), tuple(pads[:2]), tuple(pads[2:])])
    return (
        np.einsum("nchwij,ocij->nohw", windows(x, w.shape[2:], strides, dilations), w)
        + bias[:, None, None]
    )


@case(
    [(1, 4, 5, 6, 6), (1, 8, 3, 4, 4)],
    [(2, 32, 16, 32, 32), (2, 64, 14, 30, 30)],
    attrs={
        "strides": [1] * 3,
        "pads": [0] * 6,
        "dilations": [1] * 3,
        "filter_size": [8, 4, 3, 3, 3],
    },
    real_attrs={"filter_size": [64, 32, 3, 3, 3]},
)
def conv_3d_backprop_filter(x, dy, *, strides, pads, dilations, filter_size, groups=1):
    x = np.pad(x, [(0, 0), (0, 0), *zip(pads[::2], pads[1::2])])
    w = windows(x, filter_size[2:], strides, dilations)
    w, dy = (t.reshape(t.shape[0], groups, -1, *t.shape[2:]) for t in (w, dy))
    return np.einsum("ngcdhwijk,ngodhw->gocijk", w, dy).reshape(filter_size)


@case(
    [(48, 32), (3, 32, 64), (3, 64)],
    [(4096, 2048), (3, 2048, 1536), (3, 1536)],
    attrs={"group_list": [10, 16, 48]},
    real_attrs={"group_list": [1000, 1600, 4096]},
)
def grouped_matmul(x, w, bias=None, *, group_list, split_item=0, transpose_weight=False):
    w = w.mT if transpose_weight else w
    parts = np.split(x, list(group_list[:-1]))
    return np.concatenate(
        [p @ w[e] + (0 if bias is None else bias[e]) for e, p in enumerate(parts)]
    )


@case([(64, 4, 4)], [(16384, 4, 4)], "float32")
def mhc_sinkhorn(x, *, iter_step=20, eps=1e-6):
    x = normalised_exp(x) + eps
    for axis in [-2] + [-1, -2] * (iter_step - 1):
        x = x / (x.sum(axis, keepdims=True) + eps)
    return x


@case(
    [(37, 64), (64, 48), (48,), None, (37,)],
    [(1024, 4096), (4096, 14336), (14336,), None, (1024,)],
    "int8 int8 float32 float32 float32",
    make=scales(2, 4),
)
def quant_matmul(a, b, scale, offset=None, row_scale=None, bias=None, *, output_dtype="float16"):
    y = a.astype(np.int32) @ b.astype(np.int32)
    early = bias is not None and bias.dtype == np.int32
    y = (y + bias if early else y).astype(F32) * scale
    y = y if offset is None else y + offset
    y = y if row_scale is None else y * row_scale[..., None]
    return (y if bias is None or early else y + bias).astype(output_dtype)


@case([M], [BIG], attrs={"begin": [0, 4], "end": [30, 150], "strides": [2, 3]})
def strided_slice(
    x,
    *,
    begin,
    end,
    strides,
    begin_mask=0,
    end_mask=0,
    ellipsis_mask=0,
    shrink_axis_mask=0,
    new_axis_mask=0,
):
    def part(i):
        bit = 1 << i
        if (ellipsis_mask | new_axis_mask) & bit:
            return ... if ellipsis_mask & bit else None
        if shrink_axis_mask & bit:
            return begin[i]
        return slice(
            None if begin_mask & bit else begin[i], None if end_mask & bit else end[i], strides[i]
        )

    return x[tuple(map(part, range(len(begin))))]


@case([M], [(64, 151936)], "float32", {"k": 5, "dim": -1})
def top_k(x, *, k, dim, largest=True):
    order = np.argsort(x, dim, kind="stable")
    best = np.take(np.flip(order, dim) if largest else order, np.arange(k), dim)
    return np.take_along_axis(x, best, dim), best


@case([(2, 5, 7, 16)], [(64, 32, 512, 128)], attrs={"perm": [0, 2, 1, 3]})
def transpose(x, *, perm):
    return x.transpose(perm)


@case(
    [(5, 64), (64, 48), (48,), (48,), (48,)],
    [(32, 4096), (4096, 4096), (4096,), (4096,), (4096,)],
    "float16 int8 float16 float16 float16",
    make=scales(2),
)
def weight_quant_batch_matmul(x, w, scale, offset=None, bias=None):
    w = w.astype(x.dtype)
    y = x @ ((w if offset is None else w + offset) * scale)
    return y if bias is None else (y + bias).astype(x.dtype)


@case(
    [(1, 20, 4, 32)] + [(1, 20, 2, 32)] * 2,
    [(4, 1024, 32, 128)] + [(4, 1024, 8, 128)] * 2,
    attrs={"is_causal": True},
)
def gqa(q, k, v, *, scale=-1.0, is_causal=False):
    k, v = (np.repeat(t, q.shape[2] // t.shape[2], 2) for t in (k, v))
    return attend(*(t.swapaxes(1, 2) for t in (q, k, v)), scale, is_causal).swapaxes(1, 2)


def _rnn(gates, t, b, i, h):
    return [(t, b, i), (gates * h, i), (gates * h, h), (gates * h,), (gates * h,), (b, h)]


@case(_rnn(3, 4, 3, 16, 16), _rnn(3, 16, 32, 256, 256), "float32")
def gru(x, wi, wh, bi, bh, h):  # one layer, one direction
    ys = []
    for step in x @ wi.T + bi:
        (xr, xz, xn), (hr, hz, hn) = np.split(step, 3, -1), np.split(h @ wh.T + bh, 3, -1)
        keep = logistic(xz + hz)
        h = keep * h + (1 - keep) * np.tanh(xn + logistic(xr + hr) * hn)
        ys.append(h)
    return np.stack(ys), h
