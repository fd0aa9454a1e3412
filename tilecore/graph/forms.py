"""The forms in which strategies are offered a trace.

A graph whose views are only unit axes, transpositions, crops and pads is offered *as written*:
matmul, stencils and plugins match on those nodes. Any graph with views also has its *plain* form,
where they are accesses. The second form is made only when no strategy serves the first.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import islice, pairwise
from typing import TYPE_CHECKING

import attrs

from tilecore.graph.folds import FOLDS
from tilecore.graph.graph import INPUT, Graph, Node, rewired
from tilecore.graph.in_place import PUT_SLICE
from tilecore.graph.indexing import INDEXED
from tilecore.graph.maps import CAST, MAPS
from tilecore.graph.positions import POSITIONS, TABLE
from tilecore.graph.primitive import Primitive
from tilecore.graph.scans import SCANS
from tilecore.graph.shifts import CROP, ELEMENT, FULL_LIKE, PAD
from tilecore.graph.sizes import Sizes, Terms, example_of, variables_of, with_terms
from tilecore.graph.sorting import ARGSORT, SORT
from tilecore.graph.spectral import FFT
from tilecore.graph.structural import (
    BROADCAST,
    BROADCAST_LIKE,
    CONCATENATE,
    EXPAND,
    MATMUL,
    RESHAPE,
    STRIDED,
    TRANSPOSE,
)
from tilecore.values import expr
from tilecore.values.expr import Expr, Term
from tilecore.values.frozen import FrozenMap
from tilecore.values.shapes import Access, Shape, Shapes, check_extent, with_units

if TYPE_CHECKING:
    from tilecore.graph.accesses.nodes import SymbolicAccess
    from tilecore.graph.accesses.plain import NotAffine
    from tilecore.graph.rewrites import Rewrite

_WRITTEN_VIEWS = (TRANSPOSE, CROP, PAD, ELEMENT)
_OTHER_VIEWS = (EXPAND, RESHAPE, STRIDED, CONCATENATE, POSITIONS)
VIEWS = frozenset(_WRITTEN_VIEWS + _OTHER_VIEWS)
_OURS = VIEWS | {INPUT, CAST, FULL_LIKE, BROADCAST, BROADCAST_LIKE, MATMUL}
_OURS |= {*MAPS.values(), *FOLDS.values(), *SCANS.values(), *INDEXED, SORT, ARGSORT, FFT, TABLE}
_OURS |= {PUT_SLICE}


def is_ours(op: Primitive) -> bool:
    return op in _OURS


@attrs.frozen(eq=False)
class Trace:
    """A function's graph, with its views. Their parameters may be expressions."""

    graph: Graph
    sizes: Sizes
    crops_on_numbers: bool = False  # traced with ints for sizes, it may have a form as written
    rewrites: "tuple[Rewrite, ...]" = ()  # the rows that changed it
    units: Terms = ()  # sizes that are 0 or 1 here. Were one larger, another row might apply

    def at(self, shapes: Sequence[Shape]) -> "Trace":
        """For these inputs, whose sizes keep its guards. It gathers further guards of its own."""
        return attrs.evolve(self, sizes=self.sizes.copy(example_of(self.graph.inputs, shapes)))

    def with_numbers(self) -> Graph:
        """The graph for the example's sizes alone."""
        if not any(map(_holds_terms, self.graph.nodes)):
            return self.graph
        new: dict[Node, Node] = {}
        for node in self.graph.nodes:
            changes = {}
            if _holds_terms(node):
                changes["params"] = FrozenMap(with_terms(node.params, self.sizes.guards.value))
            new[node] = rewired(node, new, **changes)
        return _with_nodes(self.graph, new, self.graph.inputs)


@attrs.frozen(eq=False)
class Form:
    """A graph for strategies. It serves the calls whose sizes keep `guards`.

    Expressions are of `variables`: the sizes of the inputs that are present, one after another.

    A plain form has `accesses`, for the graph's inputs and then its outputs, and `outputs`, the
    function's own shapes. Its guards include all that the primitives' shape rules compared.
    A form as written has neither. Its inputs are the call's, with `graph.unit_axes` added, and
    `graph.rules` and the primitives' shape rules run for each call, in `graph.output_shapes`.
    """

    graph: Graph
    trace: Trace
    guards: tuple[Expr, ...]
    accesses: "tuple[SymbolicAccess, ...]" = ()
    outputs: tuple[Terms, ...] = ()
    obstacle: "NotAffine | None" = None  # then `graph` is the traced one, and no strategy serves

    @property
    def is_plain(self) -> bool:
        return bool(self.accesses or self.obstacle)

    @cached_property
    def variables(self) -> tuple[Expr, ...]:
        return variables_of(self.trace.graph.inputs)

    def holds(self, present: Sequence[Shape]) -> bool:
        sizes = sum(present, ())
        for at, value in self._pinned:  # compiling costs more than a trace, so rule out first
            if sizes[at] != value:
                return False
        return all(self._tests(*sizes))

    def is_best_for(self, present: Sequence[Shape]) -> bool:
        """Whether it holds, and a new trace would be rewritten no further."""
        if self.guards and not self.holds(present):
            return False
        return not self.trace.units or max(self._units(*sum(present, ()))) < 2

    def shapes(self, present: tuple[Shape, ...]) -> tuple[Shapes, tuple[Shape, ...]]:
        """What a planner gets, and the shapes of the function's outputs."""
        graph = self.graph
        if not self.is_plain:
            if graph.unit_axes:
                present = tuple(map(with_units, present, graph.unit_axes))
            outputs = graph.output_shapes(present)
            return Shapes(present, outputs, graph._tensors), outputs
        values = iter(self._values(*sum(present, ())))
        outputs = tuple([tuple(islice(values, len(shape))) for shape in self.outputs])
        if self.obstacle:
            return Shapes(present, outputs, graph._tensors), outputs
        accesses = [
            Access(
                each.tensor,
                next(values),
                tuple(islice(values, len(each.shape))),
                tuple(islice(values, len(each.shape))),
            )
            for each in self.accesses
        ]
        own, count = tuple([each.shape for each in accesses]), len(graph.inputs)
        for shape in (*outputs, *own[:count]):
            check_extent(shape)
        placed = tuple(accesses) if graph.has_views else ()
        return Shapes(own[:count], own[count:], graph._tensors, placed), outputs

    @cached_property
    def _pinned(self) -> list[tuple[int, int]]:
        """The sizes that have one value, by their positions."""
        values = map(self.trace.sizes.guards.rewrites.get, self.variables)
        return [(at, value) for at, value in enumerate(values) if isinstance(value, int)]

    @cached_property
    def _tests(self) -> Callable[..., tuple[int, ...]]:
        return expr.compiled(self.variables, self.guards)

    @cached_property
    def _units(self) -> Callable[..., tuple[int, ...]]:
        return expr.compiled(self.variables, self.trace.units)

    @cached_property
    def _values(self) -> Callable[..., tuple[int, ...]]:
        terms: list[Term] = [size for shape in self.outputs for size in shape]
        for each in self.accesses:
            terms += [each.offset, *each.shape, *each.strides]
        return expr.compiled(self.variables, terms)


def first_form(trace: Trace, on_numbers: Callable[[], Trace]) -> Form:
    """`on_numbers` traces the function again, with ints for sizes."""
    if graph := as_written(trace):
        return Form(graph, trace, tuple(trace.sizes.guards.conditions))
    if trace.crops_on_numbers and _is_stencil(trace) and (form := _on_numbers(trace, on_numbers)):
        return form
    return plain_form(trace)


def second_form(
    first: Form, present: Sequence[Shape], on_numbers: Callable[[], Trace]
) -> Form | None:
    trace = first.trace.at(present)
    if first.is_plain:
        return _on_numbers(trace, on_numbers) if trace.crops_on_numbers else None
    has_views = any(node.op in _WRITTEN_VIEWS for node in trace.graph.nodes)
    return plain_form(trace) if has_views or as_written(trace) is None else None


def plain_form(trace: Trace) -> Form:
    from tilecore.graph.accesses.plain import NotAffine, plain_graph  # few calls need it

    own = attrs.evolve(trace, sizes=trace.sizes.copy(trace.sizes.guards.example))
    plain, guards = plain_graph(trace.graph, own.sizes), own.sizes.guards
    if isinstance(plain, NotAffine):
        outputs = tuple(map(own.sizes.shape, trace.graph.outputs))
        return Form(trace.graph, trace, tuple(guards.conditions), (), outputs, plain)
    outputs = tuple(map(own.sizes.shape, trace.graph.outputs))
    return Form(plain.graph, trace, tuple(guards.conditions), plain.inputs + plain.outputs, outputs)


def as_written(trace: Trace) -> Graph | None:
    """The graph, with each input as it is used. None if it has a view that needs an access."""
    graph = trace.graph
    if any(node.op in (*_OTHER_VIEWS[1:], PUT_SLICE) or _holds_terms(node) for node in graph.nodes):
        return None
    expanded = {node.operands[0]: node for node in graph.nodes if node.op is EXPAND}
    if not expanded:
        return graph
    users = [node for node in graph.nodes if not expanded.keys().isdisjoint(node.operands)]
    if len(users) > len(expanded) or any(x.kind != "input" or x in graph.outputs for x in expanded):
        return None
    new = {x: x for x in graph.inputs if x not in expanded}
    new |= {view: attrs.evolve(x, rank=view.rank) for x, view in expanded.items()}
    for node in graph.nodes[len(graph.inputs) :]:
        new.setdefault(node, rewired(node, new))
    rules = tuple(rule for rule in graph.rules if expanded.keys().isdisjoint(rule[1]))
    for rule, nodes in set(graph.rules) - set(rules):
        trace.sizes.apply(rule, nodes)
    units = tuple(expanded[x].params["axes"] if x in expanded else () for x in graph.inputs)
    graph = attrs.evolve(graph, rules=rules, unit_axes=units)
    return _with_nodes(graph, new, [expanded.get(x, x) for x in graph.inputs])


def _on_numbers(trace: Trace, on_numbers: Callable[[], Trace]) -> Form | None:
    pinned = on_numbers()
    graph = as_written(pinned)
    guards = trace.sizes.guards.conditions | pinned.sizes.guards.conditions
    return None if graph is None else Form(graph, trace, tuple(guards))


def _is_stencil(trace: Trace) -> bool:
    """Whether its slices are shifts of one another, or all it lacks is a broadcast's shape."""
    graph, sizes = trace.graph, trace.sizes
    if not any(node.op in (STRIDED, CONCATENATE) for node in graph.nodes):
        return True
    if any(node.op not in VIEWS or node.op is TRANSPOSE for node in graph.anchors):
        return False
    if any(node.op is PAD for node in graph.anchors):
        return True
    boxes: dict[Node, list[list[tuple[Term, Term]]]] = {}
    for node in graph.anchors:
        if node.op in (CROP, STRIDED) and node.rank == node.operands[0].rank:
            start = node.params.get("start") or [pair[0] for pair in node.params.get("widths", ())]
            boxes.setdefault(node.operands[0], []).append([*zip(start, sizes.shape(node))])
    less = sizes.guards.less
    return any(
        all(less(a, b + m) and less(b, a + n) for (a, n), (b, m) in zip(one, other))
        for own in boxes.values()
        for one, other in pairwise(own)
    )


def _holds_terms(node: Node) -> bool:
    found: list[Expr] = []
    if node.op in (RESHAPE, STRIDED, BROADCAST, PUT_SLICE):
        with_terms(node.params, found.append)
    return bool(found)


def _with_nodes(graph: Graph, new: dict[Node, Node], inputs: Sequence[Node]) -> Graph:
    given = tuple(new[node] for node in inputs)
    rest = tuple(node for node in new.values() if node.op is not INPUT)
    outputs = tuple(new[node] for node in graph.outputs)
    return attrs.evolve(graph, nodes=given + rest, inputs=given, outputs=outputs)
