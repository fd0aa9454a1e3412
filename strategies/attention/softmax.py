"""A vector core's part of attention: the online softmax of its rows, in float32."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tilecore.plugin import Core, FusedTiles, Staging, Tile, View, align_up, ceil_div
from tilecore.strategies.attention.budget import BlockSizes, fused_buffers, ub_buffers
from tilecore.strategies.attention.facts import AttentionFacts
from tilecore.strategies.attention.record import AttentionTilingData
from tilecore.strategies.attention.sizes import Places
from tilecore.strategies.attention.tasks import Task
from tilecore.strategies.cube_unit import Fetch

PARTIALS, STATISTICS = "partial outputs", "partial statistics"
LOWEST = -3.4028234663852886e38  # finite, so that a row with no visible key makes no NaN
STRIPS, STRIP_KEYS = 4, 64  # a block of scores is masked in strips of a multiple of so many keys


class Softmax:
    """It has `count` rows of a task, from row `first` on.

    For each it keeps the largest score so far, and relative to that the sum of the weights and the
    weighted sum of the values.
    """

    def __init__(
        self,
        core: Core,
        r: AttentionTilingData,
        facts: AttentionFacts,
        places: Sequence[Places],
        rows: int,
        unit: int,
        staging: Staging | None,
    ) -> None:
        self._core, self._r, self._facts, self._rows = core, r, facts, rows
        blocks, band = BlockSizes(r.bm, r.bn, r.bk, r.bv, r.l1_k, r.ub_rows), facts.band
        banded = band.before is not None or band.after is not None
        self._buffers = own = {
            name: core.alloc(name, "ub", shape, dtype, copies, unit)
            for names, shape, dtype, copies in ub_buffers(facts, blocks)
            for name in names
            if banded or name != "tokens"
        }
        self._incoming, self._outgoing, self._output = (
            own["incoming"],
            own["outgoing"],
            own["output"],
        )
        self._peak, self._total, self._decay = own["peak"][0], own["total"][0], own["decay"][0]
        self._new_peak, self._new_total = own["new peak"][0], own["new total"][0]
        if banded:
            self._tokens = own["tokens"][0]
            core.iota(self._tokens, unit * ceil_div(rows, core.vectors))
            core.map(np.remainder, self._tokens, self._tokens, r.block_tokens)
        *self._masks, self._epilogue = [
            FusedTiles(
                core,
                work,
                work.allocate(core, size, facts.rules.copies, unit),
                place.strides,
                places[-1].strides,
                input_offsets=place.offsets,
                output_offsets=places[-1].offsets,
                unit=unit,
                staging=staging,
            )
            for (work, size), place in zip(fused_buffers(facts, blocks), places[3:])
        ]
        self._sinks = self._masks.pop() if facts.has_sinks else None

    def reset(self, count: int, width: int) -> None:
        self._core.fill(self._peak[:count], LOWEST)
        self._core.fill(self._total[:count], 0)
        self._core.fill(self._output[:count, :width], 0)

    def weigh(
        self,
        fetch: Fetch,
        send: Callable[[View, int], None],
        task: Task,
        first: int,
        count: int,
        key: int,
        keys: int,
    ) -> None:
        """Turn the scores of `keys` keys, from `key` on, into weights."""
        core, band, own = self._core, self._facts.band, self._buffers
        # How far the first key lies beyond the task's first query.
        lead = key - task.token - band.shift(self._r.q_len, self._r.kv_len)
        late = band.after is not None and bool(lead - band.after + keys > 1)
        early = band.before is not None and bool(lead + band.before < task.tokens - 1)
        if late:
            core.iota(own["keys"][0, :keys], lead - (band.after or 0))
        if early:
            core.iota(own["early keys"][0, :keys], lead + (band.before or 0))
        for rows, length in self._passes(count):
            scores, weights = self._incoming[:length, :keys], self._outgoing[:length, :keys]
            peak = self._new_peak[rows]
            fetch(scores, first + rows.start, 0)
            core.map(np.multiply, scores, scores, self._r.scale / (self._facts.softcap or 1))
            if self._facts.softcap:
                core.map(np.tanh, scores, scores)
                core.map(np.multiply, scores, scores, self._facts.softcap)
            if self._masks:
                self._mask(scores, task, first + rows.start, key)
            tokens = (0, task.tokens - 1)  # the least and the greatest of these rows
            if self._r.block_heads == 1:
                tokens = first + rows.start, first + rows.stop - 1
            if late:
                self._hide(scores, rows, tokens, lead - (band.after or 0), is_late=True)
            if early:
                self._hide(scores, rows, tokens, lead + (band.before or 0), is_late=False)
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

    def _mask(self, scores: View, task: Task, first: int, key: int) -> None:
        """Add the bias, and hide what the mask hides."""
        core, (count, keys) = self._core, scores.shape
        for at, origin, (heads, tokens) in task.boxes(first, count):
            part = scores[at : at + heads * tokens].reshape(heads, tokens, keys)
            for work, tiles in zip(self._facts.masks, self._masks):
                room = (heads, tokens, align_up(keys, work.lanes(self._facts.hw)))
                (view,) = tiles.run(Tile([*origin, key], part.shape), room=room)
                if view.dtype == "bool":
                    core.map(np.where, part, view[..., :keys], part, -np.inf)
                else:
                    core.map(np.add, part, part, view[..., :keys])

    def _hide(
        self, scores: View, rows: slice, tokens: tuple[int, int], lead: int, is_late: bool
    ) -> None:
        """Hide the keys beyond one edge of the band. Only strips that it crosses are compared."""
        core, (length, count) = self._core, scores.shape
        sees, name = (np.less_equal, "keys") if is_late else (np.greater_equal, "early keys")
        width = align_up(ceil_div(self._r.bn, STRIPS), STRIP_KEYS)
        for start in range(0, count, width):
            stop = min(count, start + width)
            strip, visible = scores[:, start:stop], self._buffers["visible"][:length, start:stop]
            if lead + start > tokens[1] if is_late else lead + stop <= tokens[0]:
                core.fill(strip, -np.inf)
            elif lead + stop - 1 > tokens[0] if is_late else lead + start < tokens[1]:
                core.map(
                    sees, visible, self._buffers[name][0, start:stop], self._tokens[rows, None]
                )
                core.map(np.where, strip, visible, strip, -np.inf)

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
        core, facts, total = self._core, self._facts, self._total[:count]
        if self._sinks:
            self._add_sinks(self._sinks, task, first, count)
        if not facts.blind_is_nan:
            core.map(np.maximum, total, total, 1)  # the peak's own weight is 1, if there is a peak
        for rows, length in self._passes(count):
            output = self._output[rows, : task.width]
            core.map(np.divide, output, output, total[rows, None])
            width = align_up(task.width, facts.epilogue.lanes(facts.hw))
            result = self._output[rows, :width]
            if facts.epilogue.program is None:
                result = self._outgoing[:length, :width]
                core.copy(result[:, : task.width], output)
            for at, origin, (heads, tokens) in task.boxes(first + rows.start, length):
                view = result[at : at + heads * tokens].reshape(heads, tokens, width)
                tile = Tile([*origin, task.column], (heads, tokens, task.width))
                self._epilogue.run(tile, {facts.node: view}, room=view.shape)

    def _add_sinks(self, tiles: FusedTiles, task: Task, first: int, count: int) -> None:
        """A sink takes its share of the weights, and adds nothing to the output."""
        core, weights = self._core, self._new_total[:count]
        lanes = self._facts.masks[-1].lanes(self._facts.hw)
        for rows, length in self._passes(count):
            for at, origin, (heads, tokens) in task.boxes(first + rows.start, length):
                (view,) = tiles.run(
                    Tile([*origin, 0], (heads, tokens, 1)), room=(heads, tokens, lanes)
                )
                part = weights[rows][at : at + heads * tokens]
                core.copy(part.reshape(heads, tokens), view[..., 0])
        self._relative(weights, weights, self._peak[:count])
        core.map(np.add, self._total[:count], self._total[:count], weights)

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
        rows = self._rows
        before = (task.number * self._r.split_kv + part) * rows
        return (before + first) * self._r.bv, 2 * before + first, 2 * before + rows + first
