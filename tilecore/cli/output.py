"""Where the rows of many cases go: a table on the terminal, a CSV file, a progress bar."""

import csv
import json
import sys
import tempfile
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Self

from tilecore.report.text import aligned, cell_text, printable, widths_of
from tilecore.values.destinations import require_writable, warn_of_suffix
from tilecore.values.files import replacing

_SIZED_BY = 200  # rows
_SCREEN = 120  # columns
_SHORT_TITLES = {"tiling_key": "key", "ub_bytes": "UB", "workspace_bytes": "workspace"}
_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")


class RowPrinter:
    """Prints a table as its rows arrive. The first rows decide the columns, which only widen."""

    def __init__(self) -> None:
        self._waiting: list[tuple[Mapping[str, Any], list[str]]] = []
        self._columns: dict[str, int] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.flush()

    def add(self, where: str, row: Mapping[str, Any], status: str, messages: Sequence[str]) -> None:
        place = f"{where} ({row['id']})" if "id" in row else where
        lines = [f"{status}: {place}: {message}" for message in messages]
        self._waiting.append((row if status in ("ok", "failed") else {}, lines))
        if self._columns is not None or len(self._waiting) >= _SIZED_BY:
            self.flush()

    def flush(self) -> None:
        rows = [row for row, _ in self._waiting]
        is_first = self._columns is None
        if self._columns is None:
            self._columns = {name: 0 for name in _names(rows) if name != "note"}
        names = list(self._columns)
        cells = [names, *([cell_text(row.get(name)) for name in names] for row in rows)]
        widths = list(map(max, self._columns.values(), widths_of(cells)))
        self._columns = dict(zip(names, widths))
        if is_first and names:
            print(aligned(names, widths))
        for row, messages in self._waiting:
            if row:
                print(aligned([cell_text(row.get(name)) for name in self._columns], widths))
            for message in messages:
                print(printable(message))
        self._waiting.clear()


class Overview(RowPrinter):
    """The tilings of all examples on one chip. It waits for every row, to fit them on a screen."""

    def flush(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        rows = [
            {_SHORT_TITLES.get(name, name): cell for name, cell in row.items() if name != "hw"}
            for row, _ in self._waiting
        ]
        chips = {row["hw"]: None for row, _ in self._waiting if row}
        others = [name for name in _names(rows) if name != "inputs"]
        cells = [others, *([cell_text(row.get(name)) for name in others] for row in rows)]
        room = max(_SCREEN - sum(width + 2 for width in widths_of(cells)), 20)
        for row in filter(None, rows):
            row["inputs"] = textwrap.shorten(row["inputs"], room, placeholder=" ...")
        self._waiting = [(row, lines) for row, (_, lines) in zip(rows, self._waiting)]
        super().flush()
        for chip in chips:
            print(f"\nThe chip is {printable(chip)}. UB and workspace are in bytes.")


def _names(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    names = dict.fromkeys(name for row in sorted(rows, key=len, reverse=True) for name in row)
    return sorted(names, key=lambda name: (name != "id", name == "note"))


class CsvTable:
    """Results for a spreadsheet, written whole or not at all. The path `-` is standard output."""

    def __init__(self, path: Path, source: Path | None) -> None:
        if str(path) != "-":
            require_writable(path, source)
            warn_of_suffix(path, "--csv", ".csv")
        self._path = path
        self._names: dict[str, None] = {}

    def __enter__(self) -> Self:
        # The header needs every row's columns, so the rows wait on disk.
        self._spool = tempfile.TemporaryFile("w+")
        return self

    def add(self, row: Mapping[str, Any], status: str, messages: Sequence[str]) -> None:
        self._names |= dict.fromkeys(row)
        whole = {**row, "status": status, "message": "\n".join(messages)}
        self._spool.write(json.dumps(whole) + "\n")

    def __exit__(self, kind: Any, error: Any, trace: Any) -> None:
        with self._spool:
            if error is None and str(self._path) == "-":
                self._write(sys.stdout)
            elif error is None:
                # The mark makes Excel read it as UTF-8.
                text = {"encoding": "utf-8-sig", "errors": "backslashreplace", "newline": ""}
                with replacing(self._path) as scratch, scratch.open("w", -1, **text) as file:
                    self._write(file)

    def _write(self, out: IO[str]) -> None:
        names = [*_names([self._names]), "status", "message"]
        writer = csv.writer(out)
        writer.writerow(names)
        self._spool.seek(0)
        for row in map(json.loads, self._spool):
            writer.writerow([_as_cell(row.get(name)) for name in names])


def _as_cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula; a quote keeps it text."""
    if isinstance(value, list | dict):
        value = json.dumps(value, ensure_ascii=False)
    if isinstance(value, str) and (
        value.lstrip().startswith(_FORMULA_STARTS) or value[:1] in ("\t", "\r")
    ):
        return f"'{value}"
    return value


@contextmanager
def progress(source: Path | None) -> Iterator[Callable[[], None]]:
    """A bar on standard error, if that is a terminal. It yields what to call after each case."""
    if source is None or not sys.stderr.isatty():
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    total = None
    if source.is_file() and source.suffix != ".json":
        with source.open("rb") as file:
            total = sum(block.count(b"\n") for block in iter(lambda: file.read(2**20), b""))
    with Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        task = bar.add_task("cases", total=total)
        yield lambda: bar.advance(task)
