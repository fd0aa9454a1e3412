"""Choosing a strategy: each in turn may decline, and every reason is kept."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import Any

import attrs

from tilecore.engine.config import Layer, flat_settings, in_order, strategies_named
from tilecore.engine.problem import Problem, Signature
from tilecore.engine.registry import Registry
from tilecore.graph.graph import Graph
from tilecore.kernel.strategy import Plan, Strategy
from tilecore.values.errors import (
    ConfigError,
    Decline,
    DeclineKind,
    HardwareError,
    InputError,
    NoTilingError,
    PluginError,
    TilecoreError,
    crash_text,
)
from tilecore.values.hardware import Hardware
from tilecore.values.settings import Settings, keys_of, parse_settings
from tilecore.values.shapes import Shapes


@attrs.frozen(eq=False)
class Match:
    """A strategy that serves a graph, with its settings and its compile-time facts."""

    strategy: Strategy
    settings: Settings
    facts: Any
    hw: Hardware

    def plan(self, shapes: Shapes) -> Plan:
        """Raises Decline if the planner does, or if its record cannot hold the result."""
        strategy = self.strategy
        try:
            plan = strategy.plan(shapes, self.facts, self.hw, self.settings)
            layout = strategy.layout(self.facts, plan.tiling_key)
            try:
                layout.pack(plan.data)
            except InputError as error:
                raise Decline(str(error)) from error
        except (Decline, TilecoreError):
            raise
        except (Exception, SystemExit) as error:
            raise crashed(strategy, "planner", error) from error
        return plan


@attrs.frozen
class Refusal:
    strategy: str
    reason: str
    stage: str  # "graph", "settings" or "plan": how far it got
    kind: DeclineKind = "unfit"


def crashed(strategy: Strategy, part: str, error: BaseException) -> PluginError:
    return PluginError(f"the {part} of {strategy.name} failed: {crash_text(error)}")


def match(
    strategy: Strategy, graph: Graph, hw: Hardware, layers: Sequence[Mapping[str, Any]]
) -> Match | Refusal:
    try:
        settings = parse_settings(strategy.settings, *layers)
        if strategy.uses_cube and not hw.cube_cores:
            raise Decline(f"{hw.name} has no cube cores")
        if graph.has_views and not strategy.takes_views:
            reason = "it serves whole dense tensors, and this graph has views of them"
            raise Decline(reason, kind="unrelated")
        return Match(strategy, settings, strategy.match(graph, hw, settings), hw)
    except Decline as reason:
        return Refusal(strategy.name, str(reason), "graph", reason.kind)
    except ConfigError as error:
        plain = match(strategy, graph, hw, ()) if any(layers) else None
        return (
            plain if isinstance(plain, Refusal) else Refusal(strategy.name, str(error), "settings")
        )
    except TilecoreError:
        raise
    except (Exception, SystemExit) as error:
        raise crashed(strategy, "match", error) from error


@attrs.frozen(eq=False)
class Contender:
    """A strategy under one call's settings. It is matched only when its turn comes, and once."""

    strategy: Strategy
    graph: Graph
    hw: Hardware
    layers: tuple[Mapping[str, Any], ...]  # the last is the call's

    @cached_property
    def outcome(self) -> Match | Refusal:
        found = match(self.strategy, self.graph, self.hw, self.layers)
        lacking = [key for key in self.layers[-1] if key not in keys_of(self.strategy.settings)]
        if lacking and isinstance(found, Match):
            return Refusal(self.strategy.name, f"it has no setting {', '.join(lacking)}", "plan")
        return found


class Field:
    """Contenders in order. Each is made when it is first reached, since that may import it."""

    def __init__(self, coming: Iterator[Contender]) -> None:
        self._made: list[Contender] = []
        self._coming, self._lock = coming, threading.Lock()

    def __iter__(self) -> Iterator[Contender]:
        made = self._made[:]
        return chain(made, self._from(len(made)))

    def _from(self, place: int) -> Iterator[Contender]:
        while place < len(self._made) or self._reaches(place):
            yield self._made[place]
            place += 1

    def _reaches(self, place: int) -> bool:
        with self._lock:
            self._made += islice(self._coming, place == len(self._made))
            return place < len(self._made)


def contenders(
    registry: Registry,
    signature: Signature,
    hw: Hardware,
    layers: Sequence[Layer],
    strategy: str | None,
    config: Mapping[str, Any] | None,
) -> Field:
    """The strategies to try, in order."""
    for node in signature.graph.nodes:
        if node.dtype not in hw.dtypes:
            raise HardwareError(f"{hw.name} has no {node.dtype}; it has {', '.join(hw.dtypes)}")
    allowed: Iterable[Strategy] = registry.catalogue
    if strategy is not None:
        allowed = strategies_named(strategy, registry)
    call = flat_settings({} if config is None else config, allowed, "config")
    return Field(
        Contender(
            each,
            signature.graph,
            hw,
            (*(section for layer in layers for section in layer.settings_for(each)), call),
        )
        for each in in_order(allowed, layers, registry)
    )


def choose(
    problem: Problem, hw: Hardware, field: Iterable[Contender]
) -> tuple[Match, Plan, tuple[Refusal, ...]]:
    """The first strategy that serves, its plan, and why those before it did not."""
    if obstacle := problem.signature.form.obstacle:
        raise NoTilingError(f"{_head(problem, hw)}\n  {obstacle}")
    refusals = []
    for contender in field:
        outcome = contender.outcome
        if isinstance(outcome, Refusal):
            refusals.append(outcome)
            continue
        try:
            return outcome, outcome.plan(problem.shapes), tuple(refusals)
        except Decline as reason:
            refusals.append(Refusal(outcome.strategy.name, str(reason), "plan", reason.kind))
    raise _no_tiling(problem, hw, refusals)


def is_final(problem: Problem, field: Iterable[Contender]) -> bool:
    """A built-in operator has the limits of the planners that were made for it."""
    is_built_in = problem.signature.operator._module.startswith("tilecore.")
    return is_built_in and any(isinstance(each.outcome, Match) for each in field)


def of_both_forms(*failures: tuple[NoTilingError, Problem, Iterable[Contender]]) -> NoTilingError:
    """The reasons for a form as written count only if some strategy was meant for it."""
    lines = [
        line
        for error, problem, field in failures
        if problem.signature.form.is_plain or any(_is_meant(each.outcome) for each in field)
        for line in str(error).split("\n")
    ]
    return NoTilingError("\n".join(dict.fromkeys(lines)))


def _is_meant(outcome: Match | Refusal) -> bool:
    return isinstance(outcome, Match) or outcome.kind != "unrelated"


def _no_tiling(problem: Problem, hw: Hardware, refusals: Sequence[Refusal]) -> TilecoreError:
    for refusal in refusals:
        if refusal.stage == "settings":
            return ConfigError(f"{refusal.strategy}: {refusal.reason}")
    by_reason: dict[str, list[str]] = {}
    # Those that came nearest go first.
    for refusal in sorted(refusals, key=lambda r: (r.stage == "graph", r.kind == "unrelated")):
        by_reason.setdefault(refusal.reason, []).append(refusal.strategy)
    lines = [f"  {', '.join(names)}: {reason}" for reason, names in by_reason.items()]
    return NoTilingError("\n".join([_head(problem, hw), *lines]))


def _head(problem: Problem, hw: Hardware) -> str:
    shapes = ", ".join(str(list(shape)) for shape in problem.present)
    return f"no strategy can tile {problem.signature.operator.name} of {shapes} on {hw.name}:"
