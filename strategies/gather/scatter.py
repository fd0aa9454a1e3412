"""Adding rows to the places that indices name."""

from collections.abc import Iterator

import attrs

from tilecore.plugin import (
    SCATTER_ADD,
    Barrier,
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
    itemsize,
    product,
    setting,
    share,
    usable_cores,
    widened,
)
from tilecore.strategies.agreement import at_least, equal
from tilecore.strategies.gather.sums import SumTiles, flat_run, fuse_sums
from tilecore.strategies.gather.tiles import (
    TRANSFER_COST,
    Buffers,
    Indexed,
    RowSettings,
    budget_of,
    buffers_of,
    fuse_indices,
    index_block,
    indexed_anchor,
    most_elements,
    most_indices,
    require_fit,
    strip_contradictions,
    strip_width,
)
from tilecore.strategies.matrix_tiles import (
    Fused,
    Fuser,
    MatrixData,
    MatrixTiles,
    broadcast_runs,
    output_shape,
    runs_last,
)
from tilecore.strategies.pacing import halves

SPARE_WORKSPACE = 2**26  # bytes; the planner's parts take no more than this, or twice the inputs
BARRIER_COST = 32768  # bytes that a core could move while it passes a barrier


@attrs.frozen(field_transformer=runs_last)
class ScatterAddData(MatrixData):
    rows: int = c_field("int64", doc="rows of the base")
    inner: int = c_field("int64", doc="elements in a row")
    count: int = c_field("int64", doc="indices")
    jobs: int = c_field("int64", doc="parts times strips of columns")
    used_cores: int = c_field("uint32")
    n_buffer_num: int = c_field("uint32", doc="copies of each buffer")
    index_parts: int = c_field(
        "uint32", doc="runs of indices; each has its own sums, unless they are shared"
    )
    tile_indices: int = c_field("uint32", doc="indices in a tile")
    tile_columns: int = c_field("uint32", doc="elements of a row in a tile")
    pitch: int = c_field("uint32", doc="elements from one row of a tile to the next, in UB")
    flat_run: int = c_field("uint32", doc="elements in a tile of the first and the last phase")


@attrs.frozen
class ScatterSettings(RowSettings):
    index_parts: int | None = setting(
        None, "runs of indices that are added up apart, each in a copy of the base", high=65535
    )
    deterministic: bool = setting(
        True, "the same bits in any core order; if not, all parts add to one copy"
    )


@attrs.frozen
class ScatterFacts:
    base: Fused
    indices: Fused
    updates: Fused
    after: Fused
    loads: int
    buffers: tuple[Buffers, ...]
    sum_bytes: int  # 16-bit floats are added as float32
    shares_sums: bool  # all parts add to one copy of them, by atomic adds
    stores_sums: bool  # the output is the sums as they are


@attrs.frozen
class ScatterSizes:
    rows: int
    inner: int
    count: int
    broadcast_runs: list[list[int]]


def scatter_sizes(shapes: Shapes, facts: ScatterFacts) -> ScatterSizes:
    base, indices = facts.base.shape(shapes), facts.indices.shape(shapes)
    output = output_shape(shapes, product(base))
    runs: list[list[int]] = []
    if facts.loads > 0:
        regions = [facts.base, facts.indices, facts.updates, facts.after]
        runs = broadcast_runs(shapes, regions, [base, indices, facts.updates.shape(shapes), output])
    return ScatterSizes(base[0], product(base[1:]), product(indices), runs)


def plan_scatter(
    shapes: Shapes, facts: ScatterFacts, hw: Hardware, config: ScatterSettings
) -> Plan[ScatterAddData]:
    sizes = scatter_sizes(shapes, facts)
    rows, inner, count = sizes.rows, sizes.inner, sizes.count
    size, key = rows * inner, min(1, len(sizes.broadcast_runs))
    cores = usable_cores(hw.vector_cores, config.max_cores)
    budget = budget_of(facts.buffers[key], hw, config.n_buffer_num, 0)
    if config.index_parts is None:
        parts = quickest_parts(rows, inner, count, cores, budget.lanes, facts)
    else:
        parts = config.index_parts
    if size > 2**59 // sum_copies(parts, facts):
        raise Decline(f"{parts} copies of {size} elements overflow the workspace's size")

    width = strip_width(budget, inner, max(1, cores // parts), config, 1)
    pitch = align_up(width, budget.lanes)
    if config.tile_indices is None:
        most = max(1, min(most_indices(budget, pitch), hw.dma.max_rows))
        indices = even_piece(ceil_div(count, parts), most, 1, 1, 1)
    else:
        indices = config.tile_indices
    require_fit(budget, indices, pitch)

    run = flat_run(size, most_elements(budget, indices), budget.lanes, cores, facts.sum_bytes)
    jobs = parts * ceil_div(inner, width)
    record = ScatterAddData(
        broadcast_runs=sizes.broadcast_runs,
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
    workspace = (
        0 if adds_in_place(parts, facts) else sum_copies(parts, facts) * size * facts.sum_bytes
    )
    return Plan(record, record.used_cores, key, workspace_bytes=workspace, schedule_mode=1)


def sum_copies(parts: int, facts: ScatterFacts) -> int:
    return 1 if facts.shares_sums else parts


def adds_in_place(parts: int, facts: ScatterFacts) -> bool:
    """Whether the updates go straight to the output."""
    return facts.stores_sums and (parts == 1 or facts.shares_sums)


def quickest_parts(
    rows: int, inner: int, count: int, cores: int, lanes: int, facts: ScatterFacts
) -> int:
    """More parts mean fewer, longer transfers for each core, but each is cleared and read back."""
    base_bytes = max(1, rows * inner * facts.sum_bytes)
    affordable = max(SPARE_WORKSPACE // base_bytes, 2 + 2 * count // max(1, rows))
    if facts.shares_sums:
        affordable = cores
    best, best_cost = 1, -1.0
    each_copy = 2 * (base_bytes // cores + TRANSFER_COST)
    for parts in range(1, max(1, min(cores, count, affordable)) + 1):
        row_bytes = align_up(ceil_div(inner, cores // parts), lanes) * facts.sum_bytes
        cost = float(ceil_div(count, parts)) * (row_bytes + 2 * TRANSFER_COST)  # a read and a write
        if not facts.shares_sums and not adds_in_place(parts, facts):
            cost += BARRIER_COST + parts * each_copy
        if best_cost < 0 or cost < best_cost:
            best, best_cost = parts, cost
    return best


class ScatterAdd(Indexed[ScatterFacts, ScatterSettings, ScatterAddData]):
    """Scatter-add in which no two cores share a sum, so any core order gives the same bits.

    copy the base into the sums of part 0; clear those of the other parts
    barrier
    for part of the indices, strip of columns in this core's share:
        for batch of indices in the part:       # the last may be short
            load the indices and their updates; add each row to the part's sums, in order
    barrier
    add up the parts in order; store            # unless part 0's sums are the output itself
    """

    name = "gather.scatter"
    record = ScatterAddData
    settings = ScatterSettings
    plan = staticmethod(plan_scatter)

    def match(self, graph: Graph, hw: Hardware, config: ScatterSettings) -> ScatterFacts:
        anchor, fuser = indexed_anchor(graph, SCATTER_ADD), Fuser(graph, hw, config.compute)
        wide = widened(anchor.dtype)
        base = fuser.before(anchor.operands[0], anchor.dtype, "base")
        indices = fuse_indices(fuser, anchor.operands[1])
        updates = fuser.before(anchor.operands[2], anchor.dtype, "update")
        after = fuse_sums(fuser, anchor)
        return ScatterFacts(
            base=base,
            indices=indices,
            updates=updates,
            after=after,
            loads=fuser.loads,
            buffers=buffers_of([base, updates, after], [indices]),
            sum_bytes=itemsize(wide),
            shares_sums=not config.deterministic or anchor.dtype in ("int8", "int16", "int32"),
            stores_sums=graph.outputs == (anchor,) and wide == anchor.dtype,
        )

    def kernel(self, core: Core, r: ScatterAddData, facts: ScatterFacts) -> Iterator[Barrier]:
        size, parts, dtype = r.rows * r.inner, r.index_parts, facts.after.node.dtype
        copies, elements = r.n_buffer_num, max(r.flat_run, r.tile_indices * r.pitch)
        indices = MatrixTiles(core, r, facts.indices, r.count, r.tile_indices, copies)
        base = MatrixTiles(core, r, facts.base, size, elements, copies)
        updates = MatrixTiles(core, r, facts.updates, r.inner, elements, copies)
        after = MatrixTiles(core, r, facts.after, size, elements, copies)
        tiles = SumTiles(core, after, dtype, r.flat_run, r.used_cores)
        apart = sum_copies(parts, facts)
        if adds_in_place(parts, facts):
            sums = facts.after.dense.output_names[0]
        else:
            sums = core.workspace("partial sums", apart * size, widened(dtype))

        for (start,), shape in tiles.runs(size):
            run = base.load(Tile((0, start), shape), tiles.arrival(shape))
            core.store(sums, start, tiles.widen(run))
        tiles.clear(sums, size, (apart - 1) * size)
        yield core.barrier()

        jobs = Grid((parts, r.inner), (1, r.tile_columns))
        for (part, column), (_, width) in jobs.tiles(core, r.used_cores):
            start, stop = share(r.count, parts, part)
            blocks = Grid((stop - start,), (r.tile_indices,))
            for number in core.loop(0, blocks.count):
                (first,), (count,) = blocks.tile(number)
                block = index_block(indices, start + first, count)
                tile = Tile((start + first, column), (count, width))
                rows = tiles.widen(updates.load(tile, tiles.arrival((count, r.pitch))))
                core.scatter(
                    sums, block, rows[:, :width], r.rows, r.inner, part % apart * size + column
                )

        if not adds_in_place(parts, facts):
            yield core.barrier()
            tiles.finish(sums, apart, size)

    def contradictions(self, plan: Plan[ScatterAddData], facts: ScatterFacts) -> Iterator[str]:
        r = plan.data
        yield from strip_contradictions(plan)
        yield from at_least(r, index_parts=1, flat_run=1)
        yield from equal(r, jobs=r.index_parts * ceil_div(r.inner, r.tile_columns))

    def expected_sizes(self, shapes: Shapes, facts: ScatterFacts) -> dict[str, object]:
        return attrs.asdict(scatter_sizes(shapes, facts))

    def resolved(
        self, plan: Plan[ScatterAddData], facts: ScatterFacts, config: ScatterSettings
    ) -> dict[str, int]:
        return {"index_parts": plan.data.index_parts} | super().resolved(plan, facts, config)

    def describe(self, r: ScatterAddData, facts: ScatterFacts) -> Iterator[str]:
        yield f"{r.count} rows of {r.inner} are added to {r.rows}, in {r.jobs} jobs"
        yield f"a job is a strip of {r.tile_columns} columns, {r.tile_indices} indices at a time"
        if adds_in_place(r.index_parts, facts):
            yield "the sums are formed in the output"
        else:
            yield f"workspace holds {sum_copies(r.index_parts, facts)} copies of the sums"

    def candidates(
        self, shapes: Shapes, facts: ScatterFacts, hw: Hardware, config: ScatterSettings
    ) -> Iterator[dict[str, int]]:
        cores = usable_cores(hw.vector_cores, config.max_cores)
        for parts in dict.fromkeys([1, *reversed(halves(cores, 5)), cores]):
            yield {"index_parts": parts}
        yield from super().candidates(shapes, facts, hw, config)
