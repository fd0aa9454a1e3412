"""Rewrites: what users spell out becomes the primitive that has a strategy."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from tilecore.graph.graph import INPUT, Node, rewired
from tilecore.graph.loops import Looped, looped
from tilecore.graph.positions import POSITIONS
from tilecore.graph.shifts import FULL_LIKE
from tilecore.graph.size import as_numbers
from tilecore.graph.structural import BROADCAST, EXPAND, TRANSPOSE
from tilecore.graph.trace.builder import Builder
from tilecore.graph.trace.stacks import as_tensor
from tilecore.graph.trace.tracer import Tracer
from tilecore.values.dtypes import Array
from tilecore.values.errors import PluginError, crash_text
from tilecore.values.expr import Expr, Term
from tilecore.values.shapes import Shape


def _names(given: str | Sequence[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


@attrs.frozen(eq=False)
class Rewrite:
    """A row of the table. `apply` is asked at each node whose primitive is named in `ops`.

    It returns a tensor to take the node's place, or None.
    """

    name: str
    ops: tuple[str, ...] = attrs.field(converter=_names)
    apply: Callable[["Site"], Any]


class Site:
    """A node of a traced function, as a rewrite sees it."""

    def __init__(self, builder: Builder, node: Node, outputs: Sequence[Node], new: Any) -> None:
        self.node = node
        self._builder, self._outputs, self._new = builder, outputs, new
        self._measured: set[Node] = set()

    def tensor(self, node: Node) -> Any:
        """The node's value, for numpy and for primitives to work on."""
        return Tracer(self._builder, node)

    def shape(self, node: Node) -> Shape:
        """In plain numbers. If the rewrite is made, the trace then holds for these alone."""
        self._measured.add(node)
        return self._builder.shapes[node]

    def loops(self, node: Node) -> Looped:
        """The node as a view of another, in plain numbers as for `shape`."""
        return looped(node, self.shape, self._builder.sizes.guards.value)

    def constant(self, node: Node) -> Array | None:
        """An array that broadcasts to the node's values, if no input's values matter to them."""
        if node in self._builder.constants:
            return self._builder.constants[node]
        if node.op is FULL_LIKE:
            return np.asarray(node.op.reference(np.zeros((1,) * node.rank), **node.params))
        if node.op is INPUT or (node.op.shape and node.op not in (POSITIONS, EXPAND, BROADCAST)):
            return None
        args = []
        for arg in node.args:
            args.append(self.constant(arg) if isinstance(arg, Node) else arg)
            if args[-1] is None:
                return None
        with np.errstate(all="ignore"):
            value = args[0] if node.op is BROADCAST else node.op.reference(*args, **node.params)
        return np.asarray(value)

    def alone_needs(self, node: Node) -> bool:
        """Whether the outputs need `node` only by way of this site."""
        return node not in _in_order(self._outputs, self._new, self.node)


def rewritten(
    builder: Builder, outputs: Sequence[Node], table: Sequence[Rewrite]
) -> tuple[Sequence[Node], tuple[Rewrite, ...], tuple[Term, ...]]:
    """The new outputs, the rows that were used, and the sizes under 2 that the others saw.

    The last nodes are asked first.
    """
    ops = {name for row in table for name in row.ops}
    sites = [node for node in builder.shapes if node.op.name in ops]
    needed = set(_in_order(outputs, {})) if sites else set()
    new: dict[Node, Node] = {}
    used: set[Rewrite] = set()
    measured: set[Node] = set()
    for node in reversed(sites):
        for row in table if node in needed else ():
            site = Site(builder, node, outputs, new)
            if node.op.name in row.ops and (found := _ask(row, site)):
                new[node] = found
                used.add(row)
                needed = set(_in_order(outputs, new))
                break
            measured |= site._measured
    units = _units(builder, measured)
    if not new:
        return outputs, (), units
    made: dict[Node, Node] = {}
    shapes = {node: shape for node, shape in builder.shapes.items() if node.op is INPUT}
    for node in _in_order(outputs, new):
        if node in new or node.op is INPUT:
            made[node] = made[new[node]] if node in new else node
        elif node.op is TRANSPOSE and _undoes(node, turned := made[node.operands[0]]):
            made[node] = turned.operands[0]
        else:
            made[node] = rewired(node, made, name=f"%{len(shapes)}")
            shapes[made[node]] = builder.shapes[node]
    builder.shapes = shapes
    return [made[node] for node in outputs], tuple(row for row in table if row in used), units


def _units(builder: Builder, nodes: Iterable[Node]) -> tuple[Term, ...]:
    """A window with one place is no window, so a row that sees one may say no for that alone."""
    small = [node for node in nodes if min(builder.shapes[node], default=2) < 2]
    if not small:
        return ()
    sizes = builder.sizes.copy(builder.sizes.guards.example)  # so that the trace gains no guard
    terms = (size for node in small for size in sizes.shape(node) if isinstance(size, Expr))
    return tuple({size for size in terms if sizes.guards.value(size) < 2})


def _undoes(node: Node, turned: Node) -> bool:
    order = turned.params["axes"] if turned.op is TRANSPOSE else ()
    return bool(order) and [order[axis] for axis in node.params["axes"]] == sorted(order)


def _ask(row: Rewrite, site: Site) -> Node | None:
    builder, old = site._builder, site.node
    try:
        result = as_tensor(row.apply(site))
    except Exception as error:
        raise PluginError(f"the rewrite {row.name} failed: {crash_text(error)}") from error
    if result is None:
        return None
    like = site.tensor(old)
    if not isinstance(result, Tracer) or (result.shape, result.dtype) != (like.shape, like.dtype):
        raise PluginError(f"the rewrite {row.name} gave {result!r} for {like!r}")
    if old in _in_order([result.node], {}):
        raise PluginError(f"the rewrite {row.name} computes a value from itself")
    for node in builder.shapes:
        if node in site._measured:
            as_numbers(builder.sizes.sized(node))
    return result.node


def _in_order(
    outputs: Sequence[Node], new: dict[Node, Node], stop: Node | None = None
) -> Iterator[Node]:
    """What the outputs need, each after its operands or after the node that takes its place."""
    seen = {stop}
    pending = [(node, False) for node in reversed(outputs)]
    while pending:
        node, is_ready = pending.pop()
        if is_ready:
            yield node
        elif node not in seen:
            seen.add(node)
            before = (new[node],) if node in new else node.operands
            pending += [(node, True), *((each, False) for each in reversed(before))]
