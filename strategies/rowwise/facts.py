"""The compile-time facts of a row-wise graph."""

from collections.abc import Sequence

from tilecore.plugin import Graph, Hardware, at_launch, itemsize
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
    compiler = Compiler(graph, alignment, compute, staged=transposed)
    sweeps = compiler.streamed() if in_chunks else compiler.resident()
    partials = partials_of(sweeps) if in_chunks else {}
    nodes = graph.inputs + graph.outputs
    names = [node.name for node in graph.inputs] + list(graph.output_names)
    widths = tuple(itemsize(node.dtype) * (node in alignment.drops) for node in nodes)
    fed = frozenset[str]().union(*compiler.feeds)
    leading = [node for node in compiler.inputs if node.name in fed] or list(compiler.inputs)
    main = _first_widest([(graph.inputs.index(node), node.rank) for node in leading])
    narrowest = min(filter(None, widths))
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
        in_chunks=in_chunks,
        tensor_order=PACKED if transposed else LINES,
        temp_order=SWAPPED if transposed else LINES,
        block_bytes=hw.block_bytes,
        lanes=hw.block_bytes // narrowest,
        narrowest=narrowest,
        tensors={name: node.dtype for name, node in zip(names, nodes)},
        statistics=tuple(compiler.statistics),
        partials=partials,
        sweeps=sweeps,
    )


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
