"""The record, settings and planner of `scan.carry`."""

from collections.abc import Sequence

import attrs
import numpy as np

from tilecore.plugin import (
    WORTH_A_TILE,
    Hardware,
    Node,
    Plan,
    Shapes,
    VectorSettings,
    align_down,
    align_up,
    c_field,
    ceil_div,
    even_piece,
    product,
    setting,
    tile_count,
    usable_cores,
)
from tilecore.strategies.lines import (
    INNER,
    LENGTH,
    OUTER,
    LinesFacts,
    LinesTilingData,
    lines_of,
)

WIDEST_TILE = 256  # elements of `inner`: enough for a good transfer, and leaves room for `length`
NARROWEST_TILE = 32
SHORTEST_TILE = 8  # along the axis, where UB allows; `check` counts on it


@attrs.frozen
class ScanTilingData(LinesTilingData):
    tile: Sequence[int] = c_field("int64", 3, doc="a tile's outer, length and inner")
    parts: int = c_field("int64", doc="cores that share the length of one strip")


@attrs.frozen
class ScanSettings(VectorSettings):
    share_lines: bool = setting(True, "whether idle cores may share the length of a strip")


@attrs.frozen
class ScanFacts(LinesFacts):
    node: Node
    combine: np.ufunc
    start: complex  # the value that changes nothing
    dtype: str  # of the running values
    element_bytes: int


def plan_scan(
    shapes: Shapes, facts: ScanFacts, hw: Hardware, config: ScanSettings
) -> Plan[ScanTilingData]:
    lines = lines_of(shapes, facts, 0, False)
    outer, length, inner = lines.shape[OUTER], max(1, lines.shape[LENGTH]), lines.shape[INNER]
    lanes = max(facts.before.lanes(hw), facts.after.lanes(hw))
    room = align_down(facts.capacity(hw, lanes), lanes)
    cores = usable_cores(hw.vector_cores, config.max_cores)

    tile_inner, longest, unit = 1, room, lanes
    if inner > 1:
        widest = max(lanes, align_down(min(WIDEST_TILE, room // SHORTEST_TILE), lanes))
        tile_inner = align_up(ceil_div(inner, ceil_div(inner, widest)), lanes)
        # Narrower strips keep the cores busy too, and unlike shared ones are read only once.
        pieces = max(1, cores // max(1, product(lines.shape[:LENGTH])))
        if inner >= pieces * NARROWEST_TILE:
            tile_inner = min(tile_inner, align_up(ceil_div(inner, pieces), NARROWEST_TILE))
        longest, unit = room // tile_inner, 1
    others = max(1, product(lines.shape[:OUTER]) * ceil_div(inner, tile_inner))
    sharers = max(1, cores // max(1, others * outer)) if config.share_lines else 1
    worthwhile = max(SHORTEST_TILE, WORTH_A_TILE // tile_inner)
    tile_length = align_up(even_piece(length, longest, worthwhile, 1, sharers), unit)
    area = tile_length * tile_inner
    tile_outer = even_piece(
        outer, room // area, WORTH_A_TILE // facts.element_bytes // area, others, cores
    )

    tile = [tile_outer, tile_length, tile_inner]
    strips = tile_count(lines.shape, [1, 1, 1, tile_outer, length, tile_inner])
    parts = min(sharers, ceil_div(length, tile_length)) if strips > 0 else 1
    parts = parts if parts > 2 else 1  # a shared strip is read twice
    record = ScanTilingData(
        shape=lines.shape, strides=lines.strides, offsets=lines.offsets, tile=tile, parts=parts
    )
    if parts == 1:
        return Plan(record, block_dim=max(1, min(cores, strips)))
    totals = strips * parts * tile_outer * tile_inner
    return Plan(record, strips * parts, 0, totals * facts.element_bytes, schedule_mode=1)
