"""A or B on its way into L1."""

from collections.abc import Sequence

from tilecore.plugin import (
    Core,
    Grid,
    Staging,
    Tile,
    View,
    align_up,
    broadcast_strides,
    cut_tile,
    largest_cut,
    offset_of,
    product,
)
from tilecore.strategies.cube_operands import REPEATS, Feeder, Operand
from tilecore.strategies.cube_unit import Multiplier
from tilecore.strategies.matmul.facts import MatmulFacts
from tilecore.strategies.matmul.pricing import doubled
from tilecore.strategies.matmul.record import A_RESIDENT, B_RESIDENT, AnyRecord
from tilecore.strategies.matmul.scales import Scales
from tilecore.strategies.matmul.sizes import G, K, M, Placement, operand_dims

STRIP = 256  # elements. Wider rows take more vector calls, and narrower ones waste the bus.


class Side:
    """The operand whose lines run along `axis`. In L1 it lies as in memory.

    Its views are (lines, inner). An `inner` tile is a box of G and K.
    """

    def __init__(
        self,
        core: Core,
        multiplier: Multiplier,
        r: AnyRecord,
        facts: MatmulFacts,
        place: Placement,
        axis: int,
        along_k: bool,
        compute_first: bool,
        staging: Sequence[Staging | None],
    ) -> None:
        rules, work, dims = facts.rules, facts.products[0], place.dims
        self._core, self._axis, self._along_k, self._on_cube = core, axis, along_k, rules.on_cube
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
        self._name, self._is_first = name, operand.piece > 0 and compute_first
        self._feeder = Feeder(
            core, rules, operand, name, 0 if self._is_first else buffer.size, staging
        )
        self.scales: Scales | None = None
        if rules.scaled:
            unit = (axis - M) % core.vectors
            self.scales = Scales(core, name, axis, (block, r.l1K), copies, staging[unit], unit)

    def begin(
        self, operand: Operand, place: Placement, first: int, grouped: bool, which: int
    ) -> None:
        """Turn to an operand of product `which`. Its inputs start at `first` in `place`."""
        self._operand, self._grouped, rows = operand, grouped, list(enumerate(operand.reads, first))
        self._computed = f"computed {self._name}" + f" {which}" * (which > 0)
        self._dims = operand_dims(place, first, first + len(rows), self._axis)
        strides = {at: self._ordered(place.strides[n], place.strides[n][G:]) for n, at in rows}
        self._feeder.begin(operand, strides, {at: place.offsets[n] for n, at in rows})
        if self.scales:
            names = [operand.prologue.inputs[at].tensor for at in operand.reads]
            self.scales.begin(names[1] if len(names) > 1 else None, place, first + 1)
        self.prepares = operand.staged and not self._resident and not self._is_first
        # The epilogue may be wider than the product, and not every chip's loads can repeat in UB.
        can_repeat = self._on_cube or operand.piece > 0 or self._along_k
        self._spreads = (
            not can_repeat and place.strides[first][self._axis] == 0 and place.dims[self._axis] > 1
        )

    def compute(self) -> None:
        """This block's share of the whole operand, into workspace."""
        if self._is_first:
            core, shape = self._core, self._ordered(self._dims, self._dims[G:])
            core.workspace(self._computed, product(shape), self._operand.dtype)
            own, strides = shape[M:], broadcast_strides(shape)
            # With narrow boxes, a row of scales serves several rows of the operand.
            widest = min(STRIP, doubled(core.block_bytes, self._operand.piece // REPEATS))
            strip = [*own[:-1], min(own[-1], widest) if self._operand.factors else own[-1]]
            axis, count = largest_cut(strip, self._operand.piece)
            box = cut_tile(strip, axis, count * core.vectors)
            for origin, size in Grid(shape, [1] * M + box).tiles(core, core.blocks):
                at = offset_of(origin, strides)
                self._feeder.store(Tile(origin, size[M:]), self._computed, at, strides[M:])

    def load_resident(self) -> None:
        if self._resident:
            lines, whole = self._dims[self._axis], Tile((0, 0), (1, self._dims[K]))
            if self._operand.staged and not self._is_first:
                self.prepare([0] * G, lines, whole, 0)
            self._load(self._buffer[:lines, : self._dims[K]], [0] * G, whole, 0)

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
        corner = self._ordered(origin, inner.origin)
        if self._is_first:
            strides = broadcast_strides(self._ordered(self._dims, self._dims[G:]))
            self._core.load(view, self._computed, offset_of(corner, strides), strides[M:])
        else:
            self._feeder.fill(view, corner, turn)

    def _ordered(self, outer: Sequence[int], inner: Sequence[int]) -> list[int]:
        """Values on the batch, M and N, and on G and K, in the order of the axes in memory."""
        line, own = outer[self._axis], inner if self._grouped else inner[1:]
        return [*outer[:M], line, *own] if self._along_k else [*outer[:M], *own, line]
