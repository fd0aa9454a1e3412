"""The kernel of `scan.carry`."""

from collections.abc import Iterator

from tilecore.plugin import Barrier, Core, Grid, Tile, View, product, share
from tilecore.strategies.lines import INNER, LENGTH, OUTER, fused_around, strips_of
from tilecore.strategies.scan.planner import ScanFacts, ScanTilingData


def scan_kernel(core: Core, r: ScanTilingData, facts: ScanFacts) -> Iterator[Barrier]:
    room, combine = (r.tile[0], r.tile[1], r.tile[2]), facts.combine
    strips, along = strips_of(r.shape, room[0], room[2]), Grid([r.shape[LENGTH]], [room[1]])
    before, after, buffers = fused_around(core, r, facts, product(room), product(room))
    spare, carry = buffers[-2], buffers[-1].carve((room[0], 1, room[2]), facts.dtype)

    def terms(strip: Tile, first: int, stop: int) -> Iterator[tuple[Tile, View]]:
        """Each tile of a strip, with its terms in UB."""
        for number in core.loop(first, stop):
            (at,), (length,) = along.tile(number)
            origin = (*strip.origin[:LENGTH], at, strip.origin[INNER])
            tile = Tile(origin, (strip.shape[OUTER], length, strip.shape[INNER]))
            yield tile, before.run(tile, room=room)[0]

    def scan(strip: Tile, first: int, stop: int) -> None:
        for tile, sums in terms(strip, first, stop):
            other, length, shift = spare.carve(room, facts.dtype), tile.shape[1], 1
            while shift < length:  # each round doubles the run that an element has taken in
                core.copy(other[:, :shift], sums[:, :shift])
                core.map(combine, other[:, shift:], sums[:, : room[1] - shift], sums[:, shift:])
                sums, other, shift = other, sums, 2 * shift
            if along.count > 1:
                core.map(combine, sums, carry, sums)
                core.copy(carry, sums[:, length - 1 : length])
            after.run(tile, {facts.node: sums}, room=room)

    if r.parts == 1:
        for strip in strips.tiles(core, core.blocks):
            core.fill(carry, facts.start)
            scan(strip, 0, along.count)
        return
    strip, part = strips.tile(core.index // r.parts), core.index % r.parts
    first, stop = share(along.count, r.parts, part)
    totals = core.workspace("totals", core.blocks * carry.size, facts.dtype)
    rows, columns = slice(strip.shape[OUTER]), slice(strip.shape[INNER])
    total = spare.carve(carry.shape, facts.dtype)
    core.fill(carry, facts.start)
    for tile, values in terms(strip, first, stop):
        core.fold(combine, total[rows, :, columns], values[rows, : tile.shape[1], columns], axis=1)
        core.map(combine, *(each[rows, :, columns] for each in (carry, carry, total)))
    core.store(totals, core.index * carry.size, carry)
    yield core.barrier()
    core.fill(carry, facts.start)
    for earlier in core.loop(core.index - part, core.index):
        core.load(total, totals, earlier * carry.size)
        core.map(combine, carry, carry, total)
    scan(strip, first, stop)
