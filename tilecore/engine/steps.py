"""Calling a part of a function, for any sizes of the function's inputs."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

import attrs

from tilecore.engine.problem import Problem, Problems
from tilecore.graph.operator import Operator
from tilecore.graph.parts.replay import operator_of
from tilecore.graph.parts.whole import Part, Whole
from tilecore.values import expr
from tilecore.values.shapes import Shape


@attrs.frozen(eq=False)
class Step:
    """A part as an operator, and how to call it."""

    whole: Whole
    part: Part
    operator: Operator

    def posed(self, problems: Problems, sizes: Sequence[int]) -> Problem:
        """`sizes` are those of the whole function's inputs, one after another."""
        values = iter(self._values(*sizes))
        shapes = [tuple(islice(values, node.rank)) for node in self.part.reads]
        given = dict(zip(self.operator.defaults, values))
        return problems.pose(self.operator, shapes, self._dtypes, given)

    @cached_property
    def work(self) -> Hashable:
        return self._dtypes, self.whole.work(self.part)

    @cached_property
    def _dtypes(self) -> tuple[str, ...]:
        return tuple(map(self.part.dtype, self.part.reads))

    @cached_property
    def _values(self) -> Callable[..., tuple[int, ...]]:
        function: Any = self.operator.function
        terms = [size for node in self.part.reads for size in self.whole.shapes[node]]
        return expr.compiled(self.whole.variables, [*terms, *function.attributes.values()])


def step_of(whole: Whole, part: Part, name: str) -> Step:
    return Step(whole, part, operator_of(whole, part, name))


def sizes_of(present: Sequence[Shape]) -> list[int]:
    return [size for shape in present for size in shape]
