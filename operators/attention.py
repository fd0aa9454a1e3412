"""`attention`, and the primitives behind it: their shape rule, reference and rounding bound."""

import math
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import attrs
import numpy as np

from tilecore.plugin import (
    Array,
    Bounded,
    InputError,
    Primitive,
    Shape,
    kind_of,
    unit_roundoff,
    with_rank,
)

_SCORES_AT_ONCE = 2**20
_ROUNDINGS = 64  # in a float32 sum, before the allowance that grows with its length


def attention(
    q: Array,
    k: Array,
    v: Array,
    mask: Array | None = None,
    bias: Array | None = None,
    *,
    scale: float | None = None,
    causal: bool = False,
    window: tuple[int | None, int | None] | None = None,
    top_left: bool = False,
    layout: str = "bnsd",
    blind: str = "zero",
    softcap: float | None = None,
    sinks: Array | None = None,
) -> Any:
    """softmax(where(visible, q @ k.mT * scale + bias, -inf)) @ v, on arrays or in an operator.

    q, k and v have one float dtype and four axes: (batch, heads, sequence, head size), or with
    `layout="bsnd"` the sequence before the heads. Give missing axes as `q[None]`. k and v may have
    fewer heads, each of which serves a run of query heads; `np.repeat` of both costs nothing.
    Operands may be views or elementwise work, and elementwise work may follow.

    scale: the default is 1 / sqrt(head size).
    mask: bool, True where a key is visible. It broadcasts to (batch, heads, queries, keys).
    bias: any float dtype, added after the scale. It broadcasts likewise.
    window: (before, after). The query at position p sees the keys p - before to p + after, ends
        included, where None is no limit. Blocks outside it are skipped; those under `mask` are not.
    causal: `after` is at most 0. So the last w keys are `causal=True, window=(w - 1, None)`.
    top_left: query i is at position i. Otherwise the last query is at the last key.
    blind: what a query that sees no key gives: "zero", or "nan" as numpy's own softmax does.
    softcap: c, where the scaled scores s become c * tanh(s / c) before the bias is added.
    sinks: the score of one more key, whose value is zero. It broadcasts like a bias of one key.
    """
    if blind not in ("zero", "nan"):
        raise InputError(f"blind must be zero or nan, not {blind!r}")
    if layout.lower() not in ("bnsd", "bsnd"):
        raise InputError(f"layout must be bnsd or bsnd, not {layout!r}")
    is_number = isinstance(scale, Real) and not isinstance(scale, bool)
    if scale is not None and not (is_number and abs(scale) < 2.0**127):
        raise InputError(f"scale must be a number that float32 holds, not {scale!r}")
    if mask is not None and mask.dtype != np.bool_:
        raise InputError(f"mask must be bool, not {mask.dtype}; numbers to add are the bias")
    for name, x in (("bias", bias), ("sinks", sinks)):
        if x is not None and kind_of(x.dtype.name) != "float":
            raise InputError(f"{name} must be a float, not {x.dtype}")
    if softcap is not None and not (isinstance(softcap, Real) and 2.0**-60 < softcap < 2.0**60):
        raise InputError(f"softcap must be a positive number, not {softcap!r}")
    common: dict[str, Any] = {"causal": causal, "scale": scale, "layout": layout.lower()}
    common |= {"blind": blind} if blind == "nan" else {}
    common |= {} if softcap is None else {"softcap": float(softcap)}
    common |= {} if sinks is None else {"sinks": True}
    if mask is None and bias is None and window is None and not top_left and len(common) == 3:
        return ATTENTION(q, k, v, **common)
    ends = tuple(window) if isinstance(window, tuple | list) else (None, None) * (window is None)
    if len(ends) != 2 or not all(end is None or hasattr(end, "__index__") for end in ends):
        raise InputError(f"window must be (before, after), whole numbers or None, not {window!r}")
    ends = tuple(end if end is None else int(end) for end in ends)
    extras = [each for each in (mask, bias, sinks) if each is not None]
    return MASKED_ATTENTION(q, k, v, *extras, **common, window=ends, top_left=top_left)


@attrs.frozen
class Band:
    """The keys that a query sees, counted from its own position. None is no limit."""

    before: int | None
    after: int | None
    top_left: bool

    def shift(self, queries: int, keys: int) -> int:
        """The position of the first query."""
        return 0 if self.top_left else keys - queries


def band_of(
    *,
    causal: bool,
    window: tuple[int | None, int | None] = (None, None),
    top_left: bool = False,
    **_: Any,
) -> Band:
    """From a primitive's parameters."""
    before, after = window
    return Band(before, min(after or 0, 0) if causal else after, top_left)


def heads_first(shape: Shape, layout: str) -> Shape:
    """A shape as (batch, heads, sequence, head size)."""
    return shape if layout == "bnsd" else (shape[0], shape[2], shape[1], shape[3])


def scale_of(scale: float | None, head_size: int) -> float:
    return 1 / math.sqrt(head_size) if scale is None else scale


def _shape(
    q: Shape, k: Shape, v: Shape, *extras: Shape, layout: str, sinks: bool = False, **_: Any
) -> Shape:
    given = f"q is {list(q)}, k {list(k)} and v {list(v)}, in layout {layout}"
    if {len(q), len(k), len(v)} != {4}:
        raise InputError(f"q, k and v must each have 4 axes, but {given}")
    (batch, heads, queries, size), key, value = (heads_first(each, layout) for each in (q, k, v))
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
    scores = [batch, heads, queries, key[2]]
    for shape in extras:
        if len(shape) > 4 or any(n != 1 and n != m for n, m in zip(with_rank(shape, 4), scores)):
            raise InputError(f"a mask or bias of {list(shape)} does not broadcast to {scores}")
    if sinks and with_rank(extras[-1], 4)[3] != 1:
        raise InputError(
            f"the last axis of sinks must have size 1, but they are {list(extras[-1])}"
        )
    return (*q[:3], v[3])


def _dtype(q: str, k: str, v: str, *extras: str, **_: Any) -> str:
    if not q == k == v:
        raise InputError(f"q, k and v must have one dtype, not {q}, {k} and {v}")
    return q


def _products(q: Shape, k: Shape, v: Shape, *extras: Shape, layout: str, **params: Any) -> int:
    (batch, heads, queries, size), keys = heads_first(q, layout), heads_first(k, layout)[2]
    band = band_of(**params)

    def pairs_up_to(reach: int) -> int:
        """Those whose key is at most `reach` after the query: a triangle, cut off on two sides."""
        last = band.shift(queries, keys) + reach + queries  # keys for the last query, if uncut
        sides = [max(0, last - cut) for cut in (0, queries, keys, queries + keys)]
        return sum(sign * n * (n + 1) // 2 for sign, n in zip((1, -1, -1, 1), sides))

    pairs = queries * keys if band.after is None else pairs_up_to(band.after)
    pairs -= 0 if band.before is None else pairs_up_to(-band.before - 1)
    return batch * heads * max(0, pairs) * (size + v[3])


def _swapped(x: Array, layout: str) -> Array:
    return x if layout == "bnsd" else x.swapaxes(1, 2)


def _weights(
    q: Array, k: Array, extras: Sequence[Array], scale: float | None, params: Mapping[str, Any]
) -> Iterator[tuple[tuple[int, int, slice], tuple[int, int], Array]]:
    """Some rows of one head at a time: where they lie in q, where their keys lie, and softmax."""
    queries, keys = q.shape[2], k.shape[2]
    band, cap, extras = band_of(**params), params.get("softcap"), list(extras)
    sinks = np.broadcast_to(extras.pop() if params.get("sinks") else -np.inf, (*q.shape[:3], 1))
    extras = [np.broadcast_to(each, (*q.shape[:3], keys)) for each in extras]
    at_once = max(1, _SCORES_AT_ONCE // max(1, keys))
    for batch, head in np.ndindex(*q.shape[:2]):
        shared = batch, head * k.shape[1] // q.shape[1]
        for first in range(0, queries, at_once):
            rows = batch, head, slice(first, first + at_once)
            scores = q[rows] @ k[shared].T * scale_of(scale, q.shape[3])
            scores = cap * np.tanh(scores / cap) if cap else scores
            position, visible = first + band.shift(queries, keys), np.ones(scores.shape, np.bool_)
            if band.after is not None:
                visible &= np.tri(len(scores), keys, position + band.after, np.bool_)
            if band.before is not None:
                visible &= ~np.tri(len(scores), keys, position - band.before - 1, np.bool_)
            for each in extras:
                if each.dtype == np.bool_:
                    visible &= each[rows]
                else:
                    scores = scores + each[rows].astype(np.float64)
            scores = np.where(visible, scores, -np.inf)
            peak = scores.max(1, keepdims=True, initial=np.finfo(q.dtype).min)
            weights = np.exp(scores - peak)
            with np.errstate(over="ignore"):
                total = weights.sum(1, keepdims=True) + np.exp(sinks[rows].astype(q.dtype) - peak)
            yield rows, shared, weights / np.maximum(total, 1)


def _reference(
    q: Array, k: Array, v: Array, *extras: Array, scale: float | None, layout: str, **params: Any
) -> Array:
    result = np.empty(_shape(q.shape, k.shape, v.shape, layout=layout), q.dtype)
    q, k, v = (_swapped(np.asarray(x, np.float64), layout) for x in (q, k, v))
    for rows, shared, weights in _weights(q, k, extras, scale, params):
        if params.get("blind"):
            weights[~weights.any(1)] = np.nan
        _swapped(result, layout)[rows] = weights @ v[shared]
    return result


def _rounding(
    result: Array, *operands: Bounded, scale: float | None, layout: str, **params: Any
) -> Array:
    """Scores and sums round in float32, and the weights to the inputs' dtype."""
    q, k, v = (_swapped(each.value, layout) for each in operands[:3])
    dq, dk, dv = (_swapped(_error(each), layout) for each in operands[:3])
    dtype, keys, size, band = operands[0].dtype, k.shape[2], q.shape[3], band_of(**params)
    roundoff, factor = unit_roundoff("float32"), abs(scale_of(scale, size))
    relative = unit_roundoff(dtype) + (_ROUNDINGS + math.sqrt(keys)) * roundoff
    underflow = 2.0**-25 if dtype == "float16" else 2.0**-126
    per_product = (_ROUNDINGS + math.sqrt(size)) * roundoff
    added: Any = 8 * roundoff * params.get("softcap", 0)  # how far a score may be moved
    for each in operands[3:]:
        if each.dtype == "bool":
            added = added + np.where(_error(each) > 0, np.inf, 0)
        else:
            added = added + _error(each) + 4 * roundoff * np.nan_to_num(abs(each.value), posinf=0)
    added = np.broadcast_to(added, (*q.shape[:3], keys))
    extras, error = [each.value for each in operands[3:]], np.empty(result.shape)
    for rows, shared, weights in _weights(q, k, extras, scale, params):
        top, moved = abs(k[shared]).max(0, initial=0), dk[shared].max(0, initial=0)
        drift = abs(q[rows]) @ (per_product * top + moved) + dq[rows] @ (top + moved)
        matters = (weights > 0) | np.isinf(added[rows])
        drift = factor * drift + np.where(matters, added[rows], 0).max(1, initial=0)
        # A score that is off by d changes its weight by a factor of at most exp(2 d).
        slack = weights * (relative + np.expm1(2 * np.minimum(drift, 300))[:, None])
        slack += np.minimum(weights, underflow * weights.max(1, keepdims=True, initial=0))
        bound = slack @ abs(v[shared]) + (weights + slack) @ dv[shared]
        # Whether a hidden infinity or NaN meets its weight of zero depends on the blocks.
        unsure = ((band.before, band.after) != (None, None)) & ~np.isfinite(v[shared]).all(0)
        _swapped(error, layout)[rows] = np.where(unsure | (drift > 300)[:, None], np.inf, bound)
    return error


def _error(x: Bounded) -> Array:
    return np.broadcast_to(0.0 if x.error is None else x.error, x.value.shape)


ATTENTION = Primitive(
    "attention",
    _reference,
    _shape,
    _dtype,
    rounding=_rounding,
    reads_all=True,
    products=_products,
    shares=lambda *, layout, **_: ((1, 2), layout.index("n")),
)
# It also takes a mask, a bias, sinks, a window and a cap, so some elements may never be read.
MASKED_ATTENTION = attrs.evolve(ATTENTION, name="masked_attention", reads_all=False)
