"""The functions that are staged: their text, their variables and their closures."""

import ast
import inspect
import sys
from collections.abc import Callable, Iterator
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

import attrs

from tilecore.export.kernel.staging.journal import Scope
from tilecore.export.kernel.staging.values import Stopped, Unstageable, Visit
from tilecore.export.python_source import Definition, defines, outer_value, parsed

# A frame keeps its jumps among its variables, so that branches and loops join them too.
RETURNED, RESULT, BROKE, SKIPS = "<returned>", "<result>", "<done>", "<skips>"
_LIBRARIES = {*sys.stdlib_module_names, "numpy", "attr", "attrs"}
_STAGER = __name__.rpartition(".")[0]


@attrs.frozen(eq=False)
class File:
    name: str
    lines: list[str]
    definitions: list[Definition]  # the outer ones first
    comments: dict[int, str]  # by line

    def remarks(self, node: ast.stmt) -> tuple[str, ...]:
        """The comments above a statement, and beside it."""
        first = node.lineno
        while self.lines[first - 2].lstrip().startswith("#") and first > 1:
            first -= 1
        last = node.lineno if hasattr(node, "body") else node.end_lineno or node.lineno
        return tuple(self.comments[n] for n in range(first, last + 1) if n in self.comments)


@attrs.define(eq=False)
class Frame:
    names: Scope
    outer: Any  # a frame, or the function whose globals it sees
    file: File
    depth: int  # calls between the kernel and this one
    on_yield: Visit | None = None
    abandoned: Stopped = bool
    nonlocals: set[str] = attrs.Factory(set)

    def owner(self, name: str) -> "Frame":
        """The frame whose variable an assignment sets."""
        found = self
        while name in self.nonlocals and (found is self or name not in found.names):
            if not isinstance(found.outer, Frame):
                raise Unstageable(f"`{name}` belongs to a function outside the kernel")
            found = found.outer
        return found

    def get(self, name: str) -> Any:
        if name in self.names:
            return self.names[name]
        if isinstance(self.outer, Frame):
            return self.outer.get(name)
        return outer_value(self.outer, name)


@attrs.frozen(eq=False)
class Closure:
    """A function that is ready to be staged. A library may call it too, as `sorted` does."""

    node: Definition
    outer: Any
    file: File
    defaults: dict[str, Any]
    enter: Callable[["Closure", list[Any], dict[str, Any]], Any]

    def __call__(self, *args: Any, **named: Any) -> Any:
        return self.enter(self, list(args), named)

    def bound(self, args: list[Any], named: dict[str, Any]) -> dict[str, Any]:
        """The value of each parameter."""
        spec = self.node.args
        ordered = [each.arg for each in (*spec.posonlyargs, *spec.args)]
        wanted = [*ordered, *(each.arg for each in spec.kwonlyargs)]
        extra = {name: value for name, value in named.items() if name not in wanted}
        given = self.defaults | dict(zip(ordered, args)) | named
        is_over = (len(args) > len(ordered) and not spec.vararg) or (extra and not spec.kwarg)
        if is_over or any(name not in given for name in wanted):
            raise TypeError(f"the arguments do not fit the parameters ({ast.unparse(spec)})")
        found = {name: given[name] for name in wanted}
        if spec.vararg:
            found[spec.vararg.arg] = tuple(args[len(ordered) :])
        if spec.kwarg:
            found[spec.kwarg.arg] = extra
        return found


def is_staged(function: Any) -> bool:
    """Whether it is Python that somebody wrote for kernels, and not a library's."""
    if not isinstance(function, FunctionType) or function.__code__.co_filename.startswith("<attrs"):
        return False
    module = function.__globals__.get("__name__") or ""
    is_generated = function.__code__.co_filename == "<string>"
    return not (is_generated or module.startswith(_STAGER) or module.split(".")[0] in _LIBRARIES)


@lru_cache(maxsize=1024)
def definition_of(code: CodeType) -> tuple[Definition, File]:
    try:
        lines, _ = inspect.findsource(code)
    except OSError:
        raise Unstageable(f"the source of {code.co_name} cannot be read") from None
    file = _file(code.co_filename, "".join(lines))
    places = {(line, column) for line, _, column, _ in code.co_positions()}
    for node in file.definitions:
        if isinstance(node, ast.FunctionDef):
            if defines(node, code):
                return node, file
        elif (code.co_name, code.co_firstlineno) == ("<lambda>", node.lineno):
            own = (x for x in own_nodes(node) if isinstance(x, ast.Name | ast.Constant))
            if any((each.lineno, each.col_offset) in places for each in own):
                return node, file
    raise Unstageable(f"the source of {code.co_name} cannot be found")


@lru_cache(maxsize=64)
def _file(name: str, text: str) -> File:
    return File(name, text.split("\n"), *parsed(text))


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """All that is in it, but for the inside of other functions."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, Definition):
            yield from own_nodes(child)


@lru_cache(maxsize=1024)
def is_generator(node: Definition) -> bool:
    return any(isinstance(each, ast.Yield | ast.YieldFrom) for each in own_nodes(node))


@lru_cache(maxsize=1024)
def names_read(node: Definition) -> tuple[str, ...]:
    return tuple({each.id: None for each in ast.walk(node) if isinstance(each, ast.Name)})
