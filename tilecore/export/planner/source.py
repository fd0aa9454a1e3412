"""A Python function as its author wrote it: its tree, its comments and its names."""

import ast
import builtins
import inspect
import io
import re
import tokenize
import typing
from functools import cached_property, lru_cache
from types import CodeType, FunctionType
from typing import Any

from tilecore.export import cpp
from tilecore.export.planner.flow import names_in
from tilecore.export.planner.types import Unsupported
from tilecore.values.errors import PluginError


class OutsideSubset(PluginError):
    """A function that cannot become C++. The message has the file and the line."""


class Source:
    def __init__(self, function: Any) -> None:
        name = getattr(function, "__name__", type(function).__name__)
        if not isinstance(function, FunctionType):
            raise Unsupported(f"{name} is not written in Python")
        try:
            self._lines, _ = inspect.findsource(function.__code__)
        except OSError as error:
            raise Unsupported(f"the source of {name} cannot be read") from error
        self.function = function
        functions, self._comments = _parsed("".join(self._lines))
        self.tree = _definition(functions, function.__code__)
        self._read = names_in(*self.body)

    @property
    def body(self) -> list[ast.stmt]:
        return self.tree.body[ast.get_docstring(self.tree) is not None :]

    @cached_property
    def captured(self) -> frozenset[str]:
        """The names that a lambda may capture in C++."""
        nodes = list(ast.walk(self.tree))
        calls = (x for x in nodes if isinstance(x, ast.Call) and "evolve" in ast.unparse(x.func))
        return names_in(
            *calls, *(x for x in nodes if isinstance(x, ast.ListComp | ast.GeneratorExp))
        )

    def reads(self, name: str) -> bool:
        """Whether it may use the argument of this name."""
        named = {each.arg for each in (*self.tree.args.args, *self.tree.args.kwonlyargs)}
        return (name if name in named else getattr(self.tree.args.kwarg, "arg", "")) in self._read

    def evaluated(self, annotation: ast.expr) -> Any:
        """A local variable's annotation, which Python itself never evaluates."""
        holder = type("local", (), {"__annotations__": {"kind": ast.unparse(annotation)}})
        try:
            return typing.get_type_hints(holder, self.function.__globals__)["kind"]
        except (NameError, TypeError):
            return Any

    def above(self, node: ast.stmt) -> list[str]:
        """The comments and the blank line that come before a statement."""
        found: list[str] = []
        if node.lineno == self.tree.lineno:
            return found
        for line in range(node.lineno - 1, 0, -1):
            text = self._lines[line - 1].strip()
            if text and not text.startswith("#"):
                break
            found.insert(0, cpp.remark(self._comments.get(line, "")) if text else "")
        return found

    def beside(self, node: ast.stmt) -> str:
        """The comments on a statement's own lines."""
        inner = getattr(node, "body", None)
        last = node.lineno if inner else node.end_lineno or node.lineno
        notes = [self._comments[n] for n in range(node.lineno, last + 1) if n in self._comments]
        return cpp.remark("; ".join(notes)) if notes else ""

    def outer(self, name: str) -> Any:
        """What a name means outside the function."""
        function = self.function
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
        if name in cells:
            return cells[name].cell_contents
        for names in (function.__globals__, vars(builtins)):
            if name in names:
                return names[name]
        raise Unsupported(f"{name} is not defined")

    def note_on(self, name: str) -> str:
        """The comment beside a constant of the function's module."""
        text = "".join(self._lines)
        found = re.search(rf"^{re.escape(name)}\b[^#\n]*=[^#\n]*# (.*)$", text, re.MULTILINE)
        return cpp.remark(found[1]) if found else ""

    def refusal(self, node: ast.AST, reason: object) -> OutsideSubset:
        line = getattr(node, "lineno", self.tree.lineno)
        place = f"{self.function.__code__.co_filename}:{line}"
        return OutsideSubset(f"{place}: {reason}\n    {self._lines[line - 1].strip()}")


source_of = lru_cache(maxsize=1024)(Source)


@lru_cache(maxsize=64)
def _parsed(text: str) -> tuple[list[ast.FunctionDef | ast.Lambda], dict[int, str]]:
    """A file's functions, the outer ones first, and its comments by line."""
    functions = [
        x for x in ast.walk(ast.parse(text)) if isinstance(x, ast.FunctionDef | ast.Lambda)
    ]
    return functions, {
        token.start[0]: token.string[1:].strip()
        for token in tokenize.generate_tokens(io.StringIO(text).readline)
        if token.type == tokenize.COMMENT and not re.match(r"# (type:|noqa)", token.string)
    }


def _definition(functions: list[ast.FunctionDef | ast.Lambda], code: CodeType) -> ast.FunctionDef:
    """The tree that `code` was compiled from. A lambda becomes a function that returns."""
    starts = {(line, column) for line, _, column, _ in code.co_positions()}
    for node in functions:
        if isinstance(node, ast.FunctionDef):
            first = min([node.lineno, *(each.lineno for each in node.decorator_list)])
            if (node.name, first) == (code.co_name, code.co_firstlineno):
                return node
        elif code.co_name == "<lambda>" and starts & _starts(node.body):
            tree: Any = ast.parse("def shape_rule(): return").body[0]
            tree.args, tree.body[0].value = node.args, node.body
            ast.copy_location(tree.body[0], node)
            return typing.cast(ast.FunctionDef, ast.copy_location(tree, node))
    raise Unsupported(f"the source of {code.co_name} cannot be found")


def _starts(body: ast.expr) -> set[tuple[int, int]]:
    """Where a lambda's expressions begin. One that holds another lambda has no translation."""
    nodes = [node for node in ast.walk(body) if isinstance(node, ast.expr)]
    is_plain = not any(isinstance(node, ast.Lambda) for node in nodes)
    return {(node.lineno, node.col_offset) for node in nodes if is_plain}
