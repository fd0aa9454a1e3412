"""A strategy's settings: declared once, then parsed, range-checked and documented from that."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import attrs
import numpy as np

from tilecore.values.arith import float32
from tilecore.values.errors import ConfigError, brief
from tilecore.values.frozen import remembered

_INT32_MAX = 2**31 - 1


@attrs.frozen
class Setting:
    """What one key accepts."""

    default: Any
    doc: str
    kind: type
    low: float
    high: float
    choices: tuple[Any, ...]
    length: int | None
    aliases: tuple[str, ...]

    @property
    def accepts(self) -> str:
        """The range, in words."""
        if self.choices:
            return "one of " + ", ".join(map(str, self.choices))
        if self.kind is bool:
            return "true or false"
        span = f"from {self.low} to {self.high}"
        if self.length is not None:
            return f"a list of {self.length} whole numbers, each {span}"
        return f"a whole number {span}" if self.kind is int else f"a number {span}"

    def parse(self, key: str, given: Any) -> Any:
        if given is None:
            return self.default
        if self.length is None:
            value = self._item(given)
        elif isinstance(given, list | tuple) and len(given) == self.length:
            items = tuple(map(self._item, given))
            value = None if None in items else items
        else:
            value = None
        if value is None:
            raise ConfigError(f"setting {key} = {brief(given)} must be {self.accepts}")
        return value

    def _item(self, given: Any) -> Any:
        """One value in its own type, or None if it is not acceptable."""
        if self.kind is str:
            text = str(given).strip().lower()
            return text if text in self.choices else None
        if self.kind is bool:
            is_flag = isinstance(given, numbers.Integral | np.bool_) and given in (0, 1)
            return bool(given) if is_flag else None
        number: Any = given
        if isinstance(given, bool) or not isinstance(given, numbers.Real):
            return None
        if not abs(number) < 2**63:
            return None
        if self.kind is float:
            # The device holds these as float32, so the bounds are compared that way.
            inside = float32(self.low) <= float32(number) <= float32(self.high)
            return float(number) if inside else None
        if number != math.floor(number) or (self.choices and number not in self.choices):
            return None
        return int(number) if self.choices or self.low <= number <= self.high else None


def setting(
    default: Any,
    doc: str,
    *,
    low: float = 1,
    high: float = _INT32_MAX,
    choices: Sequence[Any] = (),
    aliases: Sequence[str] = (),
    kind: type | None = None,
) -> Any:
    """Declare a field of a `Settings` class.

    Its type is that of the default; a tuple is a list of that many integers. A default of None
    leaves the choice to the planner, and the type is then `kind`, that of the choices, or int.
    """
    length = len(default) if isinstance(default, tuple) else None
    if kind is None:
        example = choices[0] if choices else default
        kind = int if example is None or length is not None else type(example)
    spec = Setting(default, doc, kind, low, high, tuple(choices), length, tuple(aliases))
    return attrs.field(default=default, metadata={"setting": spec})


@attrs.frozen
class Settings:
    """What every strategy takes. Subclass it, with `attrs.frozen`, to add more."""

    max_cores: int | None = setting(None, "the most cores to use")


@attrs.frozen
class VectorSettings(Settings):
    """What every strategy for the vector cores takes."""

    compute: str = setting(
        "float32", "whether 16-bit floats are widened on chip", choices=("float32", "native")
    )


S = TypeVar("S", bound=Settings)


@remembered
def declared(settings: type[Settings]) -> dict[str, Setting]:
    return {field.name: field.metadata["setting"] for field in attrs.fields(settings)}


@remembered
def keys_of(settings: type[Settings]) -> dict[str, str]:
    """The field that each key or alias sets."""
    specs = declared(settings)
    return {key: name for name, spec in specs.items() for key in (name, *spec.aliases)}


def parse_settings(settings: type[S], *layers: Mapping[str, Any]) -> S:
    """Settings from layers of lower-case keys. Later layers win; others' keys are passed over."""
    keys, specs = keys_of(settings), declared(settings)
    values: dict[str, Any] = {}
    for layer in layers:
        found: dict[str, Any] = {}
        for key, given in layer.items():
            if name := keys.get(key):
                value = specs[name].parse(key, given)
                if found.setdefault(name, value) != value:
                    raise ConfigError(f"{name} is set twice, to {found[name]} and to {value}")
        values |= found
    return settings(**values)
