"""Elementwise graphs whose inputs broadcast."""

from collections.abc import Iterator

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
    fuse,
    layout_of,
    product,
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


class SingleSplit(Strategy[BroadcastFacts, BroadcastSettings, BroadcastTilingData]):
    """Tiles of the broadcast shape, split along one axis.

    for tile in this core's share:       # an index of each axis before the cut, and a chunk of it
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
        region = fuse(graph, hw, config.compute)
        needed, widest = len(region.buffers), max(each.element_bytes for each in region.buffers)
        phys_nodes = config.phys_nodes or needed
        if phys_nodes < needed:
            raise ConfigError(f"phys_nodes is {phys_nodes}, but the schedule needs {needed}")
        is_vendors = not config.merge_axes and not config.fill_cores
        copies = config.n_buffer_num or (1 if is_vendors else 2)
        region = region if is_vendors else region.with_scratch(hw)
        return BroadcastFacts(region.uniform(phys_nodes, widest), needed, copies, widest)

    def layout(self, facts: BroadcastFacts, tiling_key: int) -> Layout:
        if tiling_key not in (0, 1):
            raise Decline(f"the tiling key is 0 or 1, not {tiling_key}")
        axes = MAX_RANK if tiling_key else LOW_RANK
        return layout_of(
            self.record,
            axes=axes,
            inputs=len(facts.region.inputs),
            outputs=len(facts.region.stores),
        )

    def expected_key(self, r: BroadcastTilingData, facts: BroadcastFacts) -> int:
        return int(len(r.max_bro_shape) > LOW_RANK)

    def resolved(
        self, plan: Plan, facts: BroadcastFacts, config: BroadcastSettings
    ) -> dict[str, int]:
        return {"phys_nodes": len(facts.region.buffers), "n_buffer_num": facts.copies}

    def candidates(
        self, shapes: Shapes, facts: BroadcastFacts, hw: Hardware, config: BroadcastSettings
    ) -> Iterator[dict[str, int]]:
        """Dividing UB among more buffers than the schedule needs makes smaller tiles."""
        ours = {"merge_axes": True, "fill_cores": True}
        needed, doubled = facts.needed, sum(each.moved for each in facts.region.buffers)
        yield {**ours, "phys_nodes": needed, "n_buffer_num": 2}
        yield {**ours, "phys_nodes": needed, "n_buffer_num": 1}
        size = max(1, product(output_shape(shapes))) * facts.element_bytes
        for cores, tiles in promising_splits(size * doubled, hw, config.max_cores):
            buffers = min(hw.max_buffers, hw.usable_ub_bytes * cores * tiles // size)
            nodes = max(needed, buffers - doubled)
            yield {**ours, "max_cores": cores, "phys_nodes": nodes, "n_buffer_num": 2}

    def stages(
        self, shapes: Shapes, r: BroadcastTilingData, facts: BroadcastFacts
    ) -> Iterator[Stage]:
        full = broadcast_shape(shapes.outputs)
        ranked = [with_rank(shape, len(full)) for shape in shapes.inputs]
        yield "the inputs, at one rank", ranked
        kept = [[size for size, whole in zip(each, full) if whole != 1] for each in ranked]
        yield "without the axes that are 1 everywhere", kept
        yield "as in the TilingData, after any merging", [s[: r.rank] for s in r.input_shapes]

    def describe(self, r: BroadcastTilingData, facts: BroadcastFacts) -> Iterator[str]:
        shape = list(r.max_bro_shape[: r.rank])
        tile = [r.ub_factor, *shape[r.ub_split_idx + 1 :]]
        yield (
            f"axis {r.ub_split_idx} of {shape} is cut into {r.ub_outer} chunks of {r.ub_factor} "
            f"(the last has {r.ub_tail})"
        )
        yield f"{r.total_tiles} tiles of {tile}, at most {r.main_tiles} per core"


STRATEGIES = (SingleSplit(),)
