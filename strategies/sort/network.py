"""A bitonic sorting network on a tile of [length, lines], in plain vector steps.

Each key has a tag, its position in the line, which decides ties. So no two elements are equal, and
the result is that of a stable sort wherever an element starts.
"""

from collections.abc import Sequence

import numpy as np

from tilecore.plugin import SORT, Core, Node, View
from tilecore.strategies.sort.planner import NAN_TAG, SortFacts

BUFFERS = ("keys", "spare_keys", "tags", "spare_tags", "swap", "tie", "earlier")


class Network:
    def __init__(self, core: Core, facts: SortFacts, buffers: Sequence[View], size: int) -> None:
        """Its `BUFFERS` are the last of `buffers`, and hold `size` elements."""
        self.core, self.facts = core, facts
        self.keys, self.spare_keys = (buffers[at].carve((size,), facts.dtype) for at in (-7, -6))
        self.tags, self.spare_tags = (buffers[at].carve((size,), "int32") for at in (-5, -4))
        self.swap, self.tie, self.earlier = (x.carve((size,), "bool") for x in buffers[-3:])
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

    def sort(self, length: int, lines: int, run: int) -> int:
        """Put the first `run` of each line in order. Returns the pitch of their rows.

        The tile is seen as `run` rows. Its columns are sorted, and the better half of each two
        goes on, so a short run takes few steps, and those are on long rows.
        """
        pitch = length // run * lines
        half, width = 1, pitch
        while half < run:
            self.merge(2 * half, run, pitch)
            half *= 2
        while width > lines:
            width //= 2
            self._exchange((1, run, width), 0, pitch, -1, (run - 1) * pitch + width, False)
            self._settle(run, run, pitch, width)
        return pitch

    def pick(self, length: int, firsts: View) -> None:
        """Put the first few of one line in order, by finding and removing one after another.

        `firsts` has room for their tags. On so short a run, a network would be all `Gather`.
        """
        core, best = self.core, np.maximum if self.facts.descending else np.minimum
        keys, tags, found = self.keys[:length], self.tags[:length], self.swap[:length]
        rivals = self.spare_tags[:length]
        for slot in core.loop(0, firsts.size):
            key, tag = self.spare_keys[slot : slot + 1], firsts[slot : slot + 1]
            core.fold(best, key, keys, 0)
            core.map(np.equal, found, keys, key)
            core.map(np.where, rivals, found, tags, self.last_tag)
            core.fold(best, tag, rivals, 0)
            core.map(np.equal, found, tags, tag)
            core.map(np.where, keys, found, self.facts.last_key, keys)
            core.map(np.where, tags, found, self.last_tag, tags)
        core.copy(keys[: firsts.size], self.spare_keys[: firsts.size])
        core.copy(tags[: firsts.size], firsts)

    def merge(self, size: int, rows: int, pitch: int) -> None:
        """Join the two sorted halves of each `size` rows."""
        shape = (rows // size, size // 2, pitch)
        self._exchange(shape, size * pitch, pitch, -1, (size - 1) * pitch, True)
        self._settle(size // 2, rows, pitch, pitch)

    def results(self, count: int, lines: int, pitch: int) -> tuple[View, View]:
        """The values and the positions of the first `count` rows."""
        core, shape = self.core, (count, lines)
        keys, tags = self.spare_keys.carve(shape), self.spare_tags.carve(shape)
        core.copy(keys, self.keys.strided(shape, (pitch, 1)))
        core.copy(tags, self.tags.strided(shape, (pitch, 1)))
        if self.facts.has_nan:
            is_nan, lowered = self.swap.carve(shape), self.tags.carve(shape)
            core.map(np.greater_equal, is_nan, tags, NAN_TAG)
            core.map(np.where, keys, is_nan, np.nan, keys)
            core.map(np.subtract, lowered, tags, NAN_TAG)
            core.map(np.where, tags, is_nan, lowered, tags)
        return keys, tags

    def held(self, count: int, lines: int, pitch: int) -> dict[Node, View]:
        """The `results`, for the work after the sort."""
        keys, tags = self.results(count, lines, pitch)
        return {node: keys if node.op is SORT else tags for node in self.facts.sorts}

    def _settle(self, size: int, rows: int, pitch: int, width: int) -> None:
        """Sort each `size` rows, which first rise and then fall."""
        while size > 1:
            shape = (rows // size, size // 2, width)
            self._exchange(shape, size * pitch, pitch, 1, size // 2 * pitch, True)
            size //= 2

    def _exchange(
        self, shape: tuple[int, int, int], apart: int, pitch: int, sign: int, at: int, both: bool
    ) -> None:
        """Order pairs of elements. The partners start `at` a place, and may run backwards."""
        core, precedes = self.core, np.greater if self.facts.descending else np.less
        key, tag = (x.strided(shape, (apart, pitch, 1)) for x in (self.keys, self.tags))
        other_key, other_tag = (
            x.strided(shape, (apart, sign * pitch, 1), at) for x in (self.keys, self.tags)
        )
        swap, tie, earlier = (x.carve(shape) for x in (self.swap, self.tie, self.earlier))
        core.map(precedes, swap, other_key, key)
        core.map(np.equal, tie, other_key, key)
        core.map(precedes, earlier, other_tag, tag)
        core.map(np.logical_and, tie, tie, earlier)
        core.map(np.logical_or, swap, swap, tie)
        for own, other, spare in (
            (key, other_key, self.spare_keys),
            (tag, other_tag, self.spare_tags),
        ):
            if both:
                core.map(np.where, spare.carve(shape), swap, own, other)
            core.map(np.where, own, swap, other, own)
            if both:
                core.copy(other, spare.carve(shape))
