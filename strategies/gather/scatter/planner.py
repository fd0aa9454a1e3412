"""The record and planner of `gather.scatter`."""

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
from tilecore.strategies.fusion import require_same_size
from tilecore.strategies.gather.rows import (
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
from tilecore.strategies.pieces import even_piece

SPARE_WORKSPACE = 2**26  # bytes; the planner's parts take no more than this, or than the updates
BARRIER_COST = 32768  # bytes that a core could move while it passes a barrier


@attrs.frozen
class ScatterAddData:
    rows: int = c_field("int64", doc="rows of the base")
    inner: int = c_field("int64", doc="elements in a row")
    count: int = c_field("int64", doc="indices")
    jobs: int = c_field("int64", doc="parts times strips of columns")
    used_cores: int = c_field("uint32")
    n_buffer_num: int = c_field("uint32", doc="copies of each buffer")
    index_parts: int = c_field("uint32", doc="runs of indices, each with sums of its own")
    tile_indices: int = c_field("uint32", doc="indices in a tile")
    tile_columns: int = c_field("uint32", doc="elements of a row in a tile")
    pitch: int = c_field("uint32", doc="elements from one row of a tile to the next, in UB")
    flat_run: int = c_field("uint32", doc="elements in a tile of the first and the last phase")


@attrs.frozen
class ScatterSettings(RowSettings):
    index_parts: int | None = setting(
        None, "runs of indices that are added up apart, each in a copy of the base", high=65535
    )


def scatter_sizes(shapes: Shapes, facts: SumFacts) -> tuple[int, int, int]:
    """rows, inner and count"""
    base = shapes.inputs[facts.positions[0]]
    return base[0], product(base[1:]), product(shapes.inputs[facts.positions[1]])


def plan_scatter(shapes: Shapes, facts: SumFacts, hw: Hardware, config: ScatterSettings) -> Plan:
    rows, inner, count = scatter_sizes(shapes, facts)
    size = rows * inner
    require_same_size(shapes, facts.after, size)
    cores = usable_cores(hw.vector_cores, config.max_cores)
    budget = Budget(
        ub_bytes=hw.usable_ub_bytes,
        lanes=lanes_of(hw, facts.after.narrowest),
        element_bytes=sum_tile_bytes(facts, config.n_buffer_num),
        index_lanes=lanes_of(hw, facts.sizes[1]),
        index_bytes=config.n_buffer_num * facts.sizes[1],
        fixed_bytes=0,
    )
    if config.index_parts is None:
        parts = quickest_parts(rows, inner, count, cores, budget.lanes, facts)
    else:
        parts = config.index_parts
    if size > 2**59 // parts:
        raise Decline(f"{parts} copies of {size} elements overflow the workspace's size")

    width = strip_width(budget, inner, max(1, cores // parts), config)
    pitch = align_up(width, budget.lanes)
    if config.tile_indices is None:
        most = max(1, min(most_indices(budget, pitch), hw.dma.max_rows))
        indices = even_piece(ceil_div(count, parts), most, 1, 1, 1)
    else:
        indices = config.tile_indices
    require_fit(budget, indices, pitch)

    run = flat_run(size, most_elements(budget, indices), budget.lanes, cores, facts)
    jobs = parts * ceil_div(inner, width)
    record = ScatterAddData(
        rows=rows,
        inner=inner,
        count=count,
        jobs=jobs,
        used_cores=max(1, min(cores, max(jobs, ceil_div(size, run)))),
        n_buffer_num=config.n_buffer_num,
        index_parts=parts,
        tile_indices=indices,
        tile_columns=width,
        pitch=pitch,
        flat_run=run,
    )
    workspace = 0 if adds_in_place(parts, facts) else parts * size * facts.sum_bytes
    return Plan(record, record.used_cores, workspace_bytes=workspace, schedule_mode=1)


def adds_in_place(parts: int, facts: SumFacts) -> bool:
    """Whether the updates go straight to the output."""
    return parts == 1 and facts.stores_sums


def quickest_parts(
    rows: int, inner: int, count: int, cores: int, lanes: int, facts: SumFacts
) -> int:
    """More parts mean fewer, longer transfers for each core, but each is cleared and read back."""
    base_bytes = max(1, rows * inner * facts.sum_bytes)
    affordable = max(SPARE_WORKSPACE // base_bytes, count // max(1, rows))
    best, best_cost = 1, -1.0
    for parts in range(1, max(1, min(cores, count, affordable)) + 1):
        row_bytes = align_up(ceil_div(inner, cores // parts), lanes) * facts.sum_bytes
        cost = float(ceil_div(count, parts)) * (row_bytes + 2 * TRANSFER_COST)  # a read and a write
        if not adds_in_place(parts, facts):
            cost += BARRIER_COST + 2 * parts * (base_bytes // cores + TRANSFER_COST)
        if best_cost < 0 or cost < best_cost:
            best, best_cost = parts, cost
    return best
