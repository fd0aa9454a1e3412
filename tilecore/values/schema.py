"""Reading a table of a profile into an attrs class, collecting every fault on the way."""

import numbers
import types
import typing
from collections.abc import Mapping
from typing import Any

import attrs

from tilecore.values.errors import HardwareError, brief, unknown
from tilecore.values.files import lower_keys
from tilecore.values.frozen import FrozenMap

_DEFAULT_RANGE = (1, 2**62)


def number(default: Any = attrs.NOTHING, *, low: float = 1, high: float = 2**62) -> Any:
    """Declare a field whose numbers lie in a range."""
    return attrs.field(default=default, metadata={"range": (low, high)})


def read_fields(cls: type[Any], table: Any, faults: list[str], prefix: str = "") -> dict[str, Any]:
    """The valid entries of `table`, typed as the fields of `cls`. The rest go to `faults`."""
    fields = attrs.fields_dict(cls)
    table = _as_table(table, prefix.rstrip(".") or "a profile", faults)
    values = {}
    for key, given in table.items():
        if key not in fields:
            faults.append(unknown("key", prefix + key, [prefix + name for name in fields]))
            continue
        before = len(faults)
        span = fields[key].metadata.get("range", _DEFAULT_RANGE)
        value = _read(fields[key].type, given, prefix + key, span, faults)
        if len(faults) == before:
            values[key] = value
    faults += [
        f"{prefix}{name} is missing"
        for name, field in fields.items()
        if name not in table and field.default is attrs.NOTHING
    ]
    return values


def _as_table(given: Any, name: str, faults: list[str]) -> Mapping[str, Any]:
    try:
        return lower_keys(given, name, HardwareError)
    except HardwareError as error:
        faults.append(str(error))
        return {}


def _read(kind: Any, given: Any, name: str, span: tuple[float, float], faults: list[str]) -> Any:
    if kind in (int, float) and type(given) in (int, kind) and span[0] <= given <= span[1]:
        return given  # most keys, in every profile that is read as a process starts
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin is types.UnionType:
        return None if given is None else _read(parts[0], given, name, span, faults)
    if attrs.has(kind):
        return kind(**read_fields(kind, given, faults, f"{name}."))
    if origin is FrozenMap:
        entries = _as_table(given, name, faults).items()
        return FrozenMap({k: _read(parts[0], v, f"{name}.{k}", span, faults) for k, v in entries})
    if origin is tuple:
        any_length = parts[-1] is Ellipsis
        if isinstance(given, list | tuple) and (any_length or len(given) == len(parts)):
            return tuple(_read(parts[0], item, name, span, faults) for item in given)
        wanted = "a list" if any_length else f"a list of {len(parts)}"
    elif kind in (str, bool):
        if isinstance(given, kind):
            return given.strip() if kind is str else given
        wanted = "text" if kind is str else "true or false"
    else:
        is_number = isinstance(given, numbers.Integral if kind is int else numbers.Real)
        value: Any = given
        if is_number and not isinstance(given, bool) and span[0] <= value <= span[1]:
            return int(value) if isinstance(given, numbers.Integral) else float(value)
        wanted = f"a {'whole ' * (kind is int)}number from {span[0]} to {span[1]}"
    faults.append(f"{name} must be {wanted}, not {brief(given)}")
    return None
