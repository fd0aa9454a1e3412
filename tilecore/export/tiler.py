"""One operator's export: its two headers and its source."""

from collections.abc import Iterable, Sequence
from itertools import chain

import attrs

from tilecore.engine.engine import Engine
from tilecore.engine.tiling import layout_for, origin_of
from tilecore.export import cpp
from tilecore.export.api_header import api_definitions, strategy_text
from tilecore.export.data_header import Records, key_definitions
from tilecore.export.dispatch import dispatch_definitions
from tilecore.export.freedom import Freedom, freedom_of
from tilecore.export.launch import Traits
from tilecore.export.planners import Planners
from tilecore.export.request import Request
from tilecore.export.samples import Sample
from tilecore.export.survey import Irregular, Survey
from tilecore.export.table import table_definitions
from tilecore.export.translate.source import OutsideSubset
from tilecore.export.translate.types import Struct, Unsupported
from tilecore.export.translate.unit import Unit
from tilecore.kernel.strategy import Strategy
from tilecore.values import limits
from tilecore.values.hardware import Hardware
from tilecore.values.shapes import Shapes

RUNTIME = "tilecore_runtime.h"
MOST_TENSORS = 24  # kNestedCapacity in the runtime
_OWN_NAMES = """Attributes Case CheckProfile Chip Data InferOutputs IsCall LookUp NameOf Plan
    Profile Request Result SelectVariant SetLaunch Settings Solve Step Strategy Tile Try Variant
    kCases kInvalidTilingKey kMostDataBytes kVariants"""


@attrs.frozen
class Tiler:
    """`generated` names the strategies whose planners it has. `tabled` are its table's cases."""

    stem: str  # of its files, and its namespace
    files: dict[str, str]
    samples: Sequence[Sample]
    request: Request
    freedom: Freedom
    generated: tuple[str, ...]
    tabled: int
    compiled_in: tuple[str, ...]
    notes: tuple[str, ...]


def tiler_for(engine: Engine, samples: Sequence[Sample], table_only: bool = False) -> Tiler:
    """Planners become C++ where they can. A table serves the cases that are left."""
    reason = None if table_only else _why_a_table(samples)
    if table_only or reason or all(map(_is_tabulated, samples)):
        return _Writer(engine, samples, False).tiler([reason] if reason else [])
    writer = _Writer(engine, samples, True)
    try:
        writer.survey()
        return writer.tiler([])
    except Irregular:
        reason = "its facts depend on more than ranks, axes and one-element inputs"
    except (OutsideSubset, Unsupported) as error:
        if writer.blocked:
            raise OutsideSubset(f"{error}\n--table exports a table of the cases instead") from None
        reason = f"a shape rule cannot become C++: {error}"
    return _Writer(engine, samples, False).tiler([reason])


def _why_a_table(samples: Sequence[Sample]) -> str | None:
    problems = [origin_of(sample.tiling).problem for sample in samples]
    if all(problem.signature.read_shapes for problem in problems):
        return "its function reads sizes, so each shape has a graph of its own"
    if any(problem.graph.unit_axes for problem in problems):
        return "its function adds axes to an input; give the input with them to get a planner"
    if any(len(each.graph.inputs + each.graph.outputs) > MOST_TENSORS for each in problems):
        return f"it has more than {MOST_TENSORS} tensors"
    return None


def _is_tabulated(sample: Sample) -> bool:
    return origin_of(sample.tiling).match.strategy.tabulated


def _reached(sample: Sample) -> set[str]:
    """The strategies whose planners ran for a case."""
    origin = origin_of(sample.tiling)
    return {origin.match.strategy.name, *(x.strategy for x in origin.refusals if x.stage == "plan")}


class _Writer:
    def __init__(self, engine: Engine, samples: Sequence[Sample], dynamic: bool) -> None:
        self._engine, self._samples = engine, samples
        self._unit = Unit(_OWN_NAMES.split())
        for cls in (Hardware, Shapes, Traits):
            self._unit.struct(cls)
        self._planners = Planners(self._unit)
        self._freedom = freedom_of(engine, samples[0].call) if dynamic else Freedom()
        self._survey: Survey | None = None
        self._stem = f"{cpp.identifier(samples[0].call.op.name).strip('_')}_tiling"
        self.blocked = False  # a case needs a planner that is outside the subset

    def survey(self) -> None:
        for cls in (Shapes, Traits):
            self._unit.whole(self._unit.struct(cls))
        self._survey = Survey(self._engine, self._samples, self._freedom, self._planners)
        for name in self._planners.refused.keys() & set().union(*map(_reached, self._samples)):
            self.blocked = True
            raise self._planners.refused[name]

    def tiler(self, notes: list[str]) -> Tiler:
        unit, survey, samples = self._unit, self._survey, self._samples
        translated = self._planners.translated
        tabled = [
            each
            for each in samples
            if not survey
            or each.edited
            or not survey.serves(each)
            or _reached(each) - set(translated)
        ]
        served = (origin_of(each.tiling).match.strategy for each in samples)
        strategies = list(dict.fromkeys([*self._planners.met.values(), *served]))
        request = Request(unit, [each.call for each in samples], self._freedom, strategies)
        probes = (
            [probe for form in survey.forms for probe in survey.exported(form)] if survey else []
        )
        layouts = [use for probe in probes for turn in probe.turns for use in turn.layouts]
        layouts += [(each.tiling.tiling_key, layout_for(each.tiling)) for each in samples]
        records = Records(dict.fromkeys(layouts), unit.names)
        dispatch = dispatch_definitions(survey, self._planners, request, records) if survey else []
        table = table_definitions(tabled, request, records) if tabled else []
        public: set[Struct] = set()
        api = api_definitions(unit, request, strategies, records.most_bytes, public)
        keys = key_definitions(strategies, unit.names)
        private = [*unit.definitions(chain.from_iterable(dispatch), public), *dispatch, *table]
        entries = [self._profile(request), _names(strategies), _tile(bool(table), bool(survey))]
        stem = self._stem
        files = {
            f"{stem}_data.h": self._header(
                "_data", ["<cstddef>", "<cstdint>"], [*records.definitions(), *keys]
            ),
            f"{stem}.h": self._header("", [f'"{stem}_data.h"', f'"{RUNTIME}"'], api),
            f"{stem}.cpp": cpp.text_of(
                self._banner(),
                [f'#include "{stem}.h"'],
                [f"namespace {stem} {{", "namespace {"],
                ["using namespace tilecore;"],
                *private,
                ["}  // namespace"],
                *entries,
                [f"}}  // namespace {stem}"],
            ),
        }
        notes = [f"{request.first.op.name} is exported as a table: {each}" for each in notes]
        notes += [
            f"calls that reach it are refused, as {x}" for x in self._planners.refused.values()
        ]
        if survey and survey.most_rank < limits.RANK:
            notes.append(
                f"the facts of {request.first.op.name} change with the rank or the axes, so above "
                f"rank {survey.most_rank} some calls are not exported"
            )
        fixed = _compiled_in(survey, request) if survey else ()
        return Tiler(
            stem,
            files,
            samples,
            request,
            self._freedom,
            tuple(translated),
            len(tabled),
            fixed,
            tuple(notes),
        )

    def _banner(self) -> list[str]:
        name = self._samples[0].call.op.name
        return cpp.comment(
            f"The tiling of {name}. Written by `tilecore export`: change the Python, not this."
        )

    def _header(self, suffix: str, includes: Iterable[str], sections: Iterable[list[str]]) -> str:
        guard = f"{self._stem}{suffix}_H_".upper()
        return cpp.text_of(
            [*self._banner(), f"#ifndef {guard}", f"#define {guard}"],
            [f"#include {name}" for name in includes],
            [f"namespace {self._stem} {{"],
            *sections,
            [f"}}  // namespace {self._stem}"],
            [f"#endif  // {guard}"],
        )

    def _profile(self, request: Request) -> list[str]:
        cases = []
        for name, hw in request.chips.values():
            numbers = self._unit.literal(hw, request.hw).braced[1:]
            cases += [f"case Chip::{name}:", f"  return {{chip, {numbers};"]
        switch = cpp.block("switch (chip)", [*cases, "default:", "  return {};"])
        return cpp.block("Hardware Profile(Chip chip)", switch)


def _compiled_in(survey: Survey, request: Request) -> tuple[str, ...]:
    forms = (form for form in survey.forms if form.shapes is None)
    labels = (request.form_tests(form, survey.fixed.settings) for form in forms)
    free = {"the strategy", *(f"attrs.{name}" for name in survey.freedom.names)}
    return tuple(dict.fromkeys(label for each in labels for label in each if label not in free))


def _names(strategies: Iterable[Strategy]) -> list[str]:
    cases = [f"case Strategy::{strategy_text(x)}: return {cpp.string(x.name)};" for x in strategies]
    body = [*cpp.block("switch (strategy)", cases), 'return "";']
    return cpp.block("const char* NameOf(Strategy strategy)", body)


def _tile(has_table: bool, has_planners: bool) -> list[str]:
    solve = "Solve(request, result);"
    if not has_planners:
        solve = 'Fail(Status::kNotExported, "the table has no such case");'
    body = [
        "first_stop = {};",
        "result.outputs = {};",
        *(cpp.guarded("!LookUp(request, result)", solve) if has_table else [solve]),
        "result.reason = first_stop.reason;",
        "return first_stop.status;",
    ]
    return cpp.block("Status Tile(const Request& request, Result& result)", body)
