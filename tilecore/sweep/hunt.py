"""A sweep from start to end: generate, judge, shrink."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from random import Random
from typing import Any

import attrs

from tilecore.engine.default import default_engine
from tilecore.engine.engine import DEFAULT_CHIP, Chip, Engine, Source
from tilecore.graph.operator import Operator
from tilecore.graph.trace.builder import frozen
from tilecore.sweep.judge import Failure, Rules, Verdict, judge
from tilecore.sweep.shrink import shrink
from tilecore.sweep.trial import Space, Trial
from tilecore.sweep.trials import Trials
from tilecore.values.errors import InputError, LimitError
from tilecore.values.frozen import FrozenMap
from tilecore.values.shapes import as_shape, whole_number

BUDGET = 200
_GUESSES = ((24, 40), (24, 24), (40,), (6, 24, 24), (2, 4, 24, 24))


@attrs.frozen
class Finding:
    """`trial` is the shrunk case, and `first` the one that the sweep met."""

    trial: Trial
    first: Trial
    verdict: Verdict

    @property
    def failures(self) -> tuple[Failure, ...]:
        return self.verdict.failures

    def to_dict(self) -> dict[str, Any]:
        return {
            "case": self.trial.to_dict(),
            "strategy": self.verdict.strategy,
            "faults": [attrs.asdict(failure) for failure in self.failures],
            "shrunk_from": self.first.to_dict(),
        }


@attrs.frozen
class Sweep:
    """`counts` has the cases that were checked, audited, skipped as too slow, and refused."""

    op: str
    seed: int
    counts: Mapping[str, int]
    strategies: Mapping[str, int]  # the cases that each served
    findings: tuple[Finding, ...]
    declined: tuple[str, ...]  # one reason of each kind

    @property
    def ok(self) -> bool:
        return not self.findings

    def to_dict(self) -> dict[str, Any]:
        return {
            "op": self.op,
            "ok": self.ok,
            "seed": self.seed,
            **self.counts,
            "strategies": dict(self.strategies),
            "declined": list(self.declined),
            "findings": [finding.to_dict() for finding in self.findings],
        }


def sweep(
    op: str | Operator,
    inputs: Sequence[Any] | None = None,
    *,
    engine: Engine | None = None,
    seed: int = 0,
    budget: int = BUDGET,
    keep_going: bool = False,
    idle_cores: bool = False,
    strict: bool = False,
    **options: Any,
) -> Sweep:
    """Try `budget` cases, starting from `inputs` or the operator's example, and shrink what fails.

    It stops at the first finding, or with `keep_going` has one for each strategy and rule.
    `idle_cores` also counts it as one when half of the cores have no work in a large problem.
    `strict` is as in `audit`. The other options are those of `trials_for`.
    Raises the refusal if no case can be tiled.
    """
    if whole_number(budget, "the budget") < 1:
        raise InputError(f"the budget must be at least 1 case, not {budget}")
    space, trials = trials_for(engine or default_engine(), op, inputs, seed=seed, **options)
    rules = Rules(seed, idle_cores, strict)
    counts = Counter(dict.fromkeys(("checked", "audited", "skipped"), 0))
    served: Counter[str] = Counter()
    findings: list[Finding] = []
    for trial in islice(trials, budget):
        verdict = judge(space, trial, rules)
        counts[verdict.depth] += 1
        served.update(filter(None, [verdict.strategy]))
        if verdict.failures and not any(_alike(verdict, each.verdict) for each in findings):
            findings.append(shrunk(space, trial, verdict, rules))
            if not keep_going:
                break
    if not counts.total():
        trials.start.tile(space.engine)  # raises the reason
    if counts.total() == counts["skipped"]:
        raise LimitError("every case was too slow for a sweep; give smaller shapes, or use `audit`")
    tally = {**counts, "refused": trials.refused}
    by_strategy, declined = dict(served.most_common()), tuple(trials.reasons.values())
    return Sweep(space.operator.name, seed, tally, by_strategy, tuple(findings), declined)


def _alike(one: Verdict, other: Verdict) -> bool:
    rules = {failure.rule for failure in other.failures}
    return one.strategy == other.strategy and any(each.rule in rules for each in one.failures)


def shrunk(space: Space, trial: Trial, verdict: Verdict, rules: Rules) -> Finding:
    small = shrink(space, trial, lambda other: _alike(judge(space, other, rules), verdict))
    return Finding(small, trial, judge(space, small, rules))


def trials_for(
    engine: Engine,
    op: str | Operator,
    inputs: Sequence[Any] | None = None,
    *,
    dtype: str | Sequence[str] | None = None,
    hw: Chip | Sequence[Chip] | None = None,
    hw_set: Mapping[str, Any] | None = None,
    attrs: Mapping[str, Any] | None = None,
    config: Mapping[str, Any] | None = None,
    strategy: str | None = None,
    seed: int = 0,
    vary: bool = True,
    source: Source | None = None,
) -> tuple[Space, Trials]:
    """The endless cases of a sweep. Whatever is given stays as given, apart from `inputs`.

    `hw` is a chip, a list of them, or "all". Unless `vary` is false, some cases change the chip's
    memories and cores, the settings, or the strategy; never for a `source`, which is written for
    real chips.
    """
    if whole_number(seed, "the seed") < 0:
        raise InputError(f"the seed must not be negative, but is {seed}")
    operator, chips = engine._registry.operator(op), chips_named(engine, hw)
    pinned = Trial(
        op=operator,
        inputs=(),
        attrs=_frozen(attrs),
        dtype=frozen(dtype),
        hw=chips[0],
        hw_set=FrozenMap(hw_set or {}),
        config=_frozen(config),
        strategy=strategy,
        source=source,
    )
    for chip in chips:
        engine.hardware(chip, **pinned.hw_set)
    start = _start(engine, pinned, inputs)
    space = Space(engine, pinned, start)
    rng = Random(f"{operator.name} {seed}")
    return space, Trials(space, start, chips, rng, vary and source is None)


def _frozen(table: Mapping[str, Any] | None) -> FrozenMap[Any]:
    return FrozenMap({key: frozen(value) for key, value in (table or {}).items()})


def chips_named(engine: Engine, hw: Any) -> list[Chip]:
    chips: list[Chip] = []
    for chip in hw if isinstance(hw, list | tuple) and hw else [hw or DEFAULT_CHIP]:
        name = chip.strip().lower() if isinstance(chip, str) else None
        known = engine._registry.chips
        if name == "all":
            chips += [each.name for each in known.all]
        else:
            chips.append(known.by_name[name].name if name and name in known.by_name else chip)
    return chips


def _start(engine: Engine, pinned: Trial, inputs: Sequence[Any] | None) -> Trial:
    """A call that the operator accepts."""
    refusals = []
    for start in _starts(pinned, inputs):
        try:
            start.pose(engine)
        except InputError as error:
            refusals.append(error)
        else:
            return start
    if inputs or pinned.op.example:
        raise refusals[0]
    raise InputError(f"{pinned.op.name} has no example, so give a shape for each input to start at")


def _starts(pinned: Trial, inputs: Sequence[Any] | None) -> Iterator[Trial]:
    operator = pinned.op
    required = len(operator.inputs) - len(operator.optional)
    example = _frozen({**operator.example_attrs, **pinned.attrs})
    given = [inputs or operator.example] if inputs or operator.example else []
    for shapes in given or [[shape] * required for shape in _GUESSES]:
        checked = [None if shape is None else as_shape(shape) for shape in shapes]
        checked += [None] * (len(operator.inputs) - len(checked))
        # Given shapes mean the call as given, so that `--budget 1` repeats a finding.
        for values in (pinned.attrs, example) if inputs else (example,):
            yield attrs.evolve(pinned, inputs=tuple(checked), attrs=values)
