"""The C++ `Request`: its fields for one operator, and tests on them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tilecore.export import cpp
from tilecore.export.forms import HW_NUMBERS, Fixed, Form, chip_of
from tilecore.export.freedom import Freedom, as_list
from tilecore.export.samples import Call
from tilecore.export.translate.types import (
    BOOL,
    FLOAT,
    INT,
    INTS,
    NONE,
    TEXT,
    ListOf,
    Maybe,
    Struct,
    Type,
    Unsupported,
    common,
)
from tilecore.export.translate.unit import Unit
from tilecore.export.watching import text_of
from tilecore.graph.operator import REQUIRED
from tilecore.kernel.strategy import Strategy
from tilecore.values.errors import InputError, PluginError, brief
from tilecore.values.hardware import Hardware
from tilecore.values.settings import Setting, declared

Tests = dict[str, str]  # conditions, by what they are about


class Request:
    def __init__(
        self, unit: Unit, calls: Sequence[Call], freedom: Freedom, strategies: Iterable[Strategy]
    ) -> None:
        self._unit, self._freedom, self.first = unit, freedom, calls[0]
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
        self.hw = unit.struct(Hardware)
        for name in HW_NUMBERS:
            unit.field(self.hw, name)
        names = cpp.Names(["kOther"])
        examples = {chip_of(call.hw): call.hw for call in reversed(calls)}
        chips = dict.fromkeys(chip_of(call.hw) for call in calls)
        self.chips = {x: (names.take(f"k{cpp.camel(x.name)}"), examples[x]) for x in chips}

    def _attribute(self, name: str, calls: Sequence[Call]) -> Type:
        if name in self._freedom.lists:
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
        if name not in self._freedom.names or value is REQUIRED:
            value = self.first.attrs[name]
        return self._unit.literal(self.attribute_value(name, value), self.attrs[name]).braced

    def form_tests(self, form: Form, settings: Iterable[str]) -> Tests:
        dtypes = ", ".join(map(dtype_text, form.dtype))
        tests = {"the dtypes": f"HaveDtypes(request.inputs, {{{dtypes}}})"}
        tests["the chip"] = f"request.hw.chip == Chip::{self.chips[form.chip][0]}"
        for term, value in form.hw:
            if isinstance(term, tuple):
                text, label = text_of(term, "request.hw."), text_of(term, "hw.")
                tests[label] = {"True": text, "False": f"!({text})"}.get(
                    str(value), f"{text} == {value}"
                )
            elif term in self.hw.used:
                tests[f"hw.{term}"] = self._equal(f"request.hw.{term}", value, self.hw.used[term])
        for name, value in form.attrs.items():
            place, value = (
                f"request.attrs.{cpp.identifier(name)}",
                self.attribute_value(name, value),
            )
            tests[f"attrs.{name}"] = self._equal(place, value, self.attrs[name])
        for name in filter(self.settings.__contains__, settings):
            place, value = f"request.settings.{cpp.identifier(name)}", form.config.get(name)
            tests[f"settings.{name}"] = self._equal(place, value, self.settings[name])
        tests["the strategy"] = self._equal("request.strategy", form.strategy or "", TEXT)
        if form.shapes is not None:
            tests["the shapes"] = self._equal("shapes.inputs", form.shapes, ListOf(INTS))
        return tests

    def call_test(self, call: Call) -> str:
        """Whether a request is this very call, shapes aside."""
        form = Fixed(tuple(self.attrs), tuple(self.settings), tuple(self.hw.fields)).form_of(call)
        return " && ".join(self.form_tests(form, self.settings).values())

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
