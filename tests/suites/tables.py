"""Operators that have many rows in the vendor's test tables."""

import numpy as np

from tests.suites.cases import CB, F32, HW, XB, C, H, M, X, case, per_channel, positive

ONE = (1,)


@case([(2, 2, 30)] * 2, [(2, 8, 4096)] * 2, "float32")
def chamfer_distance(p, q):
    d = ((p[..., :, None] - q[..., None, :]) ** 2).sum(0)
    return d.min(2), d.min(1), d.argmin(2), d.argmin(1)


@case([M, M], [H, H], "float32")
def square_sum_all(a, b):
    return (a * a).sum(), (b * b).sum()


@case([X] + [C] * 4, [XB] + [CB] * 4, "float32", make=positive(2))
def bn_training_update_v2(x, total, squares, w, b, *, epsilon=1e-5):
    n = x.size // x.shape[1]
    mean = total / n
    var = squares / n - mean * mean
    return (
        (x - per_channel(mean)) * per_channel(w / np.sqrt(var + epsilon)) + per_channel(b),
        mean,
        var,
    )


@case([M, M, ONE], [H, H, ONE], "float32")
def fused_mul_addn_l2loss(a, b, c):
    return a * c + b, (a * a).sum() / 2


@case([M], [H], "uint16", {"pixel": 255})
def ada_cast(x, *, pixel=65535):
    return (x.astype(F32) / pixel).astype(np.float16)


@case([M], [H], "int16")
def population_count(x):
    return np.bitwise_count(x.view(np.uint16))


@case([M], [H], make=positive(0))
def lp_norm_update(x, *, p=2, epsilon=1e-7):
    return np.maximum(x ** (1 / p), epsilon)


@case([M, M, (), M, ()], [H, H, (), H, ()], "float32")
def inplace_apply_keras_momentum(p, speed, lr, g, momentum):
    speed = speed * momentum - lr * g
    return p + speed, speed


@case([X, C], [XB, CB])
def bias_add(x, b):
    return x + b.reshape((-1,) + (1,) * (x.ndim - 2))


@case([M], [H], "float32")
def histogram_v2(x, *, bins=16, low=-3.0, high=3.0):
    return np.histogram(x, bins, (low, high))[0]


@case([(37,), (200,)], [HW, HW])
def ger(a, b):
    return np.outer(a, b)


@case([X], [XB], attrs={"axes": (0, 2, 3)})
def mvnv2(x, *, axes, eps=1e-9):
    return (x - x.mean(tuple(axes), keepdims=True)) / (x.std(tuple(axes), keepdims=True) + eps)


def _one_liners(dtype, make=None, **fns):
    for name, fn in fns.items():
        fn.__name__, n = name, fn.__code__.co_argcount
        case([M] * n, [H] * n, dtype, make=make)(fn)


_one_liners(
    "int32",
    bitwise_and=lambda a, b: a & b,
    bitwise_or=lambda a, b: a | b,
    bitwise_xor=lambda a, b: a ^ b,
)
_one_liners("float32", positive(0, 1), mod=lambda a, b: np.fmod(a, b), power=lambda a, b: a**b)
_one_liners(
    "float16",
    clip_by_value=lambda x, lo, hi: np.clip(x, lo, hi),
    clip_by_value_v2=lambda x, lo, hi: np.minimum(np.maximum(x, lo), hi),
    div_no_nan=lambda a, b: np.where(b == 0, 0, a / b),
    fused_mul_add_n=lambda a, b, c: a * c + b,
    muls=lambda x: x * 0.3,
    equal=lambda a, b: a == b,
    not_equal=lambda a, b: a != b,
    greater=lambda a, b: a > b,
    greater_equal=lambda a, b: a >= b,
    less=lambda a, b: a < b,
    less_equal=lambda a, b: a <= b,
    squared_difference=lambda a, b: (a - b) ** 2,
)
