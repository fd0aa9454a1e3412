"""`np.take` from tables that are loaded whole."""

from collections.abc import Iterator

import attrs

from tilecore.plugin import (
    WORTH_A_TILE,
    Core,
    Decline,
    Graph,
    Grid,
    Hardware,
    Plan,
    Shapes,
    Tile,
    align_up,
    c_field,
    ceil_div,
    even_piece,
    setting,
    share,
    usable_cores,
)
from tilecore.strategies.agreement import COPIES, at_least, equal, within
from tilecore.strategies.gather.lookup import (
    Lookup,
    LookupData,
    LookupFacts,
    lookup_sizes,
)
from tilecore.strategies.gather.tiles import (
    LONG_ROW,
    TRANSFER_COST,
    Budget,
    IndexedSettings,
    block_contradictions,
    budget_of,
    index_block,
    most_indices,
    require_fit,
    tile_bytes,
    without_scratch,
)
from tilecore.strategies.matrix_tiles import (
    MatrixTiles,
    runs_last,
)

NARROW_ROWS = 65535  # the chip gathers 8- and 16-bit elements by 16-bit offsets


@attrs.frozen(field_transformer=runs_last)
class GatherResidentData(LookupData):
    tile_tables: int = c_field("uint32", doc="tables that are in UB together")
    table_copies: int = c_field("uint32", doc="copies of their buffer")
    index_parts: int = c_field("uint32", doc="cores that load the same tables")
    tiles: int = c_field("int64", doc="tiles in all")


@attrs.frozen
class ResidentSettings(IndexedSettings):
    tile_tables: int | None = setting(None, "tables that are in UB together")
    always: bool = setting(False, "take any table that fits, even if `gather.rows` looks quicker")


def plan_resident(
    shapes: Shapes, facts: LookupFacts, hw: Hardware, config: ResidentSettings
) -> Plan[GatherResidentData]:
    sizes = lookup_sizes(shapes, facts)
    outer, rows, inner, count = sizes.outer, sizes.rows, sizes.inner, sizes.count
    key = min(1, len(sizes.broadcast_runs))
    cores = usable_cores(hw.vector_cores, config.max_cores)
    row_bytes = inner * facts.element_bytes
    if outer * count * inner == 0:
        raise Decline("the output is empty, so no table is needed")
    if row_bytes > hw.usable_ub_bytes // rows:
        raise Decline(f"a table of {rows * row_bytes} bytes exceeds the {hw.usable_ub_bytes} of UB")
    if row_bytes < 4 and rows > NARROW_ROWS:
        raise Decline(f"{rows} rows of {row_bytes} bytes exceed the {NARROW_ROWS} that UB gathers")
    table_bytes = rows * row_bytes
    parts = max(1, min(cores // outer, count // ceil_div(WORTH_A_TILE, row_bytes)))
    reach = NARROW_ROWS // (rows * inner) if facts.element_bytes < 4 else outer  # in tables
    chooses = not config.always and config.tile_tables is None
    if chooses:
        if reach < 1:
            raise Decline(f"{rows * inner} elements exceed the {NARROW_ROWS} that UB gathers")
        require_worthwhile(table_bytes, row_bytes, ceil_div(count, parts))

    reloads = outer > cores and 4 * table_bytes <= hw.usable_ub_bytes
    table_copies = config.n_buffer_num if reloads else 1
    held = table_copies * align_up(table_bytes, hw.block_bytes)
    budget = budget_of(facts.buffers[key], hw, config.n_buffer_num, held)
    if not chooses and most_indices(budget, inner) < 1:
        budget = without_scratch(budget)
    fitting = most_indices(budget, inner)
    if fitting < 1:
        raise Decline(
            f"a table and one row need {tile_bytes(budget, 1, inner)} bytes of UB, "
            f"but there are {budget.ub_bytes}"
        )
    if config.tile_indices is None:
        sharing = 1 if config.tile_tables is None else 2 * config.tile_tables
        indices = even_piece(count, max(1, fitting // sharing), 1, 1, parts)
    else:
        indices = config.tile_indices
    require_fit(budget, indices, inner)

    # Each table's results are a row of the tile. Rows that lie apart in the output are padded.
    pitch = count * inner if indices >= count else align_up(indices * inner, budget.lanes)
    if config.tile_tables is None:
        most = min(reach, most_tables(budget, hw, table_bytes, table_copies, indices, pitch))
        least = WORTH_A_TILE // (table_bytes + row_bytes)
        tables = even_piece(outer, max(1, most), least, 1, cores)
    else:
        tables = config.tile_tables
    most = most_tables(without_scratch(budget), hw, table_bytes, table_copies, indices, pitch)
    if tables > most:
        raise Decline(
            f"tile_tables is {tables}, but with {indices} indices the most that fit "
            f"{budget.ub_bytes} bytes of UB is {most}"
        )
    groups, blocks = ceil_div(outer, tables), ceil_div(count, indices)
    parts = max(1, min(cores // groups, blocks))
    record = GatherResidentData(
        broadcast_runs=sizes.broadcast_runs,
        outer=outer,
        rows=rows,
        inner=inner,
        count=count,
        used_cores=min(cores, groups * parts),
        n_buffer_num=config.n_buffer_num,
        tile_indices=indices,
        pitch=pitch,
        tile_tables=tables,
        table_copies=table_copies,
        index_parts=parts,
        tiles=groups * blocks,
    )
    return Plan(record, record.used_cores, tiling_key=key)


def require_worthwhile(table_bytes: int, row_bytes: int, served: int) -> None:
    """Loading a table must cost less than the `served` row transfers that it replaces."""
    if row_bytes >= LONG_ROW:
        raise Decline(
            f"rows of {row_bytes} bytes are worth a transfer each; "
            "the setting always=true uses it anyway"
        )
    if served < ceil_div(table_bytes, row_bytes + TRANSFER_COST):
        raise Decline(
            f"a core would load {table_bytes} bytes of table to save {served} transfers of "
            f"{row_bytes} bytes; the setting always=true uses it anyway"
        )


def most_tables(
    budget: Budget, hw: Hardware, table_bytes: int, copies: int, indices: int, pitch: int
) -> int:
    """The budget's fixed bytes hold one table."""
    room = budget.ub_bytes + budget.fixed_bytes
    tables = budget.ub_bytes // (copies * table_bytes + pitch * budget.element_bytes)
    while tables > 0 and (
        copies * align_up(tables * table_bytes, hw.block_bytes)
        + tile_bytes(budget, indices, tables * pitch)
        > room
    ):
        tables -= 1
    return tables


class ResidentTable(Lookup[ResidentSettings, GatherResidentData]):
    """Tables that stay in UB while the indices stream past.

    for group of tables, part of the indices in this core's share:
        load the tables
        for batch of indices in the part:       # the last may be short
            load the indices; pick the rows within UB; store
    """

    name = "gather.resident"
    priority = 31
    record = GatherResidentData
    settings = ResidentSettings
    plan = staticmethod(plan_resident)
    picks_in_ub = True
    tile_sizes = ("tile_indices", "tile_tables")

    def match(self, graph: Graph, hw: Hardware, config: ResidentSettings) -> LookupFacts:
        facts = super().match(graph, hw, config)
        if facts.table.node.kind != "input":
            raise Decline("it keeps an input in UB, and this table is computed")
        return facts

    def kernel(self, core: Core, r: GatherResidentData, facts: LookupFacts) -> None:
        source, copies, elements = facts.table.node, r.n_buffer_num, r.tile_tables * r.pitch
        shape = (r.tile_tables, r.rows, r.inner)
        resident = core.alloc(source.name, "ub", shape, source.dtype, r.table_copies)
        indices = MatrixTiles(core, r, facts.indices, r.count, r.tile_indices, copies)
        results = MatrixTiles(core, r, facts.table, r.inner, elements, copies)
        after = MatrixTiles(core, r, facts.after, r.count * r.inner, elements, copies)
        groups = Grid((r.outer, r.index_parts), (r.tile_tables, 1))
        blocks = Grid((r.count,), (r.tile_indices,))
        for (table, part), (tables, _) in groups.tiles(core, r.used_cores):
            core.load(resident[:tables], source.tensor, table * r.rows * r.inner)
            rows = resident[:tables].transpose(1, 0, 2)
            for number in core.loop(*share(blocks.count, r.index_parts, part)):
                (first,), (count,) = blocks.tile(number)
                block = index_block(indices, first, count)
                room, width = results.carve("picked rows", (tables, r.pitch)), count * r.inner
                picked = room[:, :width].reshape(tables, count, r.inner)
                core.take(picked.transpose(1, 0, 2), rows, block)
                after.store(Tile((table, first * r.inner), (tables, width)), room)

    def contradictions(self, plan: Plan[GatherResidentData], facts: LookupFacts) -> Iterator[str]:
        r = plan.data
        yield from block_contradictions(plan)
        yield from at_least(r, tile_tables=1, pitch=min(r.tile_indices, r.count) * r.inner)
        groups, blocks = ceil_div(r.outer, r.tile_tables), ceil_div(r.count, r.tile_indices)
        yield from within(r, table_copies=COPIES, index_parts=(1, blocks))
        yield from equal(r, tiles=groups * blocks)

    def describe(self, r: GatherResidentData, facts: LookupFacts) -> Iterator[str]:
        yield from super().describe(r, facts)
        yield f"UB holds {[r.tile_tables, r.rows, r.inner]} of it, on {r.index_parts} cores at once"
        yield f"{r.tiles} tiles of {r.tile_indices} indices"

    def candidates(
        self, shapes: Shapes, facts: LookupFacts, hw: Hardware, config: ResidentSettings
    ) -> Iterator[dict[str, int]]:
        yield {"always": True}
        yield from super().candidates(shapes, facts, hw, config)
