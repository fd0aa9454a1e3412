"""Matrix products and attention."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tilecore.operators.activations import gelu, relu, sigmoid, silu
from tilecore.operators.attention import attention
from tilecore.plugin import (
    FLOATS,
    Array,
    InputError,
    Shape,
    check_shapes,
    dtype_name,
    numpy_dtype,
    operator,
    with_rank,
)

_ACTIVATIONS: dict[str, Callable[[Array], Any]] = {
    "none": lambda x: x,
    "relu": relu,
    "gelu": gelu,
    "silu": silu,
    "sigmoid": sigmoid,
}
_EXAMPLE = [(512, 1024), (1024, 768)]


def _product(a: Array, b: Array, transpose_a: bool = False, transpose_b: bool = False) -> Any:
    """As numpy's, except that bytes are summed in int32. A vector is its own transpose."""
    a = a.mT if transpose_a and a.ndim > 1 else a
    b = b.mT if transpose_b and b.ndim > 1 else b
    if a.dtype.kind == b.dtype.kind == "i":
        a, b = a.astype("int32"), b.astype("int32")
    return a @ b


@operator(dtypes=(*FLOATS, "int8", "int32"), example=_EXAMPLE)
def matmul(
    a: Array,
    b: Array,
    bias: Array | None = None,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    activation: str = "none",
) -> Any:
    """activation(a @ b + bias), with batches that broadcast; int8 gives int32"""
    if activation not in _ACTIVATIONS:
        raise InputError(f"activation must be one of {', '.join(_ACTIVATIONS)}, not {activation!r}")
    y = _product(a, b, transpose_a, transpose_b)
    return _ACTIVATIONS[activation](y if bias is None else y + bias)


def _addend_fits(a: Shape, b: Shape, c: Shape, *, transpose_a: bool, transpose_b: bool) -> None:
    """As in ONNX, c may broadcast to the product, but not the product to c."""
    rows, columns = a[-1] if transpose_a else a[-2], b[-2] if transpose_b else b[-1]
    sizes = with_rank(c, len(c) + 2)
    if (sizes[-2] != 1 and sizes[-2] != rows) or (sizes[-1] != 1 and sizes[-1] != columns):
        raise InputError(f"c of {list(c)} does not broadcast to the product's [{rows}, {columns}]")


@operator(dtypes=FLOATS, example=[*_EXAMPLE, (512, 768)])
def gemm(
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transpose_a: bool = False,
    transpose_b: bool = False,
) -> Any:
    """alpha * a @ b + beta * c"""
    y = _product(a, b, transpose_a, transpose_b) * alpha
    if c is not None and a.ndim > 1 and b.ndim > 1:
        rule = partial(_addend_fits, transpose_a=transpose_a, transpose_b=transpose_b)
        check_shapes(rule, a, b, c)
    return y if c is None or beta == 0 else y + c * beta


def _small_scale(rng: "np.random.Generator", specs: Sequence[Any], attrs: Any) -> Any:
    """As real scales are: with others, float16 results overflow and cannot be compared."""
    return [None, None, rng.uniform(-1, 1, specs[2].shape) / 256]


@operator(
    dtypes=["int8"],
    input_dtypes={"scale": "float32"},
    example=[*_EXAMPLE, (768,)],
    sample=_small_scale,
)
def quant_matmul(a: Array, b: Array, scale: Array, *, out_dtype: str = "float16") -> Any:
    """(a @ b) * scale for int8 operands; the scale is for the tensor, each column or each row"""
    name = dtype_name(out_dtype)
    if name not in FLOATS:
        raise InputError(f"out_dtype must be one of {', '.join(FLOATS)}, not {name}")
    return (_product(a, b).astype("float32") * scale).astype(numpy_dtype(name))


@operator(dtypes=FLOATS, example=[(1, 8, 256, 64), (1, 2, 256, 64), (1, 2, 256, 64)])
def flash_attention(
    q: Array,
    k: Array,
    v: Array,
    *,
    causal: bool = False,
    scale: float | None = None,
    layout: str = "bnsd",
) -> Any:
    """softmax(q @ k.T * scale) @ v for each head; query heads may share a key and value head

    `scale` defaults to 1 / sqrt(head size). `causal` aligns the last query with the last key.
    `layout` orders the batch, the heads (n), the sequence and the head size: bnsd or bsnd.
    """
    return attention(q, k, v, causal=causal, scale=scale, layout=layout)
