"""Reading a Python function, for the translator of planners and the stager of kernels."""

import ast
import builtins
import io
import re
import tokenize
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any, TypeAlias

Definition: TypeAlias = ast.FunctionDef | ast.Lambda


@lru_cache(maxsize=64)
def parsed(text: str) -> tuple[list[Definition], dict[int, str]]:
    """A file's functions, the outer ones first, and its comments by line."""
    definitions = [x for x in ast.walk(ast.parse(text)) if isinstance(x, Definition)]
    return definitions, {
        token.start[0]: token.string[1:].strip()
        for token in tokenize.generate_tokens(io.StringIO(text).readline)
        if token.type == tokenize.COMMENT and not re.match(r"# (type:|noqa)", token.string)
    }


def defines(node: ast.FunctionDef, code: CodeType) -> bool:
    """Whether `code` was compiled from this `def`."""
    first = min([node.lineno, *(each.lineno for each in node.decorator_list)])
    return (node.name, first) == (code.co_name, code.co_firstlineno)


def outer_value(function: FunctionType, name: str) -> Any:
    """What a name means outside the function."""
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
    if name in cells:
        return cells[name].cell_contents
    for names in (function.__globals__, vars(builtins)):
        if name in names:
            return names[name]
    raise NameError(f"name '{name}' is not defined")
