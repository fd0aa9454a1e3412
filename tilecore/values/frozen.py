"""Helpers for frozen values: a hashable mapping, plain copies, and a typed cache."""

from collections.abc import Callable
from functools import cache
from typing import Any, NoReturn, TypeVar, cast

V = TypeVar("V")
F = TypeVar("F", bound=Callable[..., Any])


def remembered(function: F) -> F:
    """`functools.cache`, with the function's own signature kept for type checkers."""
    return cast(F, cache(function))


class FrozenMap(dict[str, V]):
    """A hashable, read-only dict. It stays a dict so that `json` and `**` take it."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenMap, (dict(self),)

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("this mapping is read-only; copy it with dict()")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse


def plain(value: Any) -> Any:
    """`value` as JSON would give it back: lists for tuples, dicts for mappings."""
    if isinstance(value, tuple | list):
        return [item if type(item) is int else plain(item) for item in value]
    if isinstance(value, dict):
        return {key: item if type(item) is int else plain(item) for key, item in value.items()}
    return value
