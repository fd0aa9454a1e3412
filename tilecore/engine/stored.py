"""Reading a stored tiling back."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tilecore.device.strategy import Plan
from tilecore.engine.config import flat_settings, strategies_named
from tilecore.engine.foreign import LAUNCH
from tilecore.engine.selection import Refusal, match
from tilecore.engine.tiling import Origin, Tiling, tiling_from
from tilecore.values.errors import ConfigError, Decline, InputError, NoTilingError, brief, unknown
from tilecore.values.files import check_format, lower_keys
from tilecore.values.shapes import whole_number
from tilecore.values.version import FORMAT
from tilecore.values.words import record_from

if TYPE_CHECKING:
    from tilecore.engine.engine import Engine

_REQUIRED = ("op", "inputs", "hw", "strategy", "block_dim", "data")
# `outputs` and `buffers` follow from the rest, and a case's remarks may ride along.
_OPTIONAL = ("format", "dtype", "attrs", "config", "outputs", "buffers")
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
    problem = engine._pose(stored["op"], stored["inputs"], stored.get("dtype"), stored.get("attrs"))
    strategies = strategies_named(stored["strategy"], engine._registry)
    if len(strategies) > 1:
        names = ", ".join(each.name for each in strategies)
        raise ConfigError(f"a tiling names its strategy in full: one of {names}")
    config = flat_settings(stored.get("config") or {}, strategies, "config")
    found = match(strategies[0], problem.graph, engine.hardware(stored["hw"]), [config])
    if isinstance(found, Refusal):
        failure = ConfigError if found.stage == "settings" else NoTilingError
        raise failure(f"{found.strategy} cannot run {stored['op']}: {found.reason}")
    block_dim, key, workspace, mode = (whole_number(stored.get(k, 0), k) for k in LAUNCH)
    try:
        layout = found.strategy.layout(found.facts, key)
    except Decline as reason:
        raise InputError(f"{found.strategy.name}: {reason}") from reason
    record = layout.from_dict(data) if isinstance(data, Mapping) else record_from(layout, data)
    plan = Plan(record, block_dim, key, workspace, mode)
    return tiling_from(Origin(problem, found, plan))
