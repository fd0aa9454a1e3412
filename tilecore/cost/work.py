"""What one step asks of its pipe, counted once and priced under any constants."""

import math
from collections.abc import Iterable

import attrs

from tilecore.cost.vector.steps import compute_of, selects
from tilecore.cost.vector.tally import Compute
from tilecore.device.log import ORDERING, Log, Region, Step, Transfer
from tilecore.graph.primitive import Primitive
from tilecore.kernel.instructions.sets import select_reserve
from tilecore.values.arith import align_down, align_up, ceil_div
from tilecore.values.costs import Costs
from tilecore.values.dtypes import itemsize, stored_bytes
from tilecore.values.hardware import Hardware


@attrs.frozen
class Move:
    """A transfer between global memory and a core."""

    tensor: str
    reads: bool
    instructions: int
    rows: int
    bytes: int  # of global memory
    padded_bytes: int  # the same, in whole blocks
    local_bytes: int  # on the core, where a broadcast multiplies them
    unaligned_rows: float
    to_cube: bool

    def bus_bytes(self, costs: Costs) -> float:
        """The aligned bytes that would keep the memory system as busy."""
        return self.padded_bytes + self.unaligned_rows * costs.unaligned_row_bytes

    def cycles(self, costs: Costs, missed: float) -> float:
        """`missed` is the share of the tensor's reads that come from HBM."""
        each = 1 / costs.write_bytes_per_cycle
        if self.reads:
            cold = costs.cold_bytes_per_cycle * (costs.cube_cold_factor if self.to_cube else 1)
            each = missed / cold + (1 - missed) / costs.read_bytes_per_cycle
        streaming = max(
            self.bus_bytes(costs) * each,
            self.local_bytes / costs.read_bytes_per_cycle,
            self.rows * costs.row_cycles,
        )
        return self.instructions * costs.transfer_cycles + streaming


@attrs.frozen
class Multiply:
    steps: int
    dtype: str

    def cycles(self, costs: Costs) -> float:
        return costs.issue_cycles + self.steps * cube_step_cycles(self.dtype, costs)


@attrs.frozen
class Copy:
    """A copy or a fill that stays on the chip."""

    target: str
    bytes: int

    def cycles(self, costs: Costs) -> float:
        rates = {"l0a": costs.l0a_bytes_per_cycle, "l0b": costs.l0b_bytes_per_cycle}
        return costs.issue_cycles + self.bytes / rates.get(self.target, costs.link_bytes_per_cycle)


@attrs.frozen
class Ordering:
    """A flag, a lock or a pipe's barrier. Only the wait that it causes takes time."""

    def cycles(self, costs: Costs) -> float:
        return 0


Work = Move | Compute | Multiply | Copy | Ordering


def instructions_of(op: Primitive | None, costs: Costs) -> float:
    return 1 if op is None else costs.instructions.get(op.name, op.cost)


def cube_step_cycles(dtype: str, costs: Costs) -> float:
    return costs.cube_cycles * (costs.cube_float32_factor if dtype == "float32" else 1)


def move_of(transfer: Transfer, dtype: str, grain: int, to_cube: bool, hw: Hardware) -> Move:
    """A transfer of `dtype`, whose offsets are multiples of `grain` elements."""
    rows, run = transfer.rows, transfer.row_bytes // itemsize(dtype)
    if transfer.indexed:
        runs, pitches = rows, [transfer.box[0][1]]
    else:
        # Rows that lie back to back in the tensor are one run there, however the buffer pads them.
        axes = sorted((stride, size) for size, stride in transfer.box[:-1] if stride)
        rows = math.prod(size for _, size in axes)
        while axes and axes[0][0] == run:
            run *= axes.pop(0)[1]
        runs, pitches = math.prod(size for _, size in axes), [stride for stride, _ in axes]
    run_bytes, line = stored_bytes(run, dtype), hw.costs.line_bytes
    spacing = math.gcd(line, stored_bytes(math.gcd(grain, *pitches), dtype))
    unaligned = min(line - spacing, align_down(run_bytes - 1, spacing)) / line
    instructions = transfer.instructions
    if not hw.dma.byte_exact and transfer.row_bytes % hw.block_bytes:
        instructions += rows  # the workaround moves each row's last block by itself
    passes = 2 if transfer.mode == "accumulate" else 1
    return Move(
        tensor=transfer.tensor,
        reads=transfer.mode == "read",
        instructions=instructions,
        rows=rows,
        bytes=runs * run_bytes,
        padded_bytes=passes * runs * align_up(run_bytes, hw.block_bytes),
        local_bytes=transfer.rows * stored_bytes(transfer.row_bytes // itemsize(dtype), dtype),
        unaligned_rows=runs * unaligned,
        to_cube=to_cube,
    )


def scratch_left(log: Log, steps: Iterable[Step]) -> int | None:
    """The UB that the tile functions have for these steps. They take none beside a cube."""
    hw = log.launch.hw
    if log.launch.uses_cube:
        return None
    used = max((size for (memory, _), size in log.allocated.items() if memory == "ub"), default=0)
    reserve = 0 if log.synchronised else select_reserve(hw)
    if reserve and not any(selects(x, hw) for x in steps if (x.kind, x.pipe) == ("map", "V")):
        reserve = 0
    return max(0, hw.usable_ub_bytes - reserve - used)


def on_chip_work(step: Step, hw: Hardware, scratch: int | None = None) -> Work:
    """The work of a step that does not touch global memory."""
    if step.kind in ORDERING:
        return Ordering()
    if not step.writes:
        return Copy("reg", 0)
    target = step.writes[0]
    if step.kind == "mmad":
        a = step.reads[0]
        sides = zip((*a.shape, target.shape[1]), hw.cube[a.dtype])
        return Multiply(math.prod(ceil_div(size, unit) for size, unit in sides), a.dtype)
    if step.pipe != "V":
        return Copy(target.memory, _block_bytes(target, hw) if step.pipe != "M" else 0)
    return compute_of(step, hw, scratch)


def _block_bytes(region: Region, hw: Hardware) -> int:
    size = stored_bytes(math.prod(region.shape), region.dtype, region.memory)
    return align_up(size, hw.block_bytes)
