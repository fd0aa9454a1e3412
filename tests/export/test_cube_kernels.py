"""The generated kernel of matmul.cube, where the chip's rules change its steps."""

import numpy as np
import pytest

import tilecore as tc
from tests.export.kernels import emulated, generated
from tilecore.plugin import numpy_dtype


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_bias_and_a_relu_with_any_inner_size(dtype):
    rng, kernel = np.random.default_rng(0), None
    for inner in (72, 0):
        shapes = {"a": (37, inner), "b": (inner, 40), "bias": (40,)}
        inputs = {name: rng.integers(-2, 3, shape) for name, shape in shapes.items()}
        expected = np.maximum(inputs["a"] @ inputs["b"] + inputs["bias"], 0)
        inputs = {name: x.astype(numpy_dtype(dtype)) for name, x in inputs.items()}
        options = {"hw": "ascend910b", "attrs": {"activation": "relu"}, "config": {"bn": 48}}
        tiling = tc.tile("matmul", list(inputs.values()), **options)
        kernel = kernel or generated(tiling)
        (result,), _, report = emulated(kernel, tiling, inputs)
        assert report.faults == ()
        assert np.array_equal(result.astype(np.float32), expected.ravel())
