"""Other spellings of `keepdims`: `total[..., None]`, `top[:, 0]`, `expand_dims` and `squeeze`.

Each is traced as if the folds behind it had been written that way, and the inputs behind it had
been given with those axes, so graphs need no reshape.
"""

from typing import Any

import numpy as np

from tilecore.graph.graph import Node, region
from tilecore.graph.trace.builder import Builder
from tilecore.values.shapes import Shape, normal_axes

Axes = tuple[int, ...]


def with_keepdims(builder: Builder, node: Node, axes: Axes, keepdims: bool) -> Node | None:
    """`node` with `axes` restored or dropped, if it is made of folds along them and of inputs."""
    leaves, maps = region([node])
    wanted = {"axes": axes, "keepdims": not keepdims}
    folds = [leaf for leaf in leaves if leaf.kind == "fold" and leaf.params == wanted]
    inputs = [leaf for leaf in leaves if leaf.kind == "input" and keepdims]
    others = [leaf for leaf in leaves if leaf not in inputs]
    if (
        not (folds or any(leaf.rank == node.rank for leaf in inputs))
        or any(leaf.rank != (node.rank if leaf in folds else 0) for leaf in others)
        or any(each.op.shape is not None for each in maps)
    ):
        return None
    new: dict[Any, Node] = {
        fold: builder.add(fold.op, fold.args, wanted | {"keepdims": keepdims}) for fold in folds
    }
    old = [axis for axis in range(node.rank + len(axes)) if axis not in axes]
    for leaf in inputs:
        if leaf.rank == node.rank and (leaf.rank or not folds):
            new[leaf] = builder.with_unit_axes(leaf, axes)
        elif leaf.rank:  # broadcasting supplies the axes before its first
            first = old[-leaf.rank]
            new[leaf] = builder.with_unit_axes(leaf, [at - first for at in axes if at > first])
    for each in maps:
        new[each] = builder.add(each.op, [new.get(arg, arg) for arg in each.args], each.params)
    return new[node]


def indexed_axes(key: Any, rank: int) -> tuple[Axes, bool] | None:
    """The axes that an index only adds (True), or only takes the first element of (False)."""
    parts = list(key) if isinstance(key, tuple) else [key]
    added = sum(part is None for part in parts)
    gap = next((at for at, part in enumerate(parts) if part is Ellipsis), len(parts))
    del parts[gap : gap + 1]
    parts[gap:gap] = [slice(None)] * (rank + added - len(parts))
    marked = {at: p for at, p in enumerate(parts) if not isinstance(p, slice) or p != slice(None)}
    if added:
        plain = len(marked) == added
    else:
        plain = all(type(part) is int and part in (0, -1) for part in marked.values())
    return (tuple(marked), added > 0) if plain and len(parts) == rank + added else None


def added_axes(shape: Shape, target: Shape) -> Axes | None:
    """The axes of size 1 that make `target` of `shape`, if that is all it takes."""
    rest, added = list(shape), []
    for axis, size in enumerate(target):
        if rest[:1] == [size]:
            del rest[0]
        else:
            added.append(axis)
    return None if rest or any(target[axis] != 1 for axis in added) else tuple(added)


def expanded_axes(axis: Any, rank: int) -> Axes:
    """The axes that `np.expand_dims` adds."""
    return normal_axes(axis, rank + np.size(axis))
