"""Operators whose addresses are data. An index may be negative, as in numpy."""

from typing import Any

import numpy as np

from tilecore.plugin import (
    FLOATS,
    INTEGERS,
    SCATTER_ADD,
    TAKE,
    Array,
    InputError,
    Primitive,
    Shape,
    Spec,
    check_indices,
    kind_of,
    operator,
    product,
)

_NUMBERS = (*FLOATS, *INTEGERS, "complex64")
_PRODUCTS_AT_ONCE = 2**22  # bounds the memory of the sparse reference


def _common_dtype(data: str, other: str, *indices: str) -> str:
    for dtype in indices:
        if kind_of(dtype) != "int":
            raise InputError(f"indices must be integers, not {dtype}")
    if data != other or data == "bool":
        raise InputError(f"the data must be numbers of one dtype, not {data} and {other}")
    return data


def _any_rows(rng: "np.random.Generator", table: Spec, indices: Spec) -> Array | None:
    assert TAKE.sample is not None
    return TAKE.sample(rng, table, indices, start=0, stop=1)[1]


def _csr_shape(values: Shape, columns: Shape, offsets: Shape, dense: Shape) -> Shape:
    if len(values) != 1 or columns != values:
        raise InputError(
            f"values and columns must be lists of one length, "
            f"not {list(values)} and {list(columns)}"
        )
    if len(offsets) != 1 or not offsets[0]:
        raise InputError(f"offsets must be a list of rows + 1 entries, not {list(offsets)}")
    if not dense:
        raise InputError("the dense operand is a scalar, which has no rows")
    if values[0] and (offsets[0] == 1 or not dense[0]):
        raise InputError(f"a {offsets[0] - 1} x {dense[0]} matrix cannot hold {values[0]} values")
    return (offsets[0] - 1, *dense[1:])


def _csr_matmul(values: Array, columns: Array, offsets: Array, dense: Array) -> Array:
    if offsets[0] != 0 or offsets[-1] != len(values) or (offsets[1:] < offsets[:-1]).any():
        raise InputError(f"offsets must rise from 0 to {len(values)}, the number of values")
    check_indices(columns, len(dense), "the dense matrix")
    rows = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    result = np.zeros((len(offsets) - 1, *dense.shape[1:]), np.result_type(values, dense))
    step = max(1, _PRODUCTS_AT_ONCE // max(1, product(dense.shape[1:])))
    for start in range(0, len(values), step):
        part = slice(start, start + step)
        present, firsts = np.unique(rows[part], return_index=True)
        products = (dense[columns[part]].T * values[part]).T
        result[present] += np.add.reduceat(products, firsts, dtype=result.dtype)
    return result


def _csr_sample(
    rng: "np.random.Generator", values: Spec, columns: Spec, offsets: Spec, dense: Spec
) -> list[Array | None]:
    """A third of the rows are empty, and one holds a quarter of the values."""
    weights = rng.random(offsets.shape[0] - 1)
    weights[weights < 1 / 3] = 0
    ends = np.zeros(offsets.shape, np.int64)
    if len(weights):
        weights[rng.integers(len(weights))] = weights.sum() / 3 or 1
        ends[1:] = rng.multinomial(values.shape[0], weights / weights.sum()).cumsum()
    return [None, _any_rows(rng, dense, columns), ends]


CSR_MATMUL = Primitive(
    "csr_matmul",
    _csr_matmul,
    _csr_shape,
    lambda values, columns, offsets, dense: _common_dtype(values, dense, columns, offsets),
    exact=True,
    reads_all=True,
    products=lambda values, columns, offsets, dense: product(values + dense[1:]),
    picks=lambda values, columns, offsets, dense: (3, product(values + dense[1:])),
    sample=_csr_sample,
)


@operator(input_dtypes={"indices": "int32"}, example=[(8192, 512), (2048,)])
def gather(table: Array, indices: Array, *, axis: int = 0) -> Any:
    """The slices of the table at these indices along one axis"""
    return np.take(table, indices, axis)


@operator(
    dtypes=_NUMBERS, input_dtypes={"indices": "int32"}, example=[(1024, 512), (2048,), (2048, 512)]
)
def scatter_add(base: Array, indices: Array, updates: Array) -> Any:
    """The base, with each row of the updates added to the row that its index names"""
    return SCATTER_ADD(base, indices, updates)


@operator(
    dtypes=_NUMBERS,
    input_dtypes={"columns": "int32", "offsets": "int32"},
    example=[(16384,), (16384,), (1025,), (2048, 64)],
)
def csr_matmul(values: Array, columns: Array, offsets: Array, dense: Array) -> Any:
    """A sparse matrix in compressed rows, times a dense one"""
    return CSR_MATMUL(values, columns, offsets, dense)
