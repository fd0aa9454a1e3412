"""`tune`: the candidates of every strategy that applies, ranked by their estimated times."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import attrs

from tilecore.cost.model import Model
from tilecore.device.dry import record
from tilecore.engine.execution import audited
from tilecore.engine.pipeline import Pipeline
from tilecore.engine.problem import Problem
from tilecore.engine.selection import Contender, Match, Request, Selector, crashed, match
from tilecore.engine.tiling import (
    Origin,
    Tiling,
    launch_of,
    origin_by,
    origin_of,
    problem_of,
    tiling_from,
)
from tilecore.engine.timing import estimate, model_of
from tilecore.values.errors import (
    ConfigError,
    Decline,
    InputError,
    LimitError,
    NoTilingError,
    PluginError,
    TilecoreError,
    unknown,
)
from tilecore.values.files import lower_keys
from tilecore.values.hardware import Hardware
from tilecore.values.settings import VectorSettings, keys_of
from tilecore.values.shapes import whole_number

_MOST_BUDGET = 10_000
_PATIENCE = 4  # a strategy is given up after this part of the budget brings it no gain
_OFFERS_PER_TRIAL = 16  # candidates may repeat a plan or not fit, and there may be no end to them
_WORTHWHILE = 0.999  # a smaller gain is not worth leaving the default for


@attrs.frozen
class Trial:
    tiling: Tiling
    time_us: float


@attrs.frozen
class Search:
    """`trials` has the best first. There is no `default` if `tile` finds no tiling."""

    default: Trial | None
    trials: tuple[Trial, ...]

    @property
    def best(self) -> Trial:
        return self.trials[0]


def search(problem: Problem, hw: Hardware, contenders: Iterable[Contender], budget: int) -> Search:
    """Estimate the default and up to `budget` other tilings."""
    if not 0 <= whole_number(budget, "budget") <= _MOST_BUDGET:
        raise InputError(
            f"budget is {budget}, but counts 0 to {_MOST_BUDGET} candidates to estimate"
        )
    default, refusal = None, None
    try:
        tiling = tiling_from(origin_by(problem, hw, contenders))
    except (NoTilingError, ConfigError) as error:
        refusal = error
    else:
        default = Trial(tiling, model_of(tiling).time_us(hw))
    trials = [default] if default else []
    trials += islice(_in_turn(list(_streams(problem, contenders, default, budget))), budget)
    trials.sort(key=lambda each: each.time_us * (_WORTHWHILE if each is default else 1))
    while trials and trials[0] is not default and not _is_sound(trials[0].tiling):
        del trials[0]
    if refusal and not trials:
        raise refusal
    return Search(default, tuple(trials))


def search_pipelines(
    selector: Selector, pipelines: Iterable[Pipeline], request: Request, budget: int
) -> Search:
    """Estimate each cut. The parts of the best one are then tuned, each with the whole budget."""
    cuts = [(estimate(each).time_us, each) for each in islice(pipelines, budget + 1)]
    trials = [Trial(pipeline, time_us) for time_us, pipeline in cuts]
    best = min(cuts, key=lambda pair: pair[0])[1]
    whole, tuned = problem_of(best), []
    for index, part in enumerate(best.parts):
        problem, own = problem_of(part), selector.for_parts(whole, request)._replace(part=index)
        found = search(problem, request.hw, selector.contenders(problem, own), budget).best
        origin = attrs.evolve(origin_of(found.tiling), whole=whole)
        tuned.append(Trial(tiling_from(origin), found.time_us))
    if (pipeline := best.with_parts([each.tiling for each in tuned])) != best:
        trials.append(Trial(pipeline, sum(each.time_us for each in tuned)))
    return Search(trials[0], tuple(sorted(trials, key=lambda each: each.time_us)))


def _streams(
    problem: Problem, contenders: Iterable[Contender], default: Trial | None, budget: int
) -> Iterator[Iterator[Trial]]:
    seen = [_identity(default.tiling)] if default else []
    for contender in contenders:
        to_beat = math.inf
        if default and default.tiling.strategy == contender.strategy.name:
            to_beat = default.time_us
        if isinstance(contender.outcome, Match):
            for layers in _starting_points(contender, contender.outcome):
                tilings = _tilings(problem, contender, layers, budget)
                yield _trials(tilings, seen, to_beat, max(2, budget // _PATIENCE))


def _starting_points(contender: Contender, found: Match) -> list[Sequence[Mapping[str, Any]]]:
    """The operator's and the project's settings, then none but the precision that they ask for."""
    layers = contender.layers[:-1]
    if not any(layers):
        return [layers]
    settings = found.settings
    return [layers, [{"compute": settings.compute} if isinstance(settings, VectorSettings) else {}]]


def _tilings(
    problem: Problem, contender: Contender, layers: Sequence[Mapping[str, Any]], budget: int
) -> Iterator[Tiling]:
    """The strategy's own plan, then its candidates. The call's settings go on top of each."""
    strategy, call = contender.strategy, contender.layers[-1]
    start = match(strategy, contender.graph, contender.hw, [*layers, call])
    if not isinstance(start, Match):
        return
    for changes in islice(_candidates(start, problem), budget * _OFFERS_PER_TRIAL):
        found = match(strategy, contender.graph, contender.hw, [*layers, changes, call])
        if isinstance(found, Match):
            try:
                yield tiling_from(Origin(problem, found, found.plan(problem.shapes)))
            except (Decline, ConfigError):
                continue


def _candidates(start: Match, problem: Problem) -> Iterator[Mapping[str, Any]]:
    strategy, known = start.strategy, keys_of(start.strategy.settings)
    yield {}
    try:
        for each in strategy.candidates(problem.shapes, start.facts, start.hw, start.settings):
            changes = lower_keys(each, f"a candidate of {strategy.name}", PluginError)
            for key in changes.keys() - known.keys():
                raise PluginError(
                    f"a candidate of {strategy.name}: {unknown('setting', key, known)}"
                )
            yield changes
    except Decline:
        return
    except TilecoreError:
        raise
    except (Exception, SystemExit) as error:
        raise crashed(strategy, "candidates", error) from error


def _identity(tiling: Tiling) -> tuple[Any, ...]:
    """Settings that differ often give the same kernel."""
    launch = tiling.block_dim, tiling.tiling_key, tiling.workspace_bytes
    return tiling.strategy, tiling.pack(), launch, origin_of(tiling).match.facts


def _trials(
    tilings: Iterator[Tiling], seen: list[tuple[Any, ...]], best: float, patience: int
) -> Iterator[Trial]:
    """One strategy's new tilings, until `patience` of them in a row bring it no gain."""
    fruitless = 0
    for tiling in tilings:
        if (identity := _identity(tiling)) in seen:
            continue
        seen.append(identity)
        trial = _trial(tiling)
        fruitless += 1
        if trial:
            if trial.time_us < best * _WORTHWHILE:
                best, fruitless = trial.time_us, 0
            yield trial
        if fruitless >= patience:
            return


def _in_turn(streams: Sequence[Iterator[Trial]]) -> Iterator[Trial]:
    waiting = deque(streams)
    while waiting:
        stream = waiting.popleft()
        if (trial := next(stream, None)) is not None:
            waiting.append(stream)
            yield trial


def _trial(tiling: Tiling) -> Trial | None:
    """The audit of the whole launch costs as much again, so only a winner gets one."""
    try:
        log = record(launch_of(tiling))
    except LimitError:
        return None
    return None if log.faults else Trial(tiling, Model(log).time_us(tiling.hw))


def _is_sound(tiling: Tiling) -> bool:
    try:
        return audited(tiling)[0].ok
    except LimitError:
        return False
