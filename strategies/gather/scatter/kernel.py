"""The kernel of `gather.scatter`."""

from collections.abc import Iterator

from tilecore.plugin import Barrier, Core, ceil_div, share
from tilecore.strategies.gather.scatter.planner import ScatterAddData, adds_in_place
from tilecore.strategies.gather.sums import SumFacts, SumTiles
from tilecore.strategies.pieces import dealt, piece_at


def scatter_kernel(core: Core, r: ScatterAddData, facts: SumFacts) -> Iterator[Barrier]:
    base, indices, updates = facts.operands
    size, parts, strips = r.rows * r.inner, r.index_parts, ceil_div(r.inner, r.tile_columns)
    copies = r.n_buffer_num
    block = core.alloc("index block", "ub", (r.tile_indices,), indices.dtype, copies)
    tiles = SumTiles(core, facts, max(r.flat_run, r.tile_indices * r.pitch), copies)
    if adds_in_place(parts, facts):
        sums = facts.after.outputs[0]
    else:
        sums = core.workspace("partial sums", parts * size, facts.sum_dtype)

    for start, length in tiles.runs(size, r.flat_run, r.used_cores):
        run = tiles.arrival((length,))
        core.load(run, base.name, start)
        core.store(sums, start, tiles.widen(run))
    tiles.clear(sums, size, (parts - 1) * size, r.flat_run, r.used_cores)
    yield core.barrier()

    for job in dealt(core, r.jobs, r.used_cores):
        part, strip = divmod(job, strips)
        column, width = piece_at(strip, r.tile_columns, r.inner)
        start, stop = share(r.count, parts, part)
        for number in core.loop(0, ceil_div(stop - start, r.tile_indices)):
            first, count = piece_at(number, r.tile_indices, stop - start)
            core.load(block[:count], indices.name, start + first)
            tile = tiles.arrival((count, r.pitch))
            offset = (start + first) * r.inner + column
            core.load(tile[:, :width], updates.name, offset, (r.inner, 1))
            rows = tiles.widen(tile)[:, :width]
            core.scatter(sums, block[:count], rows, r.rows, r.inner, part * size + column)

    if not adds_in_place(parts, facts):
        yield core.barrier()
        tiles.finish(sums, parts, size, r.flat_run, r.used_cores)
