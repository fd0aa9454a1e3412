"""A chain of views, read as loops over the value that it starts from."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tilecore.graph.graph import Node
from tilecore.graph.shifts import CROP
from tilecore.graph.sizes import step_along, with_terms
from tilecore.graph.structural import EXPAND, RESHAPE, STRIDED, TRANSPOSE
from tilecore.values.shapes import Shape


class Loop(NamedTuple):
    """`passes` steps of `step` along one axis of the base."""

    passes: int
    axis: int
    step: int


Axes = tuple[tuple[Loop, ...], ...]


class Looped(NamedTuple):
    """Each axis of the view has its loops, from the outermost. One of size 1 has none."""

    base: Node
    start: Shape
    axes: Axes


def looped(node: Node, shape: Callable[[Node], Shape], value: Callable[[Any], int]) -> Looped:
    """A view that loops cannot follow is the base of those after it."""
    views = []
    while node.op in (TRANSPOSE, EXPAND, RESHAPE, CROP, STRIDED):
        views.append(node)
        node = node.operands[0]
    found = _whole(node, shape(node))
    for view in reversed(views):
        own = shape(view)
        through = all(own) and _through(found, view, own, with_terms(view.params, value))
        found = through or _whole(view, own)
    return found


def _whole(node: Node, shape: Shape) -> Looped:
    axes = tuple((Loop(size, axis, 1),) * (size != 1) for axis, size in enumerate(shape))
    return Looped(node, (0,) * len(shape), axes)


def _through(source: Looped, view: Node, shape: Shape, params: dict[str, Any]) -> Looped | None:
    if view.op is TRANSPOSE:
        return source._replace(axes=tuple(source.axes[axis] for axis in params["axes"]))
    if view.op in (EXPAND, RESHAPE):
        axes = _regrouped([loop for own in source.axes for loop in own], shape)
        return None if axes is None else source._replace(axes=axes)
    if any(len(own) > 1 for own in source.axes):
        return None
    corner = params["start"] if view.op is STRIDED else [pair[0] for pair in params["widths"]]
    steps = params.get("steps") or [step_along(view.rank, axis) for axis in range(view.rank)]
    start = list(source.start)
    for at, own in zip(corner, source.axes):
        for loop in own:
            start[loop.axis] += at * loop.step
    moves = [
        tuple(
            Loop(size, x.axis, by * x.step) for by, own in zip(step, source.axes) if by for x in own
        )
        if size != 1
        else ()
        for size, step in zip(shape, steps)
    ]
    is_plain = all(len(own) == (size != 1) for own, size in zip(moves, shape))
    return Looped(source.base, tuple(start), tuple(moves)) if is_plain else None


def _regrouped(loops: list[Loop], shape: Sequence[int]) -> Axes | None:
    axes = []
    for size in shape:
        own = []
        while size > 1:
            passes, axis, step = loop = loops.pop(0)
            if size % passes and passes % size:
                return None
            if passes > size:
                loop = Loop(size, axis, step * passes // size)
                loops.insert(0, Loop(passes // size, axis, step))
            own.append(loop)
            size //= loop.passes
        axes.append(tuple(own))
    return tuple(axes)
