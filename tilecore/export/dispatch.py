"""The C++ that leads from a request to a chain of strategies, and runs that chain."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs

from tilecore.export import cpp, launch
from tilecore.export.api_header import strategy_text
from tilecore.export.attempts import Attempts, numbered, quantity_code
from tilecore.export.data_header import Records
from tilecore.export.inference import ShapeProgram, program_lines
from tilecore.export.planners import Planners
from tilecore.export.probing import Probe
from tilecore.export.request import Request
from tilecore.export.survey import HW_NUMBERS, Form, Survey
from tilecore.export.translate.calls import call
from tilecore.export.translate.types import BOOL, INTS, Code, ListOf
from tilecore.values.hardware import Hardware

_SET_LAUNCH = """\
template <class Plan>
void SetLaunch(const Plan& plan, Result& result) {
  Store(result.tiling_key, plan.tiling_key, "the tiling key is negative");
  Store(result.block_dim, plan.block_dim, "block_dim does not fit uint32_t");
  Store(result.workspace_bytes, plan.workspace_bytes, "workspace_bytes is negative");
  Store(result.schedule_mode, plan.schedule_mode, "schedule_mode does not fit uint32_t");
}"""

_CHAIN = """\
// Gives each strategy its turn, until one serves.
void RunChain(const Variant& variant, const Request& request, const Shapes& shapes, const Traits& traits, Result& result) {
  Stop refusal{Status::kNoTiling, "no strategy serves this graph"};
  for (int turn = 0; turn < variant.turns; ++turn) {
    result.strategy = variant.steps[turn].strategy;
    Try(variant.steps[turn], request, shapes, traits, result);
    if (!first_stop.try_next) return;
    if (refusal.status != Status::kBadSetting) refusal = first_stop;
    first_stop = {};
  }
  Fail(refusal.status, refusal.reason);
}"""


def _refusal(status: str, reason: str, kind: str = "<int>") -> str:
    return f"return Fail{kind}(Status::{status}, {cpp.string(reason)});"


class Dispatch:
    def __init__(
        self, survey: Survey, planners: Planners, request: Request, records: Records
    ) -> None:
        self._survey, self._planners, self._request = survey, planners, request
        self._unit = planners.unit
        self._attempts = Attempts(planners, survey, request, records)
        self._variants: dict[str, int] = {}
        self._programs: dict[ShapeProgram, int] = {}
        self._answers: dict[Any, str] = {}
        self._longest = 1

    def definitions(self) -> list[list[str]]:
        select = self._select()
        attempts = self._attempts.definitions()
        return [
            ["// ---- What was compiled in"],
            [
                "// A strategy's turn, with the rows of its facts and of its settings.",
                *cpp.block(
                    "struct Step",
                    ["Strategy strategy;", "int facts;", "int settings;", "int layouts;"],
                    "};",
                ),
            ],
            [
                "// One graph of the operator: how its shapes follow, and the strategies that match it.",
                *cpp.block(
                    "struct Variant",
                    ["int shape_rule;", "int turns;", f"Step steps[{self._longest}];"],
                    "};",
                ),
            ],
            cpp.block(
                "constexpr Variant kVariants[] =", [f"{row}," for row in self._variants], "};"
            ),
            select,
            ["// ---- From a request to a record"],
            _SET_LAUNCH.split("\n"),
            *attempts,
            self._try(),
            _CHAIN.split("\n"),
            self._outputs(),
            self._hardware(),
            self._solve(),
        ]

    def _answer(self, probe: Probe) -> str:
        if not probe.is_valid:
            return _refusal("kBadShape", "the operator refuses these ranks, or these axes")
        if probe.program is None:
            return _refusal("kNotExported", "the operator reads sizes, and these were not exported")
        result = self._survey.result_of(probe)
        if result not in self._answers:
            steps = ", ".join(map(self._attempts.step, probe.turns))
            row = f"{{{numbered(self._programs, probe.program)}, {len(probe.turns)}, {{{steps}}}}}"
            self._longest = max(self._longest, len(probe.turns))
            self._answers[result] = f"return {numbered(self._variants, row)};"
        return self._answers[result]

    def _select(self) -> list[str]:
        survey = self._survey
        forms = sorted(survey.forms, key=lambda form: -len(form.attrs) - (form.shapes is not None))
        tests = {form: self._tests(form) for form in forms}
        labels = dict.fromkeys(label for each in tests.values() for label in each)
        varying = [x for x in labels if len({each.get(x) for each in tests.values()}) > 1]
        body = []
        for label, test in tests[forms[0]].items():
            if label not in varying:
                reason = f"it was exported for another value of {label}"
                body += cpp.block(f"if ({_negated(test)})", [_refusal("kNotExported", reason)])
        for form in forms:
            tree = self._tree(
                {survey.key_of(x): self._answer(x) for x in survey.probes[form]},
                0,
                len(survey.forms[form].shapes),
            )
            tree = _closed(
                tree, _refusal("kNotExported", "it was not exported for such ranks or axes")
            )
            test = " && ".join(tests[form][label] for label in varying if label in tests[form])
            body += cpp.block(f"if ({test})", tree) if test else tree
        if test:
            body.append(
                _refusal(
                    "kNotExported", f"it was not exported for these values of {', '.join(varying)}"
                )
            )
        used = {word for line in body for word in cpp.words(line)}
        parameters = [
            f"const {x}&{f' {x.lower()}' * (x.lower() in used)}"
            for x in ("Request", "Shapes", "Traits")
        ]
        return [
            "// The row of kVariants for a request, if all that was compiled in holds for it.",
            *cpp.block(f"int SelectVariant({', '.join(parameters)})", body),
        ]

    def _tests(self, form: Form) -> dict[str, str]:
        survey = self._survey
        tests = self._request.form_tests(form, survey.fixed_settings, survey.hw_read)
        if form.shapes is not None:
            tests["the shapes"] = (
                f"shapes.inputs == {self._unit.literal(form.shapes, ListOf(INTS)).text}"
            )
        return tests

    def _tree(self, answers: Mapping[tuple[Any, ...], str], depth: int, inputs: int) -> list[str]:
        """Nested switches on the keys. One that falls through has no answer."""
        keys = self._survey.keys
        if depth == len(keys) or not answers:
            return list(answers.values())
        branches: dict[int, dict[tuple[Any, ...], str]] = defaultdict(dict)
        for key in sorted(answers):
            branches[int(key[depth])][key] = answers[key]
        cases: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for value, rest in branches.items():
            cases[tuple(self._tree(rest, depth + 1, inputs))].append(value)
        if len(cases) == 1 and len(branches) == keys[depth].count(inputs):
            return list(next(iter(cases)))
        code = quantity_code(self._unit, keys[depth])
        if code.type == BOOL:
            tests = {0: f"!{code.text}", 1: code.text}
            return [
                line
                for body, values in cases.items()
                for x in values
                for line in cpp.block(f"if ({tests[x]})", body)
            ]
        lines = [line for body, values in cases.items() for line in _case(values, body)]
        return cpp.block(f"switch ({code.text}.value())", lines)

    def _try(self) -> list[str]:
        cases = []
        for name, strategy in self._planners.met.items():
            line = _refusal(
                "kNotExported", f"{name} is next, and serves only the exported cases", ""
            )
            if name in self._attempts.names:
                line = (
                    f"return {self._attempts.names[name]}(step, request, shapes, traits, result);"
                )
            cases += [f"case Strategy::{strategy_text(strategy)}:", f"  {line}"]
        head = "void Try(const Step& step, const Request& request, const Shapes& shapes, const Traits& traits, Result& result)"
        return cpp.block(
            head, cpp.block("switch (step.strategy)", [*cases, "default:", "  return;"])
        )

    def _outputs(self) -> list[str]:
        programs = [program_lines(self._unit, program) for program in self._programs]
        body = programs[0]
        if len(programs) > 1:
            cases = (cpp.block(f"case {at}:", [*x, "break;"]) for at, x in enumerate(programs))
            body = cpp.block(
                "switch (variant.shape_rule)", [line for case in cases for line in case]
            )
        used = {word for line in body for word in cpp.words(line)}
        given = [
            f"const {x}&{f' {x.lower()}' * (x.lower() in used)}"
            for x in ("Variant", "Request", "Traits")
        ]
        return cpp.block(f"void InferOutputs({', '.join(given)}, Shapes& shapes)", body)

    def _hardware(self) -> list[str]:
        def checks() -> Iterator[str]:
            for name in HW_NUMBERS:
                low, high = attrs.fields_dict(Hardware)[name].metadata["range"]
                reason = f"{name} must be from {low} to {high}"
                yield from cpp.guarded(
                    f"!Within(hw.{name}, {low}, {high})", _refusal("kBadHardware", reason, "")
                )

        last = call(self._unit, launch.check_hardware, Code("hw", self._request.hw))
        return cpp.block("void CheckProfile(const Hardware& hw)", [*checks(), f"{last.text};"])

    def _solve(self) -> list[str]:
        unit, freedom, first = self._unit, self._survey.freedom, self._request.first
        axes = unit.literal(freedom.usual_axes, INTS)
        if freedom.axes:
            axes = Code(f"request.attrs.{cpp.identifier(freedom.axes)}", INTS)
        inputs = Code("shapes.inputs", ListOf(INTS))
        traits = call(
            unit,
            launch.traits_of,
            inputs,
            Code("folded_inputs", INTS),
            axes,
            unit.literal(freedom.onward),
        )
        folded = " || ".join(f"at == {first.op.inputs.index(x)}" for x in freedom.folded_inputs)
        gather = [
            "const Tensor& input = request.inputs[at];",
            "if (input.dtype == DType::kAbsent) continue;",
            f"{call(unit, launch.check_shape, Code('input.shape', INTS)).text};",
            *(cpp.guarded(folded, "folded_inputs.Append(shapes.inputs.size());") if folded else []),
            "shapes.inputs.Append(input.shape);",
        ]
        body = [
            "CheckProfile(request.hw);",
            "Shapes shapes;",
            "Ints folded_inputs;",
            *cpp.block(f"for (int at = 0; at < {len(first.inputs)}; ++at)", gather),
            "if (Stopped()) return;",
            f"const Traits traits = {traits.text};",
            "if (Stopped()) return;",
            "const Variant& variant = kVariants[SelectVariant(request, shapes, traits)];",
            "if (Stopped()) return;",
            "InferOutputs(variant, request, traits, shapes);",
            "if (first_stop.try_next) first_stop.status = Status::kBadShape;",
            "if (Stopped()) return;",
            "result.outputs = shapes.outputs;",
            "RunChain(variant, request, shapes, traits, result);",
        ]
        return cpp.block("void Solve(const Request& request, Result& result)", body)


def _negated(test: str) -> str:
    if test.startswith("!"):
        return test[1:]
    if "&&" in test:
        return f"!({test})"
    return test.replace(" == ", " != ", 1) if " == " in test else f"!{test}"


def _closed(lines: Sequence[str], otherwise: str) -> list[str]:
    return [*lines, *[otherwise] * (not lines or not lines[-1].startswith("return"))]


def _case(values: Sequence[int], body: Sequence[str]) -> list[str]:
    labels = [f"case {value}:" for value in values]
    rows = [" ".join(labels[at : at + 8]) for at in range(0, len(labels), 8)]
    return [*rows, *cpp.indented(_closed(body, "break;"))]
