"""Reading with arrays of indices. Several of them become one, which counts along joined axes."""

from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any, cast

import attrs
import numpy as np

from tilecore.graph.indexing import TAKE, check_indices
from tilecore.graph.maps import MAPS
from tilecore.graph.primitive import Symbolic
from tilecore.graph.size import as_numbers
from tilecore.graph.trace import constants, slices, sorting, views
from tilecore.graph.trace.refusals import untraceable
from tilecore.values.arith import product
from tilecore.values.dtypes import kind_of
from tilecore.values.errors import InputError, brief
from tilecore.values.shapes import broadcast, normal_axes, whole_number

if TYPE_CHECKING:
    from tilecore.graph.trace.tracer import Tracer


@attrs.frozen
class Places:
    """What a key picks: `indices` count along the axes [start, stop) of `table`, joined.

    Where index arrays stand apart, numpy puts their axes first. That is `moved` of them.
    """

    table: Any
    indices: Any
    start: int
    stop: int
    moved: int = 0
    parts: Sequence[Any] = ()  # what `indices` were joined from, one for each axis
    batched: bool = False  # as for `PUT`

    @property
    def params(self) -> dict[str, int]:
        return {"start": self.start, "stop": self.stop} | (
            {"batched": True} if self.batched else {}
        )

    @property
    def shape(self) -> list[Any]:
        """Of the rows that are picked, before any axes move."""
        outer = () if self.batched else self.table.shape[: self.start]
        return [*outer, *self.indices.shape, *self.table.shape[self.stop :]]

    def in_batches(self) -> "Places":
        """As in `x[np.arange(n), i]`, where each `x[k]` has its own indices and so its own core."""
        lead, rank = 0, self.indices.ndim
        while not self.start and lead < min(len(self.parts), rank) and self._counts(lead):
            lead += 1
        rest = self.parts[lead:]
        if not lead or not any(isinstance(each, Symbolic) for each in rest):
            return self
        indices = rest[0] if len(rest) == 1 else _joined(self.table, rest, lead)
        if indices.shape != self.indices.shape:
            indices = views.broadcast_to(indices, self.indices.shape)
        return Places(self.table, indices, lead, self.stop, batched=True)

    def _counts(self, axis: int) -> bool:
        """Whether the index along this axis is the position along the same axis of `indices`."""
        if isinstance(part := self.parts[axis], Symbolic) or not np.ndim(part):
            return False
        size, behind = int(self.table.shape[axis]), self.indices.ndim - 1 - axis
        own = np.array(part, ndmin=self.indices.ndim)
        count = np.expand_dims(np.arange(size), (*range(axis), *range(-behind, 0)))
        return np.array_equal(own, count) and bool(self.indices.shape[axis] == size)

    @property
    def front(self) -> tuple[range, range]:
        """Where the moved axes are in a lookup's result, and where numpy has them."""
        return range(self.start, self.start + self.moved), range(self.moved)

    def read(self) -> Any:
        picked = TAKE(self.table, self.indices, start=self.start, stop=self.stop)
        return np.copy(views.moveaxis(picked, *self.front)) if self.moved else picked


def has_arrays(key: Any) -> bool:
    return any(map(_is_array, key if isinstance(key, tuple) else (key,)))


def has_moving_slices(key: Any) -> bool:
    return any(map(_is_moving, key if isinstance(key, tuple) else (key,)))


def with_arrays_for_slices(x: "Tracer", key: Any) -> tuple[Any, ...]:
    """`start : start + n` with a tensor as its start. What numpy would clip is out of range."""
    parts = list(key if isinstance(key, tuple) else (key,))
    moving = [at for at, part in enumerate(parts) if _is_moving(part)]
    if has_arrays(key) or any(map(slices.is_whole, parts)) or moving[-1] - moving[0] >= len(moving):
        untraceable(
            "a tensor as a slice bound beside integers or arrays, or on axes that lie apart"
        )
    for place, at in enumerate(moving):
        start, stop = parts[at].start, getattr(parts[at].stop, "node", None)
        own = getattr(start, "node", None)
        counts = [arg for arg in stop.args if arg is not own] if stop and own else []
        is_sum = stop and stop.op is MAPS[np.add] and [*map(type, counts)] == [int]
        if not is_sum or start.ndim or parts[at].step not in (None, 1):
            raise InputError(
                "this slice cannot be tiled: its length would depend on the data; "
                "with a scalar tensor as its start, write start : start + n"
            )
        indices = start + constants.positions(x, max(0, cast(int, counts[0])), place, len(moving))
        parts[at] = np.where(indices >= 0, indices, int(np.iinfo(np.int32).max))
    return tuple(parts)


def _is_moving(part: Any) -> bool:
    bounds = (part.start, part.stop) if type(part) is slice else ()
    return any(isinstance(each, Symbolic) for each in bounds)


def places(x: "Tracer", key: Any) -> Places:
    """For a key with arrays. Whole numbers and the slices before the last array join the index."""
    parts = key if isinstance(key, tuple) else (key,)
    with constants.made_from(x, parts):
        return _places(x, [each for part in parts for each in _parts(part)])


def _places(x: "Tracer", given: Sequence[Any]) -> Places:
    at = [n for n, part in enumerate(given) if _is_array(part) or slices.is_whole(part)]
    stand_apart = at[-1] - at[0] >= len(at)
    marks = tuple(slice(None) if n in at else part for n, part in enumerate(given))
    parts = _for_each_axis(given, x.ndim)
    if added := slices.spelled_out(marks, x.ndim)[1]:
        x = views.expand_dims(x, added)
    arrays = [axis for axis, part in enumerate(parts) if not isinstance(part, slice)]
    start, stop = next(n for n, part in enumerate(parts) if not is_all(part)), arrays[-1] + 1
    if not all(map(is_all, parts[stop:])):
        x = x[*[slice(None)] * stop, *parts[stop:]]
    if stop - start == 1:
        return Places(x, _alone(x, parts[start], start), start, stop)
    _broadcast([np.shape(parts[axis]) for axis in arrays])
    rank = max(np.ndim(parts[axis]) for axis in arrays)
    sliced = [axis for axis in range(start, stop) if axis not in arrays]
    behind = len(sliced) * stand_apart  # axes of the index that follow those of the arrays
    for place, axis in enumerate(sliced):
        span = np.arange(*parts[axis].indices(int(x.shape[axis])))
        parts[axis] = span.reshape(-1, *[1] * (len(sliced) - 1 - place + rank * (not stand_apart)))
    for axis in arrays if behind else ():
        parts[axis] = np.expand_dims(parts[axis], tuple(range(-behind, 0)))
    own = parts[start:stop]
    return Places(x, _joined(x, own, start), start, stop, rank * stand_apart, own)


def along_axis(x: Any, indices: Any, axis: Any) -> Places:
    """The places of `np.take_along_axis` and `np.put_along_axis`."""
    if not isinstance(x, Symbolic):
        x = constants.constant(indices, np.asarray(x))
    if axis is None:
        x, axis = views.ravel(x), 0
    (axis,) = normal_axes(whole_number(axis, "the axis"), x.ndim)
    if np.ndim(indices) != x.ndim or kind_of(indices.dtype.name) != "int":
        raise InputError(
            f"the indices must be integers with the tensor's {x.ndim} axes, "
            f"not {indices.dtype.name} {list(np.shape(indices))}"
        )
    key = list(np.indices(as_numbers(x.shape), sparse=True))
    key[axis] = indices
    # Outer and inner axes along which the indices stay the same need no index of their own.
    same = [n != axis and size == 1 for n, size in enumerate(indices.shape)]
    start, stop = same.index(False), x.ndim - same[::-1].index(False)
    own = (*[0] * start, *[slice(None)] * (stop - start), *[0] * (x.ndim - stop))
    key = [each[own] if stop - start < x.ndim else each for each in key[start:stop]]
    return places(x, (*[slice(None)] * start, *key))


def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    if (values := sorting.in_own_order(arr, indices, axis)) is not None:
        return values
    return along_axis(arr, indices, axis).read()


def take(a: "Tracer", indices: Any, axis: Any = None, *, mode: str = "raise") -> Any:
    if axis is not None and not a.ndim:
        raise InputError("a scalar has no axis to take from")
    start = 0 if axis is None else normal_axes(whole_number(axis, "the axis"), a.ndim)[0]
    stop = a.ndim if axis is None else start + 1
    if mode != "raise":
        indices = in_mode(indices, int(product(a.shape[start:stop])), mode)
    if slices.is_whole(indices):
        return np.copy((a.ravel() if axis is None else a)[*[slice(None)] * start, indices])
    if stop == start + 1 and (span := sorting.as_slice(a, indices, start)):
        return np.copy(a[*[slice(None)] * start, span])
    return TAKE(a, indices, start=start, stop=stop)


def in_mode(indices: Any, size: int, mode: str) -> Any:
    """The indices as the `mode` of `np.take` and `np.put` reads them."""
    if mode not in ("raise", "clip", "wrap"):
        raise InputError(f"the mode must be raise, clip or wrap, not {brief(mode)}")
    if mode == "raise" or not size:
        return indices
    indices = signed(indices, size) if isinstance(indices, Symbolic) else np.asarray(indices)
    return np.clip(indices, 0, size - 1) if mode == "clip" else indices % size


def signed(indices: Any, most: int) -> Any:
    """A tensor of indices in a dtype that holds all of its values, and `most` of either sign."""
    if kind_of(indices.dtype.name) != "int":
        raise InputError(f"indices must be integers, not {indices.dtype.name}")
    fits = most < 2**31 and np.can_cast(indices.dtype, np.int32)
    return indices.astype("int32" if fits else "int64")


def _is_array(part: Any) -> bool:
    return isinstance(part, Symbolic) or constants.is_array(part)


def is_all(part: Any) -> bool:
    return isinstance(part, slice) and part.start is part.stop is None and part.step in (None, 1)


def _parts(part: Any) -> Sequence[Any]:
    """A constant mask stands for the places where it is true."""
    if isinstance(part, Symbolic) and part.dtype == bool:  # type: ignore[attr-defined]
        untraceable("indexing through a mask", "mask")
    if not constants.is_array(part):
        return [part]
    array = np.asarray(part)
    if array.dtype == bool:
        return [_Masked(places, size) for places, size in zip(array.nonzero(), array.shape)]
    if array.size and array.dtype.kind not in "iu":
        raise InputError(f"indices must be integers, not {array.dtype.name}")
    return [array.astype(np.int64)]


class _Masked(list[int]):
    """The places that a mask of `size` elements marks along one axis."""

    def __init__(self, places: Any, size: int) -> None:
        super().__init__(places)
        self.size = size


def _for_each_axis(given: Sequence[Any], rank: int) -> list[Any]:
    """With slices for `...` and the axes left out, and for those that None adds."""
    gap = next((at for at, part in enumerate(given) if part is Ellipsis), len(given))
    missing = rank - sum(part is not None and part is not Ellipsis for part in given)
    parts = [*given[:gap], *[None] * missing, *given[gap + 1 :]]
    return [slice(None) if part is None else part for part in parts]


def _broadcast(shapes: Sequence[Any]) -> None:
    try:
        broadcast(*shapes)
    except InputError:
        listed = " and ".join(str(list(shape)) for shape in shapes)
        raise InputError(f"index arrays of {listed} do not broadcast together") from None


def _alone(x: "Tracer", part: Any, axis: int) -> Any:
    return part if isinstance(part, Symbolic) else _joined(x, [part], axis)


def _joined(x: "Tracer", parts: Sequence[Any], start: int) -> Any:
    """The row-major index. Where one part is out of its own range, so is the whole."""
    sizes = as_numbers(x.shape[start : start + len(parts)])
    total = product(sizes)
    dtype = "int32" if total < 2**31 else "int64"
    terms, valid, offset = [], [], 0
    for axis, (part, size) in enumerate(zip(parts, sizes)):
        stride = product(sizes[axis + 1 :])
        if isinstance(part, Symbolic):
            own = signed(part, size)
            valid += [own >= -size, own < size]
            own = own.astype(dtype)
            terms.append(np.where(own < 0, own + size, own) * stride)
            continue
        if isinstance(part, _Masked) and part.size != size:
            raise InputError(f"a mask of {part.size} does not match an axis of {size}")
        array = np.asarray(as_numbers(part), np.int64)
        check_indices(array, size, f"axis {start + axis}")
        array = (array % max(size, 1) * stride).astype(dtype)
        if array.ndim:
            terms.append(constants.constant(x, array))
        else:
            offset += int(array)
    flat = reduce(np.add, terms) + offset if offset else reduce(np.add, terms)
    return np.where(reduce(np.logical_and, valid), flat, total) if valid else flat
