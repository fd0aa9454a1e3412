"""For each strategy, the function that gives it its turn: settings, facts, plan and record."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from typing import TypeVar, cast

from tilecore.export import cpp, launch
from tilecore.export.api_header import strategy_text
from tilecore.export.data_header import Records, members
from tilecore.export.planner.types import (
    BOOL,
    INT,
    INTS,
    Code,
    ListOf,
    Maybe,
    Struct,
    TupleOf,
    Type,
    Unsupported,
    converted,
)
from tilecore.export.planner.unit import built
from tilecore.export.planners import Planner, Planners
from tilecore.export.request import Request
from tilecore.export.variants.variables import SHAPES, part
from tilecore.export.variants.variant import Layouts, Turn, Variant
from tilecore.values.errors import PluginError
from tilecore.values.expr import Expr
from tilecore.values.record import Layout
from tilecore.values.settings import Setting, declared
from tilecore.values.watched import applied, invocation, is_watched, term_of, without_constant

T = TypeVar("T")
_FEW_ROWS = 2  # among more, only the first names its fields
_SINGLE_INPUTS = invocation(launch.single_inputs, "single_inputs")
TURN = ("const Step& step", "const Request& request", "const Shapes& shapes", "Result& result")
STEP = """\
// A strategy's turn. All but the first are rows in its own tables.
struct Step {
  Strategy strategy;
  int facts;
  int launch_facts;  // how the facts that vary with the request follow from it
  int settings;
  int layouts;
};"""

Assignment = tuple[str, Type, object]  # a field of the facts, its type and its term


def numbered(table: dict[T, int], item: T) -> int:
    return table.setdefault(item, len(table))


class Steps:
    """Gathers the distinct facts, settings and layouts of the turns that it is shown."""

    def __init__(self, planners: Planners, request: Request, records: Records) -> None:
        self._planners, self._unit = planners, planners.unit
        self._request, self._records = request, records
        self._rows: dict[Struct, dict[str, int]] = defaultdict(dict)
        self._assignments: dict[Struct, dict[tuple[str, ...], int]] = defaultdict(dict)
        self._printed: dict[tuple[Assignment, ...], tuple[str, ...]] = {}
        self._layouts: dict[str, dict[Layouts, int]] = defaultdict(dict)
        self._helpers: dict[object, tuple[str, list[str]]] = {}  # each one's name and lines
        self.names: dict[str, str] = {}  # of each strategy's function

    def step(self, variant: Variant, turn: Turn) -> str:
        """The `Step` for a turn. Facts that are computed as they are read may add guards."""
        name, places = turn.strategy.name, [0, 0, 0, 0]
        if planner := self._planners.translated.get(name):
            later: list[Assignment] = []
            with variant.guards.switched(True):
                facts = self._constant(variant, "facts", planner.facts, turn.facts, later)
            settings = self._unit.literal(turn.settings, planner.settings)
            places = [
                numbered(self._rows[planner.facts], facts.braced),
                numbered(self._assignments[planner.facts], self._lines(tuple(later))),
                numbered(self._rows[planner.settings], settings.braced),
                numbered(self._layouts[name], turn.layouts),
            ]
        return f"{{Strategy::{strategy_text(turn.strategy)}, {', '.join(map(str, places))}}}"

    def definitions(self) -> list[list[str]]:
        attempts = [self._attempt(self._planners.translated[name]) for name in self._layouts]
        return [*(lines for _, lines in self._helpers.values()), *attempts]

    def _constant(
        self, variant: Variant, place: str, struct: Struct, value: object, later: list[Assignment]
    ) -> Code:
        """The fields that planners read. Those that are watched are left blank, for `later`."""
        fields = {}
        for name, kind in struct.fields.items():
            member, found = f"{place}.{cpp.identifier(name)}", getattr(value, name)
            if isinstance(kind, Struct) and isinstance(found, kind.cls):
                text = self._constant(variant, member, kind, found, later).braced
            elif (term := _term(variant, found, kind)) is not None:
                # A constant that is added stays in the row, so that more rows share the term.
                term, start = without_constant(term) if kind == INT else (term, 0)
                later.append((member, kind, term))
                text = cpp.number(start) if kind == INT else "{}"
            else:
                try:
                    text = self._unit.literal(found, kind).braced
                except Unsupported as error:
                    what = f"{struct.cls.__name__}.{name} departs from its annotation"
                    raise PluginError(f"{what}: {error}") from error
            fields[name] = Code(text, kind)
        return built(struct, fields)

    def _lines(self, assignments: tuple[Assignment, ...]) -> tuple[str, ...]:
        if assignments not in self._printed:
            block = self._request.block()
            for member, kind, term in assignments:
                code = converted(block.code(term, kind), kind)
                block.lines.append(f"{member} {'+=' if kind == INT else '='} {code.text};")
            self._printed[assignments] = tuple(block.lines)
        return self._printed[assignments]

    def _attempt(self, planner: Planner) -> list[str]:
        strategy, plan = planner.strategy, planner.call
        name = self.names[strategy.name] = self._unit.names.take(f"Try{cpp.camel(strategy.name)}")
        settings = self._getter(planner.settings, "settings", [*self._settings(planner)])
        facts = self._getter(planner.facts, "facts", self._launch_facts(planner.facts))
        no_cube = 'if (request.hw.cube_cores == 0) Decline("there are no cube cores");'
        body = [
            f"const {planner.settings.cpp} config = {settings}(step, request, shapes);",
            f"const {planner.facts.cpp} facts = {facts}(step, request, shapes);",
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
            rows = [f"{row}," for row in self._rows[struct]]
            if len(rows) > _FEW_ROWS:
                bare = (re.sub(r"/\*\w+=\*/", "", row) for row in rows[1:])
                rows = [rows[0], *(line for row in bare for line in _wrapped(row))]
            body = [
                *cpp.block(f"static const {struct.cpp} rows[] =", rows, "};"),
                f"{struct.cpp} {variable} = rows[step.{variable}];",
                *changes,
                f"return {variable};",
            ]
            self._helpers[struct] = (
                name,
                self._request.function(f"{struct.cpp} {name}", TURN[:-1], body),
            )
        return self._helpers[struct][0]

    def _launch_facts(self, facts: Struct) -> list[str]:
        return cpp.one_of("step.launch_facts", list(self._assignments[facts]))

    def _settings(self, planner: Planner) -> Iterator[str]:
        """Lays the call's settings over the compiled ones."""
        specs = declared(planner.strategy.settings)
        yield "const Settings& given = request.settings;"
        for name in self._request.settings:
            member = cpp.identifier(name)
            if name not in specs:
                reason = cpp.string(f"it has no setting {name}")
                yield from cpp.guarded(f"given.{member}", f"Decline({reason});")
            else:
                reason = cpp.string(f"{name} must be {specs[name].accepts}")
                test = _misfit(specs[name], f"*given.{member}")
                lines = cpp.guarded(test, f"Decline({reason}, Status::kBadSetting);") * bool(test)
                lines += [f"settings.{member} = *given.{member};"] * (name in planner.settings.used)
                yield from cpp.block(f"if (given.{member})", lines) * bool(lines)

    def _packing(self, planner: Planner) -> Iterator[str]:
        assert isinstance(planner.call.type, Struct)
        choices = self._layouts[planner.strategy.name]
        for layouts, number in choices.items():
            keys: dict[Layout, list[int | None]] = {}
            for key, layout in layouts:
                keys.setdefault(layout, []).append(key)
            for layout, own in keys.items():
                either = " || ".join(f"plan.tiling_key == {key}" for key in own)
                tests = [f"step.layouts == {number}"] * (len(choices) > 1)
                tests += [f"({either})" if tests and own[1:] else either] * (None not in own)
                record = self._records.name(layout)
                pack = f"{self._packer(planner.call.type.used['data'], layout)}<{record}>"
                line = f"{pack}(plan.data, {cpp.string(record)}, result);"
                if not tests:
                    yield line
                    return
                yield from cpp.guarded(" && ".join(tests), f"return {line}")
        yield 'Fail(Status::kNotExported, "no TilingData was exported for this tiling key");'

    def _packer(self, values: Type, layout: Layout) -> str:
        fields = [field for field in members(layout) if field.name]
        key = (values, *(field.name for field in fields))
        if key not in self._helpers:
            name = self._unit.names.take(f"Pack{cpp.camel(layout.record.__name__)}")
            body = ["Data data{};"]
            for field in fields:
                member, value = self._records.member(field.name), cpp.identifier(field.name)
                misfit = f", {cpp.string(f'{field.name} does not fit {field.c_type}')}"
                always_fits = field.dtype in ("int64", "float32")
                body.append(f"Store(data.{member}, values.{value}{misfit * (not always_fits)});")
            body += [
                "result.record = name;",
                f"result.data_bytes = {'sizeof data' if fields else 0};",
                "std::memcpy(result.data, &data, sizeof data);",
            ]
            given = (f"const {values.cpp}& values", "const char* name", "Result& result")
            lines = ["template <class Data>", *cpp.function(f"void {name}", given, body)]
            self._helpers[key] = name, lines
        return self._helpers[key][0]


def _wrapped(row: str) -> list[str]:
    return (
        [row]
        if '"' in row
        else textwrap.wrap(row, cpp.WIDTH - 4, subsequent_indent=" ", break_on_hyphens=False)
    )


def _term(variant: Variant, value: object, kind: Type) -> Expr | None:
    """What a fact is at launch, or None if it is a constant."""
    if is_watched(value):
        return cast(Expr, term_of(value)) if _holds_numbers(kind) else None
    # Where the guards say which inputs have one element, one rule stands for many rows.
    call = variant.example
    if kind != INTS or not value or len(call.shapes) < 4 or not variant.is_dense:
        return None
    present = [part("single", at) for at, shape in enumerate(call.inputs) if shape is not None]
    asked = [present.index(term) for term in variant.guards.values if term in present]
    for order in (asked, sorted(asked)):
        if value == tuple(launch.single_inputs(call.shapes, order)):
            return cast(Expr, applied(_SINGLE_INPUTS, SHAPES, order))
    return None


def _holds_numbers(kind: Type) -> bool:
    if isinstance(kind, TupleOf):
        return all(map(_holds_numbers, kind.items))
    return _holds_numbers(kind.item) if isinstance(kind, ListOf | Maybe) else kind in (INT, BOOL)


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
