"""What the family shares: tiles of rows that each have an index, their settings and budget."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import ClassVar, TypeVar

import attrs

from tilecore.plugin import (
    Decline,
    FusedRegion,
    Graph,
    Hardware,
    Node,
    Plan,
    Primitive,
    Shapes,
    Tile,
    VectorSettings,
    View,
    align_down,
    align_up,
    c_field,
    ceil_div,
    itemsize,
    product,
    region,
    setting,
)
from tilecore.strategies.agreement import COPIES, at_least, launched, within
from tilecore.strategies.matching import only_anchor
from tilecore.strategies.matrix_tiles import (
    Fused,
    Fuser,
    MatrixData,
    MatrixFacts,
    MatrixStrategy,
    MatrixTiles,
)
from tilecore.strategies.pacing import halves

LONG_ROW = 2048  # bytes; a transfer of this much runs near full speed
TRANSFER_COST = 512  # bytes that could move in the time that one transfer takes to start


@attrs.frozen
class IndexedSettings(VectorSettings):
    tile_indices: int | None = setting(None, "indices in a tile")
    n_buffer_num: int = setting(2, "copies of each buffer that is loaded or stored", high=2)


@attrs.frozen
class RowSettings(IndexedSettings):
    tile_columns: int | None = setting(None, "elements of a row in a tile")


@attrs.frozen
class Budget:
    """What a tile costs in UB, with every copy of every buffer."""

    ub_bytes: int
    lanes: int  # rows are padded to a multiple of this
    unit: int  # elements that fill whole blocks in every buffer of rows
    element_bytes: int
    index_unit: int  # the same two for the buffers that have an entry for each index
    index_bytes: int
    fixed_bytes: int
    scratch_bytes: int  # the planner leaves it free, but pinned sizes may take it


@attrs.frozen
class Buffers:
    """All buffers that hold a tile's rows, and all that have an entry for each index."""

    of_rows: FusedRegion
    of_indices: FusedRegion


@attrs.frozen
class IndexedFacts:
    indices: Fused
    loads: int
    buffers: tuple[Buffers, ...]  # by tiling key
    start: int  # the table's indexed axes are [start, stop)
    stop: int
    element_bytes: int


@attrs.frozen
class StripData(MatrixData):
    rows: int = c_field("int64", doc="rows of a table")
    inner: int = c_field("int64", doc="elements in a row")
    used_cores: int = c_field("uint32")
    n_buffer_num: int = c_field("uint32", doc="copies of each buffer that is loaded or stored")
    tile_indices: int = c_field("uint32", doc="indices in a tile")
    tile_columns: int = c_field("uint32", doc="elements of a row in a tile")
    pitch: int = c_field("uint32", doc="elements from one row of a tile to the next, in UB")


def buffers_of(of_rows: Sequence[Fused], of_indices: Sequence[Fused]) -> tuple[Buffers, ...]:
    """For each tiling key."""

    def together(regions: Sequence[FusedRegion]) -> FusedRegion:
        return attrs.evolve(
            regions[0],
            buffers=tuple(buffer for each in regions for buffer in each.buffers),
            narrowest=min(each.narrowest for each in regions),
            scratch_bytes=max(each.scratch_bytes for each in regions),
        )

    return tuple(
        Buffers(*(together([x.region(broadcasts) for x in own]) for own in (of_rows, of_indices)))
        for broadcasts in (False, True)
    )


def budget_of(buffers: Buffers, hw: Hardware, copies: int, fixed_bytes: int) -> Budget:
    rows, indices = buffers.of_rows, buffers.of_indices
    return Budget(
        ub_bytes=hw.usable_ub_bytes,
        lanes=hw.block_bytes // rows.narrowest,
        unit=hw.block_bytes // min(rows.narrowest, rows.thinnest),
        element_bytes=rows.element_bytes(copies),
        index_unit=hw.block_bytes // indices.thinnest,
        index_bytes=indices.element_bytes(copies),
        fixed_bytes=fixed_bytes,
        scratch_bytes=max(rows.scratch_bytes, indices.scratch_bytes),
    )


def tile_bytes(budget: Budget, indices: int, elements: int) -> int:
    return (
        align_up(elements, budget.unit) * budget.element_bytes
        + align_up(indices, budget.index_unit) * budget.index_bytes
        + budget.fixed_bytes
        + budget.scratch_bytes
    )


def most_elements(budget: Budget, indices: int) -> int:
    """How many elements fit beside these indices, in whole blocks."""
    spare = max(0, budget.ub_bytes - tile_bytes(budget, indices, 0))
    return align_down(spare // budget.element_bytes, budget.unit)


def most_indices(budget: Budget, pitch: int) -> int:
    """How many indices fit, each with a row of `pitch` elements."""
    spare = max(0, budget.ub_bytes - budget.fixed_bytes - budget.scratch_bytes)
    indices = spare // (pitch * budget.element_bytes + budget.index_bytes)
    while indices > 0 and tile_bytes(budget, indices, indices * pitch) > budget.ub_bytes:
        indices -= 1
    return indices


def strip_width(budget: Budget, columns: int, strips: int, config: RowSettings, least: int) -> int:
    """The width that cuts `columns` evenly into `strips`, or more, so that `least` rows fit."""
    if config.tile_columns is not None:
        return config.tile_columns
    indices = least if config.tile_indices is None else config.tile_indices
    widest = max(budget.lanes, align_down(most_elements(budget, indices) // indices, budget.lanes))
    pieces = align_up(max(1, ceil_div(columns, widest)), strips)
    return max(1, min(columns, align_up(ceil_div(columns, pieces), budget.lanes)))


def without_scratch(budget: Budget) -> Budget:
    return attrs.evolve(budget, scratch_bytes=0)


def require_fit(budget: Budget, indices: int, pitch: int) -> None:
    if (
        indices <= budget.ub_bytes
        and tile_bytes(budget, indices, indices * pitch) <= budget.ub_bytes
    ):
        return
    budget = without_scratch(budget)
    if indices > most_indices(budget, pitch):
        if most_indices(budget, pitch) > 0:
            raise Decline(
                f"tile_indices is {indices}, but with rows of {pitch} elements the most that fit "
                f"{budget.ub_bytes} bytes of UB is {most_indices(budget, pitch)}"
            )
        raise Decline(
            f"one row of {pitch} elements needs {tile_bytes(budget, 1, pitch)} bytes of UB, but "
            f"there are {budget.ub_bytes}; the longest that fits has {most_elements(budget, 1)}"
        )


def require_whole(shapes: Shapes, table: Fused, elements: int) -> None:
    """Work on a table is done on the rows that are picked, so its inputs must have those rows."""
    for position in table.loads:
        if product(shapes.inputs[position]) != elements:
            raise Decline(
                f"a table of {elements} elements is made from inputs of as many, or of one, "
                f"but input {position} has {product(shapes.inputs[position])}"
            )


def indexed_anchor(graph: Graph, op: Primitive) -> Node:
    """The shapes of its operands must follow from those of the inputs."""
    anchor = only_anchor(graph, op)
    for node in region(anchor.operands)[1]:
        if "shape" in node.params:
            raise Decline(f"it fuses no {node.op.name} before {op.name}")
    return anchor


def fuse_indices(fuser: Fuser, indices: Node) -> Fused:
    block = ("index block", itemsize(indices.dtype), True)
    return fuser.before(indices, indices.dtype, "index", block)


def index_block(tiles: MatrixTiles, first: int, count: int) -> View:
    """Load or compute some indices, with the region that `fuse_indices` made."""
    return tiles.load(Tile((0, first), (count,)), tiles.carve("index block", (count,)))


F = TypeVar("F", bound=MatrixFacts)
S = TypeVar("S", bound=IndexedSettings)
R = TypeVar("R", bound=MatrixData)


class Indexed(MatrixStrategy[F, S, R]):
    priority = 30
    tile_sizes: ClassVar[tuple[str, ...]] = ("tile_indices", "tile_columns")  # settings and fields

    def resolved(self, plan: Plan[R], facts: F, config: S) -> dict[str, int]:
        return {key: getattr(plan.data, key) for key in self.tile_sizes}

    def candidates(
        self, shapes: Shapes, facts: F, hw: Hardware, config: S
    ) -> Iterator[dict[str, int]]:
        """Planners fill UB, but more and smaller tiles can overlap better."""
        with suppress(Decline):
            record = self.plan(shapes, facts, hw, config).data
            for key in self.tile_sizes:
                yield from ({key: size} for size in halves(getattr(record, key)))
        yield {"n_buffer_num": 3 - config.n_buffer_num}


def block_contradictions(plan: Plan) -> Iterator[str]:
    yield from launched(plan.data, "used_cores", plan.block_dim)
    yield from within(plan.data, n_buffer_num=COPIES)
    yield from at_least(plan.data, rows=0, inner=0, tile_indices=1)


def strip_contradictions(plan: Plan) -> Iterator[str]:
    r = plan.data
    yield from block_contradictions(plan)
    yield from at_least(r, tile_columns=1, pitch=max(1, min(r.tile_columns, r.inner)))
