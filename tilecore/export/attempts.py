"""For each strategy, the function that gives it its turn: settings, facts, plan and record."""

import re
from collections.abc import Collection, Iterator
from typing import Any, TypeVar

from tilecore.export import cpp
from tilecore.export.api_header import strategy_text
from tilecore.export.data_header import Records, members
from tilecore.export.freedom import Quantity
from tilecore.export.launch import Traits
from tilecore.export.planners import Planner, Planners
from tilecore.export.probing import Layouts, Probe, Turn
from tilecore.export.request import Request
from tilecore.export.survey import Survey
from tilecore.export.translate.calls import call
from tilecore.export.translate.types import BOOL, INT, Code, Struct, Type, Unsupported, converted
from tilecore.export.translate.unit import Unit, built
from tilecore.export.watching import text_of
from tilecore.values.errors import PluginError
from tilecore.values.record import Layout
from tilecore.values.settings import Setting, declared

T = TypeVar("T")
_FEW_ROWS = 2  # among more, only the first names its fields
TURN = (
    *("const Step& step", "const Request& request", "const Shapes& shapes"),
    *("const Traits& traits", "Result& result"),
)


def numbered(table: dict[T, int], item: T) -> int:
    return table.setdefault(item, len(table))


def quantity_code(unit: Unit, quantity: Quantity) -> Code:
    if quantity.function is None:
        return Code(f"request.attrs.{cpp.identifier(quantity.arguments[0])}", BOOL)
    traits = Code("traits", unit.struct(Traits))
    return call(unit, quantity.function, traits, *map(unit.literal, quantity.arguments))


class Attempts:
    """Gathers the distinct facts, settings and layouts of the turns that it is shown."""

    def __init__(
        self, planners: Planners, survey: Survey, request: Request, records: Records
    ) -> None:
        self._planners, self._unit, self._survey = planners, planners.unit, survey
        self._request, self._records = request, records
        self._rows: dict[Struct, dict[tuple[str, frozenset[str]], int]] = {}
        self._layouts: dict[str, dict[Layouts, int]] = {}
        self._helpers: dict[Any, tuple[str, list[str]]] = {}  # each one's name and lines
        self.names: dict[str, str] = {}  # of each strategy's function

    def step(self, probe: Probe, turn: Turn) -> str:
        """The `Step` for a turn."""
        name, places = turn.strategy.name, [0, 0, 0]
        if planner := self._planners.translated.get(name):
            places = [
                self._row(planner.facts, turn.facts, self._survey.tabled(probe, turn)),
                self._row(planner.settings, turn.settings, planner.settings.used),
                numbered(self._layouts.setdefault(name, {}), turn.layouts),
            ]
        return f"{{Strategy::{strategy_text(turn.strategy)}, {', '.join(map(str, places))}}}"

    def definitions(self) -> list[list[str]]:
        attempts = [self._attempt(self._planners.translated[name]) for name in self._layouts]
        return [*(lines for _, lines in self._helpers.values()), *attempts]

    def _row(self, struct: Struct, value: Any, tabled: Collection[str]) -> int:
        fields = {}
        for name, kind in struct.fields.items():
            try:
                is_ruled = name not in tabled
                text = "{}" if is_ruled else self._unit.literal(getattr(value, name), kind).braced
            except Unsupported as error:
                what = f"{struct.cls.__name__}.{name} departs from its annotation"
                raise PluginError(f"{what}: {error}") from error
            fields[name] = Code(text, kind)
        row = built(struct, fields).braced, frozenset(tabled)
        return numbered(self._rows.setdefault(struct, {}), row)

    def _attempt(self, planner: Planner) -> list[str]:
        strategy, plan = planner.strategy, planner.call
        name = self.names[strategy.name] = self._unit.names.take(f"Try{cpp.camel(strategy.name)}")
        settings = self._getter(planner.settings, "config", [*self._settings(planner)])
        facts = self._getter(planner.facts, "facts", [*self._rules(planner.facts)])
        no_cube = 'if (request.hw.cube_cores == 0) Decline("there are no cube cores");'
        body = [
            f"const {planner.settings.cpp} config = {settings}(step.settings, request, traits);",
            f"const {planner.facts.cpp} facts = {facts}(step.facts, request, traits);",
            *[no_cube] * strategy.uses_cube,
            "if (Stopped()) return;",
            f"const {plan.type.cpp} plan = {plan.text};",
            "if (Stopped()) return;",
            "SetLaunch(plan, result);",
            *self._packing(planner),
        ]
        summary = (strategy.__doc__ or "").strip().partition("\n")[0]
        about = cpp.comment(f"{strategy.name}: {summary}".removesuffix(": "))
        return [*about, *cpp.function(f"void {name}", TURN, body)]

    def _getter(self, struct: Struct, variable: str, changes: list[str]) -> str:
        """Its rows are made on first use, so that static initialisers may call the tiler."""
        if struct not in self._helpers:
            name = self._unit.names.take(f"{struct.cpp}For")
            rows = [f"{row}," for row, _ in self._rows[struct]]
            if len(rows) > _FEW_ROWS:
                bare = (re.sub(r"/\*\w+=\*/", "", row) for row in rows[1:])
                rows = [rows[0], *bare]
            body = [
                *cpp.block(f"static const {struct.cpp} rows[] =", rows, "};"),
                f"{struct.cpp} {variable} = rows[row];",
                *changes,
                f"return {variable};",
            ]
            given = ("int row", "const Request& request", "const Traits& traits")
            self._helpers[struct] = name, cpp.function(f"{struct.cpp} {name}", given, body)
        return self._helpers[struct][0]

    def _rules(self, facts: Struct) -> Iterator[str]:
        for (struct, name), rule in self._survey.rules.items():
            if struct is facts:
                is_quantity = isinstance(rule, Quantity)
                code = quantity_code(self._unit, rule) if is_quantity else None
                code = code or Code(text_of(rule, "request.hw."), INT)
                line = f"facts.{cpp.identifier(name)} = {converted(code, facts.used[name]).text};"
                rows = self._rows[facts].items()
                test = " && ".join(f"row != {at}" for (_, tabled), at in rows if name in tabled)
                yield from cpp.guarded(test, line) if test else [line]

    def _settings(self, planner: Planner) -> Iterator[str]:
        """Lays the call's settings over the compiled ones."""
        specs = declared(planner.strategy.settings)
        yield "const Settings& given = request.settings;"
        for name in self._request.settings:
            member = cpp.identifier(name)
            if name not in specs:
                reason = cpp.string(f"it has no setting {name}")
                yield from cpp.guarded(f"given.{member}", f"Decline({reason});")
            elif name not in self._survey.fixed.settings:
                reason = cpp.string(f"{name} must be {specs[name].accepts}")
                test = _misfit(specs[name], f"*given.{member}")
                lines = cpp.guarded(test, f"Decline({reason}, Status::kBadSetting);") * bool(test)
                lines += [f"config.{member} = *given.{member};"] * (name in planner.settings.used)
                yield from cpp.block(f"if (given.{member})", lines) * bool(lines)

    def _packing(self, planner: Planner) -> Iterator[str]:
        assert isinstance(planner.call.type, Struct)
        choices = self._layouts[planner.strategy.name]
        for layouts, number in choices.items():
            for key, layout in layouts:
                tests = [f"step.layouts == {number}"] * (len(choices) > 1)
                tests += [f"plan.tiling_key == {key}"] * (key is not None)
                record = self._records.name(layout)
                pack = f"{self._packer(planner.call.type.used['data'], layout)}<{record}>"
                line = f"{pack}(plan.data, {cpp.string(record)}, result);"
                if not tests:
                    yield line
                    return
                yield from cpp.guarded(" && ".join(tests), f"return {line}")
        yield 'Fail(Status::kNotExported, "no record was exported for this tiling key");'

    def _packer(self, values: Type, layout: Layout) -> str:
        fields = [field for field in members(layout) if field.name]
        key = (values, *(field.name for field in fields))
        if key not in self._helpers:
            name = self._unit.names.take(f"Pack{cpp.camel(layout.record.__name__)}")
            body = ["Data data{};"]
            for field in fields:
                member = cpp.identifier(field.name)
                misfit = f", {cpp.string(f'{field.name} does not fit {field.c_type}')}"
                always_fits = field.dtype in ("int64", "float32")
                body.append(f"Store(data.{member}, values.{member}{misfit * (not always_fits)});")
            body += [
                "result.record = name;",
                f"result.data_bytes = {'sizeof data' if fields else 0};",
                "std::memcpy(result.data, &data, sizeof data);",
            ]
            given = (f"const {values.cpp}& values", "const char* name", "Result& result")
            lines = ["template <class Data>", *cpp.function(f"void {name}", given, body)]
            self._helpers[key] = name, lines
        return self._helpers[key][0]


def _misfit(spec: Setting, value: str) -> str:
    """The test for a setting that is out of its range, if it has one."""
    if spec.choices:
        texts = (cpp.string(x) if isinstance(x, str) else cpp.number(x) for x in spec.choices)
        return " && ".join(f"{value} != {text}" for text in texts)
    if spec.kind is float:
        low, high = (f"Float32({cpp.number(float(each))})" for each in (spec.low, spec.high))
        return f"!({low} <= Float32({value}) && Float32({value}) <= {high})"
    if spec.kind is not int:
        return ""
    low, high = (cpp.number(int(max(1 - 2**63, min(2**63 - 1, x)))) for x in (spec.low, spec.high))
    length = "" if spec.length is None else f"{value[1:]}->size() != {spec.length} || "
    return f"{length}!Within({value}, {low}, {high})"
