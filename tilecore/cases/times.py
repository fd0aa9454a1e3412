"""Measured times, with a point or a comma as the decimal mark."""

import re
from collections.abc import Iterable

from tilecore.cases.literals import tidy
from tilecore.values.errors import InputError, brief

_UNMEASURED = ("", "-", "N/A", "#N/A", "NA", "NAN", "NULL", "NONE")
_OTHER = {".": ",", ",": "."}
_PADDING = re.compile(r"^'|(?<=\d)[ '_](?=\d{3})|\s*[u\u03bc]s$")


def _readings(text: str) -> dict[str, float]:
    """The number, for each decimal mark with which it is one."""
    bare, found = _PADDING.sub("", tidy(text)), {}
    for mark, other in _OTHER.items():
        whole = rf"\d*|[1-9]\d{{0,2}}(?:[{other}]\d{{2,3}})*[{other}]\d{{3}}"
        if re.fullmatch(rf"[-+]?(?=.?\d)(?:{whole})(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?", bare):
            found[mark] = float(bare.replace(other, "").replace(mark, "."))
    return found


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark on which those cells agree that can be read only one way."""
    marks = {mark for found in map(_readings, cells) if len(found) == 1 for mark in found}
    return marks.pop() if len(marks) == 1 else None


def time_from(text: str | None, mark: str | None) -> float | None:
    """Microseconds. `mark` settles `12,345`; a time of 0 was not measured."""
    if text is None or text.strip().upper() in _UNMEASURED:
        return None
    found = _readings(text)
    if not found:
        raise InputError(f"the time {brief(text)} is not a plain number of microseconds")
    if len(found) == 2 and "," in text and mark is None:
        raise InputError(
            f"the time {brief(text)} may be {found['.']:g} or {found[',']:g} microseconds: "
            "write it with a decimal point and no thousands separator"
        )
    return found.get(mark or ".", next(iter(found.values()))) or None
