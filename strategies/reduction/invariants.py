"""What holds for any sound record of a reduction."""

import math
from collections.abc import Iterator, Sequence

from tilecore.plugin import (
    Plan,
    align_up,
    broadcast_strides,
    dense_strides,
    padded,
    product,
)
from tilecore.strategies.agreement import (
    at_least,
    equal,
    launched,
    within,
)
from tilecore.strategies.reduction.axes import axes_of, empty_lanes
from tilecore.strategies.reduction.facts import ReductionFacts
from tilecore.strategies.reduction.records import Record, ReduceEmptyTilingData, ReduceTilingData
from tilecore.strategies.reduction.tiles import post_buffer_bytes, row_unit


def base_contradictions(plan: Plan[ReduceTilingData], facts: ReductionFacts) -> Iterator[str]:
    r = plan.data
    yield from _tiles(r, facts)
    if r.r_group_cnt:
        yield f"r_group_cnt is {r.r_group_cnt}, but in this kernel no cores share a job"
    yield from _shares(r, r.a_loop_cnt_total, plan.block_dim)


def group_contradictions(plan: Plan[ReduceTilingData], facts: ReductionFacts) -> Iterator[str]:
    r, jobs = plan.data, plan.data.a_loop_cnt_total
    yield from _tiles(r, facts)
    yield from within(r, r_group_cnt=(2, r.r_loop_cnt_total))
    yield from equal(r, used_core_num=jobs * r.r_group_cnt)
    yield from launched(r, "used_core_num", plan.block_dim, least=plan.block_dim)
    # The kernel ignores these. They keep the share of a chip with more cores than jobs.
    yield from equal(r, a_big_core_cnt=jobs, a_big_core_loop_cnt=1, a_small_core_loop_cnt=0)


def either_contradictions(plan: Plan[ReduceTilingData], facts: ReductionFacts) -> Iterator[str]:
    return (group_contradictions if plan.data.r_group_cnt else base_contradictions)(plan, facts)


def empty_contradictions(plan: Plan[ReduceEmptyTilingData], facts: ReductionFacts) -> Iterator[str]:
    r = plan.data
    yield from at_least(r, a_total=0, axis_shape=1)
    yield from within(r, a_ub_factor=(min(1, r.a_total), r.a_total))
    yield from at_least(r, post_buf_size=post_buffer_bytes(r.a_ub_factor, facts))
    if r.axis_shape and r.a_total:
        yield from equal(r, a_total=product(r.axis_shape))
    yield from equal(r, post_stride=_dense(r.post_stride, r.axis_shape))
    yield from _shares(r, empty_lanes(r).count if r.a_total else 0, plan.block_dim)


def _tiles(r: ReduceTilingData, facts: ReductionFacts) -> Iterator[str]:
    shape, length = r.axis_shape[: r.axis_num], len(r.axis_shape)
    yield from within(r, axis_num=(2, length))
    yield from at_least(r, axis_shape=1, a_ub_factor=1)
    for first, name in enumerate(("a_split_idx", "r_split_idx")):
        if (axis := getattr(r, name)) not in (choices := range(first, r.axis_num, 2)):
            yield f"{name} is {axis}, not one of {list(choices)}"
    yield from within(r, r_ub_factor=(1, shape[r.r_split_idx]))
    unit = row_unit(r.axis_num, facts) if r.r_split_idx == r.axis_num - 1 else 1
    lanes, slots = axes_of(r, facts)
    yield from equal(
        r,
        r_ub_factor_align=align_up(r.r_ub_factor, unit),
        axis_shape=padded(shape, length, 1),
        axis_stride=padded(dense_strides(shape), length, 0),
        a_split_chunk_cnt=lanes.counts[r.a_split_idx // 2],
        a_loop_cnt_total=lanes.count,
        r_loop_cnt_total=slots.count,
        inner_a_prod_align=product(lanes.room[r.a_split_idx // 2 + 1 :]),
        inner_r_prod_align=product(slots.room[r.r_split_idx // 2 + 1 :]),
    )
    if facts.has_views:
        yield from at_least(r, staging_bytes=2 * facts.block_bytes)
    else:
        yield from equal(
            r,
            pre_stride=_dense(r.pre_stride, r.axis_shape),
            post_stride=_dense(r.post_stride, r.axis_shape),
        )
    yield from at_least(
        r,
        pre_buf_size=lanes.size * slots.size * facts.pre_bytes,
        post_buf_size=post_buffer_bytes(lanes.size, facts),
        cache_buf_ub_size=0,
    )
    count = product(slots.sizes)
    if facts.means and not math.isclose(r.inv_r_total * count, 1, rel_tol=2**-22):
        yield f"inv_r_total is {r.inv_r_total}, not 1 / {count}"


def _dense(tensors: Sequence[Sequence[int]], shape: Sequence[int]) -> list[list[int]]:
    """Each tensor's strides, if it is dense along the axes that it does not broadcast along."""
    return [
        broadcast_strides([size if step else 1 for size, step in zip(shape, strides)])
        for strides in tensors
    ]


def _shares(r: Record, jobs: int, block_dim: int) -> Iterator[str]:
    """The four core fields hand out every job once."""
    used, big = r.used_core_num, r.a_big_core_cnt
    most, fewest = r.a_big_core_loop_cnt, r.a_small_core_loop_cnt
    yield from launched(r, "used_core_num", block_dim, least=min(1, jobs))
    yield from within(r, a_big_core_cnt=(0, used), a_small_core_loop_cnt=(0, jobs))
    if most != fewest + (big > 0) or used * fewest + big != jobs:
        yield (
            f"a_big_core_cnt {big}, a_big_core_loop_cnt {most} and a_small_core_loop_cnt {fewest} "
            f"are no even share of {jobs} jobs among used_core_num {used}"
        )
