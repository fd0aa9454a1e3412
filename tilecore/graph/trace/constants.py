"""A constant array, as elementwise work on positions.

`np.arange(n)` and `np.tri(n)` reach the tracer as plain arrays, so their rule is read from their
values. Where `n` is a size, numpy has asked for its number, which keeps a guard.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from tilecore.graph.graph import Node, needed_by
from tilecore.graph.maps import COMPARISONS, WHERE
from tilecore.graph.positions import POSITIONS, TABLE, Words
from tilecore.graph.primitive import Primitive, Symbolic
from tilecore.graph.shifts import FULL_LIKE
from tilecore.graph.structural import BROADCAST, RESHAPE
from tilecore.graph.trace.promotion import constant_dtype
from tilecore.values import limits
from tilecore.values.dtypes import (
    Array,
    is_inexact,
    itemsize,
    kind_of,
    promote_with_number,
    widened,
)
from tilecore.values.errors import InputError, LimitError

if TYPE_CHECKING:
    from tilecore.graph.trace.tracer import Tracer

_SHORTEST_SLOPE = 8  # fewer values than this are picked one by one, which rounds nothing
_FEW_SELECTS = 16  # more of them, for each element that meets the array, cost more than a table
_MOST_EDGES = 8  # in a row of a large mask
ROUNDED = "rounded"  # among the sites of an array that fractions went into
_INT32 = np.iinfo(np.int32)


class Run(NamedTuple):
    """From position `start` on, the values are `first`, `first + step` and so on."""

    start: int
    first: Any
    step: Any = 0


class Marked(np.ndarray[Any, Any]):
    """A constant array that knows the `sites` in the user's code where it was made."""

    sites: frozenset[Hashable]

    def __array_finalize__(self, source: Any) -> None:
        self.sites = getattr(source, "sites", frozenset())


def sites_of(array: Any) -> frozenset[Hashable]:
    """Those of the marked array that `array` is, or is a view of."""
    while isinstance(array, np.ndarray) and not isinstance(array, Marked):
        array = array.base
    return getattr(array, "sites", frozenset())


def is_ndarray(value: Any) -> bool:
    """Other subclasses, such as masked arrays, mean more than their values."""
    return type(value) is np.ndarray or isinstance(value, Marked)


def is_array(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or (is_ndarray(value) and value.ndim > 0)


def operand(like: "Tracer", op: Primitive, array: Any, others: Sequence[Any]) -> "Tracer":
    """`array` beside `others`. numpy counts in int64, which is kept only where it shows."""
    array = np.asarray(array)
    floats = any(isinstance(x, Symbolic) and is_inexact(x.dtype.name) for x in others)  # type: ignore[attr-defined]
    if array.dtype == np.int64 and (op in COMPARISONS or floats) and _fits_int32(array):
        with made_from(like, [array]):
            return constant(like, array.astype(np.int32))
    return constant(like, array)


def as_traced(like: "Tracer", value: Any) -> Any:
    """`value`, as a tensor of the same trace as `like`."""
    return constant(like, np.asarray(value)) if is_array(value) else value


def argument(like: "Tracer", keeps_lists: bool, value: Any) -> Any:
    """Likewise for an argument of a numpy function, where a list may hold axes or tensors."""
    is_list = type(value) is list and not any(isinstance(each, Symbolic) for each in value)
    is_data = is_ndarray(value) or (is_list and not keeps_lists)
    return as_traced(like, value) if is_data else value


def tensors(*values: Any) -> list[Any]:
    """As `together`, and with tensors for numbers too, which take the first tensor's dtype."""
    like: Any = next(each for each in values if isinstance(each, Symbolic))

    def tensor(x: Any) -> Any:
        if isinstance(x, Symbolic) or is_array(x):
            return as_traced(like, x)
        dtype = getattr(x, "dtype", None) or promote_with_number(like.node.dtype, x)
        return constant(like, np.array([x], dtype)).reshape(())

    return [tensor(each) for each in values]


def together(values: Iterable[Any]) -> list[Any]:
    """With tensors for the constant arrays, if there is a tensor among them."""
    given = list(values)
    like = next((each for each in given if isinstance(each, Symbolic)), None)
    return given if like is None else [as_traced(cast("Tracer", like), x) for x in given]


def constant(like: "Tracer", array: Array) -> "Tracer":
    if array.dtype.kind not in "biufcV":
        raise InputError(f"a constant array must hold numbers, not {array.dtype.name}")
    array = np.asarray(array)
    if like.builder.overwritten:  # this one may have been computed from that
        raise InputError(
            "a constant array cannot follow a write into one; start from np.zeros_like of a tensor"
        )
    dtype, core = constant_dtype(array.dtype), _without_repeats(array)
    if not array.size:
        zero = FULL_LIKE(positions(like, 1), value=0, to=dtype)
        return like.holding(_broadcast(zero, array.shape).node)
    made = _by_rule(like, core, dtype)
    made = (listed(like, core, dtype) if made is None else made).astype(dtype)
    if _FEW_SELECTS < core.size <= limits.TABLE_VALUES:
        steps = needed_by([made.node], list(like.builder.shapes))
        if sum(node.op is WHERE for node in steps) > _FEW_SELECTS:
            like.builder.long_constants[made.node] = core.copy()
    made = _broadcast(made, array.shape) if core.shape != array.shape else made
    like.builder.constants[made.node] = np.broadcast_to(core.copy(), array.shape)
    return like.holding(made.node)


def positions(like: "Tracer", count: int, axis: int = 0, rank: int = 1) -> Any:
    """`np.arange(count)` in int32, along one of `rank` axes."""
    if count > _INT32.max:
        raise LimitError(f"positions are counted up to {_INT32.max}, not to {count}")
    node: Node = like.builder.add(POSITIONS, [], {"count": count})
    return like.holding(like.builder.with_unit_axes(node, [n for n in range(rank) if n != axis]))


def _broadcast(x: Any, shape: Sequence[int]) -> Any:
    return BROADCAST(x, shape=tuple(shape))


def _fits_int32(array: Array) -> bool:
    """With room for the differences of its values."""
    return bool(array.min(initial=0) >= _INT32.min // 2 and array.max(initial=0) <= _INT32.max // 2)


def _without_repeats(array: Array) -> Array:
    for axis in range(array.ndim):
        first = array[(slice(None),) * axis + (slice(1),)]
        if array.size and _same(array, first):
            array = first
    return array


def _same(a: Array, b: Array) -> bool:
    """Bit for bit, so that NaN equals itself and the two zeros differ."""
    bits = f"u{a.itemsize}" if a.itemsize <= 8 else f"V{a.itemsize}"
    return bool(np.all(a.view(bits) == b.view(bits)))


def _by_rule(like: "Tracer", array: Array, dtype: str) -> Any:
    """It depends on the diagonal or the row-major position, or is a sum over its axes. Or None."""
    axes = [axis for axis, size in enumerate(array.shape) if size > 1]
    own = array.reshape([array.shape[axis] for axis in axes])
    along = [positions(like, array.shape[axis], axis, array.ndim) for axis in axes]
    if own.ndim == 2 and _same(own[1:, 1:], own[:-1, :-1]):
        diagonals = np.concatenate([own[:0:-1, 0], own[0]])
        if (made := _line(along[1] - (along[0] - (len(own) - 1)), diagonals, dtype)) is not None:
            return made
    if own.ndim > 1 and kind_of(dtype) == "int" and _fits_int32(own):
        corner = own.flat[0].item()
        steps = [own.flat[math.prod(own.shape[n + 1 :])].item() - corner for n in range(own.ndim)]
        if np.all(own == sum(map(np.multiply, np.indices(own.shape, sparse=True), steps), corner)):
            return sum(at * step for at, step in zip(along, steps)) + corner
    for axis in (0, -1) if own.ndim > 1 and kind_of(dtype) == "float" else ():
        if factors := _factored(array, axes[axis]):
            return math.prod(constant(like, each) for each in factors)
    flat = RESHAPE(positions(like, own.size), shape=array.shape) if len(axes) != 1 else along[0]
    made = _line(flat, own.ravel(), dtype)
    if made is None and own.ndim > 1 and own.size > limits.TABLE_VALUES:
        return _by_edges(like, array, axes[-1], dtype)
    return made


def _by_edges(like: "Tracer", array: Array, axis: int, dtype: str) -> Any:
    """Two values that take turns a few times along `axis`, as in a mask of attention. Or None."""
    values = np.moveaxis(array, axis, -1)
    first, length = values.flat[0], values.shape[-1]
    differs = values != first
    other = values.flat[differs.argmax()]
    turns = np.diff(differs, axis=-1, prepend=False).reshape(-1, length)
    if turns.sum(-1).max() > _MOST_EDGES or not _same(np.where(differs, other, first), values):
        return None
    rows, columns = turns.nonzero()
    numbers = np.arange(len(rows)) - rows.searchsorted(rows)
    edges = np.full((numbers.max() + 1, len(turns)), length, np.int32)
    edges[numbers, rows] = columns
    at, shape = (
        positions(like, length, axis, array.ndim),
        (*array.shape[:axis], *[1] * (array.ndim - axis)),
    )
    is_other = reduce(np.logical_xor, [at >= constant(like, each.reshape(shape)) for each in edges])
    if dtype == "bool":
        return ~is_other if first else is_other
    return np.where(is_other, FULL_LIKE(at, value=other.item(), to=dtype), first.item())


def listed(like: "Tracer", array: Array, dtype: str) -> Any:
    """Value by value, in words of 32 bits."""
    if array.size > limits.TABLE_VALUES:
        _mark_unfit(like, array)
        raise LimitError(
            f"a constant array of {list(array.shape)} has {array.size} values that follow no "
            f"simple rule; the limit is {limits.TABLE_VALUES}, so pass it as an input"
        )
    if kind_of(dtype) == "complex":
        return constant(like, array.real) + constant(like, array.imag) * 1j
    if kind_of(dtype) == "int" and itemsize(dtype) == 8 and not _fits_int32(array):
        high, low = (constant(like, x.astype(np.int32)) for x in (array >> 32, array))
        return (high.astype("int64") << 32) | (low.astype("int64") & (2**32 - 1))
    words = array.astype("float32" if kind_of(dtype) == "float" else "int32")
    params = {"words": Words(words.tobytes()), "shape": array.shape, "to": words.dtype.name}
    return like.holding(like.builder.add(TABLE, [], params))


def _mark_unfit(like: "Tracer", array: Array) -> None:
    """Kernels may compute it instead, unless float32 could give other whole numbers."""
    is_sure = array.dtype.kind in "fV" or ROUNDED not in sites_of(array)
    like.builder.unfit = array if is_sure else None


@contextmanager
def made_from(like: "Tracer", given: Iterable[Any]) -> Iterator[None]:
    """Where a copy of one of these is too large for a table, the array itself is what is unfit."""
    try:
        yield
    except LimitError:
        if arrays := [each for each in given if is_ndarray(each)]:
            _mark_unfit(like, max(arrays, key=np.size))
        raise


def _factored(array: Array, axis: int) -> tuple[Array, Array] | None:
    """A slope for each place along `axis`, times whole numbers, as in the biases of ALiBi."""
    values = np.moveaxis(array, axis, 0)
    sizes = np.abs(values[0].astype(float))
    unit = np.argmin(np.where(sizes > 0, sizes, np.inf))
    slopes = values.reshape(len(values), -1)[:, unit].astype(float)
    with np.errstate(all="ignore"):
        counts = np.rint(values[0].astype(float) / slopes[0])
        for slope, own in zip(slopes, values):
            made = slope * counts
            differs = made.astype(own.dtype, copy=False) != own
            if not np.allclose(made[differs], own[differs].astype(float), 2.0**-23, 0):
                return None
    others = [each for each in range(array.ndim) if each != axis]
    return np.expand_dims(slopes, others), np.expand_dims(counts, axis)


def _line(at: Any, values: Array, dtype: str) -> Any:
    """`values[at]`. None if that takes too many runs."""
    runs = list(islice(_runs(values, dtype), limits.CONSTANT_RUNS + 1))
    if len(runs) > _SHORTEST_SLOPE:
        held = int(np.argmax(values != values[0]))  # as in `np.arange(n) // 4`
        if held > 1 and _same(np.repeat(values[::held], held)[: len(values)], values):
            return _line(at // held, values[::held], dtype)
        for period in np.flatnonzero(values[: len(values) // 2 + 1] == values[0])[1:9].tolist():
            if _same(values[period:], values[:-period]):
                return _line(at % period, values[:period], dtype)
    if len(runs) > limits.CONSTANT_RUNS:
        return None
    if dtype == "bool" and len(runs) in (2, 3):
        if runs[0].first:
            return reduce(np.logical_or, [at < runs[1].start, *(at >= x.start for x in runs[2:])])
        return reduce(np.logical_and, [at >= runs[1].start, *(at < x.start for x in runs[2:])])
    is_small = kind_of(dtype) == "int" and _fits_int32(values)
    work = "int32" if is_small else widened(dtype)

    def value(run: Run) -> Any:
        if not run.step:
            return run.first
        counted = (at - run.start).astype(work) * run.step
        return counted + run.first if run.first else counted

    result = value(runs[0]) if runs[0].step else FULL_LIKE(at, value=runs[0].first, to=work)
    for run in runs[1:]:
        result = np.where(at < run.start, result, value(run))
    return result


def _runs(values: Array, dtype: str) -> Iterator[Run]:
    kind = kind_of(dtype)
    may_slope = kind == "float" or (kind == "int" and _fits_int32(values))
    numbers = values.astype("float64" if kind == "float" else "int64") if may_slope else values
    start = 0
    while start < len(values):
        rest, first = numbers[start:], numbers[start].item()
        equal = _leading(partial(_is_equal, first), rest)
        length, step = 0, 0
        if may_slope and equal == 1 and len(rest) >= (_SHORTEST_SLOPE if kind == "float" else 3):
            length, step = _slope(rest, values.dtype)
        yield Run(start, first, step if length else 0)
        start += length or equal


def _is_equal(first: Any, values: Array) -> Any:
    return (values == first) | ((values != values) & (first != first))


def _slope(values: Array, dtype: np.dtype[Any]) -> tuple[int, Any]:
    """How many values are evenly spaced, up to their own rounding, and by what step."""
    slack = {"float64": 2.0**-48, "float32": 2.0**-23}.get(dtype.name, 0)

    def is_on_line(step: Any, own: Array) -> Any:
        rise = np.arange(len(own)) * step
        line = own[0] + rise
        if own.dtype.kind == "i":
            return own == line
        is_near = abs(line - own) <= slack * (abs(own[0]) + abs(rise))
        return (is_near | (line.astype(dtype) == own)) & np.isfinite(line)

    with np.errstate(all="ignore"):
        steps, least = [values[1] - values[0]], 3
        if values.dtype.kind != "i":
            steps, least = [(values[-1] - values[0]) / (len(values) - 1), *steps], _SHORTEST_SLOPE
        for step in steps:
            if (length := _leading(partial(is_on_line, step), values)) >= least:
                return length, step.item()
    return 0, 0


def _leading(holds: Callable[[Array], Any], values: Array) -> int:
    """For how many of the first values it holds. Most runs are short, so it looks at few first."""
    for part in (values[:256], values):
        if not (truths := holds(part)).all():
            return int(truths.argmin())
    return len(values)
