"""Padding and slicing, which is how numpy code reaches an element's neighbours.

Both are held as `widths`: for each axis, the elements added or removed before and after. So a
graph serves any size, even if its function wrote `padded[i : i + height]`.
"""

from typing import Any

import numpy as np

from tilecore.graph.maps import CAST
from tilecore.graph.primitive import Primitive, Symbolic
from tilecore.graph.structural import BROADCAST_LIKE
from tilecore.graph.trace.promotion import named_dtype
from tilecore.values.dtypes import Array, dtype_name, numpy_dtype
from tilecore.values.errors import InputError, brief
from tilecore.values.shapes import Shape, normal_axes, whole_number

Widths = tuple[tuple[int, int], ...]
PAD_MODES = ("constant", "edge", "reflect", "symmetric", "wrap")


def _crop(x: Array, *, widths: Widths) -> Array:
    return x[tuple(slice(a, max(0, size - b)) for size, (a, b) in zip(x.shape, widths))]


def _cropped(shape: Shape, *, widths: Widths) -> Shape:
    return tuple(max(0, size - sum(pair)) for size, pair in zip(shape, widths))


def _pad(x: Array, *, widths: Widths, mode: Any, value: complex) -> Any:
    options: dict[str, Any] = {"constant_values": value} if mode == "constant" else {}
    return np.pad(x, widths, mode, **options)


def _padded(shape: Shape, *, widths: Widths, mode: str, value: complex) -> Shape:
    if mode != "constant" and any(any(pair) and not size for size, pair in zip(shape, widths)):
        raise InputError(f"the empty shape {list(shape)} has no elements to pad with as '{mode}'")
    return tuple(size + sum(pair) for size, pair in zip(shape, widths))


CROP = Primitive("crop", _crop, _cropped, rounding="select", exact=True)
PAD = Primitive("pad", _pad, _padded, rounding="select", exact=True)
# One element, by its row-major position.
ELEMENT = Primitive(
    "element", lambda x, *, at: x.flat[at], lambda _, *, at: (), rounding="select", exact=True
)
FULL_LIKE = Primitive(
    "full_like",
    lambda x, *, value, to: CAST.reference(np.full(np.shape(x), value), to=to),
    dtype=lambda _, *, value, to: to,
    exact=True,
)


def full_like(a: Any, fill_value: Any, dtype: Any = None) -> Any:
    to = named_dtype(a.dtype if dtype is None else dtype)
    if np.size(fill_value) != 1:
        raise InputError(f"np.full_like can be traced with one value, not {brief(fill_value)}")
    with np.errstate(over="ignore"):
        value = np.full(np.shape(fill_value), fill_value, numpy_dtype(to)).item()
    return FULL_LIKE(a, value=value, to=to)


def pad(array: Any, pad_width: Any, mode: Any = "constant", constant_values: Any = 0) -> Any:
    if mode not in PAD_MODES:
        raise InputError(
            f"np.pad can be traced with the modes {', '.join(PAD_MODES)}, not {brief(mode)}"
        )
    values = np.unique(constant_values)
    if mode != "constant" and values[0]:
        raise InputError(f"np.pad takes no constant_values with the mode '{mode}'")
    widths = pad_widths(pad_width, array.ndim)
    if not any(map(any, widths)):
        return array.copy()
    return PAD(array, widths=widths, mode=mode, value=values.astype(array.dtype).item())


def pad_widths(given: Any, rank: int) -> Widths:
    try:
        pairs = np.broadcast_to(given, (rank, 2)).tolist()
    except ValueError:
        raise InputError(f"the pad widths {brief(given)} do not suit {rank} axes") from None
    if any(whole_number(width, "a pad width") < 0 for pair in pairs for width in pair):
        raise InputError(f"the pad widths {brief(given)} must not be negative")
    return tuple(map(tuple, pairs))


def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    shifts = [0] * a.ndim
    for amount, each in np.broadcast(shift, 0 if axis is None else axis):
        shifts[normal_axes(each, a.ndim)[0]] += whole_number(amount, "a shift")
    widths = tuple((max(amount, 0), max(-amount, 0)) for amount in shifts)
    return crop(pad(a, widths, "wrap"), tuple(pair[::-1] for pair in widths))


def crop(x: Any, widths: Widths) -> Any:
    return CROP(x, widths=widths) if any(map(any, widths)) else x.copy()


def assigned(x: Any, widths: Widths, value: Any) -> Any:
    """`x`, with `value` in place of its slice."""
    old = crop(x, widths)
    if isinstance(value, Symbolic):
        new = BROADCAST_LIKE(CAST(value, to=dtype_name(x.dtype)), old)
    else:
        new = full_like(old, value)
    if not any(map(any, widths)):
        return new
    return np.where(pad(full_like(old, True, bool), widths), pad(new, widths), x)
