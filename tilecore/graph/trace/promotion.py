"""The dtype that an operation works in, and what its constants are worth in that dtype."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tilecore.graph.graph import Node, Number
from tilecore.graph.maps import COMPARISONS, MAPS, WHERE
from tilecore.graph.primitive import Primitive
from tilecore.values.dtypes import (
    DTYPES,
    dtype_name,
    integer_range,
    is_inexact,
    kind_of,
    numpy_dtype,
    promote,
    promote_with_number,
    widened,
)
from tilecore.values.errors import InputError

Operands = tuple[Node | Number, ...]

SELECTIONS = {WHERE, *(MAPS[each] for each in (np.maximum, np.minimum, np.fmax, np.fmin))}
_PYTHON_TYPES = {int: "int64", complex: "complex64"}
_BY_DEFAULT = {"float64": "float32", "complex128": "complex64"}


def named_dtype(dtype: Any) -> str:
    """A dtype as a function spells it: by our names, or by numpy's, such as `int` and "f4"."""
    if isinstance(dtype, type) and dtype in _PYTHON_TYPES:
        return _PYTHON_TYPES[dtype]
    try:
        return dtype_name(dtype)
    except InputError as error:
        try:
            return dtype_name(np.dtype(dtype))
        except TypeError:
            raise error from None


def constant_dtype(dtype: np.dtype[Any]) -> str:
    """`np.sqrt(2)` and `np.zeros(shape)` are float64 by default, not by their author's wish."""
    return _BY_DEFAULT.get(dtype.name) or dtype_name(dtype)


def operand_dtype(op: Primitive, args: Operands, scalars: Sequence[str] = ()) -> str:
    """What the operands are converted to. `scalars` has the dtypes of numpy scalars beside them."""
    if op.takes == "bool":
        return "bool"
    values = args[1:] if op is WHERE else args
    tensors = [arg.dtype for arg in values if isinstance(arg, Node)]
    common = promote("bool", *tensors, *scalars)
    if not any(map(is_inexact, tensors)) and any(DTYPES[each].bytes > 1 for each in tensors):
        common = widened(common)  # a 16-bit scalar does not narrow an integer tensor
    for arg in values:
        if not isinstance(arg, Node):
            common = promote_with_number(common, arg)
    if common == "int4" and op.name != "cast":
        raise InputError(
            f"{op.name} is not defined for int4: cast it first, as with astype('int8')"
        )
    if op.takes == "float" and not is_inexact(common):
        common = "float32"
    if op.name in ("sum", "prod") and common == "bool":
        common = "int64"
    if isinstance(op.reference, np.ufunc):
        probe = np.empty(0, "float32" if kind_of(common) == "float" else common)
        try:
            result = op.reference(*[probe] * op.reference.nin)
        except TypeError as error:
            raise InputError(f"{op.name} is not defined for {common}") from error
        if common == "bool" and result.dtype.kind == "i":  # numpy has no such loop for bool
            return "int8"
    return common


def with_constants_in(dtype: str, op: Primitive, args: Operands) -> tuple[Primitive, Operands]:
    """The operation, with each constant as numpy reads it beside tensors of `dtype`."""
    first = int(op is WHERE)
    numbers = [arg for arg in args[first:] if not isinstance(arg, Node)]
    if kind_of(dtype) == "int":
        least, greatest = integer_range(dtype)
        for number in numbers:
            if least <= number.real <= greatest:
                continue
            if op not in COMPARISONS:
                raise InputError(f"the constant {number} in {op.name} does not fit {dtype}")
            side = 1 if number.real > 0 else -1  # every element compares as 0 does with it
            holds = op.reference(*(0 if isinstance(arg, Node) else side for arg in args))
            (tensor,) = (arg for arg in args if isinstance(arg, Node))
            return MAPS[np.less_equal if holds else np.greater], (tensor, greatest)
        if op is MAPS[np.power] and not isinstance(args[1], Node) and args[1].real < 0:
            raise InputError(f"{dtype} cannot be raised to the negative power {args[1]}")
    elif is_inexact(dtype) and (op in COMPARISONS or op in SELECTIONS):
        held = [arg if isinstance(arg, Node) else held_in(arg, dtype, op) for arg in args[first:]]
        return op, (*args[:first], *held)
    return op, args


def held_in(number: Number, dtype: str, op: Primitive) -> Number:
    """A constant that is compared or selected is one of the dtype's values: 0.1 equals 0.1."""
    spec = DTYPES[dtype]
    if number in range(-8, 9):  # every dtype holds these
        return number
    is_normal = spec.smallest * 2 ** (spec.precision - 1) <= abs(number) <= spec.largest
    if op in SELECTIONS and (widened(dtype) == dtype or not is_normal):
        return number  # float32 arithmetic keeps a guard such as 1e-12 or -1e9
    with np.errstate(all="ignore"):
        held: Number = np.array(number * 1.0).astype(numpy_dtype(dtype)).item()
    return number if held == number else held
