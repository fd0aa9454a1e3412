"""Taking a tensor through UB: one block's tiles, and the passes that a record names."""

from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from tilecore.plugin import Core, Grid, Tile, View, align_up, product
from tilecore.strategies.fft.planner import FftData, FftFacts, tile_shape
from tilecore.strategies.fft.stages import Stages
from tilecore.strategies.matrix_tiles import MatrixTiles

INPUTS = OUTPUTS = ""  # in place of a part of workspace: the operator's tensors, with fused work


@attrs.frozen
class Pass:
    """(outer, length, groups, done, inner) becomes (outer, groups, length, done, inner)."""

    length: int
    groups: int  # the points that are left to later passes
    done: int  # and those that earlier ones took
    width: int
    radices: tuple[int, ...]


def passes_of(r: FftData) -> list[Pass]:
    found, radices, done = [], list(r.radices), 1
    for length, width in zip(r.pass_lengths[: r.passes], r.pass_widths):
        stages: list[int] = []
        while product(stages) < length and radices and radices[0] > 1:
            stages.append(radices.pop(0))
        found.append(Pass(length, r.size // (done * length), done, width, tuple(stages)))
        done *= length
    return found


class Block:
    """One block's buffers, and the ways in which tiles go through them.

    Rows lie `strides` apart in the inputs and in the outputs.
    """

    def __init__(self, core: Core, r: FftData, facts: FftFacts, strides: tuple[int, int]) -> None:
        self.core, self.r, self.facts = core, r, facts
        self.passes = passes_of(r)
        self.sign = 1 if facts.inverse else -1
        copies = r.n_buffer_num
        odd_radix = max((radix for radix in r.radices if radix % 2), default=0)
        buffers = facts.stages.allocate(core, r.tile_points, copies)
        self.stages = Stages(core, buffers, r.tile_points, max(r.pass_lengths), odd_radix)
        self._before = MatrixTiles(core, r, facts.before, strides[0], r.tile_points, copies)
        self._after = MatrixTiles(core, r, facts.after, strides[1], r.tile_points, copies)

    def tiles(self, shape: Sequence[int], width: int) -> Iterator[Tile]:
        """This block's boxes of up to `width` cells."""
        return Grid(shape, tile_shape(shape, width)).tiles(self.core, self.r.used_cores)

    def load(self, source: str, offset: int, rows: int, width: int, stride: int) -> View:
        tile = self._padded(self.stages.incoming, rows, width, stride)
        if source == INPUTS:
            self._before.load(Tile(divmod(offset, stride), (rows, width)), tile)
        else:
            self.core.load(tile[:, :width], source, offset, (stride, 1))
        return tile[:, :width]

    def store(self, target: str, offset: int, result: View, stride: int, scale: float = 1) -> None:
        """The last axis of `result` is a row, and the rows go `stride` apart."""
        *leading, width = result.shape
        tile = self._padded(self.stages.outgoing, product(leading), width, stride)
        place = tile[:, :width].reshape(*result.shape)
        if scale == 1:
            self.core.copy(place, result)
        else:
            self.core.map(np.multiply, place, result, scale)
        if target == OUTPUTS:
            self._after.store(Tile(divmod(offset, stride), (tile.shape[0], width)), tile)
        else:
            self.core.store(target, offset, tile[:, :width], (stride, 1))

    def run_pass(
        self, step: Pass, source: str, target: str, outer: int, inner: int, scale: float = 1
    ) -> None:
        """One pass, in the direction that `stages` was prepared for."""
        stages, length, run = self.stages, step.length, step.done * inner
        columns = step.groups * run
        for (at, group, place), shape in self.tiles((outer, step.groups, run), step.width):
            start, span = at * length * columns + place, shape[1] * shape[2]
            x = self.load(source, start + group * run, shape[0] * length, span, columns)
            x = x.reshape(shape[0], length, span).transpose(1, 0, 2)
            self.core.copy(stages.work.carve(x.shape), x)
            full, free = stages.transform(stages.work, stages.incoming, product(shape))
            y = full.carve((length, *shape))
            if step.groups > 1:
                stages.twiddle(y, free, group, step.groups)
            self.store(target, start + group * length * run, y.transpose(1, 2, 0, 3), run, scale)

    def _padded(self, buffer: View, rows: int, width: int, stride: int) -> View:
        """Rows that lie apart in their tensor must each start a block of UB."""
        is_dense = width == stride or rows == 1
        return buffer.carve((rows, width if is_dense else align_up(width, self.facts.lanes)))
