"""Quantiles and searches give what numpy's own do."""

import numpy as np
import pytest

import tilecore as tc
from tests.graph.spelled import agreeing

FUNCTIONS = {
    "median of all": lambda a, b: np.median(a),
    "median of two axes": lambda a, b: np.median(a, (0, 2), keepdims=True),
    "quantiles": lambda a, b: np.quantile(a, [0, 0.3], axis=1),
    "percentile": lambda a, b: np.percentile(b, 100),
    "search": lambda a, b: np.searchsorted(np.sort(b), a),
    "falling bins": lambda a, b: np.digitize(a, [1, 0, -1], right=True),
    "members": lambda a, b: np.isin(a, b, invert=True),
}


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_it_agrees(name, dtype):
    agreeing(FUNCTIONS[name], [(3, 4, 5), (9,)], dtype)


def test_ties_infinities_and_nan():
    def function(a, b):
        return np.median(a, -1), np.searchsorted(b, a), np.searchsorted(b, a, "right")

    a = np.array([[1, np.nan, 0], [np.inf, 1, 2], [-np.inf, -np.inf, 5]], "float32")
    b = np.array([0, 1, 1, np.inf, np.nan], "float32")
    results = tc.run(tc.tile(tc.operator(function), [a, b]), a, b)
    for got, want in zip(results, function(a, b), strict=True):
        np.testing.assert_array_equal(got, want)
