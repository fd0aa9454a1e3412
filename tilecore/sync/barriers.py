"""Deriving the barriers that order a pipe with itself, where no chain of flags does so already."""

from collections.abc import Iterator
from itertools import count

import attrs

from tilecore.device.ordering import State, Use
from tilecore.sync.checker import UNLIMITED, Checker
from tilecore.sync.listing import Barrier, Block, Listing, Statement


def with_barriers(listing: Listing) -> Listing:
    """Each barrier stands as late as it can: before the first step that needs it."""
    mender = _Mender(listing)
    mender.run()

    def mended(items: tuple[Statement, ...], places: Iterator[int]) -> Iterator[Statement]:
        for item in items:
            if pipe := mender.barriers.get(next(places)):
                yield Barrier(pipe)
            if isinstance(item, Block):
                item = attrs.evolve(item, items=tuple(mended(item.items, places)))
            yield item

    return attrs.evolve(listing, items=tuple(mended(listing.items, count())))


class _Mender(Checker):
    def __init__(self, listing: Listing) -> None:
        super().__init__(listing, UNLIMITED)
        self.barriers: dict[int, str] = {}  # by the step that they precede

    def step(self, place: int, state: State) -> None:
        if pipe := self.barriers.get(place):
            state.order(pipe, pipe)
        super().step(place, state)

    def clash(self, clashes: int, later: Use, state: State) -> None:
        if clashes & self.bits.of_pipe[later.pipe]:
            self.barriers[later.place] = later.pipe
            state.order(later.pipe, later.pipe)
