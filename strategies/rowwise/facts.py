"""The compile-time facts of a row-wise graph."""

from tilecore.plugin import Graph, Hardware, itemsize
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
    widths = tuple(itemsize(node.dtype) * (node in alignment.axes) for node in nodes)
    fed = frozenset[str]().union(*compiler.feeds)
    main = max(compiler.inputs, key=lambda node: (node.name in fed, node.rank))
    narrowest = min(filter(None, widths))
    return RowwiseFacts(
        folded=tuple(int(axis in alignment.folded) for axis in range(-alignment.rank, 0)),
        inputs=len(graph.inputs),
        main=graph.inputs.index(main),
        tensor_bytes=widths,
        dropped=tuple(int(alignment.drops_axes(node)) for node in nodes),
        single=tuple(index for index, node in enumerate(graph.inputs) if node.single),
        feeds=tuple(int(node.name in feed) for feed in compiler.feeds for node in graph.inputs),
        temp_bytes=tuple(compiler.temps),
        statistic_bytes=tuple(compiler.statistics.values()),
        partial_bytes=tuple(map(itemsize, partials.values())),
        shared_bytes=tuple(itemsize(partials[name]) for name in partials if name != SCRATCH),
        row_bytes=itemsize(main.dtype) + sum(compiler.temps),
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
