"""The kernel's side of `cube`: multiplying blocks, and handing the sums to the vector cores."""

from collections.abc import Callable, Sequence

import numpy as np

from tilecore.plugin import Core, View, ceil_div
from tilecore.strategies.cube import SCALE_BLOCK, STAGES, Blocks, CubeRules, staged_elements

Fetch = Callable[[View, int, int], None]  # fills a view of UB from this row and column of a tile


class Multiplier:
    """A block's L0 buffers. `sums` is the accumulator, of `bm` x `bn`.

    `widest` makes room in L0B for a second product that has more columns than `bn`.
    """

    def __init__(
        self, core: Core, rules: CubeRules, blocks: Blocks, l0c_copies: int = 1, widest: int = 0
    ) -> None:
        self._core, self._rules, self._depth = core, rules, blocks.bk0
        bm, bn, bk0 = blocks.bm, max(blocks.bn, widest), blocks.bk0
        self._left = self._alloc("left", "l0a", (bm, bk0), rules.operand, rules.copies)
        self._right = self._alloc("right", "l0b", (bk0, bn), rules.operand, rules.copies)
        self.sums = self.accumulator("sums", (bm, blocks.bn), l0c_copies)
        if not rules.on_cube:
            room = rules.l1 // rules.accumulator_bytes
            rows = max(1, min(bm, room // ((bk0 + 1) * bn)))
            self._terms = core.alloc("terms", "ub", (rows, bk0, bn), rules.accumulator)
            self._partial = core.alloc("partial", "ub", (rows, bn), rules.accumulator)

    def operand(self, name: str, shape: Sequence[int], dtype: str, copies: int) -> View:
        """Reserve a buffer of L1."""
        return self._alloc(name, "l1", shape, dtype, copies)

    def accumulator(self, name: str, shape: Sequence[int], copies: int = 1) -> View:
        """Reserve a buffer of L0C."""
        return self._alloc(name, "l0c", shape, self._rules.accumulator, copies)

    def multiply(
        self, sums: View, a: View, b: View, init: bool, scales: Sequence[View] = ()
    ) -> None:
        """`sums = a @ b` if `init`, else `sums += a @ b`, for operands in L1, `bk0` at a time."""
        core, (m, k), n = self._core, a.shape, b.shape[1]
        mmad = core.mmad if self._rules.on_cube else self._on_vectors
        left, right = self._left[:m], self._right[:, :n]
        for at in range(0, k, self._depth):
            stop = min(k, at + self._depth)
            if stop - at < self._depth:
                left, right = left[:, : stop - at], right[: stop - at]
            if scales:
                blocks = slice(at // SCALE_BLOCK, stop // SCALE_BLOCK)
                core.copy_scaled(left, a[:, at:stop], scales[0][:, blocks])
                core.copy_scaled(right, b[at:stop], scales[1][:, blocks].T)
            else:
                core.copy(left, a[:, at:stop])
                core.copy(right, b[at:stop])
            mmad(sums, left, right, init and at == 0)

    def _on_vectors(self, sums: View, a: View, b: View, init: bool) -> None:
        core, (m, k), n, rows = self._core, a.shape, b.shape[1], self._terms.shape[0]
        for at in range(0, m, rows):
            stop = min(m, at + rows)
            terms, total = self._terms[: stop - at, :k, :n], sums[at:stop]
            core.map(np.multiply, terms, a[at:stop, :, None], b)
            partial = total if init else self._partial[: stop - at, :n]
            core.fold(np.add, partial, terms, 1)
            if not init:
                core.map(np.add, total, total, partial)

    def _alloc(self, name: str, memory: str, shape: Sequence[int], dtype: str, copies: int) -> View:
        return self._core.alloc(name, memory if self._rules.on_cube else "ub", shape, dtype, copies)


class Handover:
    """The way from L0C to UB: direct where the chip links them, else through workspace."""

    def __init__(self, core: Core, rules: CubeRules, name: str, tile: int) -> None:
        self._core, self._name, self._tile, self._linked = core, name, tile, rules.linked
        if not rules.linked:
            core.workspace(name, staged_elements(rules, core.blocks, tile), rules.accumulator)

    def send(self, sums: View, turn: int) -> Fetch:
        """Offer the block's `turn`-th tile. Returns what the vector cores read it with."""
        if not self._linked:
            self._core.store(self._name, stage_start(self._core, self._tile, turn), sums)
        return self.fetcher(sums, turn)

    def fetcher(self, sums: View, turn: int) -> Fetch:
        """The same, for a tile that an earlier pass has sent."""
        core, pitch = self._core, sums.shape[1]

        def copy(view: View, row: int, column: int) -> None:
            rows, columns = view.shape
            core.copy(view, sums[row : row + rows, column : column + columns])

        def load(view: View, row: int, column: int) -> None:
            start = stage_start(core, self._tile, turn)
            core.load(view, self._name, start + row * pitch + column, (pitch, 1))

        return copy if self._linked else load


def stage_start(core: Core, tile: int, turn: int) -> int:
    """Where a block's `turn`-th tile lies in that workspace."""
    return (core.index * STAGES + turn % STAGES) * tile


def rows_by_unit(rows: int, units: int) -> list[tuple[int, int, int]]:
    """Each vector core that gets some of a tile's rows, with its first row and their count."""
    each = max(1, ceil_div(rows, units))
    return [(at // each, at, min(each, rows - at)) for at in range(0, rows, each)]


def extent(index: int, size: int, total: int) -> int:
    """The length of piece `index`, when `total` is cut into pieces of `size`."""
    return size if total % size == 0 or index < total // size else total % size


def banded(number: int, rows: int, columns: int, band: int) -> tuple[int, int, int]:
    """The band, row and column of cell `number`, when each band of rows is walked by columns."""
    index, rest = divmod(number, band * columns)
    # Arithmetic in place of `min`, so that the last band needs no class of passes of its own.
    height = band - (index == rows // band) * (band - rows % band)
    return index, index * band + rest % height, rest // height
