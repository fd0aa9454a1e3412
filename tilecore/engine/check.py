"""`check`: audit a tiling, run it, and compare the numbers with the reference."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from tilecore.device.audit import writer_of
from tilecore.device.log import Log
from tilecore.engine import execution
from tilecore.engine.accuracy import mismatch, vendor_measure
from tilecore.engine.function import against_function, outdated
from tilecore.engine.pipeline import Pipeline
from tilecore.engine.pipeline_runs import (
    faults_of_part,
    pipeline_report,
    through_parts,
)
from tilecore.engine.samples import sample_inputs, small_integers, sums_exactly
from tilecore.engine.tiling import Tiling, origin_of, problem_of
from tilecore.graph.primitive import Bounded
from tilecore.graph.reference import Evaluation, Inexact
from tilecore.values import limits
from tilecore.values.arith import product
from tilecore.values.dtypes import Array
from tilecore.values.errors import InputError
from tilecore.values.report import DeviceError, Fault, Report, combined
from tilecore.values.shapes import whole_number


class _Stopped(Exception):
    """A part has failed, so those after it have no data."""


def check(tiling: Tiling, given: Sequence[Any] | None, seed: int, strict: bool) -> Report:
    if whole_number(seed, "the seed") < 0:
        raise InputError(f"the seed must not be negative, but is {seed}")
    check_reference_size(tiling)
    inputs = None if given is None else execution.arrays_for(tiling, given)
    if isinstance(tiling, Pipeline):
        return _check_pipeline(tiling, inputs, seed, strict)
    if origin_of(tiling).source:
        from tilecore.engine.source_check import check_source

        return check_source(tiling, inputs, seed, strict)
    report, log = execution.audited(tiling, strict)
    if log is None or not report.ok:
        return report
    execution.check_steps(log)
    numbers = compare(tiling, log, inputs, seed)
    return Report(numbers.faults, report.notes + numbers.notes)


def compare(tiling: Tiling, log: Log, inputs: Sequence[Array] | None, seed: int) -> Report:
    """Run a tiling that has passed its audit, on `inputs` or on random data."""
    problem, rng = problem_of(tiling), np.random.default_rng(seed)
    if not (stale := outdated(problem)).ok:
        return stale
    inputs = sample_inputs(tiling, rng) if inputs is None else inputs
    graph, compute = problem.traced, _compute(tiling)
    try:
        outputs = execution.outputs_of(
            tiling, inputs, order=rng.permutation(tiling.block_dim).tolist()
        )
        expected = Evaluation(compute).outputs(graph, inputs)
        faults = tuple(_mismatches(tiling, log, outputs, expected, ""))
        notes = tuple(_notes(graph.output_names, outputs, expected))
        del outputs
        traced = against_function(problem, inputs, expected)
        del expected
        faults = faults or tuple(_on_integers(tiling, log, inputs, compute, rng))
    except DeviceError as error:
        return Report(error.faults)
    return combined(traced, Report(faults, notes))


def _check_pipeline(
    pipeline: Pipeline, inputs: Sequence[Array] | None, seed: int, strict: bool
) -> Report:
    if origin_of(pipeline.parts[0]).source:
        return _check_sources(pipeline, inputs, seed, strict)
    audits = [execution.audited(part, strict) for part in pipeline.parts]
    report = pipeline_report(pipeline, [report for report, _ in audits])
    if not report.ok:
        return report
    logs = [log for _, log in audits if log]
    for log in logs:
        execution.check_steps(log)
    return combined(report, compare_parts(pipeline, logs, inputs, seed))


def _check_sources(
    pipeline: Pipeline, inputs: Sequence[Array] | None, seed: int, strict: bool
) -> Report:
    """Ascend C may approximate, so each part is held to the vendor's thresholds on its own data."""
    reports: list[Report] = []

    def run_part(index: int, part: Tiling, arrays: list[Array]) -> Sequence[Array]:
        reports.append(check(part, arrays, seed, strict))
        if not reports[-1].ok:
            raise _Stopped
        return execution.run(part, arrays, None)

    problem = problem_of(pipeline)
    inputs = sample_inputs(pipeline, np.random.default_rng(seed)) if inputs is None else inputs
    with suppress(_Stopped):
        through_parts(pipeline, inputs, run_part)
    traced = against_function(problem, inputs, Evaluation().outputs(problem.traced, inputs))
    return combined(outdated(problem), pipeline_report(pipeline, reports), traced)


def compare_parts(
    pipeline: Pipeline, logs: Sequence[Log], inputs: Sequence[Array] | None, seed: int
) -> Report:
    """Compare each part on the data that reaches it, and the outputs with the whole function.

    Bounds widen from part to part, so the first is the sharper test, and the second tests the cut.
    """
    problem, rng = problem_of(pipeline), np.random.default_rng(seed)
    if not (stale := outdated(problem)).ok:
        return stale
    inputs = sample_inputs(pipeline, rng) if inputs is None else inputs

    def run_part(index: int, part: Tiling, arrays: list[Array]) -> Sequence[Array]:
        with faults_of_part(index):
            order, compute = rng.permutation(part.block_dim).tolist(), _compute(part)
            outputs = execution.outputs_of(part, arrays, order=order)
            expected = Evaluation(compute).outputs(problem_of(part).traced, arrays)
            faults = tuple(_mismatches(part, logs[index], outputs, expected, ""))
            if faults := faults or tuple(_on_integers(part, logs[index], arrays, compute, rng)):
                raise DeviceError(*faults)
        return outputs

    try:
        outputs = through_parts(pipeline, inputs, run_part)
    except DeviceError as error:
        return Report(error.faults)
    graph, whole = problem.traced, pipeline.launches.whole
    cut = pipeline.launches.cut
    narrow = {whole.places[x] for part in cut for x in part.reads if x not in part.wide}
    stored = frozenset(node for at, node in enumerate(graph.nodes) if at in narrow)
    compute = "native" if "native" in map(_compute, pipeline.parts) else "float32"
    expected = Evaluation(compute, stored=stored).outputs(graph, inputs)
    wrong = map(mismatch, graph.output_names, outputs, expected)
    faults = tuple(Fault("numeric", each[1]) for each in wrong if each)
    notes = tuple(_notes(graph.output_names, outputs, expected))
    return combined(against_function(problem, inputs, expected), Report(faults, notes))


def _compute(tiling: Tiling) -> str:
    return str(tiling.config.get("compute", "float32"))


def check_reference_size(tiling: Tiling) -> None:
    execution.check_size(tiling)
    problem = problem_of(tiling)
    shapes = problem.traced_shapes
    largest = max((product(s) for node, s in shapes.items() if node.kind != "input"), default=0)
    if largest > limits.REFERENCE_ELEMENTS:
        what = f"the reference would hold {largest} elements at once"
        raise execution.too_large(what, limits.REFERENCE_ELEMENTS)


def _on_integers(
    tiling: Tiling, log: Log, inputs: Sequence[Array], compute: str, rng: np.random.Generator
) -> Iterator[Fault]:
    """No tolerance notices one dropped term in a million, but an exact sum does."""
    graph = problem_of(tiling).traced
    if not sums_exactly(graph):
        return
    integers = small_integers(rng, inputs)
    try:
        expected = Evaluation(compute, exact=True).outputs(graph, integers)
    except Inexact:
        return
    outputs = execution.outputs_of(tiling, integers, wide=True)
    yield from _mismatches(tiling, log, outputs, expected, " on small integers, before narrowing")


def _mismatches(
    tiling: Tiling, log: Log, outputs: Sequence[Array], expected: Sequence[Bounded], data: str
) -> Iterator[Fault]:
    names = problem_of(tiling).traced.output_names
    for name, got, want in zip(names, outputs, expected):
        if found := mismatch(name, got, want, data):
            yield Fault("numeric", found[1] + _writer(log, name, found[0]))


def _writer(log: Log, tensor: str, element: int) -> str:
    """Which core wrote an element, and in which tile."""
    if (store := writer_of(log, tensor, element)) is None:
        return ""
    tile = "the tile" if store.tile is None else f"tile {store.tile}"
    return f"; core {store.core} wrote it, in {tile} at offset {store.offset} ({store.source})"


def _notes(
    names: Sequence[str], outputs: Sequence[Array], expected: Sequence[Bounded]
) -> Iterator[str]:
    for name, got, want in zip(names, outputs, expected):
        if want.error is not None and (free := np.count_nonzero(np.isinf(want.error))):
            yield (
                f"{free} of {got.size} elements of '{name}' were not compared: rounding may "
                "overflow there, leave a function's domain, or decide a tie"
            )
        if measure := vendor_measure(name, got, want):
            yield measure
