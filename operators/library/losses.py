"""Losses and their gradients. `reduction` is "none", "sum" or "mean"."""

from typing import Any

import numpy as np

from tilecore.operators.library.common import (
    ONE,
    ROW,
    X,
    defined,
    like,
    one_of,
    wide,
)
from tilecore.operators.rowwise import log_softmax
from tilecore.plugin import Alias, Array

_LABELS = {"target": "int32"}


def _reduced(loss: Array, reduction: str) -> Any:
    if one_of("reduction", reduction, "none", "sum", "mean") == "none":
        return loss
    return loss.sum() if reduction == "sum" else loss.mean()


def _spread(gradient: Array, reduction: str) -> Any:
    """A mean shares its gradient among the elements."""
    is_mean = one_of("reduction", reduction, "none", "sum", "mean") == "mean"
    return gradient / gradient.size if is_mean else gradient


def _is_class(x: Array, target: Array) -> Any:
    return np.arange(x.shape[-1], dtype=np.int32) == target[..., None]


def _class_weights(x: Array, target: Array, weight: Array | None, ignore_index: int) -> Any:
    """Each row's weight at its class, and 0 at the others."""
    counts = _is_class(x, target) & (target.astype(np.int32) != ignore_index)[..., None]
    return wide(counts) if weight is None else np.where(counts, wide(weight), 0)


@defined(X, X)
def mse_loss(predict: Array, label: Array, *, reduction: str = "mean") -> Any:
    """(predict - label) ** 2"""
    return _reduced(np.square(predict - label), reduction)


@defined(X, X, ONE)
def mse_loss_grad(predict: Array, label: Array, dout: Array, *, reduction: str = "mean") -> Any:
    """The gradient of mse_loss"""
    return _spread((predict - label) * 2 * dout, reduction)


@defined(X, X)
def lp_loss(predict: Array, label: Array, *, p: int = 1, reduction: str = "mean") -> Any:
    """|predict - label|; p must be 1"""
    one_of("p", p, 1)
    return _reduced(np.abs(predict - label), reduction)


@defined(X, X, X)
def l1_loss_grad(grads: Array, predict: Array, label: Array, *, reduction: str = "mean") -> Any:
    """The gradient of |predict - label|"""
    return _spread(np.sign(predict - label) * grads, reduction)


@defined(X, X)
def smooth_l1_loss_v2(
    predict: Array, label: Array, *, sigma: float = 1.0, reduction: str = "mean"
) -> Any:
    """A parabola within sigma of the label, and a line beyond"""
    gap = np.abs(predict - label)
    loss = np.where(gap < sigma, gap * gap * (0.5 / sigma), gap - 0.5 * sigma) if sigma else gap
    return _reduced(loss, reduction)


@defined(X, X, X)
def smooth_l1_loss_grad_v2(
    predict: Array, label: Array, dout: Array, *, sigma: float = 1.0, reduction: str = "mean"
) -> Any:
    """The gradient of smooth_l1_loss_v2"""
    gap = predict - label
    return _spread((np.clip(gap / sigma, -1, 1) if sigma else np.sign(gap)) * dout, reduction)


@defined(X, X, X, within=(0.05, 0.95))
def binary_cross_entropy(
    x: Array, y: Array, weight: Array | None = None, *, reduction: str = "mean"
) -> Any:
    """-y log(x) - (1 - y) log(1 - x), where no logarithm is below -100"""
    loss = (y - 1) * np.maximum(np.log(1 - x), -100) - y * np.maximum(np.log(x), -100)
    return _reduced(loss if weight is None else loss * weight, reduction)


@defined(X, X, X, X, within=(0.05, 0.95))
def binary_cross_entropy_grad(
    x: Array, y: Array, grad_output: Array, weight: Array | None = None, *, reduction: str = "mean"
) -> Any:
    """The gradient of binary_cross_entropy"""
    slope = grad_output * (x - y) / np.maximum(wide(x) * (1 - x), 1e-12)
    return like(x, _spread(slope if weight is None else slope * weight, reduction))


@defined(X, X, within=(0.05, 0.95))
def kl_div_v2(x: Array, target: Array, *, reduction: str = "mean", log_target: bool = False) -> Any:
    """target * (log(target) - x); "batchmean" divides the sum by the first size"""
    if log_target:
        loss = np.exp(target) * (target - x)
    else:
        loss = np.where(target == 0, 0, target * np.log(target)) - target * x
    return loss.sum() / x.shape[0] if reduction == "batchmean" else _reduced(loss, reduction)


@defined(X, X, X)
def kl_div_loss_grad(
    grad: Array, x: Array, target: Array, *, reduction: str = "mean", log_target: bool = False
) -> Any:
    """The gradient of kl_div_v2; only the shape of x is read"""
    slope = -grad * (np.exp(target) if log_target else target)
    counts = {"none": 1, "sum": 1, "mean": x.size, "batchmean": (*x.shape, 1)[0]}
    slope = slope / counts[one_of("reduction", reduction, *counts)]
    return np.broadcast_arrays(slope, x)[0]


@defined(X)
def l2_loss(x: Array) -> Any:
    """Half the sum of the squares"""
    return (x * x).sum() * 0.5


@defined(X, X, ONE, outputs="y1 y2")
def fused_mul_addn_l2loss(x1: Array, x2: Array, x3: Array) -> Any:
    """x1 * x3 + x2, and l2_loss(x1)"""
    return x1 * x3 + x2, l2_loss(x1)


@defined(X, X, outputs="loss backprop")
def softmax_cross_entropy_with_logits(features: Array, labels: Array) -> Any:
    """The cross-entropy of each row against a distribution, and its gradient"""
    logs = log_softmax(wide(features))
    return like(features, -(labels * logs).sum(-1)), like(features, np.exp(logs) - labels)


@defined(X, (12,), fixed={"labels": "int32"}, outputs="loss backprop", below=8)
def sparse_softmax_cross_entropy_with_logits(features: Array, labels: Array) -> Any:
    """The cross-entropy of each row against a class number, and its gradient"""
    logs, chosen = log_softmax(wide(features)), _is_class(features, labels)
    loss = -np.where(chosen, logs, 0).sum(-1)
    return like(features, loss), like(features, np.exp(logs) - wide(chosen))


@defined(
    X, (12,), ROW, fixed=_LABELS, outputs="y total_weight", below=8, attrs={"reduction": "sum"}
)
def nll_loss(
    x: Array,
    target: Array,
    weight: Array | None = None,
    *,
    reduction: str = "mean",
    ignore_index: int = -100,
) -> Any:
    """Minus each row's weighted element at its class, and the sum of those weights"""
    weights = _class_weights(x, target, weight, ignore_index)
    loss, total = -np.where(weights == 0, 0, x * weights).sum(-1), weights.sum()
    loss = loss.sum() / total if reduction == "mean" else _reduced(loss, reduction)
    return like(x, loss), like(x, total)


@defined(X, ONE, (12,), ROW, ONE, fixed=_LABELS, below=8)
def nll_loss_grad(
    x: Array,
    y_grad: Array,
    target: Array,
    weight: Array,
    total_weight: Array,
    *,
    reduction: str = "mean",
    ignore_index: int = -100,
) -> Any:
    """The gradient of nll_loss; only the shape of x is read"""
    is_mean = one_of("reduction", reduction, "none", "sum", "mean") == "mean"
    slope = (y_grad / total_weight if is_mean else y_grad).reshape(-1, *(1,) * (x.ndim - 1))
    return like(x, -slope * _class_weights(x, target, weight, ignore_index))


@defined((12,), (12,), (12,), X, outputs="loss softmax_logits", within=(0.1, 2))
def fused_cross_entropy_loss_with_max_sum(
    logits_max: Array, sum_exp_logits: Array, predicted_logits: Array, vocab_parallel_logits: Array
) -> Any:
    """The loss and the softmax, from statistics that several devices have gathered"""
    powers = np.exp(wide(vocab_parallel_logits) - logits_max[:, None])
    return np.log(sum_exp_logits) - predicted_logits, powers / sum_exp_logits[:, None]


_STATISTICS = ("logits_max", "sum_exp_logits", "predicted_logits")
ALIASES = (
    Alias(
        "fused_cross_entropy_loss_with_max_sum",
        neutral={"label_smoothing": (0,)},
        inputs=(*_STATISTICS, "input", "weight", "vocab_parallel_logits"),
    ),
)
