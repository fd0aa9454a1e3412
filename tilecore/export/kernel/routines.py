"""Functions that loop over axes, as C++ functions that do the same.

Staging would unroll such a loop at every call. A function stays whole if it only computes, on
integers and on lists of one length, with the statements below. Any other is staged as usual.
"""

import ast
import builtins
import zlib
from collections import ChainMap
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from types import FunctionType
from typing import Any, NamedTuple

from tilecore.export import cpp
from tilecore.export.kernel import spelling, terms
from tilecore.export.kernel.bodies import TAKEN, indented, local_name
from tilecore.export.kernel.staging.frames import definition_of, is_staged
from tilecore.export.kernel.staging.values import Unstageable
from tilecore.export.kernel.terms import Kind, Routine
from tilecore.values import arith

_TYPES = {"int": "int64_t", "bool": "bool", "dims": "Dims<Rank>"}
_ATOM, _PRODUCT, _SUM, _COMPARISON, _LOGIC, _CHOICE = range(6)  # how loosely code binds
_SIGNS = {ast.Mult: ("*", _PRODUCT), ast.Add: ("+", _SUM), ast.Sub: ("-", _SUM)}
_DIVISIONS = {ast.FloorDiv: "Div", ast.Mod: "Mod"}
_TESTS = {ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
# Those of integers.h and tile.h, with the kinds of their parameters.
_HELPERS: dict[Any, tuple[str, list[Kind]]] = {
    min: ("Min", ["int", "int"]),
    max: ("Max", ["int", "int"]),
    abs: ("tiles::Magnitude", ["int"]),
    arith.ceil_div: ("CeilDiv", ["int", "int"]),
    arith.align_up: ("AlignUp", ["int", "int"]),
    arith.product: ("Product", ["dims"]),
    arith.offset_of: ("OffsetOf", ["dims", "dims"]),
}


class _Code(NamedTuple):
    text: str
    kind: Kind = "int"
    binding: int = _ATOM
    role: str = ""  # of a variable: "variable" if it may be set, "axis" if it counts axes

    def within(self, loosest: int) -> str:
        return self.text if self.binding <= loosest else f"({self.text})"


@lru_cache(maxsize=1024)
def routine_of(function: FunctionType, kinds: tuple[Kind, ...]) -> Routine | None:
    """The function in C++ for arguments of these kinds, if it can stay whole."""
    try:
        return _Translation(function, kinds).routine()
    except (Unstageable, RecursionError):
        return None


def _require(condition: object) -> None:
    if not condition:
        raise Unstageable


def _over_axes(axis: str, body: list[str], is_down: bool = False) -> list[str]:
    steps = f"Rank - 1; {axis} >= 0; --" if is_down else f"0; {axis} < Rank; ++"
    return [f"for (int {axis} = {steps}{axis}) {{", *indented(body), "}"]


class _Translation:
    def __init__(self, function: FunctionType, kinds: Sequence[Kind]) -> None:
        node, self._file = definition_of(function.__code__)
        if not isinstance(node, ast.FunctionDef) or function.__closure__:
            raise Unstageable
        self._function, self._node, self._kinds = function, node, kinds
        self._names, self._scope = cpp.Names(TAKEN), ChainMap[str, _Code]()
        self._spelt: dict[str, str] = {}
        self._results: set[Kind] = set()
        self._needs: dict[str, str] = {}

    def routine(self) -> Routine:
        node, code = self._node, self._function.__code__
        _require(len(node.args.args) == len(self._kinds) == code.co_argcount)
        _require(not code.co_kwonlyargcount and not node.args.vararg and not node.args.kwarg)
        parameters = []
        for each, kind in zip(node.args.args, self._kinds):
            name = self._new(each.arg, kind, "" if kind == "dims" else "variable")
            parameters.append(f"const Dims<Rank>& {name}" if kind == "dims" else f"int64_t {name}")
        doc = ast.get_docstring(node)
        body = self._block(node.body[1:] if doc else node.body)
        _require(isinstance(node.body[-1], ast.Return) and len(self._results) == 1)
        _require(self._needs or any(line.lstrip().startswith("for (") for line in body))
        kind, name = self._results.pop(), cpp.camel(spelling.snake(node.name))
        _require(name not in spelling.HELPERS and name not in self._needs)
        lines = [
            *map(cpp.remark, (doc or "").splitlines()),
            "template <int Rank>",
            f"__aicore__ inline {_TYPES[kind]} {name}({', '.join(parameters)})",
            "{",
            *indented(body),
            "}",
        ]
        texts = self._needs | {name: "\n".join(lines)}
        label = f"{name} {zlib.crc32(repr(texts).encode())}"
        return Routine(label, terms.DIMS.value, "{}, {}", True, name, kind, texts)

    # Statements

    def _spelling(self, name: str) -> str:
        if name not in self._spelt:
            self._spelt[name] = local_name(self._names, name)
        return self._spelt[name]

    def _new(self, name: str, kind: Kind, role: str) -> str:
        self._scope[name] = _Code(self._spelling(name), kind, role=role)
        return self._spelt[name]

    def _block(self, body: Iterable[ast.stmt]) -> list[str]:
        """A variable that is read outside the block that made it is then unknown."""
        self._scope = self._scope.new_child()
        lines = []
        for node in body:
            lines += [*map(cpp.remark, self._file.remarks(node)), *self._statement(node)]
        self._scope = self._scope.parents
        return lines

    def _statement(self, node: ast.stmt) -> Iterator[str]:
        match node:
            case ast.Assign([ast.Name(name)], source) if name not in self._scope:
                yield from self._declare(name, source)
            case ast.Assign([target], source):
                yield f"{self._target(target)} = {self._number(source).text};"
            case ast.AugAssign(target, op, source) if type(op) in _SIGNS:
                yield f"{self._target(target)} {_SIGNS[type(op)][0]}= {self._number(source).text};"
            case ast.AugAssign(target, op, source):
                yield from self._statement(ast.Assign([target], ast.BinOp(target, op, source)))
            case ast.If(test, body, orelse):
                yield from (f"if ({self._test(test).text}) {{", *indented(self._block(body)))
                others = self._block(orelse)
                if len(orelse) == 1 and others[0].startswith("if ("):
                    yield from (f"}} else {others[0]}", *others[1:])
                else:
                    yield from ("} else {", *indented(others), "}") if others else "}"
            case ast.For(ast.Name(name), source, body, []):
                yield from self._loop(name, source, body)
            case ast.Return(ast.ListComp() as source):
                yield from self._declare("<result>", source)
                yield from self._statement(ast.Return(ast.Name("<result>")))
            case ast.Return(ast.expr() as source):
                found = self._value(source)
                _require(found.kind != "dims" or found.role or not isinstance(source, ast.Name))
                self._results.add(found.kind)
                yield f"return {found.text};"
            case _:
                raise Unstageable

    def _declare(self, name: str, source: ast.expr) -> Iterator[str]:
        match source:
            case ast.BinOp(ast.List([item]), ast.Mult(), count) if self._is_rank(count):
                value = self._number(item).text
                value = "{}" if value == "0" else f" = Filled<Rank>({value})"
                yield f"Dims<Rank> {self._new(name, 'dims', 'variable')}{value};"
            case ast.ListComp(item, [ast.comprehension(target, items, [])]):
                yield from self._fill(name, item, target, items)
            case _:
                found = self._value(source)
                _require(found.kind != "dims" or isinstance(source, ast.Call))  # else it is shared
                kind: Kind = "dims" if found.kind == "dims" else "int"
                yield f"{_TYPES[kind]} {self._new(name, kind, 'variable')} = {found.text};"

    def _target(self, node: ast.expr) -> str:
        owner = node.value if isinstance(node, ast.Subscript) else node
        _require(self._value(owner).role == "variable")
        return self._number(node).text

    def _loop(self, name: str, source: ast.expr, body: list[ast.stmt]) -> list[str]:
        """Over the numbers of all the axes, up or down."""
        function, args = self._called(source)
        if is_down := function is reversed:
            function, args = self._called(args[0])
        match args:
            case [ast.BinOp(count, ast.Sub(), ast.Constant(1)), *ends] if not is_down:
                if is_down := [*map(ast.unparse, ends)] == ["-1", "-1"]:
                    args = [count]
        _require(function is range and len(args) == 1 and self._is_rank(args[0]))
        _require(name not in self._scope)
        self._scope = self._scope.new_child()
        axis = self._new(name, "int", "axis")
        lines = self._block(body)
        self._scope = self._scope.parents
        return _over_axes(axis, lines, is_down)

    def _fill(self, name: str, item: ast.expr, target: ast.expr, source: ast.expr) -> list[str]:
        """A comprehension over the axes, over a list, or over a `zip` of lists."""
        function, args = self._called(source) if isinstance(source, ast.Call) else (None, [source])
        targets = target.elts if function is zip and isinstance(target, ast.Tuple) else [target]
        axis = self._spelling("<axis>")
        if function is range and len(args) == 1 and self._is_rank(args[0]):
            items = [_Code(axis, role="axis")]
        else:
            _require(function is None or (function is zip and len(args) == len(targets) > 1))
            items = [_Code(f"{self._list(each).text}[{axis}]") for each in args]
        names = [each.id for each in targets if isinstance(each, ast.Name)]
        _require(len(names) == len(items))
        self._scope = self._scope.new_child(dict(zip(names, items)))
        value = self._number(item).text
        self._scope = self._scope.parents
        own = self._new(name, "dims", "variable")
        return [f"Dims<Rank> {own}{{}};", *_over_axes(axis, [f"{own}[{axis}] = {value};"])]

    # Expressions

    def _is_rank(self, node: ast.expr) -> bool:
        return self._value(node).text == "Rank"

    def _number(self, node: ast.expr) -> _Code:
        _require((found := self._value(node)).kind != "dims")
        return found

    def _list(self, node: ast.expr) -> _Code:
        _require((found := self._value(node)).kind == "dims")
        return found

    def _test(self, node: ast.expr) -> _Code:
        if isinstance(node, ast.BoolOp):
            sign = " && " if isinstance(node.op, ast.And) else " || "
            parts = (self._test(each).within(_COMPARISON) for each in node.values)
            return _Code(sign.join(parts), "bool", _LOGIC)
        found = self._number(node)
        if found.kind == "bool":
            return found
        return _Code(f"{found.within(_SUM)} != 0", "bool", _COMPARISON)

    def _value(self, node: ast.expr) -> _Code:
        match node:
            case ast.Name(name) if name in self._scope:
                return self._scope[name]
            case ast.Name() | ast.Constant():
                value = node.value if isinstance(node, ast.Constant) else self._global(node.id)
                if type(value) in (int, bool):
                    return _Code(cpp.number(value), terms.kind_of(value))  # type: ignore[arg-type]
            case ast.UnaryOp(ast.USub(), operand):
                return _Code(f"-{self._number(operand).within(_ATOM)}", "int", _PRODUCT)
            case ast.UnaryOp(ast.Not(), operand):
                return _Code(f"!{self._test(operand).within(_ATOM)}", "bool")
            case ast.BinOp(left, op, right) if type(op) in _SIGNS:
                (sign, binding), a, b = _SIGNS[type(op)], self._number(left), self._number(right)
                return _Code(f"{a.within(binding)} {sign} {b.within(binding - 1)}", "int", binding)
            case ast.BinOp(left, op, right) if type(op) in _DIVISIONS:
                a, b = self._number(left), self._number(right)
                return _Code(f"{_DIVISIONS[type(op)]}({a.text}, {b.text})")
            case ast.Compare(left, [test], [right]) if type(test) in _TESTS:
                x, y = (self._number(each).within(_SUM) for each in (left, right))
                return _Code(f"{x} {_TESTS[type(test)]} {y}", "bool", _COMPARISON)
            case ast.BoolOp(_, parts) if all(self._value(each).kind == "bool" for each in parts):
                return self._test(node)
            case ast.IfExp(test, yes, no):
                found = self._test(test), self._number(yes), self._number(no)
                text = "{} ? {} : {}".format(*(each.within(_LOGIC) for each in found))
                return _Code(text, "int", _CHOICE)
            case ast.Subscript(owner, key):
                at = self._number(key)
                place = at.text if at.role == "axis" else f"Mod({at.text}, Rank)"
                if at.text.removeprefix("-").isdigit():
                    place = at.text.replace("-", "Rank - ")
                return _Code(f"{self._list(owner).text}[{place}]")
            case ast.Call():
                return self._call(*self._called(node))
        raise Unstageable

    def _global(self, name: str) -> Any:
        _require(name not in self._function.__code__.co_varnames)
        return self._function.__globals__.get(name, vars(builtins).get(name))

    def _called(self, node: ast.expr) -> tuple[Any, list[ast.expr]]:
        match node:
            case ast.Call(ast.Name(name), args, []):
                return self._global(name), args
        raise Unstageable

    def _call(self, function: Any, args: list[ast.expr]) -> _Code:
        if function in (len, list) and len(args) == 1:
            items = self._list(args[0]).text
            return _Code("Rank") if function is len else _Code(items, "dims")
        given = [*map(self._value, args)]
        kinds: list[Kind] = ["dims" if each.kind == "dims" else "int" for each in given]
        listed = ", ".join(each.text for each in given)
        if callable(function) and function in _HELPERS:
            _require(_HELPERS[function][1] == kinds)
            return _Code(f"{_HELPERS[function][0]}({listed})")
        _require(is_staged(function) and "dims" in kinds and function is not self._function)
        if (inner := routine_of(function, tuple(kinds))) is None:
            raise Unstageable
        _require(all(self._needs.setdefault(name, x) == x for name, x in inner.texts.items()))
        return _Code(f"{inner.title}({listed})", inner.kind)
