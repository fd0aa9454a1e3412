"""The order of a region's operations that keeps the fewest buffers live."""

from collections.abc import Collection, Iterator

import attrs
import numpy as np

from tilecore.graph.lowering import Lowered, Operation, Value
from tilecore.graph.maps import CAST, MAPS, MUL_ADD
from tilecore.values import limits
from tilecore.values.dtypes import itemsize


@attrs.frozen
class Switches:
    """What the chip may do to save buffers. With all of them off, the count is the logical one."""

    mul_add: bool = True  # d = a*b + d in one step, in d's buffer
    early_stores: bool = True  # an output is stored as soon as it is final
    in_place: bool = True  # an operation overwrites a source that dies there
    narrow_in_place: bool = False  # and so does a cast to a narrower dtype

    def may_overwrite(self, operation: Operation, source: Value) -> bool:
        """Whether the result may take the buffer of a source that dies there."""
        saved = itemsize(source.dtype) - itemsize(operation.result.dtype)
        narrows = self.narrow_in_place and operation.op is CAST and saved > 0
        return self.in_place and (saved == 0 or narrows)


LOGICAL = Switches(mul_add=False, early_stores=False, in_place=False)


@attrs.frozen(eq=False)
class _Move:
    """One operation, or a fused pair. Sets of operations are bit masks."""

    operation: Operation
    finishes: int
    needs: int
    # For each buffered operand: its users, is it loaded, expanded, freed, fit to be overwritten.
    operands: tuple[tuple[int, bool, bool, bool, bool], ...]
    keeps_result: bool
    has_rival: bool


@attrs.frozen
class Order:
    operations: tuple[Operation, ...]
    peak: int
    exact: bool  # no order has a lower peak


def best_order(lowered: Lowered, switches: Switches, expanded: Collection[Value] = ()) -> Order:
    """Start from the better of two greedy orders, then search for lower peaks within a budget."""
    search = _Search(_moves(lowered, switches, expanded), len(lowered.operations))
    peak, path = min(search.greedy(False), search.greedy(True), key=lambda found: found[0])
    while (better := search.within(peak - 1)) is not None:
        peak, path = better
    return Order(tuple(move.operation for move in path), peak, search.budget > 0)


class _Search:
    def __init__(self, moves: list[_Move], operations: int) -> None:
        self.moves = moves
        self.goal = (1 << operations) - 1
        # A state costs time in proportion to the graph, so large graphs get fewer.
        self.budget = limits.SCHEDULE_STATES * 32 // max(32, operations)

    def options(self, done: int, live: int) -> Iterator[tuple[int, int, bool, _Move]]:
        """Each possible move: buffers live after it, its peak, and whether it loads."""
        for move in self.moves:
            if move.finishes & done or move.needs & ~done:
                continue
            after = done | move.finishes
            loads = expansions = freed = 0
            overwrites = False
            for users, loaded, expanded, freeable, fits in move.operands:
                if loaded and not users & done:
                    loads += 1
                    expansions += expanded
                if freeable and not users & ~after:
                    freed += 1
                    overwrites |= fits
            peak = live + max(loads + (not overwrites), expansions + (expansions > 0))
            yield live + loads - freed + move.keeps_result, peak, loads > 0, move

    def greedy(self, thrifty: bool) -> tuple[int, list[_Move]]:
        """Depth first from the outputs, or always the move that leaves the fewest live."""
        done = live = peak = 0
        path = []
        while done != self.goal:
            options = self.options(done, live)
            live, step, _, move = min(options, key=lambda o: o[:2]) if thrifty else next(options)
            done, peak = done | move.finishes, max(peak, step)
            path.append(move)
        return peak, path

    def within(self, bound: int) -> tuple[int, list[_Move]] | None:
        """An order whose peak is at most `bound`. States are sets of finished operations."""
        seen = {0}
        pending: list[tuple[int, int, int, list[_Move]]] = [(0, 0, 0, [])]
        while pending and self.budget > 0:
            self.budget -= 1
            done, live, peak, path = pending.pop()
            if done == self.goal:
                return peak, path
            options = [option for option in self.options(done, live) if option[1] <= bound]
            # A move that loads nothing and adds no live buffer can never be regretted.
            free = [o for o in options if o[0] <= live and not o[2] and not o[3].has_rival]
            for after, step, _, move in free[:1] or sorted(options, key=lambda o: -o[0]):
                if (state := done | move.finishes) not in seen:
                    seen.add(state)
                    pending.append((state, after, max(peak, step), [*path, move]))
        return None


def _moves(lowered: Lowered, switches: Switches, expanded: Collection[Value]) -> list[_Move]:
    bit = {operation.result: 1 << index for index, operation in enumerate(lowered.operations)}
    users: dict[Value, int] = {}
    for operation in lowered.operations:
        for value in operation.buffered:
            users[value] = users.get(value, 0) | bit[operation.result]
    lasting = () if switches.early_stores else lowered.outputs
    fusions = list(_fusions(lowered, users, bit)) if switches.mul_add else []
    rivals = 0
    for _, pair in fusions:
        rivals |= pair

    def move(operation: Operation, finishes: int) -> _Move:
        result, needs, operands = operation.result, 0, []
        for value in operation.buffered:
            needs |= bit.get(value, 0)
            if operation.op is MUL_ADD:
                fits = value is operation.args[2]
            else:
                fits = switches.may_overwrite(operation, value)
            loaded = value.leaf is not None
            operands.append((users[value], loaded, value in expanded, value not in lasting, fits))
        keeps_result = result in users or result in lasting
        return _Move(
            operation, finishes, needs, tuple(operands), keeps_result, bool(finishes & rivals)
        )

    plain = [move(operation, bit[operation.result]) for operation in lowered.operations]
    return plain + [move(operation, pair) for operation, pair in fusions]


def _fusions(
    lowered: Lowered, users: dict[Value, int], bit: dict[Value, int]
) -> Iterator[tuple[Operation, int]]:
    """Each `a*b + d` whose product and `d` have no other use."""
    products = {each.result: each for each in lowered.operations if each.op is MAPS[np.multiply]}
    for add in lowered.operations:
        if add.op is not MAPS[np.add] or add.result.dtype not in ("float16", "float32"):
            continue
        terms = add.buffered
        if len(terms) < 2 or any(
            users[v] != bit[add.result] or v in lowered.outputs for v in terms
        ):
            continue
        for product, addend in (terms, terms[::-1]):
            if product in products:
                fused = Operation(MUL_ADD, add.result, (*products[product].args, addend))
                yield fused, bit[product] | bit[add.result]
