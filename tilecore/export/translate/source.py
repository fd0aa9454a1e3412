"""A Python function as its author wrote it: its tree, its comments and its names."""

import ast
import builtins
import inspect
import io
import linecache
import re
import tokenize
import typing
from functools import cached_property
from types import FunctionType
from typing import Any

from tilecore.export import cpp
from tilecore.export.translate.flow import names_in
from tilecore.export.translate.types import Unsupported
from tilecore.values.errors import PluginError


class OutsideSubset(PluginError):
    """A function that cannot become C++. The message has the file and the line."""


class Source:
    def __init__(self, function: Any) -> None:
        if not isinstance(function, FunctionType) or function.__name__ == "<lambda>":
            name = getattr(function, "__name__", type(function).__name__)
            raise Unsupported(f"{name} is not a function that was written with `def`")
        try:
            self._lines, self._first = inspect.getsourcelines(function)
        except OSError as error:
            raise Unsupported(f"the source of {function.__name__} cannot be read") from error
        self.function = function
        text = "".join(self._lines)
        # A method is indented, and its docstring need not be.
        nested = text[0].isspace()
        tree: Any = ast.parse("if True:\n" * nested + text).body[0]
        self.tree: ast.FunctionDef = ast.increment_lineno(tree.body[0], -1) if nested else tree
        self._comments = {
            token.start[0]: token.string[1:].strip()
            for token in tokenize.generate_tokens(io.StringIO(text).readline)
            if token.type == tokenize.COMMENT and not re.match(r"# (type:|noqa)", token.string)
        }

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
        return name not in named or name in names_in(*self.body)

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
        text = "".join(linecache.getlines(self.function.__code__.co_filename))
        found = re.search(rf"^{re.escape(name)}\b[^#\n]*=[^#\n]*# (.*)$", text, re.MULTILINE)
        return cpp.remark(found[1]) if found else ""

    def refusal(self, node: ast.AST, reason: object) -> OutsideSubset:
        line = getattr(node, "lineno", 1)
        place = f"{self.function.__code__.co_filename}:{self._first + line - 1}"
        return OutsideSubset(f"{place}: {reason}\n    {self._lines[line - 1].strip()}")
