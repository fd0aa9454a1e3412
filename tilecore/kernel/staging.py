"""Loads and stores with any strides, for a kernel whose tiles have a fixed layout in UB."""

from collections.abc import Iterator, Sequence

from tilecore.graph.positions import COUNTED
from tilecore.kernel.core import Core
from tilecore.kernel.counting import load_input
from tilecore.kernel.grid import Grid, replaced, stored_sizes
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
            self._core.load(view, tensor, offset, _forward(strides))
            return
        for part, staged, rows, at, steps in self._pieces(view, strides, _WIDEST_STEP):
            self._core.load(rows, tensor, offset + at, steps)
            self._core.copy(part, staged)

    def store(self, tensor: str, offset: int, view: View, strides: Sequence[int]) -> None:
        if self._is_direct(view, strides):
            self._core.store(tensor, offset, view, _forward(strides))
            return
        for part, staged, rows, at, steps in self._pieces(view, strides, 1):
            self._core.copy(staged, part)
            self._core.store(tensor, offset + at, rows, steps)

    def _is_direct(self, view: View, strides: Sequence[int]) -> bool:
        lanes = self._core.block_bytes // itemsize(view.dtype)
        return _has_plain_rows(view.shape, view.strides, strides, lanes)

    def _pieces(
        self, view: View, strides: Sequence[int], widest_step: int
    ) -> Iterator[tuple[View, View, View, int, list[int]]]:
        """Each part of the view, and its place in the buffer; then the rows that are moved there,
        with their offset and strides in the tensor.
        """
        width, steps = itemsize(view.dtype), _magnitudes(strides)
        lanes, room = self._core.block_bytes // width, self._buffer.size // width
        sizes = stored_sizes(view.shape, strides)

        along = _row_axis(sizes, steps, widest_step)
        step, length = (steps[along], sizes[along]) if along >= 0 else (1, 1)
        longest = max(align_down(room * length // product(sizes), lanes), _LONG_ROW // width)
        length = min(length, max(1, min(room, longest) // step))
        pitch = align_up((length - 1) * step + 1, lanes)
        counts = _rows_that_fit(replaced(sizes, along, 1), room // pitch)
        pitches = _row_starts(counts, pitch)

        buffer = self._buffer.carve((room,), view.dtype)
        grid, spacing = Grid(sizes, replaced(counts, along, length)), replaced(pitches, along, step)
        for number in range(grid.count):
            origin, shape = grid.tile(number)
            lowest, rows = _lowest(shape, strides), replaced(shape, along, 1)
            span = (product(shape) // product(rows) - 1) * step + 1
            part = _with_repeats(shape, view.shape, strides)
            yield (
                view[tuple([slice(at, at + size) for at, size in zip(origin, part)])],
                buffer.strided(shape, _signed(spacing, strides), offset_of(lowest, spacing)),
                buffer.strided([*rows, span], [*pitches, 1]),
                offset_of(origin, strides) + offset_of(lowest, strides),
                [*steps, 1],
            )


def _has_plain_rows(
    shape: Sequence[int], pitches: Sequence[int], strides: Sequence[int], lanes: int
) -> bool:
    """Whether a tile is rows that are dense on both sides, and start on 32-byte blocks in UB."""
    row = 1
    for axis in reversed(range(len(shape))):
        if strides[axis] == row and pitches[axis] == row:
            row *= shape[axis]
        elif shape[axis] > 1 and (strides[axis] <= 0 or pitches[axis] % lanes != 0):
            return product(shape) == 0
    return True


def _row_axis(sizes: Sequence[int], steps: Sequence[int], widest: int) -> int:
    """Rows lie along the axis with the least step. If it is -1, each element is a row."""
    along = -1
    for axis in range(len(sizes)):
        if sizes[axis] > 1 and steps[axis] <= widest:
            along = axis
            widest = steps[axis]
    return along


def _rows_that_fit(rows: Sequence[int], most: int) -> list[int]:
    """The largest box of at most `most` rows that takes inner axes first."""
    counts = list(rows)
    for axis in reversed(range(len(rows))):
        counts[axis] = min(rows[axis], most)
        most //= counts[axis]
    return counts


def _row_starts(counts: Sequence[int], pitch: int) -> list[int]:
    pitches = [0] * len(counts)
    for axis in reversed(range(len(counts))):
        pitches[axis] = pitch
        pitch *= counts[axis]
    return pitches


def _forward(strides: Sequence[int]) -> list[int]:
    return [max(0, stride) for stride in strides]


def _magnitudes(strides: Sequence[int]) -> list[int]:
    return [abs(stride) for stride in strides]


def _signed(pitches: Sequence[int], strides: Sequence[int]) -> list[int]:
    return [-pitch if stride < 0 else pitch for pitch, stride in zip(pitches, strides)]


def _lowest(shape: Sequence[int], strides: Sequence[int]) -> list[int]:
    """The element of a tile that comes first in GM."""
    return [size - 1 if stride < 0 else 0 for size, stride in zip(shape, strides)]


def _with_repeats(sizes: Sequence[int], shape: Sequence[int], strides: Sequence[int]) -> list[int]:
    return [size if stride else whole for size, whole, stride in zip(sizes, shape, strides)]
