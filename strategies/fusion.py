"""Graphs with one anchor: the elementwise work before it or after it, on the anchor's own tiles."""

from collections.abc import Callable, Mapping, Sequence

import attrs

from tilecore.plugin import (
    Core,
    Decline,
    Graph,
    Node,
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


def input_positions(graph: Graph, anchor: Node) -> tuple[int, ...]:
    """Where the anchor's operands are among the inputs, for a strategy that fuses none."""
    for operand in anchor.operands:
        if operand.kind != "input":
            raise Decline(f"{anchor.op.name} must read inputs, not the result of {operand.op.name}")
    return tuple(map(graph.inputs.index, anchor.operands))


@attrs.frozen
class Fused:
    """The work between tensors and a tile of `node`. With no `program` it is a plain transfer."""

    node: Node
    outputs: tuple[str, ...]  # none, if it comes before the anchor
    narrowest: int  # bytes of the narrowest element that is loaded or stored
    program: Program | None = None
    registers: tuple[tuple[Node, str], ...] = ()  # one-element inputs, with their dtypes on chip
    loads: tuple[int, ...] = ()  # positions of the other inputs
    moved_bytes: int = 0  # for each element, in the buffers that are loaded or stored
    kept_bytes: int = 0  # and in the others


def work_before(graph: Graph, operand: Node, dtype: str, compute: str) -> Fused:
    """What makes tiles of an operand, in `dtype`."""
    plain = Fused(operand, (), itemsize(dtype))
    if operand.kind == "input" and operand.dtype == dtype:
        return plain
    return _scheduled(plain, graph, [operand], [dtype], {}, compute)


def work_after(graph: Graph, anchor: Node, dtype: str, compute: str) -> Fused:
    """What makes the outputs from tiles of the anchor, which are in `dtype`."""
    plain = Fused(anchor, graph.output_names, itemsize(dtype))
    if graph.outputs == (anchor,) and anchor.dtype == dtype:
        return plain
    dtypes = [output.dtype for output in graph.outputs]
    return _scheduled(plain, graph, graph.outputs, dtypes, {anchor: dtype}, compute)


def _scheduled(
    plain: Fused,
    graph: Graph,
    results: Sequence[Node],
    dtypes: Sequence[str],
    held: Mapping[Node, str],
    compute: str,
) -> Fused:
    registers = {leaf: on_chip(leaf.dtype, compute) for leaf in region(results)[0] if leaf.single}
    program = schedule(results, compute=compute, dtypes=dtypes, held={**held, **registers})
    moved = [*dtypes, *(leaf.dtype for leaf in program.loads)]
    return attrs.evolve(
        plain,
        narrowest=min(plain.narrowest, *map(itemsize, moved)),
        program=program,
        registers=tuple(registers.items()),
        loads=tuple(map(graph.inputs.index, program.loads)),
        moved_bytes=sum(each.element_bytes for each in program.buffers if each.transferred),
        kept_bytes=sum(each.element_bytes for each in program.buffers if not each.transferred),
    )


def fused_bytes(fused: Fused, copies: int) -> int:
    """UB for each element of a tile."""
    return copies * fused.moved_bytes + fused.kept_bytes


def require_same_size(shapes: Shapes, fused: Fused, elements: int) -> None:
    for shape in shapes.outputs:
        if product(shape) != elements:
            raise Decline(f"it makes {elements} elements, but an output has {product(shape)}")
    for position in fused.loads:
        if product(shapes.inputs[position]) != elements and elements > 0:
            raise Decline(
                f"it fuses inputs of 1 element or of the output's {elements}, "
                f"but input {position} has {product(shapes.inputs[position])}"
            )


class FusedTiles:
    """Fused work on a core, for dense tiles of up to `elements`.

    The first `width` elements of each row of a tile lie `stride` apart in the tensors.
    """

    def __init__(self, core: Core, fused: Fused, elements: int, copies: int) -> None:
        self._core, self._fused, self._runner = core, fused, None
        side = "after" if fused.outputs else "before"
        if fused.program is not None:
            buffers = [
                core.alloc(
                    f"{side}{index}",
                    "ub",
                    (elements, buffer.element_bytes),
                    "uint8",
                    copies if buffer.transferred else 1,
                )
                for index, buffer in enumerate(fused.program.buffers)
            ]
            self._runner = Runner(core, fused.program, buffers)
        self._held = {}
        for leaf, dtype in fused.registers:
            self._held[leaf] = core.alloc(f"{leaf.name} {side}", "reg", (), dtype)
            core.load(self._held[leaf], leaf.name, 0)

    def load(self, tile: View, width: int, offset: int, stride: int) -> None:
        load = self._loader(width, offset, stride)
        if self._runner is None:
            load(self._fused.node, tile, None)
        else:
            self._runner.run(tile.shape, load, lambda _, y: self._core.copy(tile, y), self._held)

    def store(self, tile: View, width: int, offset: int, stride: int) -> None:
        def store(port: int, view: View) -> None:
            self._core.store(self._fused.outputs[port], offset, view[:, :width], (stride, 1))

        if self._runner is None:
            store(0, tile)
        else:
            held = {self._fused.node: tile, **self._held}
            self._runner.run(tile.shape, self._loader(width, offset, stride), store, held)

    def _loader(
        self, width: int, offset: int, stride: int
    ) -> Callable[[Node, View, View | None], None]:
        def load(leaf: Node, view: View, spare: View | None) -> None:
            self._core.load(view[:, :width], leaf.name, offset, (stride, 1))

        return load
