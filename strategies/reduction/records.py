"""The records and settings of the reductions."""

from collections.abc import Sequence

import attrs

from tilecore.plugin import VectorSettings, c_field, setting

AXIS_SLOTS = 9  # of the vendor's record, which is enough for rank 8
BALANCE_THRESHOLD = 0.85
NO_CAP = 2**31 - 1  # the highest value of a setting


@attrs.frozen
class ReduceTilingData:
    axis_num: int = c_field("int32", doc="axes in use: kept (A) and reduced (R) in turn, from A")
    axis_shape: Sequence[int] = c_field("int64", "axes", doc="their sizes")
    axis_stride: Sequence[int] = c_field("int64", "axes", doc="their dense strides")
    a_loop_cnt_total: int = c_field("int64", doc="jobs: tiles of the outputs")
    a_split_chunk_cnt: int = c_field("int64", doc="chunks of the A axis that is cut")
    a_big_core_loop_cnt: int = c_field("int64", doc="jobs of a big core")
    a_small_core_loop_cnt: int = c_field("int64", doc="jobs of any other core")
    a_big_core_cnt: int = c_field("int32", doc="big cores, which come first")
    used_core_num: int = c_field("int32", doc="cores used")
    a_split_idx: int = c_field("int32", doc="the A axis that is cut")
    r_split_idx: int = c_field("int32", doc="the R axis that is cut")
    a_ub_factor: int = c_field("int64", doc="indices of that A axis in a tile")
    r_ub_factor: int = c_field("int64", doc="indices of that R axis in a tile")
    r_ub_factor_align: int = c_field("int64", doc="the slots that those take on chip")
    inner_a_prod_align: int = c_field("int64", doc="lanes of the A axes after the cut")
    inner_r_prod_align: int = c_field("int64", doc="slots of the R axes after the cut")
    r_loop_cnt_total: int = c_field("int64", doc="tiles that one job reduces")
    pre_buf_size: int = c_field("int64", doc="bytes of each tile-sized buffer")
    post_buf_size: int = c_field("int64", doc="bytes of each output-sized buffer")
    cache_buf_ub_size: int = c_field("int64", doc="bytes set aside for partial results")
    r_group_cnt: int = c_field("int64", doc="cores that share one job; 0 if none do")
    inv_r_total: float = c_field("float32", doc="1 over the values of a mean", when="means")
    pre_stride: Sequence[Sequence[int]] = c_field(
        "int64", "pre_inputs", "axes", doc="of each input before the reduction", when="pre_inputs"
    )
    post_stride: Sequence[Sequence[int]] = c_field(
        "int64", "post_inputs", "axes", doc="of each input after the reduction", when="post_inputs"
    )
    out_stride: Sequence[Sequence[int]] = c_field(
        "int64", "outputs", "axes", doc="of each output", when="views"
    )
    in_offset: Sequence[int] = c_field(
        "int64", "inputs", doc="where each input starts in its tensor", when="views"
    )
    out_offset: Sequence[int] = c_field("int64", "outputs", doc="and each output", when="views")
    staging_bytes: int = c_field(
        "int64", doc="bytes for transfers that rearrange a tile", when="views"
    )


@attrs.frozen
class ReduceEmptyTilingData:
    used_core_num: int = c_field("int32", doc="cores used")
    a_total: int = c_field("int64", doc="outputs")
    a_ub_factor: int = c_field("int64", doc="the most outputs in a chunk")
    a_big_core_cnt: int = c_field("int32", doc="big cores, which come first")
    a_big_core_loop_cnt: int = c_field("int64", doc="chunks of a big core")
    a_small_core_loop_cnt: int = c_field("int64", doc="chunks of any other core")
    post_buf_size: int = c_field("int64", doc="bytes of each output-sized buffer")
    axis_shape: Sequence[int] = c_field(
        "int64", "axes", doc="the outputs' sizes, at even positions", when="post_inputs"
    )
    post_stride: Sequence[Sequence[int]] = c_field(
        "int64", "post_inputs", "axes", doc="of each input after the reduction", when="post_inputs"
    )


Record = ReduceTilingData | ReduceEmptyTilingData


@attrs.frozen
class ReductionSettings(VectorSettings):
    p_pre: int | None = setting(
        None, "tile-sized buffers of the stage before the reduction", high=4096
    )
    p_post: int | None = setting(None, "output-sized buffers of the stage after it", high=4096)
    fill_cores: bool = setting(True, "reshape tiles until the cores are evenly used")
    basic_block: int | None = setting(None, "the most bytes that one input tile takes on chip")
    max_inner_a: int | None = setting(None, "the most outputs of one tile")
    balance_threshold: float | None = setting(
        None,
        f"the core efficiency that fill_cores aims for; {BALANCE_THRESHOLD} if unset",
        kind=float,
        low=0,
        high=1,
    )
