"""Python's statements."""

import ast
import functools
from typing import Any

import attrs

from tilecore.export.kernel import ir, terms
from tilecore.export.kernel.staging.expressions import Expressions
from tilecore.export.kernel.staging.flow import Raised, nothing
from tilecore.export.kernel.staging.frames import BROKE, RESULT, RETURNED, SKIPS, File, Frame
from tilecore.export.kernel.staging.values import Runtime, Unroll, Unstageable, value_of
from tilecore.export.kernel.staging.view import StagedView
from tilecore.values import expr
from tilecore.values.expr import Expr, Term

_MOST_PASSES = 4096  # of a `while` that is unrolled


class Stager(Expressions):
    """`place` is the innermost statement that `error` has passed."""

    error: Exception | None = None
    place: tuple[File, int]

    def run(self, body: list[ast.stmt], frame: Frame) -> None:
        waiting: tuple[str, ...] = ()  # comments on a view, which go with the next step
        for at, node in enumerate(body):
            jumps = (frame.names[each] for each in (RETURNED, BROKE, SKIPS))
            tests = [each for each in (*jumps, frame.abandoned()) if each is not False]
            left = expr.any_of(*map(self.truth, tests))
            if left is not False:
                self.branch(left, nothing, functools.partial(self.run, body[at:], frame))
                return
            length = len(self.block)
            try:
                self.statement(functools.partial(self._do, node, frame))
            except Exception as error:
                if error is not self.error and node.end_lineno:
                    self.error, self.place = error, (frame.file, node.lineno)
                raise
            if node.end_lineno and (remarks := (*waiting, *frame.file.remarks(node))):
                waiting = self._remark(node, remarks, self.block[length:], frame)

    def _remark(
        self, node: ast.stmt, remarks: tuple[str, ...], written: ir.Block, frame: Frame
    ) -> tuple[str, ...]:
        """Returns those that have no place yet."""
        if written:
            written[0].remarks = (*remarks, *written[0].remarks)
        elif isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Name):
            if isinstance(value := frame.get(target.id), StagedView):
                return remarks
            term = terms.bare(value.term) if isinstance(value, Runtime) else None
            if isinstance(term, Expr) and term in self.names:
                self.names[term] = attrs.evolve(self.names[term], remarks=remarks)
        return ()

    def _do(self, node: ast.stmt, frame: Frame) -> None:
        match node:
            case ast.Expr(source):
                self.unread(source, frame)
            case ast.Assign(targets, source):
                found = self.unread(source, frame)
                for target in targets:
                    self.assign(target, found, frame)
            case ast.AnnAssign(target, _, source):
                if source is not None:
                    self.assign(target, self.unread(source, frame), frame)
            case ast.AugAssign():
                self._update(node, frame)
            case ast.If(test, body, orelse):
                self._note_cache(node, frame)
                arms = (functools.partial(self.run, arm, frame) for arm in (body, orelse))
                self.branch(self.test(test, frame), *arms)
            case ast.For() | ast.While():
                self._loop(node, frame)
            case ast.Match(subject, cases):
                self._match(self.value(subject, frame), cases, frame)
            case ast.FunctionDef(name):
                function = self.closure(node, frame)
                for decorator in reversed(node.decorator_list):
                    function = self.call(self.value(decorator, frame), [function], {})
                self.bind(name, function, frame)
            case ast.Return(source):
                result = None if source is None else self.unread(source, frame)
                self.changing(frame.names).update({RESULT: result, RETURNED: True})
            case ast.Break() | ast.Continue():
                self.changing(frame.names)[BROKE if isinstance(node, ast.Break) else SKIPS] = True
            case ast.Nonlocal(names):
                frame.nonlocals.update(names)
            case ast.Raise():
                raise Raised(ast.unparse(node))
            case ast.Assert() | ast.Pass():
                pass
            case _:
                raise Unstageable(f"`{ast.unparse(node).split()[0].strip(':')}` cannot be staged")

    def _update(self, node: ast.AugAssign, frame: Frame) -> None:
        old, given = self.value(node.target, frame), self.value(node.value, frame)
        if isinstance(old, list | dict | set):  # changed in place
            is_added = isinstance(old, list) and isinstance(node.op, ast.Add)
            self.refill(
                old, self.operate(node.op, old, self.collected(given) if is_added else given)
            )
        else:
            self.assign(node.target, self.operate(node.op, old, given), frame)

    def _note_cache(self, node: ast.If, frame: Frame) -> None:
        """`if key not in cache: cache[key] = ...`"""
        match node:
            case ast.If(
                ast.Compare(key, [ast.NotIn()], [cache]),
                [*_, ast.Assign([*_, ast.Subscript(owner, index)])],
                [],
            ) if [*map(_text, (key, cache))] == [*map(_text, (index, owner))]:
                if isinstance(holder := self.value(cache, frame), dict):
                    self.as_cache(holder)

    def _loop(self, node: ast.For | ast.While, frame: Frame) -> None:
        names = frame.names

        def stopped() -> Any:
            jumps = names[RETURNED], names[BROKE], frame.abandoned()
            return value_of(expr.any_of(*map(self.truth, jumps)))

        def one_pass(*item: Any) -> None:
            if isinstance(node, ast.For):
                self.assign(node.target, item[0], frame)
            self.run(node.body, frame)
            if names[SKIPS] is not False:
                self.changing(names)[SKIPS] = False

        if isinstance(node, ast.For):
            self.each(
                self.value(node.iter, frame), one_pass, stopped, getattr(node.target, "id", "i")
            )
        else:
            self._while(node.test, one_pass, stopped, frame)
        broke = names[BROKE]
        self.changing(names)[BROKE] = False
        if node.orelse:
            self.branch(self.truth(broke), nothing, lambda: self.run(node.orelse, frame))

    def _while(self, condition: ast.expr, one_pass: Any, stopped: Any, frame: Frame) -> None:
        def test() -> Term:
            going = functools.partial(self.test, condition, frame)
            return self.truth(self.branch(self.truth(stopped()), bool, lambda: value_of(going())))

        for _ in range(_MOST_PASSES):
            mark, length = self.mark(), len(self.block)
            if (holds := test()) is not True:
                break
            one_pass()
        else:
            raise Unstageable(f"a loop would be unrolled over {_MOST_PASSES} times; use core.loop")
        if isinstance(holds, Expr):
            self.undo(mark)
            del self.block[length:]
            try:
                self.block.append(self.loop(test, one_pass))
            except Unstageable:
                if terms.is_uniform(holds):
                    raise Unroll(holds) from None
                raise

    def _match(self, subject: Any, cases: list[ast.match_case], frame: Frame) -> None:
        if not cases:
            return
        case, fits = cases[0], self._fits(cases[0].pattern, subject, frame)
        if (guard := case.guard) is not None:
            fits = self.truth(self.branch(fits, lambda: value_of(self.test(guard, frame)), bool))
        self.branch(
            fits, lambda: self.run(case.body, frame), lambda: self._match(subject, cases[1:], frame)
        )

    def _fits(self, pattern: ast.pattern, value: Any, frame: Frame) -> Term:
        """The condition that a value fits a pattern, whose names it sets."""
        value = self.resolved(value)
        pairs: list[tuple[ast.pattern, Any]]
        match pattern:
            case ast.MatchValue(source):
                return self.equal(value, self.value(source, frame))
            case ast.MatchSingleton(constant):
                is_condition = constant is not None and self.call(isinstance, [value, bool], {})
                return self.equal(value, constant) if is_condition else value is constant
            case ast.MatchAs(inner, name):
                fits = True if inner is None else self._fits(inner, value, frame)
                if name and fits is not False:
                    self.bind(name, value, frame)
                return fits
            case ast.MatchStar(name):
                return self._fits(ast.MatchAs(None, name), value, frame)
            case ast.MatchOr([first, *others]):
                rest = ast.MatchOr(others) if others[1:] else others[0]
                arms = (lambda: True), (lambda: value_of(self._fits(rest, value, frame)))
                return self.truth(self.branch(self._fits(first, value, frame), *arms))
            case ast.MatchSequence(parts) if isinstance(value, list | tuple):
                items = self.listed(value)
                for at, part in enumerate(parts):
                    if isinstance(part, ast.MatchStar) and len(items) >= len(parts) - 1:
                        stop = len(items) - (len(parts) - at - 1)
                        items[at:stop] = [self.fresh(items[at:stop])]
                if len(items) != len(parts):
                    return False
                pairs = list(zip(parts, items))
            case ast.MatchMapping(keys, parts, None) if isinstance(value, dict):
                wanted = [self.value(key, frame) for key in keys]
                if any(key not in value for key in wanted):
                    return False
                pairs = [(part, value[key]) for part, key in zip(parts, wanted)]
            case ast.MatchMapping(rest=str()):
                raise Unstageable("`**` in a pattern cannot be staged")
            case ast.MatchClass(source, parts, names, named):
                if not self.call(isinstance, [value, kind := self.value(source, frame)], {}):
                    return False
                ordered = getattr(kind, "__match_args__", None)
                found = [value] if ordered is None else [self.attribute(value, x) for x in ordered]
                pairs = [*zip(parts, found), *zip(named, (self.attribute(value, x) for x in names))]
            case _:
                return False
        return expr.all_of(*(self._fits(part, item, frame) for part, item in pairs))


_text = functools.lru_cache(maxsize=1024)(ast.unparse)
