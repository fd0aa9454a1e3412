"""The records and planners of `gather.rows` and `gather.resident`.

Both see the table as (outer, rows, inner), and the output as (outer, count, inner).
"""

import attrs

from tilecore.plugin import (
    Decline,
    Hardware,
    Plan,
    Shapes,
    align_up,
    c_field,
    ceil_div,
    product,
    setting,
    usable_cores,
)
from tilecore.strategies.fusion import Fused, fused_bytes, require_same_size
from tilecore.strategies.gather.rows import (
    LONG_ROW,
    TRANSFER_COST,
    Budget,
    IndexedSettings,
    RowSettings,
    lanes_of,
    most_indices,
    require_fit,
    strip_width,
    tile_bytes,
)
from tilecore.strategies.pieces import WORTH_A_TILE, even_piece

NARROW_ROWS = 65535  # the chip gathers 8- and 16-bit elements by 16-bit offsets


@attrs.frozen
class LookupData:
    outer: int = c_field("int64", doc="tables: the product of the axes before the indexed one")
    rows: int = c_field("int64", doc="rows of a table")
    inner: int = c_field("int64", doc="elements in a row")
    count: int = c_field("int64", doc="indices")
    used_cores: int = c_field("uint32")
    n_buffer_num: int = c_field("uint32", doc="copies of each buffer that is loaded or stored")
    tile_indices: int = c_field("uint32", doc="indices in a tile")
    pitch: int = c_field("uint32", doc="elements from one row of a tile to the next, in UB")


@attrs.frozen
class GatherRowsData(LookupData):
    tile_columns: int = c_field("uint32", doc="elements of a row in a tile")
    tiles: int = c_field("int64", doc="tiles in all")


@attrs.frozen
class GatherResidentData(LookupData):
    tile_tables: int = c_field("uint32", doc="tables that are in UB together")
    table_copies: int = c_field("uint32", doc="copies of their buffer")
    index_parts: int = c_field("uint32", doc="cores that load the same tables")
    tiles: int = c_field("int64", doc="tiles in all")


@attrs.frozen
class ResidentSettings(IndexedSettings):
    tile_tables: int | None = setting(None, "tables that are in UB together")
    always: bool = setting(False, "serve any table that fits, even if `gather.rows` looks quicker")


@attrs.frozen
class LookupFacts:
    table: str
    indices: str
    index_dtype: str
    positions: tuple[int, ...]  # of those two among the inputs
    start: int  # the table's indexed axes are [start, stop)
    stop: int
    element_bytes: int
    index_bytes: int
    after: Fused


def lookup_sizes(shapes: Shapes, facts: LookupFacts) -> tuple[int, int, int, int]:
    """outer, rows, inner and count"""
    table = shapes.inputs[facts.positions[0]]
    outer, inner = product(table[: facts.start]), product(table[facts.stop :])
    count = product(shapes.inputs[facts.positions[1]])
    require_same_size(shapes, facts.after, outer * count * inner)
    return outer, product(table[facts.start : facts.stop]), inner, count


def lookup_budget(facts: LookupFacts, hw: Hardware, copies: int, fixed_bytes: int) -> Budget:
    return Budget(
        ub_bytes=hw.usable_ub_bytes,
        lanes=lanes_of(hw, facts.after.narrowest),
        element_bytes=copies * facts.element_bytes + fused_bytes(facts.after, copies),
        index_lanes=lanes_of(hw, facts.index_bytes),
        index_bytes=copies * facts.index_bytes,
        fixed_bytes=fixed_bytes,
    )


def plan_rows(shapes: Shapes, facts: LookupFacts, hw: Hardware, config: RowSettings) -> Plan:
    outer, rows, inner, count = lookup_sizes(shapes, facts)
    cores = usable_cores(hw.vector_cores, config.max_cores)
    budget = lookup_budget(facts, hw, config.n_buffer_num, 0)

    # With fewer indices than cores, long rows are shared out too.
    wanted = min(cores // max(1, outer * count), inner * facts.element_bytes // LONG_ROW)
    width = strip_width(budget, inner, max(1, wanted), config)
    strips = ceil_div(inner, width)
    packs_rows = hw.dma.compact_rows and hw.dma.nddma_axes > 0 and width == inner
    pitch = width if packs_rows else align_up(width, budget.lanes)

    if config.tile_indices is None:
        least = WORTH_A_TILE // (width * facts.element_bytes + TRANSFER_COST)
        most = max(1, min(most_indices(budget, pitch), hw.dma.max_rows))
        indices = even_piece(count, most, least, outer * strips, cores)
    else:
        indices = config.tile_indices
    require_fit(budget, indices, pitch)
    tiles = outer * ceil_div(count, indices) * strips
    record = GatherRowsData(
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
    return Plan(record, block_dim=record.used_cores)


def plan_resident(
    shapes: Shapes, facts: LookupFacts, hw: Hardware, config: ResidentSettings
) -> Plan:
    outer, rows, inner, count = lookup_sizes(shapes, facts)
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
    if not config.always and config.tile_tables is None:
        require_worthwhile(table_bytes, row_bytes, ceil_div(count, parts))

    reloads = outer > cores and 4 * table_bytes <= hw.usable_ub_bytes
    table_copies = config.n_buffer_num if reloads else 1
    held = table_copies * align_up(table_bytes, hw.block_bytes)
    budget = lookup_budget(facts, hw, config.n_buffer_num, held)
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
    most = most_tables(budget, hw, table_bytes, table_copies, indices, pitch)
    if config.tile_tables is None:
        tables = even_piece(outer, most, WORTH_A_TILE // (table_bytes + row_bytes), 1, cores)
    else:
        tables = config.tile_tables
    if tables > most:
        raise Decline(
            f"tile_tables is {tables}, but with {indices} indices the most that fit "
            f"{budget.ub_bytes} bytes of UB is {most}"
        )
    groups, blocks = ceil_div(outer, tables), ceil_div(count, indices)
    parts = max(1, min(cores // groups, blocks))
    record = GatherResidentData(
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
    return Plan(record, block_dim=record.used_cores)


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
    """The budget's fixed bytes hold one table, which is known to fit."""
    room = budget.ub_bytes + budget.fixed_bytes
    tables = budget.ub_bytes // (copies * table_bytes + pitch * budget.element_bytes)
    while (
        copies * align_up(tables * table_bytes, hw.block_bytes)
        + tile_bytes(budget, indices, tables * pitch)
        > room
    ):
        tables -= 1
    return tables
