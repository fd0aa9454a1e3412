"""The shapes of a graph's values, as terms in the shapes of a call's inputs."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import zip_longest
from typing import Any

import attrs

from tilecore.export import launch
from tilecore.export.variants.variables import SHAPES, part
from tilecore.graph.forms import Form
from tilecore.graph.graph import Graph, Node
from tilecore.graph.shifts import CROP, PAD
from tilecore.graph.structural import BROADCAST_LIKE
from tilecore.values import expr
from tilecore.values.expr import Expr, Term
from tilecore.values.shapes import with_units
from tilecore.values.watched import ITEM, LIST, applied, invocation, is_watched, term_of

_COMMON = invocation(launch.common_shape, "common_shape")
_CHECKED = invocation(launch.checked_shape, "checked_shape")
_WITH_UNITS = invocation(with_units, "with_units")
_ON_LAST_AXES = invocation(launch.on_last_axes, "on_last_axes")


@attrs.frozen
class Inference:
    """How a planner's `Shapes` follow from a call. Any of `checks` may refuse the call."""

    checks: tuple[Term, ...]
    outputs: tuple[Term, ...]
    tensors: tuple[str, ...]  # the tensor of each input and output
    inputs: tuple[Term, ...] = ()  # unless they are the call's
    places: tuple[tuple[Term, Term], ...] = ()  # offsets and strides, unless all are dense
    results: tuple[Term, ...] = ()  # the function's outputs, unless they are `outputs`


def guards_of(form: Form, present: Sequence[int]) -> Iterator[tuple[Term, bool]]:
    """A form's guards on sizes. A condition and its opposite are one term, with two values."""
    sizes = _sizes(form, present)
    for guard in form.guards:
        is_negated = guard.op in (expr.UNEQUAL, expr.AT_MOST, expr.NOT)
        yield expr.substitute(expr.negation(guard) if is_negated else guard, sizes), not is_negated


def inference_of(form: Form, present: Sequence[int]) -> Inference:
    """`present` has the positions of the inputs that the call gives."""
    graph, sizes = form.graph, _sizes(form, present)
    if not form.accesses:
        terms, shapes = ShapeTerms(), []
        for at, node, units in zip_longest(present, graph.inputs, graph.unit_axes):
            shapes.append(
                applied(_WITH_UNITS, part("shape", at), units) if units else part("shape", at)
            )
            terms.add_input(node, shapes[-1])
        for node in graph.nodes[len(present) :]:
            terms.add(node)
        return attrs.evolve(terms.inference(graph), inputs=tuple(shapes if graph.unit_axes else ()))

    def listed(terms: Sequence[Term]) -> Term:
        return expr.apply(LIST, *(expr.substitute(each, sizes) for each in terms))

    own, count = [listed(each.shape) for each in form.accesses], len(graph.inputs)
    places = [(expr.substitute(x.offset, sizes), listed(x.strides)) for x in form.accesses]
    return Inference(
        (),
        tuple(own[count:]),
        graph._tensors,
        tuple(own[:count]),
        tuple(places if graph.has_views else ()),
        tuple(map(listed, form.outputs)),
    )


def _sizes(form: Form, present: Sequence[int]) -> dict[Expr, Term]:
    inputs = zip(present, form.trace.graph.inputs)
    sizes = (
        expr.apply(ITEM, part("shape", at), axis) for at, x in inputs for axis in range(x.rank)
    )
    return dict(zip(form.variables, sizes))


class ShapeTerms:
    """A run of elementwise operations is one broadcast of all that enters it."""

    def __init__(self) -> None:
        self._inputs: list[Term] = []
        self._places: dict[Term, int] = {}
        self._parts: dict[Node, frozenset[Term]] = {}

    def add_input(self, node: Node, shape: Term) -> None:
        self._inputs.append(shape)
        self._name(node, shape)

    def add(self, node: Node) -> None:
        if node.op.shape is None or node.op is BROADCAST_LIKE:
            self._parts[node] = frozenset[Term]().union(
                *map(self._parts.__getitem__, node.operands)
            )
            return
        operands = [self.of(each) for each in node.operands]
        given = {name: term_of(x) for name, x in node.params.items() if is_watched(x)}
        if node.op in (PAD, CROP):  # without their leading zeros, widths suit any rank
            widths = node.params["widths"]
            first = next(at for at, pair in enumerate(widths) if any(pair))
            given["widths"] = expr.apply(_ON_LAST_AXES, operands[0], widths[first:])
        fixed = {name: x for name, x in node.params.items() if name not in given}
        rule = partial(node.op.shape, **fixed)
        self._name(node, expr.apply(_CHECKED, _invoked(rule, operands, given)))

    def of(self, node: Node) -> Term:
        parts = sorted(self._parts[node], key=self._places.__getitem__)
        if len(parts) == 1:
            return parts[0]
        return expr.apply(_COMMON, SHAPES if parts == self._inputs else expr.apply(LIST, *parts))

    def inference(self, graph: Graph) -> Inference:
        rules = (_invoked(partial(rule), [*map(self.of, x)], {}) for rule, x in graph.rules)
        shaped = (node for node in graph.nodes if node.op.shape is not None)
        return Inference(
            (*rules, *map(self.of, shaped)), tuple(map(self.of, graph.outputs)), graph._tensors
        )

    def _name(self, node: Node, shape: Term) -> None:
        self._places.setdefault(shape, len(self._places))
        self._parts[node] = frozenset([shape])


def _invoked(rule: "partial[Any]", shapes: Sequence[Term], given: Mapping[str, Term]) -> Term:
    name = f"{_identity(rule.func)}{rule.args}{rule.keywords}"
    return expr.apply(invocation(rule, name, (*given,)), *shapes, *given.values())


def _identity(rule: Callable[..., object]) -> object:
    """An operator that defines a rule inside itself makes a new function at each trace.

    Printing what it holds also makes guards of any watched values among that.
    """
    if not inspect.isfunction(rule):
        return id(rule)
    cells = [cell.cell_contents for cell in rule.__closure__ or ()]
    return id(rule.__code__), cells, rule.__defaults__, rule.__kwdefaults__
