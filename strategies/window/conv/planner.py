"""The planner of `window.conv2d`. It ranks a few dozen tiles by a formula for their cycles."""

from bisect import bisect_left
from collections.abc import Callable, Iterator

import attrs

from tilecore.plugin import (
    Decline,
    Hardware,
    Plan,
    Shapes,
    align_up,
    ceil_div,
    product,
    tile_count,
    usable_cores,
)
from tilecore.strategies.cube import (
    check_pins,
    even_block,
    l0c_copies,
    largest_bk0,
    staged_elements,
)
from tilecore.strategies.window.conv.blocks import Product
from tilecore.strategies.window.conv.facts import (
    KEYS,
    Choice,
    ConvFacts,
    ConvSettings,
    ConvTilingData,
)
from tilecore.strategies.window.geometry import (
    FILTERS,
    HEIGHT,
    WIDTH,
    Sizes,
    clipped,
    operand_shapes,
    sizes_of,
)

LARGEST_KERNEL_SIDE = 511
_FILTERS = (512, 256, 128, 64, 32, 16)
_PIXELS = (1024, 512, 256, 128, 64, 32, 16, 4, 1)
_L1_STEPS = 8  # L0 steps that make a load into L1 long enough


def plan_conv(
    shapes: Shapes, facts: ConvFacts, hw: Hardware, config: ConvSettings
) -> Plan[ConvTilingData]:
    problem, cores = product_of(shapes, facts, config), cores_for(hw, config)
    choice = ranked(problem, config, cores)[0]
    sizes, rules, blocks = problem.sizes, problem.rules, problem.blocks(choice)
    tiles = tile_count(sizes.result, problem.tile(choice))
    block_num = max(1, min(cores, tiles))
    ub_filters = staged = 0
    if not facts.direct:
        share = ceil_div(clipped(problem.tile(choice), sizes)[FILTERS], rules.vectors)
        most = _most(share, lambda filters: problem.ub_bytes(choice, filters) <= rules.ub)
        ub_filters = even_block(share, most, 1)
        staged = staged_elements(rules, block_num, blocks.bm * blocks.bn)
    record = ConvTilingData(
        input_shape=sizes.source,
        output_shape=sizes.result,
        kernel_shape=(sizes.down.taps, sizes.across.taps),
        tile_shape=tuple(problem.tile(choice)),
        operand_shapes=operand_shapes(shapes, facts.geometry, sizes),
        input_cnt=product(sizes.source),
        taps=problem.taps,
        total_tiles=tiles,
        block_num=block_num,
        n_buffer_num=rules.copies,
        l1_channels=choice["l1_channels"],
        base_k=blocks.bk0,
        l0c_copies=l0c_copies(rules, blocks.bm, blocks.bn),
        ub_filters=ub_filters,
    )
    return Plan(record, block_num, workspace_bytes=staged * rules.accumulator_bytes)


def cores_for(hw: Hardware, config: ConvSettings) -> int:
    return usable_cores(hw.cube_cores, config.max_cores)


def product_of(shapes: Shapes, facts: ConvFacts, config: ConvSettings) -> Product:
    """The problem, once it is known that some blocks fit and that the pinned ones do."""
    sizes, rules = sizes_of(shapes, facts.geometry), facts.rules
    if (side := max(sizes.down.taps, sizes.across.taps)) > LARGEST_KERNEL_SIDE:
        raise Decline(f"the cube takes kernel sides up to {LARGEST_KERNEL_SIDE}, not {side}")
    problem = Product(sizes, facts, rules)
    if config.use_double_buffer is None and problem.fault({}):
        problem = Product(sizes, facts, attrs.evolve(rules, copies=1))
    units = dict.fromkeys(KEYS, 1) | {"bm": rules.unit_m, "bk0": rules.unit_k}
    check_pins({key: getattr(config, key) for key in KEYS}, units, problem.fault)
    return problem


def ranked(problem: Product, config: ConvSettings, cores: int) -> list[Choice]:
    """Blocks that fit and keep the pins, the fastest first."""
    pins = {key: value for key in KEYS if (value := getattr(config, key)) is not None}
    filters, unit = problem.sizes.result[FILTERS], problem.rules.unit_m
    tiles = {
        (pins.get("bm", even_block(filters, align_up(most, unit), unit)), *rectangle): None
        for most in _FILTERS
        for pixels in _PIXELS
        for rectangle in _rectangles(problem.sizes, pixels, pins)
    }
    fitting = [c for tile in tiles if not problem.fault(c := dict(zip(KEYS, tile)) | pins)]
    choices = [_deepened(problem, choice, pins) for choice in fitting]
    return sorted(choices, key=lambda choice: _cycles(problem, choice, cores))


def _rectangles(sizes: Sizes, pixels: int, pins: Choice) -> Iterator[tuple[int, int, int]]:
    """Images, rows and columns of about `pixels` outputs: as wide as can be, and less so."""
    batch, _, _, height, width = (max(1, size) for size in sizes.result)
    for widest in (pixels, pixels // 4) if pixels < 4 * sizes.down.taps * width else (pixels,):
        columns = pins.get("tile_w") or even_block(width, max(1, widest), 1)
        rows = pins.get("tile_h") or even_block(height, max(1, pixels // columns), 1)
        whole = rows >= height and columns >= width
        images = even_block(batch, max(1, pixels // (rows * columns)), 1) if whole else 1
        yield pins.get("tile_n", images), rows, columns


def _deepened(problem: Product, choice: Choice, pins: Choice) -> Choice:
    """With the longest steps along the channels that still fit."""
    rules, blocks, channels = problem.rules, problem.blocks(choice), problem.channels
    bk0 = pins.get("bk0") or largest_bk0(rules, blocks.bm, blocks.bn)
    held = pins.get("l1_channels", channels)
    if "l1_channels" not in pins and problem.fault({**choice, "l1_channels": held}):
        enough = min(channels, ceil_div(_L1_STEPS * bk0, problem.taps))
        most = _most(enough, lambda count: not problem.fault({**choice, "l1_channels": count}))
        held = even_block(channels, most, 1)
    bk0 = pins.get("bk0") or even_block(min(held, channels) * problem.taps, bk0, rules.unit_k)
    return {**choice, "l1_channels": held, "bk0": bk0}


def _most(limit: int, fits: Callable[[int], bool]) -> int:
    """The largest count up to `limit` that fits, where 1 is known to."""
    if fits(limit):
        return limit
    return max(1, bisect_left(range(1, limit), True, key=lambda count: not fits(count)))


def _cycles(problem: Product, choice: Choice, cores: int) -> float:
    """The busiest core's: its slowest pipe, the stores, and the first load."""
    rules, rates, blocks = problem.rules, problem.facts.rates, problem.blocks(choice)
    tile, bm, bn, width = problem.tile(choice), blocks.bm, blocks.bn, rules.element_bits // 8
    tiles = tile_count(problem.sizes.result, tile)
    load_rate = min(rates.load, rates.l2 / max(1, min(cores, tiles)))
    images, channels, rows, columns = problem.patch(choice)
    loads = ceil_div(problem.channels, channels)
    steps, depth = loads * ceil_div(blocks.bk, blocks.bk0), loads * blocks.bk
    cube = bm * depth * bn / product(rules.step) * rates.step_percent / 100
    feed = depth * width * (bm / rates.feed_a + bn / rates.feed_b) + 4 * steps * rates.issue_cycles
    across = problem.sizes.across
    whole_rows = problem.row_step == 1 and columns >= across.before + across.size
    reads = images * channels * (1 if whole_rows else rows)
    writes = images * bm * (1 if tile[WIDTH] >= problem.sizes.result[WIDTH] else tile[HEIGHT])
    weights = bm * blocks.bk * width / load_rate + rates.transfer_cycles
    lines = images * channels * rows
    patch = (lines * columns * width + reads * rates.unaligned_bytes) / load_rate
    patch += lines // max(images, channels, rows) * rates.transfer_cycles
    store = (bm * bn * width + writes * rates.unaligned_bytes) / rates.store
    work = max(cube + steps * rates.issue_cycles, feed, loads * (patch + weights * (loads > 1)))
    each = max(work, store) if l0c_copies(rules, bm, bn) > 1 else work + store
    return ceil_div(tiles, cores) * each + patch + weights + store
