"""The record, settings and planner of `broadcast.single_split`."""

from collections.abc import Sequence

import attrs

from tilecore.plugin import (
    Decline,
    FusedRegion,
    Hardware,
    Plan,
    Shapes,
    VectorSettings,
    axis_runs,
    balanced_cut,
    broadcast_shape,
    broadcast_strides,
    c_field,
    ceil_div,
    joined,
    largest_cut,
    padded,
    product,
    setting,
    usable_cores,
    with_rank,
)

LOW_RANK = 4  # the record's arrays under tiling key 0
MAX_RANK = 8  # and under key 1


@attrs.frozen
class BroadcastTilingData:
    ub_split_idx: int = c_field("int64", doc="the axis that is cut")
    ub_factor: int = c_field("int64", doc="indices of that axis in a tile")
    ub_outer: int = c_field("int64", doc="chunks of that axis")
    ub_tail: int = c_field("int64", doc="indices in the last chunk")
    used_core_num: int = c_field("int64", doc="cores used")
    total_tiles: int = c_field("int64", doc="tiles in all")
    main_tiles: int = c_field("int64", doc="tiles of a main core; the others take one fewer")
    main_core_num: int = c_field("int64", doc="main cores")
    rank: int = c_field("int64", doc="axes in use")
    per_buf_bytes: int = c_field("int64", doc="the size of each buffer")
    max_bro_shape: Sequence[int] = c_field("int64", "axes", doc="the shape of the outputs")
    num_inputs: int = c_field("int64")
    num_outputs: int = c_field("int64")
    input_shapes: Sequence[Sequence[int]] = c_field("int64", "inputs", "axes")
    input_strides: Sequence[Sequence[int]] = c_field("int64", "inputs", "axes")
    output_shapes: Sequence[Sequence[int]] = c_field("int64", "outputs", "axes")
    output_strides: Sequence[Sequence[int]] = c_field("int64", "outputs", "axes")


@attrs.frozen
class BroadcastSettings(VectorSettings):
    phys_nodes: int | None = setting(None, "buffers that UB is divided among", high=4096)
    merge_axes: bool = setting(True, "join neighbouring axes that all tensors treat alike")
    fill_cores: bool = setting(True, "shrink tiles until the cores are evenly used")
    n_buffer_num: int | None = setting(
        None,
        "copies of each buffer that is loaded or stored; 2, or 1 under the vendor's rule",
        high=2,
    )


@attrs.frozen
class BroadcastFacts:
    region: FusedRegion
    needed: int  # of its buffers, those that the schedule uses
    copies: int
    element_bytes: int  # in each of its buffers


def plan_broadcast(
    shapes: Shapes, facts: BroadcastFacts, hw: Hardware, config: BroadcastSettings
) -> Plan[BroadcastTilingData]:
    full = output_shape(shapes)
    region = facts.region
    for position in region.scalars:
        if product(shapes.inputs[position]) != 1:
            raise Decline(f"input {position} is held in a register, so it must have one element")
    inputs = [with_rank(shape, len(full)) for shape in shapes.inputs]
    starts = axis_runs(full, inputs, [], config.merge_axes)
    rank = len(starts) - 1
    if rank > MAX_RANK:
        raise Decline(f"{rank} axes remain, and its TilingData holds {MAX_RANK}")
    shape = joined(full, starts)

    room = region.capacity(hw, facts.copies)
    if room < 1:
        raise Decline(
            f"{region.element_bytes(facts.copies) // facts.element_bytes} buffers of "
            f"{hw.block_bytes} bytes do not fit {hw.usable_ub_bytes} bytes of UB"
        )
    if 0 < hw.dma.nddma_axes < rank and (config.merge_axes or config.fill_cores):
        # A tile with more axes than NDDMA takes needs several loads, and each starts on a block.
        inner = product(shape[rank - hw.dma.nddma_axes :])
        if inner > 0 and inner % region.lanes(hw) != 0:
            room = min(room, inner)
    cores = usable_cores(hw.vector_cores, config.max_cores)
    if config.fill_cores:
        split, factor = balanced_cut(shape, room, cores, facts.element_bytes, hw.block_bytes)
    else:
        split, factor = largest_cut(shape, room)
    chunks = ceil_div(shape[split], factor)
    tiles = product(shape[:split]) * chunks if product(shape) > 0 else 0
    used = max(1, min(tiles, cores))
    main_tiles = ceil_div(tiles, used)

    slots = LOW_RANK if rank <= LOW_RANK else MAX_RANK
    full_shape = padded(shape, slots, 1)
    input_shapes = [padded(joined(each, starts), slots, 1) for each in inputs]
    record = BroadcastTilingData(
        ub_split_idx=split,
        ub_factor=factor,
        ub_outer=chunks,
        ub_tail=shape[split] - (chunks - 1) * factor if chunks > 0 else 0,
        used_core_num=used,
        total_tiles=tiles,
        main_tiles=main_tiles,
        main_core_num=tiles - (main_tiles - 1) * used,
        rank=rank,
        per_buf_bytes=room * facts.element_bytes,
        max_bro_shape=full_shape,
        num_inputs=len(shapes.inputs),
        num_outputs=len(shapes.outputs),
        input_shapes=input_shapes,
        input_strides=[broadcast_strides(each) for each in input_shapes],
        output_shapes=[full_shape] * len(shapes.outputs),
        output_strides=[broadcast_strides(full_shape)] * len(shapes.outputs),
    )
    return Plan(record, block_dim=used, tiling_key=0 if slots == LOW_RANK else 1)


def output_shape(shapes: Shapes) -> list[int]:
    """The shape of every output, at rank 1 or more."""
    full = broadcast_shape([broadcast_shape(shapes.inputs), broadcast_shape(shapes.outputs), [1]])
    for shape in shapes.outputs:
        if with_rank(shape, len(full)) != full:
            raise Decline(
                f"an output of {product(shape)} elements would be written by several of the "
                f"tiles of {product(full)}"
            )
    return full
