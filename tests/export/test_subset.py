"""Python that would mean something else in C++ is refused, with its line."""

import inspect

import pytest

from tilecore.export import cpp
from tilecore.export.planner.calls import call
from tilecore.export.planner.source import OutsideSubset
from tilecore.export.planner.types import INTS, Code
from tilecore.export.planner.unit import Unit


def uses_a_dict(sizes):
    table = {1: 2}  # refused
    return table[sizes[0]]


def sorts(sizes):
    return sorted(sizes)  # refused


def recurses(sizes):
    return recurses(sizes[1:]) if sizes else 0  # refused


def catches(sizes):
    try:  # refused
        return sizes[0]
    except IndexError:
        return 0


def exceeds_int64(sizes):
    return sizes[0] + 99999999999999999999  # refused


def changes_its_argument(sizes):
    sizes.append(1)  # refused


def changes_an_alias(sizes):
    first = list(sizes)
    second = first
    first[0] = 1  # refused
    return second


def changes_what_it_stored(sizes):
    rows, row = [[0]], [0]
    for size in sizes:
        row[0] = size  # refused
        rows.append(row)
    return rows


def changes_repeated_rows(sizes):
    rows = [[0, 0]] * 2
    rows[0][0] = sizes[0]  # refused
    return rows


def changes_a_row_that_it_named(sizes):
    rows = [[size] for size in sizes]
    row = rows[0]
    rows[0][0] = 5  # refused
    return row


def changes_what_it_walks(sizes):
    own = list(sizes)
    for size in own:
        own.append(size)  # refused


def same(sizes):
    return sizes


def changes_what_a_helper_kept(sizes):
    own = same(sizes)
    own += [1]  # refused
    return sizes


def floors_a_float(sizes):
    return sizes[0] * 0.5 // 2  # refused


REFUSED = [x for x in list(vars().values()) if inspect.isfunction(x) and x.__module__ == __name__]
REFUSED.remove(same)


@pytest.mark.parametrize("function", REFUSED)
def test_the_error_has_the_file_and_the_line(function):
    lines, first = inspect.getsourcelines(function)
    line = first + next(at for at, text in enumerate(lines) if "# refused" in text)
    with pytest.raises(OutsideSubset, match=f"test_subset.py:{line}: "):
        call(Unit(), function, Code("sizes", INTS))


LIMIT = 8  # what the record holds


def clipped_total(sizes: list[int]) -> int:
    """The sum, within the limit."""
    total = 0

    # Ones cost nothing.
    for size in sizes:
        total += size // 2  # in pairs
    return min(total, LIMIT)


def test_names_comments_and_structure_carry_over():
    unit = Unit()
    code = call(unit, clipped_total, Code("sizes", INTS))
    assert cpp.text_of(*unit.definitions([code.text])).split("\n") == [
        "constexpr int64_t kLimit = 8;  // what the record holds",
        "",
        "// The sum, within the limit.",
        "inline Int ClippedTotal(const Ints& sizes) {",
        "  Int total = 0;",
        "",
        "  // Ones cost nothing.",
        "  for (Int size : sizes) {",
        "    total += size / 2;  // in pairs",
        "  }",
        "  return Min(total, kLimit);",
        "}",
        "",
    ]
