"""The record, settings and planner of `broadcast.single_split`."""

from collections.abc import Sequence

import attrs

from tilecore.plugin import (
    Decline,
    Hardware,
    Node,
    Plan,
    Program,
    Shapes,
    VectorSettings,
    align_down,
    align_up,
    broadcast_shape,
    broadcast_strides,
    c_field,
    ceil_div,
    padded,
    product,
    setting,
    usable_cores,
    with_rank,
)

LOW_RANK = 4  # the record's arrays under tiling key 0
MAX_RANK = 8  # and under key 1
WORTH_A_TRANSFER = 4096  # bytes; `fill_cores` makes no tile smaller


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
    program: Program
    inputs: tuple[Node, ...]
    outputs: tuple[str, ...]
    registers: tuple[tuple[int, str], ...]  # each one-element input, and its dtype on chip
    single: tuple[int, ...]  # the positions of those inputs
    phys_nodes: int
    copies: int
    buffer_count: int  # with the second copies
    element_bytes: int


def plan_broadcast(
    shapes: Shapes, facts: BroadcastFacts, hw: Hardware, config: BroadcastSettings
) -> Plan:
    full = output_shape(shapes)
    for position in facts.single:
        if product(shapes.inputs[position]) != 1:
            raise Decline(f"input {position} is held in a register, so it must have one element")
    inputs = [with_rank(shape, len(full)) for shape in shapes.inputs]
    starts = axis_runs(full, inputs, config.merge_axes)
    rank = len(starts) - 1
    if rank > MAX_RANK:
        raise Decline(f"{rank} axes remain, and its record holds {MAX_RANK}")
    shape = joined(full, starts)

    per_buf_bytes = align_down(hw.usable_ub_bytes // facts.buffer_count, hw.block_bytes)
    room = per_buf_bytes // facts.element_bytes
    if room < 1:
        raise Decline(
            f"{facts.buffer_count} buffers of {hw.block_bytes} bytes do not fit "
            f"{hw.usable_ub_bytes} bytes of UB"
        )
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
        per_buf_bytes=per_buf_bytes,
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


def axis_runs(full: Sequence[int], inputs: Sequence[Sequence[int]], merge: bool) -> list[int]:
    """Where each axis of the record starts among the given ones, and where the last ends."""
    starts = [0]
    previous = -1
    for axis in range(len(full)):
        if full[axis] == 1:
            continue
        if previous >= 0:
            alike = merge
            for shape in inputs:
                alike = alike and (shape[axis] == 1) == (shape[previous] == 1)
            if not alike:
                starts.append(axis)
        previous = axis
    starts.append(len(full))
    return starts


def joined(shape: Sequence[int], starts: Sequence[int]) -> list[int]:
    return [product(shape[starts[run] : starts[run + 1]]) for run in range(len(starts) - 1)]


def largest_cut(shape: Sequence[int], room: int) -> tuple[int, int]:
    """The vendor's rule: the axis and factor of the largest tile that fits `room` elements."""
    split = len(shape) - 1
    inner = 1
    while split > 0 and inner * max(1, shape[split]) <= room:
        inner *= max(1, shape[split])
        split -= 1
    return split, max(1, min(shape[split], room // inner))


def balanced_cut(
    shape: Sequence[int], room: int, cores: int, element_bytes: int, block_bytes: int
) -> tuple[int, int]:
    """The cut that gives the busiest core the least, counting each tile as a short transfer."""
    best_split, best_factor = largest_cut(shape, room)
    if product(shape) == 0:
        return best_split, best_factor
    least = max(1, min(room, WORTH_A_TRANSFER // element_bytes))
    best_load = -1
    for split in range(best_split, len(shape)):
        outer, inner = product(shape[:split]), product(shape[split + 1 :])
        largest = min(shape[split], room // inner)
        smallest = min(largest, ceil_div(least, inner))
        if best_load >= 0 and largest * inner < least:
            break
        first_waves = ceil_div(outer * ceil_div(shape[split], largest), cores)
        for waves in range(first_waves, first_waves + 3):
            factor = max(smallest, ceil_div(shape[split], waves * cores // outer))
            if inner == 1:
                factor = align_up(factor, max(1, block_bytes // element_bytes))
            factor = min(factor, largest)
            tiles = outer * ceil_div(shape[split], factor)
            load = ceil_div(tiles, cores) * (factor * inner + least)
            if best_load < 0 or load < best_load:
                best_split, best_factor, best_load = split, factor, load
    return best_split, best_factor
