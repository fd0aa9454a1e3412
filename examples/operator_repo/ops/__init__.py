"""This repo's operators."""

import numpy as np

import tilecore as tc


@tc.operator(dtypes=["float16", "float32"], example=[(64, 4096), (4096,)])
def bias_swish(x, bias):
    """swish(x + bias)"""
    shifted = x + bias
    return shifted / (1 + np.exp(-shifted))


@tc.operator(dtypes=["float16", "float32"], example=[(64, 4096)], example_attrs={"axes": [1]})
def abs_max(x, *, axes=None, keepdims=False):
    """The largest magnitude along axes"""
    return np.abs(x).max(axes, keepdims=keepdims)
