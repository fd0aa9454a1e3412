"""Translating calls: of helpers, of the library, and of classes."""

import ast
import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import MethodType
from typing import Any

import attrs

from tilecore.export import cpp
from tilecore.export.planner import flow, library
from tilecore.export.planner.expressions import Known, Meaning, Method, Scope
from tilecore.export.planner.source import Source, source_of
from tilecore.export.planner.statements import Body
from tilecore.export.planner.types import (
    Code,
    Struct,
    TupleOf,
    Type,
    Unsupported,
    called,
    converted,
    listed,
    present,
    written,
)
from tilecore.export.planner.unit import Function, Unit, built, hints
from tilecore.kernel.strategy import Plan

Argument = Code | Known


@attrs.frozen
class Keywords:
    prefix: str
    names: tuple[str, ...]


def call(unit: Unit, function: Any, *arguments: Argument, **named: Argument) -> Code:
    """A call of a Python function from C++. The function is translated if it is new."""
    return _invoked(unit, function, arguments, named)[0]


def _invoked(
    unit: Unit, function: Any, arguments: Sequence[Argument], named: Mapping[str, Argument]
) -> tuple[Code, Function]:
    if isinstance(function, partial):
        arguments = [*map(unit.literal, function.args), *arguments]
        named = {**{key: unit.literal(x) for key, x in function.keywords.items()}, **named}
        function = function.func
    if isinstance(function, MethodType):
        function, arguments = function.__func__, [Known(function.__self__), *arguments]
    function = getattr(function, "translated", function)
    source = source_of(function)
    annotations = hints(function)
    given: dict[str, Argument] = {}
    for name, argument in _bound(unit, function, arguments, named).items():
        # A struct keeps its own class, which may be a subclass of the annotated one.
        if isinstance(argument, Code) and not isinstance(argument.type, Struct):
            is_rest = name == getattr(source.tree.args.vararg, "arg", None)
            kind = None if is_rest else unit.type_of(annotations.get(name, Any))
            argument = argument if kind is None else converted(argument, kind)
        elif isinstance(argument, Code) and (wider := _optional(unit, annotations.get(name))):
            argument = converted(argument, wider)
        given[name] = argument
    parameters = {name: x.type if isinstance(x, Code) else x for name, x in given.items()}
    target = _translated(unit, source, parameters)
    values = [each for each in given.values() if isinstance(each, Code)]
    return called(target.name, target.result, *values), target


def _optional(unit: Unit, annotation: Any) -> Type | None:
    is_optional = type(None) in getattr(annotation, "__args__", ())
    return unit.type_of(annotation) if is_optional else None


def _translated(unit: Unit, source: Source, parameters: Mapping[str, Type | Known]) -> Function:
    function = source.function
    key = (function, *parameters.values())
    if key not in unit.functions:
        unit.functions[key] = None
        try:
            body = Body(Scope(unit, source, _call), parameters)
            translated = body.translate()
        finally:
            del unit.functions[key]
        unit.functions[key] = translated
    if (found := unit.functions[key]) is None:
        raise Unsupported(f"{function.__name__} is recursive; write it as a loop")
    return found


def _bound(
    unit: Unit, function: Any, arguments: Sequence[Argument], named: Mapping[str, Argument]
) -> dict[str, Argument]:
    """The argument for each parameter, defaults included."""
    signature = inspect.signature(function)
    kinds = {each.kind: each.name for each in signature.parameters.values()}
    try:
        bound = signature.bind(*arguments, **named)
    except TypeError as error:
        raise Unsupported(f"{function.__name__}: {error}") from error
    bound.apply_defaults()
    if rest := kinds.get(inspect.Parameter.VAR_POSITIONAL):
        codes = bound.arguments[rest]
        bound.arguments[rest] = listed(written(TupleOf(tuple(x.type for x in codes)), codes))
    if rest := kinds.get(inspect.Parameter.VAR_KEYWORD):
        # They become parameters of their own, and `rest` only remembers their names.
        extra = {f"{rest}_{name}": x for name, x in bound.arguments[rest].items()}
        bound.arguments |= {rest: Known(Keywords(rest, tuple(bound.arguments[rest]))), **extra}
    items = bound.arguments.items()
    return {name: x if isinstance(x, Argument) else unit.literal(x) for name, x in items}


def _call(scope: Scope, target: Meaning, node: ast.Call) -> Code:
    if isinstance(target, Method) and not isinstance(target.owner.type, Struct):
        return _list_method(scope, target, node)
    if isinstance(target, Code):
        raise Unsupported("only a function that a module names can be called")
    function = target.value if isinstance(target, Known) else _method(target)
    name = getattr(function, "__name__", "this")
    is_python = inspect.isfunction(function) or inspect.ismethod(function)
    is_class = isinstance(function, type) and function.__module__ != "builtins"
    if not (is_python or is_class or function in library.FUNCTIONS):
        raise Unsupported(f"{name}() is outside the planner subset")
    arguments = [target.owner] if isinstance(target, Method) else []
    arguments += [scope.value(each) for each in node.args]
    named = {name: x for each in node.keywords for name, x in _keywords(scope, each).items()}
    if function in library.FUNCTIONS:
        return _from_library(name, library.FUNCTIONS[function], arguments, named)
    if is_class or function is attrs.evolve:
        scope.keeping.add(node)
        if is_class:
            return _constructed(scope.unit, function, arguments, named)
        return _evolved(scope.unit, arguments[0], named)
    code, translated = _invoked(scope.unit, function, arguments, named)
    scope.stops += translated.stops
    scope.keeping |= {node} if translated.keeps else set()
    return code


def _keywords(scope: Scope, given: ast.keyword) -> dict[str, Code]:
    if given.arg is not None:
        return {given.arg: scope.value(given.value)}
    match scope.meaning(given.value):
        case Known(Keywords(prefix, names)):
            return {name: scope.value(ast.Name(f"{prefix}_{name}", ast.Load())) for name in names}
    raise Unsupported("** can only pass on a function's own ** arguments")


def _method(target: Method) -> Any:
    assert isinstance(target.owner.type, Struct)
    member = inspect.getattr_static(target.owner.type.cls, target.name)
    return member.fget if isinstance(member, property) else getattr(member, "func", member)


def _list_method(scope: Scope, target: Method, node: ast.Call) -> Code:
    if target.name in flow.CHANGING:
        raise Unsupported(f"{target.name}() must be a statement of its own")
    if target.name not in library.METHODS or node.keywords:
        raise Unsupported(f"{target.name}() is outside the planner subset")
    arguments = [target.owner, *map(scope.value, node.args)]
    return _from_library(target.name, library.METHODS[target.name], arguments, {})


def _from_library(
    name: str, translate: Callable[..., Code], arguments: Sequence[Code], named: Mapping[str, Code]
) -> Code:
    try:
        inspect.signature(translate).bind(*arguments, **named)
    except TypeError as error:
        raise Unsupported(f"{name}() is outside the planner subset with these arguments") from error
    return translate(*arguments, **named)


def _constructed(
    unit: Unit, cls: type[Any], arguments: Sequence[Code], named: Mapping[str, Code]
) -> Code:
    given: dict[str, Any] = _bound(unit, cls, arguments, named)
    struct = unit.plan_of(present(given["data"]).type) if cls is Plan else unit.buildable(cls)
    return built(struct, {n: converted(given[n], kind) for n, kind in struct.fields.items()})


def _evolved(unit: Unit, original: Code, changes: Mapping[str, Code]) -> Code:
    struct = present(original).type
    if not isinstance(struct, Struct):
        raise Unsupported(f"evolve takes an attrs instance, not {struct.cpp}")
    if struct.cls is not Plan:
        unit.buildable(struct.cls, whole=False)
    steps = [f"{struct.cpp} evolved_ = {present(original).text};"]
    for name, code in changes.items():
        value = converted(code, unit.field(struct, name))
        steps.append(f"evolved_.{cpp.identifier(name)} = {value.text};")
    return Code(f"[&] {{ {' '.join(steps)} return evolved_; }}()", struct)
