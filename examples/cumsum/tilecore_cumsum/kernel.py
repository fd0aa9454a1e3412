"""The kernel. A strip is all the tiles along the axis at one place of `outer` and `inner`."""

import numpy as np

from tilecore.plugin import ceil_div, share, widened


def scan_kernel(core, r, facts):
    scanner = Scanner(core, r, facts)
    strips = ceil_div(r.outer, r.tile_outer) * ceil_div(r.inner, r.tile_inner)
    tiles = ceil_div(r.length, r.tile_length)
    if r.parts == 1:
        for strip in core.loop(*share(strips, core.blocks, core.index)):
            core.fill(scanner.carry, 0)
            scanner.scan(strip, 0, tiles)
        return

    strip, part = divmod(core.index, r.parts)
    first, stop = share(tiles, r.parts, part)
    slot = scanner.carry.size
    totals = core.workspace("totals", strips * r.parts * slot, scanner.carry.dtype)
    core.fill(scanner.carry, 0)
    scanner.add_up(strip, first, stop)
    core.store(totals, core.index * slot, scanner.carry)
    yield core.barrier()
    core.fill(scanner.carry, 0)
    for earlier in core.loop(core.index - part, core.index):
        core.load(scanner.total, totals, earlier * slot)
        core.map(np.add, scanner.carry, scanner.carry, scanner.total)
    scanner.scan(strip, first, stop)


class Scanner:
    """One core's buffers. `carry` holds the sum of all that comes before the current tile."""

    def __init__(self, core, r, facts):
        self.core, self.r, self.facts = core, r, facts
        tile, wide = (r.tile_outer, r.tile_length, r.tile_inner), widened(facts.dtype)
        self.x = core.alloc("x", "ub", tile, facts.dtype, count=2)
        self.y = core.alloc("y", "ub", tile, facts.dtype, count=2)
        self.ping = core.alloc("ping", "ub", tile, wide)
        self.pong = core.alloc("pong", "ub", tile, wide)
        self.carry = core.alloc("carry", "ub", (r.tile_outer, 1, r.tile_inner), wide)
        self.total = core.alloc("total", "ub", (r.tile_outer, 1, r.tile_inner), wide)
        self.strides = (r.length * r.inner, r.inner, 1)

    def load(self, strip, tile):
        """Bring a tile into `ping`. Returns its offset and its part of a buffer."""
        r = self.r
        across, down = divmod(strip, ceil_div(r.inner, r.tile_inner))
        o, n, i = across * r.tile_outer, tile * r.tile_length, down * r.tile_inner
        used = (
            slice(min(r.tile_outer, r.outer - o)),
            slice(min(r.tile_length, r.length - n)),
            slice(min(r.tile_inner, r.inner - i)),
        )
        offset = (o * r.length + n) * r.inner + i
        self.core.load(self.x[used], self.facts.source, offset, self.strides)
        self.core.copy(self.ping[used], self.x[used])
        return offset, used

    def add_up(self, strip, first, stop):
        for tile in self.core.loop(first, stop):
            _, used = self.load(strip, tile)
            carry, total = self.carry[used[0], :, used[2]], self.total[used[0], :, used[2]]
            self.core.fold(np.add, total, self.ping[used], axis=1)
            self.core.map(np.add, carry, carry, total)

    def scan(self, strip, first, stop):
        core = self.core
        for tile in core.loop(first, stop):
            offset, used = self.load(strip, tile)
            sums, spare = self.ping[used], self.pong[used]
            # After each round, an element holds the sum of twice as many before it.
            length, shift = sums.shape[1], 1
            while shift < length:
                core.copy(spare[:, :shift], sums[:, :shift])
                core.map(np.add, spare[:, shift:], sums[:, shift:], sums[:, : length - shift])
                sums, spare, shift = spare, sums, 2 * shift
            carry = self.carry[used[0], :, used[2]]
            core.map(np.add, sums, sums, carry)
            core.copy(carry, sums[:, length - 1 :])
            core.copy(self.y[used], sums)
            core.store(self.facts.target, offset, self.y[used], self.strides)
