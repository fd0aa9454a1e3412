"""Telling the kinds of case file apart, and streaming the JSON ones."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from tilecore.cases.entries import Entry, Given, Unreadable
from tilecore.cases.lines import read_lines
from tilecore.values import limits
from tilecore.values.errors import InputError, LimitError, TilecoreError

_LOOK_AHEAD = 200  # lines
_BETWEEN = re.compile(r"[\s,]*")
_DECODER = json.JSONDecoder()


def read_entries(path: Path, tilings: bool = False, encoding: str | None = None) -> Iterator[Entry]:
    """The entries of JSON Lines, a JSON list or a table, in memory that does not grow."""
    lines = read_lines(path, encoding)
    head = list(islice(lines, _LOOK_AHEAD))
    content = [line.strip() for line in head if not _is_blank(line)]
    rest = chain(head, lines)
    entries: Iterator[Entry]
    if not tilings and _is_table(path, content):
        from tilecore.cases.tables import read_rows

        entries = read_rows(rest, str(path))
    elif content and _spans_lines(content):
        values = enumerate(_json_values(rest, str(path)), 1)
        entries = (Given(f"item {number}", value, False, tilings) for number, value in values)
    else:
        numbered = ((n, line) for n, line in enumerate(rest, 1) if not _is_blank(line))
        entries = (
            Given(f"line {n}", line.strip().rstrip(","), True, tilings) for n, line in numbered
        )
    first = next(entries, None)
    if first is None:
        raise InputError(f"{path} holds no {'tilings' if tilings else 'cases'}")
    return chain([first], _until_unreadable(entries, path))


def _until_unreadable(entries: Iterator[Entry], path: Path) -> Iterator[Entry]:
    try:
        yield from entries
    except TilecoreError as error:
        yield Unreadable(f"the rest of {path}", error)


def _is_blank(line: str) -> bool:
    bare = line.lstrip()
    return not bare or bare.startswith(("#", "//", "```"))


def _is_table(path: Path, content: list[str]) -> bool:
    suffix = path.suffix.lower()
    if suffix in (".json", ".jsonl", ".ndjson") or not content:
        return False
    return not content[0].startswith(("{", "[")) or (
        suffix in (".csv", ".tsv") and "{" not in content[0][:2]
    )


def _spans_lines(content: list[str]) -> bool:
    """Whether this is a list or indented JSON. If not, one bad line spoils no other."""
    first, later = content[0], content[1:]
    whole_lines = any(line.startswith("{") and line.endswith("}") for line in later[:3])
    if first.startswith("["):
        return not (first.endswith("]") and whole_lines)
    return (
        first.startswith("{")
        and not first.rstrip(",").endswith("}")
        and bool(later)
        and (first == "{" or not whole_lines)
    )


def _json_values(lines: Iterable[str], name: str) -> Iterator[Any]:
    """The items of a JSON list, or JSON values one after another, however they are laid out."""
    source = (line if not _is_blank(line) else "\n" for line in lines)
    text, at, passed, depth = "", 0, 0, 0
    while True:
        at = _BETWEEN.match(text, at).end()  # type: ignore[union-attr]
        if text[at : at + 1] == "[]"[depth]:
            at, depth = at + 1, 1 - depth
            continue
        try:
            value, at = _DECODER.raw_decode(text, at)
        except json.JSONDecodeError as error:
            # Asking for as many lines as are waiting keeps a long item from being parsed often.
            more = (
                "".join(islice(source, 1 + text.count("\n", at))) if error.pos >= len(text) else ""
            )
            if not more and at >= len(text):
                if depth:
                    raise InputError(f"{name} ends before its list is closed") from None
                return
            if not more:
                place = f"line {passed + error.lineno}, column {error.colno}"
                raise InputError(f"{name} is not valid JSON at {place}: {error.msg}") from error
            passed += text.count("\n", 0, at)
            text, at = text[at:] + more, 0
            if len(text) > 2 * limits.FILE_BYTES:
                message = f"an item of {name} is longer than the limit of {limits.FILE_BYTES} bytes"
                raise LimitError(message) from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"{name} is not valid JSON: {error}") from error
        else:
            yield value
