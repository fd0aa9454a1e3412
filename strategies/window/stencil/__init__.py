"""Neighbourhood functions that are written with `np.pad` and shifted slices."""

from collections.abc import Iterator

from tilecore.plugin import Hardware, Plan, Shapes, align_up, ceil_div
from tilecore.strategies.agreement import SingleKernel
from tilecore.strategies.window.stencil.facts import stencil_facts
from tilecore.strategies.window.stencil.invariants import stencil_contradictions
from tilecore.strategies.window.stencil.kernel import stencil_kernel
from tilecore.strategies.window.stencil.planner import (
    PoolParam,
    StencilFacts,
    StencilSettings,
    image_shape,
    plan_stencil,
)


class Stencil(SingleKernel[StencilFacts, StencilSettings, PoolParam]):
    """Tiles of an image, each loaded with the halo that its neighbourhoods need.

    for tile in this core's share:       # numbered row by row; those at the far edges are short
        load each input's window, and continue it past the image as np.pad would
        compute each shifted value in a window of its own, then the outputs
        store the tile, without the halo
    """

    name = "window.stencil"
    priority = 50
    record = PoolParam
    settings = StencilSettings
    match = staticmethod(stencil_facts)
    plan = staticmethod(plan_stencil)
    kernel = staticmethod(stencil_kernel)
    contradictions = staticmethod(stencil_contradictions)

    def expected_sizes(self, shapes: Shapes, facts: StencilFacts) -> dict[str, int]:
        *_, height, width = image_shape(shapes, facts)
        return {"height": height, "width": width}

    def resolved(
        self, plan: Plan[PoolParam], facts: StencilFacts, config: StencilSettings
    ) -> dict[str, int]:
        r = plan.data
        return {
            "tiled_cnt_h": r.tiled_cnt_h,
            "tiled_cnt_w": r.tiled_cnt_w,
            "temp_bytes": facts.windows.kept_bytes,
        }

    def describe(self, r: PoolParam, facts: StencilFacts) -> Iterator[str]:
        tiles = r.num_per_block * r.block_num + r.tail_block_cnt
        yield (
            f"images of {r.height} x {r.width} in {tiles} tiles of "
            f"{r.tiled_cnt_h} x {r.tiled_cnt_w}"
        )
        yield (
            f"with its halo, a window is "
            f"{r.tiled_cnt_h + facts.halo_rows} x {r.tiled_cnt_w + facts.halo_columns}"
        )
        extra = f", and the first {r.tail_block_cnt} take one more" if r.tail_block_cnt else ""
        yield f"each core takes {r.num_per_block} tiles{extra}"

    def candidates(
        self, shapes: Shapes, facts: StencilFacts, hw: Hardware, config: StencilSettings
    ) -> Iterator[dict[str, int]]:
        r = plan_stencil(shapes, facts, hw, config).data
        # Shorter tiles overlap their transfers sooner; wider ones make longer transfers.
        for taller, wider in ((2, 1), (4, 1), (4, 2), (8, 4), (1, 0.5), (8, 1), (2, 0.5)):
            width = align_up(min(r.width, int(r.tiled_cnt_w * wider) or 1), facts.unit)
            yield {"tiled_cnt_h": ceil_div(r.tiled_cnt_h, taller), "tiled_cnt_w": width}
