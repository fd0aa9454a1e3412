"""What a call that stays a function must be given."""

from collections.abc import Iterable, Iterator, Mapping

from tilecore.export.kernel import ir, terms
from tilecore.values import expr
from tilecore.values.expr import Expr, Term


class Parameters:
    def __init__(self, names: Mapping[Expr, ir.Name]) -> None:
        self._names = names
        self._found: dict[ir.Call, dict[Expr, str]] = {}

    def roots(self, block: Iterable[ir.Statement]) -> Iterator[Term]:
        """The terms that these statements evaluate. Of a call, those are its arguments."""
        for each in block:
            if isinstance(each, ir.Call):
                yield from self.of(each)
                continue
            yield from ir.own_terms(each)
            for inner in ir.blocks_of(each):
                yield from self.roots(inner)

    def of(self, call: ir.Call) -> dict[Expr, str]:
        """Those of Python's arguments that it uses, and any other variable of its caller."""
        if call not in self._found:
            self._found[call] = self._used(call)
        return self._found[call]

    def _used(self, call: ir.Call) -> dict[Expr, str]:
        own = {x for each in ir.walk(call.body) for x in ir.defined_by(each)}
        given = {x: name for x, name in call.args.items() if _may_pass(x)}
        arrays = {terms.bare(y): x for x in given if x.op is terms.DIMS for y in terms.parts_of(x)}
        inner = {*own, *given, *arrays}
        used: dict[Expr, None] = {}
        seen: set[Expr] = set()

        def visit(term: Term) -> None:
            if not isinstance(term, Expr) or term in seen:
                return
            seen.add(term)
            if term in given:
                used[term] = None
            elif term in arrays and terms.locals_of(term):
                used[arrays[term]] = None
            elif self._is_callers(term, inner):
                used[term] = None
            elif not self.is_settled(term):
                for part in terms.parts_of(term):
                    visit(part)

        for root in self.roots(call.body):
            visit(root)
        others = {x: self._names[x].text for x in used if x not in given}
        return {x: name for x, name in given.items() if x in used} | others

    def _is_callers(self, term: Expr, inner: set[Term]) -> bool:
        """Whether it has a name and changes by pass, but owes nothing to the function."""
        if term not in self._names or not terms.locals_of(term) or terms.kind_of(term) == "view":
            return False
        return inner.isdisjoint(each for each in expr.walk([term]) if terms.locals_of(each))

    def is_settled(self, term: Expr) -> bool:
        """Whether it is a number that Python has named, and that no pass changes."""
        name = self._names.get(term)
        is_number = terms.kind_of(term) in ("int", "bool", "float")
        return is_number and name is not None and name.is_assigned and not terms.locals_of(term)


def _may_pass(term: Expr) -> bool:
    """A register is a member, which a function may write."""
    return terms.kind_of(term) != "buffer"
