"""The time that no tiling of a problem can beat."""

import math
from collections.abc import Iterable, Mapping, Sequence

from tilecore.cost.memory import memory_us, spilled_share
from tilecore.cost.work import cube_step_cycles, instructions_of
from tilecore.graph.graph import Graph, Node, region
from tilecore.graph.in_place import is_in_place
from tilecore.graph.maps import CAST
from tilecore.graph.shifts import FULL_LIKE
from tilecore.kernel.launch import Tensor
from tilecore.values.dtypes import itembits, itemsize, stored_bytes
from tilecore.values.hardware import Hardware
from tilecore.values.shapes import Shape


def bound_us(
    graph: Graph,
    shapes: Mapping[Node, Shape],
    tensors: Iterable[Tensor],
    elements_read: Mapping[str, int],
    hw: Hardware,
    in_model: bool,
) -> float:
    """One launch, then the longest of: moving each byte once, a round trip, the arithmetic."""
    read = written = 0
    picked = _picked(graph, shapes)
    partly = {} if graph.has_views else _partly_read(graph, shapes)
    updated = {  # no more of an input that is updated in place need move than its new rows
        node.operands[0].tensor: min(
            math.prod(shapes[each]) for each in (node.operands[0], node.operands[-1])
        )
        for node in graph.anchors
        if is_in_place(node)
    }
    outputs = list(zip(graph.output_names, graph.outputs))
    for tensor in tensors:
        if tensor.same_as and tensor.same_as not in updated:  # stores into a slice of it
            stores = (shapes[node] for name, node in outputs if name == tensor.name)
            updated[tensor.same_as] = sum(map(math.prod, stores))
        needed = max(elements_read.get(tensor.name, 0), partly.get(tensor.name, 0))
        needed = min(needed, picked.get(tensor.name, tensor.size))
        read += stored_bytes(needed, tensor.dtype) * (tensor.name not in updated)
        stored = updated[tensor.same_as] if tensor.same_as else tensor.size
        written += stored_bytes(stored, tensor.dtype) * (tensor.role == "output")
    # At best all of L2 is of use, and it works while HBM does.
    costs, spilled = hw.costs, spilled_share(read + written, hw.l2_bytes)
    missed = read * (spilled if in_model else 1) + written * spilled
    from_hbm = memory_us(missed, missed, hw) / costs.hbm_peak_factor
    moving = max(from_hbm, memory_us(read + written, 0, hw))
    cycles = 0.0
    if all(map(math.prod, shapes.values())):
        cycles = max(_product_cycles(graph, shapes, hw), _vector_cycles(graph, shapes, hw))
    # The shortest launch is one within a model, of a kernel that only loads or fills, and stores.
    fetch = costs.core_fetch_us + 2 * costs.step_fetch_us * bool(written)
    launch = costs.launch_us - max(0, costs.launch_us * costs.launch_overlap - fetch)
    round_trip = 2 * costs.latency_us * bool(read and written)
    return launch + costs.block_us + max(moving, round_trip, cycles / hw.clock_mhz)


def launch_us(moved: int, operations: int, hw: Hardware) -> float:
    """A first estimate of a launch that is not planned yet, from its bytes and its vector work."""
    cycles = operations / _lanes(4, hw)
    return hw.costs.launch_us + memory_us(moved, moved, hw) + cycles / (hw.clock_mhz or math.inf)


def _partly_read(graph: Graph, shapes: Mapping[Node, Shape]) -> dict[str, int]:
    """The least that is read of each input, through windows, pads and slices too."""
    sizes = {node: math.prod(shape) for node, shape in shapes.items()}
    needed = {node: sizes[node] for node in graph.outputs}
    for node in reversed(graph.nodes):
        count = needed.get(node, 0)
        if not count or node.op is FULL_LIKE:
            continue
        counts: Sequence[int] = ()
        if node.kind == "map":
            counts = [count * sizes[each] // sizes[node] for each in node.sources]
        elif node.op.name in ("pad", "crop"):
            counts = [count - max(0, sizes[node] - sizes[node.operands[0]])]
        elif node.op.reads and count == sizes[node]:
            counts = node.op.reads(*(shapes[each] for each in node.operands), **node.params)
        for operand, least in zip(node.sources, counts):
            needed[operand] = max(needed.get(operand, 0), least)
    return {node.tensor: needed.get(node, 0) for node in graph.inputs}


def _picked(graph: Graph, shapes: Mapping[Node, Shape]) -> dict[str, int]:
    """Each table that is read through indices alone, with the most elements that they pick."""
    counts: dict[str, int] = {}
    whole = {node.tensor for node in graph.outputs}
    for node in reversed(graph.nodes):
        places: Sequence[int] = ()
        if node.op.picks is not None:
            place, count = node.op.picks(*(shapes[each] for each in node.operands), **node.params)
            places = [place]
        elif node.kind == "map" and node.tensor in counts and node.tensor not in whole:
            places, count = range(len(node.sources)), counts[node.tensor]  # a computed table
        for at, each in enumerate(node.sources):
            if at in places:
                counts[each.tensor] = max(count, counts.get(each.tensor, 0))
            else:
                whole.add(each.tensor)
    return {table: count for table, count in counts.items() if table not in whole}


def _product_cycles(graph: Graph, shapes: Mapping[Node, Shape], hw: Hardware) -> float:
    """On the cube cores or the vector cores, whichever are faster."""
    cycles = 0.0
    for node in graph.anchors:
        if node.op.products is not None:
            # A kernel may multiply what the graph first widens, so take the narrowest source.
            dtypes = {each.dtype for each in region(node.operands)[0] + list(node.operands)}
            if dtypes & {"int4", "float4_e2m1fn"}:  # widened to any that suits
                dtypes |= {each for each in hw.cube if itembits(each) >= 8}
            rates = [_lanes(min(map(itemsize, dtypes)), hw)] + [
                hw.cube_cores * math.prod(hw.cube[dtype]) / cube_step_cycles(dtype, hw.costs)
                for dtype in dtypes & hw.cube.keys()
            ]
            count = node.op.products(*(shapes[each] for each in node.operands), **node.params)
            cycles += count / max(rates)
    return cycles


def _vector_cycles(graph: Graph, shapes: Mapping[Node, Shape], hw: Hardware) -> float:
    """Half of the graph's instructions, since two may fuse. Beside a cube, none is certain."""
    if any(node.kind == "other" for node in graph.anchors):
        return 0.0
    cycles = 0.0
    for node in graph.nodes:
        if node.kind == "map" and node.op.shape is None and node.op is not CAST:
            width = min(itemsize(each.dtype) for each in (node, *node.operands))
            count = math.prod(shapes[node]) * instructions_of(node.op, hw.costs) / 2
            cycles += count / _lanes(width, hw)
    return cycles


def _lanes(width: int, hw: Hardware) -> float:
    """Elements a cycle, on all vector cores."""
    return hw.vector_cores * hw.vector_bytes / width / hw.costs.vector_cycles
