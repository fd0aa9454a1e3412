"""The record, settings and planner of `two_axis.resident`."""

from collections.abc import Mapping, Sequence

import attrs

from tilecore.plugin import (
    WORTH_A_TILE,
    Decline,
    FusedRegion,
    Hardware,
    Plan,
    Shapes,
    VectorSettings,
    align_up,
    broadcast_shape,
    c_field,
    ceil_div,
    dense_strides,
    pinned,
    product,
    setting,
    usable_cores,
    with_rank,
)
from tilecore.strategies.two_axis.steps import (
    COLUMNS,
    FIRST_INPUT,
    ROWS,
    Accumulate,
    Buffer,
    Step,
    Value,
)

TILES_PER_CORE = 4  # the first load and the last store overlap nothing
WORTH_A_BARRIER = 16384  # elements; one core is done with fewer before `SyncAll` would be
NARROWEST_STRIP = 64  # columns of the partial results; fewer would waste the bus
WIDEST_STRIP = 1024
LONGEST_RUN = 2**16  # terms that are added one after another, before rounding would show


@attrs.frozen
class Extents:
    rows: int = c_field("int64", doc="the product of the leading axes")
    columns: int = c_field("int64", doc="the product of the trailing axes")
    by_row: Sequence[int] = c_field("uint8", "inputs", doc="1 if an input has the leading axes")
    by_column: Sequence[int] = c_field("uint8", "inputs", doc="1 if it has the trailing axes")


@attrs.frozen
class TwoAxisTilingData(Extents):
    tile_rows: int = c_field("int32", doc="rows in a tile; the last has what is left")
    pitch: int = c_field("int32", doc="elements from row to row in UB")
    strip: int = c_field("int32", doc="columns whose partial results are reduced together")
    n_buffer_num: int = c_field("int32", doc="copies of each buffer that is loaded or stored")


@attrs.frozen
class TwoAxisSettings(VectorSettings):
    tile_rows: int | None = setting(None, "rows in a tile")
    n_buffer_num: int | None = setting(None, "copies of each buffer that is moved", high=2)


@attrs.frozen(eq=False)
class TwoAxisFacts:
    trailing: int
    dropped: tuple[int, ...]  # 1 for each input or output whose shape lacks the trailing axes
    used: tuple[int, ...]  # 1 for each that matters
    aliases: tuple[int, ...]  # for each input, the first that reads the same tensor
    feeds: tuple[int, ...]  # for each reduction, a bit for each input that it depends on
    terms: tuple[int, ...]  # the `like` of what is reduced
    buffers: tuple[Buffer, ...]
    total_bytes: int  # for each column, in all the running results
    lanes: int
    least_scratch: int
    ample_scratch: int
    after: FusedRegion  # makes the columns' outputs
    once: tuple[Step, ...]
    body: tuple[Step, ...]
    totals: tuple[Accumulate, ...]
    homes: Mapping[Value, int]


def varies(like: int, axis: int, inputs: Sequence[int]) -> int:
    """1 if a value varies along ROWS or COLUMNS, given which inputs do."""
    if like & axis != 0:
        return 1
    found = 0
    for at in range(len(inputs)):
        if like >> (FIRST_INPUT + at) & 1 == 1:
            found = max(found, inputs[at])
    return found


def extents_of(shapes: Shapes, facts: TwoAxisFacts) -> Extents:
    """The tensors on [rows, columns]. Each has all of the leading axes or none, and so on."""
    trailing, inputs = facts.trailing, len(shapes.inputs)
    placed: list[list[int]] = []
    for at, access in enumerate([*shapes.input_accesses, *shapes.output_accesses]):
        own = list(access.shape) + [1] * (trailing * facts.dropped[at]) if facts.used[at] else []
        placed.append(with_rank(own, max(len(own), trailing)))
        for size, stride, dense in zip(access.shape, access.strides, dense_strides(access.shape)):
            if access.offset != 0 or (size > 1 and stride != dense):
                raise Decline(f"it takes dense tensors, and tensor {at} has the stride {stride}")
    full = _spanned(placed, facts.feeds[0])
    rows, row = product(full[:-trailing]), full[-trailing:]
    columns = product(row)
    if columns == 0:
        raise Decline("its rows are empty")
    for feed in facts.feeds:
        if product(_spanned(placed, feed)) != rows * columns:
            raise Decline(f"not all reductions have {rows} x {columns} terms")
    by_row: list[int] = []
    by_column: list[int] = []
    for at, own in enumerate(placed):
        height, width = product(own[:-trailing]), product(own[-trailing:])
        by_row.append(int(height == rows))
        by_column.append(int(own[-trailing:] == row))
        if at >= inputs:
            fits = height == (1 if at - inputs in facts.after.stores else rows)
        else:
            first = facts.aliases[at]
            fits = height == 1 or height == rows
            fits = fits and by_row[at] == by_row[first] and by_column[at] == by_column[first]
        if not fits or (by_column[at] == 0 and width != 1):
            raise Decline(f"tensor {at} spans {height} x {width} of {rows} x {columns} elements")
    found = Extents(
        rows=rows, columns=columns, by_row=by_row[:inputs], by_column=by_column[:inputs]
    )
    for like in facts.terms:
        if varies(like, ROWS, found.by_row) + varies(like, COLUMNS, found.by_column) < 2:
            raise Decline(f"a reduction has fewer than {rows} x {columns} terms")
    return found


def _spanned(shapes: list[list[int]], feed: int) -> list[int]:
    return broadcast_shape([own for at, own in enumerate(shapes) if feed >> at & 1 == 1])


def plan_two_axis(
    shapes: Shapes, facts: TwoAxisFacts, hw: Hardware, config: TwoAxisSettings
) -> Plan[TwoAxisTilingData]:
    size = extents_of(shapes, facts)
    rows, pitch = max(1, size.rows), align_up(size.columns, facts.lanes)
    least = ceil_div(WORTH_A_TILE, pitch)
    cores = min(usable_cores(hw.vector_cores, config.max_cores), ceil_div(rows, least))
    cores = cores if rows * pitch > WORTH_A_BARRIER else 1
    width = min(pitch, align_up(min(WIDEST_STRIP, ceil_div(pitch, cores)), NARROWEST_STRIP))

    # What UB takes whatever the tile, and for each row: in one copy, and in the second.
    fixed = facts.after.ub_bytes(hw, width, 1)
    each, second = 0, 0
    for buffer in facts.buffers:
        line = buffer.element_bytes * (pitch if varies(buffer.like, COLUMNS, size.by_column) else 1)
        fixed += 2 * hw.block_bytes
        if varies(buffer.like, ROWS, size.by_row) == 0:
            fixed += line
        else:
            each += line
            second += line if buffer.moved else 0
    room, copies = hw.usable_ub_bytes - fixed, pinned(config.n_buffer_num, 2)
    totals, merged = pitch * facts.total_bytes, cores * width * facts.total_bytes
    least_room = room - facts.least_scratch
    wanted = min(rows, pinned(config.tile_rows, 1))
    if _most_rows(least_room, each + second, totals, merged) < wanted:
        copies = pinned(config.n_buffer_num, 1)
    each += second * (copies - 1)
    most = _most_rows(least_room, each, totals, merged)
    if most < wanted:
        raise Decline(f"UB has room for {most} rows of {size.columns}, and a tile needs {wanted}")

    most = max(1, _most_rows(room - facts.ample_scratch, each, totals, merged))
    own_rows = ceil_div(rows, cores)
    tiles = max(ceil_div(own_rows, most), min(TILES_PER_CORE, own_rows // least))
    tile_rows = min(rows, pinned(config.tile_rows, ceil_div(own_rows, tiles)))
    cores = min(cores, ceil_div(rows, tile_rows))
    if ceil_div(rows, cores * tile_rows) > LONGEST_RUN:
        raise Decline(f"a core would add more than {LONGEST_RUN} tiles one after another")
    record = TwoAxisTilingData(
        rows=size.rows,
        columns=size.columns,
        by_row=size.by_row,
        by_column=size.by_column,
        tile_rows=tile_rows,
        pitch=pitch,
        strip=width,
        n_buffer_num=copies,
    )
    if cores == 1:
        return Plan(record, block_dim=1)
    return Plan(record, cores, 0, cores * totals, schedule_mode=1)


def _most_rows(room: int, each: int, totals: int, merged: int) -> int:
    """The running results have a tile's shape. Their buffers later take the partial results."""
    return max(0, min(room // (each + totals), (room - merged) // max(1, each)))
