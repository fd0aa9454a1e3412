"""The sizes of a product, with its batch reduced to as few axes as it needs."""

from collections.abc import Sequence

import attrs

from tilecore.plugin import Decline, Shapes, axis_runs, joined, padded, product, with_rank
from tilecore.strategies.matmul.facts import Factor, MatmulFacts
from tilecore.strategies.matmul.record import BATCH_AXES


@attrs.frozen
class Sizes:
    m: int
    n: int
    k: int
    batch: int
    a_batch: int  # distinct matrices of A
    b_batch: int
    batch_dims: list[int]
    input_dims: list[list[int]]  # A, B and the epilogue's tensors, along the batch, M and N


def sizes_of(shapes: Shapes, facts: MatmulFacts) -> Sizes:
    full = as_matrices(shapes.outputs[0], len(shapes.outputs[0]), facts)
    for shape in shapes.outputs:
        if list(shape) != list(shapes.outputs[0]):
            raise Decline("the outputs must have one shape")
    rank = len(full)
    a = factor_shape(shapes.inputs[facts.a.position], facts.a, rank)
    b = factor_shape(shapes.inputs[facts.b.position], facts.b, rank)
    k = a[rank - 1]
    a[rank - 1] = 1
    b[rank - 2] = 1
    inputs = [a, b]
    for position in facts.extras:
        inputs.append(as_matrices(shapes.inputs[position], len(shapes.outputs[0]), facts))

    starts = axis_runs(full[: rank - 2], inputs, [])
    axes = len(starts) - 1
    if folds_into_rows(full, inputs, starts[axes - 1]) and not facts.a.transposed:
        axes -= 1
    if axes > BATCH_AXES:
        raise Decline(f"{axes} batch axes remain, and its record holds {BATCH_AXES}")
    dims = record_dims(full, starts[: axes + 1])
    input_dims = [record_dims(shape, starts[: axes + 1]) for shape in inputs]
    return Sizes(
        dims[BATCH_AXES],
        dims[BATCH_AXES + 1],
        k,
        product(dims[:BATCH_AXES]),
        product(input_dims[0][:BATCH_AXES]),
        product(input_dims[1][:BATCH_AXES]),
        dims[:BATCH_AXES],
        input_dims,
    )


def as_matrices(shape: Sequence[int], rank: int, facts: MatmulFacts) -> list[int]:
    """A shape that broadcasts to outputs of `rank`, with the axes that vector operands drop."""
    sizes = with_rank(shape, rank)
    if facts.b.is_vector:
        sizes.append(1)
    if facts.a.is_vector:
        sizes.append(sizes[len(sizes) - 1])
        sizes[len(sizes) - 2] = 1
    return sizes


def factor_shape(shape: Sequence[int], factor: Factor, rank: int) -> list[int]:
    """An operand's shape as the product sees it."""
    sizes = with_rank(shape, rank)
    if factor.transposed:
        last = sizes[rank - 1]
        sizes[rank - 1] = sizes[rank - 2]
        sizes[rank - 2] = last
    return sizes


def folds_into_rows(full: Sequence[int], inputs: Sequence[Sequence[int]], start: int) -> bool:
    """Whether the batch axes from `start` on can count as more rows: B is shared by them all."""
    rows = len(full) - 2
    folds = product(inputs[1][start:rows]) == 1
    for shape in inputs:
        size = product(shape[start : rows + 1])
        folds = folds and (size == 1 or size == product(full[start : rows + 1]))
    return folds


def record_dims(shape: Sequence[int], starts: Sequence[int]) -> list[int]:
    """The batch axes that begin at `starts`, then the rows and the columns."""
    last = len(shape) - 1
    dims = padded(joined(shape, starts), BATCH_AXES, 1)
    dims.append(product(shape[starts[len(starts) - 1] : last]))
    dims.append(shape[last])
    return dims
