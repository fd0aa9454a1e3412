"""A traced function that is to be cut, and what each part of it reads, computes and writes."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from functools import cached_property

import attrs

from tilecore.graph.forms import VIEWS, Trace
from tilecore.graph.graph import Graph, Node
from tilecore.graph.in_place import is_in_place
from tilecore.graph.keys import exact_key
from tilecore.graph.maps import CAST, MAPS, WHERE
from tilecore.graph.reference import may_round
from tilecore.graph.shifts import CROP, ELEMENT, FULL_LIKE
from tilecore.graph.sizes import Terms, variables_of
from tilecore.graph.structural import (
    BROADCAST,
    BROADCAST_LIKE,
    CONCATENATE,
    EXPAND,
    MATMUL,
    STRIDED,
)
from tilecore.values import expr
from tilecore.values.dtypes import is_inexact, itemsize, widened
from tilecore.values.expr import Term
from tilecore.values.frozen import FrozenMap
from tilecore.values.shapes import Shape

_ANY_FLOAT = {*MAPS.values(), WHERE, BROADCAST, BROADCAST_LIKE, *VIEWS} - {CONCATENATE}
_PRODUCT_TILE = 256  # rows or columns of the result that share one load of an operand
_HANDOVER = 2  # times the work, where the cube has to wait for it
_CROWDED = 128  # instructions for each element that crowds a product's kernel


@attrs.frozen(cache_hash=True)
class Part:
    """One launch. It computes `writes` from `reads`, and all of these lie in GM."""

    reads: tuple[Node, ...]
    writes: tuple[Node, ...]
    wide: frozenset[Node] = frozenset()  # those of both that are kept as wide as on the chip
    body: tuple[Node, ...] = attrs.field(default=(), eq=False)

    def dtype(self, node: Node) -> str:
        return widened(node.dtype) if node in self.wide else node.dtype


class Whole:
    """Its shapes are expressions, which hold wherever `guards` do."""

    def __init__(self, trace: Trace, present: Sequence[Shape]) -> None:
        self.graph = graph = _with_own_outputs(trace.graph)
        sizes = trace.at(present).sizes
        for node in graph.nodes:
            sizes.shape(node)
        for rule, nodes in graph.rules:
            sizes.apply(rule, nodes)
        self.shapes: Mapping[Node, Terms] = {node: sizes.shape(node) for node in graph.nodes}
        self._elements = {node: expr.multiply(*shape) for node, shape in self.shapes.items()}
        self.guards = tuple(sizes.guards.conditions)
        self.variables = variables_of(graph.inputs)
        self.places = {node: place for place, node in enumerate(graph.nodes)}

    @cached_property
    def names(self) -> dict[Node, str]:
        """Each value's name as a tensor."""
        graph = self.graph
        own = {node: node.name for node in graph.inputs}
        own |= dict(zip(graph.outputs, graph.output_names))
        prefix = "tmp"
        while any(name.startswith(prefix) for name in own.values()):
            prefix += "_"
        return {node: own.get(node, f"{prefix}{at}") for node, at in self.places.items()}

    def in_order(self, nodes: Iterable[Node]) -> tuple[Node, ...]:
        return tuple(sorted(nodes, key=self.places.__getitem__))

    def part(self, writes: Collection[Node], stored: Collection[Node]) -> Part:
        """The part that computes `writes` from the inputs and from the rest of `stored`."""
        body, reads, pending = set(writes), set(), list(writes)
        while pending:
            for each in pending.pop().operands:
                if each in body:
                    continue
                if each.kind == "input" or each in stored:
                    reads.add(each)
                else:
                    body.add(each)
                    pending.append(each)
        ordered = self.in_order(reads) or self.graph.inputs[:1]  # an operator needs an input
        return Part(ordered, self.in_order(writes), body=self.in_order(body))

    def elements(self, node: Node) -> Term:
        return self._elements[node]

    def moved(self, part: Part) -> Term:
        """The bytes that a part reads and writes. Of a tensor that it only slices, the slices."""
        counts = {node: self.elements(node) for node in part.reads + part.writes}
        for node in part.reads:
            users = [each for each in part.body if node in each.sources]
            if all(each.op in (STRIDED, CROP, ELEMENT) for each in users):
                counts[node] = expr.minimum(counts[node], expr.add(*map(self.elements, users)))
        return expr.add(*(count * itemsize(part.dtype(x)) for x, count in counts.items()))

    def operations(self, part: Part) -> Term:
        """Its vector instructions. An operand of a product is computed for each tile it meets."""
        times: dict[Node, Term] = {}
        total = _CROWDED * expr.add(*map(self.elements, self.crowding(part)))
        for node in reversed(part.body):
            if node.op is MATMUL and node.rank > 1:
                for operand, across in zip(node.operands, self.shapes[node][:-3:-1]):
                    times[operand] = _HANDOVER * ((across + _PRODUCT_TILE - 1) // _PRODUCT_TILE)
            elif node in times:
                times |= dict.fromkeys(node.operands, times[node])
            if node.kind == "map" and not is_free(node):
                total += self.elements(node) * round(node.op.cost) * times.get(node, 1)
        return total

    def crowding(self, part: Part) -> list[Node]:
        """What slows a product's kernel: the operands of several, or a result that is spread."""
        products = [node for node in part.body if node.op.products]
        found = [each for node in products if products[1:] for each in node.operands]
        after = {node: self.elements(node) for node in products}
        for node in part.body:
            for count in [after[each] for each in node.sources if each in after][:1]:
                own, after[node] = self.elements(node), after.get(node, count)
                if node.kind == "map" and count not in (0, own) and own % count == 0:
                    found.append(node)
        return found

    def key(self, part: Part) -> Hashable:
        """Equal for parts that do the same work on other tensors, as the turns of a loop do."""
        return *((self.shapes[node], part.dtype(node)) for node in part.reads), self.work(part)

    def work(self, part: Part) -> Hashable:
        """Its steps, whatever it reads."""
        places = {node: place for place, node in enumerate(part.reads + part.body)}

        def step(node: Node) -> Hashable:
            args = (places[arg] if isinstance(arg, Node) else repr(arg) for arg in node.args)
            return node.op, *args, exact_key(node.params, id)

        writes = tuple((places[node], part.dtype(node)) for node in part.writes)
        return writes, *map(step, part.body)

    def worth_widening(self, parts: Sequence[Part], barred: Collection[Node]) -> frozenset[Node]:
        """The values between parts that one kernel would not have rounded, and that can stay so."""
        stored = {node for part in parts for node in part.writes}
        narrow = {
            *barred,
            *self.graph.outputs,
            *(x for part in parts for x in _needed_narrow(part)),
        }
        rounding: set[Node] = set()
        for node in self.graph.nodes:
            is_unrounded = may_round(node) or not rounding.isdisjoint(node.sources)
            if is_unrounded and _is_narrow(node) and not (node in stored and node in narrow):
                rounding.add(node)
        return frozenset(rounding & stored)


def is_view(node: Node) -> bool:
    return node.op in VIEWS or node.op in (BROADCAST, BROADCAST_LIKE)


def is_free(node: Node) -> bool:
    """Whether it is never worth storing: it costs next to nothing to have again."""
    widens = node.op is CAST and itemsize(node.dtype) > itemsize(node.operands[0].dtype)
    return is_view(node) or widens or node.op is FULL_LIKE


def _is_narrow(node: Node) -> bool:
    is_computed = node.kind != "input" and node.op is not CAST
    return is_computed and is_inexact(node.dtype) and widened(node.dtype) != node.dtype


def _needed_narrow(part: Part) -> set[Node]:
    """What must keep its dtype, because that decides how a product or the like is computed."""
    found: set[Node] = set()
    for node in reversed(part.body):
        takes_any = node.kind == "fold" or node.op in _ANY_FLOAT
        if node.op is not CAST and (node in found or not takes_any):
            found.update(node.operands)
    return found.intersection(part.reads)


def _with_own_outputs(graph: Graph) -> Graph:
    """An output that is an input, or another output, becomes a copy of it.

    So does a 16-bit one that may be compared: a rounded maximum would equal none of its elements.
    """
    compared: set[Node] = set()
    for node in reversed(graph.nodes):
        if node in compared or node.dtype == "bool":
            compared.update(node.operands)
    outputs: list[Node] = []
    for node in graph.outputs:
        may_differ = node in compared and _is_narrow(node) and not is_in_place(node)
        if node.kind == "input" or node in outputs or may_differ:
            params = FrozenMap({"axes": ()})
            node = Node(node.name, EXPAND, node.dtype, node.rank, (node,), params, line=node._line)
        outputs.append(node)
    copies = tuple(node for node in outputs if node not in graph.outputs)
    return attrs.evolve(graph, nodes=graph.nodes + copies, outputs=tuple(outputs))
