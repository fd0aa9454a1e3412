"""An operator's dataflow graph. It holds dtypes and ranks, and serves any sizes."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Literal

import attrs

from tilecore.graph.folds import FOLDS
from tilecore.graph.positions import COUNTED
from tilecore.graph.primitive import Primitive
from tilecore.graph.structural import BROADCAST, BROADCAST_LIKE
from tilecore.values.frozen import FrozenMap
from tilecore.values.shapes import Shape, broadcast, check_extent

if TYPE_CHECKING:
    import networkx as nx

Number = bool | int | float | complex
Picker = Callable[[list[Shape]], Sequence[Shape]]


def _no_reference(*args: Any) -> Any:
    raise TypeError("an input is given, not computed")


INPUT = Primitive("input", _no_reference)


@attrs.frozen(eq=False, repr=False)
class Node:
    """One value. An input's `name` is its parameter's, with a mark if that has several views."""

    name: str
    op: Primitive
    dtype: str
    rank: int
    args: tuple["Node | Number", ...] = ()
    params: FrozenMap[Any] = attrs.Factory(FrozenMap)
    operand_dtype: str | None = None  # what a map's or a fold's operands are converted to
    single: bool = False  # an input with exactly one element
    _line: str = ""  # of the user's function, in brackets, for a refusal to name

    @cached_property
    def tensor(self) -> str:
        """The tensor that an input reads, as a kernel names it."""
        return self.name.partition("#")[0]

    @property
    def counted(self) -> bool:
        """Whether an input is positions, which only the vector unit can make."""
        return self.tensor == COUNTED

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


def needed_by(outputs: Iterable[Node], nodes: Sequence[Node]) -> set[Node]:
    """`outputs` and all that they are computed from. `nodes` has each node after its operands."""
    needed = set(outputs)
    for node in reversed(nodes):
        if node in needed:
            needed.update(node.operands)
    return needed


def rewired(node: Node, new: Mapping[Node, Node], **changes: Any) -> Node:
    """A copy of `node` with the operands that `new` gives, or itself if nothing changes."""
    args = tuple(new.get(arg, arg) if isinstance(arg, Node) else arg for arg in node.args)
    return attrs.evolve(node, args=args, **changes) if changes or args != node.args else node


def alike(keys: Iterable[Hashable]) -> tuple[tuple[int, ...], ...]:
    """The positions of equal keys, in groups."""
    groups: dict[Hashable, list[int]] = {}
    for position, key in enumerate(keys):
        groups.setdefault(key, []).append(position)
    return tuple(map(tuple, groups.values()))


# A function of the shapes of some inputs, which raises InputError if they are wrong.
ShapeRule = tuple[Callable[..., None], tuple[Node, ...]]


@attrs.frozen
class Remarks:
    """What tracing found out, beside the nodes."""

    output_names: tuple[str, ...] = ()  # if the operator gives them
    integer_scalars: bool = False  # a numpy integer meets a float, which numpy may widen
    has_views: bool = False
    sections: tuple[tuple[int, ...], ...] = ()  # where guards tell more than the nodes do
    partitions: bool = False  # a sort stands for `np.partition`


@attrs.frozen(eq=False)
class Graph:
    """`nodes` begins with the inputs that are present, and has each node after its operands."""

    nodes: tuple[Node, ...]
    inputs: tuple[Node, ...]
    outputs: tuple[Node, ...]
    rules: tuple[ShapeRule, ...] = ()
    # For each input, if any has some: the axes of size 1 that it has here but not in the call.
    unit_axes: tuple[tuple[int, ...], ...] = ()
    _remarks: Remarks = Remarks()

    @cached_property
    def output_names(self) -> tuple[str, ...]:
        """The output tensors' names in a kernel: the operator's own, or out0, out1 and so on."""
        if self._remarks.output_names:
            return self._remarks.output_names
        taken = {node.name for node in self.inputs}
        prefix = "out"
        while any(f"{prefix}{index}" in taken for index in range(len(self.outputs))):
            prefix += "_"
        return tuple(f"{prefix}{index}" for index in range(len(self.outputs)))

    @cached_property
    def anchors(self) -> tuple[Node, ...]:
        """The nodes that are neither inputs nor elementwise: what strategies match on."""
        return tuple(node for node in self.nodes if node.kind in ("fold", "other"))

    @property
    def has_views(self) -> bool:
        """Whether some input or output is not a whole dense tensor, used once."""
        return self._remarks.has_views

    @cached_property
    def sections(self) -> tuple[tuple[int, ...], ...]:
        """The positions of the outputs, in groups that have one shape at every size."""
        return self._remarks.sections or alike([self._inference.places[n] for n in self.outputs])

    @cached_property
    def _tensors(self) -> tuple[str, ...]:
        return (*(node.tensor for node in self.inputs), *self.output_names)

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
        found = self._distinct_shapes(inputs)
        return {node: found[place] for node, place in self._inference.places.items()}

    def output_shapes(self, inputs: Sequence[Shape]) -> tuple[Shape, ...]:
        """As `shapes`, for the outputs alone."""
        if self._only_broadcasts and inputs.count(inputs[0]) == len(inputs):
            return (inputs[0],) * len(self.outputs)
        return tuple(self._inference.outputs(self._distinct_shapes(inputs)))

    def _distinct_shapes(self, inputs: Sequence[Shape]) -> list[Shape]:
        found, inference = list(inputs), self._inference
        for rule, operands in inference.rules:
            rule(*operands(found))
        for node, operands in inference.steps:
            found.append(result_shape(node.op, operands(found), node.params))
        return found

    @cached_property
    def _only_broadcasts(self) -> bool:
        return not self.rules and all(node.op.shape is None for node in self.nodes)

    @cached_property
    def _inference(self) -> "_Inference":
        return _inference_for(self)


@attrs.frozen
class _Inference:
    """Most nodes have another's shape at any size. Each step works out a shape that may be new."""

    rules: list[tuple[Callable[..., None], Picker]]
    steps: list[tuple[Node, Picker]]  # a node, and what picks its operands' shapes
    outputs: Picker
    places: dict[Node, int]  # among the inputs' shapes, followed by those of the steps


def _inference_for(graph: Graph) -> _Inference:
    steps: list[tuple[Node, Picker]] = []
    places = {node: place for place, node in enumerate(graph.inputs)}
    absorbs = [{place} for place in places.values()]  # the shapes that broadcast into each
    known: dict[Any, int] = {}
    for node in graph.nodes[len(graph.inputs) :]:
        operands, new = [places[each] for each in node.operands], len(absorbs)
        if node.op.shape is None:
            place = next((each for each in operands if absorbs[each].issuperset(operands)), new)
        elif node.op is BROADCAST_LIKE:
            place = known.setdefault(frozenset(operands), new)
        elif node.kind == "fold":
            place = known.setdefault((node.op.shape, *operands, node.params), new)
            if node.params["keepdims"]:
                absorbs[operands[0]].add(place)
        else:
            place = new
        if place == new:
            steps.append((node, _picker(operands)))
            parts = operands if node.op.shape is None else ()
            absorbs.append({new}.union(*(absorbs[each] for each in parts)))
        places[node] = place
    rules = [(rule, _picker([places[each] for each in nodes])) for rule, nodes in graph.rules]
    return _Inference(rules, steps, _picker([places[each] for each in graph.outputs]), places)


def _picker(places: Sequence[int]) -> Picker:
    """It runs in every `tile`, where a comprehension would take five times as long."""
    if len(places) > 1:
        return itemgetter(*places)
    return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))


def result_shape(op: Primitive, operands: Sequence[Shape], params: dict[str, Any]) -> Shape:
    if op.shape is not None:
        shape = tuple(op.shape(*operands, **params))
    elif len(operands) == 1:
        return operands[0]
    else:
        shape = broadcast(*operands)
    if shape not in operands:
        check_extent(shape)
    return shape
