"""What a generated tiler works out before it calls a planner. All in the planner subset.

The export calls the same functions in Python, to learn which facts follow from which traits.
"""

from collections.abc import Sequence

import attrs

from tilecore.values import limits
from tilecore.values.arith import broadcast_shape
from tilecore.values.errors import HardwareError, InputError, LimitError
from tilecore.values.hardware import Hardware

MOST_AXES = limits.RANK
MOST_ELEMENTS = limits.ELEMENTS


class BadAttribute(InputError):
    status = "kBadAttribute"


@attrs.frozen
class Traits:
    """What decides the operator's graph, apart from dtypes and attributes."""

    ranks: list[int]  # of the inputs
    single_mask: int  # a bit for each input that has just one element
    rank: int  # of what is folded
    axes: list[int]  # the folded ones: rising, and not negative
    axes_given: int  # 0, 1, or 2 for more


def traits_of(
    inputs: Sequence[Sequence[int]], folded_inputs: Sequence[int], axes: Sequence[int], onward: bool
) -> Traits:
    """No `axes` means all of them. With `onward`, an axis means those after it too."""
    ranks = [len(shape) for shape in inputs]
    single_mask = 0
    for position in range(len(inputs)):
        single = True
        for size in inputs[position]:
            single = single and size == 1
        single_mask |= int(single) << position
    rank = 0
    for position in folded_inputs:
        rank = max(rank, ranks[position])
    span = max(1, rank)  # a scalar counts as shape [1]
    mask = 0
    for axis in axes:
        if not -span <= axis < span or mask >> axis % span & 1:
            raise BadAttribute("an axis is out of range, or is named twice")
        mask |= 1 << axis % span
    folded: list[int] = []
    for axis in range(rank):
        if mask == 0 or mask >> axis & 1 or (onward and len(folded) > 0):
            folded.append(axis)
    return Traits(ranks, single_mask, rank, folded, min(len(axes), 2))


def checked_shape(shape: Sequence[int]) -> Sequence[int]:
    check_shape(shape)
    return shape


def check_shape(shape: Sequence[int]) -> None:
    """Strides must fit int64, even where a zero makes the tensor empty."""
    extent = 1
    for size in shape:
        if size < 0:
            raise InputError("a size is negative")
        extent *= max(1, size)
    if len(shape) > MOST_AXES or extent > MOST_ELEMENTS:
        raise LimitError("a shape has too many axes or elements")


def check_hardware(hw: Hardware) -> None:
    if hw.ub_reserved_bytes >= hw.ub_bytes:
        raise HardwareError("ub_reserved_bytes leaves nothing of ub_bytes")
    if hw.block_bytes & (hw.block_bytes - 1) or hw.cache_line_bytes < hw.block_bytes:
        raise HardwareError("block_bytes must be a power of two, and at most cache_line_bytes")


def common_shape(shapes: Sequence[Sequence[int]]) -> Sequence[int]:
    return checked_shape(broadcast_shape(shapes))


def on_last_axes(shape: Sequence[int], widths: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """Widths for each axis, given those of the last ones."""
    return [(0, 0)] * (len(shape) - len(widths)) + list(widths)


# What facts are often equal to.


def input_ranks(traits: Traits) -> list[int]:
    return traits.ranks


def single_inputs(traits: Traits) -> list[int]:
    return [at for at in range(len(traits.ranks)) if traits.single_mask >> at & 1]


def folded_axes(traits: Traits) -> list[int]:
    return traits.axes


def folded_from_end(traits: Traits) -> list[int]:
    return [axis - traits.rank for axis in traits.axes]


def kept_axes(traits: Traits) -> list[int]:
    return [axis for axis in range(traits.rank) if axis not in traits.axes]


def first_folded(traits: Traits) -> int:
    return traits.axes[0] if traits.axes else 0


def folded_flags(traits: Traits) -> list[bool]:
    flags = [False] * traits.rank
    for axis in traits.axes:
        flags[axis] = True
    return flags


def folded_among_all(traits: Traits) -> list[bool]:
    """The flags at the rank of the longest input."""
    return [False] * (widest_rank(traits) - traits.rank) + folded_flags(traits)


def ones_by_axis(traits: Traits, times: int) -> list[int]:
    return [1] * (traits.rank * times)


def rank_of(traits: Traits, position: int) -> int:
    return traits.ranks[position]


def folded_rank(traits: Traits) -> int:
    return traits.rank


def widest_rank(traits: Traits) -> int:
    return max(traits.ranks)


# What facts often depend on.


def single_mask(traits: Traits) -> int:
    return traits.single_mask


def axes_given(traits: Traits) -> int:
    return traits.axes_given


def folds_first_axes(traits: Traits) -> bool:
    return len(traits.axes) == 0 or traits.axes[-1] == len(traits.axes) - 1


def folds_last_axes(traits: Traits) -> bool:
    return len(traits.axes) == 0 or traits.axes[0] == traits.rank - len(traits.axes)


def folds_neighbours(traits: Traits) -> bool:
    return len(traits.axes) == 0 or traits.axes[-1] - traits.axes[0] < len(traits.axes)


def rank_up_to(traits: Traits, position: int, most: int) -> int:
    return min(traits.ranks[position], most)


def is_widest(traits: Traits, position: int) -> bool:
    return traits.ranks[position] == widest_rank(traits)


def folded_count(traits: Traits) -> int:
    return len(traits.axes)


def folded_mask(traits: Traits) -> int:
    """Bit 0 is the last axis."""
    return sum([1 << (traits.rank - 1 - axis) for axis in traits.axes])
