"""Running a kernel without data, to get its log."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tilecore.device.log import Log, Loop, Onward, Step
from tilecore.device.looper import Looper
from tilecore.device.passes import Passes
from tilecore.device.stretches import Progression
from tilecore.kernel.core import Barrier
from tilecore.kernel.launch import Launch, Source, Tensor, fault_at, fault_from, kernel_line
from tilecore.kernel.view import Allocation
from tilecore.values import limits
from tilecore.values.errors import LimitError, PluginError, TilecoreError
from tilecore.values.report import Fault, Rule

if TYPE_CHECKING:
    from tilecore.kernel.core import Core


class Recorder:
    """What all blocks of one data-free reading share."""

    def __init__(self, launch: Launch, batched: bool) -> None:
        self.launch = launch
        self.looper = Looper(batched, launch.limit_divisor)
        self.tensors: dict[str, Tensor] = dict(launch.tensors)
        self.phase = 0
        self.allocated: dict[tuple[str, int], int] = {}
        self.buffer_bytes: dict[tuple[str, str, int], int] = {}
        self._faults: dict[tuple[Rule, Source | str], Fault] = {}
        self._notes: dict[str, str] = {}
        self._steps = 0

    @property
    def core(self) -> int:
        """The block of the pass that answers for its class."""
        return int(self.looper.frames[-1].batch.cores[0])

    def add(self, step: Step, offset: Any = None) -> None:
        self._steps += 1
        if self._steps > (most := limits.LOGGED_STEPS // self.launch.limit_divisor):
            raise LimitError(f"the kernel takes more than {most} distinct steps, the limit")
        frame = self.looper.frames[-1]
        if isinstance(offset, Progression):
            if offset.stretches.longest > 1:
                cycle = tuple(each.within(frame) for each in offset.cycle[1:])
                frame.batch.onward[len(frame.batch.items)] = Onward(offset.slope, cycle)
            offset = offset.cycle[0]
        if offset is not None:
            at = (
                offset.within(frame)
                if type(offset) is Passes
                else int(np.int64(offset.__index__()))
            )
            frame.batch.offsets[len(frame.batch.items)] = at
        frame.batch.items.append(step)

    def fault(self, rule: Rule, message: str) -> None:
        """A fault that the kernel survives. Each line reports each rule once."""
        source = kernel_line(sys._getframe())
        self._faults.setdefault((rule, source), fault_at(rule, self.core, message, source))

    def allocate(self, buffer: Allocation, total: int) -> None:
        """`total` is what the block now has in the buffer's memory."""
        memory, place = (buffer.memory, buffer.unit), (buffer.name, buffer.memory, buffer.unit)
        self.allocated[memory] = max(total, self.allocated.get(memory, 0))
        self.buffer_bytes[place] = min(buffer.bytes, self.buffer_bytes.get(place, buffer.bytes))

    def note(self, topic: str, message: str) -> None:
        self._notes.setdefault(topic, message)

    def run(self, new_core: Callable[["Recorder", Any], "Core"]) -> Log:
        blocks, barriers, complete = Loop(), {}, True
        with np.errstate(all="ignore"):  # passes that have left a class may divide by zero
            for index in self.looper.blocks(self.launch.block_dim, blocks):
                self.phase = 0
                try:
                    self._run_block(new_core(self, index))
                except TilecoreError:
                    raise
                except Exception as error:
                    fault = fault_from(error, self.core)
                    self._faults[fault.rule, "stopped"], complete = fault, False
                    break
                barriers[self.phase] = self.core
        if len(barriers) > 1:
            counts = ", ".join(f"core {core} reaches {count}" for count, core in barriers.items())
            self._faults["launch", "barriers"] = Fault("launch", f"barriers would hang: {counts}")
        faults, notes = tuple(self._faults.values()), tuple(self._notes.values())
        sizes: dict[str, Any] = {"allocated": self.allocated, "buffer_bytes": self.buffer_bytes}
        return Log(self.launch, blocks, self.tensors, faults, notes, complete, **sizes)

    def _run_block(self, core: "Core") -> None:
        for yielded in self.launch.kernel(core) or ():
            if not isinstance(yielded, Barrier):
                raise PluginError(f"a kernel may yield only core.barrier(), not {yielded!r}")
            self.phase += 1
