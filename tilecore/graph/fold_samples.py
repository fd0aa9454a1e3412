"""Operands on which a wrong fold shows. On plain random data, long folds all give one result."""

import math

import numpy as np

from tilecore.graph.primitive import Spec
from tilecore.values.dtypes import Array, kind_of

Axes = tuple[int, ...]
Sample = list[Array | None]


def _count(spec: Spec, axes: Axes) -> int:
    return max(1, math.prod(spec.shape[axis] for axis in axes))


def rarely(truth: bool, rng: "np.random.Generator", spec: Spec, *, axes: Axes, **_: bool) -> Sample:
    """About half of the results are decided, each by one value."""
    return [(rng.random(spec.shape, np.float32) < 0.5 / _count(spec, axes)) == truth]


def extremes(
    truth: bool, rng: "np.random.Generator", spec: Spec, *, axes: Axes, **_: bool
) -> Sample:
    """Each result's values have a range of their own. Wide floats rarely tie without that."""
    kind = kind_of(spec.dtype)
    if kind == "bool":
        return rarely(truth, rng, spec, axes=axes)
    if spec.dtype == "float32" or kind == "complex":
        return [None]
    results = [1 if axis in axes else size for axis, size in enumerate(spec.shape)]
    below, above = 0.5 + 1.5 * rng.random((2, *results), np.float32)
    values = np.asarray(rng.random(spec.shape, np.float32))
    values *= below + above
    values -= below
    if kind == "int":
        values = (values + 2) * 25 if spec.dtype.startswith("u") else values * 50
    return [values]


def factors(rng: "np.random.Generator", spec: Spec, *, axes: Axes, **_: bool) -> Sample:
    """Values whose product neither vanishes nor overflows, so that each of them counts."""
    if kind_of(spec.dtype) == "int":
        return [rng.integers(0, 50, spec.shape) * 2 + 1]  # odd, so wrapping never gives 0
    sizes = np.exp2(rng.uniform(-1, 1, spec.shape) * (8 / max(8, _count(spec, axes))))
    return [rng.choice([-1, 1], spec.shape) * sizes]
