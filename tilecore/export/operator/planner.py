"""The exported tiler as one header of an operator's host, and the choice of a kernel."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from tilecore.engine.engine import Engine
from tilecore.engine.tiling import Tiling
from tilecore.export import cpp
from tilecore.export.api_header import strategy_text
from tilecore.export.data_header import Records, struct_members
from tilecore.export.kernel import terms
from tilecore.export.kernel.generate import NotStaged
from tilecore.export.operator.floats import Floats
from tilecore.export.operator.kernels import Choice, Kernels, turn_of
from tilecore.export.planner.terms import Block
from tilecore.export.planner.types import COMPARE, INT, Code
from tilecore.export.request import Request
from tilecore.export.samples import Call, Sample
from tilecore.export.tiler import Sections, Writer
from tilecore.export.variants.variant import Variant
from tilecore.values import limits
from tilecore.values.errors import InputError, Unsupported
from tilecore.values.expr import Expr
from tilecore.values.record import Layout

MOST_VARIANTS = 48  # for one choice of dtypes on one chip, beyond those of the cases
_LAUNCH = {terms.BLOCK_DIM: "result.block_dim", terms.TILING_KEY: "result.tiling_key"}
# What a kernel's guard may have beyond the operators of a variant's.
_OPERATORS = {
    terms.BIT_AND: "({} & {})",
    terms.BIT_OR: "({} | {})",
    terms.BIT_XOR: "({} ^ {})",
    terms.POWER_OF_TWO: "(Int(1) << Max({}, 0))",
    terms.BIT_LENGTH: "BitLength({})",
    terms.ISQRT: "Isqrt(Max({}, 0))",
}


class OperatorRecords(Records):
    """Each struct has the operator's name, and ends in the fields for its float attributes."""

    def __init__(
        self, uses: Iterable[tuple[int | None, Layout]], names: cpp.Names, op: str, floats: Floats
    ) -> None:
        super().__init__(uses, names)
        self._op, self._floats = op, floats

    def name(self, layout: Layout) -> str:
        return self._op + super().name(layout)

    def member(self, field: str) -> str:
        return cpp.device_identifier(field)

    @property
    def most_bytes(self) -> int:
        return super().most_bytes + 8 * len(self._floats.fields)

    def definitions(self) -> list[list[str]]:
        return [*map(self._struct, self._layouts.values())]

    def _struct(self, layout: Layout) -> list[str]:
        name, fields = self.name(layout), self._floats.fields
        for clash in {*fields.values()} & {each.name for each in layout.fields}:
            raise InputError(f"{name} has a field {clash}, which an attribute needs too")
        floats = (
            f"float {x};  // {each.code.replace('floats.', '')}" for each, x in fields.items()
        )
        members = struct_members(name, layout, self.member)
        return cpp.block(f"struct {name}", [*members, *floats], "};")


class HostPlanner(Writer):
    """Its variants are those that have kernels. Its files are `data` and `planner`."""

    def __init__(
        self, engine: Engine, calls: Mapping[Call, Tiling], floats: Floats, op_type: str
    ) -> None:
        super().__init__(engine, [Sample(*each) for each in calls.items()], True)
        self._floats, self._op_type = floats, op_type
        self.kernels = Kernels(engine, self._variants, floats, list(self._calls))
        self.records: OperatorRecords

    def find_kernels(self, cases: Iterable[Call], most: int) -> None:
        """Raises if one of `cases` can have none. `most` are added for each chip and dtypes."""
        groups: dict[object, list[Call]] = {}
        for call in self._calls:
            groups.setdefault((call.dtype, call.hw), []).append(call)
        for calls in groups.values():
            self._variants.explore(calls, limits.OPERATOR_RANK, MOST_VARIANTS)
        self._translate()
        required = set(cases)
        for sample in self._samples:
            try:
                self.kernels.require(sample.call, sample.tiling)
            except NotStaged as error:
                if sample.call in required:
                    raise Unsupported(str(error)) from error
                self.kernels.refusals.setdefault(sample.tiling.strategy, str(error))
        for group, calls in groups.items():
            own = [x for x in self._variants if (x.example.dtype, x.example.hw) == group]
            self.kernels.explore(calls, own, most)
        self._tags = {variant: tag for tag, variant in enumerate(self.kernels.choices)}

    def choices(self, request: Request) -> list[str]:
        """The body of a function that gives the tiling key for `request` and `result`, or -1."""
        bodies: dict[tuple[str, ...], list[int]] = {}
        for tag, (variant, choices) in enumerate(self.kernels.choices.items()):
            lines = (line for each in choices for line in self._choice(request, variant, each))
            bodies.setdefault(tuple(lines), []).append(tag)
        cases = [
            line
            for body, tags in bodies.items()
            for line in (" ".join(f"case {x}:" for x in tags), *cpp.indented([*body, "break;"]))
        ]
        return [*cpp.block("switch (result.tag)", cases), "return -1;"]

    def _choice(self, request: Request, variant: Variant, choice: Choice) -> Iterator[str]:
        kernel, asked = choice.kernel, request.block()
        turn = turn_of(variant, kernel.strategy.name)
        keys = [key for key, x in turn.layouts if x.fields == kernel.layout.fields] if turn else []
        head = [f"result.strategy == Strategy::{strategy_text(kernel.strategy)}"]
        if turn and len(keys) < len(turn.layouts):
            either = " || ".join(f"result.tiling_key == {key}" for key in keys)
            head.append(f"({either})" if keys[1:] else either or "false")
        tests = [request.test(term, value, asked) for term, value in choice.guards.items()]
        read = Block(self._unit, lambda term: _leaf(term, read))
        tests += [read.code(guard).within(COMPARE) for guard in choice.staged.guards]
        answer = f"return {kernel.key};"
        if not tests:
            yield from cpp.guarded(" && ".join(head), answer)
            return
        record = f"const auto r = RecordOf<{self.records.name(kernel.layout)}>(result);"
        body = [*asked.lines, *read.lines, *cpp.guarded(" && ".join(tests), answer)]
        reads = any("r" in cpp.words(line) for line in body)
        yield from cpp.block(f"if ({' && '.join(head)})", [record] * reads + body)

    def _is_planned(self, sample: Sample) -> bool:
        return True

    def _records(self, uses: Iterable[tuple[int | None, Layout]]) -> Records:
        self.records = OperatorRecords(uses, self._unit.names, self._op_type, self._floats)
        return self.records

    def _files(
        self, data: Sections, api: Sections, private: Sections, entries: Sections
    ) -> dict[str, str]:
        return {
            "data": cpp.text_of(*self.records.definitions()),
            "planner": cpp.text_of(["using namespace tilecore;"], *api, *private, *entries),
        }


def _leaf(term: Expr, block: Block) -> Code | None:
    if term in _LAUNCH:
        return Code(f"Int({_LAUNCH[term]})", INT)
    if term.op in _OPERATORS:
        args: Sequence[str] = [f"Int({block.code(each).text})" for each in term.args]
        return Code(_OPERATORS[term.op].format(*args), INT)
    if place := terms.field_of(term):
        indices = "".join(f"[{at}]" for at in place[1])
        return Code(f"Int(r.{cpp.device_identifier(place[0])}{indices})", INT)
    return None
