"""Elementwise graphs whose inputs broadcast."""

from collections.abc import Iterator
from typing import Any

from tilecore.plugin import (
    ConfigError,
    Decline,
    Graph,
    Hardware,
    KeyField,
    Layout,
    Plan,
    Shapes,
    Stage,
    Strategy,
    broadcast_shape,
    layout_of,
    on_chip,
    product,
    region,
    schedule,
    with_rank,
)
from tilecore.strategies.broadcast.invariants import broadcast_contradictions
from tilecore.strategies.broadcast.kernel import broadcast_kernel
from tilecore.strategies.broadcast.planner import (
    LOW_RANK,
    MAX_RANK,
    BroadcastFacts,
    BroadcastSettings,
    BroadcastTilingData,
    output_shape,
    plan_broadcast,
)
from tilecore.strategies.matching import require_only_maps
from tilecore.strategies.pacing import promising_splits


class SingleSplit(Strategy):
    """Tiles of the broadcast shape, cut along one axis.

    for tile in this core's run:        # an index of each axis before the cut, and a chunk of it
        for step in the schedule:       # the last chunk has ub_tail indices
            load and broadcast an input, compute, or store an output
    """

    name = "broadcast.single_split"
    priority = 90
    record = BroadcastTilingData
    settings = BroadcastSettings
    key = (KeyField("rank", (LOW_RANK, MAX_RANK), bits=8),)
    plan = staticmethod(plan_broadcast)
    kernel = staticmethod(broadcast_kernel)
    contradictions = staticmethod(broadcast_contradictions)

    def match(self, graph: Graph, hw: Hardware, config: BroadcastSettings) -> BroadcastFacts:
        require_only_maps(graph)
        leaves, _ = region(graph.outputs)
        held = {leaf: on_chip(leaf.dtype, config.compute) for leaf in leaves if leaf.single}
        expand = [] if hw.dma.nddma_axes else [leaf for leaf in leaves if leaf not in held]
        program = schedule(graph.outputs, compute=config.compute, held=held, expand=expand)
        phys_nodes = config.phys_nodes or len(program.buffers)
        if phys_nodes < len(program.buffers):
            raise ConfigError(
                f"phys_nodes is {phys_nodes}, but the schedule needs {len(program.buffers)}"
            )
        copies = config.n_buffer_num or (2 if config.merge_axes or config.fill_cores else 1)
        doubled = sum(buffer.transferred for buffer in program.buffers)
        registers = tuple((graph.inputs.index(leaf), dtype) for leaf, dtype in held.items())
        return BroadcastFacts(
            program=program,
            inputs=graph.inputs,
            outputs=graph.output_names,
            registers=registers,
            single=tuple(sorted(position for position, _ in registers)),
            phys_nodes=phys_nodes,
            copies=copies,
            buffer_count=phys_nodes + (copies - 1) * doubled,
            element_bytes=program.widest,
        )

    def layout(self, facts: BroadcastFacts, tiling_key: int) -> Layout:
        if tiling_key not in (0, 1):
            raise Decline(f"the tiling key is 0 or 1, not {tiling_key}")
        axes = MAX_RANK if tiling_key else LOW_RANK
        return layout_of(
            self.record, axes=axes, inputs=len(facts.inputs), outputs=len(facts.outputs)
        )

    def expected_key(self, r: BroadcastTilingData, facts: BroadcastFacts) -> int:
        return int(len(r.max_bro_shape) > LOW_RANK)

    def resolved(self, plan: Plan, facts: BroadcastFacts, config: Any) -> dict[str, int]:
        return {"phys_nodes": facts.phys_nodes, "n_buffer_num": facts.copies}

    def candidates(
        self, shapes: Shapes, facts: BroadcastFacts, hw: Hardware, config: BroadcastSettings
    ) -> Iterator[dict[str, int]]:
        """Dividing UB among more buffers than the schedule needs makes smaller tiles."""
        ours = {"merge_axes": True, "fill_cores": True}
        needed = len(facts.program.buffers)
        doubled = sum(buffer.transferred for buffer in facts.program.buffers)
        yield {**ours, "phys_nodes": needed, "n_buffer_num": 2}
        yield {**ours, "phys_nodes": needed, "n_buffer_num": 1}
        size = max(1, product(output_shape(shapes))) * facts.element_bytes
        for cores, tiles in promising_splits(size * doubled, hw, config.max_cores):
            buffers = min(hw.max_buffers, hw.usable_ub_bytes * cores * tiles // size)
            nodes = max(needed, buffers - doubled)
            yield {**ours, "max_cores": cores, "phys_nodes": nodes, "n_buffer_num": 2}

    def stages(self, shapes: Shapes, r: BroadcastTilingData, facts: Any) -> Iterator[Stage]:
        full = broadcast_shape(shapes.outputs)
        ranked = [with_rank(shape, len(full)) for shape in shapes.inputs]
        yield "the inputs, at one rank", ranked
        kept = [[size for size, whole in zip(each, full) if whole != 1] for each in ranked]
        yield "without the axes that are 1 everywhere", kept
        yield "as the record has them, after any merging", [s[: r.rank] for s in r.input_shapes]

    def describe(self, r: BroadcastTilingData, facts: BroadcastFacts) -> Iterator[str]:
        shape = list(r.max_bro_shape[: r.rank])
        tile = [r.ub_factor, *shape[r.ub_split_idx + 1 :]]
        yield (
            f"axis {r.ub_split_idx} of {shape} is cut into {r.ub_outer} chunks of {r.ub_factor} "
            f"(the last has {r.ub_tail})"
        )
        yield f"{r.total_tiles} tiles of {tile}, at most {r.main_tiles} a core"


STRATEGIES = (SingleSplit(),)
