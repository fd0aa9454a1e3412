"""The records and the settings of the attention family."""

from collections.abc import Sequence

import attrs

from tilecore.plugin import Settings, c_field, setting

MOST_PARTS = 4096


@attrs.frozen
class AttentionTilingData:
    batch: int = c_field("int64")
    kv_heads: int = c_field("int64", doc="heads of K and V")
    group: int = c_field("int64", doc="query heads that share one of those")
    q_len: int = c_field("int64", doc="queries of a head")
    kv_len: int = c_field("int64", doc="keys of a head")
    head_dim: int = c_field("int64", doc="the head size of Q and K")
    value_dim: int = c_field("int64", doc="the head size of V")
    scale: float = c_field("float32", doc="the factor on the scores")
    used_core_num: int = c_field("int32", doc="blocks")
    bm: int = c_field("int32", doc="rows of a task, at most")
    bn: int = c_field("int32", doc="keys of a block")
    bk: int = c_field("int32", doc="the inner size of a block in L0, in both products")
    bv: int = c_field("int32", doc="columns of V in a task")
    l1_k: int = c_field("int32", doc="the part of the head that one load of Q or K holds")
    block_heads: int = c_field("int32", doc="query heads that are stacked in a task's rows")
    block_tokens: int = c_field("int32", doc="queries of each of them")
    split_kv: int = c_field("int32", doc="parts of the keys")
    ub_rows: int = c_field("int32", doc="rows that a vector core takes at once")


@attrs.frozen
class FusedAttentionTilingData(AttentionTilingData):
    offsets: Sequence[int] = c_field(
        "int64", "accesses", doc="of Q, K, V, mask, bias and epilogue inputs, then the outputs"
    )
    strides: Sequence[Sequence[int]] = c_field(
        "int64", "accesses", 4, doc="theirs, along the batch, heads, sequence and last axis"
    )


@attrs.frozen
class AttentionSettings(Settings):
    bm: int | None = setting(None, "query rows of a task")
    bn: int | None = setting(None, "keys of a block")
    bk: int | None = setting(None, "the step along the head, and along the keys of a block")
    use_double_buffer: bool | None = setting(
        None, "two copies of each buffer; on, unless no blocks would then fit", kind=bool
    )
    split_kv: int | None = setting(None, "parts of the keys, merged in order", high=MOST_PARTS)
