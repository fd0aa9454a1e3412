"""Graphs with one anchor that reads inputs: the elementwise work between it and the outputs."""

import attrs

from tilecore.plugin import (
    Core,
    Decline,
    Graph,
    Node,
    Primitive,
    Program,
    Runner,
    Shapes,
    View,
    itemsize,
    on_chip,
    product,
    region,
    schedule,
)
from tilecore.strategies.matching import anchor_names


def only_anchor(graph: Graph, op: Primitive) -> Node:
    """The graph's one operation that is not elementwise, if it is `op` applied to inputs."""
    if [node.op for node in graph.anchors] != [op]:
        count = f" ({len(graph.anchors)} of them)" if len(graph.anchors) > 1 else ""
        raise Decline(f"it serves one {op.name}, and this graph has {anchor_names(graph)}{count}")
    (anchor,) = graph.anchors
    for operand in anchor.operands:
        if operand.kind != "input":
            raise Decline(f"{op.name} must read inputs, not the result of {operand.op.name}")
    return anchor


@attrs.frozen
class Finish:
    """What happens to each tile of the anchor's result. With no `program` it is just stored."""

    anchor: Node
    outputs: tuple[str, ...]
    program: Program | None = None
    registers: tuple[tuple[Node, str], ...] = ()  # one-element inputs, with their dtypes on chip
    companions: tuple[int, ...] = ()  # positions of the inputs that are loaded tile by tile
    moved_bytes: int = 0  # for each element, in the buffers that are loaded or stored
    kept_bytes: int = 0  # and in the others
    narrowest: int = 1  # bytes of the narrowest element that is stored or loaded


def match_finish(graph: Graph, anchor: Node, compute: str, dtype: str | None = None) -> Finish:
    """`dtype` is that of the anchor's tiles, if they are wider than the anchor."""
    dtype = dtype or anchor.dtype
    if graph.outputs == (anchor,) and dtype == anchor.dtype:
        return Finish(anchor, graph.output_names, narrowest=itemsize(anchor.dtype))
    leaves = [leaf for leaf in region(graph.outputs)[0] if leaf is not anchor]
    registers = {leaf: on_chip(leaf.dtype, compute) for leaf in leaves if leaf.single}
    program = schedule(graph.outputs, compute=compute, held={anchor: dtype, **registers})
    return Finish(
        anchor,
        graph.output_names,
        program,
        tuple(registers.items()),
        companions=tuple(graph.inputs.index(leaf) for leaf in program.loads),
        moved_bytes=sum(each.element_bytes for each in program.buffers if each.transferred),
        kept_bytes=sum(each.element_bytes for each in program.buffers if not each.transferred),
        narrowest=min(itemsize(node.dtype) for node in (anchor, *program.loads, *graph.outputs)),
    )


def finish_bytes(finish: Finish, copies: int) -> int:
    """UB for each element of a tile."""
    return copies * finish.moved_bytes + finish.kept_bytes


def require_same_size(shapes: Shapes, finish: Finish, elements: int) -> None:
    for shape in shapes.outputs:
        if product(shape) != elements:
            raise Decline(f"it makes {elements} elements, but an output has {product(shape)}")
    for position in finish.companions:
        if product(shapes.inputs[position]) != elements and elements > 0:
            raise Decline(
                f"it fuses inputs of 1 element or of the output's {elements}, "
                f"but input {position} has {product(shapes.inputs[position])}"
            )


class Finisher:
    """Takes tiles of up to `elements` through a `Finish`, to the outputs."""

    def __init__(self, core: Core, finish: Finish, elements: int, copies: int) -> None:
        self._core, self._finish, self._runner = core, finish, None
        if finish.program is not None:
            buffers = [
                core.alloc(
                    f"finish{index}",
                    "ub",
                    (elements, buffer.element_bytes),
                    "uint8",
                    copies if buffer.transferred else 1,
                )
                for index, buffer in enumerate(finish.program.buffers)
            ]
            self._runner = Runner(core, finish.program, buffers)
        self._held = {}
        for leaf, dtype in finish.registers:
            self._held[leaf] = core.alloc(leaf.name, "reg", (), dtype)
            core.load(self._held[leaf], leaf.name, 0)

    def store(self, tile: View, width: int, offset: int, stride: int) -> None:
        """The first `width` elements of each row of a dense tile go `stride` apart."""
        core, finish, strides = self._core, self._finish, (stride, 1)

        def load(leaf: Node, view: View, spare: View | None) -> None:
            core.load(view[:, :width], leaf.name, offset, strides)

        def store(port: int, view: View) -> None:
            core.store(finish.outputs[port], offset, view[:, :width], strides)

        if self._runner is None:
            store(0, tile)
        else:
            self._runner.run(tile.shape, load, store, {finish.anchor: tile, **self._held})
