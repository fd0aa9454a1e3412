"""What holds for any sound record of `window.conv2d`."""

from collections.abc import Iterator

from tilecore.plugin import (
    Plan,
)
from tilecore.strategies.agreement import (
    COPIES,
    at_least,
    equal,
    multiples,
    within,
)
from tilecore.strategies.window.conv.facts import ConvFacts
from tilecore.strategies.window.geometry import (
    FILTERS,
    GROUPS,
)
from tilecore.strategies.window.invariants import window_contradictions


def conv_contradictions(plan: Plan, facts: ConvFacts) -> Iterator[str]:
    r, rules = plan.data, facts.rules
    yield from window_contradictions(plan, facts.geometry)
    if r.tile_shape[GROUPS] != 1 or r.tile_shape[FILTERS] % rules.unit_m:
        yield (
            f"tile_shape is {list(r.tile_shape)}, but a tile has one group "
            f"and a multiple of {rules.unit_m} filters"
        )
    yield from multiples(r, base_k=rules.unit_k, l1_channels=1)
    yield from within(r, l0c_copies=COPIES)
    yield from equal(r, ub_filters=0) if facts.direct else at_least(r, ub_filters=1)
