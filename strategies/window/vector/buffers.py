"""The buffers of a window in UB, which the planner budgets and the kernel allocates."""

from collections.abc import Sequence

import attrs

from tilecore.plugin import FusedRegion, Node, align_up, product
from tilecore.strategies.window.facts import Fusion, finishing_bytes
from tilecore.strategies.window.geometry import (
    BATCH,
    FILTERS,
    GROUPS,
    HEIGHT,
    WIDTH,
    Geometry,
    Sizes,
    span,
    times,
)

FEW_WEIGHTS = 32  # up to here, an instruction for each beats a fold
# No instruction reduces products of integers, and more steps than this are too slow to audit.
MOST_INTEGER_TAPS = 1024


@attrs.frozen(kw_only=True)
class VectorFacts:
    fusion: Fusion
    geometry: Geometry
    depthwise: bool  # it supports no other convolution
    image: Node | None  # the one tensor that the image is made from; `before` loads several
    before: FusedRegion  # elementwise work on the image, before it is padded
    stages: bool  # the input is copied after loading, for the prologue or to be padded or widened
    counts_taps: bool  # an average whose divisor varies
    is_integer: bool
    lanes: int  # elements that make whole blocks in every buffer
    block_bytes: int
    scratch_bytes: int
    input_bytes: int  # of one element
    weight_bytes: int


@attrs.frozen
class Rooms:
    """Elements in each buffer, or 0 where there is none."""

    input: int
    patch: int  # the input with its pads, in the accumulator's dtype
    weights: int  # as loaded, and again in the accumulator's dtype
    flipped: int  # a filter's taps in reverse, and as many 4-byte indices that reverse them
    columns: int  # a pooling's patch, folded down the window
    partial: int  # one part's fold, before it joins the results
    counts: int  # in each of three lines of 4-byte elements


def rooms_for(sizes: Sizes, tile: Sequence[int], part: Sequence[int], facts: VectorFacts) -> Rooms:
    lanes = facts.lanes
    planes = times(tile[BATCH], tile[GROUPS])
    rows = span(sizes.down, tile[HEIGHT], part[0])
    columns = span(sizes.across, tile[WIDTH], part[1])
    pools = facts.geometry.weights < 0
    inside = times(min(rows, sizes.down.size), align_up(min(columns, sizes.across.size), lanes))
    patch = times(planes, times(rows, columns)) if facts.stages else 0
    filters = 1 if facts.geometry.causal else times(tile[GROUPS], tile[FILTERS])
    weights = 0 if pools else times(filters, times(part[0], align_up(part[1], lanes)))
    lines = times(planes, tile[HEIGHT]) if pools else 0
    folds = part[1] > 1 if pools else times(part[0], part[1]) > FEW_WEIGHTS
    partial = times(1, product(tile)) if folds and in_parts(sizes, part) else 0
    return Rooms(
        input=times(planes, inside),
        patch=align_up(patch, lanes),
        weights=weights,
        flipped=weights if facts.geometry.causal else 0,
        columns=align_up(times(lines, columns), lanes),
        partial=align_up(partial, lanes),
        counts=align_up(max(tile[HEIGHT], tile[WIDTH]), lanes) if facts.counts_taps else 0,
    )


def in_parts(sizes: Sizes, part: Sequence[int]) -> bool:
    """Whether a result builds up over several channels, or several parts of a window."""
    return sizes.source[FILTERS] > 1 or part[0] < sizes.down.taps or part[1] < sizes.across.taps


def before_copies(facts: VectorFacts, copies: int) -> int:
    """A prologue that loads nothing itself needs one."""
    return 1 if facts.input_bytes > 0 else copies


def ub_bytes(
    sizes: Sizes, tile: Sequence[int], part: Sequence[int], copies: int, facts: VectorFacts
) -> int:
    rooms = rooms_for(sizes, tile, part, facts)
    moved = rooms.input * facts.input_bytes + rooms.weights * facts.weight_bytes
    wide = rooms.patch + rooms.weights + rooms.flipped + rooms.columns + rooms.partial
    own = copies * moved + wide * facts.fusion.accumulator_bytes
    own += align_up(rooms.input, facts.block_bytes) * facts.before.element_bytes(
        before_copies(facts, copies)
    )
    own += 4 * (rooms.flipped + 3 * rooms.counts)
    return own + finishing_bytes(sizes, tile, copies, facts.fusion)
