"""The C++ that finds, for a request, what was compiled in for it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from tilecore.export import cpp
from tilecore.export.attempts import Attempts, numbered, quantity_code
from tilecore.export.forms import Form
from tilecore.export.inference import ShapeProgram
from tilecore.export.probing import Probe
from tilecore.export.request import Request
from tilecore.export.survey import Key, Survey
from tilecore.export.translate.types import BOOL
from tilecore.export.translate.unit import Unit

_TYPES = """\
// A strategy's turn, with the rows of its facts, of its settings and of its records' layouts.
struct Step {
  Strategy strategy;
  int facts;
  int settings;
  int layouts;
};

// One graph of the operator: how its shapes follow, and the strategies that match it.
struct Variant {
  int shape_rule;
  int turns;
  Step steps[%d];
};"""


def _refusal(reason: str, status: str = "kNotExported") -> str:
    return f"return Fail<int>(Status::{status}, {cpp.string(reason)});"


class Variants:
    def __init__(self, unit: Unit, survey: Survey, request: Request, attempts: Attempts) -> None:
        self._unit, self._survey, self._request, self._attempts = unit, survey, request, attempts
        self.programs: dict[ShapeProgram, int] = {}
        self._rows: dict[str, int] = {}
        self._answers: dict[Any, str] = {}
        self._longest = 1

    def definitions(self) -> list[list[str]]:
        select = self._select()
        rows = cpp.block("constexpr Variant kVariants[] =", [f"{x}," for x in self._rows], "};")
        return [(_TYPES % self._longest).split("\n"), rows, select]

    def _select(self) -> list[str]:
        survey = self._survey
        forms = sorted(survey.forms, key=lambda form: -len(form.attrs) - bool(form.shapes))
        tests = {form: self._request.form_tests(form, survey.fixed.settings) for form in forms}
        labels = dict.fromkeys(label for each in tests.values() for label in each)
        varying = [x for x in labels if len({each.get(x) for each in tests.values()}) > 1]
        body = [
            f"Require({test}, Status::kNotExported, {cpp.string(f'compiled in: {label}')});"
            for label, test in tests[forms[0]].items()
            if label not in varying
        ]
        for form in forms:
            test = " && ".join(tests[form][label] for label in varying if label in tests[form])
            body += cpp.block(f"if ({test})", self._choice(form)) if test else self._choice(form)
        body += [_refusal(f"compiled in: {', '.join(varying)}")] * bool(test)
        given = ("const Request& request", "const Shapes& shapes", "const Traits& traits")
        return [
            "// The row of kVariants for a request, if all that was compiled in holds for it.",
            *cpp.function("int SelectVariant", given, body),
        ]

    def _choice(self, form: Form) -> list[str]:
        survey = self._survey
        # Where a shape rule refused the sizes that were tried, others may pass: nothing is known.
        probes = (probe for probe in survey.exported(form) if probe.refuser != "shape rule")
        answers = {survey.key_of(probe): self._answer(probe) for probe in probes}
        tree = self._tree(answers, 0, form)
        return _closed(
            tree, _refusal("it was not exported for such ranks, axes or one-element inputs")
        )

    def _answer(self, probe: Probe) -> str:
        if probe.refuser:
            return _refusal("the operator refuses these ranks, or these axes", "kBadShape")
        if probe.program is None:
            return _refusal("the operator reads sizes, and these were not exported")
        result = self._survey.result_of(probe)
        if result not in self._answers:
            steps = ", ".join(self._attempts.step(probe, turn) for turn in probe.turns)
            row = f"{{{numbered(self.programs, probe.program)}, {len(probe.turns)}, {{{steps}}}}}"
            self._longest = max(self._longest, len(probe.turns))
            self._answers[result] = f"return {numbered(self._rows, row)};"
        return self._answers[result]

    def _tree(self, answers: Mapping[Key, str], depth: int, form: Form) -> list[str]:
        """Nested tests of the keys. A value that no probe had falls through them."""
        keys = self._survey.keys
        if depth == len(keys) or not answers:
            return list(answers.values())
        branches: dict[int, dict[Key, str]] = defaultdict(dict)
        for key in sorted(answers):
            branches[int(key[depth])][key] = answers[key]
        bodies = {value: self._tree(rest, depth + 1, form) for value, rest in branches.items()}
        cases: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for value, body in bodies.items():
            cases[tuple(body)].append(value)
        inputs = len(self._survey.forms[form].shapes)
        if len(cases) == 1 and len(bodies) == keys[depth].count(inputs):
            return bodies[0]
        code = quantity_code(self._unit, keys[depth])
        if code.type != BOOL:
            lines = [line for body, values in cases.items() for line in _case(values, body)]
            return cpp.block(f"switch ({code.text}.value())", lines)
        if len(bodies) == 2 and bodies[1][-1].startswith("return"):
            return [*cpp.block(f"if ({code.text})", bodies[1]), *bodies[0]]
        blocks = (cpp.block(f"if ({'!' * (1 - x)}{code.text})", bodies[x]) for x in bodies)
        return [line for block in blocks for line in block]


def _closed(lines: Sequence[str], otherwise: str) -> list[str]:
    return [*lines, *[otherwise] * (not lines or not lines[-1].startswith("return"))]


def _case(values: Sequence[int], body: Sequence[str]) -> list[str]:
    labels = [f"case {value}:" for value in values]
    rows = [" ".join(labels[at : at + 8]) for at in range(0, len(labels), 8)]
    return [*rows, *cpp.indented(_closed(body, "break;"))]
