"""Where to cut a graph.

It starts from the finest cut that makes sense, with a part for each anchor and each shared value.
A part that no strategy serves is cut finer. Then neighbours are joined, as long as some strategy
serves the result. Last, a stored value gives way where another one, or none, moves fewer bytes.
Views are never shared: each part that needs one reads through it again.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cache
from typing import Literal

import attrs
import networkx as nx

from tilecore.graph.graph import Node
from tilecore.graph.parts.whole import Part, Whole, is_free, is_view
from tilecore.values import expr, limits
from tilecore.values.dtypes import itemsize
from tilecore.values.errors import LimitError
from tilecore.values.expr import Term

Cut = tuple[Part, ...]  # in the order of their launches
Cores = Literal["cube", "vector"] | None  # that would run a part, if any strategy serves it
Price = Callable[[int, int], float]  # of a launch, from its bytes and its vector operations

# Choices are made for sizes that stand for any, so the cuts do not depend on which call came first.
_ANY_SIZE = 512
_MOST_REPEATED = 4  # maps that one part computes again, to spare stores


class Stuck(Exception):
    """No strategy serves `part`, which is one step."""

    def __init__(self, part: Part) -> None:
        super().__init__(part)
        self.part = part


def cuts_of(whole: Whole, cores: Callable[[Part], Cores], price: Price) -> list[Cut]:
    """The cuts that are worth a choice. Some strategy serves each of their parts."""
    search = _Search(whole, cores, price)
    found: list[Cut] = []
    for is_bare in (False, True)[: 1 + search.has_products]:
        search.bare_products = is_bare
        finest = search.finest()
        for backwards in (False, True):
            joined = search.joined(finest, backwards)
            found += [search.joined(search.lightened(joined), backwards), joined]
    search.bare_products = False
    served = [cut for cut in dict.fromkeys(found) if all(map(search.cores, cut))]
    if not served:
        raise Stuck(next(part for part in found[0] if not search.cores(part)))
    if (fewest := min(map(len, served))) > limits.PARTS:
        raise LimitError(f"it needs {fewest} launches; the limit is {limits.PARTS}")
    return [search.widened(cut) for cut in served if len(cut) <= limits.PARTS]


class _Search:
    def __init__(self, whole: Whole, cores: Callable[[Part], Cores], price: Price) -> None:
        self.bare_products = False  # each then has a launch of its own, and stored operands
        self.has_products = any(node.op.products for node in whole.graph.nodes)
        self._ask, self._key, self._answers = cores, cache(whole.key), dict[Hashable, Cores]()
        self._whole, self._graph = whole, whole.graph.digraph
        self._outputs = set(whole.graph.outputs)
        self._sizes = dict.fromkeys(whole.variables, _ANY_SIZE)
        self._number = cache(self._for_any_size)
        self._price: Callable[[Part], float] = cache(
            lambda part: price(
                self._number(whole.moved(part)), self._number(whole.operations(part))
            )
        )

    def cores(self, part: Part) -> Cores:
        if self.bare_products and (self._whole.crowding(part) or _has_prologue(part)):
            return None
        if (key := self._key(part)) not in self._answers:
            self._answers[key] = self._ask(part)
        return self._answers[key]

    def finest(self) -> list[Part]:
        stored = self._first_stored()
        for node in reversed(self._whole.graph.nodes):
            if node in stored:
                stored |= self._lacking(node, stored)
        return [self._whole.part([node], stored) for node in self._whole.in_order(stored)]

    def joined(self, parts: Sequence[Part], backwards: bool) -> Cut:
        """Each part joins the one that feeds it or, `backwards`, that it feeds; then its peers."""
        flow = self._flow(parts)
        for neighbours in (self._fed_by if backwards else self._feeding, self._peers):
            pending = list(self._in_order(flow))[:: 1 if backwards else -1]
            while pending:
                if (part := pending.pop()) in flow:
                    unions = (self._join(flow, part, x) for x in neighbours(flow, part, backwards))
                    if union := next(filter(None, unions), None):
                        pending.append(union)
        return self._in_order(flow)

    def lightened(self, cut: Cut) -> Cut:
        """With fewer bytes between the parts: maps are computed again, or before the store."""
        hoped = self._lightened(cut, asking=False)
        on_cube = [sum(self.cores(part) == "cube" for part in each) for each in (cut, hoped)]
        is_served = all(map(self.cores, hoped)) and on_cube[0] <= on_cube[1]
        return hoped if is_served else self._lightened(cut, asking=True)

    def _lightened(self, cut: Cut, asking: bool) -> Cut:
        parts, repeated = list(cut), dict.fromkeys(cut, 0)
        pending = list(self._whole.in_order(_stored(parts) - self._outputs))
        while pending:
            node, stored = pending.pop(), _stored(parts)
            old = [part for part in parts if node in part.writes + part.reads]
            for others in self._in_place_of(node, stored) if node in stored else ():
                new = self._with_stored(old, node, others, stored)
                more = {x: repeated[was] + _maps(x) - _maps(was) for x, was in zip(new, old) if x}
                if any(n > _MOST_REPEATED for x, n in more.items() if others.isdisjoint(x.writes)):
                    continue
                if self._is_better(new, old) if asking else self._is_cheaper(new, old):
                    repeated |= {part: max(0, count) for part, count in more.items()}
                    parts = [part for part in parts if part not in old] + [*filter(None, new)]
                    pending += self._whole.in_order(others - stored - self._outputs)
                    break
        return self._in_order(self._flow(parts))

    def widened(self, cut: Cut) -> Cut:
        """With 16-bit values kept wide between parts, wherever the same cores then serve."""
        barred: set[Node] = set()
        while True:
            wide = self._whole.worth_widening(cut, barred)
            new = tuple(attrs.evolve(x, wide=wide.intersection(x.reads + x.writes)) for x in cut)
            worse = [part for part, old in zip(new, cut) if self.cores(part) != self.cores(old)]
            if not worse:
                return new
            barred.update(*(part.wide for part in worse))

    def _first_stored(self) -> set[Node]:
        """The outputs, the anchors, and the maps that several of those need."""
        stored: set[Node] = set()
        owners: dict[Node, set[Node]] = {}
        for node in reversed(self._whole.graph.nodes[len(self._whole.graph.inputs) :]):
            owners[node] = set().union(*(owners[user] for user in self._graph.succ[node]))
            is_own = not is_free(node) and (node.kind != "map" or len(owners[node]) > 1)
            if is_own or node in self._outputs:
                stored.add(node)
                owners[node] = {node}
        return stored

    def _lacking(self, node: Node, stored: set[Node]) -> set[Node]:
        """What else to store, so that `node` is served: on the cube, if it is a product."""
        if (cores := self.cores(self._whole.part([node], stored))) and (
            cores == "cube" or node.op.products is None
        ):
            return set()
        operands = [x for x in node.operands if x.kind != "input" and x not in stored]
        computed = [self._behind_views(each, stored) for each in operands]
        choices = [*computed, set().union(*computed), *({x} for x in operands), {*operands}]
        results = [(each, self._whole.part([node], stored | each)) for each in choices if each]
        wanted = ("cube", "vector")[: 1 if cores else 2] if node.op.products else (None,)
        for kind in wanted:
            for each, part in results:
                if self.cores(part) and kind in (None, self.cores(part)):
                    return each
        return set() if cores else {*operands}

    def _behind_views(self, node: Node, stored: set[Node]) -> set[Node]:
        found, seen, pending = set(), set(), [node]
        while pending:
            if (each := pending.pop()).kind != "input" and each not in stored and each not in seen:
                seen.add(each)
                if is_view(each):
                    pending += each.sources
                else:
                    found.add(each)
        return found

    def _flow(self, parts: Iterable[Part]) -> "nx.DiGraph[Part]":
        """The parts, with an edge from each to those that read what it writes."""
        flow: nx.DiGraph[Part] = nx.DiGraph()
        flow.add_nodes_from(parts)
        writers = {node: part for part in flow for node in part.writes}
        flow.add_edges_from(
            [(writers[x], part) for part in flow for x in part.reads if x in writers]
        )
        return flow

    def _in_order(self, flow: "nx.DiGraph[Part]") -> Cut:
        return tuple(nx.lexicographical_topological_sort(flow, self._place))

    def _place(self, part: Part) -> int:
        return self._whole.places[part.writes[0]]

    def _feeding(self, flow: "nx.DiGraph[Part]", part: Part, backwards: bool) -> list[Part]:
        return self._closest_first(part, flow.pred[part], backwards)

    def _fed_by(self, flow: "nx.DiGraph[Part]", part: Part, backwards: bool) -> list[Part]:
        return self._closest_first(part, flow.succ[part], backwards)

    def _peers(self, flow: "nx.DiGraph[Part]", part: Part, backwards: bool) -> list[Part]:
        """Its neighbours again, and the closest of those that could run at the same time."""
        in_line = nx.ancestors(flow, part) | nx.descendants(flow, part)
        free = self._closest_first(part, set(flow) - in_line - {part}, backwards)
        near = self._closest_first(part, nx.all_neighbors(flow, part), backwards)
        return near + free[: limits.PEERS]

    def _closest_first(self, part: Part, others: Iterable[Part], backwards: bool) -> list[Part]:
        own = {*part.reads, *part.writes}

        def rank(other: Part) -> tuple[int, int]:
            shared = sum(map(self._bytes, own.intersection(other.reads + other.writes)))
            return -shared, self._place(other) * (1 if backwards else -1)

        return sorted(others, key=rank)

    def _join(self, flow: "nx.DiGraph[Part]", one: Part, other: Part) -> Part | None:
        """Put their union in their place, if that makes no cycle and is served as well."""
        pair = {one, other}
        first, second = (other, one) if flow.has_edge(other, one) else (one, other)
        if any(nx.has_path(flow, x, second) for x in flow.succ[first] if x != second):
            return None
        before, after = (
            {x for each in pair for x in side[each]} - pair for side in (flow.pred, flow.succ)
        )
        needed = self._outputs.union(*(part.reads for part in after))
        own = {*one.writes, *other.writes}
        union = self._whole.part(own & needed, {*one.reads, *other.reads} - own)
        if not self._is_as_well_served(union, pair):
            return None
        flow.remove_nodes_from(pair)
        flow.add_node(union)
        flow.add_edges_from([(x, union) for x in before] + [(union, x) for x in after])
        return union

    def _is_as_well_served(self, new: Part, old: Iterable[Part]) -> bool:
        cores = self.cores(new)
        return cores == "cube" or (bool(cores) and "cube" not in map(self.cores, old))

    def _in_place_of(self, node: Node, stored: set[Node]) -> Iterator[set[Node]]:
        """What could be stored instead: a value that follows from it, or what it is made of."""
        later: list[Node] = []
        users = list(self._graph.succ[node])
        while len(users) == 1 and users[0] not in stored:
            (user,) = users
            given = (x in (node, *later) or _source(x).kind == "input" for x in user.operands)
            if not (user.kind == "map" or is_view(user)) or not all(given):
                break
            later.append(user)
            users = list(self._graph.succ[user])
        if later:
            yield {min(reversed(later), key=self._bytes)}
        if node.kind == "map" or is_view(node):
            body = self._whole.part([node], stored).body
            anchors = {x for x in body if x.kind != "map" and not is_view(x)}
            yield anchors.intersection(self._whole.part([node], stored | anchors).reads)

    def _with_stored(
        self, parts: Sequence[Part], node: Node, others: set[Node], stored: set[Node]
    ) -> list[Part | None]:
        """These parts, where the one that wrote `node` writes `others`. It may then be gone."""
        stored = (stored | others) - {node}
        writes = [{*x.writes, *others} - {node} if node in x.writes else x.writes for x in parts]
        return [self._whole.part(each, stored) if each else None for each in writes]

    def _is_cheaper(self, new: Sequence[Part | None], old: Sequence[Part]) -> bool:
        return sum(map(self._price, filter(None, new))) < sum(map(self._price, old))

    def _is_better(self, new: Sequence[Part | None], old: Sequence[Part]) -> bool:
        return (self._is_cheaper(new, old) or not all(map(self.cores, old))) and all(
            part is None or self._is_as_well_served(part, [was]) for part, was in zip(new, old)
        )

    def _bytes(self, node: Node) -> int:
        return self._number(self._whole.elements(node)) * itemsize(node.dtype)

    def _for_any_size(self, term: Term) -> int:
        return abs(expr.evaluate(term, self._sizes))


def _stored(parts: Iterable[Part]) -> set[Node]:
    return {node for part in parts for node in part.writes}


def _maps(part: Part) -> int:
    return sum(node.kind == "map" and not is_free(node) for node in part.body)


def _has_prologue(part: Part) -> bool:
    """Whether it computes an operand of a product."""
    computed = {x for x in part.body if x.kind == "map" and not is_free(x)}
    for node in part.body:
        if is_free(node) and not computed.isdisjoint(node.operands):
            computed.add(node)
    return any(x.op.products and not computed.isdisjoint(x.operands) for x in part.body)


def _source(node: Node) -> Node:
    while is_free(node) and len(node.operands) == 1:
        node = node.operands[0]
    return node
