"""Reading `epilogue(a @ b)` from a graph."""

from collections.abc import Mapping
from functools import partial
from math import lcm

import attrs

from tilecore.plugin import (
    ConfigError,
    Decline,
    Graph,
    Hardware,
    Node,
    Program,
    at_launch,
    ceil_div,
    itemsize,
    kind_of,
    promote,
    region,
    schedule,
    widened,
)
from tilecore.strategies.cube import (
    Blocks,
    CubeRules,
    buffer_copies,
    check_pins,
    overflow,
    overflow_of,
    rules_for,
)
from tilecore.strategies.cube_rates import Rates, rates_of
from tilecore.strategies.matching import anchor_names
from tilecore.strategies.matmul.record import RESIDENTS, MatmulSettings


@attrs.frozen
class Factor:
    """One side of the product: an input, which may be stored with its last two axes swapped."""

    name: str
    dtype: str
    position: int  # among the inputs
    transposed: bool
    is_vector: bool


@attrs.frozen
class Epilogue:
    """The elementwise work that follows the sums, on the vector cores."""

    program: Program
    source: Node  # what the sums stand for: the product, with any bias from the table
    tensors: tuple[Node, ...]
    scalars: tuple[Node, ...]
    outputs: tuple[str, ...]


@attrs.frozen(kw_only=True)
class MatmulFacts:
    a: Factor
    b: Factor
    bias: Node | None  # an input that goes through the bias table
    epilogue: Epilogue
    extras: tuple[int, ...]  # the positions of the epilogue's tensors among the inputs
    direct: bool  # L0C can be stored as the output, with no vector work
    rules: CubeRules
    rates: Rates
    lanes: int  # columns that keep the rows of every vector buffer aligned
    ub_element_bytes: int  # of all vector buffers, for one element of a pass
    output_bytes: int  # for one element of each output
    vector_cost: int  # instructions of the epilogue
    resident: int  # as pinned, or -1


def match_matmul(graph: Graph, hw: Hardware, config: MatmulSettings, on_cube: bool) -> MatmulFacts:
    product = _product_of(graph)
    a, b = (_factor(graph, operand) for operand in product.operands)
    b = attrs.evolve(b, transposed=True) if b.is_vector else b  # one row, along the inner axis
    accumulator = widened(product.dtype)
    rules_with = partial(
        rules_for,
        *(hw, on_cube, a.dtype, b.dtype, accumulator),
        m_contiguous=a.transposed,
        n_contiguous=not b.transposed,
    )
    source, bias, unit_n = product, None, rules_with().unit_n
    if on_cube and not b.is_vector and unit_n * itemsize(accumulator) <= hw.bias_bytes:
        source, bias = _with_bias(graph, product)
    epilogue = _epilogue(graph, source, accumulator)
    program = epilogue.program
    narrowest = min(itemsize(step.slot.dtype) for step in program.instructions)

    def facts_with(copies: int) -> MatmulFacts:
        rules = rules_with(bias=bias is not None, copies=copies)
        own = sum(b.element_bytes * (copies if b.transferred else 1) for b in program.buffers)
        return MatmulFacts(
            a=a,
            b=b,
            bias=bias,
            epilogue=epilogue,
            extras=tuple(map(graph.inputs.index, epilogue.tensors)),
            direct=rules.stores_sums and _only_narrows(graph, source),
            rules=rules,
            rates=rates_of(hw, rules),
            lanes=lcm(*(ceil_div(hw.block_bytes, n) for n in (narrowest, itemsize(accumulator)))),
            ub_element_bytes=own + (copies + 1) * itemsize(accumulator),
            output_bytes=sum(itemsize(output.dtype) for output in graph.outputs),
            vector_cost=round(sum(step.op.cost for step in program.instructions if step.op)),
            resident=-1 if config.resident is None else RESIDENTS.index(config.resident),
        )

    facts = facts_with(buffer_copies(config.use_double_buffer, lambda n: _fault(facts_with(n), {})))
    _check_pins(facts, config)
    return facts


def _product_of(graph: Graph) -> Node:
    products = [node for node in graph.anchors if node.op.name == "matmul"]
    if not products or any(n.op.name not in ("matmul", "transpose") for n in graph.anchors):
        raise Decline(
            f"it serves a matrix product, and this graph has {anchor_names(graph)}",
            kind="unrelated",
        )
    if len(products) > 1:
        raise Decline(
            f"it serves one matrix product, and this graph has {len(products)}", kind="unrelated"
        )
    return products[0]


def _factor(graph: Graph, operand: Node) -> Factor:
    """The input behind an operand, through transposes and casts that change no value."""
    node, transposed = operand, False
    while node.kind != "input":
        inner = node.operands[0]
        if node.op.name == "transpose":
            if not _swaps_last_two(node.params["axes"]):
                axes = list(node.params["axes"])
                raise Decline(f"an operand may have its last two axes swapped, but not {axes}")
            transposed = not transposed
        elif node.op.name != "cast" or not _keeps_values(inner.dtype, node.dtype):
            raise Decline(f"the operands of the product must be inputs, but one is {node}")
        node = inner
    return Factor(node.name, node.dtype, graph.inputs.index(node), transposed, node.rank == 1)


@at_launch
def _swaps_last_two(axes: tuple[int, ...]) -> bool:
    return list(axes) == [*range(len(axes) - 2), len(axes) - 1, len(axes) - 2]


def _keeps_values(source: str, target: str) -> bool:
    if kind_of(source) != kind_of(target):
        return itemsize(source) == 1 and kind_of(source) != "float" and target != "bool"
    return itemsize(source) < itemsize(target) and promote(source, target) == target


def _with_bias(graph: Graph, product: Node) -> tuple[Node, Node | None]:
    """The sum and its bias, if the product is only ever used with a vector added to its rows."""
    users = [node for node in graph.nodes if product in node.operands]
    if len(users) == 1 and users[0].op.name == "add" and product not in graph.outputs:
        total, accumulator = users[0], widened(product.dtype)
        for bias in total.operands:
            is_row = bias.kind == "input" and bias.rank == 1 and not bias.single
            alike = widened(total.dtype) == accumulator and kind_of(bias.dtype) == kind_of(
                total.dtype
            )
            if is_row and alike:
                return total, bias
    return product, None


def _epilogue(graph: Graph, source: Node, accumulator: str) -> Epilogue:
    leaves = [leaf for leaf in region(graph.outputs, [source])[0] if leaf is not source]
    for leaf in leaves:
        if leaf.kind != "input":
            raise Decline(f"only elementwise work may follow the product, not {leaf}")
    scalars = tuple(leaf for leaf in leaves if leaf.single)
    tensors = tuple(leaf for leaf in leaves if not leaf.single)
    held = {source: accumulator} | {leaf: widened(leaf.dtype) for leaf in scalars}
    program = schedule(graph.outputs, held=held, expand=tensors)
    return Epilogue(program, source, tensors, scalars, graph.output_names)


def _only_narrows(graph: Graph, source: Node) -> bool:
    """Whether the one output is the sums, or a float cast of them that the store can make."""
    output = graph.outputs[0]
    if output.op.name == "cast" and kind_of(output.dtype) == kind_of(source.dtype) == "float":
        output = output.operands[0]
    return len(graph.outputs) == 1 and output is source


def _fault(facts: MatmulFacts, sizes: Mapping[str, int]) -> str | None:
    """What overflows with these block sizes, and the least for the others."""
    rules = facts.rules
    bk0 = sizes.get("bk0", rules.unit_k)
    bm, bn = sizes.get("bm", rules.unit_m), sizes.get("bn", rules.unit_n)
    row = 0 if facts.direct else facts.lanes * facts.ub_element_bytes
    return overflow(rules, Blocks(bm, bn, max(bk0, sizes.get("bk", 0)), bk0)) or overflow_of(
        rules, "ub", {f"{facts.lanes} columns of the epilogue:": row}
    )


def _check_pins(facts: MatmulFacts, config: MatmulSettings) -> None:
    rules = facts.rules
    units = {"bm": rules.unit_m, "bn": rules.unit_n, "bk": rules.unit_k, "bk0": rules.unit_k}
    pins = {name: getattr(config, name) for name in units}
    check_pins(pins, units, lambda sizes: _fault(facts, sizes))
    if config.bk and config.bk0 and config.bk0 > config.bk:
        raise ConfigError(
            f"bk0 = {config.bk0} exceeds bk = {config.bk}; "
            f"the nearest valid setting is bk0 = {config.bk}"
        )
