"""Fitting a function to a user's kernel: one that cannot be traced, or takes fewer attributes."""

from collections.abc import Callable, Sequence
from functools import lru_cache, wraps
from typing import Any

import attrs
import numpy as np

from tilecore.emulator.source import Definition
from tilecore.graph.graph import Graph
from tilecore.graph.operator import Operator
from tilecore.graph.primitive import Primitive, Spec, Symbolic
from tilecore.values import limits
from tilecore.values.arith import product
from tilecore.values.dtypes import DTYPES, Array, is_inexact, numpy_dtype
from tilecore.values.errors import LimitError
from tilecore.values.frozen import FrozenMap

_NAME = "call of the function"


def is_traced(graph: Graph) -> bool:
    return graph.outputs[0].op.name != _NAME


@lru_cache(64)
def untraced(operator: Operator, definition: Definition | None) -> Operator:
    """The operator, with a graph that has nothing but its outputs' shapes and dtypes."""

    @wraps(operator.function)
    def function(*inputs: Any, **attributes: Any) -> Any:
        present = [each for each in inputs if each is not None]
        if not isinstance(present[0], Symbolic):
            return _arrays(operator.function(*inputs, **attributes))
        specs = [x if x is None else Spec(tuple(map(int, x.shape)), x.dtype.name) for x in inputs]
        results = _arrays(
            operator.function(*_plain_inputs(operator, specs, attributes), **attributes)
        )
        dtypes = _output_dtypes(specs, [each.dtype.name for each in results], definition)
        return [
            Primitive(_NAME, function, _always(each.shape), _always(dtype))(*present)
            for each, dtype in zip(results, dtypes)
        ]

    return _derived(operator, function)


@lru_cache(64)
def ignoring(operator: Operator, names: tuple[str, ...]) -> Operator:
    """The operator, with more attributes, which only the host reads."""

    @wraps(operator.function)
    def function(*inputs: Any, **attributes: Any) -> Any:
        return operator.function(*inputs, **{k: v for k, v in attributes.items() if k not in names})

    defaults = FrozenMap(operator.defaults | dict.fromkeys(names))
    return attrs.evolve(_derived(operator, function), defaults=defaults)


def _derived(operator: Operator, function: Callable[..., Any]) -> Operator:
    vars(function).setdefault("_of", operator)  # the user's own, which a pickle holds
    return attrs.evolve(operator, function=function)


def _always(value: Any) -> Callable[..., Any]:
    return lambda *operands: value


def _arrays(result: Any) -> list[Array]:
    results = result if isinstance(result, tuple | list) else [result]
    return [np.asarray(each) for each in results if each is not None]


def _plain_inputs(operator: Operator, specs: Sequence[Spec | None], values: Any) -> list[Any]:
    """Data that suits most functions: ones to divide by, and zeros to index with."""
    if (size := sum(product(each.shape) for each in specs if each)) > limits.REFERENCE_ELEMENTS:
        raise LimitError(
            f"it cannot be traced, and calling it on {size} elements exceeds the limit of "
            f"{limits.REFERENCE_ELEMENTS}"
        )
    own = list(operator.sample(np.random.default_rng(0), specs, values)) if operator.sample else []
    own += [None] * len(specs)
    return [
        spec
        and np.full(spec.shape, is_inexact(spec.dtype) if x is None else x, numpy_dtype(spec.dtype))
        for spec, x in zip(specs, own)
    ]


def _output_dtypes(
    specs: Sequence[Spec | None], found: list[str], definition: Definition | None
) -> list[str]:
    """A golden often returns float64. The definition knows what the kernel writes."""
    first = next(each.dtype for each in specs if each)
    guess = [first if is_inexact(first) and each == "float64" else each for each in found]
    if definition is None or len(definition.outputs) != len(found):
        return guess
    columns = [
        [each.dtypes[column] for each in definition.outputs]
        for column in range(min(len(x.dtypes) for x in definition.inputs + definition.outputs))
        if all(not x or x.dtype == each.dtypes[column] for x, each in zip(specs, definition.inputs))
    ]
    known = [each for each in columns if set(each) <= DTYPES.keys()]
    return guess if guess in known or not known else known[0]
