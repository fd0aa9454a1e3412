"""numpy's elementwise functions, as primitives."""

from typing import Any, Literal

import numpy as np

from tilecore.graph.primitive import Primitive
from tilecore.values.dtypes import Array, is_inexact, numpy_dtype
from tilecore.values.errors import PluginError


def _to_bool(*dtypes: str) -> str:
    return "bool"


def _to_real(dtype: str) -> str:
    return "float32" if dtype == "complex64" else dtype


def _cast(x: Array, *, to: str) -> Array:
    """A float target is left unrounded: the error bound accounts for its rounding."""
    if to not in ("complex64", "bool"):
        x = np.real(x)
    if is_inexact(to):
        return np.asarray(x, np.complex128 if to == "complex64" else np.float64)
    whole = np.asarray(x).astype(numpy_dtype(to))
    return whole.astype(np.int8) if to == "int4" else whole


def _mul_add(a: Array, b: Array, d: Array) -> Array:
    result: Array = a * b + d
    return result


def _ufuncs(
    costs: dict[str, float], takes: Literal["any", "float", "bool"] = "any", **rest: Any
) -> dict[Any, Primitive]:
    return {
        getattr(np, name): Primitive(name, getattr(np, name), takes=takes, cost=cost, **rest)
        for name, cost in costs.items()
    }


def _each(names: str, cost: float = 1) -> dict[str, float]:
    return dict.fromkeys(names.split(), cost)


WHERE = Primitive("where", np.where, exact=True, cost=2)  # its first operand is a condition
CAST = Primitive("cast", _cast, dtype=lambda _, *, to: to, exact=True)
MUL_ADD = Primitive("mul_add", _mul_add)  # the chip's MulAddDst; only the scheduler makes it

MAPS: dict[Any, Primitive] = {
    np.where: WHERE,
    np.real: Primitive("real", np.real, dtype=_to_real, exact=True),
    np.imag: Primitive("imag", np.imag, dtype=_to_real, exact=True),
    **_ufuncs(_each("add subtract multiply negative positive square conjugate"), exact=True),
    **_ufuncs(_each("maximum minimum fmax fmin floor ceil trunc"), exact=True),
    **_ufuncs(_each("bitwise_and bitwise_or bitwise_xor invert left_shift right_shift")),
    **_ufuncs({"absolute": 1}, dtype=_to_real),
    **_ufuncs(
        {"reciprocal": 2, "sign": 3, "floor_divide": 4, "remainder": 6, "fmod": 6, "power": 12}
    ),
    **_ufuncs(_each("rint fabs") | _each("divide sqrt exp log", 2), "float"),
    **_ufuncs(_each("exp2 expm1 log2 log10 log1p copysign", 3), "float"),
    **_ufuncs(_each("tanh sinh cosh hypot logaddexp cbrt", 8), "float"),
    **_ufuncs(_each("sin cos tan arcsin arccos arctan arctan2", 16), "float"),
    **_ufuncs(_each("arcsinh arccosh arctanh", 16), "float"),
    **_ufuncs(_each("equal not_equal less less_equal greater greater_equal"), dtype=_to_bool),
    **_ufuncs(_each("isnan isinf isfinite signbit", 2), dtype=_to_bool),
    **_ufuncs(_each("logical_and logical_or logical_xor logical_not"), "bool"),
}
COMPARISONS = frozenset(
    MAPS[each]
    for each in (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
)


def primitive_of(op: Any) -> Primitive:
    """What a kernel means by the `op` of a step."""
    found = op if isinstance(op, Primitive) else MAPS.get(op)
    if found is None:
        raise PluginError(f"{op!r} is neither an elementwise numpy function nor a Primitive")
    return found
