"""The variants of an operator: those of its cases, and of the calls around them.

A call that meets no variant's guards is traced, and its neighbours are tried in turn. The search
decides only how much is served. What is served is right by its guards.
"""

import heapq
import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import count

import attrs

from tilecore.engine.engine import Engine
from tilecore.export.samples import Call
from tilecore.export.variants import neighbours
from tilecore.export.variants.free import FreeAttributes
from tilecore.export.variants.variables import Values, kind_of
from tilecore.export.variants.variant import Variant, variant_of
from tilecore.values import limits
from tilecore.values.expr import Expr

MOST_TRACES = 3000  # for each variant of the cases
# Up to each rank, the most variants that differ in more than their one-element inputs.
MOST_KINDS = {4: 400, 8: 400, limits.RANK: 100}
MOST_PINNED = 24  # of those for one choice of ranks and axes, each of which has its own shape rule


@attrs.define
class _Branch:
    """Variants by their guards, in the order in which they were learned."""

    variant: Variant | None = None
    next: dict[Expr, dict[object, "_Branch"]] = attrs.Factory(dict)

    def find(self, values: Values) -> Variant | None:
        for term, branches in self.next.items():
            if (branch := branches.get(values[term])) and (found := branch.find(values)):
                return found
        return self.variant


class Variants:
    """Each call meets the guards of one of them, or of none."""

    def __init__(self, engine: Engine, free: FreeAttributes, keys: Collection[int] = ()) -> None:
        self._engine, self.free, self._keys = engine, free, keys
        self._root = _Branch()
        self._found: list[Variant] = []
        self._layouts: set[object] = set()
        self._traces = 0
        self.most_rank = limits.RANK  # above it, the search met its limits

    def __iter__(self) -> Iterator[Variant]:
        return iter(self._found)

    def find(self, call: Call) -> Variant | None:
        values = Values(self.free.as_requested(call), self.free)
        found = self._root.find(values)
        return found if found and found.holds(values) else None

    def add(self, call: Call, is_case: bool = True) -> Variant | None:
        """The call's variant, if it is a new one."""
        try:
            if self._root.find(Values(call, self.free)):
                return None
        except Exception:  # a function in a guard refuses it, as it will in the tiler
            return None
        self._traces += 1
        found = variant_of(self._engine, self.free.as_requested(call), self.free, self._keys)
        if found is None:
            return None
        branch = self._root
        for term, value in found.guards.values.items():
            branch = branch.next.setdefault(term, {}).setdefault(value, _Branch())
        # A record that grows with the rank would make every result as large as that of rank 32.
        layouts = {(x.record, x.fields) for turn in found.turns for _, x in turn.layouts}
        if (
            not is_case
            and max(_ranks(call)) > limits.OPERATOR_RANK
            and not layouts <= self._layouts
        ):
            branch.variant = Variant(found.guards, call)  # so that it is not traced again
            self.most_rank = min(self.most_rank, limits.OPERATOR_RANK)
            return None
        branch.variant = found
        self._layouts |= layouts
        self._found.append(found)
        return found

    def explore(
        self, cases: Iterable[Call], top_rank: int = limits.RANK, most: float = math.inf
    ) -> None:
        """Add the cases, and then up to `most` variants around them, from the lowest ranks up."""
        queue: list[tuple[int, int, Call]] = []
        order, seen, kinds = count(), set[Call](), set[object]()
        spent = Counter[int]()

        def push(calls: Iterable[Call], is_urgent: bool = False) -> None:
            for call in calls:
                if call not in seen and max(_ranks(call)) <= top_rank:
                    seen.add(call)
                    rank = 0 if is_urgent else max(_ranks(call))
                    heapq.heappush(queue, (rank, next(order), call))

        def widen(variant: Variant) -> bool:
            """Whether it is of a new kind."""
            call, free = variant.example, self.free
            if variant.form:
                push(neighbours.by_unit_sizes(call, free), is_urgent=_ranks(call) in own_ranks)
                push(neighbours.by_attributes(self._engine, call, free))
                push(neighbours.by_ranks(call, free, limits.OPERATOR_RANK, keeps_sizes=True))
                return True
            push(neighbours.by_single_inputs(call, free))
            kind = frozenset(x for x in variant.guards.values.items() if kind_of(x[0]) != "single")
            if is_new := kind not in kinds:
                kinds.add(kind)
                push(neighbours.by_attributes(self._engine, call, free))
                push(neighbours.by_ranks(call, free, top_rank))
            return is_new

        first = [*filter(None, map(self.add, cases))]
        own_ranks = {_ranks(each.example) for each in first}
        for variant in first:
            widen(variant)
        pinned, traces = 0, self._traces
        while queue and pinned < MOST_PINNED:
            rank, _, call = heapq.heappop(queue)
            tier = next(each for each in MOST_KINDS if rank <= each)
            is_spent = self._traces - traces >= MOST_TRACES * len(first)
            if not most or spent[tier] >= MOST_KINDS[tier] or is_spent:
                self.most_rank = min(self.most_rank, rank - 1)
            elif found := self.add(call, is_case=False):
                pinned, most = pinned + (found.form is not None), most - 1
                spent[tier] += widen(found)


def _ranks(call: Call) -> tuple[int, ...]:
    return tuple(map(len, call.shapes))
