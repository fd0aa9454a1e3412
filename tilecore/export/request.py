"""The C++ `Request`: its fields for one operator, and tests on them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tilecore.export import cpp, launch
from tilecore.export.planner import operations
from tilecore.export.planner.calls import call as translated_call
from tilecore.export.planner.terms import Block
from tilecore.export.planner.types import (
    BOOL,
    COMPARE,
    FLOAT,
    INT,
    INTS,
    NONE,
    SUM,
    TERNARY,
    TEXT,
    Code,
    ListOf,
    Maybe,
    Struct,
    Type,
    Unsupported,
    common,
)
from tilecore.export.planner.unit import Unit
from tilecore.export.samples import Call
from tilecore.export.variants import variables
from tilecore.export.variants.free import FreeAttributes, as_list
from tilecore.export.variants.variables import HW_NUMBERS, Values, chip_of, kind_of, name_of, part
from tilecore.graph.operator import REQUIRED
from tilecore.kernel.strategy import Strategy
from tilecore.values import expr
from tilecore.values.errors import InputError, PluginError, brief
from tilecore.values.expr import Expr
from tilecore.values.hardware import Hardware
from tilecore.values.settings import Setting, declared

LIMIT = "a condition on"  # begins the label of a guard that leaves some freedom
_WHOLE = (variables.DTYPES, variables.CHIP, variables.STRATEGY)


class Request:
    def __init__(
        self,
        unit: Unit,
        calls: Sequence[Call],
        free: FreeAttributes,
        strategies: Iterable[Strategy],
    ) -> None:
        self._unit, self.free, self.first = unit, free, calls[0]
        for name in {name for call in calls for name in call.attrs}:  # `**kwargs` takes any
            if not name.isidentifier() or any(name not in call.attrs for call in calls):
                raise InputError(f"to export '{name}', it must be a C++ name that every case gives")
        self.attrs = {name: self._attribute(name, calls) for name in self.first.attrs}
        self.specs: dict[str, Setting] = {}
        for strategy in strategies:
            for name, spec in declared(strategy.settings).items():
                if setting_type(self.specs.setdefault(name, spec)) != setting_type(spec):
                    raise PluginError(f"the setting {name} has another type in {strategy.name}")
        self.settings = {name: Maybe(setting_type(spec)) for name, spec in self.specs.items()}
        self.shared_settings = {
            name: value
            for name, value in self.first.config.items()
            if all(call.config.get(name) == value for call in calls)
        }
        self._labels: dict[Expr, str] = {}
        self.hw = unit.struct(Hardware)
        for name in HW_NUMBERS:
            unit.field(self.hw, name)
        names = cpp.Names(["kOther"])
        examples = {chip_of(call.hw): call.hw for call in reversed(calls)}
        chips = dict.fromkeys(chip_of(call.hw) for call in calls)
        self.chips = {x: (names.take(f"k{cpp.camel(x.name)}"), examples[x]) for x in chips}

    def _attribute(self, name: str, calls: Sequence[Call]) -> Type:
        if name in self.free.lists:
            return INTS
        values = [call.attrs[name] for call in calls]
        if any(isinstance(value, tuple) for value in values):
            values = [None if value is None else as_list(value) for value in values]
        try:
            kind = common(*map(self._unit.type_holding, values))
            kind = Maybe(INT) if kind == NONE else kind
            self._unit.literal(values[0], kind)
        except Unsupported:
            kind = NONE
        if _innermost(kind) not in (INT, BOOL, FLOAT, TEXT) and kind.cpp != INTS.cpp:
            raise InputError(f"C++ cannot hold the attribute {name} = {brief(values[0])}")
        return kind

    def attribute_value(self, name: str, value: Any) -> Any:
        kind = self.attrs[name]
        if isinstance(kind, Maybe) and value is None:
            return None
        is_list = isinstance(kind.item if isinstance(kind, Maybe) else kind, ListOf)
        return as_list(value) if is_list else value

    def attribute_default(self, name: str) -> str:
        """What is compiled in starts as it was exported, and the rest as in Python."""
        value = self.first.op.defaults.get(name, REQUIRED)
        if name not in self.free.names or value is REQUIRED:
            value = self.first.attrs[name]
        return self._unit.literal(self.attribute_value(name, value), self.attrs[name]).braced

    def block(self) -> Block:
        """For the body of a `function` that has `request`, and the inputs in `shapes`."""
        return Block(self._unit, self._leaf)

    def function(self, head: str, parameters: Iterable[str], body: Sequence[str]) -> list[str]:
        """A definition, with the names that blocks use for the inputs' shapes and ranks."""
        used, names = set(cpp.words("\n".join(body))), []
        for at in range(len(self.first.inputs)):
            shape = f"request.inputs[{at}].shape"
            names += [f"const Ints& shape{at} = {shape};"] * (f"shape{at}" in used)
            names += [f"const Int rank{at} = {shape}.size();"] * (f"rank{at}" in used)
        return cpp.function(head, parameters, [*names, *body])

    def has(self, term: Expr) -> bool:
        """A setting that no request can give needs no test."""
        return kind_of(term) != "settings" or name_of(term) in self.settings

    def label(self, term: Expr) -> str:
        """What a guard compiles in, unless it is about the inputs' shapes or a free attribute."""
        if term not in self._labels:
            parts = [each for each in expr.walk([term]) if not each.args]
            is_fixed = all(x in _WHOLE or self._is_fixed(kind_of(x), name_of(x)) for x in parts)
            names = " and ".join(each.name for each in parts)
            is_limit = term.op in (expr.LESS, expr.EQUAL)
            self._labels[term] = (f"{LIMIT} {names}" if is_limit else names) if is_fixed else ""
        return self._labels[term]

    def is_number(self, term: Expr, block: Block) -> bool:
        return term not in _WHOLE and not self._place(term) and block.inner().code(term).type == INT

    def test(self, term: Expr, value: Any, block: Block) -> str:
        """The condition that a term has this value."""
        if term is variables.DTYPES:
            return f"HaveDtypes(request.inputs, {{{', '.join(map(dtype_text, value))}}})"
        if term is variables.CHIP:
            return f"request.hw.chip == Chip::{self.chips[value][0]}"
        if term is variables.STRATEGY:
            return self._equal("request.strategy", value or "", TEXT)
        if kind_of(term) == "attrs":
            value = self.attribute_value(name_of(term), value)
        if value is False and term.op in (expr.EQUAL, expr.LESS):
            return block.code(expr.negation(term)).text
        code = self._place(term) or block.code(term)
        if code.type == BOOL:
            return (code if value else operations.negated(code)).within(COMPARE)
        return self._equal(code.within(SUM), value, code.type)

    def call_test(self, call: Call) -> str:
        """Whether a request is this very call, shapes aside."""
        groups = {"hw": HW_NUMBERS, "attrs": [*self.attrs], "settings": [*self.settings]}
        terms = [*_WHOLE, *(part(kind, name) for kind, names in groups.items() for name in names)]
        values = Values(call, self.free)
        return " && ".join(self.test(term, values[term], self.block()) for term in terms)

    def _is_fixed(self, kind: str, name: str) -> bool:
        return kind in ("hw", "settings") or (kind == "attrs" and name not in self.free.names)

    def _place(self, term: Expr) -> Code | None:
        """An attribute or a setting."""
        groups: dict[str, Mapping[str, Type]] = {"attrs": self.attrs, "settings": self.settings}
        if (kinds := groups.get(kind_of(term))) is None:
            return None
        text = f"request.{kind_of(term)}.{cpp.identifier(name_of(term))}"
        return Code(text, kinds[name_of(term)])

    def _leaf(self, term: Expr) -> Code | None:
        kind, name, shapes = kind_of(term), name_of(term), ListOf(INTS)
        if term.op is variables.PLACE:
            tests = (self._equal("shapes.inputs", each, shapes) for each in term.args[1:])
            text = "".join(f"{test} ? {at} : " for at, test in enumerate(tests))
            return Code(f"{text}-1", INT, TERNARY, loose=True)
        if kind in ("shape", "rank", "single"):
            shape = Code(f"shape{name}", INTS)
            if kind == "single":
                return translated_call(self._unit, launch.is_single, shape)
            return shape if kind == "shape" else Code(f"rank{name}", INT)
        if kind == "hw":
            return Code(f"request.hw.{name}", INT)
        return Code("shapes.inputs", shapes) if term is variables.SHAPES else self._place(term)

    def _equal(self, place: str, value: Any, kind: Type) -> str:
        if isinstance(kind, Struct):
            fields = kind.fields.items()
            tests = (self._equal(f"{place}.{n}", getattr(value, n), each) for n, each in fields)
            return " && ".join(tests) or "true"
        if value is None or (value, kind) == ("", TEXT):
            return f"!{place}" if value is None else f"{place}.empty()"
        if isinstance(kind, Maybe):
            return f"{place} && {self._equal(f'Value({place})', value, kind.item)}"
        text = self._unit.literal(value, kind).text
        # CANN hands over float attributes as float32.
        return f"Float32({place}) == Float32({text})" if kind == FLOAT else f"{place} == {text}"


def setting_type(spec: Setting) -> Type:
    kinds: Mapping[type, Type] = {int: INT, bool: BOOL, float: FLOAT, str: TEXT}
    return INTS if spec.length is not None else kinds[spec.kind]


def dtype_text(dtype: str | None) -> str:
    return f"DType::k{cpp.camel(dtype or 'absent')}"


def _innermost(kind: Type) -> Type:
    return _innermost(kind.item) if isinstance(kind, ListOf | Maybe) else kind
