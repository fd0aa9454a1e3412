"""An operator's dataflow graph. It holds dtypes and ranks, and serves any sizes."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import attrs

from tilecore.graph.folds import FOLDS
from tilecore.graph.primitive import Primitive
from tilecore.graph.structural import BROADCAST, BROADCAST_LIKE
from tilecore.values.frozen import FrozenMap
from tilecore.values.shapes import Shape, broadcast, check_extent

if TYPE_CHECKING:
    import networkx as nx

Number = bool | int | float | complex


def _no_reference(*args: Any) -> Any:
    raise TypeError("an input is given, not computed")


INPUT = Primitive("input", _no_reference)


@attrs.frozen(eq=False, repr=False)
class Node:
    """One value. An input's `name` is its parameter's, which is also its tensor's in a kernel."""

    name: str
    op: Primitive
    dtype: str
    rank: int
    args: tuple["Node | Number", ...] = ()
    params: FrozenMap[Any] = attrs.Factory(FrozenMap)
    operand_dtype: str | None = None  # what a map's or a fold's operands are converted to
    single: bool = False  # an input with exactly one element

    @cached_property
    def kind(self) -> Literal["input", "map", "fold", "other"]:
        if self.op is INPUT:
            return "input"
        if self.op.shape is None or self.op in (BROADCAST, BROADCAST_LIKE):
            return "map"
        return "fold" if FOLDS.get(self.op.name) is self.op else "other"

    @cached_property
    def operands(self) -> tuple["Node", ...]:
        """The arguments that are tensors."""
        return tuple(arg for arg in self.args if isinstance(arg, Node))

    @cached_property
    def sources(self) -> tuple["Node", ...]:
        """The operands whose values it uses, not only their shapes."""
        return self.operands[:1] if self.op is BROADCAST_LIKE else self.operands

    def __repr__(self) -> str:
        return self.name

    def __str__(self) -> str:
        if self.op is INPUT:
            return f"{self.name}: {self.dtype}"
        parts = [*map(repr, self.args), *(f"{key}={value}" for key, value in self.params.items())]
        return f"{self.name}: {self.dtype} = {self.op.name}({', '.join(parts)})"


def region(outputs: Iterable[Node], stop: Collection[Node] = ()) -> tuple[list[Node], list[Node]]:
    """The leaves and the maps of the elementwise region that ends in `outputs`.

    A leaf is a node that is no map, or is in `stop`. Each map comes after its operands.
    """
    leaves: list[Node] = []
    maps: list[Node] = []
    seen: set[Node] = set()
    pending = [(node, False) for node in reversed(list(outputs))]
    while pending:
        node, operands_done = pending.pop()
        if operands_done:
            maps.append(node)
        elif node not in seen:
            seen.add(node)
            if node.kind != "map" or node in stop:
                leaves.append(node)
            else:
                pending += [(node, True), *((each, False) for each in reversed(node.sources))]
    return leaves, maps


# A function of the shapes of some inputs, which raises InputError if they are wrong.
ShapeRule = tuple[Callable[..., None], tuple[Node, ...]]


@attrs.frozen(eq=False)
class Graph:
    """`nodes` begins with the inputs that are present, and has each node after its operands."""

    nodes: tuple[Node, ...]
    inputs: tuple[Node, ...]
    outputs: tuple[Node, ...]
    rules: tuple[ShapeRule, ...] = ()

    @cached_property
    def output_names(self) -> tuple[str, ...]:
        """The output tensors' names in a kernel: out0, out1 and so on, unless an input has it."""
        taken = {node.name for node in self.inputs}
        prefix = "out"
        while any(f"{prefix}{index}" in taken for index in range(len(self.outputs))):
            prefix += "_"
        return tuple(f"{prefix}{index}" for index in range(len(self.outputs)))

    @cached_property
    def anchors(self) -> tuple[Node, ...]:
        """The nodes that are neither inputs nor elementwise: what strategies match on."""
        return tuple(node for node in self.nodes if node.kind in ("fold", "other"))

    @cached_property
    def digraph(self) -> "nx.DiGraph[Node]":
        """The same graph for networkx, with an edge from each operand to its user."""
        import networkx as nx  # costs as much as numpy, and plain tiling never needs it

        digraph: nx.DiGraph[Node] = nx.DiGraph()
        digraph.add_nodes_from(self.nodes)
        digraph.add_edges_from((each, node) for node in self.nodes for each in node.operands)
        return digraph

    def shapes(self, inputs: Sequence[Shape]) -> dict[Node, Shape]:
        """Every node's shape. Raises InputError if the inputs do not go together."""
        found = dict(zip(self.inputs, inputs))
        for rule, nodes in self.rules:
            rule(*[found[node] for node in nodes])
        for node, source, others in self._shape_steps:
            if source is not None:
                shape = found[source]
                for other in others:
                    if found[other] != shape and not _fits_into(found[other], shape):
                        break
                else:
                    found[node] = shape
                    continue
            found[node] = result_shape(node.op, [found[n] for n in node.operands], node.params)
        return found

    @cached_property
    def _shape_steps(self) -> list[tuple[Node, Node | None, tuple[Node, ...]]]:
        """Each computed node. A map mostly has its first operand's shape, which is quick to see."""
        return [
            (node, node.operands[0] if node.op.shape is None else None, node.operands[1:])
            for node in self.nodes[len(self.inputs) :]
        ]


def _fits_into(small: Shape, large: Shape) -> bool:
    """The usual ways to broadcast: as a tail, or along the last axis."""
    return small == large[len(large) - len(small) :] or (bool(large) and small == (*large[:-1], 1))


def result_shape(op: Primitive, operands: list[Shape], params: dict[str, Any]) -> Shape:
    if op.shape is not None:
        shape = tuple(op.shape(*operands, **params))
    elif len(operands) == 1:
        return operands[0]
    else:
        shape = broadcast(*operands)
    if shape not in operands:
        check_extent(shape)
    return shape
