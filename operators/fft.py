"""Fourier transforms."""

from typing import Any

import numpy as np

from tilecore.plugin import Array, operator


@operator(dtypes=["complex64"], example=[(256, 1024)])
def fft(x: Array, *, inverse: bool = False) -> Any:
    """The discrete Fourier transform along the last axis; the inverse divides by the length"""
    return np.fft.ifft(x) if inverse else np.fft.fft(x)
