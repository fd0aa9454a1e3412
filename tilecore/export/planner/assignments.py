"""Translating what gives a variable its value, or changes a list."""

import ast
from collections.abc import Sequence

from tilecore.export import cpp
from tilecore.export.planner import flow, operations
from tilecore.export.planner.expressions import Scope, Variable, item_of, unpacked
from tilecore.export.planner.types import (
    FLOAT,
    INT,
    NONE,
    UNKNOWN,
    Code,
    ListOf,
    TupleOf,
    Unsupported,
    called,
    common,
    converted,
    is_small,
    item_type,
    listed,
    present,
    scalar,
)

_IN_PLACE = {ast.Add: "+=", ast.Sub: "-=", ast.Mult: "*=", ast.FloorDiv: "/="}


def assign(scope: Scope, target: ast.expr, code: Code) -> list[str]:
    match target:
        case ast.Name(name) if isinstance(found := scope.visible.get(name), Variable):
            found.type = found.type if found.fixed else common(found.type, code.type)
            found.changed = True
            return [f"{found.cpp} = {converted(code, found.type).text};"]
        case ast.Name(name):
            is_lasting = _is_lasting(scope, code)
            return [_declaration(scope.variable(name, target, code.type), code, is_lasting)]
        case ast.Subscript(ast.Subscript(owner, row), index):
            rows, places = changed_list(scope, owner), map(scope.integer, (row, index))
            value = converted(code, item_type(item_type(rows.type)))
            return [f"{called(f'{rows.cpp}.Set', NONE, *places, value).text};"]
        case ast.Subscript(owner, index) if not isinstance(index, ast.Slice):
            return [change(changed_list(scope, owner), "set", [scope.integer(index), code])]
        case ast.Tuple(targets) if any(isinstance(x, ast.Starred) for x in targets):
            return _unpack_starred(scope, target, listed(present(code)))
        case ast.Tuple():
            return _unpack(scope, target, present(code))
    raise Unsupported("only names, tuples of names and items of a local list can be assigned")


def _is_lasting(scope: Scope, code: Code) -> bool:
    """Whether it is a large field of a variable that never changes, which needs no copy."""
    owner, *fields = code.text.split(".")
    variables = (each for each in scope.visible.values() if isinstance(each, Variable))
    is_field = bool(fields) and all(map(str.isidentifier, fields)) and not is_small(code.type)
    return is_field and any(each.cpp == owner and not each.changed for each in variables)


def _declaration(variable: Variable, code: Code, is_lasting: bool = False) -> str:
    value = converted(code, variable.type)
    head = f"{variable.prefix}{'const ' * (not variable.changed)}{variable.type.cpp}"
    head += "&" * (is_lasting and not variable.changed)
    start = f" = {value.text}" if value.braced == value.text else value.braced
    return f"{head} {variable.cpp}{start};"


def annotated_assignment(
    scope: Scope, name: str, target: ast.expr, annotation: ast.expr, value: ast.expr | None
) -> list[str]:
    kind = scope.unit.type_of(scope.source.evaluated(annotation)) or UNKNOWN
    if name not in scope.visible:
        found = scope.variable(name, target, kind)
        if value is None:
            return [f"{found.prefix}{found.type.cpp} {found.cpp}{{}};"]
        del scope.visible[name]
    return assign(scope, target, scope.value(value)) if value else []


def _unpack(scope: Scope, target: ast.Tuple, code: Code) -> list[str]:
    targets = target.elts
    parts = unpacked(code, len(targets))
    words = set(cpp.words(code.text))
    if code.text.isidentifier() or code.items is not None:
        changed = [
            scope.visible.get(name) for name in flow.names_in(target) | flow.assigned(target)
        ]
        if not any(isinstance(each, Variable) and each.cpp in words for each in changed):
            return [line for pair in zip(targets, parts) for line in assign(scope, *pair)]
    names = [each.id for each in targets if isinstance(each, ast.Name)]
    if isinstance(code.type, TupleOf) and len(set(names)) == len(targets):
        found = [scope.visible.get(name) for name in names]
        if all(isinstance(x, Variable) and x.type == p.type for x, p in zip(found, parts)):
            places = (assign(scope, *pair)[0].partition(" = ")[0] for pair in zip(targets, parts))
            return [f"std::tie({', '.join(places)}) = {code.text};"]
        # C++17 lets no lambda capture a structured binding.
        if not any(found) and not scope.source.captured & set(names):
            new = [scope.variable(n, t, p.type) for n, t, p in zip(names, targets, parts)]
            if all(each.type == part.type for each, part in zip(new, parts)):
                prefix = min((each.prefix for each in new), key=len)
                head = prefix + "const " * (not any(each.changed for each in new))
                return [f"{head}auto [{', '.join(each.cpp for each in new)}] = {code.text};"]
            for name in names:
                del scope.visible[name]
    whole = scope.variable(
        " " + "_".join(names or ["parts"]) + f"_{target.lineno}", target, code.type
    )
    whole.read = True
    return [_declaration(whole, code), *_unpack(scope, target, Code(whole.cpp, code.type))]


def _unpack_starred(scope: Scope, target: ast.Tuple, code: Code) -> list[str]:
    """`first, *middle, last = items`"""
    whole = scope.variable(f" items_{target.lineno}_{target.col_offset}", target, code.type)
    whole.read = True
    items, count = Code(whole.cpp, code.type), len(target.elts) - 1
    star = next(at for at, each in enumerate(target.elts) if isinstance(each, ast.Starred))
    stop = scalar(star - count) if star < count else Code("kEnd", INT)
    # Unpacking the first few fails, as Python does, if there are too few for the names.
    first = unpacked(called("Slice", items.type, items, scalar(0), scalar(count)), count)[:star]
    last = [item_of(items, scalar(at)) for at in range(star - count, 0)]
    parts = [*first, called("Slice", items.type, items, scalar(star), stop), *last]
    targets = [each.value if isinstance(each, ast.Starred) else each for each in target.elts]
    lines = [line for pair in zip(targets, parts) for line in assign(scope, *pair)]
    return [_declaration(whole, code), *lines]


def update(scope: Scope, target: ast.expr, op: ast.operator, code: Code) -> list[str]:
    old = scope.value(target)
    if isinstance(old.type, ListOf) and isinstance(op, ast.Add):
        return [change(changed_list(scope, target), "extend", [code])]
    new = operations.binary(op, old, code)
    lines = assign(scope, target, new)
    if (
        isinstance(target, ast.Name)
        and type(op) in _IN_PLACE
        and old.type == new.type in (INT, FLOAT)
    ):
        return [f"{old.text} {_IN_PLACE[type(op)]} {converted(code, new.type).text};"]
    return lines


def changed_list(scope: Scope, node: ast.expr) -> Variable:
    found = scope.visible.get(node.id) if isinstance(node, ast.Name) else None
    if not isinstance(found, Variable) or not isinstance(found.type, ListOf):
        raise Unsupported("only a list that a local variable names can be changed")
    found.changed = found.read = True
    return found


def change(items: Variable, method: str, given: Sequence[Code]) -> str:
    if len(given) != {"insert": 2, "set": 2, "pop": 0, "reverse": 0}.get(method, 1):
        raise Unsupported(f"{method}() is outside the planner subset with these arguments")
    if method == "reverse":
        return f"{items.cpp} = Reversed({items.cpp});"
    texts = [converted(index, INT).text for index in given[:-1]]
    for code in given[-1:]:
        adds = listed(code).type if method == "extend" else ListOf(code.type)
        items.type = items.type if items.fixed else common(items.type, adds)
        texts.append(
            converted(code, items.type if method == "extend" else item_type(items.type)).text
        )
    return f"{items.cpp}.{method.capitalize()}({', '.join(texts)});"
