"""Deriving flags: enough to order every clash, none that the others imply, within the ids.

Blocks are settled from the inside out, and a flag never crosses the edge of one: what an inner
loop needs from outside is awaited before it, and what it leaves behind is signalled after it.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import count, pairwise

import attrs

from tilecore.device.ordering import State, Use
from tilecore.sync.checker import UNLIMITED, Checker, Kind
from tilecore.sync.listing import Block, Listing, Signal, Statement, Step, walk
from tilecore.values.frozen import FrozenMap


@attrs.frozen(order=True)
class _Flag:
    """Set after item `after`, and awaited before item `before`, counted on through later passes."""

    pipes: tuple[str, str]
    after: int
    before: int

    @property
    def at_once(self) -> bool:
        return self.before == self.after + 1


def with_flags(listing: Listing, event_ids: int) -> Listing:
    """A listing that has no signals, with the flags that it needs."""
    scope = _Scope(listing.items, False, listing.copies, event_ids, count(1))
    return attrs.evolve(listing, items=scope.flagged())


class _BetweenPipes(Checker):
    """Leaves a pipe's own order to the barriers, which come after the flags."""

    def clash(self, clashes: int, later: Use, state: State) -> None:
        super().clash(clashes & ~self.bits.of_pipe[later.pipe], later, state)


class _Found(Exception):
    """Ends a search that needs only one hazard."""


class _Hasty(_BetweenPipes):
    def race(self, earlier: Use, later: Use) -> None:
        raise _Found

    def report(self, kind: Kind, problem: str, place: int) -> None:
        raise _Found


def _has_hazard(listing: Listing) -> bool:
    try:
        _Hasty(listing, UNLIMITED).run()
    except _Found:
        return True
    return False


class _Scope:
    """The items of one block, whose own blocks have their flags already."""

    def __init__(
        self,
        items: Sequence[Statement],
        repeats: bool,
        copies: FrozenMap[int],
        event_ids: int,
        numbers: Iterator[int],
    ) -> None:
        self.repeats, self.copies, self.event_ids, self.numbers = (
            repeats,
            copies,
            event_ids,
            numbers,
        )
        self.items = [self._settled(item) for item in items]

    def _settled(self, item: Statement) -> Statement:
        if not isinstance(item, Block):
            return item
        inner = _Scope(item.items, item.kind == "loop", self.copies, self.event_ids, self.numbers)
        return attrs.evolve(item, items=inner.flagged())

    def flagged(self) -> tuple[Statement, ...]:
        flags = self._needed(self._uncovered(self._clashes()))
        while True:
            ids, crowded = self._assign(flags)
            if crowded is None:
                break
            fewer = sorted(self._tightened(flags, crowded))
            flags = fewer if self._assign(fewer)[1] else self._needed(fewer)
        return self._placed(ids, {flag: next(self.numbers) for flag in flags})

    def _clashes(self) -> set[_Flag]:
        """A flag for each race, in as many passes as it takes for every copy to come round."""
        buffers = {
            name
            for step in walk(tuple(self.items))
            if isinstance(step, Step)
            for name in step.writes
        }
        passes = 1 + self.repeats * max((self.copies.get(each, 1) for each in buffers), default=1)
        unrolled = tuple(self.items) * passes
        owners = [at for at, item in enumerate(unrolled) for _ in walk((item,))]
        flags = set()
        for race in _BetweenPipes(Listing(unrolled, self.copies), UNLIMITED).run().values():
            after, before = (owners[place] for place in race.places)
            assert race.pipes is not None
            start = after - after % len(self.items)
            flags.add(_Flag(race.pipes, after - start, before - start))
        return flags

    def _uncovered(self, flags: set[_Flag]) -> list[_Flag]:
        """Drop each flag that spans another of its kind: the cheap part of `_needed`."""
        kept = []
        for pipes in sorted({flag.pipes for flag in flags}):
            own = [each for each in flags if each.pipes == pipes]
            soonest = min(each.before for each in own) + len(self.items)  # in the next pass
            for flag in sorted(own, key=lambda each: (-each.after, each.before)):
                if flag.before < soonest:
                    kept.append(flag)
                    soonest = flag.before
        return kept

    def _needed(self, flags: list[_Flag]) -> list[_Flag]:
        """Drop flags, the longest first, for as long as no race appears."""
        for flag in sorted(flags, key=lambda each: (each.after - each.before, each)):
            others = [each for each in flags if each != flag]
            ids, _ = self._assign(others, UNLIMITED)
            items = self._placed(ids, {})
            trial = Listing((Block("loop", items),) if self.repeats else items, self.copies)
            if not _has_hazard(trial):
                flags = others
        return flags

    def _assign(
        self, flags: Sequence[_Flag], limit: int | None = None
    ) -> tuple[dict[_Flag, range], tuple[str, str] | None]:
        """The lowest free ids for each flag, and a kind that has too few."""
        # Moment 2i is item i itself, and 2i + 1 lies between the sets after it and the next waits.
        busy: dict[tuple[tuple[str, str], int], set[int]] = defaultdict(set)
        for at, item in enumerate(self.items):
            for each in walk((item,)):
                if isinstance(each, Signal):
                    busy[(each.source, each.target), 2 * at].update(each.ids or ())
        assigned, length = {}, len(self.items)
        for flag in sorted(flags, key=lambda each: (each.before < length, each)):
            passes, before = (0, flag.before) if flag.at_once else divmod(flag.before, length)
            moments = range(2 * length) if passes else range(2 * flag.after + 1, 2 * before)
            width = passes + (before > flag.after)
            taken = set().union(*(busy[flag.pipes, moment] for moment in moments))
            first = next(at for at in count() if taken.isdisjoint(range(at, at + width)))
            if first + width > (limit or self.event_ids):
                return {}, flag.pipes
            assigned[flag] = range(first, first + width)
            for moment in moments:
                busy[flag.pipes, moment].update(assigned[flag])
        return assigned, None

    def _tightened(self, flags: list[_Flag], pipes: tuple[str, str]) -> set[_Flag]:
        """Give up the least overlap that frees an id: merge two flags, or await one sooner."""
        own = sorted(flag for flag in flags if flag.pipes == pipes)
        merges = [(a, b) for a, b in pairwise(own) if b.after < min(a.before, b.before)]
        if merges:
            a, b = max(merges, key=lambda pair: min(pair[0].before, pair[1].before) - pair[1].after)
            merged = _Flag(pipes, b.after, min(a.before, b.before))
            return set(flags) - {a, b} | {merged}
        longest = max(own, key=lambda flag: flag.before - flag.after)
        sooner = max(longest.before - len(self.items), longest.after + 1)
        return set(flags) - {longest} | {_Flag(pipes, longest.after, sooner)}

    def _placed(
        self, ids: Mapping[_Flag, range], numbers: Mapping[_Flag, int]
    ) -> tuple[Statement, ...]:
        sets: dict[int, list[Signal]] = defaultdict(list)
        waits: dict[int, list[Signal]] = defaultdict(list)
        for flag in sorted(ids):
            passes, before = divmod(flag.before, len(self.items))
            signal = Signal("set", *flag.pipes, ids[flag], passes, numbers.get(flag, 0))
            if flag.at_once:
                sets[flag.after].append(attrs.evolve(signal, action="both", skip=0))
            else:
                sets[flag.after].append(signal)
                waits[before].append(attrs.evolve(signal, action="wait"))
        return tuple(
            each for at, item in enumerate(self.items) for each in (*waits[at], item, *sets[at])
        )
