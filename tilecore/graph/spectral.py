"""numpy's one-dimensional Fourier transform, as a primitive."""

import numpy as np

from tilecore.graph.primitive import Bounded, Primitive
from tilecore.values.dtypes import DTYPES, Array
from tilecore.values.errors import InputError
from tilecore.values.shapes import Shape

_ROUNDINGS_A_BIT = 8  # of float32, for each doubling of the length
_FLOAT32 = DTYPES["float32"]


def _transform(x: Array, *, axis: int, inverse: bool) -> Array:
    return np.fft.ifft(x, axis=axis) if inverse else np.fft.fft(x, axis=axis)


def _shape(shape: Shape, *, axis: int, inverse: bool) -> Shape:
    if not shape[axis]:
        raise InputError(f"a Fourier transform needs at least 1 point, but got {list(shape)}")
    return shape


def _error(value: Array, x: Bounded, *, axis: int, inverse: bool) -> Array:
    """Rounding spreads over a whole row, in step with its typical and its largest result."""
    length, sizes = value.shape[axis], np.abs(value)
    level = np.sqrt(np.mean(sizes**2, axis, keepdims=True)) + sizes.max(axis, keepdims=True)
    rounding = level * 2.0**-_FLOAT32.precision + length * _FLOAT32.smallest
    error = rounding * _ROUNDINGS_A_BIT * length.bit_length()
    if x.error is not None:
        scale = length if inverse else 1
        error = error + np.broadcast_to(x.error, value.shape).sum(axis, keepdims=True) / scale
    # Sums on the way are unscaled, or those of a longer convolution. An infinity spoils its row.
    return np.where(level * 4 * length**2 < _FLOAT32.largest, error, np.inf) + np.zeros_like(sizes)


FFT = Primitive(
    "fft", _transform, _shape, lambda *_, **__: "complex64", rounding=_error, reads_all=True
)
