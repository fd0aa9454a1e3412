"""Writing results into TOML files that people also edit. Their comments and other keys stay."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import attrs
import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import AoT

from tilecore.engine.pipeline import Pipeline
from tilecore.engine.project import SELECTORS, Project, comparable, read_entry, selector
from tilecore.engine.registry import Registry
from tilecore.engine.tiling import Tiling, problem_of
from tilecore.values.costs import Costs
from tilecore.values.destinations import locked
from tilecore.values.errors import ConfigError, HardwareError
from tilecore.values.files import Failure, read_text, write_atomically
from tilecore.values.frozen import plain
from tilecore.values.hardware import Hardware
from tilecore.values.settings import keys_of
from tilecore.values.version import FORMAT


def entries_for(tiling: Tiling) -> list[dict[str, Any]]:
    """The entries of a project file under which `tile` gives this tiling for its problem."""
    call = {
        "op": tiling.op,
        "hw": tiling.hw.name,
        "inputs": problem_of(tiling).present,
        "dtype": tiling.dtype if isinstance(tiling.dtype, str) else [*filter(None, tiling.dtype)],
        "attrs": {name: selector(value) for name, value in tiling.attrs.items()} or None,
    }
    own: list[dict[str, Any]] = [
        {"prefer": [x.strategy], x.strategy: _without_none(x.config)} for x in tiling.parts
    ]
    if isinstance(tiling, Pipeline):
        own = [{"cut": tiling.launches.rank}, *({"part": at, **x} for at, x in enumerate(own))]
    return [plain(_without_none(call | each)) for each in own]


def save_entries(path: Path, entries: Iterable[Mapping[str, Any]], registry: Registry) -> None:
    """Add the entries to a project file. Each takes over any that has the same selectors."""
    with locked(path):
        write_atomically(path, _with_entries(path, entries, registry))


def _with_entries(path: Path, entries: Iterable[Mapping[str, Any]], registry: Registry) -> str:
    if path.exists():
        Project(path, registry)  # a faulty file is left as it is
    document = _document(path, ConfigError)
    tables = document.setdefault(_spelling(document, "entry"), tomlkit.aot())
    known = {_selection(table.unwrap(), registry): table for table in tables}
    for entry in entries:
        selection = _selection(entry, registry)
        if selection not in known:
            tables.append(_new_table(tables))
            known[selection] = tables[-1]
        _update(known[selection], entry, registry)
    return tomlkit.dumps(document)


def _new_table(tables: Any) -> Any:
    if not isinstance(tables, AoT):
        return tomlkit.inline_table()
    table = tomlkit.table()
    table.trivia.indent = "\n" * bool(tables)  # a blank line after the entry before it
    return table


def _update(table: Any, entry: Mapping[str, Any], registry: Registry) -> None:
    for key, value in entry.items():
        spelt = _spelling(table, key)
        if key in SELECTORS:
            if spelt not in table:
                table[key] = _inline(value) if isinstance(value, dict) else value
            continue
        if key in registry.strategies and spelt in table:
            # A setting keeps the alias that the file gives it, or it would be set twice.
            fields = keys_of(registry.strategies[key].settings)
            given = {fields[each.strip().lower()]: each.strip().lower() for each in table[spelt]}
            value = {given.get(name, name): setting for name, setting in value.items()}
        _merge(table, {key: value})


def save_profile(path: Path, hw: Hardware, costs: Costs, registry: Registry) -> None:
    with locked(path):
        write_atomically(path, profile_text(path, hw, costs, registry))


def profile_text(path: Path | None, hw: Hardware, costs: Costs, registry: Registry) -> str:
    """The profile at `path` with these costs, or if there is none, a new one based on `hw`."""
    document = _document(path, HardwareError)
    if path and path.exists():
        existing = registry.chips.resolve(path)
        if existing.npu_arch != hw.npu_arch:
            raise HardwareError(f"{path} describes {existing.name}, which is unlike {hw.name}")
        name = hw.name if existing.name in registry.chips.by_name else existing.name
    else:
        name = path.stem.lower() if path else f"{hw.name}_calibrated"
        whole = registry.chips.by_name.get(hw.name) != hw
        known = next((n for n in (hw.name, hw.base) if n in registry.chips.by_name), None)
        keys = (hw.to_dict() if whole else {}) | {"name": name, "base": known, "short_names": None}
        _merge(document, _without_none(keys))
    _merge(document, {"costs": plain(attrs.asdict(attrs.evolve(costs, measured_on=name)))})
    return tomlkit.dumps(document)


def _document(path: Path | None, failure: Failure) -> tomlkit.TOMLDocument:
    text = read_text(path, failure) if path and path.exists() else ""
    try:
        return tomlkit.parse(text if text.strip() else f"format = {FORMAT}\n\n")
    except TOMLKitError as error:
        raise failure(f"{path} is not valid TOML: {error}") from error


def _merge(table: Any, changes: Mapping[str, Any]) -> None:
    """Key by key, so that the comments beside the old values stay."""
    for key, value in changes.items():
        spelt = _spelling(table, key)
        if isinstance(value, dict) and spelt in table:
            _merge(table[spelt], value)
        elif table.get(spelt) != value:
            table[spelt] = value


def _selection(table: Mapping[str, Any], registry: Registry) -> tuple[Any, ...]:
    entry = read_entry(table, "the entry to save", registry)
    chip = registry.chips.by_name.get(entry.hw or "")
    dtypes = entry.dtype and (entry.dtype[:1] if len(set(entry.dtype)) == 1 else entry.dtype)
    return (
        entry.op,
        chip.name if chip else entry.hw,
        entry.inputs,
        dtypes,
        entry.layer.part,
        *sorted((name, comparable(value)) for name, value in entry.attrs.items()),
    )


def _spelling(table: Mapping[str, Any], key: str) -> str:
    """Keys ignore case."""
    return next((each for each in table if each.strip().lower() == key), key)


def _inline(values: Mapping[str, Any]) -> Any:
    table = tomlkit.inline_table()
    table.update(values)
    return table


def _without_none(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}
