"""Saving copies: global memory lends a tile to the view that should hold it.

Steps that read this very view read the loan. The copy is made only if a step touches another part
of the buffer before the view is written again.
"""

from collections import defaultdict
from collections.abc import Container, Hashable

from tilecore.kernel.view import Allocation, View
from tilecore.values.dtypes import Array


class _Loan:
    """What one buffer has borrowed, if it has a `holder`."""

    __slots__ = ("holder", "tile")
    tile: Array

    def __init__(self) -> None:
        self.holder: Operand | None = None

    def copy_in(self) -> None:
        if self.holder:
            self.holder.array[...] = self.tile
            self.holder = None


class Operand:
    """A view of a buffer. Views with the same `key` differ at most in axes of size 1."""

    __slots__ = ("_loan", "array", "key")

    def __init__(self, array: Array, key: int, loan: _Loan) -> None:
        self.array, self.key, self._loan = array, key, loan

    def to_read(self) -> Array:
        loan = self._loan
        if loan.holder is self:
            return loan.tile
        if loan.holder:
            if loan.holder.key == self.key:
                return loan.tile.reshape(self.array.shape)
            loan.copy_in()
        return self.array

    def in_buffer(self) -> Array:
        self._loan.copy_in()
        return self.array

    def to_write(self) -> Array:
        """For a step that writes all of the view, and has taken its sources."""
        loan = self._loan
        if loan.holder and loan.holder.key != self.key:
            loan.copy_in()
        loan.holder = None
        return self.array

    def borrow(self, tiles: Array, at: int) -> Array:
        loan = self._loan
        if loan.holder is not self:
            self.to_write()
            loan.holder = self
        loan.tile = tile = tiles[at]
        return tile  # type: ignore[no-any-return]


class Lender:
    def __init__(self) -> None:
        self._keys: dict[Hashable, int] = {}
        self._operands: dict[Hashable, Operand] = {}
        self._loans: dict[Allocation, _Loan] = defaultdict(_Loan)

    def operand(self, view: View) -> Operand:
        """Equal views get the same one."""
        array, bare = view._array, view._array.squeeze()
        place = view._buffer, view.dtype, bare.ctypes.data, bare.shape, bare.strides
        key = self._keys.setdefault(place, len(self._keys))
        new = Operand(array, key, self._loans[view._buffer])
        return self._operands.setdefault((key, array.shape), new)

    def settle(self, needed: Container[Allocation]) -> None:
        """End every loan. Only the buffers that are still `needed` get their copy."""
        for buffer, loan in self._loans.items():
            if buffer in needed:
                loan.copy_in()
            loan.holder = None
