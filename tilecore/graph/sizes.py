"""The shapes of a traced graph's nodes, as expressions of its inputs' sizes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from typing import Any

from tilecore.graph.graph import Node
from tilecore.graph.size import as_numbers, sized, term_of
from tilecore.graph.structural import BROADCAST, BROADCAST_LIKE, RESHAPE, STRIDED
from tilecore.values import expr
from tilecore.values.errors import InputError
from tilecore.values.expr import Expr, Term
from tilecore.values.guards import Guards
from tilecore.values.shapes import Shape

Terms = tuple[Term, ...]


def variables_of(inputs: Iterable[Node]) -> tuple[Expr, ...]:
    """A variable for each size of each input, in order."""
    return tuple(
        expr.variable(f"{node.name}.shape[{axis}]") for node in inputs for axis in range(node.rank)
    )


def example_of(inputs: Sequence[Node], shapes: Iterable[Shape]) -> dict[Expr, int]:
    return dict(zip(variables_of(inputs), (size for shape in shapes for size in shape)))


def step_along(rank: int, axis: int | None, step: Term = 1) -> Terms:
    """A step along one axis, or along none."""
    return tuple(step if each == axis else 0 for each in range(rank))


def with_terms(params: Mapping[str, Any], change: Callable[[Expr], Any]) -> dict[str, Any]:
    """A node's parameters, with `change` of each expression. Only views hold any."""

    def changed(value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(changed, value))
        return change(value) if isinstance(value, Expr) else value

    return {key: changed(value) for key, value in params.items()}


class Sizes:
    """Works a shape out when it is first asked for, so a graph that needs none keeps no guard.

    Each size is the constant 0, or is guarded to be positive. With `as_numbers`, all are constants.
    """

    def __init__(self, guards: Guards, as_numbers: bool = False) -> None:
        self.guards, self.as_numbers = guards, as_numbers
        self.known: dict[Node, Terms] = {}

    def copy(self, example: Mapping[Expr, int]) -> "Sizes":
        other = Sizes(self.guards.copy(example), self.as_numbers)
        other.known = dict(self.known)
        return other

    def shape(self, node: Node) -> Terms:
        pending = [node]
        while pending:
            last = pending[-1]
            if unknown := [each for each in last.operands if each not in self.known]:
                pending += reversed(unknown)
            elif pending.pop() not in self.known:
                self.known[last] = self._worked_out(last)
        return tuple(map(self.guards.simplest, self.known[node]))

    def sized(self, node: Node) -> Shape:
        """The shape, as a function that is traced sees it."""
        return tuple([sized(each, self.guards) for each in self.shape(node)])

    def apply(self, rule: Callable[..., Any], nodes: Sequence[Node], **params: Any) -> Terms:
        """Run a shape rule on expressions. Whatever it compares becomes a guard."""
        shapes = [self.sized(node) for node in nodes]
        try:
            return tuple(map(term_of, rule(*shapes, **params) or ()))
        except Exception:  # it is written for ints alone, or it fails on those too
            return tuple(map(term_of, rule(*as_numbers(shapes), **params) or ()))

    def _worked_out(self, node: Node) -> Terms:
        if node.kind == "input":
            is_constant = self.as_numbers or node.single
            known = self.guards.number if is_constant else self.guards.positive
            return tuple(map(known, variables_of([node])))
        return tuple(map(self.guards.extent, self._by_rule(node)))

    def _by_rule(self, node: Node) -> Terms:
        if node.op in (RESHAPE, STRIDED):
            return tuple(node.params["shape"])
        shapes = [self.shape(each) for each in node.operands]
        if node.op is BROADCAST:
            shape = tuple(node.params["shape"])
            for size, room in zip(shapes[0][::-1], shape[::-1]):
                self.fits(size, room)
            return shape
        if node.op.shape is None or node.op is BROADCAST_LIKE:
            columns = zip(*((1,) * (node.rank - len(shape)) + shape for shape in shapes))
            return tuple(reduce(self._broadcast, column) for column in columns)
        return self.apply(node.op.shape, node.operands, **node.params)

    def fits(self, size: Term, room: Term) -> bool:
        """Whether `size` broadcasts to `room`."""
        return self.guards.holds(expr.any_of(expr.equal(size, room), expr.equal(size, 1)))

    def _broadcast(self, a: Term, b: Term) -> Term:
        guards = self.guards
        if a == 1 or b == 1:
            return a * b
        if guards.equal(a, b) or guards.equal(b, 1):
            return a
        if not guards.equal(a, 1):
            raise InputError(f"sizes {guards.value(a)} and {guards.value(b)} do not broadcast")
        return b
