"""One core's buffers, and its steps on the tile at any place."""

from collections.abc import Iterable, Sequence
from operator import index as as_int
from typing import Any, NamedTuple

from tilecore.plugin import Core, View, align_up, broadcast_strides, itemsize, offset_of, unravel
from tilecore.strategies.rowwise.budget import LINES, PACKED, SWAPPED, buffer_bytes
from tilecore.strategies.rowwise.record import RowwiseFacts, RowwiseTilingData
from tilecore.strategies.rowwise.space import FOLDED, is_parameter, row_shape
from tilecore.strategies.rowwise.steps import ROWS, TILE, Fold, Map, Step, Store, Sweep, Value


class Window(NamedTuple):
    """All that the views of a tile depend on."""

    sizes: tuple[int, ...]  # short of a full tile's at the end of an axis
    within_kept: tuple[int, ...]  # its start in the inputs that are kept whole


class Place(NamedTuple):
    start: list[int]
    window: Window


class _Buffer(NamedTuple):
    memory: View
    extents: Sequence[int]  # of a tile, or of everything for an input that is kept whole
    order: int


class Tiles:
    """A value lies in its buffer as a full tile would, so a short tile leaves gaps."""

    def __init__(self, core: Core, r: RowwiseTilingData, facts: RowwiseFacts) -> None:
        self._core, self._facts = core, facts
        self._shape, self._tile = r.shape[: r.rank], r.tile[: r.rank]
        self.folded = r.folded[: r.rank]
        self.axes = tuple(axis for axis in range(r.rank) if self.folded[axis] == FOLDED)
        self._shapes = {name: s[: r.rank] for name, s in zip(facts.tensors, r.tensor_shapes)}
        self._strides = {name: broadcast_strides(shape) for name, shape in self._shapes.items()}
        self._shapes |= {ROWS: row_shape(self._shape, self.folded), TILE: self._shape}

        self._grids: tuple[dict[int, int], dict[int, int]] = ({}, {})  # tiles, by group and axis
        for axis, (size, extent) in enumerate(zip(self._shape, self._tile)):
            if extent < size:
                self._grids[self.folded[axis]][axis] = -(-size // extent)
        self._ragged = [a for a, n in enumerate(self._shape) if n % self._tile[a] or not n]

        inputs = dict.fromkeys(name for sweep in facts.sweeps for name in sweep.inputs)
        shared = [name for name in inputs if is_parameter(self._shapes[name], self.folded)]
        self._kept = shared if r.keep_parameters else []
        self._slides = any(map(self.moves_with_chunks, self._kept))
        self.loaded = [name for name in inputs if name not in self._kept]

        self._buffers: dict[str, _Buffer] = {}
        self._bound: dict[tuple[object, Window], Any] = {}
        self._allocate(r.n_buffer_num)
        for name in self._kept:
            whole = Window(tuple(self._shape), ())
            core.load(self._view(name, facts.tensors[name], [name], whole), name, 0)

    def place(self, row_tile: int, chunk: int) -> Place:
        start, sizes = [0] * len(self._tile), list(self._tile)
        for grid, number in zip(self._grids, (row_tile, chunk)):
            for axis, position in zip(grid, unravel(number, [*grid.values()]) if grid else ()):
                start[axis] = position * self._tile[axis]
        for axis in self._ragged:
            sizes[axis] = as_int(min(sizes[axis], self._shape[axis] - start[axis]))
        within = [at if group else 0 for at, group in zip(start, self.folded) if self._slides]
        return Place(start, Window(tuple(sizes), tuple(map(as_int, within))))

    def moves_with_chunks(self, name: str) -> bool:
        """Whether each chunk of a row needs another part of this input."""
        return any(self._shapes[name][axis] != 1 for axis in self._grids[FOLDED])

    def load(self, names: Iterable[str], place: Place) -> None:
        for name in names:
            key, strides = (name, place.window), self._strides[name]
            if key not in self._bound:
                self._bound[key] = self._view(name, self._facts.tensors[name], [name], place.window)
            self._core.load(self._bound[key], name, offset_of(place.start, strides), strides)

    def views(self, step: Step, sweep: Sweep, place: Place) -> list[Any]:
        """A step's result, if it has one, and its operands."""
        key = (step, place.window)
        if key not in self._bound:
            self._bound[key] = self._bind(step, sweep, place.window)
        found: list[Any] = self._bound[key]
        return found

    def run(self, step: Map | Store, sweep: Sweep, place: Place) -> None:
        views = self.views(step, sweep, place)
        if isinstance(step, Store):
            self._store(step.tensor, views[0], place.start)
        elif step.op is None:
            self._core.copy(*views)
        else:
            self._core.map(step.op, *views)

    def row_layout(self, dtype: str) -> list[int]:
        """The elements in a buffer for one per-row value, then its pitch along each axis."""
        width, shape = itemsize(dtype), self._shapes[ROWS]
        size = buffer_bytes(shape, self._tile, [width], self._facts.block_bytes, LINES)
        return [size // width, *self._pitches(shape, self._tile, width, LINES)]

    def _store(self, name: str, view: View, start: list[int]) -> None:
        """Of the tiles that hold the same elements of an output, the first stores them."""
        strides = self._strides[name]
        if not any(at for at, size in zip(start, self._shapes[name]) if size == 1):
            self._core.store(name, offset_of(start, strides), view, strides)

    def _allocate(self, copies: int) -> None:
        facts = self._facts

        def add(name: str, like: str, width: int, order: int = LINES, count: int = 1) -> None:
            extents = self._shape if name in self._kept else self._tile
            size = buffer_bytes(self._shapes[like], extents, [width], facts.block_bytes, order)
            memory = self._core.alloc(name, "ub", (size,), "uint8", count)
            self._buffers[name] = _Buffer(memory, extents, order)

        for name, width in zip(facts.tensors, facts.tensor_bytes):
            if name in self._kept:
                add(name, name, width)
            elif width:
                add(name, name, width, facts.tensor_order, copies)
        for index, width in enumerate(facts.temp_bytes):
            add(f"temp {index}", TILE, width, facts.temp_order)
        for name, width in zip(facts.statistics, facts.statistic_bytes):
            add(name, ROWS, width)

    def _bind(self, step: Step, sweep: Sweep, window: Window) -> list[Any]:
        def view(value: Value, spread: bool = False) -> View:
            home = sweep.homes[value]
            like = [home] if home in self._strides else value.like
            return self._view(home, value.dtype, like, window, spread)

        if isinstance(step, Store):
            return [view(step.value)]
        result = view(step.result)
        if isinstance(step, Fold):
            return [result, view(step.operand, spread=True)]
        return [result, *(_within(view(a), result) if type(a) is Value else a for a in step.args)]

    def _view(
        self, home: str, dtype: str, like: Iterable[str], window: Window, spread: bool = False
    ) -> View:
        """If `spread`, the value repeats along the axes that it lacks, to the tile's shape."""
        (memory, extents, order), width = self._buffers[home], itemsize(dtype)
        shapes = [self._shapes[name] for name in like]
        shape = [next((size for size in sizes if size != 1), 1) for sizes in zip(*shapes)]
        sizes = [n if spread or whole != 1 else 1 for n, whole in zip(window.sizes, shape)]
        pitches = self._pitches(shape, extents, width, order)
        offset = offset_of(window.within_kept, pitches) if home in self._kept else 0
        return memory.carve([memory.size // width], dtype).strided(sizes, pitches, offset)

    def _pitches(
        self, shape: Sequence[int], extents: Sequence[int], width: int, order: int
    ) -> list[int]:
        axes = [axis for axis in reversed(range(len(shape))) if shape[axis] != 1]
        order = LINES if 1 in shape[-2:] else order
        if order == SWAPPED:
            axes[:2] = axes[1::-1]
        pitches, pitch = [0] * len(shape), 1
        for axis in axes:
            pitches[axis], pitch = pitch, pitch * extents[axis]
            if order != PACKED or axis != axes[0]:
                pitch = align_up(pitch * width, self._facts.block_bytes) // width
        return pitches


def _within(source: View, result: View) -> View:
    """An output is constant along the axes that it lacks, so one position of them will do."""
    sizes = zip(source.shape, result.shape)
    return source[tuple(slice(1 if wanted == 1 else own) for own, wanted in sizes)]
