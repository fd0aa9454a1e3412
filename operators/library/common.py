"""What the library's operators share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tilecore.plugin import (
    FLOATS,
    INTEGERS,
    Array,
    InputError,
    Operator,
    Shape,
    Spec,
    kind_of,
    numpy_dtype,
    operator,
)

REAL = (*FLOATS, *INTEGERS)
ORDERED = (*REAL, "bool")
# The shapes of the examples: a matrix, a row of it, a column of it, one number, and images.
X, ROW, COLUMN, ONE = (12, 64), (64,), (12, 1), (1,)
NCHW, CHANNELS = (2, 8, 4, 6), (8,)


def defined(
    *example: Shape | None,
    dtypes: Sequence[str] | None = FLOATS,
    fixed: Mapping[str, str] | None = None,
    outputs: str = "",
    within: tuple[float, float] | None = None,
    below: int | None = None,
    attrs: Mapping[str, Any] | None = None,
) -> Callable[[Callable[..., Any]], Operator]:
    """`operator` in short. A last `_` is no part of the name, and `fixed` is `input_dtypes`.

    `check` draws every input from `within`, or else integers from 0 to `below`.
    """

    def sample(rng: "np.random.Generator", specs: Sequence[Spec | None], _: Any) -> list[Any]:
        def drawn(spec: Spec) -> Any:
            is_whole = kind_of(spec.dtype) == "int"
            if within:
                return rng.uniform(*within, spec.shape) + is_whole
            return rng.integers(0, below or 1, spec.shape) if is_whole else None

        return [None if spec is None else drawn(spec) for spec in specs]

    return lambda function: operator(
        name=function.__name__.removesuffix("_"),
        dtypes=dtypes,
        input_dtypes=fixed,
        example=example,
        example_attrs=attrs,
        outputs=outputs.split(),
        sample=sample if within or below else None,
    )(function)


def wide(x: Array) -> Any:
    return x.astype(np.float32)


def like(x: Array, value: Any) -> Any:
    """The value in the dtype of x."""
    return value.astype(x.dtype)


def limits(dtype: str) -> tuple[Any, Any]:
    """The lowest and the highest finite number."""
    import ml_dtypes  # slow to import, and few operators need it

    if "int" in dtype:
        whole = ml_dtypes.iinfo(numpy_dtype(dtype))
        return whole.min, whole.max
    info = ml_dtypes.finfo(numpy_dtype(dtype))
    return float(info.min), float(info.max)


def one_of(name: str, value: Any, *allowed: Any) -> Any:
    if value not in allowed:
        raise InputError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}")
    return value


def listed(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def axes_of(x: Array, axes: Any) -> tuple[int, ...]:
    """No axes mean all of them."""
    given = () if axes is None else listed(axes)
    if not all(-x.ndim <= axis < x.ndim for axis in given):
        raise InputError(f"the axes {list(given)} do not fit a tensor of {x.ndim} axes")
    return tuple(sorted({axis % x.ndim for axis in given} or range(x.ndim)))


def channel_axis(x: Array, data_format: str) -> int:
    one_of("data_format", data_format, "NCHW", "NCDHW", "NHWC", "NDHWC")
    if x.ndim < 2:
        raise InputError(f"x needs a batch axis and a channel axis, but has {x.ndim} axes")
    return 1 if data_format.startswith("NC") else x.ndim - 1


def along(vector: Array, axis: int, x: Array) -> Any:
    """A vector, shaped to broadcast along this axis of x."""
    return vector.reshape(-1, *(1,) * (x.ndim - 1 - axis % x.ndim))


def all_but(x: Array, *kept: int) -> tuple[int, ...]:
    return tuple(axis for axis in range(x.ndim) if axis not in kept)
