"""The C++ that checks a request, infers its outputs, and runs the chain of strategies."""

from collections.abc import Iterable, Mapping, Sequence

import attrs

from tilecore.export import cpp, launch
from tilecore.export.api_header import strategy_text
from tilecore.export.data_header import Records
from tilecore.export.planner.calls import call
from tilecore.export.planner.types import INTS, Code
from tilecore.export.planner.unit import Unit
from tilecore.export.planners import Planners
from tilecore.export.request import Request
from tilecore.export.selection import Row, refusal, selection_definitions
from tilecore.export.steps import STEP, TURN, Steps, numbered
from tilecore.export.variants.search import Variants
from tilecore.export.variants.shapes import Inference
from tilecore.export.variants.variables import HW_NUMBERS
from tilecore.export.variants.variant import Variant
from tilecore.kernel.strategy import Strategy
from tilecore.values.arith import dense_strides
from tilecore.values.expr import Term
from tilecore.values.hardware import Hardware

_SET_LAUNCH = """\
template <class Plan>
void SetLaunch(const Plan& plan, Result& result) {
  Store(result.tiling_key, plan.tiling_key, "the tiling key is negative");
  Store(result.block_dim, plan.block_dim, "block_dim does not fit uint32_t");
  Store(result.workspace_bytes, plan.workspace_bytes, "workspace_bytes is negative");
  Store(result.schedule_mode, plan.schedule_mode, "schedule_mode does not fit uint32_t");
}"""

_VARIANT = """\
// One graph of the operator: how its shapes follow, and the strategies that match it.
struct Variant {
  int shape_rule;
  int first_step;  // in kSteps
  int turns;
  bool is_final;  // or else Python has another form of the graph to try"""

_SOLVE = """\
if (!Stopped()) InferShapes(variant, request, shapes, result);
if (first_stop.try_next) first_stop.status = Status::kBadShape;
if (Stopped()) return;
if (result.outputs.empty()) result.outputs = shapes.outputs;

// Each strategy has its turn, until one serves.
Stop refusal{Status::kNoTiling, "no strategy serves this graph"};
for (int turn = 0; turn < variant.turns; ++turn) {
  const Step& step = kSteps[variant.first_step + turn];
  result.strategy = step.strategy;
  Try(step, request, shapes, result);
  if (!first_stop.try_next) return;
  if (refusal.status != Status::kBadSetting) refusal = first_stop;
  first_stop = {};
}
Fail(variant.is_final ? refusal.status : Status::kNotExported, refusal.reason);"""


def dispatch_definitions(
    variants: Variants,
    planners: Planners,
    request: Request,
    records: Records,
    tags: Mapping[Variant, int] | None = None,
) -> list[list[str]]:
    """With `tags`, only those variants are served, and the result has the tag."""
    unit, steps = planners.unit, Steps(planners, request, records)
    printed: dict[tuple[Inference, bool], tuple[str, ...]] = {}
    rules: dict[tuple[str, ...], int] = {}
    chains: dict[tuple[str, ...], int] = {}
    table: dict[str, int] = {}

    def answer(variant: Variant) -> str:
        if variant.inference is None:
            return refusal("the operator refuses these ranks, or these axes", "kBadShape")
        if tags is not None and variant not in tags:
            return refusal("no kernel was generated for such ranks, axes or sizes")
        chain = tuple(steps.step(variant, turn) for turn in variant.turns)
        first = chains.setdefault(chain, sum(map(len, chains)))
        checks = (*variant.guards.invoked, *variant.inference.checks)
        inference = attrs.evolve(variant.inference, checks=checks)
        key = inference, any(planners.reads_accesses(x.strategy) for x in variant.turns)
        if key not in printed:
            printed[key] = tuple(_inference_lines(unit, request, *key))
        fields = numbered(rules, printed[key]), first, len(chain), variant.is_final
        tag = () if tags is None else (tags[variant],)
        row = f"{{{', '.join(map(cpp.number, (*fields, *tag)))}}}"
        return f"return {numbered(table, row)};"

    answers = [answer(each) for each in variants]
    rows = (Row(each.guards.values, text) for each, text in zip(variants, answers))
    given = ("const Variant& variant", "const Request& request", "Shapes& shapes", "Result& result")
    return [
        ["// ---- The variants, and their guards"],
        STEP.split("\n"),
        cpp.block("constexpr Step kSteps[] =", [f"{', '.join(x)}," for x in chains if x], "};"),
        [*_VARIANT.split("\n"), *["  int tag;  // for Result"] * (tags is not None), "};"],
        cpp.block("constexpr Variant kVariants[] =", [", ".join(table)], "};"),
        *selection_definitions(request, rows),
        ["// ---- From a request to TilingData"],
        _SET_LAUNCH.split("\n"),
        *steps.definitions(),
        _try(planners.met.values(), steps.names),
        request.function("void InferShapes", given, cpp.one_of("variant.shape_rule", list(rules))),
        _check_profile(unit, request),
        _solve(unit, tags is not None),
    ]


def _try(strategies: Iterable[Strategy], functions: Mapping[str, str]) -> list[str]:
    cases = []
    for strategy in strategies:
        reason = cpp.string(f"{strategy.name} is next, and supports only the exported cases")
        action = f"Fail(Status::kNotExported, {reason})"
        if strategy.name in functions:
            action = f"{functions[strategy.name]}(step, request, shapes, result)"
        cases += [f"case Strategy::{strategy_text(strategy)}:", f"  return {action};"]
    switch = cpp.block("switch (step.strategy)", [*cases, "default:", "  return;"])
    return cpp.function("void Try", TURN, switch)


def _inference_lines(
    unit: Unit, request: Request, inference: Inference, with_accesses: bool
) -> list[str]:
    block, lines = request.block(), []

    def fill(name: str, shapes: Sequence[Term], is_checked: bool = False) -> None:
        for shape in shapes:
            code = block.code(shape, INTS)
            code = call(unit, launch.checked_shape, code) if is_checked else code
            block.lines.append(f"{name}.Append({code.braced});")

    block.lines += ["shapes.inputs = {};"] * bool(inference.inputs)
    fill("shapes.inputs", inference.inputs, is_checked=True)
    block.check(inference.checks, inference.outputs)
    fill("shapes.outputs", inference.outputs)
    if inference.results != inference.outputs:
        fill("result.outputs", inference.results, is_checked=True)
    elif inference.results:
        check = call(unit, launch.check_shape, Code("shape", INTS))
        block.lines.append(f"for (const Ints& shape : shapes.outputs) {check.text};")
    count = len(inference.tensors) - len(inference.outputs)
    for at, tensor in enumerate(inference.tensors if with_accesses else ()):
        side, place = ("input", at) if at < count else ("output", at - count)
        shape = Code(f"shapes.{side}s[{place}]", INTS)
        offset, strides = "0", call(unit, dense_strides, shape).text
        if inference.places:
            offset, strides = (
                block.code(inference.places[at][0]).text,
                block.code(inference.places[at][1], INTS).braced,
            )
        access = f"{{{cpp.string(tensor)}, {offset}, {shape.text}, {strides}}}"
        lines.append(f"shapes.{side}_accesses.Append({access});")
    return [*block.lines, *lines]


def _check_profile(unit: Unit, request: Request) -> list[str]:
    body = []
    for name in HW_NUMBERS:
        low, high = attrs.fields_dict(Hardware)[name].metadata["range"]
        reason = cpp.string(f"{name} is out of range")
        body.append(f"Require(Within(hw.{name}, {low}, {high}), Status::kBadHardware, {reason});")
    body.append(f"{call(unit, launch.check_hardware, Code('hw', request.hw)).text};")
    return cpp.block("void CheckProfile(const Hardware& hw)", body)


def _solve(unit: Unit, has_tags: bool) -> list[str]:
    gather = [
        "if (input.dtype == DType::kAbsent) continue;",
        f"{call(unit, launch.check_shape, Code('input.shape', INTS)).text};",
        "shapes.inputs.Append(input.shape);",
    ]
    body = [
        "CheckProfile(request.hw);",
        "Shapes shapes;",
        *cpp.block("for (const Tensor& input : request.inputs)", gather),
        "if (Stopped()) return;",
        "const Variant& variant = kVariants[SelectVariant(request, shapes)];",
        *["result.tag = variant.tag;"] * has_tags,
        *_SOLVE.split("\n"),
    ]
    return cpp.block("void Solve(const Request& request, Result& result)", body)
