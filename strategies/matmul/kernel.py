"""The kernel of the matmul family."""

from collections.abc import Iterator, Sequence

from tilecore.plugin import (
    Barrier,
    Core,
    Grid,
    Tile,
    View,
    align_up,
    ceil_div,
    dense_strides,
    offset_of,
    product,
)
from tilecore.strategies.cube import Blocks
from tilecore.strategies.cube_operands import Feeder, Operand
from tilecore.strategies.cube_unit import Handover, Multiplier, banded
from tilecore.strategies.matmul.bias import BiasProduct, BiasTable
from tilecore.strategies.matmul.epilogue import PARTIALS, Finisher, vector_buffers
from tilecore.strategies.matmul.facts import MatmulFacts, Product
from tilecore.strategies.matmul.pricing import slice_grain
from tilecore.strategies.matmul.record import A_RESIDENT, B_RESIDENT, AnyRecord
from tilecore.strategies.matmul.sizes import G, K, M, N, Placement


def matmul_kernel(
    core: Core,
    r: AnyRecord,
    facts: MatmulFacts,
    places: Sequence[Placement],
    transposed: tuple[bool, bool],
) -> Iterator[Barrier]:
    """`places` has one for each product. `transposed` says how A and B lie."""
    rules, outputs = facts.rules, sum([product(place.dims[:G]) for place in places])
    if not outputs:
        return
    cube = _Cube(core, r, facts, places[0].dims, transposed)
    buffers = vector_buffers(core, r, facts) if r.ubM else None
    if r.splitK > 1:
        core.workspace(PARTIALS, r.splitK * outputs, rules.accumulator)
    stores = rules.stores_sums if r.splitK > 1 else not r.ubM
    handover = None if stores else Handover(core, rules, "staged", r.baseM * r.baseN)
    done = 0  # work items of the products before, so that the cores go on taking turns

    for work, place in zip(facts.products, places):
        cube.begin(work, place)
        finisher = Finisher(core, r, facts, work, place, buffers) if buffers else None
        grid = Grid(place.dims[:G], [1] * M + [r.baseM, r.baseN])
        first, items = (core.index - done) % r.usedCoreNum, grid.count * r.splitK
        for wave in core.loop(0, ceil_div(items - first, r.usedCoreNum)):
            number, part = divmod(wave * r.usedCoreNum + first, r.splitK)
            tile = _tile_at(r, grid, number)
            sums = cube.sums(tile, part)
            if finisher and handover:
                finisher.take(tile, part, handover.send(sums, wave))
            elif r.splitK > 1:
                dense = dense_strides(place.dims[:G])
                core.store(
                    PARTIALS, part * outputs + offset_of(tile.origin, dense), sums, dense[M:]
                )
            else:
                name, strides = work.epilogue.output_names[work.outputs[0].position], place.strides
                start = place.offsets[-1] + offset_of(tile.origin, strides[-1])
                core.store(name, start, sums, strides[-1][M:G], relu=facts.relu)
        done += items
        if finisher and r.splitK > 1:
            yield core.barrier()
            finisher.sum_slices()


def _tile_at(r: AnyRecord, grid: Grid, number: int) -> Tile:
    """Tiles that run together lie close together, so that they share operands in L2."""
    down, across = grid.counts[M:]
    batch, cell = divmod(number, down * across)
    lines, length = (across, down) if r.iterateOrder else (down, across)
    band, line, place = banded(cell, lines, length, max(1, r.swizzle))
    if r.swizzle > 1:
        place = place + band % 2 * (length - 1 - 2 * place)  # odd bands run backward
    i, j = (place, line) if r.iterateOrder else (line, place)
    origin, shape = grid.tile((batch * down + i) * across + j)
    return Tile(origin, shape[M:])


class _Side:
    """A or B in L1, where it lies as in memory. Its views are (lines, inner)."""

    def __init__(
        self,
        core: Core,
        multiplier: Multiplier,
        r: AnyRecord,
        facts: MatmulFacts,
        dims: Sequence[int],
        axis: int,
        along_k: bool,
    ) -> None:
        self._core, self._axis, self._along_k, self._on_cube = (
            core,
            axis,
            along_k,
            facts.rules.on_cube,
        )
        rules, work = facts.rules, facts.products[0]
        if axis == M:
            name, operand, block, unit, kept = "a", work.a, r.baseM, rules.unit_m, A_RESIDENT
        else:
            name, operand, block, unit, kept = "b", work.b, r.baseN, rules.unit_n, B_RESIDENT
        self._resident = r.resident == kept
        shape, copies = (block, r.l1K), rules.copies
        if self._resident:
            shape = align_up(dims[axis], unit), align_up(dims[K], rules.unit_k)
            copies = 1
        buffer = multiplier.operand(name, shape if along_k else shape[::-1], operand.dtype, copies)
        self._buffer = buffer if along_k else buffer.T
        self._feeder = Feeder(core, rules, operand, name, buffer.size)

    def begin(self, operand: Operand, place: Placement, first: int, grouped: bool) -> None:
        """Turn to an operand, whose inputs are those of `place` from `first` on."""
        self._grouped, lines = grouped, place.dims[self._axis]
        rows = list(enumerate(operand.reads, first))
        strides = {
            at: self._ordered(place.strides[row], place.strides[row][G:]) for row, at in rows
        }
        self._feeder.begin(operand, strides, {at: place.offsets[n] for n, at in rows})
        # The epilogue may be wider than the product, and not every chip's loads can repeat in UB.
        repeats = place.strides[first][self._axis] == 0 and lines > 1 and not operand.piece
        self._spreads = repeats and not self._along_k and not self._on_cube
        self.prepares = operand.staged and not self._resident
        if self._resident:
            whole = Tile((0, 0), (1, place.dims[K]))
            if operand.staged:
                self.prepare([0] * G, lines, whole, 0)
            self._load(self._buffer[:lines, : place.dims[K]], [0] * G, whole, 0)

    def prepare(self, origin: Sequence[int], lines: int, inner: Tile, turn: int) -> None:
        own = inner.shape if self._grouped else inner.shape[1:]
        shape = (lines, *own) if self._along_k else (*own, lines)
        self._feeder.prepare(Tile(self._ordered(origin, inner.origin), shape), turn)

    def zeros(self, lines: int) -> View:
        self._core.fill(self._buffer, 0)
        return self._buffer[:lines, :1]

    def block(self, tile: Tile, inner: Tile, turn: int) -> View:
        """The lines of `tile`, over a box of G and K."""
        first, lines = tile.origin[self._axis], tile.shape[self._axis - M]
        at, depth = inner.origin[1], product(inner.shape)
        if self._resident:
            return self._buffer[first : first + lines, at : at + depth]
        view = self._buffer[:lines, :depth]
        self._load(view[:1] if self._spreads else view, tile.origin, inner, turn)
        if self._spreads:
            self._core.copy(view.T, view.T[:, :1])
        return view

    def _load(self, view: View, origin: Sequence[int], inner: Tile, turn: int) -> None:
        if self._grouped:
            view = view.reshape(view.shape[0], *inner.shape)
        if not self._along_k:
            view = view.transpose(1, 2, 0) if self._grouped else view.T
        self._feeder.fill(view, self._ordered(origin, inner.origin), turn)

    def _ordered(self, outer: Sequence[int], inner: Sequence[int]) -> list[int]:
        """Values on the batch, M and N, and on G and K, in the order of the axes in memory."""
        line, own = outer[self._axis], inner if self._grouped else inner[1:]
        return [*outer[:M], line, *own] if self._along_k else [*outer[:M], *own, line]


class _Cube:
    """The cube's part: one tile's sums over one slice of the inner axis."""

    def __init__(
        self,
        core: Core,
        r: AnyRecord,
        facts: MatmulFacts,
        dims: Sequence[int],
        transposed: tuple[bool, bool],
    ) -> None:
        self._core, self._r, self._rules = core, r, facts.rules
        rules, blocks = facts.rules, Blocks(r.baseM, r.baseN, r.l1K, r.baseK)
        self._multiplier = multiplier = Multiplier(core, rules, blocks, r.dbL0C)
        self._a = _Side(core, multiplier, r, facts, dims, M, not transposed[0])
        self._b = _Side(core, multiplier, r, facts, dims, N, transposed[1])
        bias = facts.products[0].bias
        self._biasing = bias and (BiasTable, BiasProduct)[r.isBias - 1](
            core, multiplier, r, rules, bias.dtype
        )

    def begin(self, work: Product, place: Placement) -> None:
        self._bias, self._grouped, self._k = work.bias, work.grouped, place.dims[K]
        # A load holds whole groups if each starts on a fractal, and else no more than one.
        size, depth = max(1, self._k), self._r.l1K
        groups = max(1, depth // size) if size % self._rules.unit_k == 0 else 1
        self._loads = Grid(place.dims[G:], (groups, depth))
        self._bias_offset = place.offsets[len(work.inputs) - 1]
        self._bias_stride = place.strides[len(work.inputs) - 1][N]
        self._a.begin(work.a, place, 0, work.grouped)
        self._b.begin(work.b, place, work.b_start, work.grouped)

    def sums(self, tile: Tile, part: int) -> View:
        core, r, multiplier, (rows, columns) = self._core, self._r, self._multiplier, tile.shape
        sums, (start, stop) = multiplier.sums[:rows, :columns], self._slice(part)
        biased = False
        if self._bias and self._biasing and part == 0:
            at, biased = self._bias_offset + tile.origin[N] * self._bias_stride, True
            self._biasing.start(sums, self._bias.tensor, at, self._bias_stride)
        if start == stop:
            self._add_nothing(sums, not biased)
        steps = ceil_div(stop - start, 1 if self._grouped else r.l1K)
        ahead = int(self._a.prepares or self._b.prepares)
        for step in core.loop(-ahead, steps):
            for side, lines in ((self._a, rows), (self._b, columns)):
                if side.prepares and step + 1 < steps:
                    side.prepare(tile.origin, lines, self._inner(start, stop, step + 1), step + 1)
            if ahead and step < 0:
                continue
            inner = self._inner(start, stop, step)
            a, b = self._a.block(tile, inner, step), self._b.block(tile, inner, step)
            multiplier.multiply(sums, a, b.T, not biased and bool(step == 0))
        return sums

    def _add_nothing(self, sums: View, init: bool) -> None:
        """An empty slice of K. On the chip only Mmad writes to L0C, so it multiplies zeros."""
        if self._rules.on_cube and not self._r.resident:
            rows, columns = sums.shape
            self._multiplier.multiply(sums, self._a.zeros(rows), self._b.zeros(columns).T, init)
        elif init:
            self._core.fill(sums, 0)

    def _inner(self, start: int, stop: int, step: int) -> Tile:
        """The box of G and K that one load of a slice holds."""
        if self._grouped:
            return self._loads.tile(start + step)
        at = start + step * self._r.l1K
        return Tile((0, at), (1, int(min(self._r.l1K, stop - at))))

    def _slice(self, part: int) -> tuple[int, int]:
        """The start and stop of a slice of K: in elements or, with groups, in loads."""
        r, total = self._r, self._loads.count if self._grouped else self._k
        if r.splitK == 1:
            return 0, total
        grain = 1 if self._grouped else slice_grain(total, r.l1K, r.splitK, self._rules.unit_k)
        grains = ceil_div(total, grain)
        return part * grains // r.splitK * grain, min(
            (part + 1) * grains // r.splitK * grain, total
        )
