"""The match: does every reduction run along the trailing axes, or along all the others?"""

from collections.abc import Sequence

import attrs

from tilecore.plugin import COMBINE, Decline, Graph, Node, at_launch, region
from tilecore.strategies.matching import anchor_names


@attrs.frozen(eq=False)
class Roles:
    """A graph on [rows, columns]. The `trailing` axes make a row, and all others count the rows."""

    trailing: int
    column_folds: tuple[Node, ...]  # they give one result for each column
    column_outputs: tuple[int, ...]  # the positions of the outputs that are made of those
    row_outputs: tuple[int, ...]  # and of the others
    dropped: frozenset[Node]  # per-row values whose shapes leave out the trailing axes

    def is_parameter(self, node: Node) -> bool:
        """Whether an input is the same for every row, at any size."""
        lacks_rows = node not in self.dropped and _at_most(node.rank, self.trailing)
        return node.single or lacks_rows


def roles_of(graph: Graph) -> Roles:
    folds = graph.anchors
    if not folds or any(node.kind != "fold" or node.op.name not in COMBINE for node in folds):
        raise _unrelated(f"not {anchor_names(graph)}")
    trailing = _trailing(folds[0].params["axes"], folds[0].operands[0].rank)
    for fold in folds:
        if not _takes_a_side(fold.params["axes"], fold.operands[0].rank, trailing):
            raise _unrelated(f"and its {fold.op.name} runs along other axes")
    column_folds = tuple(fold for fold in folds if _is_leading(fold.params["axes"]))
    if any(node.kind == "map" and node.op.shape is not None for node in graph.nodes):
        raise _unrelated("without an explicit broadcast")
    names = graph.output_names
    if any(node.counted for node in graph.inputs) or len(set(names)) < len(names):
        raise _unrelated("of whole tensors")

    leaves = [set(region([output])[0]) for output in graph.outputs]
    columns = tuple(at for at, own in enumerate(leaves) if not own.isdisjoint(column_folds))
    rows = tuple(at for at in range(len(leaves)) if at not in columns)
    row_folds = set(folds) - set(column_folds)
    if not columns or not (rows or row_folds):
        raise _unrelated("and this graph has only one of the two")
    terms = region([fold.operands[0] for fold in folds])[0]
    if any(leaves[at] & row_folds for at in columns) or not set(terms).isdisjoint(column_folds):
        raise _unrelated("where no row needs the result of a column")

    # A reduction without keepdims lines its rows up with the last axes of what it meets.
    dropping = {fold for fold in row_folds if not fold.params["keepdims"]}
    short = [graph.outputs[at] for at in rows if leaves[at] & dropping]
    whole = [each for each in graph.outputs if each not in short]
    dropped, kept = (
        {node for nodes in region(ends) for node in nodes}
        for ends in (short, [*whole, *(fold.operands[0] for fold in folds)])
    )
    if any(not node.single for node in dropped & kept) or (dropped & row_folds) != dropping:
        raise _unrelated("where a row's result keeps its axes (keepdims=True) to be broadcast")
    return Roles(trailing, column_folds, columns, rows, frozenset(dropped - kept))


def _unrelated(why: str) -> Decline:
    return Decline(f"it supports reductions of rows and of columns, {why}", kind="unrelated")


@at_launch
def _trailing(axes: Sequence[int], rank: int) -> int:
    """How many trailing axes there are, if these are all the trailing ones or all the others."""
    return rank - len(axes) if len(axes) > 0 and axes[0] == 0 else len(axes)


@at_launch
def _takes_a_side(axes: Sequence[int], rank: int, trailing: int) -> bool:
    leading = rank - trailing
    if leading < 1 or trailing < 1 or len(axes) == 0:
        return False
    if axes[0] == 0:
        return len(axes) == leading and axes[-1] == leading - 1
    return len(axes) == trailing and axes[0] == leading


@at_launch
def _is_leading(axes: Sequence[int]) -> bool:
    return axes[0] == 0


@at_launch
def _at_most(rank: int, most: int) -> bool:
    return rank <= most
