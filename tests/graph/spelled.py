"""Tile a function, run it, and compare with numpy and by `check`."""

import numpy as np

import tilecore as tc


def agreeing(function, shapes, dtypes="float32", hw="ascend950", engine=tc, **attrs):
    """The tiling, once it has given numpy's result."""
    dtypes = dtypes.split() if " " in dtypes else [dtypes] * len(shapes)
    rng = np.random.default_rng(0)
    draw = {"bool": lambda s: rng.random(s) < 0.6, "int": lambda s: rng.integers(-99, 99, s)}
    arrays = [
        np.asarray(draw.get(d.strip("u0123456789"), lambda s: rng.normal(size=s))(s)).astype(d)
        for s, d in zip(shapes, dtypes)
    ]
    tiling = engine.tile(tc.operator(function), shapes, dtypes, hw, attrs)
    with np.errstate(all="ignore"):
        expected = function(*(x.copy() for x in arrays), **attrs)
    expected = expected if isinstance(expected, tuple) else (expected,)
    tolerance = 2e-2 if "float16" in dtypes else 1e-4
    for got, want in zip(engine.run(tiling, *arrays), expected, strict=True):
        assert got.shape == want.shape
        exact = got.dtype.kind in "iub"
        np.testing.assert_allclose(got, want, *[0 if exact else tolerance] * 2)
    assert engine.check(tiling, arrays).faults == ()
    return tiling
