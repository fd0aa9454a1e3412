"""Auditing a tiling, and running it on data."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tilecore.device.audit import audit_launch
from tilecore.device.log import Log
from tilecore.device.running import execute
from tilecore.device.tape import taped
from tilecore.engine.function import index_errors
from tilecore.engine.invariants import wrong_sizes
from tilecore.engine.pipeline import Pipeline
from tilecore.engine.pipeline_runs import (
    faults_of_part,
    pipeline_report,
    require_placed,
    through_parts,
)
from tilecore.engine.samples import checked_inputs
from tilecore.engine.tiling import Tiling, launch_of, layout_for, origin_of, problem_of
from tilecore.values import limits
from tilecore.values.arith import product
from tilecore.values.dtypes import Array
from tilecore.values.errors import InputError, LimitError
from tilecore.values.report import DeviceError, Fault, Report, SourceError

_TAPED_ELEMENTS = 2**20


def audited(tiling: Tiling, strict: bool = False) -> tuple[Report, Log | None]:
    """The device's rules, without data. There is no log if the record cannot even be packed."""
    if misfits := layout_for(tiling).misfits(tiling.data):
        return Report(tuple(Fault("record", message) for message in misfits)), None
    if origin_of(tiling).source:
        from tilecore.engine.emulated import examined, sample_for

        check_size(tiling)
        found = examined(tiling, sample_for(tiling, np.random.default_rng(0)), strict)
        return found.report, found.log
    report, log = audit_launch(launch_of(tiling), strict)
    faults = report.faults or size_faults(tiling)
    return Report(faults, report.notes), log


def audit(tiling: Tiling, strict: bool = False) -> Report:
    if isinstance(tiling, Pipeline):
        reports = [audited(part, strict)[0] for part in tiling.parts]
        return pipeline_report(tiling, reports)
    return audited(tiling, strict)[0]


def size_faults(tiling: Tiling) -> tuple[Fault, ...]:
    match, shapes = origin_of(tiling).match, problem_of(tiling).shapes
    wrong = wrong_sizes(match.strategy, tiling.data, match.facts, shapes)
    return tuple(Fault("record", message) for message in wrong)


def sound_log(tiling: Tiling) -> Log:
    """The log of a tiling that keeps every rule. Raises DeviceError for any other."""
    report, log = audited(tiling)
    if log is None or not report.ok:
        raise refusal(tiling, report)
    return log


def refusal(tiling: Tiling, report: Report) -> DeviceError:
    return (SourceError if origin_of(tiling).source else DeviceError)(*report.faults)


def run(tiling: Tiling, given: Sequence[Any], order: Sequence[int] | None) -> tuple[Array, ...]:
    check_size(tiling)
    inputs = arrays_for(tiling, given)
    blocks = max(part.block_dim for part in tiling.parts)
    if order is not None and sorted(order) != list(range(blocks)):
        raise InputError(f"core_order must hold each of 0 to {blocks - 1} once")
    if isinstance(tiling, Pipeline):
        with index_errors(problem_of(tiling), inputs):
            return _run_parts(tiling, inputs, order)
    if origin_of(tiling).source:
        from tilecore.engine.emulated import run_source

        return run_source(tiling, inputs, order)
    if "audit" not in tiling._passed:
        check_steps(sound_log(tiling))
        tiling._passed.add("audit")
    with index_errors(problem_of(tiling), inputs):
        return outputs_of(tiling, inputs, order=order, shortcut=taped if _tapes(tiling) else None)


def _tapes(tiling: Tiling) -> bool:
    """A plugin's kernel always runs itself, in case it carries Python values between passes."""
    strategy = origin_of(tiling).match.strategy
    is_large = max(map(product, problem_of(tiling).present + tiling.outputs)) >= _TAPED_ELEMENTS
    return is_large and type(strategy).__module__.startswith("tilecore.") and not strategy.uses_cube


def _run_parts(
    pipeline: Pipeline, inputs: Sequence[Array], order: Sequence[int] | None
) -> tuple[Array, ...]:
    def run_part(index: int, part: Tiling, arrays: list[Array]) -> Sequence[Array]:
        own = None if order is None else [core for core in order if core < part.block_dim]
        with faults_of_part(index):
            return run(part, arrays, own)

    require_placed(pipeline)
    return through_parts(pipeline, inputs, run_part)


def outputs_of(tiling: Tiling, inputs: Sequence[Array], **options: Any) -> tuple[Array, ...]:
    """Run an audited tiling. The options are those of `execute`."""
    graph = problem_of(tiling).traced
    named = {node.name: array for node, array in zip(graph.inputs, inputs)}
    flat = execute(launch_of(tiling), named, **options)
    return tuple(flat[n].reshape(shape) for n, shape in zip(graph.output_names, tiling.outputs))


def arrays_for(tiling: Tiling, given: Sequence[Any]) -> list[Array]:
    return checked_inputs(problem_of(tiling), given)


def check_size(tiling: Tiling) -> None:
    shapes = problem_of(tiling).present + tiling.outputs
    elements = sum(map(product, shapes)) + tiling.workspace_bytes // 4
    if elements > limits.DATA_ELEMENTS and origin_of(tiling.parts[0]).source:
        raise LimitError(
            f"the tensors hold {elements} elements; Ascend C runs only with data, "
            f"for which the limit is {limits.DATA_ELEMENTS}"
        )
    if elements > limits.DATA_ELEMENTS:
        raise too_large(f"the tensors hold {elements} elements", limits.DATA_ELEMENTS)


def check_steps(log: Log) -> None:
    steps = sum(batch.passes for _, batch, _ in log.steps())
    if steps > limits.DATA_STEPS:
        raise too_large(f"the kernel takes {steps} steps", limits.DATA_STEPS)


def too_large(what: str, limit: int) -> LimitError:
    return LimitError(
        f"{what}, and the limit with data is {limit}; "
        "`audit` checks the device's rules at this size without data"
    )
