"""What the kernels that add rows together share: tiles in the dtype of the sums."""

from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from tilecore.plugin import (
    Core,
    Graph,
    Node,
    Primitive,
    View,
    align_up,
    ceil_div,
    itemsize,
    widened,
)
from tilecore.strategies.fusion import (
    Fused,
    FusedTiles,
    fused_bytes,
    input_positions,
    work_after,
)
from tilecore.strategies.matching import only_anchor
from tilecore.strategies.pieces import WORTH_A_TILE, dealt, even_piece, piece_at


@attrs.frozen
class SumFacts:
    operands: tuple[Node, ...]
    positions: tuple[int, ...]  # of the operands among the inputs
    sizes: tuple[int, ...]  # bytes of an element of each operand
    dtype: str
    sum_dtype: str  # 16-bit floats are added as float32
    sum_bytes: int
    stores_sums: bool  # the output is the sums as they are
    after: Fused


def match_sums(graph: Graph, op: Primitive, compute: str) -> SumFacts:
    anchor = only_anchor(graph, op)
    wide = widened(anchor.dtype)
    after = work_after(graph, anchor, wide, compute)
    return SumFacts(
        operands=anchor.operands,
        positions=input_positions(graph, anchor),
        sizes=tuple(itemsize(operand.dtype) for operand in anchor.operands),
        dtype=anchor.dtype,
        sum_dtype=wide,
        sum_bytes=itemsize(wide),
        stores_sums=after.program is None,
        after=after,
    )


def sum_tile_bytes(facts: SumFacts, copies: int) -> int:
    """UB for each element of `SumTiles`."""
    return 2 * copies * facts.sum_bytes + fused_bytes(facts.after, copies)


def flat_run(size: int, room: int, lanes: int, cores: int, facts: SumFacts) -> int:
    """The tile for the phases that walk the result as one flat range."""
    return align_up(even_piece(size, room, WORTH_A_TILE // facts.sum_bytes, 1, cores), lanes)


class SumTiles:
    """Two buffers: data arrives in `staged`, and sums are formed in `sums`."""

    def __init__(self, core: Core, facts: SumFacts, elements: int, copies: int) -> None:
        self._core, self._facts = core, facts
        self.staged, self.sums = (
            core.alloc(name, "ub", (elements,), facts.sum_dtype, copies)
            for name in ("staged", "sums")
        )
        self._after = FusedTiles(core, facts.after, elements, copies)

    def arrival(self, shape: Sequence[int]) -> View:
        """Where to load a tile of the operator's data."""
        return self.staged.carve(shape, self._facts.dtype)

    def widen(self, tile: View) -> View:
        """A tile that has arrived, in the dtype of the sums."""
        if tile.dtype == self._facts.sum_dtype:
            return tile
        wide = self.sums.carve(tile.shape)
        self._core.copy(wide, tile)
        return wide

    def runs(self, size: int, run: int, workers: int) -> Iterator[tuple[int, int]]:
        """This block's part of a flat range, as starts and lengths."""
        for number in dealt(self._core, ceil_div(size, run), workers):
            yield piece_at(number, run, size)

    def clear(self, tensor: str, offset: int, size: int, run: int, workers: int) -> None:
        for start, length in self.runs(size, run, workers):
            self._core.fill(self.sums[:length], 0)
            self._core.store(tensor, offset + start, self.sums[:length])

    def finish(self, tensor: str, parts: int, size: int, run: int, workers: int) -> None:
        """Add up the `parts` ranges at the start of a tensor in order, and write the outputs."""
        core = self._core
        for start, length in self.runs(size, run, workers):
            total, term = self.sums.carve((1, length)), self.staged.carve((1, length))
            core.load(total, tensor, start)
            for part in core.loop(1, parts):
                core.load(term, tensor, part * size + start)
                core.map(np.add, total, total, term)
            self._after.store(total, length, start, length)
