"""Inputs for a run: those that the user brings, or random ones."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tilecore.engine.problem import Problem
from tilecore.engine.tiling import Tiling, problem_of
from tilecore.graph.graph import Graph, Node
from tilecore.graph.index_ranges import index_ranges
from tilecore.graph.primitive import Spec
from tilecore.graph.scans import SCANS
from tilecore.graph.shifts import CROP, ELEMENT
from tilecore.graph.structural import EXPAND, RESHAPE, STRIDED, TRANSPOSE
from tilecore.values.dtypes import Array, is_inexact, kind_of, numpy_dtype
from tilecore.values.errors import InputError, PluginError, TilecoreError, brief
from tilecore.values.shapes import Shape

_ONE_SOURCE = (EXPAND, RESHAPE, TRANSPOSE, STRIDED, CROP, ELEMENT)


def checked_inputs(problem: Problem, given: Sequence[Any]) -> list[Array]:
    """One array for each input that is present, with the shape and dtype that were tiled."""
    if not isinstance(given, Iterable):
        raise InputError(f"inputs must be a list of arrays, not {brief(given)}")
    nodes, present = problem.traced.inputs, [each for each in given if each is not None]
    if len(present) != len(nodes):
        names = ", ".join(node.name for node in nodes)
        op = problem.signature.operator.name
        raise InputError(f"{op} takes {len(nodes)} arrays ({names}), but got {len(present)}")
    arrays = []
    for node, shape, each in zip(nodes, problem.present, present):
        dtype = numpy_dtype(node.dtype)
        try:
            array = np.asarray(each, None if hasattr(each, "dtype") else dtype)
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"input {node.name} is no {node.dtype} array: {error}") from error
        if (
            array.dtype.name.startswith("void")
            and dtype.kind == "V"
            and array.itemsize == dtype.itemsize
        ):
            array = array.view(dtype)  # np.save keeps bfloat16 as raw bytes
        if (array.shape, array.dtype.name) != (shape, node.dtype):
            raise InputError(
                f"input {node.name} is {array.dtype.name} {list(array.shape)}, "
                f"but the tiling is for {node.dtype} {list(shape)}"
            )
        arrays.append(array.astype(dtype, copy=False))
    return arrays


def sample_inputs(tiling: Tiling, rng: np.random.Generator) -> list[Array]:
    return inputs_for(problem_of(tiling), rng)


def inputs_for(problem: Problem, rng: np.random.Generator) -> list[Array]:
    """The operator's own sample, with random data wherever it gives None or has no sampler."""
    signature, sample = problem.signature, problem.signature.operator.sample
    specs = problem.specs
    try:
        made = [] if sample is None else list(sample(rng, specs, signature.attrs))
        made += [None] * (len(specs) - len(made))
        present = [(spec, own) for spec, own in zip(specs, made) if spec is not None]
        valid = _valid_operands(problem, rng)
        arrays = [
            _as_input(rng, spec, valid.get(node) if own is None else own)
            for node, (spec, own) in zip(problem.traced.inputs, present)
        ]
    except TilecoreError:
        raise
    except (Exception, SystemExit) as error:
        raise PluginError(f"the sample of {signature.operator.name} failed: {error!r}") from error
    return checked_inputs(problem, arrays)


def _valid_operands(problem: Problem, rng: np.random.Generator) -> dict[Node, Array]:
    """What the graph's primitives ask of their operands, such as indices in range."""
    shapes = problem.traced_shapes
    found: dict[Node, Array] = {}
    users = Counter(each for node in problem.traced.nodes for each in node.operands)
    for node in problem.traced.anchors:
        # What suits a fold may be invalid, or say little, for its operand's other users.
        is_shared = node.kind == "fold" and users[node.operands[0]] > 1
        takes_inputs = any(_source(each).kind == "input" for each in node.operands)
        if node.op.sample is not None and takes_inputs and not is_shared:
            specs = [Spec(shapes[each], each.dtype) for each in node.operands]
            made = node.op.sample(rng, *specs, **node.params)
            found |= {each: own for each, own in zip(node.operands, made) if own is not None}
    for node in problem.traced.nodes:
        is_whole_power = node.op.name == "power" and kind_of(node.dtype) == "int"
        if is_whole_power and isinstance(exponent := node.args[1], Node):
            found.setdefault(exponent, rng.integers(8, size=shapes[exponent]))
    for node in reversed(problem.traced.nodes):
        if node in found and node.op in _ONE_SOURCE:
            _carry_back(node, found, shapes[node.operands[0]], rng)
    for node, (low, high) in index_ranges(problem.traced, shapes).items():
        span, drawn = np.iinfo(node.dtype), found.get(node)
        low, high = max(low, span.min), min(high, span.max)
        if low <= high and (drawn is None or np.any((drawn < low) | (drawn > high))):
            found[node] = rng.integers(low, high, shapes[node], endpoint=True)
    return found


def _source(node: Node) -> Node:
    while node.op in _ONE_SOURCE:
        node = node.operands[0]
    return node


def _carry_back(
    view: Node, found: dict[Node, Array], shape: Shape, rng: np.random.Generator
) -> None:
    """Put a view's values in their places in its operand."""
    (source,), values = view.operands, found[view]
    if view.op in (EXPAND, RESHAPE):
        found[source] = np.reshape(values, shape)
        return
    whole = found[source] if source in found else random_array(rng, Spec(shape, source.dtype))
    found[source] = whole = np.array(whole, np.asarray(values).dtype)
    whole.flat[view.op.reference(np.arange(whole.size).reshape(shape), **view.params)] = values


def _as_input(rng: np.random.Generator, spec: Spec, own: Array | None) -> Array:
    if own is None:
        return random_array(rng, spec)
    return np.asarray(own).astype(numpy_dtype(spec.dtype))


def random_array(rng: np.random.Generator, spec: Spec) -> Array:
    """Floats in [-2, 2), integers within 100 of zero, or coin tosses."""
    kind, dtype = kind_of(spec.dtype), numpy_dtype(spec.dtype)
    if kind == "bool":
        return np.asarray(rng.integers(2, size=spec.shape, dtype=np.bool_))
    if spec.dtype == "int4":
        return np.asarray(rng.integers(-8, 8, spec.shape), dtype)
    if kind == "int":
        return np.asarray(rng.integers(-100 * (dtype.kind == "i"), 101, spec.shape, dtype))
    values = _uniform(rng, spec.shape)
    if spec.dtype == "float8_e8m0fnu":  # a power of two, with no sign and no zero
        values = np.exp2(np.rint(values))
    return np.asarray(
        values + 1j * _uniform(rng, spec.shape) if kind == "complex" else values, dtype
    )


def sums_exactly(graph: Graph) -> bool:
    """Whether it has sums of floats, which on small integers would come out exact."""
    sums = [x for x in graph.anchors if x.op.rounding == "sum" or x.op is SCANS[np.add]]
    has_floats = any(is_inexact(node.dtype) for node in sums)
    return has_floats and all(node.op.exact for node in graph.anchors)


def small_integers(rng: np.random.Generator, inputs: Sequence[Array]) -> list[Array]:
    """The same inputs with each float one of -2, -1, 1 and 2, so that every term counts."""
    choices = np.array([-2, -1, 1, 2], np.float32)
    return [
        np.asarray(choices[rng.integers(4, size=x.shape, dtype=np.uint8)]).astype(
            np.complex64 if x.dtype.kind == "c" else np.float32, copy=False
        )
        if is_inexact(x.dtype.name) and x.dtype.name != "float8_e8m0fnu"
        else x
        for x in inputs
    ]


def _uniform(rng: np.random.Generator, shape: Shape) -> Array:
    values = np.asarray(rng.random(shape, np.float32))
    values *= 4
    values -= 2
    return values
