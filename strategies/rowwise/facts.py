"""The compile-time facts of a row-wise graph."""

from collections.abc import Sequence

from tilecore.plugin import Graph, Hardware, Node, at_launch, itemsize, region
from tilecore.strategies.matching import axis_flags
from tilecore.strategies.rowwise.axes import align
from tilecore.strategies.rowwise.budget import LINES, PACKED, SWAPPED
from tilecore.strategies.rowwise.partials import SCRATCH, partials_of
from tilecore.strategies.rowwise.record import RowwiseFacts
from tilecore.strategies.rowwise.sweeps import Compiler


def facts_of(
    graph: Graph, hw: Hardware, compute: str, *, in_chunks: bool, transposed: bool
) -> RowwiseFacts:
    alignment = align(graph)
    compiler = Compiler(graph, hw, alignment, compute, staged=transposed)
    sweeps = compiler.streamed() if in_chunks else compiler.resident()
    partials = partials_of(sweeps) if in_chunks else {}
    nodes = graph.inputs + graph.outputs
    names = [node.name for node in graph.inputs] + compiler.outputs
    widths = tuple(itemsize(node.dtype) * (node in alignment.drops) for node in nodes)
    fed = frozenset[str]().union(*compiler.feeds)
    leading = [node for node in compiler.inputs if node.name in fed] or list(compiler.inputs)
    main = _first_widest([(graph.inputs.index(node), node.rank) for node in leading])
    narrowest = min(filter(None, widths))
    loose = _loose(graph)
    tensor_order, temp_order = (PACKED, SWAPPED) if transposed else (LINES, LINES)
    buffers = {name: tensor_order for name, width in zip(names, widths) if width}
    buffers |= {f"temp {index}": temp_order for index in range(len(compiler.temps))}
    buffers |= dict.fromkeys([*compiler.statistics, *partials], LINES)
    return RowwiseFacts(
        folded=_groups(alignment.folded, alignment.rank),
        inputs=len(graph.inputs),
        main=main,
        tensor_bytes=widths,
        dropped=tuple(int(alignment.drops.get(node, False)) for node in nodes),
        single=tuple(index for index, node in enumerate(graph.inputs) if node.single),
        feeds=tuple(int(node.name in feed) for feed in compiler.feeds for node in graph.inputs),
        temp_bytes=tuple(compiler.temps),
        statistic_bytes=tuple(compiler.statistics.values()),
        partial_bytes=tuple(map(itemsize, partials.values())),
        shared_bytes=tuple(itemsize(partials[name]) for name in partials if name != SCRATCH),
        row_bytes=_item(widths, main) + sum(compiler.temps),
        least_scratch=compiler.scratch_bytes(tight=True),
        ample_scratch=compiler.scratch_bytes(tight=False),
        in_chunks=in_chunks,
        has_views=graph.has_views,
        loose=tuple(int(node in loose) for node in nodes),
        tensor_order=tensor_order,
        temp_order=temp_order,
        block_bytes=hw.block_bytes,
        lanes=hw.block_bytes // narrowest,
        narrowest=narrowest,
        tensors={name: node.dtype for name, node in zip(names, nodes)},
        buffers=buffers,
        partials=partials,
        sweeps=sweeps,
    )


def _loose(graph: Graph) -> set[Node]:
    """The outputs that need no fold, and their inputs, if they share none with the others."""
    leaves = {output: region([output])[0] for output in graph.outputs}
    outputs = {out for out, own in leaves.items() if all(leaf.kind == "input" for leaf in own)}
    others = [*(leaves.keys() - outputs), *(fold.operands[0] for fold in graph.anchors)]
    inputs = {leaf for leaf in region(outputs)[0] if not leaf.single}
    return outputs | inputs if inputs.isdisjoint(region(others)[0]) else set()


@at_launch
def _groups(folded: Sequence[int], rank: int) -> tuple[int, ...]:
    return tuple([int(flag) for flag in axis_flags(folded, rank)])


@at_launch
def _first_widest(inputs: Sequence[tuple[int, int]]) -> int:
    """Of inputs given by position and rank, the position of the first with the highest rank."""
    best = inputs[0]
    for each in inputs:
        if each[1] > best[1]:
            best = each
    return best[0]


@at_launch
def _item(items: Sequence[int], index: int) -> int:
    return items[index]
