"""numpy's matrix product and its ways of rearranging a tensor, as primitives."""

import math
import operator
from typing import Any

import attrs
import numpy as np
from numpy.lib.stride_tricks import as_strided

from tilecore.graph.primitive import Primitive
from tilecore.values.dtypes import Array, kind_of, promote
from tilecore.values.errors import InputError
from tilecore.values.shapes import Shape, broadcast, with_units


def _expanded(source: Shape, *, shape: Shape) -> Shape:
    if broadcast(source, shape) != shape:
        raise InputError(f"shape {list(source)} does not broadcast to {list(shape)}")
    return shape


def _transposed(shape: Shape, *, axes: tuple[int, ...]) -> Shape:
    return tuple([shape[axis] for axis in axes])


def _strided(x: Array, *, shape: Shape, start: Shape, steps: tuple[Shape, ...]) -> Array:
    if not all(shape):
        return np.empty(shape, x.dtype)
    key: Any = (*(slice(at, None) for at in start), ...)
    corner = np.asarray(x)[key]
    strides = [sum(map(operator.mul, step, corner.strides)) for step in steps]
    raw = as_strided(corner.view(f"V{x.itemsize}"), shape, strides, writeable=False)
    return raw.view(x.dtype)  # `as_strided` cannot name bfloat16


def _joined_shape(*shapes: Shape, axis: int) -> Shape:
    first = shapes[0]
    for shape in shapes:
        if shape[:axis] + shape[axis + 1 :] != first[:axis] + first[axis + 1 :]:
            raise InputError(
                f"shapes {list(first)} and {list(shape)} cannot be joined along axis {axis}: "
                "their other axes must be equal"
            )
    return (*first[:axis], sum(shape[axis] for shape in shapes), *first[axis + 1 :])


def _given(_: Shape, *, shape: Shape, **rest: Any) -> Shape:
    return shape


def _moving(name: str, reference: Any, shape: Any, reads_all: bool = True) -> Primitive:
    return Primitive(name, reference, shape, rounding="select", exact=True, reads_all=reads_all)


def _product_shape(a: Shape, b: Shape) -> Shape:
    if not a or not b:
        raise InputError(f"a matrix product takes no scalar, but got {list(a)} and {list(b)}")
    inner = b[-2] if len(b) > 1 else b[0]
    if a[-1] != inner:
        raise InputError(
            f"cannot multiply {list(a)} by {list(b)}: the inner sizes are {a[-1]} and {inner}"
        )
    return broadcast(a[:-2], b[:-2]) + a[-2:-1] + (b[-1:] if len(b) > 1 else ())


def _product_dtype(a: str, b: str) -> str:
    common = promote(a, b)
    return promote(common, "int32") if kind_of(common) in ("int", "bool") else common


def _product(a: Array, b: Array) -> Array:
    if a.dtype.kind in "iub" and b.dtype.kind in "iub":
        # Small sums are exact in float64, where BLAS is far faster than numpy's loop.
        reach = math.prod(max(int(x.max(initial=0)), -int(x.min(initial=0))) for x in (a, b))
        through = np.float64 if reach * a.shape[-1] < 2**53 else np.int64
        total = np.matmul(a.astype(through), b.astype(through)).astype(np.int64)
        return np.asarray(total).astype(_product_dtype(a.dtype.name, b.dtype.name))
    return np.asarray(np.matmul(a, b))


def _ungrouped(a: Shape, b: Shape) -> tuple[Shape, Shape]:
    return (*a[:-2], a[-2] * a[-1]), (*b[:-3], b[-3] * b[-2], b[-1])


BROADCAST = _moving("broadcast_to", lambda x, *, shape: np.broadcast_to(x, shape), _expanded)
# Its first operand, at the shape that all of them broadcast to.
BROADCAST_LIKE = Primitive(
    "broadcast_like",
    lambda x, *others: np.broadcast_to(x, np.broadcast(x, *others).shape),
    broadcast,
    lambda dtype, *others: dtype,
    rounding="select",
    exact=True,
)
TRANSPOSE = _moving("transpose", lambda x, *, axes: np.transpose(x, axes), _transposed)
EXPAND = _moving(
    "expand_dims", lambda x, *, axes: np.expand_dims(x, axes), lambda x, axes: with_units(x, axes)
)
RESHAPE = _moving("reshape", lambda x, *, shape: np.reshape(x, shape), _given)
# Any affine view. Its element `i` is the operand's at `start + i[0] * steps[0] + i[1] * ...`.
STRIDED = _moving("strided", _strided, _given, reads_all=False)
CONCATENATE = _moving("concatenate", lambda *xs, axis: np.concatenate(xs, axis), _joined_shape)
MATMUL = Primitive(
    "matmul",
    _product,
    _product_shape,
    _product_dtype,
    exact=True,
    reads_all=True,
    products=lambda a, b: math.prod(_product_shape(a, b)) * a[-1],
)
# In plain graphs: a product whose inner axis is two, [..., M, G, K] by [..., G, K, N].
GROUP_MATMUL = attrs.evolve(
    MATMUL,
    name="group_matmul",
    reference=lambda a, b: _product(*map(np.reshape, (a, b), _ungrouped(a.shape, b.shape))),
    shape=lambda a, b: _product_shape(*_ungrouped(a, b)),
    products=lambda a, b: math.prod(_product_shape(*_ungrouped(a, b))) * a[-2] * a[-1],
)
