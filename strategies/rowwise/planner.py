"""The planners of the row-wise strategies."""

from tilecore.plugin import (
    Decline,
    Hardware,
    Plan,
    Shapes,
    align_down,
    align_up,
    ceil_div,
    padded,
    product,
    usable_cores,
)
from tilecore.strategies.rowwise.record import (
    MAX_RANK,
    RowwiseFacts,
    RowwiseSettings,
    RowwiseTilingData,
)
from tilecore.strategies.rowwise.space import (
    FOLDED,
    KEPT,
    Cut,
    Space,
    buffer_bytes,
    count_along,
    is_parameter,
    row_shape,
    space_of,
    tile_of,
    tiles_along,
    ub_bytes,
)

WORTH_A_TILE = 1024  # elements; rows are not spread over the cores more thinly
WORTH_A_PASS = 4096  # elements; a core's work is cut finer than this only if UB demands it
WORTH_A_BARRIER = 8192  # elements that sharing rows must take from the busiest core
OVERLAPPED_TILES = 4  # of a core, so that most loads and stores hide behind other work
STRIP_BYTES = 256  # of a line, where neighbouring rows lie side by side in memory
ROWS_A_PARAMETER = 8  # that one streamed chunk of gamma serves


def plan_resident(
    shapes: Shapes, facts: RowwiseFacts, hw: Hardware, config: RowwiseSettings
) -> Plan:
    space = space_of(shapes, facts)
    chunk = max(1, space.length)
    if chunk > hw.usable_ub_bytes:
        raise Decline(f"a row of {chunk} does not fit {hw.usable_ub_bytes} bytes of UB")
    if pinned(config.chunk, chunk) < chunk:
        raise Decline(f"it holds whole rows, so chunk must be at least {chunk}")
    if pinned(config.splits, 1) > 1:
        raise Decline("it gives each row to one core, so splits must be 1")
    keep = config.keep_parameters is None or config.keep_parameters
    fewest = pinned_count(space, KEPT, config.tile_rows, ceil_div(strip_of(space, facts, hw), 2))
    cut = Cut(fewest, chunk, 1, pinned(config.n_buffer_num, 2), keep)
    if not fits(space, facts, hw, cut):
        cut = Cut(fewest, chunk, 1, pinned(config.n_buffer_num, 1), keep)
        require_fit(space, facts, hw, config, cut)
    cores = usable_cores(hw.vector_cores, config.max_cores)
    if config.tile_rows is None:
        least = max(fewest, ceil_div(WORTH_A_TILE, chunk))
        each = ceil_div(space.rows, cores)
        overlapped = max(ceil_div(each, OVERLAPPED_TILES), ceil_div(WORTH_A_PASS, chunk))
        wanted = max(least, min(each, overlapped), strip_of(space, facts, hw))
        most = most_that_fit(space, facts, hw, cut, KEPT, wanted)
        cut = with_count(cut, KEPT, evened(space, facts, hw, KEPT, most, cores, least))
    return planned(space, facts, hw, cut, cores)


def plan_streamed(
    shapes: Shapes, facts: RowwiseFacts, hw: Hardware, config: RowwiseSettings
) -> Plan:
    space = space_of(shapes, facts)
    if pinned(config.splits, 1) > 1:
        raise Decline("it gives each row to one core, so splits must be 1")
    cores = usable_cores(hw.vector_cores, config.max_cores)
    strip = strip_of(space, facts, hw)
    rows = strip
    if strip == 1 and parameter_bytes(space, facts, hw) > 0:
        roomy = hw.usable_ub_bytes // (4 * WORTH_A_PASS)
        rows = max(1, min(ceil_div(space.rows, cores), ROWS_A_PARAMETER, roomy))
    rows = evened(space, facts, hw, KEPT, rows, cores, ceil_div(strip, 2))
    cut = chunked(space, facts, hw, config, pinned_count(space, KEPT, config.tile_rows, rows), 1)
    return planned(space, facts, hw, cut, cores)


def plan_split(shapes: Shapes, facts: RowwiseFacts, hw: Hardware, config: RowwiseSettings) -> Plan:
    space = space_of(shapes, facts)
    cores = usable_cores(hw.vector_cores, config.max_cores)
    if config.splits is None and space.length < WORTH_A_BARRIER // STRIP_BYTES:
        raise Decline(f"rows of {space.length} are too short to share; set splits to insist")
    strip = strip_of(space, facts, hw)
    splits = pinned(config.splits, 0)
    if splits == 0:
        splits = best_splits(
            space, cores, pinned(config.tile_rows, strip), config.tile_rows is None
        )
        if config.chunk is not None:
            tile = tile_of(space, 1, config.chunk)
            splits = min(splits, tiles_along(space.shape, tile, space.folded, FOLDED))
        if splits < 2:
            raise Decline(
                f"sharing {space.rows} rows of {space.length} among {cores} cores would not "
                "repay a barrier; set splits to insist"
            )
    if space.rows == 0 or splits < 2 or splits > min(cores, space.length):
        raise Decline(
            f"splits is {splits}, but {space.rows} rows of {space.length} on {cores} cores "
            f"allow 2 to {min(cores, space.length)}"
        )
    fewest = rows_to_cover(space, cores // splits)
    rows = pinned_count(space, KEPT, config.tile_rows, fewest)
    if rows < fewest:
        raise Decline(
            f"with {splits} splits on {cores} cores, tile_rows must be at least {fewest}, "
            "since each core takes one tile of rows"
        )
    return planned(space, facts, hw, chunked(space, facts, hw, config, rows, splits), cores)


def best_splits(space: Space, cores: int, strip: int, may_grow: bool) -> int:
    """The split that leaves the busiest core the least, or 1 if none repays its barrier."""
    strips = max(1, tiles_along(space.shape, tile_of(space, strip, 1), space.folded, KEPT))
    area = min(strip, space.rows) * space.length
    alone = ceil_div(strips, cores) * area
    best = 1
    least = min(alone - WORTH_A_BARRIER, alone - alone // 4)
    if strips > 2 * cores or least <= 0:
        return best
    most = min(cores, space.length, max(2, area // (2 * WORTH_A_TILE)))
    first = max(2, min(most, cores // strips))
    for splits in range(first, min(most, first + 6) + 1):
        strips_a_tile = ceil_div(strips, cores // splits)
        load = ceil_div(rows_to_cover(space, cores // splits) * space.length, splits)
        if load < least and (may_grow or strips_a_tile == 1):
            best = splits
            least = load - load // 8
    return best


def rows_to_cover(space: Space, tiles: int) -> int:
    """The fewest rows in a tile with which `tiles` tiles hold them all."""
    rows = 1
    for axis in range(len(space.shape)):
        if space.folded[axis] == KEPT:
            rows *= ceil_div(space.shape[axis], tiles)
            tiles = max(1, tiles // space.shape[axis])
    return rows


def chunked(
    space: Space, facts: RowwiseFacts, hw: Hardware, config: RowwiseSettings, rows: int, splits: int
) -> Cut:
    """The cut with the longest even chunks. What is not pinned gives way until one fits."""
    if space.length == 0:
        raise Decline("an empty row has no chunks")
    chunk = pinned_count(space, FOLDED, config.chunk, 1)
    keep = config.keep_parameters is not None and config.keep_parameters
    cut = Cut(rows, chunk, splits, pinned(config.n_buffer_num, 2), keep)
    while not fits(space, facts, hw, cut):
        if config.tile_rows is None and splits == 1 and cut.rows > 1:
            cut = with_count(cut, KEPT, cut.rows // 2)
        elif config.splits is None and cut.splits > 2:
            cut = Cut(cut.rows, chunk, ceil_div(cut.splits, 2), cut.copies, keep)
        elif config.n_buffer_num is None and cut.copies == 2:
            cut = Cut(cut.rows, chunk, cut.splits, 1, keep)
        else:
            require_fit(space, facts, hw, config, cut)
    if config.keep_parameters is None and splits == 1:
        kept = Cut(cut.rows, chunk, 1, cut.copies, True)
        size = parameter_bytes(space, facts, hw)
        if 0 < size <= hw.usable_ub_bytes * 3 // 4 and fits(space, facts, hw, kept):
            cut = kept
    if config.chunk is None:
        most = most_that_fit(space, facts, hw, cut, FOLDED, ceil_div(space.length, cut.splits))
        cut = with_count(cut, FOLDED, evened(space, facts, hw, FOLDED, most, cut.splits, 1))
        if (
            tiles_along(space.shape, tile_of(space, 1, cut.chunk), space.folded, FOLDED)
            < cut.splits
        ):
            cut = with_count(cut, FOLDED, min(most, space.length // cut.splits))
    return cut


def strip_of(space: Space, facts: RowwiseFacts, hw: Hardware) -> int:
    """The rows that a tile needs for its transfers to be long ones: 1 if the last axis folds."""
    last = len(space.shape) - 1
    if space.folded[last] == FOLDED:
        return 1
    line = max(hw.block_bytes, min(STRIP_BYTES, hw.usable_ub_bytes // STRIP_BYTES))
    return max(1, min(space.shape[last], line // facts.narrowest))


def lanes_of(space: Space, facts: RowwiseFacts, hw: Hardware, group: int) -> int:
    """The elements in a block, if the group has the last axis. Tiles are best cut on blocks."""
    if space.folded[len(space.folded) - 1] != group:
        return 1
    return max(1, hw.block_bytes // facts.narrowest)


def parameter_bytes(space: Space, facts: RowwiseFacts, hw: Hardware) -> int:
    """The whole of the inputs that all rows share, or more than UB if they are as large."""
    total = 0
    for index in range(space.inputs):
        shape = space.tensors[index]
        if is_parameter(shape, space.folded) and product(shape) > 1:
            total += min(product(shape), hw.usable_ub_bytes) * facts.tensor_bytes[index]
    return total


def evened(
    space: Space, facts: RowwiseFacts, hw: Hardware, group: int, most: int, workers: int, least: int
) -> int:
    """At most `most` rows or elements of a row, such that the workers' tiles are about equal."""
    tile = tile_of(space, most, most)
    inner = 1
    for axis in range(len(tile) - 1, -1, -1):
        if space.folded[axis] != group:
            continue
        size = space.shape[axis]
        if tile[axis] < size:
            lanes = lanes_of(space, facts, hw, group)
            if axis < len(tile) - 1 or tile[axis] < lanes:
                lanes = 1
            largest = align_down(tile[axis], lanes)
            outer = max(1, count_along(space.shape, space.folded, group) // (inner * size))
            waves = ceil_div(outer * ceil_div(size, largest), workers)
            extent = max(ceil_div(size, waves * workers // outer), ceil_div(least, inner))
            return inner * min(largest, align_up(extent, lanes))
        inner *= tile[axis]
    return inner


def pinned(value: int | None, otherwise: int) -> int:
    if value is None:
        return otherwise
    return value


def pinned_count(space: Space, group: int, value: int | None, otherwise: int) -> int:
    """The setting tile_rows or chunk, which must make a box unless it exceeds the problem."""
    if value is None:
        return otherwise
    count = count_along(tile_of(space, value, value), space.folded, group)
    if count < min(value, count_along(space.shape, space.folded, group)):
        if group == KEPT:
            raise Decline(f"tile_rows {value} would cut two axes; the nearest below is {count}")
        raise Decline(f"chunk {value} would cut two axes; the nearest below is {count}")
    return count


def with_count(cut: Cut, group: int, count: int) -> Cut:
    if group == KEPT:
        return Cut(count, cut.chunk, cut.splits, cut.copies, cut.keep)
    return Cut(cut.rows, count, cut.splits, cut.copies, cut.keep)


def fits(space: Space, facts: RowwiseFacts, hw: Hardware, cut: Cut) -> bool:
    room = hw.usable_ub_bytes
    if cut.rows > room // cut.chunk or (cut.keep and space.length > room):
        return False  # and the sum could overflow
    return ub_bytes(space, facts, cut, hw.block_bytes) <= room


def most_that_fit(
    space: Space, facts: RowwiseFacts, hw: Hardware, cut: Cut, group: int, wanted: int
) -> int:
    """About the most rows, or the longest chunk, up to `wanted`. `cut` itself fits."""
    room = hw.usable_ub_bytes
    least = cut.rows if group == KEPT else cut.chunk
    wanted = align_up(wanted, lanes_of(space, facts, hw, group))
    count = max(least, min(wanted, room // (cut.chunk if group == KEPT else cut.rows)))
    size = ub_bytes(space, facts, with_count(cut, group, count), hw.block_bytes)
    if size <= room:
        return count
    base = ub_bytes(space, facts, cut, hw.block_bytes)
    while size > room:  # the sum is nearly linear, so this settles in a step or two
        count = least + (room - base) * (count - least) // (size - base)
        size = ub_bytes(space, facts, with_count(cut, group, count), hw.block_bytes)
    return count


def require_fit(
    space: Space, facts: RowwiseFacts, hw: Hardware, config: RowwiseSettings, cut: Cut
) -> None:
    """Decline a cut that does not fit, with the nearest value of a pinned setting that does."""
    if fits(space, facts, hw, cut):
        return
    room = hw.usable_ub_bytes
    if config.chunk is not None and len(facts.partial_bytes) > 0:
        chunk = largest_count(space, facts, hw, cut, FOLDED)
        if chunk > 0:
            raise Decline(
                f"a tile of {cut.rows} x {cut.chunk} does not fit {room} bytes of UB; "
                f"the largest chunk that does is {chunk}"
            )
    rows = largest_count(space, facts, hw, cut, KEPT)
    if config.tile_rows is not None and rows > 0:
        raise Decline(
            f"a tile of {cut.rows} x {cut.chunk} does not fit {room} bytes of UB; "
            f"the largest tile_rows that does is {rows}"
        )
    if cut.keep and len(facts.partial_bytes) > 0:
        raise Decline(
            f"rows of {space.length} leave no room in {room} bytes of UB for keep_parameters"
        )
    if cut.rows > room // cut.chunk:
        raise Decline(f"a tile of {cut.rows} x {cut.chunk} does not fit {room} bytes of UB")
    raise Decline(
        f"a tile of {cut.rows} x {cut.chunk} needs {ub_bytes(space, facts, cut, hw.block_bytes)} "
        f"bytes of UB, and there are {room}"
    )


def largest_count(space: Space, facts: RowwiseFacts, hw: Hardware, cut: Cut, group: int) -> int:
    """Exactly the most rows, or the longest chunk, below those of `cut` that fit; or 0."""
    low = 0
    high = cut.rows if group == KEPT else cut.chunk
    while high - low > 1:
        middle = (low + high) // 2
        if fits(space, facts, hw, with_count(cut, group, middle)):
            low = middle
        else:
            high = middle
    return min(low, count_along(tile_of(space, low, low), space.folded, group))


def planned(space: Space, facts: RowwiseFacts, hw: Hardware, cut: Cut, cores: int) -> Plan:
    tile = tile_of(space, cut.rows, cut.chunk)
    row_tiles = tiles_along(space.shape, tile, space.folded, KEPT)
    chunks = tiles_along(space.shape, tile, space.folded, FOLDED)
    if chunks < cut.splits:
        raise Decline(f"splits is {cut.splits}, but a row has only {chunks} chunks of {cut.chunk}")
    used = max(1, min(row_tiles * cut.splits, cores))
    record = RowwiseTilingData(
        rows=space.rows,
        row_length=space.length,
        row_tiles=row_tiles,
        chunks=chunks,
        splits=cut.splits,
        used_cores=used,
        n_buffer_num=cut.copies,
        keep_parameters=1 if cut.keep else 0,
        rank=len(tile),
        folded=padded(space.folded, MAX_RANK, KEPT),
        tile=padded(tile, MAX_RANK, 1),
        shape=padded(space.shape, MAX_RANK, 1),
        tensor_shapes=space.tensors,
    )
    if cut.splits == 1:
        return Plan(record, block_dim=used)
    rows = row_shape(space.shape, space.folded)
    slot = buffer_bytes(rows, tile, facts.shared_bytes, hw.block_bytes)
    return Plan(record, block_dim=used, workspace_bytes=used * slot, schedule_mode=1)
