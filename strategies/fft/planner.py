"""The record, settings and planners of the FFT strategies.

The tensor is seen as (outer, length, inner). A transform is a product of passes, each of which
takes the data through UB once, and a pass is a product of stages, each of one radix.
"""

from collections.abc import Sequence

import attrs

from tilecore.plugin import (
    WORTH_A_TILE,
    Decline,
    FusedRegion,
    Hardware,
    Plan,
    Shapes,
    VectorSettings,
    align_down,
    align_up,
    c_field,
    ceil_div,
    cut_tile,
    even_piece,
    largest_cut,
    padded,
    pinned,
    product,
    setting,
    tile_count,
    usable_cores,
)
from tilecore.strategies.fft.radices import (
    convolution_size,
    prime_factors,
    radices_of,
    split_evenly,
)
from tilecore.strategies.matrix_tiles import (
    Fused,
    MatrixData,
    broadcast_runs,
    output_shape,
    runs_last,
)

MAX_PASSES = 16
MAX_STAGES = 48
MAX_ELEMENTS = 2**57  # so that two copies in workspace have a size in bytes
MAX_CHIRP = 2**30  # so that the square of a position fits int64
MAX_RADIX = 47
CONVOLUTION_COST = 16  # for each of its points, in the units in which an odd stage costs its radix
POINT_BYTES = 8  # complex64


@attrs.frozen(field_transformer=runs_last)
class FftData(MatrixData):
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
    axis: int
    inverse: bool
    lanes: int  # points that fill whole blocks in every buffer
    before: Fused
    after: Fused
    stages: FusedRegion  # only buffers
    loads: int


@attrs.frozen
class Task:
    """The transforms to be split into passes."""

    outer: int
    length: int
    inner: int
    size: int
    lanes: int
    convolves: bool  # by Bluestein's method
    broadcast_runs: list[list[int]]


def plan_resident(
    shapes: Shapes, facts: FftFacts, hw: Hardware, config: FftSettings
) -> Plan[FftData]:
    return plan_passes(task_of(shapes, facts, False), 1, 1, facts, hw, config)


def plan_four_step(
    shapes: Shapes, facts: FftFacts, hw: Hardware, config: PassSettings
) -> Plan[FftData]:
    task = task_of(shapes, facts, False)
    if config.passes is None:
        return plan_passes(task, 2, MAX_PASSES, facts, hw, config)
    if config.passes < 2:
        raise Decline("it takes 2 passes or more; `fft.resident` takes 1")
    return plan_passes(task, config.passes, config.passes, facts, hw, config)


def plan_bluestein(
    shapes: Shapes, facts: FftFacts, hw: Hardware, config: PassSettings
) -> Plan[FftData]:
    task = task_of(shapes, facts, True)
    fewest, most = pinned(config.passes, 1), pinned(config.passes, MAX_PASSES)
    return plan_passes(task, fewest, most, facts, hw, config)


def task_of(shapes: Shapes, facts: FftFacts, convolves: bool) -> Task:
    shape = facts.before.shape(shapes)
    output = output_shape(shapes, product(shape))
    runs: list[list[int]] = []
    if facts.loads > 0:
        runs = broadcast_runs(shapes, [facts.before, facts.after], [shape, output])
    outer, inner = product(shape[: facts.axis]), product(shape[facts.axis + 1 :])
    length = size = shape[facts.axis]
    if convolves:
        if length > MAX_CHIRP:
            raise Decline(f"{length} points exceed the {MAX_CHIRP} that its chirp can number")
        size = convolution_size(length)
    if (outer * inner + 1) * size > MAX_ELEMENTS:
        raise Decline(f"{outer * inner} transforms of {size} points overflow the workspace's size")
    return Task(outer, length, inner, size, facts.lanes, convolves, runs)


def plan_passes(
    task: Task, fewest: int, most: int, facts: FftFacts, hw: Hardware, config: FftSettings
) -> Plan[FftData]:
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
                wanted = pinned(config.tile_points, least)
                if copies == 2 and passes == 1 and is_narrow(task, room, hw, config):
                    continue
                if least <= wanted <= room:
                    return plan_tiles(task, lengths, copies, room, hw, config)
    if config.tile_points is not None and least <= room:
        raise Decline(f"tile_points is {config.tile_points}, but it must be {least} to {room}")
    raise Decline(
        f"with passes={last}, a transform of {task.size} needs tiles of {least} points, "
        f"but {hw.usable_ub_bytes} bytes of UB have room for {room}"
    )


def is_narrow(task: Task, room: int, hw: Hardware, config: FftSettings) -> bool:
    """The stages take far longer than the transfers, so a wider tile beats a second copy."""
    if config.n_buffer_num is not None or config.tile_points is not None:
        return False
    each_core = task.outer * task.inner // usable_cores(hw.vector_cores, config.max_cores)
    return room // max(1, task.size) < min(each_core, 2 * task.lanes)


def largest_radix(config: FftSettings) -> int:
    return pinned(config.max_radix, MAX_RADIX)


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
    broadcasts = len(task.broadcast_runs) > 0
    point_bytes = facts.stages.element_bytes(copies)
    point_bytes += facts.before.region(broadcasts).element_bytes(copies)
    point_bytes += facts.after.region(broadcasts).element_bytes(copies)
    return align_down(max(0, hw.usable_ub_bytes - tables) // point_bytes, task.lanes)


def plan_tiles(
    task: Task, lengths: Sequence[int], copies: int, room: int, hw: Hardware, config: FftSettings
) -> Plan[FftData]:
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
        tiles = max(tiles, tile_count(grid, tile_shape(grid, width)))
        rest //= length
    if len(radices) > MAX_STAGES:
        raise Decline(f"{task.size} points take {len(radices)} stages; it holds {MAX_STAGES}")
    record = FftData(
        broadcast_runs=task.broadcast_runs,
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
        tiling_key=min(1, len(task.broadcast_runs)),
        workspace_bytes=workspace * POINT_BYTES,
        schedule_mode=1 if len(lengths) > 1 else 0,
    )


def pass_width(task: Task, length: int, points: int, cores: int) -> int:
    """Transforms in a tile: whole slices of the tensor, or whole blocks of one slice."""
    columns = task.size // length * max(1, task.inner)
    widest, least = points // length, ceil_div(WORTH_A_TILE, length * POINT_BYTES)
    if columns == 1 and widest >= task.lanes and task.outer >= cores * task.lanes:
        # Each stage then works on rows that start on 32-byte blocks.
        width = even_piece(task.outer, align_down(widest, task.lanes), least, 1, cores)
        return align_up(width, task.lanes)
    if widest >= columns and (task.outer >= cores or columns <= max(least, task.lanes)):
        return columns * even_piece(task.outer, widest // columns, least // columns, 1, cores)
    width = even_piece(columns, align_down(widest, task.lanes), least, task.outer, cores)
    return min(columns, align_up(width, task.lanes))


def tile_shape(grid: Sequence[int], width: int) -> list[int]:
    """The box of up to `width` cells that is filled from the last axis of `grid`."""
    split, factor = largest_cut(grid, width)
    return cut_tile(grid, split, factor)
