"""Loops without data: many passes run as one, until the kernel tells them apart.

A loop hands its body a `Passes`, which is one integer for each pending pass. When Python needs a
single value of it, the first pending pass answers, the passes that agree stay in the class, and
the loop offers the others again. So a body runs once for each class, and every pass is counted.
"""

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tilecore.values.dtypes import Array
from tilecore.values.errors import PluginError

if TYPE_CHECKING:
    from tilecore.device.log import Batch


class Frame:
    """A batch whose body is running. Its arrays keep their length; `alive` marks the class."""

    __slots__ = ("alive", "batch", "depth", "has_each_parent", "stack")

    def __init__(self, stack: list["Frame"], batch: "Batch") -> None:
        self.stack, self.batch, self.depth = stack, batch, len(stack)
        self.alive: Array | None = None
        parents, outer = batch.parents, len(stack[-1].batch.parents) if stack else 0
        self.has_each_parent = len(parents) == outer and bool((parents[1:] > parents[:-1]).all())


def _binary(op: Callable[[Any, Any], Any], swap: bool = False) -> Callable[..., Any]:
    divides = op in (operator.floordiv, operator.mod)
    counts = op in (operator.add, operator.sub)
    neutral = None if swap else {operator.add: 0, operator.sub: 0, operator.mul: 1}.get(op)

    def method(self: "Passes", other: Any) -> Any:
        frame, mine = self.frame, self.values
        if isinstance(other, Passes):
            frame = frame if frame.depth >= other.frame.depth else other.frame
            mine, other = self.within(frame), other.within(frame)
        elif not isinstance(other, int | float | np.number):
            return NotImplemented
        elif type(other) is int and mine.dtype == np.int64:
            if other == neutral:
                return Passes(frame, mine)
            if op is operator.mod and not swap and other > 0:  # numpy divides far more quickly
                rest = mine - mine // other * other if other & other - 1 else mine & other - 1
                return Passes(frame, rest)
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
        frames, values = frame.stack, self.values
        if self.frame.depth >= len(frames) or frames[self.frame.depth] is not self.frame:
            raise PluginError(
                "a kernel carried a value out of its iteration of core.loop; use range"
            )
        for inner in frames[self.frame.depth + 1 : frame.depth + 1]:
            if not inner.has_each_parent:
                values = values.take(inner.batch.parents)
        return values

    def settle(self) -> Any:
        """The first pending pass's value. Passes that disagree leave the class."""
        frame = self.frame.stack[-1]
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
    if not isinstance(position, Passes):
        return table[index]  # type: ignore[no-any-return]
    if position < 0 or position >= len(table):
        return table[position]  # type: ignore[no-any-return]
    found: Any = Passes(position.frame, np.array(table).take(position.values, mode="clip"))
    return found  # type: ignore[no-any-return]
