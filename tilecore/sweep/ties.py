"""Which sizes of a call must move together. They are found by asking the operator."""

from collections.abc import Iterator, Mapping
from itertools import combinations, islice
from math import gcd

import attrs

from tilecore.sweep.trial import Site, Space, Trial

_MOST_GUESSES = 150


@attrs.frozen
class Tie:
    """Sizes that are each `factor * n + offset` of one number `n`."""

    terms: tuple[tuple[Site, int, int], ...]

    def value(self, sizes: Mapping[Site, int]) -> int:
        site, factor, offset = self.terms[0]
        return max(0, (sizes[site] - offset) // factor)

    def sizes(self, n: int) -> dict[Site, int]:
        return {site: factor * n + offset for site, factor, offset in self.terms}


def ties_of(space: Space, trial: Trial) -> list[Tie]:
    """For each size above 1, the fewest others that must grow with it. Larger ties come first."""
    sizes = {site: size for site, size in space.sizes(trial).items() if size > 1}
    ties: list[Tie] = []
    tied: set[Site] = set()
    for site in sizes:
        if site in tied:
            continue
        for tie in islice(_guesses(space, trial, sizes, site), _MOST_GUESSES):
            if space.accepts(space.resized(trial, tie.sizes(2 * tie.value(sizes)))):
                ties.append(tie)
                tied.update(each for each, _, _ in tie.terms)
                break
    return sorted(ties, key=lambda tie: -len(tie.terms))


def _guesses(space: Space, trial: Trial, sizes: Mapping[Site, int], site: Site) -> Iterator[Tie]:
    shapes, size = space.shapes(trial), sizes[site]

    def from_the_end(each: Site) -> int:
        return each[1] - len(shapes[each[0]])

    def in_ratio(*sites: Site) -> Tie:
        unit = gcd(*(sizes[each] for each in sites))
        return Tie(tuple((each, sizes[each] // unit, 0) for each in sites))

    others = [each for each in sizes if each != site]
    equal = [each for each in others if sizes[each] == size]
    related = [each for each in others if not max(sizes[each], size) % min(sizes[each], size)]
    yield in_ratio(site)
    yield from (in_ratio(site, each) for each in equal)
    for pool in (equal, related):
        yield in_ratio(site, *(each for each in pool if from_the_end(each) == from_the_end(site)))
        yield in_ratio(site, *(each for each in pool if each[1] == site[1]))
    yield from (in_ratio(site, *pair) for pair in combinations(equal, 2))
    yield in_ratio(site, *equal)
    for each in others:
        if each in related:
            yield in_ratio(site, each)
        least = min(size, sizes[each])
        yield Tie(((site, 1, size - least), (each, 1, sizes[each] - least)))
    yield in_ratio(site, *related)
    yield from (in_ratio(site, *pair) for pair in combinations(related, 2))
