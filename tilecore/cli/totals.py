"""The last lines of a case file's table of times."""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from tilecore.cli.options import Common
from tilecore.report.text import cell_text, printable, table
from tilecore.values.errors import counted

_SHOWN = 10


class Totals:
    def __init__(self) -> None:
        self._sums: dict[str, float] = {}
        self._counts = Counter[str]()
        self._cases = 0
        self._measured: dict[str, tuple[int, float, float]] = {}  # calls, their time, and ours
        self._missed: dict[str, tuple[int, float]] = {}  # calls, and their time

    def miss(self, op: str, measured_us: float) -> None:
        calls, measured = self._missed.get(op, (0, 0.0))
        self._missed[op] = calls + 1, measured + measured_us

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
        tables = self._left_out() + self._gaps()
        print(
            f"{tables}\n{line}" if tables else line, file=sys.stderr if common.csv else sys.stdout
        )

    def _left_out(self) -> str:
        """Without this, the total would pass for the time of the whole model."""
        rows = [(op, *each) for op, each in self._missed.items()]
        if not rows:
            return ""
        missed = sum(us for _, _, us in rows)
        whole = missed + self._sums.get("measured_us", 0.0)
        title = f"not estimated, and not in the total: {cell_text(missed)} us"
        title += f", or {missed / whole:.0%} of the measured time"
        return _largest(title, ("op", "calls", "measured_us"), rows)

    def _gaps(self) -> str:
        """Where a new kernel might pay."""
        rows = [(op, n, us, ours, us - ours) for op, (n, us, ours) in self._measured.items()]
        rows = [row for row in rows if row[-1] > 0]
        header = ("op", "calls", "measured_us", "estimated_us", "gap_us")
        return _largest("measured furthest above our estimates", header, rows) if rows else ""


def _largest(title: str, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    """The rows with the most in their last column."""
    shown = sorted(rows, key=lambda row: -row[-1])[:_SHOWN]
    return f"\n{title}:\n{printable(table([header, *shown], '  '))}\n"
