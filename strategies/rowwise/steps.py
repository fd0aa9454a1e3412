"""What a row-wise kernel has compiled in: its sweeps over a row, step by step."""

import attrs

from tilecore.plugin import Primitive

# What a value's shape in a tile can follow, beside the tensors. No parameter has such a name.
ROWS = "<rows>"
TILE = "<tile>"


@attrs.frozen(eq=False)
class Value:
    """A value in a tile. It varies along the axes that any of those it is `like` does."""

    name: str
    dtype: str
    like: frozenset[str]
    per_row: bool
    terms: tuple[str, ...] = ()  # the inputs that it is made of, leaving out what folds take


@attrs.frozen(eq=False)
class Map:
    """`result = op(*args)`. Without an `op` it is a copy, which converts and broadcasts."""

    op: Primitive | None
    result: Value
    args: tuple[Value | complex, ...]


@attrs.frozen(eq=False)
class Fold:
    """`result = kind(operand)` along the row.

    In a chunk, a fold that `leads` has a provisional result from that chunk alone. A sum with a
    `leader` is taken about that result, and is corrected when chunks are merged.
    """

    kind: str
    result: Value
    operand: Value
    leads: bool = False
    leader: "Fold | None" = None


@attrs.frozen(eq=False)
class Store:
    tensor: str
    value: Value


Step = Map | Fold | Store


@attrs.frozen(eq=False)
class Sweep:
    """One walk over the rows of a tile. `before` is run once, and `body` on every chunk."""

    inputs: tuple[str, ...]
    before: tuple[Step, ...]
    body: tuple[Step, ...]
    folds: tuple[Fold, ...]
    homes: dict[Value, str]  # each value's buffer


def reads(step: Step) -> list[Value]:
    if isinstance(step, Map):
        return [arg for arg in step.args if isinstance(arg, Value)]
    return [step.operand if isinstance(step, Fold) else step.value]


def touched(step: Step) -> list[Value]:
    return reads(step) if isinstance(step, Store) else [*reads(step), step.result]
