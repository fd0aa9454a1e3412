"""A graph evaluated in float64, with a bound on what a correct kernel's rounding may add."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from tilecore.graph.folds import FOLDS
from tilecore.graph.graph import Graph, Node, Number
from tilecore.graph.indexing import INDEXED, TAKE
from tilecore.graph.jumps import may_be_zero, with_jumps
from tilecore.graph.maps import CAST, WHERE
from tilecore.graph.primitive import Bounded
from tilecore.values.dtypes import (
    DTYPES,
    Array,
    integer_range,
    is_inexact,
    kind_of,
    numpy_dtype,
    widened,
)
from tilecore.values.errors import InputError

# Roundings allowed for: one elementwise operation (library functions are not correctly
# rounded), and a sum, before the allowance that grows with its length.
MAP_ROUNDINGS = 4
SUM_ROUNDINGS = 64
_LONGEST_RUN = 2**18  # no kernel adds more terms than this one after another
_NEVER_ROUND = {"maximum", "minimum", "fmax", "fmin", "negative", "where", "floor", "ceil", "trunc"}


class Inexact(Exception):
    """An evaluation that was asked to be exact would round inside a sum."""


def may_round(node: Node) -> bool:
    """Whether its result may need more digits than its operands have."""
    if node.kind == "map" and node.op.shape is None:
        return node.op.name not in _NEVER_ROUND
    return node.kind != "input" and node.op.rounding != "select"


def unit_roundoff(dtype: str) -> float:
    """The largest relative error of one rounding to a float dtype."""
    return 2.0 ** -DTYPES[dtype].precision


def in_double(array: Array) -> Array:
    """Floats as float64 and complex numbers as complex128; int4 as int8; anything else as it is."""
    if array.dtype.kind in "iub":
        return array
    if array.dtype.kind == "V" and array.dtype.name == "int4":
        return array.astype(np.int8)
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64, copy=False)


def rounded(bounded: Bounded, dtype: str, roundings: float | Array = 1) -> Bounded:
    """`bounded`, allowing also for rounding to `dtype`. Where that may overflow, anything goes."""
    spec, size = DTYPES[dtype], np.abs(in_double(bounded.value))
    before = 0.0 if bounded.error is None else bounded.error
    reach = size if bounded.error is None else size + before
    error = np.asarray(before + roundings * (unit_roundoff(dtype) * reach + spec.smallest))
    if not np.max(reach, initial=0) <= spec.largest:
        error = np.where(reach > spec.largest, np.inf, error)
        error = np.where(np.isfinite(size), error, np.where(np.isinf(before), np.inf, 0))
    return Bounded(bounded.value, error, bounded.dtype)


@attrs.frozen
class Evaluation:
    """One reading of a graph. With `exact`, inputs are small integers and no sum may round."""

    compute: str = "float32"
    exact: bool = False
    # The values that are rounded to their dtypes, on the way between two launches.
    stored: frozenset[Node] = attrs.field(default=frozenset(), kw_only=True)

    def outputs(self, graph: Graph, inputs: Sequence[Array]) -> list[Bounded]:
        """Each output before it is narrowed to its dtype."""
        if graph.unit_axes:
            inputs = list(map(np.expand_dims, inputs, graph.unit_axes))
        values = {node: Bounded(x, None, node.dtype) for node, x in zip(graph.inputs, inputs)}
        uses = Counter([*graph.outputs, *(n for node in graph.nodes for n in node.operands)])
        with np.errstate(all="ignore"):
            for node in graph.nodes[len(inputs) :]:
                args = [values[arg] if isinstance(arg, Node) else arg for arg in node.args]
                evaluate = self._other if node.kind != "map" else self._map
                if node.kind == "map" and node.op.shape is not None:
                    evaluate = _broadcast
                values[node] = evaluate(node, self._converted(node, args))
                if node in self.stored and values[node].error is not None:
                    values[node] = rounded(values[node], node.dtype)
                uses.subtract(node.operands)
                for operand in node.operands:
                    if not uses[operand]:
                        values.pop(operand, None)
        return [values[node] for node in graph.outputs]

    def _on_chip(self, dtype: str) -> str:
        return dtype if self.compute == "native" else widened(dtype)

    def _converted(self, node: Node, args: list[Bounded | Number]) -> list[Bounded]:
        found = []
        for position, arg in enumerate(args):
            is_condition = node.op is WHERE and position == 0
            target = "bool" if is_condition else node.operand_dtype
            if isinstance(arg, Bounded):
                found.append(arg if target is None else self._cast(arg, target))
            else:
                found.append(self._constant(arg, target or node.dtype))
        return found

    def _constant(self, number: Number, dtype: str) -> Bounded:
        if not is_inexact(dtype):
            return Bounded(np.array(number, numpy_dtype(dtype)), None, dtype)
        constant = Bounded(in_double(np.array(number * 1.0)), None, dtype)
        held = constant.value.astype(numpy_dtype(self._on_chip(dtype)))
        return (
            constant
            if in_double(held) == constant.value
            else rounded(constant, self._on_chip(dtype))
        )

    def _cast(self, x: Bounded, dtype: str) -> Bounded:
        """An operand in the dtype that its operation works in."""
        if x.dtype == dtype:
            return x
        value = CAST.reference(x.value, to=dtype)
        if dtype == "bool":
            return Bounded(value, None if x.error is None else may_be_zero(x) * 1.0, dtype)
        if not is_inexact(dtype):
            return Bounded(value, _spread(lambda y: CAST.reference(y, to=dtype), [x], value), dtype)
        result = Bounded(value, x.error, dtype)
        if kind_of(x.dtype) == "int" and not _small(value, self._on_chip(dtype)):
            return rounded(result, self._on_chip(dtype))
        return result

    def _map(self, node: Node, args: list[Bounded]) -> Bounded:
        def apply(*values: Array) -> Array:
            return np.asarray(node.op.reference(*values, **node.params))

        args = [Bounded(in_double(arg.value), arg.error, arg.dtype) for arg in args]
        if node.op.name == "power" and kind_of(node.dtype) == "int":
            args[1] = _as_exponent(args[1])
        if node.op is CAST and node.dtype == "bool":
            return self._cast(args[0], "bool")
        value = apply(*(arg.value for arg in args))
        error = _spread(apply, args, value)
        error = None if error is None else with_jumps(node.op, args, error)
        errors = [arg.error for arg in args if arg.error is not None]
        if node.op.name == "multiply" and len(errors) == 2:
            # Moving one factor at a time leaves 0 * 0 where it is.
            error = error + np.nan_to_num(errors[0] * errors[1], posinf=np.inf)
        result = Bounded(value, error, node.dtype)
        if node.op is CAST and kind_of(node.dtype) == "int" and is_inexact(args[0].dtype):
            return _unless_out_of_range(result, args[0].value.real)
        if not is_inexact(node.dtype) or node.op.name in _NEVER_ROUND:
            return result
        dtype = node.dtype if node.op is CAST else self._on_chip(node.dtype)
        if self.exact and node.op.exact and result.error is None and _small(value, dtype):
            return result
        if node.op.name == "power" and dtype == "complex64":  # it goes by way of a logarithm
            reach = np.nan_to_num(np.abs(args[1].value * np.log(args[0].value)), posinf=0)
            return rounded(result, dtype, MAP_ROUNDINGS * (1 + reach))
        return rounded(result, dtype, 1 if node.op is CAST else MAP_ROUNDINGS)

    def _other(self, node: Node, args: list[Bounded]) -> Bounded:
        def apply(*values: Array) -> Array:
            return np.asarray(node.op.reference(*values, **node.params))

        if unsure := _unsure_indices(node, args):
            return self._at_unsure_indices(node, args, unsure)
        if node.op.products or node.op.picks or node.op in INDEXED:
            args = list(map(self._as_stored, node.operands, args))
        op, errors = node.op, [arg.error for arg in args if arg.error is not None]
        if self.exact and (errors or not op.exact):
            raise Inexact
        if op.rounding == "select" and not errors and node.kind != "fold":
            # Converting the result alone spares a float64 copy of a large table.
            return Bounded(in_double(apply(*(arg.value for arg in args))), None, node.dtype)
        args = [Bounded(in_double(arg.value), arg.error, arg.dtype) for arg in args]
        value = apply(*(arg.value for arg in args))
        if callable(op.rounding):
            result = Bounded(
                value, np.asarray(op.rounding(value, *args, **node.params)), node.dtype
            )
        elif op.rounding == "select" or not is_inexact(node.dtype):
            return Bounded(value, _spread(apply, args, value, together=True), node.dtype)
        else:
            result = Bounded(value, self._sum_error(node, apply, args, value), node.dtype)
        if not is_inexact(node.dtype):
            return result
        divides = op is FOLDS["mean"]  # by a rounded reciprocal, so even a whole result may be off
        if self.exact and not divides and _small(value, self._on_chip(node.dtype)):
            return result
        return rounded(result, self._on_chip(node.dtype), MAP_ROUNDINGS)

    def _at_unsure_indices(self, node: Node, args: list[Bounded], places: list[int]) -> Bounded:
        """Where rounding may give another index, anything may be read, or written anywhere."""
        sure = [attrs.evolve(x, error=None) if at in places else x for at, x in enumerate(args)]
        result, unsure = self._other(node, sure), np.array(True)
        if not any(np.any(args[at].error) for at in places):
            return result
        if node.op is TAKE:
            table, indices = args
            unsure = np.broadcast_to(indices.error != 0, indices.value.shape)
            unsure = unsure.reshape(unsure.shape + (1,) * (table.value.ndim - node.params["stop"]))
        error = np.zeros(result.value.shape) if result.error is None else result.error
        return attrs.evolve(result, error=np.where(unsure, np.inf, error))

    def _as_stored(self, operand: Node, x: Bounded) -> Bounded:
        """As in numpy, a computed operand is rounded to its dtype before a product or indexing."""
        if x.dtype == self._on_chip(x.dtype) or not is_inexact(x.dtype):
            return x
        if x.error is None and (operand.kind == "input" or _holds(x.value, x.dtype)):
            return x
        return rounded(x, x.dtype)

    def _sum_error(
        self, node: Node, apply: Callable[..., Array], args: list[Bounded], value: Array
    ) -> Array | None:
        """Sums accumulate in float32, so their error scales with the sum of magnitudes."""
        sizes = [
            np.abs(arg.value) if is_inexact(arg.dtype) or _is_term(node, position) else arg.value
            for position, arg in enumerate(args)
        ]
        magnitude = np.abs(apply(*sizes))
        if self.exact:
            is_whole = all(x.dtype.kind != "f" or np.all(x == np.rint(x)) for x in sizes)
            if np.max(magnitude, initial=0) > 2**24 or not is_whole:
                raise Inexact
            return None
        terms = max(arg.value.size for arg in args) / max(value.size, 1)
        roundings = SUM_ROUNDINGS + math.sqrt(min(terms, _LONGEST_RUN))
        error: Array = magnitude * (roundings * unit_roundoff("float32"))
        if any(arg.error is not None for arg in args):
            grown = [x if a.error is None else x + a.error for x, a in zip(sizes, args)]
            error = error + (np.abs(apply(*grown)) - magnitude)
        error = np.where(magnitude > DTYPES["float32"].largest, np.inf, error)
        error = np.where(np.isfinite(value), np.where(np.isnan(error), np.inf, error), 0)
        if np.isinf(value).any():  # the other terms may overflow to the opposite infinity
            rest = np.abs(apply(*(np.nan_to_num(size, posinf=0) for size in sizes)))
            error = np.where(rest > DTYPES["float32"].largest, np.inf, error)
        return error


def _broadcast(node: Node, args: list[Bounded]) -> Bounded:
    value = in_double(node.op.reference(*(arg.value for arg in args), **node.params))
    error = args[0].error
    return Bounded(
        value, None if error is None else np.broadcast_to(error, value.shape), node.dtype
    )


def _as_exponent(x: Bounded) -> Bounded:
    """numpy has no negative integer powers, so an exponent's error stops at zero."""
    if np.min(x.value, initial=0) < 0:
        raise InputError(f"an integer cannot be raised to the negative power {x.value.min()}")
    return x if x.error is None else Bounded(x.value, np.minimum(x.error, x.value), x.dtype)


def _unsure_indices(node: Node, args: Sequence[Bounded]) -> list[int]:
    """The positions of the operands that are indices, and were computed from rounded values."""
    if node.op in INDEXED:
        return [1] * (args[1].error is not None)
    if node.kind == "fold" or callable(node.op.rounding):
        return []
    computed = (
        at for at, x in enumerate(args) if x.error is not None and kind_of(x.dtype) == "int"
    )
    return [at for at in computed if not _is_term(node, at)]


def _is_term(node: Node, position: int) -> bool:
    """Whether an integer operand is summed and not an index: a float there would set the dtype."""
    dtypes = ["float64" if at == position else each.dtype for at, each in enumerate(node.operands)]
    try:
        return node.op.dtype is None or node.op.dtype(*dtypes, **node.params) == "float64"
    except InputError:
        return False


def _unless_out_of_range(result: Bounded, source: Array) -> Bounded:
    """A float that an integer type cannot hold converts to anything, in C as in numpy."""
    least, greatest = integer_range(result.dtype)
    inside = (least - 1.0 < source) & (source < greatest + 1.0)
    if inside.all():
        return result
    error = np.where(inside, 0.0 if result.error is None else result.error, np.inf)
    return Bounded(result.value, error, result.dtype)


def _holds(value: Array, dtype: str) -> bool:
    return np.array_equal(value, in_double(value.astype(numpy_dtype(dtype))), equal_nan=True)


def _small(value: Array, dtype: str) -> bool:
    """Whether these are all whole numbers that `dtype` holds exactly."""
    if value.dtype.kind == "c":
        return _small(value.real, dtype) and _small(value.imag, dtype)
    in_range = np.max(np.abs(value), initial=0) <= 2 ** DTYPES[dtype].precision
    return bool(in_range and np.array_equal(value, np.rint(value)))


def _spread(
    apply: Callable[..., Array], args: list[Bounded], value: Array, together: bool = False
) -> Array | None:
    """How far the result moves when the operands move by their errors.

    Moving them, instead of using derivatives, serves any function: a plugin's, or a step.
    """
    unsure = [index for index, arg in enumerate(args) if arg.error is not None]
    if not unsure:
        return None
    centre = value if value.dtype.kind in "fc" else value.astype(np.float64)
    total: Any = 0.0
    moves: list[tuple[list[int], complex]] = []
    for group in [unsure] if together else [[index] for index in unsure]:
        moves.append((group, 1))
        if in_plane := [index for index in group if kind_of(args[index].dtype) == "complex"]:
            moves.append((in_plane, 1j))
    for group, direction in moves:
        shifts = []
        for sign in (direction, -direction):
            moved = [_moved(arg, sign) if i in group else arg.value for i, arg in enumerate(args)]
            shifted = apply(*moved)
            shift = np.where(shifted == value, 0, np.abs(shifted - centre))
            # Leaving the function's domain, as sqrt does below zero, can give anything.
            if (is_nan := np.isnan(shift)).any():
                stays = np.isnan(centre) & np.isnan(shifted)
                shift = np.where(is_nan, np.where(stays, 0, np.inf), shift)
            shifts.append(shift)
        total = total + np.maximum(*shifts)
    return np.asarray(total)


def _moved(arg: Bounded, sign: complex) -> Array:
    assert arg.error is not None
    if arg.dtype == "bool":
        return np.where(arg.error > 0, sign == 1, arg.value)
    if is_inexact(arg.dtype):
        return np.asarray(arg.value + sign * arg.error)
    step = np.minimum(np.ceil(arg.error), np.iinfo(arg.value.dtype).max // 2).astype(
        arg.value.dtype
    )
    return np.asarray(arg.value + step if sign == 1 else arg.value - step)
