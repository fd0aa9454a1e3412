"""The kernel of the matmul family."""

from collections.abc import Iterator, Sequence

import attrs

from tilecore.plugin import (
    Barrier,
    Core,
    Grid,
    Staging,
    Tile,
    View,
    ceil_div,
    dense_strides,
    offset_of,
    product,
)
from tilecore.strategies.cube import Blocks
from tilecore.strategies.cube_operands import stagings
from tilecore.strategies.cube_unit import Handover, Multiplier, banded
from tilecore.strategies.matmul.bias import BiasProduct, BiasTable
from tilecore.strategies.matmul.epilogue import PARTIALS, Finisher, vector_buffers
from tilecore.strategies.matmul.facts import MatmulFacts, Product
from tilecore.strategies.matmul.operands import Side
from tilecore.strategies.matmul.pricing import slice_grain
from tilecore.strategies.matmul.record import BY_PRODUCT, AnyRecord
from tilecore.strategies.matmul.sizes import G, K, M, N, Placement, distinct_dims


def matmul_kernel(
    core: Core,
    r: AnyRecord,
    facts: MatmulFacts,
    places: Sequence[Placement],
    transposed: tuple[bool, bool],
    compute_first: bool = False,
) -> Iterator[Barrier]:
    """`places` has one for each product. `transposed` says how A and B lie."""
    if not sum([product(place.dims[:G]) for place in places]):
        return
    rules, wholes = facts.rules, places
    if r.splitK > 1:  # the sums wait in workspace, so those that the epilogue repeats are made once
        places = [attrs.evolve(places[0], dims=distinct_dims(places[0], facts.products[0]))]
    outputs = product(places[0].dims[:G])
    prologues = sum([work.a.piece + work.b.piece for work in facts.products]) > 0
    uses_vectors = prologues or rules.scaled or not rules.on_cube or r.ubM > 0
    staging = stagings(core, facts.staging_bytes if uses_vectors else 0)
    cube = _Cube(core, r, facts, places[0], transposed, compute_first, staging)
    buffers = vector_buffers(core, r, facts) if r.ubM else None
    if r.splitK > 1:
        core.workspace(PARTIALS, r.splitK * outputs, rules.accumulator)
    stores = rules.stores_sums if r.splitK > 1 else not r.ubM
    handover = None if stores else Handover(core, rules, "staged", r.baseM * r.baseN)
    done = 0  # work items of the products before, so that the cores go on taking turns

    if compute_first:
        for which, (work, place) in enumerate(zip(facts.products, places)):
            cube.begin(work, place, which)
            cube.a.compute()
            cube.b.compute()
        yield core.barrier()
    for which, (work, place, whole) in enumerate(zip(facts.products, places, wholes)):
        cube.begin(work, place, which)
        cube.a.load_resident()
        cube.b.load_resident()
        finisher = Finisher(core, r, facts, work, whole, buffers, staging) if buffers else None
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
                name, strides = work.epilogue.output_names[work.outputs[0]], place.strides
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


class _Cube:
    """The cube's part: one tile's sums over one slice of the inner axis."""

    def __init__(
        self,
        core: Core,
        r: AnyRecord,
        facts: MatmulFacts,
        place: Placement,
        transposed: tuple[bool, bool],
        compute_first: bool,
        staging: Sequence[Staging | None],
    ) -> None:
        self._core, self._r, self._rules = core, r, facts.rules
        rules, blocks = facts.rules, Blocks(r.baseM, r.baseN, r.l1K, r.baseK)
        self._multiplier = multiplier = Multiplier(core, rules, blocks, r.dbL0C)
        self.a = Side(
            core, multiplier, r, facts, place, M, not transposed[0], compute_first, staging
        )
        self.b = Side(core, multiplier, r, facts, place, N, transposed[1], compute_first, staging)
        bias = facts.products[0].bias
        way = BiasProduct if facts.bias_by_product and r.isBias == BY_PRODUCT else BiasTable
        self._biasing = bias and way(core, multiplier, r, rules, bias.dtype)

    def begin(self, work: Product, place: Placement, which: int) -> None:
        self._bias, self._grouped, self._k = work.bias, work.grouped, place.dims[K]
        # A load holds whole groups if each starts on a fractal, and else no more than one.
        size, depth = max(1, self._k), self._r.l1K
        groups = max(1, depth // size) if size % self._rules.unit_k == 0 else 1
        self._loads = Grid(place.dims[G:], (groups, depth))
        self._bias_offset = place.offsets[len(work.inputs) - 1]
        self._bias_stride = place.strides[len(work.inputs) - 1][N]
        self.a.begin(work.a, place, 0, work.grouped, which)
        self.b.begin(work.b, place, work.b_start, work.grouped, which)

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
        ahead = int(self.a.prepares or self.b.prepares)
        for step in core.loop(-ahead, steps):
            for side, lines in ((self.a, rows), (self.b, columns)):
                if side.prepares and step + 1 < steps:
                    side.prepare(tile.origin, lines, self._inner(start, stop, step + 1), step + 1)
            if ahead and step < 0:
                continue
            inner = self._inner(start, stop, step)
            a, b = self.a.block(tile, inner, step), self.b.block(tile, inner, step)
            scales = [side.scales.block(tile, inner) for side in (self.a, self.b) if side.scales]
            multiplier.multiply(sums, a, b.T, not biased and bool(step == 0), scales)
        return sums

    def _add_nothing(self, sums: View, init: bool) -> None:
        """An empty slice of K. On the chip only Mmad writes to L0C, so it multiplies zeros."""
        if self._rules.on_cube and not self._r.resident:
            rows, columns = sums.shape
            self._multiplier.multiply(sums, self.a.zeros(rows), self.b.zeros(columns).T, init)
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
