"""The stream of trials. It depends on the seed and on what the planners answer, never on time."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from random import Random
from typing import Any

import attrs

from tilecore.engine.engine import Chip
from tilecore.engine.pipeline import Pipeline
from tilecore.engine.tiling import Tiling, layout_for, origin_of
from tilecore.sweep.forms import Forms
from tilecore.sweep.judge import CHECKED_ELEMENTS
from tilecore.sweep.sizes import awkward, largest_tensor, past_32_bits, sized, with_tie
from tilecore.sweep.ties import Tie, ties_of
from tilecore.sweep.trial import Space, Trial
from tilecore.values.dtypes import kind_of
from tilecore.values.errors import NoTilingError
from tilecore.values.frozen import FrozenMap
from tilecore.values.settings import Setting, declared, keys_of

# The size of a problem as a range of powers of two, and each range's share of the cases.
_TINY, _SMALL, _LARGE, _HUGE = (1, 10), (10, 19), (19, 27), (31, 31)
_BANDS = {_TINY: 22, _SMALL: 48, _LARGE: 19, _HUGE: 11}
_SOURCE_BANDS = {_TINY: 30, _SMALL: 50, (19, 21): 20}
_MODEST_SIZES = (24, 12, 20, 36, 28, 16, 32, 8)
_NUMBERS = (1, 2, 3, 5, 8, 16, 17, 32, 48, 64, 100, 128, 256, 1000, 1024, 4096)
_CORES = (1, 2, 3, 7, 65, 72, 100)
_FAR = 2**22  # a size past every on-chip memory
_PATIENCE = 400  # refusals in a row, after which there is nothing more to find
_EARNED = 10  # of those, by a case of a source: a host with compiled-in sizes refuses nearly all


@attrs.frozen
class _Seen:
    trial: Trial
    ties: Sequence[Tie]
    tiling: Tiling


class Trials:
    """Calls that some strategy does not refuse. `vary` lets chips and settings change too."""

    def __init__(
        self, space: Space, start: Trial, chips: Sequence[Chip], rng: Random, vary: bool
    ) -> None:
        self.refused = 0
        self.reasons: dict[str, str] = {}  # why planners declined, by the words without numbers
        self._space, self.start, self._chips, self._rng, self._vary = space, start, chips, rng, vary
        self._forms = [self._modest(start)]
        self._changer = Forms(space, self._forms[0], rng)
        self._richness = len(ties_of(space, self._forms[0]))
        # By strategy and key, so that rare ones are followed up as often as common ones.
        self._seen: dict[tuple[Any, ...], list[_Seen]] = {}
        self._novel: list[_Seen] = []  # the first of each kind, until its brinks are tried

    def __iter__(self) -> Iterator[Trial]:
        met: set[Trial] = set()
        waited = 0
        for trial, ties in self._proposals():
            waited += 1
            if waited > _PATIENCE:
                return
            if trial in met:
                continue
            met.add(trial)
            if self._space.is_refused(trial):
                self.refused += 1
                if isinstance(error := self._space.outcome(trial), NoTilingError):
                    nearest = str(error).split("\n")[:2][-1].strip()
                    self.reasons.setdefault(re.sub(r"\d+", "", nearest), nearest)
                continue
            waited = 0 if trial.source is None else max(0, waited - _EARNED)
            tiling = self._space.outcome(trial)
            if isinstance(tiling, Tiling) and ties and self._is_worth_following(trial):
                seen = self._seen.setdefault(_kind(tiling), [])
                seen.append(_Seen(trial, ties, tiling))
                if len(seen) == 1:
                    self._novel.append(seen[0])
            yield trial

    def _is_worth_following(self, trial: Trial) -> bool:
        sizes = self._space.sizes(trial).values()
        return all(sizes) and largest_tensor(self._space, trial) < 2**25

    def _proposals(self) -> Iterator[tuple[Trial, Sequence[Tie]]]:
        space, rng = self._space, self._rng
        starts = list(space.starts(self.start))
        yield next((each for each in starts if not space.is_refused(each)), self.start), ()
        turn = 0
        while True:
            turn += 1
            while self._novel:
                yield from ((trial, ()) for trial in self._brinks(self._novel.pop()))
            if self._seen and turn % 4 == 0:
                pair = rng.choices(self._seen[rng.choice(list(self._seen))], k=2)
                seen = min(pair, key=lambda each: abs(largest_tensor(space, each.trial) - 2**17))
                follow = rng.choice([self._landmarks, self._edge, self._other_settings])
                yield from ((trial, seen.ties) for trial in follow(seen))
            else:
                form, ties = self._form()
                yield self._fresh(form, ties), ties

    def _modest(self, start: Trial) -> Trial:
        """The example with small sizes, all different, so that no tie is a coincidence."""
        trial = start
        for number, tie in enumerate(ties_of(self._space, start)):
            now = tie.value(self._space.sizes(trial))
            at = number % len(_MODEST_SIZES)
            smaller = (n for n in _MODEST_SIZES[at:] + _MODEST_SIZES[:at] if n < now)
            options = (with_tie(self._space, trial, tie, n) for n in smaller)
            trial = next(filter(self._space.accepts, options), trial)
        return trial

    def _form(self) -> tuple[Trial, Sequence[Tie]]:
        """Sizes are lost more easily than gained, so poorer forms are rarely tried, never kept."""
        rng = self._rng
        while True:
            form = self._forms[0] if rng.random() < 0.3 else rng.choice(self._forms)
            form = self._changer.changed(form)
            ties = ties_of(self._space, form)
            is_rich = len(ties) >= self._richness
            if is_rich and form not in self._forms:
                self._forms.append(form)
            if is_rich or rng.random() < 0.3:
                return form, ties

    def _fresh(self, form: Trial, ties: Sequence[Tie]) -> Trial:
        space, rng = self._space, self._rng
        trial = self._with_dtype(attrs.evolve(form, hw=rng.choice(self._chips)))
        bands = _BANDS if form.source is None else _SOURCE_BANDS
        (band,) = rng.choices(list(bands), list(bands.values()))
        bits, is_small = rng.uniform(*band), band in (_TINY, _SMALL)
        if ties:
            # Many ties would leave each other only ones and twos, so they get what still checks.
            roomy = sized(space, trial, ties, bits + min(6, 1.5 * len(ties[2:])), rng)
            checks = is_small and largest_tensor(space, roomy) <= CHECKED_ELEMENTS
            trial = roomy if checks else sized(space, trial, ties, bits, rng)
        if ties and band == _HUGE:
            return past_32_bits(space, trial, ties, rng)
        if ties and rng.random() < 0.12:
            degenerate = with_tie(space, trial, rng.choice(ties), rng.choice([0, 0, 1]))
            trial = degenerate if space.accepts(degenerate) else trial
        if self._vary and is_small and rng.random() < 0.45:
            trial = self._unless_refused(trial, self._on_another_chip)
        elif self._vary and rng.random() < 0.15:
            trial = self._unless_refused(trial, self._with_other_cores)
        if self._vary and rng.random() < 0.25:
            trial = self._unless_refused(trial, self._with_another_strategy)
        return trial

    def _unless_refused(self, trial: Trial, change: Callable[[Trial], Trial]) -> Trial:
        options = (change(trial) for _ in range(3))
        return next((each for each in options if not self._space.is_refused(each)), trial)

    def _with_dtype(self, trial: Trial) -> Trial:
        space, rng, operator = self._space, self._rng, self._space.operator
        if space.pinned.dtype is not None:
            return trial
        on_chip = space.engine.hardware(trial.chip).dtypes
        names = [name for name in operator.dtypes or on_chip if name in on_chip]
        weights = [4 if kind_of(name) == "float" else 1 for name in names]
        if not names:
            return trial

        def one_for(name: str, main: str) -> str:
            if (usual := operator.input_dtypes.get(name)) is None:
                return rng.choice([main, rng.choice(names)])
            return rng.choice([usual, "int64"]) if usual == "int32" else usual

        dtype: Any = rng.choices(names, weights)[0]
        present = [name for name, shape in zip(operator.inputs, trial.inputs) if shape is not None]
        if len(present) > 1 and rng.random() < 0.15:
            dtype = tuple(one_for(name, dtype) for name in present)
        typed = attrs.evolve(trial, dtype=dtype)
        return typed if space.accepts(typed) else trial

    def _on_another_chip(self, trial: Trial) -> Trial:
        """Small memories and few cores bring every boundary within reach of `check`."""
        rng, hw = self._rng, self._space.engine.hardware(trial.chip)
        blocks = hw.usable_ub_bytes // rng.choice([4, 12, 32, 64]) // hw.block_bytes
        changes = {"ub_bytes": hw.ub_reserved_bytes + max(1, blocks) * hw.block_bytes}
        for memory in ("l1", "l0a", "l0b", "l0c") if hw.cube_cores else ():
            if rng.random() < 0.3:
                changes[f"{memory}_bytes"] = hw.capacity(memory) // rng.choice([4, 16])
        small = attrs.evolve(trial, hw_set=FrozenMap(changes | trial.hw_set))
        return rng.choice([small, self._with_other_cores(small), self._with_other_cores(trial)])

    def _with_other_cores(self, trial: Trial) -> Trial:
        hw, cores = self._space.engine.hardware(trial.chip), self._rng.choice(_CORES)
        changes = {"vector_cores": cores * self._rng.choice([1, hw.vectors_per_cube])}
        if hw.cube_cores:
            changes["cube_cores"] = max(1, changes["vector_cores"] // hw.vectors_per_cube)
        return attrs.evolve(trial, hw_set=FrozenMap(changes | trial.hw_set))

    def _with_another_strategy(self, trial: Trial) -> Trial:
        """One that a higher priority hides."""
        space, tiling = self._space, self._space.outcome(trial)
        if not isinstance(tiling, Tiling) or isinstance(tiling, Pipeline):
            return trial
        problem, hw = origin_of(tiling).problem, space.engine.hardware(trial.chip)
        contenders = space.engine._contenders(problem, hw, trial.strategy, trial.config)
        matching = [each.strategy.name for each in contenders if hasattr(each.outcome, "facts")]
        return attrs.evolve(trial, strategy=self._rng.choice(matching))

    def _landmarks(self, seen: _Seen) -> Iterator[Trial]:
        """Sizes on and beside the tiles and the cores' shares that a record names."""
        rng, tiling = self._rng, seen.tiling
        numbers = [n for n in _numbers(tiling) if 1 < n < 2**24] or [2]
        blocks = max(part.block_dim for part in tiling.parts)
        unit = rng.choice(numbers) * rng.choice([1, 1, 2, 3, blocks, blocks + 1])
        tie = rng.choice(seen.ties)
        for n in rng.sample([unit - 1, unit, unit + 1], 2):
            yield with_tie(self._space, seen.trial, tie, n)

    def _edge(self, seen: _Seen) -> Iterator[Trial]:
        """The two sizes between which the planner changes its mind."""
        space, rng = self._space, self._rng
        tie, field = rng.choice(seen.ties), rng.randrange(2 * len(_numbers(seen.tiling)) + 1)

        def regime(n: int) -> Any:
            trial = with_tie(space, seen.trial, tie, n)
            tiling = space.outcome(trial) if space.accepts(trial) else None
            if not isinstance(tiling, Tiling):
                return None
            watched = _numbers(tiling)[field : field + 1] or [x.block_dim for x in tiling.parts]
            return _kind(tiling), watched

        now = max(1, tie.value(space.sizes(seen.trial)))
        far = rng.choice([1, awkward(rng, now * 2 ** rng.randint(1, 6))])
        for n in _flip(regime, now, far if far < 2**24 else 1):
            yield with_tie(space, seen.trial, tie, n)

    def _brinks(self, seen: _Seen) -> Iterator[Trial]:
        """Along each tie, the last size before a planner refuses: its budget is tightest there."""
        space = self._space
        for tie in seen.ties:

            def is_refused(n: int, tie: Tie = tie) -> bool:
                trial = with_tie(space, seen.trial, tie, n)
                return space.accepts(trial) and space.is_refused(trial)

            for n in _flip(is_refused, tie.value(space.sizes(seen.trial)), _FAR)[:1]:
                yield with_tie(space, seen.trial, tie, n)

    def _other_settings(self, seen: _Seen) -> Iterator[Trial]:
        """A tuning candidate, a few settings at random, or the largest that is not refused."""
        space, rng, is_cut = self._space, self._rng, isinstance(seen.tiling, Pipeline)
        tiling = rng.choice(seen.tiling.parts) if is_cut else seen.tiling
        origin = origin_of(tiling)
        match, pinned = origin.match, space.pinned.config
        taken = {keys_of(type(match.settings)).get(key.lower()) for key in pinned}
        free = {k: v for k, v in declared(type(match.settings)).items() if k not in taken}
        if not self._vary or not free:
            return

        def with_settings(changes: Any) -> Trial:
            config = FrozenMap({k: v for k, v in changes.items() if k in free} | pinned)
            return attrs.evolve(
                seen.trial, config=config, strategy=None if is_cut else tiling.strategy
            )

        names = rng.sample(list(free), rng.randint(1, min(3, len(free))))
        yield with_settings({name: self._setting(free[name], tiling, name) for name in names})
        offered = match.strategy.candidates(
            origin.problem.shapes, match.facts, match.hw, match.settings
        )
        if candidates := list(islice(offered, 20)):
            yield with_settings(rng.choice(candidates))
        name, now = names[0], tiling.config[names[0]]
        if type(now) is int and not free[name].choices:
            edge = _flip(lambda n: space.is_refused(with_settings({name: n})), now, 64 * now + 1)
            yield from (with_settings({name: n}) for n in edge[:1])

    def _setting(self, spec: Setting, tiling: Tiling, name: str) -> Any:
        rng, now = self._rng, tiling.config[name]
        if spec.choices or spec.kind is bool:
            return rng.choice(
                [each for each in spec.choices or (False, True) if each != now] or [now]
            )
        if spec.length is not None:
            return now
        if spec.kind is float:
            return round(rng.uniform(spec.low, min(spec.high, spec.low + 100)), 2)
        nearby = () if now is None else (now // 2, now - 1, now + 1, 2 * now) * 2
        return rng.choice([n for n in (*_NUMBERS, *nearby) if spec.low <= n <= spec.high] or [now])


def _kind(tiling: Tiling) -> tuple[Any, ...]:
    return tuple((part.strategy, part.tiling_key) for part in tiling.parts)


def _numbers(tiling: Tiling) -> list[int]:
    """The whole numbers of its records, in order."""
    fields = [(field, part.data) for part in tiling.parts for field in layout_for(part).fields]
    items = (item for field, data in fields for item in field.items(getattr(data, field.name)))
    return [item for item in items if type(item) is int]


def _flip(regime: Callable[[int], Any], near: int, far: int) -> tuple[int, ...]:
    """Two neighbours between `near` and `far` that are in different regimes, if the ends are."""
    first = regime(near)
    if regime(far) == first:
        return ()
    while abs(far - near) > 1:
        middle = (near + far) // 2
        near, far = (middle, far) if regime(middle) == first else (near, middle)
    return near, far
