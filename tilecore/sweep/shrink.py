"""Making a failing case plain and small, while it fails in the same way."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

import attrs

from tilecore.sweep.sizes import with_tie
from tilecore.sweep.ties import Tie, ties_of
from tilecore.sweep.trial import Space, Trial
from tilecore.values.frozen import FrozenMap

_MOST_TRIES = 600
_SCALES = (4, 12, 32, 64, 1024)


def shrink(space: Space, trial: Trial, fails: Callable[[Trial], bool]) -> Trial:
    tried = {trial}

    def still_fails(other: Trial) -> bool:
        if other in tried or len(tried) > _MOST_TRIES or space.is_refused(other):
            return False
        tried.add(other)
        return fails(other)

    while True:
        before = trial
        while plainer := next(filter(still_fails, _plainer(space, trial)), None):
            trial = plainer
        ties = ties_of(space, trial)
        for tie in ties:
            trial = _smallest(space, trial, tie, still_fails)
        trial = next(filter(still_fails, _gathered(space, trial, ties)), trial)
        if trial == before:
            return trial


def _plainer(space: Space, trial: Trial) -> Iterator[Trial]:
    """The trial with one oddity less."""
    pinned, operator = space.pinned, space.operator
    yield attrs.evolve(trial, hw_set=pinned.hw_set)
    yield attrs.evolve(trial, config=pinned.config)
    for fewer in _one_less(trial.hw_set, pinned.hw_set):
        yield attrs.evolve(trial, hw_set=fewer)
    for fewer in _one_less(trial.config, pinned.config):
        yield attrs.evolve(trial, config=fewer)
    for fewer in _one_less(trial.attrs, [*pinned.attrs, *space.shape_attrs]):
        yield attrs.evolve(trial, attrs=fewer)
    yield attrs.evolve(trial, strategy=pinned.strategy)
    yield attrs.evolve(trial, dtype=pinned.dtype)
    if isinstance(trial.dtype, tuple) and pinned.dtype is None:
        yield from (attrs.evolve(trial, dtype=name) for name in trial.dtype)
    for position, name in enumerate(operator.inputs):
        if name in operator.optional and not isinstance(trial.dtype, tuple):
            yield space.reshaped(trial, {position: None})
    yield from _lower_ranks(space, trial)
    if trial.hw_set != pinned.hw_set:  # a larger case on a real chip is the better evidence
        real, sizes = attrs.evolve(trial, hw_set=pinned.hw_set), space.sizes(trial)
        for tie in ties_of(space, trial):
            yield from (with_tie(space, real, tie, n * tie.value(sizes)) for n in _SCALES)


def _one_less(table: FrozenMap[Any], kept: Collection[str]) -> Iterator[FrozenMap[Any]]:
    for gone in table:
        if gone not in kept:
            yield FrozenMap({key: value for key, value in table.items() if key != gone})


def _lower_ranks(space: Space, trial: Trial) -> Iterator[Trial]:
    shapes = space.shapes(trial)
    rank = max(map(len, shapes.values()))
    for axis in range(rank):
        places = [{holder: axis - rank + len(shape) for holder, shape in shapes.items()}]
        places += [dict.fromkeys(shapes, axis), *({holder: axis} for holder in shapes)]
        for place in places:
            cut = {h: shapes[h][:at] + shapes[h][at + 1 :] for h, at in place.items() if at >= 0}
            if cut and max(map(len, (shapes | cut).values())):
                lower = space.reshaped(trial, cut)
                yield lower
                yield _renumbered(space, lower, axis, rank)


def _renumbered(space: Space, trial: Trial, gone: int, rank: int) -> Trial:
    """The trial once an axis has gone, if its whole-number attributes are axes."""

    def moved(axis: int) -> int:
        return axis % rank - (axis % rank > gone)

    for name, value in trial.attrs.items():
        if name in space.free_attrs and name not in space.shape_attrs:
            if type(value) is int:
                trial = space.with_attr(trial, name, moved(value))
            elif isinstance(value, tuple) and all(type(each) is int for each in value):
                kept = tuple(moved(each) for each in value if each % rank != gone)
                trial = space.with_attr(trial, name, kept)
    return trial


def _smallest(space: Space, trial: Trial, tie: Tie, fails: Callable[[Trial], bool]) -> Trial:
    """Failures come and go with a size, so climb the powers of two first, and then descend."""
    n = tie.value(space.sizes(trial))
    ladder = (2**power + more for power in range(n.bit_length()) for more in (0, 1))
    lower = (each for each in ladder if each < n)
    n = next((each for each in lower if fails(with_tie(space, trial, tie, each))), n)
    for power in reversed(range(n.bit_length())):
        if n > 2**power and fails(with_tie(space, trial, tie, n - 2**power)):
            n -= 2**power
    return with_tie(space, trial, tie, n) if n < tie.value(space.sizes(trial)) else trial


def _gathered(space: Space, trial: Trial, ties: list[Tie]) -> Iterator[Trial]:
    """Where only the count of elements matters, one axis can hold them all."""
    sizes = space.sizes(trial)
    large = [tie for tie in ties if tie.value(sizes) > 1]
    for one, other in zip(large, large[1:]):  # noqa: RUF007
        whole = one.value(sizes) * other.value(sizes)
        yield space.resized(trial, one.sizes(1) | other.sizes(whole))
