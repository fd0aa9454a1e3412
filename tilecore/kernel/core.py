"""The interface that every kernel is written against."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from operator import index as as_int
from typing import Any

import attrs

from tilecore.kernel.launch import Launch, RuleBroken, Tensor
from tilecore.kernel.view import Allocation, View
from tilecore.values.arith import align_up, product
from tilecore.values.dtypes import Array, stored_bytes
from tilecore.values.errors import unknown
from tilecore.values.hardware import MEMORIES

L0_ALIGNMENT = 512
SCALE_BLOCK = 32  # elements along K that share a scale in the MX formats
Operand = View | bool | int | float | complex


@attrs.frozen
class Barrier:
    """What a kernel yields to wait for all blocks."""


class Core(ABC):
    """One block of a launch: a vector core, or a cube core with its vector cores.

    Tensors are named by the operator's parameters and by `Graph.output_names`. Offsets and
    strides count elements. A kernel only describes steps, so it runs with data or without.
    """

    def __init__(self, launch: Launch, index: int) -> None:
        self.index = index
        self.blocks = launch.block_dim
        self.tiling_key = launch.tiling_key
        self.vectors = launch.hw.vectors_per_cube if launch.uses_cube else 1
        self.block_bytes = launch.hw.block_bytes
        self._launch = launch
        self._allocations: list[Allocation] = []

    def alloc(
        self,
        name: str,
        memory: str,
        shape: Sequence[int],
        dtype: str,
        count: int = 1,
        unit: int = 0,
    ) -> View:
        """Reserve a buffer, outside any `loop`, with undefined contents.

        `memory` is "ub", "l1", "l0a", "l0b", "l0c", "bias", or "reg" for one element in a scalar
        register. `count` copies are used in turn, so that passes overlap: writing over what
        another pipe has read turns to the next copy, whose contents are undefined. `unit` says
        which of the block's `vectors` a UB buffer belongs to.
        """
        sizes, copies = tuple(map(as_int, shape)), as_int(count)
        size = stored_bytes(product(sizes), dtype, memory)
        if min(sizes, default=0) < 0 or copies < 1:
            raise RuleBroken("capacity", f"buffer '{name}' is {copies} x {list(sizes)} elements")
        if memory == "reg":
            if product(sizes) != 1:
                raise RuleBroken("capacity", f"register '{name}' cannot hold {list(sizes)}")
        elif memory not in MEMORIES:
            raise RuleBroken("capacity", unknown("memory", memory, MEMORIES))
        else:
            unit_bytes = L0_ALIGNMENT if memory.startswith("l0") else self._launch.hw.block_bytes
            size = align_up(size, unit_bytes)
        buffer = Allocation(name, memory, size, copies, as_int(unit), self._new_plane)
        self._allocations.append(buffer)
        self._admit(buffer)
        return View(buffer, buffer.plane(dtype)[: product(sizes)].reshape(sizes), dtype)

    def workspace(self, name: str, size: int, dtype: str) -> str:
        """Name the next `size` elements of workspace as a tensor. All blocks must agree."""
        self._declare(Tensor(name, as_int(size), dtype, "workspace"))
        return name

    def require(self, condition: bool, message: str) -> None:
        """State something that holds for any sound record; if not, that is a `record` fault."""
        if not condition:
            raise RuleBroken("record", message)

    def barrier(self) -> Barrier:
        """`yield core.barrier()` waits for all blocks. Never inside `loop`."""
        return Barrier()

    @abstractmethod
    def loop(self, start: int, stop: int) -> Iterable[int]:
        """Like `range`. Without data, passes that behave alike run as one.

        So the body must not `break` or `return`, nor carry a Python value to a later pass.
        """

    @abstractmethod
    def load(
        self,
        view: View,
        tensor: str,
        offset: int,
        strides: Sequence[int] | None = None,
        *,
        split: bool = True,
    ) -> None:
        """Fill a view of UB, L1 or a register from a tensor. `strides` defaults to dense.

        A transfer beyond the DMA limits becomes several, or with `split=False` is a fault.
        """

    @abstractmethod
    def store(
        self,
        tensor: str,
        offset: int,
        view: View,
        strides: Sequence[int] | None = None,
        *,
        accumulate: bool = False,
        split: bool = True,
        relu: bool = False,
    ) -> None:
        """Write a view of UB or L0C to a tensor, or add it there.

        Only a store from L0C converts its dtype, or applies a `relu` on the way, as Fixpipe does.
        """

    @abstractmethod
    def gather(
        self, view: View, tensor: str, indices: View, rows: int, pitch: int, offset: int = 0
    ) -> None:
        """Load row `i` of a 2-D view from `offset + indices[i] * pitch`.

        An index lies in [-rows, rows), as in numpy. Any other is an input error at run time.
        """

    @abstractmethod
    def scatter(
        self,
        tensor: str,
        indices: View,
        view: View,
        rows: int,
        pitch: int,
        offset: int = 0,
        *,
        accumulate: bool = True,
    ) -> None:
        """The mirror of `gather`: add each row to the tensor, in order. It claims all `rows`.

        Unless `accumulate`, each row replaces what is there, so the last of an index wins.
        """

    @abstractmethod
    def take(self, dst: View, src: View, indices: View) -> None:
        """`dst[i] = src[indices[i]]` in UB, for 1-D indices in the range that `gather` allows."""

    @abstractmethod
    def map(self, op: Any, dst: View, *srcs: Operand) -> None:
        """`dst = op(*srcs)` in UB, for a ufunc, `np.where` or an elementwise `Primitive`."""

    @abstractmethod
    def fold(
        self,
        op: Any,
        dst: View,
        src: View,
        axis: int | tuple[int, ...],
        weights: View | None = None,
    ) -> None:
        """Reduce `src` along `axis` with a ufunc. `dst` drops those axes, or keeps them as 1.

        With `weights`, which broadcast to `src`, `np.add` sums the products without storing them.
        Without, it adds pairwise along any axis, as `ReduceSum` does.
        """

    @abstractmethod
    def mmad(self, acc: View, a: View, b: View, init: bool) -> None:
        """`acc = a @ b` if `init`, else `acc += a @ b`, on L0C, L0A and L0B."""

    @abstractmethod
    def copy(self, dst: View, src: View) -> None:
        """Copy between linked on-chip memories. The source broadcasts, and converts its dtype."""

    def copy_scaled(self, dst: View, src: View, scales: View) -> None:
        """Copy fp8 or fp4 from L1 to L0A or L0B with its e8m0 `scales`, one for each 32 along K.

        The next `mmad` is then an `MmadMx`: both operands need scales, and K is a multiple of 64.
        """
        raise RuleBroken("launch", "block scales run only in Python kernels")

    @abstractmethod
    def fill(self, dst: View, value: complex) -> None:
        """Set every element."""

    @abstractmethod
    def iota(self, dst: View, start: float, step: float = 1) -> None:
        """Set a 1-D view to `start, start + step, ...`."""

    @abstractmethod
    def discard(self, view: View) -> None:
        """Make the contents undefined again."""

    @abstractmethod
    def read(self, view: View, low: int, high: int) -> int:
        """One integer element, which must lie in [low, high]. Without data it is `high`."""

    @abstractmethod
    def _new_plane(self, memory: str, size: int, dtype: str) -> Array:
        """What stands for `size` fresh elements in this reading."""

    def _admit(self, buffer: Allocation) -> None:
        """Refuse a buffer that the chip has no room for."""
        hw, memory = self._launch.hw, buffer.memory
        if memory == "reg":
            return
        peers = [b for b in self._allocations if (b.memory, b.unit) == (memory, buffer.unit)]
        used = sum(each.bytes * each.count for each in peers)
        if used > hw.capacity(memory):
            items = " + ".join(f"{each.name} {each.count} x {each.bytes}" for each in peers)
            message = f"{memory} needs {used} bytes but has {hw.capacity(memory)}: {items}"
            raise RuleBroken("capacity", message)

    def _declare(self, tensor: Tensor) -> None:  # noqa: B027
        """Take note of a part of workspace."""
