"""Building a `Hardware` from a profile's table and the profile that it is based on."""

from collections.abc import Iterator, Mapping
from typing import Any

from tilecore.values.dtypes import DTYPES
from tilecore.values.errors import HardwareError, brief, unknown
from tilecore.values.files import check_format, lower_keys
from tilecore.values.hardware import INSTRUCTION_SETS, PIPES, Hardware
from tilecore.values.schema import read_fields
from tilecore.values.version import FORMAT


def build_profile(table: Mapping[str, Any], base: Hardware | None, source: str) -> Hardware:
    """`table` laid over `base`. All of its faults are reported in one error."""
    table = lower_keys(table, source, HardwareError)
    check_format(table.pop("format", FORMAT), source, HardwareError)
    merged = base.to_dict() if base else {}
    merged.pop("format", None)
    if "name" in table:
        merged.pop("short_names", None)
    _overlay(merged, table)
    faults: list[str] = []
    values = read_fields(Hardware, merged, faults)
    faults += _disagreements(values)
    if len(faults) == 1:
        raise HardwareError(f"{source}: {faults[0]}")
    if faults:
        raise HardwareError(f"{source} has {len(faults)} faults:\n  " + "\n  ".join(faults))
    return Hardware(**values | {"name": values["name"].lower()})


def _overlay(merged: dict[str, Any], table: Mapping[str, Any]) -> None:
    """Tables merge key by key, and `dma.max_rows` reaches into one."""
    for key, value in table.items():
        head, dot, rest = str(key).strip().lower().partition(".")
        if dot:
            value = {rest: value}
        if isinstance(value, Mapping) and isinstance(merged.setdefault(head, {}), dict):
            _overlay(merged[head], value)
        else:
            merged[head] = value


def _disagreements(values: Mapping[str, Any]) -> Iterator[str]:
    """Faults that no single key shows. Keys that were faulty by themselves are absent."""
    ub, reserved = values.get("ub_bytes"), values.get("ub_reserved_bytes", 0)
    if ub is not None and reserved >= ub:
        yield f"ub_reserved_bytes ({reserved}) leaves nothing of ub_bytes ({ub})"
    block, line = values.get("block_bytes"), values.get("cache_line_bytes")
    if block and block & (block - 1):
        yield f"block_bytes ({block}) must be a power of two"
    if block and line and line < block:
        yield f"cache_line_bytes ({line}) is less than block_bytes ({block})"
    if 0 < values.get("clock_mhz", 0) < 1:
        yield f"clock_mhz ({values['clock_mhz']}) must be at least 1, or 0 if it is not known"
    if values.get("name") == "":
        yield "name is empty"
    if values.get("instruction_set", "") not in ("", *INSTRUCTION_SETS):
        yield unknown("instruction_set", values["instruction_set"], INSTRUCTION_SETS)
    for event in values.get("events", ()):
        source, _, target = event.partition("_")
        if source == target or not {source, target} <= set(PIPES):
            yield f"events: {brief(event)} must join two of {', '.join(PIPES)}, as 'MTE2_V' does"
    for key in ("dtypes", "cube"):
        for dtype in values.get(key, ()):
            if dtype not in DTYPES:
                yield f"{key}: {unknown('dtype', dtype, DTYPES)}"
