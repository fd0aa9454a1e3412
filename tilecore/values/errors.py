"""Every refusal, and the wording that they share."""

import difflib
from collections.abc import Iterable
from typing import ClassVar


class TilecoreError(Exception):
    """The base of every refusal. `kind` is what `--json` reports."""

    kind: ClassVar[str] = "input"


class InputError(TilecoreError):
    """Shapes, dtypes, attributes, data or a file that make no sense."""


class ConfigError(TilecoreError):
    """A setting that is unknown or out of range."""

    kind = "config"


class HardwareError(TilecoreError):
    """A faulty profile, or a chip that lacks what is asked of it."""

    kind = "hardware"


class NoTilingError(TilecoreError):
    """Every strategy declined."""

    kind = "no_tiling"


class LimitError(TilecoreError):
    """Input beyond a stated limit."""

    kind = "limit"


class PluginError(TilecoreError):
    """A plugin that does not keep its contract."""

    kind = "plugin"


class Unsupported(TilecoreError):
    """A row of a table that is skipped, since we lack its operator, dtype or attribute."""

    kind = "unsupported"


class Decline(Exception):
    """Raised by a strategy that cannot serve. The message is the reason, with its numbers."""


def unknown(what: str, name: object, known: Iterable[str]) -> str:
    """Say that `name` is not a known `what`, and suggest the nearest one."""
    names = sorted(known)
    text = f"unknown {what} {brief(name)}"
    nearest = difflib.get_close_matches(str(name).lower()[:100], names, n=1, cutoff=0.5)
    if nearest:
        return f"{text}; did you mean '{nearest[0]}'?"
    return f"{text}; choose from {', '.join(names)}" if names else f"{text}; there are none"


def brief(value: object) -> str:
    """A user's value, short enough for a message."""
    text = repr(value)
    return text if len(text) <= 120 else f"{text[:117]}..."
