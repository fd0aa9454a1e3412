"""Which folds can share one sweep over a row."""

import numpy as np

from tilecore.plugin import Graph, Node, kind_of
from tilecore.strategies.rowwise.axes import Alignment


def fold_levels(graph: Graph, alignment: Alignment, leaders: dict[Node, Node]) -> list[list[Node]]:
    """The folds by sweep: each needs only those of earlier sweeps, or its own leader."""
    needs: dict[Node, int] = {}
    levels: list[list[Node]] = []
    for node in graph.nodes:
        needs[node] = max((needs[source] for source in node.sources), default=0)
        if node in alignment.drops and folds_a_row(node, alignment):
            needs[node] = needs[leaders[node]] if node in leaders else needs[node] + 1
            if needs[node] > len(levels):
                levels.append([])
            levels[needs[node] - 1].append(node)
    return levels


def folds_a_row(node: Node, alignment: Alignment) -> bool:
    """A fold of a per-row value has one term: it only drops axes."""
    return node.kind == "fold" and node.operands[0] not in alignment.per_row


def online_leaders(graph: Graph, alignment: Alignment) -> dict[Node, Node]:
    """For each sum that can be corrected afterwards, the fold that it then need not wait for.

    These are sum((u - mean(u))^2), as in Welford's method, and sum(exp(u - max(u))).
    """
    leaders = {}
    for fold in graph.anchors:
        if fold.op.name in ("sum", "mean") and folds_a_row(fold, alignment):
            term = fold.operands[0]
            if term.op.reference is np.exp:
                leader = _subtracted(term.operands[0], "max")
            else:
                leader = _subtracted(term.operands[0], "mean") if _is_square(term) else None
            if leader is not None:
                leaders[fold] = leader
    return leaders


def _is_square(node: Node) -> bool:
    op, args = node.op.reference, node.args
    return (
        op is np.square
        or (op is np.multiply and args[0] is args[1])
        or (op is np.power and args[1] == 2)
    )


def _subtracted(node: Node, name: str) -> Node | None:
    """The fold, if `node` is `u - fold(u)` in floats."""
    if node.op.reference is not np.subtract or kind_of(node.dtype) != "float":
        return None
    term, fold = node.args
    if isinstance(fold, Node) and fold.kind == "fold" and fold.op.name == name:
        return fold if fold.operands[0] is term else None
    return None
