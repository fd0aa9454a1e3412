"""numpy's functions that give a view, which shares its memory with their operand."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from tilecore.graph.graph import Node, needed_by
from tilecore.graph.maps import MAPS
from tilecore.graph.size import Size, as_numbers, term_of
from tilecore.graph.sizes import step_along
from tilecore.graph.structural import BROADCAST, BROADCAST_LIKE, STRIDED, TRANSPOSE
from tilecore.graph.trace import constants, slices
from tilecore.graph.trace.keepdims import Axes, added_axes, first_axes, with_keepdims
from tilecore.graph.trace.refusals import untraceable
from tilecore.values import limits
from tilecore.values.errors import InputError, LimitError, brief
from tilecore.values.expr import Term
from tilecore.values.shapes import as_shape, normal_axes, whole_number
from tilecore.values.watched import WatchedList, at_launch

if TYPE_CHECKING:
    from tilecore.graph.trace.tracer import Tracer

_REORDERING = (TRANSPOSE, STRIDED, BROADCAST, BROADCAST_LIKE)


def indexed(x: "Tracer", key: Any) -> Any:
    """`x[key]`, for a key of slices, whole numbers, None and `...`."""
    if type(key) is tuple and len(key) == 2 and key[0] is ... and key[1] is None:
        return expand_dims(x, -1)  # which an export takes at any rank
    index, added = slices.spelled_out(key, x.ndim)
    firsts = first_axes(index)
    if added and firsts == ():
        view = x
    elif firsts and with_keepdims(x.builder, x.node, firsts, False):
        view = _unit_axes(x, firsts, False)
    elif index and all(map(slices.is_whole, index)):
        place = as_numbers(index)
        view = x.viewed(lambda base: slices.element(base, place), _lost)
    else:
        view = x.part(slices.slice_of(x, index))
    parts = key if isinstance(key, tuple) else (key,)
    if len(parts) == x.ndim and all(map(slices.is_whole, parts)):
        return x.holding(view.node, is_scalar=True)  # a copy
    return _unit_axes(view, added, True)


def split(ary: "Tracer", indices_or_sections: Any, axis: int = 0) -> list[Any]:
    size, count = ary.shape[normal_axes(axis, ary.ndim)[0]], indices_or_sections
    if not np.iterable(count) and (count < 1 or size % count):
        raise InputError(f"{size} elements do not split into {count} equal parts")
    return array_split(ary, count, axis)


def array_split(ary: "Tracer", indices_or_sections: Any, axis: int = 0) -> list[Any]:
    (axis,) = normal_axes(axis, ary.ndim)
    cuts = indices_or_sections
    if not np.iterable(cuts):
        if (count := int(cuts)) < 1:
            raise InputError(f"a tensor splits into 1 part or more, not {count}")
        if count > limits.GRAPH_NODES:
            raise LimitError(f"{count} parts need more than {limits.GRAPH_NODES} nodes, the limit")
        least, longer = ary.shape[axis] // count, int(ary.shape[axis] % count)
        cuts = [least * part + min(part, longer) for part in range(1, count)]
    before = [slice(None)] * axis
    return [ary[*before, start:stop] for start, stop in pairwise([None, *cuts, None])]


def unstack(x: "Tracer", *, axis: int = 0) -> tuple[Any, ...]:
    before = [slice(None)] * normal_axes(axis, x.ndim)[0]
    return tuple(x[*before, at] for at in range(x.shape[axis]))


def flip(m: "Tracer", axis: Any = None) -> Any:
    axes = normal_axes(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if each in axes else 1) for each in range(m.ndim))]


def rot90(m: "Tracer", k: int = 1, axes: Sequence[int] = (0, 1)) -> Any:
    if len(normal_axes(axes, m.ndim)) != 2:
        raise InputError(f"a rotation takes two axes, not {list(axes)}")
    turned = flip(m, [(), axes[1], axes, axes[0]][k % 4])
    return swapaxes(turned, *axes) if k % 2 else turned


def diagonal(a: "Tracer", offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    if len(normal_axes((axis1, axis2), a.ndim)) != 2:
        raise InputError(f"a diagonal takes two axes, but the tensor has {a.ndim}")
    corner = {axis1 % a.ndim: max(-int(offset), 0), axis2 % a.ndim: max(int(offset), 0)}
    others = [axis for axis in range(a.ndim) if axis not in corner]
    steps = [step_along(a.ndim, axis) for axis in others]
    steps.append(tuple(int(axis in corner) for axis in range(a.ndim)))

    def forward(base: "Tracer") -> Any:
        length = max(0, min(base.shape[axis] - at for axis, at in corner.items()))
        start = [corner.get(axis, 0) for axis in range(a.ndim)]
        return slices.strided(base, [*(base.shape[axis] for axis in others), length], start, steps)

    return a.viewed(forward, None)


def byte_strides(a: "Tracer") -> tuple[Any, ...]:
    if not is_dense(a):
        untraceable(".strides of a view, or of what is computed from one")
    return tuple(math.prod(a.shape[axis + 1 :]) * a.dtype.itemsize for axis in range(a.ndim))


def is_dense(a: "Tracer") -> bool:
    """Whether numpy is sure to hold it in row-major order."""
    if a.owns_memory and a.like in a.builder.dense:
        return True
    before = needed_by([a.like], list(a.builder.shapes))
    return a.owns_memory and not any(node.op in _REORDERING for node in before)


def squeeze(a: "Tracer", axis: Any = None) -> Any:
    units = [at for at, size in enumerate(a.shape) if size == 1] if axis is None else axis
    return _unit_axes(a, normal_axes(units, a.ndim), False)


def expand_dims(a: "Tracer", axis: Any) -> Any:
    return _unit_axes(a, normal_axes(axis, a.ndim + np.size(axis)), True)


def at_least(rank: int, x: "Tracer") -> Any:
    """`np.atleast_1d` and its kin."""
    added = {(3, 1): (0, 2), (3, 2): (2,)}.get((rank, x.ndim), tuple(range(rank - x.ndim)))
    return _unit_axes(x, added, True)


def reshape(a: "Tracer", shape: Any, order: str = "C", *, copy: bool | None = None) -> Any:
    sizes = _sizes(shape)
    if order == "F":
        return transpose(reshape(transpose(a), sizes[::-1], copy=copy))
    if order != "C":
        untraceable(f"a reshape in the order {brief(order)}")
    a = a.holding(a.node) if copy else a
    terms = [term_of(size) for size in sizes]
    if a.ndim == 1 and terms.count(-1) == 1 and terms.count(1) == len(terms) - 1:
        return _unit_axes(a, tuple(axis for axis, term in enumerate(terms) if term == 1), True)
    if all(isinstance(term, int) and term >= 0 for term in terms):
        as_numbers(a.shape)  # a shape that is all numbers suits few inputs, so these become so too
    new, old = _resolved(a, sizes), tuple(map(term_of, a.shape))
    if (axes := added_axes(a.builder.sizes.guards, old, new)) is not None:
        return _unit_axes(a, axes, True)
    first, shares = a.node, partial(is_dense, a)  # else numpy's reshape may be a copy

    def forward(base: "Tracer") -> Any:
        return slices.reshaped(base, new) if base.node is first or shares() else _unsure()

    def backward(value: "Tracer") -> Any:
        return slices.reshaped(value, old) if shares() else _unsure()

    return a.viewed(forward, backward, in_order=True)


def ravel(a: "Tracer", order: str = "C") -> Any:
    if a.ndim == 1 and not a.owns_memory:  # unlike a reshape, it copies what has gaps
        first = a.node
        return a.viewed(lambda base: base if base.node is first else _unsure(), lambda _: _unsure())
    return reshape(a, -1, order)


def flatten(a: "Tracer", order: str = "C") -> Any:
    return reshape(a, -1, order, copy=True)


def moveaxis(a: "Tracer", source: Any, destination: Any) -> Any:
    moved, places = (list(each) if np.iterable(each) else [each] for each in (source, destination))
    if len(normal_axes(moved, a.ndim)) != len(normal_axes(places, a.ndim)):
        raise InputError(f"axes {moved} cannot move to the {len(places)} places {places}")
    order = [axis for axis in range(a.ndim) if axis not in normal_axes(moved, a.ndim)]
    for place, axis in sorted((to % a.ndim, axis % a.ndim) for to, axis in zip(places, moved)):
        order.insert(place, axis)
    return transpose(a, order)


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
    swap = partial(TRANSPOSE, axes=_swapped(first, second, x.ndim))
    return x if first == second else x.viewed(swap, swap)


@at_launch
def _swapped(first: int, second: int, rank: int) -> Axes:
    order = list(range(rank))
    order[first], order[second] = second, first
    return tuple(order)


def real(val: "Tracer") -> Any:
    return val.viewed(MAPS[np.real], _lost if val.dtype.kind == "c" else lambda new: new)


def imag(val: "Tracer") -> Any:
    return val.viewed(MAPS[np.imag], _lost if val.dtype.kind == "c" else None)


def broadcast_to(array: "Tracer", shape: Any) -> Any:
    if type(shape) is WatchedList:
        return array.viewed(lambda base: BROADCAST(base, shape=shape), None)
    sizes, builder = _sizes(shape), array.builder
    terms = tuple(map(term_of, sizes))
    if not any(type(size) is Size for size in sizes):
        as_shape(sizes)
    elif any(size < 0 for size in sizes):
        as_shape(as_numbers(sizes))
    else:
        own = array.shape
        if len(own) > len(terms) or not builder.fits(own, sizes):
            raise InputError(f"shape {list(own)} does not broadcast to {list(sizes)}")
        if (like := _input_of_shape(array, terms)) is not None:
            return array.viewed(lambda base: BROADCAST_LIKE(base, base.holding(like)), None)
        builder.crops_on_numbers = True
    return array.viewed(lambda base: BROADCAST(base, shape=terms), None)


def broadcast_arrays(*tensors: Any) -> tuple[Any, ...]:
    own = constants.tensors(*tensors)
    now = [each.copy() for each in own]
    return tuple(x.viewed(lambda base: BROADCAST_LIKE(base, *now), _lost) for x in own)


def _input_of_shape(x: "Tracer", shape: Sequence[Term]) -> Node | None:
    sizes = x.builder.sizes
    return next((n for n in sizes.known if n.kind == "input" and sizes.shape(n) == shape), None)


def _sizes(shape: Any) -> list[Any]:
    listed = shape if np.iterable(shape) else [shape]
    return [size if type(size) is Size else whole_number(size, "a size") for size in listed]


def _resolved(x: "Tracer", sizes: list[Any]) -> tuple[Term, ...]:
    """The new shape, with the size that -1 stands for."""
    free = [axis for axis, size in enumerate(sizes) if size < 0]
    rest = math.prod(size for axis, size in enumerate(sizes) if axis not in free)
    if len(free) == 1 and rest > 0:
        (axis,) = free
        left = _without(
            _without(list(x.shape) if all(x.shape) else [], sizes[:axis])[::-1], sizes[:axis:-1]
        )
        size = math.prod(left) if left else x.size // rest
        sizes = [*sizes[:axis], size, *sizes[axis + 1 :]]
    if any(size < 0 for size in sizes) or math.prod(sizes) != x.size:
        wanted = [-1 if axis in free else size for axis, size in enumerate(sizes)]
        raise InputError(f"the {x.size} elements of {list(x.shape)} do not make the shape {wanted}")
    return tuple(map(term_of, sizes))


def _without(old: list[Any], new: Sequence[Any]) -> list[Any]:
    """What is left of `old` sizes once `new` ones are taken from their front. Nothing, if unclear.

    So -1 becomes a product such as `(c // 32) * h * w`, whose factors later agree with the axes.
    """
    for size in new:
        while old and term_of(size) != 1:
            if term_of(size) % term_of(old[0]) != 0 and old[0] % size == 0:
                old[0], size = old[0] // size, 1
            elif size % old[0] == 0:
                size //= old.pop(0)
            else:
                return []
    return old


def _unit_axes(x: "Tracer", axes: Axes, added: bool) -> Any:
    def add(source: "Tracer") -> Any:
        node = with_keepdims(x.builder, source.node, axes, True)
        return x.holding(node or x.builder.with_unit_axes(source.node, axes))

    def drop(source: "Tracer") -> Any:
        if node := with_keepdims(x.builder, source.node, axes, False):
            return x.holding(node)
        shape = source.shape
        if any(shape[axis] != 1 for axis in axes):
            raise InputError(f"axes {list(axes)} of {list(shape)} are not all of size 1")
        return slices.reshaped(source, [n for axis, n in enumerate(shape) if axis not in axes])

    if not axes:
        return x
    return x.viewed(add, drop, in_order=True) if added else x.viewed(drop, add, in_order=True)


def _unsure() -> NoReturn:
    untraceable(
        "reading after a write, where numpy's reshape may have made a copy or a view",
        "write",
    )


def _lost(_: "Tracer") -> NoReturn:
    untraceable("reading a tensor after a write through this kind of view of it", "write")
