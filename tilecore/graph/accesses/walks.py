"""A walk: nested loops, and the element of a value that each of their passes visits."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any

import attrs

from tilecore.graph.graph import Node
from tilecore.graph.sizes import Terms, step_along
from tilecore.values import expr
from tilecore.values.expr import Term
from tilecore.values.guards import Guards


@attrs.frozen
class Loop:
    """One axis of the plain graph: an output's, or one inside of a node, such as a fold's."""

    extent: Term
    place: int | None = None  # among the output's loops
    may_split: bool = True
    over: Node | None = attrs.field(default=None, eq=False)  # the operand that an inner one walks


@attrs.frozen
class Walk:
    """Pass `i` visits element `start + i[0] * steps[0] + i[1] * ...` of `frame`.

    `frame` is any shape with the value's elements in row-major order, so a reshape changes nothing.
    A loop whose step is all zeros is idle: the value broadcasts along it.
    """

    loops: tuple[Loop, ...]
    frame: Terms
    start: Terms
    steps: tuple[Terms, ...]
    view: Node | None = attrs.field(default=None, eq=False)  # the last that it came through

    @property
    def extents(self) -> Terms:
        return tuple(loop.extent for loop in self.loops)

    @property
    def live(self) -> list[bool]:
        return [any(each != 0 for each in step) for step in self.steps]

    def through(
        self, frame: Terms, start: Sequence[Term], rows: Sequence[Sequence[Term]]
    ) -> "Walk":
        """The walk of an operand, if a step along axis `a` here is the step `rows[a]` there."""

        def mapped(index: Terms) -> Terms:
            return tuple(dot(index, [row[axis] for row in rows]) for axis in range(len(frame)))

        moved = tuple(a + b for a, b in zip(start, mapped(self.start)))
        return Walk(self.loops, frame, moved, tuple(map(mapped, self.steps)), self.view)

    def picked(self, frame: Terms, axes: Sequence[int | None]) -> "Walk":
        """The walk of an operand whose axes are these of ours. At None it stays at 0."""

        def mapped(index: Terms) -> Terms:
            return tuple(0 if axis is None else index[axis] for axis in axes)

        steps = tuple(map(mapped, self.steps))
        return Walk(self.loops, frame, mapped(self.start), steps, self.view)

    def flat(self) -> "Walk":
        rows = [[stride] for stride in strides_of(self.frame)]
        return self.through((expr.multiply(*self.frame),), [0], rows)

    def with_loops(self, start: int, stop: int, new: Iterable[tuple[Loop, Terms]]) -> "Walk":
        """With `new` loops, each with its step, in place of those from `start` to `stop`."""
        pairs = list(zip(self.loops, self.steps))
        pairs[start:stop] = new
        loops, steps = tuple(each[0] for each in pairs), tuple(each[1] for each in pairs)
        return Walk(loops, self.frame, self.start, steps, self.view)


class Obstacle(Exception):
    """A walk cannot go on with these loops. A subclass says which others would do."""

    def __init__(self, walk: Walk) -> None:
        self.walk = walk


class Split(Obstacle):
    """`loop` must become two, with `inner` passes in the inner one."""

    def __init__(self, walk: Walk, loop: Loop, inner: Term) -> None:
        super().__init__(walk)
        self.loop, self.inner = loop, inner


class Cut(Obstacle):
    """The passes of `loop` before `at` must become a piece of their own."""

    def __init__(self, walk: Walk, loop: Loop, at: Term) -> None:
        super().__init__(walk)
        self.loop, self.at = loop, at


class Rearrange(Obstacle):
    """The loops must end with one for each of `groups`, which hold their positions.

    With `partly`, it is enough that the last loop of each group gets there.
    """

    def __init__(self, walk: Walk, groups: Sequence[Sequence[int]], partly: bool) -> None:
        super().__init__(walk)
        self.groups, self.partly = groups, partly


def dot(a: Iterable[Term], b: Iterable[Term]) -> Term:
    return expr.add(*(x * y for x, y in zip(a, b) if x != 0 and y != 0))


def strides_of(shape: Sequence[Term]) -> Terms:
    return tuple(expr.multiply(*shape[axis + 1 :]) for axis in range(len(shape)))


def whole(shape: Terms, **of_loops: Any) -> Walk:
    """The walk that visits every element in order."""
    loops = tuple(Loop(size, **of_loops) for size in shape)
    steps = (step_along(len(shape), None if size == 1 else axis) for axis, size in enumerate(shape))
    return Walk(loops, shape, step_along(len(shape), None), tuple(steps))


def reach(guards: Guards, extents: Terms, start: Term, steps: Sequence[Term]) -> tuple[Term, Term]:
    """The least and the greatest position that loops visit along one axis."""
    low = high = start
    for extent, step in zip(extents, steps):
        if guards.value(step) < 0:  # a step is a constant times sizes, so its sign never changes
            low += (extent - 1) * step
        else:
            high += (extent - 1) * step
    return low, high


def reframed(guards: Guards, walk: Walk, frame: Terms) -> Walk:
    """The same elements, as positions in another shape. Where that is not affine, it raises."""
    if walk.frame == frame:
        return walk
    old = [axis for axis, size in enumerate(walk.frame) if size != 1]
    new = [axis for axis, size in enumerate(frame) if size != 1]
    same: dict[int, int] = {}
    for end in (0, -1):
        while old and new and walk.frame[old[end]] == frame[new[end]]:
            same[new.pop(end)] = old.pop(end)
    rest = walk.picked(tuple(walk.frame[axis] for axis in old), old).flat()
    start, steps = rest.start[0], [step for (step,) in rest.steps]
    columns = {axis: [walk.start[a], *(step[a] for step in walk.steps)] for axis, a in same.items()}
    for axis in reversed(new[1:]):
        columns[axis], (start, *steps) = _peeled(guards, walk, start, steps, frame[axis])
    columns |= {axis: [start, *steps] for axis in new[:1]}
    zeros: list[Term] = [0] * (len(steps) + 1)
    first, *rows = (
        tuple(columns.get(axis, zeros)[row] for axis in range(len(frame)))
        for row in range(len(zeros))
    )
    return Walk(walk.loops, frame, first, tuple(rows), walk.view)


def _peeled(
    guards: Guards, walk: Walk, start: Term, steps: Sequence[Term], size: Term
) -> tuple[list[Term], list[Term]]:
    """A flat start and steps, as those within a row of `size`, and those from row to row."""
    within: list[Term] = []
    across: list[Term] = []
    for loop, step in zip(walk.loops, steps):
        is_inner = _stays_in_row(guards, walk, loop, _magnitude(guards, step), size)
        within.append(step if is_inner else 0)
        across.append(0 if is_inner else guards.simplest(step // size))
    low, high = reach(guards, walk.extents, start, within)
    row = guards.simplest(low // size)
    if not guards.less(high - row * size, size):
        raise Obstacle(walk)
    return [start - row * size, *within], [row, *across]


def _stays_in_row(guards: Guards, walk: Walk, loop: Loop, step: Term, size: Term) -> bool:
    """False if it steps by whole rows. Form decides before the example, which costs a guard."""
    if step % size == 0:
        return False
    count, passes = loop.extent, size // step
    if size % step == 0 and passes % count == 0:
        return True
    if size % step == 0 and count % passes == 0:
        raise Split(walk, loop, passes)
    if guards.less((count - 1) * step, size):
        return True
    if guards.quotient(step, size) is not None:
        return False
    if guards.quotient(size, step) is not None and guards.quotient(count, passes) is not None:
        raise Split(walk, loop, passes)
    raise Obstacle(walk)


def segment_of(guards: Guards, walk: Walk, axis: int, lengths: Sequence[Term]) -> tuple[int, Term]:
    """Which of the segments along `axis` the walk stays in, and where that begins."""
    steps = [step[axis] for step in walk.steps]
    low, high = reach(guards, walk.extents, walk.start[axis], steps)
    begins = _begins(tuple(lengths))
    position = bisect_right(begins, guards.value(low), lo=1, key=guards.value) - 1
    if begins[position] != 0:
        guards.less(low, begins[position])  # for its guard
    for end in begins[position + 1 : position + 2]:
        if guards.less(low, end) and not guards.less(high, end):
            raise _cut(guards, walk, steps, high - end)
    return position, begins[position]


@lru_cache(64)
def _begins(lengths: Terms) -> Terms:
    return tuple(accumulate(lengths[:-1], initial=0))


def _cut(guards: Guards, walk: Walk, steps: Sequence[Term], excess: Term) -> Cut:
    """Cut off the passes of the widest loop that go beyond a segment, by up to `excess`."""
    at = widest_first(guards, steps)[0]
    loop, size = walk.loops[at], _magnitude(guards, steps[at])
    inside = loop.extent - 1 - excess // size
    inside = inside if guards.less(0, inside) else 1
    return Cut(walk, loop, inside if size == steps[at] else loop.extent - inside)


def widest_first(guards: Guards, steps: Sequence[Term]) -> list[int]:
    """The positions of the steps that are not 0, from the longest to the shortest."""
    sizes = {at: _magnitude(guards, step) for at, step in enumerate(steps) if step != 0}
    order: list[int] = []
    for at, size in sizes.items():
        wider = (sizes[o] % size == 0 or not _is_less(guards, sizes[o], size) for o in order)
        order.insert(sum(wider), at)
    return order


def _is_less(guards: Guards, a: Term, b: Term) -> bool:
    return b % a == 0 or guards.less(a, b)


def _magnitude(guards: Guards, step: Term) -> Term:
    return -step if guards.value(step) < 0 else step
