"""Choosing a strategy: each in turn may decline, and every reason is kept."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice, takewhile
from typing import Any, NamedTuple, TypeVar

import attrs

from tilecore.engine.config import Layer, flat_settings, in_order, operator_layers, strategies_named
from tilecore.engine.problem import Problem, Problems, Signature
from tilecore.engine.project import Project
from tilecore.engine.registry import Registry
from tilecore.graph.forms import VIEWS
from tilecore.graph.graph import Graph, Node
from tilecore.graph.keys import exact_key
from tilecore.graph.operator import Operator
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
    singular,
)
from tilecore.values.hardware import Hardware
from tilecore.values.record import Layout
from tilecore.values.settings import Settings, keys_of, parse_settings
from tilecore.values.shapes import Shapes

_REMEMBERED = 4096
_NO_VIEWS = "it supports whole dense tensors, and this graph has views of them"
T = TypeVar("T")
Attempt = Callable[[Problem, Hardware, Iterable["Contender"]], T]


@attrs.frozen(eq=False)
class Match:
    """A strategy that serves a graph, with its settings and its compile-time facts."""

    strategy: Strategy
    settings: Settings
    facts: Any
    hw: Hardware
    _layouts: dict[int, Layout] = attrs.field(factory=dict, init=False)  # by tiling key

    def plan(self, shapes: Shapes) -> Plan:
        """Raises Decline if the planner does, or if its record cannot hold the result."""
        strategy = self.strategy
        try:
            plan = strategy.plan(shapes, self.facts, self.hw, self.settings)
            if (layout := self._layouts.get(key := plan.tiling_key)) is None:
                layout = self._layouts[key] = strategy.layout(self.facts, key)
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
            raise Decline(_NO_VIEWS, kind="unrelated")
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


class Contenders:
    """In order. Each is made when it is first reached, since that may import it."""

    def __init__(self, coming: Iterator[Contender]) -> None:
        self.of_other_form: tuple[Refusal, ...] = ()  # if none matches that, at any size
        self._made: list[Contender] = []
        self._unmatched: list[Refusal] | None = None
        self._coming, self._lock = coming, threading.Lock()

    def __iter__(self) -> Iterator[Contender]:
        return self._from(0)

    def start(self) -> tuple[list[Refusal], Iterator[Contender]]:
        """Why the first ones match at no size, and the others. Most calls pass dozens of those."""
        if self._unmatched is None:
            outcomes = takewhile(lambda x: isinstance(x, Refusal), (x.outcome for x in self))
            self._unmatched = [each for each in outcomes if isinstance(each, Refusal)]
        return self._unmatched[:], self._from(len(self._unmatched))

    def _from(self, place: int) -> Iterator[Contender]:
        while place < len(self._made) or self._reaches(place):
            yield self._made[place]
            place += 1

    def _reaches(self, place: int) -> bool:
        with self._lock:
            self._made += islice(self._coming, place == len(self._made))
            return place < len(self._made)


class Request(NamedTuple):
    """What a call asks for, beside its problem."""

    hw: Hardware
    strategy: str | None = None
    config: Mapping[str, Any] | None = None
    # For a part: the whole function, whose settings it takes, and the project's entries for that.
    whole: Operator | None = None
    entries: tuple[Layer, ...] = ()
    part: int | None = None

    @property
    def key(self) -> tuple[Any, ...]:
        """What a search for cuts depends on."""
        shared = tuple(x for x in self.entries if x.part is None and (x.prefer or x.sections))
        return self.hw, exact_key(self.config), self.whole, shared


class Unserved(NoTilingError):
    """Its message has the one reason that matters, and its notes the others."""

    refusals: tuple[Refusal, ...] = ()


class Selector:
    """Poses problems, and remembers which strategies match them."""

    def __init__(self, registry: Registry, project: Project | None) -> None:
        self.problems = Problems()
        self._registry, self._project = registry, project
        self._known: dict[tuple[Any, ...], Contenders] = {}

    def apart(self) -> "Selector":
        """One for trials, which leave no trace in this one."""
        return Selector(self._registry, self._project)

    def for_parts(self, problem: Problem, request: Request) -> Request:
        entries = self._project.layers(problem, request.hw) if self._project else ()
        return request._replace(whole=problem.signature.operator, entries=entries)

    def served(self, attempt: Attempt[T], problem: Problem, request: Request) -> T:
        """What `attempt` gives for the first form of the problem that some strategy serves."""
        contenders = self.contenders(problem, request)
        try:
            return attempt(problem, request.hw, contenders)
        except Unserved as error:
            first = error.refusals
            if contenders.of_other_form:
                raise refusal_of(problem, request.hw, first + contenders.of_other_form) from None
            if is_final(problem, contenders) or not (other := self.problems.other_form(problem)):
                raise
        try:
            return attempt(other, request.hw, self.contenders(other, request))
        except Unserved as error:
            second = error.refusals
        if other.signature.form.is_plain:
            raise refusal_of(problem, request.hw, second + first)
        # That form takes a new trace for each shape. Only a stencil's match depends on the sizes.
        is_stencil = all(node.op in VIEWS for node in other.graph.anchors)
        if not is_stencil and all(each.stage == "graph" for each in second):
            contenders.of_other_form = second
        raise refusal_of(problem, request.hw, first + second)

    def contenders(self, problem: Problem, request: Request) -> Contenders:
        """The strategies to try, in order."""
        hw, strategy, config, whole, entries, part = request
        if whole is None and self._project:
            entries = self._project.layers(problem, hw)
        entries = entries and tuple(each for each in entries if each.part in (None, part))
        key = (problem.signature, hw, entries, exact_key(strategy), exact_key(config))
        if (found := self._known.get(key)) is None:
            if len(self._known) >= _REMEMBERED:
                self._known.clear()
            found = self._known[key] = self._contenders(problem.signature, request, entries)
        return found

    def _contenders(
        self, signature: Signature, request: Request, entries: Sequence[Layer]
    ) -> Contenders:
        hw, registry = request.hw, self._registry
        layers = [*operator_layers(request.whole or signature.operator, hw, registry), *entries]
        for node in signature.graph.nodes:
            if node.dtype not in hw.dtypes:
                raise HardwareError(f"{hw.name} has no {node.dtype}; it has {', '.join(hw.dtypes)}")
        allowed: Iterable[Strategy] = registry.catalogue
        if request.strategy is not None:
            allowed = strategies_named(request.strategy, registry)
        call = flat_settings({} if request.config is None else request.config, allowed, "config")

        def contender(strategy: Strategy) -> Contender:
            sections = (section for layer in layers for section in layer.settings_for(strategy))
            own = call
            if request.whole:
                own = {key: call[key] for key in call if key in keys_of(strategy.settings)}
            return Contender(strategy, signature.graph, hw, (*sections, own))

        return Contenders(map(contender, in_order(allowed, layers, registry)))


def choose(
    problem: Problem, hw: Hardware, contenders: Iterable[Contender]
) -> tuple[Match, Plan, tuple[Refusal, ...]]:
    """The first strategy that serves, its plan, and why those before it did not."""
    if obstacle := problem.signature.form.obstacle:
        raise refusal_of(problem, hw, [Refusal("", str(obstacle), "graph")], obstacle.view)
    refusals, rest = contenders.start() if type(contenders) is Contenders else ([], contenders)
    for contender in rest:
        outcome = contender.outcome
        if isinstance(outcome, Refusal):
            refusals.append(outcome)
            continue
        try:
            return outcome, outcome.plan(problem.shapes), tuple(refusals)
        except Decline as reason:
            refusals.append(Refusal(outcome.strategy.name, str(reason), "plan", reason.kind))
    for refusal in refusals:
        if refusal.stage == "settings":
            raise ConfigError(f"{refusal.strategy}: {refusal.reason}")
    for contender in contenders:
        if contender.strategy.last_resort and isinstance(contender.outcome, Match):
            layers = (contender.strategy.last_resort, *contender.layers)
            if isinstance(outcome := attrs.evolve(contender, layers=layers).outcome, Match):
                with suppress(Decline):
                    return outcome, outcome.plan(problem.shapes), tuple(refusals)
    raise refusal_of(problem, hw, refusals)


def is_final(problem: Problem, contenders: Iterable[Contender]) -> bool:
    """A built-in operator has the limits of the planners that were made for it."""
    is_built_in = problem.signature.operator._module.startswith("tilecore.")
    return is_built_in and any(isinstance(each.outcome, Match) for each in contenders)


def refusal_of(
    problem: Problem, hw: Hardware, refusals: Sequence[Refusal], step: Node | None = None
) -> Unserved:
    """With the reason of the strategy that came nearest. `step` is where the function is stuck."""
    operator = problem.signature.operator
    shapes = ", ".join(str(list(shape)) for shape in problem.present)
    lines = reasons(refusals) or ["there are no strategies"]
    others = lines[1:]
    if step and all(each.kind == "unrelated" for each in refusals):
        lines, others = [f"none supports {step.op.name}"], lines
    place = (step and step._line) or operator._place()
    error = Unserved(
        f"no strategy can tile {operator.name} of {shapes} on {hw.name}:\n  {lines[0]}{place}"
    )
    error.refusals, error.__notes__ = tuple(refusals), [f"  {line}" for line in others]
    return error


def _distance(refusal: Refusal) -> tuple[bool, ...]:
    return refusal.stage == "graph", refusal.kind == "unrelated", refusal.reason == _NO_VIEWS


def reasons(refusals: Iterable[Refusal]) -> list[str]:
    """A line for each reason, with the strategies that give it. The nearest go first."""
    by_reason: dict[str, dict[str, None]] = {}
    for refusal in sorted(refusals, key=_distance):
        by_reason.setdefault(singular(refusal.reason), {})[refusal.strategy] = None
    return [f"{', '.join(names)}: {reason}".lstrip(": ") for reason, names in by_reason.items()]
