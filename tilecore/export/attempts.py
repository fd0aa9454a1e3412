"""For each strategy, the function that gives it its turn: settings, facts, plan and record."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from tilecore.export import cpp
from tilecore.export.api_header import strategy_text
from tilecore.export.data_header import Records, members
from tilecore.export.freedom import Quantity
from tilecore.export.launch import Traits
from tilecore.export.planners import Planner, Planners
from tilecore.export.probing import Layouts, Turn
from tilecore.export.request import Request
from tilecore.export.survey import Survey
from tilecore.export.translate.calls import call
from tilecore.export.translate.types import BOOL, Code, Struct, Unsupported, converted
from tilecore.export.translate.unit import Unit, built
from tilecore.values.errors import PluginError
from tilecore.values.record import Layout
from tilecore.values.settings import Setting, declared

T = TypeVar("T")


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
        self._rows: dict[Struct, dict[str, int]] = {}
        self._layouts: dict[str, dict[Layouts, int]] = {}
        self._packers: dict[tuple[Any, ...], tuple[str, list[str]]] = {}
        self._getters: dict[Struct, str] = {}
        self.names: dict[str, str] = {}  # of each strategy's function

    def step(self, turn: Turn) -> str:
        """The `Step` for a turn."""
        name, places = turn.strategy.name, [0, 0, 0]
        if planner := self._planners.translated.get(name):
            places = [
                self._row(planner.facts, turn.facts),
                self._row(planner.settings, turn.settings),
                numbered(self._layouts.setdefault(name, {}), turn.layouts),
            ]
        return f"{{Strategy::{strategy_text(turn.strategy)}, {', '.join(map(str, places))}}}"

    def _row(self, struct: Struct, value: Any) -> int:
        try:
            fields = {
                name: Code("{}", kind)
                if (struct, name) in self._survey.rules
                else self._unit.literal(getattr(value, name), kind)
                for name, kind in struct.fields.items()
            }
        except Unsupported as error:
            raise PluginError(
                f"{struct.cls.__name__} departs from its annotations: {error}"
            ) from error
        short = {name: Code(code.braced, code.type) for name, code in fields.items()}
        return numbered(self._rows.setdefault(struct, {}), built(struct, short).braced)

    def definitions(self) -> list[list[str]]:
        getters = [self._getter(struct) for struct in self._rows]
        attempts = [self._attempt(self._planners.translated[name]) for name in self._layouts]
        return [*getters, *(lines for _, lines in self._packers.values()), *attempts]

    def _getter(self, struct: Struct) -> list[str]:
        """The rows are made on first use, so that static initialisers may call the tiler."""
        name = self._getters[struct] = self._unit.names.take(f"Compiled{struct.cpp}")
        rows = [f"{row}," for row in self._rows[struct]]
        body = [*cpp.block(f"static const {struct.cpp} rows[] =", rows, "};"), "return rows[row];"]
        return cpp.block(f"const {struct.cpp}& {name}(int row)", body)

    def _attempt(self, planner: Planner) -> list[str]:
        strategy, facts = planner.strategy, planner.facts
        name = self.names[strategy.name] = self._unit.names.take(f"Try{cpp.camel(strategy.name)}")
        rules = [
            f"facts.{cpp.identifier(field)} = {converted(quantity_code(self._unit, rule), facts.used[field]).text};"
            for (struct, field), rule in self._survey.rules.items()
            if struct is facts
        ]
        body = [
            *self._settings(planner),
            *(
                cpp.guarded(
                    "request.hw.cube_cores == 0", 'return Decline("there are no cube cores");'
                )
                * strategy.uses_cube
            ),
            f"{facts.cpp if rules else f'const {facts.cpp}&'} facts = {self._getters[facts]}(step.facts);",
            *rules,
            "",
            f"const {planner.call.type.cpp} plan = {planner.call.text};",
            "if (Stopped()) return;",
            "SetLaunch(plan, result);",
            *self._packing(planner),
        ]
        traits = (
            "const Traits& traits"
            if any("traits" in cpp.words(x) for x in rules)
            else "const Traits&"
        )
        head = f"void {name}(const Step& step, const Request& request, const Shapes& shapes, {traits}, Result& result)"
        return [
            *cpp.comment(
                f"{strategy.name}: {(strategy.__doc__ or '').strip().splitlines()[0:1] and strategy.__doc__.strip().splitlines()[0]}"
                if strategy.__doc__
                else strategy.name
            ),
            *cpp.block(head, body),
        ]

    def _settings(self, planner: Planner) -> Iterator[str]:
        specs, struct = declared(planner.strategy.settings), planner.settings
        yield (
            "[[maybe_unused]] " * (not self._request.settings)
            + "const Settings& given = request.settings;"
        )
        for name in self._request.settings:
            if name not in specs:
                refusal = cpp.string(f"it has no setting {name}")
                yield from cpp.guarded(
                    f"given.{cpp.identifier(name)}", f"return Decline({refusal});"
                )
        yield f"{struct.cpp} config = {self._getters[struct]}(step.settings);"
        for name, spec in specs.items():
            member = cpp.identifier(name)
            test = (
                None if name in self._survey.fixed_settings else _misfit(spec, f"*given.{member}")
            )
            refusal = f"return Decline({cpp.string(f'{name} must be {spec.accepts}')}, Status::kBadSetting);"
            lines = [*(cpp.guarded(test, refusal) if test else [])]
            if name in struct.used and name not in self._survey.fixed_settings:
                lines.append(f"config.{member} = *given.{member};")
            if lines:
                yield from cpp.block(f"if (given.{member})", lines)

    def _packing(self, planner: Planner) -> Iterator[str]:
        assert isinstance(planner.call.type, Struct)
        values = planner.call.type.used["data"]
        choices: Mapping[Layouts, int] = self._layouts[planner.strategy.name]
        for layouts, number in choices.items():
            for key, layout in layouts:
                tests = [f"step.layouts == {number}"] * (len(choices) > 1)
                tests += [f"plan.tiling_key == {key}"] * (key is not None)
                pack = f"{self._packer(values, layout)}<{self._records.name(layout)}>"
                line = (
                    f"return {pack}(plan.data, {cpp.string(self._records.name(layout))}, result);"
                )
                if not tests:
                    yield line.removeprefix("return ")
                    return
                yield from cpp.guarded(" && ".join(tests), line)
        yield 'Fail(Status::kNotExported, "no record was exported for this tiling key");'

    def _packer(self, values: Any, layout: Layout) -> str:
        fields = [field for field in members(layout) if field.name]
        key = (values, layout.size > 0, *(field.name for field in fields))
        if key not in self._packers:
            name = self._unit.names.take(f"Pack{cpp.camel(layout.record.__name__)}")
            stores = [
                f"Store(data.{cpp.identifier(x.name)}, values.{cpp.identifier(x.name)}, "
                f"{cpp.string(f'{x.name} does not fit {x.c_type}')});"
                for x in fields
            ]
            body = ["Data data{};", *stores, "result.record = name;"]
            body.append(f"result.data_bytes = {'sizeof data' if layout.size else 0};")
            body.append("std::memcpy(result.data, &data, sizeof data);")
            head = f"void {name}(const {values.cpp}&{' values' * bool(fields)}, const char* name, Result& result)"
            self._packers[key] = name, ["template <class Data>", *cpp.block(head, body)]
        return self._packers[key][0]


def _misfit(spec: Setting, value: str) -> str | None:
    """The test for a setting that is out of its range."""
    if spec.choices:
        texts = (cpp.string(x) if isinstance(x, str) else cpp.number(x) for x in spec.choices)
        return " && ".join(f"{value} != {text}" for text in texts)
    if spec.kind is float:
        low, high = (f"Float32({cpp.number(float(each))})" for each in (spec.low, spec.high))
        return f"!({low} <= Float32({value}) && Float32({value}) <= {high})"
    if spec.kind is not int:
        return None
    low, high = (cpp.number(int(max(1 - 2**63, min(2**63 - 1, x)))) for x in (spec.low, spec.high))
    length = "" if spec.length is None else f"{value[1:]}->size() != {spec.length} || "
    return f"{length}!Within({value}, {low}, {high})"
