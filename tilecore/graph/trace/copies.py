"""numpy's functions that move elements into a new tensor. Each is a few views and a copy."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from tilecore.graph import shifts
from tilecore.graph.primitive import Symbolic
from tilecore.graph.size import Size, as_numbers
from tilecore.graph.sizes import step_along
from tilecore.graph.trace import views
from tilecore.graph.trace.constants import tensors
from tilecore.graph.trace.promotion import named_dtype
from tilecore.graph.trace.slices import is_whole, joined, reshaped, strided
from tilecore.values.dtypes import promote
from tilecore.values.errors import InputError, brief
from tilecore.values.shapes import normal_axes, whole_number

if TYPE_CHECKING:
    from tilecore.graph.trace.tracer import Tracer


def concatenate(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Any:
    parts = tensors(*arrays)
    if axis is None:
        parts, axis = [views.ravel(each) for each in parts], 0
    if len(ranks := {each.ndim for each in parts}) > 1 or 0 in ranks:
        shapes = " and ".join(str(list(each.shape)) for each in parts)
        raise InputError(f"shapes {shapes} cannot be joined: they need one rank, of at least 1")
    to = promote(*(each.node.dtype for each in parts)) if dtype is None else named_dtype(dtype)
    return joined([each.astype(to) for each in parts], _one_axis(axis, parts[0]))


def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return concatenate([arr, values], axis)


def pad(array: Any, pad_width: Any, mode: Any = "constant", constant_values: Any = 0) -> Any:
    """Several constants, and statistics of the values, are joined on axis by axis."""
    is_statistic = mode in ("maximum", "minimum", "mean", "median")
    is_tensor = isinstance(constant_values, Symbolic)
    if not is_statistic and not is_tensor and len(np.unique(constant_values)) == 1:
        return shifts.pad(
            array, pad_width, "constant" if mode == "empty" else mode, constant_values
        )
    if not is_statistic and mode != "constant":
        raise InputError(f"np.pad takes no constant_values with the mode {brief(mode)}")
    y = array.copy()
    for axis, widths in enumerate(shifts.pad_widths(pad_width, array.ndim)):
        if is_statistic:
            fold = getattr(np, mode.removesuffix("imum"))(y, axis, keepdims=True)
            ends = [np.rint(fold) if fold.dtype != y.dtype and y.dtype.kind in "iu" else fold] * 2
        else:
            pairs = [constant_values] * 2 if is_tensor else None
            ends = pairs or np.broadcast_to(constant_values, (array.ndim, 2))[axis].tolist()
        before, after = (
            [np.full_like(y, end, shape=(*y.shape[:axis], n, *y.shape[axis + 1 :]))] if n else []
            for end, n in zip(ends, widths)
        )
        y = joined([*before, y, *after], axis)
    return y


def hstack(tup: Any) -> Any:
    parts = [views.at_least(1, each) for each in tensors(*tup)]
    return concatenate(parts, min(1, parts[0].ndim - 1))


def stacking(rank: int, axis: int) -> Callable[[Any], Any]:
    """`vstack` and `dstack`."""
    return lambda tup: concatenate([views.at_least(rank, each) for each in tensors(*tup)], axis)


def column_stack(tup: Any) -> Any:
    return concatenate([x if x.ndim > 1 else x.reshape(-1, 1) for x in tensors(*tup)], 1)


def repeat(a: "Tracer", repeats: Any, axis: Any = None) -> Any:
    if axis is None or not a.ndim:
        a, axis = views.ravel(a), 0
    axis = _one_axis(axis, a)
    counts = _counts(repeats, "repeats")
    if len(counts) == 1:
        return _repeated(a, [counts[0] if each == axis else 1 for each in range(a.ndim)], 1)
    if len(counts) != a.shape[axis]:
        raise InputError(f"{len(counts)} repeats do not suit an axis of {a.shape[axis]} elements")
    before = [slice(None)] * axis
    return joined([repeat(a[*before, at : at + 1], n, axis) for at, n in enumerate(counts)], axis)


def tile(A: "Tracer", reps: Any) -> Any:
    counts = _counts(reps, "reps")
    x = views.expand_dims(A, tuple(range(len(counts) - A.ndim)))
    return _repeated(x, [1] * (x.ndim - len(counts)) + counts, 0)


def roll(a: "Tracer", shift: Any, axis: Any = None) -> Any:
    if axis is None and a.ndim != 1:
        return reshaped(roll(views.ravel(a), shift), a.shape)
    amounts = list(shift) if isinstance(shift, tuple | list) else [shift]
    if not any(type(each) is Size for each in amounts):
        return shifts.roll(a, shift, axis)
    a.builder.crops_on_numbers = True
    for which, along in np.broadcast(range(len(amounts)), 0 if axis is None else axis):
        before = [slice(None)] * _one_axis(along, a)
        size, amount = a.shape[len(before)], amounts[which]
        cut = -amount if -size <= amount <= size else -amount % max(size, 1)
        a = joined([a[*before, cut:], a[*before, :cut]], len(before))
    return a


def fftshift(x: "Tracer", axes: Any = None, *, sign: int = 1) -> Any:
    listed = normal_axes(axes, x.ndim)
    return roll(x, [sign * (x.shape[axis] // 2) for axis in listed], listed)


def _repeated(x: "Tracer", counts: Sequence[Any], side: int) -> Any:
    """A new axis with a step of 0 beside each axis, before it (0) or after it (1), and joined."""
    axes = []
    for axis, (size, count) in enumerate(zip(x.shape, counts)):
        pair = [(size, step_along(x.ndim, axis))]
        if type(count) is Size or count != 1:
            pair.insert(side, (count, step_along(x.ndim, None)))
        axes.append(pair)
    if all(len(pair) == 1 for pair in axes):
        return x.holding(x.node)
    sizes, steps = zip(*chain(*axes))
    spread = strided(x, sizes, [0] * x.ndim, steps)
    return reshaped(spread, [size * count for size, count in zip(x.shape, counts)])


def _counts(given: Any, name: str) -> list[Any]:
    if isinstance(given, Symbolic):
        raise InputError(f"{name} cannot be a tensor: the result's shape would depend on the data")
    listed = [given] if is_whole(given) or not np.iterable(given) else given
    counts: list[Any] = [
        each if type(each) is Size else whole_number(each, name) for each in listed
    ]
    if any(count < 0 for count in counts):
        raise InputError(f"{name} must not be negative, but is {brief(as_numbers(given))}")
    return counts


def _one_axis(axis: Any, x: "Tracer") -> int:
    return normal_axes(whole_number(axis, "the axis"), x.ndim)[0]
