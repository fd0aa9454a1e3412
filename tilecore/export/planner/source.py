"""A Python function as its author wrote it: its tree, its comments and its names."""

import ast
import inspect
import re
import typing
from functools import cached_property, lru_cache
from types import CodeType, FunctionType
from typing import Any

from tilecore.export import cpp
from tilecore.export.planner.flow import names_in
from tilecore.export.planner.types import Unsupported
from tilecore.export.python_source import Definition, defines, outer_value, parsed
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
        functions, self._comments = parsed("".join(self._lines))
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
        try:
            return outer_value(self.function, name)
        except NameError:
            raise Unsupported(f"{name} is not defined") from None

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


def _definition(functions: list[Definition], code: CodeType) -> ast.FunctionDef:
    """The tree that `code` was compiled from. A lambda becomes a function that returns."""
    starts = {(line, column) for line, _, column, _ in code.co_positions()}
    for node in functions:
        if isinstance(node, ast.FunctionDef):
            if defines(node, code):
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
