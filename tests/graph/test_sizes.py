"""A size is an expression: one trace serves all calls that keep its guards, and no others."""

import copy
import json
import math
import numbers

import numpy as np
import pytest

import tilecore as tc
from tests.graph.plain_values import plain_problem
from tilecore.engine.problem import Problems
from tilecore.plugin import InputError, Primitive, check_shapes
from tilecore.values import expr


def traces(function, *calls):
    count, problems = [], Problems()

    def counted(x):
        count.append(1)
        return function(x)

    operator = tc.operator(counted)
    for shape in calls:
        problems.pose(operator, [shape], None, None)
    return len(count)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * 2 if x.shape[0] > 1 else x,
        lambda x: x[:, : x.shape[1] // 2] * x[:, x.shape[1] // 2 :],
        lambda x: x.reshape(x.shape[0], -1, 4).max(-1),
        lambda x: x.reshape(math.prod(x.shape) // 2, 2).T,
        lambda x: np.pad(x, 1)[2 : 2 + x.shape[0], : x.shape[1]] + x,
        lambda x: np.broadcast_to(x.sum(0), x.shape),
        lambda x: np.roll(x, x.shape[1] // 2, 1),
        lambda x: np.repeat(x, x.shape[0], 1),
        lambda x: x if isinstance(x.size, numbers.Integral) and isinstance(x.size, int) else None,
    ],
)
def test_reading_a_shape_costs_no_trace_for_each_shape(function):
    assert traces(function, (3, 8), (5, 16), (700, 4), (2, 4096)) == 1


def test_a_size_that_is_used_as_a_number_is_guarded_alone():
    assert traces(lambda x: x.sum(-1) / x.shape[-1], (3, 8), (5, 8), (3, 9), (6, 8), (7, 9)) == 2


@pytest.mark.parametrize(
    "number",
    [
        lambda n: n**-0.5,
        lambda n: 1 / n,
        lambda n: 2**n >> 1 | n & 3,
        lambda n: np.sqrt(n),
        lambda n: math.log(n),
        lambda n: np.float32(n) * n,
        lambda n: np.arange(n).sum() + np.ones(n).size + np.prod((n, 2)),
        lambda n: len(range(1, n)) + len([0] * n) + len(n * "ab") + [*range(9)][n],
        lambda n: {3: 30, 5: 50}[n] + (n in (1, 3)),
        lambda n: int(f"{n:02d}{n}" + str(n) + "%d" % n),  # noqa: UP031
        lambda n: n.bit_length() + round(n, -1) + abs(4 - n) + divmod(n, 2)[0] + -(-n // 2),
        lambda n: max(n, 4) + min(n, 3.5) + (n == 3.0) + bool(n - 3),
        lambda n: copy.deepcopy([n])[0],
        lambda n: int(json.dumps(n)),
        lambda n: int.from_bytes(int.to_bytes(n, 2)),
    ],
)
def test_a_size_acts_as_an_int(number):
    engine, operator = tc.Engine(), tc.operator(lambda x: x + number(x.shape[0]))
    for n in (3, 5, 3):
        (got,) = engine.run(engine.tile(operator, [(n,)]), np.zeros(n, "float32"))
        np.testing.assert_allclose(got, np.full(n, number(n)), 1e-6)


def test_a_size_that_a_closure_keeps_is_guarded():
    def scaled(x):
        n = x.shape[0]
        return Primitive("scaled", lambda a: a * n)(x)

    engine, operator = tc.Engine(), tc.operator(scaled)
    for n in (3, 5):
        assert engine.run(engine.tile(operator, [(n,)]), np.ones(n, "float32"))[0][0] == n


def test_shape_rules_hold_in_a_plain_graph():
    def rule(shape):
        if shape[0] > 4:
            raise InputError(f"{shape[0]} rows are too many")

    @tc.operator
    def flat(x):
        check_shapes(rule, x)
        return x.reshape(-1) * 2

    assert tc.tile(flat, [(4, 5)]).outputs == ((20,),)
    with pytest.raises(InputError, match="5 rows are too many"):
        tc.tile(flat, [(5, 5)])


def test_a_primitives_shape_rule_gives_expressions():
    halved = Primitive("halved", lambda x: x[::2], lambda shape: ((shape[0] + 1) // 2, *shape[1:]))
    form = plain_problem(lambda x: halved(x.T).ravel(), [(6, 9)]).signature.form
    assert str(form.outputs[0][0]) == "x.shape[0] * ((x.shape[1] + 1) // 2)"
    assert expr.evaluate(form.outputs[0][0], dict(zip(form.variables, (10, 21)))) == 110
    assert form.holds([(10, 21)]) and not form.holds([(0, 21)])
