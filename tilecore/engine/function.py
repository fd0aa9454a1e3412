"""The operator's own function, called on arrays: the one witness that the tracer is right."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from tilecore.engine.accuracy import in_parts, mismatch, wrong_elements
from tilecore.engine.problem import Problem, Problems, Signature
from tilecore.graph.graph import Graph
from tilecore.graph.indexing import COMBINE_AT, INDEXED, SCATTER_ADD
from tilecore.graph.keys import first_difference
from tilecore.graph.maps import CAST, WHERE
from tilecore.graph.numpy_bounds import dtype_may_differ, is_byte_product, is_sum, numpy_bounds
from tilecore.graph.primitive import ON_ARRAYS, Bounded, Primitive, Spec
from tilecore.graph.rebinding import with_sorts_for_partitions
from tilecore.graph.reference import MAP_ROUNDINGS, Evaluation, in_double, unit_roundoff
from tilecore.graph.structural import MATMUL
from tilecore.graph.trace.builder import Builder
from tilecore.graph.trace.tracer import Tracer
from tilecore.values.arith import product
from tilecore.values.dtypes import DTYPES, Array, is_inexact, numpy_dtype, widened
from tilecore.values.errors import InputError, TilecoreError, crash_text
from tilecore.values.report import Fault, Report

# numpy's 16-bit sums lose terms, and its products of anything but wide floats have no BLAS.
_MOST_SPELLED = 2**25  # elements of one value, such as the scores of attention
_SMALL = 2**14  # elements, up to which those sums are tried first all the same
_SLOW_PRODUCTS = 2**31


def call_function(signature: Signature, inputs: Sequence[Array]) -> list[Array]:
    """What the function returns for one array for each input that is present. These stay as is."""
    # `ufunc.at` writes into a read-only array without a word.
    if not any(node.op in (COMBINE_AT, SCATTER_ADD) for node in signature.form.trace.graph.anchors):
        with suppress(ValueError):  # it may write into its inputs, and these are read-only
            return _call(signature, [np.broadcast_to(x, x.shape) for x in inputs])
    return _call(signature, [x.copy() for x in inputs])


@contextmanager
def index_errors(problem: Problem, inputs: Sequence[Array]) -> Iterator[None]:
    """A kernel sees one computed index. numpy can say which of the user's is out of range."""
    try:
        yield
    except InputError as error:
        if any(x.op in INDEXED and x.operands[1].op is WHERE for x in problem.traced.anchors):
            try:
                call_function(problem.signature, inputs)
            except (IndexError, ValueError) as cause:
                raise InputError(f"{problem.signature.operator.name}: {cause}") from error
        raise


def outdated(problem: Problem) -> Report:
    """A fault if the function now traces to another graph. The next `tile` then traces again."""
    signature = problem.signature
    try:
        trace = signature.operator._traced(problem.specs, signature.attrs, signature.rewrites)
        difference = first_difference(problem.traced, trace.with_numbers())
        change = difference and "the tiling has `{}`, and the function now `{}`".format(*difference)
    except TilecoreError as error:
        change = f"now it is refused, with: {error}"
    if not change:
        return Report()
    signature.bindings.outdated = True
    return _fault(
        f"the function of {signature.operator.name} has changed since it was traced, as when a "
        f"global or a closure that it reads changes: {change}; tile it again, and make the value "
        "an attribute"
    )


def against_function(
    problem: Problem, inputs: Sequence[Array], expected: Sequence[Bounded]
) -> Report:
    """Whether the function gives `expected`, which is its graph's reading of `inputs`."""
    if problem.signature.rewrites:
        return _against_spelling(problem, inputs, expected)
    signature, graph = problem.signature, problem.traced
    name, shapes = signature.operator.name, problem.traced_shapes
    sums = [node for node in graph.anchors if is_sum(node)]
    slow = sum(
        product(shapes[node]) * shapes[node.operands[0]][-1]
        for node in sums
        if node.op is MATMUL and node.dtype not in ("float32", "float64", "complex64")
    )
    if slow > _SLOW_PRODUCTS and not all(is_inexact(node.dtype) for node in sums):
        return Report((), (f"{name} was not called: numpy is too slow at {slow} integer products",))
    wide = _wide_dtypes(graph)
    own = [node.dtype for node in graph.inputs]
    is_lossy = any(widened(node.dtype) != node.dtype for node in sums)
    first = wide if is_lossy and max(map(product, shapes.values())) > _SMALL else own
    try:
        results = call_function(signature, _converted(inputs, first))
    except (Exception, SystemExit):
        results = None  # the closer look reports it
    if results is not None and _is_close(graph, results, expected, first is own):
        return Report()
    del results
    readings = [own] * (slow <= _SLOW_PRODUCTS) + [wide] * (wide != own)
    return _closer_look(problem, inputs, readings)


def _against_spelling(
    problem: Problem, inputs: Sequence[Array], expected: Sequence[Bounded]
) -> Report:
    """Compare what the rewrites made with the graph as it is spelt, and that with the function."""
    spelled = Problems().as_spelled(problem)
    names = ", ".join(each.name for each in problem.signature.rewrites)
    if (size := max(map(product, spelled.traced_shapes.values()))) > _MOST_SPELLED:
        return Report((), (f"the rewrite {names} was not checked: that holds {size} elements",))
    own = Evaluation().outputs(spelled.traced, inputs)
    for name, new, old in zip(spelled.traced.output_names, expected, own):
        errors = [each.error for each in (new, old) if each.error is not None]
        bound = Bounded(old.value, np.asarray(sum(errors)) if errors else None, old.dtype)
        with np.errstate(over="ignore"):
            if found := mismatch(name, new.value.astype(numpy_dtype(new.dtype)), bound):
                return _fault(f"the rewrite {names} changes the result: {found[1]}")
    return against_function(spelled, inputs, own)


def _closer_look(problem: Problem, inputs: Sequence[Array], readings: list[list[str]]) -> Report:
    """Judge by bounds on numpy's own rounding. Where those are loose, wider data tells more."""
    signature, name = problem.signature, problem.signature.operator.name
    free = []  # for each reading, the elements that it could not judge
    for dtypes in readings:
        graph, data, remark = problem.traced, _converted(inputs, dtypes), ""
        if dtypes != [node.dtype for node in graph.inputs]:
            remark, others = f", with inputs of {', '.join(dtypes)}", iter(dtypes)
            specs = [spec and Spec(spec.shape, next(others)) for spec in problem.specs]
            try:
                graph = signature.operator._traced(specs, signature.attrs).with_numbers()
            except TilecoreError:  # it is not written for those
                continue
        try:
            results = call_function(signature, data)
        except (Exception, SystemExit) as error:
            # numpy has no maximum of nothing, no window that is larger than its tensor, no mean
            # along an axis of a scalar, and no einsum of bfloat16, for which the wider reading
            # stands in.
            shapes = problem.traced_shapes.values()
            is_empty = not all(map(all, shapes))
            lacks_axis = isinstance(error, np.exceptions.AxisError) and () in shapes
            lacks_dtype = "invalid data type for einsum" in str(error) and len(readings) > 1
            if remark or is_empty or lacks_axis or lacks_dtype:
                continue
            return _fault(f"the function of {name} fails on arrays: {crash_text(error)}")
        bounds = numpy_bounds(graph, data)
        for words in _differences(graph, results, bounds, not remark):
            return _fault(f"the function of {name} and its traced graph disagree{remark}: {words}")
        free.append(sum(np.isinf(each.error).sum() for each in bounds if each.error is not None))
    if not min(free, default=0):
        return Report()
    note = f"{min(free)} elements could not be checked against the function of {name}"
    return Report((), (f"{note}: numpy's own arithmetic may overflow there, or decide a tie",))


def _differences(
    graph: Graph, results: Sequence[Array], bounds: Sequence[Bounded], typed: bool
) -> Iterator[str]:
    yield from _misfits(graph, results, bounds, typed)
    for name, got, want in zip(graph.output_names, results, bounds):
        wrong = wrong_elements(got, want)
        if wrong.any():
            at = tuple(map(int, np.unravel_index(np.argmax(wrong), got.shape)))
            yield (
                f"in {np.count_nonzero(wrong)} of {got.size} elements of '{name}'; the first is "
                f"{list(at)}, which is {got[at]} by numpy but {want.value[at]} by the graph"
            )


def _misfits(
    graph: Graph, results: Sequence[Array], bounds: Sequence[Bounded], typed: bool
) -> Iterator[str]:
    if len(results) != len(bounds):
        yield f"it returns {len(results)} arrays, but the graph has {len(bounds)} outputs"
    for name, node, got, want in zip(graph.output_names, graph.outputs, results, bounds):
        is_other = got.dtype.name != node.dtype and (typed or got.dtype.kind not in "biufcV")
        if got.shape != want.value.shape or (
            is_other and not dtype_may_differ(graph, node, got.dtype)
        ):
            yield (
                f"'{name}' is {got.dtype.name} {list(got.shape)} by numpy, "
                f"but {node.dtype} {list(want.value.shape)} by the graph"
            )


def _is_close(
    graph: Graph, results: Sequence[Array], expected: Sequence[Bounded], typed: bool
) -> bool:
    """A quick test, by the kernel's bounds and a few roundings of the narrowest arithmetic."""
    if any(_misfits(graph, results, expected, typed)):
        return False
    steps = [node for node in graph.nodes if node.kind != "input" and node.op is not CAST]
    narrow = [node.dtype for node in steps if widened(node.dtype) != node.dtype and typed]
    slack = min(MAP_ROUNDINGS * max(map(unit_roundoff, narrow), default=0), 1 / 8)
    return all(_within(got, want, slack) for got, want in zip(results, expected))


def _within(got: Array, want: Bounded, slack: float) -> bool:
    with np.errstate(all="ignore"):
        return all(_part_within(*part, slack) for part in in_parts(got, want))


def _part_within(got: Array, want: Bounded, slack: float) -> bool:
    error: Any = np.asarray(0.0) if want.error is None else want.error
    if is_inexact(want.dtype):
        gap = np.abs(in_double(got) - want.value)
        if slack and error.ndim:
            sizes = np.abs(want.value)
            usual = np.nan_to_num(np.median(sizes[:: 1 + sizes.size // 64]), posinf=0)
            more = slack * np.where(np.isfinite(sizes), sizes + usual, 0)
            # Terms that cancel put a few elements further off.
            are_few = np.count_nonzero(gap > error + more) * 100 < gap.size
            error = error + more * (4 if are_few else 1)
        if np.all(gap <= error):
            return True
    return not wrong_elements(got, Bounded(want.value, np.asarray(error), want.dtype)).any()


def _wide_dtypes(graph: Graph) -> list[str]:
    """Dtypes for the inputs in which numpy's sums lose nothing."""
    of_bytes = any(map(is_byte_product, graph.anchors))
    wider = {name: "float64" for name, spec in DTYPES.items() if spec.kind == "float"}
    wider |= dict.fromkeys(("int8", "uint8", "int16", "uint16") * of_bytes, "int32")
    return [wider.get(node.dtype, node.dtype) for node in graph.inputs]


def _converted(inputs: Sequence[Array], dtypes: Sequence[str]) -> list[Array]:
    return [x.astype(numpy_dtype(dtype), copy=False) for x, dtype in zip(inputs, dtypes)]


def _call(signature: Signature, inputs: Sequence[Array]) -> list[Array]:
    present = iter(inputs)
    arguments = [dtype and next(present) for dtype in signature.dtypes]
    function = signature.operator.function
    if signature.form.trace.graph._remarks.partitions:
        function = with_sorts_for_partitions(function)
    token = ON_ARRAYS.set(_primitive)
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            result = function(*arguments, **signature.attrs)
    finally:
        ON_ARRAYS.reset(token)
    return list(map(np.asarray, result if isinstance(result, tuple | list) else [result]))


def _primitive(op: Primitive, args: Sequence[Any], params: dict[str, Any]) -> Any:
    """A primitive means its reference in float64, rounded to the dtype that its rule gives."""
    builder, token = Builder(), ON_ARRAYS.set(None)
    try:
        arrays = {
            at: arg for at, arg in enumerate(args) if isinstance(arg, np.ndarray | np.generic)
        }
        if not arrays or any(arg.dtype.name not in DTYPES for arg in arrays.values()):
            return op.reference(*args, **params)
        tracers = {
            at: Tracer(builder, builder.add_input(str(at), x.shape, x.dtype.name))
            for at, x in arrays.items()
        }
        node = op(*(tracers.get(at, arg) for at, arg in enumerate(args)), **params).node
        if node.operand_dtype is not None:
            args = [CAST.reference(np.asarray(arg), to=node.operand_dtype) for arg in args]
        elif not (
            op.rounding == "select" and op.picks
        ):  # which spares a float64 copy of a large table
            args = [in_double(np.asarray(arg)) for arg in args]
        result = np.asarray(op.reference(*args, **node.params))
        return result.astype(numpy_dtype(node.dtype))[()]
    finally:
        ON_ARRAYS.reset(token)


def _fault(message: str) -> Report:
    return Report((Fault("numeric", message),))
