"""Leaving out what nothing needs, and tidying the branches that jumps have left."""

from collections.abc import Callable

import attrs

from tilecore.export.kernel import ir, terms
from tilecore.values import expr
from tilecore.values.expr import Expr

Wanted = Callable[[ir.Statement], bool]


def sliced(block: ir.Block, wanted: Wanted) -> ir.Block:
    """The wanted statements, with the loops, branches and reads that they depend on."""
    needed: set[Expr] = set()
    while True:
        kept = _kept(block, wanted, needed)
        if (used := ir.leaves_in(kept)) <= needed:
            return kept
        needed |= used


def _kept(block: ir.Block, wanted: Wanted, needed: set[Expr]) -> ir.Block:
    found: ir.Block = []
    for each in block:
        inner = [_kept(body, wanted, needed) for body in ir.blocks_of(each)]
        if isinstance(each, ir.If):
            if any(inner):
                _add_branch(found, attrs.evolve(each, body=inner[0], orelse=inner[1]))
        elif isinstance(each, ir.Loop):
            carried = [x for x in each.carried if x.inside in needed or x.after in needed]
            if inner[0] or any(x.after in needed for x in carried):
                found.append(attrs.evolve(each, body=inner[0], carried=carried))
        elif isinstance(each, ir.Call):
            found += [attrs.evolve(each, body=inner[0])] if inner[0] else []
        elif wanted(each) or needed.intersection(ir.defined_by(each)):
            found.append(each)
    return found


def _add_branch(block: ir.Block, branch: ir.If) -> None:
    if not branch.body:
        branch.test, branch.body, branch.orelse = expr.negation(branch.test), branch.orelse, []
    last = block[-1] if block else None
    if isinstance(last, ir.If) and branch.test in (last.test, expr.negation(last.test)):
        arms = (branch.body, branch.orelse)[:: 1 if branch.test is last.test else -1]
        last.body, last.orelse = last.body + arms[0], last.orelse + arms[1]
    else:
        block.append(branch)


def inlined(block: ir.Block, is_kept: Callable[[ir.Call], bool]) -> ir.Block:
    """Put the body of each call that is not kept in its place."""
    found: ir.Block = []
    for each in block:
        inner = [inlined(body, is_kept) for body in ir.blocks_of(each)]
        if isinstance(each, ir.If):
            _add_branch(found, attrs.evolve(each, body=inner[0], orelse=inner[1]))
        elif isinstance(each, ir.Loop):
            found.append(attrs.evolve(each, body=inner[0]))
        elif not isinstance(each, ir.Call):
            found.append(each)
        else:
            call = attrs.evolve(each, body=inner[0])
            if len(call.body) == 1 and isinstance(only := call.body[0], ir.Call):
                # A function that only calls another lends it its name.
                call = attrs.evolve(call, body=only.body, doc=call.doc or only.doc)
            if is_kept(call):
                found.append(call)
                continue
            first, *others = call.body
            found += [attrs.evolve(first, remarks=(*call.remarks, *first.remarks)), *others]
    return found


def escaping(block: ir.Block) -> set[Expr]:
    """The variables that are read outside the block that sets them."""
    found: set[Expr] = set()

    def visit(body: ir.Block, visible: frozenset[Expr]) -> None:
        for each in body:
            visible |= frozenset(ir.defined_by(each))
            inner = [ir.defined_by(x) for x in each.body] if isinstance(each, ir.Loop) else []
            used = {x for term in ir.own_terms(each) for x in terms.locals_of(term)}
            found.update(used.difference(visible, *inner))
            for part in ir.blocks_of(each):
                visit(part, visible)

    visit(block, frozenset())
    return found
