"""The sizes of an attention, and where its tensors lie. Axes are in the order bnsd."""

from collections.abc import Sequence

import attrs

from tilecore.operators.attention import heads_first
from tilecore.plugin import Access, Decline, Shapes, broadcast_shape, dense_strides, with_rank
from tilecore.strategies.attention.facts import AttentionFacts
from tilecore.strategies.attention.record import AttentionTilingData, FusedAttentionTilingData


@attrs.frozen
class Sizes:
    batch: int
    kv_heads: int
    group: int
    q_len: int
    kv_len: int
    head_dim: int
    value_dim: int


@attrs.frozen
class Places:
    """Where the tensors of one of `facts.uses` lie, by their positions."""

    offsets: dict[int, int]
    strides: dict[int, Sequence[int]]


def dense_sizes(shapes: Shapes, facts: AttentionFacts) -> Sizes:
    q, k, v = (heads_first(shapes.inputs[at], facts.layout) for (at,) in facts.uses[:3])
    return Sizes(q[0], k[1], q[1] // max(1, k[1]), q[2], k[2], q[3], v[3])


def fused_sizes(shapes: Shapes, facts: AttentionFacts) -> Sizes:
    uses = accesses_of(shapes, facts)
    q, k, v = (broadcast_shape([each.shape for each in own]) for own in uses[:3])
    if any(list(each.shape) != [*q[:3], v[3]] for each in uses[-1]):
        raise Decline("each output must have the shape of the attention")
    heads = k[1] if any(each.strides[1] for each in uses[1] + uses[2]) else min(1, k[1])
    return Sizes(q[0], heads, q[1] // max(1, heads), q[2], k[2], q[3], v[3])


def accesses_of(shapes: Shapes, facts: AttentionFacts) -> list[list[Access]]:
    """For each of `facts.uses`, on four axes, with a stride of 0 where the size is 1."""
    found, masks = [], range(3, 3 + len(facts.masks))
    for number, positions in enumerate(facts.uses):
        given = shapes.output_accesses if number == len(facts.uses) - 1 else shapes.input_accesses
        layout = "bnsd" if number in masks else facts.layout
        found.append([_on_four_axes(given[at], layout) for at in positions])
    return found


def _on_four_axes(access: Access, layout: str) -> Access:
    if any(size != 1 for size in access.shape[:-4]):
        raise Decline(f"'{access.tensor}' of {list(access.shape)} is larger than the attention")
    shape, strides = (tuple(with_rank(each[-4:], 4)) for each in (access.shape, access.strides))
    strides = tuple(step * (size != 1) for size, step in zip(shape, strides))
    shape, strides = heads_first(shape, layout), heads_first(strides, layout)
    return Access(access.tensor, access.offset, shape, strides)


def by_columns(strides: Sequence[int]) -> bool:
    """Whether K is stored transposed, with its keys contiguous."""
    return strides[2] == 1 and strides[3] > 1


def dense_places(r: AttentionTilingData, facts: AttentionFacts) -> list[Places]:
    def whole(positions: Sequence[int], heads: int, length: int, size: int) -> Places:
        stored = heads_first((r.batch, heads, length, size), facts.layout)
        strides = heads_first(tuple(dense_strides(stored)), facts.layout)
        return Places({positions[0]: 0}, {positions[0]: strides})

    q, k, v, _, outputs = facts.uses
    return [
        whole(q, r.kv_heads * r.group, r.q_len, r.head_dim),
        whole(k, r.kv_heads, r.kv_len, r.head_dim),
        whole(v, r.kv_heads, r.kv_len, r.value_dim),
        Places({}, {}),
        whole(outputs, r.kv_heads * r.group, r.q_len, r.value_dim),
    ]


def fused_places(r: FusedAttentionTilingData, facts: AttentionFacts) -> list[Places]:
    places, stop = [], 0
    for positions in facts.uses:
        start, stop = stop, stop + len(positions)
        offsets, strides = r.offsets[start:stop], r.strides[start:stop]
        places.append(Places(dict(zip(positions, offsets)), dict(zip(positions, strides))))
    return places
