"""A tiling that comes from a user's Ascend C: its host gives the record, its kernel reads it."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from tilecore.device.sizing import Buffer
from tilecore.emulator.launch import Binary, first_steps
from tilecore.emulator.source import (
    Call,
    Definition,
    Hosted,
    SourceCode,
    binary_of,
    definition_of,
    hosted,
    prebuild,
    record_of,
)
from tilecore.engine.config import flat_settings
from tilecore.engine.meaning import ignoring, untraced
from tilecore.engine.problem import Problem, Problems
from tilecore.engine.samples import inputs_for
from tilecore.engine.selection import Match
from tilecore.engine.tiling import Origin, Tiling, origin_of, tensors_of
from tilecore.graph.operator import REQUIRED, Operator
from tilecore.graph.primitive import Spec
from tilecore.kernel.launch import Launch
from tilecore.kernel.strategy import Plan, Strategy
from tilecore.values.dtypes import Array, numpy_dtype
from tilecore.values.errors import InputError, brief, unknown
from tilecore.values.files import lower_keys
from tilecore.values.frozen import FrozenMap
from tilecore.values.hardware import Hardware
from tilecore.values.record import Layout, c_field, layout_of
from tilecore.values.report import DeviceError, SourceError
from tilecore.values.settings import Settings, parse_settings, setting
from tilecore.values.words import packed_words, record_from

_KEYS = ("path", "include", "define")


@attrs.frozen
class SourceSettings(Settings):
    tail_bytes: int = setting(
        32, "bytes by which a copy may go past a tensor's end", low=0, high=2**16
    )


@attrs.frozen
class TilingData:
    """A struct whose fields are not known."""

    bytes: tuple[int, ...] = c_field("uint8", "size")


@attrs.frozen(eq=False)
class Facts:
    code: SourceCode
    call: Call
    hosted: Hosted
    layout: Layout
    binary: Binary | None = None  # as it was built when the tiling was made

    def buffers(self, tiling: Tiling) -> Iterator[Buffer]:
        """The largest set of buffers that block 0 holds at once."""
        with suppress(DeviceError):
            budgets = (buffers for _, buffers in first_steps(binary_for(tiling)).budgets())
            fullest = max(budgets, key=lambda each: sum(b.bytes for b in each), default=[])
            yield from (Buffer(b.memory, b.name, b.bytes, b.copies) for b in fullest if not b.copy)


class Source(Strategy):
    """The operator's own tiling function and kernel, on the emulator."""

    name, record, settings = "source", TilingData, SourceSettings

    def layout(self, facts: Facts, tiling_key: int) -> Layout:
        return facts.layout

    def describe(self, r: Any, facts: Facts) -> Iterable[str]:
        return [f"as in {facts.code.path}"]


class CubeSource(Source):
    __doc__, uses_cube = Source.__doc__, True


def code_from(given: Any) -> SourceCode:
    """From a path, or from a table with its `path`, and lists to `include` and `define`."""
    table = (
        lower_keys(given, "source", InputError) if isinstance(given, Mapping) else {"path": given}
    )
    for key in table.keys() - set(_KEYS):
        raise InputError(unknown("key of a source", key, _KEYS))
    includes, defines = (_listed(table.get(key)) for key in _KEYS[1:])
    paths: list[Any] = [table.get("path"), *includes]
    for path in paths:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"a source and its includes are paths, not {brief(path)}")
        if not os.path.exists(path):  # noqa: PTH110, since Path refuses some text
            raise InputError(f"there is no folder or file {path}")
    path, *folders = (Path(each).resolve() for each in paths)
    return SourceCode(path, tuple(folders), tuple(map(str, defines)))


def _table_of(code: SourceCode) -> FrozenMap[Any]:
    values = (str(code.path), tuple(map(str, code.includes)), code.defines)
    return FrozenMap(dict(zip(_KEYS, values)))


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


def source_problem(
    problems: Problems,
    code: SourceCode,
    hw: Hardware,
    operator: Operator,
    inputs: Any,
    dtype: Any,
    given: Mapping[str, Any] | None,
) -> Problem:
    """The meaning of the source's kernel. It need not be a function that can be traced."""
    definition = _definition(code, hw)
    if definition and isinstance(given, Mapping | None):
        given = {**_defaults(operator, definition), **(given or {})}
        if own := tuple(x for x in given if x in definition.attrs and not operator.takes(x)):
            operator = ignoring(operator, own)
    try:
        return problems.pose(operator, inputs, dtype, given)
    except InputError as refusal:
        try:
            return problems.pose(untraced(operator, definition), inputs, dtype, given)
        except InputError as failure:
            if str(failure) == str(refusal):
                raise refusal from None
            raise InputError(f"{refusal}; and called on arrays, {failure}") from failure


def _definition(code: SourceCode, hw: Hardware) -> Definition | None:
    return definition_of(code, hw) if code.path.is_dir() else None


def _defaults(operator: Operator, definition: Definition) -> dict[str, Any]:
    """The definition's values for the attributes that the function takes, but has no value for."""
    return {
        name: value
        for name, value in definition.attrs.items()
        if isinstance(value, bool | int | float | str | tuple)
        and operator.takes(name)
        and operator.defaults.get(name, REQUIRED) is REQUIRED
    }


def source_origin(
    problems: Problems, operator: Operator, hw: Hardware, call: Mapping[str, Any]
) -> Origin:
    """How a call of `tile` that has a `source` is served."""
    if call.get("strategy") not in (None, Source.name):
        raise InputError(
            f"an Ascend C source has its own tiling, so it takes no strategy {call['strategy']}"
        )
    code, inputs = code_from(call["source"]), call["inputs"]
    prebuild(code, hw)
    posed = source_problem(
        problems, code, hw, operator, inputs, call.get("dtype"), call.get("attrs")
    )
    return _hosted_origin(posed, code, hw, call.get("config"), inputs)


def _hosted_origin(
    problem: Problem, code: SourceCode, hw: Hardware, config: Any, inputs: Sequence[Any] = ()
) -> Origin:
    """Run the host and build the kernel. Arrays among `inputs` are there for the host to read."""
    layer = flat_settings({} if config is None else config, [Source()], "config")
    settings = parse_settings(SourceSettings, layer)
    call = _call(problem, _definition(code, hw), inputs)
    found = hosted(code, _limited(hw, settings.max_cores), call)
    if any(fault.rule == "launch" for fault in found.faults):
        raise SourceError(*found.faults)
    layout = _layout(record_of(code, hw, call, found), found.data)
    launch = (found.block_dim, found.tiling_key, found.workspace_bytes, found.schedule_mode)
    plan, facts = Plan(layout.unpack(found.data), *launch), Facts(code, call, found, layout)
    binary = None
    with suppress(DeviceError):  # a key that selects no kernel is for the audit to report
        binary = _built(problem, facts, hw, settings, plan, found.data)
    strategy = CubeSource() if binary and binary.launch.uses_cube else Source()
    match = Match(strategy, settings, attrs.evolve(facts, binary=binary), hw)
    return Origin(problem, match, plan, source=_table_of(code))


@lru_cache(64)
def _limited(hw: Hardware, cores: int | None) -> Hardware:
    if cores is None:
        return hw
    return attrs.evolve(
        hw, vector_cores=min(cores, hw.vector_cores), cube_cores=min(cores, hw.cube_cores)
    )


def _call(problem: Problem, definition: Definition | None, given: Sequence[Any]) -> Call:
    graph, operator = problem.traced, problem.signature.operator
    specs = dict(zip(operator.inputs, problem.specs))
    values: dict[str, Array] = {}
    for name, parameter, own in zip(
        specs, definition.inputs if definition else (), [*given, *specs]
    ):
        if parameter.is_value_dependent and (spec := specs[name]):
            if not isinstance(own, np.ndarray):
                drawn = inputs_for(problem, np.random.default_rng(0))
                own = drawn[[node.name for node in graph.inputs].index(name)]
            values[name] = np.array(own, numpy_dtype(spec.dtype))
    outputs = zip(graph.output_names, graph.outputs, problem.outputs)
    attributes = {name: x for name, x in problem.signature.attrs.items() if x is not None}
    return Call(specs, {name: Spec(s, node.dtype) for name, node, s in outputs}, attributes, values)


def _layout(own: Layout | None, data: bytes) -> Layout:
    """The struct's own fields, if they hold every byte."""
    if own is not None and own.size == len(data) and own.pack(own.unpack(data)) == data:
        return own
    return layout_of(TilingData, size=len(data))


def for_record(origin: Origin, given: Mapping[str, Any] | bytes | str) -> Origin:
    """The origin, ready to take a record that need not be as long as its host's."""
    facts: Facts = origin.match.facts
    if isinstance(given, Mapping):
        if set(given) != {"bytes"} or not isinstance(given["bytes"], list | tuple):
            return origin
        size = len(given["bytes"])
    else:
        size = len(packed_words(given) if isinstance(given, str) else given)
        if size == facts.layout.size or (isinstance(given, str) and facts.layout.size):
            return origin
    layout = layout_of(TilingData, size=size)
    match = attrs.evolve(origin.match, facts=attrs.evolve(facts, layout=layout))
    plan = attrs.evolve(origin.plan, data=layout.unpack(bytes(size)))
    return attrs.evolve(origin, match=match, plan=plan)


def with_stored(origin: Origin, data: Mapping[str, Any] | bytes | str, *launch: int) -> Tiling:
    """The tiling with the record and launch values that were stored, not the host's of today."""
    origin = for_record(origin, data)
    layout = origin.match.facts.layout
    record = layout.from_dict(data) if isinstance(data, Mapping) else record_from(layout, data)
    block_dim, key, workspace, mode = launch
    return Tiling(record, block_dim, key, workspace, mode, origin)


def binary_for(tiling: Tiling) -> Binary:
    """Raises DeviceError if its tiling key selects no kernel."""
    origin = origin_of(tiling)
    match, facts, data = origin.match, origin.match.facts, tiling.pack()
    launch = (tiling.block_dim, tiling.tiling_key, tiling.workspace_bytes, tiling.schedule_mode)
    plan, built = Plan(tiling.data, *launch), facts.binary
    if built and (plan, data) == (origin.plan, built.tiling) and built.program.exists():
        binary: Binary = built
        return binary
    return _built(origin.problem, facts, match.hw, match.settings, plan, data)


def _built(
    problem: Problem, facts: Facts, hw: Hardware, settings: Any, plan: Plan, data: bytes
) -> Binary:
    launch = Launch(
        lambda core: None,
        hw,
        tensors_of(problem),
        plan.block_dim,
        plan.workspace_bytes,
        plan.schedule_mode,
        tiling_key=plan.tiling_key,
        tail_bytes=settings.tail_bytes,
    )
    return binary_of(facts.code, hw, facts.call, launch, data)
