"""From the cases that a user gives to the calls that one folder serves."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import attrs

from tilecore.engine.engine import Engine
from tilecore.engine.tiling import Tiling, origin_of, problem_of
from tilecore.export.operator.floats import Floats
from tilecore.export.random_calls import stretched
from tilecore.export.samples import Call, Sample, sample_of
from tilecore.export.variants.variant import MOST_TENSORS
from tilecore.graph.forms import Trace
from tilecore.graph.graph import Graph
from tilecore.graph.operator import Operator
from tilecore.graph.primitive import Spec
from tilecore.graph.rewrites import Rewrite
from tilecore.graph.trace.builder import Builder
from tilecore.kernel.instructions.sets import instruction_set
from tilecore.values.dtypes import is_inexact
from tilecore.values.errors import InputError, TilecoreError, Unsupported
from tilecore.values.frozen import FrozenMap
from tilecore.values.hardware import Hardware

CONFIGS = {2201: ("ascend910b", "ascend910_93"), 3510: ("ascend950",)}  # as AddConfig spells them


def generable_sample(
    engine: Engine, tiling: Tiling, given: Mapping[str, Any], name: object = None
) -> Sample:
    """As `sample_of`, but it refuses a tiling that no generated operator can carry out."""
    if tiling.hw.npu_arch not in CONFIGS or instruction_set(tiling.hw) is None:
        raise Unsupported(f"kernels are generated for the 910B and the 950, not {tiling.hw.name}")
    tiling = _for_any_size(engine, tiling, given)
    reason = obstacle(engine, tiling)
    sample = sample_of(engine, tiling, given, name)
    if sample.edited:
        raise InputError("its TilingData was edited, but a generated host always computes its own")
    if not reason or _without_alg_config(engine, sample.call):
        return sample
    raise Unsupported(f"{tiling.op} cannot be generated for {tiling.hw.name}: {reason}")


@attrs.frozen(eq=False, repr=False)
class _AsSpelled(Operator):
    """An operator to which no rewrite applies, and which has a mean for `x.sum() / x.size`."""

    def _trace(self, builder: Builder, *args: Any, **options: Any) -> Graph:
        builder.finds_means = True
        return super()._trace(builder, *args, **options)

    def _traced(
        self,
        specs: Sequence[Spec | None],
        values: Mapping[str, Any],
        table: Sequence[Rewrite] = (),
        as_numbers: bool = False,
    ) -> Trace:
        return super()._traced(specs, values, (), as_numbers)


@cache
def _as_spelled(op: Operator) -> Operator:
    return _AsSpelled(*attrs.astuple(op, recurse=False))


def _for_any_size(engine: Engine, tiling: Tiling, given: Mapping[str, Any]) -> Tiling:
    """A plugin's rewrite, or a division by a size, holds for one size alone.

    So go without them, if one kernel still will do.
    """
    signature = origin_of(tiling).problem.signature
    divides = bool(signature.form.guards) and "sum" in _steps(tiling)
    is_ours = not {*signature.rewrites} <= {*engine._registry.rewrites}
    if is_ours or not (signature.rewrites or divides):
        return tiling
    call = sample_of(engine, tiling, given).call
    with suppress(TilecoreError):
        spelled = attrs.evolve(call, op=_as_spelled(call.op)).as_one_kernel(engine)
        differs = signature.rewrites or _steps(spelled) != _steps(tiling)
        if differs and not obstacle(engine, spelled):
            return spelled
    return tiling


def _steps(tiling: Tiling) -> list[str]:
    return [node.op.name for node in problem_of(tiling).traced.nodes]


def obstacle(engine: Engine, tiling: Tiling) -> str | None:
    if len(tiling.parts) > 1:
        order = ", then ".join(each.strategy for each in tiling.parts)
        return f"it takes several launches ({order})"
    if origin_of(tiling).match.strategy.tabulated:
        return f"the planner of {tiling.strategy} searches, so it cannot run in a tiling function"
    graph = problem_of(tiling).graph
    if (count := max(len(graph.inputs), len(graph.outputs))) > MOST_TENSORS:
        return f"it reads or writes {count} views, and a tiling function lists {MOST_TENSORS}"
    if not (faults := engine.audit(tiling, strict=True).faults):
        return None
    advice = "; use int32 where it is enough, as in x.sum(dtype=np.int32)"
    reason = f"{tiling.strategy} fails a strict audit: {faults[0]}"
    return reason + advice * ("int64" in faults[0].message)


def _without_alg_config(engine: Engine, call: Call) -> bool:
    """Whether the case can be generated once the operator's own settings are left out."""
    plain = attrs.evolve(call, op=attrs.evolve(call.op, alg_config={}))
    try:
        return bool(call.op.alg_config) and not obstacle(engine, plain.tile(engine))
    except TilecoreError:
        return False


def _spoilt(engine: Engine, calls: Sequence[Call], **without: Any) -> str | None:
    """An obstacle at another size that goes away `without` some settings.

    Settings that suit a small case may leave a full tile no scratch, and the kernel would trap.
    """
    for case in {(each.dtype, each.hw): each for each in calls}.values():
        for call in stretched(case):
            with suppress(TilecoreError):
                reason = obstacle(engine, call.as_one_kernel(engine))
                plain = attrs.evolve(call, **without)
                if reason and not obstacle(engine, plain.as_one_kernel(engine)):
                    return f"for {[*map(list, call.shapes)]}, {reason}"
    return None


def unified(engine: Engine, samples: Sequence[Sample], notes: list[str]) -> list[Call]:
    """The cases with named outputs, and with one profile for each architecture."""
    first = samples[0].call
    op = attrs.evolve(first.op, outputs=_output_names(first.op, len(samples[0].tiling.outputs)))
    for each in samples:
        if (each.call.config, each.call.strategy) != (first.config, first.strategy):
            raise InputError(
                f"the cases of {op.name} differ in their settings or strategy, which a tiling "
                "function cannot know; give settings for single shapes in a --config-file"
            )
        if len(each.tiling.outputs) != len(op.outputs):
            raise InputError(f"the cases of {op.name} differ in their number of outputs")
    if op.alg_config and (
        any(obstacle(engine, each.tiling) for each in samples)
        or _spoilt(engine, [x.call for x in samples], op=attrs.evolve(op, alg_config={}))
    ):
        op = attrs.evolve(op, alg_config={})
        notes.append(f"the alg_config of {op.name} is left out, since it fails a strict audit")
    calls = [attrs.evolve(each.call, op=op) for each in samples]
    if first.config and (reason := _spoilt(engine, calls, config=FrozenMap())):
        raise Unsupported(
            f"the settings of {op.name} would hold at every size, but {reason}; "
            "give settings for single shapes in a --config-file"
        )
    strategies = (origin_of(each.tiling).match.strategy for each in samples)
    op = _with_settings(op, {x.name: x.generated_settings for x in strategies})
    by_room = sorted((each.call.hw for each in samples), key=lambda hw: hw.usable_ub_bytes)
    chips = {hw.npu_arch: hw for hw in reversed(by_room)}
    return [
        attrs.evolve(x.call, op=op, hw=chips[x.call.hw.npu_arch], attrs=_attributes(x.call))
        for x in samples
    ]


def _with_settings(op: Operator, sections: Mapping[str, Mapping[str, Any]]) -> Operator:
    own = op.alg_config
    added = {name: {**own.get(name, {}), **each} for name, each in sections.items() if each}
    return attrs.evolve(op, alg_config={**own, **added})


def _output_names(op: Operator, count: int) -> tuple[str, ...]:
    for stem in ("y", "out", "result"):
        names = (stem,) if count == 1 else tuple(f"{stem}{at + 1}" for at in range(count))
        if not {*names} & {*op.inputs, *op.defaults}:
            break
    return op.outputs or names


def _attributes(call: Call) -> FrozenMap[object]:
    """A whole number for a float attribute is that float."""
    is_float = all(is_inexact(dtype) for dtype in call.dtype if dtype)
    whole = (x for x, value in call.attrs.items() if is_float and type(value) is int)
    declared = getattr(call.op.function, "__annotations__", {})
    kinds = {x: (type(call.op.defaults.get(x)), declared.get(x)) for x in whole}
    floats = {x: float(call.attrs[x]) for x in kinds if float in kinds[x]}
    return FrozenMap(call.attrs | floats)


def chips_of(calls: Sequence[Call]) -> list[Hardware]:
    return list({each.hw.npu_arch: each.hw for each in calls}.values())


def widened(engine: Engine, cases: Sequence[Call], floats: Floats) -> Mapping[Call, Tiling]:
    """The cases as they are traced. Then each on the other chips, and with special floats."""
    found = {call: call.tile(engine) for call in map(floats.as_traced, cases)}
    for call in _others(cases, floats):
        with suppress(TilecoreError):
            if call not in found and not obstacle(engine, tiling := call.tile(engine)):
                found[call] = tiling
    return found


def _others(cases: Sequence[Call], floats: Floats) -> Iterator[Call]:
    for case in {(each.dtype, floats.as_traced(each).attrs): each for each in cases}.values():
        for hw in chips_of(cases):
            moved = attrs.evolve(case, hw=hw)
            yield from map(floats.as_traced, (moved, *floats.with_special_values(moved)))
