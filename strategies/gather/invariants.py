"""What holds for any sound record of the gather family."""

from collections.abc import Iterator

from tilecore.plugin import Plan, ceil_div
from tilecore.strategies.agreement import COPIES, at_least, equal, launched, within


def rows_contradictions(plan: Plan, facts: object) -> Iterator[str]:
    r = plan.data
    yield from _strips(plan)
    blocks, strips = ceil_div(r.count, r.tile_indices), ceil_div(r.inner, r.tile_columns)
    yield from equal(r, tiles=r.outer * blocks * strips)


def resident_contradictions(plan: Plan, facts: object) -> Iterator[str]:
    r = plan.data
    yield from _blocks(plan)
    yield from at_least(r, tile_tables=1, pitch=min(r.tile_indices, r.count) * r.inner)
    groups, blocks = ceil_div(r.outer, r.tile_tables), ceil_div(r.count, r.tile_indices)
    yield from within(r, table_copies=COPIES, index_parts=(1, blocks))
    yield from equal(r, tiles=groups * blocks)


def scatter_contradictions(plan: Plan, facts: object) -> Iterator[str]:
    r = plan.data
    yield from _strips(plan)
    yield from at_least(r, index_parts=1, flat_run=1)
    yield from equal(r, jobs=r.index_parts * ceil_div(r.inner, r.tile_columns))


def csr_contradictions(plan: Plan, facts: object) -> Iterator[str]:
    r = plan.data
    yield from _strips(plan)
    yield from at_least(r, flat_run=1)
    yield from equal(r, tiles=ceil_div(r.rows + r.nonzeros, r.tile_indices))
    yield from within(r, path_cores=(min(1, r.tiles), min(r.tiles, r.used_cores)))


def _blocks(plan: Plan) -> Iterator[str]:
    yield from launched(plan.data, "used_cores", plan.block_dim)
    yield from within(plan.data, n_buffer_num=COPIES)
    yield from at_least(plan.data, rows=0, inner=0, tile_indices=1)


def _strips(plan: Plan) -> Iterator[str]:
    r = plan.data
    yield from _blocks(plan)
    yield from at_least(r, tile_columns=1, pitch=max(1, min(r.tile_columns, r.inner)))
