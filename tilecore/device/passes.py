"""Loops without data: many passes run as one, until the kernel tells them apart.

A loop hands its body a `Passes`, which is one integer for each pending pass. When Python needs a
single value of it, the first pending pass answers, the passes that agree stay in the class, and
the loop offers the others again. So a body runs once for each class, and every pass is counted.
"""

import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tilecore.device.log import Batch, Loop
from tilecore.kernel.launch import kernel_line
from tilecore.values import limits
from tilecore.values.dtypes import Array
from tilecore.values.errors import LimitError, PluginError


class Frame:
    """A batch whose body is running. Its arrays keep their length; `alive` marks the class."""

    __slots__ = ("alive", "batch", "depth", "looper")

    def __init__(self, looper: "Looper", batch: Batch) -> None:
        self.looper, self.batch, self.depth = looper, batch, len(looper.frames)
        self.alive: Array | None = None


def _binary(op: Callable[[Any, Any], Any], swap: bool = False) -> Callable[..., Any]:
    divides = op in (operator.floordiv, operator.mod)
    counts = op in (operator.add, operator.sub)

    def method(self: "Passes", other: Any) -> Any:
        frame, mine = self.frame, self.values
        if type(other) is Passes:
            frame = frame if frame.depth >= other.frame.depth else other.frame
            mine, other = self.within(frame), other.within(frame)
        elif not isinstance(other, int | float | np.number):
            return NotImplemented
        if counts and mine.dtype == np.bool_:
            mine = mine.astype(np.int64)  # numpy would make True + True true
        left, right = (other, mine) if swap else (mine, other)
        if divides and type(right) is not np.ndarray and right == 0:
            raise ZeroDivisionError("division by zero")
        return Passes(frame, op(left, right))

    return method


class Passes:
    """An integer that differs from pass to pass. Kernels use it as they would an `int`."""

    __slots__ = ("frame", "values")
    __array_ufunc__ = None

    def __init__(self, frame: Frame, values: Array) -> None:
        self.frame, self.values = frame, values

    def within(self, frame: Frame) -> Array:
        """The value in each pass of `frame`, which is this one's or lies inside it."""
        frames, values = frame.looper.frames, self.values
        if self.frame.depth >= len(frames) or frames[self.frame.depth] is not self.frame:
            raise PluginError(
                "a kernel carried a value out of its iteration of core.loop; use range"
            )
        for inner in frames[self.frame.depth + 1 : frame.depth + 1]:
            values = values[inner.batch.parents]
        return values

    def settle(self) -> Any:
        """The first pending pass's value. Passes that disagree leave the class."""
        frame = self.frame.looper.frames[-1]
        values = self.within(frame)
        agree = values == values[0]
        frame.alive = agree if frame.alive is None else frame.alive & agree
        return values[0].item()

    def __index__(self) -> int:
        return operator.index(self.settle() + 0)

    def __int__(self) -> int:
        return int(self.settle())

    def __float__(self) -> float:
        return float(self.settle())

    def __bool__(self) -> bool:
        truth = self.values if self.values.dtype == np.bool_ else self.values != 0
        return bool(Passes(self.frame, truth).settle())

    def __hash__(self) -> int:
        return hash(self.settle())

    def __repr__(self) -> str:
        return repr(self.values[0].item())

    def __neg__(self) -> "Passes":
        return Passes(self.frame, -self.values)

    def __abs__(self) -> "Passes":
        return Passes(self.frame, np.abs(self.values))

    def __invert__(self) -> "Passes":
        return Passes(self.frame, -1 - self.values)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def bit_length(self) -> "Passes":
        return Passes(self.frame, np.searchsorted(1 << np.arange(63), abs(self.values), "right"))

    __add__ = __radd__ = _binary(operator.add)
    __mul__ = __rmul__ = _binary(operator.mul)
    __and__ = __rand__ = _binary(operator.and_)
    __or__ = __ror__ = _binary(operator.or_)
    __xor__ = __rxor__ = _binary(operator.xor)
    __sub__, __rsub__ = _binary(operator.sub), _binary(operator.sub, True)
    __mod__, __rmod__ = _binary(operator.mod), _binary(operator.mod, True)
    __pow__, __rpow__ = _binary(operator.pow), _binary(operator.pow, True)
    __floordiv__, __rfloordiv__ = _binary(operator.floordiv), _binary(operator.floordiv, True)
    __truediv__, __rtruediv__ = _binary(operator.truediv), _binary(operator.truediv, True)
    __lshift__, __rlshift__ = _binary(operator.lshift), _binary(operator.lshift, True)
    __rshift__, __rrshift__ = _binary(operator.rshift), _binary(operator.rshift, True)
    __lt__, __le__, __eq__ = _binary(operator.lt), _binary(operator.le), _binary(operator.eq)
    __gt__, __ge__, __ne__ = _binary(operator.gt), _binary(operator.ge), _binary(operator.ne)


def lookup(table: Any, index: int) -> int:
    """`table[index]` for a record's array, without making a class of each index."""
    position: Any = index
    if type(position) is not Passes:
        return table[index]  # type: ignore[no-any-return]
    if position < 0 or position >= len(table):
        return table[position]  # type: ignore[no-any-return]
    found: Any = Passes(position.frame, np.array(table).take(position.values, mode="clip"))
    return found  # type: ignore[no-any-return]


class Looper:
    """The stack of running loops. Unless `batched`, every pass is a class of its own."""

    def __init__(self, batched: bool, limit_divisor: int = 1) -> None:
        self.batched = batched
        self._most_passes = limits.LOOP_PASSES // limit_divisor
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
        starts = self.each_pass(start)[parents]
        # The first pass runs alone, so that the others see buffers as a pass leaves them.
        yield from self._classes(loop, starts, parents, outer.cores[parents])
        if repeats:
            counts = self.each_pass(count)[parents] - 1
            total = counts.sum(dtype=np.float64)
            if total > self._most_passes:
                raise LimitError(
                    f"a loop of the kernel makes {total:.0f} iterations; "
                    f"the limit without data is {self._most_passes}"
                )
            bases = starts + 1 - (np.cumsum(counts) - counts)
            parents = np.repeat(parents, counts)
            values = np.repeat(bases, counts) + np.arange(len(parents))
            yield from self._classes(loop, values, parents, outer.cores[parents])
        self._go_on(loop, 0, int(self.each_pass(stop)[0]))

    def _go_on(self, loop: Loop, parent: int, value: int) -> None:
        """Tell of a jump, unless the last class held the pass before this one."""
        if loop.batches:
            last = loop.batches[-1]
            own = last.values[: last.parents.searchsorted(0, "right")]
            if parent or value - 1 not in own:
                self.on_jump()

    def each_pass(self, value: Any) -> Array:
        frame = self.frames[-1]
        if type(value) is Passes:
            return value.within(frame)
        return np.full(len(frame.batch.cores), operator.index(value), np.int64)

    def _classes(self, loop: Loop, values: Array, parents: Array, cores: Array) -> Iterator[Any]:
        while len(values):
            many = len(values) if self.batched else 1
            self._work += many
            if self._work > self._most_work:
                raise LimitError(
                    f"the kernel's loops take more than {self._most_work} iterations, "
                    "the limit without data"
                )
            self._go_on(loop, parents[0], values[0])
            frame = Frame(self, Batch(values[:many], parents[:many], cores[:many]))
            self.frames.append(frame)
            yield Passes(frame, values) if many > 1 else int(values[0])
            if self.frames.pop() is not frame:
                raise PluginError("a kernel left core.loop early, by break or return; use range")
            loop.batches.append(frame.batch)
            rest = slice(many, None) if frame.alive is None else ~frame.alive
            if frame.alive is not None:
                frame.batch.keep(frame.alive)
            values, parents, cores = values[rest], parents[rest], cores[rest]
