"""What holds for any sound record of `window.stencil`."""

from collections.abc import Iterator

from tilecore.plugin import Plan, ceil_div
from tilecore.strategies.agreement import COPIES, at_least, equal, launched, multiples, within
from tilecore.strategies.window.stencil.planner import StencilFacts


def stencil_contradictions(plan: Plan, facts: StencilFacts) -> Iterator[str]:
    """The vendor's tiler never sets `tail_elem_cnt`, so it may hold anything."""
    r = plan.data
    yield from launched(r, "block_num", plan.block_dim)
    yield from within(r, n_buffer_num=COPIES)
    yield from at_least(r, tiled_cnt_h=1, height=1, width=1)
    yield from multiples(r, tiled_cnt_w=facts.unit, total_cnt=r.height * r.width)
    yield from equal(r, tiled_cnt=r.tiled_cnt_h * r.tiled_cnt_w)
    images = r.total_cnt // (r.height * r.width)
    tiles = images * ceil_div(r.height, r.tiled_cnt_h) * ceil_div(r.width, r.tiled_cnt_w)
    if (r.num_per_block, r.tail_block_cnt) != divmod(tiles, r.block_num):
        yield (
            f"total_cnt {r.total_cnt}, in images of {r.height} x {r.width}, makes {tiles} tiles of "
            f"{r.tiled_cnt_h} x {r.tiled_cnt_w}, but num_per_block {r.num_per_block} and "
            f"tail_block_cnt {r.tail_block_cnt} are not their share among block_num {r.block_num}"
        )
