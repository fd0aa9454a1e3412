"""Where a result may jump between the two ends of an operand's error, which both ends miss."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tilecore.graph.maps import COMPARISONS, WHERE
from tilecore.graph.primitive import Bounded, Primitive
from tilecore.values.dtypes import Array, is_inexact

_POLE_AT_ZERO = {"divide": 1, "floor_divide": 1, "reciprocal": 0}  # of which operand


def with_jumps(op: Primitive, args: Sequence[Bounded], error: Array) -> Array:
    """`error`, which came of moving one operand at a time, with what that cannot show."""
    errors = [0.0 if arg.error is None else arg.error for arg in args]
    if op in COMPARISONS:
        reach = errors[0] + errors[1]
        gap = np.abs(_real(args[0].value) - _real(args[1].value))
        return np.where((reach > 0) & ~(gap > reach), 1.0, error)
    if op is WHERE and args[0].error is not None:
        return np.where(errors[0] > 0, error + errors[1] + errors[2], error)
    if args[0].dtype == "bool" and len(args) == 2:
        return np.where((errors[0] > 0) & (errors[1] > 0), np.maximum(error, 1.0), error)
    jumps: Any = False
    if op.name in _POLE_AT_ZERO:
        jumps = may_be_zero(args[_POLE_AT_ZERO[op.name]])
    elif op.name == "power":
        jumps = may_be_zero(args[0]) & (args[1].value.real <= errors[1])
    elif op.name == "tan":
        jumps = (errors[0] > 0) & (np.abs(np.cos(args[0].value)) <= errors[0])
    elif op.name in ("sin", "cos"):
        jumps = np.greater(errors[0], 1)
    elif op.name in ("remainder", "fmod"):
        a, b = (_real(arg.value) for arg in args)
        reach = errors[0] + errors[1] * (np.abs(a / b) + 1)
        jumps = (reach > 0) & ~(np.abs(a - np.rint(a / b) * b) > reach)
    elif op.name.startswith("bitwise") or op.name.endswith("_shift"):
        jumps = np.greater(errors[0] + errors[1], 0)
    elif op.name == "cast" and not is_inexact(args[0].dtype):
        jumps = np.isinf(errors[0])
    return np.where(jumps, np.inf, error) if np.any(jumps) else error


def may_be_zero(x: Bounded) -> Any:
    return x.error is not None and (x.error > 0) & (np.abs(_real(x.value)) <= x.error)


def _real(value: Array) -> Array:
    """Integers as floats, whose differences do not wrap."""
    return value.astype(np.float64) if value.dtype.kind in "iub" else value
