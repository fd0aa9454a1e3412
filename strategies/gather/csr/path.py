"""Walking compressed rows in steps of equal cost, whatever the rows' lengths.

The path has one step for each nonzero, and one for the end of each row. The end of row `i - 1`
is done after `offsets[i] + i` steps. So any T steps touch at most T nonzeros and T rows.
"""

import numpy as np

from tilecore.plugin import Core, Grid, Node, View
from tilecore.strategies.gather.csr.planner import CsrMatmulData


class Path:
    """One block's walk. Its place is kept in UB: the number of nonzeros behind it."""

    def __init__(self, core: Core, r: CsrMatmulData, offsets: Node) -> None:
        self._core, self._r, self._offsets = core, r, offsets
        self._window = core.alloc("offset window", "ub", (r.tile_indices + 1,), offsets.dtype)
        self.row_ids, self._places, self._probes, self._found = (
            core.alloc(name, "ub", (r.tile_indices,), offsets.dtype)
            for name in ("row ids", "places", "probes", "found")
        )
        self._cursor = core.alloc("cursor", "ub", (1,), offsets.dtype)
        # Their names are what a user reads if the offsets are unsound.
        self._first, self._last, self._length, self._entry = (
            core.alloc(name.format(offsets.name), "reg", (1,), offsets.dtype)
            for name in ("{}[0]", "{}[-1]", "diff({})", "{}[i]")
        )

    def validate(self) -> None:
        """The offsets must rise from 0 to the number of nonzeros."""
        core, r = self._core, self._r
        if core.index == 0:
            self._offset(self._first, 0, 0, 0)
            self._offset(self._last, r.rows, r.nonzeros, r.nonzeros)
        for (row,), (count,) in Grid((r.rows,), (r.tile_indices,)).tiles(core, r.used_cores):
            window, lengths = self._window[: count + 1], self._found[:count]
            core.load(window, self._offsets.tensor, row)
            core.map(np.subtract, lengths, window[1:], window[:count])
            core.map(np.minimum, lengths, lengths, window[1:])  # in case the difference wrapped
            core.fold(np.minimum, self._cursor, lengths, 0)
            core.copy(self._length, self._cursor)
            core.read(self._length, 0, r.nonzeros)

    def seek(self, step: int) -> int:
        """Go to a step by binary search. Returns the row that it belongs to."""
        r, row = self._r, 0
        for bit in reversed(range(r.rows.bit_length())):
            probe = min(row + (1 << bit), r.rows)
            ended = self._offset(self._entry, probe, 0, r.nonzeros) + probe <= step
            row = row + (probe - row) * ended
        self._core.fill(self._cursor, step - row)
        return row

    def advance(self, step: int, steps: int) -> tuple[int, int]:
        """Take the `steps` from `step`. Returns their first nonzero and how many they have.

        `row_ids` then holds the row of each.
        """
        core, r = self._core, self._r
        start = core.read(self._cursor, 0, min(step, r.nonzeros))
        span = min(r.tile_indices, r.rows)
        row = min(step - start, r.rows - span)
        window, ended = self._window[: span + 1], self._found[:span]
        core.load(window, self._offsets.tensor, row)
        core.iota(ended, step + steps - row - 1, -1)
        core.map(np.less_equal, ended, window[1:], ended)
        core.fold(np.add, self._cursor, ended, 0)
        core.map(np.subtract, self._cursor, step + steps - row, self._cursor)
        count = int(core.read(self._cursor, start, min(start + steps, r.nonzeros)) - start)
        if count:
            self._find_rows(window, row, start, count)
        return start, count

    def redirect(self, count: int, row: int, target: int) -> None:
        """Send the nonzeros of one row to another."""
        ids, chosen = self.row_ids[:count], self._found[:count]
        self._core.map(np.equal, chosen, ids, row)
        self._core.map(np.where, ids, chosen, target, ids)

    def _find_rows(self, window: View, row: int, start: int, count: int) -> None:
        """A binary search for all nonzeros at once: the last offset that is not past each."""
        core, last = self._core, window.size - 1
        ids, places, probes, found = (
            buffer[:count] for buffer in (self.row_ids, self._places, self._probes, self._found)
        )
        core.iota(places, start)
        core.fill(ids, 0)
        for bit in reversed(range(last.bit_length())):
            core.map(np.add, probes, ids, 1 << bit)
            core.map(np.minimum, probes, probes, last)
            core.take(found, window, probes)
            core.map(np.less_equal, found, found, places)
            core.map(np.where, ids, found, probes, ids)
        core.map(np.add, ids, ids, row)

    def _offset(self, register: View, row: int, low: int, high: int) -> int:
        self._core.load(register, self._offsets.tensor, row)
        return self._core.read(register, low, high)
