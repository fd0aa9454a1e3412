"""A fused region on a core: its registers, and the loads, steps and stores of each tile."""

from collections.abc import Callable, Mapping, Sequence

from tilecore.graph.graph import Node
from tilecore.graph.lowering import on_chip
from tilecore.kernel.core import Core
from tilecore.kernel.counting import load_input
from tilecore.kernel.grid import Tile, stored_sizes
from tilecore.kernel.region import FusedRegion
from tilecore.kernel.runner import Load, Runner, Store
from tilecore.kernel.staging import Staging
from tilecore.kernel.view import View
from tilecore.values.arith import align_up, broadcast_strides, ceil_div, offset_of, product

# By position among the graph's inputs, or among its outputs.
Strides = Sequence[Sequence[int]] | Mapping[int, Sequence[int]]
Offsets = Sequence[int] | Mapping[int, int]


class FusedTiles:
    """Runs a region on one tile after another. Make it outside any loop: it loads the scalars.

    Element `i` of the grid is at `offset + i . strides` in each tensor. A stride of 0 broadcasts.
    Regions that are given the same dict of `registers` load each scalar once. With `staging`,
    the strides may be any.
    """

    def __init__(
        self,
        core: Core,
        region: FusedRegion,
        buffers: Sequence[View],
        input_strides: Strides = (),
        output_strides: Strides = (),
        *,
        input_offsets: Offsets | None = None,
        output_offsets: Offsets | None = None,
        unit: int = 0,
        registers: dict[Node, View] | None = None,
        staging: Staging | None = None,
    ) -> None:
        self._core, self._region, self._dma = core, region, staging or core
        self._runner = None if region.program is None else Runner(core, region.program, buffers)
        self._sources = {
            leaf: (leaf.tensor, _offset(input_offsets, at), input_strides[at])
            for at, leaf in enumerate(region.inputs)
            if input_strides and at in region.loads
        }
        self._targets = [
            (region.output_names[at], _offset(output_offsets, at), output_strides[at])
            for at in region.stores
            if output_strides
        ]
        self._registers = {} if registers is None else registers
        for at in region.scalars:
            leaf = region.inputs[at]
            if leaf not in self._registers:
                dtype = on_chip(leaf.dtype, region.compute)
                self._registers[leaf] = core.alloc(leaf.name, "reg", (), dtype, 1, unit)
                load_input(core, self._registers[leaf], leaf.tensor, _offset(input_offsets, at), ())

    def run(
        self,
        tile: Tile,
        held: Mapping[Node, View] | None = None,
        *,
        room: tuple[int, ...] | None = None,
        pitches: Sequence[int] | None = None,
        make: Callable[[Node, View], None] | None = None,
        into: View | None = None,
    ) -> list[View]:
        """Load, compute and store one tile.

        Returns the views of the region's `results`.

        In UB the tile is dense, or the corner of a padded shape `room`, or lies at `pitches` in a
        flat `room`. Steps run over all of the room, whose padding is undefined. Views that are
        `held` broadcast to the room. `make(node, view)` fills the room with a `made` value. The
        one result goes `into` a view of the kernel's, if that is given; a `direct` region needs it.
        """
        core, (origin, shape) = self._core, tile
        axes = slice(len(origin) - len(shape), len(origin))
        whole = shape if room is None else room
        padded = pitches is not None or whole != shape
        results = []

        def load(leaf: Node, view: View, spare: View | None) -> None:
            if make is not None and leaf not in self._sources:
                core.discard(view)
                make(leaf, view)
                return
            tensor, offset, strides = self._sources[leaf]
            at, steps = offset + offset_of(origin, strides), strides[axes]
            if padded:
                core.discard(view)
                view = _part(view, shape, pitches)
            if leaf.counted:
                load_input(core, view, tensor, at, steps)
            elif spare is None:
                self._dma.load(view, tensor, at, steps)
            else:
                self._expand(view, spare, tensor, at, steps, room is not None)

        def store(port: int, view: View) -> None:
            if port < len(self._targets):
                tensor, offset, strides = self._targets[port]
                part = _part(view, shape, pitches) if padded else view
                self._dma.store(tensor, offset + offset_of(origin, strides), part, strides[axes])
            elif into is None:
                results.append((port, view))
            else:
                core.copy(into, view)

        if self._runner is not None:
            given = {**self._registers, **held} if held else self._registers
            self._runner.run(whole, load, store, given)
        elif into is not None:
            load(self._region.inputs[self._region.loads[0]], into, None)
        else:
            (value,) = (held or {}).values()
            store(0, value)
        if into is not None:
            return [into]
        return [view for _, view in sorted(results)] if results else []

    def compute(self, room: Sequence[int], load: Load, store: Store) -> None:
        """Load, compute and store one tile.

        This is for a kernel that gives no strides and moves the data itself. The steps run on
        `room`, and `load` and `store` are those of `Runner.run`.
        """
        assert self._runner is not None
        self._runner.run(room, load, store, self._registers)

    def _expand(
        self, view: View, spare: View, tensor: str, at: int, steps: Sequence[int], aligned: bool
    ) -> None:
        """Without NDDMA, each element is loaded once, and broadcast in UB."""
        core = self._core
        sizes = stored_sizes(view.shape, steps)
        if product(sizes) == view.size:
            self._dma.load(view, tensor, at, steps)
            return
        if aligned:
            lanes = ceil_div(core.block_bytes, self._region.narrowest)
            # Staging gathers any strides, so its rows are as those of a dense tensor.
            walk = steps if self._dma is core else broadcast_strides(sizes)
            source = spare.strided(sizes, _row_pitches(sizes, walk, lanes))
        else:
            source = spare.carve(sizes)
        self._dma.load(source, tensor, at, steps)
        core.copy(view, source)


def _offset(offsets: Offsets | None, position: int) -> int:
    return 0 if offsets is None else offsets[position]


def _part(view: View, shape: tuple[int, ...], pitches: Sequence[int] | None) -> View:
    """The part of a room that holds data."""
    if pitches is None:
        return view[tuple([slice(size) for size in shape])]
    return view.strided(shape, pitches)


def _row_pitches(shape: Sequence[int], strides: Sequence[int], lanes: int) -> list[int]:
    """A layout in which each contiguous run of the tensor starts on a multiple of `lanes`."""
    pitches, pitch, run = [0] * len(shape), 1, 1
    for axis in reversed(range(len(shape))):
        if shape[axis] != 1:
            if strides[axis] != run:
                pitch = align_up(pitch, lanes)
            pitches[axis], pitch, run = pitch, pitch * shape[axis], strides[axis] * shape[axis]
    return pitches
