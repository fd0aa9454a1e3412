"""A chip, as planners and the simulated device see it."""

import json
from functools import cached_property
from typing import Any

import attrs

from tilecore.values import limits
from tilecore.values.costs import Costs
from tilecore.values.frozen import FrozenMap, plain
from tilecore.values.schema import number
from tilecore.values.version import FORMAT

PIPES = ("S", "MTE2", "MTE1", "M", "FIX", "V", "MTE3")
INSTRUCTION_SETS = ("dav-2201", "dav-3510", "none")
MEMORIES = ("ub", "l1", "l0a", "l0b", "l0c", "bias")


def _memory(low: int = 1) -> Any:
    return number(low=low, high=limits.MEMORY_BYTES)


@attrs.frozen(kw_only=True)
class Dma:
    """What one transfer instruction can do, and which memories are linked."""

    max_rows: int = number(4095)
    max_row_bytes: int = number(2**21 - 1)
    max_gap_bytes: int = number(2**32 - 1)
    byte_exact: bool = True  # a row need not be a whole number of blocks
    compact_rows: bool = False  # rows may lie back to back in UB, off block boundaries
    nddma_axes: int = number(0, low=0, high=8)  # axes of a strided, broadcasting load
    l0c_to_global: bool = True
    cube_ub_link: bool = False  # L0C and L1 reach UB without passing through global memory


@attrs.frozen(kw_only=True, cache_hash=True)
class Hardware:
    """A hardware profile. Sizes are per core, apart from L2."""

    name: str
    base: str | None = None
    short_names: tuple[str, ...] = ()
    npu_arch: int = number(0, low=0)
    instruction_set: str = ""  # the table of instructions; by default that of `npu_arch`, if any
    vector_cores: int = number(high=limits.BLOCKS)
    cube_cores: int = number(low=0, high=limits.BLOCKS)
    ub_bytes: int = _memory()
    ub_reserved_bytes: int = number(0, low=0)
    l1_bytes: int = _memory(0)
    l0a_bytes: int = _memory(0)
    l0b_bytes: int = _memory(0)
    l0c_bytes: int = _memory(0)
    bias_bytes: int = number(0, low=0, high=limits.MEMORY_BYTES)
    l2_bytes: int = number(low=0)
    block_bytes: int = number(32, low=8, high=4096)
    cache_line_bytes: int = number(256, high=2**20)
    vector_bytes: int = number(256, high=2**20)
    clock_mhz: float = number(0, low=0, high=10**6)  # 0 if it is not known
    event_ids: int = number(8, high=1024)
    reserved_event_ids: tuple[int, ...] = number((), high=1024)  # not for static tensors
    events: tuple[str, ...] = ()  # such as "MTE2_V"; if none are listed, any two pipes have one
    lock_ids: int = number(28, low=0, high=1024)
    max_buffers: int = number(64)
    system_workspace_bytes: int = number(0, low=0)
    dtypes: tuple[str, ...] = ("bool", "int8", "uint8", "int32", "float16", "float32")
    cube: FrozenMap[tuple[int, int, int]] = attrs.Factory(FrozenMap)  # (m, k, n) a step, by dtype
    dma: Dma = Dma()
    costs: Costs = Costs()

    @property
    def usable_ub_bytes(self) -> int:
        """The UB that a planner may spend."""
        return self.ub_bytes - self.ub_reserved_bytes

    @property
    def vectors_per_cube(self) -> int:
        """The vector cores in a block that uses the cube."""
        return max(1, self.vector_cores // max(1, self.cube_cores))

    @property
    def has_split_cores(self) -> bool:
        """Whether the cube and the vector unit are cores of their own, which no event joins."""
        return self.vectors_per_cube > 1 or not self.has_event("M", "V")

    def has_event(self, source: str, target: str) -> bool:
        return not self.events or f"{source}_{target}" in self.events

    def capacity(self, memory: str) -> int:
        """Usable bytes of "ub", "l1", "l0a", "l0b", "l0c" or "bias"."""
        size: int = self.usable_ub_bytes if memory == "ub" else getattr(self, f"{memory}_bytes")
        return size

    def to_dict(self) -> dict[str, Any]:
        """The whole profile, under the keys of its TOML file."""
        table: dict[str, Any] = json.loads(self._as_json)
        return table

    @cached_property
    def _as_json(self) -> str:
        """Every result holds the profile, and parsing is the quickest way to a fresh copy."""
        return json.dumps({"format": FORMAT, **_table(self)})


def _table(value: Any) -> dict[str, Any]:
    items = ((field.name, getattr(value, field.name)) for field in attrs.fields(type(value)))
    return {name: _table(item) if attrs.has(type(item)) else plain(item) for name, item in items}
