"""Sliding windows. Images are NCHW, and attributes mean what they do in ONNX."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tilecore.plugin import (
    FLOATS,
    Array,
    InputError,
    Primitive,
    Shape,
    kind_of,
    neutral,
    operator,
    promote,
)

Sizes = int | tuple[int, ...]
_LARGEST = 2**31 - 1  # of any attribute


def _whole_numbers(name: str, given: Any, count: int, least: int, default: Any) -> Shape:
    """An attribute at its full length. One number stands for all, and two pads for both ends."""
    listed = (tuple(given) or (default,)) if np.iterable(given) else (given,)
    listed = (default,) if given is None else listed
    if not all(isinstance(n, int | np.integer) and type(n) is not bool for n in listed):
        raise InputError(f"{name} must be {count} whole numbers, not {given!r}")
    if len(listed) not in (1, min(2, count), count):
        raise InputError(f"{name} must be {count} whole numbers, not {len(listed)}: {list(listed)}")
    if not all(least <= n <= _LARGEST for n in listed):
        raise InputError(f"{name} must be from {least} to {_LARGEST}, not {list(listed)}")
    return tuple(map(int, listed)) * (count // len(listed))


def _sliding(strides: Any, pads: Any, dilations: Any) -> dict[str, Shape]:
    return {
        "strides": _whole_numbers("strides", strides, 2, 1, 1),
        "pads": _whole_numbers("pads", pads, 4, 0, 0),
        "dilations": _whole_numbers("dilations", dilations, 2, 1, 1),
    }


def _pooling(kernel_shape: Any, ceil_mode: bool, count_include_pad: bool) -> dict[str, Any]:
    return {
        "kernel_shape": _whole_numbers("kernel_shape", kernel_shape, 2, 1, None),
        "ceil_mode": bool(ceil_mode),
        "count_include_pad": bool(count_include_pad),
    }


def _slid(
    x: Shape, kernel: Shape, strides: Shape, pads: Shape, dilations: Shape, ceil_mode: bool
) -> list[int]:
    """How many places a window has along the height and the width."""
    if len(x) != 4:
        raise InputError(f"x must be [batch, channels, height, width], not {list(x)}")
    places = []
    for axis in range(2):
        reach = (kernel[axis] - 1) * dilations[axis] + 1
        padded = pads[axis] + x[2 + axis] + pads[2 + axis]
        if reach > padded:
            raise InputError(
                f"along axis {2 + axis}, the window of {reach} (kernel {kernel[axis]}, dilation "
                f"{dilations[axis]}) is larger than the padded input of {padded}"
            )
        count = (padded - reach) // strides[axis] + 1
        if ceil_mode:
            count = (padded - reach + strides[axis] - 1) // strides[axis] + 1
            if (count - 1) * strides[axis] >= pads[axis] + x[2 + axis]:
                count -= 1
        places.append(count)
    return places


def _pooled_shape(
    x: Shape,
    *,
    kernel_shape: Shape,
    strides: Shape,
    pads: Shape,
    dilations: Shape,
    ceil_mode: bool,
    count_include_pad: bool,
) -> Shape:
    places = _slid(x, kernel_shape, strides, pads, dilations, ceil_mode)
    return (x[0], x[1], places[0], places[1])


def _pool(
    x: Array, fold: Callable[..., Array], pad: Any, overhang: Any, window: dict[str, Any]
) -> Array:
    """Fold each window, one axis at a time. `overhang` is what `ceil_mode` finds past the pads."""
    places, pads = _pooled_shape(x.shape, **window)[2:], window["pads"]
    x = np.pad(x, [(0, 0), (0, 0), pads[::2], pads[1::2]], constant_values=pad)
    for axis, count in enumerate(places):
        stride, dilation = window["strides"][axis], window["dilations"][axis]
        reach = (window["kernel_shape"][axis] - 1) * dilation + 1
        x = np.moveaxis(x, 2 + axis, 0)
        short = max(0, (count - 1) * stride + reach - len(x))
        x = np.pad(x, [(0, short), *[(0, 0)] * 3], constant_values=overhang)
        windows = sliding_window_view(x, reach, axis=0)[::stride, ..., ::dilation]
        x = np.moveaxis(fold(windows[:count], axis=-1), 0, 2 + axis)
    return x


def _max_pool(x: Array, **window: Any) -> Array:
    lowest = np.array(neutral(np.maximum, x.dtype.name), x.dtype)
    return _pool(x, np.max, lowest, lowest, window)


def _avg_pool(x: Array, **window: Any) -> Any:
    sums = _pool(np.asarray(x, np.float64), np.sum, 0, 0, window)
    counts = _pool(np.ones((1, 1, *x.shape[2:])), np.sum, window["count_include_pad"], 0, window)
    return sums / np.maximum(counts, 1)


def _conv_shape(
    x: Shape,
    w: Shape,
    bias: Shape | None = None,
    *,
    strides: Shape,
    pads: Shape,
    dilations: Shape,
    group: int,
) -> Shape:
    if len(w) != 4 or w[2] == 0 or w[3] == 0:
        raise InputError(f"w must be [filters, channels / group, height, width], not {list(w)}")
    places = _slid(x, w[2:], strides, pads, dilations, False)
    if x[1] % group != 0:
        raise InputError(f"group {group} does not divide the {x[1]} input channels")
    if w[0] % group != 0:
        raise InputError(f"group {group} does not divide the {w[0]} filters")
    if w[1] != x[1] // group:
        raise InputError(
            f"w {list(w)} takes {w[1]} channels, but x has {x[1] // group} "
            f"in each group ({x[1]} channels, group {group})"
        )
    if bias is not None and bias != w[:1]:
        raise InputError(f"bias must be [{w[0]}], one for each filter, not {list(bias)}")
    return (x[0], w[0], places[0], places[1])


def _conv(x: Array, w: Array, bias: Array | None = None, *, group: int, **sliding: Shape) -> Any:
    shapes = [each.shape for each in (x, w, bias) if each is not None]
    batch, filters, height, width = _conv_shape(*shapes, group=group, **sliding)
    pads, strides, dilations = sliding["pads"], sliding["strides"], sliding["dilations"]
    padded = np.pad(np.asarray(x, np.float64), [(0, 0), (0, 0), pads[::2], pads[1::2]])
    weights = np.asarray(w, np.float64).reshape(group, filters // group, *w.shape[1:])
    y = np.zeros((batch, group, filters // group, height * width))
    for i, j in np.ndindex(w.shape[2:]):
        under = padded[..., i * dilations[0] :: strides[0], j * dilations[1] :: strides[1]]
        pixels = under[..., :height, :width].reshape(batch, group, w.shape[1], height * width)
        y += np.ascontiguousarray(weights[..., i, j]) @ pixels
    result = y.reshape(batch, filters, height, width)
    return result if bias is None else result + np.asarray(bias, np.float64)[:, None, None]


def _fir_shape(x: Shape, taps: Shape) -> Shape:
    if not x:
        raise InputError("x must have an axis to filter along, but is a scalar")
    if len(taps) != 1 or not taps[0]:
        raise InputError(f"taps must be one axis of at least 1 element, not {list(taps)}")
    return x


def _fir(x: Array, taps: Array) -> Array:
    length = _fir_shape(x.shape, taps.shape)[-1]
    y = np.zeros(x.shape, np.result_type(x, taps))
    if math.prod(x.shape[:-1]) < min(len(taps), length):
        for row in np.ndindex(x.shape[:-1]):
            y[row] = np.convolve(x[row], taps[:length])[:length]
    else:
        for delay, tap in enumerate(taps[:length]):
            y[..., delay:] += tap * x[..., : length - delay]
    for delay in np.flatnonzero(~np.isfinite(taps)).tolist():
        y[..., :delay] = np.nan  # such a tap times the zeros before the start
    return y


def _covered(x: Shape, kernel: Shape, result: Shape, window: dict[str, Any]) -> int:
    """At least so many elements lie under the windows."""
    count = x[0] * x[1]
    for axis in range(2):
        stride, dilation = window["strides"][axis], window["dilations"][axis]
        places, before, taps = result[2 + axis], window["pads"][axis], kernel[axis]
        if dilation == 1 and stride <= taps:
            distinct = end = (places - 1) * stride + taps
        else:
            taps = min(taps, stride // math.gcd(stride, dilation))  # no two of these ever meet
            distinct, end = places * taps, (places - 1) * stride + (taps - 1) * dilation + 1
        count *= max(0, distinct - before - max(0, end - before - x[2 + axis]))
    return count


def _pool_reads(x: Shape, **window: Any) -> list[int]:
    return [_covered(x, window["kernel_shape"], _pooled_shape(x, **window), window)]


def _conv_reads(x: Shape, w: Shape, *bias: Shape, **window: Any) -> list[int]:
    """Of the image alone, since some weights may meet only pads."""
    return [_covered(x, w[2:], _conv_shape(x, w, **window), window)]


def _as_float(*dtypes: str, **params: Any) -> str:
    common = promote(*dtypes)
    if kind_of(common) == "complex":
        raise InputError(f"windows are averaged and convolved in real numbers, not {common}")
    return common if kind_of(common) == "float" else "float32"


MAX_POOL = Primitive(
    "max_pool2d", _max_pool, _pooled_shape, rounding="select", exact=True, reads=_pool_reads
)
AVG_POOL = Primitive(
    "avg_pool2d", _avg_pool, _pooled_shape, _as_float, exact=True, reads=_pool_reads
)
CONV = Primitive(
    "conv2d",
    _conv,
    _conv_shape,
    _as_float,
    exact=True,
    reads=_conv_reads,
    products=lambda x, w, *bias, **rest: math.prod(_conv_shape(x, w, **rest) + w[1:]),
)
FIR = Primitive("fir", _fir, _fir_shape, exact=True, reads=lambda x, taps: [math.prod(x)])

_POOL_EXAMPLE = {"kernel_shape": (3, 3), "strides": (2, 2), "pads": (1, 1, 1, 1)}


@operator(dtypes=FLOATS, example=[(2517, 1023)])
def edge(x: Array) -> Any:
    """A horizontal Prewitt filter over the last two axes, with zeros outside the image"""
    if x.ndim < 2:
        raise InputError(f"an image has at least 2 axes, but x has {x.ndim}")
    padded = np.pad(x, [(0, 0)] * (x.ndim - 2) + [(1, 1), (1, 1)])
    slope = padded[..., 2:] - padded[..., :-2]
    total = (slope[..., :-2, :] + slope[..., 2:, :]) + slope[..., 1:-1, :]
    return np.minimum(np.abs(total * (1 / 3)), 255)


@operator(
    dtypes=(*FLOATS, "int8", "uint8", "int16", "int32"),
    example=[(1, 64, 112, 112)],
    example_attrs=_POOL_EXAMPLE,
)
def max_pool2d(
    x: Array,
    *,
    kernel_shape: Sizes,
    strides: Sizes = (1, 1),
    pads: Sizes = (0, 0, 0, 0),
    dilations: Sizes = (1, 1),
    ceil_mode: bool = False,
    count_include_pad: bool = False,
) -> Any:
    """The largest element of each window; padding never wins, whatever count_include_pad says"""
    sliding = _sliding(strides, pads, dilations)
    return MAX_POOL(x, **_pooling(kernel_shape, ceil_mode, False), **sliding)


@operator(dtypes=FLOATS, example=[(1, 64, 112, 112)], example_attrs=_POOL_EXAMPLE)
def avg_pool2d(
    x: Array,
    *,
    kernel_shape: Sizes,
    strides: Sizes = (1, 1),
    pads: Sizes = (0, 0, 0, 0),
    dilations: Sizes = (1, 1),
    ceil_mode: bool = False,
    count_include_pad: bool = False,
) -> Any:
    """The mean of each window"""
    sliding = _sliding(strides, pads, dilations)
    return AVG_POOL(x, **_pooling(kernel_shape, ceil_mode, count_include_pad), **sliding)


@operator(
    dtypes=FLOATS,
    example=[(1, 3, 224, 224), (64, 3, 7, 7)],
    example_attrs={"strides": (2, 2), "pads": (3, 3, 3, 3)},
)
def conv2d(
    x: Array,
    w: Array,
    bias: Array | None = None,
    *,
    strides: Sizes = (1, 1),
    pads: Sizes = (0, 0, 0, 0),
    dilations: Sizes = (1, 1),
    group: int = 1,
) -> Any:
    """Each window of x times each filter of w, summed over a group's channels, plus bias"""
    (groups,) = _whole_numbers("group", group, 1, 1, 1)
    return CONV(x, w, bias, group=groups, **_sliding(strides, pads, dilations))


@operator(dtypes=(*FLOATS, "int32", "complex64"), example=[(16, 48000), (129,)])
def fir(x: Array, taps: Array) -> Any:
    """y[n] = the sum of taps[k] * x[n - k] along the last axis, with zeros before the start"""
    return FIR(x, taps)
