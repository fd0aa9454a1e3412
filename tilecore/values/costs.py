"""The constants of the cost model: a profile's `[costs]` table."""

from typing import Any

import attrs

from tilecore.values.frozen import FrozenMap


def _constant(default: Any, low: float = 0, high: float = 1e9, *, doubt: float = 0) -> Any:
    """`calibrate` fits the constants that have a `doubt`: how far off, as a log, they may be."""
    return attrs.field(default=default, metadata={"range": (low, high), "doubt": doubt})


def _rate(default: float, *, doubt: float = 0) -> Any:
    return _constant(default, 1e-3, doubt=doubt)


@attrs.frozen(kw_only=True)
class Costs:
    """Rates and overheads of one chip. The defaults are round figures from the vendor's guides."""

    measured_on: str = ""  # the chip whose times these were fitted to

    launch_us: float = _constant(1.5, doubt=0.3)
    block_us: float = _constant(0.012, doubt=0.5)  # to start each block
    mixed_launch_us: float = _constant(2.0, doubt=1.0)  # more, if a kernel has handovers
    barrier_us: float = _constant(1.5)
    handover_us: float = _constant(0.5, doubt=1.0)  # a flag between cube and vector cores

    # Within a model, a launch overlaps the kernel before it, which leaves other code in the caches.
    launch_overlap: float = _constant(0.5, 0, 1, doubt=0.3)  # the share of `launch_us` that hides
    core_fetch_us: float = _constant(0.1, doubt=0.7)  # for each core to fetch the kernel
    step_fetch_us: float = _constant(0.1, doubt=0.7)  # for each step in the kernel's code
    cube_fetch_us: float = _constant(1.0, doubt=0.7)  # more, if it uses the cube
    warm_share: float = _constant(0.25, 0, 1, doubt=0.5)  # of L2 that holds the last results

    hbm_gb_per_s: float = _rate(1500.0, doubt=0.3)
    hbm_peak_factor: float = _constant(1.0, 1, 100)  # on that, for the roofline
    l2_gb_per_s: float = _rate(5200.0, doubt=0.2)
    l2_share: float = _constant(0.7, 0, 1, doubt=0.3)  # of L2 that holds data until its next use
    overlap: float = _constant(3.0, 1, 64, doubt=0.3)  # 1 adds core and memory time; more hides one
    line_bytes: int = _constant(512, 1, 2**20)
    unaligned_row_bytes: float = _constant(512.0)  # for a row that starts in a line and leaves it

    latency_us: float = _constant(0.2, doubt=0.3)  # from a transfer's end to its data's arrival
    transfer_cycles: float = _constant(20.0)
    row_cycles: float = _constant(2.0, doubt=0.7)
    read_bytes_per_cycle: float = _rate(90.0, doubt=0.3)  # of one core, from L2
    cold_bytes_per_cycle: float = _rate(45.0, doubt=0.2)  # and from HBM
    cube_cold_factor: float = _constant(1.0, 1e-3, doubt=0.2)  # on that, for a load into L1
    write_bytes_per_cycle: float = _rate(64.0, doubt=0.3)
    l0a_bytes_per_cycle: float = _rate(512.0)
    l0b_bytes_per_cycle: float = _rate(256.0)
    link_bytes_per_cycle: float = _rate(128.0)  # any other copy between on-chip memories

    issue_cycles: float = _constant(14.0, doubt=0.5)  # to start a vector or cube instruction
    vector_cycles: float = _rate(1.0, doubt=0.5)  # for each cycle in the table of instructions
    # These three are held firmly, or a slow kernel's time would pass for the price of reducing.
    fold_factor: float = _constant(2.0, 1, doubt=0.1)  # if a repeat waits for the one before
    broadcast_factor: float = _constant(1.5, 1, doubt=0.1)  # or if an operand is repeated
    lane_fold_cycles: float = _constant(7.0, doubt=0.1)  # to reduce one repeat to one element
    int64_factor: float = _constant(4.0, 1, doubt=1.5)
    cube_cycles: float = _constant(1.0, 1e-3, doubt=0.03)  # one step of the cube
    cube_float32_factor: float = _constant(2.0, 1)

    # The cycles of one repeat, by primitive, in place of those in the table of instructions.
    instructions: FrozenMap[float] = attrs.field(factory=FrozenMap, metadata={"range": (1e-3, 1e9)})
