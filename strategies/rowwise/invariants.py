"""What holds for any sound record of the row-wise strategies."""

from collections.abc import Iterator

from tilecore.plugin import Plan, padded
from tilecore.strategies.agreement import COPIES, at_least, broadcasting, equal, launched, within
from tilecore.strategies.rowwise.record import MAX_RANK, RowwiseFacts, RowwiseTilingData
from tilecore.strategies.rowwise.space import FOLDED, KEPT, count_along, tiles_along


def resident_contradictions(plan: Plan[RowwiseTilingData], facts: RowwiseFacts) -> Iterator[str]:
    yield from _tiles(plan, facts)
    yield from within(plan.data, chunks=(1, 1), splits=(1, 1))


def streamed_contradictions(plan: Plan[RowwiseTilingData], facts: RowwiseFacts) -> Iterator[str]:
    yield from _tiles(plan, facts)
    yield from within(plan.data, splits=(1, 1))


def split_contradictions(plan: Plan[RowwiseTilingData], facts: RowwiseFacts) -> Iterator[str]:
    r = plan.data
    yield from _tiles(plan, facts)
    yield from within(r, splits=(2, r.chunks))
    yield from equal(r, used_cores=r.row_tiles * r.splits)


def _tiles(plan: Plan[RowwiseTilingData], facts: RowwiseFacts) -> Iterator[str]:
    r = plan.data
    yield from launched(r, "used_cores", plan.block_dim)
    yield from within(r, rank=(1, MAX_RANK), n_buffer_num=COPIES, keep_parameters=(0, 1))
    yield from at_least(r, shape=0)
    if not {*r.folded} <= {KEPT, FOLDED}:
        yield f"folded is {list(r.folded)}, not 0s and 1s"
    if r.rank > 1 and 1 in r.shape[: r.rank]:
        yield f"rank {r.rank} counts an unused axis of the shape {list(r.shape)}"
    if not all(1 <= step <= max(1, size) for step, size in zip(r.tile, r.shape)):
        yield f"tile is {list(r.tile)}, which does not fit in the shape {list(r.shape)}"
    if facts.has_views:
        yield from at_least(r, staging_bytes=2 * facts.block_bytes)
        for own in r.tensor_shapes:
            if not all(0 <= size <= whole for size, whole in zip(own, r.shape)):
                yield f"tensor_shapes has {list(own)}, which does not fit in {list(r.shape)}"
    else:
        yield from broadcasting("tensor_shapes", r.tensor_shapes, r.shape)
    yield from equal(
        r,
        shape=padded(r.shape[: r.rank], MAX_RANK, 1),
        folded=padded(r.folded[: r.rank], MAX_RANK, KEPT),
        rows=count_along(r.shape, r.folded, KEPT),
        row_length=count_along(r.shape, r.folded, FOLDED),
        row_tiles=tiles_along(r.shape, r.tile, r.folded, KEPT),
        chunks=tiles_along(r.shape, r.tile, r.folded, FOLDED),
    )
