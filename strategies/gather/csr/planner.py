"""The record and planner of `gather.csr`."""

import attrs

from tilecore.plugin import (
    WORTH_A_TILE,
    Decline,
    Hardware,
    Node,
    Plan,
    Shapes,
    align_up,
    c_field,
    ceil_div,
    even_piece,
    product,
    usable_cores,
)
from tilecore.strategies.gather.sums import flat_run
from tilecore.strategies.gather.tiles import (
    LONG_ROW,
    TRANSFER_COST,
    Budget,
    Buffers,
    RowSettings,
    budget_of,
    most_elements,
    most_indices,
    require_fit,
    require_whole,
    strip_width,
)
from tilecore.strategies.matrix_tiles import (
    Fused,
    MatrixData,
    broadcast_runs,
    output_shape,
    runs_last,
)

INT32_MAX = 2**31 - 1
PATH_BUFFERS = 5  # that `Path` has beside its cursor, each with an offset for every step


@attrs.frozen(field_transformer=runs_last)
class CsrMatmulData(MatrixData):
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


@attrs.frozen
class CsrFacts:
    values: Fused
    columns: Fused
    dense: Fused
    after: Fused
    loads: int
    buffers: tuple[Buffers, ...]
    offsets: Node
    offsets_at: int  # among the inputs
    offset_bytes: int
    element_bytes: int
    sum_bytes: int  # 16-bit floats are added as float32


@attrs.frozen
class CsrSizes:
    rows: int
    nonzeros: int
    dense_rows: int
    inner: int
    broadcast_runs: list[list[int]]


def csr_sizes(shapes: Shapes, facts: CsrFacts) -> CsrSizes:
    values, dense = facts.values.shape(shapes), facts.dense.shape(shapes)
    rows, inner = shapes.inputs[facts.offsets_at][0] - 1, product(dense[1:])
    require_whole(shapes, facts.dense, dense[0] * inner)
    fulls = [values, values, dense, output_shape(shapes, rows * inner)]
    runs = broadcast_runs(shapes, [facts.values, facts.columns, facts.dense, facts.after], fulls)
    return CsrSizes(rows, values[0], dense[0], inner, runs)


def plan_csr(
    shapes: Shapes, facts: CsrFacts, hw: Hardware, config: RowSettings
) -> Plan[CsrMatmulData]:
    sizes = csr_sizes(shapes, facts)
    rows, nonzeros, inner = sizes.rows, sizes.nonzeros, sizes.inner
    steps, key = rows + nonzeros, min(1, len(sizes.broadcast_runs))
    cores = usable_cores(hw.vector_cores, config.max_cores)
    if facts.offset_bytes == 4 and steps + cores > INT32_MAX:
        raise Decline(f"{rows} rows and {nonzeros} values together need int64 offsets")
    budget = csr_budget(facts, hw, key, config.n_buffer_num)

    # Strips of a long row leave room for more steps, which share one search for their rows.
    width = strip_width(budget, inner, max(1, inner * facts.element_bytes // LONG_ROW), config, 1)
    pitch = align_up(width, budget.lanes)
    if config.tile_indices is None:
        least = WORTH_A_TILE // (inner * facts.element_bytes + TRANSFER_COST)
        indices = even_piece(steps, max(1, most_indices(budget, pitch)), least, 1, cores)
    else:
        indices = config.tile_indices
    require_fit(budget, indices, pitch)

    run = flat_run(
        rows * inner, most_elements(budget, indices), budget.lanes, cores, facts.sum_bytes
    )
    tiles = ceil_div(steps, indices)
    record = CsrMatmulData(
        broadcast_runs=sizes.broadcast_runs,
        rows=rows,
        nonzeros=nonzeros,
        dense_rows=sizes.dense_rows,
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
    workspace = sums + record.path_cores * facts.offset_bytes
    return Plan(record, record.used_cores, key, workspace_bytes=workspace, schedule_mode=1)


def csr_budget(facts: CsrFacts, hw: Hardware, key: int, copies: int) -> Budget:
    """Each buffer of steps may end in padding, and the cursor takes a block."""
    blocks = PATH_BUFFERS + 1
    for buffer in facts.buffers[key].of_indices.buffers:
        blocks += copies if buffer.moved else 1
    budget = budget_of(facts.buffers[key], hw, copies, blocks * hw.block_bytes)
    step_bytes = budget.index_bytes + PATH_BUFFERS * facts.offset_bytes
    return attrs.evolve(budget, index_unit=1, index_bytes=step_bytes)
