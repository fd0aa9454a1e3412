"""The last lines of a case file's table of times."""

import sys
from collections import Counter
from collections.abc import Mapping

from tilecore.cli.options import Common
from tilecore.report.text import cell_text, printable, table
from tilecore.values.errors import counted

_GAPS_SHOWN = 10


class Totals:
    def __init__(self) -> None:
        self._sums: dict[str, float] = {}
        self._counts = Counter[str]()
        self._cases = 0
        self._measured: dict[str, tuple[int, float, float]] = {}  # calls, their time, and ours

    def compare(self, op: str, measured_us: float, estimated_us: float) -> None:
        calls, measured, estimated = self._measured.get(op, (0, 0.0, 0.0))
        self._measured[op] = calls + 1, measured + measured_us, estimated + estimated_us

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
        line = f"total of {counted(self._cases, 'case')}: {', '.join(parts)}"
        print(self._gaps() + line, file=sys.stderr if common.csv else sys.stdout)

    def _gaps(self) -> str:
        """Where a new kernel might pay."""
        rows = [(op, n, us, ours, us - ours) for op, (n, us, ours) in self._measured.items()]
        rows = sorted((row for row in rows if row[-1] > 0), key=lambda row: -row[-1])
        if not rows:
            return ""
        header = ("op", "calls", "measured_us", "estimated_us", "gap_us")
        shown = printable(table([header, *rows[:_GAPS_SHOWN]], "  "))
        return f"\nmeasured furthest above our estimates:\n{shown}\n\n"
