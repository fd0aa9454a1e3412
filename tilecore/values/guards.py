"""Deciding by an example, and keeping the conditions under which the decisions stay the same."""

import math
from collections.abc import Iterator, Mapping
from typing import SupportsIndex, cast
from weakref import ref

from tilecore.values import expr
from tilecore.values.expr import Expr, Term


class Guards:
    """Answers questions about terms from the values in `example`.

    Each answer that does not follow from the terms' form is kept in `conditions`, be it yes or no.
    So wherever they all hold, the same questions get the same answers.
    """

    def __init__(self, example: Mapping[Expr, int]) -> None:
        self.example = example
        self.conditions: dict[Expr, None] = {}
        self.rewrites: dict[Expr, Term] = {}  # what the equalities among them say
        self._positive: set[Expr] = set()
        self._simplest: dict[Term, Term] = {}
        self._lent: list[ref[SupportsIndex]] = []

    def copy(self, example: Mapping[Expr, int]) -> "Guards":
        """The same knowledge, with another example for which it holds."""
        other = Guards(example)
        other.conditions, other.rewrites = dict(self.conditions), dict(self.rewrites)
        other._positive = set(self._positive)
        return other

    def value(self, term: Term) -> int:
        """The value in the example. This keeps no condition."""
        return expr.evaluate(term, self.example)

    def simplest(self, term: Term) -> Term:
        """One form for terms that are known to be equal, as far as the rewrites reach."""
        if not self.rewrites or not isinstance(term, Expr):
            return term
        if term not in self._simplest:
            self._simplest[term] = expr.substitute(term, self.rewrites)
        return self._simplest[term]

    def holds(self, test: Term) -> bool:
        test = self.simplest(test)
        answer = bool(self.value(test))
        fact = test if answer else expr.negation(test)
        if isinstance(fact, Expr) and fact not in self.conditions and not self._follows(fact):
            self.conditions[fact] = None
            if fact.op is expr.EQUAL:
                self._learn(fact.args[0] - fact.args[1])
            elif fact.op is expr.LESS and fact.args[0] == 0 and isinstance(fact.args[1], Expr):
                self._positive.add(fact.args[1])
        return answer

    def equal(self, a: Term, b: Term) -> bool:
        return self.holds(expr.equal(a, b))

    def less(self, a: Term, b: Term) -> bool:
        return self.holds(expr.less(a, b))

    def number(self, term: Term) -> int:
        """The value in the example, which `term` must now have."""
        term = self.simplest(term)
        value = self.value(term)
        if isinstance(term, Expr) and not term.args and not self.rewrites:  # the common case
            self.conditions[_condition(expr.EQUAL, term, value)] = None
            self.rewrites[term] = value
        else:
            self.equal(term, value)
        return value

    def extent(self, term: Term) -> Term:
        """`term` if it is positive, and else the constant 0."""
        return self.simplest(term) if term in self._positive or self.less(0, term) else 0

    def positive(self, variable: Expr) -> Term:
        """As `extent`, for a variable of which nothing is known yet."""
        if self.example[variable] <= 0:
            return self.number(variable)
        self.conditions[_condition(expr.LESS, 0, variable)] = None
        self._positive.add(variable)
        return variable

    def quotient(self, a: Term, b: Term) -> "Term | None":
        """`a // b`, if that leaves no rest. `b` is positive."""
        a, b = self.simplest(a), self.simplest(b)
        return self.simplest(a // b) if self.equal(a % b, 0) else None

    def lend(self, holder: SupportsIndex) -> None:
        """Note an object that can ask for a number."""
        self._lent.append(ref(holder))

    def settle(self) -> None:
        """Take the numbers of those that are still alive, since they may ask too late."""
        for each in self._lent[:]:
            if (holder := each()) is not None:
                holder.__index__()

    def _follows(self, fact: Expr) -> bool:
        if fact.op not in (expr.LESS, expr.AT_MOST, expr.UNEQUAL):
            return False
        gap = fact.args[1] - fact.args[0]
        if fact.op is expr.UNEQUAL:
            return self._least(gap) > 0 or self._least(-gap) > 0
        return self._least(gap) >= (fact.op is expr.LESS)

    def _least(self, term: Term) -> float:
        """A lower bound."""
        if not isinstance(term, Expr):
            return term
        if term in self._positive:
            return 1
        parts = [self._least(each) for each in term.args]
        if term.op is expr.ADD:
            return sum(parts)
        if term.op is expr.MULTIPLY and min(parts) >= 0:
            return math.prod(parts)
        return 0 if term.op in (expr.DIVIDE, expr.MODULO) and min(parts) >= 0 else -math.inf

    def _learn(self, zero: Term) -> None:
        """Solve for one part, so that `n % 4 == 0` writes every `n` as `4 * (n // 4)`."""
        if isinstance(zero, Expr) and zero.op is expr.MODULO:
            a, b = zero.args
            zero = a - b * (a // b)
        for factor in next(iter(expr.as_sum(zero))):
            if self._least(factor) > 0 and zero % factor == 0:
                zero //= factor
        for part, value in self._solutions(zero):
            if expr.substitute(value, {part: value}) == value:
                rule = {part: value}
                self.rewrites = {k: expr.substitute(v, rule) for k, v in self.rewrites.items()}
                self.rewrites |= rule
                self._simplest.clear()
                products = list(expr.as_sum(value))
                if self._least(part) > 0 and len(products) == 1:
                    self._positive.update(f for f in products[0] if self._least(f) >= 0)
                return

    def _solutions(self, zero: Term) -> Iterator[tuple[Expr, Term]]:
        """Later variables go first, so that the earlier ones stay."""
        lone = {factors[0]: by for factors, by in expr.as_sum(zero).items() if len(factors) == 1}
        variables = [each for each in self.example if each in lone]
        for part in [*reversed(variables), *(each for each in lone if each.args)]:
            rest = lone[part] * part - zero
            if rest % lone[part] == 0:
                yield part, rest // lone[part]


def _condition(op: expr.Op, a: Term, b: Term) -> Expr:
    return cast(Expr, expr.apply(op, a, b))
