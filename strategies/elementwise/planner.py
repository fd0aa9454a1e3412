"""The record, settings and planner of `elementwise`. They follow ATVC's CalcEleWiseTiling."""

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
    broadcast_shape,
    c_field,
    float32,
    product,
    setting,
    usable_cores,
)

TILE_UNIT = 32  # elements, whatever the dtype
UINT32_MAX = 2**32 - 1


@attrs.frozen
class EleWiseParam:
    tail_block_cnt: int = c_field("uint32", doc="cores that take one more full tile")
    tail_elem_cnt: int = c_field("uint32", doc="elements in the last core's short tile")
    num_per_block: int = c_field("uint32", doc="full tiles that every core takes")
    tiled_cnt: int = c_field("uint32", doc="elements in a full tile")
    block_num: int = c_field("uint32", doc="cores used")
    total_cnt: int = c_field("uint32", doc="elements in each tensor")
    n_buffer_num: int = c_field("uint32", doc="copies of each input and output tile")


@attrs.frozen
class ElementwiseSettings(VectorSettings):
    single_core_base_line: int = setting(
        512, "elements that justify one more core", low=256, high=131072
    )
    ub_size_limit_threshold: float = setting(0.95, "the usable share of UB", low=0.5, high=0.96)
    n_buffer_num: int = setting(2, "copies of each input and output tile", high=2)
    rsv_live_cnt: int = setting(0, "spare copies, budgeted but never allocated", low=0, high=1)
    split_data_shape: tuple[int, ...] = setting(
        (1024, 32768, 65536),
        "increasing limits of the ranges of a core's element count",
        low=0,
        high=UINT32_MAX,
    )
    data_split_factor: tuple[int, ...] = setting(
        (4, 4, 8, 6), "tiles wanted for each core, in each of those ranges", high=32
    )
    temp_bytes: int | None = setting(None, "temporary bytes for each element", low=0)
    tiled_cnt: int | None = setting(
        None,
        "the elements in a tile, if you choose them; only UB limits it",
        high=UINT32_MAX,
        aliases=["block_size"],
    )


@attrs.frozen
class ElementwiseFacts:
    region: FusedRegion


def plan_elementwise(
    shapes: Shapes, facts: ElementwiseFacts, hw: Hardware, config: ElementwiseSettings
) -> Plan[EleWiseParam]:
    total = common_size(shapes)
    if total > UINT32_MAX:
        raise Decline(f"{total} elements do not fit its 32-bit counts")
    cores = usable_cores(hw.vector_cores, config.max_cores)
    block_num = min(cores, max(1, total // config.single_core_base_line))
    copies = config.n_buffer_num + config.rsv_live_cnt
    region = facts.region
    unit = max(TILE_UNIT, hw.block_bytes)

    if config.tiled_cnt is None:
        load = total // block_num
        band = 0
        for limit in config.split_data_shape:
            if limit < load:
                band += 1
        wanted = load // config.data_split_factor[band]
        budget = int(float32(float32(hw.usable_ub_bytes) * float32(config.ub_size_limit_threshold)))
        unused = max(0, hw.usable_ub_bytes - budget - region.scratch_bytes)
        room = region.capacity(hw, copies, unused)
        tile = max(unit, align_down(min(wanted, room), unit))
    else:
        tile = config.tiled_cnt

    whole = align_up(tile, unit)
    needed = region.ub_bytes(hw, whole, copies) - region.scratch_bytes
    if needed > hw.usable_ub_bytes:
        raise Decline(
            f"a tile of {tile} elements needs {needed} bytes of UB "
            f"(input and output buffers {copies} x {whole * region.moved_bytes}, "
            f"temporary buffers {whole * region.kept_bytes}), but there are "
            f"{hw.usable_ub_bytes}; the largest tile that fits is "
            f"{align_down(region.capacity(hw, copies, -region.scratch_bytes), unit)}"
        )
    tiles = total // tile
    record = EleWiseParam(
        tail_block_cnt=tiles % block_num,
        tail_elem_cnt=total % tile,
        num_per_block=tiles // block_num,
        tiled_cnt=tile,
        block_num=block_num,
        total_cnt=total,
        n_buffer_num=config.n_buffer_num,
    )
    return Plan(record, block_dim=block_num)


def common_size(shapes: Shapes) -> int:
    """The elements of each tensor, if none of them is broadcast."""
    full = broadcast_shape(shapes.inputs)
    total = product(full)
    for shape in shapes.inputs:
        if product(shape) != total:
            raise Decline(f"an input of {product(shape)} elements is broadcast to {total}")
    for shape in shapes.outputs:
        if product(shape) != total:
            raise Decline(f"inputs of {total} elements are broadcast to {product(shape)}")
    return total
