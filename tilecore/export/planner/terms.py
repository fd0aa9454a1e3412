"""Terms as C++: guards, shapes, and the facts that are known only at launch."""

import ast
import inspect
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import Any

import attrs

from tilecore.export import cpp
from tilecore.export.planner import library, operations
from tilecore.export.planner.calls import Argument, call
from tilecore.export.planner.expressions import Known, item_of
from tilecore.export.planner.source import source_of
from tilecore.export.planner.types import (
    BOOL,
    INT,
    Code,
    ListOf,
    TupleOf,
    Type,
    Unsupported,
    common,
    converted,
    written,
)
from tilecore.export.planner.unit import Unit, hints
from tilecore.values import expr, watched
from tilecore.values.expr import Expr, Op
from tilecore.values.watched import Invocation


def _sum(first: Code, *rest: Code) -> Code:
    total = reduce(partial(operations.binary, ast.Add()), rest, first)
    return Code(total.text.replace(" + -1 * ", " - ").replace(" + -", " - "), INT, total.binding)


def _partial(op: ast.operator, left: Code, right: Code) -> Code:
    """By zero, the `//` and `%` of a term give 0."""
    result = operations.binary(op, left, right)
    if right.constant:
        return result
    zero = Code("0", INT, loose=True, constant=0)
    return operations.chosen(operations.compared(ast.Eq(), right, zero), zero, result)


_OPERATORS: dict[Op, Callable[..., Code]] = {
    expr.ADD: _sum,
    expr.MULTIPLY: lambda *codes: reduce(partial(operations.binary, ast.Mult()), codes),
    expr.DIVIDE: partial(_partial, ast.FloorDiv()),
    expr.MODULO: partial(_partial, ast.Mod()),
    expr.MIN: library.FUNCTIONS[min],
    expr.MAX: library.FUNCTIONS[max],
    expr.EQUAL: partial(operations.compared, ast.Eq()),
    expr.UNEQUAL: partial(operations.compared, ast.NotEq()),
    expr.LESS: partial(operations.compared, ast.Lt()),
    expr.AT_MOST: partial(operations.compared, ast.LtE()),
    expr.NOT: operations.negated,
    expr.AND: lambda *tests: operations.joined(tests, True),
    expr.OR: lambda *tests: operations.joined(tests, False),
    expr.CHOICE: operations.chosen,
    watched.LENGTH: library.FUNCTIONS[len],
    watched.ITEM: item_of,
    watched.SAME: partial(operations.compared, ast.Eq()),
}


class Block:
    """The statements of one C++ block. What a function makes is declared once.

    `leaf` gives the code of a variable, or of any term that the caller spells itself.
    """

    def __init__(self, unit: Unit, leaf: Callable[[Expr], Code | None]) -> None:
        self._unit, self._leaf = unit, leaf
        self._declared: dict[Expr, Code] = {}
        self.lines: list[str] = []

    def inner(self) -> "Block":
        block = Block(self._unit, self._leaf)
        block._declared = dict(self._declared)
        return block

    def code(self, term: object, kind: Type | None = None) -> Code:
        if isinstance(term, Expr) and term.op is watched.LIST:
            return self._list(term.args, kind)
        if isinstance(term, tuple):
            return self._list(term, kind)
        if not isinstance(term, Expr):
            return self._unit.literal(bool(term) if kind == BOOL else term)
        if term not in self._declared:
            code = self._computed(term)
            if term.op is expr.MAX:
                self.declare(term, "most", code)
            elif isinstance(term.op, Invocation) and code.type != BOOL:
                self.declare(term, term.op.title, code)
            else:
                return code
        return self._declared[term]

    def declare(self, term: Expr, wish: str, code: Code) -> None:
        wish = cpp.identifier(f"{wish.strip('_<>')}_{len(self._declared)}")
        self.lines.append(f"const {code.type.cpp} {wish} = {code.text};")
        self._declared[term] = Code(wish, code.type)

    def check(self, terms: Iterable[object], used: Iterable[Any]) -> None:
        """Compute the terms that may refuse a call, unless `used`, which follow, will."""
        risky = [x for x in terms if isinstance(x, Expr) and self._may_stop(x)]
        later = expr.walk([*used, *(arg for each in risky for arg in each.args)])
        for term in dict.fromkeys(risky):
            if term not in later:
                self.lines.append(f"{self._computed(term).text};")

    def _may_stop(self, term: Expr) -> bool:
        if not isinstance(term.op, Invocation):
            return False
        name = self.inner()._computed(term).text.partition("(")[0]
        return any(x and x.name == name and x.stops for x in self._unit.functions.values())

    def _computed(self, term: Expr) -> Code:
        if (code := self._leaf(term)) is not None:
            return code
        if isinstance(term.op, Invocation):
            return self._invoked(term.op, term.args)
        if term.op not in _OPERATORS:
            raise Unsupported(f"C++ has nothing for {term.op.name}")
        return _OPERATORS[term.op](*map(self.code, term.args))

    def _list(self, items: Sequence[object], kind: Type | None) -> Code:
        if isinstance(kind, TupleOf) and len(kind.items) == len(items):
            codes = map(self.code, items, kind.items)
            return written(kind, map(converted, codes, kind.items))
        wanted = kind.item if isinstance(kind, ListOf) else None
        found = [self.code(each, wanted) for each in items]
        item = wanted or common(*(each.type for each in found))
        found = [converted(each, item) for each in found]
        if isinstance(item, TupleOf) and len(found) > 1:
            found = [attrs.evolve(each, text=each.braced) for each in found]
        return written(ListOf(item), found)

    def _invoked(self, op: Invocation, terms: Sequence[object]) -> Code:
        whole = op.function if isinstance(op.function, partial) else partial(op.function)
        function, split = whole.func, len(terms) - len(op.keywords)
        source = source_of(getattr(function, "__func__", function))
        annotations = hints(function)

        def argument(name: str, value: object) -> Argument:
            if name in whole.keywords.keys() | {*op.keywords} and not source.reads(name):
                return Known(None)
            return self.code(value, self._unit.type_of(annotations.get(name, Any)))

        parameters = inspect.signature(function).parameters.values()
        names = [x.name for x in parameters if x.kind <= x.POSITIONAL_OR_KEYWORD]
        given = (*whole.args, *terms[:split])
        named = whole.keywords | dict(zip(op.keywords, terms[split:]))
        return call(
            self._unit,
            function,
            *map(argument, names + [""] * len(given), given),
            **{name: argument(name, value) for name, value in named.items()},
        )
