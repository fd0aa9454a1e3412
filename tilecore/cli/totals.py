"""The last line of a case file's table of times."""

import sys
from collections import Counter
from collections.abc import Mapping

from tilecore.cli.options import Common
from tilecore.report.text import cell_text


class Totals:
    def __init__(self) -> None:
        self._sums: dict[str, float] = {}
        self._counts = Counter[str]()
        self._cases = 0

    def add(self, times: Mapping[str, float | None]) -> None:
        self._cases += 1
        for name, time in times.items():
            if time is not None:
                self._sums[name] = self._sums.get(name, 0.0) + time
                self._counts[name] += 1

    def say(self, common: Common) -> None:
        """Output that a program reads stays one result a line."""
        if common.cases is None or common.json or not self._cases:
            return
        parts = [
            f"{name} {cell_text(total)}"
            + (f" (of {self._counts[name]})" if self._counts[name] < self._cases else "")
            for name, total in self._sums.items()
        ]
        line = f"total of {self._cases} case{'s' * (self._cases > 1)}: {', '.join(parts)}"
        print(line, file=sys.stderr if common.csv else sys.stdout)
