"""The cycles of each vector call of Ascend C, on one core.

The 910B's are those of Huawei's cost model msopmodeling 1.0.9 (MulanPSL-2.0), where a call on two
tensors pays for a bank conflict. The rates of Gather and the sorts, and the 950's, are from the
tables of theoretical performance in the manual of hicann/asc-devkit. The library's are our counts.
"""

from typing import NamedTuple

HEAD_CYCLES = 14  # of a call's `start`; the rest is the wait for its last result


class Cycles(NamedTuple):
    repeat: float  # for 256 bytes, however many lanes the mask leaves on
    start: float = 32
    by_lane: bool = False  # a repeat of 16-bit elements takes twice as long


def library(instructions: float) -> Cycles:
    """A call that is many instructions."""
    return Cycles(instructions, instructions * Cycles(1).start)


def _each(names: str, cycles: Cycles) -> dict[str, Cycles]:
    return dict.fromkeys(names.split(), cycles)


_ON_TWO_TENSORS = "Add Sub Mul Max Min And Or Axpy MulAddDst FusedMulAdd AddRelu SubRelu Select"
_A2 = {
    **_each("Adds Muls Maxs Mins Abs Neg Relu Not ShiftLeft ShiftRight", Cycles(1)),
    **_each("Cast CreateVecIndex Reciprocal Rsqrt", Cycles(1, 30)),
    **_each("Duplicate Copy", Cycles(1, 24)),
    "Brcb": Cycles(1, 18),
    **_each(_ON_TWO_TENSORS, Cycles(2)),
    **_each("Compare Compares CompareScalar GatherMask", Cycles(2, 35)),
    **_each("Exp Ln Sqrt", Cycles(2, 38, True)),
    "Div": Cycles(4, 38, True),
    "Gather": Cycles(64 / 5, 32, True),
    "Gatherb": Cycles(3),
    **_each("Sort32 MrgSort", Cycles(32, 28, True)),
    **_each("BlockReduceSum BlockReduceMax BlockReduceMin PairReduceSum", Cycles(1, 35)),
    **_each("Log2 Log10 Sign", library(3)),
    "Fmod": library(6),
    **_each("Tanh Sinh Cosh", library(8)),
    **_each("Erf Power", library(12)),
    **_each("Sin Cos Tan Asin Acos Atan Asinh Acosh Atanh", library(16)),
}
# The 950 works in registers, where no banks conflict. It issues two of these cycles at once.
_A5 = {
    **_A2,
    **_each(f"{_ON_TWO_TENSORS} Compare Compares CompareScalar", Cycles(1)),
    **_each("Exp Ln Sqrt Div", Cycles(4, 38, True)),
    **_each("Gather Scatter Gatherb", Cycles(4)),
}
CYCLES = {2201: _A2, 3510: _A5}
# A call that reduces each repeat to one element takes `lane_fold_cycles` of the profile for it.
LANE_FOLD_START = 46
# Calls that take as long on 64-bit elements as on any other 256 bytes.
MOVES = ("Cast", "Copy", "Duplicate", "Brcb", "Gather", "Gatherb", "Scatter", "GatherMask")
