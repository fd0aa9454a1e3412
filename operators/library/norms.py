"""Norms with the statistics that they save, and their gradients."""

from typing import Any

import attrs
import numpy as np

from tilecore.operators import vendor_calls as calls
from tilecore.operators.activations import silu
from tilecore.operators.library.common import (
    CHANNELS,
    COLUMN,
    NCHW,
    ROW,
    X,
    all_but,
    along,
    axes_of,
    channel_axis,
    defined,
    like,
    wide,
)
from tilecore.plugin import Alias, Array, InputError, TableCall, normal_axes, numpy_dtype

_GROUPS = {"num_groups": 4}


def row_axes(x: Array, gamma: Array) -> tuple[int, ...]:
    """The last axes of x, as many as gamma has."""
    if not 0 < gamma.ndim <= x.ndim:
        raise InputError(f"gamma has {gamma.ndim} axes, but needs from 1 to the {x.ndim} of x")
    return tuple(range(x.ndim - gamma.ndim, x.ndim))


def standardised(x: Array, axes: tuple[int, ...], epsilon: float) -> tuple[Any, Any, Any, Any]:
    """In float32: x with mean 0 and variance 1, its mean, its variance, and 1 / its deviation."""
    mean = wide(x).mean(axes, keepdims=True)
    centred = x - mean
    variance = (centred * centred).mean(axes, keepdims=True)
    rstd = 1 / np.sqrt(variance + epsilon)
    return centred * rstd, mean, variance, rstd


def rms_scaled(x: Array, gamma: Array, epsilon: float) -> tuple[Any, Any]:
    """In float32: rms_norm, and 1 / the root mean square."""
    rstd = 1 / np.sqrt(np.square(wide(x)).mean(row_axes(x, gamma), keepdims=True) + epsilon)
    return x * rstd * gamma, rstd


def affine(y: Array, gamma: Array | None, beta: Array | None, axis: int = -1) -> Any:
    """Along one axis, or else along the last ones."""
    for parameter, apply in ((gamma, np.multiply), (beta, np.add)):
        if parameter is not None:
            y = apply(y, parameter if axis == -1 else along(parameter, axis, y))
    return y


def _input_gradient(slope: Array, unit: Array, rstd: Array, axes: tuple[int, ...]) -> Any:
    """Of `unit`, the standardised x, whose own gradient is `slope`."""
    pull = (slope * unit).mean(axes, keepdims=True)
    return (slope - slope.mean(axes, keepdims=True) - unit * pull) * rstd


def _per_row(statistic: Array, x: Array, gamma: Array) -> Any:
    return wide(statistic).reshape(*x.shape[: x.ndim - gamma.ndim], *(1,) * gamma.ndim)


def _over_rows(x: Array, gamma: Array) -> Any:
    return x.sum(tuple(range(x.ndim - gamma.ndim)))


def _onward(x: Array, axis: int) -> tuple[int, ...]:
    return tuple(range(normal_axes(axis, x.ndim)[0], x.ndim))


def _group_norm(
    x: Array, gamma: Array | None, beta: Array | None, groups: int, eps: float
) -> tuple[Any, ...]:
    unit, *statistics = standardised(x.reshape(x.shape[0], groups, -1), (2,), eps)
    return affine(unit.reshape(x.shape), gamma, beta, 1), *(
        like(x, each[..., 0]) for each in statistics
    )


@defined(X, ROW, outputs="y rstd")
def rms_norm_with_rstd(x: Array, gamma: Array, *, epsilon: float = 1e-6) -> Any:
    """rms_norm over the axes of gamma, and 1 / the root mean square"""
    y, rstd = rms_scaled(x, gamma, epsilon)
    return like(x, y), rstd


@defined(X, X, ROW, outputs="y rstd x")
def add_rms_norm_with_rstd(x1: Array, x2: Array, gamma: Array, *, epsilon: float = 1e-6) -> Any:
    """rms_norm_with_rstd of x1 + x2, and that sum"""
    total = x1 + x2
    return *rms_norm_with_rstd(total, gamma, epsilon=epsilon), total


@defined(X, X, ROW, outputs="y1 y2 rstd x")
def add_rms_norm_cast(x1: Array, x2: Array, gamma: Array, *, epsilon: float = 1e-6) -> Any:
    """add_rms_norm_with_rstd, after its first output in float32"""
    y, rstd = rms_scaled(x1 + x2, gamma, epsilon)
    return y, like(x1, y), rstd, x1 + x2


@defined(X, X, COLUMN, ROW, outputs="dx dgamma")
def rms_norm_grad(dy: Array, x: Array, rstd: Array, gamma: Array) -> Any:
    """The gradients of rms_norm"""
    scale = _per_row(rstd, x, gamma)
    unit, slope = x * scale, wide(dy) * gamma
    pull = (slope * unit).mean(row_axes(x, gamma), keepdims=True)
    return like(x, (slope - unit * pull) * scale), _over_rows(dy * unit, gamma)


@defined(X, ROW, ROW, outputs="y mean rstd")
def layer_norm_with_rstd(
    x: Array,
    gamma: Array | None = None,
    beta: Array | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    statistics_dtype: str = "float32",
) -> Any:
    """layer_norm over the axes from `axis` on, the mean, and 1 / the deviation"""
    unit, mean, _, rstd = standardised(x, _onward(x, axis), epsilon)
    kept = numpy_dtype(statistics_dtype)
    return like(x, affine(unit, gamma, beta)), mean.astype(kept), rstd.astype(kept)


@defined(X, ROW, ROW, outputs="y mean variance")
def layer_norm_with_variance(
    x: Array, gamma: Array, beta: Array, *, axis: int = -1, epsilon: float = 1e-7
) -> Any:
    """layer_norm over the axes from `axis` on, and the mean and variance in the dtype of gamma"""
    unit, mean, variance, _ = standardised(x, _onward(x, axis), epsilon)
    return like(x, affine(unit, gamma, beta)), like(gamma, mean), like(gamma, variance)


@defined(X, X, ROW, ROW, outputs="y mean rstd x")
def add_layer_norm(
    x1: Array,
    x2: Array,
    gamma: Array,
    beta: Array,
    bias: Array | None = None,
    *,
    epsilon: float = 1e-5,
) -> Any:
    """layer_norm_with_rstd of x1 + x2 + bias, and that sum"""
    total = affine(wide(x1) + x2, None, bias)
    unit, mean, _, rstd = standardised(total, row_axes(x1, gamma), epsilon)
    dtype = (x1 + x2).dtype
    return affine(unit, gamma, beta).astype(dtype), mean, rstd, total.astype(dtype)


@defined(X, X, ROW, ROW, outputs="mean rstd y")
def deep_norm(
    x: Array, gx: Array, beta: Array, gamma: Array, *, alpha: float = 0.3, epsilon: float = 1e-6
) -> Any:
    """layer_norm of alpha * x + gx, after its mean and 1 / its deviation"""
    unit, mean, _, rstd = standardised(wide(x) * alpha + gx, row_axes(x, gamma), epsilon)
    return mean, rstd, like(x, affine(unit, gamma, beta))


@defined(X, X, COLUMN, COLUMN, ROW, outputs="pd_x pd_gamma pd_beta")
def layer_norm_grad_v3(dy: Array, x: Array, rstd: Array, mean: Array, gamma: Array) -> Any:
    """The gradients of layer_norm; those of gamma and beta are float32"""
    scale = _per_row(rstd, x, gamma)
    unit = (x - _per_row(mean, x, gamma)) * scale
    dx = _input_gradient(wide(dy) * gamma, unit, scale, row_axes(x, gamma))
    return like(x, dx), _over_rows(dy * unit, gamma), _over_rows(wide(dy), gamma)


@defined(NCHW, CHANNELS, CHANNELS, outputs="y mean variance", attrs=_GROUPS)
def group_norm(x: Array, gamma: Array, beta: Array, *, num_groups: int, eps: float = 1e-4) -> Any:
    """Normalises each group of channels of each sample, and gives its mean and variance"""
    y, mean, variance, _ = _group_norm(x, gamma, beta, num_groups, eps)
    return like(x, y), mean, variance


@defined(NCHW, CHANNELS, CHANNELS, outputs="y mean rstd", attrs=_GROUPS)
def group_norm_silu(
    x: Array,
    gamma: Array | None = None,
    beta: Array | None = None,
    *,
    num_groups: int,
    eps: float = 1e-5,
    activate_silu: bool = True,
) -> Any:
    """silu of group_norm, each group's mean, and 1 / its deviation"""
    y, mean, _, rstd = _group_norm(x, gamma, beta, num_groups, eps)
    return like(x, silu(y) if activate_silu else y), mean, rstd


@defined(NCHW, CHANNELS, CHANNELS, outputs="y mean rstd", attrs=_GROUPS)
def group_norm_v2(
    x: Array,
    gamma: Array | None = None,
    beta: Array | None = None,
    *,
    num_groups: int,
    eps: float = 1e-5,
) -> Any:
    """group_norm, each group's mean, and 1 / its deviation"""
    return group_norm_silu(x, gamma, beta, num_groups=num_groups, eps=eps, activate_silu=False)


@defined(NCHW, (2, 4), (2, 4), NCHW, CHANNELS, outputs="dx dgamma dbeta", attrs=_GROUPS)
def group_norm_grad(
    dy: Array, mean: Array, rstd: Array, x: Array, gamma: Array, *, num_groups: int
) -> Any:
    """The gradients of group_norm"""
    grouped = (x.shape[0], num_groups, x.shape[1] // num_groups, -1)
    centre, scale = (wide(each).reshape(*grouped[:2], 1, 1) for each in (mean, rstd))
    unit, slope = (x.reshape(grouped) - centre) * scale, wide(dy).reshape(grouped)
    dx = _input_gradient(slope * gamma.reshape(num_groups, -1, 1), unit, scale, (2, 3))
    sums = (like(gamma, each.sum((0, 3))).ravel() for each in (slope * unit, slope))
    return like(x, dx).reshape(x.shape), *sums


@defined(NCHW, CHANNELS, CHANNELS, outputs="y mean variance", attrs={"data_format": "NCHW"})
def instance_norm(
    x: Array, gamma: Array, beta: Array, *, data_format: str = "NDHWC", epsilon: float = 1e-6
) -> Any:
    """Normalises each channel of each sample, and gives its mean and variance"""
    channel = channel_axis(x, data_format)
    unit, mean, variance, _ = standardised(x, all_but(x, 0, channel), epsilon)
    return like(x, affine(unit, gamma, beta, channel)), like(gamma, mean), like(gamma, variance)


@defined(
    (2, 4, 8),
    (2, 4, 8),
    (2, 1, 8),
    (2, 1, 8),
    CHANNELS,
    outputs="pd_x pd_gamma pd_beta",
    within=(0.1, 2),
)
def instance_norm_grad(dy: Array, x: Array, variance: Array, mean: Array, gamma: Array) -> Any:
    """The gradients of instance_norm, with the channels last and an epsilon of 1e-6"""
    rstd = 1 / np.sqrt(wide(variance) + 1e-6)
    unit, last = (wide(x) - mean) * rstd, x.ndim - 1
    dx = _input_gradient(wide(dy) * gamma, unit, rstd, all_but(x, 0, last))
    return like(x, dx), *(like(gamma, each.sum(all_but(x, last))) for each in (dy * unit, dy))


@defined(X, X, X)
def l2_normalize_grad(x: Array, y: Array, dy: Array, *, dim: int = 1, eps: float = 1e-4) -> Any:
    """The gradient of y = x / max(the length of x along dim, eps)"""
    axes = axes_of(x, dim)
    length = np.sqrt((x * x).sum(axes, keepdims=True))
    return (dy - y * (y * dy).sum(axes, keepdims=True)) / np.maximum(length, eps)


def _by_gamma(call: TableCall) -> TableCall:
    """gamma alone says which axes are normalised."""
    call = calls.norm(call)
    return attrs.evolve(call, attrs={k: v for k, v in (call.attrs or {}).items() if k != "axis"})


def _layer_norm_v3(call: TableCall) -> TableCall:
    """Its statistics have the dtype of gamma."""
    call = calls.norm(call)
    kept = next(filter(None, call.dtypes[1:]), None)
    return attrs.evolve(call, attrs={**(call.attrs or {}), "statistics_dtype": kept})


NEUTRAL_NCHW = {"data_format": ("NCHW",), "is_training": calls.EITHER}
ALIASES = (
    Alias("rms_norm_with_rstd", ("RmsNorm",), calls.NORM_NAMES, adapt=_by_gamma),
    Alias("add_rms_norm_with_rstd", ("AddRmsNorm", "InplaceAddRmsNorm"), {"eps": "epsilon"}),
    Alias("rms_norm_grad", adapt=calls.without("epsilon")),
    Alias(
        "layer_norm_with_rstd",
        ("LayerNormV4",),
        calls.NORM_NAMES,
        adapt=calls.layer_norm_v4,
        inputs=("x", None, "gamma", "beta"),
    ),
    Alias(
        "layer_norm_with_rstd",
        ("LayerNormV3", "aclnnLayerNorm"),
        calls.NORM_NAMES,
        adapt=_layer_norm_v3,
    ),
    Alias("layer_norm_with_rstd"),
    Alias("layer_norm_with_variance", ("LayerNorm",), calls.NORM_NAMES, adapt=calls.norm),
    Alias(
        "instance_norm",
        ("torch.instance_norm",),
        adapt=calls.refusing("this API takes running statistics"),
    ),
    Alias("instance_norm"),
    Alias("add_layer_norm", neutral={"additional_output": calls.EITHER}),
    Alias("layer_norm_grad_v3", neutral={"output_mask": ([True] * 3,)}),
    Alias(
        "group_norm",
        ("aclnnGroupNorm", "torch.group_norm"),
        adapt=calls.refusing("this API gives no variance; see group_norm_v2"),
    ),
    *(Alias(op, neutral=NEUTRAL_NCHW) for op in ("group_norm", "group_norm_v2", "group_norm_silu")),
    Alias(
        "group_norm_grad",
        neutral=NEUTRAL_NCHW | {f"d{of}_is_require": (True,) for of in ("x", "gamma", "beta")},
    ),
)
