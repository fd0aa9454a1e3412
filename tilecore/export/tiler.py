"""One operator's export: its two headers and its source."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

import attrs

from tilecore.engine.engine import Engine
from tilecore.engine.tiling import layout_for, origin_of
from tilecore.export import cpp
from tilecore.export.api_header import api_definitions, strategy_text
from tilecore.export.data_header import Records, key_definitions
from tilecore.export.dispatch import dispatch_definitions
from tilecore.export.planner.source import OutsideSubset
from tilecore.export.planner.types import Struct, Unsupported
from tilecore.export.planner.unit import Unit
from tilecore.export.planners import Planners
from tilecore.export.request import Request
from tilecore.export.samples import Sample, gives
from tilecore.export.table import table_definitions
from tilecore.export.variants.free import FreeAttributes, free_attributes
from tilecore.export.variants.search import Variants
from tilecore.export.variants.variables import STRATEGY
from tilecore.export.variants.variant import MOST_TENSORS, Variant
from tilecore.kernel.strategy import Strategy
from tilecore.values import limits
from tilecore.values.expr import EQUAL
from tilecore.values.hardware import Hardware
from tilecore.values.record import Layout
from tilecore.values.shapes import Shapes

Sections = Sequence[Sequence[str]]

RUNTIME = "tilecore_runtime.h"
_OWN_NAMES = """Assume Attributes Case CheckProfile Chip Data InferShapes IsCall LookUp NameOf Plan
    Profile Request Result SelectVariant SetLaunch Settings Solve Step Strategy Tile Try Variant
    kCases kInvalidTilingKey kMostDataBytes kSteps kVariants"""


@attrs.frozen
class Tiler:
    """`generated` names the strategies whose planners it has. `tabled` are its table's cases."""

    stem: str  # of its files, and its namespace
    files: dict[str, str]
    samples: Sequence[Sample]
    request: Request
    generated: tuple[str, ...]
    tabled: int
    compiled_in: tuple[str, ...]
    notes: tuple[str, ...]
    variants: Variants


def tiler_for(engine: Engine, samples: Sequence[Sample], table_only: bool = False) -> Tiler:
    """Planners become C++ where they can. A table serves the cases that are left."""
    reason = None if table_only else _why_a_table(samples)
    if table_only or reason or all(map(_is_tabulated, samples)):
        return Writer(engine, samples, False).tiler([reason] if reason else [])
    writer = Writer(engine, samples, True)
    try:
        writer.explore()
        return writer.tiler([])
    except (OutsideSubset, Unsupported) as error:
        if writer.blocked:
            raise OutsideSubset(f"{error}\n--table exports a table of the cases instead") from None
        reason = f"a shape rule cannot become C++: {error}"
    return Writer(engine, samples, False).tiler([reason])


def _why_a_table(samples: Sequence[Sample]) -> str | None:
    graphs = (origin_of(sample.tiling).problem.graph for sample in samples)
    if all(max(len(each.inputs), len(each.outputs)) > MOST_TENSORS for each in graphs):
        return f"it has more than {MOST_TENSORS} inputs or outputs"
    return None


def _is_tabulated(sample: Sample) -> bool:
    return origin_of(sample.tiling).match.strategy.tabulated


def _reached(sample: Sample) -> set[str]:
    """The strategies whose planners ran for a case."""
    origin = origin_of(sample.tiling)
    return {origin.match.strategy.name, *(x.strategy for x in origin.refusals if x.stage == "plan")}


class Writer:
    """`explore` finds the variants and their planners, and `tiler` prints them."""

    _tags: Mapping[Variant, int] | None = None

    def __init__(self, engine: Engine, samples: Sequence[Sample], dynamic: bool) -> None:
        self._engine, self._samples = engine, samples
        self._unit = Unit(_OWN_NAMES.split())
        for cls in (Hardware, Shapes):
            self._unit.struct(cls)
        self._planners = Planners(self._unit)
        self._calls = [each.call for each in samples]
        self._free = free_attributes(engine, self._calls) if dynamic else FreeAttributes()
        self._variants = Variants(engine, self._free, {x.tiling.tiling_key for x in samples})
        self._stem = f"{cpp.identifier(samples[0].call.op.name).strip('_')}_tiling"
        self.blocked = False  # a case needs a planner that is outside the subset

    def explore(self) -> None:
        self._variants.explore(self._calls)
        self._translate()

    def _translate(self) -> None:
        for variant in self._variants:
            self._planners.prepare(variant.turns)
        for name in self._planners.refused.keys() & set().union(*map(_reached, self._samples)):
            self.blocked = True
            raise self._planners.refused[name]

    def tiler(self, notes: list[str]) -> Tiler:
        unit, variants, samples = self._unit, self._variants, self._samples
        translated, dynamic = self._planners.translated, any(x.turns for x in variants)
        served = (origin_of(each.tiling).match.strategy for each in samples)
        strategies = list(dict.fromkeys([*self._planners.met.values(), *served]))
        request = Request(unit, self._calls, self._free, strategies)
        layouts = [use for each in variants for turn in each.turns for use in turn.layouts]
        layouts += [(each.tiling.tiling_key, layout_for(each.tiling)) for each in samples]
        records, tags = self._records(dict.fromkeys(layouts)), self._tags
        dispatch = (
            dispatch_definitions(variants, self._planners, request, records, tags)
            if dynamic
            else []
        )
        tabled = [each for each in samples if not self._is_planned(each)]
        table = table_definitions(tabled, request, records) if tabled else []
        public: set[Struct] = set()
        api = api_definitions(unit, request, strategies, records.most_bytes, public, bool(tags))
        keys = key_definitions(strategies, unit.names)
        private = [*unit.definitions(chain.from_iterable(dispatch), public), *dispatch, *table]
        entries = [self._profile(request), _names(strategies), _tile(bool(table), dynamic)]
        files = self._files([*records.definitions(), *keys], api, private, entries)
        notes = [f"{request.first.op.name} is exported as a table: {each}" for each in notes]
        notes += [
            f"calls that reach it are refused, as {x}" for x in self._planners.refused.values()
        ]
        if variants.most_rank < limits.RANK:
            notes.append(
                f"each rank or choice of axes of {request.first.op.name} has a variant of its own, "
                f"so above rank {variants.most_rank} some calls are not exported"
            )
        cases = [*filter(None, map(variants.find, self._calls))]
        if any(each.form for each in cases):
            notes.append(
                f"{request.first.op.name} reads .shape or uses views, so its C++ may refuse ranks "
                "and axes other than those of its cases"
            )
        terms = dict.fromkeys(term for each in variants for term in each.guards.values)
        fixed = [request.label(x) for x in terms if request.has(x) and x is not STRATEGY]
        fixed += dict.fromkeys(name for each in cases for name in _fixed_sizes(each))
        return Tiler(
            self._stem,
            files,
            samples,
            request,
            tuple(translated),
            len(tabled),
            tuple(dict.fromkeys(filter(None, fixed))),
            tuple(notes),
            variants,
        )

    def _records(self, uses: Iterable[tuple[int | None, Layout]]) -> Records:
        return Records(uses, self._unit.names)

    def _files(
        self, data: Sections, api: Sections, private: Sections, entries: Sections
    ) -> dict[str, str]:
        stem = self._stem
        return {
            f"{stem}_data.h": self._header("_data", ["<cstddef>", "<cstdint>"], data),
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

    def _is_planned(self, sample: Sample) -> bool:
        variant = self._variants.find(sample.call)
        needed = _reached(sample) & self._planners.met.keys()
        has_planners = needed <= self._planners.translated.keys()
        if not (variant and variant.turns and has_planners) or sample.edited:
            return False
        requested = self._free.as_requested(sample.call)
        if requested != sample.call and not gives(self._engine, requested, sample.tiling):
            return False
        # Its first form may have matched, and then declined these sizes.
        is_plain = bool(origin_of(sample.tiling).problem.signature.form.accesses)
        return is_plain == bool(variant.form and variant.form.accesses)

    def _banner(self) -> list[str]:
        name = self._samples[0].call.op.name
        return cpp.comment(
            f"The tiling of {name}. Written by `tilecore export`: change the Python, not this."
        )

    def _header(self, suffix: str, includes: Iterable[str], sections: Sections) -> str:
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


def _fixed_sizes(variant: Variant) -> Iterator[str]:
    """The sizes that a function used as numbers."""
    for guard in variant.form.guards if variant.form else ():
        size, value = guard.args[0], guard.args[-1]
        if guard.op is EQUAL and isinstance(value, int) and value > 1:
            yield repr(size)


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
