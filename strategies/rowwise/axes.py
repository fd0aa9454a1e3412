"""The match: do all folds run along the same axes, and do their results return to their rows?"""

from collections.abc import Mapping

import attrs

from tilecore.plugin import COMBINE, Decline, Graph, Node, region
from tilecore.strategies.matching import anchor_names

Axes = tuple[int, ...]  # counted from the end, since that is how numpy lines shapes up
_HINT = "folds must share their axes, and keep them (keepdims=True) to be broadcast back"


@attrs.frozen(eq=False)
class Alignment:
    """How a graph's values lie in the space of `rank` axes that its folds work in."""

    rank: int
    folded: Axes
    axes: Mapping[Node, Axes]  # of each value that an output needs
    per_row: frozenset[Node]  # the values that, at any size, are constant along a row

    def drops_axes(self, node: Node) -> bool:
        """Whether its shape leaves out folded axes that lie among its own."""
        return node in self.axes and self.axes[node] != _last(node.rank)


def align(graph: Graph) -> Alignment:
    folded = _common_axes(graph)
    axes: dict[Node, Axes] = {}

    def place(node: Node, where: Axes) -> None:
        if axes.setdefault(node, where) != where and not node.single:
            raise Decline(f"{node.name} is used both with and without the folded axes; {_HINT}")

    for output in graph.outputs:
        leaves, _ = region([output])
        dropped = any(_result_axes(leaf) != _last(leaf.rank) for leaf in leaves if _is_fold(leaf))
        place(output, _last(output.rank, folded if dropped else ()))
    for node in reversed(graph.nodes):
        if node not in axes:
            continue
        if _is_fold(node) and axes[node] != _result_axes(node):
            raise Decline(
                f"the result of {node.op.name} is broadcast across rows, not along them; {_HINT}"
            )
        for source in node.sources:
            own = _last(source.rank) if _is_fold(node) else axes[node]
            place(source, own[len(own) - source.rank :])

    per_row: set[Node] = set()
    for node in filter(axes.__contains__, graph.nodes):
        is_map = node.kind == "map" and node.op.shape is None
        from_rows = is_map and per_row.issuperset(node.sources)
        if from_rows or _is_fold(node) or node.single or not {*axes[node]} & {*folded}:
            per_row.add(node)
    rank = max((-where[0] for where in axes.values() if where), default=1)
    return Alignment(rank, folded, axes, frozenset(per_row))


def _common_axes(graph: Graph) -> Axes:
    folds = graph.anchors
    if not folds or not all(_is_fold(node) and node.op.name in COMBINE for node in folds):
        raise Decline(
            f"it serves folds that return to their rows, not {anchor_names(graph)}",
            kind="unrelated",
        )
    found = list(dict.fromkeys(map(_folded_axes, folds)))
    if len(found) > 1:
        raise Decline(f"the folds run along different axes: {list(found[0])} and {list(found[1])}")
    for fold in folds:
        if any(node.op.shape is not None for node in region(fold.operands)[1]):
            raise Decline(f"its {fold.op.name} folds an explicit broadcast")
    leaves, _ = region(graph.outputs)
    if len(folds) == 1 and leaves == [*folds]:
        raise Decline(
            f"its {anchor_names(graph)} is a plain reduction: nothing returns to the rows"
        )
    return found[0]


def _is_fold(node: Node) -> bool:
    return node.kind == "fold"


def _folded_axes(fold: Node) -> Axes:
    return tuple(axis - fold.operands[0].rank for axis in fold.params["axes"])


def _result_axes(fold: Node) -> Axes:
    return _last(fold.rank, () if fold.params["keepdims"] else _folded_axes(fold))


def _last(count: int, without: Axes = ()) -> Axes:
    axes = [axis for axis in range(-count - len(without), 0) if axis not in without]
    return tuple(axes[len(axes) - count :])
