"""The kernels of `gather.rows` and `gather.resident`."""

from tilecore.plugin import Core, View, ceil_div, share, unravel
from tilecore.strategies.fusion import FusedTiles
from tilecore.strategies.gather.lookup.planner import (
    GatherResidentData,
    GatherRowsData,
    LookupData,
    LookupFacts,
)
from tilecore.strategies.pieces import dealt, piece_at


def rows_kernel(core: Core, r: GatherRowsData, facts: LookupFacts) -> None:
    grid = (r.outer, ceil_div(r.count, r.tile_indices), ceil_div(r.inner, r.tile_columns))
    indices, tile, after = _buffers(core, r, facts, r.tile_indices)
    for job in dealt(core, r.tiles, r.used_cores):
        table, block, strip = unravel(job, grid)
        first, count = piece_at(block, r.tile_indices, r.count)
        column, width = piece_at(strip, r.tile_columns, r.inner)
        core.load(indices[:count], facts.indices, first)
        origin = table * r.rows * r.inner + column
        core.gather(tile[:count, :width], facts.table, indices[:count], r.rows, r.inner, origin)
        after.store(tile[:count], width, (table * r.count + first) * r.inner + column, r.inner)


def resident_kernel(core: Core, r: GatherResidentData, facts: LookupFacts) -> None:
    groups, blocks = ceil_div(r.outer, r.tile_tables), ceil_div(r.count, r.tile_indices)
    shape, dtype = (r.tile_tables, r.rows, r.inner), facts.after.node.dtype
    resident = core.alloc(facts.table, "ub", shape, dtype, r.table_copies)
    indices, tile, after = _buffers(core, r, facts, r.tile_tables)
    for job in dealt(core, groups * r.index_parts, r.used_cores):
        group, part = divmod(job, r.index_parts)
        table, tables = piece_at(group, r.tile_tables, r.outer)
        core.load(resident[:tables], facts.table, table * r.rows * r.inner)
        rows = resident[:tables].transpose(1, 0, 2)
        for block in core.loop(*share(blocks, r.index_parts, part)):
            first, count = piece_at(block, r.tile_indices, r.count)
            core.load(indices[:count], facts.indices, first)
            picked = tile[:tables, : count * r.inner].reshape(tables, count, r.inner)
            core.take(picked.transpose(1, 0, 2), rows, indices[:count])
            offset = (table * r.count + first) * r.inner
            after.store(tile[:tables], count * r.inner, offset, r.count * r.inner)


def _buffers(
    core: Core, r: LookupData, facts: LookupFacts, tile_rows: int
) -> tuple[View, View, FusedTiles]:
    copies = r.n_buffer_num
    return (
        core.alloc("index block", "ub", (r.tile_indices,), facts.index_dtype, copies),
        core.alloc("picked rows", "ub", (tile_rows, r.pitch), facts.after.node.dtype, copies),
        FusedTiles(core, facts.after, tile_rows * r.pitch, copies),
    )
