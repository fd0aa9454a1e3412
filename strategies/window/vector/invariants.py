"""What holds for any sound record of the strategies that slide windows on the vector cores."""

from collections.abc import Iterator

from tilecore.plugin import (
    Plan,
)
from tilecore.strategies.agreement import (
    at_least,
)
from tilecore.strategies.window.invariants import window_contradictions
from tilecore.strategies.window.vector.buffers import VectorFacts


def slide_contradictions(plan: Plan, facts: VectorFacts) -> Iterator[str]:
    yield from window_contradictions(plan, facts.geometry)
    yield from at_least(plan.data, part_shape=1)
