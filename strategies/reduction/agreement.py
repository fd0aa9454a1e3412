"""The record says several things twice, and a kernel on the board may rely on either."""

import math
from collections.abc import Sequence

from tilecore.plugin import Core, broadcast_strides, dense_strides, padded, product
from tilecore.strategies.reduction.facts import ReductionFacts
from tilecore.strategies.reduction.records import ReduceEmptyTilingData, ReduceTilingData
from tilecore.strategies.reduction.walk import Walk


def require_axes(core: Core, r: ReduceTilingData) -> None:
    """What must hold before the record can be read as a pattern at all."""
    axes, slots = r.axis_num, len(r.axis_shape)
    core.require(2 <= axes <= slots, f"axis_num is {axes}, and must be 2 to {slots}")
    core.require(min(r.axis_shape) >= 1, f"axis_shape {list(r.axis_shape)} has an empty axis")
    for label, first, axis, factor in (
        ("a", 0, r.a_split_idx, r.a_ub_factor),
        ("r", 1, r.r_split_idx, r.r_ub_factor),
    ):
        choices = range(first, axes, 2)
        core.require(axis in choices, f"{label}_split_idx is {axis}, not one of {list(choices)}")
        core.require(factor >= 1, f"{label}_ub_factor is {factor}")


def require_agreement(
    core: Core, r: ReduceTilingData, facts: ReductionFacts, lanes: Walk, slots: Walk
) -> None:
    shape, length = r.axis_shape[: r.axis_num], len(r.axis_shape)
    for name, given, implied in (
        ("axis_shape", list(r.axis_shape), padded(shape, length, 1)),
        ("axis_stride", list(r.axis_stride), padded(dense_strides(shape), length, 0)),
        ("a_split_chunk_cnt", r.a_split_chunk_cnt, lanes.chunks),
        ("a_loop_cnt_total", r.a_loop_cnt_total, lanes.pieces),
        ("r_loop_cnt_total", r.r_loop_cnt_total, slots.pieces),
        ("inner_a_prod_align", r.inner_a_prod_align, product(lanes.shape[1:])),
        ("inner_r_prod_align", r.inner_r_prod_align, product(slots.shape[1:])),
        ("r_ub_factor_align", r.r_ub_factor_align, max(r.r_ub_factor_align, r.r_ub_factor)),
    ):
        if given != implied:
            core.require(False, f"{name} is {given}, but the other fields imply {implied}")
    if facts.means:
        count = product(slots.sizes)
        is_inverse = math.isclose(r.inv_r_total * count, 1, rel_tol=2**-22)
        core.require(is_inverse, f"inv_r_total is {r.inv_r_total}, not 1 / {count}")
    require_strides(core, r.axis_shape, (*r.pre_stride, *r.post_stride))


def require_strides(core: Core, shape: Sequence[int], tensors: Sequence[Sequence[int]]) -> None:
    """Each tensor is dense along the axes that it does not broadcast along."""
    for strides in tensors:
        implied = broadcast_strides([size if step else 1 for size, step in zip(shape, strides)])
        core.require(list(strides) == implied, f"strides {list(strides)} should be {implied}")


def require_shares(core: Core, r: ReduceTilingData | ReduceEmptyTilingData, jobs: int) -> None:
    """The four core fields hand out every job once."""
    used, big = r.used_core_num, r.a_big_core_cnt
    most, fewest = r.a_big_core_loop_cnt, r.a_small_core_loop_cnt
    core.require(0 <= used <= core.blocks, f"used_core_num is {used} of {core.blocks} blocks")
    core.require(
        0 <= big <= used and most == fewest + (big > 0) and used * fewest + big == jobs,
        f"{big} big cores of {most} jobs and {used - big} others of {fewest} "
        f"are no even share of {jobs}",
    )
