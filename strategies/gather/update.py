"""Writing rows to the places that indices name, or combining them with what is there."""

from collections.abc import Iterator

import attrs
import numpy as np

from tilecore.plugin import (
    COMBINE_AT,
    PUT,
    Barrier,
    Core,
    Decline,
    Graph,
    Grid,
    Hardware,
    Plan,
    Shapes,
    Tile,
    View,
    align_up,
    c_field,
    ceil_div,
    even_piece,
    itemsize,
    product,
    usable_cores,
)
from tilecore.strategies.agreement import at_least, equal
from tilecore.strategies.gather.lookup import LookupSizes
from tilecore.strategies.gather.sums import flat_run
from tilecore.strategies.gather.tiles import (
    Indexed,
    IndexedFacts,
    RowSettings,
    StripData,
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
    MatrixTiles,
    broadcast_runs,
    runs_last,
)

SHORT_ROW = 128  # bytes
ROW_BY_ROW = 32  # indices in a tile. More gain nothing, and an audit reads each place in it apart.
ATOMIC = ("float32", "float16", "bfloat16", "int8", "int16", "int32")  # what a store can add


@attrs.frozen(field_transformer=runs_last)
class UpdateData(StripData):
    outer: int = c_field("int64", doc="tables: the product of the axes before the indexed one")
    count: int = c_field("int64", doc="indices for each table")
    jobs: int = c_field("int64", doc="tables times strips of columns")
    flat_run: int = c_field("uint32", doc="elements in a tile of the copy, if there is one")


@attrs.frozen
class UpdateFacts(IndexedFacts):
    base: Fused
    updates: Fused
    output: str
    in_place: bool  # the output is the base's memory
    ufunc: str  # that combines a row with an update; empty if the update replaces it
    reads_back: bool  # no store can do that, so each row is loaded first
    batched: bool  # each table has its own indices


def update_sizes(shapes: Shapes, facts: UpdateFacts) -> LookupSizes:
    base, indices = facts.base.shape(shapes), facts.indices.shape(shapes)
    fulls = [base, indices, facts.updates.shape(shapes)]
    runs = broadcast_runs(shapes, [facts.base, facts.indices, facts.updates], fulls)
    outer, inner = product(base[: facts.start]), product(base[facts.stop :])
    rows = product(base[facts.start : facts.stop])
    count = product(indices[facts.start :]) if facts.batched else product(indices)
    return LookupSizes(outer, rows, inner, count, runs)


def plan_update(
    shapes: Shapes, facts: UpdateFacts, hw: Hardware, config: RowSettings
) -> Plan[UpdateData]:
    sizes = update_sizes(shapes, facts)
    outer, inner, count = sizes.outer, sizes.inner, sizes.count
    size, key = outer * sizes.rows * inner, min(1, len(sizes.broadcast_runs))
    cores = usable_cores(hw.vector_cores, config.max_cores)
    budget = budget_of(facts.buffers[key], hw, config.n_buffer_num, 0)

    # Each strip takes a transfer for each index, so narrower ones gain nothing.
    worthwhile = inner * facts.element_bytes // SHORT_ROW
    width = strip_width(budget, inner, max(1, min(cores // max(1, outer), worthwhile)), config, 1)
    pitch = align_up(width, budget.lanes)
    if config.tile_indices is None:
        most = ROW_BY_ROW if facts.reads_back else hw.dma.max_rows
        most = max(1, min(most_indices(budget, pitch), most))
        indices = even_piece(count, most, 1, 1, 1)
    else:
        indices = config.tile_indices
    require_fit(budget, indices, pitch)

    run = flat_run(size, most_elements(budget, indices), budget.lanes, cores, facts.element_bytes)
    jobs = outer * ceil_div(inner, width)
    record = UpdateData(
        broadcast_runs=sizes.broadcast_runs,
        outer=outer,
        rows=sizes.rows,
        inner=inner,
        count=count,
        jobs=jobs,
        used_cores=max(1, min(cores, jobs if facts.in_place else max(jobs, ceil_div(size, run)))),
        n_buffer_num=config.n_buffer_num,
        tile_indices=indices,
        tile_columns=width,
        pitch=pitch,
        flat_run=0 if facts.in_place else run,
    )
    return Plan(record, record.used_cores, key, schedule_mode=0 if facts.in_place else 1)


class Update(Indexed[UpdateFacts, RowSettings, UpdateData]):
    """Indexed writes in which one core owns each column, so the last write wins in any core order.

    copy the base into the output; barrier          # unless it is updated in place
    for table, strip of columns in this core's share:
        for batch of indices:                       # the last may be short
            load the indices and their updates; write each row, in order
    """

    name = "gather.update"
    record = UpdateData
    settings = RowSettings
    plan = staticmethod(plan_update)

    def match(self, graph: Graph, hw: Hardware, config: RowSettings) -> UpdateFacts:
        combines = any(node.op is COMBINE_AT for node in graph.anchors)
        anchor = indexed_anchor(graph, COMBINE_AT if combines else PUT)
        if graph.outputs != (anchor,):
            raise Decline("it writes into its output, so it fuses nothing after the write")
        base, indices, updates = anchor.operands
        ufunc, size = anchor.params.get("ufunc", ""), itemsize(anchor.dtype)
        reads_back = combines and (ufunc != "add" or anchor.dtype not in ATOMIC)
        fuser = Fuser(graph, hw, config.compute, *[getattr(np, ufunc)] if reads_back else [])
        old = fuser.before(base, base.dtype, "base", ("old rows", size, True))
        places = fuse_indices(fuser, indices)
        new = fuser.before(updates, updates.dtype, "update", ("new rows", size, True))
        return UpdateFacts(
            base=old,
            indices=places,
            updates=new,
            buffers=buffers_of([old, new], [places]),
            loads=fuser.loads,
            start=anchor.params["start"],
            stop=anchor.params["stop"],
            element_bytes=size,
            output=graph.output_names[0],
            in_place="in_place" in anchor.params,
            ufunc=ufunc,
            reads_back=reads_back,
            batched="batched" in anchor.params,
        )

    def kernel(self, core: Core, r: UpdateData, facts: UpdateFacts) -> Iterator[Barrier]:
        size, out = r.outer * r.rows * r.inner, facts.output
        copies, elements = r.n_buffer_num, max(r.flat_run, r.tile_indices * r.pitch)
        listed = r.outer * r.count if facts.batched else r.count
        indices = MatrixTiles(core, r, facts.indices, listed, r.tile_indices, copies)
        base = MatrixTiles(core, r, facts.base, size, elements, copies)
        updates = MatrixTiles(core, r, facts.updates, r.inner, elements, copies)
        if not facts.in_place:
            for (start,), shape in Grid((size,), (r.flat_run,)).tiles(core, r.used_cores):
                run = base.load(Tile((0, start), shape), base.carve("old rows", shape))
                core.store(out, start, run)
            yield core.barrier()

        jobs = Grid((r.outer, r.inner), (1, r.tile_columns))
        blocks = Grid((r.count,), (r.tile_indices,))
        for (table, column), (_, width) in jobs.tiles(core, r.used_cores):
            corner = table * r.rows * r.inner + column
            for number in core.loop(0, blocks.count):
                (first,), (count,) = blocks.tile(number)
                row = table * r.count + first
                block = index_block(indices, row if facts.batched else first, count)
                tile = Tile((row, column), (count, width))
                new = updates.load(tile, updates.carve("new rows", (count, r.pitch)))[:, :width]
                if facts.reads_back:
                    old = base.carve("old rows", (1, r.pitch))[:, :width]
                    _combine(core, r, facts, block, new, old, corner)
                else:
                    adds = facts.ufunc == "add"
                    core.scatter(out, block, new, r.rows, r.inner, corner, accumulate=adds)

    def contradictions(self, plan: Plan[UpdateData], facts: UpdateFacts) -> Iterator[str]:
        r = plan.data
        yield from strip_contradictions(plan)
        yield from at_least(r, flat_run=0 if facts.in_place else 1)
        yield from equal(r, jobs=r.outer * ceil_div(r.inner, r.tile_columns))

    def expected_sizes(self, shapes: Shapes, facts: UpdateFacts) -> dict[str, object]:
        return attrs.asdict(update_sizes(shapes, facts))

    def describe(self, r: UpdateData, facts: UpdateFacts) -> Iterator[str]:
        yield f"{r.count} indices name rows of {[r.outer, r.rows, r.inner]}, along axis 1"
        yield f"{r.jobs} jobs: a strip of {r.tile_columns} columns, {r.tile_indices} rows at a time"
        if facts.in_place:
            yield f"in place: '{facts.output}' is the memory of '{facts.base.node.tensor}'"
        else:
            yield f"the base is first copied to '{facts.output}'"


def _combine(
    core: Core, r: UpdateData, facts: UpdateFacts, block: View, new: View, old: View, corner: int
) -> None:
    """Row by row, since the next index may be the same."""
    for row in core.loop(0, block.size):
        index = block[row : row + 1]
        core.gather(old, facts.output, index, r.rows, r.inner, corner)
        core.map(getattr(np, facts.ufunc), old, old, new[row : row + 1])
        core.scatter(facts.output, index, old, r.rows, r.inner, corner, accumulate=False)
