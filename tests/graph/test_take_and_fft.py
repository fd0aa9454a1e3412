import numpy as np
import pytest

import tilecore as tc
from tilecore.graph.reference import Evaluation
from tilecore.plugin import Spec

TABLE = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
INDICES = np.array([[1, -2], [0, 0]], np.int32)


def traced(function):
    specs = [Spec(x.shape, x.dtype.name) for x in (TABLE, INDICES)]
    graph, _ = tc.operator(function).trace(specs, {})
    return Evaluation().outputs(graph, [TABLE, INDICES])[0].value


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: np.take(x, i),
        lambda x, i: np.take(x, i, axis=-2),
        lambda x, i: x.take(i, 2),
        lambda x, i: x[i],
        lambda x, i: np.fft.fft(x),
        lambda x, i: np.fft.ifft(x, 3, axis=1),
        lambda x, i: np.fft.fft(x, norm="ortho"),
        lambda x, i: np.fft.ifft(x, norm="forward"),
    ],
)
def test_a_trace_computes_what_numpy_does(function):
    np.testing.assert_allclose(traced(function), function(TABLE, INDICES), atol=1e-5)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x, i: np.take(x, x), "must be integers"),
        (lambda x, i: np.take(x, i, axis=3), "out of range"),
        (lambda x, i: np.take(x, i, mode="fill"), "raise, clip or wrap"),
        (lambda x, i: np.fft.fft(x, 0), "at least 1 point"),
        (lambda x, i: np.fft.fft(x, norm="unit"), "norm must be"),
    ],
)
def test_what_cannot_be_traced_is_named(function, words):
    with pytest.raises(tc.TilecoreError, match=words):
        traced(function)


def test_a_complex_value_may_be_off_in_either_part():
    graph, _ = tc.operator(lambda x: ((y := np.fft.fft(x)), y.real, y.imag)).trace(
        [Spec(TABLE.shape, "float32")], {}
    )
    whole, *parts = Evaluation().outputs(graph, [TABLE])
    assert all((part.error > 0.99 * whole.error).all() for part in parts)
