"""Arithmetic on tensors that broadcast."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tilecore.operators.special import quotient
from tilecore.plugin import FLOATS, INTEGERS, Array, Spec, dtype_name, numpy_dtype, operator

_REAL = (*FLOATS, *INTEGERS)
_NUMBERS = (*_REAL, "complex64")
_PAIR = [(4096, 4096), (4096,)]
_ONE = [(1024, 4096)]


def _positive(*positions: int) -> Any:
    """A sampler for operators that take the square root of these inputs."""

    def sample(
        rng: "np.random.Generator", specs: Sequence[Spec], attrs: Mapping[str, Any]
    ) -> list[Any]:
        return [
            rng.uniform(0.1, 2, spec.shape) if position in positions else None
            for position, spec in enumerate(specs)
        ]

    return sample


@operator(dtypes=(*_NUMBERS, "bool"), example=[(4096, 4096), (4096, 4096)])
def add(a: Array, b: Array) -> Any:
    """a + b"""
    return a + b


@operator(dtypes=_NUMBERS, example=_PAIR)
def sub(a: Array, b: Array) -> Any:
    """a - b"""
    return a - b


@operator(dtypes=(*_NUMBERS, "bool"), example=[(8, 2048, 7, 7), (2048, 1, 1)])
def mul(a: Array, b: Array) -> Any:
    """a * b"""
    return a * b


@operator(dtypes=_NUMBERS, example=_PAIR)
def div(a: Array, b: Array) -> Any:
    """a / b; integers round toward zero"""
    return quotient(a, b)


@operator(dtypes=(*_REAL, "bool"), example=_PAIR)
def maximum(a: Array, b: Array) -> Any:
    """The larger of a and b; NaN wins"""
    return np.maximum(a, b)


@operator(dtypes=(*_REAL, "bool"), example=_PAIR)
def minimum(a: Array, b: Array) -> Any:
    """The smaller of a and b; NaN wins"""
    return np.minimum(a, b)


@operator(dtypes=(*FLOATS, "complex64"), example=_ONE)
def exp(x: Array) -> Any:
    """e to the power x"""
    return np.exp(x)


@operator(dtypes=FLOATS, example=_ONE, sample=_positive(0))
def sqrt(x: Array) -> Any:
    """The square root"""
    return np.sqrt(x)


@operator(dtypes=FLOATS, example=_ONE)
def sinh(x: Array) -> Any:
    """(exp(x) - exp(-x)) / 2"""
    return (np.exp(x) - np.exp(-x)) * 0.5


@operator(input_dtypes={"cond": "bool"}, example=[(1024, 1), (1024, 4096), ()])
def where(cond: Array, a: Array, b: Array) -> Any:
    """a where cond holds, else b"""
    return np.where(cond, a, b)


@operator(example=_ONE, example_attrs={"to": "float16"})
def cast(x: Array, *, to: str) -> Any:
    """x as another dtype; floats become integers by rounding toward zero"""
    # A tracer takes the name, which spares `tile` the slow import that bfloat16 needs.
    name = dtype_name(to)
    return x.astype(numpy_dtype(name) if isinstance(x, np.ndarray | np.generic) else name)


@operator(dtypes=_REAL, example=[(1024, 4096), (1, 4096), (1, 4096)])
def addcmul(x: Array, t1: Array, t2: Array, *, value: float = 1) -> Any:
    """x + t1 * t2 * value"""
    is_whole = t1.dtype.kind in "iu" and float(value).is_integer() and abs(value) < 2**63
    return x + t1 * t2 * (int(value) if is_whole else value)


@operator(example=[(1, 4096)], example_attrs={"shape": (1024, 4096)})
def broadcast_to(x: Array, *, shape: Sequence[int]) -> Any:
    """x repeated to a shape"""
    return np.broadcast_to(x, shape)


@operator(
    dtypes=FLOATS,
    example=[
        (7, 13, 203, 200),
        (7, 1, 203, 200),
        (13, 1, 200),
        (7, 13, 203, 200),
        (1,),
        (),
        (200,),
        (),
        (1,),
        (),
    ],
    alg_config={
        "prefer": ["broadcast"],
        "broadcast": {
            "merge_axes": False,
            "fill_cores": False,
            "phys_nodes": 5,
            "compute": "native",
            "n_buffer_num": 1,
        },
    },
    sample=_positive(1, 7, 8, 9),
)
def adam_apply_one_assign(
    g: Array,
    v: Array,
    m: Array,
    w: Array,
    lr: Array,
    c0: Array,
    c1: Array,
    c2: Array,
    c3: Array,
    eps: Array,
) -> Any:
    """One step of Adam: the new second moment, first moment and weight"""
    second = v * c2 + (g * g) * c3
    first = m * c0 + g * c1
    return np.broadcast_arrays(second, first, w - (first / (np.sqrt(second) + eps)) * lr)
