"""What `x.shape` holds while a function is traced."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tilecore.values import expr
from tilecore.values.expr import Expr, Term
from tilecore.values.guards import Guards


class Size:
    """An int that is an expression of the inputs' sizes.

    Sums, products and quotients stay expressions. A comparison keeps its answer as a guard. Any
    other use takes the example's value, and keeps that as a guard.

    It is no subclass of int, since C code would then read its value unseen.
    """

    __slots__ = ("__weakref__", "_guards", "_term")

    def __init__(self, term: Expr, guards: Guards) -> None:
        self._term, self._guards = term, guards
        guards.lend(self)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return int  # for `isinstance`

    def __index__(self) -> int:
        return self._guards.number(self._term)

    __int__ = __index__

    def __bool__(self) -> bool:
        return not self._guards.equal(self._term, 0)

    def __neg__(self) -> Any:
        return sized(-self._term, self._guards)

    def __pos__(self) -> "Size":
        return self

    __floor__ = __ceil__ = __trunc__ = __pos__

    def __abs__(self) -> Any:
        return -self if self._guards.less(self._term, 0) else self

    def __divmod__(self: Any, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self: Any, other: Any) -> Any:
        return other // self, other % self

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return int, (int(self),)

    def __getattr__(self, name: str) -> Any:
        getattr(0, name)  # so that asking for what an int lacks keeps no guard
        return getattr(int(self), name)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(int(self), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        return getattr(ufunc, method)(*as_numbers(args), **options)


def sized(term: Term, guards: Guards) -> Any:
    """`term` as something that Python can compute with."""
    term = guards.simplest(term)
    return Size(term, guards) if isinstance(term, Expr) else term


def term_of(size: Any) -> Term:
    return size._guards.simplest(size._term) if type(size) is Size else operator.index(size)


def as_numbers(value: Any) -> Any:
    """`value` with an int for each size, also inside of lists, tuples and dicts."""
    kind = type(value)
    if kind is Size:
        return int(value)
    if kind is dict:
        return {key: as_numbers(each) for key, each in value.items()}
    return kind(map(as_numbers, value)) if kind is tuple or kind is list else value


def _is_whole(size: Size, other: Any) -> bool:
    return type(other) in (int, bool) or (type(other) is Size and other._guards is size._guards)


def _arithmetic(name: str, swapped: bool) -> Callable[..., Any]:
    apply = getattr(operator, f"__{name}__")

    def method(self: Size, other: Any) -> Any:
        a, b = (other, self) if swapped else (self, other)
        stays = name in ("add", "sub", "mul", "floordiv", "mod") and _is_whole(self, other)
        if not stays or (name in ("floordiv", "mod") and not b):
            return apply(as_numbers(a), as_numbers(b))
        return sized(apply(term_of(a), term_of(b)), self._guards)

    return method


def _comparison(name: str, condition: Callable[[Term, Term], Term]) -> Callable[..., Any]:
    def method(self: Size, other: Any) -> Any:
        if _is_whole(self, other):
            return self._guards.holds(condition(self._term, term_of(other)))
        if other is None or other is ... or isinstance(other, str | tuple | list | slice):
            return NotImplemented
        return getattr(operator, name)(int(self), other)

    return method


def _of_its_number(name: str) -> Callable[..., Any]:
    return lambda self, *args: getattr(int(self), f"__{name}__")(*args)


for _name in "add sub mul floordiv mod truediv pow lshift rshift and or xor".split():  # noqa: SIM905
    setattr(Size, f"__{_name}__", _arithmetic(_name, False))
    setattr(Size, f"__r{_name}__", _arithmetic(_name, True))
for _name in ("float", "round", "invert", "hash", "repr", "format"):
    setattr(Size, f"__{_name}__", _of_its_number(_name))
_CONDITIONS: dict[str, Callable[[Term, Term], Term]] = {
    "eq": expr.equal,
    "ne": expr.unequal,
    "lt": expr.less,
    "le": expr.at_most,
    "gt": lambda a, b: expr.less(b, a),
    "ge": lambda a, b: expr.at_most(b, a),
}
for _name, _condition in _CONDITIONS.items():
    setattr(Size, f"__{_name}__", _comparison(_name, _condition))
