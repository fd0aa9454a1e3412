"""From a graph to steps. It is cut into fused regions wherever a value is kept or changes shape."""

from collections import Counter
from itertools import count

import attrs

from tilecore.plugin import COMBINE, Graph, Hardware, Node, fuse, itemsize, region, widened
from tilecore.strategies.two_axis.axes import Roles
from tilecore.strategies.two_axis.steps import (
    FIRST_INPUT,
    ROWS,
    TILE,
    Accumulate,
    Buffer,
    Compute,
    Convert,
    Load,
    ReduceRows,
    Step,
    Store,
    Value,
)


class RowProgram:
    """`once` is the work on the parameters, and `body` that on each tile. Nothing is done twice."""

    def __init__(self, graph: Graph, hw: Hardware, roles: Roles) -> None:
        self._graph, self._hw = graph, hw
        self.once: list[Step] = []
        self.body: list[Step] = []
        self._made: dict[Node, Value] = {}
        self._converted: dict[tuple[Value, str], Value] = {}
        bits = {node: 1 << at for at, node in enumerate(graph.inputs, FIRST_INPUT)}
        self._parameters = sum(bits[node] for node in graph.inputs if roles.is_parameter(node))

        same = _merged(graph, roles)
        folds = {same[fold]: fold for fold in roles.column_folds}
        outputs = {at: same[graph.outputs[at]] for at in roles.row_outputs}
        nodes = _in_order(list(dict.fromkeys(same.values())), [*folds, *outputs.values()])

        likes = dict(bits)
        for node in nodes:
            likes.setdefault(node, ROWS if node.kind == "fold" else 0)
            for source in node.sources if node.kind == "map" else ():
                likes[node] |= likes[source]
        # The planner makes sure that the terms of each reduction fill the tile.
        self.terms = tuple({likes[node.operands[0]]: 0 for node in nodes if node.kind == "fold"})
        self._likes = {
            node: TILE if any(like & each == each for each in self.terms) else like
            for node, like in likes.items()
        }

        self._kept = {*outputs.values(), *self._cuts(nodes)}
        for node in nodes:
            if node in folds:
                terms = self._as(node.operands[0], widened(node.dtype))
                self.body.append(Accumulate(folds[node], terms, COMBINE[node.op.name]))
            elif node in self._kept:
                self._made[node] = self._make(node)
            for at in outputs:
                if outputs[at] is node:
                    self.body.append(Store(self._as(node, node.dtype), graph.output_names[at]))

    def _cuts(self, nodes: list[Node]) -> set[Node]:
        """The values that outlive a region."""
        users = Counter(source for node in nodes for source in set(node.sources))
        cuts = {node for node in nodes if not _is_fused(node) or users[node] > 1}
        for node in nodes:
            for source in node.sources:
                if not _is_fused(node) or self._likes[source] != self._likes[node]:
                    cuts.add(source)
        return cuts

    def _make(self, node: Node) -> Value:
        like, dtype = self._likes[node], widened(node.dtype)
        if node.kind == "input":
            return self._add(Load(Value(like, node.dtype), node.tensor))
        if node.kind == "fold":
            terms, name = self._as(node.operands[0], dtype), node.op.name
            return self._add(ReduceRows(Value(ROWS, dtype), terms, COMBINE[name], name == "mean"))
        if not _is_fused(node):
            return self._as(node.operands[0], node.dtype)
        leaves = region([node], self._kept - {node})[0]
        held = {leaf: self._as(leaf, widened(leaf.dtype)) for leaf in leaves}
        dtypes = {leaf: value.dtype for leaf, value in held.items()}
        fused = fuse(self._graph, self._hw, results={node: dtype}, held=dtypes)
        assert fused.program is not None
        steps = fused.program.instructions
        last = {step.slot.buffer: step.slot.dtype for step in steps}
        slots = tuple(Value(like, last[index]) for index in range(len(fused.buffers)))
        return self._add(Compute(slots[steps[-1].slot.buffer], fused, held, slots))

    def _as(self, node: Node, dtype: str) -> Value:
        value = self._made[node]
        if value.dtype != dtype and (value, dtype) not in self._converted:
            self._converted[value, dtype] = self._add(Convert(Value(value.like, dtype), value))
        return self._converted.get((value, dtype), value)

    def _add(self, step: Load | Compute | Convert | ReduceRows) -> Value:
        (self.body if step.result.like & ~self._parameters else self.once).append(step)
        return step.result


def _is_fused(node: Node) -> bool:
    """A cast stands alone, so that all who need a value in one dtype share it."""
    return node.kind == "map" and node.op.name != "cast"


def _merged(graph: Graph, roles: Roles) -> dict[Node, Node]:
    """Each node, with all reads of a tensor as one, and so all equal work on them.

    After `reshape(-1, n)`, a graph reads a tensor once in each shape. Here both are one matrix.
    """
    same: dict[Node, Node] = {}
    known: dict[object, Node] = {}
    for node in graph.nodes:
        args = tuple(same[arg] if isinstance(arg, Node) else arg for arg in node.args)
        key: object = node
        if node.kind == "input":
            key = node.tensor
        elif node.kind == "map" and graph.has_views:
            key = (node.op, repr(node.params), *(x if type(x) is Node else repr(x) for x in args))
        elif node.kind == "fold" and node not in roles.column_folds:
            key = (node.op, *args)
        same[node] = known.setdefault(key, attrs.evolve(node, args=args) if args else node)
    return same


def _in_order(nodes: list[Node], ends: list[Node]) -> list[Node]:
    """What the first end needs, then what the second needs beyond that, and so on."""
    first = {end: ends.index(end) for end in ends}
    for node in filter(first.__contains__, reversed(nodes)):
        for source in node.sources:
            first[source] = min(first[node], first.get(source, len(ends)))
    return sorted(filter(first.__contains__, nodes), key=first.__getitem__)


@attrs.define
class _Life:
    """From a value's first write to its last use, in instructions."""

    start: int
    stop: int
    first_bytes: int  # of an element. A region may put several dtypes in one slot.
    most_bytes: int


def buffers_of(program: RowProgram) -> tuple[tuple[Buffer, ...], dict[Value, int]]:
    """The buffers, and each value's place among them. Values share one if their lives allow it."""
    moved = {step.source: step.tensor for step in program.body if isinstance(step, Store)}
    moved |= {step.result: step.tensor for step in program.body if isinstance(step, Load)}
    lives = _lives(program)
    buffers: list[Buffer] = []
    homes: dict[Value, int] = {}
    latest: dict[int, Value] = {}  # in each buffer that may be shared

    def is_free(index: int, value: Value) -> bool:
        before = latest[index]
        old, new = lives[before], lives[value]
        if value.like.bit_count() == 1 and buffers[index].like != value.like:
            return False  # it may be small, and should then not hold up a large buffer
        in_place = before.like == value.like and itemsize(before.dtype) == new.first_bytes
        return old.stop < new.start + in_place

    def size_guess(index: int) -> tuple[bool, int]:
        return buffers[index].like & TILE == TILE, (buffers[index].like & ~ROWS).bit_count()

    for value, life in lives.items():
        free = [index for index in latest if value not in moved and is_free(index, value)]
        index = homes[value] = max(free, key=size_guess, default=len(buffers))
        if not free:
            buffers.append(Buffer(moved.get(value, f"temp {len(latest)}"), 0, 0, value in moved))
        old = buffers[index]
        size = max(old.element_bytes, life.most_bytes)
        buffers[index] = attrs.evolve(old, like=old.like | value.like, element_bytes=size)
        if value not in moved:
            latest[index] = value
    return tuple(buffers), homes


def _lives(program: RowProgram) -> dict[Value, _Life]:
    lives: dict[Value, _Life] = {}
    clock = count()

    def use(reads: list[Value], written: Value | None = None, dtype: str = "") -> None:
        now = next(clock)
        if written is not None:
            size = itemsize(dtype or written.dtype)
            life = lives.setdefault(written, _Life(now, now, size, size))
            life.stop, life.most_bytes = now, max(life.most_bytes, size)
        for value in reads:
            lives[value].stop = now

    def follow(steps: list[Step]) -> None:
        for step in steps:
            if isinstance(step, Compute):
                assert step.region.program is not None
                for each in step.region.program.instructions:
                    args = [x for x in each.args if not isinstance(x, int | float | complex)]
                    reads = [
                        step.held[x] if isinstance(x, Node) else step.slots[x.buffer] for x in args
                    ]
                    use(reads, step.slots[each.slot.buffer], each.slot.dtype)
            else:
                reads = [] if isinstance(step, Load) else [step.source]
                use(reads, None if isinstance(step, Accumulate | Store) else step.result)

    follow(program.once)
    parameters, loop = list(lives), next(clock)
    follow(program.body)
    use([value for value in parameters if lives[value].stop > loop])  # the next tile needs them
    return lives
