"""What the instruction sets differ in, apart from the rows of `maps`."""

import attrs

from tilecore.values.hardware import Hardware

BLOCK_BYTES = 32
REPEAT_BYTES = 256
FRACTAL_ROWS = 16


@attrs.frozen(eq=False, kw_only=True)
class InstructionSet:
    npu_arch: int
    select_bytes: int  # at the end of UB, where Select writes
    l1_reserved_bytes: int
    gather_reach: dict[int, int]  # the bytes that Gather's offsets span, by an element's bytes
    bias_dtypes: tuple[str, ...]  # that reach the bias table
    atomic_dtypes: tuple[str, ...] = ("int8", "int16", "int32", "float16", "bfloat16", "float32")
    nz_stride: int = 65535  # elements between the rows of one copy from ND to NZ


SETS = {
    "dav-2201": InstructionSet(
        npu_arch=2201,
        select_bytes=8192,
        l1_reserved_bytes=256,
        gather_reach={2: 2**32, 4: 2**32, 8: 2**32},
        bias_dtypes=("float16", "float32", "int32"),
    ),
    "dav-3510": InstructionSet(
        npu_arch=3510,
        select_bytes=0,
        l1_reserved_bytes=0,
        gather_reach={1: 2**16, 2: 2**17, 4: 2**32, 8: 2**32},
        bias_dtypes=("float16", "bfloat16", "float32", "int32"),
    ),
}

# What one Cast converts on every chip. A bool is a byte that holds 0 or 1.
CASTS = {
    "float32": ("float16", "bfloat16", "int16", "int32", "int64"),
    "float16": ("float32", "int8", "uint8", "int16", "int32"),
    "bfloat16": ("float32", "int32"),
    "bool": ("float16",),
    "int8": ("float16",),
    "uint8": ("float16",),
    "int16": ("float16", "float32"),
    "int32": ("float32", "int64"),
    "int64": ("float32", "int32"),
}


def instruction_set(hw: Hardware) -> InstructionSet | None:
    """The set that a profile names, or else that of its `npu_arch`."""
    if (hw.block_bytes, hw.vector_bytes) != (BLOCK_BYTES, REPEAT_BYTES):
        return None
    return SETS.get(hw.instruction_set or f"dav-{hw.npu_arch}")


def select_reserve(hw: Hardware) -> int:
    """The usable UB that a kernel loses if it calls Select."""
    chip = instruction_set(hw)
    return max(0, chip.select_bytes - hw.ub_reserved_bytes) if chip else 0
