"""How far numpy's own result may lie from a graph's, by the differences that we want.

numpy rounds each step to a 16-bit dtype, may add one term after another, and sums integers in
64 bits. The manual lists these differences; any other is a fault of the tracer.
"""

import math
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from tilecore.graph.graph import Graph, Node, Number
from tilecore.graph.maps import CAST, COMPARISONS, WHERE
from tilecore.graph.primitive import Bounded
from tilecore.graph.reference import MAP_ROUNDINGS, Evaluation, in_double, rounded, unit_roundoff
from tilecore.graph.scans import SCANS
from tilecore.graph.sorting import ARGSORT, SORT, tied
from tilecore.graph.spectral import FFT
from tilecore.graph.structural import MATMUL
from tilecore.values.dtypes import Array, is_inexact, itemsize, kind_of, largest, widened

_GROWING = ("add", "subtract", "multiply", "square", "power", "negative", "left_shift")
_SUMS = ("sum", "mean", "prod")
_RUNNING = (SCANS[np.add], SCANS[np.multiply])


def numpy_bounds(graph: Graph, inputs: Sequence[Array]) -> list[Bounded]:
    """The graph's outputs, with bounds that numpy's keep to."""
    return _AsNumpy("native", False, in_float16(graph), *_widened_integers(graph)).outputs(
        graph, inputs
    )


def is_sum(node: Node) -> bool:
    """Whether numpy itself accumulates it."""
    return node.op in (MATMUL, *_RUNNING) or (node.kind == "fold" and node.op.name in _SUMS)


def is_byte_product(node: Node) -> bool:
    """Whether it is a matrix product that we sum in wider integers than numpy does."""
    return (
        node.op is MATMUL
        and kind_of(node.dtype) == "int"
        and all(each.dtype != node.dtype for each in node.operands)
        and any(each.dtype != "bool" for each in node.operands)
    )


def in_float16(graph: Graph) -> frozenset[Node]:
    """The float32 nodes that numpy may hold in float16, as it does `np.exp` of int8."""
    found: set[Node] = set()
    for node in graph.nodes:
        of_bytes = node.op.takes == "float" and node.op.name not in ("divide", "mean")
        of_bytes = of_bytes and all(itemsize(each.dtype) == 1 for each in node.operands)
        # With int4, even `x * 0.3` is float16.
        of_bytes |= node.op is not CAST and any(each.dtype == "int4" for each in node.operands)
        if node.dtype == "float32" and (of_bytes or found.intersection(node.operands)):
            found.add(node)
    return frozenset(found)


def dtype_may_differ(graph: Graph, node: Node, theirs: np.dtype[Any]) -> bool:
    """Whether a difference that we want can give an output this other dtype in numpy."""
    ours = node.dtype
    if kind_of(ours) == "int":
        wide, unsigned = _widened_integers(graph)
        # numpy mixes uint64 with a signed integer as float64.
        return node in wide if theirs.kind in "iu" else node in unsigned and theirs.kind == "f"
    if ours == "bool" or theirs.kind in "iub" or (theirs.kind == "c") != (ours == "complex64"):
        return False
    if theirs.name in ("float64", "complex128") or graph._remarks.integer_scalars:
        return True
    # Integers widen a float there, and the rules of bfloat16 and float8 are ml_dtypes' own.
    plain = ("float16", "float32", "complex64", "bool")
    return node in in_float16(graph) or any(each.dtype not in plain for each in graph.nodes)


def _widened_integers(graph: Graph) -> tuple[frozenset[Node], frozenset[Node]]:
    """The integer nodes that may have another width in numpy, and those that may be unsigned."""
    wide: set[Node] = set()
    unsigned: set[Node] = set()
    for node in graph.nodes:
        if kind_of(node.dtype) != "int" or node.kind == "input":
            continue
        sources = node.operands[1:] if node.op is WHERE else node.operands
        # Sums of stacked tensors are plain additions, so any addition may be a sum.
        adds = is_sum(node) or node.op.name in ("add", "multiply")
        from_bool = node.op is not CAST and all(each.dtype == "bool" for each in sources)
        if (adds and itemsize(node.dtype) >= 4) or from_bool or wide.intersection(sources):
            wide.add(node)
        if any(each.dtype.startswith("uint") or each in unsigned for each in sources):
            unsigned.add(node)
    return frozenset(wide), frozenset(unsigned & wide)


@attrs.frozen
class _AsNumpy(Evaluation):
    halves: frozenset[Node] = frozenset()
    wide: frozenset[Node] = frozenset()
    unsigned: frozenset[Node] = frozenset()

    def _converted(self, node: Node, args: list[Bounded | Number]) -> list[Bounded]:
        """We hold a constant in the dtype of its operation, which may be wider in numpy."""
        found = super()._converted(node, args)
        for at, (arg, held) in enumerate(zip(args, found)):
            if not isinstance(arg, Bounded) and is_inexact(held.dtype) and arg not in range(-8, 9):
                is_exact = node.op in COMPARISONS and widened(held.dtype) != held.dtype
                exact = Bounded(held.value, None, held.dtype)
                found[at] = exact if is_exact else rounded(exact, held.dtype)
        return found

    def _map(self, node: Node, args: list[Bounded]) -> Bounded:
        result = super()._map(node, args)
        free: Any = False
        for arg in () if node.op is WHERE else args:  # there only the chosen value counts
            free = free | (arg.error is not None and np.isinf(arg.error))
        if is_inexact(node.dtype) and node.op.name in ("add", "subtract"):
            # A sum of stacked tensors may go in another order.
            sizes = np.nan_to_num(np.abs(args[0].value) + np.abs(args[1].value), posinf=0)
            result = _grown(result, sizes * MAP_ROUNDINGS * unit_roundoff(self._held_in(node)))
        return self._finished(node, args, result, free)

    def _other(self, node: Node, args: list[Bounded]) -> Bounded:
        result = super()._other(node, args)
        free: Any = is_byte_product(node)
        dtype = self._held_in(node)
        if is_sum(node) and is_inexact(dtype):
            sizes = [np.nan_to_num(np.abs(in_double(arg.value)), posinf=0) for arg in args]
            terms = sizes[0].size / max(result.value.size, 1)
            terms = sizes[0].shape[-1] if node.op is MATMUL else terms
            terms = sizes[0].shape[node.params["axis"]] if node.op in _RUNNING else terms
            drift = math.expm1(min(terms * unit_roundoff(dtype), 100))
            if node.op.name in ("prod", "running_prod"):
                free = widened(dtype) != dtype  # a partial product easily leaves its range
            else:
                magnitude = node.op.reference(*sizes, **node.params)
                total = magnitude * (terms if node.op.name == "mean" else 1)
                error = np.where(total > largest(dtype), np.inf, magnitude * drift)
                result = _grown(result, error)
        if node.op is ARGSORT and not node.params["stable"]:
            free = tied(in_double(args[0].value), **node.params)
        if node.op in (SORT, *SCANS.values()) and args[0].error is not None:
            unsure = np.isinf(np.broadcast_to(args[0].error, args[0].value.shape))
            free = free | unsure.any(node.params["axis"], keepdims=True)
        if node.op is FFT and is_inexact(source := node.operands[0].dtype):
            result = rounded(result, source, MAP_ROUNDINGS)  # numpy holds its 1 / n in that dtype
        if node.kind == "fold" and args[0].error is not None:
            unsure = np.isinf(np.broadcast_to(args[0].error, args[0].value.shape))
            free = free | unsure.any(node.params["axes"], keepdims=node.params["keepdims"])
        return self._finished(node, args, result, free)

    def _held_in(self, node: Node) -> str:
        return "float16" if node in self.halves else node.dtype

    def _finished(self, node: Node, args: list[Bounded], result: Bounded, free: Any) -> Bounded:
        if node in self.halves:
            result = rounded(result, "float16", MAP_ROUNDINGS)
        if node in self.wide and (node.op.name in _GROWING or is_sum(node)):
            real = [arg.value.astype(np.float64) for arg in args]
            if node.op.name == "left_shift":
                exact = real[0] * np.exp2(real[1])
            else:
                exact = node.op.reference(*real, **node.params)
            free = free | ~np.isclose(exact, result.value, 1e-9, 0)  # it has wrapped
        if node in self.wide and node.op.name == "reciprocal":
            free = free | (args[0].value == 0)  # C gives the lowest value of the width
        if node in self.unsigned:
            free = free | (result.value < 0)
        return _grown(result, np.where(free, np.inf, 0)) if np.any(free) else result


def _grown(x: Bounded, more: Array) -> Bounded:
    error = np.broadcast_to(more, x.value.shape) + (0 if x.error is None else x.error)
    return Bounded(x.value, np.asarray(error), x.dtype)
