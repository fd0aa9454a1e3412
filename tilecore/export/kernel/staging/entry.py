"""Staging a whole kernel, again and again until it has all the values that it needs."""

import copy
import inspect
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from tilecore.export.kernel import ir, terms
from tilecore.export.kernel.staging.core import StagedCore
from tilecore.export.kernel.staging.flow import Raised
from tilecore.export.kernel.staging.statements import Stager
from tilecore.export.kernel.staging.values import Generator, Pin, Runtime, Unstageable, applied
from tilecore.kernel.launch import Launch
from tilecore.kernel.strategy import Plan, Strategy
from tilecore.values import expr
from tilecore.values.errors import Decline, PluginError, brief
from tilecore.values.expr import Expr, Term
from tilecore.values.record import Layout

_MOST_GUARDS = 100


class NotStaged(PluginError):
    """A kernel that cannot become Ascend C. The message has the file and the line."""


def values_of(plan: Plan, layout: Layout) -> dict[Expr, int]:
    """The value of each variable that a guard may have."""
    found = {terms.BLOCK_DIM: plan.block_dim, terms.TILING_KEY: plan.tiling_key}
    for each in layout.fields:
        _mapped(getattr(plan.data, each.name), each.name, found.__setitem__)
    return found


def _mapped(value: Any, name: str, leaf: Any, *indices: int) -> Any:
    if isinstance(value, tuple):
        return tuple(_mapped(x, name, leaf, *indices, at) for at, x in enumerate(value))
    return leaf(terms.field(name, *indices), value)


def stage(
    strategy: Strategy,
    facts: Any,
    example: Plan,
    launch: Launch,
    constants: Mapping[float, str],
    routines: Mapping[str, str] | None,
) -> ir.Kernel:
    """The kernel for every record that is like the example wherever Python needs to know.

    `routines` are those of other kernels, whose names are taken. With None, it makes none.
    """
    unrolled = partial(stage, strategy, facts, example, launch, constants, None)
    layout = strategy.layout(facts, example.tiling_key)
    values, pins = values_of(example, layout), dict[Expr, int]()
    guards: list[Term] = []
    numbers = {x: applied(terms.TO_FLOAT, Runtime(terms.field(y))) for x, y in constants.items()}

    def unknown(term: Expr, value: Any) -> Any:
        if term in pins:
            return value
        return applied(terms.TO_FLOAT, Runtime(term)) if isinstance(value, float) else Runtime(term)

    while True:
        stager = Stager(pins, routines)
        record = stager.fresh(copy.copy(example.data))
        for each in layout.fields:
            given = getattr(example.data, each.name)
            object.__setattr__(record, each.name, _mapped(given, each.name, unknown))
        try:
            core = StagedCore(stager, launch, numbers)
            result = stager.resolved(stager.call(strategy.kernel, [core, record, facts], {}))
            if isinstance(result, Generator):
                stager.each(result, lambda barrier: None)
        except Pin as pin:
            term = _cause(pin.term, pins)
            plain = terms.for_host(term, stager.arrays.meanings)
            if routines is not None and terms.has_arrays(plain):
                return unrolled()  # the host cannot work that guard out
            if term in pins or len(pins) == _MOST_GUARDS:
                reason = f"it needs too many values of the TilingData, such as {brief(plain)}"
                raise NotStaged(f"the kernel of {strategy.name}: {reason}") from None
            value = pins[term] = expr.evaluate(plain, values)
            if terms.kind_of(term) == "bool":
                guards.append(plain if value else expr.negation(plain))
            else:
                guards.append(expr.equal(plain, value))
        except Exception as error:
            if stager.arrays.has_routines:
                return unrolled()  # which may show that a number is constant
            raise _refusal(strategy, stager, error) from error
        else:
            doc = inspect.getdoc(strategy) or ""
            return ir.Kernel(doc, stager.block, core.buffers, stager.names, tuple(guards))


def _cause(needed: Expr, pins: Mapping[Expr, int]) -> Expr:
    """What to pin: the first comparison that it is made of, if it only depends on those."""
    term = terms.bare(needed)
    assert isinstance(term, Expr)
    open_parts = (x for x in _conditions(term) if x not in pins and expr.negation(x) not in pins)
    return next(open_parts, term)


def _conditions(term: Term) -> Iterator[Expr]:
    if not isinstance(term, Expr):
        return
    if term.op in terms.COMPARISONS:
        yield term
    elif term.op is not expr.CHOICE or not any(map(terms.leaves, term.args[1:])):
        for each in term.args:
            yield from _conditions(each)


def _refusal(strategy: Strategy, stager: Stager, error: Exception) -> NotStaged:
    reason = str(error)
    if not isinstance(error, Unstageable | Raised | Decline):
        reason = f"{type(error).__name__}: {error}"
    start = f"the kernel of {strategy.name} cannot be generated"
    if stager.error is not error:
        return NotStaged(f"{start}: {reason}")
    file, line = stager.place
    return NotStaged(f"{file.name}:{line}: {start}: {reason}\n    {file.lines[line - 1].strip()}")
