"""Long loops without data: one entry stands for a whole stretch of consecutive passes.

Attention over 128k tokens makes 17 million passes, too many to hold an integer for each. So the
loop's value is a `Progression`, which is a formula in the number of the pass within its stretch.
No pass is left out. A comparison ends each stretch where its answer would change, and arithmetic
that has no formula here ends it after its first pass. The loop offers the rest again.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tilecore.device.log import Batch
from tilecore.device.passes import Frame, Passes
from tilecore.values.dtypes import Array

_LONGEST_CYCLE = 8
_Operator = Callable[[Any, Any], Any]
# For each comparison of a rising integer with 0: the values at which its answer changes.
_EDGES: dict[_Operator, tuple[int, ...]] = {
    **dict.fromkeys((operator.lt, operator.ge), (0,)),
    **dict.fromkeys((operator.le, operator.gt), (1,)),
    **dict.fromkeys((operator.eq, operator.ne), (0, 1)),
}


class Stretches(Frame):
    """A batch whose entries are the first passes of stretches. `lengths` can only shrink."""

    __slots__ = ("is_irregular", "lengths", "longest")

    def __init__(self, stack: list[Frame], batch: Batch, lengths: Array) -> None:
        super().__init__(stack, batch)
        self.is_irregular = False
        self.shorten(lengths)

    def shorten(self, lengths: Array) -> None:
        self.lengths, self.longest = lengths, int(lengths.max())

    def give_up(self) -> None:
        if self.longest > 1:
            self.is_irregular = True
            self.shorten(np.ones_like(self.lengths))


def _method(op: _Operator, swap: bool = False) -> Callable[..., Any]:
    def method(self: "Progression", other: Any) -> Any:
        left, right = (other, self) if swap else (self, other)
        left, right = _simplest(left), _simplest(right)
        if isinstance(left, Progression) or isinstance(right, Progression):
            are_integers = _is_integer(left) and _is_integer(right)
            if are_integers and (found := _formula(op, left, right)) is not None:
                return found
            left, right = _first_pass(left), _first_pass(right)
        return op(left, right)

    return method


class Progression(Passes):
    """In pass `n` of a stretch it is `cycle[n % len(cycle)] + slope * n`.

    Only a cycle of one has a slope. All that `Passes` does reads `values`, and so stays exact.
    """

    __slots__ = ("cycle", "slope", "stretches")

    def __init__(self, stretches: Stretches, cycle: Sequence[Passes], slope: int) -> None:
        self.stretches, self.cycle, self.slope = stretches, cycle, slope
        self.frame = cycle[0].frame

    @property
    def values(self) -> Array:  # type: ignore[override]
        self.stretches.give_up()
        return self.cycle[0].values

    def __bool__(self) -> bool:
        return bool(self != 0) if self.slope else super().__bool__()

    def __repr__(self) -> str:
        return repr(self.cycle[0])

    def __neg__(self) -> Any:
        return self * -1

    __hash__ = Passes.__hash__
    __add__, __radd__ = _method(operator.add), _method(operator.add, True)
    __sub__, __rsub__ = _method(operator.sub), _method(operator.sub, True)
    __mul__, __rmul__ = _method(operator.mul), _method(operator.mul, True)
    __mod__ = _method(operator.mod)
    __lt__, __le__, __eq__ = _method(operator.lt), _method(operator.le), _method(operator.eq)
    __gt__, __ge__, __ne__ = _method(operator.gt), _method(operator.ge), _method(operator.ne)


def _simplest(value: Any) -> Any:
    """A stretch of one pass needs no formula."""
    is_single = isinstance(value, Progression) and value.stretches.longest == 1
    return value.cycle[0] if is_single else value


def _first_pass(value: Any) -> Any:
    return Passes(value.frame, value.values) if isinstance(value, Progression) else value


def _is_integer(value: Any) -> bool:
    if type(value) is Passes:
        return value.values.dtype.kind in "ib"
    return isinstance(value, Progression | int)


def _formula(op: _Operator, left: Any, right: Any) -> Any:
    """`op` in every pass of the stretches, or None. At least one side is a progression."""
    stretches = (left if isinstance(left, Progression) else right).stretches
    if op in _EDGES:
        return _compared(op, _formula(operator.sub, left, right))
    (ones, slope), (others, other_slope) = _terms(left), _terms(right)
    period = math.lcm(len(ones), len(others))
    if op in (operator.add, operator.sub):
        slope = op(slope, other_slope)
    elif op is operator.mod and slope and isinstance(right, int) and right > 0:
        period = right // math.gcd(slope, right)
        ones, slope = [ones[0] + slope * n for n in range(min(period, _LONGEST_CYCLE))], 0
    elif op is operator.mul and isinstance(left if other_slope else right, int):
        slope = left * other_slope if other_slope else slope * right
    elif slope or other_slope:
        return None
    if period > (1 if slope else _LONGEST_CYCLE) or abs(slope) * stretches.longest >= 2**61:
        return None
    cycle = [op(ones[n % len(ones)], others[n % len(others)]) for n in range(period)]
    return Progression(stretches, cycle, slope) if slope or period > 1 else cycle[0]


def _terms(value: Any) -> tuple[Sequence[Any], int]:
    return (value.cycle, value.slope) if isinstance(value, Progression) else ([value], 0)


def _compared(op: _Operator, difference: Passes | None) -> Any:
    if not isinstance(difference, Progression):
        return None if difference is None else op(difference, 0)
    stretches, first, slope = difference.stretches, difference.cycle[0], difference.slope
    if not slope or first.frame is not stretches:
        return None
    lengths, rising = stretches.lengths, first.values if slope > 0 else -first.values
    for edge in _EDGES[op]:
        until = -((rising - (edge if slope > 0 else 1 - edge)) // abs(slope))
        lengths = np.where(until > 0, np.minimum(lengths, until), lengths)
    stretches.shorten(lengths)
    return op(first, 0)
