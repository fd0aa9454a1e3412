"""The kernel of the matmul family."""

from collections.abc import Iterator, Sequence

from tilecore.plugin import (
    Barrier,
    Core,
    View,
    align_up,
    broadcast_strides,
    ceil_div,
    offset_of,
    unravel,
)
from tilecore.strategies.cube import Blocks
from tilecore.strategies.cube_unit import (
    Handover,
    Multiplier,
    banded,
    extent,
)
from tilecore.strategies.matmul.epilogue import PARTIALS, Finisher, Tile
from tilecore.strategies.matmul.facts import Factor, MatmulFacts
from tilecore.strategies.matmul.pricing import slice_grain
from tilecore.strategies.matmul.record import (
    A_RESIDENT,
    B_RESIDENT,
    MatmulTilingData,
)


def matmul_kernel(core: Core, r: MatmulTilingData, facts: MatmulFacts) -> Iterator[Barrier]:
    outputs, rules = r.BatchNum * r.M * r.N, facts.rules
    if not outputs:
        return
    cube = _Products(core, r, facts)
    finisher = Finisher(core, r, facts) if r.ubM else None
    if r.splitK > 1:
        core.workspace(PARTIALS, r.splitK * outputs, rules.accumulator)
    stores = rules.stores_sums if r.splitK > 1 else facts.direct
    handover = None if stores else Handover(core, rules, "staged", r.baseM * r.baseN)
    items = r.BatchNum * ceil_div(r.M, r.baseM) * ceil_div(r.N, r.baseN) * r.splitK

    for wave in core.loop(0, ceil_div(items - core.index, r.usedCoreNum)):
        number, part = divmod(wave * r.usedCoreNum + core.index, r.splitK)
        tile = _tile_at(r, number)
        sums = cube.sums(tile, part)
        if finisher and handover:
            finisher.take(tile, part, handover.send(sums, wave))
        else:
            target = PARTIALS if r.splitK > 1 else facts.epilogue.outputs[0]
            core.store(target, part * outputs + tile.offset(r), sums, (r.N, 1))
    if finisher and r.splitK > 1:
        yield core.barrier()
        finisher.sum_slices()


def _tile_at(r: MatmulTilingData, number: int) -> Tile:
    """Tiles that run together lie close together, so that they share operands in L2."""
    down, across = ceil_div(r.M, r.baseM), ceil_div(r.N, r.baseN)
    batch, cell = divmod(number, down * across)
    lines, length = (across, down) if r.iterateOrder else (down, across)
    band, line, place = banded(cell, lines, length, max(1, r.swizzle))
    if r.swizzle > 1:
        place = place + band % 2 * (length - 1 - 2 * place)  # odd bands run backward
    i, j = (place, line) if r.iterateOrder else (line, place)
    return Tile(batch, i * r.baseM, j * r.baseN, extent(i, r.baseM, r.M), extent(j, r.baseN, r.N))


class _Operand:
    """A or B on its way into L1, where it lies as in memory. Its views are (outer, inner)."""

    def __init__(
        self,
        core: Core,
        multiplier: Multiplier,
        r: MatmulTilingData,
        facts: MatmulFacts,
        factor: Factor,
    ) -> None:
        self._core, self._name, rules = core, factor.name, facts.rules
        if factor is facts.a:
            label, total, block, unit = "a", r.M, r.baseM, rules.unit_m
            *batch, outer, _ = r.inputDims[0]
            self._resident, self._along_k = r.resident == A_RESIDENT, not factor.transposed
        else:
            label, total, block, unit = "b", r.N, r.baseN, rules.unit_n
            *batch, _, outer = r.inputDims[1]
            self._resident, self._along_k = r.resident == B_RESIDENT, factor.transposed
        self._batch_strides = [stride * outer * r.Ka for stride in broadcast_strides(batch)]
        self._strides = (r.Ka * (outer > 1), 1) if self._along_k else (int(outer > 1), outer)
        # The epilogue may be wider than the product, and not every chip's loads can repeat in UB.
        self._spreads = outer == 1 < total and not rules.on_cube
        shape, copies = (block, r.l1K), rules.copies
        if self._resident:
            shape, copies = (align_up(total, unit), align_up(r.Ka, rules.unit_k)), 1
        stored = shape if self._along_k else shape[::-1]
        buffer = multiplier.operand(label, stored, factor.dtype, copies)
        self._buffer = buffer if self._along_k else buffer.T
        if self._resident:
            self._load(self._buffer[:total, : r.Ka], 0)

    def start(self, place: Sequence[int], first: int) -> int:
        """Where the lines from `first` on begin, for the matrix at this place in the batch."""
        if self._resident:
            return first
        return offset_of(place, self._batch_strides) + first * self._strides[0]

    def block(self, start: int, lines: int, at: int, depth: int) -> View:
        if self._resident:
            return self._buffer[start : start + lines, at : at + depth]
        view = self._buffer[:lines, :depth]
        self._load(view, start + at * self._strides[1])
        return view

    def _load(self, view: View, offset: int) -> None:
        if self._along_k:
            self._core.load(view, self._name, offset, self._strides)
        elif self._spreads:
            self._core.load(view.T[:, :1], self._name, offset, (1, 1))
            self._core.copy(view.T, view.T[:, :1])
        else:
            self._core.load(view.T, self._name, offset, self._strides[::-1])


class _Products:
    """The cube's part: one tile's sums over one slice of the inner axis."""

    def __init__(self, core: Core, r: MatmulTilingData, facts: MatmulFacts) -> None:
        self._core, self._r, self._bias, rules = core, r, facts.bias, facts.rules
        blocks = Blocks(r.baseM, r.baseN, r.l1K, r.baseK)
        self._multiplier = multiplier = Multiplier(core, rules, blocks, r.dbL0C)
        self._a = _Operand(core, multiplier, r, facts, facts.a)
        self._b = _Operand(core, multiplier, r, facts, facts.b)
        self._grain = slice_grain(r.Ka, r.l1K, r.splitK, rules.unit_k)
        if facts.bias:
            self._row = multiplier.operand("bias", (r.baseN,), facts.bias.dtype, rules.copies)
            self._table = core.alloc("table", "bias", (r.baseN,), rules.accumulator)

    def sums(self, tile: Tile, part: int) -> View:
        core, r, multiplier = self._core, self._r, self._multiplier
        sums = multiplier.sums[: tile.rows, : tile.columns]
        start, stop = 0, r.Ka
        if r.splitK > 1:
            grains = ceil_div(r.Ka, self._grain)
            start = part * grains // r.splitK * self._grain
            stop = min((part + 1) * grains // r.splitK * self._grain, r.Ka)
        biased = False
        if self._bias and part == 0:
            row, table, biased = self._row[: tile.columns], self._table[: tile.columns], True
            core.load(row, self._bias.name, tile.column)
            core.copy(table, row)
            core.copy(sums, table)
        elif start == stop:
            core.fill(sums, 0)
        place = unravel(tile.batch, r.batchDims)
        a_start, b_start = self._a.start(place, tile.row), self._b.start(place, tile.column)
        for step in core.loop(0, ceil_div(stop - start, r.l1K)):
            at = start + step * r.l1K
            depth = int(min(r.l1K, stop - at))
            a = self._a.block(a_start, tile.rows, at, depth)
            b = self._b.block(b_start, tile.columns, at, depth)
            multiplier.multiply(sums, a, b.T, not biased and bool(step == 0))
        return sums
