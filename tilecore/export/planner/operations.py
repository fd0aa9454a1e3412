"""Python's operators, on operands that are already translated."""

import ast
import operator
from collections.abc import Callable, Sequence
from typing import Any

from tilecore.export.planner.types import (
    AND,
    ATOM,
    BITS,
    BOOL,
    COMPARE,
    FLOAT,
    INT,
    NONE,
    OR,
    PRODUCT,
    SUM,
    TERNARY,
    TEXT,
    UNARY,
    Code,
    ListOf,
    Maybe,
    Struct,
    TupleOf,
    Type,
    Unsupported,
    called,
    common,
    converted,
    listed,
    present,
    scalar,
    truth,
)

_ARITHMETIC: dict[type[ast.operator], tuple[str, int, Callable[[Any, Any], Any]]] = {
    ast.Add: ("+", SUM, operator.add),
    ast.Sub: ("-", SUM, operator.sub),
    ast.Mult: ("*", PRODUCT, operator.mul),
    ast.FloorDiv: ("/", PRODUCT, operator.floordiv),
    ast.Mod: ("%", PRODUCT, operator.mod),
    ast.LShift: ("<<", BITS, operator.lshift),
    ast.RShift: (">>", BITS, operator.rshift),
    ast.BitAnd: ("&", BITS, operator.and_),
    ast.BitOr: ("|", BITS, operator.or_),
    ast.BitXor: ("^", BITS, operator.xor),
    ast.Pow: ("**", ATOM, operator.pow),
    ast.Div: ("true division", ATOM, operator.truediv),
}
_COMPARISONS: dict[type[ast.cmpop], str] = {
    **{ast.Eq: "==", ast.NotEq: "!=", ast.Is: "==", ast.IsNot: "!="},
    **{ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
}


def binary(op: ast.operator, left: Code, right: Code) -> Code:
    if type(op) not in _ARITHMETIC:
        raise Unsupported("this operator has no translation")
    symbol, binding, function = _ARITHMETIC[type(op)]
    left, right = present(left), present(right)
    if any(isinstance(each.type, ListOf | TupleOf) for each in (left, right)):
        return _of_lists(symbol, left, right)
    if left.constant is not None and right.constant is not None and 0 < right.constant < 64:
        return scalar(function(left.constant, right.constant))
    kind = common(left.type, right.type, INT)
    left, right = converted(left, kind), converted(right, kind)
    if isinstance(op, ast.Div):
        return called("Ratio" if kind == INT else "Divide", FLOAT, left, right)
    if isinstance(op, ast.Pow):
        return called("Power" if kind == INT else "std::pow", kind, left, right)
    if kind == FLOAT and symbol not in ("+", "-", "*"):
        raise Unsupported("floats take + - * / and **; make an int of this one first")
    left = left.exact if right.loose else left
    least = UNARY if binding == BITS else binding
    return Code(
        f"{left.within(least)} {symbol} {right.within(least + (least < UNARY))}", kind, binding
    )


def _of_lists(symbol: str, left: Code, right: Code) -> Code:
    if symbol == "+":
        kind = common(listed(left).type, listed(right).type)
        first, second = converted(left, kind), converted(right, kind)
        return Code(f"{first.within(SUM)} + {second.within(PRODUCT)}", kind, SUM)
    if symbol != "*":
        raise Unsupported("lists take + and * alone")
    items, times = (left, right) if isinstance(left.type, ListOf | TupleOf) else (right, left)
    items, times = listed(items), converted(times, INT)
    if items.items is not None and len(items.items) == 1:
        return called(f"Filled<{items.items[0].type.cpp}>", items.type, times, items.items[0])
    return called("Repeated", items.type, items, times)


def unary(op: ast.unaryop, operand: Code) -> Code:
    if isinstance(op, ast.Not):
        return negated(operand)
    operand = converted(
        operand, INT if isinstance(op, ast.Invert) else common(present(operand).type, INT)
    )
    if isinstance(op, ast.UAdd):
        return operand
    if isinstance(op, ast.USub) and operand.constant is not None:
        return scalar(-operand.constant)
    symbol = "-" if isinstance(op, ast.USub) else "~"
    return Code(symbol + operand.exact.within(ATOM), operand.type, UNARY)


def negated(code: Code) -> Code:
    if code.type in (INT, FLOAT):
        return Code(f"{code.within(SUM)} == 0", BOOL, COMPARE)
    test = truth(code)
    if test.binding == UNARY:
        return Code(test.text.removeprefix("!"), BOOL)
    return Code(f"!{test.within(ATOM)}", BOOL, UNARY)


def compared(op: ast.cmpop, left: Code, right: Code) -> Code:
    if isinstance(op, ast.In | ast.NotIn):
        items = listed(right)
        assert isinstance(items.type, ListOf)
        kind = comparable(common(items.type.item, left.type))
        found = called("Contains", BOOL, converted(items, ListOf(kind)), converted(left, kind))
        return found if isinstance(op, ast.In) else negated(found)
    symbol = _COMPARISONS[type(op)]
    if right.type == NONE and symbol in ("==", "!="):
        some = scalar(left.type != NONE)
        if isinstance(left.type, Maybe):
            some = Code(f"{left.exact.within(ATOM)}.has_value()", BOOL)
        return negated(some) if symbol == "==" else some
    if isinstance(op, ast.Is | ast.IsNot) and not present(left).type == right.type == BOOL:
        raise Unsupported("`is` compares with None, True or False; use == for the rest")
    if symbol in ("==", "!="):
        kind = comparable(common(left.type, right.type))
    else:
        kind = ordered(common(present(left).type, present(right).type))
    left, right = converted(left, kind), converted(right, kind)
    left = left.exact if right.loose and kind == TEXT else left
    if isinstance(kind, Maybe):
        left, right = left.exact, right.exact
    return Code(f"{left.within(SUM)} {symbol} {right.within(SUM)}", BOOL, COMPARE)


def comparable(kind: Type) -> Type:
    if isinstance(kind, Struct):
        raise Unsupported(f"compare the fields of a {kind.cls.__name__}, not the whole")
    for part in (
        kind.items if isinstance(kind, TupleOf) else filter(None, [getattr(kind, "item", None)])
    ):
        comparable(part)
    return kind


def ordered(kind: Type) -> Type:
    if isinstance(kind, TupleOf):
        return TupleOf(tuple(map(ordered, kind.items)))
    if kind not in (BOOL, INT, FLOAT):
        raise Unsupported(f"only numbers and tuples of them have an order, not {kind.cpp}")
    return kind


def joined(tests: Sequence[Code], every: bool) -> Code:
    """`and` or `or`, as a condition."""
    if len(tests) == 1:
        return tests[0]
    own = AND if every else OR
    parts = (each.text if each.binding == own else each.within(BITS) for each in tests)
    return Code((" && " if every else " || ").join(parts), BOOL, own)


def chosen(test: Code, first: Code, second: Code) -> Code:
    kind = common(first.type, second.type)
    first, second = converted(first, kind), converted(second, kind)
    if kind != INT:
        first, second = first.exact, second.exact
    text = f"{test.within(OR)} ? {first.within(OR)} : {second.text}"
    return Code(text, kind, TERNARY, loose=first.loose and second.loose)
