"""Reading and writing with arrays of indices gives what numpy gives."""

import numpy as np
import pytest

import tilecore as tc
from tilecore.plugin import InputError

X, IJ = (6, 7, 5), (3, 4)
READS = {
    "along the last axis": lambda x, i: np.take_along_axis(x[:3, 0], i, -1),
    "along a middle axis": lambda x, i: np.take_along_axis(x[:3], i[:, :, None], 1),
    "along, for all rows": lambda x, i: np.take_along_axis(x, i.reshape(1, 1, -1), 2),
    "along no axis": lambda x, i: np.take_along_axis(x, i.ravel(), None),
    "with positions": lambda x, i: x[np.arange(4), i],
    "two tensors": lambda x, i: x[:, i[0], i],
    "apart": lambda x, i: x[i, :, i[0]],
    "apart, behind an axis": lambda x, i: x[None, i, ..., 2],
    "after a number": lambda x, i: x[-2, i],
    "between slices": lambda x, i: x[::-2, i, 1:3],
    "computed": lambda x, i: x[i // 3 + 1],
    "looked up": lambda x, i: x[i.ravel()[i[0]]],
    "constants": lambda x, i: x[[0, -1, 2], :, [[1], [3]]],
    "a constant mask": lambda x, i: x[:, np.arange(7) % 3 == 0],
    "clipped": lambda x, i: np.take(x, i * 9, 1, mode="clip"),
    "wrapped": lambda x, i: np.take(x, i * 99, mode="wrap"),
    "a fold after it": lambda x, i: (x[i] * 2).sum(1),
}


def agreeing(function, *arrays, hw="ascend950"):
    """The tiling, once it has given numpy's result, and passed `check` on its own data."""
    tiling, before = tc.tile(tc.operator(function), arrays, hw=hw), [x.copy() for x in arrays]
    expected = function(*(x.copy() for x in arrays))
    expected = expected if isinstance(expected, tuple) else (expected,)
    for got, want in zip(tc.run(tiling, *arrays), expected, strict=True):
        assert got.shape == want.shape
        np.testing.assert_allclose(got.astype(float), want.astype(float), 1e-5, 1e-5)
    assert all(map(np.array_equal, arrays, before))
    assert tc.check(tiling).faults == ()
    return tiling


def drawn(dtype="int32"):
    rng = np.random.default_rng(0)
    low = 0 if dtype[0] == "u" else -5
    return rng.normal(size=X).astype("float32"), rng.integers(low, 5, IJ).astype(dtype)


@pytest.mark.parametrize("name", READS)
def test_a_read_is_numpys(name):
    agreeing(READS[name], *drawn())


@pytest.mark.parametrize("dtype", ["int8", "uint8", "uint32", "int64"])
def test_indices_have_any_integer_dtype(dtype):
    agreeing(READS["two tensors"], *drawn(dtype))


@pytest.mark.parametrize("index", [7, -8, 2**32])
def test_an_index_beyond_its_own_axis_is_an_input_error(index):
    x, i = drawn("int64")
    i[0, 1] = index
    tiling = tc.tile(tc.operator(READS["with positions"]), [x, i])
    with pytest.raises(InputError, match="out of"):
        tc.run(tiling, x, i)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, i: x[i, [9]], "index 9 is out of range for the 7 rows of axis 1"),
        (lambda x, i: x[i, i.T], r"\[3, 4\] and \[4, 3\] do not broadcast"),
        (lambda x, i: x[i, i * 0.5], "must be integers"),
        (lambda x, i: x[i > 0], "would depend on the data"),
        (lambda x, i: x[np.ones(4, bool)], "a mask of 4 does not match an axis of 6"),
    ],
)
def test_a_wrong_key_is_refused(function, message):
    with pytest.raises(InputError, match=message):
        tc.tile(tc.operator(function), drawn())
