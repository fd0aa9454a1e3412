"""The little of C++ text that is read without the compiler: lists, bodies and whole constants."""

import ast
import operator
import re
from collections.abc import Callable, Iterator
from typing import Any

_COMMENT = re.compile(r"""("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])')|//[^\n]*|/\*.*?\*/""", re.S)
_CLOSING = {"(": ")", "{": "}", "<": ">"}
_OPERATORS: dict[type[ast.AST], Callable[..., int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.BitOr: operator.or_,
    ast.LShift: lambda number, bits: number << min(bits, 64),
}


def without_comments(text: str) -> str:
    """Every line keeps its number."""
    return _COMMENT.sub(lambda found: found[1] or " " + "\n" * found[0].count("\n"), text)


def enclosed(text: str, start: int) -> str:
    """What stands between the bracket at `start` and its partner."""
    opening, depth = text[start], 0
    for found in re.compile(f"[{opening}{_CLOSING[opening]}]").finditer(text, start):
        depth += 1 if found[0] == opening else -1
        if not depth:
            return text[start + 1 : found.start()]
    return text[start + 1 :]


def items(text: str) -> list[str]:
    """A list, split at the commas that are in no bracket."""
    found, depth, start = [], 0, 0
    for mark in re.finditer(r'"[^"]*"|<<|->|[(){}<>,]', text):
        depth += (mark[0] in ("(", "{", "<")) - (mark[0] in (")", "}", ">"))
        if mark[0] == "," and not depth:
            found.append(text[start : mark.start()])
            start = mark.end()
    return [each.strip() for each in (*found, text[start:]) if each.strip()]


def calls(pattern: str, text: str) -> Iterator[tuple[str, list[str]]]:
    """The name and arguments of each call of a macro whose name fits."""
    for found in re.finditer(rf"\b({pattern})\s*\(", text):
        yield found[1], items(enclosed(text, found.end() - 1))


def constant(expression: str, text: str, depth: int = 8) -> int | None:
    """The value of plain arithmetic on integers, and on the constants that `text` declares."""

    def value(node: Any) -> int:
        match node:
            case ast.Constant(int(number)):
                return number
            case ast.BinOp(left, how, right):
                return _OPERATORS[type(how)](value(left), value(right))
            case ast.Name("true" | "false" as name):
                return int(name == "true")
            case ast.Name(name) if depth:
                pattern = rf"\b{name}\s*=([^=;,}}]+)|#\s*define\s+{name}\b(.+)"
                texts = ["".join(each) for each in re.findall(pattern, text)]
                (only,) = {constant(each, text, depth - 1) for each in texts}
                if only is not None:
                    return only
        raise ValueError(expression)

    plain = re.sub(r"\b(\d\w*?)[uUlL]+\b", r"\1", " ".join(expression.split()))
    plain = re.sub(r"static_cast\s*<[^>]*>|\w*::|\(\s*u?int\d*(_t)?\s*\)", "", plain)
    try:
        return value(ast.parse(plain.strip(), mode="eval").body)
    except (SyntaxError, ValueError, KeyError, ZeroDivisionError):
        return None
