"""Printing a list of things, for a program or for a person."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tilecore.report.text import table


def print_list(
    items: Iterable[Mapping[str, Any]],
    as_json: bool,
    header: Sequence[str],
    row: Callable[[Mapping[str, Any]], Sequence[Any]],
) -> None:
    if as_json:
        for item in items:
            print(json.dumps(item, default=str))
    else:
        print(table([header, *map(row, items)]))
