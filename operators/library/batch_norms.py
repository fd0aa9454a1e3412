"""Norms that are given their statistics, and the steps of a batch norm across devices."""

from typing import Any

import numpy as np

from tilecore.operators.library.common import (
    CHANNELS,
    NCHW,
    ROW,
    X,
    defined,
    like,
    wide,
)
from tilecore.operators.library.norms import NEUTRAL_NCHW, affine
from tilecore.plugin import Alias, Array


@defined(NCHW, *[(2, 8)] * 4, outputs="y batch_mean batch_variance", within=(0.1, 2))
def in_infer_v2(
    x: Array, gamma: Array, beta: Array, mean: Array, variance: Array, *, epsilon: float = 1e-5
) -> Any:
    """instance_norm with given statistics, which it also copies"""
    g, b, m, v = (
        each.reshape(*x.shape[:2], *(1,) * (x.ndim - 2)) for each in (gamma, beta, mean, variance)
    )
    return like(x, (x - m) / np.sqrt(v + epsilon) * g + b), mean, variance


@defined(
    NCHW,
    *[CHANNELS] * 4,
    outputs="y batch_mean batch_variance reserve_1 reserve_2",
    within=(0.5, 2),
)
def bn_training_update_v3(
    x: Array, total: Array, square_sum: Array, scale: Array, offset: Array, *, epsilon: float = 1e-5
) -> Any:
    """bn_training_update_v2, with the unbiased variance first and the biased one last"""
    y, mean, variance = bn_training_update_v2(x, total, square_sum, scale, offset, epsilon=epsilon)
    count = x.size // x.shape[1]
    return y, mean, variance * (count / (count - 1) if count > 1 else 0), mean, variance


@defined(NCHW, *[CHANNELS] * 4, outputs="y batch_mean batch_variance", within=(0.5, 2))
def bn_training_update_v2(
    x: Array, total: Array, square_sum: Array, scale: Array, offset: Array, *, epsilon: float = 1e-5
) -> Any:
    """Batch norm with the channels first, from each channel's sum and sum of squares"""
    count = x.size // x.shape[1]
    mean = total / count
    variance = square_sum / count - mean * mean
    factor = scale / np.sqrt(variance + epsilon)
    return like(x, affine(x, factor, offset - factor * mean, 1)), mean, variance


@defined(*[X] * 7)
def sync_batch_norm_backward_elemt(
    grad_output: Array,
    save_input: Array,
    mean: Array,
    invstd: Array,
    weight: Array,
    mean_dy: Array,
    mean_dy_xmu: Array,
) -> Any:
    """The gradient of batch norm's input, from means over all devices"""
    pull = (save_input - mean) * invstd * invstd * mean_dy_xmu
    return like(grad_output, (grad_output - mean_dy - pull) * invstd * weight)


@defined(*[ROW] * 4, outputs="sum_dy_xmu y")
def sync_batch_norm_backward_reduce(
    sum_dy: Array, sum_dy_dx_pad: Array, mean: Array, invert_std: Array
) -> Any:
    """The sum of dy * (x - mean), and the gradient of batch norm's weight"""
    centred = sum_dy_dx_pad - sum_dy * mean
    return centred, centred * invert_std


@defined(
    X,
    X,
    (12,),
    ROW,
    ROW,
    fixed={"sample_count": "int32"},
    within=(1, 2),
    outputs="batch_mean batch_invstd mean_out variance_out",
)
def sync_batch_norm_gather_stats(
    total_sum: Array,
    total_square_sum: Array,
    sample_count: Array,
    mean: Array,
    variance: Array,
    *,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Any:
    """Batch norm's statistics from the sums of all devices, and the running ones after them"""
    count = wide(sample_count).sum()
    centre = wide(total_sum).sum(0) / count
    spread = wide(total_square_sum).sum(0) / count - centre * centre
    running = ((mean, centre), (variance, spread * count / (count - 1)))
    return (
        like(mean, centre),
        like(mean, 1 / np.sqrt(spread + eps)),
        *(like(old, old * (1 - momentum) + new * momentum) for old, new in running),
    )


ALIASES = tuple(
    Alias(op, neutral=NEUTRAL_NCHW)
    for op in ("in_infer_v2", "bn_training_update_v2", "bn_training_update_v3")
)
