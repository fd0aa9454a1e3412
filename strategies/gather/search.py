"""What `tune` tries for the family."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from tilecore.plugin import Decline, Hardware, Shapes, Strategy
from tilecore.strategies.pieces import halves


def smaller_tiles(
    strategy: Strategy, shapes: Shapes, facts: Any, hw: Hardware, config: Any, *keys: str
) -> Iterator[dict[str, Any]]:
    """Planners fill UB, but more and smaller tiles can overlap better. Each key is a field too."""
    with suppress(Decline):
        record = strategy.plan(shapes, facts, hw, config).data
        for key in keys:
            yield from ({key: size} for size in halves(getattr(record, key)))
    yield {"n_buffer_num": 3 - config.n_buffer_num}
