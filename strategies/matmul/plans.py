"""The records of the matmul family, from the blocks that `planner` chooses."""

import attrs

from tilecore.plugin import (
    Decline,
    Hardware,
    Plan,
    Shapes,
    align_down,
    broadcast_shape,
    ceil_div,
    pinned,
    product,
)
from tilecore.strategies.cube import cores_of, even_block, l0c_copies, l1_bytes, staged_elements
from tilecore.strategies.cube_operands import check_forward
from tilecore.strategies.matmul.facts import MatmulFacts, Product, bias_product_bytes, vector_room
from tilecore.strategies.matmul.planner import cheapest, without_repeats
from tilecore.strategies.matmul.pricing import Choice, kept_bytes, longest_slice, square_band
from tilecore.strategies.matmul.record import (
    A_RESIDENT,
    B_RESIDENT,
    BY_PRODUCT,
    BY_TABLE,
    NO_BIAS,
    FusedMatmulTilingData,
    MatmulSettings,
    MatmulTilingData,
    key_for,
)
from tilecore.strategies.matmul.sizes import (
    G,
    K,
    M,
    N,
    Placement,
    Sizes,
    dense_dims,
    distinct_dims,
    inner_size,
    operand_dims,
    placement,
)


def plan_matmul(
    shapes: Shapes, facts: MatmulFacts, hw: Hardware, config: MatmulSettings
) -> Plan[MatmulTilingData]:
    dims, rules = dense_dims(shapes, facts), facts.rules
    sizes, cores = dense_sizes(shapes, dims, facts, hw), cores_of(rules, hw, config.max_cores)
    best, summed = cheapest(sizes, facts, cores, config), sizes
    if not facts.direct:
        own = list(broadcast_shape([dims[1], dims[2]]))
        own[N] = own[N] if facts.products[0].bias is None else sizes.n
        best, summed = without_repeats(sizes, own, best, facts, cores, config)
    down, across = ceil_div(sizes.m, best.bm), ceil_div(sizes.n, best.bn)
    used = max(1, min(cores, sizes.batch * down * across * best.split))
    ub_m, ub_n = vector_pass(sizes, facts, hw, best, used)
    steps = ceil_div(best.bk, best.bk0)
    a_lines = down if best.resident == A_RESIDENT else -1
    b_lines = across if best.resident == B_RESIDENT else -1
    record = MatmulTilingData(
        M=sizes.m,
        N=sizes.n,
        Ka=sizes.k,
        Kb=sizes.k,
        singleCoreM=min(best.bm, sizes.m),
        singleCoreN=min(best.bn, sizes.n),
        singleCoreK=longest_slice(sizes.k, best.bk, best.split, rules.unit_k),
        BatchNum=sizes.batch,
        usedCoreNum=used,
        baseM=best.bm,
        baseN=best.bn,
        baseK=best.bk0,
        depthA1=blocks_in_l1(a_lines, sizes.k, best.bk, best.bk0, rules.copies),
        depthB1=blocks_in_l1(b_lines, sizes.k, best.bk, best.bk0, rules.copies),
        stepKa=steps,
        stepKb=steps,
        isBias=bias_path(sizes, facts, best),
        iterateOrder=0 if sizes.m > sizes.n else 1,
        dbL0A=rules.copies,
        dbL0B=rules.copies,
        dbL0C=l0c_copies(rules, best.bm, best.bn),
        l1K=best.bk,
        splitK=best.split,
        swizzle=pinned(config.swizzle, square_band(used)),
        resident=best.resident,
        ubM=ub_m,
        ubN=ub_n,
        batchDims=dims[0][:M],
        inputDims=dims[1:],
    )
    key, workspace = key_for(best.split, best.resident), workspace_bytes(summed, facts, best, used)
    return Plan(record, used, key, workspace, int(best.split > 1))


def plan_fused(
    shapes: Shapes, facts: MatmulFacts, hw: Hardware, config: MatmulSettings
) -> Plan[FusedMatmulTilingData]:
    places: list[Placement] = []
    dims: list[list[int]] = []
    offsets: list[int] = []
    strides: list[list[int]] = []
    for work in facts.products:
        place = placement(shapes, work)
        check_directions(place.strides, work, facts)
        places.append(place)
        dims.append(place.dims)
        offsets.extend(place.offsets)
        strides.extend(place.strides)
    place = Placement(dims[0], offsets, strides)
    sizes = fused_sizes(place, dims, facts, hw)
    cores = cores_of(facts.rules, hw, config.max_cores)
    best = cheapest(sizes, facts, cores, config)
    computed, cycles = computed_first(sizes, facts, cores, places)
    is_first, summed = False, sizes
    if computed > 0 and sizes.batch * sizes.m * sizes.n > 0:
        rates = facts.rates
        if 2 * computed <= rates.l2_bytes:  # they stay in L2, beside their sources
            rates = attrs.evolve(rates, hbm=rates.l2, cold_load=rates.load)
        ready = attrs.evolve(sizes, a_cost=0, b_cost=0)
        plain = cheapest(ready, attrs.evolve(facts, rates=rates), cores, config)
        handovers = facts.rates.mixed_cycles * int(facts.direct or plain.split > 1)
        is_first = plain.cycles + cycles < best.cycles + handovers
        if is_first:
            best = plain
    if len(dims) == 1:
        own = distinct_dims(place, facts.products[0])
        given = attrs.evolve(sizes, a_cost=0, b_cost=0) if is_first else sizes
        best, summed = without_repeats(given, own, best, facts, cores, config)
    tiles = 0
    for each in dims:
        tiles += product(each[:M]) * ceil_div(each[M], best.bm) * ceil_div(each[N], best.bn)
    pieces = computed // facts.rules.ub * int(is_first)  # that keep a core's prologues busy
    used = max(1, min(cores, max(pieces, tiles * best.split)))
    ub_m, ub_n = vector_pass(sizes, facts, hw, best, used)
    record = FusedMatmulTilingData(
        dims=dims,
        offsets=offsets,
        strides=strides,
        usedCoreNum=used,
        baseM=best.bm,
        baseN=best.bn,
        baseK=best.bk0,
        l1K=best.bk,
        splitK=best.split,
        dbL0C=l0c_copies(facts.rules, best.bm, best.bn),
        iterateOrder=0 if sizes.m > sizes.n else 1,
        swizzle=pinned(config.swizzle, square_band(used)),
        resident=best.resident,
        isBias=bias_path(sizes, facts, best),
        computeFirst=int(is_first),
        transA=int(sizes.a_transposed),
        transB=int(sizes.b_transposed),
        ubM=ub_m,
        ubN=ub_n,
    )
    key, workspace = key_for(best.split, best.resident), workspace_bytes(summed, facts, best, used)
    workspace += computed if is_first else staged_bytes(sizes, facts, best, used)
    return Plan(record, used, key, workspace, int(best.split > 1 or is_first))


def plan_low_bit(
    shapes: Shapes, facts: MatmulFacts, hw: Hardware, config: MatmulSettings
) -> Plan[FusedMatmulTilingData]:
    """What it declines, `matmul.fused` serves by widening the operands."""
    rules = facts.rules
    for work in facts.products:
        place = placement(shapes, work)
        k = place.dims[K]
        if k < rules.unit_k * (pinned(config.split_k, 1) - 1) + 1:
            raise Decline(f"K = {k} leaves a slice empty")
        if rules.scaled and (k % rules.unit_k != 0 or (work.extras_start > 2 and not work.joined)):
            raise Decline(f"block scales need a K that is pairs of blocks of 32, not {k}")
        check_rows(place, 0, M, rules.element_bits, rules.scaled)
        check_rows(place, work.b_start, N, rules.element_bits, True)
    return plan_fused(shapes, facts, hw, config)


def check_rows(place: Placement, row: int, lines: int, bits: int, may_turn: bool) -> None:
    """An operand that is loaded as it is has dense rows that each start on a byte."""
    steps = place.strides[row]
    along = lines if may_turn and steps[K] != 1 else K
    odd = place.offsets[row] * bits % 8
    for axis in range(len(steps)):
        odd += steps[axis] * bits % 8 * int(axis != along)
    if steps[along] != 1 or odd > 0:
        raise Decline("the cube's low-bit modes need dense rows that start on a byte")


def dense_sizes(shapes: Shapes, dims: list[list[int]], facts: MatmulFacts, hw: Hardware) -> Sizes:
    return Sizes(
        dims[0][M],
        dims[0][N],
        inner_size(shapes, facts),
        product(dims[0][:M]),
        product(dims[1][:M]),
        product(dims[2][:M]),
        facts.a_transposed,
        facts.b_transposed,
        0,
        0,
        vector_room(facts, hw) >= facts.lanes,
    )


def fused_sizes(first: Placement, dims: list[list[int]], facts: MatmulFacts, hw: Hardware) -> Sizes:
    """Several products count as a batch of the average one."""
    work, batch, rows, n, k = facts.products[0], 0, 0, 0, 0
    for each in dims:
        batch += product(each[:M])
        rows += product(each[:N])
        n, k = max(n, each[N]), max(k, each[G] * each[K])
    a, b = first.strides[0], first.strides[work.b_start]
    a_batch, b_batch = batch, batch
    if len(dims) == 1:
        a_batch = product(operand_dims(first, 0, work.b_start, M)[:M])
        b_batch = product(operand_dims(first, work.b_start, work.extras_start, N)[:M])
    a_transposed = a[M] != 0 and abs(a[M]) < abs(a[K])
    b_transposed = b[N] == 0 or (b[K] != 0 and abs(b[K]) < abs(b[N]))
    splittable = len(dims) == 1 and vector_room(facts, hw) >= facts.lanes
    m = ceil_div(rows, max(1, batch))
    return Sizes(
        m,
        n,
        k,
        batch,
        a_batch,
        b_batch,
        a_transposed,
        b_transposed,
        work.a.cost,
        work.b.cost,
        splittable,
    )


def check_directions(strides: list[list[int]], work: Product, facts: MatmulFacts) -> None:
    if facts.rules.on_cube and work.a.piece == 0:
        check_forward(strides[0])
    if facts.rules.on_cube and work.b.piece == 0:
        check_forward(strides[work.b_start])
    if facts.rules.column_bytes > 0:
        check_forward(strides[len(work.inputs) - 1])
    if facts.direct:
        check_forward(strides[len(work.inputs)])


def computed_first(
    sizes: Sizes, facts: MatmulFacts, cores: int, places: list[Placement]
) -> tuple[int, int]:
    """The bytes of the operands that have prologues, and the cycles to compute each just once."""
    rates, a, b = facts.rates, 0, 0
    for work, place in zip(facts.products, places):
        a += product(operand_dims(place, 0, work.b_start, M)) * int(work.a.piece > 0)
        b += product(operand_dims(place, work.b_start, work.extras_start, N)) * (work.b.piece > 0)
    size = l1_bytes(facts.rules, a + b)
    vector = (
        2 * (a * sizes.a_cost + b * sizes.b_cost) // (rates.vector * facts.rules.vectors * cores)
    )
    read = (a * facts.products[0].a.source_bits + b * facts.products[0].b.source_bits) // 8
    moving = read // rates.hbm + size // (rates.l2 if 2 * size <= rates.l2_bytes else rates.hbm)
    return size, max(vector, moving) + rates.barrier_cycles + 2 * rates.latency_cycles


def bias_path(sizes: Sizes, facts: MatmulFacts, best: Choice) -> int:
    """Pins may leave no room for the product, and then the table stands in."""
    if facts.rules.column_bytes == 0:
        return NO_BIAS
    if not facts.bias_by_product:
        return BY_TABLE
    used = bias_product_bytes(facts.rules, best.bm, best.bn)
    for side in range(A_RESIDENT, B_RESIDENT + 1):
        copies = 1 if best.resident == side else facts.rules.copies
        used += copies * one_copy_bytes(sizes, facts, best, side)
    return BY_PRODUCT if used <= facts.l1 else BY_TABLE


def one_copy_bytes(sizes: Sizes, facts: MatmulFacts, best: Choice, side: int) -> int:
    """Of A's or B's buffer in L1."""
    if best.resident == side:
        return kept_bytes(sizes, facts, side)
    return l1_bytes(facts.rules, (best.bm if side == A_RESIDENT else best.bn) * best.bk)


def workspace_bytes(sizes: Sizes, facts: MatmulFacts, best: Choice, used: int) -> int:
    outputs, sums = sizes.batch * sizes.m * sizes.n, 0
    if outputs == 0:
        return 0
    if best.split > 1:
        sums = best.split * outputs
    elif not facts.direct:
        sums = staged_elements(facts.rules, used, best.bm * best.bn)
    return sums * facts.rules.accumulator_bytes


def staged_bytes(sizes: Sizes, facts: MatmulFacts, best: Choice, used: int) -> int:
    """The workspace that computed blocks pass through."""
    staged = 0
    if facts.products[0].a.staged:
        staged += one_copy_bytes(sizes, facts, best, A_RESIDENT)
    if facts.products[0].b.staged:
        staged += one_copy_bytes(sizes, facts, best, B_RESIDENT)
    return staged_elements(facts.rules, used, staged)


def blocks_in_l1(resident_tiles: int, k: int, bk: int, bk0: int, copies: int) -> int:
    """TCubeTiling's depth of one operand. `resident_tiles` is -1 unless it stays in L1."""
    if resident_tiles >= 0:
        return resident_tiles * ceil_div(k, bk0)
    return copies * ceil_div(bk, bk0)


def vector_pass(
    sizes: Sizes, facts: MatmulFacts, hw: Hardware, best: Choice, used: int
) -> tuple[int, int]:
    """The rows and columns that a vector core works on at a time."""
    if facts.direct and best.split == 1:
        return 0, 0
    rules, lanes, room = facts.rules, facts.lanes, vector_room(facts, hw)
    if room < lanes:
        needed = lanes * facts.products[0].summing.element_bytes(rules.copies)
        raise Decline(
            f"summing slices needs {needed} bytes of ub, which has "
            f"{rules.ub}; the nearest valid setting is split_k = 1"
        )
    width, rows = min(best.bn, sizes.n), ceil_div(min(best.bm, sizes.m), rules.vectors)
    columns = even_block(width, align_down(room, lanes), lanes)
    if best.split > 1 and rules.stores_sums:
        rows = sizes.batch * sizes.m * ceil_div(sizes.n, columns)
        rows = min(sizes.m, ceil_div(rows, used * rules.vectors))
    return even_block(rows, room // columns, 1), columns
