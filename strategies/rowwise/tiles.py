"""One core's buffers, and its steps on the tile at any place."""

from collections.abc import Iterable, Sequence
from operator import index as as_int
from typing import NamedTuple

from tilecore.plugin import (
    Core,
    Grid,
    Staging,
    View,
    align_up,
    broadcast_strides,
    itemsize,
    offset_of,
    product,
)
from tilecore.strategies.rowwise.budget import LINES, PACKED, SWAPPED, Choice, buffer_sizes
from tilecore.strategies.rowwise.record import RowwiseFacts, RowwiseTilingData
from tilecore.strategies.rowwise.space import FOLDED, Views, row_shape, space_with
from tilecore.strategies.rowwise.steps import ROWS, TILE, Fold, Map, Step, Store, Sweep, Value


class Window(NamedTuple):
    """All that the views of a tile depend on."""

    sizes: tuple[int, ...]  # short of a full tile's at the end of an axis
    within_kept: tuple[int, ...]  # its start in the inputs that are kept whole
    parts: tuple[tuple[int, ...], ...]  # with views, what each tensor has of it


class Place(NamedTuple):
    start: list[int]
    window: Window


class Tiles:
    """A value lies in its buffer as a full tile would, so a short tile leaves gaps."""

    def __init__(self, core: Core, r: RowwiseTilingData, facts: RowwiseFacts) -> None:
        self._core, self._facts = core, facts
        self._shape, self._tile = list(r.shape[: r.rank]), r.tile[: r.rank]
        self.folded = list(r.folded[: r.rank])
        self.axes = tuple(axis for axis in range(r.rank) if self.folded[axis] == FOLDED)
        shapes = [list(each[: r.rank]) for each in r.tensor_shapes]
        space = space_with(self._shape, self.folded, shapes, facts, 0, Views([], [], 0))
        self._shapes = dict(zip(facts.tensors, shapes)) | {ROWS: space.row_shape, TILE: self._shape}
        strides = [each[: r.rank] for each in r.tensor_strides] or map(broadcast_strides, shapes)
        self._strides = dict(zip(facts.tensors, strides))
        self._offsets = dict(zip(facts.tensors, r.tensor_offsets or [0] * len(shapes)))

        self._rows = Grid(space.row_shape, row_shape(self._tile, self.folded))
        self._chunks = Grid(self._along_rows(self._shape), self._along_rows(self._tile))

        inputs = dict.fromkeys(name for sweep in facts.sweeps for name in sweep.inputs)
        shared = dict(zip(facts.tensors, space.parameters))
        self._kept = [name for name in inputs if r.keep_parameters and shared[name]]
        sliding = [int(name in self._kept and self.moves_with_chunks(name)) for name in inputs]
        self._slides = facts.in_chunks and sum(sliding) > 0
        self.loaded = [name for name in inputs if name not in self._kept]

        choice = Choice(0, 0, r.splits, r.n_buffer_num, bool(r.keep_parameters))
        self.buffers: dict[str, View] = {}
        for name, size in zip(facts.buffers, buffer_sizes(space, facts, self._tile, choice)):
            copies = r.n_buffer_num if name in facts.tensors and name not in self._kept else 1
            self.buffers[name] = core.alloc(name, "ub", (size // copies,), "uint8", copies)
        self._dma = Staging(core, r.staging_bytes) if facts.has_views else core
        self._moved: dict[tuple[str, Window], View] = {}
        self._bound: dict[tuple[Step, Window], tuple[View, list[View | complex]]] = {}
        self.load(self._kept, self._place([0] * r.rank, self._shape))

    def place(self, row_tile: int, chunk: int) -> Place:
        rows, part = self._rows.tile(row_tile), self._chunks.tile(chunk)
        start = [a + b for a, b in zip(rows.origin, part.origin)]
        sizes = [a * b if whole else 0 for a, b, whole in zip(rows.shape, part.shape, self._shape)]
        return self._place(start, sizes)

    def _place(self, start: list[int], sizes: Sequence[int]) -> Place:
        within = [at if group and self._slides else 0 for at, group in zip(start, self.folded)]
        parts = [
            tuple([as_int(max(0, min(n, own - at))) for n, own, at in zip(sizes, shape, start)])
            for shape in map(self._shapes.__getitem__, self._facts.tensors)
            if self._facts.has_views
        ]
        return Place(start, Window(tuple(sizes), tuple(map(as_int, within)), tuple(parts)))

    def moves_with_chunks(self, name: str) -> bool:
        """Whether each chunk of a row needs another part of this input."""
        pairs = zip(self._shapes[name], self._chunks.counts)
        return product([count if size != 1 else 1 for size, count in pairs]) > 1

    def length(self, fold: Fold) -> int:
        """The terms of a fold, which with views may be fewer than a row has room for."""
        shapes = [self._shapes[name] for name in fold.operand.terms]
        return product(self._along_rows(_broadcast(shapes)))

    def load(self, names: Iterable[str], place: Place) -> None:
        for name in names:
            self._dma.load(self._data(name, place.window), *self._access(name, place))

    def run(self, step: Map | Store, sweep: Sweep, place: Place) -> None:
        if isinstance(step, Store):
            self._store(step.tensor, place)
            return
        result, args = self._views(step, sweep, place.window)
        if step.op is not None:
            self._core.map(step.op, result, *args)
        elif isinstance(args[0], View):
            self._core.copy(result, args[0])

    def fold_views(self, fold: Fold, sweep: Sweep, place: Place) -> tuple[View, View]:
        """A fold's result, and its terms."""
        result, (terms,) = self._views(fold, sweep, place.window)
        assert isinstance(terms, View)
        return result, terms

    def row_pitches(self, dtype: str) -> list[int]:
        """Those of a per-row value."""
        return self._pitches(self._shapes[ROWS], self._tile, itemsize(dtype), LINES)

    def _along_rows(self, shape: Sequence[int]) -> list[int]:
        return [size if group == FOLDED else 1 for size, group in zip(shape, self.folded)]

    def _access(self, name: str, place: Place) -> tuple[str, int, Sequence[int]]:
        strides = self._strides[name]
        offset = self._offsets[name] + offset_of(place.start, strides)
        return name.partition("#")[0], offset, strides

    def _store(self, name: str, place: Place) -> None:
        """Of the tiles that hold the same elements of an output, the first stores them."""
        if not any(at for at, size in zip(place.start, self._shapes[name]) if size == 1):
            tensor, offset, strides = self._access(name, place)
            self._dma.store(tensor, offset, self._data(name, place.window), strides)

    def _data(self, name: str, window: Window) -> View:
        """What a tile holds of a tensor, in the tensor's buffer."""
        if (name, window) not in self._moved:
            shape = self._shapes[name]
            sizes = [n if own != 1 else 1 for n, own in zip(self._part(name, window), shape)]
            dtype = self._facts.tensors[name]
            self._moved[name, window] = self._view(name, dtype, shape, sizes, window)
        return self._moved[name, window]

    def _part(self, name: str, window: Window) -> tuple[int, ...]:
        if not self._facts.has_views:
            return window.sizes
        return window.parts[list(self._facts.tensors).index(name)]

    def _views(
        self, step: Map | Fold, sweep: Sweep, window: Window
    ) -> tuple[View, list[View | complex]]:
        if (step, window) not in self._bound:
            result = self._value(step.result, sweep, window)
            args: list[View | complex]
            if isinstance(step, Fold):
                args = [self._value(step.operand, sweep, window, is_folded=True)]
            else:
                args = [
                    _within(self._value(arg, sweep, window), result)
                    if isinstance(arg, Value)
                    else arg
                    for arg in step.args
                ]
            self._bound[step, window] = result, args
        return self._bound[step, window]

    def _value(self, value: Value, sweep: Sweep, window: Window, is_folded: bool = False) -> View:
        """A fold's terms repeat along the axes that they lack, to the shape of the tile."""
        home = sweep.homes[value]
        is_tensor = home in self._facts.tensors
        shape = _broadcast([self._shapes[name] for name in ([home] if is_tensor else value.like)])
        sizes = [n if is_folded or own != 1 else 1 for n, own in zip(window.sizes, shape)]
        # With views, a value ends along the row where the tensors that it is made of do.
        terms = ([home] if is_tensor else value.terms) if self._facts.has_views else ()
        for axis in self.axes if terms else ():
            if is_folded:
                sizes[axis] = self._part(terms[0], window)[axis]
            for name in terms:
                if self._shapes[name][axis] != 1:
                    sizes[axis] = self._part(name, window)[axis]
        return self._view(home, value.dtype, shape, sizes, window)

    def _view(
        self, home: str, dtype: str, shape: Sequence[int], sizes: Sequence[int], window: Window
    ) -> View:
        """`sizes` elements of a value that varies along the axes of `shape`."""
        memory, width, is_kept = self.buffers[home], itemsize(dtype), home in self._kept
        order = LINES if is_kept else self._facts.buffers[home]
        pitches = self._pitches(shape, self._shape if is_kept else self._tile, width, order)
        offset = offset_of(window.within_kept, pitches) if is_kept else 0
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


def _broadcast(shapes: Sequence[Sequence[int]]) -> list[int]:
    """Along each axis, the first size that is not 1."""
    found = list(shapes[0])
    for shape in shapes[1:]:
        found = [size if size != 1 else other for size, other in zip(found, shape)]
    return found


def _within(source: View, result: View) -> View:
    """An output is constant along the axes that it lacks, so one position of them will do."""
    sizes = zip(source.shape, result.shape)
    return source[tuple([slice(min(own, wanted)) for own, wanted in sizes])]
