"""What holds for any sound record of `broadcast.single_split`."""

from collections.abc import Iterator

from tilecore.plugin import Plan, broadcast_strides, ceil_div, padded, product
from tilecore.strategies.agreement import at_least, broadcasting, equal, launched, within
from tilecore.strategies.broadcast.planner import BroadcastFacts


def broadcast_contradictions(plan: Plan, facts: BroadcastFacts) -> Iterator[str]:
    r = plan.data
    full, split = r.max_bro_shape, r.ub_split_idx
    yield from launched(r, "used_core_num", plan.block_dim)
    yield from within(
        r, rank=(1, len(full)), ub_split_idx=(0, r.rank - 1), main_core_num=(0, r.used_core_num)
    )
    yield from at_least(r, max_bro_shape=0, ub_factor=1, per_buf_bytes=facts.element_bytes)
    yield from broadcasting("input_shapes", r.input_shapes, full)
    chunks = ceil_div(full[split], r.ub_factor)
    yield from equal(
        r,
        max_bro_shape=padded(full[: r.rank], len(full), 1),
        num_inputs=len(facts.region.inputs),
        num_outputs=len(facts.region.stores),
        input_strides=[broadcast_strides(shape) for shape in r.input_shapes],
        output_shapes=[full] * len(facts.region.stores),
        output_strides=[broadcast_strides(full)] * len(facts.region.stores),
        ub_outer=chunks,
        total_tiles=product(full[:split]) * chunks if product(full) else 0,
    )
    if not r.total_tiles:  # otherwise the audit names the elements that a wrong tail misses
        yield from equal(r, ub_tail=full[split] - (chunks - 1) * r.ub_factor if chunks else 0)
    if (dealt := (r.main_tiles - 1) * r.used_core_num + r.main_core_num) != r.total_tiles:
        yield (
            f"total_tiles is {r.total_tiles}, but main_tiles {r.main_tiles}, main_core_num "
            f"{r.main_core_num} and used_core_num {r.used_core_num} add up to {dealt}"
        )
