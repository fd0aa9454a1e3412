"""Inputs for `check`, when the user brings none."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from tilecore.engine.execution import arrays_for
from tilecore.engine.problem import Problem
from tilecore.engine.tiling import Tiling, origin_of
from tilecore.graph.graph import Node
from tilecore.graph.primitive import Spec
from tilecore.values.dtypes import Array, is_inexact, kind_of, numpy_dtype
from tilecore.values.errors import PluginError, TilecoreError
from tilecore.values.shapes import Shape


def sample_inputs(tiling: Tiling, rng: np.random.Generator) -> list[Array]:
    """The operator's own sample, with random data wherever it gives None or has no sampler."""
    problem = origin_of(tiling).problem
    signature, sample = problem.signature, problem.signature.operator.sample
    specs = problem.specs
    try:
        made = [] if sample is None else list(sample(rng, specs, signature.attrs))
        made += [None] * (len(specs) - len(made))
        present = [(spec, own) for spec, own in zip(specs, made) if spec is not None]
        valid = _valid_operands(problem, rng)
        arrays = [
            _as_input(rng, spec, _reshaped(valid.get(node), spec) if own is None else own)
            for node, (spec, own) in zip(problem.graph.inputs, present)
        ]
    except TilecoreError:
        raise
    except (Exception, SystemExit) as error:
        raise PluginError(f"the sample of {tiling.op} failed: {error!r}") from error
    return arrays_for(tiling, arrays)


def _valid_operands(problem: Problem, rng: np.random.Generator) -> dict[Node, Array]:
    """What the graph's primitives ask of their operands, such as indices in range."""
    shapes = problem.graph.shapes(problem.shapes.inputs)
    found: dict[Node, Array] = {}
    users = Counter(each for node in problem.graph.nodes for each in node.operands)
    for node in problem.graph.anchors:
        # What suits a fold may be invalid, or say little, for its operand's other users.
        is_shared = node.kind == "fold" and users[node.operands[0]] > 1
        takes_inputs = any(each.kind == "input" for each in node.operands)
        if node.op.sample is not None and takes_inputs and not is_shared:
            specs = [Spec(shapes[each], each.dtype) for each in node.operands]
            made = node.op.sample(rng, *specs, **node.params)
            found |= {each: own for each, own in zip(node.operands, made) if own is not None}
    for node in problem.graph.nodes:
        is_whole_power = node.op.name == "power" and kind_of(node.dtype) == "int"
        if is_whole_power and isinstance(exponent := node.args[1], Node):
            found.setdefault(exponent, rng.integers(8, size=shapes[exponent]))
    return found


def _reshaped(array: Array | None, spec: Spec) -> Array | None:
    """In the graph, an input may have more axes of size 1."""
    return array if array is None else np.reshape(array, spec.shape)


def _as_input(rng: np.random.Generator, spec: Spec, own: Array | None) -> Array:
    if own is None:
        return random_array(rng, spec)
    return np.asarray(own).astype(numpy_dtype(spec.dtype))


def random_array(rng: np.random.Generator, spec: Spec) -> Array:
    """Floats in [-2, 2), integers within 100 of zero, or coin tosses."""
    kind, dtype = kind_of(spec.dtype), numpy_dtype(spec.dtype)
    if kind == "bool":
        return np.asarray(rng.integers(2, size=spec.shape, dtype=np.bool_))
    if kind == "int":
        return np.asarray(rng.integers(-100 * (dtype.kind == "i"), 101, spec.shape, dtype))
    values = _uniform(rng, spec.shape)
    return np.asarray(
        values + 1j * _uniform(rng, spec.shape) if kind == "complex" else values, dtype
    )


def small_integers(rng: np.random.Generator, inputs: Sequence[Array]) -> list[Array]:
    """The same inputs with each float one of -2, -1, 1 and 2, so that every term counts."""
    choices = np.array([-2, -1, 1, 2], np.float32)
    return [
        np.asarray(choices[rng.integers(4, size=x.shape, dtype=np.uint8)]).astype(
            np.complex64 if x.dtype.kind == "c" else np.float32, copy=False
        )
        if is_inexact(x.dtype.name)
        else x
        for x in inputs
    ]


def _uniform(rng: np.random.Generator, shape: Shape) -> Array:
    values = np.asarray(rng.random(shape, np.float32))
    values *= 4
    values -= 2
    return values
