"""Whether a record agrees with its tiling key, with itself, and with the shapes."""

from collections.abc import Iterator, Sequence
from itertools import islice, product
from typing import Any

from tilecore.kernel.strategy import KeyField, Plan, Strategy
from tilecore.values.errors import Decline
from tilecore.values.frozen import plain, remembered
from tilecore.values.shapes import Shapes

_MOST_KEYS = 1024


@remembered
def declared_keys(strategy: Strategy) -> list[int]:
    """Every tiling key that the strategy's fields can make."""
    keys = []
    for places in islice(product(*(range(len(each.values)) for each in strategy.key)), _MOST_KEYS):
        key = 0
        for field, place in reversed(list(zip(strategy.key, places))):
            key = key << field.bits | place
        keys.append(key)
    return keys


def contradiction(strategy: Strategy, plan: Plan, facts: Any) -> str | None:
    """The first reason why no kernel can run this record."""
    key = plan.tiling_key
    if strategy.key and not _is_declared(key, strategy.key):
        names = ", ".join(field.name for field in strategy.key)
        return f"tiling_key {key} selects no kernel of {strategy.name}, whose key holds {names}"
    try:
        for message in strategy.contradictions(plan, facts):
            return message
        expected = strategy.expected_key(plan.data, facts)
    except (ArithmeticError, LookupError, ValueError) as error:
        return f"{strategy.name} cannot read this TilingData: {type(error).__name__}: {error}"
    if expected not in (None, key):
        return f"tiling_key is {key}, but {strategy.name} runs this TilingData under key {expected}"
    return None


def wrong_sizes(strategy: Strategy, r: Any, facts: Any, shapes: Shapes) -> Iterator[str]:
    """A kernel can keep every rule of the device on sizes that are not those of the call."""
    try:
        expected = strategy.expected_sizes(shapes, facts)
    except Decline as reason:
        yield f"no TilingData of {strategy.name} fits these shapes: {reason}"
        return
    for name, value in expected.items():
        if (given := plain(getattr(r, name))) != plain(value):
            yield f"{name} is {given}, but the shapes imply {plain(value)}"


def _is_declared(key: int, fields: Sequence[KeyField]) -> bool:
    for field in fields:
        key, place = divmod(key, 2**field.bits)
        if place >= len(field.values):
            return False
    return key == 0
