"""The rewrite of a reduction over the few coordinates of all pairs, as in distances of points."""

from functools import reduce
from typing import Any

import numpy as np

from tilecore.plugin import FLOATS, Node, Rewrite, Site, region

_MOST_COORDINATES = 4
_UFUNCS = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}


def _by_coordinate(site: Site) -> Any:
    """Elementwise work on long rows of pairs. Rows of three would leave most lanes idle."""
    node, operand = site.node, site.node.operands[0]
    if operand.rank < 3 or node.params["axes"] != (operand.rank - 1,) or node.dtype not in FLOATS:
        return None
    if operand.dtype != node.dtype or not any(map(_pairs, region([operand])[1])):
        return None
    x = site.tensor(operand)
    if not 1 < x.shape[-1] <= _MOST_COORDINATES:
        return None
    y = reduce(_UFUNCS[node.op.name], [x[..., at] for at in range(x.shape[-1])])
    return y[..., None] if node.params["keepdims"] else y


def _pairs(node: Node) -> bool:
    """Whether each of two operands lacks an axis that the other has. It asks for no size."""
    if len(node.operands) != 2:
        return False
    one, other = (_lacking(each, node.rank) - {-1} for each in node.operands)
    return bool(one - other and other - one)


def _lacking(x: Node, rank: int) -> set[int]:
    """The axes that broadcasting or a None adds, counted from the end."""
    while x.op.name in ("strided", "crop", "cast") and x.operands[0].rank == x.rank:
        x = x.operands[0]
    added = x.params["axes"] if x.op.name == "expand_dims" else ()
    return {*range(-rank, -x.rank), *(axis - x.rank for axis in added)}


REWRITES = (Rewrite("reduction by coordinates", tuple(_UFUNCS), _by_coordinate),)
