"""Positions, which a kernel counts and never loads. Constant arrays are made of them."""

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
