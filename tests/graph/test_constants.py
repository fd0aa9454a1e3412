"""Constant arrays and positions are computed in the kernel, in every family."""

import numpy as np
import pytest

import tilecore as tc
from tests.export.kernels import emulated, generated
from tests.graph.spelled import agreeing
from tests.support import BIG_CHIPS, needs_compiler

N, M = 21, 40
ROWS, COLUMNS = np.arange(N)[:, None], np.arange(M)
NOISE = np.random.default_rng(1).normal(size=(N, M))
CONSTANTS = {
    "arange": COLUMNS,
    "a column": ROWS * 3 - 7,
    "linspace": np.linspace(-1, 2, M),
    "tri": np.tri(N, M, 3),
    "eye": np.eye(N, M, dtype=bool),
    "a band": abs(ROWS - COLUMNS) < 3,
    "distances": -abs(ROWS - COLUMNS) * 0.5,
    "minus infinity": np.triu(np.full((N, M), -np.inf, np.float32), 1),
    "indices": np.indices((N, M))[1],
    "a sum": 2 * ROWS + 5 * COLUMNS,
    "remainders": np.arange(N * M).reshape(N, M) % 3,
    "quotients": np.arange(N * M).reshape(N, M) // 3,
    "a few values": NOISE[0, :8].repeat(5).astype(np.float16),
    "slopes": 0.7 ** np.arange(5)[:, None, None] * -abs(ROWS - COLUMNS),
    "ones": np.ones((2, 1, 1)),
    "a list": [[0.5]] * (N - 1) + [[2.0]],
}


@pytest.mark.parametrize("name", CONSTANTS)
def test_a_constant_is_an_operand(name):
    tiling = agreeing(lambda x: x + CONSTANTS[name], [(N, M)])
    assert len(tiling.parts) == 1 and tiling.workspace_bytes == 0


@pytest.mark.parametrize("hw", BIG_CHIPS)
@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x * np.arange(x.shape[1])).sum(1),
        lambda x: (x * np.arange(x.shape[0])[:, None]).max(0),
        lambda x: x - np.where(np.tri(*x.shape, dtype=bool), x, 0).sum(1, keepdims=True),
        lambda x: np.where(np.tri(len(x), dtype=bool), x @ x.T, 0),
        lambda x: x @ np.tri(x.shape[1], dtype=np.float32),
        lambda x: (x + np.arange(x.shape[1]))[::-1, ::-3].T,
        lambda x: (x + np.arange(x.shape[1]))[:, 5],
        lambda x: x[:, :8] @ NOISE[:8, :8].astype(np.float32),
        lambda x: np.take(x, [3, 1, 7], axis=0),
    ],
)
def test_each_family_counts(function, hw):
    agreeing(function, [(N, M)], hw=hw)


def test_a_constant_is_joined_written_and_returned():
    def function(x):
        x[1] = COLUMNS
        return np.concatenate([x, np.zeros((N, 2), x.dtype)], 1), np.stack([x[0], COLUMNS]), ROWS

    agreeing(function, [(N, M)])


@pytest.mark.parametrize("dtype", ["int8", "int32"])
def test_positions_beside_a_product(dtype):
    counts = np.arange(M, dtype=np.int32)
    agreeing(lambda a, b: a.astype("int32") @ b + counts, [(N, 32), (32, M)], dtype)
    agreeing(lambda a: a @ (counts[:, None] * 8 + counts[:8]), [(N, M)], dtype)
    agreeing(lambda a: a @ counts, [(N, M)], dtype)


def test_a_size_is_not_frozen():
    def ramp(x):
        return x * np.arange(x.shape[0])[::-1]

    operator = tc.operator(ramp)
    for size in (5, 70000, 6):
        x = np.ones(size, np.float32)
        assert np.array_equal(tc.run(tc.tile(operator, [x]), x)[0], ramp(x))


TABLES = {
    "noise": np.where(NOISE > 2, -np.inf, NOISE),
    "one row": NOISE[0].astype(np.float16),
    "angles": ROWS * 0.9**COLUMNS,
    "indices": np.indices((N, M)),
    "truths": NOISE > 0,
    "hashes": (NOISE * 2.0**50).astype(np.int64),
    "complex": np.exp(1j * NOISE),
}


@pytest.mark.parametrize("name", TABLES)
def test_values_without_a_rule_are_a_table(name):
    tiling = agreeing(lambda x: (x + 1, x * TABLES[name]), [(N, M)])
    assert tiling.parts[0].strategy.startswith("table")


def test_one_kernel_computes_a_short_table_if_it_must():
    operator = tc.operator(lambda x: x + TABLES["one row"])
    assert tc.check(tc.tile(operator, [(N, M)], strategy="view")).ok


def test_a_large_table_is_refused():
    noise = np.random.default_rng(0).normal(size=40000)
    with pytest.raises(tc.TilecoreError, match=r"40000 values.*32768, so pass it as an input"):
        tc.tile(tc.operator(lambda x: x + noise), [noise.shape])


def test_a_large_table_that_the_function_computes_is_traced():
    def waves(x):
        return x * np.cos(np.arange(len(x))[:, None] * 0.9 ** np.arange(x.shape[1]) / 50)

    agreeing(waves, [(1000, M)])


@needs_compiler
def test_a_generated_kernel_counts():
    def function(x):
        return x + 2 * np.arange(x.shape[1]) - np.arange(x.shape[0])[:, None]

    x = np.ones((N, M), np.float32)
    tiling = tc.tile(tc.operator(function), [x], hw="ascend910b")
    (got,), _, report = emulated(generated(tiling), tiling, {"x": x})
    assert np.array_equal(got.reshape(N, M), function(x)) and report.ok


def sinks_and_window(s):
    i, j = np.ogrid[: len(s), : len(s)]
    s[..., (j > i) | ((i - j >= 32) & (j >= 4))] = -9
    return s


def upper_places(s):
    s[np.triu_indices(len(s), -70)] = 0
    return s


def blocks(s):
    bias = np.full(s.shape, -np.inf)
    for at in range(0, len(s), 30):
        bias[at : at + 30, at : at + 30] = 0
    return s + bias


def hashed(s):
    i, j = np.mgrid[: len(s), : len(s)]
    return s[0][i * j % 199]


@pytest.mark.parametrize("function", [sinks_and_window, upper_places, blocks, hashed])
def test_a_mask_or_an_index_may_be_larger_than_a_table(function):
    agreeing(function, [(200, 200)])


def test_large_indices_that_come_from_fractions_are_refused():
    def function(s):
        i = np.arange(len(s))
        return s[0][np.sqrt(i[:, None] * i).astype(int)]

    with pytest.raises(tc.TilecoreError, match="40000 values that follow no simple rule"):
        tc.tile(tc.operator(function), [(200, 200)])
