"""numpy's functions of whole numbers and of bits, as the arithmetic that every chip has."""

import math
import re
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from tilecore.graph.primitive import Primitive
from tilecore.graph.reference import in_double
from tilecore.graph.trace.constants import positions
from tilecore.graph.trace.promotion import named_dtype
from tilecore.graph.trace.refusals import untraceable
from tilecore.graph.trace.scans import one_axis
from tilecore.values.dtypes import Array, is_inexact, itemsize, kind_of, numpy_dtype
from tilecore.values.errors import InputError


def _reinterpreted(x: Array, *, source: str, to: str) -> Array:
    return in_double(np.asarray(x).astype(numpy_dtype(source)).view(numpy_dtype(to)))


REINTERPRET = Primitive("reinterpret", _reinterpreted, dtype=lambda _, *, source, to: to)


def _paired(real: Array, imag: Array) -> Array:
    """`real + 1j * imag` would make NaN of a real part beside an infinite imaginary one."""
    pairs = np.stack(np.broadcast_arrays(real, imag), -1)
    return pairs.view(np.result_type(pairs, np.complex64))[..., 0]


_COMPLEX = Primitive("complex", _paired, dtype=lambda real, imag: "complex64")


def _integers(name: str, *operands: Any) -> tuple[Any, ...]:
    """The operands at one shape, in 32 bits at least; then the dtype that numpy works in."""
    zero = reduce(np.add, [np.zeros_like(x) if hasattr(x, "node") else x * 0 for x in operands])
    if kind_of(dtype := zero.node.dtype) != "int":
        raise InputError(f"{name} is not defined for {dtype}")
    wide = dtype if itemsize(dtype) >= 4 else "int32"
    tensors = (x if hasattr(x, "node") else zero + x for x in operands)
    return *(x.astype(wide) for x in tensors), dtype


def gcd(x1: Any, x2: Any) -> Any:
    """Euclid's steps, as many as the dtype can need.

    Each takes the remainder that is nearer to zero, so the numbers shrink by 1 + sqrt(2) at least.
    """
    a, b, dtype = _integers("gcd", x1, x2)
    for step in range(2 + math.ceil(8 * itemsize(dtype) / math.log2(1 + math.sqrt(2)))):
        rest = a % b  # 0 where b is
        a, b = np.where(b == 0, a, b), np.minimum(rest, b - rest) if step else abs(rest)
    return abs(a).astype(dtype)


def lcm(x1: Any, x2: Any) -> Any:
    a, b, dtype = _integers("lcm", x1, x2)
    return (abs(a // gcd(x1, x2).astype(a.dtype)) * abs(b)).astype(dtype)


def bitwise_count(x: Any) -> Any:
    """Sums of neighbouring bits, then of pairs, and so on."""
    if x.dtype == bool:
        return x.astype("uint8")
    wide, dtype = _integers("bitwise_count", x)
    bits = 8 * itemsize(dtype)
    total = (abs(wide) if dtype.startswith("int") else wide).astype(f"int{max(bits, 32)}")
    for width in (1, 2, 4):
        mask = (2**bits - 1) // (2**width + 1)
        total = (total & mask) + ((total >> width) & mask)
    for width in (8, 16, 32):
        total = total + (total >> width) if width < bits else total
    return (total & 127).astype("uint8")


def view(x: Any, dtype: Any = None) -> Any:
    """`x.view(dtype)`, which can be read only."""
    to = named_dtype(dtype or x.dtype)
    return x if to == x.node.dtype else x.viewed(lambda base: _as_bits_of(base, to), None)


def _as_bits_of(x: Any, to: str) -> Any:
    source = x.node.dtype
    if source == to:
        return x
    if source == "complex64" and x.ndim:
        pairs = np.concatenate([x.real[..., None], x.imag[..., None]], -1)
        return _as_bits_of(pairs.reshape(*x.shape[:-1], 2 * x.shape[-1]), to)
    if to == "complex64" and x.ndim and not x.shape[-1] * itemsize(source) % 8:
        pairs = _as_bits_of(x, "float32")
        return _COMPLEX(pairs[..., ::2], pairs[..., 1::2])
    if to == "bool" or any(re.match("complex|u?int4|float4", each) for each in (source, to)):
        untraceable(f".view() of {source} as {to}")
    old, new = itemsize(source), itemsize(to)
    if old == new:
        is_whole = kind_of(source) != "float" and kind_of(to) != "float"
        return x.astype(to) if is_whole else REINTERPRET(x, source=source, to=to)
    if not x.ndim or x.shape[-1] * old % new:
        raise InputError(
            f"the last axis of {list(x.shape)} in {source} is not a whole number of {to}"
        )
    work = f"int{8 * max(old, new, 4)}"
    whole, narrow = _as_bits_of(x, f"int{8 * old}").astype(work), f"int{8 * new}"
    if old > new:  # the low bytes come first
        parts = [(whole >> 8 * at).astype(narrow)[..., None] for at in range(0, old, new)]
        return _as_bits_of(np.concatenate(parts, -1).reshape(*x.shape[:-1], -1), to)
    count, low = new // old, whole & (256**old - 1)
    parts = [low[..., at::count] << 8 * old * at for at in range(count)]
    return _as_bits_of(reduce(np.bitwise_or, parts).astype(narrow), to)


def frexp(x: Any) -> tuple[Any, Any]:
    """From the bits. A subnormal is made normal first."""
    wide = x.astype("float32")
    is_tiny, is_plain = abs(wide) < 2.0**-126, np.isfinite(wide) & (wide != 0)
    word = view(np.where(is_tiny, wide * 2.0**24, wide), "int32")
    exponent = ((word >> 23) & 255) - np.where(is_tiny, 150, 126)
    fraction = view((word & ~(255 << 23)) | (126 << 23), "float32")
    fraction = np.where(is_plain, fraction, wide).astype((x * 1.0).dtype)
    return fraction, np.where(is_plain, exponent, 0)


def ldexp(x: Any, exponent: Any) -> Any:
    """In three steps, since one power of two may not fit float32 where the result does."""
    whole = np.clip(exponent, -300, 300) if hasattr(exponent, "node") else int(exponent)
    third = whole // 3
    y = x * 2.0**third * 2.0**third * 2.0 ** (whole - 2 * third)
    return y.astype((x * 1.0).dtype) if hasattr(x, "node") else y


def _shifts(like: Any, bitorder: str) -> Any:
    if bitorder not in ("big", "little"):
        raise InputError(f"bitorder must be big or little, not {bitorder!r}")
    return 7 - positions(like, 8) if bitorder == "big" else positions(like, 8)


def packbits(a: Any, axis: Any = None, bitorder: str = "big") -> Any:
    if is_inexact(a.node.dtype):
        raise InputError(f"np.packbits takes integers or bool, not {a.node.dtype}")
    x: Any
    x, axis = one_axis(a, axis)
    x = np.moveaxis((x != 0).astype("int32"), axis, -1)
    x = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, -x.shape[-1] % 8)])
    eights = x.reshape(*x.shape[:-1], x.shape[-1] // 8, 8)
    return np.moveaxis((eights << _shifts(a, bitorder)).sum(-1).astype("uint8"), -1, axis)


def unpackbits(a: Any, axis: Any = None, count: Any = None, bitorder: str = "big") -> Any:
    if a.node.dtype != "uint8":
        raise InputError(f"np.unpackbits takes uint8, not {a.node.dtype}")
    x: Any
    x, axis = one_axis(a, axis)
    x = np.moveaxis(x, axis, -1)
    y = ((x[..., None] >> _shifts(a, bitorder)) & 1).reshape(*x.shape[:-1], 8 * x.shape[-1])
    y = np.pad(y, [(0, 0)] * (y.ndim - 1) + [(0, max(0, (count or 0) - y.shape[-1]))])
    return np.moveaxis(y[..., :count].astype("uint8"), -1, axis)


UFUNCS: dict[Any, Callable[..., Any]] = {
    np.gcd: gcd,
    np.lcm: lcm,
    np.bitwise_count: bitwise_count,
    np.frexp: frexp,
    np.ldexp: ldexp,
}
FUNCTIONS: dict[Any, Callable[..., Any]] = {np.packbits: packbits, np.unpackbits: unpackbits}
