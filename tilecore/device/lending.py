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
            self.holder.view._array[...] = self.tile
            self.holder = None


class Operand:
    """A view in one step. Views with the same `key` differ at most in axes of size 1."""

    __slots__ = ("_lent", "_loan", "_shape", "key", "view")

    def __init__(self, view: View, key: int, loan: _Loan) -> None:
        self.view, self.key, self._loan, self._shape = view, key, loan, view.shape
        self._lent = View(view._buffer, view._array, view.dtype)

    def to_read(self) -> View:
        loan = self._loan
        if loan.holder:
            if loan.holder.key == self.key:
                tile = loan.tile
                self._lent._array = tile if tile.shape == self._shape else tile.reshape(self._shape)
                return self._lent
            loan.copy_in()
        return self.view

    def in_buffer(self) -> View:
        self._loan.copy_in()
        return self.view

    def to_write(self) -> View:
        """For a step that writes all of the view, and has taken its sources."""
        loan = self._loan
        if loan.holder and loan.holder.key != self.key:
            loan.copy_in()
        loan.holder = None
        return self.view

    def borrow(self, tile: Array) -> None:
        loan = self._loan
        if loan.holder and loan.holder.key != self.key:
            loan.copy_in()
        loan.holder, loan.tile = self, tile


class Lender:
    def __init__(self) -> None:
        self._keys: dict[Hashable, int] = {}
        self._loans: dict[Allocation, _Loan] = defaultdict(_Loan)

    def operand(self, view: View) -> Operand:
        array = view._array.squeeze()
        place = view._buffer, view.dtype, array.ctypes.data, array.shape, array.strides
        key = self._keys.setdefault(place, len(self._keys))
        return Operand(view, key, self._loans[view._buffer])

    def settle(self, needed: Container[Allocation]) -> None:
        """End every loan. Only the buffers that are still `needed` get their copy."""
        for buffer, loan in self._loans.items():
            if buffer in needed:
                loan.copy_in()
            loan.holder = None
