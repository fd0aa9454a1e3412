"""`check` calls the operator's own function, and so sees what the traced graph cannot show."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import tilecore as tc
from tests.support import assert_right
from tilecore.graph import maps
from tilecore.graph.trace import builder, tracer
from tilecore.sweep import sweep

GAIN = 2.0
TABLE = {"gain": 2.0}


def fault_of(tiling, inputs=None):
    (fault,) = tc.check(tiling, inputs).faults
    assert fault.rule == "numeric"
    return fault.message


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("shape", [(3, 7), (40, 3000)])
def test_a_planted_fault_of_the_tracer_is_found(monkeypatch, dtype, shape):
    def spread(x):
        return x - np.abs(x - x.mean(-1, keepdims=True)).mean(-1, keepdims=True)

    assert_right(tc.tile(tc.operator(spread), [shape], dtype))
    monkeypatch.setitem(maps.MAPS, np.absolute, maps.MAPS[np.square])
    message = fault_of(tc.tile(tc.operator(spread), [shape], dtype))
    assert "the function of spread and its traced graph disagree" in message


@pytest.mark.parametrize(
    ("function", "x", "words"),
    [
        (lambda x: (x - np.int32(128)) * 0.5, np.uint8([26]), "-51.0 by numpy but 77.0"),
        (lambda x: x * np.float32(30000), np.float16([3]), "float32 [1] by numpy, but float16"),
    ],
)
def test_a_scalar_that_loses_its_dtype_is_found(monkeypatch, function, x, words):
    monkeypatch.setattr(builder.Builder, "add_typed", lambda self, *args: self.add(*args[:3]))
    assert words in fault_of(tc.tile(tc.operator(function), [x]), [x])


def test_a_constant_that_is_compared_in_the_wrong_dtype_is_found(monkeypatch):
    monkeypatch.setattr(builder, "with_constants_in", lambda dtype, op, args: (op, args))
    x = np.float16([0.1, 0.2])
    tiling = tc.tile(tc.operator(lambda x: np.where(x == 0.1, 1, x)), [x])
    assert "disagree" in fault_of(tiling, [x])


def test_a_lost_write_is_found_by_check_and_by_sweep(monkeypatch):
    @tc.operator(example=[(64,)], dtypes=["float32"])
    def doubled(x):
        x *= 2
        return x + 1

    monkeypatch.setattr(tracer.Tracer, "write", lambda self, value: None)
    assert "disagree" in fault_of(tc.tile(doubled, [(64,)]))
    assert "disagree" in str(sweep(doubled, budget=3))


@pytest.mark.parametrize(
    ("on_arrays", "words"),
    [
        (lambda x: x[:1], "float32 [1] by numpy, but float32 [8]"),
        (lambda x: (x, x), "returns 2 arrays"),
        (lambda x: x > 0, "bool [8] by numpy"),
        (lambda x: x.node, "fails on arrays: AttributeError"),
    ],
)
def test_a_function_that_treats_arrays_otherwise_fails(on_arrays, words):
    two_faced = tc.operator(lambda x: on_arrays(x) if type(x) is np.ndarray else x * 2)
    assert words in fault_of(tc.tile(two_faced, [(8,)]))


def test_a_changed_global_or_closure_is_named_and_then_traced_again(monkeypatch):
    gain = 2.0
    functions = [lambda x: x * GAIN, lambda x: x * TABLE["gain"], lambda x: x * gain]
    operators = list(map(tc.operator, functions))
    old = [tc.tile(each, [(1,)]) for each in operators]
    gain = 2.0001
    monkeypatch.setitem(globals(), "GAIN", gain)
    monkeypatch.setitem(TABLE, "gain", gain)
    for rebound in operators[::2]:
        assert tc.run(tc.tile(rebound, [(1,)]), [1])[0] == np.float32(gain)
    for operator, tiling in zip(operators, old):
        assert "a global or a closure" in fault_of(tiling)
        assert_right(new := tc.tile(operator, [(1,)]))
        assert tc.run(new, [1])[0] == np.float32(gain)


@pytest.mark.parametrize(
    ("function", "inputs"),
    [
        (lambda x: x * 300 * 300 / 1000, [np.float16([1, 2])]),
        (lambda x: (x + 1000) - 1000, [np.float16([0.1, 0.2])]),
        (lambda x: np.floor(x * 3.3), [np.linspace(0, 99, 999, dtype="float16")]),
        (lambda x: x.sum(0), [np.ones((5000, 2), "float16")]),
        (lambda x: x.sum(0), [np.ones((50000, 2), bfloat16)]),
        (lambda x: x.sum(0), [np.full((20000, 2), 0.1, "float32")]),
        (lambda x: x.sum(0) * np.finfo(x.dtype).eps, [np.ones((50000, 2), "float16")]),
        (lambda x: x.var(), [np.float16([200, -200] * 9)]),
        (lambda x, n: x * n, [np.float16([3]), np.int32([30000])]),
        (lambda x: x * np.int16(3), [np.float16([30000])]),
        (lambda n: n * 1.0 == 2**24, [np.int32([2**24 + 1])]),
        (lambda n: np.exp(n), [np.int8([3, 20])]),
        (lambda n: n.sum() // 3, [np.int32([2**30] * 5)]),
        (lambda n: n.sum() - 1000, [np.uint8([1, 2])]),
        (lambda n: (n > 0) * 2**30 * 4, [np.int8([1])]),
        (lambda a, b: a @ b, [np.full((16, 32), 100, "int8"), np.full((32, 16), 100, "int8")]),
        (lambda x: x.sum(), [np.float32([3e38, 3e38, -np.inf])]),
        (lambda a, b: a**b, [np.int8([-29, 30, -17]), np.complex64([2.5 + 3j, 3 - 3j, 1 + 2.75j])]),
        (lambda x: np.fft.ifft(x), [np.float16([1, 2, 4])]),
        (lambda x: x.max(0), [np.ones((0, 3), "float32")]),
    ],
)
def test_a_difference_that_we_want_is_no_fault(function, inputs):
    assert_right(tc.tile(tc.operator(function), inputs, hw="ascend950"), inputs)


def test_integer_powers_are_checked_on_exponents_that_numpy_takes():
    tiling = tc.tile(tc.operator(lambda a, b: a**b), [(50,), (50,)], "int32")
    assert_right(tiling)
    with pytest.raises(tc.TilecoreError, match="negative power -1"):
        tc.check(tiling, [[2] * 50, [-1] * 50])


def test_int4_times_a_float_is_float16_in_numpy():
    scaled = tc.operator(lambda x: np.tanh(x * 0.3), name="scaled")
    assert tc.check(tc.tile(scaled, [(5, 40)], "int4")).ok


def test_a_mean_along_an_axis_of_a_scalar_is_no_fault():
    centred = tc.operator(lambda x: x - x.mean(-1, keepdims=True), name="centred")
    assert tc.check(tc.tile(centred, [()])).ok
