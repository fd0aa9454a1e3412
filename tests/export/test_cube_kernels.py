"""The generated kernel of matmul.cube, where the chip's rules change its steps."""

import numpy as np
import pytest

import tilecore as tc
from tests.export.kernels import emulated, generated
from tilecore.plugin import numpy_dtype


@pytest.mark.parametrize(
    ("dtype", "bias_dtype", "hw", "transposed"),
    [
        ("bfloat16", "bfloat16", "ascend910b", False),
        ("int8", "int32", "ascend910b", False),
        ("int8", "int8", "ascend950", True),
    ],
)
def test_a_bias_and_a_relu_with_any_inner_size(dtype, bias_dtype, hw, transposed):
    rng, kernel = np.random.default_rng(0), None
    for inner in (72, 1, 0):
        a, b, bias = (rng.integers(-2, 3, each) for each in ((37, inner), (inner, 40), 40))
        given = {"a": (a.T if transposed else a, dtype), "b": (b, dtype)}
        given["bias"] = bias, bias_dtype
        inputs = {name: x.astype(numpy_dtype(to), order="C") for name, (x, to) in given.items()}
        attrs = {"activation": "relu", "transpose_a": transposed}
        config = {"bm": 64, "bn": 96}
        tiling = tc.tile("matmul", list(inputs.values()), hw=hw, attrs=attrs, config=config)
        kernel = kernel or generated(tiling)
        (result,), _, report = emulated(kernel, tiling, inputs)
        assert report.faults == ()
        assert np.array_equal(result.astype(np.float32), np.maximum(a @ b + bias, 0).ravel())
