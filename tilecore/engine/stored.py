"""Reading a stored tiling back, from its dict or from a pickle."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tilecore.engine.config import flat_settings, strategies_named
from tilecore.engine.fingerprint import fingerprint, require_same
from tilecore.engine.foreign import LAUNCH, read_record
from tilecore.engine.problem import Problem, Problems
from tilecore.engine.selection import Match, Refusal, match
from tilecore.engine.tiling import Origin, Tiling, origin_of, tiling_from
from tilecore.graph.operator import Operator
from tilecore.kernel.strategy import Plan, Strategy
from tilecore.values.errors import ConfigError, InputError, NoTilingError, brief, unknown
from tilecore.values.files import check_format, lower_keys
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
_REMARKS = ("id", "note", "expect", "time_us", "mismatches", "estimates")


def restore(given: Mapping[str, Any], engine: "Engine") -> Tiling:
    stored = lower_keys(given, "a tiling", InputError)
    check_format(stored.get("format", FORMAT), "the tiling", InputError)
    if missing := [key for key in _REQUIRED if key not in stored]:
        raise InputError(f"the tiling lacks {', '.join(missing)}")
    known = {*_REQUIRED, *LAUNCH, *_OPTIONAL, *_REMARKS}
    for stray in sorted(stored.keys() - known):
        raise InputError(unknown("key of a tiling", stray, known))
    if not isinstance(data := stored["data"], Mapping | bytes | str):
        raise InputError(f"a tiling's data is a table of fields, or words, not {brief(data)}")
    launch = [whole_number(stored.get(name, 0), name) for name in LAUNCH]
    if stored.get("source") is not None:
        operator, hw = engine._registry.operator(stored["op"]), engine.hardware(stored["hw"])
        return _of_source(engine._problems, operator, hw, stored, data, launch)
    problem = engine._pose(stored["op"], stored["inputs"], stored.get("dtype"), stored.get("attrs"))
    require_same(stored.get("fingerprint"), problem)
    strategies = strategies_named(stored["strategy"], engine._registry)
    if len(strategies) > 1:
        names = ", ".join(each.name for each in strategies)
        raise ConfigError(f"a tiling names its strategy in full: one of {names}")
    config = flat_settings(stored.get("config") or {}, strategies, "config")
    hw = engine.hardware(stored["hw"])
    problem, found = _matched(strategies[0], engine._problems, problem, hw, config)
    block_dim, key, workspace, mode = launch
    record = read_record(found, key, data)
    plan = Plan(record, block_dim, key, workspace, mode)
    return tiling_from(Origin(problem, found, plan))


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
    if isinstance(found, Refusal) and (other := problems.other_form(problem)):
        again = match(strategy, other.graph, hw, [config])
        if isinstance(again, Match):
            return other, again
    if isinstance(found, Refusal):
        failure = ConfigError if found.stage == "settings" else NoTilingError
        name = problem.signature.operator.name
        raise failure(f"{found.strategy} cannot run {name}: {found.reason}")
    return problem, found


def pickled(tiling: Tiling) -> tuple[Any, ...]:
    """Graphs and facts hold closures, so a pickle has what it takes to make them again."""
    origin = origin_of(tiling)
    if origin.source:
        operator = getattr(origin.problem.signature.operator.function, "_of", None)
        call = (operator or origin.problem.signature.operator, tiling.hw, tiling.to_dict())
        launch = [getattr(tiling, name) for name in LAUNCH]
        return _of_source, (Problems(), *call, tiling.pack(), launch)
    strategy, settings = origin.match.strategy, origin.match.settings
    return _unpickled, (
        [Module(type(each).__module__) for each in (strategy, tiling.data)],
        (origin.problem.signature.operator, tiling.inputs, tiling.dtype, tiling.attrs),
        fingerprint(origin.problem),
        (strategy, tiling.hw, {name: getattr(settings, name) for name in declared(type(settings))}),
        (origin.plan, origin.refusals),
        (tiling.data, *(getattr(tiling, name) for name in LAUNCH)),
    )


def _unpickled(modules: Any, call: Any, own: Any, served: Any, planned: Any, launch: Any) -> Tiling:
    problems = Problems()
    problem = problems.pose(*call)
    require_same(own, problem)
    strategy, hw, config = served
    origin = Origin(*_matched(strategy, problems, problem, hw, config), *planned)
    data, block_dim, key, workspace, mode = launch
    return Tiling(data, block_dim, key, workspace, mode, origin)
