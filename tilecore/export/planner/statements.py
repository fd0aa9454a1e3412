"""Translating a function's statements."""

import ast
import inspect
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tilecore.export import cpp
from tilecore.export.planner import flow, operations
from tilecore.export.planner.assignments import (
    annotated_assignment,
    assign,
    change,
    changed_list,
    update,
)
from tilecore.export.planner.expressions import Known, Scope, outside
from tilecore.export.planner.source import OutsideSubset
from tilecore.export.planner.types import (
    INT,
    NONE,
    UNKNOWN,
    Code,
    ListOf,
    Struct,
    Type,
    Unsupported,
    common,
    converted,
    item_type,
    parameter,
)
from tilecore.export.planner.unit import Function, hints
from tilecore.values.errors import ConfigError, Decline, HardwareError, InputError, LimitError

_PASSES = 8
_SHORT = 12  # lines of a function that is worth inlining
_STATUSES: dict[type, str] = {
    InputError: "kBadShape",
    LimitError: "kOverflow",
    ConfigError: "kBadSetting",
    HardwareError: "kBadHardware",
}


class Body:
    """One function, for one set of parameter types.

    A variable's type is that of everything assigned to it, so the body is translated again until
    a pass learns nothing new. Only that pass's errors count.
    """

    def __init__(self, scope: Scope, parameters: Mapping[str, Type | Known]) -> None:
        self._scope, self._source, self._parameters = scope, scope.source, parameters
        self._outliving = flow.Liveness(self._source.body).outliving
        self._annotated = scope.unit.type_of(hints(self._source.function).get("return", Any))
        if isinstance(self._annotated, Struct):
            self._annotated = None  # it may return a subclass
        self._result: Type = self._annotated or UNKNOWN
        self._errors: list[OutsideSubset] = []
        self._raises = False

    def translate(self) -> Function:
        scope, source = self._scope, self._source
        for _ in range(_PASSES):
            before = (scope.learned, self._result)
            self._errors.clear()
            with scope.nested():
                head = [self._parameter(name, kind) for name, kind in self._parameters.items()]
                lines = self._statements(source.body)
            if before == (scope.learned, self._result):
                break
        else:
            raise source.refusal(source.tree, "the types of its variables do not settle")
        if self._errors:
            raise self._errors[0]
        sharing = flow.Sharing(scope.lists, scope.keeping)
        sharing.walk(source.body, frozenset([*self._parameters, flow.ELSEWHERE]))
        for node, name in sharing.faults:
            raise source.refusal(node, f"{name} may be shared, so change a copy: list({name})")
        result = NONE if self._result == UNKNOWN else self._result
        if result != NONE and not _ends(source.body):
            lines.append(self._failure("kPlannerFault", "the function returned nothing"))
        name = scope.unit.name_for(source)
        hint = "inline " * (len(lines) <= _SHORT)
        title = f"{hint}{result.cpp} {name}({', '.join(filter(None, head))})"
        lines = [*cpp.comment(inspect.getdoc(source.function)), *cpp.block(title, lines)]
        stops = self._raises or scope.stops > 0
        return Function(name, result, tuple(lines), stops, bool(sharing.returned))

    def _parameter(self, name: str, kind: Type | Known) -> str:
        if isinstance(kind, Known):
            self._scope.visible[name] = kind
            return ""
        found = self._scope.variable(name, self._source.tree, kind)
        found.fixed = True
        own = f"{kind.cpp} {found.cpp}"
        return found.prefix + (own if found.changed else parameter(kind, found.cpp))

    def _statements(self, nodes: Iterable[ast.stmt]) -> list[str]:
        lines: list[str] = []
        for node in nodes:
            stops = self._scope.stops
            try:
                own = self._statement(node)
            except (Unsupported, OutsideSubset) as error:
                own = []
                self._note(node, error)
            if own and (beside := self._source.beside(node)):
                own[0] += f"  {beside}"
            if self._scope.stops > stops and not isinstance(
                node, ast.Return | ast.If | ast.For | ast.While
            ):
                own.append(f"if (Stopped()) return{self._blank};")
            above = self._source.above(node)
            lines += [*(above if lines else filter(None, above)), *own]
        return lines

    def _note(self, node: ast.AST, error: Exception) -> None:
        placed = error if isinstance(error, OutsideSubset) else self._source.refusal(node, error)
        self._errors.append(placed)

    @property
    def _is_void(self) -> bool:
        return self._result in (NONE, UNKNOWN)

    def _statement(self, node: ast.stmt) -> list[str]:
        scope = self._scope
        match node:
            case ast.Assign([target], ast.Call(ast.Attribute(owner, "pop"), [], [])):
                items = changed_list(scope, owner)
                return assign(scope, target, Code(f"{items.cpp}.Pop()", item_type(items.type)))
            case ast.Assign([ast.Name(name)], ast.JoinedStr()) if name not in scope.visible:
                scope.visible[name] = Known(name)  # only a message can use it
                return []
            case ast.Assign([first, *rest], value):
                lines = assign(scope, first, scope.value(value))
                for target in rest:
                    lines += assign(scope, target, scope.value(first))
                return lines
            case ast.AnnAssign(ast.Name(name) as target, annotation, value):
                return annotated_assignment(scope, name, target, annotation, value)
            case ast.AugAssign(target, op, value):
                return update(scope, target, op, scope.value(value))
            case ast.Expr(ast.Call(ast.Attribute(owner, method), given, [])) if (
                method in flow.CHANGING
            ):
                return [change(changed_list(scope, owner), method, [*map(scope.value, given)])]
            case ast.Expr(ast.Call() as value):
                return [f"{scope.value(value).text};"]
            case ast.If():
                return [*self._hoisted(node), *self._branches(node)]
            case ast.For(orelse=[]):
                return [*self._hoisted(node), *self._for(node)]
            case ast.While(test, body, []):
                lines = self._hoisted(node)
                going = operations.joined([self._condition(test), Code("!Stopped()", INT)], True)
                return [
                    *lines,
                    *cpp.block(f"while ({going.text.removeprefix('true && ')})", self._block(body)),
                ]
            case ast.For() | ast.While():
                raise Unsupported("a loop's `else` is outside the planner subset")
            case ast.Return(value):
                return [self._return(scope.value(value or ast.Constant(None)))]
            case ast.Raise(ast.expr() as error):
                return [self._raise(error)]
            case ast.Assert(test):
                failure = self._failure("kPlannerFault", f"assert {ast.unparse(test)}")
                return cpp.guarded(operations.negated(scope.condition(test)).text, failure)
            case ast.Break() | ast.Continue():
                return [f"{type(node).__name__.lower()};"]
            case ast.Pass() | ast.Expr(ast.Constant()):
                return []
        raise outside(node)

    def _block(self, nodes: Iterable[ast.stmt]) -> list[str]:
        with self._scope.nested():
            return self._statements(nodes)

    def _condition(self, node: ast.expr) -> Code:
        """A faulty condition must not hide its block, which may assign what it lacks."""
        try:
            return self._scope.condition(node)
        except (Unsupported, OutsideSubset) as error:
            self._note(node, error)
            return Code("false", INT)

    def _hoisted(self, node: ast.stmt) -> list[str]:
        """Declare before a block what Python would let outlive it."""
        names = sorted(flow.assigned(node) & self._outliving[node] - set(self._scope.visible))
        found = [self._scope.variable(name, node, UNKNOWN) for name in names]
        return [f"{each.prefix}{each.type.cpp} {each.cpp}{{}};" for each in found]

    def _branches(self, node: ast.If) -> list[str]:
        test, body = self._condition(node.test).text, self._block(node.body)
        if (
            not node.orelse
            and len(body) == 1
            and isinstance(node.body[0], ast.Return | ast.Break | ast.Continue)
        ):
            return cpp.guarded(test, body[0])
        lines = cpp.block(f"if ({test})", body)
        match node.orelse:
            case [ast.If() as following] if following.col_offset == node.col_offset:
                first, *rest = self._branches(following)
                return [*lines[:-1], f"}} else {first}", *rest]
            case [_, *_]:
                return [*lines[:-1], *cpp.block("} else", self._block(node.orelse))]
        return lines

    def _for(self, node: ast.For) -> list[str]:
        scope = self._scope
        items = scope.walked(node.iter)
        kind = item_type(items.type)
        # C++ would walk a list that the body assigns anew, or a part of a temporary that is gone.
        is_part = node.iter in scope.keeping and not re.fullmatch(r"[\w.\[\]]+", items.text)
        is_assigned = flow.assigned(*node.body) & flow.names_in(node.iter)
        if isinstance(items.type, ListOf) and (is_part or is_assigned):
            items = Code(f"{items.type.cpp}({items.text})", items.type)
        with scope.nested():
            if isinstance(node.target, ast.Name) and node.target.id not in scope.visible:
                each, first = scope.variable(node.target.id, node.target, kind), []
            else:
                each = scope.variable(f" item{len(scope.visible.maps)}", node.target, kind)
                each.read, first = True, assign(scope, node.target, Code(each.cpp, kind))
            body = [*first, *self._statements(node.body)]
        declared = f"{each.type.cpp} {each.cpp}" if each.changed else parameter(each.type, each.cpp)
        return cpp.block(f"for ({each.prefix}{declared} : {items.text})", body)

    def _return(self, code: Code) -> str:
        self._result = self._annotated or common(self._result, code.type)
        if self._result == NONE:
            return "return;" if code.text == "std::nullopt" else f"return {code.text};"
        value = converted(code, self._result)
        return f"return {value.braced if value.items else value.text};"

    def _raise(self, node: ast.expr) -> str:
        error = self._scope.meaning(node.func if isinstance(node, ast.Call) else node)
        if not isinstance(error, Known) or not isinstance(error.value, type):
            raise Unsupported("`raise` must name the exception's class, as in Decline(...)")
        self._raises = True
        reason = _wording(node.args[0]) if isinstance(node, ast.Call) and node.args else ""
        if issubclass(error.value, Decline):
            return f"return Decline{self._template}({cpp.string(reason)});"
        return self._failure(
            getattr(error.value, "status", _STATUSES.get(error.value, "kPlannerFault")), reason
        )

    def _failure(self, status: str, reason: str) -> str:
        return f"return Fail{self._template}(Status::{status}, {cpp.string(reason)});"

    @property
    def _blank(self) -> str:
        if isinstance(self._result, Struct):
            return f" Blank<{self._result.cpp}>()"
        return "" if self._is_void else " {}"

    @property
    def _template(self) -> str:
        return "" if self._is_void else f"<{self._result.cpp}>"


def _wording(node: ast.expr) -> str:
    """A message, with each number left as the expression that gives it."""
    match node:
        case ast.Constant(text):
            return str(text)
        case ast.JoinedStr(parts):
            return "".join(map(_wording, parts))
        case ast.FormattedValue(value):
            return _wording(value)
    return f"{{{ast.unparse(node)}}}"


def _ends(body: Sequence[ast.stmt]) -> bool:
    """Whether every path returns or raises."""
    if body and isinstance(last := body[-1], ast.If):
        return _ends(last.body) and _ends(last.orelse)
    return bool(body) and isinstance(body[-1], ast.Return | ast.Raise)
