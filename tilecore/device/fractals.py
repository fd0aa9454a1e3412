"""What the cube's memories ask of a step: they hold matrices as fractals of 16 rows of 32 bytes."""

from collections.abc import Iterator, Sequence

from tilecore.device.log import Log, Region, Step
from tilecore.kernel.core import SCALE_BLOCK
from tilecore.kernel.instructions import steps
from tilecore.kernel.instructions.sets import BLOCK_BYTES, FRACTAL_ROWS, InstructionSet
from tilecore.kernel.launch import RuleBroken
from tilecore.kernel.view import View
from tilecore.values.arith import align_up
from tilecore.values.dtypes import DTYPES, itemsize, stored_elements
from tilecore.values.errors import Decline
from tilecore.values.hardware import Hardware

_BIAS_BYTES = 64  # of its source, that a copy to the bias table moves at a time
_FP4, _SCALE = "float4_e2m1fn", "float8_e8m0fnu"
_SCALED = (_FP4, "float8_e4m3fn", "float8_e5m2")


def check_scaled_copy(dst: View, src: View, scales: View, hw: Hardware) -> int:
    """The rules of `Core.copy_scaled`. Returns the axis of K."""
    if _FP4 not in hw.cube:
        raise RuleBroken("launch", f"the cube of {hw.name} takes no block scales")
    target, *sources = (view._buffer.memory for view in (dst, src, scales))
    if target not in ("l0a", "l0b") or sources != ["l1", "l1"]:
        raise RuleBroken(
            "dma", f"{src} and {scales} cannot go to {dst}: only from l1 to l0a or l0b"
        )
    if (dst.dtype, scales.dtype) != (src.dtype, _SCALE) or src.dtype not in _SCALED:
        given = f"{src.dtype} with {scales.dtype} to {dst.dtype}"
        raise RuleBroken("dma", f"the cube scales fp8 and fp4 by {_SCALE}, not {given}")
    inner = int(target == "l0a")
    covered = tuple(n * SCALE_BLOCK if axis == inner else n for axis, n in enumerate(scales.shape))
    if not dst.shape == src.shape == covered:
        raise RuleBroken("bounds", f"{scales} is not one scale for each {SCALE_BLOCK} of {src}")
    return inner


def check_scaled_product(a: View, scaled: Sequence[bool]) -> None:
    """`scaled` says whether each operand came to L0 with block scales."""
    if not all(scaled) and (any(scaled) or a.dtype == _FP4):
        raise RuleBroken("launch", f"this product of {a.dtype} needs block scales on both operands")
    if any(scaled) and a.shape[1] % (2 * SCALE_BLOCK):
        raise RuleBroken("alignment", f"with block scales K is a multiple of 64, not {a.shape[1]}")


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
        if src.dtype == "int4" and dst.memory == "l0a" and src.strides[1] != 1:
            raise Decline("int4 can be transposed on its way to L0B, but not to L0A")
    elif step.transfer and len(dst.shape) > 1 and dst.dtype != _SCALE:  # scales lie in pairs
        _check_matrix(dst, log)
        if DTYPES[dst.dtype].packed and any(by % 2 for _, by in step.transfer.box[:-1]):
            raise Decline(f"rows of the {dst.dtype} '{step.transfer.tensor}' start within a byte")
        stride = max(stride for _, stride in step.transfer.box)
        if stride > chip.nz_stride:
            yield (
                f"'{step.transfer.tensor}' is loaded into L1 row by row: its rows are {stride} "
                f"elements apart, and a copy from ND to NZ skips at most {chip.nz_stride}"
            )


def _as_matrix(region: Region) -> list[tuple[int, int]]:
    """Strides and sizes, innermost first. A side of the matrix may be seen as groups, or heads."""
    axes = sorted(zip(region.strides, region.shape))
    for at in reversed(range(len(axes) - 1)):
        (stride, size), (outer, count) = axes[at : at + 2]
        if len(axes) > 2 and (outer == stride * size or count == 1):
            axes[at : at + 2] = [(stride, size * count)]
    return axes


def _check_matrix(region: Region, log: Log) -> None:
    lanes, axes = stored_elements(BLOCK_BYTES, region.dtype, "l1"), _as_matrix(region)
    if len(axes) == 2 and axes[0][0] == 1:
        pitch, rows = axes[1]
        row, column = divmod(region.start, pitch)
        end = align_up(row + rows, FRACTAL_ROWS) * pitch
        fits = end <= stored_elements(log.buffer_bytes[region.place], region.dtype, "l1")
        if fits and not (pitch % lanes or column % lanes or row % FRACTAL_ROWS):
            return
    raise Decline(
        f"L1 holds matrices as fractals of {FRACTAL_ROWS} x {lanes}, and {list(region.shape)} with "
        f"strides {list(region.strides)} from element {region.start} of '{region.buffer}' is none"
    )
