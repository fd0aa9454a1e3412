"""The record, settings and planners of the FFT strategies.

The tensor is seen as (outer, length, inner). A transform is a product of passes, each of which
takes the data through UB once, and a pass is a product of stages, each of one radix.
"""

from collections.abc import Sequence

import attrs

from tilecore.plugin import (
    Decline,
    Hardware,
    Plan,
    Shapes,
    VectorSettings,
    align_down,
    align_up,
    broadcast_shape,
    c_field,
    ceil_div,
    padded,
    product,
    setting,
    usable_cores,
    with_rank,
)
from tilecore.strategies.fft.radices import (
    convolution_size,
    prime_factors,
    radices_of,
    split_evenly,
)
from tilecore.strategies.fusion import Fused, fused_bytes, require_same_size
from tilecore.strategies.pieces import WORTH_A_TILE, even_piece

MAX_PASSES = 16
MAX_STAGES = 48
MAX_ELEMENTS = 2**57  # so that two copies in workspace have a size in bytes
MAX_CHIRP = 2**30  # so that the square of a position fits int64
MAX_RADIX = 47
CONVOLUTION_COST = 16  # for each of its points, in the units in which an odd stage costs its radix
POINT_BYTES = 8  # complex64


@attrs.frozen
class FftData:
    outer: int = c_field("int64", doc="the product of the axes before the transformed one")
    length: int = c_field("int64", doc="points in a transform")
    inner: int = c_field("int64", doc="the product of the axes after it")
    size: int = c_field("int64", doc="points that the passes transform: more, under Bluestein")
    used_cores: int = c_field("uint32")
    n_buffer_num: int = c_field("uint32", doc="copies of the buffers that are loaded and stored")
    tile_points: int = c_field("uint32", doc="points in each buffer")
    passes: int = c_field("uint32")
    pass_lengths: Sequence[int] = c_field("uint32", MAX_PASSES, doc="their product is size")
    pass_widths: Sequence[int] = c_field("uint32", MAX_PASSES, doc="transforms in a tile")
    radices: Sequence[int] = c_field("uint8", MAX_STAGES, doc="every pass's stages in turn; then 0")


@attrs.frozen
class FftSettings(VectorSettings):
    tile_points: int | None = setting(None, "points in each buffer")
    n_buffer_num: int | None = setting(
        None, "copies of the buffers that are loaded and stored; 2 unless that adds a pass", high=2
    )
    max_radix: int | None = setting(
        None, "the largest radix; 47, unless Bluestein's method looks quicker", low=2, high=127
    )


@attrs.frozen
class PassSettings(FftSettings):
    passes: int | None = setting(None, "trips through UB; the fewest that fit", high=MAX_PASSES)


@attrs.frozen
class FftFacts:
    sources: tuple[int, ...]  # positions of the inputs that the transformed tensor is made from
    rank: int
    axis: int
    inverse: bool
    lanes: int  # points that fill whole blocks in every buffer
    before: Fused
    after: Fused


@attrs.frozen
class Task:
    """The transforms to be split into passes."""

    outer: int
    length: int
    inner: int
    size: int
    lanes: int
    convolves: bool  # by Bluestein's method


def plan_resident(shapes: Shapes, facts: FftFacts, hw: Hardware, config: FftSettings) -> Plan:
    return plan_passes(task_of(shapes, facts, False), 1, 1, facts, hw, config)


def plan_four_step(shapes: Shapes, facts: FftFacts, hw: Hardware, config: PassSettings) -> Plan:
    task = task_of(shapes, facts, False)
    if config.passes is None:
        return plan_passes(task, 2, MAX_PASSES, facts, hw, config)
    if config.passes < 2:
        raise Decline("it takes 2 passes or more; `fft.resident` takes 1")
    return plan_passes(task, config.passes, config.passes, facts, hw, config)


def plan_bluestein(shapes: Shapes, facts: FftFacts, hw: Hardware, config: PassSettings) -> Plan:
    task = task_of(shapes, facts, True)
    if config.passes is None:
        return plan_passes(task, 1, MAX_PASSES, facts, hw, config)
    return plan_passes(task, config.passes, config.passes, facts, hw, config)


def task_of(shapes: Shapes, facts: FftFacts, convolves: bool) -> Task:
    sources = [shapes.inputs[position] for position in facts.sources]
    shape = with_rank(broadcast_shape(sources), facts.rank)
    require_same_size(shapes, facts.before, product(shape))
    require_same_size(shapes, facts.after, product(shape))
    outer, inner = product(shape[: facts.axis]), product(shape[facts.axis + 1 :])
    length = size = shape[facts.axis]
    if convolves:
        if length > MAX_CHIRP:
            raise Decline(f"{length} points exceed the {MAX_CHIRP} that its chirp can number")
        size = convolution_size(length)
    if (outer * inner + 1) * size > MAX_ELEMENTS:
        raise Decline(f"{outer * inner} transforms of {size} points overflow the workspace's size")
    return Task(outer, length, inner, size, facts.lanes, convolves)


def plan_passes(
    task: Task, fewest: int, most: int, facts: FftFacts, hw: Hardware, config: FftSettings
) -> Plan:
    """The first count of passes that fits, with two copies of the buffers if they do."""
    primes = prime_factors(task.size, largest_radix(config))
    if product(primes) != task.size:
        raise Decline(f"{task.size} has a prime factor above max_radix, {largest_radix(config)}")
    if config.max_radix is None and not task.convolves:
        require_cheap_stages(task.size, primes, hw)
    if fewest > max(1, len(primes)):
        raise Decline(f"{task.size} has {len(primes)} prime factors, too few for {fewest} passes")
    least, room, last = 0, 0, min(most, max(1, len(primes)))
    for passes in range(fewest, last + 1):
        lengths = split_evenly(primes, passes)
        least = least_points(task, lengths)
        for copies in range(2, 0, -1):
            if config.n_buffer_num is None or config.n_buffer_num == copies:
                room = room_for_points(task, lengths, primes, copies, facts, hw)
                wanted = least if config.tile_points is None else config.tile_points
                if least <= wanted <= room:
                    return plan_tiles(task, lengths, copies, room, hw, config)
    if config.tile_points is not None and least <= room:
        raise Decline(f"tile_points is {config.tile_points}, but it must be {least} to {room}")
    raise Decline(
        f"with passes={last}, a transform of {task.size} needs tiles of {least} points, "
        f"but {hw.usable_ub_bytes} bytes of UB have room for {room}"
    )


def largest_radix(config: FftSettings) -> int:
    return MAX_RADIX if config.max_radix is None else config.max_radix


def require_cheap_stages(length: int, primes: Sequence[int], hw: Hardware) -> None:
    """Large odd radices lose to a convolution, if its five buffers and tables fit UB."""
    size, work = convolution_size(length), 0
    for prime in primes:
        work += prime if prime > 2 else 0
    if size <= hw.usable_ub_bytes // (5 * POINT_BYTES) and work * length > CONVOLUTION_COST * size:
        raise Decline(
            f"a convolution of {size} points looks quicker than {length} with a radix of "
            f"{primes[0]}; the setting max_radix={primes[0]} uses that radix anyway"
        )


def least_points(task: Task, lengths: Sequence[int]) -> int:
    """A tile is one block wide, unless it holds all the transforms of one slice of the tensor."""
    points = 0
    for length in lengths:
        points = max(points, length * min(task.lanes, task.size // length * max(1, task.inner)))
    return align_up(points, task.lanes)


def room_for_points(
    task: Task,
    lengths: Sequence[int],
    primes: Sequence[int],
    copies: int,
    facts: FftFacts,
    hw: Hardware,
) -> int:
    """The largest tile beside the tables."""
    block = hw.block_bytes
    tables = align_up(max(lengths) * POINT_BYTES, block)
    if len(primes) > 0 and primes[0] > 2:
        tables += align_up(primes[0] * POINT_BYTES, block) + align_up(primes[0] * 4, block)
    if task.convolves and len(lengths) == 1:
        tables += align_up(task.length * POINT_BYTES, block)
        tables += align_up(task.size * POINT_BYTES, block)
    fused = fused_bytes(facts.before, copies) + fused_bytes(facts.after, copies)
    point_bytes = (2 * copies + 1) * POINT_BYTES + fused
    return align_down(max(0, hw.usable_ub_bytes - tables) // point_bytes, task.lanes)


def plan_tiles(
    task: Task, lengths: Sequence[int], copies: int, room: int, hw: Hardware, config: FftSettings
) -> Plan:
    cores = usable_cores(hw.vector_cores, config.max_cores)
    if config.tile_points is None:
        points = least_points(task, lengths)
        for length in lengths:
            width = pass_width(task, length, room, cores)
            points = max(points, align_up(length * width, task.lanes))
    else:
        points = config.tile_points

    widths: list[int] = []
    radices: list[int] = []
    tiles, rest = 1, task.size
    for length in lengths:
        width = pass_width(task, length, points, cores)
        widths.append(width)
        for radix in radices_of(length, largest_radix(config)):
            radices.append(radix)
        grid = [task.outer, rest // length, task.size // rest * task.inner]
        tiles = max(tiles, product(tile_counts(grid, width)))
        rest //= length
    if len(radices) > MAX_STAGES:
        raise Decline(f"{task.size} points take {len(radices)} stages; it holds {MAX_STAGES}")
    record = FftData(
        outer=task.outer,
        length=task.length,
        inner=task.inner,
        size=task.size,
        used_cores=min(cores, tiles),
        n_buffer_num=copies,
        tile_points=points,
        passes=len(lengths),
        pass_lengths=padded(lengths, MAX_PASSES, 0),
        pass_widths=padded(widths, MAX_PASSES, 0),
        radices=padded(radices, MAX_STAGES, 0),
    )
    data = task.outer * task.size * task.inner
    workspace = min(2, len(lengths) - 1) * data
    if task.convolves and len(lengths) > 1 and data > 0:
        workspace = 2 * (data + task.size)
    return Plan(
        record,
        block_dim=record.used_cores,
        workspace_bytes=workspace * POINT_BYTES,
        schedule_mode=1 if len(lengths) > 1 else 0,
    )


def pass_width(task: Task, length: int, points: int, cores: int) -> int:
    """Transforms in a tile: whole slices of the tensor, or whole blocks of one slice."""
    columns = task.size // length * max(1, task.inner)
    widest, least = points // length, ceil_div(WORTH_A_TILE, length * POINT_BYTES)
    if widest >= columns and (task.outer >= cores or columns <= max(least, task.lanes)):
        return columns * even_piece(task.outer, widest // columns, least // columns, 1, cores)
    width = even_piece(columns, align_down(widest, task.lanes), least, task.outer, cores)
    return min(columns, align_up(width, task.lanes))


def tile_shape(grid: Sequence[int], width: int) -> list[int]:
    """The box of up to `width` cells that is filled from the last axis of `grid`."""
    shape = [1] * len(grid)
    for axis in range(len(grid) - 1, -1, -1):
        shape[axis] = max(1, min(grid[axis], width))
        width //= max(1, grid[axis])
    return shape


def tile_counts(grid: Sequence[int], width: int) -> list[int]:
    shape = tile_shape(grid, width)
    return [ceil_div(grid[axis], shape[axis]) for axis in range(len(grid))]
