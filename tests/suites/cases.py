"""Operators as a developer would first write them, with numpy and ml_dtypes alone."""

from typing import NamedTuple

import ml_dtypes
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

F32, BF16 = np.float32, ml_dtypes.bfloat16
M, BIG = (37, 200), (2048, 4096)
H, HW = (4096, 4096), (4096,)
X, XB, C, CB = (4, 8, 10, 10), (32, 64, 112, 112), (8,), (64,)
CASES = {}


class Case(NamedTuple):
    """`make(rng, arrays)` gives, by position, the inputs for which random data would not do."""

    function: object
    shapes: list
    dtypes: list
    attrs: dict
    make: object
    real_shapes: list
    real_attrs: dict


def case(shapes, real, dtypes="float16", attrs=None, make=None, real_attrs=None):
    def add(function):
        kinds = dtypes.split() if " " in dtypes else [dtypes] * len(shapes)
        small = attrs or {}
        assert function.__name__ not in CASES
        CASES[function.__name__] = Case(
            function, shapes, kinds, small, make, real, small | (real_attrs or {})
        )
        return function

    return add


def below(**limits):  # below(i1=10): input 1 holds indices under 10
    return lambda rng, a: {
        int(k[1:]): rng.integers(0, n, a[int(k[1:])].shape) for k, n in limits.items()
    }


def distinct(at, n):
    return lambda rng, a: {at: rng.permutation(n)[: a[at].size].reshape(a[at].shape)}


def positive(*at):
    return lambda rng, a: {i: rng.uniform(0.25, 1.0, a[i].shape) for i in at}


def scales(*at):
    return lambda rng, a: {i: rng.uniform(0.001, 0.01, a[i].shape) for i in at}


def fixed(**values):
    return lambda rng, a: {int(k[1:]): np.array(v) for k, v in values.items()}


def logistic(x):
    return 1 / (1 + np.exp(-x))


def silu(x):
    return x / (1 + np.exp(-x))


def normalised_exp(x, axis=-1):
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def rms(x, w, eps=1e-6):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + eps) * w


def to_int8(y):
    step = np.maximum(np.abs(y).max(-1), 1e-12) / 127
    return np.clip(np.rint(y / step[..., None]), -128, 127).astype(np.int8), step


def rotate(x):
    a, b = np.split(x, 2, axis=-1)
    return np.concatenate([-b, a], -1)


def attend(q, k, v, scale, causal):  # heads first
    s = q @ k.swapaxes(-1, -2) * (scale if scale > 0 else q.shape[-1] ** -0.5)
    if causal:
        n, m = s.shape[-2:]
        s = np.where(np.tri(n, m, m - n, dtype=bool), s, -np.inf)
    return normalised_exp(s) @ v


def windows(x, size, step, gap):  # over the last len(size) axes
    n = len(size)
    w = sliding_window_view(
        x, [(k - 1) * d + 1 for k, d in zip(size, gap)], tuple(range(x.ndim - n, x.ndim))
    )
    return w[(..., *(slice(None, None, s) for s in step), *(slice(None, None, d) for d in gap))]


def per_channel(v):
    return v[:, None, None]
