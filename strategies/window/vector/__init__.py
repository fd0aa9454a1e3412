"""Windows that slide on the vector cores: pooling, filtering, and convolution without the cube."""

from collections.abc import Iterator
from typing import ClassVar

from tilecore.operators.window import AVG_POOL, CONV, FIR, MAX_POOL
from tilecore.plugin import (
    Graph,
    Hardware,
    Layout,
    Plan,
    Primitive,
    Shapes,
    ceil_div,
    fuse,
    itemsize,
    kind_of,
    layout_of,
    on_chip,
    region,
)
from tilecore.strategies.agreement import SingleKernel, at_least
from tilecore.strategies.window.facts import fused, geometry_of, lanes_of, window_of
from tilecore.strategies.window.geometry import WIDTH
from tilecore.strategies.window.invariants import window_contradictions, window_sizes
from tilecore.strategies.window.tiles import described
from tilecore.strategies.window.vector.buffers import VectorFacts
from tilecore.strategies.window.vector.kernel import slide_kernel
from tilecore.strategies.window.vector.planner import SlideSettings, SlideTilingData, plan_slide

_TILE_KEYS = ("tile_n", "tile_c", "tile_f", "tile_h", "tile_w")


class _OnVectors(SingleKernel[VectorFacts, SlideSettings, SlideTilingData]):
    record = SlideTilingData
    settings = SlideSettings
    plan = staticmethod(plan_slide)
    kernel = staticmethod(slide_kernel)
    serves: ClassVar[tuple[Primitive, ...]]

    def match(self, graph: Graph, hw: Hardware, config: SlideSettings) -> VectorFacts:
        window = window_of(graph, self.serves)
        # Sums are kept in float32 even where the arithmetic after them is native.
        compute = config.compute if window.op is MAX_POOL else "float32"
        accumulator = on_chip(window.dtype, compute)
        fusion = fused(graph, window, accumulator, hw, config.compute)
        first = window.operands[0]
        leaves = region([first])[0]
        tensors = [leaf for leaf in leaves if not leaf.single] or leaves[:1]
        image = tensors[0] if len(tensors) == 1 else None
        if first is image:
            before = fuse(graph, hw, results={first: first.dtype}, direct=True)
        else:
            results = {first: on_chip(first.dtype, config.compute)}
            held = {image: image.dtype} if image else {}
            before = fuse(graph, hw, config.compute, results=results, held=held, name="prologue")
        geometry = geometry_of(graph, fusion, () if image else before.loads)
        dtypes = ["int32", *(node.dtype for node in (*tensors, *window.operands))]
        padded = any(geometry.pads) or geometry.ceil_mode or geometry.causal
        return VectorFacts(
            fusion=fusion,
            geometry=geometry,
            depthwise=isinstance(self, Depthwise),
            image=image,
            before=before,
            stages=padded or first is not image or first.dtype != accumulator,
            counts_taps=padded and window.op is AVG_POOL,
            is_integer=kind_of(accumulator) == "int",
            lanes=max(lanes_of(dtype, hw) for dtype in dtypes),
            scratch_bytes=max(
                each.with_scratch(hw, staged=True).scratch_bytes for each in (before, fusion.after)
            ),
            block_bytes=hw.block_bytes,
            input_bytes=itemsize(image.dtype) if image else 0,
            weight_bytes=itemsize((fusion.weights or first).dtype),
        )

    def layout(self, facts: VectorFacts, tiling_key: int) -> Layout:
        geometry = facts.geometry
        return layout_of(self.record, operands=len(geometry.operands + geometry.image_operands))

    def contradictions(self, plan: Plan[SlideTilingData], facts: VectorFacts) -> Iterator[str]:
        yield from window_contradictions(plan, facts.geometry)
        yield from at_least(plan.data, part_shape=1)

    def expected_sizes(self, shapes: Shapes, facts: VectorFacts) -> dict[str, object]:
        return window_sizes(shapes, facts.geometry)

    def resolved(
        self, plan: Plan[SlideTilingData], facts: VectorFacts, config: SlideSettings
    ) -> dict[str, int]:
        r = plan.data
        keys = (*_TILE_KEYS, "part_h", "part_w", "n_buffer_num")
        return dict(zip(keys, (*r.tile_shape, *r.part_shape, r.n_buffer_num)))

    def describe(self, r: SlideTilingData, facts: VectorFacts) -> Iterator[str]:
        yield from described(r)
        if any(part < taps for part, taps in zip(r.part_shape, r.kernel_shape)):
            yield (
                f"a window of {list(r.kernel_shape)} is split into parts of {list(r.part_shape)}, "
                "with a running result"
            )

    def candidates(
        self, shapes: Shapes, facts: VectorFacts, hw: Hardware, config: SlideSettings
    ) -> Iterator[dict[str, int]]:
        tile = plan_slide(shapes, facts, hw, config).data.tile_shape
        for shorter in (2, 4):
            for axis, key in enumerate(_TILE_KEYS):
                if tile[axis] >= shorter * (facts.lanes if axis == WIDTH else 1):
                    smaller = {key: ceil_div(tile[axis], shorter)}
                    yield dict(zip(_TILE_KEYS, tile)) | smaller
                    yield smaller  # which leaves the other axes room to grow


class Pool(_OnVectors):
    """Max and average pooling, in tiles of the output.

    for tile in this core's share:
        for part of the window:         # one, unless a window is too large for UB
            load the patch under it, pad it, reduce down the window and then across
        divide an average by its taps; run the epilogue; store
    """

    name = "window.pool"
    priority = 49
    serves = (MAX_POOL, AVG_POOL)


class Fir(_OnVectors):
    """A causal filter, in tiles of samples that are loaded with their history.

    for tile in this core's share:
        for part of the taps:           # those that reach only before the start are skipped
            load them and the samples under them; add each tap's products
        run the epilogue; store
    """

    name = "window.fir"
    priority = 48
    serves = (FIR,)


class Depthwise(_OnVectors):
    """A convolution with one channel in each group, which would waste most of the cube.

    for tile in this core's share:
        for part of the window:
            load its weights and the patch under it; add each tap's products
        add the bias; run the epilogue; store
    """

    name = "window.depthwise"
    priority = 47
    serves = (CONV,)


class DirectConv(_OnVectors):
    """Any convolution on the vector cores, for the dtypes and windows that the cube cannot take.

    for tile in this core's share:
        for channel of the group, and part of the window:
            load its weights and the patch under it; add each tap's products
        add the bias; run the epilogue; store
    """

    name = "window.direct"
    priority = 45
    serves = (CONV,)
