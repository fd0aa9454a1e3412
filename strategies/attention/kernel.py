"""The kernel of the attention family: its tasks, and the cube's part of each."""

from collections.abc import Iterator

from tilecore.plugin import Barrier, Core, View, ceil_div
from tilecore.strategies.attention.record import AttentionFacts, AttentionTilingData
from tilecore.strategies.attention.softmax import PARTIALS, STATISTICS, Softmax
from tilecore.strategies.attention.tasks import Task, Tasks
from tilecore.strategies.cube import Blocks, l0c_copies, staged_elements
from tilecore.strategies.cube_unit import (
    Handover,
    Multiplier,
    extent,
    rows_by_unit,
    stage_start,
)

WEIGHTS = "staged weights"


def attention_kernel(
    core: Core, r: AttentionTilingData, facts: AttentionFacts
) -> Iterator[Barrier]:
    tasks = Tasks(r, facts)
    if not tasks.count:
        return
    block = _Block(core, r, facts, tasks)
    if r.split_kv > 1:
        rows = tasks.count * r.split_kv * tasks.rows
        core.workspace(PARTIALS, rows * r.bv, "float32")
        core.workspace(STATISTICS, rows * 2, "float32")
    for wave in core.loop(0, tasks.turns(core.index)):
        block.attend(*tasks.dealt(core.index, wave))
    if r.split_kv > 1:
        yield core.barrier()
        for wave in core.loop(0, ceil_div(tasks.count - core.index, core.blocks)):
            block.merge(tasks.at(wave * core.blocks + core.index))


class _Block:
    def __init__(
        self, core: Core, r: AttentionTilingData, facts: AttentionFacts, tasks: Tasks
    ) -> None:
        self._core, self._r, self._facts, self._tasks = core, r, facts, tasks
        rules, widest = facts.rules, max(r.bn, r.bv)
        if rules.linked:
            self._cube = cube = Multiplier(core, rules, Blocks(r.bm, r.bn, r.l1_k, r.bk), 1, widest)
            self._value_sums = cube.accumulator("value sums", (r.bm, r.bv))
        else:
            blocks = Blocks(r.bm, widest, r.l1_k, r.bk)
            self._cube = cube = Multiplier(core, rules, blocks, l0c_copies(rules, r.bm, widest))
            self._value_sums = cube.sums
            core.workspace(
                WEIGHTS, staged_elements(rules, core.blocks, tasks.rows * r.bn), facts.dtype
            )
        self._q = cube.operand("q", (r.bm, r.l1_k), facts.dtype, rules.copies)
        self._k = cube.operand("k", (r.bn, r.l1_k), facts.dtype, rules.copies)
        self._v = cube.operand("v", (r.bn, r.bv), facts.dtype, rules.copies)
        self._weights = cube.operand("weights", (r.bm, r.bn), facts.dtype, rules.copies)
        self._scores = Handover(core, rules, "staged scores", tasks.rows * r.bn)
        self._values = Handover(core, rules, "staged values", tasks.rows * r.bv)
        self._units = [Softmax(core, r, facts, tasks, unit) for unit in range(core.vectors)]

    def attend(self, task: Task, part: int) -> None:
        """Three blocks of keys are under way at once, so that cube and vector cores overlap."""
        core, r = self._core, self._r
        start, stop = self._tasks.key_blocks(task, part)
        shares = self._shares(task)
        for unit, _, count in shares:
            unit.reset(count, task.width)
        if r.l1_k >= r.head_dim:
            self._load_queries(task, 0, r.head_dim)
        for block in core.loop(start - 1, stop + 1):
            fetch = None
            if block > start:
                fetch = self._values.send(self._weigh_values(task, block - 1), block)
            if scoring := bool((block >= start) & (block < stop)):
                self._softmax(task, block, shares)
            if fetch:
                for unit, first, count in shares:
                    unit.accumulate(fetch, first, count, task.width, rescale=scoring)
            if block + 1 < stop:
                self._scores.send(self._score(task, block + 1), block + 1)
        for unit, first, count in shares:
            if r.split_kv > 1:
                unit.set_aside(task, part, first, count)
            else:
                unit.finish(task, first, count)

    def merge(self, task: Task) -> None:
        for unit, first, count in self._shares(task):
            unit.reset(count, task.width)
            for part in self._core.loop(0, self._r.split_kv):
                unit.take_up(task, part, first, count)
            unit.finish(task, first, count)

    def _shares(self, task: Task) -> list[tuple[Softmax, int, int]]:
        """Each vector core keeps the same rows in every task, so the last may find none."""
        return [
            (self._units[unit], first, min(count, task.rows - first))
            for unit, first, count in rows_by_unit(self._tasks.rows, len(self._units))
            if first < task.rows
        ]

    def _load_queries(self, task: Task, at: int, depth: int) -> None:
        view = self._q[: task.rows, :depth].reshape(task.heads, task.tokens, depth)
        strides = self._tasks.q_strides
        self._core.load(view, self._facts.q, task.query_offset(strides) + at, (*strides[1:], 1))

    def _score(self, task: Task, block: int) -> View:
        r, strides, keys = self._r, self._tasks.k_strides, self._keys(block)
        sums, start = self._cube.sums[: task.rows, :keys], task.key_offset(strides, block * r.bn)
        for step in self._core.loop(0, ceil_div(r.head_dim, r.l1_k)):
            at, depth = step * r.l1_k, extent(step, r.l1_k, r.head_dim)
            if r.l1_k < r.head_dim:
                self._load_queries(task, at, depth)
            k = self._k[:keys, :depth]
            self._core.load(k, self._facts.k, start + at, (strides[2], 1))
            self._cube.multiply(sums, self._q[: task.rows, :depth], k.T, bool(step == 0))
        return sums

    def _softmax(self, task: Task, block: int, shares: list[tuple[Softmax, int, int]]) -> None:
        core, r, keys = self._core, self._r, self._keys(block)
        fetch = self._scores.fetcher(self._cube.sums[: task.rows, :keys], block)
        lead = block * r.bn - task.token - (r.kv_len - r.q_len)
        masked = self._facts.causal and bool(lead + keys > 1)

        def send(weights: View, row: int) -> None:
            if self._facts.rules.linked:
                core.copy(self._weights[row : row + weights.shape[0], :keys], weights)
            else:
                core.store(WEIGHTS, self._weights_start(block) + row * keys, weights)

        for unit, first, count in shares:
            unit.weigh(fetch, send, first, count, keys, lead if masked else None)

    def _weigh_values(self, task: Task, block: int) -> View:
        core, strides, keys = self._core, self._tasks.v_strides, self._keys(block)
        weights, v = self._weights[: task.rows, :keys], self._v[:keys, : task.width]
        start = task.key_offset(strides, block * self._r.bn) + task.column
        core.load(v, self._facts.v, start, (strides[2], 1))
        if not self._facts.rules.linked:
            core.load(weights, WEIGHTS, self._weights_start(block))
        sums = self._value_sums[: task.rows, : task.width]
        self._cube.multiply(sums, weights, v, True)
        return sums

    def _keys(self, block: int) -> int:
        return extent(block, self._r.bn, self._r.kv_len)

    def _weights_start(self, block: int) -> int:
        return stage_start(self._core, self._tasks.rows * self._r.bn, block)
