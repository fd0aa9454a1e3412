"""Elementwise graphs whose tensors all have the same number of elements."""

from collections.abc import Iterator

from tilecore.plugin import (
    ConfigError,
    Graph,
    Hardware,
    Plan,
    Shapes,
    Stage,
    align_down,
    align_up,
    ceil_div,
    fuse,
)
from tilecore.strategies.agreement import SingleKernel
from tilecore.strategies.elementwise.invariants import elementwise_contradictions
from tilecore.strategies.elementwise.kernel import elementwise_kernel
from tilecore.strategies.elementwise.planner import (
    TILE_UNIT,
    ElementwiseFacts,
    ElementwiseSettings,
    EleWiseParam,
    common_size,
    plan_elementwise,
)
from tilecore.strategies.matching import require_only_maps
from tilecore.strategies.pacing import promising_splits


class Elementwise(SingleKernel[ElementwiseFacts, ElementwiseSettings, EleWiseParam]):
    """Flat tiles of tensors that all have the same size.

    for tile in this core's share of full tiles:    # then the short one, on the last core
        load every input; compute; store every output
    """

    name = "elementwise"
    priority = 100
    record = EleWiseParam
    settings = ElementwiseSettings
    plan = staticmethod(plan_elementwise)
    kernel = staticmethod(elementwise_kernel)
    contradictions = staticmethod(elementwise_contradictions)

    def match(self, graph: Graph, hw: Hardware, config: ElementwiseSettings) -> ElementwiseFacts:
        require_only_maps(graph)
        low, middle, high = config.split_data_shape
        if not low < middle < high:
            raise ConfigError(f"split_data_shape {[low, middle, high]} must be strictly increasing")
        region = fuse(graph, hw, config.compute, dedicated=True)
        needed = region.kept_bytes
        if config.temp_bytes is not None and config.temp_bytes < needed:
            raise ConfigError(f"temp_bytes is {config.temp_bytes}, but the schedule needs {needed}")
        if config.temp_bytes is not None and config.temp_bytes > needed:
            region = region.with_buffer("reserved", config.temp_bytes - needed)
        # Given `temp_bytes`, as ATVC is, the record is ATVC's.
        return ElementwiseFacts(region.with_scratch(hw) if config.temp_bytes is None else region)

    def resolved(
        self, plan: Plan, facts: ElementwiseFacts, config: ElementwiseSettings
    ) -> dict[str, int]:
        return {"temp_bytes": facts.region.kept_bytes, "tiled_cnt": plan.data.tiled_cnt}

    def candidates(
        self, shapes: Shapes, facts: ElementwiseFacts, hw: Hardware, config: ElementwiseSettings
    ) -> Iterator[dict[str, int]]:
        """The vendor's rule leaves tiles off the memory's lines, and one core with a tile more."""
        total, region = common_size(shapes), facts.region
        narrowest = region.narrowest
        for cores, tiles in promising_splits(total * region.moved_bytes, hw, config.max_cores):
            for copies in (2,) if tiles > 1 else (1, 2):
                room = region.capacity(hw, copies)
                unit = max(TILE_UNIT, hw.block_bytes)
                if min(room, total // cores) >= 4 * hw.costs.line_bytes // narrowest:
                    unit = max(unit, align_down(hw.costs.line_bytes // narrowest, unit))
                needed = ceil_div(total, cores * max(unit, align_down(room, unit)))
                tile = align_up(ceil_div(max(total, 1), cores * max(tiles, needed)), unit)
                yield {
                    "max_cores": min(cores, max(1, ceil_div(total, tile))),
                    "single_core_base_line": 256,
                    "tiled_cnt": tile,
                    "n_buffer_num": copies,
                    "rsv_live_cnt": 0,
                }

    def stages(self, shapes: Shapes, r: EleWiseParam, facts: ElementwiseFacts) -> Iterator[Stage]:
        yield "every tensor, flattened", [[r.total_cnt]]

    def describe(self, r: EleWiseParam, facts: ElementwiseFacts) -> Iterator[str]:
        tiles = r.num_per_block * r.block_num + r.tail_block_cnt
        tail = f", and a short one of {r.tail_elem_cnt}" if r.tail_elem_cnt else ""
        yield f"{r.total_cnt} elements in {tiles} tiles of {r.tiled_cnt}{tail}"
        extra = f", and the first {r.tail_block_cnt} take one more" if r.tail_block_cnt else ""
        yield f"each core takes {r.num_per_block} tiles{extra}"


STRATEGIES = (Elementwise(),)
