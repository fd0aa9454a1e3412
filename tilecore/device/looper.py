"""`core.loop` without data: it offers its pending passes until each has found its class."""

import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tilecore.device.log import Batch, Loop, numbered
from tilecore.device.passes import Frame, Passes
from tilecore.device.stretches import Progression, Stretches
from tilecore.kernel.launch import kernel_line
from tilecore.values import limits
from tilecore.values.dtypes import Array
from tilecore.values.errors import LimitError, PluginError

# A loop tries stretches if it has more passes than this, in all and in the mean enclosing pass.
_MANY_PASSES, _LONG_LOOP = 100_000, 4


class Looper:
    """The stack of running loops. Unless `batched`, every pass is a class of its own."""

    def __init__(self, batched: bool, limit_divisor: int = 1) -> None:
        self.batched = batched
        self._limit_divisor = limit_divisor
        self._most_work = limits.BATCHED_PASSES // limit_divisor
        self.frames: list[Frame] = []
        self.on_jump: Callable[[], None] = lambda: None  # where classes leave the order of time
        self._work = 0

    def blocks(self, count: int, loop: Loop) -> Iterator[Any]:
        """The outermost loop: over the blocks of the launch."""
        indices = np.arange(count)
        return self._classes(loop, indices, np.zeros_like(indices), indices)

    def loop(self, start: Any, stop: Any) -> Iterator[Any]:
        frame, count = self.frames[-1], stop - start
        if count <= 0:
            return
        repeats = bool(count > 1)
        outer, loop = frame.batch, Loop(source=kernel_line(sys._getframe()))
        outer.items.append(loop)
        parents = np.arange(len(outer.cores)) if frame.alive is None else frame.alive.nonzero()[0]
        starts, cores = self.each_pass(start)[parents], outer.cores[parents]
        # The first pass runs alone, so that the others see buffers as a pass leaves them.
        yield from self._classes(loop, starts, parents, cores)
        if repeats:
            counts = self.each_pass(count)[parents] - 1
            yield from self._rest(loop, starts + 1, parents, cores, counts)
        self._go_on(loop, 0, int(self.each_pass(stop)[0]))

    def each_pass(self, value: Any) -> Array:
        frame = self.frames[-1]
        if isinstance(value, Passes):
            return value.within(frame)
        return np.full(len(frame.batch.cores), operator.index(value), np.int64)

    def _rest(
        self, loop: Loop, values: Array, parents: Array, cores: Array, counts: Array
    ) -> Iterator[Any]:
        """`counts` passes from each of `values` on."""
        total = self._within(counts, limits.STRETCHED_PASSES)
        is_long = total > max(_MANY_PASSES, _LONG_LOOP * len(counts))
        is_inner = any(isinstance(each, Stretches) and each.longest > 1 for each in self.frames)
        is_regular = self.batched and is_long and not is_inner
        while is_regular and len(values):
            frame = Stretches(self.frames, Batch(values, parents, cores), counts)
            yield from self._run(loop, frame, Progression(frame, [Passes(frame, values)], 1))
            taken = frame.lengths if frame.alive is None else frame.lengths * frame.alive
            frame.batch.stretch(frame.lengths if frame.alive is None else taken[frame.alive])
            values, counts, is_regular = values + taken, counts - taken, not frame.is_irregular
            if not (rest := counts > 0).all():
                values, parents, cores, counts = (x[rest] for x in (values, parents, cores, counts))
        if self._within(counts, limits.LOOP_PASSES) > len(counts):
            entries, numbers = numbered(counts)
            values, parents, cores = values[entries] + numbers, parents[entries], cores[entries]
        yield from self._classes(loop, values, parents, cores)

    def _within(self, counts: Array, limit: int) -> float:
        total, most = float(counts.sum(dtype=np.float64)), limit // self._limit_divisor
        if total > most:
            raise LimitError(
                f"a loop of the kernel makes {total:.0f} iterations; "
                f"the limit without data is {most}"
            )
        return total

    def _classes(self, loop: Loop, values: Array, parents: Array, cores: Array) -> Iterator[Any]:
        while len(values):
            many = len(values) if self.batched else 1
            frame = Frame(self.frames, Batch(values[:many], parents[:many], cores[:many]))
            yield from self._run(loop, frame, Passes(frame, values) if many > 1 else int(values[0]))
            rest = slice(many, None) if frame.alive is None else ~frame.alive
            values, parents, cores = values[rest], parents[rest], cores[rest]

    def _run(self, loop: Loop, frame: Frame, value: Any) -> Iterator[Any]:
        """One class: the body runs once, and the passes that have left are dropped."""
        batch = frame.batch
        self._work += len(batch.values)
        if self._work > self._most_work:
            raise LimitError(
                f"the kernel's loops take more than {self._most_work} iterations, "
                "the limit without data"
            )
        self._go_on(loop, batch.parents[0], batch.values[0])
        self.frames.append(frame)
        yield value
        if self.frames.pop() is not frame:
            raise PluginError("a kernel left core.loop early, by break or return; use range")
        loop.batches.append(batch)
        if frame.alive is not None:
            batch.keep(frame.alive)

    def _go_on(self, loop: Loop, parent: int, value: int) -> None:
        """Tell of a jump, unless the last class held the pass before this one."""
        if loop.batches:
            last = loop.batches[-1]
            own = slice(last.parents.searchsorted(0, "right"))
            if parent or value not in last.values[own] + last.spans(own):
                self.on_jump()
