"""Attention's tasks, and the order that balances them over the cores."""

from collections.abc import Iterator

import attrs

from tilecore.plugin import Grid, ceil_div
from tilecore.strategies.attention.facts import AttentionFacts
from tilecore.strategies.attention.record import AttentionTilingData
from tilecore.strategies.cube_unit import banded


@attrs.frozen(eq=False)
class Task:
    """Some queries of some heads that share K and V, and some columns of V. Rows go by head."""

    number: int
    batch: int
    kv_head: int
    head: int
    token: int
    column: int
    heads: int
    tokens: int
    width: int

    @property
    def rows(self) -> int:
        return self.heads * self.tokens

    def boxes(self, first: int, count: int) -> Iterator[tuple[int, list[int], tuple[int, int]]]:
        """Some rows, as the end of a head, whole heads, and the start of a head.

        Each comes with its place among them, its batch, head and token, and its heads and tokens.
        """
        start = min(count, -first % self.tokens)
        heads, rest = divmod(count - start, self.tokens)
        for at, shape in (
            (0, (1, start)),
            (start, (heads, self.tokens)),
            (count - rest, (1, rest)),
        ):
            if shape[0] * shape[1]:
                head, token = divmod(first + at, self.tokens)
                yield at, [self.batch, self.head + head, self.token + token], shape


class Tasks:
    """`count` tasks of at most `rows` rows, each in `split_kv` parts."""

    def __init__(self, r: AttentionTilingData, facts: AttentionFacts) -> None:
        self._r, self._band = r, facts.band
        shape = (r.batch, r.kv_heads, r.group, r.value_dim, r.q_len)
        self._grid = Grid(shape, (1, 1, r.block_heads, r.bv, r.block_tokens))
        self.count, self.rows = self._grid.count, r.block_heads * r.block_tokens

    def at(self, number: int) -> Task:
        (batch, kv_head, head, column, token), shape = self._grid.tile(number)
        head += kv_head * self._r.group
        return Task(number, batch, kv_head, head, token, column, shape[2], shape[4], shape[3])

    def turns(self, core: int) -> int:
        """How many parts of tasks a core gets."""
        waves, rest = divmod(self.count * self._r.split_kv, self._r.used_core_num)
        return waves + (self._seat(core, waves) < rest)

    def dealt(self, core: int, wave: int) -> tuple[Task, int]:
        """The task and the part of its keys that a core takes in a wave.

        Later queries see more keys. So under a causal mask as many heads as there are cores go
        together, from their last queries to their first: every wave is then even. The heads that
        are left over are dealt longest first, to and fro.
        """
        r, columns = self._r, self._grid.counts[-1]
        number = wave * r.used_core_num + self._seat(core, wave)
        lines = self.count // columns * r.split_kv
        together = 1 if self._band.after is None else r.used_core_num
        _, line, column = banded(number, lines, columns, together)
        head, part = divmod(line, r.split_kv)
        return self.at(head * columns + columns - 1 - column), part

    def key_blocks(self, task: Task, part: int) -> tuple[int, int]:
        """The start and the stop of the blocks of keys that a part visits."""
        r, band = self._r, self._band
        start, stop = 0, ceil_div(r.kv_len, r.bn)
        position = task.token + band.shift(r.q_len, r.kv_len)
        if band.after is not None and stop:
            visible = max(1, position + task.tokens + band.after)  # so that all of Q is read
            stop = ceil_div(min(visible, r.kv_len), r.bn)
        if band.before is not None:
            start = min(max(0, position - band.before) // r.bn, stop)
        blocks = stop - start
        return start + part * blocks // r.split_kv, start + (part + 1) * blocks // r.split_kv

    def _seat(self, core: int, wave: int) -> int:
        return core + wave % 2 * (self._r.used_core_num - 1 - 2 * core)
