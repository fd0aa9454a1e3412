"""numpy's functions that put a tensor together from others, or that work out indices."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from tilecore.graph.primitive import Symbolic
from tilecore.graph.trace import constants, index_arrays, slices, views
from tilecore.graph.trace.refusals import untraceable
from tilecore.graph.trace.scans import one_axis
from tilecore.graph.trace.stacks import as_tensor
from tilecore.values.errors import InputError
from tilecore.values.shapes import normal_axes

_FEW_PIECES = 8  # more of them than this are looked up, not joined


def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    if isinstance(obj, Symbolic):
        untraceable("np.delete at a tensor's indices", "mask")
    x, axis = one_axis(arr, axis)
    return _picked(x, np.delete(np.arange(int(x.shape[axis])), obj), axis)


def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    if isinstance(obj, Symbolic):
        untraceable("np.insert at a tensor's indices")
    arr, values = constants.tensors(arr, as_tensor(values))
    x, axis = one_axis(arr, axis)
    size, count = (
        int(x.shape[axis]),
        len(np.arange(len(x))[obj]) if type(obj) is slice else np.size(obj),
    )
    new = np.expand_dims(values.astype(x.dtype), tuple(range(x.ndim - values.ndim)))
    if type(obj) is not slice and count == 1:
        new = new if np.ndim(obj) else np.moveaxis(new, 0, axis)
        count = int(new.shape[axis])
    new = np.broadcast_to(new, (*x.shape[:axis], count, *x.shape[axis + 1 :]))
    order = np.insert(np.arange(size), obj, size + np.arange(count))
    return _picked(np.concatenate([x, new], axis), order, axis)


def _picked(x: Any, places: Any, axis: int) -> Any:
    cuts = [0, *(np.flatnonzero(np.diff(places) != 1) + 1).tolist(), len(places)]
    if len(cuts) > _FEW_PIECES or not len(places):
        return np.take(x, places, axis)
    spans = [slice(int(places[a]), int(places[b - 1]) + 1) for a, b in pairwise(cuts)]
    return np.concatenate([x[*[slice(None)] * axis, each] for each in spans], axis)


def resize(a: Any, new_shape: Any) -> Any:
    count = math.prod(np.atleast_1d(new_shape).tolist())
    return np.tile(a.ravel(), -(-count // int(a.size)))[:count].reshape(new_shape)


def block(arrays: Any) -> Any:
    def depth(x: Any) -> int:
        return 1 + depth(x[0]) if type(x) is list else 0

    def leaves(x: Any) -> list[Any]:
        return [leaf for each in x for leaf in leaves(each)] if type(x) is list else [x]

    like = next(each for each in leaves(arrays) if isinstance(each, Symbolic))
    rank = max(depth(arrays), *map(np.ndim, leaves(arrays)))

    def joined(x: Any) -> Any:
        if type(x) is list:
            return np.concatenate([joined(each) for each in x], -depth(x))
        return np.expand_dims(constants.tensors(like, x)[1], tuple(range(rank - np.ndim(x))))

    return joined(arrays)


def _crossed(*vectors: Any, first: Sequence[int] = ()) -> list[Any]:
    axes = [*first, *range(len(first), len(vectors))]
    return [
        np.expand_dims(np.ravel(x), tuple(n for n in range(len(vectors)) if n != axis))
        for x, axis in zip(vectors, axes)
    ]


def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        raise InputError(f"indexing must be xy or ij, not {indexing!r}")
    grids = _crossed(*constants.tensors(*xi), first=(1, 0) * (indexing == "xy" and len(xi) > 1))
    return tuple(np.copy(each) for each in (grids if sparse else np.broadcast_arrays(*grids)))


def choose(a: Any, choices: Any, mode: str = "raise") -> Any:
    at, *listed = constants.tensors(a, *choices) if np.ndim(choices[0]) else (a, *choices)
    at = index_arrays.in_mode(at.astype("int32"), len(listed), mode)
    for place, each in enumerate(listed):  # a lookup, which refuses a place that is out of range
        listed[place] = each if isinstance(each, Symbolic) else constants.tensors(at, each)[1]
    at, *listed = np.broadcast_arrays(at, *listed)
    table = as_tensor(np.stack(listed, -1))
    return np.take_along_axis(table, np.where(at >= 0, at, len(listed))[..., None], -1)[..., 0]


def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **options: Any) -> Any:
    """Each function works on all of x, so it must be elementwise."""
    conditions = list(condlist) if isinstance(condlist, list | tuple) else [condlist]
    if len(funclist) == len(conditions) + 1:
        conditions.append(~reduce(np.logical_or, conditions))
    y = np.zeros_like(x)
    for condition, each in zip(conditions, funclist, strict=True):
        condition = constants.as_traced(x, condition)
        y[condition] = each(x[condition], *args, **options) if callable(each) else each
    return y


def copyto(dst: Any, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    dst[...] = src if where is True else np.where(where, src, dst)


def putmask(a: Any, mask: Any, values: Any) -> None:
    if np.ndim(values) and np.shape(values) != a.shape:
        values = np.resize(values, a.shape)
    new = np.full_like(a, values)
    a[...] = np.where(np.reshape(mask, a.shape), new, a)


def fill_diagonal(a: Any, val: Any) -> None:
    if a.ndim != 2:
        untraceable(f"np.fill_diagonal of {a.ndim} axes")
    rows, columns = (constants.positions(a, int(n), axis, 2) for axis, n in enumerate(a.shape))
    new = np.full_like(a, np.resize(val, a.shape[1]) if np.ndim(val) else val)
    a[...] = np.where(rows == columns, new, a)


def apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **options: Any) -> Any:
    """The function is traced for each line, so there must be few."""
    (axis,), lines = normal_axes(axis, arr.ndim), np.moveaxis(arr, axis, -1)
    outer = tuple(map(int, lines.shape[:-1]))
    y = as_tensor(np.stack([func1d(lines[at], *args, **options) for at in np.ndindex(outer)]))
    y, own = y.reshape(*outer, *y.shape[1:]), range(y.ndim - 1)
    return np.moveaxis(y, [len(outer) + n for n in own], [axis + n for n in own])


def as_strided(x: Any, shape: Any = None, strides: Any = None, **flags: Any) -> Any:
    """A view that can be read only."""
    shape, own = x.shape if shape is None else shape, views.byte_strides(x)
    strides, size = [int(each) for each in (own if strides is None else strides)], x.dtype.itemsize
    if any(each % size or each < 0 for each in strides) or len(strides) != len(shape):
        raise InputError(f"{strides} are no strides in whole elements for {list(shape)}")
    if sum((n - 1) * each for n, each in zip(shape, strides)) >= x.size * size:
        raise InputError(f"strides of {strides} for {list(shape)} reach outside {list(x.shape)}")
    steps = [(each // size,) for each in strides]
    return x.viewed(lambda base: slices.strided(base.reshape(-1), shape, [0], steps), None)


def unravel_index(indices: Any, shape: Any) -> tuple[Any, ...]:
    sizes, at = np.atleast_1d(shape).tolist(), indices.astype("int64")
    return tuple(at // math.prod(sizes[axis + 1 :]) % size for axis, size in enumerate(sizes))


def ravel_multi_index(multi_index: Any, dims: Any, mode: str = "raise") -> Any:
    pairs = zip(multi_index, dims, strict=True)
    terms = (index_arrays.in_mode(at, size, mode) for at, size in pairs)
    return sum(np.astype(at, "int64") * math.prod(dims[n + 1 :]) for n, at in enumerate(terms))


def _on_dtypes(function: Any) -> Callable[..., Any]:
    def plain(x: Any) -> Any:
        return np.empty(0, x.dtype) if isinstance(x, Symbolic) else x  # type: ignore[attr-defined]

    return lambda *args: function(*map(plain, args))


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.delete: delete,
    np.insert: insert,
    np.resize: resize,
    np.block: block,
    np.meshgrid: meshgrid,
    np.ix_: lambda *args: tuple(_crossed(*args)),
    np.choose: choose,
    np.piecewise: piecewise,
    np.copyto: copyto,
    np.putmask: putmask,
    np.fill_diagonal: fill_diagonal,
    np.apply_along_axis: apply_along_axis,
    np.rollaxis: lambda a, axis, start=0: np.moveaxis(
        a, axis, (start := start + a.ndim * (start < 0)) - (axis % a.ndim < start)
    ),
    np.unravel_index: unravel_index,
    np.ravel_multi_index: ravel_multi_index,
    np.diag_indices_from: lambda arr: np.diag_indices(len(arr), arr.ndim),
    np.tril_indices_from: lambda arr, k=0: np.tril_indices(len(arr), k, int(arr.shape[1])),
    np.triu_indices_from: lambda arr, k=0: np.triu_indices(len(arr), k, int(arr.shape[1])),
    np.isreal: lambda x: x.imag == 0,
    np.iscomplex: lambda x: x.imag != 0,
    **{each: _on_dtypes(each) for each in (np.result_type, np.iscomplexobj, np.isrealobj)},
}
