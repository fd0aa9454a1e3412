"""Reading `epilogue(window(prologue(x)))` from a graph."""

from collections.abc import Sequence

import attrs

from tilecore.operators.window import FIR
from tilecore.plugin import (
    Decline,
    FusedRegion,
    Graph,
    Hardware,
    Node,
    Primitive,
    align_up,
    ceil_div,
    dense_strides,
    fuse,
    itemsize,
    region,
)
from tilecore.strategies.matching import only_anchor
from tilecore.strategies.window.geometry import FILTERS, GROUPS, Geometry, Sizes, room_for, times


@attrs.frozen(kw_only=True)
class Fusion:
    """One window operation, and the elementwise work on its results."""

    window: Node
    weights: Node | None
    bias: Node | None
    accumulator: str
    after: FusedRegion  # its last buffer holds the windows' results
    lanes: int  # elements that make whole blocks of the results and in every transfer after them
    accumulator_bytes: int
    bias_bytes: int  # of one element, or 0


def window_of(graph: Graph, served: Sequence[Primitive]) -> Node:
    window = only_anchor(graph, *served)
    if any(operand.kind != "input" for operand in window.operands[1:]):
        raise Decline(f"the weights and the bias of {window.op.name} must be inputs")
    for node in region(window.operands[:1])[1]:
        if node.op.shape:
            raise Decline(f"it fuses no {node.op.name} before {window.op.name}")
    return window


def fused(graph: Graph, window: Node, accumulator: str, hw: Hardware, compute: str) -> Fusion:
    weights, bias = (*window.operands[1:], None, None)[:2]
    after = fuse(graph, hw, compute, held={window: accumulator}, expand=True)
    lanes = [lanes_of(node.dtype, hw) for node in (window, *window.operands[2:])]
    return Fusion(
        window=window,
        weights=weights,
        bias=bias,
        accumulator=accumulator,
        after=after.with_buffer("results", itemsize(accumulator), first=True),
        lanes=max(after.lanes(hw), *lanes),
        accumulator_bytes=itemsize(accumulator),
        bias_bytes=0 if bias is None else itemsize(bias.dtype),
    )


def geometry_of(graph: Graph, fusion: Fusion, before: tuple[int, ...] = ()) -> Geometry:
    params = fusion.window.params
    return Geometry(
        images=tuple(map(graph.inputs.index, region(fusion.window.operands[:1])[0])),
        weights=-1 if fusion.weights is None else graph.inputs.index(fusion.weights),
        operands=fusion.after.loads,
        image_operands=before,
        kernel=params.get("kernel_shape", (1, 1)),
        strides=params.get("strides", (1, 1)),
        dilations=params.get("dilations", (1, 1)),
        pads=params.get("pads", (0, 0, 0, 0)),
        ceil_mode=params.get("ceil_mode", False),
        causal=fusion.window.op is FIR,
        groups=params.get("group", 0),
    )


def finishing_bytes(sizes: Sizes, tile: Sequence[int], copies: int, fusion: Fusion) -> int:
    """The UB that a tile's results take, with their bias and their epilogue."""
    results = times(1, room_for(tile, dense_strides(sizes.result), fusion.lanes))
    total = results * fusion.after.element_bytes(copies)
    if fusion.bias_bytes > 0:
        biases = times(tile[GROUPS], align_up(tile[FILTERS], fusion.lanes))
        total += biases * (copies * fusion.bias_bytes + fusion.accumulator_bytes)
    return total


def lanes_of(dtype: str, hw: Hardware) -> int:
    """The elements in a block."""
    return ceil_div(hw.block_bytes, itemsize(dtype))
