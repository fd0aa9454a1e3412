"""What the cube's memories ask of a step: they hold matrices as fractals of 16 rows of 32 bytes."""

from collections.abc import Iterator

from tilecore.device.log import Log, Region, Step
from tilecore.kernel.instructions import steps
from tilecore.kernel.instructions.sets import BLOCK_BYTES, FRACTAL_ROWS, InstructionSet
from tilecore.values.arith import align_up
from tilecore.values.dtypes import itemsize
from tilecore.values.errors import Decline

_BIAS_BYTES = 64  # of its source, that a copy to the bias table moves at a time


def check_cube_step(chip: InstructionSet, step: Step, log: Log) -> Iterator[str]:
    """Raises `Decline` if the chip cannot take it, and yields notes on what is only slow."""
    dst = step.writes[0] if step.writes else None
    src = step.reads[0] if step.reads else None
    if step.transfer and step.transfer.mode == "accumulate":
        steps.check_atomic(chip, log.tensors[step.transfer.tensor].dtype)
    if dst is None:
        return
    if dst.memory == "l0c" and step.kind != "mmad":
        if src is None or not any(each.kind == "mmad" for each, _, _ in log.steps()):
            raise Decline("only Mmad writes to L0C, and this product has no terms")
    elif src and dst.memory == "bias":
        steps.check_bias(chip, src.dtype)
        count = align_up(src.shape[-1], _BIAS_BYTES // itemsize(src.dtype))
        for each in (src, dst):
            if (each.start + count) * itemsize(each.dtype) > log.buffer_bytes[each.place]:
                raise Decline(f"a bias moves {count} elements, more than '{each.buffer}' holds")
    elif src and src.memory == "l1":
        _check_matrix(src, log)
    elif step.transfer and len(dst.shape) > 1:
        _check_matrix(dst, log)
        stride = max(stride for _, stride in step.transfer.box)
        if stride > chip.nz_stride:
            yield (
                f"'{step.transfer.tensor}' is loaded into L1 row by row: its rows are {stride} "
                f"elements apart, and a copy from ND to NZ skips at most {chip.nz_stride}"
            )


def _check_matrix(region: Region, log: Log) -> None:
    lanes = BLOCK_BYTES // itemsize(region.dtype)
    if len(region.shape) == 2 and min(region.strides) == 1:
        pitch = max(region.strides)
        row, column = divmod(region.start, pitch)
        end = align_up(row + region.shape[region.strides.index(pitch)], FRACTAL_ROWS) * pitch
        fits = end * itemsize(region.dtype) <= log.buffer_bytes[region.place]
        if fits and not (pitch % lanes or column % lanes or row % FRACTAL_ROWS):
            return
    raise Decline(
        f"L1 holds matrices as fractals of {FRACTAL_ROWS} x {lanes}, and {list(region.shape)} with "
        f"strides {list(region.strides)} from element {region.start} of '{region.buffer}' is none"
    )
