"""Walking the values that are only made of their parts: tuples, views, frozen objects."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import attrs

from tilecore.export.kernel.staging.values import Either, Maybe, Range, Spoiled, same
from tilecore.export.kernel.staging.view import StagedView
from tilecore.values.expr import Term

Fresh = Callable[[Any], Any]  # is told of each list and object that is made


def as_maybe(item: Any) -> tuple[Term, Any]:
    """The condition that a list has this item, and the item."""
    return (item.test, item.item) if isinstance(item, Maybe) else (True, item)


def field_names(value: Any) -> Sequence[str]:
    """Those of a named tuple, or of a frozen attrs class or dataclass."""
    kind: Any = type(value)
    if isinstance(value, tuple):
        return getattr(kind, "_fields", ())
    if kind.__setattr__ is object.__setattr__ or kind.__eq__ is object.__eq__:
        return ()
    if attrs.has(kind):
        return [each.name for each in attrs.fields(kind)]
    return [x.name for x in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else ()


def parts_of(value: Any) -> Sequence[Any] | None:
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, StagedView):
        return value.parts
    if isinstance(value, slice):
        return value.start, value.stop, value.step
    if isinstance(value, Range):
        return value.start, value.stop, value.step, value.may_unroll
    return [getattr(value, name) for name in field_names(value)] or None


def _like(value: Any, parts: Sequence[Any], fresh: Fresh) -> Any:
    kind = type(value)
    if isinstance(value, list):
        return fresh(list(parts))
    if isinstance(value, tuple):
        return tuple.__new__(kind, parts)
    if isinstance(value, StagedView | slice | Range):
        return kind(*parts)
    made = object.__new__(kind)
    for name, part in zip(field_names(value), parts):
        object.__setattr__(made, name, part)
    return fresh(made)


def rebuilt(value: Any, change: Callable[[Any], Any], fresh: Fresh = lambda made: made) -> Any:
    """`value` with each of its parts changed. It is the same object if none differs."""
    if (parts := parts_of(value)) is None:
        return value
    found = [rebuilt(x, change, fresh) if type(x) is tuple else change(x) for x in parts]
    return value if all(map(same, found, parts)) else _like(value, found, fresh)


def zipped(a: Any, b: Any, leaf: Callable[[Any, Any], Any], fresh: Fresh) -> Any:
    """Walk two values of one structure. `leaf` joins the parts that differ."""
    if same(a, b):
        return a
    if type(a) is type(b) and (xs := parts_of(a)) is not None:
        ys = parts_of(b)
        if ys is not None and len(xs) == len(ys):
            found = [zipped(x, y, leaf, fresh) for x, y in zip(xs, ys)]
            if all(map(same, found, xs)):
                return a
            if not any(isinstance(each, Either | Spoiled) for each in found):
                return _like(a, found, fresh)
    return leaf(a, b)
