"""Running a user's Ascend C on data, and holding the run to the device's rules."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import attrs
import numpy as np

from tilecore.device.audit import audit, impossible_values, writer_of
from tilecore.device.log import Log
from tilecore.emulator.launch import FILLERS, Binary, Options, emulate
from tilecore.emulator.steps import log_of
from tilecore.engine.samples import inputs_for
from tilecore.engine.source import Facts, binary_for
from tilecore.engine.tiling import Tiling, origin_of
from tilecore.kernel.launch import fault_at
from tilecore.values.dtypes import Array
from tilecore.values.errors import InputError
from tilecore.values.report import DeviceError, Fault, Report, SourceError, combined, graded

_HINTS = 3
_WITHOUT_MIX = ("KERNEL_TYPE_AIV_ONLY", "KERNEL_TYPE_AIC_ONLY")


@attrs.frozen(eq=False)
class Examined:
    """There is no log if the kernel could not start, and no outputs unless it ended."""

    report: Report
    log: Log | None = None
    outputs: tuple[Array, ...] = ()


def sample_for(tiling: Tiling, rng: np.random.Generator) -> list[Array]:
    """Random inputs, but for those whose values the host has read."""
    origin = origin_of(tiling)
    read, nodes = origin.match.facts.call.values, origin.problem.traced.inputs
    return [read.get(node.name, x) for node, x in zip(nodes, inputs_for(origin.problem, rng))]


def examined(
    tiling: Tiling,
    inputs: Sequence[Array],
    strict: bool = False,
    order: Sequence[int] | None = None,
    limit_divisor: int = 1,
) -> Examined:
    """C++ may branch on values, so its rules are held on a run with data."""
    facts: Facts = origin_of(tiling).match.facts
    host = Report(facts.hosted.faults, facts.hosted.notes)
    try:
        binary = binary_for(tiling)
    except DeviceError as error:
        return Examined(combined(Report(error.faults), host))
    if impossible := tuple(impossible_values(binary.launch)):
        return Examined(combined(Report(impossible), host))
    binary = attrs.evolve(binary, launch=attrs.evolve(binary.launch, limit_divisor=limit_divisor))
    named, options = _named(tiling, inputs), Options(order)
    flat, journal = emulate(binary, named, options)
    log = log_of(journal)
    report = combined(
        host, audit(log, strict), _barriers(log, journal.head.get("kernel_type", ""), strict)
    )
    if not log.complete:
        return Examined(report, log)
    changed = _changed(binary, named, options, flat)
    if not changed:
        report = _without_coverage(report)
    elif not {"coverage", "capacity"} & {fault.rule for fault in report.faults}:
        undefined = _undefined(binary, named, options, log, changed)
        report = combined(report, Report(tuple(undefined)))
    return Examined(report, log, _shaped(tiling, flat))


def run_source(
    tiling: Tiling, inputs: Sequence[Array], order: Sequence[int] | None
) -> tuple[Array, ...]:
    if "audit" in tiling._passed:
        return emulated_outputs(tiling, inputs, order)
    found = examined(tiling, inputs, order=order)
    if not found.report.ok:
        raise SourceError(*found.report.faults)
    tiling._passed.add("audit")
    return found.outputs


def emulated_outputs(
    tiling: Tiling, inputs: Sequence[Array], order: Sequence[int] | None = None
) -> tuple[Array, ...]:
    """Run a tiling that has been examined. Raises if it breaks a rule on this data."""
    options = Options(order, is_logged=False)
    flat, journal = emulate(binary_for(tiling), _named(tiling, inputs), options)
    if journal.faults or not journal.is_complete:
        raise SourceError(*examined(tiling, inputs, order=order).report.faults or journal.faults)
    return _shaped(tiling, flat)


def _named(tiling: Tiling, inputs: Sequence[Array]) -> dict[str, Array]:
    origin = origin_of(tiling)
    named = {node.name: x for node, x in zip(origin.problem.traced.inputs, inputs)}
    for name, read in origin.match.facts.call.values.items():
        if not np.array_equal(read, named[name]):
            raise InputError(
                f"the host tiled for other values of {name}; give `tile` the array, not its shape"
            )
    return named


def _shaped(tiling: Tiling, flat: Mapping[str, Array]) -> tuple[Array, ...]:
    return tuple(each.reshape(shape) for each, shape in zip(flat.values(), tiling.outputs))


def _barriers(log: Log, kernel_type: str, strict: bool) -> Report:
    """SyncAll needs all blocks to run at once, which only the launch can promise."""
    for step, batch, _ in log.steps():
        if step.kind == "barrier":
            at = partial(fault_at, "launch", int(batch.cores[0]), source=step.source)
            mixed = at(f"SyncAll needs a KERNEL_TYPE_MIX_* kernel, not {kernel_type}")
            alone = at("SyncAll needs SetScheduleMode(1) in the host, or two streams may deadlock")
            faults = Report((mixed,) * (kernel_type in _WITHOUT_MIX))
            return combined(faults, graded([alone] * (log.launch.schedule_mode != 1), strict))
    return Report()


def _changed(
    binary: Binary, inputs: Mapping[str, Array], options: Options, first: Mapping[str, Array]
) -> dict[str, Array]:
    """For each output that depends on what fresh memory holds, the elements that do."""
    found: dict[str, Array] = {}
    for filler in FILLERS[1:]:
        again, _ = emulate(binary, inputs, attrs.evolve(options, filler=filler, is_logged=False))
        for name, one in first.items():
            bits = f"u{one.itemsize}"
            if (differs := one.view(bits) != again[name].view(bits)).any():
                found[name] = found.get(name, False) | differs
    return found


def _without_coverage(report: Report) -> Report:
    """Every element has a value of its own, so raw pointers wrote what no call did."""
    kept = tuple(fault for fault in report.faults if fault.rule != "coverage")
    note = "some output is written through raw pointers, whose bounds and races are not checked"
    return Report(kept, report.notes + (note,) * (kept != report.faults))


def _undefined(
    binary: Binary,
    inputs: Mapping[str, Array],
    options: Options,
    log: Log,
    changed: Mapping[str, Array],
) -> Iterator[Fault]:
    _, journal = emulate(
        binary, inputs, attrs.evolve(options, is_logged=False, traces_undefined=True)
    )
    hints = [each.message for each in journal.graded("undefined")][:_HINTS]
    for name, differs in changed.items():
        element, tensor = int(np.argmax(differs)), binary.launch.tensors[name]
        message = (
            f"{np.count_nonzero(differs)} of {differs.size} elements of '{name}' depend on memory "
            f"that nothing wrote; the first is [{element}]"
        )
        place = element * (log.tensors[name].size // tensor.size)
        store = writer_of(log, name, place)
        if not store and (store := writer_of(log, name, place, "accumulate")):
            message += (
                ", which an atomic store adds to: nothing cleared it, and the definition has no "
                "InitValue(0)"
            )
        elif hints:
            message += "".join(f"\n    {hint}" for hint in hints)
        yield Fault("undefined", store.source.told(store.core, message) if store else message)
