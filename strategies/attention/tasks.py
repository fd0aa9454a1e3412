"""Attention's tasks, and the order that balances them over the cores."""

import attrs

from tilecore.plugin import ceil_div, product, unravel
from tilecore.strategies.attention.record import AttentionFacts, AttentionTilingData
from tilecore.strategies.cube_unit import banded, extent

Strides = tuple[int, int, int]  # of the batch, the heads and the sequence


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

    def query_offset(self, strides: Strides) -> int:
        return self.batch * strides[0] + self.head * strides[1] + self.token * strides[2]

    def key_offset(self, strides: Strides, key: int) -> int:
        return self.batch * strides[0] + self.kv_head * strides[1] + key * strides[2]


class Tasks:
    """`count` tasks of at most `rows` rows, each in `split_kv` parts."""

    def __init__(self, r: AttentionTilingData, facts: AttentionFacts) -> None:
        self._r, self._causal = r, facts.causal
        self._grid = (
            r.batch,
            r.kv_heads,
            ceil_div(r.group, r.block_heads),
            ceil_div(r.value_dim, r.bv),
            ceil_div(r.q_len, r.block_tokens),
        )
        self.count, self.rows = product(self._grid), r.block_heads * r.block_tokens

        def strides(heads: int, length: int, size: int) -> Strides:
            inner = (length * size, size) if facts.layout == "bnsd" else (size, heads * size)
            return heads * length * size, *inner

        self.q_strides = strides(r.kv_heads * r.group, r.q_len, r.head_dim)
        self.k_strides = strides(r.kv_heads, r.kv_len, r.head_dim)
        self.v_strides = strides(r.kv_heads, r.kv_len, r.value_dim)
        self.output_strides = strides(r.kv_heads * r.group, r.q_len, r.value_dim)

    def at(self, number: int) -> Task:
        r = self._r
        batch, kv_head, stack, piece, queries = unravel(number, self._grid)
        return Task(
            number,
            batch,
            kv_head,
            head=kv_head * r.group + stack * r.block_heads,
            token=queries * r.block_tokens,
            column=piece * r.bv,
            heads=extent(stack, r.block_heads, r.group),
            tokens=extent(queries, r.block_tokens, r.q_len),
            width=extent(piece, r.bv, r.value_dim),
        )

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
        r, columns = self._r, self._grid[-1]
        number = wave * r.used_core_num + self._seat(core, wave)
        lines = self.count // columns * r.split_kv
        _, line, column = banded(number, lines, columns, r.used_core_num if self._causal else 1)
        head, part = divmod(line, r.split_kv)
        return self.at(head * columns + columns - 1 - column), part

    def key_blocks(self, task: Task, part: int) -> tuple[int, int]:
        """The start and the stop of the blocks of keys that a part visits."""
        r = self._r
        blocks = ceil_div(r.kv_len, r.bn)
        if self._causal and blocks:
            visible = task.token + task.tokens + r.kv_len - r.q_len
            blocks = ceil_div(max(1, visible), r.bn)  # so that all of Q is read
        return part * blocks // r.split_kv, (part + 1) * blocks // r.split_kv

    def _seat(self, core: int, wave: int) -> int:
        return core + wave % 2 * (self._r.used_core_num - 1 - 2 * core)
