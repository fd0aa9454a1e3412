"""One case: a call of `tile`, or a stored tiling, with what is known or expected of it."""

import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs

from tilecore.cases.times import time_from
from tilecore.engine.engine import Engine
from tilecore.engine.tiling import Tiling
from tilecore.values.errors import ConfigError, HardwareError, InputError, brief, unknown
from tilecore.values.files import check_format, lower_keys

_CALL = ("op", "inputs", "dtype", "hw", "attrs", "config", "strategy", "source")
_REMARKS = ("expect", "time_us", "id", "note", "in_model")
_YES, NO = ("true", "1", "yes", "y", "on"), ("false", "0", "no", "n", "off")


@attrs.frozen
class Case:
    """`call` holds the arguments of `tile` that were given. A `stored` tiling is not replanned."""

    call: Mapping[str, Any]
    stored: Mapping[str, Any] | None = None
    expect: Mapping[str, Any] | None = None
    time_us: float | None = None
    id: Any = None
    note: Any = None
    in_model: bool | None = None  # its kernel ran between the other kernels of a model
    caveats: tuple[str, ...] = ()  # where it departs from its row of a table

    def with_caveats(self, caveats: tuple[str, ...]) -> "Case":
        note = "; ".join(filter(None, (self.note, *caveats))) or None
        return attrs.evolve(self, note=note, caveats=caveats)

    def tiling(self, engine: Engine) -> Tiling:
        if self.stored is not None:
            return Tiling.from_dict(self.stored, engine)
        return engine.tile(**self.call)

    def mismatches(self, result: Mapping[str, Any]) -> list[str]:
        """Where a result departs from what the case expects."""
        return list(_differences(self.expect or {}, result, ""))


@attrs.frozen
class Defaults:
    """What the command line gives. It fills in whatever a case leaves open."""

    call: Mapping[str, Any] = attrs.Factory(dict)
    hw_set: Mapping[str, Any] = attrs.Factory(dict)
    folders: tuple[Path, ...] = ()  # where to look for a profile that a case names by its path
    compiler: Mapping[str, Any] = attrs.Factory(dict)  # what a source includes and defines

    def fill(self, given: Mapping[str, Any]) -> dict[str, Any]:
        call = {**self.call, **{key: value for key, value in given.items() if value is not None}}
        if self.call.get("attrs") and isinstance(call["attrs"], Mapping):
            call["attrs"] = {**self.call["attrs"], **call["attrs"]}
        if self.call.get("config"):
            layers = (
                lower_keys(each["config"], "config", ConfigError) for each in (self.call, call)
            )
            call["config"] = next(layers) | next(layers)
        if "source" in given and given["source"] is not None:
            call["source"] = self._source(given["source"])
        chip = call.get("hw", "default")
        if isinstance(chip, Mapping):
            table = {**self.hw_set, **lower_keys(chip, "hw", HardwareError)}
            if "base" in table:
                table["base"] = self._anchored(table["base"])
            call["hw"] = table
        else:
            chip = self._anchored(chip)
            call["hw"] = {"base": chip, **self.hw_set} if self.hw_set else chip
        return call

    def _source(self, given: Any) -> Any:
        """A case's own folder, found beside its file too, with the command's other options."""
        if not isinstance(given, str):
            return given
        path = next((each / given for each in self.folders if (each / given).exists()), given)
        return {**self.compiler, "path": str(path)}

    def _anchored(self, chip: Any) -> Any:
        """A profile's whole path, since a worker may run in another folder."""
        if isinstance(chip, str) and chip.lower().endswith((".toml", ".ini")):
            for folder in self.folders:
                if (folder / chip).is_file():
                    return str(folder / chip)
        return chip


def case_from(given: Any, defaults: Defaults) -> Case:
    """A case from its JSON object."""
    table = lower_keys(given, "a case", InputError)
    if table.keys() >= {"data", "block_dim"} or "parts" in table:
        raise InputError("this is a tiling, not a case: give its file as --tiling")
    if "format" in table:
        check_format(table.pop("format"), "the case", InputError)
    remarks = _remarks(table)
    for key in table:
        if key not in _CALL:
            raise InputError(unknown("key of a case", key, (*_CALL, *_REMARKS)))
    call = defaults.fill(table)
    if missing := [key for key in ("op", "inputs") if key not in call]:
        raise InputError(f"the case lacks {' and '.join(missing)}")
    call["inputs"] = _whole_numbers(call["inputs"])
    return Case(call, None, *remarks)


def _whole_numbers(value: Any, depth: int = 2) -> Any:
    """A list of shapes as pandas or a spreadsheet exports it: with `8.0` or `"8"` for 8."""
    if depth:
        return [_whole_numbers(each, depth - 1) for each in value] if type(value) is list else value
    found = (
        re.fullmatch(r"([0-9]{1,15})(\.0)?", str(value)) if type(value) in (str, float) else None
    )
    return int(found[1]) if found else value


def stored_case(given: Any) -> Case:
    """A case from a line that `tile --json` printed."""
    table = lower_keys(given, "a tiling", InputError)
    if isinstance(table.get("error"), Mapping):
        raise InputError(f"this is not a tiling, but an error: {table['error'].get('message')}")
    remarks = _remarks(table)
    return Case({key: table[key] for key in _CALL if key in table}, table, *remarks)


def _remarks(table: dict[str, Any]) -> tuple[Any, ...]:
    expect, time_us, name, note, in_model = (table.pop(key, None) for key in _REMARKS)
    if not isinstance(expect, Mapping | None):
        raise InputError(f"expect is a table of results, not {brief(expect)}")
    if type(time_us) is str or (type(time_us) is float and math.isnan(time_us)):
        time_us = time_from(str(time_us), None)
    if time_us is not None and not (type(time_us) in (int, float) and 0 < time_us < math.inf):
        raise InputError(f"time_us must be a positive number, not {brief(time_us)}")
    return expect, time_us, name, note, _yes_or_no(in_model)


def _yes_or_no(given: Any) -> bool | None:
    """`in_model` as JSON, pandas or a spreadsheet writes it."""
    word = str(given).strip().lower().removesuffix(".0")
    if word in ("", "none", "nan"):
        return None
    if word not in (*_YES, *NO):
        raise InputError(f"in_model must be true or false, not {brief(given)}")
    return word in _YES


def _differences(expected: Any, found: Any, path: str) -> Iterator[str]:
    if isinstance(expected, Mapping) and isinstance(found, Mapping):
        for key, value in expected.items():
            name = key if key in found else key.strip().lower()
            if name in found:
                yield from _differences(value, found[name], f"{path}.{name}".lstrip("."))
            else:
                yield f"{path or 'expect'}: {unknown('key', key, found)}"
    elif isinstance(expected, list) and isinstance(found, list) and len(expected) == len(found):
        for index, pair in enumerate(zip(expected, found)):
            yield from _differences(*pair, f"{path}[{index}]")
    elif expected != found:
        yield f"{path} is {brief(found)}, expected {brief(expected)}"
