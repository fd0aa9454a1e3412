"""Other spellings of `keepdims`: `total[..., None]`, `top[:, 0]`, `expand_dims` and `squeeze`.

Each is traced as if the folds behind it had been written that way, and the inputs behind it had
been given with those axes. That needs no sizes, so such a graph broadcasts freely at run time.
"""

from collections.abc import Sequence
from itertools import combinations, islice
from typing import Any

from tilecore.graph.graph import Node, region
from tilecore.graph.sizes import Terms
from tilecore.graph.structural import EXPAND
from tilecore.graph.trace.builder import Builder
from tilecore.values import expr
from tilecore.values.guards import Guards

Axes = tuple[int, ...]
_TRIED = 20  # choices among the sizes of 1. Any other is an ordinary reshape.


def with_keepdims(builder: Builder, node: Node, axes: Axes, keepdims: bool) -> Node | None:
    """`node` with `axes` restored or dropped, if it is made of folds along them and of inputs."""
    leaves, maps = region([node])
    wanted = {"axes": axes, "keepdims": not keepdims}
    folds = [leaf for leaf in leaves if leaf.kind == "fold" and leaf.params == wanted]
    inputs = [leaf for leaf in leaves if _is_given(leaf) and keepdims]
    others = [leaf for leaf in leaves if leaf not in inputs]
    if (
        not (folds or any(leaf.rank == node.rank for leaf in inputs))
        or any(leaf.rank != (node.rank if leaf in folds else 0) for leaf in others)
        or any(each.op.shape is not None for each in maps)
    ):
        return None
    new: dict[Any, Node] = {
        fold: builder.add(fold.op, fold.args, fold.params | {"keepdims": keepdims})
        for fold in folds
    }
    for leaf in inputs:
        if leaf.rank == node.rank and (leaf.rank or not folds):
            new[leaf] = builder.with_unit_axes(leaf, axes)
        elif leaf.rank:  # broadcasting supplies the axes before its first
            first = [at for at in range(node.rank + len(axes)) if at not in axes][-leaf.rank]
            new[leaf] = builder.with_unit_axes(leaf, [at - first for at in axes if at > first])
    for each in maps:
        new[each] = builder.add(each.op, [new.get(arg, arg) for arg in each.args], each.params)
    return new[node]


def first_axes(index: Sequence[Any]) -> Axes | None:
    """The axes that an index takes the first or last element of, if it takes all of the others."""
    marked = {at: part for at, part in enumerate(index) if part != slice(None)}
    is_plain = all(type(part) is int and part in (0, -1) for part in marked.values())
    return tuple(marked) if is_plain else None


def added_axes(guards: Guards, shape: Terms, target: Terms) -> Axes | None:
    """The axes, written as 1, that make `target` of `shape`, if that is all it takes."""
    if len(target) <= len(shape):
        return () if target == shape else None
    ones = [axis for axis, size in enumerate(target) if size == 1]
    for axes in reversed(list(islice(combinations(ones, len(target) - len(shape)), _TRIED))):
        rest = (size for axis, size in enumerate(target) if axis not in axes)
        if guards.holds(expr.all_of(*map(expr.equal, shape, rest))):
            return axes
    return None


def _is_given(node: Node) -> bool:
    return (node.operands[0] if node.op is EXPAND else node).kind == "input"
