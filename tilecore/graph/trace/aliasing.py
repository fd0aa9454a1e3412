"""The memory behind traced tensors, so that a view and its base see each other's writes.

Values are worked out when they are read. So a write that the graph cannot carry back to the base
is refused only if the function goes on to read the base.
"""

from collections.abc import Callable
from functools import cache

from tilecore.graph.graph import Node

Lazy = Callable[[], Node]


class Cell:
    """A tensor that owns its memory."""

    locked = False
    in_order = True  # it is all of its owner's memory, in the same order

    @property
    def read_only(self) -> bool:
        return self.locked

    def __init__(self, node: Node) -> None:
        self._first = node
        self._value: Lazy = lambda: node

    def like(self) -> Node:
        """A node of its shape and dtype, which no write changes."""
        return self._first

    def value(self) -> Lazy:
        """What it holds now. This stays the same object until the next write."""
        return self._value

    def write(self, value: Lazy) -> None:
        self._value = value


class View(Cell):
    """`forward` of its base. `backward` gives the base for a new value; None forbids writes."""

    def __init__(
        self,
        base: Cell,
        forward: Callable[[Node], Node],
        backward: Callable[[Node], Node] | None,
        in_order: bool = False,
    ) -> None:
        self.base, self._forward, self._backward = base, forward, backward
        self.locked, self.in_order = backward is None, in_order and base.in_order
        self._source: Lazy | None = None
        self._like: Node | None = None

    @property
    def read_only(self) -> bool:
        return self.locked or self.base.read_only

    def like(self) -> Node:
        self._like = self._like or self.value()()
        return self._like

    def value(self) -> Lazy:
        source = self.base.value()
        if source is not self._source:
            self._source, self._value = source, cache(lambda: self._forward(source()))
        return self._value

    def write(self, value: Lazy) -> None:
        backward = self._backward
        assert backward is not None
        self.base.write(cache(lambda: backward(value())))
        self._source, self._value = self.base.value(), value


class Part(View):
    """A slice. `merged` gives the base with a new value in the slice's place."""

    def __init__(
        self,
        base: Cell,
        where: object,
        forward: Callable[[Node], Node],
        merged: Callable[[Node], Node],
    ) -> None:
        super().__init__(base, forward, merged)
        self.where, self._merged = where, merged

    def write(self, value: Lazy) -> None:
        whole = self._merged(value())  # now, since it reads the rest of the base
        self.base.write(lambda: whole)
