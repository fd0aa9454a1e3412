"""Computing a traced value along a walk: the rule for each kind of node.

A rule is a generator. It yields an operand with the walk that it needs of it, and is sent the plain
node for that. So a long chain of nodes needs no deep recursion.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from itertools import cycle, groupby

import attrs

from tilecore.graph.accesses.fold_loops import factored, on_idle_loops, on_new_loops
from tilecore.graph.accesses.nodes import PlainNodes
from tilecore.graph.accesses.walks import (
    Loop,
    Obstacle,
    Rearrange,
    Split,
    Walk,
    reframed,
    segment_of,
    strides_of,
    whole,
    widest_first,
)
from tilecore.graph.graph import INPUT, Node
from tilecore.graph.maps import WHERE
from tilecore.graph.positions import COUNTED, POSITIONS
from tilecore.graph.primitive import Primitive
from tilecore.graph.shifts import CROP, ELEMENT, FULL_LIKE, PAD
from tilecore.graph.sizes import Sizes, Terms, step_along, with_terms
from tilecore.graph.structural import (
    BROADCAST_LIKE,
    CONCATENATE,
    EXPAND,
    MATMUL,
    RESHAPE,
    STRIDED,
    TRANSPOSE,
)
from tilecore.values import expr
from tilecore.values.expr import Term

Rule = Generator[tuple[Node, Walk], Node, Node]
Segment = tuple[Term, Term, int]  # of a padded axis: its length, and its start and step inside
_PERIODS = 16  # of a border that wraps or reflects. Each is a piece.


class Puller:
    """`factors` says how extents are split, so that all folds of one axis get the same loops."""

    def __init__(self, sizes: Sizes, plain: PlainNodes, only_reshapes: bool) -> None:
        self.sizes, self.guards, self.plain = sizes, sizes.guards, plain
        self.factors: dict[Term, Terms] = {}
        self.stuck: Node  # the node whose rule raised an Obstacle
        self._only_reshapes = only_reshapes

    def pull(self, root: Node, walk: Walk) -> Node:
        """The plain node that holds what `walk` visits of `root`."""
        done: dict[tuple[Node, Walk], Node] = {}
        calls = [((root, walk), self._rule(root, walk))]
        result, split = None, None
        while calls:
            call, rule = calls[-1]
            self.stuck = self.stuck if split else call[0]
            try:
                if split:
                    asked, split = rule.throw(split), None
                else:
                    asked = next(rule) if result is None else rule.send(result)
            except StopIteration as finished:
                result = done[call] = finished.value
                calls.pop()
            except Split as raised:  # the rule that made the loop may be able to split it
                split = raised
                calls.pop()
                if not calls:
                    raise
            else:
                if (result := done.get(asked)) is None:
                    calls.append((asked, self._rule(*asked)))
        return done[root, walk]

    def factored(self, extent: Term) -> Terms:
        return factored(self.factors, extent)

    def _rule(self, node: Node, walk: Walk) -> Rule:
        if 0 in walk.extents:
            return self.plain.empty(node.dtype, walk.extents)
        if node.op is INPUT:
            return self.plain.read(node, walk)
        if node.op is POSITIONS:
            return self.plain.read(Node(COUNTED, INPUT, node.dtype, 1), walk)
        if node.op is FULL_LIKE and not self._only_reshapes:
            return self._constant(node.params["value"], node, walk)
        if node.op in _VIEWS:
            return (yield from _VIEWS[node.op](self, node, walk))
        rule = {"map": self._map, "fold": self._fold}.get(node.kind, self._opaque)
        return (yield from (self._product if node.op is MATMUL else rule)(node, walk))

    def _framed(self, node: Node, walk: Walk) -> Walk:
        return reframed(self.guards, walk, self.sizes.shape(node))

    def _constant(self, value: complex, node: Node, walk: Walk) -> Node:
        if (constant := self.plain.constant(value, node.dtype)) is None:
            raise Obstacle(attrs.evolve(walk, view=node))
        return constant

    def _reshape(self, node: Node, walk: Walk) -> Rule:
        return (yield node.operands[0], attrs.evolve(walk, view=node))

    def _affine(self, node: Node, walk: Walk) -> Rule:
        source = node.operands[0]
        frame, params = self.sizes.shape(source), with_terms(node.params, self.guards.simplest)
        if node.op is STRIDED:
            start, rows = params["start"], params["steps"]
        elif node.op is ELEMENT:
            frame, start, rows = (expr.multiply(*frame),), [params["at"]], []
        else:
            start = [pair[0] for pair in params.get("widths", [(0, 0)] * node.rank)]
            rows = [step_along(node.rank, axis) for axis in params.get("axes", range(node.rank))]
        inner = self._framed(node, walk).through(frame, start, rows)
        return (yield source, attrs.evolve(inner, view=node))

    def _concatenate(self, node: Node, walk: Walk) -> Rule:
        axis, shapes = node.params["axis"], [self.sizes.shape(each) for each in node.operands]
        walk = attrs.evolve(self._framed(node, walk), view=node)
        position, begin = segment_of(self.guards, walk, axis, [shape[axis] for shape in shapes])
        start = tuple(a - b for a, b in zip(walk.start, step_along(node.rank, axis, begin)))
        return (
            yield node.operands[position], attrs.evolve(walk, frame=shapes[position], start=start)
        )

    def _pad(self, node: Node, walk: Walk) -> Rule:
        frame, mode = self.sizes.shape(node.operands[0]), node.params["mode"]
        walk = attrs.evolve(self._framed(node, walk), view=node)
        start, rows = [], []
        for axis, (size, (before, after)) in enumerate(zip(frame, node.params["widths"])):
            is_periodic = mode not in ("constant", "edge") and max(before, after) > _PERIODS
            if is_periodic and self.guards.less(size * _PERIODS, max(before, after)):
                raise Obstacle(walk)
            # The border before is the mirror image of one after.
            ahead = [
                (n, size - 1 - at - (n - 1) * by, by)
                for n, at, by in self._border(size, before, mode)
            ]
            segments = [*reversed(ahead), (size, 0, 1), *self._border(size, after, mode)]
            position, begin = segment_of(self.guards, walk, axis, [each[0] for each in segments])
            if mode == "constant" and position != len(ahead):
                return self._constant(node.params["value"], node, walk)
            _, first, step = segments[position]
            start.append(first - begin * step)
            rows.append(step_along(node.rank, axis, step))
        return (yield node.operands[0], walk.through(frame, start, rows))

    def _border(self, size: Term, width: Term, mode: str) -> Iterator[Segment]:
        """The segments that continue an axis past its end."""
        if width == 0:
            return
        if mode in ("constant", "edge") or (mode == "reflect" and self.guards.equal(size, 1)):
            yield width, size - 1, 0
            return
        periods: dict[str, list[Segment]] = {
            "wrap": [(size, 0, 1)],
            "symmetric": [(size, size - 1, -1), (size, 0, 1)],
            "reflect": [(size - 1, size - 2, -1), (size - 1, 1, 1)],
        }
        for length, start, step in cycle(periods[mode]):
            if not self.guards.less(length, width):
                yield width, start, step
                return
            yield length, start, step
            width -= length

    def _map(self, node: Node, walk: Walk) -> Rule:
        walks = self._broadcast(node, walk)
        if node.op.shape is not None:  # an explicit broadcast only makes loops idle
            return (yield node.operands[0], attrs.evolve(walks[node.operands[0]], view=node))
        new: dict[Node, Node] = {}
        for operand, its_walk in walks.items():
            new[operand] = yield operand, its_walk
            if node.op is WHERE and operand is node.args[0] and new[operand].op is FULL_LIKE:
                # A write into a slice is such a choice, so each piece needs one side only.
                chosen = node.args[1 if new[operand].params["value"] else 2]
                if isinstance(chosen, Node) and chosen.dtype == node.dtype:
                    return (yield chosen, walks[chosen])
        return self.plain.mapped(node, new)

    def _broadcast(self, node: Node, walk: Walk) -> dict[Node, Walk]:
        """The walk of each operand of a map. Axes that all of them treat alike stay joined."""
        shape = self.sizes.shape(node)
        operands = node.operands[:1] if node.op is BROADCAST_LIKE else node.operands
        own = [(1,) * (node.rank - x.rank) + self.sizes.shape(x) for x in operands]
        spans = {
            axis: tuple(self._spans(each[axis], size) for each in own)
            for axis, size in enumerate(shape)
            if size != 1
        }
        if all(map(all, spans.values())):
            return dict.fromkeys(operands, walk)
        groups = [list(axes) for _, axes in groupby(spans, spans.__getitem__)]
        if [size for size in walk.frame if size != 1] == [shape[axis] for axis in spans]:
            groups = [[axis] for axis in spans]
        walk = reframed(self.guards, walk, _joined(shape, groups))
        return {
            operand: walk.picked(
                _joined(own[which], groups),
                [at if spans[axes[0]][which] else None for at, axes in enumerate(groups)],
            )
            for which, operand in enumerate(operands)
        }

    def _spans(self, own: Term, size: Term) -> bool:
        return own != 1 and self.guards.equal(own, size)

    def _fold(self, node: Node, walk: Walk) -> Rule:
        (source,), folded = node.operands, node.params["axes"]
        shape, walk = self.sizes.shape(source), self._framed(node, walk)
        kept = [
            axis for axis in range(source.rank) if axis not in folded or node.params["keepdims"]
        ]
        runs = groupby(range(source.rank), lambda axis: -1 if axis in folded else axis)
        groups = [list(axes) for _, axes in runs]
        axes = [None if first in folded else kept.index(first) for first, *_ in groups]
        walk = walk.picked(_joined(shape, groups), axes)
        along = [axis for axis, own in enumerate(axes) if own is None]
        searches = node.op.name in ("argmax", "argmin")  # a position counts along one axis
        found = on_idle_loops(self.factors, walk, along, source, searches)
        walk, places = found or on_new_loops(self.factors, walk, along, source, searches)
        shape = tuple(
            extent if is_live or at in places else 1
            for at, (extent, is_live) in enumerate(zip(walk.extents, walk.live))
        )
        # Axes before the first that matters are left to broadcasting.
        first = next((at for at, n in enumerate(shape) if n != 1 or at in places), len(shape))
        operand = self.plain.filled((yield source, walk), shape[first:])
        return self.plain.folded(node, operand, [at - len(shape) for at in places], bool(found))

    def _product(self, node: Node, walk: Walk) -> Rule:
        """The last two loops run down and across. All the others make a batch."""
        a, b = node.operands
        left, right = self.sizes.shape(a), self.sizes.shape(b)
        left, right = (1,) * (a.rank == 1) + left, right + (1,) * (b.rank == 1)
        rank = max(len(left), len(right))
        frame = (*self.sizes.shape(node)[: rank - 2], left[-2], right[-1])
        walk = reframed(self.guards, walk, frame)
        groups = [self._along(walk, axis) for axis in (rank - 2, rank - 1)]
        count = len(walk.loops)
        # A result that is stored transposed is b.T @ a.T, whose rows are then contiguous.
        swapped = all(groups) and (groups[1][-1], groups[0][-1]) == (count - 2, count - 1)
        if count < 2 or any(
            group[-1] != at if group else walk.live[at]
            for at, group in zip((count - 2, count - 1), groups[::-1] if swapped else groups)
        ):
            raise Rearrange(walk, groups, partly=True)
        sides = []
        for operand, shape, inner in ((a, left, -1), (b, right, -2)):
            axes: list[int | None] = [
                axis if self._spans(size, frame[axis]) else None
                for axis, size in enumerate(shape[:-2], rank - len(shape))
            ]
            own = [rank - 2, None] if inner == -1 else [None, rank - 1]
            sides.append((operand, walk.picked(shape, axes + own), len(shape) + inner))
        sides = sides[::-1] if swapped else sides
        loop = Loop(left[-1], None, False)
        try:
            return (yield from self._multiplied(node, sides, (loop.extent,)))
        except Split as split:
            if split.loop != loop or split.loop.over not in node.operands:
                raise
            groups_of = (self.guards.simplest(loop.extent // split.inner), split.inner)
        return (yield from self._multiplied(node, sides, groups_of))

    def _multiplied(
        self, node: Node, sides: Sequence[tuple[Node, Walk, int]], extents: Terms
    ) -> Rule:
        """Each side is an operand, its walk, and its inner axis, which gets loops of `extents`."""
        operands = []
        for back, (operand, walk, axis) in enumerate(sides, 1):
            loops = [
                (Loop(n, None, False, operand), step_along(len(walk.frame), axis, step * (n != 1)))
                for n, step in zip(extents, strides_of(extents))
            ]
            at = len(walk.loops) - back
            own = walk.with_loops(at, at + 1, loops)
            wanted = [n if live else 1 for n, live in zip(own.extents, own.live)]
            while len(wanted) > 1 + len(extents) and wanted[0] == 1:
                del wanted[0]
            operands.append(self.plain.filled((yield operand, own), tuple(wanted), exactly=True))
        return self.plain.product(node, operands[0], operands[1], len(extents))

    def _opaque(self, node: Node, walk: Walk) -> Rule:
        """We know nothing of its axes, so it is computed whole, from operands of its own shapes."""
        walk = self._framed(node, walk)
        groups = [self._along(walk, axis) for axis in range(node.rank)]
        for axis, group in enumerate(groups):
            extents = [walk.extents[at] for at in group]
            pairs = [
                (walk.start[axis], 0),
                (expr.multiply(*extents), walk.frame[axis]),
                *zip((walk.steps[at][axis] for at in group), strides_of(extents)),
            ]
            if not all(self.guards.equal(*pair) for pair in pairs):
                raise Obstacle(walk)
        places = range(len(walk.loops) - node.rank, len(walk.loops))
        if places.start < 0 or any(
            group != [at] if group else walk.live[at] for at, group in zip(places, groups)
        ):
            raise Rearrange(walk, groups, partly=False)
        walks = {x: whole(self.sizes.shape(x), may_split=False, over=x) for x in node.operands}
        if node.op.shares:
            positions, axis = node.op.shares(**node.params)
            walks |= yield from self._unrepeated(walks, [node.operands[n] for n in positions], axis)
        new = {}
        for operand, own in walks.items():
            new[operand] = self.plain.filled((yield operand, own), own.extents, exactly=True)
        return self.plain.add(node, new, walk.frame)

    def _unrepeated(
        self, walks: dict[Node, Walk], operands: Sequence[Node], axis: int
    ) -> Generator[tuple[Node, Walk], Node, dict[Node, Walk]]:
        """If all of `operands` repeat along `axis`, walks that visit each run once."""
        first = walks[operands[0]]
        try:
            yield operands[0], first
        except Split as split:
            if split.loop is not first.loops[axis]:
                raise
            run = split.inner
        else:
            return {}
        shorter, count = {}, self.guards.simplest(first.extents[axis] // run)
        for operand in operands:
            walk, rank = walks[operand], operand.rank
            outer = Loop(count, None, False, operand), step_along(rank, axis, run)
            inner = Loop(run, None, False, operand), step_along(rank, axis)
            both = yield operand, walk.with_loops(axis, axis + 1, [outer, inner])
            if ((1,) * rank + self.plain.shapes[both])[axis - rank] != 1:
                return {}
            shorter[operand] = walk.with_loops(axis, axis + 1, [outer])
        return shorter

    def _along(self, walk: Walk, axis: int) -> list[int]:
        """The loops along an axis, from the outermost. None of them may run along another too."""
        group = widest_first(self.guards, [step[axis] for step in walk.steps])
        if any(sum(each != 0 for each in walk.steps[at]) > 1 for at in group):
            raise Obstacle(walk)
        return group


def _joined(shape: Terms, groups: Sequence[Sequence[int]]) -> Terms:
    return tuple(expr.multiply(*(shape[axis] for axis in axes)) for axes in groups)


_VIEWS: dict[Primitive, Callable[[Puller, Node, Walk], Rule]] = {
    RESHAPE: Puller._reshape,
    EXPAND: Puller._reshape,
    **dict.fromkeys((STRIDED, TRANSPOSE, CROP, ELEMENT), Puller._affine),
    CONCATENATE: Puller._concatenate,
    PAD: Puller._pad,
}
