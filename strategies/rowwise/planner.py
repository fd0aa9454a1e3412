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
    pinned,
    product,
    usable_cores,
)
from tilecore.strategies.rowwise.budget import (
    LINES,
    Choice,
    lines_of,
    most_that_fit,
    refuse,
    smaller,
    spare_bytes,
    with_count,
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
    Space,
    at_least,
    boxed,
    count_along,
    space_of,
    tile_of,
    tiles_along,
)

WORTH_A_CORE = 1024  # elements; work is not spread over the cores more thinly
WORTH_A_CUT = 4096  # elements; a core's work is cut finer than this only if UB demands it
WORTH_A_BARRIER = 24576  # elements that sharing rows must take from the busiest core
OVERLAPPED_TILES = 4  # of a core, so that most loads and stores hide behind other work
SHORT_ROW = 15  # elements; longer rows do not be worth two transpositions
ROWS_A_PARAMETER = 2  # that one streamed chunk of gamma serves
STRIP_BYTES = 256  # of a transfer's line, where neighbouring rows lie side by side in memory
WIDEST_STRIP = 8  # times that, where rows are streamed


def plan_transposed(
    shapes: Shapes, facts: RowwiseFacts, hw: Hardware, config: RowwiseSettings
) -> Plan[RowwiseTilingData]:
    if at_least(shapes, facts, FOLDED) > SHORT_ROW:
        raise Decline(f"it supports rows of at most {SHORT_ROW} elements", kind="unrelated")
    space = space_of(shapes, facts, hw, config)
    if len(space.shape) < 2 or space.folded[-1] == KEPT or space.folded.count(FOLDED) > 1:
        raise Decline("it supports several rows that lie along the last axis", kind="unrelated")
    if space.length > SHORT_ROW or space.shape[-2] < max(space.length, facts.lanes):
        raise Decline(f"{space.shape[-2]} rows of {space.length} gain nothing from a transpose")
    return whole_rows(space, facts, hw, config, facts.lanes, facts.lanes)


def plan_resident(
    shapes: Shapes, facts: RowwiseFacts, hw: Hardware, config: RowwiseSettings
) -> Plan[RowwiseTilingData]:
    length = at_least(shapes, facts, FOLDED)
    if length > hw.usable_ub_bytes // facts.row_bytes:
        raise Decline(
            f"a row of {length}, at {facts.row_bytes} bytes an element, "
            f"does not fit {hw.usable_ub_bytes} bytes of UB"
        )
    space = space_of(shapes, facts, hw, config)
    fewest = fewest_rows(space, facts, usable_cores(hw.vector_cores, config.max_cores))
    return whole_rows(space, facts, hw, config, fewest, lanes_of(space, facts, KEPT))


def plan_streamed(
    shapes: Shapes, facts: RowwiseFacts, hw: Hardware, config: RowwiseSettings
) -> Plan[RowwiseTilingData]:
    require_unsplit(config)
    space = space_of(shapes, facts, hw, config)
    cores = usable_cores(hw.vector_cores, config.max_cores)
    parameters = parameter_bytes(space, facts)
    keep = 0 < parameters <= space.ub_bytes // 2
    if config.keep_parameters is not None:
        keep = config.keep_parameters
    fewest = fewest_rows(space, facts, cores)
    rows = 1
    if space.folded[-1] == KEPT:
        each = align_up(ceil_div(space.rows, cores), facts.lanes)
        rows = min(space.shape[-1], strip_of(space, facts) * WIDEST_STRIP, each)
    elif parameters > 0 and not keep:
        rows = min(ROWS_A_PARAMETER, space.ub_bytes // (8 * WORTH_A_CUT))
    if rows > fewest:
        rows = evened(space, KEPT, rows, cores, fewest, lanes_of(space, facts, KEPT))
    rows = pinned_count(space, KEPT, config.tile_rows, max(rows, fewest))
    return planned(space, facts, chunked(space, facts, config, rows, 1, keep), cores)


def plan_split(
    shapes: Shapes, facts: RowwiseFacts, hw: Hardware, config: RowwiseSettings
) -> Plan[RowwiseTilingData]:
    cores = usable_cores(hw.vector_cores, config.max_cores)
    enough = 2 * cores * (1 if facts.folded[-1] == FOLDED else STRIP_BYTES // facts.narrowest)
    if config.splits is None and at_least(shapes, facts, KEPT) > enough:
        raise Decline(f"there are enough rows for {cores} cores; set splits to force it")
    space = space_of(shapes, facts, hw, config)
    if facts.has_views:
        require_same_rows(space)
    splits = best_splits(space, facts, config, cores) if config.splits is None else config.splits
    if config.splits is None and splits < 2:
        raise Decline(
            f"sharing {space.rows} rows of {space.length} among {cores} cores would not "
            "be worth a SyncAll; set splits to force it"
        )
    if space.rows == 0 or space.length < 2 or cores < 2:
        raise Decline(f"{space.rows} rows of {space.length} cannot be shared by {cores} cores")
    if splits < 2 or splits > min(cores, space.length):
        raise Decline(
            f"splits is {splits}, but rows of {space.length} on {cores} cores "
            f"allow 2 to {min(cores, space.length)}"
        )
    fewest = rows_to_cover(space, cores // splits)
    rows = pinned_count(space, KEPT, config.tile_rows, fewest)
    if rows < fewest:
        raise Decline(
            f"with {splits} splits on {cores} cores, tile_rows must be at least {fewest}, "
            "since each core takes one tile of rows"
        )
    keep = config.keep_parameters is not None and config.keep_parameters
    return planned(space, facts, chunked(space, facts, config, rows, splits, keep), cores)


def whole_rows(
    space: Space, facts: RowwiseFacts, hw: Hardware, config: RowwiseSettings, least: int, lanes: int
) -> Plan[RowwiseTilingData]:
    """Tiles of `least` whole rows or more, double-buffered if those fit so."""
    require_unsplit(config)
    length = max(1, space.length)
    if pinned(config.chunk, length) < length:
        raise Decline(f"it holds whole rows, so chunk must be at least {length}")
    keep = config.keep_parameters is None or config.keep_parameters
    rows = pinned_count(space, KEPT, config.tile_rows, least)
    choice = Choice(rows, length, 1, pinned(config.n_buffer_num, 2), keep)
    spare = spare_bytes(space, facts, choice)
    if spare < 0 and config.n_buffer_num is None:
        choice = Choice(rows, length, 1, 1, keep)
        spare = spare_bytes(space, facts, choice)
    if spare < 0:
        refuse(space, facts, config, choice)
    cores = usable_cores(hw.vector_cores, config.max_cores)
    if config.tile_rows is None:
        least = max(least, ceil_div(WORTH_A_CORE, length))
        each = ceil_div(space.rows, cores)
        overlapped = max(ceil_div(each, OVERLAPPED_TILES), ceil_div(WORTH_A_CUT, length))
        wanted = align_up(max(least, min(each, overlapped)), lanes)
        most = most_that_fit(space, facts, choice, spare, KEPT, wanted)
        choice = with_count(choice, KEPT, evened(space, KEPT, most, cores, least, lanes))
    return planned(space, facts, choice, cores)


def chunked(
    space: Space, facts: RowwiseFacts, config: RowwiseSettings, rows: int, splits: int, keep: bool
) -> Choice:
    """The choice with the longest even chunks. What is not pinned gives way until one fits."""
    if space.length == 0:
        raise Decline("an empty row has no chunks")
    if keep and parameter_bytes(space, facts) > space.ub_bytes:
        raise Decline(f"keep_parameters: they do not fit {space.ub_bytes} bytes of UB")
    chunk = pinned_count(space, FOLDED, config.chunk, 1)
    lanes = lanes_of(space, facts, FOLDED)
    whole_share = align_up(ceil_div(space.length, splits), lanes)
    copies = 2
    if splits > 1 and config.chunk is None:
        # A share that fits as one chunk is loaded only once, which beats overlap.
        copies = (
            2 if spare_bytes(space, facts, Choice(rows, whole_share, splits, 1, keep)) < 0 else 1
        )
    choice = Choice(rows, chunk, splits, pinned(config.n_buffer_num, copies), keep)
    spare = spare_bytes(space, facts, choice)
    while spare < 0:
        choice = smaller(space, facts, config, choice)
        spare = spare_bytes(space, facts, choice)
    if config.chunk is not None:
        return choice
    wanted = align_up(ceil_div(space.length, choice.splits), lanes)
    most = most_that_fit(space, facts, choice, spare, FOLDED, wanted)
    chunk = evened(space, FOLDED, most, choice.splits, 1, lanes)
    if chunk * (choice.splits - 1) >= space.length:
        chunk = min(most, space.length // choice.splits)  # whole blocks would leave a core idle
    return with_count(choice, FOLDED, chunk)


def best_splits(space: Space, facts: RowwiseFacts, config: RowwiseSettings, cores: int) -> int:
    """The split that leaves the busiest core the least, or 1 if none repays its barrier."""
    fewest = fewest_rows(space, facts, cores)
    alone = max(fewest, ceil_div(space.rows, cores)) * space.length
    least = min(alone - WORTH_A_BARRIER, alone - alone // 4)
    if least <= 0 or space.rows == 0:
        return 1
    rows = pinned(config.tile_rows, strip_of(space, facts))
    strips = tiles_along(space.shape, tile_of(space, rows, 1), space.folded, KEPT)
    most = min(cores, space.length, max(2, alone // (2 * WORTH_A_CORE)))
    if config.tile_rows is not None:
        most = min(most, cores // strips)
    if config.chunk is not None:
        tile = tile_of(space, 1, config.chunk)
        most = min(most, tiles_along(space.shape, tile, space.folded, FOLDED))
    best = 1
    first = max(2, min(most, cores // strips))
    for splits in range(first, min(most, first + 6) + 1):
        load = ceil_div(rows_to_cover(space, cores // splits) * space.length, splits)
        if load < least:
            best = splits
            least = load - load // 8
    return best


def rows_to_cover(space: Space, tiles: int) -> int:
    """The fewest rows in a tile with which `tiles` tiles hold them all."""
    rows = 1
    for size in space.row_shape:
        rows *= ceil_div(size, tiles)
        tiles = max(1, tiles // size)
    return rows


def strip_of(space: Space, facts: RowwiseFacts) -> int:
    """The rows that a tile needs for its transfers to be long ones: 1 if the last axis folds."""
    line = max(facts.block_bytes, min(STRIP_BYTES, space.ub_bytes // STRIP_BYTES))
    side_by_side = space.row_shape[-1]
    if facts.has_views and side_by_side == 1 and len(space.shape) > 1:
        is_transposed = abs(space.views.strides[facts.main][len(space.shape) - 2]) == 1
        side_by_side = space.row_shape[-2] if is_transposed else 1
    return max(1, min(side_by_side, line // facts.narrowest))


def fewest_rows(space: Space, facts: RowwiseFacts, cores: int) -> int:
    """A strip, or as little as a block of it if cores would otherwise idle."""
    each = align_up(ceil_div(space.rows, cores), facts.lanes)
    return max(1, min(strip_of(space, facts), each))


def lanes_of(space: Space, facts: RowwiseFacts, group: int) -> int:
    """The group that has the last axis is best cut on blocks."""
    return facts.lanes if space.folded[-1] == group else 1


def parameter_bytes(space: Space, facts: RowwiseFacts) -> int:
    """The inputs that all rows share, but for scalars. Each counts for little more than UB."""
    total = 0
    for shape, width, is_parameter in zip(space.tensors, facts.tensor_bytes, space.parameters):
        if is_parameter and product(shape) > 1:
            total += min(product(shape), space.ub_bytes + 1) * width
    return total


def evened(space: Space, group: int, most: int, workers: int, least: int, lanes: int) -> int:
    """At most `most` rows or elements of a row, such that the workers' tiles are about equal."""
    inner = 1
    for axis in range(len(space.shape) - 1, -1, -1):
        size = max(1, space.shape[axis])
        if space.folded[axis] != group:
            continue
        if size > most // inner:
            unit = lanes if inner == 1 and most >= lanes else 1
            largest = align_down(most // inner, unit)
            outer = max(1, (space.rows if group == KEPT else space.length) // (inner * size))
            waves = ceil_div(outer * ceil_div(size, largest), workers)
            extent = max(ceil_div(size, waves * workers // outer), ceil_div(least, inner))
            return inner * min(largest, align_up(extent, unit))
        inner *= size
    return inner


def pinned_count(space: Space, group: int, value: int | None, otherwise: int) -> int:
    """The setting tile_rows or chunk, which must make a box unless it exceeds the problem."""
    if value is None:
        return otherwise
    count = boxed(space, group, value)
    if count < min(value, count_along(space.shape, space.folded, group)):
        if group == KEPT:
            raise Decline(f"tile_rows {value} would cut two axes; the nearest below is {count}")
        raise Decline(f"chunk {value} would cut two axes; the nearest below is {count}")
    return count


def require_same_rows(space: Space) -> None:
    for shape in space.tensors:
        for axis, rows in enumerate(space.row_shape):
            if rows != 1 and shape[axis] != 1 and shape[axis] != rows:
                raise Decline(f"its tensors have {shape[axis]} and {rows} rows along one axis")


def require_unsplit(config: RowwiseSettings) -> None:
    if config.splits is not None and config.splits > 1:
        raise Decline("it gives each row to one core, so splits must be 1")


def planned(
    space: Space, facts: RowwiseFacts, choice: Choice, cores: int
) -> Plan[RowwiseTilingData]:
    tile = tile_of(space, choice.rows, choice.chunk)
    row_tiles = tiles_along(space.shape, tile, space.folded, KEPT)
    chunks = tiles_along(space.shape, tile, space.folded, FOLDED)
    if chunks < choice.splits:
        raise Decline(
            f"splits is {choice.splits}, but a row has only {chunks} chunks of {choice.chunk}"
        )
    used = max(1, min(row_tiles * choice.splits, cores))
    record = RowwiseTilingData(
        rows=space.rows,
        row_length=space.length,
        row_tiles=row_tiles,
        chunks=chunks,
        splits=choice.splits,
        used_cores=used,
        n_buffer_num=choice.copies,
        keep_parameters=1 if choice.keep else 0,
        rank=len(tile),
        folded=padded(space.folded, MAX_RANK, KEPT),
        tile=padded(tile, MAX_RANK, 1),
        shape=padded(space.shape, MAX_RANK, 1),
        tensor_shapes=space.tensors,
        tensor_offsets=space.views.offsets,
        tensor_strides=space.views.strides,
        staging_bytes=space.views.staging_bytes,
    )
    key = 1 if facts.has_views else 0
    if choice.splits == 1:
        return Plan(record, used, tiling_key=key)
    lines, length = lines_of(space.row_shape, tile, LINES)
    slot = lines * sum([align_up(length * each, facts.block_bytes) for each in facts.shared_bytes])
    return Plan(record, used, tiling_key=key, workspace_bytes=used * slot, schedule_mode=1)
