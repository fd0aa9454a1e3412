"""The record, settings and planner of `window.stencil`. They follow ATVC's CalcPoolTiling."""

import attrs

from tilecore.plugin import (
    Decline,
    FusedRegion,
    Hardware,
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
    usable_cores,
    with_rank,
)
from tilecore.strategies.window.stencil.stages import Stage

UINT32_MAX = 2**32 - 1
# What choosing a tile weighs, all in elements.
SMALLEST_TILE = 512  # below this, one more core does not pay
ROW_COST = 32  # of starting a row of a transfer
TILE_COST = 2048  # of starting a tile


@attrs.frozen
class PoolParam:
    tiled_cnt_h: int = c_field("uint32", doc="rows in a tile, without the halo")
    tiled_cnt_w: int = c_field("uint32", doc="columns in a tile, without the halo")
    tail_block_cnt: int = c_field("uint32", doc="cores that take one more tile")
    tail_elem_cnt: int = c_field("uint32", doc="always 0")
    num_per_block: int = c_field("uint32", doc="tiles that every core takes")
    tiled_cnt: int = c_field("uint32", doc="elements in a tile")
    block_num: int = c_field("uint32", doc="cores used")
    height: int = c_field("uint32", doc="rows in the image")
    width: int = c_field("uint32", doc="columns in the image")
    total_cnt: int = c_field("uint32", doc="elements in all images together")
    n_buffer_num: int = c_field("uint32", doc="copies of each input and output window")


@attrs.frozen
class StencilSettings(VectorSettings):
    tiled_cnt_h: int | None = setting(None, "rows in a tile")
    tiled_cnt_w: int | None = setting(None, "columns in a tile, in whole 32-byte blocks")
    n_buffer_num: int = setting(2, "copies of each input and output window", high=2)
    temp_bytes: int | None = setting(None, "temporary bytes for each cell of a window", low=0)


@attrs.frozen
class StencilFacts:
    stages: tuple[Stage, ...]
    periodic: tuple[int, ...]  # the axes that wrap around
    compute: str
    windows: FusedRegion  # the buffers of all stages, each as large as a tile with its halo
    stage_windows: tuple[tuple[int, ...], ...]  # for each stage, the windows that it works in
    images: tuple[int, ...]  # positions of the inputs that are loaded
    extra_rows: tuple[int, ...]  # how much larger than the outputs each of them is
    extra_columns: tuple[int, ...]
    unit: int  # columns that make whole blocks in every transfer
    halo_rows: int  # up + down
    halo_columns: int  # left + right, each in whole units


def plan_stencil(
    shapes: Shapes, facts: StencilFacts, hw: Hardware, config: StencilSettings
) -> Plan[PoolParam]:
    shape = image_shape(shapes, facts)
    height = shape[len(shape) - 2]
    width = shape[len(shape) - 1]
    total = product(shape)
    if total == 0:
        raise Decline(f"the image of {height} x {width} has no elements to tile")
    if total > UINT32_MAX:
        raise Decline(f"{total} elements do not fit its 32-bit counts")
    images = total // (height * width)
    cores = usable_cores(hw.vector_cores, config.max_cores)
    tile_h, tile_w = choose_tile(images, height, width, cores, facts, hw, config)
    tiles = images * ceil_div(height, tile_h) * ceil_div(width, tile_w)
    block_num = min(tiles, cores)
    record = PoolParam(
        tiled_cnt_h=tile_h,
        tiled_cnt_w=tile_w,
        tail_block_cnt=tiles % block_num,
        tail_elem_cnt=0,
        num_per_block=tiles // block_num,
        tiled_cnt=tile_h * tile_w,
        block_num=block_num,
        height=height,
        width=width,
        total_cnt=total,
        n_buffer_num=config.n_buffer_num,
    )
    return Plan(record, block_dim=block_num)


def image_shape(shapes: Shapes, facts: StencilFacts) -> list[int]:
    """The shape of the outputs, with at least two axes, if no image is broadcast."""
    rank = max(2, len(shapes.outputs[0]))
    full = with_rank(shapes.outputs[0], rank)
    for shape in shapes.outputs:
        if product(shape) != product(full):
            raise Decline(f"its outputs differ: {product(shape)} and {product(full)} elements")
    for index in range(len(facts.images)):
        given = with_rank(shapes.inputs[facts.images[index]], rank)
        for axis in range(rank):
            wanted = full[axis]
            if axis == rank - 2:
                wanted += facts.extra_rows[index]
            if axis == rank - 1:
                wanted += facts.extra_columns[index]
            if given[axis] != wanted:
                raise Decline(
                    f"it cannot broadcast: input {facts.images[index]} has {given[axis]} elements "
                    f"along an axis where it needs {wanted}"
                )
    return full


def choose_tile(
    images: int,
    height: int,
    width: int,
    cores: int,
    facts: StencilFacts,
    hw: Hardware,
    config: StencilSettings,
) -> tuple[int, int]:
    """The tile that leaves the busiest core the least work, halos included."""
    cell_bytes = facts.windows.element_bytes(config.n_buffer_num)
    least_h = 1 if config.tiled_cnt_h is None else config.tiled_cnt_h
    least_w = facts.unit if config.tiled_cnt_w is None else config.tiled_cnt_w
    require_fit(least_h, least_w, cell_bytes, facts, hw)
    least = (least_h + facts.halo_rows) * (least_w + facts.halo_columns)  # may take the scratch
    cells = max(least, (hw.usable_ub_bytes - facts.windows.scratch_bytes) // cell_bytes)
    widest = least_w
    if config.tiled_cnt_w is None:
        room = align_down(cells // (least_h + facts.halo_rows) - facts.halo_columns, facts.unit)
        widest = min(room, align_up(width, facts.unit))

    best_h = least_h
    best_w = least_w
    best_cost = -1
    limit = widest
    while limit >= least_w:
        strips = ceil_div(width, limit)
        tile_w = max(least_w, align_up(ceil_div(width, strips), facts.unit))
        tile_h = least_h
        if config.tiled_cnt_h is None:
            tallest = cells // (tile_w + facts.halo_columns) - facts.halo_rows
            shortest = ceil_div(SMALLEST_TILE, tile_w)
            tile_h = even_piece(height, tallest, shortest, images * strips, cores)
        waves = ceil_div(images * strips * ceil_div(height, tile_h), cores)
        rows = tile_h + facts.halo_rows
        cost = waves * (rows * (tile_w + facts.halo_columns + ROW_COST) + TILE_COST)
        if best_cost < 0 or cost < best_cost:
            best_h = tile_h
            best_w = tile_w
            best_cost = cost
        limit = align_down(tile_w * 7 // 8, facts.unit)
        if tile_h * limit < SMALLEST_TILE and tile_h >= height:
            break
    return best_h, best_w


def require_fit(
    tile_h: int, tile_w: int, cell_bytes: int, facts: StencilFacts, hw: Hardware
) -> None:
    if tile_w % facts.unit != 0:
        raise Decline(
            f"tiled_cnt_w {tile_w} must be a multiple of {facts.unit}, to span whole blocks of "
            f"{hw.block_bytes} bytes; the nearest is "
            f"{max(facts.unit, align_down(tile_w + facts.unit // 2, facts.unit))}"
        )
    cells = hw.usable_ub_bytes // cell_bytes
    rows = tile_h + facts.halo_rows
    columns = tile_w + facts.halo_columns
    if rows <= cells // columns:
        return
    widest = align_down(cells // (1 + facts.halo_rows) - facts.halo_columns, facts.unit)
    if widest <= 0 or rows > UINT32_MAX // columns:
        raise Decline(
            f"a tile of {tile_h} x {tile_w} needs windows of {rows} x {columns} cells with its "
            f"halo, but {hw.usable_ub_bytes} bytes of UB hold {cells} cells of {cell_bytes} bytes"
        )
    fit_w = min(tile_w, widest)
    fit_h = min(tile_h, cells // (fit_w + facts.halo_columns) - facts.halo_rows)
    raise Decline(
        f"a tile of {tile_h} x {tile_w} needs {rows * columns * cell_bytes} bytes of UB (windows "
        f"of {rows} x {columns} cells, {cell_bytes} bytes a cell over all buffers), but there are "
        f"{hw.usable_ub_bytes}; the nearest tile that fits is {fit_h} x {fit_w}"
    )
