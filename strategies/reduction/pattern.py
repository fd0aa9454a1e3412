"""From the shapes at launch to the canonical pattern: kept (A) and reduced (R) axes in turn."""

from collections.abc import Sequence

import attrs

from tilecore.plugin import (
    Access,
    Decline,
    Shapes,
    axis_runs,
    broadcast_shape,
    broadcast_strides,
    joined,
    joined_strides,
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
    # A dense call has none of these.
    out_strides: list[list[int]]
    in_offsets: list[int]
    out_offsets: list[int]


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
                    f"its reductions take {operand[axis]} and {full[axis]} values along axis {axis}"
                )
    results = product(kept_shape(full, facts))
    for shape in shapes.outputs:
        if product(shape) != results:
            raise Decline(
                f"an output has {product(shape)} elements, and the reduction gives {results}"
            )
    return full


def shape_of_fold(shapes: Shapes, facts: ReductionFacts, fold: int) -> list[int]:
    rank, count = len(facts.folded), len(shapes.inputs)
    shape = list(facts.least_shapes[fold * rank : (fold + 1) * rank])
    for position in range(count):
        if facts.feeds[fold * count + position]:
            shape = broadcast_shape([shape, list(shapes.inputs[position])])
    return shape


def pattern_of(full: Sequence[int], shapes: Shapes, facts: ReductionFacts) -> Pattern:
    if facts.plain:
        starts = alternating_runs(full, facts.folded, [], [], facts)
        return Pattern(joined(full, starts), [], [], [], [], [])
    before = [with_rank(shapes.inputs[position], len(full)) for position in facts.pre_inputs]
    after = [placed(shapes.inputs[position], full, facts) for position in facts.post_inputs]
    if facts.has_views:
        return pattern_of_views(full, before, after, shapes, facts)
    starts = alternating_runs(full, facts.folded, before + after, [], facts)
    return Pattern(
        joined(full, starts),
        [broadcast_strides(padded(joined(each, starts), facts.axis_slots, 1)) for each in before],
        [broadcast_strides(padded(joined(each, starts), facts.axis_slots, 1)) for each in after],
        [],
        [],
        [],
    )


def pattern_of_views(
    full: Sequence[int],
    before: Sequence[Sequence[int]],
    after: Sequence[Sequence[int]],
    shapes: Shapes,
    facts: ReductionFacts,
) -> Pattern:
    """The axes go in the order of the largest input, so a transposition costs it nothing."""
    inputs, kept = shapes.input_accesses, kept_shape(full, facts)
    strides = [strides_on(own, inputs[at]) for own, at in zip(before, facts.pre_inputs)]
    strides += [strides_on(own, inputs[at]) for own, at in zip(after, facts.post_inputs)]
    strides += [strides_on(kept, each) for each in shapes.output_accesses]
    order = list(range(len(full)))
    if len(before) > 0 and not (facts.searches and facts.folded.count(True) > 1):
        sizes = [product(own) for own in before]
        order = outermost_first(strides[sizes.index(max(sizes))])
    shape, folded = [full[axis] for axis in order], [facts.folded[axis] for axis in order]
    ordered = [[own[axis] for axis in order] for own in strides]
    starts = alternating_runs(shape, folded, [], ordered, facts)
    merged = [padded(joined_strides(shape, own, starts), facts.axis_slots, 0) for own in ordered]
    return Pattern(
        joined(shape, starts),
        merged[: len(before)],
        merged[len(before) : len(before) + len(after)],
        merged[len(before) + len(after) :],
        [each.offset for each in inputs],
        [each.offset for each in shapes.output_accesses],
    )


def kept_shape(full: Sequence[int], facts: ReductionFacts) -> list[int]:
    return [1 if is_folded else size for size, is_folded in zip(full, facts.folded)]


def strides_on(sizes: Sequence[int], access: Access) -> list[int]:
    """An access's strides along `sizes`, which is its shape with other axes of 1."""
    strides = [0] * len(sizes)
    source = 0
    for axis, size in enumerate(sizes):
        if size == 1:
            continue
        while access.shape[source] == 1:
            source += 1
        if access.shape[source] != size:
            raise Decline(f"a tensor has {access.shape[source]} elements along an axis of {size}")
        strides[axis] = access.strides[source]
        source += 1
    return strides


def outermost_first(strides: Sequence[int]) -> list[int]:
    """The axes by falling stride. Those along which the tensor does not move stay in place."""
    order = list(range(len(strides)))
    for one in range(len(strides)):
        for other in range(one + 1, len(strides)):
            if 0 < abs(strides[order[one]]) < abs(strides[order[other]]):
                order[one], order[other] = order[other], order[one]
    return order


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


def alternating_runs(
    full: Sequence[int],
    folded: Sequence[bool],
    shapes: Sequence[Sequence[int]],
    strides: Sequence[Sequence[int]],
    facts: ReductionFacts,
) -> list[int]:
    """Where each axis of the pattern starts among the given ones, and where the last ends.

    An empty run is an axis of size 1. One goes before a leading R, and between neighbours
    with the same label that cannot join.
    """
    kept = [1 if is_folded else size for size, is_folded in zip(full, folded)]
    runs = axis_runs(full, [kept, *shapes], strides)
    starts = [0]
    for run, size in enumerate(joined(kept, runs)):
        if (size == 1) != (len(starts) % 2 == 0):
            starts.append(runs[run])
        starts.append(runs[run + 1])
    if len(starts) - 1 > facts.axis_slots:
        raise Decline(f"{len(starts) - 1} axes remain, and its TilingData holds {facts.axis_slots}")
    return [0, 0, 0, len(full)] if len(starts) == 2 else starts  # even if nothing is folded
