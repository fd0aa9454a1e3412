"""A chip's speeds as whole numbers, for the formulas by which cube planners rank their choices."""

from math import ceil

import attrs

from tilecore.plugin import Hardware
from tilecore.strategies.cube import CubeRules


@attrs.frozen(kw_only=True)
class Rates:
    """Bytes a cycle, for one core unless it says otherwise, and costs in cycles."""

    load: int
    store: int
    feed_a: int
    feed_b: int
    link: int
    vector: int
    hbm: int  # for the whole chip
    l2: int  # likewise
    line_bytes: int  # rows of a transfer run best in multiples of this
    unaligned_bytes: int  # what a row wastes that starts inside a line and leaves it
    step_percent: int  # one step of the multiplier, in hundredths of a cycle
    issue_cycles: int
    transfer_cycles: int
    row_cycles: int
    latency_cycles: int
    handover_cycles: int
    barrier_cycles: int
    mixed_cycles: int  # to launch vector cores beside the cube
    block_cycles: int


def rates_of(hw: Hardware, rules: CubeRules) -> Rates:
    """The profile's `costs`, which `estimate` uses too."""
    costs, mhz = hw.costs, hw.clock_mhz
    step = costs.cube_cycles * (costs.cube_float32_factor if rules.operand == "float32" else 1)
    return Rates(
        load=ceil(costs.read_bytes_per_cycle),
        store=ceil(costs.write_bytes_per_cycle),
        feed_a=ceil(costs.l0a_bytes_per_cycle),
        feed_b=ceil(costs.l0b_bytes_per_cycle),
        link=ceil(costs.link_bytes_per_cycle),
        vector=ceil(hw.vector_bytes / costs.vector_cycles),
        hbm=ceil(costs.hbm_gb_per_s * 1000 / mhz),
        l2=ceil(max(costs.l2_gb_per_s, costs.hbm_gb_per_s) * 1000 / mhz),
        line_bytes=costs.line_bytes,
        unaligned_bytes=round(costs.unaligned_row_bytes),
        step_percent=ceil(100 * (step if rules.on_cube else costs.vector_cycles)),
        issue_cycles=round(costs.issue_cycles),
        transfer_cycles=round(costs.transfer_cycles),
        row_cycles=round(costs.row_cycles),
        latency_cycles=round(costs.latency_us * mhz),
        handover_cycles=round(costs.handover_us * mhz * (rules.vectors > 1)),
        barrier_cycles=round(costs.barrier_us * mhz),
        mixed_cycles=round(costs.mixed_launch_us * mhz * (rules.vectors > 1)),
        block_cycles=round(costs.block_us * mhz),
    )
