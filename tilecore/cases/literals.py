"""Values as people type them, on a command line or in a cell. Nothing is evaluated as code."""

import ast
import re
import unicodedata
import warnings
from collections.abc import Iterable
from typing import Any

from tilecore.values.errors import InputError, brief

_LONGEST = 20_000
_WORDS = {"true": True, "false": False, "null": None, "inf": float("inf"), "nan": float("nan")}
_SIZES = re.compile(r"-?\d+(\s*[,x*\u00d7\s]\s*-?\d+)*,?", re.IGNORECASE)
_STRAIGHT = str.maketrans("\u201c\u201d\u2018\u2019\u2212", "\"\"''-")


def tidy(text: str) -> str:
    """Without what input methods and word processors put in: wide commas, curly quotes."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_STRAIGHT).replace("\u200b", "")
    return text.strip()


def literal(text: str) -> Any:
    """A JSON or Python literal, with lists for tuples. A bare word is text."""
    if len(text) > _LONGEST:
        raise InputError(f"a value has {len(text)} characters; the limit is {_LONGEST}")
    try:
        with warnings.catch_warnings(action="ignore"):
            return _value(ast.parse(tidy(text), mode="eval").body)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError) as error:
        raise InputError(f"{brief(text)} is not a plain value") from error


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value=str() | int() | float() | None):
            return node.value
        case ast.Name(id=word):
            return None if word == "None" else _WORDS.get(word.lower(), word)
        case ast.UnaryOp(op=ast.USub() | ast.UAdd()):
            number = +_value(node.operand)
            return -number if isinstance(node.op, ast.USub) else number
        case ast.Tuple() | ast.List():
            return [_value(item) for item in node.elts]
        case ast.Dict():
            return {_value(key): _value(item) for key, item in zip(node.keys, node.values)}
    raise ValueError(node)


def shape_from(text: str) -> list[int] | None:
    """A shape such as `8,1024`, `8x1024`, `[8, 1024]` or `scalar`; `none` is an absent input."""
    bare = tidy(text).lower()
    if bare in ("none", "null"):
        return None
    if bare[:1] + bare[-1:] in ("[]", "()"):
        bare = bare[1:-1].strip() or "scalar"
    if bare == "scalar":
        return []
    # A leading zero betrays a thousands separator, as in 1,024.
    if len(bare) > 1000 or not _SIZES.fullmatch(bare) or re.search(r"(?<!\d)0\d", bare):
        raise InputError(f"{brief(text)} is not a shape; write 8,1024 or 8x1024 or scalar")
    return [int(size) for size in re.findall(r"-?\d+", bare)]


def assignments(items: Iterable[str], what: str) -> dict[str, Any]:
    """A table from `key=value` items. `what` names them in errors."""
    table: dict[str, Any] = {}
    for item in items:
        key, equals, text = (part.strip() for part in tidy(item).partition("="))
        if not key or not equals:
            raise InputError(f"{what} takes key=value, not {brief(item)}")
        value = _loose(text)
        if table.setdefault(key, value) is not value and table[key] != value:
            raise InputError(f"{what} gives {key} twice: {brief(table[key])} and {brief(value)}")
    return table


def _loose(text: str) -> Any:
    if not text:
        return []
    if re.fullmatch(r"\d+(x\d+)+", text):
        return shape_from(text)
    try:
        return literal(text)
    except InputError:
        return text
