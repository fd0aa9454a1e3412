"""Every refusal, and the wording that they share."""

import difflib
import os
import re
from collections.abc import Iterable
from traceback import walk_tb
from types import FrameType
from typing import ClassVar, Literal

DeclineKind = Literal["unfit", "unrelated"]
_NOT_USERS = ("tilecore", "numpy", "attr", "importlib", "pluggy", "_frozen_importlib")
_COUNTED = "row|column|tile|chunk|element|byte|core|input|array|job|table|line|task|work item|point"


class TilecoreError(Exception):
    """The base of every refusal. `kind` is what `--json` reports."""

    kind: ClassVar[str] = "input"

    def __str__(self) -> str:
        return singular(super().__str__())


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
    """Raised by a strategy that cannot serve. The message is the reason, with its numbers.

    Its `kind` is "unrelated" if the strategy is for another kind of problem. Such reasons matter
    least to the user, and are listed last.
    """

    kind: DeclineKind = "unfit"

    def __init__(self, *reason: object, kind: DeclineKind = "unfit") -> None:
        super().__init__(*reason)
        self.kind = kind


def unknown(what: str, name: object, known: Iterable[str], lister: str = "") -> str:
    """Say that `name` is not a known `what`, and suggest the nearest one.

    Give `lister`, the command that lists them, if the names are hundreds. Among so many, any
    word is a little like one of them, so a suggestion must be closer.
    """
    names = sorted(known)
    text = f"unknown {what} {brief(name)}"
    typed = str(name).lower()[:100]
    if close := difflib.get_close_matches(typed, names, cutoff=0.7 if lister else 0.5):
        # Among equals, a word's first letter is the least likely to be wrong.
        nearest = max(
            close, key=lambda x: (difflib.SequenceMatcher(None, x, typed).ratio(), x[0] == typed[0])
        )
        return f"{text}; did you mean '{nearest}'?"
    if lister:
        return f"{text}; `{lister}` lists them"
    return f"{text}; choose from {', '.join(names)}" if names else f"{text}; there are none"


def singular(text: str) -> str:
    """Write "1 rows" as "1 row", so that no message has to. "4 x 1 tiles" stays."""
    return re.sub(rf"(?<![\w.,])(?<! x )(?<! to )(1 (?:{_COUNTED}))s\b", r"\1", text)


def counted(count: int, noun: str) -> str:
    """As in "1 fault" and "2 faults"."""
    return f"{count} {noun}{'s' * (count != 1)}"


def users_line(error: BaseException) -> str:
    """The innermost line of the user's own code that led to `error`, in brackets, if any did."""
    places = [
        _line(frame, line) for frame, line in walk_tb(error.__traceback__) if _is_users(frame)
    ]
    return places[-1] if places else ""


def calling_line(frame: FrameType | None, stop: str) -> str:
    """As `users_line`, for the calls that led to `frame` since the module `stop`."""
    while frame is not None and frame.f_globals.get("__name__") != stop:
        if _is_users(frame):
            return _line(frame, frame.f_lineno)
        frame = frame.f_back
    return ""


def _is_users(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").partition(".")[0] not in _NOT_USERS


def _line(frame: FrameType, number: int) -> str:
    return f" ({os.path.basename(frame.f_code.co_filename)}:{number})"  # noqa: PTH119 (quicker)


def crash_text(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}{users_line(error)}"


def brief(value: object) -> str:
    """A user's value, short enough for a message."""
    text = repr(value)
    return text if len(text) <= 120 else f"{text[:117]}..."
