"""Reading `epilogue(a @ b)` from a graph."""

from collections.abc import Mapping, Sequence
from functools import partial
from math import lcm

import attrs
import numpy as np

from tilecore.plugin import (
    ConfigError,
    Decline,
    FusedRegion,
    Graph,
    Hardware,
    Node,
    align_up,
    ceil_div,
    fuse,
    instruction_set,
    itemsize,
    kind_of,
    region,
    widened,
)
from tilecore.strategies.cube import (
    Blocks,
    CubeRules,
    accumulator_of,
    buffer_copies,
    check_pins,
    l0_room,
    l1_bytes,
    overflow,
    overflow_of,
    plain_dtypes,
    rules_for,
)
from tilecore.strategies.cube_operands import (
    Operand,
    keeps_values,
    operand_of,
    peeled,
    staging_size,
)
from tilecore.strategies.cube_rates import Rates, rates_of
from tilecore.strategies.matching import anchor_names
from tilecore.strategies.matmul.low_bit import (
    SCALES_UB_BYTES,
    low_bit_rules,
    scaled_parts,
    stored_operand,
    stored_operands,
)
from tilecore.strategies.matmul.record import NEITHER, RESIDENTS, MatmulSettings

# The axes that follow the batch. The inner axis may be two: groups, and the elements of one.
ROW, COLUMN, GROUP, INNER = range(4)


@attrs.frozen(kw_only=True)
class Product:
    """One `epilogue(a @ b + bias)`."""

    a: Operand
    b: Operand
    grouped: bool  # the inner axis is two
    joined: bool  # the graph has two inner axes, which the kernel walks as one
    bias: Node | None  # an input that goes through the bias table
    source: Node  # what the sums stand for: the product, with that bias
    epilogue: FusedRegion  # its last buffer takes the sums
    summing: FusedRegion  # the same, with one more for the total of the slices
    inputs: tuple[int, ...]  # those of A and B, the epilogue's tensors and scalars, then the bias
    outputs: tuple[int, ...]
    a_axes: tuple[int, ...]  # which of those four are the last axes of A's inputs
    b_axes: tuple[int, ...]
    result_axes: tuple[int, ...]  # of all other tensors
    b_start: int  # among `inputs`
    extras_start: int
    extras_stop: int


@attrs.frozen(kw_only=True)
class MatmulFacts:
    products: tuple[Product, ...]  # several have the same buffers
    a_transposed: bool  # as written. With accesses, the strides tell.
    b_transposed: bool
    direct: bool  # L0C can be stored as the output, with no vector work
    relu: bool  # if that store applies a ReLU
    bias_by_product: bool  # the bias table lacks its dtype, so a column of ones multiplies it
    l1: int  # the bytes that a kernel gets. `rules.l1` is what the planner may fill with operands.
    rules: CubeRules  # its `ub` is what the prologues leave
    rates: Rates
    lanes: int  # columns that keep the rows of every vector buffer aligned
    output_bytes: int  # for one element of each output
    vector_cost: int  # instructions of the epilogue
    staging_bytes: int
    resident: int  # as pinned, or -1


def match_matmul(
    graph: Graph, hw: Hardware, config: MatmulSettings, on_cube: bool, fused: bool, low_bit: bool
) -> MatmulFacts:
    """Unless `fused`, there is one product, of whole inputs."""
    nodes = _products_of(graph)
    obstacle = _obstacle(graph, nodes)
    if obstacle and not fused:
        raise Decline(obstacle, kind="unrelated")

    def facts_with(copies: int) -> MatmulFacts:
        first, *others = (
            _facts(graph, hw, node, on_cube, fused, low_bit, copies) for node in nodes
        )
        if any(_buffers(each) != _buffers(first) for each in others):
            raise Decline("its products must have the same dtypes, and the same work around them")
        products = tuple(each.products[0] for each in (first, *others))
        stores = sorted(at for each in products for at in each.outputs)
        if stores != list(range(len(graph.outputs))):
            raise Decline("each output must come from one product")
        return attrs.evolve(
            first, products=products, resident=_resident(products, first.rules, config)
        )

    if fused and on_cube and not (low_bit or obstacle) and not _converts(hw, nodes[0]):
        raise Decline("it supports views, prologues and several products", kind="unrelated")
    copies = buffer_copies(config.use_double_buffer, lambda n: _fault(facts_with(n), {}))
    facts = facts_with(copies)
    _check_pins(facts, config)
    return _leaving_l1(facts, config)


def _leaving_l1(facts: MatmulFacts, config: MatmulSettings) -> MatmulFacts:
    """Keep the planner out of the L1 that is not the operands', unless pins need it."""
    rules, room = facts.rules, facts.l1
    if facts.bias_by_product:
        tallest = l0_room(rules, rules.l0a) // rules.unit_k
        room -= bias_product_bytes(rules, tallest, rules.bias // rules.column_bytes)
    smaller = attrs.evolve(facts, rules=attrs.evolve(rules, l1=room))
    pins = {name: size for name in ("bm", "bn", "bk", "bk0") if (size := getattr(config, name))}
    return facts if len(pins) == 4 or _fault(smaller, pins) else smaller


def bias_product_bytes(rules: CubeRules, bm: int, bn: int) -> int:
    """The L1 of the ones and the bias, as matrices of one fractal's depth."""
    return l1_bytes(rules, (bm + rules.copies * align_up(bn, rules.unit_k)) * rules.unit_k)


def _resident(products: Sequence[Product], rules: CubeRules, config: MatmulSettings) -> int:
    """What is pinned to stay in L1, or -1."""
    resident = -1 if config.resident is None else RESIDENTS.index(config.resident)
    if len(products) == 1 and not (products[0].grouped or rules.scaled):
        return resident
    if resident > NEITHER:
        raise Decline(
            "no operand in groups stays in l1; the nearest valid setting is resident = none"
        )
    if len(products) > 1 and (config.split_k or 1) > 1:
        raise Decline("several products share no slices; the nearest valid setting is split_k = 1")
    return NEITHER


def _products_of(graph: Graph) -> list[Node]:
    products = [node for node in graph.anchors if node.op.name in ("matmul", "group_matmul")]
    if not products or any(n not in products and n.op.name != "transpose" for n in graph.anchors):
        raise Decline(
            f"it supports a matrix product, and this graph has {anchor_names(graph)}",
            kind="unrelated",
        )
    return products


def _obstacle(graph: Graph, products: Sequence[Node]) -> str | None:
    """Why the graph is no plain product of two inputs."""
    if len(products) > 1:
        return f"it supports one matrix product, and this graph has {len(products)}"
    if graph.has_views or products[0].op.name != "matmul":
        return "it supports whole dense tensors, and this graph has views of them"
    for operand in products[0].operands:
        if (node := peeled(operand)[0]).kind != "input":
            return f"the operands of the product must be inputs, but one is {node}"
    return None


def _cube_dtype(hw: Hardware, product: Node) -> str | None:
    """The narrowest dtype that the cube multiplies and that holds both operands."""
    nodes = [peeled(operand)[0] for operand in product.operands]
    dtypes = ["bfloat16" if scaled_parts(node) else node.dtype for node in nodes]
    for dtype in sorted(plain_dtypes(hw), key=lambda each: (itemsize(each), each not in dtypes)):
        holds = all(each == dtype or keeps_values(each, dtype) for each in dtypes)
        if holds and accumulator_of(dtype) == widened(product.dtype):
            return dtype
    return None


def _converts(hw: Hardware, product: Node) -> bool:
    """Whether the operands are inputs, of which a quantised one is widened for the cube."""
    dtypes = {peeled(operand)[0].dtype for operand in product.operands}
    is_quantised = any(itemsize(each) == 1 and each != "bool" for each in dtypes)
    return is_quantised and {_cube_dtype(hw, product)} not in ({None}, dtypes)


def _facts(
    graph: Graph, hw: Hardware, node: Node, on_cube: bool, fused: bool, low_bit: bool, copies: int
) -> MatmulFacts:
    """For one of the graph's products."""
    (a, a_transposed), (b, b_transposed) = map(peeled, node.operands)
    b_transposed = b_transposed or b.rank == 1  # a vector is one row, along the inner axis
    common = _cube_dtype(hw, node) if fused and hw.cube_cores else None
    a_dtype, b_dtype, accumulator = common or a.dtype, common or b.dtype, widened(node.dtype)
    rules_with = partial(
        rules_for,
        *(hw, on_cube, a_dtype, b_dtype, accumulator),
        copies=copies,
        m_contiguous=fused or a_transposed,
        n_contiguous=fused or not b_transposed,
    )
    stored = stored_operands(hw, node) if low_bit else None
    if stored:
        rules_with = partial(low_bit_rules, hw, stored[0].values.dtype, copies)
    source, bias = node, None
    if rules_with().unit_n * itemsize(accumulator) <= hw.bias_bytes * on_cube and b.rank > 1:
        source, bias = _with_bias(graph, node)
    rules = rules_with(bias=bias is not None)
    stores = [at for at, each in enumerate(graph.outputs) if _follows(graph, each, source)]
    if not stores:
        raise Decline("only elementwise work may follow a product")
    outputs = [graph.outputs[at] for at in stores]
    relu = _stored_with_relu(outputs, source)
    computed = sum(x.kind != "input" or x.dtype != to for x, to in ((a, a_dtype), (b, b_dtype)))
    is_direct = rules.stores_sums and relu is not None
    has_factors = len(region([a, b])[0]) > 2  # they need room too, which no epilogue is using
    share = rules.ub * (3 if is_direct and has_factors else 2) // 4 // max(1, computed)
    if stored:
        left, right = (stored_operand(graph, hw, each) for each in stored)
    else:
        left = operand_of(graph, hw, rules, a, a_dtype, share, "a " * (computed > 1))
        right = operand_of(graph, hw, rules, b, b_dtype, share, "b " * (computed > 1))

    held = {source: accumulator}
    work = fuse(graph, hw, outputs=stores, held=held, expand=True)
    work = work.with_scratch(hw, np.add, np.multiply, staged=rules.scaled or not on_cube)
    for each in (left, right):  # all steps share the scratch, so it is left once
        if each.piece:
            own = each.prologue.with_scratch(hw, staged=True).scratch_bytes
            work = attrs.evolve(work, scratch_bytes=max(work.scratch_bytes, own))
    epilogue = work.with_buffer("incoming", itemsize(accumulator), moved=True, first=True)
    steps = work.program.instructions if work.program else ()
    widths = [itemsize(accumulator), *(itemsize(step.slot.dtype) for step in steps)]

    grouped = node.op.name == "group_matmul"
    inner = (GROUP, INNER) if grouped else (INNER,)
    down, across = (ROW,) * (a.rank > 1), (COLUMN,) * (b.rank > 1)
    a_axes = (*inner, *down) if a_transposed else (*down, *inner)
    b_axes = (*across, *inner) if b_transposed else (*inner, *across)
    extras = [*work.loads, *work.scalars, *([graph.inputs.index(bias)] if bias else [])]
    inputs = [*left.reads, *right.reads]
    product = Product(
        a=left,
        b=right,
        grouped=grouped and not low_bit,
        joined=grouped and low_bit,
        bias=bias,
        source=source,
        epilogue=epilogue,
        summing=epilogue.with_buffer("total", itemsize(accumulator), first=True),
        inputs=(*inputs, *extras),
        outputs=tuple(stores),
        a_axes=a_axes,
        b_axes=b_axes,
        result_axes=down + across,
        b_start=len(left.reads),
        extras_start=len(inputs),
        extras_stop=len(inputs) + len(work.loads),
    )
    staging = staging_size(hw) if fused else 0
    taken = left.ub_bytes + right.ub_bytes + staging
    taken += rules.scaled * 2 * copies * SCALES_UB_BYTES
    chip = instruction_set(hw)
    return MatmulFacts(
        products=(product,),
        a_transposed=a_transposed,
        b_transposed=b_transposed,
        direct=is_direct,
        relu=bool(relu),
        bias_by_product=bool(
            chip
            and bias
            and not low_bit
            and bias.dtype == rules.operand
            and bias.dtype not in chip.bias_dtypes
        ),
        l1=rules.l1 - (chip.l1_reserved_bytes if chip and on_cube else 0),
        rules=attrs.evolve(rules, ub=rules.ub - taken) if taken else rules,
        rates=rates_of(hw, rules),
        lanes=lcm(*(ceil_div(hw.block_bytes, width) for width in widths)),
        output_bytes=sum(itemsize(output.dtype) for output in outputs),
        vector_cost=round(sum(step.op.cost for step in steps if step.op)),
        staging_bytes=staging,
        resident=-1,
    )


def _follows(graph: Graph, output: Node, source: Node) -> bool:
    """Whether an output belongs to this product. With one product, all do."""
    alone = sum(node.op.name != "transpose" for node in graph.anchors) == 1
    return alone or source in region([output], [source])[0]


def _buffers(facts: MatmulFacts) -> object:
    """What the products of one kernel share."""
    (product,) = facts.products
    epilogue = [(each.element_bytes, each.moved) for each in product.epilogue.buffers]
    layout = (
        facts.a_transposed,
        facts.b_transposed,
        facts.direct,
        facts.relu,
        facts.lanes,
        facts.rules,
    )
    bias = product.bias and product.bias.dtype
    return (
        product.b_start,
        product.extras_start,
        product.a.buffers,
        product.b.buffers,
        product.grouped,
        bias,
        epilogue,
        layout,
    )


def _with_bias(graph: Graph, product: Node) -> tuple[Node, Node | None]:
    """The sum and its bias, if the product is only ever used with a vector added to its rows."""
    users = [node for node in graph.nodes if product in node.operands]
    if len(users) == 1 and users[0].op.name == "add" and product not in graph.outputs:
        total, accumulator = users[0], widened(product.dtype)
        for bias in total.operands:
            is_row = bias.kind == "input" and bias.rank == 1 and not bias.single
            same_kind = kind_of(bias.dtype) == kind_of(total.dtype)
            if is_row and same_kind and not bias.counted and widened(total.dtype) == accumulator:
                return total, bias
    return product, None


def _stored_with_relu(outputs: Sequence[Node], source: Node) -> bool | None:
    """None, unless Fixpipe can make the one output from the sums, by a float cast and a ReLU."""
    node, casts, relus = outputs[0], 0, 0
    while node is not source and node.operands:
        if node.op.name == "cast" and kind_of(node.dtype) == kind_of(source.dtype) == "float":
            casts += 1
        elif node.op.name == "maximum" and 0 in node.args and node.dtype == node.operands[0].dtype:
            relus += 1
        else:
            return None
        node = node.operands[0]
    return relus > 0 if len(outputs) == 1 and node is source and casts < 2 else None


def vector_room(facts: MatmulFacts, hw: Hardware) -> int:
    """The sums that a vector core can work on at a time."""
    work, reserved = facts.products[0].summing, hw.usable_ub_bytes - facts.rules.ub
    room = work.capacity(hw, facts.rules.copies, reserved)
    if room < facts.lanes:  # a tiling that leaves no scratch is better than none
        return work.capacity(hw, facts.rules.copies, reserved - work.scratch_bytes)
    return room


def _fault(facts: MatmulFacts, sizes: Mapping[str, int]) -> str | None:
    """What overflows with these block sizes, and the least for the others."""
    rules = facts.rules
    bk0 = sizes.get("bk0", rules.unit_k)
    bm, bn = sizes.get("bm", rules.unit_m), sizes.get("bn", rules.unit_n)
    row = 0 if facts.direct else facts.lanes * facts.products[0].summing.element_bytes(rules.copies)
    return overflow(rules, Blocks(bm, bn, max(bk0, sizes.get("bk", 0)), bk0)) or overflow_of(
        rules, "ub", {f"{facts.lanes} columns of the epilogue:": row}
    )


def _check_pins(facts: MatmulFacts, config: MatmulSettings) -> None:
    rules = facts.rules
    units = {"bm": rules.unit_m, "bn": rules.unit_n, "bk": rules.unit_k, "bk0": rules.unit_k}
    pins = {name: getattr(config, name) for name in units}
    check_pins(pins, units, partial(_fault, facts))
    if config.bk and config.bk0 and config.bk0 > config.bk:
        raise ConfigError(
            f"bk0 = {config.bk0} exceeds bk = {config.bk}; "
            f"the nearest valid setting is bk0 = {config.bk}"
        )
