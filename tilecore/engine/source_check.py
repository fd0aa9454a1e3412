"""`check` of a user's Ascend C. Its arithmetic is its own, so the vendor's thresholds count too."""

from collections.abc import Iterator, Sequence

import numpy as np

from tilecore.device.audit import writer_of
from tilecore.device.log import Log
from tilecore.engine.accuracy import mismatch, with_vendor_thresholds
from tilecore.engine.emulated import emulated_outputs, examined, sample_for
from tilecore.engine.function import against_function, call_function, outdated
from tilecore.engine.meaning import is_traced
from tilecore.engine.samples import small_integers, sums_exactly
from tilecore.engine.tiling import Tiling, origin_of
from tilecore.graph.primitive import Bounded
from tilecore.graph.reference import Evaluation, Inexact, in_double
from tilecore.values.dtypes import Array, widened
from tilecore.values.errors import InputError, TilecoreError, crash_text
from tilecore.values.report import DeviceError, Fault, Report, combined


def check_source(
    tiling: Tiling, given: Sequence[Array] | None, seed: int, strict: bool, limit_divisor: int = 1
) -> Report:
    problem, rng = origin_of(tiling).problem, np.random.default_rng(seed)
    if is_traced(problem.traced) and not (stale := outdated(problem)).ok:
        return stale
    inputs = sample_for(tiling, rng) if given is None else given
    order = rng.permutation(tiling.block_dim).tolist() if tiling.block_dim < 2**16 else None
    ran = examined(tiling, inputs, strict, order, limit_divisor)
    if ran.log is None or not ran.outputs:
        return ran.report
    expected, reference = _expected(tiling, inputs)
    numbers = combined(reference, _judged(tiling, ran.log, ran.outputs, expected))
    if not ran.report.ok:
        # A race may or may not spoil a value, so the fault stands alone.
        said = [f"its values are wrong too: {fault.message}" for fault in numbers.faults]
        return combined(ran.report, Report((), tuple(said or ["its values are right in this run"])))
    if numbers.ok:
        numbers = combined(numbers, Report(tuple(_on_integers(tiling, ran.log, inputs, rng))))
    return combined(ran.report, numbers)


def _expected(tiling: Tiling, inputs: Sequence[Array]) -> tuple[list[Bounded], Report]:
    problem = origin_of(tiling).problem
    if is_traced(problem.traced):
        expected = list(Evaluation("native").outputs(problem.traced, inputs))
        return expected, against_function(problem, inputs, expected)
    try:
        results = call_function(problem.signature, inputs)
    except TilecoreError:
        raise
    except Exception as error:
        raise InputError(f"{tiling.op} fails on this data: {crash_text(error)}") from error
    if (shapes := tuple(each.shape for each in results)) != tiling.outputs:
        raise InputError(
            f"the outputs of {tiling.op} are {shapes} here: their sizes depend on data"
        )
    note = f"{tiling.op} cannot be traced, so only the vendor's thresholds judge the values"
    pairs = zip(results, problem.traced.outputs)
    return [Bounded(in_double(x), None, node.dtype) for x, node in pairs], Report((), (note,))


def _judged(
    tiling: Tiling, log: Log, outputs: Sequence[Array], expected: Sequence[Bounded]
) -> Report:
    faults, notes = [], []
    for name, got, want in zip(origin_of(tiling).problem.traced.output_names, outputs, expected):
        lenient, too_coarse = with_vendor_thresholds(got, want)
        if found := mismatch(name, got, lenient):
            faults.append(_at_store(log, name, got, *found))
        elif too_coarse:
            faults.append(Fault("numeric", f"'{name}' {too_coarse}"))
        if lenient.error is not None and (free := np.count_nonzero(np.isinf(lenient.error))):
            notes.append(
                f"{free} of {got.size} elements of '{name}' were not compared: they lie outside "
                "the function's domain, or rounding may overflow or decide a tie there"
            )
    return Report(tuple(faults), tuple(notes))


def _on_integers(
    tiling: Tiling, log: Log, inputs: Sequence[Array], rng: np.random.Generator
) -> Iterator[Fault]:
    """A kernel may sum 16-bit floats in 16 bits, so only wider sums must be exact."""
    origin = origin_of(tiling)
    graph = origin.problem.traced
    is_narrow = any(widened(node.dtype) != node.dtype for node in graph.nodes)
    if is_narrow or not sums_exactly(graph) or origin.match.facts.call.values:
        return
    integers = [x.astype(own.dtype) for x, own in zip(small_integers(rng, inputs), inputs)]
    try:
        expected = Evaluation("native", exact=True).outputs(graph, integers)
        outputs = emulated_outputs(tiling, integers)
    except Inexact:
        return
    except DeviceError as error:
        yield from error.faults
        return
    for name, got, want in zip(graph.output_names, outputs, expected):
        if found := mismatch(name, got, want, " on small integers"):
            yield _at_store(log, name, got, *found)


def _at_store(log: Log, name: str, got: Array, element: int, message: str) -> Fault:
    place = element * (log.tensors[name].size // got.size)
    store = writer_of(log, name, place) or writer_of(log, name, place, "accumulate")
    return Fault("numeric", store.source.told(store.core, message) if store else message)
