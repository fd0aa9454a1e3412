"""Which loops of a walk run along the axes that a fold reduces."""

from collections.abc import Sequence

from tilecore.graph.accesses.walks import Loop, Walk, strides_of
from tilecore.graph.graph import Node
from tilecore.graph.sizes import Terms, step_along
from tilecore.values import expr
from tilecore.values.expr import Term

Factors = dict[Term, Terms]  # how extents are split, so that all folds of one axis agree


def factored(factors: Factors, extent: Term) -> Terms:
    parts = factors.get(extent)
    return tuple(x for part in parts for x in factored(factors, part)) if parts else (extent,)


def on_idle_loops(
    factors: Factors, walk: Walk, along: Sequence[int], source: Node, in_one: bool
) -> tuple[Walk, list[int]] | None:
    """Fold with the loops that the result is broadcast along, as `keepdims` does."""
    idle = [at for at, live in enumerate(walk.live) if not live and walk.extents[at] != 1]
    places: list[int] = []
    for axis in along:
        runs = (idle[a:b] for a in range(len(idle)) for b in range(a + 1, len(idle) + 1))
        for run in runs:
            extents = tuple(walk.extents[at] for at in run)
            if expr.multiply(*extents) == walk.frame[axis] and (len(run) == 1 or not in_one):
                break
        else:  # the result meets a part of its row, so loops of other extents give way
            extents = (walk.frame[axis],) if in_one else factored(factors, walk.frame[axis])
            if len(idle) < len(extents):
                return None
            run = idle[-len(extents) :]
            for at, extent in zip(run, extents):
                own = (Loop(extent, None, not in_one, source), walk.steps[at])
                walk = walk.with_loops(at, at + 1, [own])
        if len(run) > 1:
            factors.setdefault(walk.frame[axis], extents)
        for at, stride in zip(run, strides_of(extents)):
            walk = walk.with_loops(
                at, at + 1, [(walk.loops[at], step_along(len(walk.frame), axis, stride))]
            )
        idle = [at for at in idle if at not in run]
        places += run
    return (walk, sorted(places)) if places else None


def on_new_loops(
    factors: Factors, walk: Walk, along: Sequence[int], source: Node, in_one: bool
) -> tuple[Walk, list[int]]:
    """Each folded axis gets loops of its own, before those of the axes that follow it."""
    places: list[int] = []
    for axis in along:
        extents = (walk.frame[axis],) if in_one else factored(factors, walk.frame[axis])
        later = (
            at
            for at, step in enumerate(walk.steps)
            if at > max(places, default=-1) and any(each != 0 for each in step[axis + 1 :])
        )
        at = next(later, len(walk.loops))
        new = [
            (
                Loop(n, None, not in_one, source),
                step_along(len(walk.frame), axis, stride * (n != 1)),
            )
            for n, stride in zip(extents, strides_of(extents))
        ]
        walk = walk.with_loops(at, at, new)
        places += range(at, at + len(new))
    return walk, places
