"""The kernels of the sorts."""

from collections.abc import Iterator

import numpy as np

from tilecore.plugin import Barrier, Core, FusedTiles, Grid, Tile, View, ceil_div
from tilecore.strategies.lines import INNER, LENGTH, fused_around, strips_of
from tilecore.strategies.sort.network import Network
from tilecore.strategies.sort.planner import (
    SelectTilingData,
    SortFacts,
    SortTilingData,
    power_of_two,
    select_elements,
)


def _along(strip: Tile, first: int, count: int) -> Tile:
    return Tile((*strip.origin[:LENGTH], first, strip.origin[INNER]), (count, strip.shape[INNER]))


def _load(network: Network, before: FusedTiles, tile: Tile, length: int, lines: int) -> None:
    """Fill the network from a tile, which may be short."""
    count = tile.shape[0]
    values = before.run(tile, room=(count, lines))[0]
    network.core.fill(values[:, tile.shape[1] :], 0)
    network.admit(values, tile.origin[LENGTH], 0)
    network.pad(count * lines, length * lines)


def resident_kernel(core: Core, r: SortTilingData, facts: SortFacts) -> None:
    length, lines, count = r.tile_length, r.tile_lines, facts.kept or r.shape[LENGTH]
    before, after, buffers = fused_around(core, r, facts, length * lines, length * lines)
    network = Network(core, facts, buffers, length * lines)
    for strip in strips_of(r.shape, 1, lines).tiles(core, core.blocks):
        _load(network, before, _along(strip, 0, r.shape[LENGTH]), length, lines)
        network.order(r.shape[LENGTH], lines)
        after.run(_along(strip, 0, count), network.held(count, lines), room=(count, lines))


def select_kernel(core: Core, r: SelectTilingData, facts: SortFacts) -> None:
    length, kept, group, run = r.shape[LENGTH], facts.kept, r.group, power_of_two(facts.kept)
    groups, size = ceil_div(length, group), select_elements(r, facts)
    before, after, buffers = fused_around(core, r, facts, size, run)
    network, chosen = (
        Network(core, facts, buffers, size),
        core.alloc("chosen", "ub", (kept, 1), "int32"),
    )
    along = Grid([length], [group * r.tile_groups])

    for line in strips_of(r.shape, 1, 1).tiles(core, core.blocks):
        for number in core.loop(0, along.count):
            (first,), (count,) = along.tile(number)
            rows, row = ceil_div(count, group), number * r.tile_groups
            values = before.run(_along(line, first, count), room=(rows * group, 1))[0]
            core.fill(values[count:], np.nan if _skips_nan(facts) else facts.last_key)
            _best_of_rows(network, values.reshape(rows, group), network.keys[row : row + rows])
        network.admit(network.keys.carve((groups, 1)), 0, 0)
        network.pad(groups, power_of_two(groups))
        network.order(groups, 1)
        core.copy(chosen, network.results(kept, 1)[1])

        network.pad(0, power_of_two(kept * group))
        for slot in core.loop(0, kept):
            first = core.read(chosen[slot], 0, groups - 1) * group
            tile = _along(line, first, min(group, length - first))
            network.admit(before.run(tile)[0], first, slot * group)
        network.order(kept * group, 1)
        after.run(_along(line, 0, kept), network.held(kept, 1))


def _skips_nan(facts: SortFacts) -> bool:
    return facts.has_nan and not facts.descending


def _best_of_rows(network: Network, rows: View, best: View) -> None:
    core, facts = network.core, network.facts
    if not _skips_nan(facts):
        core.fold(np.maximum if facts.descending else np.minimum, best, rows, axis=1)
        return
    # The least of a row is NaN only if it has no number.
    is_number, spare = network.swap.carve(rows.shape), network.spare_keys.carve(rows.shape)
    core.map(np.equal, is_number, rows, rows)
    core.map(np.where, spare, is_number, rows, np.inf)
    core.fold(np.minimum, best, spare, axis=1)
    core.copy(rows, is_number)
    any_number, has_number = spare.carve(best.shape), is_number.carve(best.shape)
    core.fold(np.maximum, any_number, rows, axis=1)
    core.map(np.greater, has_number, any_number, 0.0)
    core.map(np.where, best, has_number, best, np.nan)


def _in_turn(core: Core, grid: Grid) -> Iterator[Tile]:
    """Deal tiles one by one. All cores then loop alike, so an audit reads each stage once."""
    for turn in core.loop(0, ceil_div(grid.count, core.blocks)):
        number = turn * core.blocks + core.index
        if number < grid.count:
            yield grid.tile(number)


def merge_kernel(core: Core, r: SortTilingData, facts: SortFacts) -> Iterator[Barrier]:
    """The same network once more, on sorted blocks of half a tile in place of elements."""
    length, lines, rows = r.tile_length, r.tile_lines, r.tile_length // 2
    before, after, buffers = fused_around(core, r, facts, length * lines, rows * lines)
    network, strips = Network(core, facts, buffers, length * lines), strips_of(r.shape, 1, lines)
    blocks, size = 2 * ceil_div(r.shape[LENGTH], length), rows * lines
    keys = core.workspace("keys", strips.count * blocks * size, facts.dtype)
    tags = core.workspace("tags", strips.count * blocks * size, "int32")

    def load(half: int, strip: int, block: int) -> None:
        for tensor, view in ((keys, network.keys), (tags, network.tags)):
            core.load(
                view[half * size : (half + 1) * size], tensor, (strip * blocks + block) * size
            )

    def store(half: int, strip: int, block: int) -> None:
        for tensor, view in ((keys, network.keys), (tags, network.tags)):
            core.store(
                tensor, (strip * blocks + block) * size, view[half * size : (half + 1) * size]
            )

    def merge(apart: int, pairs: int, mirrored: bool) -> None:
        """In each run of `2 * apart` blocks, order its first `pairs` blocks with their partners."""
        jobs = Grid([strips.count, ceil_div(blocks, 2 * apart), pairs], [1, 1, 1])
        for (strip, run, pair), _ in _in_turn(core, jobs):
            low = run * 2 * apart + pair
            high = (run + 1) * 2 * apart - 1 - pair if mirrored else low + apart
            if high < blocks:
                load(0, strip, low)
                load(1, strip, high)
                network.merge(length, lines)
                store(0, strip, low)
                store(1, strip, high)

    tiles = Grid([strips.count, r.shape[LENGTH]], [1, length])
    for (strip, first), (_, count) in _in_turn(core, tiles):
        _load(network, before, _along(strips.tile(strip), first, count), length, lines)
        network.sort(length, lines, length)
        store(0, strip, first // rows)
        store(1, strip, first // rows + 1)
    yield core.barrier()
    half, needs_one = 2, 0 < facts.kept <= rows  # then only the first block of each run goes on
    while half < blocks:
        merge(half, 1 if needs_one else half, not needs_one)
        yield core.barrier()
        apart = 0 if needs_one else half // 2
        while apart > 0:
            merge(apart, apart, False)
            yield core.barrier()
            apart //= 2
        half *= 2
    tiles = Grid([strips.count, facts.kept or r.shape[LENGTH]], [1, rows])
    for (strip, first), (_, count) in _in_turn(core, tiles):
        load(0, strip, first // rows)
        tile = _along(strips.tile(strip), first, count)
        after.run(tile, network.held(count, lines), room=(count, lines))
