"""Translating expressions, in the scope of one function."""

import ast
import inspect
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import attrs

from tilecore.export import cpp
from tilecore.export.planner import flow, operations
from tilecore.export.planner.source import Source
from tilecore.export.planner.types import (
    ATOM,
    BOOL,
    INT,
    Code,
    ListOf,
    RangeOf,
    Scalar,
    Struct,
    TupleOf,
    Type,
    Unsupported,
    called,
    common,
    converted,
    item_type,
    items_of,
    listed,
    parameter,
    present,
    scalar,
    truth,
    written,
)
from tilecore.export.planner.unit import Unit
from tilecore.kernel.strategy import Strategy

_WORDS = {
    ast.Dict: "a dict",
    ast.DictComp: "a dict",
    ast.Set: "a set",
    ast.SetComp: "a set",
    ast.Lambda: "a lambda",
    ast.JoinedStr: "an f-string outside `raise`",
    ast.NamedExpr: "`:=`",
    ast.FunctionDef: "a nested function",
}


def outside(node: ast.AST) -> Unsupported:
    what = _WORDS.get(type(node), f"`{type(node).__name__.lower()}`")
    return Unsupported(f"{what} is outside the planner subset")


@attrs.define
class Variable:
    """What one pass over a function learns of a variable, the next pass declares."""

    cpp: str
    type: Type
    read: bool = False
    changed: bool = False
    fixed: bool = False  # its type is annotated

    @property
    def prefix(self) -> str:
        return "" if self.read else "[[maybe_unused]] "


@attrs.frozen
class Known:
    """A module, a class, a function or a strategy: something that only Python sees."""

    value: Any


@attrs.frozen
class Method:
    owner: Code
    name: str


Meaning = Code | Known | Method


class Scope:
    """`translate_call` is passed in, because a call may need a whole function translated."""

    def __init__(self, unit: Unit, source: Source, translate_call: Callable[..., Code]) -> None:
        self.unit, self.source, self._call = unit, source, translate_call
        self.visible: ChainMap[str, Variable | Code | Known] = ChainMap()
        self.locals = flow.assigned(*source.body)
        self.keeping: set[ast.AST] = set()
        self.stops = 0  # how many of the calls so far may raise
        self._names = cpp.Names()
        self._spelled: dict[str, str] = {}
        self._variables: dict[tuple[str, ast.AST], Variable] = {}

    def variable(self, name: str, place: ast.AST, kind: Type) -> Variable:
        """Make visible the variable that `place` declares, wide enough for `kind`."""
        if name not in self._spelled:
            self._spelled[name] = self._names.take(cpp.identifier(name.strip().lower()))
        found = self._variables.setdefault((name, place), Variable(self._spelled[name], kind))
        found.type = found.type if found.fixed else common(found.type, kind)
        self.visible[name] = found
        return found

    @property
    def learned(self) -> list[tuple[Any, ...]]:
        return [attrs.astuple(each, recurse=False) for each in self._variables.values()]

    @property
    def lists(self) -> set[str]:
        """The names that may hold a list."""
        found = self._variables.items()
        return {name for (name, _), each in found if not isinstance(each.type, Scalar)}

    @contextmanager
    def nested(self) -> Iterator[None]:
        self.visible = self.visible.new_child()
        try:
            yield
        finally:
            self.visible = self.visible.parents

    def value(self, node: ast.expr) -> Code:
        found = self.meaning(node)
        if not isinstance(found, Code):
            raise Unsupported(f"`{ast.unparse(node)}` is not a value that C++ can hold")
        return found

    def integer(self, node: ast.expr) -> Code:
        return converted(self.value(node), INT)

    def condition(self, node: ast.expr) -> Code:
        if isinstance(node, ast.BoolOp):
            tests = [self.condition(each) for each in node.values]
            return operations.joined(tests, isinstance(node.op, ast.And))
        return truth(self.value(node))

    def walked(self, node: ast.expr) -> Code:
        """What a loop runs over."""
        found = self.value(node)
        return found if isinstance(found.type, RangeOf) else listed(found)

    def meaning(self, node: ast.expr) -> Meaning:
        try:
            found = self._meaning(node)
        except Unsupported as reason:
            raise self.source.refusal(node, reason) from None
        is_part = isinstance(node, ast.Name | ast.Attribute) or (
            isinstance(node, ast.Subscript) and not isinstance(node.slice, ast.Slice)
        )
        if is_part and isinstance(found, Code) and not isinstance(found.type, Scalar):
            self.keeping.add(node)
        return found

    def _meaning(self, node: ast.expr) -> Meaning:
        match node:
            case ast.Constant(bool() | int() | float() | str() | None as constant):
                return scalar(constant)
            case ast.Name(name):
                return self._named(name)
            case ast.Attribute(owner, name):
                return self._attribute(self.meaning(owner), name, node)
            case ast.Call(function):
                return self._call(self, self.meaning(function), node)
            case ast.BinOp(left, op, right):
                return operations.binary(op, self.value(left), self.value(right))
            case ast.UnaryOp(ast.Not(), ast.BoolOp() as operand):
                return operations.negated(self.condition(operand))
            case ast.UnaryOp(sign, operand):
                return operations.unary(sign, self.value(operand))
            case ast.Compare(left, ops, rest):
                codes = [self.value(each) for each in (left, *rest)]
                return operations.joined([*map(operations.compared, ops, codes, codes[1:])], True)
            case ast.BoolOp(junction, operands):
                return self._junction(isinstance(junction, ast.And), operands)
            case ast.IfExp(test, first, second):
                return operations.chosen(self.condition(test), *map(self.value, (first, second)))
            case ast.List(items) | ast.Tuple(items):
                return self._display(items, isinstance(node, ast.Tuple))
            case ast.ListComp(item, [loop]) | ast.GeneratorExp(item, [loop]):
                return self._comprehension(item, loop)
            case ast.ListComp() | ast.GeneratorExp():
                raise Unsupported("a comprehension takes one `for`; write the loops out")
            case ast.Subscript(owner, ast.Slice() as part):
                return self._slice(listed(self.value(owner)), part)
            case ast.Subscript(owner, index):
                return item_of(present(self.value(owner)), self.integer(index))
        raise outside(node)

    def _named(self, name: str) -> Meaning:
        found = self.visible.get(name)
        if isinstance(found, Variable):
            found.read = True
            return Code(found.cpp, found.type)
        if found is None and name in self.locals:
            raise Unsupported(f"{name} may have no value here")
        return found or self._outer(name, self.source.outer(name))

    def _outer(self, name: str, value: Any) -> Meaning:
        if callable(value) or isinstance(value, ModuleType | Strategy):
            return Known(value)
        return self.unit.constant(name, value, lambda: self.source.note_on(name))

    def _attribute(self, owner: Meaning, name: str, node: ast.expr) -> Meaning:
        if isinstance(owner, Known) and hasattr(owner.value, name):
            return self._outer(name, getattr(owner.value, name))
        if not isinstance(owner, Code):
            raise Unsupported(f"there is no attribute {name} here")
        owner = present(owner)
        struct = owner.type
        if not isinstance(struct, Struct):
            return Method(owner, name)
        if name in struct.declared or self.unit.computed_field(struct, name):
            kind = self.unit.field(struct, name)
            return Code(f"{owner.within(ATOM)}.{cpp.identifier(name)}", kind)
        member = inspect.getattr_static(struct.cls, name, None)
        if isinstance(member, property) or hasattr(member, "func"):
            return self._call(self, Method(owner, name), ast.Call(node, [], []))
        return (
            Method(owner, name)
            if callable(member)
            else self._attribute(Known(struct.cls), name, node)
        )

    def _junction(self, every: bool, operands: Sequence[ast.expr]) -> Code:
        codes = [self.value(each) for each in operands]
        if all(code.type == BOOL for code in codes):
            return operations.joined(codes, every)
        result = codes.pop()
        for code in reversed(codes):
            first, second = (result, code) if every else (present(code), result)
            result = operations.chosen(truth(code), first, second)
        return result

    def _display(self, nodes: Sequence[ast.expr], is_tuple: bool) -> Code:
        if not any(isinstance(node, ast.Starred) for node in nodes):
            codes = [self.value(node) for node in nodes]
            whole = written(TupleOf(tuple(code.type for code in codes)), codes)
            return whole if is_tuple and len(codes) > 1 else listed(whole)
        result, *rest = (
            listed(self.value(node.value))
            if isinstance(node, ast.Starred)
            else self._display([node], False)
            for node in nodes
        )
        for part in rest:
            result = operations.binary(ast.Add(), result, part)
        return result

    def _comprehension(self, item: ast.expr, loop: ast.comprehension) -> Code:
        items = self.walked(loop.iter)
        kind = item_type(items.type)
        with self.nested():
            name = loop.target.id if isinstance(loop.target, ast.Name) else "item"
            each = self.variable(name if isinstance(loop.target, ast.Name) else " item", loop, kind)
            self._name_parts(loop.target, Code(each.cpp, kind))

            def function(body: Code) -> Code:
                head = f"[[maybe_unused]] {parameter(kind, each.cpp)}"
                if each.cpp in cpp.words(body.text):
                    head = parameter(kind, each.cpp)
                return Code(f"[&]({head}) {{ return {body.exact.text}; }}", body.type)

            for test in loop.ifs:
                items = called("Filter", ListOf(kind), items, function(self.condition(test)))
            if ast.dump(item) == ast.dump(ast.Name(name, ast.Load())):
                return listed(items)
            body = self.value(item)
            return called("Map", ListOf(body.type), items, function(body))

    def _name_parts(self, target: ast.expr, whole: Code) -> None:
        """Let the names in a comprehension's target stand for the parts of `whole`."""
        if isinstance(target, ast.Name):
            self.visible[target.id] = whole
        elif isinstance(target, ast.Tuple):
            for part, code in zip(target.elts, unpacked(whole, len(target.elts))):
                self._name_parts(part, code)
        else:
            raise outside(target)

    def _slice(self, items: Code, part: ast.Slice) -> Code:
        step = [self.integer(part.step)] if part.step else []
        if step and step[0].constant == -1 and not (part.lower or part.upper):
            return called("Reversed", items.type, items)
        if step and not (step[0].constant or 0) > 0:
            raise Unsupported("a slice's step is a positive number, or -1 with no bounds")
        start = self.integer(part.lower) if part.lower else scalar(0)
        stop = self.integer(part.upper) if part.upper else Code("kEnd", INT)
        return called("Slice", items.type, items, start, stop, *step)


def item_of(owner: Code, index: Code) -> Code:
    if isinstance(owner.type, TupleOf) and index.constant is not None:
        parts = items_of(owner)
        if -len(parts) <= index.constant < len(parts):
            return parts[int(index.constant)]
    items = listed(owner)
    return Code(f"{items.within(ATOM)}[{index.text}]", item_type(items.type))


def unpacked(whole: Code, count: int) -> Sequence[Code]:
    """The parts that `a, b = whole` assigns."""
    whole = present(whole)
    if not isinstance(whole.type, TupleOf):
        checked = called("Exactly", listed(whole).type, scalar(count), listed(whole))
        return [item_of(checked, scalar(at)) for at in range(count)]
    if len(whole.type.items) != count:
        raise Unsupported(f"{len(whole.type.items)} values cannot be unpacked into {count} names")
    return items_of(whole)
