"""The nodes of a plain graph in the making. Equal ones are made once."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import attrs

from tilecore.graph.accesses.walks import Walk
from tilecore.graph.folds import COMBINE
from tilecore.graph.graph import INPUT, Node, rewired
from tilecore.graph.keys import exact_key
from tilecore.graph.shifts import FULL_LIKE
from tilecore.graph.sizes import Terms
from tilecore.graph.structural import BROADCAST_LIKE, GROUP_MATMUL
from tilecore.values.expr import Term
from tilecore.values.frozen import FrozenMap


@attrs.frozen
class SymbolicAccess:
    """An `Access` whose numbers are expressions of the inputs' sizes."""

    tensor: str
    offset: Term
    shape: Terms
    strides: Terms


class PlainNodes:
    """A node's shape is a walk's extents, with 1 along idle loops. Leading ones are left out."""

    def __init__(self, tensors: Mapping[Node, Terms]) -> None:
        self.shapes: dict[Node, Terms] = {}
        self.accesses: dict[Node, SymbolicAccess] = {}
        self._tensors = tensors
        self._known: dict[Hashable, Node] = {}

    def read(self, tensor: Node, walk: Walk) -> Node:
        flat = walk.flat()
        shape = _stripped([n if live else 1 for n, live in zip(walk.extents, walk.live)])
        strides = [step for (step,) in flat.steps[len(flat.steps) - len(shape) :]]
        return self.input(tensor, flat.start[0], shape, strides)

    def input(self, tensor: Node, offset: Term, shape: Terms, strides: Sequence[Term]) -> Node:
        steps = tuple(0 if size == 1 else stride for size, stride in zip(shape, strides))
        access = SymbolicAccess(tensor.name, offset, shape, steps)
        if access not in self._known:
            node = Node(tensor.name, INPUT, tensor.dtype, len(shape), single=not _stripped(shape))
            self._known[access], self.shapes[node], self.accesses[node] = node, shape, access
        return self._known[access]

    def add(self, like: Node, new: Mapping[Node, Node], shape: Terms, **changes: Any) -> Node:
        """The operation of `like` on other operands."""
        node = rewired(like, new, rank=len(shape), **changes)
        spelt = (arg if isinstance(arg, Node) else repr(arg) for arg in node.args)
        key = (node.op, *spelt, exact_key(node.params, id))
        self.shapes[self._known.setdefault(key, node)] = shape
        return self._known[key]

    def mapped(self, like: Node, new: Mapping[Node, Node]) -> Node:
        return self.add(like, new, _broadcast([self.shapes[new.get(x, x)] for x in like.operands]))

    def folded(self, like: Node, operand: Node, from_end: Sequence[int], keepdims: bool) -> Node:
        axes = tuple(operand.rank + axis for axis in from_end)
        is_nested = operand.op is like.op and like.op.name in COMBINE
        if is_nested and not (keepdims or operand.params["keepdims"]):  # a mean of means is one
            inner, (operand,) = operand.params["axes"], operand.operands
            kept = [axis for axis in range(operand.rank) if axis not in inner]
            axes = tuple(sorted([*inner, *(kept[axis] for axis in axes)]))
        sizes = enumerate(self.shapes[operand])
        shape = tuple(1 if at in axes else n for at, n in sizes if keepdims or at not in axes)
        params = FrozenMap({"axes": axes, "keepdims": keepdims})
        return self.add(like, {like.operands[0]: operand}, shape, params=params)

    def product(self, like: Node, a: Node, b: Node, inner_axes: int) -> Node:
        left, right, own = self.shapes[a], self.shapes[b], 1 + inner_axes
        shape = (*_broadcast([left[:-own], right[:-own]]), left[-own], right[-1])
        op = like.op if inner_axes == 1 else GROUP_MATMUL
        return self.add(attrs.evolve(like, op=op, args=(a, b)), {}, shape)

    def constant(self, value: complex, dtype: str) -> Node | None:
        """A map needs an operand, so a constant reads one element. None if no input has any."""
        carrier = self._carrier(())
        return carrier and self._full_like(carrier, value, dtype)

    def empty(self, dtype: str, shape: Terms) -> Node:
        carrier = self.input(next(iter(self._tensors)), 0, shape, [0] * len(shape))
        return self._full_like(carrier, 0, dtype)

    def filled(self, node: Node, shape: Terms, exactly: bool = False) -> Node:
        """`node` broadcast to `shape`. Unless `exactly`, it may keep leading axes of size 1."""
        shape = shape if exactly else (1,) * (node.rank - len(shape)) + shape
        chain = []  # of maps, down to the first leaf, which alone needs the whole shape
        while self.shapes[node] != shape and node.kind == "map":
            if any(each.rank > len(shape) for each in node.operands):
                break
            chain.append(node)
            node = node.operands[0]
        if self.shapes[node] != shape:
            node = self._widened(node, shape)
        for user in reversed(chain):
            node = self.mapped(user, {user.operands[0]: node})
        return node

    def _widened(self, node: Node, shape: Terms) -> Node:
        if access := self.accesses.get(node):
            strides = ((0,) * len(shape) + access.strides)[len(access.strides) :]
            return self.input(node, access.offset, shape, strides)
        carrier = self._carrier(shape)
        if carrier is None or node.rank > len(shape):
            raise CannotFill
        return self.mapped(Node("", BROADCAST_LIKE, node.dtype, 0, (node, carrier)), {})

    def _carrier(self, shape: Terms) -> Node | None:
        """An input of this shape, whose values do not matter."""
        for tensor, own in self._tensors.items():
            if 0 not in own:
                return self.input(tensor, 0, shape, [0] * len(shape))
        return None

    def _full_like(self, carrier: Node, value: complex, dtype: str) -> Node:
        params = FrozenMap({"value": value, "to": dtype})
        return self.mapped(Node("", FULL_LIKE, dtype, 0, (carrier,), params, carrier.dtype), {})


class CannotFill(Exception):
    """No plain node has the shape that is needed."""


def _stripped(shape: Sequence[Term]) -> Terms:
    return tuple(shape[next((at for at, size in enumerate(shape) if size != 1), len(shape)) :])


def _broadcast(shapes: Sequence[Terms]) -> Terms:
    rank = max(map(len, shapes))
    columns = zip(*((1,) * (rank - len(shape)) + shape for shape in shapes))
    return tuple(next((size for size in column if size != 1), 1) for column in columns)
