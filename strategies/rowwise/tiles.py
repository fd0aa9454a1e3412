"""One core's buffers, and its steps on the tile at any place."""

from collections.abc import Iterable, Sequence
from operator import index as as_int

import attrs

from tilecore.plugin import (
    Core,
    View,
    align_up,
    broadcast_strides,
    ceil_div,
    itemsize,
    offset_of,
    unravel,
)
from tilecore.strategies.rowwise.record import RowwiseFacts, RowwiseTilingData
from tilecore.strategies.rowwise.space import (
    FOLDED,
    KEPT,
    buffer_bytes,
    is_parameter,
    row_shape,
)
from tilecore.strategies.rowwise.steps import ROWS, TILE, Map, Store, Sweep, Value


@attrs.frozen
class Place:
    """Where a tile starts, and its shape: short of a full one at the end of an axis."""

    start: list[int]
    sizes: tuple[int, ...]


class Tiles:
    """A value lies in its buffer as a full tile would, with each line starting on a block."""

    def __init__(self, core: Core, r: RowwiseTilingData, facts: RowwiseFacts) -> None:
        self._core, self._dtypes, self._block_bytes = core, facts.tensors, facts.block_bytes
        self.shape, self.tile, self.folded = r.shape[: r.rank], r.tile[: r.rank], r.folded[: r.rank]
        self.axes = tuple(axis for axis in range(r.rank) if self.folded[axis] == FOLDED)
        self._grid = [max(1, ceil_div(size, step)) for size, step in zip(self.shape, self.tile)]
        self._shapes = {name: s[: r.rank] for name, s in zip(facts.tensors, r.tensor_shapes)}
        self._strides = {name: broadcast_strides(shape) for name, shape in self._shapes.items()}
        self._shapes |= {ROWS: row_shape(self.shape, self.folded), TILE: self.shape}
        self.inputs = list(dict.fromkeys(name for sweep in facts.sweeps for name in sweep.inputs))
        self.kept = [
            name
            for name in self.inputs
            if r.keep_parameters and is_parameter(self._shapes[name], self.folded)
        ]
        self._buffers: dict[str, View] = {}
        self._views: dict[tuple[object, ...], View] = {}
        for name, width in zip(facts.tensors, facts.tensor_bytes):
            if width:
                self._alloc(name, name, width, 1 if name in self.kept else r.n_buffer_num)
        for index, width in enumerate(facts.temp_bytes):
            self._alloc(f"temp{index}", TILE, width)
        for name, width in zip(facts.statistics, facts.statistic_bytes):
            self._alloc(name, ROWS, width)

    def place(self, row_tile: int, chunk: int) -> Place:
        start, sizes = [0] * len(self.tile), list(self.tile)
        for group, number in ((KEPT, row_tile), (FOLDED, chunk)):
            axes = [axis for axis, flag in enumerate(self.folded) if flag == group]
            cut = [axis for axis in axes if self._grid[axis] > 1]
            for axis, position in zip(cut, unravel(number, [self._grid[axis] for axis in cut])):
                start[axis] = position * self.tile[axis]
        for axis, size in enumerate(self.shape):
            if size % sizes[axis] or not size:
                sizes[axis] = as_int(min(sizes[axis], size - start[axis]))
        return Place(start, tuple(sizes))

    def moves_with_chunks(self, name: str) -> bool:
        """Whether each chunk of a row needs another part of this input."""
        shape = self._shapes[name]
        return any(shape[axis] != 1 and self._grid[axis] > 1 for axis in self.axes)

    def load_kept(self) -> None:
        for name in self.kept:
            view = self._carve(name, self._dtypes[name], self._shapes[name], self.shape)
            self._core.load(view, name, 0, self._strides[name])

    def load(self, names: Iterable[str], place: Place) -> None:
        for name in names:
            view = self._view(name, self._dtypes[name], (name,), place)
            strides = self._strides[name]
            self._core.load(view, name, offset_of(place.start, strides), strides)

    def view(self, value: Value, sweep: Sweep, place: Place, spread: bool = False) -> View:
        """A value's part of a tile. If `spread`, it repeats to the shape of the whole tile."""
        home = sweep.homes[value]
        like = (home,) if home in self._strides else value.like
        return self._view(home, value.dtype, like, place, spread)

    def run(self, step: Map | Store, sweep: Sweep, place: Place) -> None:
        if isinstance(step, Store):
            self._store(step.tensor, self.view(step.value, sweep, place), place)
            return
        result = self.view(step.result, sweep, place)
        args = [self.view(a, sweep, place) if type(a) is Value else a for a in step.args]
        if sweep.homes[step.result] in self._strides:
            args = [_within(arg, result) if type(arg) is View else arg for arg in args]
        if step.op is None:
            self._core.copy(result, *args)  # type: ignore[arg-type]
        else:
            self._core.map(step.op, result, *args)  # type: ignore[arg-type]

    def row_bytes(self, width: int) -> int:
        """The size of a buffer for one per-row value."""
        return buffer_bytes(self._shapes[ROWS], self.tile, [width], self._block_bytes)

    def row_pitches(self, width: int) -> list[int]:
        return self._pitches(self._shapes[ROWS], self.tile, width)

    def _store(self, name: str, view: View, place: Place) -> None:
        """Of the tiles that hold the same elements of an output, the first stores them."""
        shape, strides = self._shapes[name], self._strides[name]
        if not any(place.start[axis] for axis, size in enumerate(shape) if size == 1):
            self._core.store(name, offset_of(place.start, strides), view, strides)

    def _alloc(self, name: str, like: str, width: int, copies: int = 1) -> None:
        extents = self.shape if name in self.kept else self.tile
        size = buffer_bytes(self._shapes[like], extents, [width], self._block_bytes)
        self._buffers[name] = self._core.alloc(name, "ub", (size,), "uint8", copies)

    def _view(
        self, home: str, dtype: str, like: Iterable[str], place: Place, spread: bool = False
    ) -> View:
        start = None
        if home in self.kept:
            start = tuple(
                as_int(at) if n != 1 else 0 for at, n in zip(place.start, self._shapes[home])
            )
        key = (home, dtype, like, place.sizes, start, spread)
        if key not in self._views:
            shapes = [self._shapes[name] for name in like]
            shape = [
                whole if any(each[axis] != 1 for each in shapes) else 1
                for axis, whole in enumerate(self.shape)
            ]
            self._views[key] = self._carve(home, dtype, shape, place.sizes, start, spread)
        return self._views[key]

    def _carve(
        self,
        home: str,
        dtype: str,
        shape: Sequence[int],
        sizes: Sequence[int],
        start: Sequence[int] | None = None,
        spread: bool = False,
    ) -> View:
        buffer, width = self._buffers[home], itemsize(dtype)
        pitches = self._pitches(shape, self.shape if home in self.kept else self.tile, width)
        own = sizes if spread else [1 if whole == 1 else n for whole, n in zip(shape, sizes)]
        flat = buffer.carve([buffer.size // width], dtype)
        return flat.strided(own, pitches, offset_of(start or (), pitches))

    def _pitches(self, shape: Sequence[int], extents: Sequence[int], width: int) -> list[int]:
        pitches, pitch = [0] * len(shape), 1
        for axis in reversed(range(len(shape))):
            if shape[axis] != 1:
                pitches[axis] = pitch
                pitch = align_up(pitch * extents[axis] * width, self._block_bytes) // width
        return pitches


def _within(source: View, result: View) -> View:
    """An output is constant along the axes that it lacks, so one position of them will do."""
    if all(own == 1 or own == size for own, size in zip(source.shape, result.shape)):
        return source
    return source[tuple(slice(min(*sizes)) for sizes in zip(source.shape, result.shape))]
