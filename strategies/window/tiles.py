"""What the kernels of pooling, filtering and convolution do alike."""

from collections.abc import Iterator, Sequence
from operator import index as as_int
from typing import NoReturn

import attrs
import numpy as np

from tilecore.plugin import (
    Core,
    Node,
    Runner,
    View,
    align_up,
    broadcast_strides,
    ceil_div,
    dense_strides,
    offset_of,
)
from tilecore.strategies.window.fusion import Fusion
from tilecore.strategies.window.geometry import (
    FILTERS,
    GROUPS,
    Geometry,
    Sizes,
    Slide,
    WindowTilingData,
    pitches_of,
    room_for,
    sizes_from,
    span,
)


@attrs.frozen(eq=False)
class Tile:
    """A box of the output's five axes."""

    corner: Sequence[int]
    shape: Sequence[int]


@attrs.frozen(eq=False)
class Patch:
    """The input under a tile, along one axis: of its `length`, the tensor has `inside`."""

    length: int
    inside: slice
    first: int  # the tensor's index of the first of those

    @property
    def count(self) -> int:
        return int(self.inside.stop - self.inside.start)


def sizes_in(r: WindowTilingData, geometry: Geometry) -> Sizes:
    filters = r.output_shape[FILTERS] if geometry.groups else 1
    return sizes_from(r.input_shape, filters, r.kernel_shape, geometry)


def grid_of(r: WindowTilingData) -> list[int]:
    return list(map(ceil_div, r.output_shape, r.tile_shape))


def tile_at(place: Sequence[int], r: WindowTilingData) -> Tile:
    """The tile at this place in the grid. Those at the far ends are short."""
    corner = [index * size for index, size in zip(place, r.tile_shape)]
    return Tile(corner, list(map(piece, corner, r.tile_shape, r.output_shape)))


def piece(start: int, most: int, total: int) -> int:
    """The length of the piece of `total` that begins at `start`."""
    return as_int(min(most, total - start))


def patch_under(slide: Slide, output: int, outputs: int, tap: int, taps: int) -> Patch:
    """The input that `taps` from `tap` on read, for `outputs` from `output` on."""
    start = output * slide.stride + tap * slide.dilation - slide.before
    length = span(slide, outputs, taps)
    low, high = (as_int(max(0, min(length, edge - start))) for edge in (0, slide.size))
    return Patch(length, slice(low, high), start + low)


def fill_pads(core: Core, view: View, down: Patch, across: Patch, value: complex) -> None:
    """Set the cells of the last two axes that the tensor does not have."""
    rows, columns = down.inside, across.inside
    for strip in (
        view[..., : rows.start, :],
        view[..., rows.stop :, :],
        view[..., rows, : columns.start],
        view[..., rows, columns.stop :],
    ):
        if strip.size:
            core.fill(strip, value)


def loaded(
    core: Core,
    buffer: View,
    tensor: Node,
    at: int,
    shape: Sequence[int],
    strides: Sequence[int],
    lanes: int,
) -> View:
    """A box of a tensor, brought to the start of a flat buffer in the longest rows there are."""
    view = buffer.strided(shape, pitches_of(shape, strides, lanes))
    core.load(view, tensor.name, at, strides)
    return view


def all_held(leaf: Node, view: View, spare: View | None) -> NoReturn:
    """The `load` of a program that holds every leaf."""
    raise AssertionError(f"{leaf} should be held")


def described(r: WindowTilingData) -> Iterator[str]:
    yield (
        f"the output {list(r.output_shape)} (batch, groups, filters, height, width) "
        f"is cut into {r.total_tiles} tiles of {list(r.tile_shape)}"
    )
    yield f"each core takes at most {ceil_div(r.total_tiles, max(1, r.block_num))} tiles"


class Finisher:
    """One vector core's results, and their way through the bias and the epilogue to the outputs."""

    def __init__(
        self,
        core: Core,
        r: WindowTilingData,
        fusion: Fusion,
        largest: Sequence[int],
        unit: int = 0,
    ) -> None:
        self._core, self._fusion, self._filters = core, fusion, r.output_shape[FILTERS]
        self._strides = dense_strides(r.output_shape)
        room, copies = room_for(largest, self._strides, fusion.lanes), r.n_buffer_num
        self._results = core.alloc("results", "ub", (room,), fusion.accumulator, 1, unit)
        buffers = [
            core.alloc(
                f"buffer{index}",
                "ub",
                (room, buffer.element_bytes),
                "uint8",
                copies if buffer.transferred else 1,
                unit,
            )
            for index, buffer in enumerate(fusion.program.buffers)
        ]
        self._runner = Runner(core, fusion.program, buffers)
        if fusion.bias is not None:
            size = largest[GROUPS] * align_up(largest[FILTERS], fusion.lanes)
            self._bias = core.alloc("bias", "ub", (size,), fusion.bias.dtype, copies, unit)
            self._wide_bias = core.alloc("wide bias", "ub", (size,), fusion.accumulator, 1, unit)
        self._operand_strides = {
            leaf: [batch, channel * self._filters, channel, *image]
            for leaf, (batch, channel, *image) in zip(
                fusion.tensors, map(broadcast_strides, r.operand_shapes)
            )
        }
        self._scalars = {}
        for leaf, dtype in fusion.scalars:
            self._scalars[leaf] = core.alloc(leaf.name, "reg", (), dtype, 1, unit)
            core.load(self._scalars[leaf], leaf.name, 0)

    def pitches(self, tile: Tile) -> list[int]:
        return pitches_of(tile.shape, self._strides, self._fusion.lanes)

    def results(self, tile: Tile) -> View:
        """Where the windows' results for this tile must be put."""
        return self._results.strided(tile.shape, self.pitches(tile))

    def finish(self, tile: Tile) -> None:
        core, fusion, pitches = self._core, self._fusion, self.pitches(tile)
        if fusion.bias is not None:
            self._add_bias(fusion.bias, tile)

        def load(leaf: Node, view: View, spare: View | None) -> None:
            assert spare is not None
            strides, target = self._operand_strides[leaf], view.strided(tile.shape, pitches)
            at = offset_of(tile.corner, strides)
            shape = [size if stride else 1 for size, stride in zip(tile.shape, strides)]
            if shape == tile.shape and pitches_of(shape, strides, fusion.lanes) == pitches:
                core.load(target, leaf.name, at, strides)
            else:
                core.copy(target, loaded(core, spare, leaf, at, shape, strides, fusion.lanes))

        def store(port: int, view: View) -> None:
            at = offset_of(tile.corner, self._strides)
            core.store(fusion.outputs[port], at, view.strided(tile.shape, pitches), self._strides)

        # The program runs over the gaps between rows too, so each step is one instruction.
        size = room_for(tile.shape, self._strides, fusion.lanes)
        held = {fusion.window: self._results[:size], **self._scalars}
        self._runner.run((size,), load, store, held)

    def _add_bias(self, bias: Node, tile: Tile) -> None:
        core, shape, strides = self._core, tile.shape[1:3], (self._filters, 1)
        at = offset_of(tile.corner[1:3], strides)
        values = loaded(core, self._bias, bias, at, shape, strides, self._fusion.lanes)
        wide, results = self._wide_bias.carve(shape), self.results(tile)
        core.copy(wide, values)
        core.map(np.add, results, results, wide[:, :, None, None])
