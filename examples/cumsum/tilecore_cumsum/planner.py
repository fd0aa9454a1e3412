"""The record and the planner. The tensor is seen as [outer, length, inner] around the axis."""

import attrs

from tilecore.plugin import (
    Decline,
    Plan,
    Settings,
    align_down,
    align_up,
    c_field,
    ceil_div,
    product,
    setting,
    usable_cores,
)

SUM_BYTES = 4  # sums are float32 or int32
WIDEST_TILE = 256  # elements of `inner`: enough for a good transfer, and leaves room for `length`
SHORTEST_PART = 4096  # elements that are worth a core of their own


@attrs.frozen
class ScanTiling:
    outer: int = c_field("int64", doc="elements before the axis")
    length: int = c_field("int64", doc="elements along the axis")
    inner: int = c_field("int64", doc="elements after the axis")
    tile_outer: int = c_field("int32", doc="a tile's extent in `outer`")
    tile_length: int = c_field("int32", doc="a tile's extent along the axis")
    tile_inner: int = c_field("int32", doc="a tile's extent in `inner`")
    parts: int = c_field("int32", doc="cores that share the length of one strip")


@attrs.frozen
class ScanSettings(Settings):
    split: bool = setting(True, "whether idle cores may share the length of a strip")


@attrs.frozen
class ScanFacts:
    source: str
    target: str
    dtype: str
    element_bytes: int
    axis: int
    lanes: int  # elements in a block, on which each row of a tile must start


def plan_scan(shapes, facts, hw, config):
    shape = shapes.inputs[0]
    outer = product(shape[: facts.axis])
    length = shape[facts.axis]
    inner = product(shape[facts.axis + 1 :])
    # Two copies each of the input and the output, two buffers to scan between, and two for carries.
    tile_bytes = 4 * facts.element_bytes + 2 * SUM_BYTES
    room = align_down(hw.usable_ub_bytes // (tile_bytes + 2 * SUM_BYTES), facts.lanes)
    if room == 0:
        needed = facts.lanes * (tile_bytes + 2 * SUM_BYTES)
        raise Decline(f"a tile needs {needed} bytes of UB, but there are {hw.usable_ub_bytes}")
    cores = usable_cores(hw.vector_cores, config.max_cores)

    tile_inner = 1
    if inner > 1:
        tile_inner = min(align_up(min(inner, WIDEST_TILE), facts.lanes), room)
        tile_length = min(max(length, 1), room // tile_inner)
    else:
        tile_length = min(align_up(max(length, 1), facts.lanes), room)
    tile_outer = max(1, min(room // (tile_length * tile_inner), outer // cores))

    strips = ceil_div(outer, tile_outer) * ceil_div(inner, tile_inner)
    parts = 1
    if config.split and strips > 0:
        worthwhile = tile_outer * length * tile_inner // SHORTEST_PART
        parts = max(1, min(cores // strips, ceil_div(length, tile_length), worthwhile))
    record = ScanTiling(
        outer=outer,
        length=length,
        inner=inner,
        tile_outer=tile_outer,
        tile_length=tile_length,
        tile_inner=tile_inner,
        parts=parts,
    )
    if parts == 1:
        return Plan(record, block_dim=max(1, min(cores, strips)))
    totals = strips * parts * tile_outer * tile_inner
    return Plan(record, strips * parts, workspace_bytes=totals * SUM_BYTES, schedule_mode=1)
