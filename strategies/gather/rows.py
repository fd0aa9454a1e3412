"""`np.take` from a table that stays in GM."""

from collections.abc import Iterator

import attrs

from tilecore.plugin import (
    WORTH_A_TILE,
    Core,
    Grid,
    Hardware,
    Plan,
    Shapes,
    Tile,
    align_up,
    c_field,
    ceil_div,
    even_piece,
    usable_cores,
)
from tilecore.strategies.agreement import equal
from tilecore.strategies.gather.lookup import (
    Lookup,
    LookupData,
    LookupFacts,
    lookup_sizes,
)
from tilecore.strategies.gather.tiles import (
    LONG_ROW,
    TRANSFER_COST,
    RowSettings,
    budget_of,
    index_block,
    most_indices,
    require_fit,
    strip_contradictions,
    strip_width,
)
from tilecore.strategies.matrix_tiles import (
    MatrixTiles,
    runs_last,
)


@attrs.frozen(field_transformer=runs_last)
class GatherRowsData(LookupData):
    tile_columns: int = c_field("uint32", doc="elements of a row in a tile")
    tiles: int = c_field("int64", doc="tiles in all")


def plan_rows(
    shapes: Shapes, facts: LookupFacts, hw: Hardware, config: RowSettings
) -> Plan[GatherRowsData]:
    sizes = lookup_sizes(shapes, facts)
    outer, rows, inner, count = sizes.outer, sizes.rows, sizes.inner, sizes.count
    key = min(1, len(sizes.broadcast_runs))
    cores = usable_cores(hw.vector_cores, config.max_cores)
    budget = budget_of(facts.buffers[key], hw, config.n_buffer_num, 0)

    # With fewer indices than cores, long rows are shared out too.
    wanted = min(cores // max(1, outer * count), inner * facts.element_bytes // LONG_ROW)
    width = strip_width(budget, inner, max(1, wanted), config, 1)
    strips = ceil_div(inner, width)
    pitch = align_up(width, budget.lanes)  # each row is a transfer, so it starts on a block

    if config.tile_indices is None:
        least = WORTH_A_TILE // (width * facts.element_bytes + TRANSFER_COST)
        most = max(1, min(most_indices(budget, pitch), hw.dma.max_rows))
        indices = even_piece(count, most, least, outer * strips, cores)
    else:
        indices = config.tile_indices
    require_fit(budget, indices, pitch)
    tiles = outer * ceil_div(count, indices) * strips
    record = GatherRowsData(
        broadcast_runs=sizes.broadcast_runs,
        outer=outer,
        rows=rows,
        inner=inner,
        count=count,
        used_cores=max(1, min(cores, tiles)),
        n_buffer_num=config.n_buffer_num,
        tile_indices=indices,
        pitch=pitch,
        tile_columns=width,
        tiles=tiles,
    )
    return Plan(record, record.used_cores, tiling_key=key)


class RowTransfers(Lookup[RowSettings, GatherRowsData]):
    """One transfer for each index, from a table of any size.

    for table, batch of indices, strip of columns in this core's share:  # last ones may be short
        load the indices; load the strip of each one's row; store
    """

    name = "gather.rows"
    record = GatherRowsData
    settings = RowSettings
    plan = staticmethod(plan_rows)

    def kernel(self, core: Core, r: GatherRowsData, facts: LookupFacts) -> None:
        copies, elements = r.n_buffer_num, r.tile_indices * r.pitch
        indices = MatrixTiles(core, r, facts.indices, r.count, r.tile_indices, copies)
        tables = MatrixTiles(core, r, facts.table, r.inner, elements, copies)
        after = MatrixTiles(core, r, facts.after, r.inner, elements, copies)
        grid = Grid((r.outer, r.count, r.inner), (1, r.tile_indices, r.tile_columns))
        for (table, first, column), (_, count, width) in grid.tiles(core, r.used_cores):
            block = index_block(indices, first, count)
            picked = tables.carve("picked rows", (count, r.pitch))
            tables.gather(picked, width, block, r.rows, table * r.rows * r.inner + column)
            after.store(Tile((table * r.count + first, column), (count, width)), picked)

    def contradictions(self, plan: Plan[GatherRowsData], facts: LookupFacts) -> Iterator[str]:
        r = plan.data
        yield from strip_contradictions(plan)
        blocks, strips = ceil_div(r.count, r.tile_indices), ceil_div(r.inner, r.tile_columns)
        yield from equal(r, tiles=r.outer * blocks * strips)

    def describe(self, r: GatherRowsData, facts: LookupFacts) -> Iterator[str]:
        yield from super().describe(r, facts)
        yield f"{r.tiles} tiles of {r.tile_indices} indices by {r.tile_columns} columns"
