"""The kernel of `broadcast.single_split`."""

from tilecore.plugin import Core, FusedTiles, Grid, ceil_div, cut_tile
from tilecore.strategies.broadcast.planner import BroadcastFacts, BroadcastTilingData


def broadcast_kernel(core: Core, r: BroadcastTilingData, facts: BroadcastFacts) -> None:
    if core.index >= r.used_core_num or not r.total_tiles:
        return
    region, shape = facts.region, r.max_bro_shape
    buffers = region.allocate(core, ceil_div(r.per_buf_bytes, facts.element_bytes), facts.copies)
    work = FusedTiles(core, region, buffers, r.input_strides, r.output_strides)

    full, last = (cut_tile(shape, r.ub_split_idx, size) for size in (r.ub_factor, r.ub_tail))
    for tile in Grid(shape, full, tails=last).tiles(core, r.used_core_num):
        work.run(tile)
