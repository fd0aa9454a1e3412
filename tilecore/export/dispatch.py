"""The C++ that checks a request, infers its outputs, and runs the chain of strategies."""

from collections.abc import Iterable, Mapping

import attrs

from tilecore.export import cpp, launch
from tilecore.export.api_header import strategy_text
from tilecore.export.attempts import TURN, Attempts
from tilecore.export.data_header import Records
from tilecore.export.forms import HW_NUMBERS
from tilecore.export.freedom import Freedom
from tilecore.export.inference import ShapeProgram, program_lines
from tilecore.export.planners import Planners
from tilecore.export.request import Request
from tilecore.export.survey import Survey
from tilecore.export.translate.calls import call
from tilecore.export.translate.types import INTS, Code, ListOf
from tilecore.export.translate.unit import Unit
from tilecore.export.variants import Variants
from tilecore.kernel.strategy import Strategy
from tilecore.values.hardware import Hardware

_SET_LAUNCH = """\
template <class Plan>
void SetLaunch(const Plan& plan, Result& result) {
  Store(result.tiling_key, plan.tiling_key, "the tiling key is negative");
  Store(result.block_dim, plan.block_dim, "block_dim does not fit uint32_t");
  Store(result.workspace_bytes, plan.workspace_bytes, "workspace_bytes is negative");
  Store(result.schedule_mode, plan.schedule_mode, "schedule_mode does not fit uint32_t");
}"""

_SOLVE = """\
const Variant& variant = kVariants[SelectVariant(request, shapes, traits)];
if (Stopped()) return;
InferOutputs(variant, request, traits, shapes);
if (first_stop.try_next) first_stop.status = Status::kBadShape;
if (Stopped()) return;
result.outputs = shapes.outputs;

// Each strategy has its turn, until one serves.
Stop refusal{Status::kNoTiling, "no strategy serves this graph"};
for (int turn = 0; turn < variant.turns; ++turn) {
  result.strategy = variant.steps[turn].strategy;
  Try(variant.steps[turn], request, shapes, traits, result);
  if (!first_stop.try_next) return;
  if (refusal.status != Status::kBadSetting) refusal = first_stop;
  first_stop = {};
}
Fail(refusal.status, refusal.reason);"""


def dispatch_definitions(
    survey: Survey, planners: Planners, request: Request, records: Records
) -> list[list[str]]:
    unit = planners.unit
    attempts = Attempts(planners, survey, request, records)
    variants = Variants(unit, survey, request, attempts)
    return [
        ["// ---- What was compiled in"],
        *variants.definitions(),
        ["// ---- From a request to a record"],
        _SET_LAUNCH.split("\n"),
        *attempts.definitions(),
        _try(planners.met.values(), attempts.names),
        _infer_outputs(unit, variants.programs),
        _check_profile(unit, request),
        _solve(unit, request, survey.freedom),
    ]


def _try(strategies: Iterable[Strategy], functions: Mapping[str, str]) -> list[str]:
    cases = []
    for strategy in strategies:
        reason = cpp.string(f"{strategy.name} is next, and serves only the exported cases")
        action = f"Fail(Status::kNotExported, {reason})"
        if strategy.name in functions:
            action = f"{functions[strategy.name]}(step, request, shapes, traits, result)"
        cases += [f"case Strategy::{strategy_text(strategy)}:", f"  return {action};"]
    switch = cpp.block("switch (step.strategy)", [*cases, "default:", "  return;"])
    return cpp.function("void Try", TURN, switch)


def _infer_outputs(unit: Unit, programs: Iterable[ShapeProgram]) -> list[str]:
    bodies = [program_lines(unit, program) for program in programs]
    cases = (cpp.block(f"case {at}:", [*lines, "break;"]) for at, lines in enumerate(bodies))
    switch = cpp.block("switch (variant.shape_rule)", [line for case in cases for line in case])
    given = ("const Variant& variant", "const Request& request", "const Traits& traits")
    body = bodies[0] if len(bodies) == 1 else switch
    return cpp.function("void InferOutputs", [*given, "Shapes& shapes"], body)


def _check_profile(unit: Unit, request: Request) -> list[str]:
    body = []
    for name in HW_NUMBERS:
        low, high = attrs.fields_dict(Hardware)[name].metadata["range"]
        reason = cpp.string(f"{name} is out of range")
        body.append(f"Require(Within(hw.{name}, {low}, {high}), Status::kBadHardware, {reason});")
    body.append(f"{call(unit, launch.check_hardware, Code('hw', request.hw)).text};")
    return cpp.block("void CheckProfile(const Hardware& hw)", body)


def _solve(unit: Unit, request: Request, freedom: Freedom) -> list[str]:
    names = request.first.op.inputs
    axes = unit.literal(freedom.usual_axes, INTS)
    if freedom.axes:
        axes = Code(f"request.attrs.{cpp.identifier(freedom.axes)}", INTS)
    inputs = Code("shapes.inputs", ListOf(INTS)), Code("folded_inputs", INTS)
    traits = call(unit, launch.traits_of, *inputs, axes, unit.literal(freedom.onward))
    folded = " || ".join(f"at == {names.index(name)}" for name in freedom.folded_inputs)
    gather = [
        "const Tensor& input = request.inputs[at];",
        "if (input.dtype == DType::kAbsent) continue;",
        f"{call(unit, launch.check_shape, Code('input.shape', INTS)).text};",
        *cpp.guarded(folded, "folded_inputs.Append(shapes.inputs.size());") * bool(folded),
        "shapes.inputs.Append(input.shape);",
    ]
    body = [
        "CheckProfile(request.hw);",
        "Shapes shapes;",
        "Ints folded_inputs;",
        *cpp.block(f"for (int at = 0; at < {len(names)}; ++at)", gather),
        "if (Stopped()) return;",
        f"const Traits traits = {traits.text};",
        "if (Stopped()) return;",
        *_SOLVE.split("\n"),
    ]
    return cpp.block("void Solve(const Request& request, Result& result)", body)
