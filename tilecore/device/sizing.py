"""The on-chip budget, read from what a kernel allocates. So no second copy of it can drift."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import attrs
import numpy as np

from tilecore.kernel.core import Core
from tilecore.kernel.launch import Launch
from tilecore.kernel.view import Allocation
from tilecore.values import limits
from tilecore.values.dtypes import Array


@attrs.frozen
class Buffer:
    """`count` copies of `bytes` each, in one core's `memory`."""

    memory: str
    name: str
    bytes: int
    count: int


def buffers_of(launch: Launch) -> tuple[Buffer, ...]:
    """What block 0 allocates. Of its vector cores, the one that needs the most UB is listed."""
    core = _SizingCore(launch, 0)
    with suppress(Exception):  # a wrong record is for the audit to report
        for _ in launch.kernel(core) or ():
            pass
    used: Counter[int] = Counter()
    for each in core._allocations:
        used[each.unit] += each.bytes * each.count * (each.memory == "ub")
    fullest = max(used, key=used.__getitem__, default=0)
    return tuple(
        Buffer(each.memory, each.name, each.bytes, each.count)
        for each in core._allocations
        if each.memory != "reg" and (each.memory != "ub" or each.unit == fullest)
    )


class _SizingCore(Core):
    """Skips every loop and every step."""

    def _skip(self, *args: Any, **options: Any) -> None:
        return None

    load = store = gather = scatter = _skip
    take = map = fold = mmad = copy = copy_scaled = fill = iota = discard = _skip

    def loop(self, start: int, stop: int) -> Iterable[int]:
        return ()

    def read(self, view: Any, low: int, high: int) -> int:
        return low

    def _new_plane(self, memory: str, size: int, dtype: str) -> Array:
        return np.empty(size, np.bool_)

    def _admit(self, buffer: Allocation) -> None:
        """A budget that overflows is still worth listing."""
        if buffer.bytes > limits.MEMORY_BYTES:
            super()._admit(buffer)
