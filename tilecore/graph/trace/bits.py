"""numpy's functions of whole numbers and of bits, as the arithmetic that every chip has."""

import math
import re
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from tilecore.graph.primitive import Primitive
from tilecore.graph.reference import in_double
from tilecore.graph.trace.promotion import named_dtype
from tilecore.graph.trace.refusals import untraceable
from tilecore.values.dtypes import Array, itemsize, kind_of, numpy_dtype
from tilecore.values.errors import InputError


def _reinterpreted(x: Array, *, source: str, to: str) -> Array:
    return in_double(np.asarray(x).astype(numpy_dtype(source)).view(numpy_dtype(to)))


REINTERPRET = Primitive("reinterpret", _reinterpreted, dtype=lambda _, *, source, to: to)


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
    if to == "bool" or any(re.match("complex|u?int4|float4", each) for each in (source, to)):
        untraceable(f".view() of {source} as {to}")
    old, new = itemsize(source), itemsize(to)
    if old == new:
        is_whole = kind_of(source) != "float" and kind_of(to) != "float"
        return x.astype(to) if is_whole else REINTERPRET(x, source=source, to=to)
    if not x.ndim or x.shape[-1] * old % new:
        raise InputError(f"the last axis of {list(x.shape)} in {source} is no whole number of {to}")
    work = f"int{8 * max(old, new, 4)}"
    whole, narrow = _as_bits_of(x, f"int{8 * old}").astype(work), f"int{8 * new}"
    if old > new:  # the low bytes come first
        parts = [(whole >> 8 * at).astype(narrow)[..., None] for at in range(0, old, new)]
        return _as_bits_of(np.concatenate(parts, -1).reshape(*x.shape[:-1], -1), to)
    count, low = new // old, whole & (256**old - 1)
    parts = [low[..., at::count] << 8 * old * at for at in range(count)]
    return _as_bits_of(reduce(np.bitwise_or, parts).astype(narrow), to)


UFUNCS: dict[Any, Callable[..., Any]] = {np.gcd: gcd, np.lcm: lcm, np.bitwise_count: bitwise_count}
