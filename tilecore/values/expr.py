"""Integer expressions and conditions: sizes in a graph, offsets in an access, and guards.

A `Term` is an `Expr` or a plain int (a bool, for a condition), and every function here takes both.
Expressions are interned, so `a is b` and `a == b` both say that they have the same form. The
condition that two values are equal is `equal(a, b)`.

`//` and `%` round down, as in Python. By zero they give 0, so that both arms of a choice can be
evaluated. The simplifier assumes that a divisor is not 0: `(a * b) // b` is `a`.
"""

import math
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn, TypeAlias
from weakref import WeakValueDictionary

import attrs

Term: TypeAlias = "Expr | int"
_Sum: TypeAlias = "dict[tuple[Expr, ...], int]"  # the coefficient of each product of factors


@attrs.frozen(eq=False)
class Op:
    """One operator. `value` computes it; `form` is its text, with a `{}` for each argument.

    A form with two places serves any number of arguments, from left to right.
    """

    name: str
    value: Callable[..., int]
    form: str
    partial: bool = False  # `form` is Python that may raise, so compiled code calls `value`


VARIABLE = Op("variable", int, "")
ADD = Op("add", lambda *terms: sum(terms), "({} + {})")  # a constant comes last
MULTIPLY = Op("multiply", lambda *terms: math.prod(terms), "({} * {})")  # a constant comes first
DIVIDE = Op("divide", lambda a, b: a // b if b else 0, "({} // {})", partial=True)
MODULO = Op("modulo", lambda a, b: a % b if b else 0, "({} % {})", partial=True)
MIN = Op("min", min, "min({}, {})")
MAX = Op("max", max, "max({}, {})")
EQUAL = Op("equal", lambda a, b: a == b, "({} == {})")
UNEQUAL = Op("unequal", lambda a, b: a != b, "({} != {})")
LESS = Op("less", lambda a, b: a < b, "({} < {})")
AT_MOST = Op("at_most", lambda a, b: a <= b, "({} <= {})")
NOT = Op("not", lambda a: not a, "(not {})")
AND = Op("and", lambda *terms: all(terms), "({} and {})")
OR = Op("or", lambda *terms: any(terms), "({} or {})")
CHOICE = Op("choice", lambda test, a, b: a if test else b, "({1} if {0} else {2})")


class Expr:
    """A variable, or an operator on terms. Make one with `variable` and the functions below."""

    __slots__ = ("__weakref__", "_order", "args", "name", "op")
    op: Op
    args: tuple[Term, ...]
    name: str  # of a variable
    _order: tuple[bool, str, int]  # from its form alone, so the text is the same in every run

    def __add__(self, other: Term) -> Term:
        return add(self, other)

    def __sub__(self, other: Term) -> Term:
        return add(self, multiply(-1, other))

    def __rsub__(self, other: Term) -> Term:
        return add(other, multiply(-1, self))

    def __mul__(self, other: Term) -> Term:
        return multiply(self, other)

    def __neg__(self) -> Term:
        return multiply(-1, self)

    def __floordiv__(self, other: Term) -> Term:
        return divide(self, other)

    def __rfloordiv__(self, other: Term) -> Term:
        return divide(other, self)

    def __mod__(self, other: Term) -> Term:
        return modulo(self, other)

    def __rmod__(self, other: Term) -> Term:
        return modulo(other, self)

    __radd__, __rmul__ = __add__, __mul__

    def __bool__(self) -> NoReturn:
        raise TypeError(f"{self} has no value yet")

    def __copy__(self, *memo: Any) -> "Expr":
        return self

    __deepcopy__ = __copy__

    def __repr__(self) -> str:
        whole = text(self)
        return whole[1:-1] if self.op.form.startswith("(") else whole


_KNOWN: WeakValueDictionary[tuple[Any, ...], Expr] = WeakValueDictionary()


def _interned(op: Op, args: tuple[Term, ...], name: str = "") -> Expr:
    key = (op.name, name, *args)
    if (known := _KNOWN.get(key)) is not None:
        return known
    new = Expr()
    new.op, new.args, new.name = op, args, name
    form = (op.name, [each._order if isinstance(each, Expr) else each for each in args])
    new._order = (bool(args), name, zlib.crc32(repr(form).encode()))
    return _KNOWN.setdefault(key, new)


def variable(name: str) -> Expr:
    return _interned(VARIABLE, (), name)


def apply(op: Op, *args: Term) -> Term:
    """`op` on these terms, or its value if all are constants. New operators need only this."""
    if any(isinstance(each, Expr) for each in args):
        return _interned(op, args)
    return op.value(*args)


def add(*terms: Term) -> Term:
    total: _Sum = {}
    for term in terms:
        for factors, coefficient in as_sum(term).items():
            total[factors] = total.get(factors, 0) + coefficient
    return _from_sum(total)


def multiply(*terms: Term) -> Term:
    """The product. One sum among the terms is multiplied out; further ones stay as factors."""
    total: _Sum = {(): 1}
    for term in terms:
        other = as_sum(term)
        if len(total) > 1 and len(other) > 1:
            assert isinstance(term, Expr)
            other = {(term,): 1}
        total = {_sorted(a + b): m * n for a, m in total.items() for b, n in other.items()}
    return _from_sum(total)


def divide(a: Term, b: Term) -> Term:
    whole, rest = _divided(a, b)
    return whole if rest == 0 else add(whole, apply(DIVIDE, rest, b))


def modulo(a: Term, b: Term) -> Term:
    rest = _divided(a, b)[1]
    return 0 if rest == 0 else apply(MODULO, rest, b)


def minimum(a: Term, b: Term) -> Term:
    gap = a - b
    return apply(MIN, a, b) if isinstance(gap, Expr) else a if gap <= 0 else b


def maximum(a: Term, b: Term) -> Term:
    gap = a - b
    return apply(MAX, a, b) if isinstance(gap, Expr) else a if gap >= 0 else b


def equal(a: Term, b: Term) -> Term:
    return _compared(EQUAL, a, b)


def unequal(a: Term, b: Term) -> Term:
    return _compared(UNEQUAL, a, b)


def less(a: Term, b: Term) -> Term:
    return _compared(LESS, a, b)


def at_most(a: Term, b: Term) -> Term:
    return _compared(AT_MOST, a, b)


def negation(test: Term) -> Term:
    if isinstance(test, Expr) and test.op in _OPPOSITES:
        return _OPPOSITES[test.op](*test.args)
    return apply(NOT, test)


def all_of(*tests: Term) -> Term:
    return _joined(AND, tests, True)


def any_of(*tests: Term) -> Term:
    return _joined(OR, tests, False)


def choice(test: Term, a: Term, b: Term) -> Term:
    if not isinstance(test, Expr):
        return a if test else b
    return a if a == b else apply(CHOICE, test, a, b)


_OPPOSITES: dict[Op, Callable[..., Term]] = {
    EQUAL: unequal,
    UNEQUAL: equal,
    LESS: lambda a, b: at_most(b, a),
    AT_MOST: lambda a, b: less(b, a),
    NOT: lambda test: test,
}
_SIMPLIFIERS: dict[Op, Callable[..., Term]] = {
    ADD: add,
    MULTIPLY: multiply,
    DIVIDE: divide,
    MODULO: modulo,
    MIN: minimum,
    MAX: maximum,
    EQUAL: equal,
    UNEQUAL: unequal,
    LESS: less,
    AT_MOST: at_most,
    NOT: negation,
    AND: all_of,
    OR: any_of,
    CHOICE: choice,
}


def walk(terms: Iterable[Term]) -> list[Expr]:
    """Every expression in these terms, once, and after its arguments."""
    found: dict[Expr, None] = {}

    def visit(term: Term) -> None:
        if isinstance(term, Expr) and term not in found:
            for each in term.args:
                visit(each)
            found[term] = None

    for term in terms:
        visit(term)
    return list(found)


def substitute(term: Term, values: Mapping[Expr, Term]) -> Term:
    """`term`, simplified, with these variables (or any other parts) replaced."""
    done: dict[Term, Term] = {}
    for each in walk([term]):
        args = [done.get(arg, arg) for arg in each.args]
        if each in values or not args:
            done[each] = values.get(each, each)
        elif each.op in _SIMPLIFIERS:
            done[each] = _SIMPLIFIERS[each.op](*args)
        else:
            done[each] = apply(each.op, *args)
    return done.get(term, term)


def evaluate(term: Term, values: Mapping[Expr, int]) -> int:
    """The value of `term`, given that of each of its variables."""
    if not isinstance(term, Expr):
        return term
    if not term.args:
        return values[term]
    done: dict[Any, int] = {}
    for each in walk([term]):
        args = [done.get(arg, arg) for arg in each.args]
        done[each] = each.op.value(*args) if args else values[each]
    return done[term]


def compiled(variables: Sequence[Expr], terms: Sequence[Term]) -> Callable[..., tuple[int, ...]]:
    """A Python function from the values of `variables` to those of `terms`."""
    names: dict[Term, str] = {each: f"v{place}" for place, each in enumerate(variables)}
    lines = [f"def values({', '.join(names.values())}):"]
    scope: dict[str, Any] = {}
    for each in walk(terms):
        if not each.args:
            continue
        args = [names[arg] if isinstance(arg, Expr) else repr(arg) for arg in each.args]
        name = names[each] = f"t{len(lines)}"
        if each.op not in _SIMPLIFIERS or each.op.partial:
            scope[f"f{name}"] = each.op.value
            lines.append(f" {name} = f{name}({', '.join(args)})")
        else:
            lines.append(f" {name} = {spelt(each.op.form, args)}")
    results = (names[each] if isinstance(each, Expr) else repr(each) for each in terms)
    lines.append(f" return ({''.join(each + ', ' for each in results)})")
    exec("\n".join(lines), scope)  # the text holds only our own names and integers
    function: Callable[..., tuple[int, ...]] = scope["values"]
    return function


def text(term: Term, forms: Mapping[Op, str] = {}, names: Mapping[Expr, str] = {}) -> str:
    """`term` as Python. With other `forms` and `names` for its parts, in another language."""
    if not isinstance(term, Expr):
        return str(term)
    if term in names or not term.args:
        return names.get(term, term.name)
    whole = spelt(forms.get(term.op, term.op.form), [text(a, forms, names) for a in term.args])
    return whole.replace(" + -", " - ")


def spelt(form: str, args: Sequence[str]) -> str:
    """An operator's `form`, filled in with the texts of its arguments."""
    if len(args) <= form.count("{"):
        return form.format(*args)
    first = spelt(form, args[:-1])
    return form.format(first[1:-1] if form.startswith("(") else first, args[-1])


def as_sum(term: Term) -> _Sum:
    """The coefficient of each product in `term`. The constant is that of no factors."""
    if not isinstance(term, Expr):
        return {(): int(term)} if term else {}
    if term.op is ADD:
        return {key: value for each in term.args for key, value in as_sum(each).items()}
    if term.op is not MULTIPLY:
        return {(term,): 1}
    first = term.args[0]
    factors = tuple(each for each in term.args if isinstance(each, Expr))
    return {factors: 1 if isinstance(first, Expr) else first}


def _from_sum(total: _Sum) -> Term:
    parts: list[Term] = []
    for factors in sorted(total, key=lambda f: (not f, total[f] < 0, [e._order for e in f])):
        args: tuple[Term, ...] = (
            (total[factors], *factors) if total[factors] != 1 or not factors else factors
        )
        if total[factors]:
            parts.append(args[0] if len(args) == 1 else _interned(MULTIPLY, args))
    return 0 if not parts else parts[0] if len(parts) == 1 else _interned(ADD, tuple(parts))


def _sorted(factors: Iterable[Expr]) -> tuple[Expr, ...]:
    return tuple(sorted(factors, key=lambda each: each._order))


def _divided(a: Term, b: Term) -> tuple[Term, Term]:
    """A quotient and a rest with `a = quotient * b + rest`: the parts of `a` that `b` divides."""
    if b == 0:
        return 0, 0
    divisor = as_sum(b)
    if len(divisor) > 1:
        assert isinstance(b, Expr)
        for guess in (_divided(a, part)[0] for part in b.args):
            if multiply(guess, b) == a:
                return guess, 0
        return (1, 0) if a == b else (0, a)
    ((needed, scale),) = divisor.items()
    whole: _Sum = {}
    rest: _Sum = {}
    for factors, coefficient in as_sum(a).items():
        if coefficient % scale == 0 and Counter(needed) <= Counter(factors):
            whole[_sorted((Counter(factors) - Counter(needed)).elements())] = coefficient // scale
        else:
            rest[factors] = coefficient
    return _from_sum(whole), _from_sum(rest)


def _compared(op: Op, a: Term, b: Term) -> Term:
    gap = a - b
    return apply(op, a, b) if isinstance(gap, Expr) else op.value(gap, 0)


def _joined(op: Op, tests: Iterable[Term], neutral: bool) -> Term:
    parts: dict[Term, None] = {}
    for test in tests:
        if isinstance(test, Expr):
            parts.update(dict.fromkeys(test.args if test.op is op else [test]))
        elif bool(test) != neutral:
            return not neutral
    return neutral if not parts else next(iter(parts)) if len(parts) == 1 else apply(op, *parts)
