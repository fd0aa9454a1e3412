"""From the cases of one operator to the files of its folder."""

import re
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import attrs
import jinja2

from tilecore.engine.engine import Engine
from tilecore.engine.tiling import Tiling, origin_of
from tilecore.export import cpp
from tilecore.export.case_files import case_names, expected_string
from tilecore.export.kernel.generate import INCLUDES, NAMESPACE, headers_of
from tilecore.export.operator.cases import CONFIGS, unified, widened
from tilecore.export.operator.floats import Floats, run_time_floats
from tilecore.export.operator.kernels import (
    CLASS,
    MOST_KERNELS,
    RECORD,
    FloatsCompiledIn,
    Kernel,
    Kernels,
)
from tilecore.export.operator.planner import HostPlanner
from tilecore.export.operator.signature import (
    Dtypes,
    attributes_of,
    differing,
    parameters_of,
    stem_of,
    vendor_dtype,
    with_aliases,
)
from tilecore.export.request import LIMIT, Request, dtype_text
from tilecore.export.samples import Call, Sample
from tilecore.export.tiler import Tiler
from tilecore.export.variants.variables import DTYPES, part
from tilecore.graph.operator import Operator
from tilecore.values import limits
from tilecore.values.arith import align_up
from tilecore.values.dtypes import itemsize
from tilecore.values.errors import InputError
from tilecore.values.frozen import plain, remembered
from tilecore.values.record import Layout

_TEMPLATES = {
    "CMakeLists.txt": "CMakeLists.txt",
    "def.cpp": "op_host/{}_def.cpp",
    "infershape.cpp": "op_host/{}_infershape.cpp",
    "tiling.cpp": "op_host/{}_tiling.cpp",
    "request.h": "op_host/{}_request.h",
    "planner.h": "op_host/{}_planner.h",
    "entry.cpp": "op_kernel/{}.cpp",
    "tiling_data.h": "op_kernel/{}_tiling_data.h",
    "tiling_key.h": "op_kernel/{}_tiling_key.h",
}
_ARCH_FOLDERS = {2201: "arch22", 3510: "arch35"}  # the harness fakes the chip that it is built for
_MOST_TESTS = 32


@attrs.frozen
class Generated:
    """One operator's folder. `cases` are its samples' calls, as the folder serves them."""

    stem: str
    files: Mapping[str, str]  # by their paths in the folder
    samples: Sequence[Sample]
    cases: Sequence[Call]
    tiler: Tiler
    kernels: Kernels
    floats: Floats
    notes: tuple[str, ...]

    @property
    def compiled_in(self) -> list[str]:
        """The attributes and sizes that must be those of a case."""
        free = {f"attrs.{name}" for name in self.floats.names}
        others = ("settings.", "hw.", "the ", LIMIT)
        own = (each for each in self.tiler.compiled_in if not each.startswith(others))
        return [each.removeprefix("attrs.") for each in own if each not in free]

    def kernel_for(self, engine: Engine, call: Call) -> tuple[Kernel | None, Tiling]:
        traced = self.floats.as_traced(call)
        tiling = traced.tile(engine)
        return self.kernels.find(traced, tiling), tiling


def by_operator(samples: Iterable[Sample]) -> list[list[Sample]]:
    groups: dict[Operator, list[Sample]] = {}
    for sample in samples:
        groups.setdefault(sample.call.op, []).append(sample)
    owners: dict[str, str] = {}
    for op in groups:
        if (other := owners.setdefault(cpp.camel(stem_of(op)), op.name)) != op.name:
            raise InputError(f"{other} and {op.name} would share the name {stem_of(op)} in C++")
    return list(groups.values())


def generate(
    engine: Engine, samples: Sequence[Sample], most_kernels: int = MOST_KERNELS
) -> Generated:
    """The samples are of one operator, and come from `generable_sample`."""
    notes: list[str] = []
    cases = unified(engine, samples, notes)
    stem = stem_of(cases[0].op)
    for floats in (run_time_floats(cases), Floats()):
        planner = HostPlanner(engine, widened(engine, cases, floats), floats, cpp.camel(stem))
        with suppress(FloatsCompiledIn):
            planner.find_kernels(map(floats.as_traced, cases), most_kernels)
            break
    tiler, kernels = planner.tiler([]), planner.kernels
    notes = [*notes, *_limits(tiler, kernels)]
    found = Generated(stem, {}, samples, cases, tiler, kernels, floats, tuple(notes))
    return attrs.evolve(found, files=_Files(engine, found, planner).all())


def _limits(tiler: Tiler, kernels: Kernels) -> Iterator[str]:
    name = tiler.request.first.op.name
    for strategy, reason in kernels.refusals.items():
        yield f"the host refuses some calls that {strategy} tiles, since {reason}"
    if kernels.is_cut_short:
        yield (
            f"some calls of {name} need more kernels, so its tiling function refuses them; "
            "raise --max-kernels, or give the calls that you need with --cases"
        )
    elif tiler.variants.most_rank < limits.OPERATOR_RANK:
        yield f"{name} has many variants, so the host refuses some calls that are unlike its cases"
    yield from (each for each in tiler.notes if "above rank" not in each)


@remembered
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"identifier": cpp.identifier, "number": cpp.number}
    environment.filters |= {"vendor": vendor_dtype, "ours": dtype_text, "remark": cpp.remark}
    environment.filters["quoted"] = cpp.string
    return environment


class _Files:
    def __init__(self, engine: Engine, operator: Generated, planner: HostPlanner) -> None:
        self._engine, self._operator, self._planner = engine, operator, planner
        self._request, self._op = operator.tiler.request, operator.cases[0].op
        graphs = {x.example: x.example.pose(engine).traced for x in operator.kernels.choices}
        self._outputs = {call: _output_dtypes(graph.outputs) for call, graph in graphs.items()}
        columns = [(call.dtype, dtypes) for call, dtypes in self._outputs.items()]
        self._inputs, results = parameters_of(self._op, columns)
        self._results = with_aliases(self._op, self._inputs, results, graphs.values())

    def all(self) -> dict[str, str]:
        operator, request, stem = self._operator, self._request, self._operator.stem
        names = cpp.Names()
        kernels = [self._kernel(each, names) for each in operator.kernels.found]
        chips = {hw.npu_arch: (name, hw) for name, hw in request.chips.values()}
        head = "int64_t ChooseKernel", ("const Request& request", "const Result& result")
        selections: dict[tuple[str, str], list[int]] = {}
        for each in kernels:
            selections.setdefault((each["kind"], each["record"]), []).append(each["key"])
        values = {
            "selections": selections,
            "banner": f"Written by `tilecore generate` from the operator {self._op.name}.",
            "op": self._op,
            "stem": stem,
            "type": cpp.camel(stem),
            "namespace": f"{stem}_host",
            "inputs": self._inputs,
            "outputs": self._results,
            "dtypes": sorted({x for each in self._inputs for x in each.dtypes}),
            "attributes": list(attributes_of(request, operator.cases, operator.floats.names)),
            "floats": operator.floats,
            "chips": chips,
            "configs": {each: _ARCH_FOLDERS[arch] for arch in chips for each in CONFIGS[arch]},
            "kernels": kernels,
            "key_bits": max(1, (len(kernels) - 1).bit_length()),
            "record_names": dict.fromkeys(each["record"] for each in kernels),
            "choice": cpp.text_of(request.function(*head, self._planner.choices(request))),
            "dtype_rules": cpp.text_of(cpp.indented(self._dtype_rules())),
            "staged": NAMESPACE,
            "includes": INCLUDES,
            "RECORD": RECORD,
            **operator.tiler.files,
        }
        render = _environment().get_template
        files = {y.format(stem): render(f"{x}.j2").render(values) for x, y in _TEMPLATES.items()}
        for each in kernels:
            files[f"op_kernel/{each['file']}"] = render("kernel.h.j2").render(values, kernel=each)
        for arch in chips:
            path = f"tests/ut/op_host/{_ARCH_FOLDERS[arch]}/test_{stem}_tiling.cpp"
            files[path] = render("test.cpp.j2").render(values, tests=self._tests(arch))
        for name, text in headers_of(operator.kernels.library).items():
            files[f"op_kernel/tiles/{name}"] = text
        return files | {"op_host/tilecore_runtime.h": _runtime(f"{stem}_host")}

    def _kernel(self, kernel: Kernel, names: cpp.Names) -> dict[str, Any]:
        strategy, call = kernel.strategy, next(iter(kernel.examples.values()))
        name = names.take(f"{cpp.camel(strategy.name)}Key{kernel.key}")
        words = re.sub(r"_+", "_", cpp.identifier(strategy.name)).strip("_").lower()
        present = [x.name for x, dtype in zip(self._inputs, call.dtype) if dtype]
        kind = "MIX_AIV_1_0" if kernel.staged.has_barrier else "AIV_ONLY"
        if strategy.uses_cube:
            kind = "MIX_AIC_1_0" if kernel.staged.has_barrier else "AIC_ONLY"
        head = f"template <class {RECORD}>\nclass {name} {{"
        return {
            "key": kernel.key,
            "name": name,
            "file": f"{self._operator.stem}_{words}_key{kernel.key}.h",
            "about": f"{strategy.name}, for calls like {_in_words(call, self._operator.floats)}",
            "text": re.sub(rf"(?m)^class {CLASS} {{$", head, kernel.staged.text),
            "record": self._planner.records.name(kernel.layout),
            "kind": kind,
            "tensors": [*present, *(each.name for each in self._results)],
            "condition": self._condition(kernel),
        }

    def _condition(self, kernel: Kernel) -> str:
        """For the preprocessor: whether this build is for the kernel's chips and dtypes."""
        archs = dict.fromkeys(arch for arch, _ in kernel.examples)
        tests = []
        if len(archs) < len(self._request.chips):
            tests.append(f"__NPU_ARCH__ == {next(iter(archs))}")
        for at, each in enumerate(self._inputs):
            own = {dtypes[at] for _, dtypes in kernel.examples}
            if len(own) == 1 < len({*each.dtypes}) and not each.is_optional:
                tests.append(f"ORIG_DTYPE_{each.name.upper()} == {vendor_dtype(str(own.pop()))}")
        return " && ".join(tests)

    def _dtype_rules(self) -> Iterator[str]:
        groups: dict[Dtypes, dict[Call, Dtypes]] = {}
        for call, dtypes in self._outputs.items():
            groups.setdefault(call.dtype, {})[call] = dtypes
        rules: dict[tuple[str, Dtypes], None] = {}
        for given, group in groups.items():
            asked = differing(group) if len({*group.values()}) > 1 else []
            for call, dtypes in group.items():
                rules[_test(self._request, given, {x: call.attrs[x] for x in asked}), dtypes] = None
        for test, dtypes in rules:
            listed = ", ".join(f"ge::{vendor_dtype(str(each))}" for each in dtypes)
            yield from cpp.guarded(test, f"return {{{{{listed}}}}};")

    def _tests(self, arch: int) -> Iterator[dict[str, Any]]:
        operator = self._operator
        named = zip(case_names(operator.samples), operator.cases)
        for name, call in [each for each in named if each[1].hw.npu_arch == arch][:_MOST_TESTS]:
            kernel, tiling = operator.kernel_for(self._engine, call)
            assert kernel is not None
            floats, hw = operator.floats.values(call.attrs), call.hw
            yield {
                "name": cpp.identifier(name.replace("-", "_minus_")).strip("_"),
                "call": call,
                "inputs": [(x, d) for x, d in zip(call.inputs, call.dtype) if x is not None],
                "outputs": [*zip(tiling.outputs, _output_dtypes(_traced(tiling)))],
                "cores": hw.cube_cores if kernel.strategy.uses_cube else hw.vector_cores,
                "key": kernel.key,
                "data": expected_string(_with_floats(kernel.layout, tiling.pack(), floats)),
                "workspace": tiling.workspace_bytes + hw.system_workspace_bytes,
                "block_dim": tiling.block_dim,
            }


def _traced(tiling: Tiling) -> Iterable[Any]:
    return origin_of(tiling).problem.traced.outputs


def _output_dtypes(nodes: Iterable[Any]) -> Dtypes:
    return tuple(node.dtype for node in nodes)


def _test(request: Request, dtypes: Dtypes, values: Mapping[str, Any]) -> str:
    wanted = {DTYPES: dtypes} | {part("attrs", name): x for name, x in values.items()}
    return " && ".join(request.test(term, x, request.block()) for term, x in wanted.items())


def _with_floats(layout: Layout, record: bytes, floats: Sequence[float]) -> bytes:
    if not floats:
        return record
    whole = record.ljust(align_up(len(record), 4), b"\0") + struct.pack(f"<{len(floats)}f", *floats)
    widest = max([4, *(itemsize(each.dtype) for each in layout.fields)])
    return whole.ljust(align_up(len(whole), widest), b"\0")


def _in_words(call: Call, floats: Floats) -> str:
    given = (f"{dtype}{plain(x)}" for x, dtype in zip(call.inputs, call.dtype) if x is not None)
    free = {name for name, value in floats.stand_ins.items() if call.attrs[name] == value}
    values = (f"{name}={plain(x)}" for name, x in call.attrs.items() if name not in free)
    return ", ".join([*given, *values])


def _runtime(namespace: str) -> str:
    """In the operator's namespace, so that folders of several releases link together."""
    text = cpp.runtime_text().replace("TILECORE_RUNTIME_H_", f"{namespace.upper()}_RUNTIME_H_")
    return text.replace("namespace tilecore", f"namespace {namespace}::tilecore")
