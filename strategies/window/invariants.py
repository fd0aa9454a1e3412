"""What holds for any sound record of pooling, filtering or convolution."""

from collections.abc import Iterator, Sequence

from tilecore.plugin import Plan, Shapes, product, tile_count
from tilecore.strategies.agreement import COPIES, at_least, broadcasting, equal, launched, within
from tilecore.strategies.window.geometry import (
    BATCH,
    FILTERS,
    GROUPS,
    HEIGHT,
    Geometry,
    operand_shapes,
    sizes_of,
)
from tilecore.strategies.window.tiles import sizes_in


def window_sizes(shapes: Shapes, geometry: Geometry) -> dict[str, object]:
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
        total_tiles=tile_count(sizes.result, r.tile_shape),
    )
    after = len(geometry.operands)
    yield from broadcasting("operand_shapes", r.operand_shapes[:after], _nchw(sizes.result))
    yield from broadcasting("operand_shapes", r.operand_shapes[after:], _nchw(sizes.source))


def _nchw(shape: Sequence[int]) -> list[int]:
    return [shape[BATCH], shape[GROUPS] * shape[FILTERS], *shape[HEIGHT:]]
