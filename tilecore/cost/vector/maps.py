"""The calls of an elementwise step, as `tiles::Map` makes them (map.h, source.h and issue.h)."""

from collections.abc import Sequence
from typing import NamedTuple

from tilecore.cost.vector.nest import Nest, Offsets, cuts, moved
from tilecore.cost.vector.tally import Form, Tally
from tilecore.kernel.instructions.cycles import Cycles
from tilecore.kernel.instructions.recipes import SLOT_BYTES
from tilecore.values.arith import align_down, align_up, ceil_div

MOST_REPEATS = 255  # and the most blocks between two repeats
SLOT_LANES = SLOT_BYTES // 4
_LONG_ROW = 512
_ANY = 2**31
_SAMPLES = 16  # of the rows' starts, which repeat within a block
_INDEX_OF_ROW = ("Muls",)  # after CountUp
_INDEX_OF_ROWS = (*_INDEX_OF_ROW, "Maxs", "Cast", "Axpy", "Mins", "Muls", "Axpy", "Cast")


class Source(NamedTuple):
    width: int  # of its elements; 0 for a scalar that the instruction takes only as a tensor
    worked: int  # of the elements that the calls take
    converts: bool = False


class Operation(NamedTuple):
    """What a step does to each piece. Widths are in bytes."""

    calls: tuple[tuple[str | Cycles, int], ...]  # each with the width of its lanes
    sources: tuple[Source, ...]
    target: int
    result: int  # before the cast to the target, if it `converts`
    converts: bool = False
    is_routine: bool = False  # its calls take only dense operands
    chains: bool = False  # a repeat may read what the one before it wrote
    temporaries: int = 0
    library_bytes: int = 0
    compares: bool = False
    is_apart: bool = False  # its result shares a buffer with a source, and must not


def copying(target: int, source: int, converts: bool) -> Operation:
    """Bytes go by way of float16."""
    worked = max(source, 2)
    call = "Cast" if converts or target == 1 else "Copy"
    sources = (Source(source, worked, source == 1),)
    return Operation(((call, max(target, worked)),), sources, target, target)


class _Rows(NamedTuple):
    """An operand whose rows start on blocks. If it is `spread`, one block stands for a row."""

    pitch: int
    width: int
    spread: bool = False


class _Piece(NamedTuple):
    start: Offsets
    rows: int
    columns: int
    head: int  # the lanes before the first result in its block
    width: int  # of a row in scratch
    times: float

    @property
    def lanes(self) -> int:
        return self.head + (self.rows - 1) * self.width + self.columns


def count_map(tally: Tally, op: Operation, nest: Nest, scratch: int, times: float = 1) -> None:
    """`nest` has the result, and then each source of `op`."""
    if nest.count and times:
        _Mapper(tally, op, nest.merged(), scratch, times).run()


class _Mapper:
    def __init__(self, tally: Tally, op: Operation, nest: Nest, scratch: int, times: float) -> None:
        self._tally, self._op, self._outer, self._times = tally, op, nest, times
        self._lanes, self._grain = tally.block_lanes(op.target), tally.block_lanes(2)
        self._along, self._rows = nest.remove_row(), nest.remove_longest()
        columns, pitch = self._along.size, self._rows.strides[0]
        self._is_flat = pitch == columns <= SLOT_LANES // 2 and pitch % self._lanes != 0
        self._period = 1  # rows that are so far apart start at the same place in a block
        while not self._is_flat and self._period * pitch % self._lanes and self._period < 4096:
            self._period *= 2
        self._down = tuple([by * self._period for by in self._rows.strides])
        self._most = self._rows.size, columns
        self._tables: dict[int, tuple[int, int, int]] = {}  # what each source's offsets serve
        self._is_regular = True
        self._plan(scratch)

    def _plan(self, scratch: int) -> None:
        op, outer, tally = self._op, self._outer, self._tally
        rows, columns = self._most
        is_aligned = outer.is_aligned(0, self._lanes) and self._rows.strides[0] % self._lanes == 0
        has_result = op.converts or (op.is_routine and (op.is_apart or not is_aligned or rows > 1))
        slots, spare, holds = has_result + op.temporaries, False, has_result or op.is_routine
        gathered = []
        for k, source in enumerate(op.sources, 1):
            if not source.width:
                slots += 1
                continue
            lanes = tally.block_lanes(source.width)
            is_regular = is_aligned and outer.is_aligned(k, lanes) and self._is_dense(k, columns)
            has_table = not is_regular or self._rows.strides[k] % lanes != 0
            has_values = has_table or source.converts or op.compares or (op.is_routine and rows > 1)
            slots += has_values + has_table
            spare |= has_table and (source.converts or op.is_routine)
            holds |= has_values and (source.converts or not self._spreads(k, rows))
            gathered += [(k, source.width)] * has_table
        self._is_regular = is_aligned and not gathered
        if not slots:
            return
        room = (scratch - op.library_bytes) // (slots + spare) // 4
        room = max(SLOT_LANES, align_down(room, SLOT_LANES))
        self._cut(room, holds, 0 if is_aligned else tally.block_bytes, gathered)
        used = min(self._most[0], rows) * align_up(self._most[1] + tally.block_bytes, self._grain)
        for source in op.sources:
            if not source.width:
                count = min(room, used) if op.is_routine else 1
                tally.add_dense("Duplicate", source.worked, count, self._times)

    def _cut(self, room: int, holds: bool, head: int, gathered: list[tuple[int, int]]) -> None:
        """Sets the size of a piece, from the lanes in a slot of scratch."""
        block, columns = self._tally.block_bytes, self._along.size
        rows, most = _ANY, max(1, room - head) if holds else columns
        for k, width in gathered:
            if width <= 2:
                reach = max(0, (room if width == 1 else 32768) - block)
                most = min(most, _steps(reach, self._along.strides[k]))
                rows = min(rows, _steps(reach, self._down[k]))
        most = columns if most >= columns else _whole(most, block)
        self._is_flat &= most == columns
        fitting = min(room // self._grain, 8 * MOST_REPEATS)
        if holds and self._is_flat:
            fitting = (room - head) // columns
        elif holds:
            fitting = min(fitting, room // align_up(min(head, self._lanes - 1) + most, self._grain))
        is_by_row = self._op.is_routine and columns >= _LONG_ROW
        is_by_row |= not self._is_flat and self._down[0] % self._lanes != 0
        self._most = 1 if is_by_row else max(1, _whole(min(rows, fitting), self._lanes)), most

    def run(self) -> None:
        phases = min(self._period, self._rows.size)
        total = self._outer.count * phases
        samples = 1 if self._is_regular else min(total, max(phases, _SAMPLES))
        for sample in range(samples):
            index, phase = divmod(sample, phases)
            start = moved(self._outer.at(index), self._rows, phase)
            size = ceil_div(self._rows.size - phase, self._period)
            head = start[0] % self._lanes
            for columns, across in cuts(self._along.size, self._most[1]):
                width = columns if self._is_flat else align_up(head + columns, self._grain)
                for rows, down in cuts(size, self._most[0]):
                    times = self._times * across * down * total / samples
                    self._piece(_Piece(start, rows, columns, head, width, times), total / samples)

    def _piece(self, piece: _Piece, alike: float) -> None:
        op = self._op
        sources = [self._fetch(k, each, piece, alike) for k, each in enumerate(op.sources, 1)]
        target = result = _Rows(self._down[0], op.target)
        has_gaps = piece.rows > 1 and not target.pitch == piece.columns == piece.width
        if op.converts or (op.is_routine and (piece.head or has_gaps or op.is_apart)):
            result = _Rows(piece.width, op.result)
            self._move(piece, target, result, op.converts)
        for call, width in op.calls:
            if op.is_routine:
                self._tally.add_dense(call, width, piece.lanes, piece.times)
            else:
                self._issue(call, width, piece, result, sources, op.chains)

    def _fetch(self, k: int, source: Source, piece: _Piece, alike: float) -> _Rows:
        """Brings a source into the lanes of its results."""
        if not source.width:
            return _Rows(0, source.worked, True)
        lanes, is_routine = self._tally.block_lanes(source.width), self._op.is_routine
        pitch = self._down[k] if piece.rows > 1 else piece.width
        fits = piece.rows == 1 or (pitch == piece.width if self._is_flat else pitch % lanes == 0)
        moves_on = source.converts
        if fits and self._is_dense(k, piece.columns) and (piece.start[k] - piece.head) % lanes == 0:
            rows = _Rows(pitch, source.width)
            moves_on |= is_routine and pitch != piece.width
        elif source.width > 1 and self._spreads(k, piece.rows):
            count = piece.rows if pitch else 1
            if piece.start[k] % lanes == 0 and (count == 1 or pitch == 1):
                self._tally.add("Brcb", 4, piece.times, piece.times * ceil_div(count, 8))
            else:
                blocks = _Piece(piece.start, count, lanes, 0, lanes, piece.times)
                self._gather(k, source.width, blocks, alike)
            rows = _Rows(lanes * (count > 1), source.width, True)
            moves_on |= is_routine
        else:
            if source.width == 1:  # all that the piece spans becomes float16 first
                span = (piece.rows - 1) * abs(pitch) + piece.columns * abs(self._along.strides[k])
                self._tally.add_dense("Cast", 2, span + 1, piece.times)
                moves_on = False
            is_one_row = not (pitch or is_routine or self._is_flat)
            self._gather(k, source.width, piece._replace(rows=1) if is_one_row else piece, alike)
            rows = _Rows(0 if is_one_row else piece.width, max(2, source.width))
        if not moves_on:
            return rows
        staged = _Rows(piece.width, source.worked)
        self._move(piece, staged, rows, source.converts)
        return staged

    def _gather(self, k: int, width: int, piece: _Piece, alike: float) -> None:
        """The offsets are made again for a piece of another shape. `alike` runs share the first."""
        known, fills = self._tables.get(k), 0.0
        if self._most[0] < self._rows.size and self._most[0] * self._down[0] % self._lanes:
            fills = piece.times
        elif not known:
            fills = self._times
        elif piece.rows > known[0] or (piece.columns, piece.head) != known[1:]:
            fills = self._times * alike
        if fills:
            self._tables[k] = piece.rows, piece.columns, piece.head
            self._tally.add_count_up(piece.lanes, fills)
            for call in _INDEX_OF_ROWS if piece.rows > 1 else _INDEX_OF_ROW:
                self._tally.add_dense(call, 4, piece.lanes, fills)
        self._tally.add_dense("Gather", max(2, width), piece.lanes, piece.times)

    def _move(self, piece: _Piece, target: _Rows, source: _Rows, converts: bool) -> None:
        width = max(target.width, source.width)
        self._issue("Cast" if converts else "Copy", width, piece, target, [source], False)

    def _issue(
        self,
        call: str | Cycles,
        width: int,
        piece: _Piece,
        result: _Rows,
        sources: Sequence[_Rows],
        chains: bool,
    ) -> None:
        """One instruction, with its repeats down the rows or along each, whichever are fewer."""
        tally, rows, columns, head = self._tally, piece.rows, piece.columns, piece.head
        if self._is_flat:
            rows, columns = 1, rows * columns
        is_dense, can_go_down = not head, chains or result.pitch != 0
        for each in (result, *sources):
            is_dense &= each.pitch == (0 if each.spread else columns)
            can_go_down &= 0 <= each.pitch * each.width <= MOST_REPEATS * tally.block_bytes
        if is_dense:
            rows, columns = 1, rows * columns
        lanes = tally.repeat_lanes(width)
        strips = ceil_div(head + columns, lanes)
        calls = strips * ceil_div(rows, MOST_REPEATS)
        form: Form = "plain"
        if can_go_down and calls < rows:
            if not result.pitch:
                form = "chained"
            elif any(each.spread == bool(each.pitch) for each in sources):
                form = "broadcast"
        elif call != "Copy" and not head and not any(each.spread for each in sources):
            calls = rows
        else:
            whole, rest = divmod(max(0, head + columns - lanes * bool(head)), lanes)
            calls = rows * (bool(head) + ceil_div(whole, MOST_REPEATS) + bool(rest))
        tally.add(call, width, piece.times * calls, piece.times * strips * rows, form)

    def _is_dense(self, k: int, columns: int) -> bool:
        return columns == 1 or self._along.strides[k] == 1

    def _spreads(self, k: int, rows: int) -> bool:
        """Whether a source has one value for each row."""
        is_one_row = rows == 1 or not self._down[k]
        return not self._along.strides[k] and (is_one_row or not self._is_flat)


def _steps(reach: int, stride: int) -> int:
    return 1 + reach // abs(stride) if stride else _ANY


def _whole(size: int, unit: int) -> int:
    return align_down(size, unit) if size > unit else size
