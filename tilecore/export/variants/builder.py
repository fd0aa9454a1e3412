"""Tracing an operator with its ranks and axes watched, so that one graph serves many."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from tilecore.export.variants.shapes import ShapeTerms
from tilecore.export.variants.variables import part
from tilecore.graph.graph import Graph, Node, Number
from tilecore.graph.primitive import Primitive
from tilecore.graph.shifts import CROP, PAD
from tilecore.graph.structural import BROADCAST_LIKE, TRANSPOSE
from tilecore.graph.trace.builder import Builder
from tilecore.values import expr
from tilecore.values.expr import Expr, Term
from tilecore.values.frozen import FrozenMap
from tilecore.values.shapes import Shape
from tilecore.values.watched import LENGTH, Guards, example_of, is_watched, length, term_of

# What a tracer may use of its builder and learn nothing of ranks, axes or sizes, but by a guard.
_RANK_FREE = {"add", "add_input", "add_typed", "check_fresh", "finish", "require", "traced_shape"}
_RANK_FREE |= {"integer_scalars", "overwritten"}


class NeedsRanks(BaseException):
    """The function uses sizes or views, so its graph holds for these ranks and axes alone.

    It is no `Exception`, so that the function cannot catch it.
    """


class WatchingBuilder:
    """Stands in for a `Builder`. Its nodes have a watched `rank`, `single` and `params`."""

    def __init__(self, inputs: Sequence[str], guards: Guards) -> None:
        self._builder, self._inputs, self._guards = Builder(), inputs, guards
        self._ranks: dict[Node, Term] = {}
        self._params: dict[tuple[object, ...], list[Mapping[str, Any]]] = {}
        self.shape_terms = ShapeTerms()

    def __getattr__(self, name: str) -> Any:
        if name not in _RANK_FREE:
            raise NeedsRanks
        return getattr(self._builder, name)

    def __setattr__(self, name: str, value: object) -> None:
        object.__setattr__(self._builder if name in _RANK_FREE else self, name, value)

    def add_input(self, name: str, shape: Shape, dtype: str) -> Node:
        node, at = self._builder.add_input(name, shape, dtype), self._inputs.index(name)
        self.shape_terms.add_input(node, part("shape", at))
        self._watch(node, part("rank", at))
        object.__setattr__(node, "single", self._guards.watch(part("single", at), node.single))
        return node

    def add(self, op: Primitive, args: Sequence[Node | Number], given: dict[str, Any]) -> Node:
        return self.add_typed(op, args, given, {})

    def add_typed(
        self,
        op: Primitive,
        args: Sequence[Node | Number],
        given: dict[str, Any],
        scalars: Mapping[int, str],
    ) -> Node:
        # Whether two nodes are one, or have one shape, rests on whether their parameters are equal.
        watched = {name: x for name, x in given.items() if is_watched(x)}
        siblings = self._params.setdefault(tuple(x for x in args if isinstance(x, Node)), [])
        for other in siblings:
            for name in other.keys() & given.keys():
                self._compare(other[name], given[name])
        siblings += [given] * bool(given)
        if watched and op.dtype:
            op.dtype(*[x.dtype for x in args if isinstance(x, Node)], **given)  # for its guards
        with self._unwatched():
            plain = {name: example_of(x) for name, x in given.items()}
            node = self._builder.add_typed(op, args, plain, scalars)
        if node not in self._ranks:
            kept = {k: x if type(x) is not list else tuple(x) for k, x in watched.items()}
            object.__setattr__(node, "params", FrozenMap(node.params | kept))
            self._adopt(node)
        return node

    def traced_shape(self, node: Node) -> Shape:
        shape: Shape = self._guards.watch(self.shape_terms.of(node), self._builder.shapes[node])
        return shape

    def require(self, rule: Callable[..., None], nodes: tuple[Node, ...]) -> None:
        with self._unwatched():
            self._builder.require(rule, nodes)

    def finish(self, *given: Any) -> Graph:
        with self._unwatched():
            return self._builder.finish(*given)

    def _compare(self, one: object, other: object) -> None:
        if is_watched(one) or is_watched(other):
            self._guards.note_same(one, other)

    @contextmanager
    def _unwatched(self) -> Iterator[None]:
        """What a shape rule learns needs no guard, since the tiler calls the rule itself."""
        try:
            with self._guards.switched(False):
                yield
        except Exception:
            self._guards.failed = True
            raise

    def _adopt(self, node: Node) -> None:
        for each in node.operands:
            if each not in self._ranks:  # a cast that the builder has added
                self._adopt(each)
        self.shape_terms.add(node)
        ranks = [self._ranks[each] for each in node.operands]
        if node.op.shape is None or node.op is BROADCAST_LIKE:
            rank = _widest(ranks)
        elif node.op in (TRANSPOSE, PAD, CROP):
            rank = ranks[0]
        elif node.kind == "fold":
            rank = ranks[0] - (
                0 if node.params["keepdims"] else term_of(length(node.params["axes"]))
            )
        else:
            rank = expr.apply(LENGTH, self.shape_terms.of(node))
        self._watch(node, rank)

    def _watch(self, node: Node, rank: Term) -> None:
        self._ranks[node] = rank
        object.__setattr__(node, "rank", self._guards.watch(rank, node.rank))


def _widest(ranks: Sequence[Term]) -> Term:
    """One form for each set of ranks, so that nodes with the same inputs need no guard to agree."""
    parts: set[Term] = set()
    for rank in ranks:
        parts.update(rank.args if isinstance(rank, Expr) and rank.op is expr.MAX else [rank])
    first, *rest = sorted(parts, key=lambda x: x._order if isinstance(x, Expr) else (True, "", x))
    return expr.apply(expr.MAX, first, *rest) if rest else first
