"""What constant arrays are made of: positions, which a kernel counts, or else a table."""

import hashlib

import numpy as np

from tilecore.graph.primitive import Primitive

# 0, 1, ... count - 1. It has no operand.
POSITIONS = Primitive(
    "positions",
    lambda *, count: np.arange(count, dtype=np.int32),
    lambda *, count: (count,),
    lambda *, count: "int32",
    rounding="select",
    exact=True,
)
# In a plain graph they are accesses of this tensor, which is in no memory. Its element n is n.
COUNTED = "tc_positions"


class Words(bytes):
    """The values of a table, 4 bytes each."""

    def __repr__(self) -> str:
        return f"<{len(self) // 4} values, {hashlib.sha256(self).hexdigest()[:16]}>"

    __str__ = __repr__


_WIDE = {"float32": np.float64, "int32": np.int32}
# Values that follow no rule, as float32 or int32. It has no operand.
TABLE = Primitive(
    "table",
    lambda *, words, shape, to: np.frombuffer(words, to).astype(_WIDE[to]).reshape(shape),
    lambda *, words, shape, to: shape,
    lambda *, words, shape, to: to,
    rounding="select",
    exact=True,
)
