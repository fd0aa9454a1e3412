"""The sizes of a product, and where its tensors lie, with the batch on as few axes as it needs."""

from collections.abc import Sequence

import attrs

from tilecore.plugin import (
    Decline,
    Shapes,
    axis_runs,
    broadcast_shape,
    broadcast_strides,
    dense_strides,
    joined,
    joined_strides,
    padded,
    product,
)
from tilecore.strategies.cube import SCALE_BLOCK
from tilecore.strategies.matmul.facts import COLUMN, GROUP, INNER, ROW, MatmulFacts, Product
from tilecore.strategies.matmul.record import BATCH_AXES, FusedMatmulTilingData, MatmulTilingData

M, N, G, K = BATCH_AXES + ROW, BATCH_AXES + COLUMN, BATCH_AXES + GROUP, BATCH_AXES + INNER


@attrs.frozen
class Sizes:
    """What the choice of blocks depends on."""

    m: int
    n: int
    k: int
    batch: int
    a_batch: int  # distinct matrices of A
    b_batch: int
    a_transposed: bool  # M is contiguous
    b_transposed: bool  # K is contiguous
    a_cost: int  # of computing its blocks on the way, as in `Operand`
    b_cost: int
    splittable: bool  # the vector cores have room to add slices of K


@attrs.frozen
class Placement:
    """One product on the axes of the batch, M, N, G and K. Its inputs come before its outputs."""

    dims: list[int]
    offsets: list[int]
    strides: list[list[int]]


def dense_dims(shapes: Shapes, facts: MatmulFacts) -> list[list[int]]:
    """The sizes along the batch, M and N of the output, A, B and the epilogue's tensors."""
    work = facts.products[0]
    batch = _batch_rank(shapes, work)
    rows = [_spread(shapes.outputs[0], work.result_axes, batch, 1)]
    for at in range(work.extras_stop):
        rows.append(_spread(shapes.inputs[work.inputs[at]], _axes_of(work, at), batch, 1))
    starts = axis_runs(rows[0][:batch], rows, [])
    axes = len(starts) - 1
    first = starts[axes - 1]
    folds = not facts.a_transposed and product(rows[2][first:batch]) == 1
    for row in rows:  # the last batch axes can count as more rows, if B is shared by them all
        size = product(row[first : batch + 1])
        folds = folds and (size == 1 or size == product(rows[0][first : batch + 1]))
    axes = _checked(axes - int(folds))
    return [_on_record(row, starts[: axes + 1], batch)[:G] for row in rows]


def inner_size(shapes: Shapes, facts: MatmulFacts) -> int:
    """K, for whole inputs."""
    a = shapes.inputs[facts.products[0].inputs[0]]
    return a[len(a) - 2] if facts.a_transposed else a[len(a) - 1]


def placement(shapes: Shapes, work: Product) -> Placement:
    batch = _batch_rank(shapes, work)
    inputs, outputs = shapes.input_accesses, shapes.output_accesses
    accesses = [inputs[at] for at in work.inputs]
    accesses.extend([outputs[at] for at in work.outputs])
    sizes: list[list[int]] = []
    strides: list[list[int]] = []
    for at in range(len(accesses)):
        own = _spread(accesses[at].shape, _axes_of(work, at), batch, 1)
        steps = _spread(accesses[at].strides, _axes_of(work, at), batch, 0)
        sizes.append(own)
        strides.append([steps[axis] * int(own[axis] != 1) for axis in range(len(own))])
    full = broadcast_shape(sizes)
    # The rows join the batch as any other axis does. They are the last run, unless they are one.
    starts = axis_runs(full[: batch + 1], [], strides)
    if full[batch] == 1 and _walks(strides[work.b_start : work.extras_start], starts, batch):
        starts[len(starts) - 1] = batch
        starts.append(batch + 1)
    axes = _checked(len(starts) - 2)
    merged: list[list[int]] = []
    for steps in strides:
        runs = joined_strides(full, steps, starts)
        merged.append([*padded(runs[:axes], BATCH_AXES, 0), runs[axes], *steps[batch + 1 :]])
    dims = _on_record(full, starts[: axes + 1], batch)
    if work.joined:
        _check_blocks(dims, merged, work)
        dims = [*dims[:G], 1, dims[G] * dims[K]]
    return Placement(dims, [each.offset for each in accesses], merged)


def _check_blocks(dims: list[int], strides: list[list[int]], work: Product) -> None:
    """Each operand's groups must follow one another, and be the blocks of its scales."""
    for row in range(work.extras_start):
        steps = strides[row]
        if row != 0 and row != work.b_start:
            if dims[K] != SCALE_BLOCK or steps[K] != 0:
                raise Decline(f"the cube takes one scale for each {SCALE_BLOCK} elements along K")
        elif dims[G] > 1 and steps[G] != dims[K] * steps[K]:
            raise Decline("the cube's low-bit modes take an inner axis with one stride")


def dense_placement(r: MatmulTilingData, facts: MatmulFacts) -> Placement:
    """What the record of whole inputs stands for."""
    work, (a, b), k = facts.products[0], r.inputDims[:2], r.Ka
    m, n, dims = a[M], b[N], [*r.batchDims, r.M, r.N]
    down, a_inner = (int(m > 1), m) if facts.a_transposed else (k * int(m > 1), 1)
    across, b_inner = (k * int(n > 1), 1) if facts.b_transposed else (int(n > 1), n)
    strides = [
        [*[step * m * k for step in broadcast_strides(a[:M])], down, 0, 0, a_inner],
        [*[step * n * k for step in broadcast_strides(b[:M])], 0, across, 0, b_inner],
        *[[*broadcast_strides(shape), 0, 0] for shape in r.inputDims[2:]],
        *[[0] * N + [1, 0, 0] for _ in work.inputs[work.extras_stop :]],  # scalars, and the bias
        *[[*dense_strides(dims), 0, 0] for _ in work.outputs],
    ]
    return Placement([*dims, 1, k], [0] * len(strides), strides)


def placements_in(r: FusedMatmulTilingData, facts: MatmulFacts) -> list[Placement]:
    places, stop = [], 0
    for work, dims in zip(facts.products, r.dims):
        start, stop = stop, stop + len(work.inputs) + len(work.outputs)
        strides = [list(steps) for steps in r.strides[start:stop]]
        places.append(Placement(list(dims), list(r.offsets[start:stop]), strides))
    return places


def operand_dims(place: Placement, start: int, stop: int, lines: int) -> list[int]:
    """The product's sizes, with 1 where the operand of these inputs has no elements of its own."""
    dims = list(place.dims)
    for axis in range(G):
        moves = sum([abs(steps[axis]) for steps in place.strides[start:stop]]) > 0
        if axis != lines:
            dims[axis] = dims[axis] if moves else 1
    return dims


def distinct_dims(place: Placement, work: Product) -> list[int]:
    """The product's sizes, with 1 along the axes over which only the epilogue spreads it."""
    dims = list(place.dims)
    for axis in range(G):
        moves = sum([abs(steps[axis]) for steps in place.strides[: work.extras_start]]) > 0
        if not moves and (axis != N or work.bias is None):
            dims[axis] = min(1, dims[axis])
    return dims


def _walks(strides: Sequence[Sequence[int]], starts: Sequence[int], batch: int) -> bool:
    """Whether any of these tensors moves along the last run of axes."""
    moves = False
    for steps in strides:
        for axis in range(starts[len(starts) - 2], batch):
            moves = moves or steps[axis] != 0
    return moves


def _batch_rank(shapes: Shapes, work: Product) -> int:
    shape = shapes.outputs[work.outputs[0]]
    for at in work.outputs:
        if list(shapes.outputs[at]) != list(shape):
            raise Decline("the outputs must have one shape")
    return len(shape) - len(work.result_axes)


def _checked(axes: int) -> int:
    if axes > BATCH_AXES:
        raise Decline(f"{axes} batch axes remain, and its TilingData holds {BATCH_AXES}")
    return axes


def _axes_of(work: Product, at: int) -> Sequence[int]:
    """`at` counts the inputs, and then the outputs."""
    if at >= work.extras_start:
        return work.result_axes
    return work.a_axes if at < work.b_start else work.b_axes


def _spread(values: Sequence[int], axes: Sequence[int], batch: int, fill: int) -> list[int]:
    """A tensor's sizes or strides on `batch` axes, M, N, G and K, with `fill` where it has none."""
    row = [fill] * (batch + 4)
    count, own = len(values), len(axes)
    for back in range(1, count + 1):
        axis = batch + axes[own - back] if back <= own else batch + own - back
        row[axis] = values[count - back]
    return row


def _on_record(row: Sequence[int], starts: Sequence[int], batch: int) -> list[int]:
    """The batch axes that begin at `starts`, the others joined with the rows, then the rest."""
    rows = product(row[starts[len(starts) - 1] : batch + 1])
    return [*padded(joined(row, starts), BATCH_AXES, 1), rows, *row[batch + 1 :]]
