"""The planners of the reductions, which fill in the record for a tile."""

from tilecore.plugin import (
    Decline,
    Hardware,
    Plan,
    Shapes,
    align_down,
    ceil_div,
    cut_tile,
    dense_strides,
    float32,
    largest_cut,
    padded,
    product,
    tile_count,
    usable_cores,
)
from tilecore.strategies.reduction.balance import (
    balanced,
    balanced_alone,
    has_rows_for_all,
    may_gain_by_sharing,
)
from tilecore.strategies.reduction.facts import ReductionFacts
from tilecore.strategies.reduction.pattern import (
    FOLDED,
    KEPT,
    Pattern,
    kept_shape,
    operand_shape,
    pattern_of,
)
from tilecore.strategies.reduction.records import (
    ReduceEmptyTilingData,
    ReduceTilingData,
    ReductionSettings,
)
from tilecore.strategies.reduction.tiles import (
    Space,
    TileShape,
    buffer_room,
    cores_of,
    post_buffer_bytes,
    space_of,
    vendor_tile,
)

BASE_KEY = 0
GROUP_KEY = 1
EMPTY_KEY = 2
# The bounds on a chunk of `reduction.empty`, in bytes.
LEAST_CHUNK = 4096
MOST_CHUNK = 65536
# From here, `rowwise` is quicker: it computes each value in its own shape.
MANY_ELEMENTS = 2**16
MANY_STEPS = 16
MANY_REPEATS = 4


def plan_base(
    shapes: Shapes, facts: ReductionFacts, hw: Hardware, config: ReductionSettings
) -> Plan[ReduceTilingData]:
    pattern = filled_pattern(shapes, facts)
    space = space_of(pattern.shape, facts, hw, config)
    tile = vendor_tile(space, facts, may_group=False, may_shrink=config.fill_cores)
    if config.fill_cores:
        tile = balanced_alone(space, tile, facts)
    return plan_for(tile, pattern, space, facts)


def plan_group(
    shapes: Shapes, facts: ReductionFacts, hw: Hardware, config: ReductionSettings
) -> Plan[ReduceTilingData]:
    cores = usable_cores(hw.vector_cores, config.max_cores)
    if facts.plain and has_rows_for_all(shapes.inputs[0], cores, facts, hw):
        raise Decline(f"there are enough rows for {cores} cores")
    pattern = filled_pattern(shapes, facts)
    space = space_of(pattern.shape, facts, hw, config)
    if may_gain_by_sharing(space, facts, config.fill_cores):
        tile = best_tile(space, facts, config)
        if tile.groups > 0:
            return plan_for(tile, pattern, space, facts)
    raise Decline(
        f"{space.cores} cores gain nothing by sharing the {product(space.shape[FOLDED::2])} "
        f"values of each of {product(space.shape[KEPT::2])} outputs"
    )


def plan_either(
    shapes: Shapes, facts: ReductionFacts, hw: Hardware, config: ReductionSettings
) -> Plan[ReduceTilingData]:
    pattern = filled_pattern(shapes, facts)
    space = space_of(pattern.shape, facts, hw, config)
    return plan_for(best_tile(space, facts, config), pattern, space, facts)


def plan_strided(
    shapes: Shapes, facts: ReductionFacts, hw: Hardware, config: ReductionSettings
) -> Plan[ReduceTilingData]:
    """`pre` runs on whole tiles, so a histogram would find each value's bin once for every bin."""
    if facts.repeated_steps >= MANY_STEPS:
        largest = max([product(shapes.inputs[at]) for at in facts.pre_inputs])
        times = product(operand_shape(shapes, facts)) // max(1, largest)
        if times >= MANY_REPEATS and largest >= MANY_ELEMENTS:
            raise Decline(f"it would do {facts.repeated_steps} elementwise steps {times} times")
    return plan_either(shapes, facts, hw, config)


def filled_pattern(shapes: Shapes, facts: ReductionFacts) -> Pattern:
    full = operand_shape(shapes, facts)
    if product(full) == 0:
        raise Decline("there is nothing to reduce")
    return pattern_of(full, shapes, facts)


def best_tile(space: Space, facts: ReductionFacts, config: ReductionSettings) -> TileShape:
    if config.fill_cores:
        return balanced(space, facts)
    return vendor_tile(space, facts, may_group=True, may_shrink=False)


def plan_for(
    tile: TileShape, pattern: Pattern, space: Space, facts: ReductionFacts
) -> Plan[ReduceTilingData]:
    a, r, shape = tile.a, tile.r, pattern.shape
    used = cores_of(tile, space.cores)
    record = ReduceTilingData(
        axis_num=len(shape),
        axis_shape=padded(shape, facts.axis_slots, 1),
        axis_stride=padded(dense_strides(shape), facts.axis_slots, 0),
        a_loop_cnt_total=a.pieces,
        a_split_chunk_cnt=ceil_div(shape[a.axis], a.factor),
        a_big_core_loop_cnt=ceil_div(a.pieces, space.cores),
        a_small_core_loop_cnt=a.pieces // space.cores,
        a_big_core_cnt=a.pieces % space.cores,
        used_core_num=used,
        a_split_idx=a.axis,
        r_split_idx=r.axis,
        a_ub_factor=a.factor,
        r_ub_factor=r.factor,
        r_ub_factor_align=r.size // r.inner,
        inner_a_prod_align=a.inner,
        inner_r_prod_align=r.inner,
        r_loop_cnt_total=r.pieces,
        pre_buf_size=a.size * r.size * facts.pre_bytes,
        post_buf_size=post_buffer_bytes(a.size, facts),
        cache_buf_ub_size=space.cache_bytes,
        r_group_cnt=tile.groups,
        inv_r_total=float32(1.0 / product(shape[FOLDED::2])) if facts.means else 0.0,
        pre_stride=pattern.pre_strides,
        post_stride=pattern.post_strides,
        out_stride=pattern.out_strides,
        in_offset=pattern.in_offsets,
        out_offset=pattern.out_offsets,
        staging_bytes=space.staging_bytes,
    )
    if tile.groups == 0:
        return Plan(record, block_dim=used, tiling_key=BASE_KEY)
    workspace = tile.groups * product(shape[KEPT::2]) * facts.workspace_bytes
    key = BASE_KEY if facts.searches or facts.has_views else GROUP_KEY  # one kernel serves both
    return Plan(record, block_dim=used, tiling_key=key, workspace_bytes=workspace, schedule_mode=1)


def plan_empty(
    shapes: Shapes, facts: ReductionFacts, hw: Hardware, config: ReductionSettings
) -> Plan[ReduceEmptyTilingData]:
    full = operand_shape(shapes, facts)
    if product(full) > 0:
        raise Decline("it supports reductions of empty tensors", kind="unrelated")
    kept = kept_shape(full, facts)
    results = product(kept)
    cores = usable_cores(hw.vector_cores, config.max_cores)
    shape = [1] * facts.axis_slots
    strides = [[0] * facts.axis_slots] * len(facts.post_inputs)
    factor, chunks = 0, 0
    if results > 0:
        factor = empty_factor(results, cores, facts, hw, config)
        chunks = ceil_div(results, factor)
    if results > 0 and len(facts.post_inputs) > 0:
        pattern = pattern_of(kept, shapes, facts)
        shape, strides = padded(pattern.shape, facts.axis_slots, 1), pattern.post_strides
        split, indices = largest_cut(shape[KEPT::2], factor)
        chunks = tile_count(shape[KEPT::2], cut_tile(shape[KEPT::2], split, indices))
    record = ReduceEmptyTilingData(
        used_core_num=min(chunks, cores),
        a_total=results,
        a_ub_factor=factor,
        a_big_core_cnt=chunks % cores,
        a_big_core_loop_cnt=ceil_div(chunks, cores),
        a_small_core_loop_cnt=chunks // cores,
        post_buf_size=post_buffer_bytes(factor, facts),
        axis_shape=shape[: facts.axis_slots if len(facts.post_inputs) > 0 else 0],
        post_stride=strides,
    )
    return Plan(record, block_dim=max(1, min(chunks, cores)), tiling_key=EMPTY_KEY)


def empty_factor(
    results: int, cores: int, facts: ReductionFacts, hw: Hardware, config: ReductionSettings
) -> int:
    ub, price = buffer_room(facts, hw, config), facts.post_bytes
    # The vendor divides UB before it rounds a buffer up. That stands while only the reserve,
    # which this kernel does not allocate, would overflow.
    whole = facts.p_post if config.fill_cores else facts.post_in_use.kept_bytes // price
    room = min(MOST_CHUNK, ub // facts.p_post, align_down(ub // whole, facts.block_bytes)) // price
    if room < 1:
        raise Decline(f"{facts.p_post} buffers of {facts.block_bytes} bytes do not fit {ub} of UB")
    if config.max_inner_a is not None:
        room = min(room, config.max_inner_a)
    return min(results, room, max(ceil_div(LEAST_CHUNK, price), ceil_div(results, cores)))
