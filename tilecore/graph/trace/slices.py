"""Slices, whole numbers and new axes in an index, and joining tensors, which undoes slicing."""

from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import attrs

from tilecore.graph import shifts
from tilecore.graph.maps import CAST
from tilecore.graph.primitive import Symbolic
from tilecore.graph.size import Size, sized, term_of
from tilecore.graph.sizes import Terms, step_along
from tilecore.graph.structural import BROADCAST_LIKE, CONCATENATE, EXPAND, RESHAPE, STRIDED
from tilecore.values.errors import InputError, brief
from tilecore.values.expr import Expr, Term
from tilecore.values.shapes import whole_number

if TYPE_CHECKING:
    from tilecore.graph.trace.tracer import Tracer


@attrs.frozen
class Span:
    """What an index takes of one axis. A whole number takes one element, and `drops` the axis."""

    start: Term
    count: Term
    step: int = 1
    drops: bool = False


@attrs.frozen
class Slice:
    """A crop by constant `widths`, which needs no sizes; or else `spans`, one for each axis."""

    widths: shifts.Widths | None = None
    spans: tuple[Span, ...] = ()

    def of(self, x: "Tracer") -> Any:
        return shifts.crop(x, self.widths) if self.widths is not None else _taken(x, self.spans)

    def assigned(self, x: "Tracer", value: Any) -> Any:
        """`x`, with `value` in the slice's place."""
        if self.widths is not None:
            cuts = [(axis, sum(pair)) for axis, pair in enumerate(self.widths) if any(pair)]
            is_empty = any(x.shape[axis] <= cut for axis, cut in cuts)
            return x.copy() if is_empty else shifts.assigned(x, self.widths, value)
        old = self.of(x)
        if isinstance(value, Symbolic):
            new = BROADCAST_LIKE(CAST(value, to=x.node.dtype), old)
        else:
            new = shifts.full_like(old, value)
        if dropped := tuple(axis for axis, span in enumerate(self.spans) if span.drops):
            new = EXPAND(new, axes=dropped)
        return (
            x.copy() if any(span.count == 0 for span in self.spans) else _placed(x, self.spans, new)
        )


def is_whole(part: Any) -> bool:
    return isinstance(part, Integral) and not isinstance(part, bool)


def spelled_out(key: Any, rank: int) -> tuple[tuple[Any, ...], tuple[int, ...]]:
    """An index with one part for each axis, and the axes of the result that None adds."""
    parts = list(key) if isinstance(key, tuple) else [key]
    gap = next((at for at, part in enumerate(parts) if part is Ellipsis), len(parts))
    del parts[gap : gap + 1]
    if not all(part is None or isinstance(part, slice) or is_whole(part) for part in parts):
        raise InputError(
            "this indexing cannot be traced, only slices, whole numbers, arrays of them, None "
            "and one `...`; for anything else define a Primitive"
        )
    if (missing := rank - sum(part is not None for part in parts)) < 0:
        raise InputError(f"the index {brief(key)} has more parts than the tensor's {rank} axes")
    parts[gap:gap] = [slice(None)] * missing
    left = [part for part in parts if not is_whole(part)]
    added = tuple(axis for axis, part in enumerate(left) if part is None)
    return tuple(part for part in parts if part is not None), added


def slice_of(x: "Tracer", index: Sequence[Any]) -> Slice:
    widths = [_widths(x, axis, part) for axis, part in enumerate(index)]
    pairs = tuple(pair for pair in widths if pair is not None)
    if len(pairs) == len(widths):
        return Slice(pairs)
    spans = tuple(span_of(x, axis, part) for axis, part in enumerate(index))
    x.builder.crops_on_numbers |= all(span.step == 1 and not span.drops for span in spans)
    return Slice(None, spans)


def element(x: Any, index: Sequence[Any]) -> Any:
    at: Any = 0
    for axis, (part, size) in enumerate(zip(index, x.shape)):
        at = at * size + sized(span_of(x, axis, part).start, x.builder.sizes.guards)
    return shifts.ELEMENT(x, at=int(at))


def strided(x: Any, shape: Sequence[Any], start: Sequence[Any], steps: Sequence[Terms]) -> Any:
    """An affine view. The sizes in `shape` and `start` may be expressions."""
    return STRIDED(x, shape=_terms(shape), start=_terms(start), steps=tuple(steps))


def reshaped(x: Any, shape: Sequence[Any]) -> Any:
    """The caller knows that the sizes agree."""
    return x.copy() if _terms(shape) == _terms(x.shape) else RESHAPE(x, shape=_terms(shape))


def joined(tensors: Sequence[Any], axis: int) -> Any:
    """Tensors of one dtype and rank, end to end."""
    return CONCATENATE(*tensors, axis=axis) if len(tensors) > 1 else tensors[0].copy()


def _terms(sizes: Sequence[Any]) -> Terms:
    return tuple(size if isinstance(size, Expr) else term_of(size) for size in sizes)


def _bound(given: Any) -> Any:
    """A size stays an expression."""
    return given if given is None or type(given) is Size else whole_number(given, "a slice bound")


def _widths(x: "Tracer", axis: int, part: Any) -> tuple[int, int] | None:
    """What a slice cuts off each end, if that is the same at every size."""
    if not isinstance(part, slice) or _bound(part.step) not in (None, 1):
        return None
    start, stop = _bound(part.start), _bound(part.stop)
    before, after = (0 if each is None else term_of(each) for each in (start, stop))
    if (
        isinstance(before, int)
        and isinstance(after, int)
        and before >= 0
        and (stop is None or after < 0)
    ):
        return before, -after
    span = span_of(x, axis, part)
    before = x.builder.sizes.guards.simplest(span.start)
    after = term_of(x.shape[axis]) - x.builder.sizes.guards.simplest(span.start + span.count)
    return (before, after) if isinstance(before, int) and isinstance(after, int) else None


def span_of(x: "Tracer", axis: int, part: Any) -> Span:
    """As `slice.indices`, which would turn every size into a number."""
    size, guards = x.shape[axis], x.builder.sizes.guards
    if not isinstance(part, slice):
        if not -size <= (at := _bound(part)) < size:
            raise InputError(f"the index {at} is outside axis {axis} of {list(x.shape)}")
        return Span(term_of(at + size if at < 0 else at), 1, drops=True)
    step = 1 if part.step is None else whole_number(part.step, "a slice's step")
    if not step:
        raise InputError("a slice's step cannot be 0")
    low, high = (0, size) if step > 0 else (-1, size - 1)

    def clamped(given: Any, default: Any) -> Term:
        if (at := _bound(given)) is None:
            return term_of(default)
        return term_of(max(at + size, low) if at < 0 else min(at, high))

    first, last = (low, high) if step > 0 else (high, low)
    start, stop = clamped(part.start, first), clamped(part.stop, last)
    length = stop - start if step > 0 else start - stop
    return Span(start, guards.extent((length + abs(step) - 1) // abs(step)), step)


def _taken(x: "Tracer", spans: Sequence[Span]) -> Any:
    kept = [(axis, span) for axis, span in enumerate(spans) if not span.drops]
    steps = [step_along(x.ndim, axis, span.step) for axis, span in kept]
    return strided(x, [span.count for _, span in kept], [span.start for span in spans], steps)


def _along(x: "Tracer", axis: int, span: Span) -> Any:
    spans = [Span(0, term_of(size)) for size in x.shape]
    return x if span == spans[axis] else _taken(x, [*spans[:axis], span, *spans[axis + 1 :]])


def _placed(x: "Tracer", spans: Sequence[Span], new: Any, axis: int = 0) -> Any:
    """`new` in the place of a slice, as concatenations along each axis from `axis` on."""
    if axis == x.ndim:
        return new
    start, count, step = spans[axis].start, spans[axis].count, spans[axis].step
    inner = _placed(_along(x, axis, Span(start, count, step)), spans, new, axis + 1)
    if step < 0:
        inner, start = _along(inner, axis, Span(count - 1, count, -1)), start + (count - 1) * step
    return _interleaved(x, axis, Span(start, count, abs(step) if count != 1 else 1), inner)


def _interleaved(x: "Tracer", axis: int, span: Span, new: Any) -> Any:
    guards, size = x.builder.sizes.guards, term_of(x.shape[axis])
    start, count, step = span.start, span.count, span.step
    if step > 1:  # it is one column of rows of `step` elements
        column = guards.number(start % step)
        start -= column
        if guards.less(size, start + count * step):  # the last row is short
            last = Span(span.start + (count - 1) * step, 1)
            x = _interleaved(x, axis, last, _along(new, axis, Span(count - 1, 1)))
            if (count := guards.extent(count - 1)) == 0:
                return x
            new = _along(new, axis, Span(0, count))
        old = _along(x, axis, Span(start, count * step))
        rows = reshaped(old, [*old.shape[:axis], count, step, *old.shape[axis + 1 :]])
        new = _interleaved(rows, axis + 1, Span(column, 1), EXPAND(new, axes=(axis + 1,)))
        new, count = reshaped(new, old.shape), count * step
    before, after = (
        [_along(x, axis, Span(first, length))] if guards.less(0, length) else []
        for first, length in ((0, start), (start + count, size - start - count))
    )
    return joined([*before, new, *after], axis)
