"""Softmax and the norms."""

from functools import partial
from typing import Any

import numpy as np

from tilecore.plugin import (
    FLOATS,
    Array,
    InputError,
    Shape,
    at_launch,
    check_shapes,
    normal_axes,
    operator,
)

_ROWS = (1024, 4096)
_ROW = (4096,)


@operator(dtypes=FLOATS, example=[_ROWS])
def softmax(x: Array, *, axis: int = -1) -> Any:
    """exp(x), divided by its sum along an axis"""
    powers = np.exp(_below_maximum(x, axis))
    return powers * (1 / powers.sum(axis, keepdims=True))


@operator(dtypes=FLOATS, example=[_ROWS])
def log_softmax(x: Array, *, axis: int = -1) -> Any:
    """The logarithm of softmax"""
    shifted = _below_maximum(x, axis)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


@operator(dtypes=FLOATS, example=[_ROWS, _ROW, _ROW])
def layer_norm(
    x: Array,
    gamma: Array | None = None,
    beta: Array | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
) -> Any:
    """(x - mean) / sqrt(variance + epsilon) * gamma + beta, over the axes from `axis` on"""
    _check_parameters(x, gamma=gamma, beta=beta)
    axes = _axes_from(x, axis)
    return _scaled(x - x.mean(axes, keepdims=True), axes, epsilon, gamma, beta)


@operator(dtypes=FLOATS, example=[_ROWS, _ROW])
def rms_norm(x: Array, gamma: Array, *, axis: int = -1, epsilon: float = 1e-5) -> Any:
    """x / sqrt(mean(x^2) + epsilon) * gamma, over the axes from `axis` on"""
    _check_parameters(x, gamma=gamma)
    return _scaled(x, _axes_from(x, axis), epsilon, gamma)


@operator(dtypes=FLOATS, example=[_ROWS, _ROWS, _ROW])
def add_rms_norm(x: Array, residual: Array, gamma: Array, *, epsilon: float = 1e-5) -> Any:
    """rms_norm(x + residual) along the last axis, and x + residual"""
    _check_parameters(x, residual=residual, gamma=gamma)
    total = x + residual
    return _scaled(total, _axes_from(x, -1), epsilon, gamma), total


def _below_maximum(x: Array, axis: int) -> Any:
    _check_has_axes(x)
    return x - x.max(axis, keepdims=True)


def _scaled(
    x: Array, axes: tuple[int, ...], epsilon: float, gamma: Array | None, beta: Array | None = None
) -> Any:
    """x over its root mean square, times gamma, plus beta."""
    if not 0 <= epsilon < np.inf:
        raise InputError(f"epsilon must be finite and not negative, but is {epsilon}")
    y = x * (1 / np.sqrt((x * x).mean(axes, keepdims=True) + epsilon))
    # Writing into y keeps the dtype of x, also beside float32 parameters.
    if beta is not None:
        return np.add(y if gamma is None else y * gamma, beta, out=y)
    return y if gamma is None else np.multiply(y, gamma, out=y)


def _axes_from(x: Array, axis: int) -> tuple[int, ...]:
    _check_has_axes(x)
    if not isinstance(axis, int | np.integer):
        raise InputError(f"axis must be one whole number, the first axis of a row, not {axis}")
    return _onward(normal_axes(axis, x.ndim), x.ndim)


@at_launch
def _onward(axes: tuple[int, ...], rank: int) -> tuple[int, ...]:
    return tuple(range(axes[0], rank))


def _check_has_axes(x: Array) -> None:
    if not x.ndim:
        raise InputError("x is a scalar, so it has no axis to normalise along")


def _check_parameters(x: Array, **parameters: Array | None) -> None:
    for name, parameter in parameters.items():
        if parameter is not None:
            check_shapes(partial(_broadcasts_to, name), parameter, x)


def _broadcasts_to(name: str, shape: Shape, whole: Shape) -> None:
    ends = whole[len(whole) - len(shape) :]
    if shape != ends and (
        len(shape) > len(whole) or any(n not in (1, m) for n, m in zip(shape, ends))
    ):
        raise InputError(f"{name} has shape {list(shape)}, which does not fit x of {list(whole)}")
