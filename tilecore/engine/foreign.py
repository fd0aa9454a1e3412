"""A tiling whose record comes from somebody else's tiler."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import attrs

from tilecore.device.strategy import Plan
from tilecore.engine.selection import Match, choose
from tilecore.engine.tiling import Origin, Tiling, origin_of, tiling_from
from tilecore.values.errors import Decline, InputError, NoTilingError, unknown
from tilecore.values.shapes import whole_number
from tilecore.values.words import dropped_fields, record_from

if TYPE_CHECKING:
    from tilecore.engine.engine import Engine

LAUNCH = ("block_dim", "tiling_key", "workspace_bytes", "schedule_mode")


@attrs.frozen
class Adopted:
    """`ours` is what the strategy's planner gives, if it has one and that serves."""

    tiling: Tiling
    ours: Tiling | None
    notes: tuple[str, ...]


def origin_for(engine: "Engine", call: Mapping[str, Any]) -> Origin:
    """How a call of `tile` is served. Where no planner serves, the plan's record is None."""
    chip = engine.hardware(call.get("hw") or "default")
    problem = engine._pose(call["op"], call["inputs"], call.get("dtype"), call.get("attrs"))
    field = engine._contenders(problem, chip, call.get("strategy"), call.get("config"))
    try:
        return Origin(problem, *choose(problem, chip, field))
    except NoTilingError:
        matches = [each.outcome for each in field if isinstance(each.outcome, Match)]
        if not matches:
            raise
    if len(matches) > 1:
        names = ", ".join(each.strategy.name for each in matches)
        raise InputError(f"name the strategy whose record this is: one of {names}")
    return Origin(problem, matches[0], Plan(None, 0))


def with_record(tiling: Tiling, raw: Any, launch: Mapping[str, Any]) -> Tiling:
    if not isinstance(raw, bytes | bytearray | memoryview | str):
        raise InputError(f"a record is bytes or a string of words, not a {type(raw).__name__}")
    for name in launch:
        if name not in LAUNCH:
            raise InputError(unknown("launch value", name, LAUNCH))
    values = {name: whole_number(launch.get(name, getattr(tiling, name)), name) for name in LAUNCH}
    found = adopt(origin_of(tiling), raw if isinstance(raw, str) else bytes(raw), values)
    return found.tiling


def adopt(origin: Origin, given: bytes | str, launch: Mapping[str, int]) -> Adopted:
    """The record in `given`, launched as `launch` says and otherwise as the origin's plan is."""
    strategy, planned = origin.match.strategy, origin.plan
    plan = attrs.evolve(planned, **launch)
    try:
        layout = strategy.layout(origin.match.facts, plan.tiling_key)
    except Decline as reason:
        raise InputError(f"{strategy.name}: {reason}") from reason
    comparable = planned.data is not None and plan.tiling_key == planned.tiling_key
    try:
        data = record_from(layout, given, planned.data if comparable else None)
    except InputError as error:
        key = f" with tiling key {plan.tiling_key}" * bool(strategy.key or plan.tiling_key)
        raise InputError(f"{strategy.name}{key}: {error}") from error
    notes = []
    if dropped := dropped_fields(layout, given):
        notes.append(f"the words leave out {', '.join(dropped)}, so our value is used")
    own = attrs.evolve(plan, data=data)
    # Where we have a plan, the settings stay those that it resolved.
    origin = origin if planned.data is not None else attrs.evolve(origin, plan=own)
    tiling = attrs.evolve(tiling_from(origin), **attrs.asdict(own, recurse=False))
    return Adopted(tiling, None if planned.data is None else tiling_from(origin), tuple(notes))
