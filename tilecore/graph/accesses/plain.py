"""The plain graph: the same work as a traced graph's, with each view in an access.

Each output is walked in order, and that walk is carried back through the nodes to the inputs. Where
it cannot go on, the output's loops are split, cut into pieces or reordered, and it starts again.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

import attrs

from tilecore.graph.accesses.nodes import CannotFill, PlainNodes, SymbolicAccess
from tilecore.graph.accesses.pulling import Puller
from tilecore.graph.accesses.walks import (
    Cut,
    Loop,
    Obstacle,
    Rearrange,
    Split,
    Walk,
    reframed,
    strides_of,
    whole,
)
from tilecore.graph.graph import Graph, Node, alike, needed_by, rewired
from tilecore.graph.in_place import PUT_SLICE
from tilecore.graph.positions import COUNTED
from tilecore.graph.shifts import CROP, ELEMENT, PAD
from tilecore.graph.sizes import Sizes, Terms, step_along
from tilecore.graph.structural import CONCATENATE, EXPAND, RESHAPE, STRIDED
from tilecore.values import expr, limits
from tilecore.values.expr import Term

_REARRANGEMENTS = 4  # of one piece. After that, two nodes want different orders.


@attrs.frozen
class Plain:
    """A graph without views, and where each of its inputs and outputs lies."""

    graph: Graph
    inputs: tuple[SymbolicAccess, ...]
    outputs: tuple[SymbolicAccess, ...]


@attrs.frozen
class NotAffine:
    """No access expresses `view`. It would, if the value `stored` were first copied to GM."""

    view: Node
    stored: Node
    too_many_pieces: bool = False  # accesses would do, but pass the limit

    def __str__(self) -> str:
        if self.too_many_pieces:
            return f"its {self.view.op.name} makes more than {limits.PIECES} pieces, the limit"
        return f"no strides express its {self.view.op.name} within one kernel"


def plain_graph(traced: Graph, sizes: Sizes) -> Plain | NotAffine:
    """The result holds wherever the guards of `sizes` hold, which this adds to.

    `traced` may be any part of a trace. Give the shapes of its inputs in `sizes.known`.
    """
    for node in traced.nodes:
        sizes.shape(node)
    for rule, nodes in traced.rules:
        sizes.apply(rule, nodes)
    while True:  # what is learnt about the sizes on the way makes more of them agree
        known = len(sizes.guards.rewrites)
        result = _Normaliser(traced, sizes).run()
        if len(sizes.guards.rewrites) == known:
            return result


class _Normaliser:
    def __init__(self, traced: Graph, sizes: Sizes) -> None:
        self._traced, self._sizes, self._guards = traced, sizes, sizes.guards
        self._tensors = {node: sizes.shape(node) for node in traced.inputs}
        self._nodes = PlainNodes(self._tensors)
        picks = any(node.op in (STRIDED, CROP, ELEMENT, PAD, CONCATENATE) for node in traced.nodes)
        self._puller = Puller(sizes, self._nodes, only_reshapes=not picks)
        self._has_folds = any(node.kind == "fold" for node in traced.nodes)

    def run(self) -> Plain | NotAffine:
        factors = self._puller.factors
        while True:
            known = len(factors)
            pieces: list[tuple[Node, SymbolicAccess]] = []
            try:
                for name, node in zip(self._traced.output_names, self._traced.outputs):
                    pieces += self._pieces(name, node, limits.PIECES - len(pieces))
            except Obstacle as obstacle:
                if len(factors) == known:
                    return self._refusal(obstacle)
            except CannotFill:
                return NotAffine(self._puller.stuck, self._puller.stuck.operands[0])
            if len(factors) == known:
                return self._finished(pieces)

    def _pieces(self, name: str, root: Node, most: int) -> Iterator[tuple[Node, SymbolicAccess]]:
        write, root = (root, root.operands[1]) if root.op is PUT_SLICE else (None, root)
        while root.op in (RESHAPE, EXPAND):
            root = root.operands[0]
        walk = whole(self._sizes.shape(root))
        for at, extent in reversed(list(enumerate(walk.extents))):
            walk = _split(walk, at, () if extent == 1 else self._puller.factored(extent))
        pending = [(walk, 0)]
        while pending:
            walk, rearranged = pending.pop()
            try:
                flat = self._stored(write, _numbered(walk)).flat()
                node = self._puller.pull(root, _numbered(walk))
            except Split as split:
                pending.append((self._with_split(walk, split), rearranged))
            except Cut as cut:
                most -= 1
                if cut.loop.place is None or most <= 0:
                    raise
                pending += [(piece, 0) for piece in self._cut(walk, cut.loop.place, cut.at)][::-1]
            except Rearrange as wish:
                pending.append((self._rearranged(walk, wish, rearranged), rearranged + 1))
            else:
                node = self._nodes.filled(node, walk.extents)
                shape = self._nodes.shapes[node]
                strides = [0] * (len(shape) - len(walk.loops)) + [step for (step,) in flat.steps]
                yield node, SymbolicAccess(name, flat.start[0], shape, tuple(strides))

    def _stored(self, write: Node | None, walk: Walk) -> Walk:
        """Where the walk's elements lie in the output, of which `write` may fill only a slice."""
        if write is None:
            return walk
        frame, own = map(self._sizes.shape, write.operands)
        rows = [step_along(write.rank, axis, by) for axis, by in enumerate(write.params["steps"])]
        start = [self._guards.simplest(each) for each in write.params["start"]]
        self._puller.stuck = write.operands[1]
        return reframed(self._guards, walk, own).through(frame, start, rows)

    def _with_split(self, walk: Walk, split: Split) -> Walk:
        loop = split.loop
        extents = (self._guards.simplest(loop.extent // split.inner), split.inner)
        if self._has_folds and loop.may_split:
            self._puller.factors.setdefault(loop.extent, extents)
        if loop.place is None:
            raise split
        return _split(walk, loop.place, extents)

    def _cut(self, walk: Walk, place: int, at: Term) -> Iterator[Walk]:
        for first, count in ((0, at), (at, walk.extents[place] - at)):
            start = tuple(a + first * b for a, b in zip(walk.start, walk.steps[place]))
            if (extent := self._guards.extent(count)) != 0:
                extents = () if extent == 1 else self._puller.factored(extent)
                yield _split(attrs.evolve(walk, start=start), place, extents)

    def _rearranged(self, walk: Walk, wish: Rearrange, before: int) -> Walk:
        """Loops that follow one another in the output too are joined, unless that was tried."""
        if before >= _REARRANGEMENTS or any(loop.place is None for loop in wish.walk.loops):
            raise wish
        strides = [step for (step,) in walk.flat().steps]
        groups = []
        for axis, group in enumerate(wish.groups, -len(wish.groups)):
            joined = list(group[-1:])
            for at in reversed(group[:-1] if not (wish.partly and before) else ()):
                inner, steps = joined[0], wish.walk.steps
                if strides[at] != strides[inner] * walk.extents[inner] or (
                    steps[at][axis] != steps[inner][axis] * walk.extents[inner]
                ):
                    break
                joined.insert(0, at)
            if len(joined) < len(group) and not wish.partly:
                raise wish
            groups.append(joined)
        if any(len(group) > 1 for group in groups):
            walk = walk.flat()
        used = {at for group in groups for at in group}
        others = [[at] for at, n in enumerate(walk.extents) if at not in used and n != 1]
        new = [
            (
                Loop(expr.multiply(*(walk.extents[at] for at in group))),
                walk.steps[group[-1]] if group else (0,) * len(walk.frame),
            )
            for group in others + groups
        ]
        return walk.with_loops(0, len(walk.loops), new)

    def _refusal(self, obstacle: Obstacle) -> NotAffine:
        stored = self._puller.stuck
        if isinstance(obstacle, Split) and obstacle.loop.over is not None:
            stored = obstacle.loop.over
        too_many = isinstance(obstacle, Cut) and obstacle.loop.place is not None
        return NotAffine(obstacle.walk.view or stored, stored, too_many)

    def _finished(self, pieces: Sequence[tuple[Node, SymbolicAccess]]) -> Plain:
        made, accesses = self._nodes, self._nodes.accesses
        needed = needed_by([node for node, _ in pieces], list(made.shapes))
        reads = [node for node in accesses if node in needed]
        uses = Counter(node.name for node in reads)
        stores = tuple(access for _, access in pieces)
        has_views = len(pieces) > len(self._traced.outputs) or max(uses.values()) > 1
        has_views = has_views or COUNTED in uses
        has_views = has_views or any(node.op is PUT_SLICE for node in self._traced.outputs)
        has_views = has_views or not all(map(_is_dense, [*stores, *(accesses[x] for x in reads)]))
        sizes = {node.name: expr.multiply(*shape) for node, shape in self._tensors.items()}
        has_views = has_views or not all(
            self._guards.equal(expr.multiply(*made.shapes[x]), sizes[x.name]) for x in reads
        )
        if not has_views:  # then every input is there, as in any dense call
            unread = [(x, shape) for x, shape in self._tensors.items() if x.name not in uses]
            reads += [made.input(x, 0, shape, strides_of(shape)) for x, shape in unread]
        reads.sort(key=lambda node: [*sizes, COUNTED].index(node.name))
        new: dict[Node, Node] = {}
        counts: Counter[str] = Counter()
        for node in reads:
            mark = f"#{counts[node.name]}" * (uses[node.name] > 1)
            new[node] = rewired(node, new, name=node.name + mark)
            counts[node.name] += 1
        for node in made.shapes:
            if node in needed and node not in new:
                new[node] = rewired(node, new, name=f"%{len(new)}")
        remarks = attrs.evolve(
            self._traced._remarks,
            output_names=tuple(access.tensor for access in stores),
            has_views=has_views,
            sections=alike(access.shape for access in stores),
        )
        inputs, outputs = tuple(new[x] for x in reads), tuple(new[x] for x, _ in pieces)
        graph = Graph(tuple(new.values()), inputs, outputs, remarks=remarks)
        return Plain(graph, tuple(accesses[x] for x in reads), stores)


def _split(walk: Walk, place: int, extents: Terms) -> Walk:
    """With loops of these extents for the one at `place`."""
    new = [
        (Loop(extent), tuple(each * stride for each in walk.steps[place]))
        for extent, stride in zip(extents, strides_of(extents))
    ]
    return walk.with_loops(place, place + 1, new)


def _numbered(walk: Walk) -> Walk:
    return attrs.evolve(walk, loops=tuple(Loop(n, at) for at, n in enumerate(walk.extents)))


def _is_dense(access: SymbolicAccess) -> bool:
    pairs = zip(access.shape, access.strides, strides_of(access.shape))
    return 0 in access.shape or (access.offset == 0 and all(n == 1 or a == b for n, a, b in pairs))
