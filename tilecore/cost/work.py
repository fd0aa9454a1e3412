"""What one step asks of its pipe, counted once and priced under any constants."""

import math
from collections.abc import Sequence
from typing import Literal

import attrs

from tilecore.device.log import ORDERING, Region, Step, Transfer
from tilecore.graph.primitive import Primitive
from tilecore.values.arith import align_up, ceil_div
from tilecore.values.costs import Costs
from tilecore.values.dtypes import itemsize
from tilecore.values.hardware import Hardware

_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")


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

    def bus_bytes(self, costs: Costs) -> float:
        """The aligned bytes that would keep the memory system as busy."""
        return self.padded_bytes + self.unaligned_rows * costs.unaligned_row_bytes

    def cycles(self, costs: Costs, missed: float) -> float:
        """`missed` is the share of the tensor's reads that come from HBM."""
        each = 1 / costs.write_bytes_per_cycle
        if self.reads:
            each = missed / costs.cold_bytes_per_cycle + (1 - missed) / costs.read_bytes_per_cycle
        streaming = max(
            self.bus_bytes(costs) * each,
            self.local_bytes / costs.read_bytes_per_cycle,
            self.rows * costs.row_cycles,
        )
        return self.instructions * costs.transfer_cycles + streaming


@attrs.frozen
class Compute:
    """Vector instructions. `op` is None for a plain move."""

    op: Primitive | None
    issues: int
    vectors: float
    kind: Literal["plain", "broadcast", "fold"] = "plain"
    lane_folds: float = 0
    int64: bool = False

    def cycles(self, costs: Costs) -> float:
        factor = {"broadcast": costs.broadcast_factor, "fold": costs.fold_factor}.get(self.kind, 1)
        each = (
            self.vectors * costs.vector_cycles * factor + self.lane_folds * costs.lane_fold_cycles
        )
        each *= costs.int64_factor if self.int64 else 1
        return instructions_of(self.op, costs) * (self.issues * costs.issue_cycles + each)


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


def move_of(transfer: Transfer, width: int, grain: int, hw: Hardware) -> Move:
    """A transfer of `width`-byte elements, whose offsets are multiples of `grain` elements."""
    rows, run = transfer.rows, transfer.row_bytes // width
    if transfer.indexed:
        runs, pitches = rows, [transfer.box[0][1]]
    else:
        # Rows that lie back to back in the tensor are one run there, however the buffer pads them.
        axes = sorted((stride, size) for size, stride in transfer.box[:-1] if stride)
        rows = math.prod(size for _, size in axes)
        while axes and axes[0][0] == run:
            run *= axes.pop(0)[1]
        runs, pitches = math.prod(size for _, size in axes), [stride for stride, _ in axes]
    run_bytes, line = run * width, hw.costs.line_bytes
    spacing = math.gcd(line, math.gcd(grain, *pitches) * width)
    unaligned = min(line - spacing, (run_bytes - 1) // spacing * spacing) / line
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
        local_bytes=transfer.rows * transfer.row_bytes,
        unaligned_rows=runs * unaligned,
    )


def on_chip_work(step: Step, hw: Hardware) -> Work:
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
    regions = _unpacked(step)
    target = regions[0]
    width = max(itemsize(region.dtype) for region in regions)
    int64 = step.kind != "fill" and any(each.dtype in ("int64", "uint64") for each in regions)
    if step.kind == "fold":
        return attrs.evolve(_fold(step.op, step.reads[0], target, width, hw), int64=int64)
    if step.kind == "take":  # each row has an address of its own
        outer, row = [target.shape[0]], math.prod(target.shape[1:])
    else:
        *outer, row = _loop_nest(regions)
    issues = math.prod(sorted(outer)[:-1])  # one instruction repeats along one axis
    if step.kind != "take" and row == 1 < _loop_nest([target])[-1]:
        issues = math.prod(sorted(_loop_nest([target])[:-1])[:-1])  # Gather has an offset a lane
    vectors = math.prod(outer) * align_up(row * width, hw.block_bytes) / hw.vector_bytes
    size = math.prod(target.shape)
    repeats = any(each.memory == "ub" and math.prod(each.shape) < size for each in regions)
    op = step.op if step.kind == "map" else None
    issues, vectors = issues * step.repeats, vectors * step.repeats
    if any(size > 1 and not stride for size, stride in zip(target.shape, target.strides)):
        return Compute(op, issues, vectors, "fold", int64=int64)  # its repeats add into one result
    repeats &= step.kind != "take" or len(target.shape) > 1  # Gather is as slow from any table
    return Compute(op, issues, vectors, "broadcast" if repeats else "plain", int64=int64)


def _unpacked(step: Step) -> tuple[Region, ...]:
    """The result, then the sources. Ascend C's mask of bits counts as the lanes that it serves."""
    target, reads = step.writes[0], step.reads
    name = step.op.name if step.op and step.kind == "map" else ""
    if name in _COMPARISONS and target.dtype == "uint8" and reads:
        return (reads[0], *reads)
    if name == "where" and len(reads) > 1 and reads[-1].dtype == "uint8" != target.dtype:
        return (target, *reads[:-1])
    return (target, *reads)


def _block_bytes(region: Region, hw: Hardware) -> int:
    return align_up(math.prod(region.shape) * itemsize(region.dtype), hw.block_bytes)


def _fold(
    op: Primitive | None, source: Region, target: Region, width: int, hw: Hardware
) -> Compute:
    """Folding across rows is elementwise. Folding along them also crosses a vector's lanes."""
    elements, results = math.prod(source.shape), math.prod(target.shape)
    axes = sorted((step, size) for step, size in zip(source.strides, source.shape) if size > 1)
    row = axes[0][1] if axes else 1
    if len(target.shape) == len(source.shape):
        kept = [s for s, size in zip(source.strides, target.shape) if size > 1]
        across = bool(kept and axes) and min(kept) == axes[0][0]
    else:
        across = bool(target.shape) and target.shape[-1] == row
    run = _loop_nest([source])[-1]
    run = min(run, results if across else elements // results)
    run_vectors = align_up(max(run, 1) * width, hw.block_bytes) / hw.vector_bytes
    vectors = elements / max(run, 1) * run_vectors
    return Compute(op, 2, vectors, "fold", 0 if across else results * min(1, run_vectors))


def _loop_nest(regions: Sequence[Region]) -> list[int]:
    """The first region's axes, joined where every region allows. The last is one dense row."""
    shape = regions[0].shape
    strides = [
        [0] * (len(shape) - len(each.shape))
        + [step if size > 1 else 0 for size, step in zip(each.shape, each.strides)]
        for each in regions
    ]
    axes = [(steps, size) for size, *steps in zip(shape, *strides) if size > 1]
    axes.sort(key=lambda axis: (not axis[0][0], axis))
    sizes = [1]
    following = [min(abs(step), 1) for step in axes[0][0]] if axes else []
    for steps, size in axes:
        if steps == following:
            sizes[-1] *= size
        else:
            sizes.append(size)
        following = [step * size for step in steps]
    return sizes[::-1]
