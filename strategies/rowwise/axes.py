"""The match: do all folds run along the same axes, and do their results return to their rows?"""

from collections.abc import Mapping, Sequence

import attrs

from tilecore.plugin import COMBINE, Decline, Graph, Node, at_launch, region
from tilecore.strategies.matching import anchor_names, folded_axes

Axes = tuple[int, ...]  # counted from the end, since that is how numpy lines shapes up
_HINT = "reductions must share their axes, and keep them (keepdims=True) to be broadcast back"
_NO_AXIS = 2**16  # further from the end than any


@attrs.frozen(eq=False)
class Alignment:
    """How a graph's values lie in the space of `rank` axes that its folds work in."""

    rank: int
    folded: Axes
    # For each value that an output needs: does its shape leave out folded axes among its own?
    drops: Mapping[Node, bool]
    per_row: frozenset[Node]  # the values that, at any size, are constant along a row


def align(graph: Graph) -> Alignment:
    folded = _common_axes(graph)
    least_rank = _rank_to_reach(folded)
    drops: dict[Node, bool] = {}

    def reaches(node: Node) -> bool:
        return node.rank >= least_rank

    def result_drops(node: Node) -> bool:
        return _is_fold(node) and not node.params["keepdims"] and reaches(node)

    def place(node: Node, dropping: bool) -> None:
        dropping = dropping and reaches(node)
        if drops.setdefault(node, dropping) != dropping and not node.single:
            raise Decline(f"{node.name} is used both with and without the reduced axes; {_HINT}")

    for output in graph.outputs:
        place(output, any(map(result_drops, region([output])[0])))
    for node in filter(drops.__contains__, reversed(graph.nodes)):
        if _is_fold(node) and drops[node] != result_drops(node):
            raise Decline(
                f"the result of {node.op.name} is broadcast across rows, not along them; {_HINT}"
            )
        for source in node.sources:
            place(source, drops[node] and not _is_fold(node))

    per_row: set[Node] = set()
    for node in filter(drops.__contains__, graph.nodes):
        if node.kind == "map" and node.op.shape is None:
            is_constant = per_row.issuperset(node.sources)
        else:
            is_constant = _is_fold(node) or node.single or drops[node] or not reaches(node)
        if is_constant:
            per_row.add(node)
    # No other value has more axes than these.
    ends = dict.fromkeys([*graph.outputs, *(fold.operands[0] for fold in graph.anchors)])
    ranks = [(node.rank, int(drops[node])) for node in ends if node in drops]
    return Alignment(_space_rank(ranks, folded), folded, drops, frozenset(per_row))


@at_launch
def _rank_to_reach(folded: Axes) -> int:
    """The least rank of a value that has a folded axis."""
    return -folded[-1] if folded else _NO_AXIS


@at_launch
def _space_rank(values: Sequence[tuple[int, int]], folded: Axes) -> int:
    """The axes that values span, given the rank of each and whether it drops the folded ones."""
    most = 1
    for rank, drops in values:
        span = rank
        if drops:
            for axis in reversed(folded):
                span += -axis <= span
        most = max(most, span)
    return most


def _common_axes(graph: Graph) -> Axes:
    folds = graph.anchors
    if not folds or not all(_is_fold(node) and node.op.name in COMBINE for node in folds):
        raise Decline(
            f"it supports reductions that are broadcast back, not {anchor_names(graph)}",
            kind="unrelated",
        )
    first, *others = map(folded_axes, folds)
    for each in others:
        if each != first:
            raise Decline(
                f"the reductions run along different axes: {list(first)} and {list(each)}"
            )
    for fold in folds:
        if any(node.op.shape is not None for node in region(fold.operands)[1]):
            raise Decline(f"its {fold.op.name} reduces an explicit broadcast")
    leaves, _ = region(graph.outputs)
    if len(folds) == 1 and leaves == [*folds] and not graph.has_views:
        raise Decline(f"its {anchor_names(graph)} is a plain reduction: nothing is broadcast back")
    return first


def _is_fold(node: Node) -> bool:
    return node.kind == "fold"
