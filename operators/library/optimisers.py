"""One step of an optimiser. What the vendor updates in place is an output here."""

from typing import Any

import numpy as np

from tilecore.operators import vendor_calls as calls
from tilecore.operators.elementwise import adam_apply_one_assign
from tilecore.operators.library.common import ONE, X, defined, like
from tilecore.plugin import Alias, Array

_POSITIVE = (0.1, 0.9)
_STATE = "var_out m_out v_out"


def _blend(old: Array, new: Array, beta: Any) -> Any:
    return old * beta + new * (1 - beta)


@defined(X, ONE, X)
def apply_gradient_descent(var: Array, alpha: Array, delta: Array) -> Any:
    """var - alpha * delta"""
    return like(var, var - alpha * delta)


@defined(X, X, ONE, X, ONE, outputs="var_out accum_out")
def apply_momentum(
    var: Array, accum: Array, lr: Array, grad: Array, momentum: Array, *, use_nesterov: bool = False
) -> Any:
    """Gradient descent with momentum"""
    speed = accum * momentum + grad
    step = grad + speed * momentum if use_nesterov else speed
    return like(var, var - lr * step), like(accum, speed)


@defined(X, X, ONE, X, outputs="var_out accum_out", within=_POSITIVE)
def apply_adagrad_d(
    var: Array, accum: Array, lr: Array, grad: Array, *, update_slots: bool = True
) -> Any:
    """Adagrad"""
    squares = accum + grad * grad if update_slots else accum
    return like(var, var - lr * grad / np.sqrt(squares)), like(accum, squares)


@defined(X, X, X, *[ONE] * 6, X, outputs=_STATE, within=_POSITIVE)
def apply_adam_d(
    var: Array,
    m: Array,
    v: Array,
    beta1_power: Array,
    beta2_power: Array,
    lr: Array,
    beta1: Array,
    beta2: Array,
    epsilon: Array,
    grad: Array,
    *,
    use_nesterov: bool = False,
) -> Any:
    """Adam, with the powers of the betas given"""
    first, second = _blend(m, grad, beta1), _blend(v, grad * grad, beta2)
    rate = lr * np.sqrt(1 - beta2_power) / (1 - beta1_power)
    step = _blend(first, grad, beta1) if use_nesterov else first
    return (
        like(var, var - rate * step / (np.sqrt(second) + epsilon)),
        like(m, first),
        like(v, second),
    )


@defined(X, X, X, *[ONE] * 7, X, outputs=_STATE, within=_POSITIVE)
def apply_adam_w(
    var: Array,
    m: Array,
    v: Array,
    beta1_power: Array,
    beta2_power: Array,
    lr: Array,
    weight_decay: Array,
    beta1: Array,
    beta2: Array,
    epsilon: Array,
    grad: Array,
    max_grad_norm: Array | None = None,
    *,
    amsgrad: bool = False,
    maximize: bool = False,
) -> Any:
    """Adam with weight decay; the powers of the betas are those of the step before"""
    first = _blend(m, -grad if maximize else grad, beta1)
    second = _blend(v, grad * grad, beta2)
    peak = np.maximum(max_grad_norm, second) if amsgrad and max_grad_norm is not None else second
    root = np.sqrt(peak / (1 - beta2_power * beta2)) + epsilon
    moved = var * (1 - lr * weight_decay) - lr * first / (1 - beta1_power * beta1) / root
    return like(var, moved), like(m, first), like(v, second)


@defined(X, X, X, X, *[ONE] * 4, outputs="var_out accum_out linear_out", within=_POSITIVE)
def apply_ftrl(
    var: Array,
    accum: Array,
    linear: Array,
    grad: Array,
    lr: Array,
    l1: Array,
    l2: Array,
    lr_power: Array,
) -> Any:
    """Follow the regularised leader"""
    squares = accum + grad * grad
    pull = linear + grad - (squares**-lr_power - accum**-lr_power) / lr * var
    moved = (np.sign(pull) * l1 - pull) / (squares**-lr_power / lr + 2 * l2)
    return np.where(np.abs(pull) > l1, moved, 0), squares, pull


@defined(X, X, X, X, *[ONE] * 7, outputs="v_out m_out var_out", within=_POSITIVE)
def adam_apply_one_with_decay(
    grad: Array,
    v: Array,
    m: Array,
    var: Array,
    lr: Array,
    beta1: Array,
    rest1: Array,
    beta2: Array,
    rest2: Array,
    decay: Array,
    epsilon: Array,
) -> Any:
    """Adam with weight decay and no bias correction; rest1 and rest2 stand for 1 - beta"""
    first, second = m * beta1 + grad * rest1, v * beta2 + grad * grad * rest2
    return second, first, var - lr * (first / (np.sqrt(second) + epsilon) + var * decay)


@defined(X, X, X, X, *[ONE] * 6, outputs="v_out m_out var_out", within=_POSITIVE)
def adam_apply_one(
    grad: Array,
    v: Array,
    m: Array,
    var: Array,
    lr: Array,
    beta1: Array,
    rest1: Array,
    beta2: Array,
    rest2: Array,
    epsilon: Array,
) -> Any:
    """Adam with no bias correction; rest1 and rest2 stand for 1 - beta"""
    return adam_apply_one_assign(grad, v, m, var, lr, beta1, rest1, beta2, rest2, epsilon)


_LOCKING = {"use_locking": calls.EITHER}
ALIASES = (
    Alias("adam_apply_one_with_decay", ("AdamApplyOneWithDecayAssign",)),
    Alias("apply_adam_d", ("ApplyAdam",), neutral=_LOCKING),
    *(
        Alias(f"apply_{op}", neutral=_LOCKING)
        for op in ("gradient_descent", "momentum", "adagrad_d", "ftrl")
    ),
)
