"""How much of its tensors a graph must read."""

import math

from tilecore.graph.graph import Graph
from tilecore.graph.shifts import FULL_LIKE
from tilecore.values.shapes import Access, Shapes, box_span

_Box = tuple[int, tuple[tuple[int, int], ...]]  # its first element, and sizes by rising strides
_COMPARED = 64  # the largest boxes of one tensor


def elements_read(graph: Graph, shapes: Shapes) -> dict[str, int]:
    """For each tensor that has some, a lower bound on the elements that the result depends on."""
    if not all(map(all, shapes.inputs + shapes.outputs)):
        return {}
    whole = set(graph.outputs)
    for node in reversed(graph.nodes):
        if node in whole and node.op is not FULL_LIKE and (node.kind == "map" or node.op.reads_all):
            whole.update(node.sources)
    if not graph.has_views:
        return {x.name: math.prod(s) for x, s in zip(graph.inputs, shapes.inputs) if x in whole}
    boxes: dict[str, list[_Box]] = {}
    for node, access in zip(graph.inputs, shapes.input_accesses):
        if node in whole:
            boxes.setdefault(access.tensor, []).append(_box(access))
    return {tensor: _united(own) for tensor, own in boxes.items()}


def _box(access: Access) -> _Box:
    """Elements of the access, each once."""
    pairs = [(n, stride) for n, stride in zip(access.shape, access.strides) if n > 1 and stride]
    axes: list[tuple[int, int]] = []
    for stride, size in sorted((abs(stride), n) for n, stride in pairs):
        count, inner = axes[-1] if axes else (0, 1)
        if stride % inner == 0 and stride <= count * inner and box_span(axes[:-1]) <= inner:
            axes[-1] = ((size - 1) * stride // inner + count, inner)
        elif stride >= box_span(axes):
            axes.append((size, stride))
    return access.offset + sum(min(0, (n - 1) * stride) for n, stride in pairs), tuple(axes)


def _united(boxes: list[_Box]) -> int:
    kept: list[_Box] = []
    for box in sorted(boxes, key=_elements, reverse=True)[:_COMPARED]:
        if all(_are_apart(box, other) for other in kept):
            kept.append(box)
    return sum(map(_elements, kept))


def _are_apart(one: _Box, other: _Box) -> bool:
    """Whether they lie in different columns, for some length of a row."""
    beyond = max(first + box_span(axes) for first, axes in (one, other))
    for row in {beyond, *(stride for _, stride in one[1] + other[1])}:
        (a, a_end), (b, b_end) = sorted(
            (first % row, first % row + box_span(each for each in axes if each[1] % row))
            for first, axes in (one, other)
        )
        if a_end <= b and b_end <= a + row:
            return True
    return False


def _elements(box: _Box) -> int:
    return math.prod(size for size, _ in box[1])
