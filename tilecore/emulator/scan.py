"""A kernel's own code after the preprocessor, with entry.h's macros left as they are written."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from pathlib import Path

import attrs

from tilecore.emulator.compiler import INCLUDE, Unit, preprocessed
from tilecore.emulator.cpp import enclosed, items
from tilecore.emulator.journal import line_of
from tilecore.kernel.launch import CppLine

_LINE_MARK = re.compile(r'^# (\d+) "(.*)"(.*)\n', re.MULTILINE)
_ENTRY = re.compile(r"\b__global__\b[^;{}]*?\bvoid\b[^;{}]*?\b(?!__)(\w+)\s*\(")
_SCOPES = re.compile(r"\bnamespace\s+([\w:]+)\s*\{|[{}]")


@attrs.frozen
class Entry:
    """A function that is marked `__global__`."""

    name: str  # with its namespaces
    template: tuple[str, ...]
    parameters: tuple[str, ...]
    is_cube: bool
    is_c: bool  # extern "C"
    source: CppLine

    @property
    def bare_name(self) -> str:
        return self.name.rpartition(":")[2]

    @property
    def plain_types(self) -> str:
        """Its parameters' types if each is GM_ADDR, and otherwise nothing."""
        is_plain = all(re.fullmatch(r"uint8_t\s*\*\s*\w*", each) for each in self.parameters)
        return ", ".join(["uint8_t*"] * len(self.parameters) * is_plain)

    @property
    def parameter_names(self) -> list[str]:
        return [re.findall(r"\w+", each)[-1] for each in self.parameters]


class Scan:
    def __init__(self, unit: Unit) -> None:
        whole = preprocessed(attrs.evolve(unit, flags=(*unit.flags, "-DTILECORE_SCAN")))
        self.text = ""
        self._starts: list[tuple[int, str, int]] = []
        _, *pieces = _LINE_MARK.split(whole)
        for line, file, flags, text in zip(*[iter(pieces)] * 4):
            # A system macro, such as assert, is marked 3 within the user's file too.
            is_system = "3" in flags.split() and not any(file == x[1] for x in self._starts)
            if not (is_system or file.startswith("<") or Path(file).is_relative_to(INCLUDE)):
                self._starts.append((len(self.text), file, int(line)))
                self.text += text
        self.entries = list(self._entries())

    def line_at(self, offset: int) -> CppLine:
        start, file, line = self._starts[bisect_right(self._starts, offset, key=lambda x: x[0]) - 1]
        return line_of(file, line + self.text.count("\n", start, offset))

    def _entries(self) -> Iterator[Entry]:
        text = self.text
        for found in _ENTRY.finditer(text):
            listed = enclosed(text, found.end() - 1)
            if text[found.end() + len(listed) + 1 :].lstrip().startswith(";"):
                continue
            start = max(text.rfind(mark, 0, found.start()) for mark in ";{}") + 1
            head = text[start : found.end()]
            template = re.search(r"\btemplate\s*<", head)
            scopes = _namespaces(text[:start])
            yield Entry(
                "::".join([*scopes, found[1]]),
                tuple(items(enclosed(head, template.end() - 1))) if template else (),
                tuple(each for each in items(listed) if each != "void"),
                "__cube__" in head,
                '"C"' in head and not scopes,
                self.line_at(found.start(1)),
            )


def _namespaces(text: str) -> list[str]:
    """Those that are open at its end."""
    scopes: list[str] = []
    for found in _SCOPES.finditer(re.sub(r'"(?:\\.|[^"\\])*"', "", text)):
        scopes = scopes[:-1] if found[0] == "}" else [*scopes, found[1]]
    return list(filter(None, scopes))
