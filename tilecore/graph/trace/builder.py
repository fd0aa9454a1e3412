"""Adding nodes to a graph: the dtype rules, and the rewrites that change no result."""

from collections.abc import Callable, Mapping, Sequence
from inspect import currentframe
from math import prod
from typing import Any

import numpy as np

from tilecore.graph.folds import FOLDS
from tilecore.graph.graph import (
    INPUT,
    Graph,
    Node,
    Number,
    Remarks,
    ShapeRule,
    needed_by,
    result_shape,
)
from tilecore.graph.keys import exact_key
from tilecore.graph.maps import CAST, MAPS, WHERE
from tilecore.graph.primitive import Primitive
from tilecore.graph.shifts import CROP, FULL_LIKE
from tilecore.graph.size import term_of
from tilecore.graph.sizes import Sizes, example_of, with_terms
from tilecore.graph.sorting import ARGSORT, SORT
from tilecore.graph.structural import EXPAND, STRIDED
from tilecore.graph.trace.promotion import operand_dtype, with_constants_in
from tilecore.graph.trace.sorting import narrowed
from tilecore.values import limits
from tilecore.values.dtypes import Array, is_inexact, promote
from tilecore.values.errors import InputError, LimitError, calling_line
from tilecore.values.expr import Expr
from tilecore.values.frozen import FrozenMap
from tilecore.values.guards import Guards
from tilecore.values.shapes import Shape

# An operation, and the second operand that makes it return its first.
_IDENTITIES = {"multiply": 1, "divide": 1, "power": 1, "subtract": 0}


class Builder:
    """A graph in the making, with the shapes of the call that is being traced."""

    def __init__(self, as_numbers: bool = False) -> None:
        self.shapes: dict[Node, Shape] = {}
        self._example: dict[Expr, int] = {}
        self.sizes = Sizes(Guards(self._example), as_numbers)
        self.finds_means = False  # a sum over its own count, which then need not be a number
        self.crops_on_numbers = False  # were sizes numbers, one of its views would be a crop
        self.integer_scalars = False  # one has met a float, which numpy may then widen
        self.overwritten: list[Array] = []  # constant arrays that the function has written into
        self.most_apart = limits.GRAPH_NODES  # elements of a window that each get their own nodes
        self.unfit: Any = None  # the constant array that was refused, where a tensor would do
        self.dense: set[Node] = set()  # new tensors that numpy would make in row-major order
        self.partitions = False  # a sort stands for a partition, whose order numpy leaves open
        self.constants: dict[Node, Array] = {}  # the arrays that nodes stand for
        self.long_constants: dict[Node, Array] = {}  # those that take many steps to compute
        self.inputs: list[Any] = []  # the tensors that the function was called with
        self.returned: dict[Node, int] = {}  # those of them that it returns, and where
        # For the result of `x[key] = value` on an input: that input, the key and the value.
        self.slice_writes: dict[Node, tuple[Node, tuple[Any, ...], Node]] = {}
        self.rules: list[ShapeRule] = []
        self._parameters: list[Any] = []
        self._known: dict[tuple[Any, ...], Node] = {}

    def add_input(self, name: str, shape: Shape, dtype: str) -> Node:
        node = Node(name, INPUT, dtype, len(shape), single=all(size == 1 for size in shape))
        self.shapes[node] = shape
        self._example |= example_of([node], [shape])
        return node

    def is_input(self, tensor: Any) -> bool:
        """Whether it is an input itself, and no copy, and has not been written into."""
        return any(tensor is each for each in self.inputs) and tensor.node.op is INPUT

    def fits(self, shape: Sequence[int], room: Sequence[int]) -> bool:
        """Whether a shape broadcasts to `room`, by their last axes."""
        pairs = zip(shape[::-1], room[::-1])
        return all(self.sizes.fits(term_of(size), term_of(most)) for size, most in pairs)

    def with_unit_axes(self, node: Node, axes: Sequence[int]) -> Node:
        """`node` with axes of size 1 at these places."""
        if axes and node.op is EXPAND:
            old = [axis for axis in range(node.rank + len(axes)) if axis not in axes]
            node, axes = node.operands[0], sorted([*axes, *(old[a] for a in node.params["axes"])])
        return self.add(EXPAND, [node], {"axes": axes}) if axes else node

    def add(self, op: Primitive, args: Sequence[Node | Number], given: dict[str, Any]) -> Node:
        params = FrozenMap({key: frozen(value) for key, value in given.items()})
        squares = op is MAPS[np.power] and args[1] == 2 and type(args[1]) is int
        if squares and isinstance(args[0], Node) and args[0].dtype != "bool":
            return self.add(MAPS[np.multiply], (args[0], args[0]), {})
        is_slice_of_sort = op in (STRIDED, CROP) and getattr(args[0], "op", None) in (SORT, ARGSORT)
        if is_slice_of_sort and (shorter := narrowed(self, op, args[0], params)):  # type: ignore[arg-type]
            return shorter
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

    def mean_for(self, total: Node, count: Any) -> Node | None:
        """`total / count`, if that is a sum over the number of its terms, for any sizes."""
        if not (self.finds_means and total.op is FOLDS["sum"] and is_inexact(total.dtype)):
            return None
        shape = self.sizes.shape(total.operands[0])
        terms = self.sizes.guards.simplest(prod(shape[axis] for axis in total.params["axes"]))
        is_mean = terms is term_of(count)
        return self.add(FOLDS["mean"], total.args, dict(total.params)) if is_mean else None

    def traced_shape(self, node: Node) -> Shape:
        """The shape, for a check that decides nothing but whether the function is valid."""
        return self.sizes.sized(node)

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
        needed = needed_by(outputs, list(self.shapes))
        inputs = tuple(node for node in self.shapes if node.op is INPUT)
        rest = tuple(node for node in self.shapes if node in needed and node.op is not INPUT)
        remarks = Remarks(tuple(names), self.integer_scalars, partitions=self.partitions)
        return Graph(inputs + rest, inputs, tuple(outputs), tuple(self.rules), (), remarks)

    def _identity(self, parameter: Any) -> int:
        self._parameters.append(parameter)  # so that no other object gets its id
        return id(parameter)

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
        if operands and operands[0].dtype == dtype and _changes_nothing(op, args):
            return operands[0]
        if len(self.shapes) >= limits.GRAPH_NODES:
            raise LimitError(f"the graph has more than {limits.GRAPH_NODES} nodes, the limit")
        numbers = with_terms(params, self.sizes.guards.value)
        shape = result_shape(op, [self.shapes[operand] for operand in operands], numbers)
        if len(shape) > limits.RANK:
            raise LimitError(f"a value has rank {len(shape)}; the limit is {limits.RANK}")
        line = calling_line(currentframe(), "tilecore.graph.operator")
        node = Node(f"%{len(self.shapes)}", op, dtype, len(shape), args, params, common, line=line)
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
