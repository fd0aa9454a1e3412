"""A fold over the rows that `np.take` picks, as in an embedding bag."""

from collections.abc import Iterator

import attrs
import numpy as np

from tilecore.plugin import (
    COMBINE,
    TAKE,
    WORTH_A_TILE,
    Core,
    Decline,
    Graph,
    Grid,
    Hardware,
    Node,
    Plan,
    Shapes,
    Tile,
    align_up,
    c_field,
    ceil_div,
    even_piece,
    itemsize,
    kind_of,
    product,
    region,
    usable_cores,
    widened,
)
from tilecore.strategies.agreement import at_least, equal
from tilecore.strategies.gather.lookup import LookupFacts
from tilecore.strategies.gather.tiles import (
    LONG_ROW,
    TRANSFER_COST,
    Indexed,
    RowSettings,
    StripData,
    budget_of,
    buffers_of,
    fuse_indices,
    index_block,
    most_indices,
    require_fit,
    require_whole,
    strip_contradictions,
    strip_width,
)
from tilecore.strategies.matching import anchor_names
from tilecore.strategies.matrix_tiles import (
    Fused,
    Fuser,
    MatrixTiles,
    broadcast_runs,
    output_shape,
    runs_last,
)

NARROWEST_STRIP = 512  # bytes; with less, storing the picked rows in GM is quicker


@attrs.frozen(field_transformer=runs_last)
class BagsData(StripData):
    bags: int = c_field("int64", doc="rows of the result")
    bag_size: int = c_field("int64", doc="indices whose rows are reduced to one; none is split")
    tiles: int = c_field("int64", doc="tiles in all")


@attrs.frozen
class BagsFacts(LookupFacts):
    terms: Fused  # from the picked rows to what is folded
    lookup: Node
    fold: str
    wide: str  # the dtype of the fold


@attrs.frozen
class BagsSizes:
    rows: int
    inner: int
    bags: int
    bag_size: int
    broadcast_runs: list[list[int]]


def bags_sizes(shapes: Shapes, facts: BagsFacts) -> BagsSizes:
    table, indices = facts.table.shape(shapes), facts.indices.shape(shapes)
    rows, inner = product(table[: facts.stop]), product(table[facts.stop :])
    bags = product(indices[:-1])
    require_whole(shapes, facts.table, rows * inner)
    picked = list(indices)
    for size in table[facts.stop :]:
        picked.append(size)
    fulls = [table, indices, picked, output_shape(shapes, bags * inner)]
    runs = broadcast_runs(shapes, [facts.table, facts.indices, facts.terms, facts.after], fulls)
    return BagsSizes(rows, inner, bags, indices[-1], runs)


def plan_bags(
    shapes: Shapes, facts: BagsFacts, hw: Hardware, config: RowSettings
) -> Plan[BagsData]:
    sizes = bags_sizes(shapes, facts)
    inner, bags, size = sizes.inner, sizes.bags, sizes.bag_size
    if bags * size * inner == 0:
        raise Decline("no row is picked")
    key, cores = min(1, len(sizes.broadcast_runs)), usable_cores(hw.vector_cores, config.max_cores)
    budget = budget_of(facts.buffers[key], hw, config.n_buffer_num, 0)
    least = size if config.tile_indices is None else config.tile_indices
    if least % size != 0:
        raise Decline(f"tile_indices is {least}, but a tile holds whole bags of {size}")
    wanted = min(cores // bags, inner * facts.element_bytes // LONG_ROW)
    width = strip_width(budget, inner, max(1, wanted), config, least)
    if config.tile_columns is None and width < min(inner, NARROWEST_STRIP // facts.element_bytes):
        raise Decline(f"a bag of {size} rows fits UB only in strips of {width} elements")
    strips, pitch = ceil_div(inner, width), align_up(width, budget.lanes)
    indices = least
    if config.tile_indices is None:
        most = max(1, min(most_indices(budget, pitch), hw.dma.max_rows) // size)
        worthwhile = WORTH_A_TILE // (size * (width * facts.element_bytes + TRANSFER_COST))
        indices = size * even_piece(bags, most, worthwhile, strips, cores)
    require_fit(budget, indices, pitch)
    tiles = ceil_div(bags * size, indices) * strips
    record = BagsData(
        broadcast_runs=sizes.broadcast_runs,
        rows=sizes.rows,
        inner=inner,
        bags=bags,
        bag_size=size,
        tiles=tiles,
        used_cores=min(cores, tiles),
        n_buffer_num=config.n_buffer_num,
        tile_indices=indices,
        tile_columns=width,
        pitch=pitch,
    )
    return Plan(record, record.used_cores, tiling_key=key)


class Bags(Indexed[BagsFacts, RowSettings, BagsData]):
    """A gather, reduced along the last axis of the indices. The picked rows never reach GM.

    for batch of bags, strip of columns in this core's share:    # last ones may be short
        load the indices; load the strip of each one's row; reduce each bag; store
    """

    name = "gather.bags"
    record = BagsData
    settings = RowSettings
    plan = staticmethod(plan_bags)

    def match(self, graph: Graph, hw: Hardware, config: RowSettings) -> BagsFacts:
        lookup, fold = _lookup_and_fold(graph)
        (table, indices), (terms,) = lookup.operands, fold.operands
        size, wide = itemsize(table.dtype), widened(fold.dtype)
        fuser = Fuser(graph, hw, config.compute, _combine(fold.op.name), staged=True)
        picked = fuser.before(table, table.dtype, "table", ("picked rows", size, True))
        block = fuse_indices(fuser, indices)
        between = fuser.between(lookup, terms, wide, "term", ("terms", itemsize(wide), False))
        after = fuser.after(fold, wide, ("folded", itemsize(wide), True))
        return BagsFacts(
            table=picked,
            indices=block,
            terms=between,
            after=after,
            loads=fuser.loads,
            buffers=buffers_of([picked, between, after], [block]),
            lookup=lookup,
            start=0,
            stop=lookup.params["stop"],
            element_bytes=size,
            fold=fold.op.name,
            wide=wide,
        )

    def kernel(self, core: Core, r: BagsData, facts: BagsFacts) -> None:
        copies, elements, size = r.n_buffer_num, r.tile_indices * r.pitch, r.bag_size
        indices = MatrixTiles(core, r, facts.indices, r.bags * size, r.tile_indices, copies)
        table = MatrixTiles(core, r, facts.table, r.inner, elements, copies)
        between = MatrixTiles(core, r, facts.terms, r.inner, elements, copies)
        after = MatrixTiles(core, r, facts.after, r.inner, elements, copies)
        grid = Grid((r.bags, r.inner), (r.tile_indices // size, r.tile_columns))
        for (bag, column), (bags, width) in grid.tiles(core, r.used_cores):
            block = index_block(indices, bag * size, bags * size)
            picked = table.carve("picked rows", (bags * size, r.pitch))
            table.gather(picked, width, block, r.rows, column)
            terms = between.carve("terms", picked.shape, facts.wide)
            tile = Tile((bag * size, column), (bags * size, width))
            between.load(tile, terms, {facts.lookup: picked})
            folded = after.carve("folded", (bags, r.pitch), facts.wide)
            core.fold(_combine(facts.fold), folded, terms.reshape(bags, size, r.pitch), 1)
            if facts.fold == "mean":
                core.map(np.divide, folded, folded, size)
            after.store(Tile((bag, column), (bags, width)), folded)

    def contradictions(self, plan: Plan[BagsData], facts: BagsFacts) -> Iterator[str]:
        r = plan.data
        yield from strip_contradictions(plan)
        yield from at_least(r, bag_size=1)
        yield from equal(r, tile_indices=align_up(r.tile_indices, r.bag_size))
        blocks = ceil_div(r.bags * r.bag_size, r.tile_indices)
        yield from equal(r, tiles=blocks * ceil_div(r.inner, r.tile_columns))

    def expected_sizes(self, shapes: Shapes, facts: BagsFacts) -> dict[str, object]:
        return attrs.asdict(bags_sizes(shapes, facts))

    def describe(self, r: BagsData, facts: BagsFacts) -> Iterator[str]:
        yield f"{r.bags} bags of {r.bag_size} indices pick from a table of {[r.rows, r.inner]}"
        yield f"{r.tiles} tiles of {r.tile_indices} indices by {r.tile_columns} columns"


def _combine(fold: str) -> np.ufunc:
    return COMBINE["sum" if fold == "mean" else fold]


def _lookup_and_fold(graph: Graph) -> tuple[Node, Node]:
    if (
        len(graph.anchors) != 2
        or graph.anchors[0].op is not TAKE
        or graph.anchors[1].kind != "fold"
    ):
        message = (
            f"it supports a take and then a reduction, and this graph has {anchor_names(graph)}"
        )
        raise Decline(message, kind="unrelated")
    lookup, fold = graph.anchors
    is_chain = lookup in region(fold.operands)[0] and lookup not in region(graph.outputs)[0]
    if not is_chain or any(node.kind == "map" and node.op.shape for node in graph.nodes):
        raise Decline("the picked rows must go only into the reduction, with no explicit broadcast")
    if fold.op.name not in ("sum", "mean", "max", "min") or kind_of(fold.dtype) != "float":
        raise Decline(f"it takes no {fold.op.name} of {fold.dtype}")
    bag_axis = lookup.operands[1].rank - 1
    is_bag = fold.params["axes"] == (bag_axis,) and fold.operands[0].rank == lookup.rank
    if lookup.params["start"] or not is_bag:
        raise Decline(
            "it picks along a table's first axis, and reduces along the last axis of the indices"
        )
    return lookup, fold
