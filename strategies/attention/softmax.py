"""A vector core's part of attention: the online softmax of its rows, in float32."""

from collections.abc import Callable, Iterator

import numpy as np

from tilecore.plugin import Core, View, ceil_div
from tilecore.strategies.attention.record import AttentionFacts, AttentionTilingData
from tilecore.strategies.attention.tasks import Task, Tasks
from tilecore.strategies.cube_unit import Fetch

PARTIALS, STATISTICS = "partial outputs", "partial statistics"
LOWEST = -3.4028234663852886e38  # finite, so that a row with no visible key makes no NaN


class Softmax:
    """It has `count` rows of a task, from row `first` on.

    For each it keeps the largest score so far, and relative to that the sum of the weights and the
    weighted sum of the values.
    """

    def __init__(
        self, core: Core, r: AttentionTilingData, facts: AttentionFacts, tasks: Tasks, unit: int
    ) -> None:
        self._core, self._r, self._facts, self._tasks = core, r, facts, tasks
        rows, tile = ceil_div(r.bm, core.vectors), (r.ub_rows, max(r.bn, r.bv))

        def floats(name: str, *shape: int) -> View:
            return core.alloc(name, "ub", shape, "float32", 1, unit)

        self._incoming = core.alloc("incoming", "ub", tile, "float32", facts.rules.copies, unit)
        self._outgoing = core.alloc("outgoing", "ub", tile, facts.dtype, facts.rules.copies, unit)
        self._output = floats("output", rows, r.bv)
        self._peak, self._total = floats("peak", rows), floats("total", rows)
        self._new_peak, self._new_total = floats("new peak", rows), floats("new total", rows)
        self._decay = floats("decay", rows)
        if facts.causal:
            self._visible = core.alloc("visible", "ub", (r.ub_rows, r.bn), "bool", 1, unit)
            self._keys, self._tokens = floats("keys", r.bn), floats("tokens", rows)
            core.iota(self._tokens, unit * ceil_div(tasks.rows, core.vectors))
            core.map(np.remainder, self._tokens, self._tokens, r.block_tokens)

    def reset(self, count: int, width: int) -> None:
        self._core.fill(self._peak[:count], LOWEST)
        self._core.fill(self._total[:count], 0)
        self._core.fill(self._output[:count, :width], 0)

    def weigh(
        self,
        fetch: Fetch,
        send: Callable[[View, int], None],
        first: int,
        count: int,
        keys: int,
        lead: int | None,
    ) -> None:
        """Turn a block of scores into weights.

        `lead` is how far its first key lies beyond the last that the task's first query sees, or
        None if it needs no mask.
        """
        core = self._core
        if lead is not None:
            core.iota(self._keys[:keys], lead)
        for rows, length in self._passes(count):
            scores, weights = self._incoming[:length, :keys], self._outgoing[:length, :keys]
            peak = self._new_peak[rows]
            fetch(scores, first + rows.start, 0)
            core.map(np.multiply, scores, scores, self._r.scale)
            if lead is not None:
                visible = self._visible[:length, :keys]
                core.map(np.less_equal, visible, self._keys[:keys], self._tokens[rows, None])
                core.map(np.where, scores, visible, scores, -np.inf)
            core.fold(np.maximum, peak, scores, 1)
            core.map(np.maximum, peak, peak, self._peak[rows])
            core.map(np.subtract, scores, scores, peak[:, None])
            core.map(np.exp, scores, scores)
            core.copy(weights, scores)
            send(weights, first + rows.start)
            core.fold(np.add, self._new_total[rows], scores, 1)
        decay = self._decay[:count]
        self._relative(decay, self._peak[:count], self._new_peak[:count])
        self._add_totals(decay)

    def accumulate(self, fetch: Fetch, first: int, count: int, width: int, rescale: bool) -> None:
        """Add a block's weighted values. If the next block has been weighed, move to its peak."""
        for rows, length in self._passes(count):
            values, output = self._incoming[:length, :width], self._output[rows, :width]
            fetch(values, first + rows.start, 0)
            self._core.map(np.add, output, output, values)
        if rescale:
            output = self._output[:count, :width]
            self._core.map(np.multiply, output, output, self._decay[:count, None])

    def set_aside(self, task: Task, part: int, first: int, count: int) -> None:
        core, (output, peak, total) = self._core, self._places(task, part, first)
        core.store(PARTIALS, output, self._output[:count, : task.width], (self._r.bv, 1))
        core.store(STATISTICS, peak, self._peak[:count])
        core.store(STATISTICS, total, self._total[:count])

    def take_up(self, task: Task, part: int, first: int, count: int) -> None:
        """Merge in what one part of the keys has set aside."""
        core, (output_at, peak_at, total_at) = self._core, self._places(task, part, first)
        peak, total = self._new_peak[:count], self._new_total[:count]
        share = self._decay[:count]
        core.load(share, STATISTICS, peak_at)
        core.load(total, STATISTICS, total_at)
        core.map(np.maximum, peak, share, self._peak[:count])
        self._relative(share, share, peak)
        core.map(np.multiply, total, total, share)
        decay = self._peak[:count]
        self._relative(decay, decay, peak)
        for rows, length in self._passes(count):
            values, output = self._incoming[:length, : task.width], self._output[rows, : task.width]
            core.load(values, PARTIALS, output_at + rows.start * self._r.bv, (self._r.bv, 1))
            core.map(np.multiply, values, values, share[rows, None])
            core.map(np.multiply, output, output, decay[rows, None])
            core.map(np.add, output, output, values)
        self._add_totals(decay)

    def finish(self, task: Task, first: int, count: int) -> None:
        core, strides, total = self._core, self._tasks.output_strides, self._total[:count]
        start = task.query_offset(strides) + task.column
        core.map(np.maximum, total, total, 1)  # the peak's own weight is 1, if there is a peak
        for rows, length in self._passes(count):
            output, result = self._output[rows, : task.width], self._outgoing[:length, : task.width]
            core.map(np.divide, output, output, total[rows, None])
            core.copy(result, output)
            for at, heads, tokens in _rectangles(first + rows.start, length, task.tokens):
                head, token = divmod(first + rows.start + at, task.tokens)
                view = result[at : at + heads * tokens].reshape(heads, tokens, task.width)
                offset = start + head * strides[1] + token * strides[2]
                core.store(self._facts.output, offset, view, (*strides[1:], 1))

    def _passes(self, count: int) -> Iterator[tuple[slice, int]]:
        for at in range(0, count, self._r.ub_rows):
            length = min(self._r.ub_rows, count - at)
            yield slice(at, at + length), length

    def _relative(self, factor: View, old: View, new: View) -> None:
        self._core.map(np.subtract, factor, old, new)
        self._core.map(np.exp, factor, factor)

    def _add_totals(self, decay: View) -> None:
        """Fold the new totals into the running ones, and move on to the new peaks."""
        core, count = self._core, decay.size
        total = self._total[:count]
        core.map(np.multiply, total, total, decay)
        core.map(np.add, total, total, self._new_total[:count])
        core.copy(self._peak[:count], self._new_peak[:count])

    def _places(self, task: Task, part: int, first: int) -> tuple[int, int, int]:
        """Where a part's output, peaks and totals lie in workspace, from row `first` on."""
        rows = self._tasks.rows
        before = (task.number * self._r.split_kv + part) * rows
        return (before + first) * self._r.bv, 2 * before + first, 2 * before + rows + first


def _rectangles(first: int, count: int, tokens: int) -> Iterator[tuple[int, int, int]]:
    """Stacked rows as runs of whole heads or parts of one: their start, heads and tokens."""
    at = 0
    while at < count:
        token, left = (first + at) % tokens, count - at
        whole = token == 0 and left >= tokens
        heads, length = (left // tokens, tokens) if whole else (1, min(left, tokens - token))
        yield at, heads, length
        at += heads * length
