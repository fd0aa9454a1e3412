"""numpy's functions that give a view, which shares its memory with their operand."""

from collections.abc import Callable
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from tilecore.graph import shifts
from tilecore.graph.maps import MAPS
from tilecore.graph.structural import BROADCAST, BROADCAST_LIKE, TRANSPOSE
from tilecore.graph.trace.keepdims import (
    Axes,
    added_axes,
    expanded_axes,
    indexed_axes,
    with_keepdims,
)
from tilecore.graph.trace.refusals import untraceable
from tilecore.values.errors import InputError
from tilecore.values.shapes import as_shape, normal_axes
from tilecore.values.watched import WatchedList

if TYPE_CHECKING:
    from tilecore.graph.trace.tracer import Tracer


def indexed(x: "Tracer", key: Any) -> Any:
    """`x[key]`, for a key of slices, whole numbers, None and `...`."""
    parts = key if isinstance(key, tuple) else (key,)
    # Whole numbers alone pick a scalar, which is a copy.
    picks = len(parts) == x.ndim and all(isinstance(part, int | np.integer) for part in parts)
    change = indexed_axes(key, x.ndim)
    if change and change[0] and with_keepdims(x.builder, x.node, *change):
        view = _unit_axes(x, *change)
    else:
        index = shifts.spelled_out(key, x.ndim)
        if not index or any(isinstance(part, slice) for part in index):
            view = x.part(shifts.slice_widths(x, index))
        else:
            view = x.viewed(lambda base: shifts.element(base, index), _lost)
    return x.holding(view.node, is_scalar=True) if picks else view


def split(x: "Tracer", indices_or_sections: Any, axis: int = 0) -> list[Any]:
    (axis,) = normal_axes(axis, x.ndim)
    cuts = indices_or_sections
    if not np.ndim(cuts):
        if cuts < 1 or x.shape[axis] % cuts:
            raise InputError(f"{x.shape[axis]} elements do not split into {cuts} equal parts")
        cuts = [x.shape[axis] // cuts * part for part in range(1, cuts)]
    before = [slice(None)] * axis
    return [x[*before, start:stop] for start, stop in pairwise([None, *cuts, None])]


def squeeze(x: "Tracer", axis: Any = None) -> Any:
    units = [at for at, size in enumerate(x.shape) if size == 1] if axis is None else axis
    return _unit_axes(x, normal_axes(units, x.ndim), False)


def expand_dims(a: "Tracer", axis: Any) -> Any:
    return _unit_axes(a, expanded_axes(axis, a.ndim), True)


def reshape(x: "Tracer", *shape: Any) -> Any:
    sizes = np.ravel(shape).astype(int).tolist()
    if x.ndim == 1 and sorted(sizes) == [-1, *[1] * (len(sizes) - 1)]:
        axes: Any = tuple(axis for axis, size in enumerate(sizes) if size == 1)
    else:
        axes = added_axes(x.shape, np.broadcast_to(0, x.shape).reshape(sizes).shape)
    if axes is None:
        untraceable("a reshape that does more than add axes of size 1", "reshape")
    return _unit_axes(x, axes, True)


def transpose(x: "Tracer", axes: Any = None) -> Any:
    order = range(x.ndim - 1, -1, -1) if axes is None else axes if np.iterable(axes) else [axes]
    if len(normal_axes(order, x.ndim)) != x.ndim:
        raise InputError(f"axes {list(order)} are not a permutation of {x.ndim} axes")
    order = tuple(axis % x.ndim for axis in order)
    if order == tuple(range(x.ndim)):
        return x
    back = tuple(map(order.index, range(x.ndim)))
    return x.viewed(lambda base: TRANSPOSE(base, axes=order), lambda new: TRANSPOSE(new, axes=back))


def swapaxes(x: "Tracer", axis1: int, axis2: int) -> Any:
    if not x.ndim:
        raise InputError("a scalar has no axes to swap")
    (first,), (second,) = normal_axes(axis1, x.ndim), normal_axes(axis2, x.ndim)
    order = list(range(x.ndim))
    order[first], order[second] = second, first
    return transpose(x, order)


def real(val: "Tracer") -> Any:
    return val.viewed(MAPS[np.real], _lost if val.dtype.kind == "c" else lambda new: new)


def imag(val: "Tracer") -> Any:
    return val.viewed(MAPS[np.imag], _lost if val.dtype.kind == "c" else None)


def broadcast_to(array: "Tracer", shape: Any) -> Any:
    sizes = shape if np.iterable(shape) else [shape]
    sizes = sizes if type(sizes) is WatchedList else as_shape(sizes)
    return array.viewed(lambda base: BROADCAST(base, shape=sizes), None)


def broadcast_arrays(*tensors: Any) -> tuple[Any, ...]:
    if not all(hasattr(each, "viewed") for each in tensors):
        untraceable("np.broadcast_arrays of a constant")
    now = [each.copy() for each in tensors]
    return tuple(x.viewed(lambda base: BROADCAST_LIKE(base, *now), _lost) for x in tensors)


def _unit_axes(x: "Tracer", axes: Axes, added: bool) -> Any:
    def changed(keepdims: bool, refuse: Callable[["Tracer"], Any]) -> Callable[["Tracer"], Any]:
        def change(source: "Tracer") -> Any:
            node = with_keepdims(x.builder, source.node, axes, keepdims)
            return refuse(source) if node is None else x.holding(node)

        return change

    def no_such_view(_: "Tracer") -> NoReturn:
        untraceable(f"adding or dropping axes {list(axes)} of what is no input and no fold")

    return x.viewed(changed(added, no_such_view), changed(not added, _lost)) if axes else x


def _lost(_: "Tracer") -> NoReturn:
    untraceable("reading a tensor after a write through this kind of view of it", "view")
