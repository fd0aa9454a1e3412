"""What holds for any sound record of `elementwise`."""

from collections.abc import Iterator

from tilecore.plugin import Plan
from tilecore.strategies.agreement import COPIES, at_least, equal, launched, within
from tilecore.strategies.elementwise.planner import ElementwiseFacts


def elementwise_contradictions(plan: Plan, facts: ElementwiseFacts) -> Iterator[str]:
    r = plan.data
    yield from launched(r, "block_num", plan.block_dim)
    yield from at_least(r, tiled_cnt=1)
    yield from within(
        r, n_buffer_num=COPIES, tail_block_cnt=(0, r.block_num), tail_elem_cnt=(0, r.tiled_cnt)
    )
    tiles = r.num_per_block * r.block_num + r.tail_block_cnt
    yield from equal(r, total_cnt=tiles * r.tiled_cnt + r.tail_elem_cnt)
