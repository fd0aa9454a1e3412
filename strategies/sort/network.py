"""A bitonic sorting network on a tile of [length, lines], in plain vector steps.

Each key has a tag, its position in the line, which decides ties. So no two elements are equal, and
the result is that of a stable sort wherever an element starts.

Every stage compares the first half of the tile with the second, and `Gather` then brings the next
partners there. So all steps write dense results, however near the partners are in their line.
"""

from collections.abc import Sequence

import numpy as np

from tilecore.plugin import SORT, Core, Node, View
from tilecore.strategies.sort.planner import NAN_TAG, SortFacts, power_of_two, run_of

BUFFERS = ("keys", "spare_keys", "tags", "spare_tags", "swap", "tie", "earlier")
FEW_RESULTS = 64  # up to here, it is quicker to pick them one by one


class Network:
    def __init__(self, core: Core, facts: SortFacts, buffers: Sequence[View], size: int) -> None:
        """Its `BUFFERS` are the last of `buffers`, and hold `size` elements."""
        self.core, self.facts = core, facts
        self.keys, self.spare_keys = (buffers[at].carve((size,), facts.dtype) for at in (-7, -6))
        self.tags, self.spare_tags = (buffers[at].carve((size,), "int32") for at in (-5, -4))
        self.swap, self.tie, self.earlier = (x.carve((size,), "bool") for x in buffers[-3:])
        self._buffers = ((self.keys, self.spare_keys), (self.tags, self.spare_tags))
        self.last_tag = -1 if facts.descending else 2 * NAN_TAG - 1

    def pad(self, start: int, stop: int) -> None:
        """Fill these places with what sorts last."""
        self.core.fill(self.keys[start:stop], self.facts.last_key)
        self.core.fill(self.tags[start:stop], self.last_tag)

    def admit(self, values: View, first: int, place: int) -> None:
        """Put `values` of [count, lines] at `place`. The first has the position `first`."""
        core, shape = self.core, values.shape
        keys, tags = (x.strided(shape, (shape[1], 1), place) for x in (self.keys, self.tags))
        core.iota(self.spare_tags[: shape[0]], first)
        core.copy(tags, self.spare_tags.carve((shape[0], 1)))
        if not self.facts.has_nan:
            core.copy(keys, values)
            return
        is_number, raised = self.swap.carve(shape), self.spare_tags.carve(shape)
        core.map(np.equal, is_number, values, values)
        core.map(np.where, keys, is_number, values, np.inf)
        core.map(np.add, raised, tags, NAN_TAG)
        core.map(np.where, tags, is_number, tags, raised)

    def sort(self, length: int, lines: int, run: int) -> None:
        """Put the first `run` of each line in order, as a tile of [run, lines].

        Lines are cut into runs, which are sorted. Then the better half of each two runs goes on.
        """
        size, half = length * lines, 1
        self._transpose(run, size // run)
        while half < run:
            self._join(half, size)
            half *= 2
        while size > run * lines:
            size //= 2
            self._pair(run, size // run, run, size)
            self._exchange(size)
            for own, spare in self._buffers:
                self.core.copy(spare[:size], own[:size])
            self._settle(run, size)
        self._transpose(lines, run)

    def order(self, count: int, lines: int) -> None:
        """Put the results that are kept in order, from `count` rows padded to a power of two."""
        kept, length = self.facts.kept, power_of_two(count)
        if 0 < kept <= min(FEW_RESULTS, count // 3):
            self._pick(count, lines)
        else:
            self.sort(length, lines, run_of(self.facts, length))

    def _pick(self, count: int, lines: int) -> None:
        """Find the first of each line, remove it, and find the next."""
        core, best = self.core, np.maximum if self.facts.descending else np.minimum
        keys, tags, found, rivals = (
            each.carve((count, lines))
            for each in (self.keys, self.tags, self.swap, self.spare_tags)
        )
        kept = self.facts.kept
        firsts = self.spare_keys.carve((kept, lines))
        places = self.spare_keys.carve((3 * kept, lines), "int32")[2 * kept :]  # past any keys
        for slot in core.loop(0, kept):
            core.fold(best, firsts[slot], keys, 0)
            core.map(np.equal, found, keys, firsts[slot])
            core.map(np.where, rivals, found, tags, self.last_tag)
            core.fold(best, places[slot], rivals, 0)
            core.map(np.equal, found, tags, places[slot])
            core.map(np.where, keys, found, self.facts.last_key, keys)
            core.map(np.where, tags, found, self.last_tag, tags)
        core.copy(keys[:kept], firsts)
        core.copy(tags[:kept], places)

    def merge(self, length: int, lines: int) -> None:
        """Join the two sorted halves of each line."""
        self._transpose(length, lines)
        self._join(length // 2, length * lines)
        self._transpose(lines, length)

    def results(self, count: int, lines: int) -> tuple[View, View]:
        """The values and the positions of the first `count` rows."""
        core, shape = self.core, (count, lines)
        keys, tags = self.spare_keys.carve(shape), self.spare_tags.carve(shape)
        core.copy(keys, self.keys.carve(shape))
        core.copy(tags, self.tags.carve(shape))
        if self.facts.has_nan:
            is_nan, lowered = self.swap.carve(shape), self.tags.carve(shape)
            core.map(np.greater_equal, is_nan, tags, NAN_TAG)
            core.map(np.where, keys, is_nan, np.nan, keys)
            core.map(np.subtract, lowered, tags, NAN_TAG)
            core.map(np.where, tags, is_nan, lowered, tags)
        return keys, tags

    def held(self, count: int, lines: int) -> dict[Node, View]:
        """The `results`, for the work after the sort."""
        keys, tags = self.results(count, lines)
        return {node: keys if node.op is SORT else tags for node in self.facts.sorts}

    def _transpose(self, rows: int, columns: int) -> None:
        if rows > 1 and columns > 1:
            for own, spare in self._buffers:
                self.core.copy(spare.carve((columns, rows)), own.carve((rows, columns)).T)
                self.core.copy(own[: rows * columns], spare[: rows * columns])

    def _join(self, half: int, size: int) -> None:
        """Make one sorted run of each two neighbours of `half` elements."""
        self._pair(half, size // (2 * half), 2 * half, half)
        self._settle(2 * half, size)

    def _pair(self, run: int, count: int, pitch: int, apart: int) -> None:
        """Make `count` columns in the spare buffers, each a run and then its partner reversed."""
        core, shape = self.core, (run, count)
        for own, spare in self._buffers:
            halves = spare.carve((2, run, count))
            core.copy(halves[0], own.strided(shape, (1, pitch)))
            core.copy(halves[1], own.strided(shape, (-1, pitch), apart + run - 1))

    def _settle(self, run: int, size: int) -> None:
        """Sort the columns of the spare buffers, which rise and then fall. Each becomes a run."""
        while run > 1:
            self._exchange(size // 2)
            for own, spare in self._buffers:
                self.core.copy(spare.carve((size // 2, 2)), own.carve((2, size // 2)).T)
            run //= 2
        for own, spare in self._buffers:
            self.core.copy(own[:size], spare[:size])

    def _exchange(self, half: int) -> None:
        """From the spare buffers: the earlier of each pair goes first, and the later after."""
        core, precedes = self.core, np.greater if self.facts.descending else np.less
        low, high = slice(half), slice(half, 2 * half)
        swap, tie, earlier = (each[low] for each in (self.swap, self.tie, self.earlier))
        core.map(precedes, swap, self.spare_keys[high], self.spare_keys[low])
        core.map(np.equal, tie, self.spare_keys[high], self.spare_keys[low])
        core.map(precedes, earlier, self.spare_tags[high], self.spare_tags[low])
        core.map(np.logical_and, tie, tie, earlier)
        core.map(np.logical_or, swap, swap, tie)
        for own, spare in self._buffers:
            core.map(np.where, own[low], swap, spare[high], spare[low])
            core.map(np.where, own[high], swap, spare[low], spare[high])
