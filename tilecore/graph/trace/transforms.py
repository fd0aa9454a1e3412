"""numpy's Fourier transforms, each as complex transforms along one axis."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tilecore.graph.spectral import FFT
from tilecore.values.errors import InputError
from tilecore.values.shapes import normal_axes, whole_number


def fft(a: Any, n: Any = None, axis: int = -1, norm: Any = None, *, inverse: bool = False) -> Any:
    if not a.ndim:
        raise InputError("a Fourier transform takes no scalar")
    if norm not in (None, "backward", "ortho", "forward"):
        raise InputError(f"norm must be backward, ortho or forward, not {norm!r}")
    (axis,) = normal_axes(axis, a.ndim)
    if n is not None and n != a.shape[axis]:
        a = np.swapaxes(_resized(np.swapaxes(a, axis, -1), n), axis, -1)
    result = FFT(a, axis=axis, inverse=inverse)
    power = {"ortho": 0.5, "forward": 1.0}.get(norm)
    return result if power is None else result * a.shape[axis] ** (power if inverse else -power)


def rfft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    if a.dtype.kind == "c":
        raise InputError("np.fft.rfft takes real numbers, not complex ones")
    y = np.swapaxes(fft(a, n, axis, norm), axis, -1)
    return np.swapaxes(y[..., : y.shape[-1] // 2 + 1], axis, -1)


def irfft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    """The other half of the spectrum mirrors this one."""
    x = np.swapaxes(a, axis, -1)
    n = 2 * (x.shape[-1] - 1) if n is None else n
    half = _resized(x, n // 2 + 1)
    whole = np.concatenate([half, half[..., (n - 1) // 2 : 0 : -1].conj()], -1)
    y = fft(whole, n, -1, norm, inverse=True).real
    return np.swapaxes(y if a.dtype != np.float16 else y.astype(a.dtype), axis, -1)


def _resized(x: Any, n: Any) -> Any:
    if whole_number(n, "n") < 1:
        raise InputError(f"a Fourier transform needs at least 1 point, not {n}")
    if n <= x.shape[-1]:
        return x[..., :n]
    return np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, n - x.shape[-1])])


def _along_axes(last: Callable[..., Any], inverse: bool, usual: Any) -> Callable[..., Any]:
    """`last` transforms along the last of the axes, and complex transforms along the others."""

    def transform(a: Any, s: Any = None, axes: Any = usual, norm: Any = None) -> Any:
        axes = range(-(a.ndim if s is None else len(s)), 0) if axes is None else axes
        sizes = [None] * len(axes) if s is None else [None if n == -1 else n for n in s]
        kinds = [partial(fft, inverse=inverse)] * (len(axes) - 1) + [last]
        for kind, n, axis in list(zip(kinds, sizes, axes, strict=True))[:: 1 if inverse else -1]:
            a = kind(a, n, axis, norm)
        return a

    return transform


_KINDS: dict[str, Callable[..., Any]] = {
    "fft": fft,
    "ifft": partial(fft, inverse=True),
    "rfft": rfft,
    "irfft": irfft,
}
FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{getattr(np.fft, name): kind for name, kind in _KINDS.items()},
    **{
        getattr(np.fft, name + suffix): _along_axes(kind, name.startswith("i"), axes)
        for name, kind in _KINDS.items()
        for suffix, axes in (("2", (-2, -1)), ("n", None))
    },
}
