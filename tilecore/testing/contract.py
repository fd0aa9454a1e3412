"""The tests that every strategy must pass."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import cycle, islice
from typing import Any, ClassVar

import attrs
import numpy as np

from tilecore.engine.config import strategies_named
from tilecore.engine.engine import Chip, Engine
from tilecore.engine.execution import size_faults
from tilecore.engine.problem import Problem
from tilecore.engine.samples import sample_inputs
from tilecore.engine.selection import Match, Refusal
from tilecore.engine.tiling import Tiling, origin_of
from tilecore.sweep.hunt import chips_named, shrunk, trials_for
from tilecore.sweep.judge import Rules, Verdict, judge
from tilecore.sweep.trial import Space, Trial
from tilecore.sweep.trials import Trials
from tilecore.testing.assertions import assert_batches, assert_packs, require, told
from tilecore.values.errors import Decline, HardwareError, InputError, LimitError, PluginError
from tilecore.values.frozen import FrozenMap, remembered
from tilecore.values.hardware import Hardware

_PASS_BY_PASS = 500  # divides the limits, to keep that reading to a few thousand steps


@attrs.frozen
class _Case:
    space: Space
    trial: Trial
    verdict: Verdict
    outcome: Tiling | Exception


class StrategyContract:
    """Subclass it under a name that starts with `Test`, and pytest runs each of its tests.

    strategy: the strategy's full name.
    plugins: what `Engine` needs to find it, unless it is installed.
    operators: those to try it on; by default, every one whose example's graph it accepts.
    hw: a chip, a list of them, or "all".
    budget: the generated cases, beyond each operator's example.
    """

    strategy: ClassVar[str]
    plugins: ClassVar[Sequence[Any]] = ()
    operators: ClassVar[Sequence[str]] = ()
    hw: ClassVar[Any] = "all"
    budget: ClassVar[int] = 100
    seed: ClassVar[int] = 0

    def test_keeps_the_rules_and_computes_the_right_values(self) -> None:
        for case in _cases(type(self)):
            if case.verdict.failures:
                finding = shrunk(case.space, case.trial, case.verdict, Rules(self.seed))
                raise AssertionError(told(finding))

    def test_is_deterministic(self) -> None:
        engine = _engine(type(self))
        for case, tiling in _tilings(type(self)):
            again = case.trial.tile(engine)
            require(again == tiling, f"one call gave {tiling}, and then {again}")
        for tiling in _small_tilings(type(self)):
            inputs = sample_inputs(tiling, np.random.default_rng(self.seed))
            blocks = range(tiling.block_dim)
            runs = (engine.run(tiling, *inputs, core_order=o) for o in (blocks, blocks[::-1]))
            first, second = ([output.tobytes() for output in outputs] for outputs in runs)
            require(first == second, f"{tiling} gives other bits when its cores run in reverse")

    def test_keeps_no_state_between_calls(self) -> None:
        engine, fresh = _engine(type(self)), Engine(self.plugins)
        for case, tiling in reversed(_tilings(type(self))):
            again = case.trial.tile(fresh)
            require(again == tiling, f"{tiling} became {again} after other calls")
        now, before = _state(engine, self.strategy), _FIRST_STATES[type(self)]
        changed = [name for name in now if now[name] != before.get(name)]
        require(not changed, f"{self.strategy} changed its own {', '.join(changed)}")

    def test_gives_reasons_for_its_refusals(self) -> None:
        """On every operator's example, and with memories too small for anything."""
        engine = _engine(type(self))
        for name in engine._registry.operators:
            for outcome in _matches(type(self), name, chips_named(engine, self.hw)[-1]):
                if isinstance(outcome, Refusal):
                    require(outcome.reason.strip(), f"it declines {name} and gives no reason")
        for case, tiling in _tilings(type(self)):
            origin, block = origin_of(tiling), tiling.hw.block_bytes
            tiny = dict.fromkeys(("ub_bytes", "l1_bytes", "l0a_bytes", "l0c_bytes"), block)
            hw = engine.hardware(tiling.hw, ub_reserved_bytes=0, **tiny)
            if isinstance(
                found := _outcome(type(self), origin.problem, hw, case.trial.config), Match
            ):
                try:
                    found.plan(origin.problem.shapes)
                except Decline as reason:
                    message = f"with {block} bytes of UB it declines without numbers: '{reason}'"
                    require(re.search(r"\d", str(reason)), message)

    def test_records_survive_packing(self) -> None:
        for _, tiling in _tilings(type(self)):
            assert_packs(tiling, _engine(type(self)))

    def test_its_records_have_the_sizes_that_it_expects(self) -> None:
        for _, tiling in _tilings(type(self)):
            faults = size_faults(tiling)
            require(not faults, f"{tiling}: {'; '.join(map(str, faults))}")

    def test_its_resolved_settings_give_the_same_tiling(self) -> None:
        for case, tiling in _tilings(type(self)):
            again = attrs.evolve(case.trial, config=FrozenMap(tiling.config)).tile(
                _engine(type(self))
            )
            require(again == tiling, f"{tiling} became {again} under its own {tiling.config}")

    def test_its_candidates_can_be_tuned(self) -> None:
        for case, tiling in _tilings(type(self))[:2]:
            call = (case.trial.op, tiling.inputs, tiling.dtype, tiling.hw, tiling.attrs)
            try:
                _engine(type(self)).tune(*call, case.trial.config, self.strategy, budget=2)
            except PluginError as error:
                raise AssertionError(error) from error

    def test_describes_its_records(self) -> None:
        for _, tiling in _tilings(type(self)):
            match = origin_of(tiling).match
            lines = list(match.strategy.describe(tiling.data, match.facts))
            require(all(isinstance(line, str) for line in lines), f"describe gave {lines}")

    def test_loops_run_the_same_without_data(self) -> None:
        for tiling in _small_tilings(type(self)):
            with suppress(LimitError):
                assert_batches(tiling, thrift=_PASS_BY_PASS)


Contract = type[StrategyContract]
_FIRST_STATES: dict[Contract, dict[str, str]] = {}


@remembered
def _engine_with(*plugins: Any) -> Engine:
    return Engine(plugins)


@remembered
def _engine(contract: Contract) -> Engine:
    engine = _engine_with(*contract.plugins)
    names = [each.name for each in strategies_named(contract.strategy, engine._registry)]
    require(contract.strategy in names, f"name one strategy in full: {', '.join(names)}")
    _FIRST_STATES[contract] = _state(engine, contract.strategy)
    return engine


def _state(engine: Engine, name: str) -> dict[str, str]:
    strategy = engine._registry.strategies[name]
    members = {k: v for each in reversed(type(strategy).__mro__) for k, v in vars(each).items()}
    members |= getattr(strategy, "__dict__", {})
    return {key: repr(value) for key, value in members.items() if not key.startswith("__")}


def _matches(contract: Contract, name: str, chip: Chip) -> Iterator[Match | Refusal]:
    """What the strategy says of an operator's example, in each dtype that the chip has."""
    engine = _engine(contract)
    operator, hw = engine._registry.operator(name), engine.hardware(chip)
    for dtype in (None, *(operator.dtypes or ())) if operator.example else ():
        with suppress(HardwareError, InputError):
            problem = engine._pose(operator, operator.example, dtype, operator.example_attrs)
            outcome = _outcome(contract, problem, hw, None)
            if isinstance(outcome, Refusal) and (other := engine._problems.other_form(problem)):
                outcome = _outcome(contract, other, hw, None)
            yield outcome


def _outcome(contract: Contract, problem: Problem, hw: Hardware, config: Any) -> Match | Refusal:
    family = _engine(contract)._contenders(problem, hw, contract.strategy, config)
    return next(each.outcome for each in family if each.strategy.name == contract.strategy)


def _operators(contract: Contract) -> list[str]:
    """Those that it accepts, on one chip where it accepts any."""
    engine = _engine(contract)
    for chip in reversed(chips_named(engine, contract.hw)):
        if names := [
            name
            for name in engine._registry.operators
            if any(isinstance(each, Match) for each in _matches(contract, name, chip))
        ]:
            return names
    return []


@remembered
def _cases(contract: Contract) -> list[_Case]:
    engine, names = _engine(contract), contract.operators or _operators(contract)
    options = {"strategy": contract.strategy, "hw": contract.hw, "seed": contract.seed}
    sources = [trials_for(engine, name, **options) for name in names]
    cases = [
        _Case(space, trial, judge(space, trial, Rules(contract.seed)), space.outcome(trial))
        for space, trial in islice(_in_turn(sources), len(names) + contract.budget)
    ]
    require(cases, f"{contract.strategy} tiles no case of {', '.join(names) or 'any operator'}")
    return cases


def _in_turn(sources: list[tuple[Space, Trials]]) -> Iterator[tuple[Space, Trial]]:
    streams, dry = [(space, iter(trials)) for space, trials in sources], 0
    for space, stream in cycle(streams):
        trial = next(stream, None)
        dry = 0 if trial else dry + 1
        if trial:
            yield space, trial
        elif dry == len(streams):
            return


def _tilings(contract: Contract) -> list[tuple[_Case, Tiling]]:
    return [(case, case.outcome) for case in _cases(contract) if isinstance(case.outcome, Tiling)]


def _small_tilings(contract: Contract) -> list[Tiling]:
    """A share of those that ran with data, for the tests that run them again."""
    ran = [tiling for case, tiling in _tilings(contract) if case.verdict.depth == "checked"]
    return ran[: max(2, contract.budget // 5)]
