"""The planner of `view.strided`."""

from collections.abc import Sequence

import attrs

from tilecore.plugin import (
    Access,
    Decline,
    Hardware,
    Plan,
    Shapes,
    align_down,
    align_up,
    axis_runs,
    ceil_div,
    even_piece,
    joined,
    joined_strides,
    pinned,
    product,
    tile_count,
    usable_cores,
    with_rank,
)
from tilecore.strategies.view.record import RANKS, Operand, ViewFacts, ViewSettings, ViewTilingData
from tilecore.strategies.view.windows import (
    Space,
    Window,
    finest_first,
    placed_windows,
    plane_bytes,
    row_axis,
    row_pitches,
)

SMALL_TILE = 4096  # bytes; no tile is made smaller only to occupy more cores
LARGE_TILE = 16384  # nor smaller than this, once all cores have work
GATHER_REACH = 65000  # bytes; one `Gather` of 16-bit elements takes planes that are this far apart


@attrs.frozen
class Spaces:
    """The fields of the record that follow from the call alone."""

    shapes: list[list[int]]
    offsets: list[int]
    strides: list[list[int]]


def plan_view(
    shapes: Shapes, facts: ViewFacts, hw: Hardware, config: ViewSettings
) -> Plan[ViewTilingData]:
    spaces = spaces_of(shapes, facts)
    cores = usable_cores(hw.vector_cores, config.max_cores)
    copies = config.n_buffer_num
    most = facts.shared.capacity(hw, copies)
    most = min(most, pinned(config.tile_elements, most))
    # Padding and windows depend on a tile's shape, so shrink the tiles by what does not fit.
    while most > 0:
        r = _record(spaces, facts, hw, most, cores, copies)
        needed = facts.shared.ub_bytes(hw, r.buffer_elements, copies)
        needed += copies * (r.in_bytes + r.out_bytes) + facts.planes * plane_bytes(r, facts)
        reach = max(1, (facts.planes - 1) * plane_bytes(r, facts))
        if needed <= hw.usable_ub_bytes and reach <= GATHER_REACH:
            return Plan(r, r.used_cores, tiling_key=key_of(len(r.shapes[0])))
        largest = max([product(tile) for tile in r.tiles])
        fitting = min(largest * hw.usable_ub_bytes // needed, largest * GATHER_REACH // reach)
        most = min(largest - 1, max(1, fitting))
    raise Decline(
        f"a tile of one element needs {facts.shared.ub_bytes(hw, 1, copies)} bytes or more, "
        f"and UB has {hw.usable_ub_bytes}"
    )


def key_of(rank: int) -> int:
    for key in range(len(RANKS)):
        if rank <= RANKS[key]:
            return key
    raise Decline(f"{rank} axes remain, and its TilingData holds {RANKS[-1]}")


def spaces_of(shapes: Shapes, facts: ViewFacts) -> Spaces:
    """Each section on as few axes as its accesses allow, after unit axes that fill the record."""
    sizes: list[list[int]] = []
    offsets: list[int] = []
    strides: list[list[int]] = []
    for section in facts.sections:
        space = _merged(facts.operands_of(section), shapes.input_accesses, shapes.output_accesses)
        sizes.append(space.shape)
        offsets.extend(space.offsets)
        strides.extend(space.strides)
    rank = RANKS[key_of(max([len(shape) for shape in sizes]))]
    return Spaces(
        [with_rank(shape, rank) for shape in sizes],
        offsets,
        [[0] * (rank - len(steps)) + steps for steps in strides],
    )


def _merged(
    operands: Sequence[Operand], inputs: Sequence[Access], outputs: Sequence[Access]
) -> Space:
    shape = [1, *outputs[operands[-1].position].shape]
    offsets: list[int] = []
    strides: list[list[int]] = []
    for operand in operands:
        access = outputs[operand.position] if operand.is_output else inputs[operand.position]
        if operand.is_scalar and product(access.shape) != 1:
            raise Decline(f"input {operand.position} is in a register, so it must have one element")
        steps = [0] * len(shape)
        for back in range(1, min(len(shape), len(access.shape)) + 1):
            if access.shape[-back] != 1:
                steps[-back] = access.strides[-back]
        offsets.append(access.offset)
        strides.append(steps)
    if product(shape) == 0:
        return Space([0], offsets, [[0] for _ in strides])
    starts = axis_runs(shape, [], strides)
    return Space(
        joined(shape, starts), offsets, [joined_strides(shape, steps, starts) for steps in strides]
    )


def _record(
    spaces: Spaces, facts: ViewFacts, hw: Hardware, most: int, cores: int, copies: int
) -> ViewTilingData:
    share = ceil_div(sum([product(shape) for shape in spaces.shapes]), cores)
    tiles: list[list[int]] = []
    windows: list[Window] = []
    row_axes: list[int] = []
    first_cores: list[int] = []
    count, elements, in_bytes, out_bytes = 0, 1, 0, 0
    for shape, section in zip(spaces.shapes, facts.sections):
        start, stop, operands = section.start, section.stop, facts.operands_of(section)
        space = Space(shape, spaces.offsets[start:stop], spaces.strides[start:stop])
        narrowest, lanes = section.region.narrowest, section.region.lanes(hw)
        widest = max([operand.element_bytes for operand in operands])
        least = max(SMALL_TILE // widest, min(share, LARGE_TILE // widest))
        line = ceil_div(hw.costs.line_bytes, narrowest)
        tile = _tile(space, min(most, max(least, 2 * share)), least, cores, line)
        first = row_axis(shape, tile, narrowest, lanes)
        own, loaded, stored = placed_windows(space, tile, first, operands, hw.block_bytes)
        _, room = row_pitches(tile, first, lanes)
        elements = max(elements, room)
        in_bytes, out_bytes = max(in_bytes, loaded), max(out_bytes, stored)
        tiles.append(tile)
        row_axes.append(first)
        first_cores.append(count % cores)
        windows.extend(own)
        count += tile_count(shape, tile)
    used = max(1, min(cores, count))
    return ViewTilingData(
        used_cores=used,
        n_buffer_num=copies,
        buffer_elements=elements,
        in_bytes=in_bytes,
        out_bytes=out_bytes,
        shapes=spaces.shapes,
        tiles=tiles,
        row_axes=row_axes,
        first_cores=[core % used for core in first_cores],
        offsets=spaces.offsets,
        strides=spaces.strides,
        widths=[window.width for window in windows],
        leads=[window.lead for window in windows],
        run_strides=[window.run_stride for window in windows],
        pitches=[window.pitches for window in windows],
        places=[window.place for window in windows],
    )


def _tile(space: Space, most: int, least: int, cores: int, line: int) -> list[int]:
    """A box of up to `most` elements. It grows from the last axis, as the outputs lie."""
    shape = space.shape
    tile = list(_seed(space, most))
    for axis in range(len(shape) - 1, -1, -1):
        others = product(tile) // tile[axis]
        largest = min(shape[axis], most // others)
        smallest = max(tile[axis], ceil_div(least, others))
        tile[axis] = max(1, shape[axis])
        if largest < shape[axis] or product(shape[:axis]) <= product(tile[:axis]):
            # Cut on whole cache lines, or halves of them, in the access that is finest here.
            finest = min([abs(strides[axis]) or line for strides in space.strides])
            unit = min(ceil_div(line, finest), 1 << max(1, largest).bit_length() - 1)
            largest = max(1, largest if largest == shape[axis] else align_down(largest, unit))
            smallest = min(smallest, even_piece(shape[axis], largest, 1, 1, 1))
            piece = even_piece(shape[axis], largest, smallest, tile_count(shape, tile), cores)
            tile[axis] = min(largest, align_up(piece, unit))
            break
    return tile


def _seed(space: Space, most: int) -> list[int]:
    """The least box in which transposed accesses have long runs. It leaves the outputs as much."""
    orders: list[list[int]] = []
    for strides in space.strides:
        order = finest_first(strides)
        is_transposed = any(order[at] > order[at - 1] for at in range(1, len(order)))
        if is_transposed and not any(other[0] == order[0] for other in orders):
            orders.append(order)
    side = 1 << (most.bit_length() - 1) // (len(orders) + 1)
    tile = [1] * len(space.shape)
    for order in orders:
        run = 1
        for axis in order:
            tile[axis] = max(tile[axis], min(space.shape[axis], side // run))
            run *= tile[axis]
            if tile[axis] < space.shape[axis]:
                break
    return tile
