"""Operators that only move, copy or fill. What the vendor passes as a constant is an attribute."""

from collections.abc import Callable
from itertools import permutations
from typing import Any

import attrs
import numpy as np

from tilecore.operators import vendor_calls as calls
from tilecore.operators.library.common import (
    NCHW,
    ONE,
    REAL,
    X,
    along,
    defined,
    listed,
    one_of,
)
from tilecore.plugin import (
    Alias,
    Array,
    Decline,
    InputError,
    Shape,
    TableCall,
    product,
)

_ANY = None  # whatever dtype the chip has
_PADDINGS = {"paddings": ((1, 0), (2, 3))}
_BLOCK = {"block_size": 2, "data_format": "NCHW"}
_PAD_MODES = {
    "constant": "constant",
    "reflect": "reflect",
    "symmetric": "symmetric",
    "edge": "edge",
    "circular": "wrap",
}


def _pairs(values: Any, count: int) -> list[tuple[int, int]]:
    flat = [int(each) for each in np.ravel(values)]
    if len(flat) != 2 * count:
        raise InputError(f"{count} axes need {2 * count} numbers, but there are {len(flat)}")
    return list(zip(flat[::2], flat[1::2]))


def _cropped(x: Array, margins: list[tuple[int, int]]) -> Any:
    return x[tuple(slice(before, -after or None) for before, after in margins)]


def _is_nchw(x: Array, data_format: str) -> bool:
    if x.ndim != 4:
        raise InputError(f"x must have 4 axes, not {x.ndim}")
    return bool(one_of("data_format", data_format, "NCHW", "NHWC") == "NCHW")


def _slices(x: Array, begin: Any, end: Any, strides: Any, axes: Any) -> tuple[slice, ...]:
    index = [slice(None)] * x.ndim
    starts = listed(begin)
    steps = listed(strides or (1,) * len(starts))
    for axis, *ends in zip(
        listed(axes or tuple(range(len(starts)))), starts, listed(end), steps, strict=True
    ):
        index[axis] = slice(*ends)
    return tuple(index)


@defined(X, dtypes=_ANY)
def tensor_move(x: Array) -> Any:
    """A copy of x"""
    return x


@defined(X, dtypes=_ANY)
def zeros_like(x: Array) -> Any:
    """Zeros in the shape and dtype of x"""
    return np.zeros_like(x)


@defined(X, dtypes=_ANY)
def ones_like(x: Array) -> Any:
    """Ones in the shape and dtype of x"""
    return np.ones_like(x)


@defined(X, dtypes=_ANY)
def fills(x: Array, *, value: float = 0.0) -> Any:
    """The value in the shape and dtype of x"""
    return np.full_like(x, value)


@defined(ONE, dtypes=_ANY, attrs={"dims": X})
def fill(value: Array, *, dims: Any) -> Any:
    """One number, repeated to this shape"""
    return np.broadcast_to(value.reshape(()), listed(dims))


@defined(NCHW, dtypes=_ANY, attrs={"perm": (0, 2, 1, 3)})
def transpose(x: Array, *, perm: Any) -> Any:
    """x with its axes in this order"""
    return x.transpose(listed(perm))


@defined(X, dtypes=_ANY, attrs={"perm": (1, 0, 2), "shape": (12, 4, 16), "transpose_first": False})
def confusion_transpose_d(x: Array, *, perm: Any, shape: Any, transpose_first: bool) -> Any:
    """A transposition and a reshape, in either order"""
    return x.transpose(perm).reshape(shape) if transpose_first else x.reshape(shape).transpose(perm)


@defined(X, dtypes=_ANY, attrs={"multiples": (2, 3)})
def tile(x: Array, *, multiples: Any) -> Any:
    """x, repeated along each axis"""
    return np.tile(x, multiples)


@defined(X, dtypes=_ANY, attrs={"axis": 0})
def reverse_v2(x: Array, *, axis: Any) -> Any:
    """x, backward along these axes"""
    return np.flip(x, axis)


@defined(X, dtypes=_ANY, attrs={"shifts": 3, "dims": 1})
def roll(x: Array, *, shifts: Any, dims: Any = None) -> Any:
    """x, shifted round along these axes, or else as one flat row"""
    return np.roll(x, shifts, None if dims == () else dims)


@defined(X, dtypes=_ANY, attrs={"repeats": 2, "axis": 0})
def repeat_interleave(x: Array, *, repeats: Any, axis: Any = None) -> Any:
    """Each slice along an axis, so many times in a row"""
    counts = set(listed(repeats))
    return np.repeat(x, counts.pop() if len(counts) == 1 else repeats, axis)


@defined(X, X, dtypes=_ANY, attrs={"concat_dim": 1})
def concat_d(
    x0: Array,
    x1: Array | None = None,
    x2: Array | None = None,
    x3: Array | None = None,
    x4: Array | None = None,
    x5: Array | None = None,
    x6: Array | None = None,
    x7: Array | None = None,
    *,
    concat_dim: int,
) -> Any:
    """Up to eight tensors, joined along an axis"""
    return np.concatenate(
        [x for x in (x0, x1, x2, x3, x4, x5, x6, x7) if x is not None], concat_dim
    )


@defined(X, dtypes=_ANY, attrs={"offsets": (2, 8), "size": (-1, 32)})
def slice_(x: Array, *, offsets: Any, size: Any) -> Any:
    """A box within x; a size of -1 reaches to the end"""
    ends = [
        None if count == -1 else start + count
        for start, count in zip(listed(offsets), listed(size), strict=True)
    ]
    return x[_slices(x, offsets, ends, None, None)]


@defined(X, dtypes=_ANY, attrs={"begin": 1, "end": 9, "strides": 2})
def strided_slice_v3(
    x: Array, *, begin: Any, end: Any, axes: Any = None, strides: Any = None
) -> Any:
    """Python's slices along these axes, or else along the first ones"""
    return x[_slices(x, begin, end, strides, axes)]


@defined(X, (4, 64), dtypes=_ANY, attrs={"begin": 1, "end": 5})
def strided_slice_assign_v2(
    var: Array, input_value: Array, *, begin: Any, end: Any, strides: Any = None, axes: Any = None
) -> Any:
    """var, with the value written into these slices"""
    y = var.copy()
    y[_slices(var, begin, end, strides, axes)] = input_value
    return y


@defined(
    X, dtypes=_ANY, attrs={"begin": (1, 0), "end": (2, 0), "end_mask": 2, "shrink_axis_mask": 1}
)
def strided_slice(
    x: Array,
    *,
    begin: Any,
    end: Any,
    strides: Any = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Any:
    """Python's index, where bit n of a mask says what its entry n is, as in TensorFlow"""
    index: list[Any] = []
    steps = listed(strides or (1,) * len(listed(begin)))
    for n, (start, stop, step) in enumerate(zip(listed(begin), listed(end), steps, strict=True)):
        if (ellipsis_mask | new_axis_mask) >> n & 1:
            index.append(... if ellipsis_mask >> n & 1 else None)
        elif shrink_axis_mask >> n & 1:
            index.append(start)
        else:
            index.append(
                slice(
                    None if begin_mask >> n & 1 else start,
                    None if end_mask >> n & 1 else stop,
                    step,
                )
            )
    return x[tuple(index)]


@defined(X, dtypes=_ANY, attrs=_PADDINGS)
def pad(x: Array, *, paddings: Any, mode: str = "constant", constant_values: int = 0) -> Any:
    """x with so many elements before and after each axis; a negative number cuts them off"""
    pairs = _pairs(paddings, x.ndim)
    how: Any = _PAD_MODES[one_of("mode", mode.lower(), *_PAD_MODES)]
    if how != "constant" and min(map(min, pairs), default=0) < 0:
        raise InputError(f"only the mode 'constant' takes negative paddings, not {mode!r}")
    x = _cropped(x, [(max(-before, 0), max(-after, 0)) for before, after in pairs])
    value: Any = {"constant_values": listed(constant_values)[0]} if how == "constant" else {}
    return np.pad(x, [(max(before, 0), max(after, 0)) for before, after in pairs], how, **value)


@defined(NCHW, dtypes=_ANY, attrs=_BLOCK)
def depth_to_space(
    x: Array, *, block_size: int, mode: str = "DCR", data_format: str = "NHWC"
) -> Any:
    """Channels become square blocks of pixels; in the mode CRD a block's channels are neighbours"""
    is_first, b = _is_nchw(x, data_format), block_size
    x = x if is_first else x.transpose(0, 3, 1, 2)
    n, c, h, w = x.shape
    if one_of("mode", mode, "DCR", "CRD") == "DCR":
        blocks = x.reshape(n, b, b, c // (b * b), h, w).transpose(0, 3, 4, 1, 5, 2)
    else:
        blocks = x.reshape(n, c // (b * b), b, b, h, w).transpose(0, 1, 4, 2, 5, 3)
    y = blocks.reshape(n, c // (b * b), h * b, w * b)
    return y if is_first else y.transpose(0, 2, 3, 1)


@defined(NCHW, dtypes=_ANY, attrs=_BLOCK)
def space_to_depth(x: Array, *, block_size: int, data_format: str = "NHWC") -> Any:
    """Square blocks of pixels become channels: the inverse of the mode CRD in NCHW, DCR in NHWC"""
    b = block_size
    if _is_nchw(x, data_format):
        n, c, h, w = x.shape
        blocks = x.reshape(n, c, h // b, b, w // b, b).transpose(0, 1, 3, 5, 2, 4)
        return blocks.reshape(n, c * b * b, h // b, w // b)
    n, h, w, c = x.shape
    blocks = x.reshape(n, h // b, b, w // b, b, c).transpose(0, 1, 3, 2, 4, 5)
    return blocks.reshape(n, h // b, w // b, c * b * b)


@defined(NCHW, dtypes=_ANY, attrs={"block_shape": (2, 2), "paddings": ((0, 0), (0, 0))})
def space_to_batch_nd(x: Array, *, block_shape: Any, paddings: Any) -> Any:
    """Pads the axes after the batch, and moves each place within a block into the batch"""
    block = listed(block_shape)
    count, rest = len(block), x.shape[len(block) + 1 :]
    x = np.pad(x, [(0, 0), *_pairs(paddings, count), *[(0, 0)] * len(rest)])
    outer = [size // b for size, b in zip(x.shape[1:], block)]
    x = x.reshape(x.shape[0], *(size for pair in zip(outer, block) for size in pair), *rest)
    y = np.moveaxis(x, tuple(range(2, 2 * count + 1, 2)), tuple(range(count)))
    return y.reshape(x.shape[0] * product(block), *outer, *rest)


@defined((8, 3, 4, 6), dtypes=_ANY, attrs={"block_shape": (2, 2), "crops": ((0, 0), (0, 0))})
def batch_to_space_nd(x: Array, *, block_shape: Any, crops: Any) -> Any:
    """The inverse of space_to_batch_nd"""
    block = listed(block_shape)
    count, batch = len(block), x.shape[0] // product(block)
    y = np.moveaxis(
        x.reshape(*block, batch, *x.shape[1:]),
        tuple(range(count)),
        tuple(range(2, 2 * count + 1, 2)),
    )
    y = y.reshape(batch, *(size * b for size, b in zip(x.shape[1:], block)), *x.shape[count + 1 :])
    return _cropped(y, [(0, 0), *_pairs(crops, count)])


@defined((12,), ONE, ONE, dtypes=REAL, fixed={"x": "int32"}, below=8, attrs={"depth": 8})
def one_hot(x: Array, on_value: Array, off_value: Array, *, depth: Any, axis: int = -1) -> Any:
    """A new axis of this depth, with on_value at the place that x names"""
    places = np.expand_dims(x, axis)
    classes = along(np.arange(listed(depth)[0], dtype=np.int32), axis, places)
    return np.where(places == classes, on_value.reshape(()), off_value.reshape(()))


def _from_shapes(
    attribute: str, candidates: Callable[[Shape, Shape], list[Any]]
) -> Callable[[TableCall], TableCall]:
    """A profile lacks the attribute; the shapes of x and the output may leave only one value."""

    def adapt(call: TableCall) -> TableCall:
        if attribute in (call.attrs or {}):
            return call
        x = (*call.inputs, None)[0]
        found = (
            candidates(x, call.output) if x and call.output and len(x) == len(call.output) else []
        )
        if len(found) != 1:
            raise Decline(
                f"the table does not record {attribute}, and its shapes do not settle that"
            )
        return attrs.evolve(call, attrs={**(call.attrs or {}), attribute: found[0]})

    return adapt


def _orders(x: Shape, y: Shape) -> list[Any]:
    """Orders that differ in axes of size 1 move the same data, and nobody asks for no move."""
    orders = permutations(range(len(x))) if len(x) <= 8 else ()
    fitting = [order for order in orders if tuple(x[axis] for axis in order) == y]
    moves = {tuple(axis for axis in order if x[axis] != 1): order for order in fitting}
    return [order for moved, order in moves.items() if list(moved) != sorted(moved)] or fitting[:1]


def _slice(call: TableCall) -> TableCall:
    if call.attrs is not None or call.output is None:
        return call
    note = "the table does not record offsets: the slice starts at 0"
    return attrs.evolve(
        call,
        attrs={"offsets": [0] * len(call.output), "size": call.output},
        notes=(*call.notes, note),
    )


def _concat(call: TableCall) -> TableCall:
    grown = _from_shapes("concat_dim", lambda x, y: [n for n in range(len(x)) if x[n] != y[n]])
    return grown(calls.without("N")(call))


def _tile(call: TableCall) -> TableCall:
    ratios = _from_shapes("multiples", lambda x, y: [[b // a for a, b in zip(x, y)]])
    return ratios(calls.without("input_m")(call))


_X = ("x", None, None, None, None)
_NO_MASKS = {
    f"{each}_mask": (0,) for each in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
}
ALIASES = (
    Alias("tensor_move", ("Identity",)),
    Alias("fill", inputs=(None, "value")),
    Alias(
        "transpose",
        ("TransposeD", "Permute"),
        {"dims": "perm"},
        adapt=_from_shapes("perm", _orders),
        inputs=_X,
    ),
    Alias("tile", ("TileD",), adapt=_tile, inputs=_X),
    Alias("concat_d", ("ConcatV2D",), adapt=_concat),
    Alias("slice", ("SliceD",), adapt=_slice, inputs=_X),
    Alias("strided_slice", ("StridedSliceD",), inputs=_X),
    Alias("strided_slice_v3", ("StridedSliceV2",), neutral=_NO_MASKS, inputs=_X),
    Alias("strided_slice_assign_v2", inputs=("var", "input_value", *_X[1:])),
    Alias("pad", ("MirrorPad",), defaults={"mode": "reflect"}, inputs=_X),
    Alias("pad", ("PadV3",), neutral={"paddings_contiguous": (True,)}, inputs=_X),
    Alias("pad", ("PadV2", "PadD"), inputs=_X),
    Alias("one_hot", inputs=("x", None, "on_value", "off_value")),
    *(
        Alias(op, inputs=_X)
        for op in ("reverse_v2", "repeat_interleave", "space_to_batch_nd", "batch_to_space_nd")
    ),
)
