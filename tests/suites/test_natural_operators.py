"""Each operator tiles, gives what float64 numpy gives, passes `check`, and audits at real size."""

import numpy as np
import pytest

import tilecore as tc
from tests.graph.plain_values import plain_outputs, plain_problem
from tests.suites import basic, language, tables, vision  # noqa: F401
from tests.suites.cases import CASES

HW = "ascend950"


def inputs_of(case):
    rng = np.random.default_rng(0)

    def drawn(shape, dtype):
        if "int" not in dtype:
            return rng.normal(size=shape).astype(dtype)
        return rng.integers(0 if dtype[0] == "u" else -7, 8, shape).astype(dtype)

    arrays = [None if s is None else drawn(s, d) for s, d in zip(case.shapes, case.dtypes)]
    for position, value in (case.make(rng, arrays) if case.make else {}).items():
        arrays[position] = value.astype(case.dtypes[position])
    return arrays


def assert_agrees(results, case, arrays):
    wide = [
        x if x is None else x.astype(float if "float" in x.dtype.name else x.dtype) for x in arrays
    ]
    expected = case.function(*wide, **case.attrs)
    expected = expected if isinstance(expected, tuple | list) else [expected]
    for got, want in zip(results, expected, strict=True):
        a, b = got.astype(float), np.asarray(want).astype(float)
        assert a.shape == b.shape
        if got.dtype.kind in "iub":  # a quantised value may round the other way
            assert np.all(np.abs(a - b) <= (got.dtype == np.int8))
            continue
        names = {got.dtype.name, *case.dtypes}
        tolerance = 2e-2 if "bfloat16" in names else 4e-3 if "float16" in names else 1e-4
        tolerance = 0.13 if "float8" in got.dtype.name else tolerance
        np.testing.assert_allclose(a, b, tolerance, tolerance * np.abs(b[np.isfinite(b)]).mean())


@pytest.mark.parametrize("name", CASES)
def test_it_tiles_and_is_right(name):
    case = CASES[name]
    operator = tc.operator(case.function)
    tiling = tc.tile(operator, case.shapes, case.dtypes, HW, case.attrs)
    arrays = inputs_of(case)
    assert_agrees(tc.run(tiling, *arrays), case, arrays)
    assert tc.check(tiling, arrays if case.make else None).faults == ()
    real = tc.tile(operator, case.real_shapes, case.dtypes, HW, case.real_attrs)
    assert tc.audit(real).faults == ()


@pytest.mark.parametrize(
    "name", ["adaptive_avg_pool_3d", "grouped_matmul", "gru", "max_pool_3x3_stride_2"]
)
def test_a_graph_of_many_pieces_is_right(name):
    case = CASES[name]
    arrays = inputs_of(case)
    assert_agrees(
        plain_outputs(plain_problem(case.function, arrays, case.attrs), arrays), case, arrays
    )
