"""Python's expressions."""

import ast
import functools
import operator
from collections.abc import Callable
from typing import Any

from tilecore.export.kernel.staging.calls import Calls, vars_of
from tilecore.export.kernel.staging.flow import nothing
from tilecore.export.kernel.staging.frames import Closure, Frame, is_staged
from tilecore.export.kernel.staging.values import (
    Generator,
    Runtime,
    Split,
    Stopped,
    Unstageable,
    Visit,
    is_number,
    same,
    term_of,
    value_of,
)
from tilecore.export.kernel.staging.view import StagedView
from tilecore.export.python_source import Definition
from tilecore.kernel.core import Core
from tilecore.values import expr
from tilecore.values.expr import Term

OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.MatMult: operator.matmul,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
}
_INNER = "<comprehension>"
_OPPOSITES: dict[type, type] = {ast.NotEq: ast.Eq, ast.NotIn: ast.In, ast.IsNot: ast.Is}
_CONVERSIONS: dict[int, Callable[[Any], str]] = {ord("s"): str, ord("r"): repr, ord("a"): ascii}


class Expressions(Calls):
    def value(self, node: ast.expr, frame: Frame) -> Any:
        return self.resolved(self.unread(node, frame))

    def unread(self, node: ast.expr, frame: Frame) -> Any:
        """A value that is only passed on, so that it may still be one of two."""
        value = functools.partial(self.value, frame=frame)
        match node:
            case ast.Constant(constant):
                return constant
            case ast.Name(name):
                return frame.get(name)
            case ast.Attribute(owner, name):
                return self.attribute(value(owner), name)
            case ast.Subscript(owner, key):
                return self._subscript(value(owner), value(key))
            case ast.Slice(lower, upper, step):
                return slice(*(None if x is None else value(x) for x in (lower, upper, step)))
            case ast.Tuple(parts):
                return tuple(self._spread(parts, frame))
            case ast.List(parts):
                return self.fresh(self._spread(parts, frame))
            case ast.Set(parts):
                return self.call(set, [self._spread(parts, frame)], {})
            case ast.Dict(keys, values):
                found: dict[Any, Any] = self.fresh({})
                for k, v in zip(keys, values):
                    found.update({self.key(found, value(k)): value(v)} if k else value(v))
                return found
            case ast.BinOp(left, op, right):
                return self.operate(op, value(left), value(right))
            case ast.UnaryOp(ast.Not(), operand):
                return value_of(expr.negation(self.test(operand, frame)))
            case ast.UnaryOp(op, operand):
                return OPERATORS[type(op)](value(operand))
            case ast.BoolOp(op, [first, *others]):
                head, rest = value(first), ast.BoolOp(op, others) if others[1:] else others[0]
                arms = (lambda: value(rest)), (lambda: head)
                return self.branch(self.truth(head), *arms[:: 1 if type(op) is ast.And else -1])
            case ast.IfExp(test, yes, no):
                return self.branch(self.test(test, frame), lambda: value(yes), lambda: value(no))
            case ast.Compare(left, ops, rights):
                return self._chain(value(left), ops, rights, frame)
            case ast.NamedExpr(ast.Name(name), source):
                self.bind(name, result := value(source), frame)
                while _INNER in frame.names:
                    self.bind(name, result, frame := frame.outer)
                return result
            case ast.Lambda():
                return self.closure(node, frame)
            case ast.JoinedStr(parts):
                return "".join(map(value, parts))
            case ast.FormattedValue(source, conversion, spec):
                shown = self.key(None, value(source))
                shown = _CONVERSIONS[conversion](shown) if conversion in _CONVERSIONS else shown
                return format(shown, value(spec) if spec else "")
            case ast.GeneratorExp(item, loops):
                return self._comprehension(item, loops, frame)
            case ast.ListComp(item, loops):
                return self.kept(self._comprehension(item, loops, frame, may_repeat=True))
            case ast.SetComp(item, loops):
                return self.call(set, [self._comprehension(item, loops, frame)], {})
            case ast.DictComp(key, item, loops):
                made: dict[Any, Any] = self.fresh({})
                pairs = self._comprehension(ast.Tuple([key, item]), loops, frame)
                self.each(pairs, lambda pair: self._set_item(made, *pair))
                return made
            case ast.Yield(item) if frame.on_yield:
                return frame.on_yield(None if item is None else value(item))
            case ast.YieldFrom(source) if frame.on_yield:
                return self.each(value(source), frame.on_yield, frame.abandoned)
            case ast.Call():
                return self._call(node, frame)
        raise Unstageable(f"`{ast.unparse(node)}` cannot be staged")

    def test(self, node: ast.expr, frame: Frame) -> Term:
        """Only the truth of an expression, so that `view and n` needs no joining."""
        if not isinstance(node, ast.BoolOp):
            return self.truth(self.unread(node, frame))
        first, *others = node.values
        rest, is_or = (
            ast.BoolOp(node.op, others) if others[1:] else others[0],
            type(node.op) is ast.Or,
        )
        arms = (lambda: value_of(self.test(rest, frame))), (lambda: is_or)
        return self.truth(self.branch(self.test(first, frame), *arms[:: -1 if is_or else 1]))

    def attribute(self, owner: Any, name: str) -> Any:
        member = vars_of(type(owner), name)
        if isinstance(member, property) and is_staged(member.fget):
            return self.call(member.fget, [owner], {})
        if isinstance(member, functools.cached_property) and self.is_made_here(owner):
            if name not in vars(owner):
                found = self.call(member.func, [owner], {})
                vars(self.changing(owner))[name] = found
            return vars(owner)[name]
        return getattr(owner, name)

    def operate(self, op: ast.AST, a: Any, b: Any) -> Any:
        found = OPERATORS[type(op)](a, b)
        return self.fresh(found) if isinstance(found, list | dict | set) else found

    def bind(self, name: str, value: Any, frame: Frame) -> None:
        self.changing(frame.owner(name).names)[name] = self.named(name, value, frame)

    def assign(self, target: ast.expr, value: Any, frame: Frame) -> None:
        match target:
            case ast.Name(name):
                self.bind(name, value, frame)
            case ast.Attribute(source, name):
                owner = self.value(source, frame)
                if isinstance(member := vars_of(type(owner), name), property):
                    self.call(member.fset, [owner, value], {})
                else:
                    setattr(self.changing(owner), name, self.named(name, value, frame))
            case ast.Subscript(source, key):
                self._set_item(self.value(source, frame), self.value(key, frame), value)
            case ast.Tuple(parts) | ast.List(parts):
                items = self.listed(self.resolved(value))
                for at, part in enumerate(parts):
                    if isinstance(part, ast.Starred):
                        stop = len(items) - (len(parts) - at - 1)
                        items[at:stop] = [self.fresh(items[at:stop])]
                for part, item in zip(parts, items, strict=True):
                    self.assign(part.value if isinstance(part, ast.Starred) else part, item, frame)

    def closure(self, node: Definition, frame: Frame) -> Closure:
        spec = node.args
        ordered = [*spec.posonlyargs, *spec.args]
        pairs = [*zip(ordered[::-1], spec.defaults[::-1]), *zip(spec.kwonlyargs, spec.kw_defaults)]
        defaults = {name.arg: self.value(given, frame) for name, given in pairs if given}
        return Closure(node, frame, frame.file, defaults, self.enter)

    def _subscript(self, owner: Any, key: Any) -> Any:
        method = vars_of(type(owner), "__getitem__")
        if is_staged(method) and self.is_made_here(owner):
            return self.call(method, [owner, key], {})
        return self.item(owner, key)

    def _set_item(self, owner: Any, key: Any, value: Any) -> None:
        if not isinstance(owner, list):
            self.changing(owner)[self.key(owner, key)] = value
            return
        self.refill(owner, self.listed(owner))
        if not isinstance(key, Runtime):
            owner[key] = self.listed(value) if isinstance(key, slice) else value
            return
        for at, old in enumerate(owner):
            here = self.is_at(key, at, len(owner))
            owner[at] = self.branch(here, lambda: value, functools.partial(self.resolved, old))

    def _chain(self, a: Any, ops: list[ast.cmpop], rights: list[ast.expr], frame: Frame) -> Any:
        b = self.value(rights[0], frame)
        holds = self._compare(type(ops[0]), a, b)
        if len(ops) == 1:
            return value_of(holds)
        return self.branch(holds, lambda: self._chain(b, ops[1:], rights[1:], frame), bool)

    def _compare(self, op: type, a: Any, b: Any) -> Term:
        if op in _OPPOSITES:
            return expr.negation(self._compare(_OPPOSITES[op], a, b))
        if op is ast.Eq:
            return self.equal(a, b)
        if op is ast.In:
            return self.contains(b, a)
        if op is not ast.Is:
            return self.truth(OPERATORS[op](a, b))
        if isinstance(a, StagedView) and isinstance(b, StagedView):
            if a is b or a.term is b.term:
                return True
            for each in (a.home.term, b.home.term):
                if each.op is expr.CHOICE and isinstance(each.args[0], expr.Expr):
                    raise Split(each.args[0])
            if same(a.home, b.home) or a.home.term.args or b.home.term.args:
                raise Unstageable("`is` cannot tell views of one buffer apart")
        if is_number(a) and is_number(b) and Runtime in (type(a), type(b)):
            return term_of(a == b)
        return a is b

    def _spread(self, parts: list[ast.expr], frame: Frame) -> list[Any]:
        found = []
        for part in parts:
            if isinstance(part, ast.Starred):
                found += self.collected(self.value(part.value, frame))
            else:
                found.append(self.value(part, frame))
        return found

    def _comprehension(
        self, item: ast.expr, loops: list[ast.comprehension], outer: Frame, may_repeat: bool = False
    ) -> Generator:
        first = self.value(loops[0].iter, outer)
        now = dict(outer.names) if may_repeat else {}  # it may run when these have changed

        def push(visit: Visit, stopped: Stopped) -> None:
            frame = Frame(self.cell(**now | {_INNER: True}), outer, outer.file, outer.depth + 2)

            def descend(level: int) -> None:
                if level == len(loops):
                    return visit(self.value(item, frame))
                loop = loops[level]

                def one(each: Any) -> None:
                    self.assign(loop.target, each, frame)
                    tests = ast.BoolOp(ast.And(), [ast.Constant(True), *loop.ifs])
                    wanted = self.test(tests, frame) if loop.ifs else True
                    self.branch(wanted, lambda: descend(level + 1), nothing)

                source = self.value(loop.iter, frame) if level else first
                return self.each(source, one, stopped, getattr(loop.target, "id", "i"))

            descend(0)

        return self.generator(push, may_repeat)

    def _call(self, node: ast.Call, frame: Frame) -> Any:
        function = self.value(node.func, frame)
        if isinstance(getattr(function, "__self__", 0), Core) and function.__name__ == "require":
            return None  # its message would need real values
        if function is super and not node.args:
            return super(frame.get("__class__"), _first_argument(frame))
        args, named = self.listed(self._spread(node.args, frame)), dict[str, Any]()
        for each in node.keywords:
            given = self.value(each.value, frame)
            named.update({each.arg: given} if each.arg else given)
        return self.call(function, args, named)


def _first_argument(frame: Frame) -> Any:
    return next(value for name, value in frame.names.items() if not name.startswith("<"))
