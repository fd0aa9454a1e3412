"""The reading with data. It trusts that the launch has passed its audit."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from tilecore.graph.indexing import check_indices
from tilecore.graph.primitive import Primitive
from tilecore.kernel.core import SCALE_BLOCK, Barrier, Core, Operand
from tilecore.kernel.launch import Launch, Tensor, fault_from
from tilecore.kernel.view import View
from tilecore.values.dtypes import Array, integer_range, is_inexact, kind_of, numpy_dtype, widened
from tilecore.values.errors import InputError, TilecoreError
from tilecore.values.report import DeviceError
from tilecore.values.shapes import normal_axes

_CUBE_INPUTS = ("l1", "l0a", "l0b")
_SHORT_SUM = 32  # terms, whose order hardly matters
Blocks = Callable[[int], Iterator[Barrier] | None]  # starts a block, given its index


@attrs.frozen
class Memory:
    """Global memory, by tensor.

    If `wide`, 16-bit floats are held as float32 and casts to them do not round, so that results
    can be compared before narrowing. Arithmetic in 16 bits still rounds.
    """

    arrays: dict[str, Array]
    wide: bool = False

    def fresh(self, size: int, dtype: str) -> Array:
        """Memory that nothing has written: its values spoil any result that uses them."""
        held = numpy_dtype(widened(dtype) if self.wide else dtype)
        if kind_of(dtype) == "int":
            return np.full(size, integer_range(dtype)[1] // 3 * 2, held)
        return np.full(size, np.nan if is_inexact(dtype) else True, held)


def execute(
    launch: Launch,
    inputs: Mapping[str, Array],
    *,
    order: Sequence[int] | None = None,
    wide: bool = False,
    new_core: Callable[[Launch, int, Memory], Core] | None = None,
    shortcut: Callable[[Launch, Memory], Blocks | None] | None = None,
) -> dict[str, Array]:
    """Run every block, in `order`, from barrier to barrier. Returns each output, flat.

    A `shortcut` may offer a quicker way to run the blocks.
    """
    memory = Memory({}, wide)
    outputs = {}
    for name, tensor in launch.tensors.items():
        held = numpy_dtype(widened(tensor.dtype) if wide else tensor.dtype)
        if tensor.role == "input":
            memory.arrays[name] = np.ascontiguousarray(inputs[name], held).reshape(-1)
        elif tensor.same_as:  # on a copy, so that the caller's array stays as it is
            memory.arrays[name] = outputs[name] = memory.arrays[tensor.same_as].copy()
            memory.arrays[tensor.same_as] = outputs[name]
        else:
            # The audit has shown that every element gets written.
            memory.arrays[name] = outputs[name] = np.empty(tensor.size, held)
    pending: dict[int, Any] = dict.fromkeys(range(launch.block_dim) if order is None else order)
    with np.errstate(all="ignore"):
        start = (shortcut and shortcut(launch, memory)) or (
            lambda index: launch.kernel((new_core or RunningCore)(launch, index, memory))
        )
        while pending:
            for index, block in list(pending.items()):
                try:
                    block = pending[index] = block or start(index)
                    if block is None or next(block, None) is None:
                        del pending[index]
                except TilecoreError:
                    raise
                except Exception as error:
                    raise DeviceError(fault_from(error, index)) from error
    return outputs


class RunningCore(Core):
    """One block, whose views hold data. Each step is about one numpy call."""

    def __init__(self, launch: Launch, index: int, memory: Memory) -> None:
        super().__init__(launch, index)
        self._memory = memory
        self._arrays = memory.arrays
        self._wide = memory.wide

    def loop(self, start: int, stop: int) -> Iterable[int]:
        return range(start, stop)

    def load(
        self,
        view: View,
        tensor: str,
        offset: int,
        strides: Sequence[int] | None = None,
        *,
        split: bool = True,
    ) -> None:
        array = view._array
        if array.size:
            array[...] = self._window(tensor, offset, array, strides)

    def store(
        self,
        tensor: str,
        offset: int,
        view: View,
        strides: Sequence[int] | None = None,
        *,
        accumulate: bool = False,
        split: bool = True,
        relu: bool = False,
    ) -> None:
        array = view._array
        if array.size:
            window = self._window(tensor, offset, array, strides)
            array = np.maximum(array, 0) if relu else array
            window[...] = window + array if accumulate else array

    def gather(
        self, view: View, tensor: str, indices: View, rows: int, pitch: int, offset: int = 0
    ) -> None:
        if view.size:
            self._take_rows(tensor, rows, pitch, offset, indices._array, view._array)

    def scatter(
        self,
        tensor: str,
        indices: View,
        view: View,
        rows: int,
        pitch: int,
        offset: int = 0,
        *,
        accumulate: bool = True,
    ) -> None:
        if view.size:
            table = self._table(tensor, indices._array, view.shape[1], rows, pitch, offset)
            if accumulate:
                np.add.at(table, indices._array, view._array)
            else:
                table[indices._array] = view._array

    def take(self, dst: View, src: View, indices: View) -> None:
        if dst.size:
            check_indices(indices._array, src.shape[0], f"'{src._buffer.name}'")
            dst._array[...] = src._array[indices._array]

    def map(self, op: Any, dst: View, *srcs: Operand) -> None:
        arrays = [src._array if type(src) is View else src for src in srcs]
        op = function_for(op, dst)
        if type(op) is np.ufunc:
            op(*arrays, out=dst._array, casting="unsafe")
        else:
            dst._array[...] = op(*arrays)
        if self._wide:
            _round(dst)

    def fold(
        self,
        op: Any,
        dst: View,
        src: View,
        axis: int | tuple[int, ...],
        weights: View | None = None,
    ) -> None:
        fold_into(op, src._array, axis, weights._array if weights else None, dst._array)
        if self._wide:
            _round(dst)

    def mmad(self, acc: View, a: View, b: View, init: bool) -> None:
        out = acc._array
        if out.dtype.kind == "i":
            product = (a._array.astype(np.float64) @ b._array.astype(np.float64)).astype(np.int64)
            out[...] = product if init else out + product
        elif init:
            np.matmul(a._array, b._array, out=out)
        else:
            out += a._array @ b._array

    def copy(self, dst: View, src: View) -> None:
        dst._array[...] = src._array.real if drops_imaginary(dst, src) else src._array
        if src.dtype != dst.dtype and not self._wide:
            _round(dst)

    def copy_scaled(self, dst: View, src: View, scales: View) -> None:
        inner = int(dst._buffer.memory == "l0a")
        dst._array[...] = src._array * np.repeat(scales._array, SCALE_BLOCK, inner)

    def fill(self, dst: View, value: complex) -> None:
        dst._array[...] = value

    def iota(self, dst: View, start: float, step: float = 1) -> None:
        dst._array[...] = start + step * np.arange(dst.size)

    def discard(self, view: View) -> None:
        """Definedness is the audit's concern, so the stale values simply stay."""

    def read(self, view: View, low: int, high: int) -> int:
        value = int(view._array.item())
        if not low <= value <= high:
            raise InputError(f"'{view._buffer.name}' holds {value}, outside [{low}, {high}]")
        return value

    def _new_plane(self, memory: str, size: int, dtype: str) -> Array:
        # The cube's operands are widened once, as they arrive: BLAS has no 16-bit product.
        return self._memory.fresh(size, widened(dtype) if memory in _CUBE_INPUTS else dtype)

    def _declare(self, tensor: Tensor) -> None:
        if tensor.name not in self._arrays:
            self._arrays[tensor.name] = self._memory.fresh(tensor.size, tensor.dtype)

    def _window(
        self, tensor: str, offset: int, like: Array, strides: Sequence[int] | None
    ) -> Array:
        flat = self._arrays[tensor]
        if strides is None or strides == (1,):
            window = flat[offset : offset + like.size]
            return window if like.ndim == 1 else window.reshape(like.shape)
        return strided(flat, offset, like.shape, strides)

    def _take_rows(
        self, tensor: str, rows: int, pitch: int, offset: int, indices: Array, out: Array
    ) -> None:
        table = self._table(tensor, indices, out.shape[1], rows, pitch, offset)
        if table.flags.c_contiguous and table.dtype == out.dtype:
            table.take(indices.astype(np.intp), 0, out, "wrap")  # one copy less
        else:
            out[...] = table[indices]

    def _table(
        self, tensor: str, indices: Array, width: int, rows: int, pitch: int, offset: int
    ) -> Array:
        check_indices(indices, rows, f"'{tensor}'")
        return strided(self._arrays[tensor], offset, (rows, width), (pitch, 1))


def function_for(op: Any, dst: View) -> Any:
    """The numpy function that computes a map."""
    function = op.reference if type(op) is Primitive else op
    return _integer_power if function is np.power and dst._array.dtype.kind == "i" else function


def drops_imaginary(dst: View, src: View) -> bool:
    return src.dtype == "complex64" and dst.dtype not in ("complex64", "bool")


def fold_into(
    op: Any, array: Array, axis: int | tuple[int, ...], weights: Array | None, out: Array
) -> None:
    if weights is not None:
        every, folded = list(range(array.ndim)), normal_axes(axis, array.ndim)
        factors = np.broadcast_to(weights, array.shape)
        kept = [each for each in every if each not in folded]
        out[...] = np.einsum(array, every, factors, every, kept).reshape(out.shape)
    elif op is not np.add or array.size <= _SHORT_SUM * out.size or _is_dense_last(array, axis):
        op.reduce(array, axis, out.dtype, out, out.ndim == array.ndim)
    else:
        out[...] = _long_sum(array, axis, out).reshape(out.shape)


def _is_dense_last(array: Array, axis: int | tuple[int, ...]) -> bool:
    return axis == array.ndim - 1 and array.flags.c_contiguous


def _long_sum(array: Array, axis: int | tuple[int, ...], out: Array) -> Any:
    """numpy adds pairwise only along a dense last axis, and the chip does along any."""
    if axis == 0 and array.ndim == 2 and out.size >= _SHORT_SUM and out.dtype == np.float32:
        while len(array) > _SHORT_SUM:  # short sums of whole rows need no transposed copy
            groups = range(0, len(array), _SHORT_SUM)
            sums = np.empty((len(groups), out.size), out.dtype)
            for total, at in zip(sums, groups):
                np.add.reduce(array[at : at + _SHORT_SUM], 0, out=total)
            array = sums
        return np.add.reduce(array, 0)
    if axis not in (-1, array.ndim - 1):
        folded = normal_axes(axis, array.ndim)
        array = np.moveaxis(array, folded, range(-len(folded), 0))
    return np.add.reduce(np.ascontiguousarray(array.reshape(out.size, -1)), -1, out.dtype)


def strided(flat: Array, offset: int, shape: Sequence[int], strides: Sequence[int]) -> Array:
    width = flat.itemsize
    return np.ndarray(shape, flat.dtype, flat, offset * width, [step * width for step in strides])


def _integer_power(base: Array, exponent: Array) -> Array:
    """numpy refuses a negative exponent, which a garbage lane may hold. This rounds toward zero."""
    negative = np.less(exponent, 0)
    powers = np.power(base, np.where(negative, exponent & 1, exponent))
    return np.where(negative & (np.abs(base) != 1), 0, powers)


def _round(view: View) -> None:
    """Give a view that is held wider than its dtype the values that its dtype can hold."""
    dtype = numpy_dtype(view.dtype)
    if view._array.dtype != dtype:
        view._array[...] = view._array.astype(dtype)
