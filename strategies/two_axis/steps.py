"""What the kernel has compiled in: its steps on a tile of rows, and the buffers that they use."""

from collections.abc import Mapping

import attrs
import numpy as np

from tilecore.plugin import FusedRegion, Node

# Only the sizes tell whether an input is [rows, columns], [rows, 1] or [1, columns]. So a value's
# shape is a set of bits, its `like`: it varies along these axes, and as these inputs do.
ROWS = 1
COLUMNS = 2
TILE = ROWS | COLUMNS
FIRST_INPUT = 2  # the number of its bit


@attrs.frozen(eq=False)
class Value:
    like: int
    dtype: str


@attrs.frozen(eq=False)
class Load:
    result: Value
    tensor: str


@attrs.frozen(eq=False)
class Compute:
    """A fused region. It has one of `slots` for each of its buffers, and one is the result."""

    result: Value
    region: FusedRegion
    held: Mapping[Node, Value]
    slots: tuple[Value, ...]


@attrs.frozen(eq=False)
class Convert:
    result: Value
    source: Value


@attrs.frozen(eq=False)
class ReduceRows:
    result: Value
    source: Value
    combine: np.ufunc
    is_mean: bool


@attrs.frozen(eq=False)
class Accumulate:
    """Takes a tile into the running result of a reduction along the leading axes."""

    fold: Node
    source: Value
    combine: np.ufunc


@attrs.frozen(eq=False)
class Store:
    source: Value
    tensor: str


Step = Load | Compute | Convert | ReduceRows | Accumulate | Store


@attrs.frozen
class Buffer:
    """It has room for each of its values."""

    name: str
    like: int
    element_bytes: int
    moved: bool  # loaded or stored for each tile, so it has several copies
