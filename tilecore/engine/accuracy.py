"""Comparing a kernel's output with the reference: by our bound, and by the vendor's measure."""

from collections.abc import Iterator

import numpy as np

from tilecore.graph.primitive import Bounded
from tilecore.graph.reference import in_double
from tilecore.values.dtypes import Array, is_inexact

# The vendor's threshold T on the mean relative error; the maximum must stay below 10 T.
_VENDOR_THRESHOLDS = {
    "float16": 2.0**-10,
    "bfloat16": 2.0**-7,
    "float32": 2.0**-13,
    "float8_e4m3fn": 2.0**-3,
    "float8_e5m2": 2.0**-2,
}
_MEDIAN_OF = 4096  # elements at most
_MEAN_OF = 32  # elements at least
_AT_ONCE = 2**15  # elements that are compared together, in the CPU's cache


def in_parts(got: Array, want: Bounded) -> Iterator[tuple[Array, Bounded]]:
    """Both in flat parts, so that a comparison makes no large temporary arrays."""
    errors = None if want.error is None else np.broadcast_to(want.error, got.shape).reshape(-1)
    got, values = got.reshape(-1), want.value.reshape(-1)
    for start in range(0, got.size, _AT_ONCE):
        part = slice(start, start + _AT_ONCE)
        yield got[part], Bounded(values[part], None if errors is None else errors[part], want.dtype)


def wrong_elements(got: Array, want: Bounded) -> Array:
    """Where `got` is not the rounding of any value within the reference's bound."""
    parts = [_wrong_in(*part) for part in in_parts(got, want)]
    return np.concatenate([np.zeros(0, np.bool_), *parts]).reshape(got.shape)


def _wrong_in(got: Array, want: Bounded) -> Array:
    value, error = want.value, 0.0 if want.error is None else want.error
    got = in_double(got) if got.dtype.name == "int4" else got
    with np.errstate(all="ignore"):
        if got.dtype.kind in "iub":
            right = (got == value) | (np.abs(got.astype(np.float64) - value) < error + 0.5) & (
                error > 0
            )
        elif got.dtype.kind == "c":
            right = np.abs(got - value) <= error + np.abs(value) * 2.0**-23
            right |= ~np.isfinite(got) & ~np.isfinite(value)
        else:
            actual = in_double(got)
            ends = [np.asarray(value + e) for e in (-error, error)]
            low, high = (in_double(end.astype(got.dtype)) for end in ends)
            right = (low <= actual) & (actual <= high)
            if not right.all():
                right |= np.isnan(actual) & (np.isnan(low) | np.isnan(high))
                # float8_e4m3fn has no infinity: an end that it cannot hold has become NaN.
                low, high = (np.where(np.isnan(x), end, x) for x, end in zip((low, high), ends))
                right |= (low <= actual) & (actual <= high)
        return np.asarray(~(right | np.isinf(error)))


def mismatch(name: str, got: Array, want: Bounded, data: str = "") -> tuple[int, str] | None:
    """The first wrong element of an output, by its row-major position, and words that say so."""
    wrong = wrong_elements(got, want)
    if not wrong.any():
        return None
    element = int(np.argmax(wrong))
    at = tuple(map(int, np.unravel_index(element, got.shape)))
    bound = 0 if want.error is None else np.broadcast_to(want.error, got.shape)[at]
    return element, (
        f"{np.count_nonzero(wrong)} of {got.size} elements of '{name}' are wrong{data}; "
        f"the first is {list(at)}, which is {got[at]} but should be {want.value[at]} "
        f"within {bound:.2g}"
    )


def with_vendor_thresholds(got: Array, want: Bounded) -> tuple[Bounded, str | None]:
    """The reference, with room for the vendor's maximum error; and words if its mean is passed.

    An error is relative to its value, or near zero to the tensor's median magnitude. Where the
    function gives NaN, a kernel that approximates it may give anything.
    """
    if not is_inexact(want.dtype) or not got.size:
        return want, None
    threshold = _VENDOR_THRESHOLDS.get(want.dtype, _VENDOR_THRESHOLDS["float32"])
    with np.errstate(all="ignore"):
        sizes, own = np.abs(want.value), 0.0 if want.error is None else want.error
        is_finite = np.isfinite(sizes)
        some = sizes[is_finite][:: 1 + got.size // _MEDIAN_OF]
        scale = np.where(is_finite, np.maximum(sizes, np.median(some) if some.size else 0), 0)
        error = np.where(np.isnan(sizes), np.inf, np.maximum(own, 10 * threshold * scale))
        excess = np.maximum(np.abs(in_double(got) - want.value) - own, 0) / scale
    excess = np.asarray(excess)[np.isfinite(excess)]
    words = None
    if excess.size >= _MEAN_OF and excess.mean() >= threshold:
        words = (
            f"has a mean relative error of {excess.mean():.1e}, "
            f"and the vendor's threshold is {threshold:.1e}"
        )
    return Bounded(want.value, error, want.dtype), words


def vendor_measure(name: str, got: Array, want: Bounded) -> str | None:
    """The vendor's relative error, for comparison. It fails correct kernels near zero."""
    threshold = _VENDOR_THRESHOLDS.get(got.dtype.name)
    if threshold is None:
        return None
    count, total, worst = 0, 0.0, 0.0
    with np.errstate(all="ignore"):
        for ours, theirs in in_parts(got, want):
            relative = np.abs(in_double(ours) - theirs.value) / (np.abs(theirs.value) + 1e-7)
            relative = relative[np.isfinite(relative)]
            count, total = count + relative.size, total + relative.sum()
            worst = relative.max(initial=worst)
    if not count:
        return None
    mean = total / count
    verdict = "within" if mean < threshold and worst < 10 * threshold else "beyond"
    remark = "; this is not a fault, as values near zero inflate it" * (verdict == "beyond")
    return (
        f"the vendor's relative error of '{name}' has mean {mean:.1e} and maximum {worst:.1e}: "
        f"{verdict} its thresholds of {threshold:.1e} and {10 * threshold:.1e}{remark}"
    )
