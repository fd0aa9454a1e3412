"""The statements of a staged kernel. Their values are the terms of terms.py."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import attrs

from tilecore.device.log import Pipe
from tilecore.export.kernel import terms
from tilecore.values.expr import Expr, Term

Statement: TypeAlias = "Step | Alloc | Workspace | Signal | If | Loop | Call"
Block: TypeAlias = "list[Statement]"


@attrs.frozen
class Buffer:
    name: str
    memory: str
    dtype: str  # of a register


@attrs.frozen
class Operand:
    """A view, a register, or a number that is known only at run time."""

    term: Term
    dtype: str
    memory: str


@attrs.frozen
class Global:
    """A tensor, or a part of workspace."""

    name: str
    dtype: str


@attrs.frozen
class Integer:
    term: Term


@attrs.define(eq=False, kw_only=True)
class _Remarked:
    remarks: tuple[str, ...] = ()  # the Python's comments


@attrs.define(eq=False)
class Step(_Remarked):
    """A call of the method `kind` of `tiles.Calls`. Besides constants, `args` has the above."""

    kind: str
    pipe: Pipe
    args: tuple[Any, ...]
    writes: Operand | Global | None
    reads: tuple[Operand | Global, ...]
    indices: Operand | None = None  # which the scalar pipe reads
    anew: Term = True  # false where it adds to what it writes
    result: Expr | None = None


@attrs.define(eq=False)
class Alloc(_Remarked):
    buffer: Expr
    size: Term  # bytes of one copy
    copies: Term


@attrs.define(eq=False)
class Workspace(_Remarked):
    part: Global
    size: Term


@attrs.define(eq=False)
class Signal(_Remarked):
    kind: str  # "barrier", or "trap" where Python would raise


@attrs.define(eq=False)
class If(_Remarked):
    test: Term
    body: Block
    orelse: Block


@attrs.frozen
class Carried:
    """A variable that a loop changes. It is `inside` during a pass, and `after` the last."""

    inside: Expr
    start: Term
    update: Term
    after: Expr


@attrs.define(eq=False)
class Loop(_Remarked):
    """It runs while `test` holds. One that counts has a `counter`, which starts at `start`."""

    test: Term
    body: Block
    carried: list[Carried]
    counter: Expr | None = None
    start: Term = 0
    step: Term = 1


@attrs.define(eq=False)
class Call(_Remarked):
    """What one call of a Python function did. `args` are the named terms that it was given."""

    name: str
    doc: str
    args: dict[Expr, str]
    body: Block


def blocks_of(statement: Statement) -> tuple[Block, ...]:
    if isinstance(statement, If):
        return statement.body, statement.orelse
    return (statement.body,) if isinstance(statement, Loop | Call) else ()


def walk(block: Iterable[Statement]) -> Iterator[Statement]:
    for statement in block:
        yield statement
        for inner in blocks_of(statement):
            yield from walk(inner)


def own_terms(statement: Statement) -> list[Term]:
    """What it evaluates itself, apart from its blocks."""
    match statement:
        case Step(args=args, reads=reads):
            flat = [x for arg in args for x in (arg if isinstance(arg, list) else [arg])]
            flat += [each for each in reads if each not in flat]
            return [each.term for each in flat if isinstance(each, Operand | Integer)]
        case Alloc():
            return [statement.size, statement.copies]
        case Workspace():
            return [statement.size]
        case If():
            return [statement.test]
        case Loop():
            changes = (x for each in statement.carried for x in (each.start, each.update))
            return [statement.start, statement.step, statement.test, *changes]
    return []


def defined_by(statement: Statement) -> list[Expr]:
    """The variables that it sets itself."""
    if isinstance(statement, Loop):
        carried = [x for each in statement.carried for x in (each.inside, each.after)]
        return carried if statement.counter is None else [statement.counter, *carried]
    return (
        [statement.result] if isinstance(statement, Step) and statement.result is not None else []
    )


def leaves_in(block: Iterable[Statement]) -> set[Expr]:
    return {x for each in walk(block) for term in own_terms(each) for x in terms.leaves(term)}


@attrs.frozen(order=True)
class Name:
    """What Python calls a term. Of several, the lowest `rank` is the nearest to the kernel."""

    rank: int
    text: str = attrs.field(order=False)
    is_assigned: bool = attrs.field(default=False, order=False)  # by a statement of its own
    remarks: tuple[str, ...] = attrs.field(default=(), order=False)


@attrs.frozen
class Kernel:
    doc: str
    body: Block
    buffers: dict[Expr, Buffer]
    names: dict[Expr, Name]
    guards: tuple[Term, ...]
