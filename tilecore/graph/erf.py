"""The error function, which numpy lacks."""

import math
from functools import cache
from typing import Any

import numpy as np

from tilecore.graph.primitive import Primitive
from tilecore.values.dtypes import Array

_ERF_REACH = 6.0  # beyond this, erf is 1 in float64


@cache
def _erf_exponent() -> Any:
    """g in erf(x)^2 = 1 - exp(-x^2 g), as a polynomial in 1 / (2 + x).

    g is smooth and nearly constant, so one short fit is accurate to 1e-12, also near zero.
    """

    def exponent(t: float) -> float:
        x = 1 / t - 2
        if x < 1:
            return -math.log1p(-(math.erf(x) ** 2)) / x**2
        return -(math.log(math.erfc(x)) + math.log1p(math.erf(x))) / x**2

    domain = [1 / (2 + _ERF_REACH), 1 / 2]
    fit = np.polynomial.Chebyshev.interpolate(np.vectorize(exponent), 22, domain)
    return fit.convert(domain, np.polynomial.Polynomial)


def _erf(x: Array) -> Any:
    size = np.minimum(np.abs(np.asarray(x, np.float64)), _ERF_REACH)
    return np.copysign(np.sqrt(-np.expm1(-size * size * _erf_exponent()(1 / (2 + size)))), x)


ERF = Primitive("erf", _erf, takes="float", cost=12, ascendc="Erf(y, a, tmp, n)")
