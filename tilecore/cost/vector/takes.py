"""The calls of `tiles::Take` and `tiles::Iota` (take.h and iota.h)."""

from tilecore.cost.vector.maps import SLOT_LANES, Operation, Source, copying, count_map
from tilecore.cost.vector.nest import Axis, Nest, cuts
from tilecore.cost.vector.tally import Tally
from tilecore.device.log import Region
from tilecore.kernel.instructions.steps import LONG_ROW_BYTES
from tilecore.values.arith import align_down
from tilecore.values.dtypes import itemsize

_ADD_OFFSETS = Operation((("Add", 4),), (Source(4, 4),) * 2, 4, 4)
_OFFSETS_OF_ROWS = ("ShiftRight", "Muls", "Add", "Maxs", "Mins", "Muls")
_OFFSETS_IN_ROW = ("Muls", "Adds")  # after CountUp


def count_take(tally: Tally, dst: Region, table: Region, indices: Region, scratch: int) -> None:
    words = max(1, itemsize(dst.dtype) // 4)  # 64-bit elements move as pairs of words
    width = itemsize(dst.dtype) // words
    picks, *axes = (
        Axis(size, (by * words, other * words))
        for size, by, other in zip(dst.shape, dst.strides, table.strides)
    )
    row = Nest((dst.start * words, table.start * words), [Axis(words, (1, 1)), *axes]).merged()
    copy = copying(width, width, False)
    if row.axes and row.axes[0].strides[0] == 1 and row.axes[0].size * width >= LONG_ROW_BYTES:
        count_map(tally, copy, row, scratch, picks.size)
        return
    columns = row.remove_longest()
    room = max(SLOT_LANES, align_down(scratch // 24, SLOT_LANES))
    scratch -= 12 * room
    height = room // min(columns.size, room)
    height = align_down(height, tally.block_bytes) or height
    in_words = max(1, itemsize(indices.dtype) // 4)
    for rows, down in cuts(picks.size, height):
        listed = Axis(rows, (1, indices.strides[0] * in_words))
        nest = Nest((0, indices.start * in_words), [listed])
        count_map(tally, copying(4, 4, False), nest, scratch, down)
        for call in _OFFSETS_OF_ROWS:
            tally.add_dense(call, 4, rows, down)
        for size, across in cuts(columns.size, room):
            times = down * across * row.count
            tally.add_count_up(size, times)
            for call in _OFFSETS_IN_ROW:
                tally.add_dense(call, 4, size, times)
            is_by_row = abs(columns.strides[0]) < abs(picks.strides[0])
            pitch, step = (size, 1) if is_by_row else (1, rows)
            nest = Nest((0, 0, 0), [Axis(rows, (pitch, 1, 0)), Axis(size, (step, 0, 1))])
            count_map(tally, _ADD_OFFSETS, nest, scratch, times)
            tally.add_dense("Gather", width, rows * size, times)
            placed = Axis(rows, (picks.strides[0], pitch)), Axis(size, (columns.strides[0], step))
            count_map(tally, copy, Nest((row.start[0], 0), placed), scratch, times)


def count_iota(tally: Tally, dst: Region, scratch: int) -> None:
    """The log does not have the step between elements, so it counts as 1."""
    (count,), (stride,), width = dst.shape, dst.strides, itemsize(dst.dtype)
    converts = dst.dtype not in ("int32", "float32")
    if not converts and dst.start % tally.block_lanes(4) == 0 and (stride == 1 or count == 1):
        tally.add_count_up(count, 1)
        return
    room = max(tally.block_bytes, align_down(scratch // 16, tally.block_bytes))
    for size, times in cuts(count, room):
        tally.add_count_up(size, times)
        nest = Nest((dst.start, 0), [Axis(size, (stride, 1))])
        count_map(tally, copying(width, 4, converts), nest, scratch - 4 * room, times)
