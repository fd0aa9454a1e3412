"""The primitive behind `flash_attention`: its shape rule, reference and rounding bound."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from tilecore.plugin import Array, Bounded, InputError, Primitive, Shape, unit_roundoff

_SCORES_AT_ONCE = 2**20
_ROUNDINGS = 64  # in a float32 sum, before the allowance that grows with its length


def heads_first(shape: Shape, layout: str) -> Shape:
    """A shape as (batch, heads, sequence, head size)."""
    return shape if layout == "bnsd" else (shape[0], shape[2], shape[1], shape[3])


def scale_of(scale: float | None, head_size: int) -> float:
    return 1 / math.sqrt(head_size) if scale is None else scale


def _shape(q: Shape, k: Shape, v: Shape, *, layout: str, **others: Any) -> Shape:
    given = f"q is {list(q)}, k {list(k)} and v {list(v)}, in layout {layout}"
    if {len(q), len(k), len(v)} != {4}:
        raise InputError(f"q, k and v must each have 4 axes, but {given}")
    (batch, heads, _, size), key, value = (heads_first(each, layout) for each in (q, k, v))
    for what, one, other in (
        ("batch sizes of q and k", batch, key[0]),
        ("batch sizes of k and v", key[0], value[0]),
        ("head counts of k and v", key[1], value[1]),
        ("lengths of k and v", key[2], value[2]),
        ("head sizes of q and k", size, key[3]),
    ):
        if one != other:
            raise InputError(f"the {what} differ, {one} and {other}: {given}")
    if heads % key[1] if key[1] else heads:
        raise InputError(f"{key[1]} key heads do not divide {heads} query heads: {given}")
    if not size:
        raise InputError(f"the head size must be at least 1, but {given}")
    return (*q[:3], v[3])


def _dtype(q: str, k: str, v: str, **_: Any) -> str:
    if not q == k == v:
        raise InputError(f"q, k and v must have one dtype, not {q}, {k} and {v}")
    return q


def _products(q: Shape, k: Shape, v: Shape, *, causal: bool, layout: str, **_: Any) -> int:
    (batch, heads, queries, size), keys = heads_first(q, layout), heads_first(k, layout)[2]
    seeing = min(queries, keys)
    pairs = seeing * keys - seeing * (seeing - 1) // 2 if causal else queries * keys
    return batch * heads * pairs * (size + v[3])


def _swapped(x: Array, layout: str) -> Array:
    return x if layout == "bnsd" else x.swapaxes(1, 2)


def _weights(
    q: Array, k: Array, causal: bool, scale: float | None
) -> Iterator[tuple[tuple[int, int, slice], tuple[int, int], Array]]:
    """Some rows of one head at a time: where they lie in q, where their keys lie, and softmax."""
    queries, keys = q.shape[2], k.shape[2]
    at_once = max(1, _SCORES_AT_ONCE // max(1, keys))
    for batch, head in np.ndindex(*q.shape[:2]):
        shared = batch, head * k.shape[1] // q.shape[1]
        for first in range(0, queries, at_once):
            rows = batch, head, slice(first, first + at_once)
            scores = q[rows] @ k[shared].T * scale_of(scale, q.shape[3])
            if causal:
                visible = np.tri(len(scores), keys, first + keys - queries, np.bool_)
                scores = np.where(visible, scores, -np.inf)
            weights = np.exp(scores - scores.max(1, keepdims=True, initial=np.finfo(q.dtype).min))
            yield rows, shared, weights / np.maximum(weights.sum(1, keepdims=True), 1)


def _reference(
    q: Array, k: Array, v: Array, *, causal: bool, scale: float | None, layout: str
) -> Array:
    result = np.empty(_shape(q.shape, k.shape, v.shape, layout=layout), q.dtype)
    q, k, v = (_swapped(np.asarray(x, np.float64), layout) for x in (q, k, v))
    for rows, shared, weights in _weights(q, k, causal, scale):
        _swapped(result, layout)[rows] = weights @ v[shared]
    return result


def _rounding(
    result: Array, *operands: Bounded, causal: bool, scale: float | None, layout: str
) -> Array:
    """Scores and sums round in float32, and the weights to the inputs' dtype."""
    q, k, v = (_swapped(each.value, layout) for each in operands)
    dtype, keys, size, roundoff = (
        operands[0].dtype,
        k.shape[2],
        q.shape[3],
        unit_roundoff("float32"),
    )
    relative = unit_roundoff(dtype) + (_ROUNDINGS + math.sqrt(keys)) * roundoff
    underflow = 2.0**-25 if dtype == "float16" else 2.0**-126
    per_product = (_ROUNDINGS + math.sqrt(size)) * roundoff * abs(scale_of(scale, size))
    error = np.empty(result.shape)
    for rows, shared, weights in _weights(q, k, causal, scale):
        # A score that is off by d changes its weight by a factor of at most exp(2 d).
        drift = per_product * (abs(q[rows]) @ abs(k[shared]).max(0, initial=0))[:, None]
        slack = weights * (relative + np.expm1(2 * drift))
        slack += np.minimum(weights, underflow * weights.max(1, keepdims=True, initial=0))
        # Whether a hidden infinity or NaN meets its weight of zero depends on the blocks.
        unsure = causal & ~np.isfinite(v[shared]).all(0)
        _swapped(error, layout)[rows] = np.where(unsure, np.inf, slack @ abs(v[shared]))
    return error


ATTENTION = Primitive(
    "attention", _reference, _shape, _dtype, rounding=_rounding, reads_all=True, products=_products
)
