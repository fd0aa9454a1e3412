"""Functions of one tensor, and arithmetic on several."""

import math
from typing import Any

import attrs
import numpy as np

from tilecore.operators import special
from tilecore.operators import vendor_calls as calls
from tilecore.operators.library.common import (
    ONE,
    ORDERED,
    REAL,
    ROW,
    X,
    along,
    channel_axis,
    defined,
    like,
    limits,
    wide,
)
from tilecore.plugin import (
    FLOATS,
    Alias,
    Array,
    TableCall,
    dtype_name,
    kind_of,
)


@defined(X, dtypes=REAL)
def abs_(x: Array) -> Any:
    """|x|"""
    return np.abs(x)


@defined(X, dtypes=REAL)
def neg(x: Array) -> Any:
    """-x"""
    return -x


@defined(X, dtypes=REAL)
def sign(x: Array) -> Any:
    """-1, 0 or 1"""
    return np.sign(x)


@defined(X, dtypes=REAL)
def square(x: Array) -> Any:
    """x * x"""
    return x * x


@defined(X, within=(0.1, 2))
def reciprocal(x: Array) -> Any:
    """1 / x"""
    return 1 / x


@defined(X, within=(0.1, 2))
def rsqrt(x: Array) -> Any:
    """1 / sqrt(x)"""
    return 1 / np.sqrt(x)


@defined(X)
def ceil(x: Array) -> Any:
    """x, rounded up"""
    return np.ceil(x)


@defined(X)
def floor(x: Array) -> Any:
    """x, rounded down"""
    return np.floor(x)


@defined(X)
def trunc(x: Array) -> Any:
    """x, rounded toward zero"""
    return np.trunc(x)


@defined(X)
def round_(x: Array, *, decimals: int = 0) -> Any:
    """x, rounded to so many decimals; halves go to the even one"""
    return like(x, np.round(wide(x), decimals))


@defined(X)
def sin(x: Array) -> Any:
    """The sine"""
    return np.sin(x)


@defined(X)
def cos(x: Array) -> Any:
    """The cosine"""
    return np.cos(x)


@defined(X, within=(-1, 1))
def asin(x: Array) -> Any:
    """The inverse sine"""
    return np.arcsin(x)


@defined(X, within=(-1, 1))
def acos(x: Array) -> Any:
    """The inverse cosine"""
    return np.arccos(x)


@defined(X)
def atan(x: Array) -> Any:
    """The inverse tangent"""
    return np.arctan(x)


@defined(X, within=(-0.9, 0.9))
def atanh(x: Array) -> Any:
    """The inverse hyperbolic tangent"""
    return np.arctanh(x)


@defined(X)
def sinc(x: Array) -> Any:
    """sin(pi x) / (pi x), and 1 at 0"""
    return np.where(x == 0, 1, np.sin(x * math.pi) / (x * math.pi))


@defined(X)
def erf(x: Array) -> Any:
    """The error function"""
    return special.erf(x)


@defined(X)
def erfc(x: Array) -> Any:
    """1 - erf(x)"""
    return 1 - special.erf(x)


@defined(X)
def expm1(x: Array) -> Any:
    """exp(x) - 1"""
    return np.expm1(x)


@defined(X, within=(-0.5, 2))
def log1p(x: Array) -> Any:
    """log(1 + x)"""
    return np.log1p(x)


@defined(X, within=(0.1, 2))
def log(x: Array, *, base: float = -1.0, scale: float = 1.0, shift: float = 0.0) -> Any:
    """The logarithm of scale * x + shift; a base of -1 means e"""
    y = np.log(x if (scale, shift) == (1, 0) else x * scale + shift)
    return y if base == -1 else y / math.log(base)


@defined(X, within=(0.1, 2), attrs={"power": 1.5})
def power(x: Array, *, power: float = 1.0, scale: float = 1.0, shift: float = 0.0) -> Any:
    """(scale * x + shift) ** power"""
    return (x * scale + shift) ** power


@defined(X, X, dtypes=REAL, within=(0.1, 2))
def pow_(x1: Array, x2: Array) -> Any:
    """x1 ** x2"""
    return x1**x2


@defined(X, dtypes=REAL)
def adds(x: Array, *, value: float = 1.0) -> Any:
    """x + value"""
    return like(x, x + value)


@defined(X, dtypes=REAL, attrs={"value": 0.5})
def muls(x: Array, *, value: float = 1.0) -> Any:
    """x * value"""
    return like(x, x * value)


@defined(X, X, dtypes=REAL)
def axpy(x1: Array, x2: Array, *, alpha: float = 1.0) -> Any:
    """x1 + alpha * x2"""
    return like(x1, x1 + x2 * alpha)


@defined(X, X, ONE, dtypes=REAL)
def axpy_v2(x1: Array, x2: Array, alpha: Array) -> Any:
    """x1 + alpha * x2, where alpha is a tensor"""
    return like(x1, x1 + x2 * alpha)


@defined(X, X, X, ONE, within=(0.1, 2))
def addcdiv(input_data: Array, x1: Array, x2: Array, value: Array) -> Any:
    """input_data + value * x1 / x2"""
    return like(input_data, input_data + value * x1 / x2)


@defined(X, X, ONE, dtypes=REAL)
def fused_mul_add_n(x1: Array, x2: Array, x3: Array) -> Any:
    """x1 * x3 + x2"""
    return x1 * x3 + x2


@defined(X, X, X, dtypes=REAL)
def add_n(
    x0: Array,
    x1: Array | None = None,
    x2: Array | None = None,
    x3: Array | None = None,
    x4: Array | None = None,
    x5: Array | None = None,
    x6: Array | None = None,
    x7: Array | None = None,
) -> Any:
    """The sum of up to eight tensors"""
    return sum((x for x in (x1, x2, x3, x4, x5, x6, x7) if x is not None), x0)


@defined(X, X, ONE)
def lerp(start: Array, end: Array, weight: Array) -> Any:
    """start + weight * (end - start)"""
    return like(start, start + weight * (end - start))


@defined(X, ROW, dtypes=REAL)
def squared_difference(x1: Array, x2: Array) -> Any:
    """(x1 - x2) ** 2"""
    return np.square(x1 - x2)


@defined(X, ROW, dtypes=REAL)
def div_no_nan(x1: Array, x2: Array) -> Any:
    """x1 / x2, and 0 where x2 is 0"""
    return np.where(x2 == 0, 0, special.quotient(x1, x2))


@defined(X, ROW, dtypes=REAL, within=(0.1, 9))
def floor_div(x1: Array, x2: Array) -> Any:
    """x1 / x2, rounded down"""
    return x1 // x2


@defined(X, ROW, dtypes=REAL, within=(0.1, 9))
def floor_mod(x1: Array, x2: Array) -> Any:
    """The remainder with the sign of x2"""
    return x1 % x2


@defined(X, ROW, dtypes=REAL, within=(0.1, 9))
def truncate_div(x1: Array, x2: Array) -> Any:
    """x1 / x2, rounded toward zero"""
    y = special.quotient(x1, x2)
    return y if kind_of(dtype_name(y.dtype)) == "int" else np.trunc(y)


@defined(X, ROW, dtypes=REAL, within=(0.1, 9))
def mod(x1: Array, x2: Array) -> Any:
    """The remainder with the sign of x1"""
    return np.fmod(x1, x2)


@defined(X, ONE, ONE, dtypes=REAL)
def clip_by_value(x: Array, clip_value_min: Array, clip_value_max: Array) -> Any:
    """x between two limits; if they cross, the lower one wins"""
    return np.maximum(np.minimum(x, clip_value_max), clip_value_min)


@defined(X, ONE, ONE, dtypes=REAL)
def clip_by_value_v2(x: Array, clip_value_min: Array, clip_value_max: Array) -> Any:
    """x between two limits; if they cross, the upper one wins"""
    return np.minimum(np.maximum(x, clip_value_min), clip_value_max)


@defined(X, X, X, X, within=(0.1, 2))
def clip_by_norm_no_div_sum(
    x: Array, greater_zeros: Array, select_ones: Array, maximum_ones: Array
) -> Any:
    """The root of x where x exceeds greater_zeros, or else x; at least maximum_ones"""
    root = np.sqrt(np.where(x > greater_zeros, x, select_ones))
    return np.maximum(np.where(x <= greater_zeros, x, root), maximum_ones)


@defined(X)
def nan_to_num(x: Array, *, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    """x with numbers for NaN and the infinities; by default 0 and the dtype's limits"""
    most = limits(dtype_name(x.dtype))[1]
    y = np.where(x == np.inf, most if posinf is None else posinf, x)
    y = np.where(x == -np.inf, -most if neginf is None else neginf, y)
    return np.where(np.isnan(x), nan, y)


@defined(X, X, ONE, dtypes=ORDERED, fixed={"mask": "bool"})
def masked_fill(x: Array, mask: Array, value: Array) -> Any:
    """x, with the value where the mask is true"""
    return np.where(mask, like(x, value), x)


@defined(X, X, dtypes=(*FLOATS, "int8", "uint8"))
def masked_scale(x: Array, mask: Array, *, value: float = 1.0) -> Any:
    """x * mask * value"""
    return like(x, x * mask * value)


@defined(X, X, X, dtypes=REAL)
def index_fill_d(x: Array, assist1: Array, assist2: Array, *, dim: int = 0) -> Any:
    """x where assist1 is positive, or else assist2; the two already account for dim"""
    return np.where(assist1 > 0, x, assist2)


@defined(X, (768,), dtypes=(*FLOATS, "uint8", "bool"), attrs={"keep_prob": 0.9})
def drop_out_do_mask_v3_d(x: Array, mask: Array, *, keep_prob: float) -> Any:
    """x / keep_prob where the flat mask, a byte for each element, is set; 0 elsewhere"""
    if keep_prob == 1:
        return x
    kept = mask.ravel()[: x.size].reshape(x.shape) != 0
    return np.where(kept, x * (1 / keep_prob if keep_prob else 0), 0)


@defined(X, ROW, dtypes=REAL)
def bias_add(x: Array, bias: Array, *, data_format: str = "NHWC") -> Any:
    """x + bias along the channels"""
    return x + along(bias, channel_axis(x, data_format), x)


@defined(X, X, dtypes=REAL)
def assign_add(ref: Array, value: Array) -> Any:
    """ref + value, in the dtype of ref"""
    return like(ref, ref + value)


@defined(X, X, dtypes=REAL)
def assign_sub(var: Array, value: Array) -> Any:
    """var - value, in the dtype of var"""
    return like(var, var - value)


@defined((12,), ROW)
def ger(x1: Array, x2: Array) -> Any:
    """The outer product of two vectors"""
    return x1[:, None] * x2


@defined(X, dtypes=["uint16"])
def ada_cast(x: Array, *, pixel: int = 65535) -> Any:
    """x / pixel, as a finite float16"""
    return np.minimum(wide(x) * (1 / pixel), 65504).astype(np.float16)


def _bias_add(call: TableCall) -> TableCall:
    """A profile has no data_format, but the length of the bias may show it."""
    x, bias, *_ = (*call.inputs, None, None)
    if call.attrs is None and x and bias and x[-1:] != bias and x[1:2] == bias:
        return attrs.evolve(call, attrs={"data_format": "NCHW"})
    return call


ALIASES = (
    Alias("add_n", adapt=calls.without("N")),
    Alias("abs", ("torch.absolute",)),
    Alias("asin", neutral={"is_contiguous": (0, 1)}),
    Alias("mod", ("TruncateMod", "torch.fmod")),
    Alias("floor_mod", ("torch.remainder",)),
    Alias("clip_by_value_v2", ("aclnnClampTensor",)),
    Alias("nan_to_num", renamed={"nan_in__": "nan"}),
    Alias("bias_add", adapt=_bias_add),
    *(Alias(op, neutral={"use_locking": calls.EITHER}) for op in ("assign_add", "assign_sub")),
)
