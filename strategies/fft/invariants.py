"""What holds for any sound record of the FFT strategies."""

from collections.abc import Iterator

from tilecore.plugin import Plan, padded, product
from tilecore.strategies.agreement import COPIES, at_least, equal, launched, within
from tilecore.strategies.fft.passes import passes_of
from tilecore.strategies.fft.planner import MAX_PASSES, MAX_STAGES, FftData, FftFacts


def direct_contradictions(plan: Plan[FftData], facts: FftFacts) -> Iterator[str]:
    yield from equal(plan.data, size=plan.data.length)
    yield from _passes(plan)


def bluestein_contradictions(plan: Plan[FftData], facts: FftFacts) -> Iterator[str]:
    yield from at_least(plan.data, length=1, size=2 * plan.data.length - 1)
    yield from _passes(plan)


def _passes(plan: Plan[FftData]) -> Iterator[str]:
    r = plan.data
    yield from launched(r, "used_cores", plan.block_dim)
    yield from within(r, n_buffer_num=COPIES, passes=(1, MAX_PASSES))
    yield from at_least(r, outer=0, inner=0, size=1, tile_points=1)
    if product(lengths := list(r.pass_lengths[: r.passes])) != r.size:
        yield f"size is {r.size}, but the {r.passes} passes have the pass_lengths {lengths}"
    passes = passes_of(r)
    for each in passes:
        stages = list(each.radices)
        if product(stages) != each.length or any(n > 4 and n % 2 == 0 for n in stages):
            yield f"radices has {stages}, which are no stages for a pass of {each.length} points"
        if not 1 <= each.width <= r.tile_points // each.length:
            yield (
                f"pass_widths has {each.width}, but tile_points {r.tile_points} holds 1 to "
                f"{r.tile_points // each.length} transforms of {each.length} points"
            )
    yield from equal(
        r,
        pass_lengths=padded(lengths, MAX_PASSES, 0),
        pass_widths=padded([each.width for each in passes], MAX_PASSES, 0),
        radices=padded([radix for each in passes for radix in each.radices], MAX_STAGES, 0),
    )
