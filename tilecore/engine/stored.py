"""Reading a stored tiling back, from its dict or from a pickle."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import attrs

from tilecore.engine.config import flat_settings, strategies_named
from tilecore.engine.fingerprint import fingerprint, has_graph, require_same
from tilecore.engine.foreign import LAUNCH, read_record
from tilecore.engine.pipeline import STRATEGY, Pipeline
from tilecore.engine.problem import Problem, Problems
from tilecore.engine.selection import Match, Refusal, match
from tilecore.engine.tiling import Origin, Tiling, origin_of, part_entries, tiling_from
from tilecore.graph.operator import Operator
from tilecore.graph.own_rewrites import STORED_SLICE_UPDATE
from tilecore.kernel.strategy import Plan, Strategy
from tilecore.values import limits
from tilecore.values.errors import (
    ConfigError,
    Decline,
    InputError,
    NoTilingError,
    TilecoreError,
    brief,
    unknown,
)
from tilecore.values.files import check_format, lower_keys
from tilecore.values.frozen import plain
from tilecore.values.hardware import Hardware
from tilecore.values.pickling import Module
from tilecore.values.settings import declared
from tilecore.values.shapes import whole_number
from tilecore.values.version import FORMAT

if TYPE_CHECKING:
    from tilecore.engine.engine import Engine

_REQUIRED = ("op", "inputs", "hw", "strategy", "block_dim", "data")
# `outputs` and `buffers` follow from the rest, and a case's remarks may ride along.
_OPTIONAL = ("format", "fingerprint", "dtype", "attrs", "config", "outputs", "buffers", "source")
_OF_A_PIPELINE = ("workspace_bytes", "workspace")
_REMARKS = ("in_place", "id", "note", "expect", "time_us", "in_model", "mismatches", "estimates")


def restore(given: Mapping[str, Any], engine: "Engine") -> Tiling:
    stored = lower_keys(given, "a tiling", InputError)
    check_format(stored.get("format", FORMAT), "the tiling", InputError)
    if "parts" in stored or stored.get("strategy") == STRATEGY:
        return _pipeline(stored, engine)
    return _kernel(stored, engine)


def _require_keys(
    stored: Mapping[str, Any], required: Sequence[str], others: Sequence[str]
) -> None:
    if missing := [key for key in required if key not in stored]:
        raise InputError(f"the tiling lacks {', '.join(missing)}")
    known = {*required, *others, *_OPTIONAL, *_REMARKS}
    for stray in sorted(stored.keys() - known):
        raise InputError(unknown("key of a tiling", stray, known))


def _posed(call: Mapping[str, Any], engine: "Engine") -> Problem:
    """With the rewrites that the call's fingerprint was taken with."""
    given = call.get("inputs"), call.get("dtype"), call.get("attrs")
    problem, stored = engine._pose(call.get("op"), *given), call.get("fingerprint")
    if problem.signature.rewrites and stored is not None and not has_graph(stored, problem):
        table = (*engine._registry.rewrites, STORED_SLICE_UPDATE)
        other = engine._problems.pose(problem.signature.operator, *given, table)
        problem = other if has_graph(stored, other) else engine._problems.as_spelled(problem)
    require_same(stored, problem)
    return problem


def _pipeline(stored: Mapping[str, Any], engine: "Engine") -> Tiling:
    from tilecore.engine.stored_parts import pipeline_from

    _require_keys(stored, ("op", "inputs", "hw", "strategy", "parts"), _OF_A_PIPELINE)
    if (
        not isinstance(listed := stored["parts"], list | tuple)
        or not 0 < len(listed) <= limits.PARTS
    ):
        raise InputError(f"a pipeline's parts are 1 to {limits.PARTS} tilings, not {brief(listed)}")
    problem, hw = _posed(stored, engine), engine.hardware(stored["hw"])
    parts = []
    for index, each in enumerate(listed):
        try:
            parts.append(_kernel(lower_keys(each, "a tiling", InputError), engine, problem))
        except (InputError, ConfigError, NoTilingError) as error:
            raise InputError(f"part {index}: {error}") from error
        if parts[-1].hw != hw:
            raise InputError(f"part {index} is for another profile than its pipeline's {hw.name}")
    return pipeline_from(problem, parts, stored.get("workspace"), stored.get("workspace_bytes"))


def _kernel(stored: Mapping[str, Any], engine: "Engine", whole: Problem | None = None) -> Tiling:
    _require_keys(stored, _REQUIRED + ("part_of",) * bool(whole), (*LAUNCH, "part_of"))
    if not isinstance(data := stored["data"], Mapping | bytes | str):
        raise InputError(f"a tiling's data is a table of fields, or words, not {brief(data)}")
    launch = [whole_number(stored.get(name, 0), name) for name in LAUNCH]
    part = None
    if "part_of" in stored:
        from tilecore.engine.stored_parts import part_posed

        part_of = lower_keys(stored["part_of"], "a tiling's part_of", InputError)
        whole = whole or _posed(part_of, engine)
        part = part_posed(engine._problems, whole, stored["op"], part_of)
        if plain(part.inputs) != plain(stored["inputs"]):
            shapes = f"{brief(stored['inputs'])}, but the call gives it {plain(part.inputs)}"
            raise InputError(f"the inputs of {stored['op']} are {shapes}")
        # Values are named by their places in the graph, which another trace may number otherwise.
        own, is_sure = stored.get("fingerprint"), has_graph(part_of.get("fingerprint"), whole)
        if own is not None and not is_sure and not has_graph(own, part):
            raise InputError(
                f"{stored['op']} was cut from another trace of {whole.signature.operator.name}, "
                "in which its tensors' names stood for other values; tile the call again"
            )
    if stored.get("source") is not None:
        operator = part.signature.operator if part else engine._registry.operator(stored["op"])
        hw = engine.hardware(stored["hw"])
        return _within(whole, _of_source(engine._problems, operator, hw, stored, data, launch))
    problem = part or _posed(stored, engine)
    strategies = strategies_named(stored["strategy"], engine._registry)
    if len(strategies) > 1:
        names = ", ".join(each.name for each in strategies)
        raise ConfigError(f"a tiling names its strategy in full: one of {names}")
    config = flat_settings(stored.get("config") or {}, strategies, "config")
    hw = engine.hardware(stored["hw"])
    matched = partial(_matched, strategies[0], engine._problems, hw=hw, config=config)
    if part or "fingerprint" in stored:
        problem, found = matched(problem)
    else:  # nothing says whether it was planned with the rewrites
        problem, found = engine._problems.or_as_spelled(matched, problem)
    block_dim, key, workspace, mode = launch
    record = read_record(found, key, data)
    plan = Plan(record, block_dim, key, workspace, mode)
    return tiling_from(Origin(problem, found, plan, whole=whole))


def _within(whole: Problem | None, tiling: Tiling) -> Tiling:
    origin = attrs.evolve(origin_of(tiling), whole=whole)
    return attrs.evolve(tiling, origin=origin)


def _of_source(
    problems: Problems, operator: Operator, hw: Hardware, call: Any, data: Any, launch: Any
) -> Tiling:
    from tilecore.engine.source import source_origin, with_stored

    origin = source_origin(problems, operator, hw, call)
    require_same(call.get("fingerprint"), origin.problem)
    return with_stored(origin, data, *launch)


def _matched(
    strategy: Strategy,
    problems: Problems,
    problem: Problem,
    hw: Hardware,
    config: Mapping[str, Any],
) -> tuple[Problem, Match]:
    """With the form of the problem that the strategy serves."""
    found = match(strategy, problem.graph, hw, [config])
    if not _plans(found, problem) and (other := problems.other_form(problem)):
        again = match(strategy, other.graph, hw, [config])
        if isinstance(again, Match) and (isinstance(found, Refusal) or _plans(again, other)):
            return other, again
    if isinstance(found, Refusal):
        failure = ConfigError if found.stage == "settings" else NoTilingError
        name = problem.signature.operator.name
        raise failure(f"{found.strategy} cannot run {name}: {found.reason}")
    return problem, found


def _plans(found: Match | Refusal, problem: Problem) -> bool:
    try:
        return isinstance(found, Match) and bool(found.plan(problem.shapes))
    except (Decline, TilecoreError):
        return False


def pickled(tiling: Tiling) -> tuple[Any, ...]:
    """Graphs and facts hold closures, so a pickle has what it takes to make them again."""
    if isinstance(tiling, Pipeline):
        refusals = tiling.launches.refusals
        return _unpickled_pipeline, (tiling.parts, refusals, tiling.slots, tiling.workspace_bytes)
    origin = origin_of(tiling)
    if origin.source and origin.whole:
        return _source_part, (origin.whole.signature.operator, tiling.to_dict())
    if origin.source:
        operator = getattr(origin.problem.signature.operator.function, "_of", None)
        call = (operator or origin.problem.signature.operator, tiling.hw, tiling.to_dict())
        launch = [getattr(tiling, name) for name in LAUNCH]
        return _of_source, (Problems(), *call, tiling.pack(), launch)
    strategy, settings = origin.match.strategy, origin.match.settings
    called = origin.whole or origin.problem
    return _unpickled, (
        [Module(type(each).__module__) for each in (strategy, tiling.data)],
        (
            called.signature.operator,
            called.inputs,
            called.dtype,
            called.signature.attrs,
            called.signature.rewrites,
        ),
        fingerprint(called),
        (strategy, tiling.hw, {name: getattr(settings, name) for name in declared(type(settings))}),
        (origin.plan, origin.refusals),
        (tiling.data, *(getattr(tiling, name) for name in LAUNCH)),
        origin.whole and (tiling.op, part_entries(origin)),
    )


def _source_part(operator: Operator, stored: Mapping[str, Any]) -> Tiling:
    from tilecore.engine.engine import Engine

    engine, call = Engine(installed=False), stored["part_of"]
    return _kernel(stored, engine, _posed({**call, "op": operator}, engine))


def _unpickled_pipeline(parts: Sequence[Tiling], refusals: Any, slots: Any, room: int) -> Tiling:
    from tilecore.engine.stored_parts import launches_of

    problem = origin_of(parts[0]).whole
    assert problem is not None
    return Pipeline(attrs.evolve(launches_of(problem, parts), refusals=refusals), slots, room)


def _unpickled(
    modules: Any, call: Any, own: Any, served: Any, planned: Any, launch: Any, part: Any = None
) -> Tiling:
    problems, whole = Problems(), None
    problem = problems.pose(*call)
    require_same(own, problem)
    if part:
        from tilecore.engine.stored_parts import part_posed

        whole, problem = problem, part_posed(problems, problem, *part)
    strategy, hw, config = served
    plan, refusals = planned
    origin = Origin(*_matched(strategy, problems, problem, hw, config), plan, refusals, None, whole)
    data, block_dim, key, workspace, mode = launch
    return Tiling(data, block_dim, key, workspace, mode, origin)
