"""Finding the header and the rows of a CSV table, however it was saved."""

import csv
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice

from tilecore.cases.entries import Entry, Unreadable
from tilecore.cases.literals import tidy
from tilecore.cases.rows import Kind, Row
from tilecore.cases.times import decimal_mark
from tilecore.values.alias import squashed
from tilecore.values.errors import InputError

_TITLE_LINES = 100
# A profile's start times end in a tab, so a spreadsheet keeps them as text, with their point.
_TIME = re.compile(r"(?!.*start).*(time|duration)us")
_END = "\uffff"  # read after the file: if it turns up inside a cell, a quote was left open
# What each column may be called, the first that is present winning.
_COLUMNS = {
    "op": ("optype", "op", "operator", "opname", "operatorname", "apiname", "type"),
    "input_shapes": (
        *("inputshapes", "inputshape", "shapes", "shape", "inputs"),
        *("stcinputs", "tensorviewshapes"),
    ),
    "input_dtypes": (
        *("inputdtypes", "inputdatatypes", "inputdtype", "dtype", "dtypes", "datatype"),
        *("stcinputdtypes", "tensordtypes"),
    ),
    "input_formats": ("inputformats", "stcinputformats", "tensorformats"),
    "strides": ("tensorviewstrides",),
    "attrs": ("attrs", "attributes", "otherruntimeparams"),
    "compile_attrs": ("othercompilationparams",),
    "output_shapes": ("outputshapes", "stcoutputs"),
    "output_dtypes": ("outputdtypes", "outputdatatypes"),
    "output_formats": ("outputformats",),
    "output_indexes": ("outputtensorindexes",),
    "in_place_indexes": ("outputinplaceindexes",),
    "enabled": ("isenabled", "enabled"),
    "hw": ("hw", "chip"),
    "strategy": ("strategy",),
    "config": ("config", "settings"),
    "time_us": ("timeus", "taskdurationus", "durationus"),
    "in_model": ("inmodel",),
    "id": ("id", "testcasename", "caseid", "opname", "name"),
    "note": ("note", "notes", "remark", "comment"),
}


def read_rows(lines: Iterable[str], name: str) -> Iterator[Entry]:
    """One entry for each row below the header, but for empty ones."""
    source = iter(lines)
    head = list(islice(source, _TITLE_LINES))
    skipped, delimiter, header = _find_header(head, name)
    keys = [squashed(tidy(title)) for title in header]
    places = _places(keys, name)
    kind = _kind(set(keys))
    # The other columns of a vendor's table are its tool's own.
    is_vendors = kind != "own" or "valuerange" in keys
    mark = _decimal_mark(head[skipped:], delimiter, keys)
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
            kind,
            records_attrs="attrs" in places or kind == "api" or not is_vendors,
            decimal_mark=mark,
            is_profile=_is_profile(set(keys)),
        )


def _kind(keys: set[str]) -> Kind:
    if "tensorviewshapes" in keys:
        return "api"
    return "kernel" if _is_profile(keys) or keys & {"testcasename", "stcinputs"} else "own"


def _is_profile(keys: set[str]) -> bool:
    return "optype" in keys or {"type", "inputdatatypes"} <= keys


def _decimal_mark(lines: Sequence[str], delimiter: str, keys: Sequence[str]) -> str | None:
    """As the columns of microseconds show it in the first rows."""
    times: list[str] = []
    with suppress(csv.Error):  # the row that has it reports it
        for cells in csv.reader(lines, delimiter=delimiter, skipinitialspace=True):
            times += [cell for key, cell in zip(keys, cells) if _TIME.fullmatch(key)]
    return decimal_mark(times)


def _find_header(head: Sequence[str], name: str) -> tuple[int, str, list[str]]:
    """The lines up to and with the header, the delimiter, and the titles."""
    for number, line in enumerate(head, 1):
        for delimiter in ",;\t|":
            try:
                titles = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            except csv.Error:
                continue
            keys = {squashed(tidy(title)) for title in titles}
            if keys & set(_COLUMNS["op"]) and keys & set(_COLUMNS["input_shapes"]):
                return number, delimiter, titles
            if keys & {"type", "optype"} and keys & {"durationus", "taskdurationus"}:
                raise InputError(
                    f"{name} is a profile without the column Input Shapes: record it again "
                    "with profiler_level=Level1, or with msprof --task-time=l1"
                )
    raise InputError(
        f"{name} is neither JSON nor a table of cases: none of its first {len(head)} lines is a "
        "header with the columns op and shapes"
    )


def _places(keys: Sequence[str], name: str) -> dict[str, int]:
    places: dict[str, int] = {}
    for column, titles in _COLUMNS.items():
        free = [each for each in titles if each in keys and keys.index(each) not in places.values()]
        if free and keys.count(free[0]) > 1:
            raise InputError(f"{name} has the column {free[0]} twice")
        if free:
            places[column] = keys.index(free[0])
    return places
