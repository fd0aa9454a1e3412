"""A project's config file: settings by operator, chip and, if need be, shape."""

from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import attrs

from tilecore.engine.config import Layer, read_layer
from tilecore.engine.problem import Problem
from tilecore.engine.registry import Registry
from tilecore.graph.trace.builder import frozen
from tilecore.values.dtypes import dtype_name
from tilecore.values.errors import ConfigError, InputError, brief, unknown
from tilecore.values.files import check_format, lower_keys, read_toml
from tilecore.values.hardware import Hardware
from tilecore.values.shapes import Shape, as_shape, whole_number
from tilecore.values.version import FORMAT

SELECTORS = ("op", "hw", "inputs", "dtype", "attrs", "part")
NO_VALUE = "none"  # TOML has no None
_ALIKE = 0.85


def selector(attribute: Any) -> Any:
    """An attribute's value as an entry gives it."""
    return NO_VALUE if attribute is None else attribute


def comparable(attribute: Any) -> Any:
    """One spelling of an attribute, from a call or an entry: `[1]` is as good as `1`."""
    is_single = isinstance(attribute, tuple) and len(attribute) == 1
    return attribute[0] if is_single else selector(attribute)


@attrs.frozen(eq=False)
class Entry:
    """One `[[entry]]`. A selector that is None matches anything."""

    op: str
    hw: str | None
    inputs: tuple[Shape, ...] | None  # those that are present
    dtype: tuple[str, ...] | None  # one for all, or one for each
    attrs: Mapping[str, Any]
    layer: Layer

    @property
    def specificity(self) -> tuple[bool, ...]:
        given = self.inputs is not None, bool(self.attrs), self.dtype is not None, bool(self.hw)
        return *given, self.layer.part is not None

    def fits(self, problem: Problem) -> bool:
        signature = problem.signature
        dtypes = tuple(each for each in signature.dtypes if each is not None)
        return (
            self.inputs in (None, problem.present)
            and (self.dtype in (None, dtypes) or self.dtype == (problem.dtype,))
            and all(
                comparable(signature.attrs.get(n)) == comparable(x) for n, x in self.attrs.items()
            )
        )


class Project:
    def __init__(self, path: Path, registry: Registry) -> None:
        table = lower_keys(read_toml(path, ConfigError), str(path), ConfigError)
        check_format(table.pop("format", FORMAT), str(path), ConfigError)
        listed = table.pop("entry", [])
        for key in table:
            raise ConfigError(f"{path}: {unknown('key', key, ['format', 'entry'])}")
        if not isinstance(listed, list):
            raise ConfigError(f"{path}: write each entry under [[entry]], with two brackets")
        entries = [
            read_entry(each, f"{path}, entry {number}", registry)
            for number, each in enumerate(listed, 1)
        ]
        self._chips = registry.chips
        # A profile's file may bring any name, so only a likely slip is worth a word.
        strange = {each.hw for each in entries if each.hw} - self._chips.by_name.keys()
        self.warnings = [
            f"{path}: {unknown('chip', name, self._chips.by_name)}"
            for name in sorted(strange)
            if get_close_matches(name, self._chips.by_name, cutoff=_ALIKE)
        ]
        self._entries: dict[str, list[Entry]] = {}
        for entry in sorted(entries, key=lambda entry: entry.specificity):
            self._entries.setdefault(entry.op, []).append(entry)

    def entries(self, op: str) -> list[Entry]:
        return self._entries.get(op, [])

    def layers(self, problem: Problem, hw: Hardware) -> tuple[Layer, ...]:
        """The entries that apply: the more specific, and then the later, win."""
        return tuple(
            entry.layer
            for entry in self.entries(problem.signature.operator.name)
            if (entry.hw is None or self._chips.means(entry.hw, hw)) and entry.fits(problem)
        )


def read_entry(given: Any, source: str, registry: Registry) -> Entry:
    table = lower_keys(given, source, ConfigError)
    op, hw, inputs, dtype, values, part, cut = (table.pop(key, None) for key in (*SELECTORS, "cut"))
    try:
        if op is None:
            raise InputError("it names no op")
        operator = registry.operator(op)
        if not isinstance(inputs, list | None) or not isinstance(values, dict | None):
            raise InputError(f"inputs is a list and attrs a table, not {brief((inputs, values))}")
        for name in values or ():
            if not operator.takes(name):
                raise InputError(unknown(f"attribute of {operator.name}", name, operator.defaults))
        for name, number in (("part", part), ("cut", cut)):
            if number is not None and whole_number(number, name) < 0:
                raise InputError(f"{name} counts from 0, but is {number}")
        shapes = None if inputs is None else tuple(map(as_shape, inputs))
        names = dtype if isinstance(dtype, list) else [dtype]
        dtypes = None if dtype is None else tuple(map(dtype_name, names))
    except InputError as error:
        raise ConfigError(f"{source}: {error}") from error
    chip = None if hw is None else str(hw).strip().lower()
    attributes = {name: frozen(value) for name, value in (values or {}).items()}
    layer = attrs.evolve(read_layer(table, source, registry), part=part, cut=cut)
    return Entry(operator.name, chip, shapes, dtypes, attributes, layer)
