"""Reasons that several families give for a graph that is not theirs."""

from tilecore.plugin import Decline, Graph


def require_only_maps(graph: Graph) -> None:
    if graph.anchors:
        raise Decline(f"it serves elementwise graphs, and this one has {anchor_names(graph)}")


def anchor_names(graph: Graph) -> str:
    """The graph's operations that are not elementwise, in words."""
    names = dict.fromkeys(node.op.name for node in graph.anchors)
    return ", ".join(names) or "elementwise operations alone"
