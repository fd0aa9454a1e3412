"""The kernel of `elementwise`."""

from tilecore.plugin import Core, FusedTiles, dealt
from tilecore.strategies.elementwise.planner import ElementwiseFacts, EleWiseParam


def elementwise_kernel(core: Core, r: EleWiseParam, facts: ElementwiseFacts) -> None:
    if core.index >= r.block_num:
        return
    region = facts.region
    buffers = region.allocate(core, r.tiled_cnt, r.n_buffer_num)
    work = FusedTiles(core, region, buffers)

    def run(start: int, length: int) -> None:
        work.compute(
            (length,),
            lambda leaf, view, _: core.load(view, leaf.tensor, start),
            lambda port, view: core.store(region.output_names[port], start, view),
        )

    tiles = r.num_per_block * r.block_num + r.tail_block_cnt
    for number in dealt(core, tiles, r.block_num):
        run(number * r.tiled_cnt, r.tiled_cnt)
    if r.tail_elem_cnt and core.index == r.block_num - 1:
        run(tiles * r.tiled_cnt, r.tail_elem_cnt)
