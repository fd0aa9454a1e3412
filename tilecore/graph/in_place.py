"""Inputs that a function updates and returns. Such an output is its input's memory."""

from collections.abc import Mapping

import attrs
import numpy as np

from tilecore.graph.graph import Graph, Node, needed_by, rewired
from tilecore.graph.indexing import COMBINE_AT, PUT, TAKE
from tilecore.graph.primitive import Primitive
from tilecore.values.dtypes import Array
from tilecore.values.frozen import FrozenMap
from tilecore.values.shapes import Shape


def _placed(base: Array, new: Array, *, start: Shape, steps: Shape) -> Array:
    result = np.array(base)
    result[tuple(slice(at, at + n * by, by) for at, n, by in zip(start, new.shape, steps))] = new
    return result


# An input, with a tensor of the same rank written into a slice of it. It is always in place:
# a plain graph stores that tensor with the slice's offset and strides, and reads no base.
PUT_SLICE = Primitive(
    "put_slice", _placed, lambda base, new, **_: base, rounding="select", exact=True
)


def is_in_place(node: Node) -> bool:
    return node.op is PUT_SLICE or (node.op in (PUT, COMBINE_AT) and "in_place" in node.params)


def updated_inputs(graph: Graph) -> dict[str, str]:
    """For each output that is updated in place, the input whose memory it is."""
    found: dict[str, str] = {}
    for name, node in zip(graph.output_names, graph.outputs):
        if is_in_place(node) and node.operands[0].tensor not in found.values():
            found[name] = node.operands[0].tensor
    return found


def may_overwrite(graph: Graph, source: Node, write: Node) -> bool:
    """Whether nothing needs the old values of `source` once `write` has begun."""
    if write.op not in (PUT, COMBINE_AT) or source in graph.outputs:
        return False
    before = needed_by(write.operands, graph.nodes)
    users = [node for node in graph.nodes if source in node.operands and node is not write]
    is_base = write.operands[0] is source and source not in write.operands[1:]
    return is_base and all(node.op is TAKE and node in before for node in users)


def marked(graph: Graph, returned: Mapping[Node, int]) -> Graph:
    """`returned` has the inputs that the function returns, with their places among the outputs."""
    finals = {source: graph.outputs[at] for source, at in returned.items()}
    writes = [final for source, final in finals.items() if may_overwrite(graph, source, final)]
    if not writes:
        return graph
    new: dict[Node, Node] = {}
    for node in graph.nodes:
        changes = {"params": FrozenMap({**node.params, "in_place": True})} if node in writes else {}
        new[node] = rewired(node, new, **changes)
    outputs = tuple(new[node] for node in graph.outputs)
    return attrs.evolve(graph, nodes=tuple(new.values()), outputs=outputs)
