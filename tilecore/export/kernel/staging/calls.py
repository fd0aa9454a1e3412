"""Calls. A kernel's functions are staged; those with nothing to stage, and libraries, just run."""

import ast
import functools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any, cast

from tilecore.export.kernel import ir, terms
from tilecore.export.kernel.staging.arrays import Arrays
from tilecore.export.kernel.staging.frames import (
    BROKE,
    RESULT,
    RETURNED,
    SKIPS,
    Closure,
    Frame,
    definition_of,
    is_generator,
    is_staged,
    names_read,
)
from tilecore.export.kernel.staging.journal import Scope
from tilecore.export.kernel.staging.library import Library
from tilecore.export.kernel.staging.sequences import Sequences
from tilecore.export.kernel.staging.structures import as_maybe, field_names
from tilecore.export.kernel.staging.values import (
    Either,
    Generator,
    Maybe,
    Range,
    Replayed,
    Runtime,
    Stopped,
    Visit,
    is_integer,
    is_number,
    term_of,
)
from tilecore.export.kernel.staging.view import StagedView
from tilecore.kernel.core import Core
from tilecore.values import expr
from tilecore.values.expr import Expr

_STAGED_TYPES = (Runtime, StagedView, Core, Closure, Either, Maybe, Range, Generator, Replayed)
_MUTABLE = (list, dict, set)
_CHANGERS = {
    *("append", "extend", "insert", "pop", "remove", "reverse", "sort", "clear"),
    *("update", "setdefault", "popitem", "add", "discard"),
}
_KEYED = {"get", "pop", "setdefault", "add", "discard", "remove"}
_VIEWS: dict[str, Any] = {"keys": lambda k, v: k, "values": lambda k, v: v, "items": lambda *x: x}
_LEAST_ARRAY = 3  # numbers that are passed as one
_FIELD = 2  # the depth that a field counts as, if its object has a `name`
_PARAMETER, _ITEM = 2, 3  # how much worse such names are than an assignment's


class Calls(Sequences, ABC):
    def __init__(self, pins: dict[Expr, int], routines: Mapping[str, str] | None) -> None:
        super().__init__(pins)
        self._library = Library(self, self.call).functions
        self.arrays = Arrays(self, routines)
        self._depth = 0

    @abstractmethod
    def value(self, node: ast.expr, frame: Frame) -> Any: ...

    @abstractmethod
    def run(self, body: list[ast.stmt], frame: Frame) -> None: ...

    def call(self, function: Any, args: list[Any], named: dict[str, Any]) -> Any:
        is_plain = isinstance(function, FunctionType) and not named
        if is_plain and (whole := self.arrays.whole(function, args)) is not None:
            return whole
        found = self._result(function, args, named)
        if isinstance(function, FunctionType) and function in self.arrays.functions:
            return self.arrays.functions[function](found, *args, **named)
        return found

    def _result(self, function: Any, args: list[Any], named: dict[str, Any]) -> Any:
        if isinstance(function, Closure):
            return self.enter(function, args, named)
        if isinstance(function, functools.partial):
            return self.call(function.func, [*function.args, *args], function.keywords | named)
        if isinstance(function, MethodType) and is_staged(function.__func__):
            return self.call(function.__func__, [function.__self__, *args], named)
        if isinstance(function, FunctionType | BuiltinMethodType | type):
            if function in self._library:
                return self._library[function](*args, **named)
        elif is_staged(wrapped := getattr(function, "__wrapped__", None)):  # `functools.cache`
            return self.call(wrapped, args, named)
        elif is_staged(method := vars_of(type(function), "__call__")):
            return self.call(method, [function, *args], named)
        if not all(map(self._is_static, [*args, *named.values()])):
            if is_staged(function):
                return self.enter(self._closure(function), args, named)
            if isinstance(function, type) and is_staged(start := vars_of(function, "__init__")):
                made: Any = self.fresh(object.__new__(function))
                self.call(start, [made, *args], named)
                return made
        return self._native(function, args, named)

    def _is_static(self, value: Any) -> bool:
        """Whether a function could do nothing with it that staging must know of."""
        if isinstance(value, tuple):
            return all(map(self._is_static, value))
        if isinstance(value, MethodType):
            return self._is_static(value.__self__)
        return not isinstance(value, (*_STAGED_TYPES, *_MUTABLE)) and not self.is_made_here(value)

    def _native(self, function: Any, args: list[Any], named: dict[str, Any]) -> Any:
        owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
        if isinstance(owner, list | dict | set) and name in _CHANGERS:
            self.changing(owner)
        if isinstance(owner, list) and name in ("append", "extend"):
            return owner.extend(args if name == "append" else self.collected(*args))
        if isinstance(owner, list | tuple) and name != "copy":
            settled = self.listed(owner)
            if name not in _CHANGERS:
                function = getattr(settled, name, function)
            elif isinstance(owner, list):
                owner[:] = settled
        if isinstance(owner, dict) and any(isinstance(x, Maybe) for x in owner.values()):
            if name in _VIEWS:
                entries = ((key, *as_maybe(x)) for key, x in owner.items())
                return tuple(Maybe(there, _VIEWS[name](key, x)) for key, there, x in entries)
            if name in _CHANGERS:
                self.refill(owner, self.plain(owner))
            else:
                function = getattr(self.plain(owner), name)
        if isinstance(owner, dict | set) and name in _KEYED and args:
            args = [self.key(owner, args[0]), *args[1:]]
        is_holder = function is functools.partial or (isinstance(function, type) and not owner)
        if isinstance(owner, Core) and name == "fold" and len(args) > 3:
            # Axes that are known only at run time follow from the shapes, if the result keeps them.
            is_open = isinstance(args[3], tuple) and any(isinstance(x, Maybe) for x in args[3])
            if is_open and len(args[1].shape) == len(args[2].shape):
                args = [*args[:3], None, *args[4:]]
        if function in (set, frozenset) and args:
            args = [[self.key(None, each) for each in self.listed(*args)]]
        elif not is_holder or function.__module__ in ("builtins", "itertools", "collections"):
            args = [*map(self.plain, args)]
            named = {key: self.plain(value) for key, value in named.items()}
        found = function(*args, **named)
        if isinstance(found, Iterator):
            # An iterator could not go back when a statement is staged again.
            return self.generator(functools.partial(self.each, tuple(found)))
        if is_holder and field_names(found) and isinstance(getattr(found, "name", 0), str):
            for field in field_names(found):
                self._name(f"{found.name} {field}", getattr(found, field), _FIELD, 0)
        is_new = isinstance(function, type) or name in ("sorted", "copy", "evolve", "replace")
        is_new = is_new or (isinstance(found, list) and owner is None)
        if is_new and not isinstance(found, tuple | str | frozenset) and not is_number(found):
            self.fresh(found)
        return found

    def _closure(self, function: FunctionType) -> Closure:
        node, file = definition_of(function.__code__)
        ordered = [each.arg for each in (*node.args.posonlyargs, *node.args.args)]
        defaults = dict(zip(ordered[::-1], (function.__defaults__ or ())[::-1]))
        return Closure(node, function, file, defaults | (function.__kwdefaults__ or {}), self.enter)

    def enter(self, closure: Closure, args: list[Any], named: dict[str, Any]) -> Any:
        node, given = closure.node, closure.bound(args, named)

        def run(on_yield: Visit | None = None, abandoned: Stopped = bool) -> Any:
            scope = self.cell(**{RETURNED: False, BROKE: False, SKIPS: False})
            frame = Frame(scope, closure.outer, closure.file, self._depth, on_yield, abandoned)
            for name, value in given.items():
                scope[name] = self.named(name, value, frame, _PARAMETER)
            self._depth += 1
            try:
                if isinstance(node, ast.Lambda):
                    return self.value(node.body, frame)
                self.run([*node.body, _END], frame)
                return scope.get(RESULT)
            finally:
                self._depth -= 1

        if is_generator(node):
            return self.generator(run, may_repeat=not isinstance(closure.outer, Frame))
        if isinstance(node, ast.Lambda):
            return run()
        with self.inside() as body:
            result = run()
        if isinstance(result, Runtime) and terms.kind_of(result.term) == "bool":
            self.suggest(result.term, node.name.strip("_"))
        if body:
            known = self._arguments(given)
            if isinstance(closure.outer, Frame):
                outer: Scope = closure.outer.names
                captured = {name: outer[name] for name in names_read(node) if name in outer}
                known = self._arguments(captured) | known
            name = node.name
            if name == "__init__":
                name = f"start {type(args[0]).__name__}"
            self.block.append(ir.Call(name, ast.get_docstring(node) or "", known, body))
        return result

    def _arguments(self, values: dict[str, Any]) -> dict[Expr, str]:
        """The run-time terms in these variables, with a name for each."""
        found: dict[Expr, str] = {}
        for name, value in values.items():
            if isinstance(value, Runtime):
                found.setdefault(_bare(value), name)
            elif isinstance(value, StagedView):
                found.setdefault(value.term, name)
            elif isinstance(value, functools.partial):
                found |= self._arguments({name: value.args})
            elif not isinstance(value, tuple) and self.is_made_here(value) and field_names(value):
                fields = {each: getattr(value, each) for each in field_names(value)}
                local = self._arguments(fields).items()
                found |= {term: its for term, its in local if terms.locals_of(term)}
            elif isinstance(value, list | tuple):
                if len(value) >= _LEAST_ARRAY and all(map(is_integer, value)):
                    found.setdefault(terms.dims([*map(term_of, value)]), name)
                else:
                    found |= self._arguments(dict(zip(_item_names(name, value), value)))
        return found

    def named(self, name: str, value: Any, frame: Frame, demoted: int = 0) -> Any:
        """A value that Python gives this name. C++ may then use the name too."""
        return self._name(name, value, frame.depth, demoted)

    def _name(self, name: str, value: Any, depth: int, demoted: int) -> Any:
        term = None
        if isinstance(value, Runtime):
            value = value if demoted == _ITEM else Runtime(_whole(value.term))
            term = _bare(value)
        elif isinstance(value, StagedView) and value.memory != "reg" and not demoted:
            term = value.term
        elif isinstance(value, list | tuple) and self._may_have_terms(value):
            if all(map(is_integer, value)):
                term = terms.dims([*map(term_of, value)])
            if term is None or term.op is terms.DIMS or field_names(value):
                for part, item in zip(_item_names(name, value), value):
                    self._name(part, item, depth, _ITEM)
        if term is not None and name.strip("_"):
            mine = ir.Name(depth + 3 * demoted, name.strip("_"), not demoted)
            if term.args or self.names.get(term, mine).rank > 100:
                self.names[term] = min(self.names.get(term, mine), mine)
        return value

    def _may_have_terms(self, items: Any) -> bool:
        return isinstance(items, tuple) or self.is_made_here(items)


_END = ast.Return(None, lineno=1, end_lineno=0)


def vars_of(kind: type, name: str) -> Any:
    """A member of a class, without what its descriptor would make of it."""
    return next((vars(each)[name] for each in kind.__mro__ if name in vars(each)), None)


def _bare(value: Runtime) -> Expr:
    return cast(Expr, terms.bare(value.term))


def _whole(term: Expr) -> Expr:
    found = expr.apply(terms.NAMED, term) if term.op in (expr.ADD, expr.MULTIPLY) else term
    assert isinstance(found, Expr)
    return found


def _item_names(name: str, items: Any) -> list[str]:
    numbered = [name] if len(items) == 1 else [f"{name}{at}" for at in range(len(items))]
    return list(field_names(items)) or numbered
