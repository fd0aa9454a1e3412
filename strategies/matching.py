"""What the matches of several families share: reasons to decline, and the axes of a fold."""

from collections.abc import Sequence

from tilecore.plugin import Decline, Graph, Node, Primitive, at_launch


def require_only_maps(graph: Graph) -> None:
    if graph.anchors:
        raise Decline(
            f"it supports elementwise graphs, and this one has {anchor_names(graph)}",
            kind="unrelated",
        )


def only_anchor(graph: Graph, *served: Primitive) -> Node:
    """The graph's one operation that is not elementwise, if it is one of these."""
    if len(graph.anchors) != 1 or graph.anchors[0].op not in served:
        names = " or ".join(op.name for op in served)
        count = f" ({len(graph.anchors)} in all)" if len(graph.anchors) > 1 else ""
        raise Decline(
            f"it supports one {names}, and this graph has {anchor_names(graph)}{count}",
            kind="unrelated",
        )
    return graph.anchors[0]


def anchor_names(graph: Graph) -> str:
    """The graph's operations that are not elementwise, in words."""
    names = dict.fromkeys(node.op.name for node in graph.anchors)
    return ", ".join(names) or "elementwise operations alone"


def folded_axes(fold: Node) -> tuple[int, ...]:
    """A fold's axes, counted from the end, since that is how numpy lines shapes up."""
    return _from_end(fold.params["axes"], fold.operands[0].rank)


@at_launch
def _from_end(axes: Sequence[int], rank: int) -> tuple[int, ...]:
    return tuple([axis - rank for axis in axes])


@at_launch
def axis_flags(axes: Sequence[int], rank: int) -> tuple[bool, ...]:
    """For each of `rank` axes, whether it is one of these, which count from the end."""
    flags = [False] * rank
    for axis in axes:
        if axis >= -rank:
            flags[axis] = True
    return tuple(flags)
