"""Indexing with what a mask picks, as in `cache[slots[valid]] = new[valid]`.

Every place of the mask gets an index. Where the mask is false, it is one that changes nothing.
"""

from typing import Any

import numpy as np

from tilecore.graph.trace import constants
from tilecore.graph.trace.index_arrays import has_arrays
from tilecore.graph.trace.masked import Masked, mask_of

_IDEMPOTENT = ("maximum", "minimum", "fmax", "fmin", "logical_and", "bitwise_and")


def is_masked(key: Any) -> bool:
    return any(isinstance(each, Masked) for each in _parts(key))


def read(x: Any, key: Any) -> Masked:
    lead, indices, rest = _spelled_out(x, key)
    return lead.holding(x[*indices, *rest])


def write(x: Any, key: Any, value: Any) -> None:
    """A place that is left out repeats the last write. With none, it writes what is there."""
    lead, indices, rest = _spelled_out(x, key)
    old, mask = x[*indices, *rest], lead.mask.ravel()
    new = _values(lead, value, old)
    at = constants.positions(x, int(mask.size))
    last = np.where(mask, at, -1).max()
    source = np.where(mask, at, np.maximum(last, 0))

    def repeated(each: Any) -> Any:
        return each.reshape(mask.size, *each.shape[lead.mask.ndim :])[source]

    indices = [repeated(each) for each in indices]
    x[*indices, *rest] = np.where(last >= 0, repeated(new), x[*indices, *rest])


def ufunc_at(ufunc: np.ufunc, x: Any, key: Any, value: Any = None) -> None:
    lead, indices, rest = _spelled_out(x, key)
    old = lead.holding(x[*indices, *rest])
    harmless = old.whole if ufunc.__name__ in _IDEMPOTENT else x.dtype.type(ufunc.identity or 0)
    ufunc.at(x, (*indices, *rest), np.where(old.spread, old.whole_of(value), harmless))


def _parts(key: Any) -> tuple[Any, ...]:
    return key if type(key) is tuple else (key,)


def _spelled_out(x: Any, key: Any) -> tuple[Masked, list[Any], tuple[Any, ...]]:
    """One of the masked parts, whole indices for all of them, and the rest of the key."""
    parts = _parts(key)
    lead = next(each for each in parts if isinstance(each, Masked))
    if (mask := mask_of(parts[0])) is not None and not isinstance(mask, Masked):
        if mask.shape != x.shape[: mask.ndim]:
            lead.refuse("pairing other elements with")
        parts = (*np.nonzero(mask), *parts[1:])
    count = sum(isinstance(each, Masked) for each in parts)
    own, rest = parts[:count], parts[count:]
    if has_arrays(rest) or any(each.dtype == bool for each in own):
        lead.refuse("this indexing with")
    indices = [np.where(lead.spread, lead.whole_of(each), 0) for each in own]
    return lead, list(np.broadcast_arrays(*indices)), rest


def _values(lead: Masked, value: Any, old: Any) -> Any:
    """`value`, with the shape and the dtype of the rows that it replaces."""
    new = np.zeros_like(old)
    new[...] = lead.holding(old).whole_of(value)
    return new
