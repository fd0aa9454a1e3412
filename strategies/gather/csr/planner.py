"""The record and planner of `gather.csr`."""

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
    usable_cores,
)
from tilecore.strategies.fusion import require_same_size
from tilecore.strategies.gather.rows import (
    LONG_ROW,
    TRANSFER_COST,
    Budget,
    RowSettings,
    lanes_of,
    most_elements,
    most_indices,
    require_fit,
    strip_width,
)
from tilecore.strategies.gather.sums import SumFacts, flat_run, sum_tile_bytes
from tilecore.strategies.pieces import WORTH_A_TILE, even_piece

INT32_MAX = 2**31 - 1
SEARCH_BUFFERS = 4  # of offsets' dtype, beside the window


@attrs.frozen
class CsrMatmulData:
    rows: int = c_field("int64", doc="rows of the sparse matrix")
    nonzeros: int = c_field("int64")
    dense_rows: int = c_field("int64", doc="columns of the sparse matrix")
    inner: int = c_field("int64", doc="elements in a row of the dense matrix")
    tiles: int = c_field("int64", doc="tiles of the path, which has rows + nonzeros steps")
    used_cores: int = c_field("uint32")
    path_cores: int = c_field("uint32", doc="cores that take tiles of the path")
    n_buffer_num: int = c_field("uint32", doc="copies of each buffer that is loaded or stored")
    tile_indices: int = c_field("uint32", doc="steps of the path in a tile")
    tile_columns: int = c_field("uint32", doc="elements of a dense row in a tile")
    pitch: int = c_field("uint32", doc="elements from one row of a tile to the next, in UB")
    flat_run: int = c_field("uint32", doc="elements in a tile of the first and the last phase")


def csr_sizes(shapes: Shapes, facts: SumFacts) -> tuple[int, int, int, int]:
    """rows, nonzeros, dense_rows and inner"""
    dense = shapes.inputs[facts.positions[3]]
    nonzeros, rows = shapes.inputs[facts.positions[0]][0], shapes.inputs[facts.positions[2]][0] - 1
    return rows, nonzeros, dense[0], product(dense[1:])


def plan_csr(shapes: Shapes, facts: SumFacts, hw: Hardware, config: RowSettings) -> Plan:
    rows, nonzeros, dense_rows, inner = csr_sizes(shapes, facts)
    steps = rows + nonzeros
    require_same_size(shapes, facts.after, rows * inner)
    cores = usable_cores(hw.vector_cores, config.max_cores)
    if facts.sizes[2] == 4 and steps + cores > INT32_MAX:
        raise Decline(f"{rows} rows and {nonzeros} values together need int64 offsets")
    budget = csr_budget(facts, hw, config.n_buffer_num)

    # Strips of a long row leave room for more steps, which share one search for their rows.
    width = strip_width(budget, inner, max(1, inner * facts.sizes[3] // LONG_ROW), config)
    pitch = align_up(width, budget.lanes)
    if config.tile_indices is None:
        least = WORTH_A_TILE // (inner * facts.sizes[3] + TRANSFER_COST)
        indices = even_piece(steps, max(1, most_indices(budget, pitch)), least, 1, cores)
    else:
        indices = config.tile_indices
    require_fit(budget, indices, pitch)

    run = flat_run(rows * inner, most_elements(budget, indices), budget.lanes, cores, facts)
    tiles = ceil_div(steps, indices)
    record = CsrMatmulData(
        rows=rows,
        nonzeros=nonzeros,
        dense_rows=dense_rows,
        inner=inner,
        tiles=tiles,
        used_cores=max(1, min(cores, max(tiles, ceil_div(rows * inner, run)))),
        path_cores=min(cores, tiles),
        n_buffer_num=config.n_buffer_num,
        tile_indices=indices,
        tile_columns=width,
        pitch=pitch,
        flat_run=run,
    )
    sums = (rows + record.path_cores) * inner * facts.sum_bytes
    workspace = sums + record.path_cores * facts.sizes[2]
    return Plan(record, record.used_cores, workspace_bytes=workspace, schedule_mode=1)


def csr_budget(facts: SumFacts, hw: Hardware, copies: int) -> Budget:
    offset_bytes = facts.sizes[2]
    loaded = copies * (facts.sizes[0] + facts.sizes[1])
    return Budget(
        ub_bytes=hw.usable_ub_bytes,
        lanes=lanes_of(hw, facts.after.narrowest),
        element_bytes=sum_tile_bytes(facts, copies),
        index_lanes=1,
        index_bytes=loaded + facts.sum_bytes + (1 + SEARCH_BUFFERS) * offset_bytes,
        fixed_bytes=(2 * copies + SEARCH_BUFFERS + 3) * hw.block_bytes,  # padding, and the cursor
    )
