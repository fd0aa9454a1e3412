"""The kernel of the attention family: its tasks, and the cube's part of each."""

from collections.abc import Iterator, Sequence

from tilecore.plugin import Barrier, Core, Tile, View, ceil_div, product
from tilecore.strategies.attention.budget import BlockSizes, l1_buffers
from tilecore.strategies.attention.facts import AttentionFacts
from tilecore.strategies.attention.record import AttentionTilingData
from tilecore.strategies.attention.sizes import Places, by_columns
from tilecore.strategies.attention.softmax import PARTIALS, STATISTICS, Softmax
from tilecore.strategies.attention.tasks import Task, Tasks
from tilecore.strategies.cube import Blocks, l0c_copies, staged_elements
from tilecore.strategies.cube_operands import Feeder, stagings
from tilecore.strategies.cube_unit import (
    Handover,
    Multiplier,
    extent,
    rows_by_unit,
    stage_start,
)

Q, K, V = range(3)
WEIGHTS = "staged weights"


def attention_kernel(
    core: Core, r: AttentionTilingData, facts: AttentionFacts, places: Sequence[Places]
) -> Iterator[Barrier]:
    tasks = Tasks(r, facts)
    if not tasks.count:
        return
    block = _Block(core, r, facts, places, tasks)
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
        self,
        core: Core,
        r: AttentionTilingData,
        facts: AttentionFacts,
        places: Sequence[Places],
        tasks: Tasks,
    ) -> None:
        self._core, self._r, self._facts, self._tasks = core, r, facts, tasks
        rules, dtype, widest = facts.rules, facts.node.dtype, max(r.bn, r.bv)
        if rules.linked:
            self._cube = cube = Multiplier(core, rules, Blocks(r.bm, r.bn, r.l1_k, r.bk), 1, widest)
            self._value_sums = cube.accumulator("value sums", (r.bm, r.bv))
        else:
            blocks = Blocks(r.bm, widest, r.l1_k, r.bk)
            self._cube = cube = Multiplier(core, rules, blocks, l0c_copies(rules, r.bm, widest))
            self._value_sums = cube.sums
            core.workspace(WEIGHTS, staged_elements(rules, core.blocks, tasks.rows * r.bn), dtype)
        shapes = l1_buffers(BlockSizes(r.bm, r.bn, r.bk, r.bv, r.l1_k, r.ub_rows))
        self._q, self._k, self._v, self._weights = [
            cube.operand(name, shape, dtype, rules.copies) for name, shape in shapes.items()
        ]
        self._by_columns = by_columns(places[K].strides[facts.operands[K].reads[0]])
        if self._by_columns:
            self._k = self._k.carve((r.l1_k, r.bn)).T
        self._feeders, staging = [], stagings(core, facts.staging_bytes)
        for number, (name, operand) in enumerate(zip(shapes, facts.operands)):
            strides = {at: self._ordered(number, own) for at, own in places[number].strides.items()}
            self._feeders.append(Feeder(core, rules, operand, name, product(shapes[name]), staging))
            self._feeders[-1].begin(operand, strides, places[number].offsets)
        self._scores = Handover(core, rules, "staged scores", tasks.rows * r.bn)
        self._values = Handover(core, rules, "staged values", tasks.rows * r.bv)
        self._units = [
            Softmax(core, r, facts, places, tasks.rows, unit, staging[unit])
            for unit in range(core.vectors)
        ]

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

    def _ordered(self, operand: int, values: Sequence[int]) -> Sequence[int]:
        """An origin or strides, with the axes in the order in which the operand lies."""
        return [*values[:2], values[3], values[2]] if operand == K and self._by_columns else values

    def _load(self, operand: int, view: View, origin: Sequence[int], turn: int) -> None:
        origin = self._ordered(operand, origin)
        if operand == K and self._by_columns:
            view = view.T
        if self._facts.operands[operand].staged:
            self._feeders[operand].prepare(Tile(origin, view.shape), turn)
        self._feeders[operand].fill(view, origin, turn)

    def _load_queries(self, task: Task, at: int, depth: int) -> None:
        view = self._q[: task.rows, :depth].reshape(task.heads, task.tokens, depth)
        self._load(Q, view, [task.batch, task.head, task.token, at], 0)

    def _score(self, task: Task, block: int) -> View:
        r, keys = self._r, self._keys(block)
        sums = self._cube.sums[: task.rows, :keys]
        for step in self._core.loop(0, ceil_div(r.head_dim, r.l1_k)):
            at, depth = step * r.l1_k, extent(step, r.l1_k, r.head_dim)
            if r.l1_k < r.head_dim:
                self._load_queries(task, at, depth)
            k = self._k[:keys, :depth]
            self._load(K, k, [task.batch, task.kv_head, block * r.bn, at], block)
            self._cube.multiply(sums, self._q[: task.rows, :depth], k.T, bool(step == 0))
        return sums

    def _softmax(self, task: Task, block: int, shares: list[tuple[Softmax, int, int]]) -> None:
        core, r, keys = self._core, self._r, self._keys(block)
        fetch = self._scores.fetcher(self._cube.sums[: task.rows, :keys], block)

        def send(weights: View, row: int) -> None:
            if self._facts.rules.linked:
                core.copy(self._weights[row : row + weights.shape[0], :keys], weights)
            else:
                core.store(WEIGHTS, self._weights_start(block) + row * keys, weights)

        for unit, first, count in shares:
            unit.weigh(fetch, send, task, first, count, block * r.bn, keys)

    def _weigh_values(self, task: Task, block: int) -> View:
        core, keys = self._core, self._keys(block)
        weights, v = self._weights[: task.rows, :keys], self._v[:keys, : task.width]
        self._load(V, v, [task.batch, task.kv_head, block * self._r.bn, task.column], block)
        if not self._facts.rules.linked:
            core.load(weights, WEIGHTS, self._weights_start(block))
        sums = self._value_sums[: task.rows, : task.width]
        self._cube.multiply(sums, weights, v, True)
        return sums

    def _keys(self, block: int) -> int:
        return extent(block, self._r.bn, self._r.kv_len)

    def _weights_start(self, block: int) -> int:
        return stage_start(self._core, self._tasks.rows * self._r.bn, block)
