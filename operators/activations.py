"""Activation functions, and one gradient."""

import math
from typing import Any

import numpy as np

from tilecore.operators.special import erf
from tilecore.plugin import FLOATS, INTEGERS, Array, InputError, operator

_ONE = [(1024, 4096)]


@operator(dtypes=FLOATS, example=_ONE)
def tanh(x: Array) -> Any:
    """The hyperbolic tangent"""
    return np.tanh(x)


@operator(dtypes=(*FLOATS, *INTEGERS), example=_ONE)
def relu(x: Array) -> Any:
    """max(x, 0)"""
    return np.maximum(x, 0)


@operator(dtypes=FLOATS, example=_ONE)
def sigmoid(x: Array) -> Any:
    """1 / (1 + exp(-x))"""
    return 1 / (1 + np.exp(-x))


@operator(dtypes=FLOATS, example=_ONE)
def silu(x: Array) -> Any:
    """x * sigmoid(x)"""
    return x / (1 + np.exp(-x))


@operator(dtypes=FLOATS, example=_ONE)
def mish(x: Array) -> Any:
    """x * tanh(log(1 + exp(x)))"""
    return x * np.tanh(np.log1p(np.exp(x)))


@operator(dtypes=FLOATS, example=_ONE)
def gelu(x: Array, *, approximate: str = "none") -> Any:
    """x times the normal distribution function of x, exactly or by its "tanh" approximation"""
    if approximate == "none":
        return x * 0.5 * (1 + erf(x * math.sqrt(0.5)))
    if approximate == "tanh":
        # 0.5 * (1 + tanh(y)) is sigmoid(2 * y), which is cheaper and does not cancel.
        scale = -2 * math.sqrt(2 / math.pi)
        return x / (1 + np.exp(x * (x * x * (0.044715 * scale) + scale)))
    raise InputError(f"approximate must be 'none' or 'tanh', not {approximate!r}")


@operator(dtypes=FLOATS, example=_ONE * 2)
def swiglu(gate: Array, up: Array) -> Any:
    """silu(gate) * up"""
    return silu(gate) * up


@operator(
    dtypes=FLOATS, example=_ONE * 2, alg_config={"elementwise": {"single_core_base_line": 1024}}
)
def tanh_grad(dy: Array, y: Array) -> Any:
    """The gradient of tanh, from its result y"""
    return dy - dy * (y * y)
