"""Run-time control flow: stage both arms, undo what each changed, and join the results."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from tilecore.export.kernel import ir, terms
from tilecore.export.kernel.staging.journal import Journal, Scope, contents_of
from tilecore.export.kernel.staging.structures import as_maybe, rebuilt, zipped
from tilecore.export.kernel.staging.values import (
    MISSING,
    Either,
    Maybe,
    NeedValue,
    Pin,
    Runtime,
    Split,
    Spoiled,
    Unstageable,
    as_float,
    is_float,
    is_number,
    same,
    term_of,
    value_of,
)
from tilecore.export.kernel.staging.view import StagedView
from tilecore.values import expr
from tilecore.values.expr import Expr, Term

_LOGIC: dict[expr.Op, Callable[..., Term]] = {
    expr.NOT: expr.negation,
    expr.AND: expr.all_of,
    expr.OR: expr.any_of,
}
_negation = lru_cache(maxsize=2**14, typed=True)(expr.negation)


class Raised(Exception):
    """The kernel has a `raise` here."""


def nothing() -> None:
    """An empty arm."""


class Flow(Journal):
    """The block that is being written, and the conditions that are known to hold there."""

    def __init__(self, pins: dict[Expr, int]) -> None:
        super().__init__()
        self.block: ir.Block = []
        self.names: dict[Expr, ir.Name] = {}
        self.loop_depth = 0
        self.allocated = Scope()  # how many buffers of each name there are
        self._pins = pins
        self._known: dict[Term, bool] = {}
        self._decided: dict[Expr, Term] = {}  # under those
        for term, value in pins.items():
            if terms.kind_of(term) == "bool":
                self._assume(term, bool(value))

    def new_variable(self, name: str, kind: terms.Kind = "int") -> Expr:
        made = terms.local(self.tick(), kind)
        self.names[made] = ir.Name(0, name)
        return made

    def suggest(self, term: Expr, name: str) -> None:
        """A name for a term that Python may not name."""
        if isinstance(named := terms.bare(term), Expr):
            self.names.setdefault(named, ir.Name(2, name, is_assigned=True))

    # Conditions

    def decided(self, test: Term) -> Term:
        """A condition, less what the enclosing ones settle."""
        if not isinstance(test, Expr):
            return bool(test)
        if test in self._known:
            return self._known[test]
        if test.op in _LOGIC and test not in self._decided:
            parts = tuple(map(self.decided, test.args))
            self._decided[test] = test if parts == test.args else _LOGIC[test.op](*parts)
        return self._decided.get(test, test)

    def resolved(self, value: Any) -> Any:
        """A value that is about to be read, as the known conditions make it."""
        while isinstance(value, Either):
            if isinstance(test := self.decided(value.test), Expr):
                raise Split(test)
            value = value.yes if test else value.no
        if isinstance(value, Spoiled):
            raise Unstageable(value.reason)
        if isinstance(value, StagedView):
            return value if value.is_settled and not self._pins else rebuilt(value, self.resolved)
        return value_of(self._settled(value.term)) if isinstance(value, Runtime) else value

    def _settled(self, term: Term) -> Term:
        if not isinstance(term, Expr):
            return term
        if term.op is terms.ITEM and not self._pins:
            return term
        if terms.kind_of(term) == "bool":
            return self.decided(term)
        if term.op is expr.CHOICE and not isinstance(test := self.decided(term.args[0]), Expr):
            return self._settled(term.args[1 if test else 2])
        inner = terms.bare(term)
        return self._pins.get(inner, term) if isinstance(inner, Expr) else term

    def _settled_if(self, test: Term, term: Term) -> Term:
        if not isinstance(term, Expr) or (
            term.op is not expr.CHOICE and terms.kind_of(term) != "bool"
        ):
            return self._settled(term)
        with self._assuming(test):
            return self._settled(term)

    @contextmanager
    def _assuming(self, test: Term) -> Iterator[None]:
        saved = self._known, self._decided
        self._known, self._decided = dict(self._known), {}
        self._assume(test, True)
        try:
            yield
        finally:
            self._known, self._decided = saved

    @contextmanager
    def inside(self) -> Iterator[ir.Block]:
        saved, self.block = self.block, []
        try:
            yield self.block
        finally:
            self.block = saved

    def _assume(self, test: Term, value: bool) -> None:
        if not isinstance(test, Expr) or test in self._known:
            return
        self._known[test], self._known[_negation(test)] = value, not value
        if test.op in (expr.EQUAL, expr.UNEQUAL):
            self._assume(expr.apply(test.op, *test.args[::-1]), value)
        elif test.op is expr.NOT:
            inner = self._known.pop(test.args[0])
            self._assume(test.args[0], inner)
        elif test.op is (expr.AND if value else expr.OR):
            for part in test.args:
                self._assume(part, value)
        # Of `a or b`, one may now be all that is left.
        for clause, holds in list(self._known.items()):
            if isinstance(clause, Expr) and clause.op is (expr.OR if holds else expr.AND):
                left = [x for x in clause.args if self._known.get(x, holds) == holds]
                if len(left) == 1:
                    self._assume(left[0], holds)

    # Branches

    def statement(self, run: Callable[[], Any]) -> Any:
        """Run a statement. If it needs to know a condition, run it once for each answer."""
        mark, length = self.mark(), len(self.block)
        try:
            return run()
        except NeedValue as need:
            term = need.term
            is_condition = terms.kind_of(term) == "bool"
            if terms.is_uniform(term) and not isinstance(need, Split):
                raise Pin(term) from None
        if not is_condition or term in self._known or terms.newest(term) > mark.clock:
            raise Unstageable(
                "Python needs the value of a number that differs by iteration or core"
            )
        self.undo(mark)
        del self.block[length:]
        return self.branch(term, lambda: self.statement(run), lambda: self.statement(run))

    def branch(self, test: Term, yes: Callable[[], Any], no: Callable[[], Any]) -> Any:
        if not isinstance(test := self.decided(test), Expr):
            return yes() if test else no()
        body, a, first = self._arm(test, test, yes)
        orelse, b, second = self._arm(test, _negation(test), no)
        if body or orelse:
            self.block.append(ir.If(test, body, orelse))
        for key, (holder, _) in (first | second).items():
            before = contents_of(holder)
            left, right = (each[key][1] if key in each else before for each in (first, second))
            self.refill(holder, self._joined_contents(test, holder, left, right))
        return self.joined(test, a, b)

    def _arm(
        self, test: Expr, assumed: Term, run: Callable[[], Any]
    ) -> tuple[ir.Block, Any, dict[int, tuple[Any, Any]]]:
        mark = self.mark()
        with self._assuming(assumed), self.inside() as body:
            try:
                result = run()
            except Exception as error:
                if terms.is_uniform(test) and not isinstance(error, Raised):
                    raise Pin(test) from None  # the example may never come this way
                if not isinstance(error, Raised | LookupError):
                    raise
                self.undo(mark)
                body[:], result = [ir.Signal("trap")], MISSING
        return body, result, self.undo(mark)

    def joined(self, test: Expr, a: Any, b: Any) -> Any:
        def leaf(x: Any, y: Any) -> Any:
            if isinstance(x, Maybe) or isinstance(y, Maybe):
                (here, x), (there, y) = as_maybe(x), as_maybe(y)
                present, item = terms.chosen(test, here, there), self.joined(test, x, y)
                return Maybe(present, item) if isinstance(present, Expr) else item
            if not is_number(x) or not is_number(y):
                return Either(test, x, y)
            if is_float(x) or is_float(y):
                x, y = as_float(x), as_float(y)
            first = self._settled_if(test, term_of(x))
            second = self._settled_if(_negation(test), term_of(y))
            return value_of(terms.chosen(test, first, second))

        if a is MISSING or b is MISSING:
            return b if a is MISSING else a
        return zipped(a, b, leaf, self.fresh)

    def _joined_contents(self, test: Expr, holder: Any, a: Any, b: Any) -> Any:
        if isinstance(holder, list):
            if len(a) == len(b):
                return [self.joined(test, x, y) for x, y in zip(a, b)]
            shared = 0
            while shared < min(len(a), len(b)) and same(a[shared], b[shared]):
                shared += 1
            arms = ((test, a), (_negation(test), b))
            rest = ((arm, *as_maybe(x)) for arm, items in arms for x in items[shared:])
            tests = ((expr.all_of(arm, there), item) for arm, there, item in rest)
            return a[:shared] + [Maybe(x, item) for x, item in tests if isinstance(x, Expr)]
        keys = a | b if len(a) >= len(b) else b | a
        if isinstance(holder, set) and a == b:
            return a
        is_dict = _has_fixed_keys(holder)
        if isinstance(holder, set) or (
            is_dict and any([k for k in keys if k in x] != [*x] for x in (a, b))
        ):
            if terms.is_uniform(test):
                raise Pin(test)
            raise Unstageable("a set or the order of a dict differs by iteration or core")
        absent = Maybe(False, MISSING) if is_dict else MISSING
        return {k: self.joined(test, a.get(k, absent), b.get(k, absent)) for k in keys}

    # Loops

    def loop(self, test: Callable[[], Term], run: Callable[[], Any]) -> ir.Loop:
        """Stage a body again and again, until all that it changes is a variable."""
        starts: dict[Expr, Term] = {}
        places: list[tuple[Any, Any]] = []
        while True:
            mark, updates, size = self.mark(), dict[Expr, Term](), len(starts) + len(places)
            self.loop_depth += 1
            try:
                with self.inside() as body:
                    condition = test()
                    if body:
                        raise Unstageable("the condition of a loop takes steps")
                    with self._assuming(condition):
                        run()
            finally:
                self.loop_depth -= 1
            changed = self.undo(mark).values()
            for holder, after in changed:
                before = contents_of(holder)
                for key in _carried_keys(holder, before, after):
                    before[key] = self._carried(key, before[key], after[key], starts, updates)
                    if not any(h is holder and k == key for h, k in places):
                        places.append((holder, key))
                self.refill(holder, before)
            if len(starts) + len(places) == size:
                break
        for holder, after in changed:
            if isinstance(after, dict):
                lost = Spoiled("a value that a run-time loop makes is read after that loop")
                self.refill(holder, dict.fromkeys(after, lost) | contents_of(holder))
        ends = {x: self.new_variable(self.names[x].text, terms.kind_of(x)) for x in starts}

        def ended(value: Any) -> Any:
            if isinstance(value, Runtime):
                return Runtime(ends.get(value.term, value.term))
            return rebuilt(value, ended, self.fresh)

        for holder, key in places:
            contents = contents_of(holder)
            contents[key] = ended(contents[key])
            self.refill(holder, contents)
        carried = [ir.Carried(x, start, updates.get(x, x), ends[x]) for x, start in starts.items()]
        return ir.Loop(condition, body, carried)

    def _carried(
        self, key: Any, old: Any, new: Any, starts: dict[Expr, Term], updates: dict[Expr, Term]
    ) -> Any:
        name = key.strip("<>") if isinstance(key, str) else "item"

        def leaf(x: Any, y: Any) -> Any:
            if not is_number(x) or not is_number(y):
                return Spoiled(f"a run-time loop changes what kind of thing `{name}` is")
            start, update = term_of(x), term_of(y)
            kinds = terms.kind_of(start), terms.kind_of(update)
            kind = max(kinds, key=["bool", "int", "float", "buffer"].index)
            if not isinstance(start, Expr) or start not in starts or kind != kinds[0]:
                inside = self.new_variable(name, kind)
                starts[inside] = starts.get(start, start) if isinstance(start, Expr) else start
                start = inside
            updates[start] = update
            return Runtime(start)

        return zipped(old, new, leaf, self.fresh)


def _has_fixed_keys(holder: Any) -> bool:
    return isinstance(holder, dict) and not isinstance(holder, Scope)


def _carried_keys(holder: Any, before: Any, after: Any) -> list[Any]:
    """The places that a pass has changed, and that the next may read."""
    is_sized = isinstance(holder, list | set) or _has_fixed_keys(holder)
    if is_sized and len(before) != len(after):
        raise Unstageable(f"a {type(holder).__name__} grows in a run-time loop")
    if isinstance(holder, set):
        return []
    keys = range(len(before)) if isinstance(holder, list) else list(before)
    alive = (key for key in keys if not isinstance(before[key], Spoiled))
    return [key for key in alive if not same(before[key], after[key])]
