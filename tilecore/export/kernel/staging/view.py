"""A view whose rank and dtype are known, and whose offset, shape and strides may not be."""

from collections.abc import Sequence
from typing import Any, cast

from tilecore.export.kernel import terms
from tilecore.export.kernel.staging.values import Runtime, applied, same, term_of
from tilecore.kernel.view import View
from tilecore.values.arith import dense_strides, product, unravel
from tilecore.values.expr import CHOICE, Expr

_WHOLE = slice(None)
_FEW = 3  # run-time numbers in a sum or a product that is spelt out


class StagedView(View):
    """It checks no bounds: that is the audit's work. `home` is the buffer, as a run-time value."""

    __slots__ = ("_strides", "_term", "home", "is_settled", "memory", "offset", "room", "sizes")

    def __init__(
        self,
        memory: str,
        dtype: str,
        home: Any,
        offset: Any,
        sizes: Sequence[Any],
        strides: Sequence[Any],
        room: Sequence[Any] = (),
    ) -> None:
        """`room` is a dense shape whose strides these may still be. It only shortens the C++."""
        self.memory, self.dtype, self.home, self.offset = memory, dtype, home, offset
        self.sizes, self._strides = tuple(sizes), tuple(strides)
        is_useful = len(room) == len(self.sizes) > 2 and _is_dense(room, strides, 1)
        self.room = tuple(room) if is_useful else self.sizes
        self._term: Expr | None = None
        # No condition that comes to be known can simplify it.
        numbers = home, offset, *self.sizes, *self._strides, *self.room
        self.is_settled = all(map(_is_plain, numbers))

    @property
    def parts(self) -> tuple[Any, ...]:
        """The arguments that make it."""
        return self.memory, self.dtype, self.home, self.offset, self.sizes, self.strides, self.room

    @property
    def term(self) -> Expr:
        if self._term is None:
            self._term = self._as_term()
        return self._term

    def _as_term(self) -> Expr:
        home: Expr = self.home.term
        if self.memory == "reg":
            return home
        offset, shape, strides = term_of(self.offset), _dims(self.sizes), _dims(self.strides)
        is_fractal = self.memory == "l1" and len(self.sizes) > 1  # even one row needs its pitch
        if offset == 0 and not is_fractal and _is_dense(self.sizes, self.strides, 1):
            return terms.view(self.dtype, home, offset, shape)
        if (
            len(self.room) > 2
            and strides.op is terms.DIMS
            and same(tuple(dense_strides(self.room)), self.strides)
        ):
            strides = terms.array(terms.DENSE_STRIDES, _dims(self.room))
        return terms.view(self.dtype, home, offset, shape, strides)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.sizes

    @property
    def strides(self) -> tuple[int, ...]:
        return self._strides

    @property
    def size(self) -> int:
        if sum(isinstance(each, Runtime) for each in self.sizes) > _FEW:
            return cast(int, Runtime(terms.array(terms.PRODUCT, _dims(self.sizes))))
        return product(self.sizes)

    @property
    def T(self) -> "StagedView":
        return self._walk(self.sizes[::-1], self.strides[::-1])

    def __repr__(self) -> str:
        return f"a view of {self.memory}"

    def __getitem__(self, key: Any) -> "StagedView":
        parts = list(key) if type(key) is tuple else [key]
        named = sum(part is not None and part is not Ellipsis for part in parts)
        if named > len(self.sizes):
            raise IndexError(f"{self} has no axis {named - 1}")
        at = next((place for place, part in enumerate(parts) if part is Ellipsis), len(parts))
        parts[at : at + 1] = [_WHOLE] * (len(self.sizes) - named)
        axes, starts, sizes, strides = iter(zip(self.sizes, self.strides)), [], [], []
        for part in parts:
            size, stride = (1, 0) if part is None else next(axes)
            part = _WHOLE if part is None else part
            if type(part) is not slice:
                starts.append((part, stride))
                continue
            start = 0 if part.start is None else part.start
            step = 1 if part.step is None else part.step
            count = (size if part.stop is None else part.stop) - start
            sizes.append(count if same(step, 1) else applied(terms.CEIL_DIV, count, step))
            strides.append(stride * step)
            starts.append((start, stride))
        if sum(isinstance(start, Runtime) for start, _ in starts) > _FEW:
            return self._walk(
                sizes, strides, Runtime(terms.array(terms.OFFSET_OF, *map(_dims, zip(*starts))))
            )
        return self._walk(sizes, strides, sum(start * stride for start, stride in starts))

    def reshape(self, *shape: int) -> "StagedView":
        """The audit shows that it needs no copy, so each new stride is that of some element."""
        known = product([size for size in shape if not same(size, -1)])
        sizes = [self.size // known if same(size, -1) else size for size in shape]
        old = [(n, stride) for n, stride in zip(self.sizes, self.strides) if not same(n, 1)]
        new, head, tail = list(sizes), list[Any](), list[Any]()
        while len(old) > 1 and new and same(old[-1][0], new[-1]):
            tail.insert(0, old.pop()[1])
            new.pop()
        while len(old) > 1 and new and same(old[0][0], new[0]):
            head.append(old.pop(0)[1])
            new.pop(0)
        extents, steps = zip(*old) if old else ((1,), (1,))
        if _is_dense(extents, steps, steps[-1]):
            middle = [stride * steps[-1] for stride in dense_strides(new)]
        else:
            places = (unravel(number, extents) for number in dense_strides(new))
            middle = [sum(at * step for at, step in zip(place, steps)) for place in places]
        return self._walk(sizes, (*head, *middle, *tail))

    def transpose(self, *axes: int) -> "StagedView":
        if not axes:
            return self.T
        return self._walk([self.sizes[a] for a in axes], [self.strides[a] for a in axes])

    def carve(self, shape: Sequence[int], dtype: str | None = None) -> "StagedView":
        strides = dense_strides(shape)
        return StagedView(self.memory, dtype or self.dtype, self.home, 0, shape, strides)

    def strided(
        self, shape: Sequence[int], strides: Sequence[int], offset: int = 0
    ) -> "StagedView":
        return self._walk(shape, strides, offset)

    def _walk(self, sizes: Sequence[Any], strides: Sequence[Any], offset: Any = 0) -> "StagedView":
        start = offset if same(self.offset, 0) else self.offset + offset
        return StagedView(self.memory, self.dtype, self.home, start, sizes, strides, self.room)


def _dims(numbers: Sequence[Any]) -> Expr:
    return terms.dims([*map(term_of, numbers)])


def _is_plain(number: Any) -> bool:
    if not isinstance(number, Runtime):
        return isinstance(number, int)
    return number.term.op is not CHOICE and terms.kind_of(number.term) != "bool"


def _is_dense(sizes: Sequence[Any], strides: Sequence[Any], unit: Any) -> bool:
    if sizes and not same(sizes[-1], 1) and not same(unit, strides[-1]):
        return False
    pairs = zip(sizes, dense_strides(sizes), strides)
    return all(same(size, 1) or same(dense * unit, stride) for size, dense, stride in pairs)
