"""Looping over what a kernel holds, and reading its items and truth."""

from collections.abc import Iterator
from typing import Any

from tilecore.export.kernel import ir, terms
from tilecore.export.kernel.staging.flow import Flow, nothing
from tilecore.export.kernel.staging.journal import Scope
from tilecore.export.kernel.staging.structures import as_maybe, parts_of, rebuilt
from tilecore.export.kernel.staging.values import (
    Generator,
    Maybe,
    NeedValue,
    Range,
    Replayed,
    Runtime,
    Stopped,
    Unroll,
    Unstageable,
    Visit,
    applied,
    holds_runtime,
    same,
    term_of,
    value_of,
)
from tilecore.export.kernel.staging.view import StagedView
from tilecore.values import expr
from tilecore.values.expr import Expr, Term

_MOST_UNROLLED = 4096


class Sequences(Flow):
    def truth(self, value: Any) -> Term:
        if type(value) is bool:
            return value
        value = self.resolved(value)
        if isinstance(value, Runtime):
            is_condition = terms.kind_of(value.term) == "bool"
            return self.decided(value.term if is_condition else term_of(value != 0))
        if isinstance(value, list | tuple | dict):
            return self.decided(expr.any_of(*(as_maybe(each)[0] for each in _present(value))))
        if isinstance(value, Range) and value.may_unroll:
            return self.truth(self.length(value))
        return bool(value)

    def length(self, value: Any) -> Any:
        if isinstance(value, Range):
            count = -((value.start - value.stop) // value.step)
            return value_of(expr.maximum(term_of(count), 0))
        if isinstance(value, list | tuple | dict):
            return value_of(expr.add(*(self.decided(as_maybe(x)[0]) for x in _present(value))))
        return len(value)

    def each(self, source: Any, visit: Visit, stopped: Stopped = bool, name: str = "i") -> None:
        """Visit each item, for as long as `stopped` does not hold."""

        def offer(item: Any) -> None:
            if not isinstance(item, Maybe) and stopped() is False:
                visit(item)
                return
            there, item = as_maybe(item)
            wanted = expr.all_of(there, expr.negation(self.truth(stopped())))
            self.branch(wanted, lambda: visit(item), nothing)

        if isinstance(source, Range):
            self._count(source, visit, stopped, name)
        elif isinstance(source, Replayed):
            source.generator.push(offer, stopped)
        elif isinstance(source, Generator):
            if self.truth(source.state["is_used"]) is not False:
                raise Unstageable("a generator is used a second time")
            self.changing(source.state)["is_used"] = True
            source.push(offer, stopped)
        elif isinstance(source, Iterator):
            raise Unstageable("an iterator that was made outside the kernel is used up")
        else:
            for count, item in enumerate(_present(source)):
                if self.truth(stopped()) is True:
                    break
                if count == _MOST_UNROLLED:
                    raise Unstageable(f"a loop would be unrolled over {count} times; use core.loop")
                offer(item)

    def _count(self, source: Range, visit: Visit, stopped: Stopped, name: str) -> None:
        start, stop, step = (self.resolved(x) for x in (source.start, source.stop, source.step))
        if (start >= stop) is True and same(step, 1):
            return
        counter = Runtime(self.new_variable(name))
        for bound, word in ((start, "first"), (stop, "stop")):
            if isinstance(bound, Runtime) and bound.term.args:
                self.suggest(bound.term, f"{word} {name}")

        def test() -> Term:
            if isinstance(step, Runtime):
                within = applied(terms.WITHIN, counter, stop, step)
            else:
                within = counter < stop if step > 0 else counter > stop
            return expr.all_of(term_of(within), expr.negation(self.truth(stopped())))

        try:
            loop = self.loop(test, lambda: visit(counter))
        except Unstageable:
            unknown = [x.term for x in (stop, start, step) if isinstance(x, Runtime)]
            if source.may_unroll and unknown and all(map(terms.is_uniform, unknown)):
                raise Unroll(unknown[0]) from None
            raise
        loop.counter, loop.start, loop.step = counter.term, term_of(start), term_of(step)
        self.block.append(loop)

    def generator(self, push: Any, may_repeat: bool = False) -> Generator:
        made = Generator(push, may_repeat)
        self.fresh(made.state)
        return made

    def cell(self, /, **values: Any) -> Scope:
        """Variables for a function of the library, which branches and loops join."""
        return self.fresh(Scope(values))

    def collected(self, source: Any) -> list[Any]:
        """A new list of the items. Some may be there only under a condition."""
        if isinstance(source, list | tuple):
            return self.fresh(list(source))
        found: list[Any] = self.fresh([])
        if isinstance(source, Range) and not source.may_unroll:
            raise Unstageable("a list is made from the iterations of core.loop")
        self.each(source, lambda item: self.changing(found).append(item))
        return found

    def listed(self, source: Any) -> list[Any]:
        """The items, where Python must know how many there are."""
        found = []
        for there, item in map(as_maybe, self.collected(source)):
            if isinstance(there := self.decided(there), Expr):
                raise NeedValue(there)
            found += [item] * there
        return found

    def plain(self, value: Any) -> Any:
        """An argument for a function that is not staged."""
        value = self.resolved(value)
        if isinstance(value, Generator | Range):
            value = self.listed(value)
        if isinstance(value, dict) and any(isinstance(x, Maybe) for x in value.values()):
            return {key: self.item(value, key) for key in self.listed(value)}
        if not isinstance(value, list | tuple | slice):
            return value
        if any(isinstance(each, Maybe) for each in parts_of(value) or ()):
            value = type(value)(self.listed(value))
        return rebuilt(value, self.plain, self.fresh)

    def item(self, owner: Any, key: Any) -> Any:
        if isinstance(owner, StagedView):
            return owner[self.plain(key)]
        if isinstance(owner, Range):
            owner = self.listed(owner)
        if isinstance(owner, list | tuple):
            items = self.listed(owner)
            if isinstance(key, Runtime):
                return self._chosen(items, key)
            found = items[key]
            if not isinstance(key, slice):
                return found
            return self.fresh(found) if isinstance(owner, list) else tuple(found)
        there, found = as_maybe(owner[self.key(owner, key)])
        if self.decided(there) is False:
            raise KeyError(key)
        return found

    def _chosen(self, items: list[Any], position: Runtime) -> Any:
        if all(isinstance(each, Runtime) for each in items):
            array = terms.dims([each.term for each in items])
            if array.op is not terms.DIMS:
                return value_of(expr.apply(terms.ITEM, array, term_of(position % len(items))))
        found = items[-1]
        for at in reversed(range(len(items) - 1)):
            test = self.decided(self.is_at(position, at, len(items)))
            if isinstance(test, Expr):
                found = self.joined(test, items[at], found)
            elif test:
                found = items[at]
        return found

    def is_at(self, position: Runtime, at: int, length: int) -> Term:
        """Whether an index, which may count from the end, names this item."""
        return term_of(position % length == at)

    def key(self, owner: Any, key: Any) -> Any:
        """A key for a dict. Only a cache can tell run-time numbers apart, by their form."""
        if self.is_cache(owner):
            return key
        if (number := holds_runtime(key := self.plain(key))) is not None:
            raise NeedValue(number.term)
        return key

    def equal(self, a: Any, b: Any) -> Term:
        a, b = self.resolved(a), self.resolved(b)
        are_tuples = isinstance(a, tuple) and isinstance(b, tuple)
        if are_tuples or (isinstance(a, list) and isinstance(b, list)):
            xs, ys = self.listed(a), self.listed(b)
            return len(xs) == len(ys) and expr.all_of(*map(self.equal, xs, ys))
        return self.truth(a == b)

    def contains(self, owner: Any, wanted: Any) -> Term:
        if isinstance(owner, range) and isinstance(wanted, Runtime):
            owner = Range(owner.start, owner.stop, owner.step)
        if isinstance(owner, Range) and same(owner.step, 1):
            return self.truth((owner.start <= wanted) & (wanted < owner.stop))
        is_keyed = isinstance(wanted, Runtime) and not self.is_cache(owner)
        if is_keyed or isinstance(owner, list | tuple | Generator | Range):
            items = map(as_maybe, self.collected(owner))
            return expr.any_of(*(expr.all_of(x, self.equal(wanted, y)) for x, y in items))
        if (key := self.key(owner, wanted)) not in owner:
            return False
        return self.decided(as_maybe(owner[key])[0]) if isinstance(owner, dict) else True

    def kept(self, source: Any) -> Any:
        """`list(source)`. A generator of run-time length runs again for each loop over the list."""
        mark, length = self.mark(), len(self.block)
        try:
            return self.collected(source)
        except (Unstageable, Unroll) as error:
            if not isinstance(source, Generator) or not source.may_repeat:
                raise
            failure = error
        self.undo(mark)
        del self.block[length:]
        with self.inside() as body:
            self.each(source, lambda item: None)
        if any(isinstance(each, ir.Step | ir.Signal) for each in ir.walk(body)):
            raise failure
        return Replayed(source, failure)


def _present(source: Any) -> Any:
    """A dict's keys, each under the condition of its value. Anything else stays."""
    if not isinstance(source, dict):
        return source
    return [Maybe(x.test, key) if isinstance(x, Maybe) else key for key, x in source.items()]
