"""Sliding windows. Images are NCHW, and attributes mean what they do in ONNX."""

from typing import Any

import numpy as np

from tilecore.plugin import FLOATS, Array, InputError, operator


@operator(dtypes=FLOATS, example=[(2517, 1023)])
def edge(x: Array) -> Any:
    """A horizontal Prewitt filter over the last two axes, with zeros outside the image"""
    if x.ndim < 2:
        raise InputError(f"an image has at least 2 axes, but x has {x.ndim}")
    padded = np.pad(x, [(0, 0)] * (x.ndim - 2) + [(1, 1), (1, 1)])
    slope = padded[..., 2:] - padded[..., :-2]
    total = (slope[..., :-2, :] + slope[..., 2:, :]) + slope[..., 1:-1, :]
    return np.minimum(np.abs(total * (1 / 3)), 255)
