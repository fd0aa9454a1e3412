"""The operators of ResNet and ViT."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tests.suites.cases import CB, F32, XB, C, X, case, per_channel, positive


@case([X] + [C] * 4, [XB] + [CB] * 4, "float32", make=positive(4))
def batch_norm_training(x, w, b, run_mean, run_var, *, momentum=0.1, eps=1e-5):
    mean, var = x.mean((0, 2, 3)), x.var((0, 2, 3))
    n = x.size // x.shape[1]
    y = (x - per_channel(mean)) / np.sqrt(per_channel(var) + eps) * per_channel(w) + per_channel(b)
    return (
        y,
        run_mean + momentum * (mean - run_mean),
        run_var + momentum * (var * n / (n - 1) - run_var),
    )


@case([X] + [C] * 4 + [X], [XB] + [CB] * 4 + [XB], make=positive(4))
def batch_norm_add_relu(x, w, b, mean, var, skip, *, eps=1e-5):
    gain = w / np.sqrt(var + eps)
    return np.maximum(x * per_channel(gain) + per_channel(b - mean * gain) + skip, 0)


@case([X, C, C], [XB, CB, CB])
def instance_norm(x, w, b):
    return (x - x.mean((2, 3), keepdims=True)) / np.sqrt(
        x.var((2, 3), keepdims=True) + 1e-5
    ) * per_channel(w) + per_channel(b)


@case([(2, 17, 96), (96,), (96,)], [(64, 197, 768), (768,), (768,)])
def layer_norm(x, w, b):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6) * w + b


@case([X], [XB])
def max_pool_3x3_stride_2(x):
    x = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=-np.inf)
    return sliding_window_view(x, (3, 3), (2, 3))[:, :, ::2, ::2].max((-2, -1))


@case([X], [(32, 2048, 7, 7)])
def global_avg_pool(x):
    return x.mean((2, 3))


@case([X, X], [XB, XB])
def relu_backward(dy, y):
    return dy * (y > 0)


@case([X], [XB])
def upsample_nearest(x):
    return x.repeat(2, 2).repeat(2, 3)


@case([X], [XB])
def pixel_shuffle(x):
    n, c, h, w = x.shape
    return (
        x.reshape(n, c // 4, 2, 2, h, w)
        .transpose(0, 1, 4, 2, 5, 3)
        .reshape(n, c // 4, 2 * h, 2 * w)
    )


@case([(2, 12, 12, 3)], [(64, 224, 224, 3)], "uint8")
def normalise_image(x):
    return (
        (x.astype(F32) - np.array([124, 116, 104], F32)) / np.array([58, 57, 57], F32)
    ).transpose(0, 3, 1, 2)
