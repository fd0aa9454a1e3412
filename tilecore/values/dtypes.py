"""Element types, known by their numpy names, and the graph's rules for mixing them."""

from functools import cache
from typing import Any, Literal

import attrs
import numpy as np
from numpy.typing import NDArray

from tilecore.values.errors import InputError, unknown

Array = NDArray[Any]
Kind = Literal["bool", "int", "float", "complex"]


@attrs.frozen
class DType:
    bytes: int
    kind: Kind
    c_name: str
    precision: int = 0  # significant bits of a float
    largest: float = 0.0
    smallest: float = 0.0  # the least positive value
    packed: bool = False  # two share a byte in GM, L1 and L0. In UB we keep one, as numpy does.


_FLOAT32 = (24, 3.4028234663852886e38, 2.0**-149)
DTYPES: dict[str, DType] = {
    "bool": DType(1, "bool", "bool"),
    **{
        f"{sign}int{bits}": DType(bits // 8, "int", f"{sign}int{bits}_t")
        for sign in ("", "u")
        for bits in (8, 16, 32, 64)
    },
    "int4": DType(1, "int", "int4b_t", packed=True),
    "float4_e2m1fn": DType(1, "float", "fp4x2_e2m1_t", 2, 6.0, 0.5, packed=True),
    "float8_e8m0fnu": DType(1, "float", "fp8_e8m0_t", 1, 2.0**127, 2.0**-127),
    "float8_e4m3fn": DType(1, "float", "fp8_e4m3fn_t", 4, 448.0, 2.0**-9),
    "float8_e5m2": DType(1, "float", "fp8_e5m2_t", 3, 57344.0, 2.0**-16),
    "float16": DType(2, "float", "half", 11, 65504.0, 2.0**-24),
    "bfloat16": DType(2, "float", "bfloat16_t", 8, 3.3895313892515355e38, 2.0**-133),
    "float32": DType(4, "float", "float", *_FLOAT32),
    "float64": DType(8, "float", "double", 53, 1.7976931348623157e308, 5e-324),
    "complex64": DType(8, "complex", "complex64", *_FLOAT32),
}
FLOATS = ("float32", "float16", "bfloat16")
INTEGERS = ("int32", "int8", "int16", "int64", "uint8", "uint16", "uint32", "uint64")

_ALIASES = {
    "fp16": "float16",
    "half": "float16",
    "bf16": "bfloat16",
    "fp32": "float32",
    "float": "float32",
    "fp64": "float64",
    "double": "float64",
    "fp8_e4m3fn": "float8_e4m3fn",
    "fp8_e5m2": "float8_e5m2",
    **dict.fromkeys(("fp8_e8m0", "float8_e8m0"), "float8_e8m0fnu"),
    **dict.fromkeys(("fp4_e2m1", "float4_e2m1"), "float4_e2m1fn"),
}
_KIND_ORDER = {"bool": 0, "int": 1, "float": 2, "complex": 3}


def dtype_name(dtype: object) -> str:
    """The numpy name of a dtype given by any of its names, or as a numpy or torch dtype."""
    if isinstance(dtype, np.dtype):
        dtype = dtype.name
    name = str(getattr(dtype, "__name__", dtype)).strip().lower()
    name = name.removeprefix("torch.").removeprefix("ge::").removeprefix("dt_")
    name = _ALIASES.get(name, name)
    if name not in DTYPES:
        raise InputError(unknown("dtype", name, DTYPES))
    return name


def itemsize(dtype: str) -> int:
    """Bytes in one element."""
    return DTYPES[dtype].bytes


def itembits(dtype: str) -> int:
    """Bits in one element in GM, L1 and L0, where two 4-bit elements share a byte."""
    return 4 if DTYPES[dtype].packed else 8 * DTYPES[dtype].bytes


def stored_bytes(count: int, dtype: str, memory: str = "global") -> int:
    """The bytes of `count` elements. In UB each has a byte of its own."""
    return count * itemsize(dtype) if memory in ("ub", "reg") else -(-count * itembits(dtype) // 8)


def stored_elements(size: int, dtype: str, memory: str) -> int:
    """The elements that `size` bytes hold."""
    return size * 8 // stored_bytes(8, dtype, memory)


def kind_of(dtype: str) -> Kind:
    """One of "bool", "int", "float" and "complex"."""
    return DTYPES[dtype].kind


def largest(dtype: str) -> float:
    """The greatest finite value of a float dtype."""
    return DTYPES[dtype].largest


def integer_range(dtype: str) -> tuple[int, int]:
    """The least and the greatest value of an integer dtype."""
    return (-8, 7) if dtype == "int4" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def is_inexact(dtype: str) -> bool:
    return DTYPES[dtype].precision > 0


def widened(dtype: str) -> str:
    """float32 for the floats that are narrower than it; any other dtype as it is."""
    return "float32" if 0 < DTYPES[dtype].precision < 24 else dtype


@cache
def numpy_dtype(dtype: str) -> np.dtype[Any]:
    if dtype.startswith(("bfloat16", "float8", "float4", "int4")):
        import ml_dtypes  # takes most of a second, so only when such data is touched

        scalar: type[np.generic] = getattr(ml_dtypes, dtype)
        return np.dtype(scalar)
    return np.dtype(dtype)


def promote(*dtypes: str) -> str:
    """The dtype that holds all of these. Unlike in numpy, an integer never widens a float."""
    top = max(_KIND_ORDER[kind_of(dtype)] for dtype in dtypes)
    rivals = sorted({dtype for dtype in dtypes if _KIND_ORDER[kind_of(dtype)] == top})
    if len(rivals) == 1:
        return rivals[0]
    if kind_of(rivals[0]) == "float":
        return "float64" if "float64" in rivals else "float32"
    common = np.result_type(*("int8" if each == "int4" else each for each in rivals)).name
    if kind_of(common) != "int":
        raise InputError(f"no integer dtype holds both {' and '.join(rivals)}; cast one of them")
    return common


def promote_with_number(dtype: str, number: complex) -> str:
    """The dtype of a tensor combined with a Python number, which counts by its kind alone."""
    weak = number_dtype(number)
    return weak if _KIND_ORDER[kind_of(weak)] > _KIND_ORDER[kind_of(dtype)] else dtype


def number_dtype(number: Any) -> str:
    """The dtype of a number's kind."""
    if isinstance(number, bool | np.bool_):
        return "bool"
    if isinstance(number, complex | np.complexfloating):
        return "complex64"
    return "int32" if hasattr(number, "__index__") else "float32"
