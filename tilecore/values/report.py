"""The verdict of `check` and `audit`."""

from collections.abc import Iterable
from typing import Any, Literal

import attrs

from tilecore.values.errors import TilecoreError, singular

Rule = Literal[
    "capacity",
    "alignment",
    "bounds",
    "dma",
    "undefined",
    "coverage",
    "race",
    "launch",
    "workspace",
    "record",
    "numeric",
    "sync",
    "instruction",
]
_NOTED = 4  # cautions of one rule


@attrs.frozen
class Fault:
    """One broken rule. The message names the core, the place and the kernel's source line."""

    rule: Rule
    message: str = attrs.field(converter=singular)

    def __str__(self) -> str:
        return f"{self.rule}: {self.message}"


@attrs.frozen
class Report:
    """Faults, and notes on what is legal but worth knowing."""

    faults: tuple[Fault, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return not self.faults

    def __bool__(self) -> bool:
        return self.ok

    def to_dict(self) -> dict[str, Any]:
        faults = [attrs.asdict(fault) for fault in self.faults]
        return {"ok": self.ok, "faults": faults, "notes": list(self.notes)}


def combined(*reports: Report) -> Report:
    faults = dict.fromkeys(fault for report in reports for fault in report.faults)
    notes = dict.fromkeys(note for report in reports for note in report.notes)
    return Report(tuple(faults), tuple(notes))


def graded(cautions: Iterable[Fault], strict: bool) -> Report:
    """Findings that many users can live with: notes by default, and faults when strict."""
    found = tuple(dict.fromkeys(cautions))
    if strict:
        return Report(found)
    notes = []
    for rule in dict.fromkeys(each.rule for each in found):
        own = [str(each) for each in found if each.rule == rule]
        more = len(own) - _NOTED
        notes += own if more < 2 else [*own[:_NOTED], f"{rule}: {more} more, which --strict lists"]
    return Report((), tuple(notes))


class DeviceError(TilecoreError):
    """`run` or `estimate` met a tiling that breaks a device rule."""

    def __init__(self, *faults: Fault) -> None:
        super().__init__(*faults)
        self.faults = faults

    def __str__(self) -> str:
        return "\n".join(map(str, self.faults))


class SourceError(DeviceError):
    """The faults are in a user's Ascend C: its host or its kernel."""
