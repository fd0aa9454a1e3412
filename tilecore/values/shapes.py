"""Shapes as users give them, and the rules that every graph applies to them."""

import math
import operator
from collections.abc import Iterable
from typing import Any

import attrs

from tilecore.values import limits
from tilecore.values.arith import dense_strides
from tilecore.values.errors import InputError, LimitError, brief
from tilecore.values.watched import WatchedList, WatchedNumber, at_launch, came_from

Shape = tuple[int, ...]
_NO_SHAPES = (str, bytes, dict, set)  # though they are iterable


@attrs.frozen
class Access:
    """A view of a tensor in GM. Its element `i` lies at `offset + sum(i * strides)`.

    Both count elements. A stride may be negative, and on an input 0. Along an axis of size 1 it
    means nothing.
    """

    tensor: str
    offset: int
    shape: Shape
    strides: tuple[int, ...]


@attrs.frozen
class Shapes:
    """What a planner learns at launch: the shapes of the graph's inputs and outputs."""

    inputs: tuple[Shape, ...]
    outputs: tuple[Shape, ...]
    # Both have the inputs and then the outputs. `_accesses` is empty where all are dense.
    _tensors: tuple[str, ...] = attrs.field(default=(), eq=False, repr=False)
    _accesses: tuple[Access, ...] = attrs.field(default=(), repr=False)

    @property
    def input_accesses(self) -> tuple[Access, ...]:
        """Where each of `inputs` lies."""
        return self._all_accesses()[: len(self.inputs)]

    @property
    def output_accesses(self) -> tuple[Access, ...]:
        """Where each of `outputs` lies."""
        return self._all_accesses()[len(self.inputs) :]

    def _all_accesses(self) -> tuple[Access, ...]:
        shapes = self.inputs + self.outputs
        return self._accesses or tuple(
            Access(tensor, 0, shape, tuple(dense_strides(shape)))
            for tensor, shape in zip(self._tensors or [""] * len(shapes), shapes)
        )


def as_shape(given: Any) -> Shape:
    """A checked shape from any sequence of integers."""
    is_plain = type(given) is tuple or type(given) is list
    if not is_plain and (isinstance(given, _NO_SHAPES) or not hasattr(given, "__iter__")):
        raise InputError(f"a shape is a list of sizes, such as [8, 1024], not {brief(given)}")
    shape = tuple(given)
    if len(shape) > limits.RANK:
        raise LimitError(f"a shape has rank {len(shape)}; the limit is {limits.RANK}")
    extent = 1
    for size in shape:
        if type(size) is not int:
            if isinstance(size, list | tuple) or getattr(size, "shape", None):
                raise InputError(
                    f"{brief(given)} is a list of tensors, not one shape; an operator takes a "
                    "fixed number of tensors, so give each its own parameter"
                )
            return as_shape([whole_number(size, f"a size in {brief(given)}") for size in shape])
        if size < 0:
            raise InputError(f"shape {list(shape)} has the negative size {size}")
        extent *= size or 1
    if extent > limits.ELEMENTS:
        check_extent(shape)
    return shape


def check_extent(shape: Shape) -> None:
    """Refuse a shape whose strides would overflow, even if a zero makes it empty."""
    extent = math.prod(shape) or math.prod(filter(None, shape))
    if extent > limits.ELEMENTS:
        raise LimitError(
            f"shape {brief(list(shape))} spans at least 2^{extent.bit_length() - 1} elements; "
            f"the limit is 2^{limits.ELEMENTS.bit_length() - 1}"
        )


def box_span(box: Iterable[tuple[int, int]]) -> int:
    """The elements from a box's first to its last. It has a size and a stride for each axis."""
    return sum((size - 1) * stride for size, stride in box) + 1


def whole_number(value: Any, what: str) -> int:
    """`value` as an int, or an error that calls it `what`."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise InputError(f"{what} must be a whole number, not {brief(value)}")
    return operator.index(value)


def broadcast(*shapes: Shape) -> Shape:
    """The shape that these broadcast to, as in numpy."""
    result = shapes[0]
    for shape in shapes:
        if shape == result[len(result) - len(shape) :]:
            continue
        longer, shorter = (result, shape) if len(result) >= len(shape) else (shape, result)
        sizes = list(longer)
        for axis, size in enumerate(shorter, -len(shorter)):
            if sizes[axis] == 1:
                sizes[axis] = size
            elif size != 1 and size != sizes[axis]:
                raise InputError(
                    f"shapes {list(result)} and {list(shape)} do not broadcast: "
                    f"axis {axis} is {result[axis]} in one and {shape[axis]} in the other"
                )
        result = tuple(sizes)
    return result


def with_units(shape: Shape, axes: Iterable[int]) -> Shape:
    """`shape` with a size of 1 at each of these rising places."""
    sizes = list(shape)
    for axis in axes:
        sizes.insert(axis, 1)
    return tuple(sizes)


def normal_axes(axes: int | Iterable[int] | None, rank: int) -> tuple[int, ...]:
    """Sorted, non-negative axes; None is all of them. A scalar counts as shape [1]."""
    if axes is None:
        return _every_axis(rank)
    if not isinstance(axes, Iterable) or isinstance(axes, str):
        axes = [axes]
    if type(axes) is not WatchedList:
        axes = [x if type(x) in (int, WatchedNumber) else whole_number(x, "an axis") for x in axes]
    elif any(came_from(axes, each, rank) for each in (_rising_axes, _every_axis)):
        return axes  # type: ignore[return-value]
    return _rising_axes(axes, rank)


class AxisError(InputError):
    status = "kBadAttribute"  # what an exported tiler returns


@at_launch
def _every_axis(rank: int) -> tuple[int, ...]:
    return tuple(range(rank))


@at_launch
def _rising_axes(axes: Iterable[int], rank: int) -> tuple[int, ...]:
    span, named = max(rank, 1), 0
    for axis in axes:
        if not -span <= axis < span:
            raise AxisError(
                f"axis {axis} is out of range for rank {rank}: use {-span} to {span - 1}"
            )
        place = axis + span if axis < 0 else axis
        if named >> place & 1:
            raise AxisError(f"axes {list(axes)} name axis {place} twice")
        named |= 1 << place
    found: list[int] = []
    for axis in range(rank):
        if named >> axis & 1:
            found.append(axis)
    return tuple(found)
