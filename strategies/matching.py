"""Reasons that several families give for a graph that is not theirs."""

from tilecore.plugin import Decline, Graph, Node, Primitive


def require_only_maps(graph: Graph) -> None:
    if graph.anchors:
        raise Decline(
            f"it serves elementwise graphs, and this one has {anchor_names(graph)}",
            kind="unrelated",
        )


def only_anchor(graph: Graph, *served: Primitive) -> Node:
    """The graph's one operation that is not elementwise, if it is one of these."""
    if len(graph.anchors) != 1 or graph.anchors[0].op not in served:
        names = " or ".join(op.name for op in served)
        count = f" ({len(graph.anchors)} in all)" if len(graph.anchors) > 1 else ""
        raise Decline(
            f"it serves one {names}, and this graph has {anchor_names(graph)}{count}",
            kind="unrelated",
        )
    return graph.anchors[0]


def anchor_names(graph: Graph) -> str:
    """The graph's operations that are not elementwise, in words."""
    names = dict.fromkeys(node.op.name for node in graph.anchors)
    return ", ".join(names) or "elementwise operations alone"
