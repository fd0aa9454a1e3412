"""Reads and writes at indices, and running sums. An index out of range is an error."""

from typing import Any

import numpy as np

from tilecore.operators import vendor_calls as calls
from tilecore.operators.library.common import (
    NCHW,
    ONE,
    ORDERED,
    REAL,
    X,
    along,
    defined,
    like,
    limits,
    listed,
    one_of,
    wide,
)
from tilecore.plugin import Alias, Array, dtype_name, normal_axes

_INDICES = {"indices": "int32"}
_IDS = {"segment_ids": "int32"}
_ROWS = (5, 64)  # as many rows as the examples have indices
_REDUCTIONS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def _coordinates(indices: Array) -> tuple[Any, ...]:
    return tuple(np.unstack(indices, axis=-1))


def _at_axis(x: Array, indices: Array, axis: int) -> tuple[Any, ...]:
    return (*(slice(None),) * normal_axes(axis, x.ndim)[0], indices)


def _written(x: Array, key: Any, values: Any, reduction: str = "none") -> Any:
    if one_of("reduction", reduction, "none", *_REDUCTIONS) == "none":
        x[key] = values
    else:
        _REDUCTIONS[reduction].at(x, key, values)
    return x


def _segments(x: Array, ids: Array, count: Any, start: Any, reduction: str) -> Any:
    shape = (listed(count)[0], *x.shape[ids.ndim :])
    return _written(np.full_like(x, start, shape=shape), ids, x, reduction)


@defined(X, dtypes=REAL, attrs={"axis": 1})
def cumsum(x: Array, *, axis: int = 0, exclusive: bool = False, reverse: bool = False) -> Any:
    """The running sum along an axis; an exclusive one leaves out the element itself"""
    (axis,) = normal_axes(axis, x.ndim)
    y = np.flip(x, axis) if reverse else x
    if exclusive:
        y = np.pad(y, [(int(n == axis), 0) for n in range(x.ndim)])[
            (*(slice(None),) * axis, slice(-1))
        ]
    y = like(x, np.cumsum(y, axis))
    return np.flip(y, axis) if reverse else y


@defined(X, (12, 5), dtypes=ORDERED, fixed={"index": "int32"}, attrs={"dim": 1})
def gather_elements(x: Array, index: Array, *, dim: int = 0) -> Any:
    """For each index, the element at its own place, but at the index along dim"""
    (dim,) = normal_axes(dim, x.ndim)
    box = tuple(slice(None if n == dim else size) for n, size in enumerate(index.shape))
    return np.take_along_axis(x[box], index, dim)


@defined(NCHW, (5, 2), dtypes=ORDERED, fixed=_INDICES, below=2)
def gather_nd(x: Array, indices: Array) -> Any:
    """The slices of x whose coordinates are the rows of the indices"""
    return x[_coordinates(indices)]


@defined(X, (5,), _ROWS, dtypes=ORDERED, fixed=_INDICES)
def scatter_update(var: Array, indices: Array, updates: Array) -> Any:
    """var, with these rows replaced"""
    return _written(var, indices, updates)


@defined(NCHW, (5, 2), (5, 4, 6), dtypes=ORDERED, fixed=_INDICES, below=2)
def scatter_nd_update(var: Array, indices: Array, updates: Array) -> Any:
    """var, with the slices at these coordinates replaced"""
    return _written(var, _coordinates(indices), updates)


@defined(NCHW, (5, 2), (5, 4, 6), dtypes=REAL, fixed=_INDICES, below=2)
def scatter_nd_add(var: Array, indices: Array, updates: Array) -> Any:
    """var, with the updates added at these coordinates"""
    return _written(var, _coordinates(indices), updates, "add")


@defined(NCHW, (5, 2), (5, 4, 6), dtypes=ORDERED, fixed=_INDICES, below=2)
def scatter_nd_max(var: Array, indices: Array, updates: Array) -> Any:
    """var, raised to the updates at these coordinates"""
    return _written(var, _coordinates(indices), updates, "max")


@defined(NCHW, (5, 2), (5, 4, 6), dtypes=ORDERED, fixed=_INDICES, below=2)
def scatter_nd_min(var: Array, indices: Array, updates: Array) -> Any:
    """var, lowered to the updates at these coordinates"""
    return _written(var, _coordinates(indices), updates, "min")


@defined((5, 1), _ROWS, dtypes=REAL, fixed=_INDICES, below=8, attrs={"shape": X})
def scatter_nd(indices: Array, x: Array, *, shape: Any) -> Any:
    """scatter_nd_add into zeros of this shape"""
    return scatter_nd_add(np.zeros_like(x, shape=shape), indices, x)


@defined(X, (12, 5), (12, 5), dtypes=ORDERED, fixed=_INDICES, below=8, attrs={"axis": 1})
def scatter_elements(
    data: Array, indices: Array, updates: Array, *, axis: int = 0, reduction: str = "none"
) -> Any:
    """Writes where gather_elements reads, or combines by a reduction: add, mul, max or min"""
    key: list[Any] = [
        along(np.arange(size, dtype=np.int32), n, indices) for n, size in enumerate(indices.shape)
    ]
    key[normal_axes(axis, data.ndim)[0]] = indices
    return _written(data, tuple(key), updates[tuple(map(slice, indices.shape))], reduction)


@defined(X, (5,), _ROWS, dtypes=REAL, fixed=_INDICES)
def inplace_add(x: Array, indices: Array, v: Array) -> Any:
    """x, with v added to these rows"""
    return _written(x, indices, v, "add")


@defined(X, (5,), _ROWS, dtypes=REAL, fixed=_INDICES)
def inplace_sub(x: Array, indices: Array, v: Array) -> Any:
    """x, with v taken from these rows"""
    return _written(x, indices, -v, "add")


@defined(X, (5,), _ROWS, dtypes=REAL, fixed=_INDICES)
def inplace_index_add(
    var: Array, indices: Array, updates: Array, alpha: Array | None = None, *, axis: int = 0
) -> Any:
    """var, with alpha * updates added to these slices along an axis"""
    return _written(
        var, _at_axis(var, indices, axis), updates if alpha is None else updates * alpha, "add"
    )


@defined(X, (5,), ONE, dtypes=ORDERED, fixed=_INDICES)
def index_fill(x: Array, indices: Array, value: Array, *, dim: int = 0) -> Any:
    """A copy of x with the value in these slices along an axis"""
    return _written(x.copy(), _at_axis(x, indices, dim), value.reshape(()))


@defined(X, (12,), dtypes=REAL, fixed=_IDS, attrs={"num_segments": 4})
def unsorted_segment_sum(x: Array, segment_ids: Array, *, num_segments: Any) -> Any:
    """The sum of the rows that have each id"""
    return _segments(x, segment_ids, num_segments, 0, "add")


@defined(X, (12,), dtypes=REAL, fixed=_IDS, attrs={"num_segments": 4})
def unsorted_segment_min(x: Array, segment_ids: Array, *, num_segments: Any) -> Any:
    """The minimum of the rows that have each id; of none, the dtype's largest number"""
    return _segments(x, segment_ids, num_segments, limits(dtype_name(x.dtype))[1], "min")


@defined(X, (12,), fixed=_INDICES, below=4, attrs={"num_weights": 4})
def embedding_dense_grad(
    grad: Array, indices: Array, *, num_weights: int, padding_idx: int = -1
) -> Any:
    """The gradient of a lookup's table; the row padding_idx stays 0"""
    rows = np.where((indices == padding_idx)[..., None], 0, wide(grad))
    return like(grad, _segments(rows, indices, num_weights, 0, "add"))


_ANYHOW = dict.fromkeys(("use_locking", "negative_index_support", "check_ids"), calls.EITHER)
ALIASES = (
    Alias("cumsum", ("CumsumD",), {"dim": "axis"}, inputs=("x", None)),
    *(Alias(op, neutral=_ANYHOW) for op in ("gather_nd", "scatter_update")),
    *(Alias(f"scatter_nd_{op}", neutral=_ANYHOW) for op in ("update", "add", "max", "min")),
    Alias("scatter_nd", neutral=_ANYHOW, inputs=("indices", "x", None)),
    Alias("scatter_elements", ("ScatterElementsV2",), neutral={"include_self": (True,)}),
    *(
        Alias(
            f"unsorted_segment_{op}",
            neutral={**_ANYHOW, "is_preprocessed": (False,)},
            inputs=("x", "segment_ids", None),
        )
        for op in ("sum", "min")
    ),
    Alias("embedding_dense_grad", neutral={"scale_grad_by_freq": (False,)}),
)
