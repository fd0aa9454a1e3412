"""Finding the header and the rows of a CSV table, however it was saved."""

import csv
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from tilecore.cases.entries import Entry, Unreadable
from tilecore.cases.literals import tidy
from tilecore.cases.rows import Row
from tilecore.values.alias import squashed
from tilecore.values.errors import InputError

_TITLE_LINES = 100
_END = "\uffff"  # read after the file: if it turns up inside a cell, a quote was left open
# What each column may be called, the first that is present winning.
_COLUMNS = {
    "op": ("optype", "op", "operator", "opname", "operatorname"),
    "inputs": ("inputshapes", "inputshape", "shapes", "shape", "inputs"),
    "dtype": ("inputdtypes", "inputdatatypes", "inputdtype", "dtype", "dtypes", "datatype"),
    "attrs": ("attrs", "attributes"),
    "formats": ("inputformats",),
    "outputs": ("outputshapes",),
    "output_dtypes": ("outputdtypes", "outputdatatypes"),
    "enabled": ("isenabled", "enabled"),
    "hw": ("hw", "chip"),
    "strategy": ("strategy",),
    "config": ("config", "settings"),
    "time_us": ("timeus", "taskdurationus"),
    "id": ("id", "testcasename", "caseid", "opname", "name"),
    "note": ("note", "notes", "remark", "comment"),
}
# A column of one of these marks a vendor's table, whose other columns are its tool's own.
_VENDOR_MARKS = {"optype", "testcasename", "valuerange"}


def read_rows(lines: Iterable[str], name: str) -> Iterator[Entry]:
    """One entry for each row below the header, but for empty ones."""
    source = iter(lines)
    head = list(islice(source, _TITLE_LINES))
    skipped, delimiter, header = _find_header(head, name)
    keys = [squashed(tidy(title)) for title in header]
    places = _places(keys, name)
    is_vendors = bool(_VENDOR_MARKS & set(keys))
    others = {
        tidy(title): place
        for place, title in enumerate(header)
        if keys[place] and place not in places.values() and not is_vendors
    }
    if others:
        print(
            f"note: the columns {', '.join(map(repr, others))} are read only as attributes, "
            "where an operator has one of that name",
            file=sys.stderr,
        )
    body = chain(head[skipped:], source, [_END])
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True)
    while True:
        where = f"line {skipped + reader.line_num + 1}"
        try:
            cells = [cell.strip() for cell in next(reader)]
        except csv.Error as error:
            raise InputError(f"{name}, {where}: {error}; is a quote left open?") from error
        if cells == [_END]:
            return
        if cells and cells[-1].endswith(_END):
            raise InputError(f"{name}, {where}: a quote is never closed")
        if (
            not any(cells)
            or cells == ["```"]
            or [squashed(tidy(cell)) for cell in cells[:3]] == keys[:3]
        ):
            continue
        if any(cells[len(keys) :]):
            message = f"{len(cells)} cells are under {len(keys)} titles; quote a cell that holds"
            yield Unreadable(where, InputError(f"{message} {delimiter!r}"))
            continue
        cells += [""] * (len(keys) - len(cells))
        yield Row(
            where,
            {column: cells[place] for column, place in places.items()},
            {title: cells[place] for title, place in others.items() if cells[place]},
            records_attrs="attrs" in places or not is_vendors,
        )


def _find_header(head: Sequence[str], name: str) -> tuple[int, str, list[str]]:
    """The lines up to and with the header, the delimiter, and the titles."""
    for number, line in enumerate(head, 1):
        for delimiter in ",;\t|":
            try:
                titles = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            except csv.Error:
                continue
            keys = {squashed(tidy(title)) for title in titles}
            if keys & set(_COLUMNS["op"]) and keys & set(_COLUMNS["inputs"]):
                return number, delimiter, titles
    raise InputError(
        f"{name} is neither JSON nor a table of cases: none of its first {len(head)} lines is a "
        "header with the columns op and shapes"
    )


def _places(keys: Sequence[str], name: str) -> dict[str, int]:
    places: dict[str, int] = {}
    for column, titles in _COLUMNS.items():
        present = [title for title in titles if title in keys]
        for title in present:
            if keys.count(title) > 1:
                raise InputError(f"{name} has the column {title} twice")
            if keys.index(title) not in places.values():
                places.setdefault(column, keys.index(title))
    return places
