"""Telling the user where cases depart from the rows of their table."""

import sys
from collections import Counter
from collections.abc import Iterable

from tilecore.report.text import printable


class Caveats:
    """Says each one once, since a profile has thousands of rows alike."""

    def __init__(self) -> None:
        self._counts = Counter[str]()
        self._first: dict[str, str] = {}

    def add(self, where: str, caveats: Iterable[str]) -> None:
        for each in caveats:
            self._counts[each] += 1
            self._first.setdefault(each, where)

    def say(self) -> None:
        for each, count in self._counts.items():
            more = f" and {count - 1} more" if count > 1 else ""
            print(printable(f"note: {self._first[each]}{more}: {each}"), file=sys.stderr)
