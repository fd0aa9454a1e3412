"""The simplifier changes no value, and the three ways to evaluate agree."""

import operator
import random

import pytest

from tilecore.values import expr

A, B, C = VARIABLES = [expr.variable(name) for name in "abc"]
ARITHMETIC = [
    (expr.add, operator.add),
    (operator.sub, operator.sub),
    (expr.multiply, operator.mul),
    (expr.divide, operator.floordiv),
    (expr.modulo, operator.mod),
    (expr.minimum, min),
    (expr.maximum, max),
    (
        lambda a, b: expr.choice(expr.negation(expr.less(a, b)), a, 3),
        lambda a, b: 3 if a < b else a,
    ),
    (
        lambda a, b: expr.choice(expr.any_of(expr.equal(a, b), expr.at_most(a, 0)), b, a),
        lambda a, b: b if a == b or a <= 0 else a,
    ),
]


def drawn(rng, values, depth):
    if not depth:
        term = rng.choice([*VARIABLES, rng.randint(-3, 4)])
        return term, values.get(term, term)
    (a, x), (b, y) = (drawn(rng, values, rng.randrange(depth)) for _ in range(2))
    symbolic, plain = rng.choice(ARITHMETIC)
    return symbolic(a, b), plain(x, y)


def test_an_expression_has_the_value_of_the_python_that_made_it():
    rng, compared = random.Random(0), 0
    for _ in range(1500):
        values = {each: rng.randint(-9, 9) for each in VARIABLES}
        try:
            term, value = drawn(rng, values, 4)
        except ZeroDivisionError:
            continue
        compared += 1
        assert expr.evaluate(term, values) == value
        assert expr.substitute(term, values) == value
        assert expr.compiled(VARIABLES, [term])(*values.values()) == (value,)
        assert eval(expr.text(term), dict(zip("abc", values.values()))) == value
    assert compared > 1000


def test_like_terms_and_exact_divisions_are_simplified():
    assert (A + 1) * B - A * B is B
    assert A * B * 6 // (B * 2) is A * 3
    assert (A * 4 + B) % 2 is B % 2
    assert expr.less(A, A + 1) is True
    assert str(B * A * 2 - 1) == "(2 * a * b) - 1"


def test_a_division_by_zero_gives_zero():
    assert expr.compiled([A, B], [A // B, A % B])(5, 0) == (0, 0)


def test_a_condition_has_no_truth_before_it_is_evaluated():
    with pytest.raises(TypeError, match="a < c has no value"):
        bool(expr.less(A, C))
