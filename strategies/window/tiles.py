"""What the kernels of pooling, filtering and convolution do alike."""

from collections.abc import Iterator, Sequence
from operator import index as as_int

import attrs
import numpy as np

from tilecore.plugin import (
    Core,
    FusedTiles,
    Node,
    Tile,
    View,
    align_up,
    broadcast_strides,
    ceil_div,
    dense_strides,
    offset_of,
)
from tilecore.strategies.window.facts import Fusion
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
    core.load(view, tensor.tensor, at, strides)
    return view


def operand_strides(
    positions: Sequence[int], shapes: Sequence[Sequence[int]], in_group: int
) -> dict[int, list[int]]:
    """The strides of NCHW tensors on the five axes, where a group has `in_group` channels."""
    strides = [broadcast_strides(shape) for shape in shapes]
    return {at: [by[0], by[1] * in_group, *by[1:]] for at, by in zip(positions, strides)}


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
        buffers = fusion.after.allocate(core, room, copies, unit)
        self._results = buffers[-1].carve((room,), fusion.accumulator)
        if fusion.bias is not None:
            size = largest[GROUPS] * align_up(largest[FILTERS], fusion.lanes)
            self._bias = core.alloc("bias", "ub", (size,), fusion.bias.dtype, copies, unit)
            self._wide_bias = core.alloc("wide bias", "ub", (size,), fusion.accumulator, 1, unit)
        inputs = operand_strides(fusion.after.loads, r.operand_shapes, self._filters)
        outputs = [self._strides] * len(fusion.after.stores)
        self._after = FusedTiles(core, fusion.after, buffers, inputs, outputs, unit=unit)

    def pitches(self, tile: Tile) -> list[int]:
        return pitches_of(tile.shape, self._strides, self._fusion.lanes)

    def results(self, tile: Tile) -> View:
        """Where the windows' results for this tile must be put."""
        return self._results.strided(tile.shape, self.pitches(tile))

    def finish(self, tile: Tile) -> None:
        fusion = self._fusion
        if fusion.bias is not None:
            self._add_bias(fusion.bias, tile)
        # The steps run over the gaps between rows too, so each is one instruction.
        size = room_for(tile.shape, self._strides, fusion.lanes)
        held = {fusion.window: self._results[:size]}
        self._after.run(tile, held, room=(size,), pitches=self.pitches(tile))

    def _add_bias(self, bias: Node, tile: Tile) -> None:
        core, shape, strides = self._core, tile.shape[1:3], (self._filters, 1)
        at = offset_of(tile.origin[1:3], strides)
        values = loaded(core, self._bias, bias, at, shape, strides, self._fusion.lanes)
        wide, results = self._wide_bias.carve(shape), self.results(tile)
        core.copy(wide, values)
        core.map(np.add, results, results, wide[:, :, None, None])
