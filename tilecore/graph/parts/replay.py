"""A part as an ordinary operator, whose function takes the steps that the whole one took."""

import re
from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import Any

import numpy as np

from tilecore.graph.graph import Node
from tilecore.graph.maps import CAST
from tilecore.graph.operator import REQUIRED, Operator
from tilecore.graph.parts.whole import Part, Whole
from tilecore.graph.shifts import CROP
from tilecore.graph.size import term_of
from tilecore.graph.sizes import Terms, step_along, with_terms
from tilecore.graph.structural import BROADCAST, EXPAND, STRIDED
from tilecore.graph.trace.tracer import Tracer
from tilecore.values import expr
from tilecore.values.errors import InputError
from tilecore.values.expr import Expr, Term
from tilecore.values.frozen import FrozenMap


def operator_of(whole: Whole, part: Part, name: str) -> Operator:
    """Its tensors are named as in the whole. Sizes that they do not tell are its attributes."""
    replay, nothing = Replay(whole, part, name), FrozenMap[Any]()
    return Operator(
        replay,
        name,
        inputs=tuple(whole.names[node] for node in part.reads),
        optional=frozenset(),
        defaults=FrozenMap(dict.fromkeys(replay.attributes, REQUIRED)),
        dtypes=None,
        input_dtypes=nothing,
        example=(),
        example_attrs=nothing,
        alg_config={},
        sample=None,
        outputs=tuple(whole.names[node] for node in part.writes),
    )


class Replay:
    """The function of a part, on tracers or on arrays.

    Its views hold expressions of the whole function's sizes. It works these out from the sizes of
    its own inputs, so that one trace of it serves many calls.
    """

    def __init__(self, whole: Whole, part: Part, name: str) -> None:
        self.whole, self.part, self.__name__ = whole, part, name
        self.__module__, self.__doc__ = "", None  # it is the user's function, and no built-in
        terms: list[Expr] = []
        for node in part.body:
            with_terms(node.params, terms.append)
        self._sizes = [size for node in part.reads for size in whole.shapes[node] if terms]
        self._solved: dict[Term, tuple[int, int, int]] = {}
        for place, size in enumerate(self._sizes):
            if isinstance(size, Expr):
                unknown, factor, offset = _linear(size)
                self._solved.setdefault(unknown, (place, factor, offset))
        unsolved = {variable for term in terms for variable in self._unsolved(term)}
        self.attributes = {
            re.sub(r"\W+", "_", each.name).rstrip("_"): each
            for each in whole.variables
            if each in unsolved
        }

    def __repr__(self) -> str:
        return self.__name__

    def __call__(self, *tensors: Any, **attributes: int) -> tuple[Any, ...]:
        if [each.ndim for each in tensors] != (ranks := [node.rank for node in self.part.reads]):
            raise InputError(f"its inputs have the ranks {ranks}")
        known = self._known(tensors, attributes)
        values = dict(zip(self.part.reads, tensors))
        for node in self.part.body:
            args = [values[arg] if isinstance(arg, Node) else arg for arg in node.args]
            params = with_terms(node.params, lambda term: term_of(_value(term, known)))
            values[node] = _applied(node, args, params, tensors[0])
        if isinstance(first := tensors[0], Tracer):
            first.builder.integer_scalars = self.whole.graph._remarks.integer_scalars
        results = [(values[node], self.part.dtype(node)) for node in self.part.writes]
        return tuple(x if x.dtype.name == to else CAST(x, to=to) for x, to in results)

    def _known(self, tensors: Sequence[Any], attributes: Mapping[str, int]) -> dict[Term, Any]:
        """The whole function's sizes, as far as they follow from the part's."""
        sizes = [size for each in tensors for size in each.shape] if self._sizes else []
        known = {x: (sizes[at] - offset) // by for x, (at, by, offset) in self._solved.items()}
        known |= {variable: attributes[name] for name, variable in self.attributes.items()}
        for size, term in zip(sizes, self._sizes):  # on tracers, each of these becomes a guard
            if known.keys() >= {*self._unsolved(term)} and size != _value(term, known):
                shapes = ", ".join(str(list(each.shape)) for each in tensors)
                raise InputError(f"no call of the whole function gives it the shapes {shapes}")
        return known

    def _unsolved(self, term: Term) -> Iterator[Expr]:
        for factors in () if term in self._solved else expr.as_sum(term):
            if expr.multiply(*factors) not in self._solved:
                for each in set(factors) - self._solved.keys():
                    yield from (x for arg in each.args for x in self._unsolved(arg))
                    yield from [each] * (not each.args)


def _linear(size: Expr) -> tuple[Term, int, int]:
    """`size` as unknown * factor + offset."""
    parts = dict(expr.as_sum(size))
    offset = parts.pop((), 0)
    if len(parts) > 1:
        return size, 1, 0
    ((factors, by),) = parts.items()
    return expr.multiply(*factors), by, offset


def _value(term: Term, known: Mapping[Term, Any]) -> Any:
    if term in known:
        return known[term]
    total = 0
    for factors, by in expr.as_sum(term).items():
        if (joined := expr.multiply(*factors)) in known:
            total += by * known[joined]
            continue
        total += by * prod(
            known[x] if x in known else x.op.value(*(_value(arg, known) for arg in x.args))
            for x in factors
        )
    return total


def _applied(node: Node, args: list[Any], params: dict[str, Any], first: Any) -> Any:
    if node.op is EXPAND and not params["axes"]:
        return args[0]
    if not isinstance(first, Tracer):
        return np.asarray(node.op(*args, **params))
    op, builder = node.op, first.builder
    operands = [arg.node if isinstance(arg, Tracer) else arg for arg in args]
    if op is STRIDED and _is_crop(node, params["steps"]):  # which stencils match on
        builder.crops_on_numbers = True
        if builder.sizes.as_numbers:
            spans = zip(params["start"], params["shape"], args[0].shape)
            op, params = CROP, {"widths": tuple((at, size - at - n) for at, n, size in spans)}
    builder.crops_on_numbers |= op is BROADCAST
    return first.holding(builder.add(op, operands, params))


def _is_crop(node: Node, steps: Sequence[Terms]) -> bool:
    rank = node.operands[0].rank
    return tuple(steps) == tuple(step_along(rank, axis) for axis in range(rank))
