"""Activations, gated units, and their gradients."""

import math
from typing import Any

import numpy as np

from tilecore.operators import special
from tilecore.operators.activations import gelu as exact_or_tanh_gelu
from tilecore.operators.activations import sigmoid, silu
from tilecore.operators.library.common import (
    ONE,
    REAL,
    X,
    axes_of,
    defined,
    like,
    one_of,
    wide,
)
from tilecore.plugin import (
    Alias,
    Array,
)

_FAST = 1.702  # sigmoid(1.702 x) is close to the normal distribution function


def _silu_slope(x: Array) -> Any:
    gate = sigmoid(x)
    return gate * (1 + x * (1 - gate))


def _gelu_slope(x: Array, approximate: str) -> Any:
    if one_of("approximate", approximate, "none", "tanh") == "none":
        density = np.exp(x * x * -0.5) / math.sqrt(2 * math.pi)
        return 0.5 * (1 + special.erf(x * math.sqrt(0.5))) + x * density
    scale = 2 * math.sqrt(2 / math.pi)
    gate = sigmoid(scale * x * (1 + 0.044715 * x * x))
    return gate * (1 + x * (1 - gate) * scale * (1 + 3 * 0.044715 * x * x))


def _gelu_form(approximate: int) -> str:
    return "tanh" if one_of("approximate", approximate, 0, 1) else "none"


@defined(X)
def elu(x: Array, *, alpha: float = 1.0, scale: float = 1.0, input_scale: float = 1.0) -> Any:
    """scale * x if x > 0, or else scale * alpha * (exp(input_scale * x) - 1)"""
    return np.where(x > 0, x, alpha * np.expm1(x * input_scale)) * scale


@defined(X, X)
def elu_grad(grads: Array, activations: Array) -> Any:
    """The gradient of elu, from its result"""
    return np.where(activations < 0, grads * (activations + 1), grads)


@defined(X, X)
def elu_grad_v2(
    grads: Array,
    activations: Array,
    *,
    alpha: float = 1.0,
    scale: float = 1.0,
    input_scale: float = 1.0,
    is_result: bool = False,
) -> Any:
    """The gradient of elu, from its input or its result"""
    most = alpha * scale
    slope = activations + most if is_result else most * np.exp(activations * input_scale)
    return grads * np.where(activations <= 0, slope * input_scale, scale)


@defined(X)
def fast_gelu(x: Array) -> Any:
    """x * sigmoid(1.702 x)"""
    return x * sigmoid(x * _FAST)


@defined(X, X)
def fast_gelu_grad(dy: Array, x: Array) -> Any:
    """The gradient of fast_gelu"""
    return dy * _silu_slope(x * _FAST)


@defined(X, X, X)
def gelu_grad(dy: Array, x: Array, y: Array | None = None) -> Any:
    """The gradient of gelu in its tanh form; y is not read"""
    return dy * _gelu_slope(x, "tanh")


@defined(X, X)
def gelu_grad_v2(dy: Array, x: Array, *, approximate: str = "none") -> Any:
    """The gradient of gelu"""
    return dy * _gelu_slope(x, approximate)


@defined(X)
def hard_sigmoid(x: Array, *, alpha: float = 1 / 6, beta: float = 0.5) -> Any:
    """alpha * x + beta, between 0 and 1"""
    return np.clip(x * alpha + beta, 0, 1)


@defined(X, X)
def hardtanh_grad(
    result: Array, grad: Array, *, min_val: float = -1.0, max_val: float = 1.0
) -> Any:
    """grad where the result lies strictly between the limits, and 0 elsewhere"""
    return np.where((wide(result) <= min_val) | (wide(result) >= max_val), 0, grad)


@defined(X, attrs={"negative_slope": 0.1})
def leaky_relu(x: Array, *, negative_slope: float = 0.0) -> Any:
    """x if x > 0, or else negative_slope * x"""
    return np.where(x > 0, x, x * negative_slope)


@defined(X, X, attrs={"negative_slope": 0.1})
def leaky_relu_grad(gradients: Array, features: Array, *, negative_slope: float = 0.0) -> Any:
    """The gradient of leaky_relu"""
    return np.where(features > 0, gradients, gradients * negative_slope)


@defined(X)
def softplus(x: Array) -> Any:
    """log(1 + exp(x))"""
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


@defined(X)
def log_sigmoid(x: Array) -> Any:
    """log(sigmoid(x))"""
    return -softplus(-x)


@defined(X, X)
def log_sigmoid_grad(grads: Array, features: Array) -> Any:
    """The gradient of log_sigmoid"""
    return grads * sigmoid(-features)


@defined(X, X)
def mish_grad(grad: Array, x: Array, tanhx: Array | None = None) -> Any:
    """The gradient of mish; tanhx is tanh(softplus(x))"""
    t = np.tanh(softplus(x)) if tanhx is None else tanhx
    return grad * (t + x * sigmoid(x) * (1 - t * t))


@defined(X, X, dtypes=REAL)
def relu_grad(gradients: Array, features: Array) -> Any:
    """The gradients where the features are positive, and 0 elsewhere"""
    return np.where(features > 0, gradients, 0)


@defined(X, ONE, ONE, dtypes=REAL)
def threshold_v2(x: Array, threshold: Array, value: Array | None = None) -> Any:
    """x where it exceeds the threshold, or else the value or 0"""
    return np.where(x <= threshold, 0 if value is None else value, x)


@defined(X, X)
def sigmoid_grad(y: Array, dy: Array) -> Any:
    """The gradient of sigmoid, from its result"""
    return dy * y * (1 - y)


@defined(X, X)
def silu_grad(dy: Array, x: Array) -> Any:
    """The gradient of silu"""
    return dy * _silu_slope(x)


@defined(X, X, X)
def swish_grad(grad: Array, x: Array, y: Array | None = None, *, scale: float = 1.0) -> Any:
    """The gradient of x * sigmoid(scale * x); y is not read"""
    return grad * _silu_slope(x * scale)


@defined(X, X, within=(0.1, 2))
def sqrt_grad(y: Array, dy: Array) -> Any:
    """The gradient of sqrt, from its result"""
    return dy * 0.5 / y


@defined(X, X)
def rsqrt_grad(y: Array, dy: Array) -> Any:
    """The gradient of rsqrt, from its result"""
    return y * y * y * dy * -0.5


@defined(X, X)
def softmax_grad(softmax: Array, grad_softmax: Array, *, axes: int = -1) -> Any:
    """The gradient of softmax, from its result"""
    inner = (grad_softmax * softmax).sum(axes_of(softmax, axes), keepdims=True)
    return (grad_softmax - inner) * softmax


@defined(X, X)
def log_softmax_grad(grad: Array, x: Array, *, axis: int = -1) -> Any:
    """The gradient of log_softmax, from its result x"""
    return grad - np.exp(x) * grad.sum(axes_of(x, axis), keepdims=True)


@defined(X)
def glu(x: Array, *, dim: int = -1) -> Any:
    """The first half of x along dim, times the sigmoid of the second"""
    value, gate = np.split(x, 2, dim)
    return value * sigmoid(gate)


@defined((12, 32), X)
def swi_glu_grad(y_grad: Array, x: Array, *, dim: int = -1) -> Any:
    """The gradient of silu(the first half of x) * the second half"""
    gate, value = np.split(x, 2, dim)
    halves = y_grad * value * _silu_slope(gate), y_grad * silu(gate)
    return np.concatenate(halves, dim)


@defined(X, outputs="y gelu")
def ge_glu_v2(x: Array, *, dim: int = -1, approximate: int = 1, activate_left: bool = False) -> Any:
    """One half of x times the gelu of the other, and that gelu; approximate 1 is the tanh form"""
    value, gate = np.split(x, 2, dim)[:: -1 if activate_left else 1]
    gelu = exact_or_tanh_gelu(gate, approximate=_gelu_form(approximate))
    return value * gelu, gelu


@defined((12, 32), X, (12, 32))
def ge_glu_grad_v2(
    dy: Array,
    x: Array,
    gelu: Array,
    *,
    dim: int = -1,
    approximate: int = 1,
    activate_left: bool = False,
) -> Any:
    """The gradient of ge_glu_v2"""
    order = -1 if activate_left else 1
    value, gate = np.split(x, 2, dim)[::order]
    halves = dy * gelu, dy * value * _gelu_slope(gate, _gelu_form(approximate))
    return np.concatenate(halves[::order], dim)


@defined((2, 6, 4, 32), (1, 6, 1, 32), (1, 6, 1, 32))
def rotary_mul(x: Array, r1: Array, r2: Array) -> Any:
    """Rotary position embedding on the halves of the last axis; r1 is the cosine, r2 the sine"""
    first, second = np.split(x, 2, -1)
    return like(x, x * r1 + np.concatenate([-second, first], -1) * r2)


ALIASES = (
    Alias("leaky_relu", ("torch.leaky_relu",), defaults={"negative_slope": 0.01}),
    Alias("leaky_relu"),
    Alias("log_softmax_grad", renamed={"axes": "axis"}),
    Alias("rotary_mul", ("RotaryPositionEmbedding",), neutral={"mode": (0,)}),
)
