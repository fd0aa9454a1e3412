"""The engine's own functions of shapes, as loops over axes.

They are staged like any other, which unrolls them. Where there are many axes, C++ then gets one
call of integers.h for the result, and the guards keep what was staged.
"""

from collections.abc import Mapping, Sequence
from types import FunctionType
from typing import Any, cast

from tilecore.export.kernel import terms
from tilecore.export.kernel.routines import routine_of
from tilecore.export.kernel.staging.frames import is_staged
from tilecore.export.kernel.staging.sequences import Sequences
from tilecore.export.kernel.staging.values import (
    Runtime,
    is_float,
    is_integer,
    is_number,
    same,
    term_of,
)
from tilecore.kernel.cuts import cut_tile
from tilecore.kernel.grid import Grid, Tile, used_axes
from tilecore.values import arith, expr
from tilecore.values.expr import Expr, Term

_MANY = 3  # axes
_BY_HAND: dict[Any, expr.Op] = {  # in integers.h
    used_axes: terms.USED_AXES,
    arith.product: terms.PRODUCT,
    arith.offset_of: terms.OFFSET_OF,
}


class Arrays:
    def __init__(self, staging: Sequences, routines: Mapping[str, str] | None) -> None:
        self.has_routines = False
        self._routines = None if routines is None else dict(routines)
        self.meanings: dict[Expr, Term] = {}  # what was staged for each term that is made here
        self._staging = staging
        self._grids: dict[int, tuple[Expr, Expr, Expr]] = {}  # counts, tile and tails
        # Each takes the staged result, and then the function's own arguments.
        self.functions: dict[Any, Any] = {
            arith.product: self._product,
            arith.offset_of: self._offset_of,
            arith.unravel: self._unravel,
            cut_tile: self._cut_tile,
            Grid.__init__: self._grid,
            Grid.tile: self._tile,
        }

    def whole(self, function: FunctionType, args: Sequence[Any]) -> Any:
        """The result of a call that stays one in C++, and is not staged at all. Otherwise None."""
        lists = [each for each in args if isinstance(each, list | tuple)]
        if self._routines is None or not lists:
            return None
        # Items of the TilingData itself may well end up in a guard.
        arrays = [each for each in (_dims(x, _MANY + 1) for x in lists) if each is not None]
        is_spelt = function in self.functions and all(x.op is terms.DIMS for x in arrays)
        if len({*map(len, lists)}) > 1 or not arrays or is_spelt:
            return None
        if function is arith.offset_of and all(same(at, 0) for at in lists[0]):
            return 0
        given = [*map(_argument, args)]
        if None in given or not is_staged(function):
            return None
        op = _BY_HAND.get(function)
        if op is None:
            if function in self.functions:
                return None
            kinds = tuple("dims" if terms.kind_of(x) == "dims" else "int" for x in given)
            found, taken = routine_of(function, kinds), self._routines
            if found is None or any(taken.setdefault(x, y) != y for x, y in found.texts.items()):
                return None
            op = found
        self.has_routines, result = True, terms.array(op, *given)
        if terms.kind_of(result) != "dims":
            return Runtime(result)
        return self._staging.fresh([Runtime(cast(Expr, x)) for x in terms.items_of(result)])

    def _product(self, staged: Any, sizes: Any) -> Any:
        if (shape := _dims(sizes, _MANY + 1)) is None:
            return staged
        return self._number(expr.apply(terms.PRODUCT, shape), staged)

    def _offset_of(self, staged: Any, position: Any, strides: Any) -> Any:
        place = _dims(position, _MANY + 1)
        if place is None or (steps := _dims(strides[: len(position)], 0)) is None:
            return staged
        return self._number(expr.apply(terms.OFFSET_OF, place, steps), staged)

    def _unravel(self, staged: Any, number: Any, shape: Any) -> Any:
        if (sizes := _dims(shape, _MANY + 1)) is None:
            return staged
        return self._items(terms.array(terms.UNRAVEL, term_of(number), sizes), staged, "place")

    def _cut_tile(self, staged: Any, shape: Any, split: Any, factor: Any) -> Any:
        if (sizes := _dims(shape)) is None or not isinstance(split, Runtime):
            return staged
        array = terms.array(terms.CUT_TILE, sizes, split.term, term_of(factor))
        return self._items(array, staged, "tile")

    def _grid(self, staged: None, grid: Grid, shape: Any, tile: Any, tails: Any = None) -> None:
        sizes, steps = _dims(shape), _dims(tile)
        if sizes is None or steps is None or terms.rank_of(sizes) != terms.rank_of(steps):
            return
        last = terms.array(terms.TAILS, sizes, steps) if tails is None else _dims(tails)
        if last is not None and terms.rank_of(last) == terms.rank_of(sizes):
            counts = terms.array(terms.COUNTS, sizes, steps)
            self._staging.changing(grid).counts = self._items(counts, grid.counts, "counts")
            grid.count = self._product(grid.count, grid.counts)
            self._staging.suggest(last, "tails")
            self._grids[id(grid)] = counts, steps, last

    def _tile(self, staged: Tile, grid: Grid, number: Any) -> Tile:
        if id(grid) not in self._grids:
            return staged
        counts, steps, tails = self._grids[id(grid)]
        origin = terms.array(terms.TILE_ORIGIN, term_of(number), counts, steps)
        shape = terms.array(terms.TILE_SHAPE, origin, counts, steps, tails)
        sizes = tuple(self._items(shape, staged.shape, "shape"))
        return Tile(self._items(origin, staged.origin, "origin"), sizes)

    def _items(self, array: Expr, staged: Sequence[Any], name: str) -> list[Any]:
        self._staging.suggest(array, name)
        found = (self._number(expr.apply(terms.ITEM, array, at), x) for at, x in enumerate(staged))
        return self._staging.fresh(list(found))

    def _number(self, term: Term, staged: Any) -> Runtime:
        assert isinstance(term, Expr)
        if term is not terms.bare(term_of(staged)):
            self.meanings.setdefault(term, term_of(staged))
        return Runtime(term)


def _argument(value: Any) -> Any:
    """The term for an integer, a condition or a list of integers."""
    return term_of(value) if is_number(value) and not is_float(value) else _dims(value, 0)


def _dims(numbers: Any, least: int = _MANY) -> Expr | None:
    """An array of integers, if enough of them are known only at run time."""
    if not isinstance(numbers, list | tuple) or not all(map(is_integer, numbers)):
        return None
    is_long = sum(isinstance(each, Runtime) for each in numbers) >= least
    return terms.dims([*map(term_of, numbers)]) if is_long else None
