"""On-chip buffers, and the views of them that kernels hold."""

from collections.abc import Callable, Sequence
from operator import index as as_int
from typing import Any

import numpy as np

from tilecore.kernel.launch import RuleBroken
from tilecore.values.arith import product
from tilecore.values.dtypes import Array, stored_elements


class Allocation:
    """One buffer. It keeps a plane for each dtype that it is read as: data, or a defined-mask."""

    __slots__ = ("_new_plane", "bytes", "count", "memory", "name", "planes", "unit")

    def __init__(
        self,
        name: str,
        memory: str,
        size: int,
        count: int,
        unit: int,
        new_plane: Callable[[str, int, str], Array],
    ) -> None:
        self.name, self.memory, self.bytes, self.count, self.unit = name, memory, size, count, unit
        self.planes: dict[str, Array] = {}
        self._new_plane = new_plane

    def plane(self, dtype: str) -> Array:
        if dtype not in self.planes:
            size = stored_elements(self.bytes, dtype, self.memory)
            self.planes[dtype] = self._new_plane(self.memory, size, dtype)
        return self.planes[dtype]


class View:
    """Part of a buffer. It slices like an array, but never clips, and shows no values."""

    __slots__ = ("_array", "_buffer", "dtype")

    def __init__(self, buffer: Allocation, array: Array, dtype: str) -> None:
        self._buffer = buffer
        self._array = array
        self.dtype = dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._array.shape

    @property
    def size(self) -> int:
        return self._array.size

    @property
    def strides(self) -> tuple[int, ...]:
        """How many elements apart its neighbours are along each axis."""
        return tuple([step // self._array.itemsize for step in self._array.strides])

    @property
    def T(self) -> "View":
        return View(self._buffer, self._array.T, self.dtype)

    def __repr__(self) -> str:
        return f"{self._buffer.memory} buffer '{self._buffer.name}' {list(self.shape)}"

    def __getitem__(self, key: Any) -> "View":
        array = self._array
        if type(key) is slice:
            return View(self._buffer, array[self._within(key, len(array))], self.dtype)
        parts = key if type(key) is tuple else (key,)
        sizes, axis, checked = array.shape, 0, []
        for position, part in enumerate(parts):
            if part is Ellipsis:
                axis = len(sizes) - sum(later is not None for later in parts[position + 1 :])
            elif part is not None:
                if axis >= len(sizes):
                    raise RuleBroken("bounds", f"{self} has no axis {axis}")
                part = self._within(part, sizes[axis])
                axis += 1
            checked.append(part)
        found = array[tuple(checked)]
        if type(found) is not np.ndarray:
            found = array[(*checked, Ellipsis)]
        return View(self._buffer, found, self.dtype)

    def _within(self, part: Any, size: int) -> Any:
        if type(part) is not slice:
            if 0 <= (position := as_int(part)) < size:
                return position
            raise RuleBroken("bounds", f"index {position} is outside {self}")
        start = 0 if part.start is None else as_int(part.start)
        stop = size if part.stop is None else as_int(part.stop)
        step = 1 if part.step is None else as_int(part.step)
        if 0 <= start <= stop <= size and step > 0:
            return slice(start, stop, step)
        raise RuleBroken("bounds", f"the range [{start}, {stop}) is outside {self}")

    def reshape(self, *shape: int) -> "View":
        """The same elements in another shape, where that needs no copy."""
        sizes = tuple(map(as_int, shape))
        try:
            return View(self._buffer, self._array.reshape(sizes, copy=False), self.dtype)
        except ValueError as error:
            raise RuleBroken("bounds", f"{self} cannot be seen as {list(sizes)}") from error

    def transpose(self, *axes: int) -> "View":
        return View(self._buffer, self._array.transpose(*axes), self.dtype)

    def carve(self, shape: Sequence[int], dtype: str | None = None) -> "View":
        """The start of the whole buffer, as a dense tile of any shape and dtype.

        What was written as one dtype is undefined as another.
        """
        dtype = dtype or self.dtype
        sizes = tuple(map(as_int, shape))
        plane, count = self._buffer.plane(dtype), product(sizes)
        if count > len(plane) or min(sizes, default=0) < 0:
            raise RuleBroken(
                "bounds",
                f"a {dtype} tile of {list(sizes)} does not fit the {self._buffer.bytes} bytes of "
                f"{self._buffer.memory} buffer '{self._buffer.name}'",
            )
        return View(self._buffer, plane[:count].reshape(sizes), dtype)

    def strided(self, shape: Sequence[int], strides: Sequence[int], offset: int = 0) -> "View":
        """Any affine walk over this dense view, in elements. Windows may overlap."""
        flat = self.reshape(-1)._array
        sizes, steps, start = list(map(as_int, shape)), list(map(as_int, strides)), as_int(offset)
        width = flat.itemsize
        try:
            if not flat.size and all(sizes):
                raise ValueError("numpy checks no walk over an empty buffer")
            array = np.ndarray(sizes, flat.dtype, flat, start * width, [s * width for s in steps])
        except (ValueError, TypeError) as error:
            message = f"{sizes} with strides {steps} from element {start} is outside {self}"
            raise RuleBroken("bounds", message) from error
        return View(self._buffer, array, self.dtype)
