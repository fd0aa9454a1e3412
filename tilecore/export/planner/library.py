"""The built-in functions and methods that a planner may call."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from tilecore.export.planner.operations import comparable, ordered
from tilecore.export.planner.types import (
    ATOM,
    BOOL,
    FLOAT,
    INT,
    INTS,
    Code,
    ListOf,
    RangeOf,
    TupleOf,
    Type,
    Unsupported,
    called,
    common,
    converted,
    item_type,
    listed,
    parameter,
    present,
    truth,
    written,
)
from tilecore.values.arith import float32


def _plain(name: str, result: Type, *takes: Type) -> Callable[..., Code]:
    def translate(*arguments: Code) -> Code:
        if len(arguments) != len(takes):
            raise Unsupported(f"this function is translated with {len(takes)} arguments")
        return called(name, result, *map(converted, arguments, takes))

    return translate


def _length(items: Code) -> Code:
    return Code(f"{listed(items).within(ATOM)}.size()", INT)


def _range(first: Code, *rest: Code) -> Code:
    return called("Range", RangeOf(), *(converted(each, INT) for each in (first, *rest)))


def _extreme(name: str, first: Code, *rest: Code, default: Code | None = None) -> Code:
    if rest:
        kind = ordered(common(*(present(each).type for each in (first, *rest))))
        title = name if kind == INT else f"{name}<{kind.cpp}>"
        return called(title, kind, *(converted(each, kind) for each in (first, *rest)))
    items = listed(first)
    kind = ordered(common(item_type(items.type), *([default.type] if default else [])))
    fallback = [converted(default, kind)] if default else []
    return called(f"{name}Of", kind, converted(items, ListOf(kind)), *fallback)


def _tests(name: str, items: Code) -> Code:
    items = listed(items)
    each = Code("each", item_type(items.type))
    if each.type != BOOL:
        test = f"[]({parameter(each.type, 'each')}) {{ return {truth(each).text}; }}"
        items = Code(f"Map({items.text}, {test})", ListOf(BOOL))
    return called(name, BOOL, items)


def _whole(rounding: str, number: Code) -> Code:
    if present(number).type != FLOAT:
        return converted(number, INT)
    number = present(number)
    return called("Truncate", INT, called(rounding, FLOAT, number) if rounding else number)


def _absolute(number: Code) -> Code:
    kind = common(present(number).type, INT)
    return called("Abs" if kind == INT else "std::fabs", kind, converted(number, kind))


def _copy(items: Code | None = None) -> Code:
    return listed(items or written(TupleOf(()), []))


def _reversed(items: Code) -> Code:
    return called("Reversed", listed(items).type, listed(items))


def _enumerate(items: Code, start: Code | None = None) -> Code:
    pairs = ListOf(TupleOf((INT, item_type(listed(items).type))))
    return called("Enumerate", pairs, listed(items), *([converted(start, INT)] if start else []))


def _zip(*lists: Code) -> Code:
    columns = [listed(each) for each in lists]
    rows = ListOf(TupleOf(tuple(item_type(each.type) for each in columns)))
    return called("Zip", rows, *columns)


def _search(name: str, items: Code, wanted: Code) -> Code:
    kind = comparable(common(item_type(items.type), wanted.type))
    return called(name, INT, converted(items, ListOf(kind)), converted(wanted, kind))


FUNCTIONS: dict[Any, Callable[..., Code]] = {
    len: _length,
    range: _range,
    min: partial(_extreme, "Min"),
    max: partial(_extreme, "Max"),
    any: partial(_tests, "AnyOf"),
    all: partial(_tests, "AllOf"),
    sum: _plain("SumOf", INT, INTS),
    abs: _absolute,
    divmod: _plain("DivMod", TupleOf((INT, INT)), INT, INT),
    int: partial(_whole, ""),
    round: partial(_whole, "std::nearbyint"),
    bool: truth,
    float: lambda number: converted(number, FLOAT),
    list: _copy,
    tuple: _copy,
    reversed: _reversed,
    enumerate: _enumerate,
    zip: _zip,
    float32: _plain("Float32", FLOAT, FLOAT),
    math.ceil: partial(_whole, "std::ceil"),
    math.floor: partial(_whole, "std::floor"),
    math.sqrt: _plain("std::sqrt", FLOAT, FLOAT),
    math.isqrt: _plain("Isqrt", INT, INT),
    math.gcd: _plain("Gcd", INT, INT, INT),
    math.lcm: _plain("Lcm", INT, INT, INT),
    math.prod: _plain("ProductOf", INT, INTS),
}
METHODS: dict[str, Callable[..., Code]] = {
    "bit_length": _plain("BitLength", INT, INT),
    "count": partial(_search, "CountOf"),
    "index": partial(_search, "IndexOf"),
    "copy": _copy,
}
