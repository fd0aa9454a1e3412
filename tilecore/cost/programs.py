"""What each block does between barriers, as a tree in which equal stretches are one node.

A million equal passes make twenty nodes, and blocks that do the same share their root.
"""

from collections.abc import Callable, Sequence
from itertools import groupby

import numpy as np

from tilecore.cost.orders import Order, Orders
from tilecore.device.log import Batch, Log, Loop, Step
from tilecore.values.dtypes import Array

NOTHING = 0
_MANY_PASSES = 256
_Stretches = tuple[Array, Array, Array]


class Programs:
    """`roots[phase, block]` is a node. A node is a run of orders, or one node and then another."""

    def __init__(self, log: Log, orders: Orders) -> None:
        self._orders = orders
        self.runs: dict[int, tuple[Order, ...]] = {NOTHING: ()}
        self.pairs: dict[int, tuple[int, int]] = {}
        self.clocks: list[frozenset[int]] = [frozenset()]  # those that each node involves
        self._known: dict[tuple[Order, ...] | tuple[int, int], int] = {(): NOTHING}
        phases = [_between_barriers(batch.items) for batch in log.blocks.batches]
        self.roots = np.zeros((len(phases[0]), log.launch.block_dim), np.int64)
        for batch, parts in zip(log.blocks.batches, phases):
            for phase, items in enumerate(parts):
                self.roots[phase, batch.values] = self._passes(items)

    def _run(self, orders: tuple[Order, ...]) -> int:
        node = self._known.setdefault(orders, len(self.clocks))
        if node == len(self.clocks):
            self.runs[node] = orders
            self.clocks.append(frozenset().union(*(order.clocks for order in orders)))
        return node

    def _then(self, first: int, second: int) -> int:
        if NOTHING in (first, second):
            return first or second
        node = self._known.setdefault((first, second), len(self.clocks))
        if node == len(self.clocks):
            self.pairs[node] = first, second
            ones, others = self.clocks[first], self.clocks[second]
            self.clocks.append(ones if ones is others or ones >= others else ones | others)
        return node

    def _repeat(self, node: int, count: int) -> int:
        whole = node if count % 2 else NOTHING
        if count < 2:
            return whole
        return self._then(self._repeat(self._then(node, node), count // 2), whole)

    def _passes(self, items: Sequence[Step | Loop]) -> Array:
        """The node of each pass that takes these items: one, if they all share it."""
        parts = []
        for is_loop, group in groupby(items, lambda item: isinstance(item, Loop)):
            if is_loop:
                parts += [self._loop(loop) for loop in group if isinstance(loop, Loop)]
            else:
                orders = tuple(self._orders[step] for step in group if isinstance(step, Step))
                parts.append(np.array([self._run(orders)]))
        while len(parts) > 1:
            joined = [_each(self._then, a, b) for a, b in zip(parts[::2], parts[1::2])]
            parts = joined + parts[2 * len(joined) :]
        return parts[0] if parts else np.array([NOTHING])

    def _loop(self, loop: Loop) -> Array:
        """The node of a whole loop, in each pass that encloses it."""
        stretches = [self._stretches(batch) for batch in loop.batches]
        if (nodes := self._in_turn(stretches)) is None:
            nodes = self._merged(stretches)
        return nodes[:1] if (nodes == nodes[0]).all() else nodes

    def _in_turn(self, stretches: Sequence[_Stretches]) -> Array | None:
        """The common case, which needs no sorting: each pass takes the classes in their order."""
        size = max(int(parents[-1]) for parents, _, _ in stretches) + 1
        if size < _MANY_PASSES:
            return None
        whole, latest = np.full(size, NOTHING), np.full(size, np.iinfo(np.int64).min)
        for parents, values, nodes in stretches:
            if (parents[1:] == parents[:-1]).any() or (values < latest[parents]).any():
                return None
            whole[parents], latest[parents] = _each(self._then, whole[parents], nodes), values
        return whole

    def _merged(self, stretches: Sequence[_Stretches]) -> Array:
        parents, values, nodes = (np.concatenate(column) for column in zip(*stretches))
        order = np.lexsort((values, parents))
        parents, nodes = parents[order], nodes[order]
        while len(parents) > parents[-1] + 1:
            place = np.arange(len(parents)) - np.searchsorted(parents, parents)
            followed = np.append(parents[1:] == parents[:-1], False)
            left = np.flatnonzero(place % 2 == 0)
            right = np.where(followed[left], nodes.take(left + 1, mode="clip"), NOTHING)
            parents = parents[left]
            nodes = np.broadcast_to(_each(self._then, nodes[left], right), len(left))
        return nodes

    def _stretches(self, batch: Batch) -> _Stretches:
        """The parent, first loop value and node of each stretch of equal passes."""
        parents, values = batch.parents, batch.values
        nodes = self._passes(batch.items)
        begins = np.ones(len(values) + 1, np.bool_)
        ends = values + batch.spans()
        begins[1:-1] = (parents[1:] != parents[:-1]) | (values[1:] != ends[:-1])
        if len(nodes) > 1:
            begins[1:-1] |= nodes[1:] != nodes[:-1]
        edges = np.flatnonzero(begins)
        first = edges[:-1]
        counts = ends[edges[1:] - 1] - values[first]
        repeated = _each(self._repeat, nodes.take(first, mode="clip"), counts)
        return parents[first], values[first], np.broadcast_to(repeated, len(first))


def _between_barriers(items: Sequence[Step | Loop]) -> list[list[Step | Loop]]:
    phases: list[list[Step | Loop]] = [[]]
    for item in items:
        if isinstance(item, Step) and item.kind == "barrier":
            phases.append([])
        else:
            phases[-1].append(item)
    return phases


def _each(function: Callable[[int, int], int], left: Array, right: Array) -> Array:
    """`function` of each pair, called once for each distinct one. One result stands for all."""
    if len(left) == len(right) == 1:
        return np.array([function(int(left[0]), int(right[0]))])
    base = int(right.max()) + 1
    keys = left * base + right
    changes = np.flatnonzero(keys[1:] != keys[:-1]) + 1
    if not len(changes):
        return np.array([function(*divmod(int(keys[0]), base))])
    distinct, places = np.unique(keys[np.append(0, changes)], return_inverse=True)
    found = np.array([function(*divmod(key, base)) for key in distinct.tolist()])[places]
    return np.repeat(found, np.diff(changes, prepend=0, append=len(keys)))
