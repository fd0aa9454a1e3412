"""The kernel of `elementwise`."""

from tilecore.plugin import Core, FusedTiles, Grid, Tile
from tilecore.strategies.elementwise.planner import ElementwiseFacts, EleWiseParam


def elementwise_kernel(core: Core, r: EleWiseParam, facts: ElementwiseFacts) -> None:
    if core.index >= r.block_num:
        return
    region = facts.region
    buffers = region.allocate(core, r.tiled_cnt, r.n_buffer_num)
    flat = [(1,)] * max(len(region.inputs), len(region.stores))
    work = FusedTiles(core, region, buffers, flat, flat)

    in_full_tiles = (r.num_per_block * r.block_num + r.tail_block_cnt) * r.tiled_cnt
    for tile in Grid([in_full_tiles], [r.tiled_cnt]).tiles(core, r.block_num):
        work.run(tile)
    if r.tail_elem_cnt and core.index == r.block_num - 1:
        work.run(Tile([in_full_tiles], (r.tail_elem_cnt,)))
