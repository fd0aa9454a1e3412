"""What a kernel holds while it is staged, besides ordinary Python values."""

from collections.abc import Callable
from typing import Any, NoReturn

import attrs
import numpy as np

from tilecore.export.kernel import terms
from tilecore.values import expr
from tilecore.values.expr import Expr, Op, Term

MISSING: Any = object()


class Unstageable(Exception):
    """What a kernel does here has no C++."""


class NeedValue(BaseException):
    """Python needs the real value of a term. No `except Exception` of a library may hide that."""

    def __init__(self, term: Expr) -> None:
        self.term = term


class Split(NeedValue):
    """The statement must be staged once where the condition `term` holds, and once where not."""


class Pin(BaseException):
    """Start again, with the example's value for this term of the record."""

    def __init__(self, term: Expr) -> None:
        self.term = term


class Unroll(Pin):
    """The same, so that a loop has a known number of passes."""


def is_number(value: Any) -> bool:
    return isinstance(value, _NUMBERS)


def term_of(value: Any) -> Term:
    if isinstance(value, Runtime):
        return value.term
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if not is_number(value):
        raise TypeError(f"a number is needed here, not {type(value).__name__}")
    return terms.real(float(value)) if isinstance(value, float | np.floating) else int(value)


def value_of(term: Term) -> Any:
    if not isinstance(term, Expr):
        return term
    is_constant = terms.kind_of(term) == "float" and not term.args and not terms.is_local(term)
    return float(term.name.partition(":")[0]) if is_constant else Runtime(term)


def on_terms(function: Callable[..., Term], *values: Any) -> Any:
    return value_of(function(*map(term_of, values)))


def applied(op: Op, *values: Any) -> Any:
    return value_of(expr.apply(op, *map(term_of, values)))


def is_float(value: Any) -> bool:
    return terms.kind_of(term_of(value)) == "float"


def is_integer(value: Any) -> bool:
    if type(value) is Runtime:
        return terms.kind_of(value.term) == "int"
    return is_number(value) and terms.kind_of(term_of(value)) == "int"


def as_float(value: Any) -> Any:
    return value if is_float(value) else applied(terms.TO_FLOAT, value)


def _arithmetic(
    integers: Callable[[Term, Term], Term] | None, floats: Op | None = None
) -> tuple[Callable[[Any, Any], Any], Callable[[Any, Any], Any]]:
    """An operator, and the same with its operands swapped."""

    def method(a: Any, b: Any) -> Any:
        if not is_number(a) or not is_number(b):
            return NotImplemented
        if integers is not None and not is_float(a) and not is_float(b):
            return on_terms(integers, a, b)
        if floats is None:
            raise NeedValue((a if isinstance(a, Runtime) else b).term)
        return applied(floats, as_float(a), as_float(b))

    return method, lambda a, b: method(b, a)


def _comparison(op: Op, swapped: bool = False) -> Callable[[Any, Any], Any]:
    def method(a: Any, b: Any) -> Any:
        if not is_number(b):
            return NotImplemented
        a, b = (b, a) if swapped else (a, b)
        if is_float(a) or is_float(b):
            return applied(op, as_float(a), as_float(b))
        gap = terms.difference(term_of(a), term_of(b))
        return applied(op, a, b) if isinstance(gap, Expr) else op.value(gap, 0)

    return method


def _bitwise(op: Op, logic: Callable[[Term, Term], Term]) -> Callable[[Term, Term], Term]:
    def function(a: Term, b: Term) -> Term:
        is_logic = terms.kind_of(a) == terms.kind_of(b) == "bool"
        return logic(a, b) if is_logic else expr.apply(op, a, b)

    return function


def _two_to(bits: Term) -> Term:
    return expr.apply(terms.POWER_OF_TWO, bits)


def _power(base: Term, exponent: Term) -> Term:
    if not isinstance(exponent, Expr) and exponent >= 0:
        return expr.multiply(*[base] * exponent)
    if base == 2 and isinstance(exponent, Expr):
        return _two_to(exponent)
    raise NeedValue(next(each for each in (exponent, base) if isinstance(each, Expr)))


class Runtime:
    """A number that is known only when the kernel runs."""

    __slots__ = ("term",)
    __array_ufunc__ = None  # numpy's scalars then leave arithmetic to this class

    def __init__(self, term: Expr) -> None:
        self.term = term

    __add__, __radd__ = _arithmetic(expr.add, terms.FLOAT_ADD)
    __sub__, __rsub__ = _arithmetic(terms.difference, terms.FLOAT_SUBTRACT)
    __mul__, __rmul__ = _arithmetic(expr.multiply, terms.FLOAT_MULTIPLY)
    __truediv__, __rtruediv__ = _arithmetic(None, terms.FLOAT_DIVIDE)
    __floordiv__, __rfloordiv__ = _arithmetic(expr.divide)
    __mod__, __rmod__ = _arithmetic(expr.modulo)
    __pow__, __rpow__ = _arithmetic(_power)
    __lshift__, __rlshift__ = _arithmetic(lambda a, bits: a * _two_to(bits))
    __rshift__, __rrshift__ = _arithmetic(lambda a, bits: expr.divide(a, _two_to(bits)))
    __and__, __rand__ = _arithmetic(_bitwise(terms.BIT_AND, expr.all_of))
    __or__, __ror__ = _arithmetic(_bitwise(terms.BIT_OR, expr.any_of))
    __xor__, __rxor__ = _arithmetic(_bitwise(terms.BIT_XOR, expr.unequal))
    __eq__, __ne__ = _comparison(expr.EQUAL), _comparison(expr.UNEQUAL)
    __lt__, __gt__ = _comparison(expr.LESS), _comparison(expr.LESS, swapped=True)
    __le__, __ge__ = _comparison(expr.AT_MOST), _comparison(expr.AT_MOST, swapped=True)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __neg__(self) -> Any:
        return 0 - self

    def __pos__(self) -> Any:
        return self

    def __invert__(self) -> Any:
        return -1 - self

    def __abs__(self) -> Any:
        return on_terms(terms.chosen, self < 0, -self, self)

    def bit_length(self) -> Any:
        return applied(terms.BIT_LENGTH, self)

    def __hash__(self) -> int:
        return hash(self.term)

    def __bool__(self) -> NoReturn:
        raise NeedValue(self.term if terms.kind_of(self.term) == "bool" else (self != 0).term)

    def __index__(self, *unused: Any) -> NoReturn:
        raise NeedValue(self.term)

    __int__ = __float__ = __round__ = __format__ = __str__ = __index__

    def __repr__(self) -> str:
        return "<a run-time number>"


_NUMBERS = (Runtime, int, float, np.integer, np.floating, np.bool_)


@attrs.frozen(eq=False)
class Either:
    """Two values that no `?:` can join. A statement that reads it is staged once for each."""

    test: Expr
    yes: Any
    no: Any


@attrs.frozen(eq=False)
class Maybe:
    """An item that its list has only under a condition. In a dict it is the value."""

    test: Term
    item: Any


@attrs.frozen(eq=False)
class Spoiled:
    """A value that must not be read."""

    reason: str


@attrs.frozen(eq=False)
class Range:
    """What `core.loop` gives, and `range` with a run-time bound."""

    start: Any
    stop: Any
    step: Any = 1
    may_unroll: bool = True


Visit = Callable[[Any], None]
Stopped = Callable[[], Any]  # the condition that the consumer wants no more items


@attrs.frozen(eq=False)
class Generator:
    """It is inlined where it is used: `push` calls the visitor at each yield."""

    push: Callable[[Visit, Stopped], None]
    may_repeat: bool  # it reads only its own arguments
    state: dict[str, bool] = attrs.Factory(lambda: {"is_used": False})


@attrs.frozen(eq=False)
class Replayed:
    """A list of run-time length, which only a loop can read. Any other use raises `failure`."""

    generator: Generator
    failure: Unroll | Unstageable  # of making a real list

    def _refuse(self, *unused: Any) -> NoReturn:
        raise self.failure

    __bool__ = __len__ = __iter__ = __getitem__ = __setitem__ = __getattr__ = _refuse
    __add__ = __radd__ = __mul__ = __eq__ = _refuse


def same(a: Any, b: Any) -> bool:
    """Whether two values are certainly equal."""
    if a is b:
        return True
    if isinstance(a, Runtime) and isinstance(b, Runtime):
        return terms.bare(a.term) is terms.bare(b.term)
    if type(a) is not type(b):
        return False
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(same, a, b))
    return isinstance(a, int | float | str | range | np.generic) and bool(a == b)


def holds_runtime(key: Any) -> Runtime | None:
    """The first run-time number in a key."""
    if isinstance(key, tuple):
        return next((x for x in map(holds_runtime, key) if x is not None), None)
    return key if isinstance(key, Runtime) else None
