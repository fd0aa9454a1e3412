"""Elementwise primitives that numpy lacks."""

from typing import Any

import numpy as np

from tilecore.plugin import ERF, Array, Primitive


def _quotient(a: Array, b: Array) -> Any:
    if np.result_type(a, b).kind not in "iu":
        return np.divide(a, b)
    return (a - np.fmod(a, b)) // b


erf = ERF
# Division as in C and ONNX: integers round toward zero, and give 0 for a divisor of 0.
quotient = Primitive("quotient", _quotient, cost=2, ascendc="quotient")
