"""One core's buffers, and its steps on the tile at any place."""

from collections.abc import Iterable, Sequence
from functools import reduce
from operator import index as as_int
from typing import NamedTuple, cast

from tilecore.plugin import (
    Core,
    Staging,
    View,
    align_up,
    broadcast_strides,
    ceil_div,
    itemsize,
    offset_of,
    product,
    used_axes,
)
from tilecore.strategies.rowwise import layout
from tilecore.strategies.rowwise.budget import CHUNK_SLOTS, LINES, PACKED, SWAPPED
from tilecore.strategies.rowwise.record import RowwiseFacts, RowwiseTilingData
from tilecore.strategies.rowwise.space import FOLDED, row_shape
from tilecore.strategies.rowwise.steps import ROWS, TILE, Fold, Map, Step, Store, Sweep, Value

_PITCHES = {
    LINES: layout.line_pitches,
    PACKED: layout.packed_pitches,
    SWAPPED: layout.swapped_pitches,
}


class Window(NamedTuple):
    """All that the views of a tile depend on."""

    sizes: tuple[int, ...]  # short of a full tile's at the end of an axis
    offset: tuple[int, ...]  # with chunks, its offset in each input that is kept whole
    part: tuple[tuple[int, ...], ...]  # with views, what each tensor has of it


class Place(NamedTuple):
    start: list[int]
    window: Window


class Tensor(NamedTuple):
    """An input or an output, on the axes of the space."""

    name: str
    at: int  # its position among the tensors
    shape: list[int]
    offset: int
    strides: list[int]
    is_kept: bool  # whole in UB, for all tiles
    pitches: list[int]


class Lines(NamedTuple):
    """How values of one shape and width lie in UB."""

    name: str
    pitches: list[int]


class Tiles:
    """A value lies in its buffer as a full tile would, so a short tile leaves gaps."""

    def __init__(self, core: Core, r: RowwiseTilingData, facts: RowwiseFacts) -> None:
        self._core, self._r, self._facts = core, r, facts
        self._shape, self._tile = used_axes(r.shape, r.rank), used_axes(r.tile, r.rank)
        self._folded = used_axes(r.folded, r.rank)
        self._counts = layout.tile_counts(self._shape, self._tile)
        self._row_shape = row_shape(self._shape, self._folded)
        self.axes = tuple(axis for axis, group in enumerate(self._folded) if group == FOLDED)
        self._lines: dict[tuple[frozenset[str], int], Lines] = {}
        self._moved: dict[tuple[str, Window], View] = {}
        self._bound: dict[tuple[Step, Window], tuple[View, list[View | complex]]] = {}

        self._tensors = {name: self._tensor(name, at) for at, name in enumerate(facts.tensors)}
        self.buffers = self._allocate()
        self._dma = Staging(core, r.staging_bytes) if facts.has_views else core
        inputs = dict.fromkeys(name for sweep in facts.sweeps for name in sweep.inputs)
        self.loaded = [name for name in inputs if not self._tensors[name].is_kept]
        kept = [name for name in inputs if self._tensors[name].is_kept]
        start = [0] * len(self._shape)
        self.load(
            kept, Place(start, Window(tuple(self._shape), (), self._parts(start, self._shape)))
        )

    def _tensor(self, name: str, at: int) -> Tensor:
        r, facts = self._r, self._facts
        own = used_axes(r.tensor_shapes[at], r.rank)
        is_kept = False
        if at < facts.inputs and r.keep_parameters:
            is_kept = product(row_shape(own, self._folded)) == 1
        lanes = ceil_div(facts.block_bytes, facts.tensor_bytes[at] or 1)
        return Tensor(
            name,
            at,
            own,
            r.tensor_offsets[at] if facts.has_views else 0,
            used_axes(r.tensor_strides[at], r.rank) if facts.has_views else broadcast_strides(own),
            is_kept,
            _PITCHES[facts.tensor_order](own, self._shape if is_kept else self._tile, lanes),
        )

    def _allocate(self) -> dict[str, View]:
        """The sizes are those that `buffer_sizes` gives the planner."""
        core, r, facts = self._core, self._r, self._facts
        found = {}
        for tensor, width in zip(self._tensors.values(), facts.tensor_bytes):
            if width:
                size = layout.span(self._shape if tensor.is_kept else self._tile, tensor.pitches)
                copies = 1 if tensor.is_kept else r.n_buffer_num
                found[tensor.name] = core.alloc(tensor.name, "ub", (size * width,), "uint8", copies)
        slots = max(CHUNK_SLOTS, r.splits)
        sizes = [self._bytes(TILE, width) for width in facts.temp_bytes]
        sizes += [self._bytes(ROWS, width) for width in facts.statistic_bytes]
        sizes += [self.slot_pitch(width) * width * slots for width in facts.partial_bytes]
        for name, size in zip(list(facts.buffers)[len(found) :], sizes):
            found[name] = core.alloc(name, "ub", (size,), "uint8")
        return found

    def _bytes(self, like: str, width: int) -> int:
        return width * layout.span(self._tile, self._pitches(frozenset([like]), width))

    def slot_pitch(self, width: int) -> int:
        """The elements that a per-row value takes, in whole 32-byte blocks."""
        elements = layout.span(self._tile, self.row_pitches(width))
        return align_up(elements, ceil_div(self._facts.block_bytes, width))

    def row_pitches(self, width: int) -> list[int]:
        """Those of a per-row value."""
        return self._pitches(frozenset([ROWS]), width)

    def rows_in(self, window: Window) -> list[int]:
        """The shape of a per-row value."""
        return layout.along(window.sizes, self._row_shape)

    def place(self, row_tile: int, chunk: int) -> Place:
        start = layout.tile_start(self._counts, self._tile, self._folded, row_tile, chunk)
        sizes = tuple(map(as_int, layout.clipped(self._tile, start, self._shape)))
        skips = [
            as_int(offset_of(start, each.pitches)) if each.is_kept else 0
            for each in self._tensors.values()
            if self._facts.in_chunks
        ]
        return Place(start, Window(sizes, tuple(skips), self._parts(start, sizes)))

    def _parts(self, start: list[int], sizes: Sequence[int]) -> tuple[tuple[int, ...], ...]:
        tensors = self._tensors.values() if self._facts.has_views else ()
        return tuple([tuple(map(as_int, layout.clipped(sizes, start, x.shape))) for x in tensors])

    def moves_with_chunks(self, name: str) -> bool:
        """Whether each chunk of a row needs another part of this input."""
        return self.per_row(layout.along(self._counts, self._tensors[name].shape)) > 1

    def per_row(self, sizes: Sequence[int]) -> int:
        """The elements in one row of a box."""
        return product(layout.within_row(sizes, self._folded))

    def length(self, fold: Fold) -> int:
        """The terms of a fold, which with views may be fewer than a row has room for."""
        if not self._facts.has_views:
            return self._r.row_length
        return self.per_row(self._shape_of(fold.operand.terms))

    def load(self, names: Iterable[str], place: Place) -> None:
        for name in names:
            tensor = self._tensors[name]
            self._dma.load(self._data(tensor, place.window), *_access(tensor, place))

    def run(self, step: Map | Store, sweep: Sweep, place: Place) -> None:
        if isinstance(step, Store):
            tensor = self._tensors[step.tensor]
            if not layout.is_repeat(place.start, tensor.shape):
                name, offset, strides = _access(tensor, place)
                self._dma.store(name, offset, self._data(tensor, place.window), strides)
            return
        view, args = self._views(step, sweep, place.window)
        if step.op is not None and step.op.name == "full_like":
            self._core.fill(view, cast(complex, args[-1]))
        elif step.op is not None:
            self._core.map(step.op, view, *args)
        elif isinstance(args[0], View):
            self._core.copy(view, args[0])

    def fold_views(self, fold: Fold, sweep: Sweep, place: Place) -> tuple[View, View]:
        """A fold's result, and its terms."""
        view, args = self._views(fold, sweep, place.window)
        assert isinstance(args[0], View)
        return view, args[0]

    def _data(self, tensor: Tensor, window: Window) -> View:
        """What a tile holds of a tensor, in the tensor's buffer."""
        if (tensor.name, window) not in self._moved:
            part = window.part[tensor.at] if self._facts.has_views else window.sizes
            view = self._in_buffer(tensor, layout.along(part, tensor.shape), window)
            self._moved[tensor.name, window] = view
        return self._moved[tensor.name, window]

    def _views(
        self, step: Map | Fold, sweep: Sweep, window: Window
    ) -> tuple[View, list[View | complex]]:
        if (step, window) not in self._bound:
            room = self._sizes(step.result, sweep, window)
            args: list[View | complex] = []
            for arg in [step.operand] if isinstance(step, Fold) else step.args:
                if not isinstance(arg, Value):
                    args.append(arg)
                    continue
                sizes = self._sizes(arg, sweep, window, isinstance(step, Fold))
                # An output is constant along the axes that it lacks, so one position will do.
                is_cut = self._facts.has_views or sweep.homes[step.result] in self._tensors
                if is_cut and isinstance(step, Map) and not self._is_alike(arg, step.result, sweep):
                    sizes = layout.common(sizes, room)
                args.append(self._view(arg, sweep, sizes, window))
            self._bound[step, window] = self._view(step.result, sweep, room, window), args
        return self._bound[step, window]

    def _is_alike(self, one: Value, other: Value, sweep: Sweep) -> bool:
        """Whether two values have the same sizes in every tile."""
        is_tensor = sweep.homes[one] in self._tensors or sweep.homes[other] in self._tensors
        return not is_tensor and (one.like, one.terms) == (other.like, other.terms)

    def _sizes(
        self, value: Value, sweep: Sweep, window: Window, is_folded: bool = False
    ) -> Sequence[int]:
        """A fold's terms repeat along the axes that they lack, to the shape of the tile."""
        home = sweep.homes[value]
        like, terms = ([home], [home]) if home in self._tensors else (value.like, value.terms)
        found: Sequence[int] = window.sizes
        if not is_folded and TILE not in like:
            found = layout.along(found, self._shape_of(sorted(like)))
        # With views, a value ends along the row where the tensors that it is made of do.
        for number, name in enumerate(terms if self._facts.has_views else ()):
            tensor = self._tensors[name]
            spans = self._shape if is_folded and number == 0 else tensor.shape
            found = layout.ending(found, window.part[tensor.at], spans, self._folded)
        return found

    def _view(self, value: Value, sweep: Sweep, sizes: Sequence[int], window: Window) -> View:
        home, width = sweep.homes[value], itemsize(value.dtype)
        if home in self._tensors:
            return self._in_buffer(self._tensors[home], sizes, window)
        return self._flat(home, value.dtype).strided(sizes, self._pitches(value.like, width))

    def _in_buffer(self, tensor: Tensor, sizes: Sequence[int], window: Window) -> View:
        skip = window.offset[tensor.at] if window.offset else 0
        flat = self._flat(tensor.name, self._facts.tensors[tensor.name])
        return flat.strided(sizes, tensor.pitches, skip)

    def _flat(self, home: str, dtype: str) -> View:
        return self.buffers[home].carve([self.buffers[home].size // itemsize(dtype)], dtype)

    def _shape_of(self, names: Sequence[str]) -> list[int]:
        """That of a value which varies along the axes that any of these does."""
        if TILE in names:
            return self._shape
        shapes = [self._row_shape if x == ROWS else self._tensors[x].shape for x in names]
        return reduce(layout.broadcast, shapes)

    def _pitches(self, like: frozenset[str], width: int) -> list[int]:
        if (like, width) not in self._lines:
            names, lanes = sorted(like), ceil_div(self._facts.block_bytes, width)
            lay = _PITCHES[LINES if names == [ROWS] else self._facts.temp_order]
            self._lines[like, width] = Lines(
                f"{' '.join(names)} b{8 * width}", lay(self._shape_of(names), self._tile, lanes)
            )
        return self._lines[like, width].pitches


def _access(tensor: Tensor, place: Place) -> tuple[str, int, Sequence[int]]:
    offset = tensor.offset + offset_of(place.start, tensor.strides)
    return tensor.name.partition("#")[0], offset, tensor.strides
