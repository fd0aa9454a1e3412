"""Adding nodes to a graph: the dtype rules, and the rewrites that change no result."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tilecore.graph.folds import FOLDS
from tilecore.graph.graph import INPUT, Graph, Node, Number, Remarks, ShapeRule, result_shape
from tilecore.graph.keys import exact_key
from tilecore.graph.maps import CAST, MAPS, WHERE
from tilecore.graph.primitive import Primitive
from tilecore.graph.shifts import FULL_LIKE
from tilecore.graph.trace.promotion import operand_dtype, with_constants_in
from tilecore.values import limits
from tilecore.values.dtypes import Array, is_inexact, promote
from tilecore.values.errors import InputError, LimitError
from tilecore.values.frozen import FrozenMap
from tilecore.values.shapes import Shape, as_shape, with_units

# An operation, and the second operand that makes it return its first.
_IDENTITIES = {"multiply": 1, "divide": 1, "power": 1, "subtract": 0}


class Builder:
    """A graph in the making, with the shapes of the call that is being traced."""

    def __init__(self) -> None:
        self.shapes: dict[Node, Shape] = {}
        self.read_shapes = False
        self.read_units = False  # a write was allowed by which sizes are 1
        self.integer_scalars = False  # one has met a float, which numpy may then widen
        self.overwritten: list[Array] = []  # constant arrays that the function has written into
        self.rules: list[ShapeRule] = []
        self._parameters: list[Any] = []
        self._known: dict[tuple[Any, ...], Node] = {}
        self._views: dict[Node, tuple[int, ...]] = {}  # inputs with axes of size 1 added

    def add_input(self, name: str, shape: Shape, dtype: str) -> Node:
        node = Node(name, INPUT, dtype, len(shape), single=all(size == 1 for size in shape))
        self.shapes[node] = shape
        return node

    def with_unit_axes(self, node: Node, axes: Sequence[int]) -> Node:
        """An input, as if it had been given with axes of size 1 at these places."""
        if not axes:
            return node
        old = [axis for axis in range(node.rank + len(axes)) if axis not in axes]
        units = tuple(sorted([*axes, *(old[axis] for axis in self._views.get(node, ()))]))
        key = (INPUT, node.name, units)
        if key not in self._known:
            shape = as_shape(with_units(self.shapes[node], axes))
            self._known[key] = self.add_input(node.name, shape, node.dtype)
            self._views[self._known[key]] = units
        return self._known[key]

    def add(self, op: Primitive, args: Sequence[Node | Number], given: dict[str, Any]) -> Node:
        params = FrozenMap({key: frozen(value) for key, value in given.items()})
        squares = op is MAPS[np.power] and args[1] == 2 and type(args[1]) is int
        if squares and isinstance(args[0], Node) and args[0].dtype != "bool":
            return self.add(MAPS[np.multiply], (args[0], args[0]), {})
        spelt = (arg if isinstance(arg, Node) else repr(arg) for arg in args)
        key = (op, *spelt, exact_key(params, self._identity))
        if key not in self._known:
            self._known[key] = self._new_node(op, tuple(args), params)
        return self._known[key]

    def add_typed(
        self,
        op: Primitive,
        args: Sequence[Node | Number],
        given: dict[str, Any],
        scalars: Mapping[int, str],
    ) -> Node:
        """As `add`, where the numbers at these positions are numpy scalars of these dtypes."""
        scalars = {at: dtype for at, dtype in scalars.items() if at or op is not WHERE}
        if not scalars or op.shape is not None or op.takes == "bool":
            return self.add(op, args, given)
        untyped = tuple(False if at in scalars else arg for at, arg in enumerate(args))
        common = operand_dtype(op, untyped, list(scalars.values()))
        self.integer_scalars |= is_inexact(common) and not all(map(is_inexact, scalars.values()))
        tensors = [at for at, arg in enumerate(args) if isinstance(arg, Node)]
        values = [at for at in tensors if at or op is not WHERE]
        args = list(args)
        if operand_dtype(op, tuple(args)) == common:
            return self.add(op, args, given)
        for at in values:
            args[at] = self.add(CAST, [args[at]], {"to": common})
        if not values:  # a choice between two numbers
            at = min(scalars)
            args[at] = self.add(FULL_LIKE, args[:1], {"value": args[at], "to": common})
        return self.add(op, args, given)

    def traced_shape(self, node: Node) -> Shape:
        return self.shapes[node]

    def require(self, rule: Callable[..., None], nodes: tuple[Node, ...]) -> None:
        rule(*(self.shapes[node] for node in nodes))
        self.rules.append((rule, nodes))

    def check_fresh(self, operand: Any) -> None:
        if isinstance(operand, np.ndarray) and any(
            np.may_share_memory(operand, each) for each in self.overwritten
        ):
            raise InputError(
                "this constant array was written into under another name; "
                "start from np.zeros_like of a tensor"
            )

    def finish(self, outputs: Sequence[Node], names: Sequence[str] = ()) -> Graph:
        """The graph, without the nodes that no output needs."""
        needed = set(outputs)
        for node in reversed(self.shapes):
            if node in needed:
                needed.update(node.operands)
        given = [node for node in self.shapes if node.op is INPUT and node not in self._views]
        inputs = tuple(self._as_used(node, needed) for node in given)
        rest = tuple(node for node in self.shapes if node in needed and node.op is not INPUT)
        rules = tuple(rule for rule in self.rules if set(rule[1]) <= set(inputs))
        self.read_shapes |= len(rules) < len(self.rules)  # the others hold for these sizes
        units = tuple(self._views.get(node, ()) for node in inputs)
        remarks = Remarks(tuple(names), self.read_units, self.integer_scalars)
        units = units if any(units) else ()
        return Graph(inputs + rest, inputs, tuple(outputs), rules, units, remarks)

    def _identity(self, parameter: Any) -> int:
        self._parameters.append(parameter)  # so that no other object gets its id
        return id(parameter)

    def _as_used(self, given: Node, needed: set[Node]) -> Node:
        used = [
            node for node in (given, *self._views) if node.name == given.name and node in needed
        ]
        if len(used) > 1:
            shapes = " and as ".join(str(list(self.shapes[node])) for node in used)
            raise InputError(f"input {given.name} is used as {shapes}; make it an input for each")
        return used[0] if used else given

    def _new_node(
        self, op: Primitive, args: tuple[Node | Number, ...], params: FrozenMap[Any]
    ) -> Node:
        operands = [arg for arg in args if isinstance(arg, Node)]
        common = None
        if op.shape is None or FOLDS.get(op.name) is op:
            common = operand_dtype(op, args)
            op, args = with_constants_in(common, op, args)
            dtype = op.dtype(*[common] * len(args), **params) if op.dtype else common
        elif len(operands) < len(args):
            raise InputError(f"the operands of {op.name} must be tensors, not numbers")
        else:
            dtypes = [operand.dtype for operand in operands]
            dtype = op.dtype(*dtypes, **params) if op.dtype else promote(*dtypes)
        if operands[0].dtype == dtype and _changes_nothing(op, args):
            return operands[0]
        if len(self.shapes) >= limits.GRAPH_NODES:
            raise LimitError(f"the graph has more than {limits.GRAPH_NODES} nodes, the limit")
        shape = result_shape(op, [self.shapes[operand] for operand in operands], params)
        node = Node(f"%{len(self.shapes)}", op, dtype, len(shape), args, params, common)
        self.shapes[node] = shape
        return node


def frozen(value: Any) -> Any:
    """An attribute or a parameter as plain Python that can be hashed."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    return tuple(map(frozen, value)) if isinstance(value, list | tuple | range) else value


def _changes_nothing(op: Primitive, args: tuple[Node | Number, ...]) -> bool:
    if op is CAST or op is MAPS[np.positive]:
        return True
    if op is MAPS[np.multiply] and args[0] == 1:
        return True
    is_identity = MAPS.get(op.reference) is op and args[-1] == _IDENTITIES.get(op.name)
    return is_identity and repr(args[-1]) != "-0.0"  # -0.0 - -0.0 is 0.0
