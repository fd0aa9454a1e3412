"""The C++ that tests a request against the guards of the variants."""

from collections.abc import Iterable, Mapping, Sequence
from typing import cast

import attrs

from tilecore.export import cpp
from tilecore.export.planner.terms import Block
from tilecore.export.planner.types import ATOM
from tilecore.export.request import Request
from tilecore.export.variants.variables import kind_of
from tilecore.values.expr import Expr

_LEAST_BITS = 4  # so many tests for one-element inputs become one switch
_OTHER = "it was not exported for such ranks, axes or sizes"
_HELPERS = f"""\
void Assume(bool holds, const char* reason = "{_OTHER}") {{
  Require(holds, Status::kNotExported, reason);
}}"""


@attrs.frozen(eq=False)
class Row:
    """The guards that are still to be tested, and the statement for a request that meets them."""

    guards: Mapping[Expr, object]
    answer: str

    def without(self, *terms: Expr) -> "Row":
        return Row({k: x for k, x in self.guards.items() if k not in terms}, self.answer)


def refusal(reason: str, status: str = "kNotExported") -> str:
    return f"return Fail<int>(Status::{status}, {cpp.string(reason)});"


def selection_definitions(request: Request, rows: Iterable[Row]) -> list[list[str]]:
    testable = [Row({k: x for k, x in r.guards.items() if request.has(k)}, r.answer) for r in rows]
    body = _Selection(request).lines(testable, request.block())
    given = ("const Request& request", "const Shapes& shapes")
    return [
        f"[[maybe_unused]] {_HELPERS}".split("\n"),
        [
            "// The row of kVariants whose guards hold for a request.",
            *request.function("int SelectVariant", given, body),
        ],
    ]


class _Selection:
    def __init__(self, request: Request) -> None:
        self._request = request

    def lines(self, rows: Sequence[Row], block: Block) -> list[str]:
        """Statements that end in a `return`."""
        while all(row.guards for row in rows):
            first = rows[0].guards
            shared = [term for term in first if all(term in row.guards for row in rows)]
            # Tests for one-element inputs go last, or each of their branches repeats the others.
            shared.sort(key=lambda term: kind_of(term) == "single")
            alike = [x for x in shared if all(row.guards[x] == first[x] for row in rows)]
            # What is compiled in goes first. The others keep their order, since some index a list.
            assumed = [x for x in alike if self._request.label(x)] or [*{*alike} & {*shared[:1]}]
            if not assumed:
                self._branch(rows, shared or [*first], block, bool(shared))
                return block.lines
            for term in assumed:
                label = self._request.label(term)
                test = self._request.test(term, first[term], block)
                reason = f", {cpp.string(f'compiled in: {label}')}" * bool(label)
                block.lines.append(f"Assume({test}{reason});")
            rows = [row.without(*assumed) for row in rows]
        return [*block.lines, next(row.answer for row in rows if not row.guards)]

    def _branch(
        self, rows: Sequence[Row], terms: Sequence[Expr], block: Block, are_shared: bool
    ) -> None:
        term = terms[0]
        singles = [each for each in terms if kind_of(each) == "single"]
        as_bits = are_shared and term in singles and len(singles) >= _LEAST_BITS
        tested = singles if as_bits else [term]
        groups = _grouped(rows, tested)
        rest = [row for row in rows if term not in row.guards]
        is_test = not as_bits and all(type(value) is bool for value in groups)
        # The lists that a test declares are shared with its branches, unless no test is needed.
        inner = block.inner()
        tests = {} if as_bits else {x: self._request.test(term, x, inner) for x in groups}
        bodies = self._bodies(groups, rest, inner)
        if len(bodies) == 1 and len(groups) == 2 ** len(tested) and (is_test or as_bits):
            body = next(iter(bodies))
            block.lines += [*_needed(inner.lines, body), *body]
            return
        label = self._request.label(term)
        last = [refusal(f"compiled in: {label}" if label else _OTHER)]
        if is_test and len(groups) == 2:
            shorter, longer = sorted(bodies, key=len)
            if longer[-len(shorter) :] == shorter:  # the branches meet again
                last, bodies = list(shorter), {longer[: -len(shorter)]: bodies[longer]}
            else:
                last, bodies = list(longer), {shorter: bodies[shorter]}
        elif rest:
            last = self.lines(rest, inner.inner())
        if as_bits:
            bits_text = " | ".join(f"{inner.code(x).text} << {at}" for at, x in enumerate(tested))
            inner.lines += _switch(bits_text, bodies)
        elif len(groups) > 2 and self._request.is_number(term, inner):
            inner.lines += _switch(f"{inner.code(term).exact.within(ATOM)}.value()", bodies)
        else:
            for body, values in bodies.items():
                inner.lines += _if_any([tests[each] for each in values], body)
        block.lines += [*inner.lines, *last]

    def _bodies(
        self, groups: Mapping[object, list[Row]], rest: Sequence[Row], block: Block
    ) -> dict[tuple[str, ...], list[object]]:
        """The values of a term that lead to each body."""
        bodies: dict[tuple[str, ...], list[object]] = {}
        for value, rows in groups.items():
            bodies.setdefault(tuple(self.lines([*rows, *rest], block.inner())), []).append(value)
        return bodies


def _grouped(rows: Iterable[Row], terms: Sequence[Expr]) -> dict[object, list[Row]]:
    """The rows that test these terms, by the value of the one, or the bits of the several."""
    groups: dict[object, list[Row]] = {}
    for row in rows:
        if terms[0] in row.guards:
            bits = sum(bool(row.guards[term]) << at for at, term in enumerate(terms))
            value = bits if terms[1:] else row.guards[terms[0]]
            groups.setdefault(value, []).append(row.without(*terms))
    return groups


def _if_any(tests: Sequence[str], body: Sequence[str]) -> list[str]:
    test = " || ".join(f"({each})" if "&&" in each and tests[1:] else each for each in tests)
    return cpp.block(f"if ({test})", body) if body[1:] else cpp.guarded(test, body[0])


def _needed(declarations: Sequence[str], body: Sequence[str]) -> list[str]:
    """The declarations that the body uses."""
    kept: list[str] = []
    for line in reversed(declarations):
        if line.partition(" = ")[0].split()[-1] in cpp.words("\n".join([*kept, *body])):
            kept.insert(0, line)
    return kept


def _switch(number: str, bodies: Mapping[tuple[str, ...], Sequence[object]]) -> list[str]:
    lines: list[str] = []
    for body, values in bodies.items():
        labels = [f"case {value}:" for value in sorted(cast(Sequence[int], values))]
        *rows, last = (" ".join(labels[at : at + 8]) for at in range(0, len(labels), 8))
        lines += [*rows, *(cpp.block(last, body) if body[1:] else [f"{last} {body[0]}"])]
    return cpp.block(f"switch ({number})", lines)
