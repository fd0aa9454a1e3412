"""What holds for any sound record of `view.strided`."""

from collections.abc import Iterator
from itertools import pairwise

from tilecore.plugin import Plan, ceil_div
from tilecore.strategies.agreement import COPIES, at_least, launched, within
from tilecore.strategies.view.record import Section, ViewFacts, ViewTilingData
from tilecore.strategies.view.windows import window_pitches


def view_contradictions(plan: Plan[ViewTilingData], facts: ViewFacts) -> Iterator[str]:
    r = plan.data
    yield from launched(r, "used_cores", plan.block_dim)
    yield from within(r, n_buffer_num=COPIES)
    yield from at_least(r, buffer_elements=1, in_bytes=0, out_bytes=0)
    yield from at_least(r, widths=0, leads=0, run_strides=0, places=0)
    for number, section in enumerate(facts.sections):
        shape, tile = list(r.shapes[number]), list(r.tiles[number])
        if not all(size >= 0 and 1 <= step <= max(1, size) for size, step in zip(shape, tile)):
            yield f"tiles has {tile}, which does not fit in the shape {shape}"
        if not 0 <= r.row_axes[number] < len(tile):
            yield f"row_axes has {r.row_axes[number]}, but there are {len(tile)} axes"
        if not 0 <= r.first_cores[number] < r.used_cores:
            yield f"first_cores has {r.first_cores[number]}, but used_cores is {r.used_cores}"
        yield from _windows(r, facts, section, tile)


def _windows(
    r: ViewTilingData, facts: ViewFacts, section: Section, tile: list[int]
) -> Iterator[str]:
    """Accesses that share a window agree about it, one of them moves it, and windows lie apart."""
    spans, followers = {}, {}
    for at, operand in enumerate(facts.operands_of(section), section.start):
        width, lead, run_stride, place = r.widths[at], r.leads[at], r.run_strides[at], r.places[at]
        if operand.is_scalar or not width:
            if width or lead or run_stride or place or any(r.pitches[at]):
                yield f"access {at} has no window, but an entry of its window is not 0"
            continue
        if lead >= width:
            yield f"leads has {lead} for access {at}, but widths has {width}"
        size, strides = operand.element_bytes, r.strides[at]
        lanes = ceil_div(facts.block_bytes, size)
        pitches, count = window_pitches(tile, strides, width, run_stride, lanes)
        if list(r.pitches[at]) != pitches:
            yield f"pitches has {list(r.pitches[at])} for access {at}, but the rest imply {pitches}"
        window = (operand.tensor, r.offsets[at] - lead, strides, width, run_stride, place)
        if lead and operand.is_output and not _follows(r, facts, at):
            yield f"leads has {lead} for access {at}, which does not follow the store before it"
        if lead:
            followers[window] = at
        else:
            spans[window] = (operand.is_output, place * size, (place + count) * size, at)
    for window, at in followers.items():
        if window not in spans:
            yield f"access {at} lies in a window that no access with a lead of 0 moves"
    for (side, _, stop, one), (next_side, start, _, other) in pairwise(sorted(spans.values())):
        if side == next_side and start < stop:
            yield f"places has the windows of accesses {one} and {other} in the same bytes"


def _follows(r: ViewTilingData, facts: ViewFacts, at: int) -> bool:
    """Whether this store comes next in the window of the store before it."""
    is_shared = at in facts.followers and r.places[at - 1] == r.places[at]
    return is_shared and r.leads[at - 1] < r.leads[at]
