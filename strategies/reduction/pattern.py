"""From the shapes at launch to the canonical pattern: kept (A) and folded (R) axes in turn."""

from collections.abc import Sequence

import attrs

from tilecore.plugin import (
    Decline,
    Shapes,
    broadcast_shape,
    broadcast_strides,
    joined,
    padded,
    product,
    with_rank,
)
from tilecore.strategies.reduction.facts import ReductionFacts

KEPT = 0  # the first position of each label, whose other axes follow in steps of 2
FOLDED = 1


@attrs.frozen
class Pattern:
    shape: list[int]
    pre_strides: list[list[int]]  # at the record's full length
    post_strides: list[list[int]]


def operand_shape(shapes: Shapes, facts: ReductionFacts) -> list[int]:
    """The shape that is folded. Declines unless every output has one element for each result."""
    if facts.plain:
        return list(shapes.inputs[0])
    for position in facts.single:
        if product(shapes.inputs[position]) != 1:
            raise Decline(f"input {position} is held in a register, so it must have one element")
    operands = [shape_of_fold(shapes, facts, fold) for fold in range(facts.fold_count)]
    full = broadcast_shape(operands)
    for operand in operands:
        for axis in range(len(full)):
            if facts.folded[axis] and operand[axis] != full[axis]:
                raise Decline(
                    f"its folds take {operand[axis]} and {full[axis]} values along axis {axis}"
                )
    results = results_of(full, facts)
    for shape in shapes.outputs:
        if product(shape) != results:
            raise Decline(f"an output has {product(shape)} elements, and the fold gives {results}")
    return full


def shape_of_fold(shapes: Shapes, facts: ReductionFacts, fold: int) -> list[int]:
    rank, count = len(facts.folded), len(shapes.inputs)
    shape = list(facts.least_shapes[fold * rank : (fold + 1) * rank])
    for position in range(count):
        if facts.feeds[fold * count + position]:
            shape = broadcast_shape([shape, list(shapes.inputs[position])])
    return shape


def results_of(full: Sequence[int], facts: ReductionFacts) -> int:
    """The product of the kept sizes."""
    results = 1
    for axis in range(len(full)):
        if not facts.folded[axis]:
            results *= full[axis]
    return results


def pattern_of(full: Sequence[int], shapes: Shapes, facts: ReductionFacts) -> Pattern:
    before = [with_rank(shapes.inputs[position], len(full)) for position in facts.pre_inputs]
    after = [placed(shapes.inputs[position], full, facts) for position in facts.post_inputs]
    starts = axis_runs(full, before + after, facts)
    if len(starts) - 1 > facts.axis_slots:
        raise Decline(f"{len(starts) - 1} axes remain, and its record holds {facts.axis_slots}")
    return Pattern(
        joined(full, starts),
        [broadcast_strides(padded(joined(each, starts), facts.axis_slots, 1)) for each in before],
        [broadcast_strides(padded(joined(each, starts), facts.axis_slots, 1)) for each in after],
    )


def placed(shape: Sequence[int], full: Sequence[int], facts: ReductionFacts) -> list[int]:
    """The shape of an input that meets the results, on the axes of the operand."""
    sizes = [1] * len(full)
    source = len(shape) - 1
    for axis in range(len(full) - 1, -1, -1):
        if source >= 0 and (facts.keepdims or not facts.folded[axis]):
            if not facts.folded[axis] and shape[source] == full[axis]:
                sizes[axis] = full[axis]
            source -= 1
    if product(sizes) != product(shape):
        raise Decline(f"an input of {product(shape)} elements does not broadcast to the results")
    return sizes


def axis_runs(
    full: Sequence[int], tensors: Sequence[Sequence[int]], facts: ReductionFacts
) -> list[int]:
    """Where each axis of the pattern starts among the given ones, and where the last ends.

    An empty run is an axis of size 1. One goes before a leading R, and between neighbours
    with the same label that cannot join, because a tensor broadcasts along just one of them.
    """
    starts = [0]
    previous = -1
    for axis in range(len(full)):
        if full[axis] == 1:
            continue
        if facts.folded[axis] != (len(starts) % 2 == 0):
            starts.append(axis)
        elif previous >= 0 and not broadcast_alike(tensors, previous, axis):
            starts.append(axis)
            starts.append(axis)
        previous = axis
    if len(starts) == 1:  # nothing is folded
        starts = [0, 0] if previous < 0 else [0, 0, 0]
    starts.append(len(full))
    return starts


def broadcast_alike(tensors: Sequence[Sequence[int]], one: int, other: int) -> bool:
    alike = True
    for shape in tensors:
        alike = alike and (shape[one] == 1) == (shape[other] == 1)
    return alike
