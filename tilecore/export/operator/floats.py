"""Float attributes that the kernel reads from its TilingData.

The operator is traced with a stand-in for each. A number of the graph that follows from the
stand-ins becomes a field, which the host works out from the real values. An attribute that reaches
the graph in any other way is found by tracing with a second stand-in, and stays compiled in.
"""

import math
import operator
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import attrs
import numpy as np

from tilecore.export import cpp
from tilecore.export.samples import Call
from tilecore.graph.graph import Graph, Node
from tilecore.graph.primitive import Primitive
from tilecore.graph.shifts import FULL_LIKE, PAD
from tilecore.graph.trace.promotion import SELECTIONS, held_in
from tilecore.values.arith import float32
from tilecore.values.dtypes import DTYPES
from tilecore.values.errors import TilecoreError
from tilecore.values.frozen import FrozenMap

Numbers = Mapping[str, float]

_MODERATE = 2**-6
_NONE: Numbers = FrozenMap()
_ARITHMETIC = {"add": "({} + {})", "sub": "({} - {})", "mul": "({} * {})", "truediv": "({} / {})"}
_ARITHMETIC |= {"pow": "std::pow({}, {})"}
_UFUNCS: dict[np.ufunc, str] = {
    **dict(zip((np.add, np.subtract, np.multiply, np.divide, np.power), _ARITHMETIC.values())),
    **{
        getattr(np, name): f"std::{name}({{}})"
        for name in ("sqrt", "exp", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tanh")
    },
    np.absolute: "std::fabs({})",
    np.negative: "(-{})",
}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


@attrs.frozen
class Formula:
    """A number or a condition in terms of attributes, which C++ has in `floats`."""

    code: str
    names: frozenset[str] = attrs.field(eq=False)
    value: Callable[[Numbers], Any] = attrs.field(eq=False)


@attrs.define
class _Log:
    numbers: dict[float, Formula] = attrs.Factory(dict)
    conditions: dict[Formula, None] = attrs.Factory(dict)
    special: dict[tuple[str, float], None] = attrs.Factory(dict)  # values that are tested for
    rounded: dict[str, dict[float, Formula]] = attrs.Factory(dict)  # by their 16-bit dtype

    def formula_of(self, number: float, node: Node) -> Formula | None:
        """The tracer rounds a number that is compared, selected or stored to the tensor's dtype."""
        dtype = node.operand_dtype or node.dtype
        if number in self.numbers or dtype not in ("float16", "bfloat16"):
            return self.numbers.get(number)
        for exact, formula in self.numbers.items():
            if held_in(exact, dtype, node.op) == number:
                known = self.rounded.setdefault(dtype, {})
                return known.setdefault(number, _rounded(formula, dtype, node.op))
        return None


def _rounded(formula: Formula, dtype: str, op: Primitive) -> Formula:
    spec = DTYPES[dtype]
    limits = ", ".join(map(cpp.number, (spec.smallest, spec.largest, op in SELECTIONS)))
    code = f"Rounded({formula.code}, {spec.precision}, {limits})"
    return Formula(code, formula.names, lambda given: held_in(formula.value(given), dtype, op))


class _Probe(float):
    """A float that logs what is made of it, and what the operator asks about it."""

    formula: Formula
    log: _Log
    __hash__ = float.__hash__

    def __neg__(self) -> Any:
        return _arithmetic("mul", -1.0, self)

    def __abs__(self) -> Any:
        return np.absolute(self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *given: Any, **options: Any) -> Any:
        result = getattr(ufunc, method)(*map(_plain, given), **options)
        if ufunc not in _UFUNCS or not all(isinstance(each, int | float) for each in given):
            return result
        return _probe(result, _joined(_UFUNCS[ufunc], ufunc, *given), self.log)

    def __bool__(self) -> bool:
        return bool(_compared("ne", self, 0.0))


class _NumpyProbe(_Probe, np.float64):  # type: ignore[misc]
    """What numpy made of a probe. Unlike a float, it widens a 16-bit tensor."""


def _plain(value: Any) -> Any:
    if not isinstance(value, _Probe):
        return value
    return np.float64(float(value)) if isinstance(value, np.float64) else float(value)


def _probe(value: float, formula: Formula, log: _Log) -> _Probe:
    probe = _NumpyProbe(value) if isinstance(value, np.float64) else _Probe(value)
    probe.formula, probe.log = formula, log
    for each in (value, float32(value)):
        log.numbers.setdefault(each, formula)
    return probe


def _formula(number: float) -> Formula:
    if isinstance(number, _Probe):
        return number.formula
    return Formula(cpp.number(float(number)), frozenset(), lambda _: number)


def _joined(form: str, function: Callable[..., Any], *numbers: float) -> Formula:
    parts = [_formula(each) for each in numbers]
    return Formula(
        form.format(*(each.code for each in parts)),
        frozenset().union(*(each.names for each in parts)),
        lambda given: function(*(each.value(given) for each in parts)),
    )


def _arithmetic(name: str, left: Any, right: Any) -> Any:
    if not (isinstance(left, int | float) and isinstance(right, int | float)):
        return NotImplemented
    function = getattr(operator, name)
    log = next(side.log for side in (left, right) if isinstance(side, _Probe))
    formula = _joined(_ARITHMETIC[name], function, left, right)
    return _probe(function(_plain(left), _plain(right)), formula, log)


def _compared(name: str, probe: _Probe, other: Any) -> Any:
    if not isinstance(other, int | float):
        return NotImplemented
    test = getattr(operator, name)
    answer = test(float(probe), float(other))
    # Where the tracer looks at a number it only saves steps, and the longer graph is right too.
    if not sys._getframe(2).f_globals["__name__"].startswith(("tilecore.graph", "tilecore.values")):
        form = f"{{}} {_COMPARISONS[name]} {{}}"
        form = form if answer else f"!({form})"
        probe.log.conditions[_joined(form, lambda a, b: test(a, b) == answer, probe, other)] = None
        if name in ("eq", "ne"):
            probe.log.special |= {(x, float(other)): None for x in probe.formula.names}
    return answer


for _name in _ARITHMETIC:
    setattr(_Probe, f"__{_name}__", lambda a, b, name=_name: _arithmetic(name, a, b))
    setattr(_Probe, f"__r{_name}__", lambda a, b, name=_name: _arithmetic(name, b, a))
for _name in _COMPARISONS:
    setattr(_Probe, f"__{_name}__", lambda a, b, name=_name: _compared(name, a, b))


class Floats:
    """Attributes of these cases, with stand-ins near their `usual` values.

    `holds` says whether they can all be read at run time.
    """

    def __init__(self, cases: Sequence[Call] = (), usual: Numbers = _NONE) -> None:
        self.names = tuple(usual)
        self.stand_ins, self.others = (
            {x: _stand_in(usual[x], 2 * at + nth) for at, x in enumerate(usual)} for nth in (1, 2)
        )
        self._log, self._other_log = _Log(), _Log()
        self.fields: dict[Formula, str] = {}
        self.holds = all(self._adopt(each) for each in cases)
        for case in cases if self.holds else ():
            self.holds &= all(map(self._adopt, self.with_special_values(case)))

    @property
    def rounds(self) -> bool:
        return bool(self._log.rounded)

    def conditions(self, name: str) -> list[Formula]:
        """A value that fails one of them is served only if a case has it."""
        return [each for each in self._log.conditions if name in each.names]

    def constants(self, call: Call, second: bool = False) -> dict[float, str]:
        """The field for each number of the call's graph, which was traced with the stand-ins."""
        log = self._other_log if second else self._log
        numbers = dict(log.numbers)
        for dtype in sorted(log.rounded, key=call.dtype.__contains__):  # its own prevails
            numbers |= log.rounded[dtype]
        fixed = self._log.numbers.keys() & self._other_log.numbers.keys()  # such as a - a
        return {
            n: self.fields[x] for n, x in numbers.items() if x in self.fields and n not in fixed
        }

    def as_traced(self, call: Call) -> Call:
        """The call that the host hands to the planners."""
        free = (x for x in self.names if all(y.value(call.attrs) for y in self.conditions(x)))
        return _with(call, {name: self.stand_ins[name] for name in free})

    def second(self, call: Call) -> Call:
        return _with(call, {x: self.others[x] for x in self._stood_in(call)})

    def with_special_values(self, call: Call) -> Iterator[Call]:
        """The call with stand-ins, and with each value that the operator treats in its own way."""
        choices = (
            [self.stand_ins[name], *(value for x, value in self._log.special if x == name)]
            for name in self.names
        )
        for values in product(*choices):
            yield _with(call, dict(zip(self.names, values)))

    def values(self, given: Numbers) -> list[float]:
        """Of the fields. CANN hands over attributes as float32."""
        rounded = {name: np.float64(float32(given[name])) for name in self.names}
        with np.errstate(all="ignore"):
            return [float32(float(each.value(rounded))) for each in self.fields]

    def serve(self, call: Call) -> bool:
        """Whether the fields and conditions so far are all that this call's graph needs."""
        log = _Log()
        used = self._used(call, log, _Log())
        is_known = log.conditions.keys() <= self._log.conditions.keys()
        return used is not None and is_known and all(each in self.fields for each in used)

    def _stood_in(self, call: Call) -> list[str]:
        return [x for x in self.names if call.attrs[x] == self.stand_ins[x]]

    def _adopt(self, call: Call) -> bool:
        is_case = not self._stood_in(call) and not self._log.numbers
        call = _with(call, self.stand_ins) if is_case else self.as_traced(call)
        used = self._used(call, self._log, self._other_log)
        for formula in used or ():
            if formula not in self.fields:
                stem = "_".join(map(cpp.identifier, sorted(formula.names)))
                taken = cpp.Names(self.fields.values())
                self.fields[formula] = taken.take(f"attr_{stem}")
        return used is not None and all(len(each.names) == 1 for each in self._log.conditions)

    def _used(self, call: Call, log: _Log, other_log: _Log) -> list[Formula] | None:
        """The formulas in the call's graph. None if it rests on the attributes in other ways."""
        if not (names := self._stood_in(call)):
            return []
        try:
            first, second = (
                _outline(_probed(call, {x: values[x] for x in names}, own), own)
                for values, own in ((self.stand_ins, log), (self.others, other_log))
            )
        except TilecoreError:
            return None
        # Rounded to 0 or to infinity, a stand-in looks like a constant.
        if any(x.items() & other_log.rounded.get(y, {}).items() for y, x in log.rounded.items()):
            return None
        return [x for x in first if isinstance(x, Formula)] if first == second else None


def run_time_floats(cases: Sequence[Call]) -> Floats:
    floats, usual = Floats(), dict[str, float]()
    for name, value in cases[0].attrs.items():
        if all(type(each.attrs.get(name)) is float for each in cases):
            # Near the case's value, the same branches are taken. But float16 may not hold that.
            for near in (value or _MODERATE, _MODERATE)[not math.isfinite(value) :]:
                if (wider := Floats(cases, usual | {name: near})).holds:
                    floats, usual[name] = wider, near
                    break
    return floats


def _stand_in(usual: float, number: int) -> float:
    """Like no constant."""
    return float32(usual * math.exp(-number / 97))


def _with(call: Call, values: Numbers) -> Call:
    return attrs.evolve(call, attrs=FrozenMap({**call.attrs, **values})) if values else call


def _probed(call: Call, values: Numbers, log: _Log) -> Graph:
    probes = {}
    for name, value in values.items():
        code = f"floats.{cpp.identifier(name)}"
        formula = Formula(code, frozenset([name]), operator.itemgetter(name))
        probes[name] = _probe(value, formula, log)
    return call.op._traced(call.specs, {**call.attrs, **probes}).graph


def _outline(graph: Graph, log: _Log) -> list[object]:
    places = {node: at for at, node in enumerate(graph.nodes)}

    def parts(node: Node) -> Iterable[object]:
        params = dict(node.params)
        filling = [params.pop("value")] if node.op in (FULL_LIKE, PAD) else []
        yield node.op.name, node.dtype, repr(params)
        for arg in (*node.args, *filling):
            if isinstance(arg, Node):
                yield places[arg]
            else:
                yield (isinstance(arg, float) and log.formula_of(float(arg), node)) or repr(arg)

    return [*(x for node in graph.nodes for x in parts(node)), *map(places.get, graph.outputs)]
