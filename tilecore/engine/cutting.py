"""Tiling a call that no one strategy serves, as several launches."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice

import attrs

from tilecore.cost.roofline import launch_us
from tilecore.engine.pipeline import Launches, Pipeline
from tilecore.engine.problem import Problem
from tilecore.engine.selection import Contender, Match, Request, Selector, Unserved, refusal_of
from tilecore.engine.steps import Step, sizes_of, step_of
from tilecore.engine.tiling import Origin, Tiling, origin_by, origin_of, tiling_from
from tilecore.graph.graph import Node
from tilecore.graph.parts.partition import Cores, Cut, Stuck, cuts_of
from tilecore.graph.parts.whole import Part, Whole
from tilecore.values import expr
from tilecore.values.errors import ConfigError, HardwareError, LimitError, NoTilingError
from tilecore.values.hardware import Hardware
from tilecore.values.settings import keys_of
from tilecore.values.shapes import Shape

_REMEMBERED = 256
_TESTED = 16  # sets of cuts of one call, whose guards are tested


class Cuts:
    """The cuts of a trace. They serve the calls whose sizes keep its guards."""

    def __init__(self, whole: Whole, cuts: Sequence[Cut], op: str) -> None:
        self.whole = whole
        self.holds = expr.compiled(whole.variables, whole.guards)
        steps = {
            x: step_of(whole, x[1], f"{op}_part{x[0]}") for cut in cuts for x in enumerate(cut)
        }
        self._cuts = [tuple(steps[each] for each in enumerate(cut)) for cut in dict.fromkeys(cuts)]
        parts = [step.part for cut in self._cuts for step in cut if len(self._cuts) > 1]
        terms = [load(part) for part in parts for load in (whole.moved, whole.operations)]
        self._loads = expr.compiled(whole.variables, terms)

    def best_first(self, sizes: Sequence[int], request: Request) -> list[tuple[Step, ...]]:
        loads = iter(self._loads(*sizes))
        times = (
            launch_us(moved, operations, request.hw) for moved, operations in zip(loads, loads)
        )
        return sorted(self._cuts, key=lambda cut: sum(islice(times, len(cut))))


class Cutter:
    """Cuts calls into parts. A new shape pays for no search, unless it breaks a guard."""

    def __init__(self, selector: Selector) -> None:
        self._selector = selector
        self._known: dict[Hashable, tuple[Cuts, ...]] = {}

    def pipelines(self, problem: Problem, request: Request, why: Unserved) -> Iterator[Pipeline]:
        """The call with each cut that serves it, the most promising first. Raises if none does."""
        sizes, trace = sizes_of(problem.present), problem.signature.form.trace
        request = self._selector.for_parts(problem, request)
        known = self._known.get(key := (trace, request.key), ())
        is_served = False
        for cuts in known:
            if all(cuts.holds(*sizes)):
                for pipeline in self._planned(cuts, problem, request, why):
                    is_served = True
                    yield pipeline
                if is_served:
                    return
        cuts = self._searched(problem, request, why)
        if len(self._known) >= _REMEMBERED:
            self._known.clear()
        self._known[key] = (*known[1 - _TESTED :], cuts)
        for pipeline in self._planned(cuts, problem, request, why):
            is_served = True
            yield pipeline
        if not is_served:
            raise why

    def _planned(
        self, cuts: Cuts, problem: Problem, request: Request, why: Unserved
    ) -> Iterator[Pipeline]:
        sizes = sizes_of(problem.present)
        asked = [each.cut for each in request.entries if each.cut is not None][-1:]
        ranked = enumerate(cuts.best_first(sizes, request))
        for rank, steps in sorted(ranked, key=lambda pair: pair[0] not in asked):
            try:
                origins = list(self._origins(steps, sizes, request))
            except NoTilingError:
                continue
            tilings = tuple(tiling_from(attrs.evolve(x, whole=problem)) for x in origins)
            _require_settings(tilings, request)
            cut = tuple(step.part for step in steps)
            yield Pipeline(Launches(problem, cuts.whole, cut, tilings, why.refusals, rank))

    def _origins(
        self, steps: Sequence[Step], sizes: Sequence[int], request: Request
    ) -> Iterator[Origin]:
        """The turns of a loop share one plan, unless some part has settings of its own."""
        shares = all(each.part is None for each in request.entries)
        planned: dict[Hashable, Origin] = {}
        for index, step in enumerate(steps):
            posed = step.posed(self._selector.problems, sizes)
            key = (step.work, posed.inputs) if shares else index
            attempt = partial(_like, planned[key]) if key in planned else origin_by
            planned[key] = self._selector.served(attempt, posed, request._replace(part=index))
            yield planned[key]

    def _searched(self, problem: Problem, request: Request, why: Unserved) -> Cuts:
        whole = Whole(problem.signature.form.trace, problem.present)
        name, sizes = problem.signature.operator.name, sizes_of(problem.present)
        selector = self._selector.apart()

        def origin(part: Part) -> Origin:
            posed = step_of(whole, part, name).posed(selector.problems, sizes)
            return selector.served(origin_by, posed, request)

        def cores(part: Part) -> Cores:
            try:
                found = origin(part)
            except (NoTilingError, HardwareError, LimitError):
                return None
            if _repeats_products(found.problem):
                return None
            return "cube" if found.match.strategy.uses_cube else "vector"

        try:
            return Cuts(whole, cuts_of(whole, cores, partial(launch_us, hw=request.hw)), name)
        except LimitError as error:
            raise LimitError(f"{name}: {error}") from None
        except Stuck as stuck:
            part = stuck.part
        if any(each.stage == "plan" for each in why.refusals):
            raise why
        try:
            origin(part)
        except Unserved as error:
            raise refusal_of(problem, request.hw, error.refusals, part.writes[-1]) from None
        raise why


def _like(twin: Origin, problem: Problem, hw: Hardware, contenders: Iterable[Contender]) -> Origin:
    """With the plan of a part that does the same work on the same shapes."""
    if problem.signature.form.is_plain == twin.problem.signature.form.is_plain:
        for each in contenders:
            if each.strategy is twin.match.strategy and isinstance(each.outcome, Match):
                return Origin(problem, each.outcome, twin.plan, twin.refusals)
    return origin_by(problem, hw, contenders)


def _repeats_products(problem: Problem) -> bool:
    """Whether its views would have one product computed twice, which a store would spare."""

    def products(shapes: Mapping[Node, Shape]) -> int:
        counted = (node for node in shapes if node.op.products)
        return sum(x.op.products(*map(shapes.get, x.operands), **x.params) for x in counted)  # type: ignore[misc]

    if not problem.signature.form.accesses or not any(x.op.products for x in problem.graph.anchors):
        return False
    return products(problem.graph.shapes(problem.shapes.inputs)) > products(problem.traced_shapes)


def _require_settings(tilings: Sequence[Tiling], request: Request) -> None:
    """A part takes those of the call's settings that it has. One that none has is a slip."""
    for key in request.config or ():
        if not any(key.lower() in keys_of(origin_of(x).match.strategy.settings) for x in tilings):
            names = ", ".join(dict.fromkeys(each.strategy for each in tilings))
            raise ConfigError(f"no part has the setting {key}; their strategies are {names}")
