"""A pipeline's export: a tiler for each part, and a header that calls them in turn."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from importlib.resources import files
from typing import Any

import attrs

from tilecore.engine.engine import Engine
from tilecore.engine.pipeline import Pipeline, own_workspace
from tilecore.engine.tiling import Tiling, origin_of, problem_of
from tilecore.engine.workspace import ALIGNMENT
from tilecore.export import cpp
from tilecore.export.request import dtype_text
from tilecore.export.samples import Sample, sample_of
from tilecore.export.tiler import Tiler
from tilecore.export.variants.variables import HW_NUMBERS
from tilecore.graph.keys import exact_key
from tilecore.graph.operator import Operator
from tilecore.values import expr
from tilecore.values.dtypes import itemsize
from tilecore.values.expr import Term
from tilecore.values.frozen import plain
from tilecore.values.settings import keys_of

_FORMS = {
    expr.DIVIDE: "Quotient({}, {})",
    expr.MODULO: "Rest({}, {})",
    expr.MIN: "tilecore::Min({}, {})",
    expr.MAX: "tilecore::Max({}, {})",
    expr.NOT: "(!{})",
    expr.AND: "({} && {})",
    expr.OR: "({} || {})",
    expr.CHOICE: "({0} ? Int({1}) : Int({2}))",
}


@attrs.frozen(eq=False)
class PipelineSample:
    """A case of several launches. Cases that are cut alike share a `stem`, and so a header."""

    tiling: Pipeline
    stem: str
    parts: tuple[Sample, ...]
    name: str | None = None


class PipelineSamples:
    """Names the cuts of an operator: its second and later ones get a number."""

    def __init__(self, engine: Engine, sampled: Callable[..., Sample]) -> None:
        self._engine, self._sampled = engine, sampled
        self._cuts: dict[str, dict[Any, list[Any]]] = {}

    def sample(self, tiling: Pipeline, given: Mapping[str, Any], name: object) -> PipelineSample:
        operators = tuple(problem_of(part).signature.operator for part in tiling.parts)
        chip = tiling.hw.name if self._sampled is sample_of else None  # a header is for one chip
        cuts = self._cuts.setdefault(tiling.op, {})
        key = (
            *map(_meaning, operators),
            problem_of(tiling).signature.attrs,
            chip,
            exact_key(given.get("config")),
        )
        title = tiling.op + f"_cut{len(cuts)}" * bool(cuts)
        named = [attrs.evolve(x, name=f"{title}_part{at}") for at, x in enumerate(operators)]
        title, *named = cuts.setdefault(key, [title, *named])
        parts = []
        for part, operator in zip(tiling.parts, named):
            own = self._sampled(self._engine, part, {"config": _own_settings(part, given)}, name)
            parts.append(attrs.evolve(own, call=attrs.evolve(own.call, op=operator)))
        stem = f"{cpp.identifier(title).strip('_')}_pipeline"
        return PipelineSample(tiling, stem, tuple(parts), None if name is None else str(name))


def _meaning(operator: Operator) -> Hashable:
    """Equal for the same part of a function, whichever search or file it came from."""
    replay: Any = operator.function
    return operator.inputs, operator.outputs, replay.whole.guards, replay.whole.key(replay.part)


def _own_settings(part: Tiling, given: Mapping[str, Any]) -> dict[str, Any]:
    known = keys_of(origin_of(part).match.strategy.settings)
    return {k: v for k, v in (given.get("config") or {}).items() if k.strip().lower() in known}


def tilers_of(sample: PipelineSample, tilers: Iterable[Tiler]) -> list[Tiler]:
    by_operator = {tiler.request.first.op: tiler for tiler in tilers}
    return [by_operator[part.call.op] for part in sample.parts]


def header_of(sample: PipelineSample, tilers: Sequence[Tiler]) -> str:
    pipeline, stem, spaces = sample.tiling, sample.stem, [each.stem for each in tilers]
    guard, operator = f"{stem}_H_".upper(), problem_of(pipeline).signature.operator
    attributes = f", for the attributes {plain(pipeline.attrs)}" * bool(pipeline.attrs)
    hardware = [f"Int {name} = {getattr(pipeline.hw, name)};" for name in HW_NUMBERS]
    request = [f"Tensor inputs[{len(operator.inputs)}];  {cpp.remark(', '.join(operator.inputs))}"]
    return cpp.text_of(
        cpp.comment(
            f"The launches of {pipeline.op}{attributes}. "
            "Written by `tilecore export`: change the Python, not this."
        ),
        [f"#ifndef {guard}", f"#define {guard}"],
        [f'#include "{space}.h"' for space in spaces],
        [f"namespace {stem} {{"],
        [f"using tilecore::{name};" for name in ("DType", "Int", "Ints", "Status", "Tensor")],
        ["// Set what the platform reports.", *cpp.block("struct Hardware", hardware, "};")],
        cpp.block("struct Request", [*request, "Hardware hw;"], "};"),
        _result(pipeline, spaces),
        ["namespace detail {"],
        files(__package__).joinpath("pipeline.hpp").read_text().splitlines(),
        cpp.block(
            "template <class Own>\nvoid SetHardware(const Hardware& hw, Own& own)",
            [f"own.{name} = hw.{name};" for name in HW_NUMBERS],
        ),
        cpp.block(
            "inline void Solve(const Request& request, Result& result)", _solve(sample, spaces)
        ),
        ["}  // namespace detail"],
        [
            "// Any number of threads may call this at once. It does not allocate or throw.",
            *cpp.block(
                "[[nodiscard]] inline Status Tile(const Request& request, Result& result)",
                [
                    "tilecore::first_stop = {};",
                    "detail::Solve(request, result);",
                    "result.reason = tilecore::first_stop.reason;",
                    "return tilecore::first_stop.status;",
                ],
            ),
        ],
        [f"}}  // namespace {stem}", f"#endif  // {guard}"],
    )


def _result(pipeline: Pipeline, spaces: Sequence[str]) -> list[str]:
    names, launches = pipeline.launches.whole.names, pipeline.launches
    offsets = [f"uint64_t {offset_name(x.name)} = 0;" for x in launches.slots(every_part=True)]
    members = [
        'const char* reason = "";',
        f"Ints outputs[{len(pipeline.outputs)}];  // their shapes",
        "uint64_t workspace_bytes = 0;  // without the system's part",
        *cpp.block("struct", offsets, "} offsets;  // in bytes, from the start of the workspace"),
        "// Launch these in order, on one stream.",
    ]
    for index, (space, part) in enumerate(zip(spaces, launches.cut)):
        reads, writes = (", ".join(names[x] for x in side) for side in (part.reads, part.writes))
        members.append(f"{space}::Result part{index};  {cpp.remark(f'{reads} -> {writes}')}")
    note = "// Unless the status is kOk, only `reason` is meaningful."
    return [note, *cpp.block("struct Result", members, "};")]


def offset_name(slot: str) -> str:
    return cpp.identifier(slot.replace(".", "_"))


def _solve(sample: PipelineSample, spaces: Sequence[str]) -> Iterator[str]:
    pipeline, problem = sample.tiling, problem_of(sample.tiling)
    whole, operator = pipeline.launches.whole, problem.signature.operator
    dtypes = [*problem.signature.dtypes, *[None] * len(operator.inputs)][: len(operator.inputs)]
    present = [(at, len(shape)) for at, shape in enumerate(problem.inputs) if shape is not None]
    sizes = (f"request.inputs[{at}].shape[{n}]" for at, rank in present for n in range(rank))
    names = {variable: f"n{place}" for place, variable in enumerate(whole.variables)}

    def text(term: Term) -> str:
        return expr.text(term, _FORMS, names)

    def shape(node: Any) -> str:
        return f"{{{', '.join(map(text, whole.shapes[node]))}}}"

    def require(test: str, reason: str) -> list[str]:
        failure = f"return tilecore::Fail(Status::kNotExported, {cpp.string(reason)});"
        return cpp.guarded(f"!({test})", failure)

    have = f"tilecore::HaveDtypes(request.inputs, {{{', '.join(map(dtype_text, dtypes))}}})"
    yield from require(have, "compiled in: the dtypes")
    for at, rank in present:
        yield from require(f"request.inputs[{at}].shape.size() == {rank}", "compiled in: the ranks")
    for name, size in zip(names.values(), sizes):
        yield f"[[maybe_unused]] const Int {name} = {size};"
    for guard in whole.guards:
        yield from require(text(guard), f"it needs {guard!r}")
    for index, (space, part, own) in enumerate(zip(spaces, pipeline.launches.cut, sample.parts)):
        function: Any = own.call.op.function
        lines = [f"{space}::Request own;", "SetHardware(request.hw, own.hw);"]
        for at, node in enumerate(part.reads):
            lines.append(
                f"own.inputs[{at}] = {{{dtype_text(part.dtype(node))}, Ints{shape(node)}}};"
            )
        lines += [
            f"own.attrs.{cpp.identifier(k)} = {text(x)};" for k, x in function.attributes.items()
        ]
        test = f"tilecore::Stopped() || {space}::Tile(own, result.part{index}) != Status::kOk"
        yield from ["{", *cpp.indented([*lines, *cpp.guarded(test, "return;")]), "}"]
    for at, node in enumerate(whole.graph.outputs):
        yield f"result.outputs[{at}] = Ints{shape(node)};"
    size_of = {
        whole.names[node]: text(whole.elements(node) * itemsize(part.dtype(node)))
        for part in pipeline.launches.cut
        for node in part.writes
    }
    for index in range(len(spaces)):
        size_of[own_workspace(index)] = f"static_cast<int64_t>(result.part{index}.workspace_bytes)"
    slots = list(pipeline.launches.slots(every_part=True))
    rows = [f"{{{size_of[slot.name]}, {slot.first}, {slot.last}}}," for slot in slots]
    yield from cpp.block("Slot slots[] =", rows, "};")
    yield f"result.workspace_bytes = Place(slots, {ALIGNMENT}).value();"
    for at, slot in enumerate(slots):
        yield f"result.offsets.{offset_name(slot.name)} = slots[{at}].offset.value();"
