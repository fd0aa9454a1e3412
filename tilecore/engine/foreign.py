"""A tiling whose record comes from somebody else's tiler."""

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import attrs

from tilecore.engine.invariants import declared_keys
from tilecore.engine.selection import Match, Request
from tilecore.engine.tiling import Origin, Tiling, layout_for, origin_by, origin_of, tiling_from
from tilecore.kernel.strategy import Plan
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
    doubt: str | None = None  # that the record is of this struct at all

    def notes_after(self, ok: bool) -> tuple[str, ...]:
        return self.notes if ok or self.doubt is None else (*self.notes, self.doubt)


def origin_for(engine: "Engine", call: Mapping[str, Any]) -> Origin:
    """How a call of `tile` is served. Where no planner serves, the plan's record is None."""
    if call.get("source") is not None:
        return origin_of(engine.tile(**call))
    chip = engine.hardware(call.get("hw") or "default")
    problem = engine._pose(call["op"], call["inputs"], call.get("dtype"), call.get("attrs"))
    choice = (chip, call.get("strategy"), call.get("config"))
    try:
        return engine._selector.served(origin_by, problem, Request(*choice))
    except NoTilingError:
        contenders = engine._contenders(problem, *choice)
        matches = [each.outcome for each in contenders if isinstance(each.outcome, Match)]
        if not matches:
            return origin_of(engine.tile(**call))  # which refuses, be it a pipeline or not
    if len(matches) > 1:
        names = ", ".join(each.strategy.name for each in matches)
        raise InputError(f"name the strategy whose TilingData this is: one of {names}")
    return Origin(problem, matches[0], Plan(None, 0))


def with_record(tiling: Tiling, raw: Any, launch: Mapping[str, Any]) -> Tiling:
    if not isinstance(raw, bytes | bytearray | memoryview | str):
        raise InputError(f"TilingData is bytes or a string of words, not a {type(raw).__name__}")
    for name in launch:
        if name not in LAUNCH:
            raise InputError(unknown("launch value", name, LAUNCH))
    values = {name: whole_number(launch.get(name, getattr(tiling, name)), name) for name in LAUNCH}
    found = adopt(origin_of(tiling), raw if isinstance(raw, str) else bytes(raw), values)
    return found.tiling


def adopt(origin: Origin, given: bytes | str, launch: Mapping[str, int]) -> Adopted:
    """The record in `given`, launched as `launch` says and otherwise as the origin's plan is."""
    if origin.source:
        from tilecore.engine.source import with_stored

        values = (launch.get(name, getattr(origin.plan, name)) for name in LAUNCH)
        return Adopted(with_stored(origin, given, *values), tiling_from(origin), ())
    planned = origin.plan
    plan = attrs.evolve(planned, **launch)
    data = read_record(
        origin.match, plan.tiling_key, given, None if planned.data is None else planned
    )
    own = attrs.evolve(plan, data=data)
    # Where we have a plan, the settings stay those that it resolved.
    origin = origin if planned.data is not None else attrs.evolve(origin, plan=own)
    tiling = attrs.evolve(tiling_from(origin), **attrs.asdict(own, recurse=False))
    notes = []
    if dropped := dropped_fields(layout_for(tiling), given):
        notes.append(f"the words leave out {', '.join(dropped)}, so our value is used")
    ours = None if planned.data is None else tiling_from(origin)
    return Adopted(tiling, ours, tuple(notes), _doubt(tiling, ours, given))


def _doubt(tiling: Tiling, ours: Tiling | None, given: bytes | str) -> str | None:
    """What to tell if the record fails. One that is mostly like ours has only a slip."""
    if ours is not None:
        pairs = list(zip(attrs.astuple(tiling.data), attrs.astuple(ours.data)))
        if sum(theirs != own for theirs, own in pairs) * 3 <= len(pairs):
            return None
    what, struct = "words" if isinstance(given, str) else "bytes", type(tiling.data).__name__
    return (
        f"the {what} were read as {struct}, the TilingData of {tiling.strategy}, but may be of "
        "another struct of the same length; `tilecore decode` shows them by field. If so, name "
        "its strategy with --strategy, or declare the struct and its kernel in a --plugin "
        "(see docs/own-tiling.md)"
    )


def read_record(
    match: Match, key: int, given: Mapping[str, Any] | bytes | str, ours: Plan | None = None
) -> Any:
    """The record for this key. Failing that, the one for another, so that `audit` names the key."""
    strategy, facts = match.strategy, match.facts

    def read_under(key: int) -> Any:
        layout = strategy.layout(facts, key)
        if isinstance(given, Mapping):
            return layout.from_dict(given)
        alike = ours is not None and strategy.layout(facts, ours.tiling_key).fields == layout.fields
        return record_from(layout, given, ours.data if ours and alike else None)

    try:
        return read_under(key)
    except (Decline, InputError) as error:
        # Bytes of the wrong length may fit another key's struct by chance.
        if isinstance(error, Decline) or isinstance(given, Mapping):
            for other in declared_keys(strategy):
                with suppress(Decline, InputError):
                    if strategy.expected_key(record := read_under(other), facts) == other:
                        return record
        under = f" with tiling key {key}" * bool(strategy.key or key)
        raise InputError(f"{strategy.name}{under}: {error}") from error
