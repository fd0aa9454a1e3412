"""A chip's speeds as whole numbers, for the formulas by which cube planners rank their choices."""

from math import ceil

import attrs

from tilecore.plugin import Hardware
from tilecore.strategies.cube import CubeRules

_USUAL_MHZ = 1500  # ranks the choices on a chip whose clock is not known


@attrs.frozen(kw_only=True)
class Rates:
    """Bytes a cycle, for one core unless it says otherwise, and costs in cycles."""

    load: int  # from L2
    cold_load: int  # from HBM
    store: int
    feed_a: int
    feed_b: int
    link: int
    vector: int
    hbm: int  # for the whole chip
    l2: int  # likewise
    l2_bytes: int  # that stay in L2 until their next use
    line_bytes: int  # rows of a transfer run best in multiples of this
    unaligned_bytes: int  # what a row wastes that starts inside a line and leaves it
    step_percent: int  # one step of the multiplier, in hundredths of a cycle
    fold_percent: int  # a fold's time beside a plain vector instruction's
    broadcast_percent: int  # likewise, with an operand that is repeated
    lane_fold_cycles: int
    issue_cycles: int
    transfer_cycles: int
    row_cycles: int
    latency_cycles: int
    handover_cycles: int
    mixed_cycles: int  # once, if cube and vector cores hand blocks to each other
    barrier_cycles: int
    block_cycles: int


def rates_of(hw: Hardware, rules: CubeRules) -> Rates:
    """The profile's `costs`, which `estimate` uses too."""
    costs, mhz = hw.costs, hw.clock_mhz or _USUAL_MHZ
    step = costs.cube_cycles * (costs.cube_float32_factor if rules.operand == "float32" else 1)
    return Rates(
        load=ceil(costs.read_bytes_per_cycle),
        cold_load=ceil(costs.cold_bytes_per_cycle),
        store=ceil(costs.write_bytes_per_cycle),
        feed_a=ceil(costs.l0a_bytes_per_cycle),
        feed_b=ceil(costs.l0b_bytes_per_cycle),
        link=ceil(costs.link_bytes_per_cycle),
        vector=ceil(hw.vector_bytes / costs.vector_cycles),
        hbm=ceil(costs.hbm_gb_per_s * 1000 / mhz),
        l2=ceil(max(costs.l2_gb_per_s, costs.hbm_gb_per_s) * 1000 / mhz),
        l2_bytes=round(hw.l2_bytes * costs.l2_share),
        line_bytes=costs.line_bytes,
        unaligned_bytes=round(costs.unaligned_row_bytes),
        step_percent=ceil(100 * (step if rules.on_cube else costs.vector_cycles)),
        fold_percent=round(100 * costs.fold_factor),
        broadcast_percent=round(100 * costs.broadcast_factor),
        lane_fold_cycles=round(costs.lane_fold_cycles),
        issue_cycles=round(costs.issue_cycles),
        transfer_cycles=round(costs.transfer_cycles),
        row_cycles=round(costs.row_cycles),
        latency_cycles=round(costs.latency_us * mhz),
        handover_cycles=round(costs.handover_us * mhz * (rules.vectors > 1)),
        mixed_cycles=round(costs.mixed_launch_us * mhz * (rules.vectors > 1)),
        barrier_cycles=round(costs.barrier_us * mhz),
        block_cycles=round(costs.block_us * mhz),
    )


def bus_bytes(rates: Rates, rows: int, run: int, pitch: int, spacing: int) -> int:
    """The aligned bytes that cost as much as `rows` runs of `run` bytes, `pitch` bytes apart.

    The first run starts on a multiple of `spacing` bytes.
    """
    if run >= pitch:
        return rows * run
    line = rates.line_bytes
    grain = min(line, pitch & -pitch, spacing & -spacing)
    crossing = min(line - grain, (run - 1) // grain * grain)
    return rows * (run + crossing * rates.unaligned_bytes // line)


def load_cycles(rates: Rates, rows: int, size: int, reads: int) -> int:
    """One load of `size` bus bytes, from a tensor that is read `reads` times and once from HBM."""
    streaming = (size // rates.cold_load + (reads - 1) * (size // rates.load)) // reads
    return rates.transfer_cycles + max(streaming, rows * rates.row_cycles)


def overlapped(one: int, other: int) -> int:
    """The time of a core's work and the memory's together: the longer, and some queueing."""
    longer = max(1, one, other)
    ratio = min(one, other) // (longer // 100 + 1)  # in percent
    return longer + longer // 5 * (ratio * ratio * ratio * ratio // 10**6) // 100
