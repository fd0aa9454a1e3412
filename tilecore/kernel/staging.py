"""Loads and stores with any strides, for a kernel whose tiles have a fixed layout in UB."""

from collections.abc import Iterator, Sequence

from tilecore.graph.positions import COUNTED
from tilecore.kernel.core import Core
from tilecore.kernel.counting import load_input
from tilecore.kernel.grid import Grid
from tilecore.kernel.view import View
from tilecore.values.arith import align_down, align_up, offset_of, product
from tilecore.values.dtypes import itemsize
from tilecore.values.hardware import Hardware

_COPIES = 2
_MOST_BYTES = 16384  # of one copy
_LONG_ROW = 256  # bytes; a shorter row wastes the bus
_WIDEST_STEP = 8  # up to this, a load is quicker if it takes the elements in between too


def staging_bytes(hw: Hardware) -> int:
    """The UB that a planner leaves for `Staging`. It is in the planner subset."""
    each = align_down(min(_MOST_BYTES, hw.usable_ub_bytes // 16), hw.block_bytes)
    return _COPIES * max(hw.block_bytes, each)


class Staging:
    """`Core.load` and `Core.store` for strides that `DataCopyPad` cannot follow.

    Such a tile moves in pieces through one more buffer. There a piece lies as it does in GM, and a
    copy within UB transposes, reverses, thins or broadcasts it. Other tiles move directly.
    """

    def __init__(self, core: Core, size: int, unit: int = 0) -> None:
        self._core = core
        self._buffer = core.alloc("staging", "ub", (size // _COPIES,), "uint8", _COPIES, unit)

    def load(self, view: View, tensor: str, offset: int, strides: Sequence[int]) -> None:
        if tensor == COUNTED:
            load_input(self._core, view, tensor, offset, strides)
            return
        if self._is_direct(view, strides):
            self._core.load(view, tensor, offset, [max(0, stride) for stride in strides])
            return
        for part, staged, rows, at, steps in self._pieces(view, strides, _WIDEST_STEP):
            self._core.load(rows, tensor, offset + at, steps)
            self._core.copy(part, staged)

    def store(self, tensor: str, offset: int, view: View, strides: Sequence[int]) -> None:
        if self._is_direct(view, strides):
            self._core.store(tensor, offset, view, [max(0, stride) for stride in strides])
            return
        for part, staged, rows, at, steps in self._pieces(view, strides, 1):
            self._core.copy(staged, part)
            self._core.store(tensor, offset + at, rows, steps)

    def _is_direct(self, view: View, strides: Sequence[int]) -> bool:
        """Whether the view is rows that are dense on both sides, and start on blocks in UB."""
        lanes = self._core.block_bytes // itemsize(view.dtype)
        odd, row = 0, 1
        for size, stride, pitch in reversed(list(zip(view.shape, strides, view.strides))):
            continues = stride == row and pitch == row
            odd += 1 if size > 1 and not continues and (stride <= 0 or pitch % lanes != 0) else 0
            row *= size if continues else 1
        return odd * view.size == 0

    def _pieces(
        self, view: View, strides: Sequence[int], widest_step: int
    ) -> Iterator[tuple[View, View, View, int, list[int]]]:
        """Each part of the view, and its place in the buffer; then the rows that are moved there,
        with their offset and strides in the tensor.
        """
        width, axes = itemsize(view.dtype), range(len(strides))
        lanes, room = self._core.block_bytes // width, self._buffer.size // width
        sizes = [size if stride else 1 for size, stride in zip(view.shape, strides)]

        # Rows lie along the axis with the least stride. Without one, each element is a row.
        gaps = [abs(by) if n > 1 else widest_step + 1 for n, by in zip(sizes, strides)]
        least = min(widest_step, *gaps)
        along = max([axis if gaps[axis] == least else -1 for axis in axes])
        step = least if along >= 0 else 1
        length = product([sizes[axis] if axis == along else 1 for axis in axes])
        longest = max(align_down(room * length // product(sizes), lanes), _LONG_ROW // width)
        length = min(length, max(1, min(room, longest) // step))
        pitch = align_up((length - 1) * step + 1, lanes)
        piece, pitches = [1 for _ in axes], [1 for _ in axes]
        for axis in reversed(axes):
            count = 1 if axis == along else min(sizes[axis], room // pitch)
            piece[axis], pitches[axis] = length if axis == along else count, pitch
            pitch *= count

        buffer, grid = self._buffer.carve((room,), view.dtype), Grid(sizes, piece)
        steps = [*map(abs, strides), 1]
        spacing = [step if axis == along else pitches[axis] for axis in axes]
        signed = [-by if stride < 0 else by for by, stride in zip(spacing, strides)]
        for number in range(grid.count):
            origin, shape = grid.tile(number)
            lowest = [size - 1 if stride < 0 else 0 for size, stride in zip(shape, strides)]
            rows = [1 if axis == along else size for axis, size in enumerate(shape)]
            span = (product(shape) // product(rows) - 1) * step + 1
            part = [n if by else whole for n, by, whole in zip(shape, strides, view.shape)]
            yield (
                view[tuple([slice(at, at + size) for at, size in zip(origin, part)])],
                buffer.strided(shape, signed, offset_of(lowest, spacing)),
                buffer.strided([*rows, span], [*pitches, 1]),
                offset_of(origin, strides) + offset_of(lowest, strides),
                steps,
            )
