"""The dtypes and the scratch of the steps that are no maps. `Decline` says what a chip lacks."""

from tilecore.kernel.instructions.recipes import SLOT_BYTES
from tilecore.kernel.instructions.sets import CASTS, REPEAT_BYTES, InstructionSet
from tilecore.values.dtypes import itemsize, kind_of
from tilecore.values.errors import Decline

# These keep a share of scratch for themselves, and run maps in the rest.
FOLD_BYTES = 2 * 6 * SLOT_BYTES + REPEAT_BYTES
TAKE_BYTES = 2 * 5 * SLOT_BYTES
IOTA_BYTES = 6 * SLOT_BYTES
LONG_ROW_BYTES = 1024  # a take copies such rows one by one, and gathers shorter ones


def check_atomic(chip: InstructionSet, dtype: str) -> None:
    if dtype not in chip.atomic_dtypes:
        raise Decline(f"atomic add takes {', '.join(chip.atomic_dtypes)}, not {dtype}")


def check_bias(chip: InstructionSet, dtype: str) -> None:
    if dtype not in chip.bias_dtypes:
        raise Decline(f"the bias table is filled from {', '.join(chip.bias_dtypes)}, not {dtype}")


def check_take(chip: InstructionSet, dtype: str, indices: str) -> None:
    if itemsize(dtype) not in chip.gather_reach or (itemsize(dtype) == 1 and dtype not in CASTS):
        raise Decline(f"Gather takes elements of 16 bits or more, not {dtype}")
    if itemsize(indices) < 4:
        raise Decline(f"Gather's offsets are made from indices of 32 or 64 bits, not {indices}")


def check_iota(chip: InstructionSet, dtype: str) -> None:
    counted = "int32" if kind_of(dtype) == "int" else "float32"
    if dtype != counted and dtype not in CASTS[counted]:
        raise Decline(f"no instruction counts in {dtype}")
