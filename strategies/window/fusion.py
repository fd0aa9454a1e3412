"""Reading `epilogue(window(prologue(x)))` from a graph."""

from collections.abc import Sequence

import attrs

from tilecore.operators.window import FIR
from tilecore.plugin import (
    Decline,
    Graph,
    Hardware,
    Node,
    Primitive,
    Program,
    align_up,
    ceil_div,
    dense_strides,
    itemsize,
    on_chip,
    region,
    schedule,
)
from tilecore.strategies.matching import only_anchor
from tilecore.strategies.window.geometry import FILTERS, GROUPS, Geometry, Sizes, room_for, times


@attrs.frozen(kw_only=True)
class Fusion:
    """One window operation, and the elementwise work on its results."""

    window: Node
    image: Node  # the input behind the window's first operand
    weights: Node | None
    bias: Node | None
    accumulator: str
    program: Program
    tensors: tuple[Node, ...]
    scalars: tuple[tuple[Node, str], ...]  # each with the dtype of its register
    outputs: tuple[str, ...]
    lanes: int  # elements that make whole blocks of the results and in every transfer after them
    io_bytes: int  # for each result, over the program's buffers that are loaded or stored
    temp_bytes: int  # over its others
    accumulator_bytes: int
    bias_bytes: int  # of one element, or 0


def window_of(graph: Graph, served: Sequence[Primitive]) -> Node:
    window = only_anchor(graph, *served)
    image, *others = window.operands
    if any(operand.kind != "input" for operand in others):
        raise Decline(f"the weights and the bias of {window.op.name} must be inputs")
    leaves, maps = region([image])
    if len(leaves) > 1 or any(node.op.shape for node in maps):
        names = ", ".join(leaf.name for leaf in leaves)
        raise Decline(f"before {window.op.name} it fuses a function of one input, not of {names}")
    return window


def fused(graph: Graph, window: Node, accumulator: str, hw: Hardware, compute: str) -> Fusion:
    (image,), _ = region(window.operands[:1])
    weights, bias = (*window.operands[1:], None, None)[:2]
    leaves = [leaf for leaf in region(graph.outputs)[0] if leaf is not window]
    scalars = {leaf: on_chip(leaf.dtype, compute) for leaf in leaves if leaf.single}
    tensors = tuple(leaf for leaf in leaves if not leaf.single)
    held = {window: accumulator} | scalars
    program = schedule(graph.outputs, compute=compute, held=held, expand=tensors)
    moved = [window, *graph.outputs, *tensors, *window.operands[2:]]
    io_bytes = sum(each.element_bytes for each in program.buffers if each.transferred)
    return Fusion(
        window=window,
        image=image,
        weights=weights,
        bias=bias,
        accumulator=accumulator,
        program=program,
        tensors=tensors,
        scalars=tuple(scalars.items()),
        outputs=graph.output_names,
        lanes=max(lanes_of(node.dtype, hw) for node in moved),
        io_bytes=io_bytes,
        temp_bytes=sum(each.element_bytes for each in program.buffers) - io_bytes,
        accumulator_bytes=itemsize(accumulator),
        bias_bytes=0 if bias is None else itemsize(bias.dtype),
    )


def geometry_of(graph: Graph, fusion: Fusion) -> Geometry:
    params = fusion.window.params
    return Geometry(
        image=graph.inputs.index(fusion.image),
        weights=-1 if fusion.weights is None else graph.inputs.index(fusion.weights),
        operands=tuple(map(graph.inputs.index, fusion.tensors)),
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
    total = results * (fusion.accumulator_bytes + copies * fusion.io_bytes + fusion.temp_bytes)
    if fusion.bias_bytes > 0:
        biases = times(tile[GROUPS], align_up(tile[FILTERS], fusion.lanes))
        total += biases * (copies * fusion.bias_bytes + fusion.accumulator_bytes)
    return total


def lanes_of(dtype: str, hw: Hardware) -> int:
    """The elements in a block."""
    return ceil_div(hw.block_bytes, itemsize(dtype))
