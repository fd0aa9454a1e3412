"""The types of the planner subset, and typed pieces of C++."""

from collections.abc import Iterable
from typing import Any

import attrs

from tilecore.export import cpp


class Unsupported(Exception):
    """Python that has no translation. The function that it is in adds the line."""


@attrs.frozen
class Scalar:
    cpp: str


INT, BOOL, FLOAT = Scalar("Int"), Scalar("bool"), Scalar("double")
TEXT, NONE = Scalar("std::string_view"), Scalar("void")
UNKNOWN = Scalar("Int ")  # the items of an empty list
_NUMBERS = (BOOL, INT, FLOAT)


@attrs.frozen
class ListOf:
    item: "Type"

    @property
    def cpp(self) -> str:
        return "Ints" if self.item in (INT, UNKNOWN) else f"List<{self.item.cpp}>"


@attrs.frozen
class RangeOf:
    """A `range`, which a loop can walk however long it is."""

    item: "Type" = INT
    cpp: str = "Range"


@attrs.frozen
class TupleOf:
    items: tuple["Type", ...]

    @property
    def cpp(self) -> str:
        return f"std::tuple<{', '.join(item.cpp for item in self.items)}>"


@attrs.frozen
class Maybe:
    item: "Type"

    @property
    def cpp(self) -> str:
        return f"std::optional<{self.item.cpp}>"


@attrs.define(eq=False)
class Struct:
    """A class. In C++ it has only the fields that translated code uses."""

    cls: type[Any]
    cpp: str
    declared: dict[str, Any]  # each field's annotation, in order
    used: dict[str, "Type"] = attrs.Factory(dict)

    @property
    def fields(self) -> dict[str, "Type"]:
        return {name: self.used[name] for name in self.declared if name in self.used}


Type = Scalar | ListOf | RangeOf | TupleOf | Maybe | Struct
INTS = ListOf(INT)

# How tightly an expression binds in C++.
TERNARY, OR, AND, BITS, COMPARE, SUM, PRODUCT, UNARY, ATOM = range(9)


@attrs.frozen
class Code:
    """An expression. It is `loose` if C++ gives it `type` only by an implicit conversion."""

    text: str
    type: Type
    binding: int = ATOM
    loose: bool = False
    items: tuple["Code", ...] | None = None  # of a list or tuple that is written out
    constant: Any = None  # of a number that is written out

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"

    @property
    def exact(self) -> "Code":
        return Code(f"{self.type.cpp}({self.text})", self.type) if self.loose else self

    @property
    def braced(self) -> str:
        """The text for a place that already names the type."""
        if self.items is None and not isinstance(self.type, Struct):
            return self.text
        return self.text.removeprefix(self.type.cpp) if self.text.endswith("}") else self.text


def called(function: str, result: Type, *arguments: Code) -> Code:
    return Code(f"{function}({', '.join(each.text for each in arguments)})", result)


def written(kind: ListOf | TupleOf, items: Iterable[Code]) -> Code:
    listed = tuple(items)
    return Code(f"{kind.cpp}{{{', '.join(each.text for each in listed)}}}", kind, items=listed)


def scalar(value: Any) -> Code:
    if value is None:
        return Code("std::nullopt", NONE)
    if isinstance(value, str):
        return Code(cpp.string(value), TEXT, loose=True)
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise Unsupported(f"{value} does not fit int64")
    kind = BOOL if isinstance(value, bool) else INT if isinstance(value, int) else FLOAT
    binding = UNARY if value < 0 else ATOM
    return Code(cpp.number(value), kind, binding, loose=kind is INT, constant=value)


def is_small(kind: Type) -> bool:
    """Whether it is passed by value."""
    return isinstance(kind, Scalar) or (isinstance(kind, Maybe) and is_small(kind.item))


def parameter(kind: Type, name: str) -> str:
    return f"{kind.cpp} {name}" if is_small(kind) else f"const {kind.cpp}& {name}"


def common(*kinds: Type) -> Type:
    """The type that holds values of all of these."""
    found: Type = UNKNOWN
    for kind in kinds:
        found = _either(found, kind)
    return found


def _either(a: Type, b: Type) -> Type:
    if a == b or UNKNOWN in (a, b):
        return b if a == UNKNOWN else a
    if a in _NUMBERS and b in _NUMBERS:
        return FLOAT if FLOAT in (a, b) else INT
    if any(each == NONE or isinstance(each, Maybe) for each in (a, b)):
        return Maybe(common(*(x.item if isinstance(x, Maybe) else x for x in (a, b) if x != NONE)))
    if isinstance(a, TupleOf) and isinstance(b, TupleOf) and len(a.items) == len(b.items):
        return TupleOf(tuple(map(_either, a.items, b.items)))
    if isinstance(a, ListOf | TupleOf | RangeOf) and isinstance(b, ListOf | TupleOf | RangeOf):
        return ListOf(_either(item_type(a), item_type(b)))
    raise Unsupported(f"one value cannot be both {a.cpp} and {b.cpp}")


def item_type(kind: Type) -> Type:
    if isinstance(kind, TupleOf):
        return common(*kind.items)
    if isinstance(kind, ListOf | RangeOf):
        return kind.item
    raise Unsupported(f"a list is needed here, not {kind.cpp}")


def present(code: Code) -> Code:
    """The value of something that might have been None."""
    return called("Value", code.type.item, code.exact) if isinstance(code.type, Maybe) else code


def items_of(code: Code) -> tuple[Code, ...]:
    """The parts of a tuple."""
    assert isinstance(code.type, TupleOf)
    parts = (called(f"std::get<{at}>", kind, code) for at, kind in enumerate(code.type.items))
    return tuple(parts) if code.items is None else code.items


def listed(code: Code) -> Code:
    code = present(code)
    return converted(code, ListOf(item_type(code.type)))


def converted(code: Code, to: Type) -> Code:
    """`code` as a value of another type, where Python would take the one for the other."""
    kind = code.type
    if kind == to or to == UNKNOWN:
        return code
    if isinstance(to, Maybe):
        inner = code if kind == NONE or isinstance(kind, Maybe) else converted(code, to.item)
        if isinstance(kind, Maybe):
            some = converted(converted(present(code), to.item), to).exact
            return Code(f"{code.within(OR)} ? {some.text} : std::nullopt", to, TERNARY)
        return Code(inner.text, to, inner.binding, loose=True)
    if isinstance(kind, Maybe):
        return converted(present(code), to)
    if kind == BOOL and to == INT:
        return called("Int", INT, code)
    if kind in (BOOL, INT) and to == FLOAT:
        return called("Real", FLOAT, code) if code.constant is None else scalar(1.0 * code.constant)
    if isinstance(kind, TupleOf) and isinstance(to, TupleOf) and len(kind.items) == len(to.items):
        return written(to, map(converted, items_of(code), to.items))
    if isinstance(kind, ListOf | TupleOf | RangeOf) and isinstance(to, ListOf):
        return _as_list(code, to)
    raise Unsupported(f"{to.cpp} is needed here, not {kind.cpp}")


def _as_list(code: Code, to: ListOf) -> Code:
    items = items_of(code) if isinstance(code.type, TupleOf) else code.items
    if items is not None:
        return written(to, [converted(item, to.item) for item in items])
    if code.type.cpp == to.cpp:
        return attrs.evolve(code, type=to)
    each = Code("each", item_type(code.type))
    if each.type == to.item:
        return called(f"ListOf<{to.item.cpp}>", to, code)
    change = (
        f"[]({parameter(each.type, 'each')}) {{ return {converted(each, to.item).exact.text}; }}"
    )
    return Code(f"Map({code.text}, {change})", to)


def truth(code: Code) -> Code:
    """What Python's `if` makes of a value."""
    kind = code.type
    if kind == BOOL:
        return code
    if kind in (INT, FLOAT):
        return Code(f"{code.within(SUM)} != 0", BOOL, COMPARE)
    if kind == TEXT or isinstance(kind, ListOf):
        return Code(f"!{code.exact.within(ATOM)}.empty()", BOOL, UNARY)
    if isinstance(kind, Maybe):
        some = Code(f"{code.exact.within(ATOM)}.has_value()", BOOL)
        if isinstance(kind.item, Struct | TupleOf):
            return some
        return Code(f"{some.text} && {truth(present(code)).text}", BOOL, AND)
    raise Unsupported(f"{kind.cpp} cannot be a condition")
