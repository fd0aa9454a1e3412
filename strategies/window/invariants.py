"""What holds for any sound record of pooling, filtering or convolution."""

from collections.abc import Iterator
from typing import Any

from tilecore.plugin import Plan, Shapes, product
from tilecore.strategies.agreement import COPIES, at_least, broadcasting, equal, launched, within
from tilecore.strategies.window.geometry import (
    BATCH,
    FILTERS,
    GROUPS,
    HEIGHT,
    Geometry,
    operand_shapes,
    sizes_of,
    tile_count,
)
from tilecore.strategies.window.tiles import sizes_in


def window_sizes(shapes: Shapes, geometry: Geometry) -> dict[str, Any]:
    sizes = sizes_of(shapes, geometry)
    return {
        "input_shape": sizes.source,
        "output_shape": sizes.result,
        "kernel_shape": (sizes.down.taps, sizes.across.taps),
        "operand_shapes": operand_shapes(shapes, geometry, sizes),
    }


def window_contradictions(plan: Plan, geometry: Geometry) -> Iterator[str]:
    r = plan.data
    yield from launched(r, "block_num", plan.block_dim, least=plan.block_dim)
    yield from within(r, n_buffer_num=COPIES)
    yield from at_least(r, input_shape=0, output_shape=0, kernel_shape=1, tile_shape=1)
    sizes = sizes_in(r, geometry)
    yield from equal(
        r,
        output_shape=sizes.result,
        kernel_shape=geometry.kernel if geometry.weights < 0 else r.kernel_shape,
        input_cnt=product(r.input_shape),
        taps=product(r.kernel_shape),
        total_tiles=tile_count(sizes, r.tile_shape),
    )
    result = sizes.result
    full = [result[BATCH], result[GROUPS] * result[FILTERS], *result[HEIGHT:]]
    yield from broadcasting("operand_shapes", r.operand_shapes, full)
