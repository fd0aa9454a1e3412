"""`einsum` and numpy's other products, as views, matrix products and folds."""

import math
import string
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from tilecore.graph.trace import slices
from tilecore.graph.trace.promotion import named_dtype
from tilecore.values.dtypes import promote
from tilecore.values.errors import InputError, brief
from tilecore.values.shapes import normal_axes, whole_number

Label = str | int  # a number is an axis of `...`, counted from its end, or one of `tensordot`
_LETTERS = string.ascii_uppercase + string.ascii_lowercase


class Factor(NamedTuple):
    """A tensor with a label for each axis."""

    x: Any
    labels: tuple[Label, ...]

    def size(self, label: Label) -> Any:
        return self.x.shape[self.labels.index(label)]

    def arranged(self, groups: Sequence[Sequence[Label]]) -> Any:
        """With an axis for each group of labels. It has size 1 if the factor has none of them."""
        own = [[each for each in group if each in self.labels] for group in groups]
        x = np.transpose(self.x, [self.labels.index(each) for group in own for each in group])
        if any(len(group) > 1 for group in own):
            x = slices.reshaped(x, [math.prod(map(self.size, group)) for group in own if group])
        return np.expand_dims(x, tuple(at for at, group in enumerate(own) if not group))

    def summed(self, kept: Iterable[Label]) -> "Factor":
        kept = set(kept)
        axes = tuple(at for at, each in enumerate(self.labels) if each not in kept)
        fold = np.any if self.x.dtype == bool else np.sum
        x = fold(self.x, axes).astype(self.x.dtype) if axes else self.x
        return Factor(x, tuple(each for each in self.labels if each in kept))


def einsum(*args: Any, optimize: Any = False, dtype: Any = None) -> Any:
    subscripts, operands = (args[0], args[1:]) if isinstance(args[0], str) else _as_text(args)
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    if len(terms := given.split(",")) != len(operands):
        raise InputError(f"'{subscripts}' names {len(terms)} operands, not {len(operands)}")
    labels = [_labels(term, np.ndim(x)) for term, x in zip(terms, operands)]
    counts = Counter(each for own in labels for each in own)
    dots = sum(isinstance(each, int) for each in counts)
    if not arrow:
        wanted = "..." + "".join(sorted(x for x in counts if isinstance(x, str) and counts[x] == 1))
    result = _labels(wanted, len(wanted.replace("...", "")) + dots)
    if len(set(result)) < len(result) or not counts.keys() >= set(result):
        raise InputError(f"each letter after '->' in '{subscripts}' must be an operand's, once")
    tensors = [(x, own) for x, own in zip(operands, labels) if hasattr(x, "node")]
    to = named_dtype(dtype) if dtype else promote(*(x.node.dtype for x, _ in tensors))
    y = _contracted(_broadcasting([_diagonals(x.astype(to), own) for x, own in tensors]), result)
    return reduce(np.multiply, [x for x in operands if not hasattr(x, "node")], y)


def _as_text(args: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The form in which each operand is followed by a list of numbers."""

    def text(labels: Iterable[Any]) -> str:
        return "".join("..." if each is ... else _LETTERS[each] for each in labels)

    result = f"->{text(args[-1])}" if len(args) % 2 else ""
    return ",".join(map(text, args[1::2])) + result, args[:-1:2]


def _labels(term: str, rank: int) -> tuple[Label, ...]:
    before, dots, after = term.partition("...")
    missing = rank - len(before + after)
    if not set(before + after) <= set(_LETTERS) or missing < 0 or (missing and not dots):
        raise InputError(f"the subscripts '{term}' of np.einsum do not suit {rank} axes")
    return (*before, *range(-missing, 0), *after)


def _diagonals(x: Any, labels: tuple[Label, ...]) -> Factor:
    for one, other in combinations(range(len(labels)), 2):
        if labels[one] == labels[other]:
            _require_equal(x.shape[one], x.shape[other])
            rest = tuple(each for at, each in enumerate(labels) if at not in (one, other))
            return _diagonals(np.diagonal(x, 0, one, other), (*rest, labels[one]))
    return Factor(x, labels)


def _broadcasting(factors: Sequence[Factor]) -> list[Factor]:
    """Without the axes of size 1 whose labels have another size elsewhere."""

    def gives_way(factor: Factor, label: Label) -> bool:
        size = factor.size(label)
        others = [x.size(label) for x in factors if label in x.labels and x.size(label) != size]
        for other in others if others and size != 1 else ():
            _require_equal(size, size if other == 1 else other)
        return bool(others) and bool(size == 1)

    found = []
    for each in factors:
        units = tuple(at for at, label in enumerate(each.labels) if gives_way(each, label))
        kept = tuple(label for at, label in enumerate(each.labels) if at not in units)
        found.append(Factor(np.squeeze(each.x, units), kept))
    return found


def _require_equal(a: Any, b: Any) -> None:
    if a != b:
        raise InputError(f"axes that a product pairs must have one size, not {a} and {b}")


def _contracted(factors: list[Factor], result: Sequence[Label]) -> Any:
    """Two factors at a time: first those that leave the fewest axes."""

    def kept(pair: Sequence[int]) -> list[Label]:
        others = [x for at, each in enumerate(factors) if at not in pair for x in each.labels]
        own = {x for at in pair for x in factors[at].labels}
        return [x for x in dict.fromkeys([*result, *others]) if x in own]

    while len(factors) > 1:
        one, other = pair = min(combinations(range(len(factors)), 2), key=lambda x: len(kept(x)))
        factors[one] = _paired(factors[one], factors[other], kept(pair))
        del factors[other]
    return factors[0].summed(result).arranged([[each] for each in result])


def _paired(a: Factor, b: Factor, result: Sequence[Label]) -> Factor:
    a, b = a.summed([*result, *b.labels]), b.summed([*result, *a.labels])
    inner = [x for x in a.labels if x not in result]
    batch = [x for x in result if x in a.labels and x in b.labels]
    rows, columns = ([x for x in result if x in own.labels and x not in batch] for own in (a, b))
    if not inner or not (rows and columns if batch else rows or columns):
        large, small = (a, b) if len(a.labels) >= len(b.labels) else (b, a)
        labels = tuple(dict.fromkeys(large.labels + small.labels))
        groups = [[each] for each in labels]
        return Factor(a.arranged(groups) * b.arranged(groups), labels).summed(result)
    if len(inner) == 1 and min(len(rows), len(columns)) <= 1:
        # More free axes are a batch that the other factor broadcasts along, which copies nothing.
        # Beside a batch, the first of them is the likely sequence, and the rest are heads.
        batch = batch + _beyond_one(rows, batch, a) + _beyond_one(columns, batch, b)
        batch = sorted(batch, key=result.index)
        rows, columns = ([x for x in own if x not in batch] for own in (rows, columns))
    lead = [[each] for each in batch]
    y = a.arranged([*lead, rows, inner]) @ b.arranged([*lead, inner, columns])
    if (len(rows), len(columns)) != (1, 1):
        y = slices.reshaped(y, [*y.shape[:-2], *map(a.size, rows), *map(b.size, columns)])
    return Factor(y, (*batch, *rows, *columns))


def _beyond_one(free: list[Label], batch: Sequence[Label], factor: Factor) -> list[Label]:
    own = [x for x in factor.labels if x in free]
    interleaved = (
        batch and own and factor.labels.index(own[0]) < max(map(factor.labels.index, batch))
    )
    return own[1:] if interleaved else own[:-1]


def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    if not np.iterable(axes):
        count = whole_number(axes, "axes")
        axes = range(-count, 0), range(count)
    mine, theirs = (
        [normal_axes(at, np.ndim(x))[0] for at in (own if np.iterable(own) else [own])]
        for x, own in zip((a, b), axes, strict=True)
    )
    if not len(mine) == len(theirs) == len({*mine}) == len({*theirs}):
        raise InputError(f"np.tensordot cannot pair the axes {brief(axes)}")
    if not np.ndim(a) or not np.ndim(b):
        return a * b
    for one, other in zip(mine, theirs):
        _require_equal(a.shape[one], b.shape[other])
    left = tuple(range(a.ndim))
    right = tuple(mine[theirs.index(at)] if at in theirs else a.ndim + at for at in range(b.ndim))
    return _contracted(
        [Factor(a, left), Factor(b, right)], [x for x in left + right if x not in mine]
    )


def dot(a: Any, b: Any) -> Any:
    if np.ndim(a) and np.ndim(b):
        return a @ b if np.ndim(b) <= 2 else tensordot(a, b, (-1, -2))
    a, b = (each if hasattr(each, "dtype") else np.asarray(each) for each in (a, b))
    return a * b


def inner(a: Any, b: Any, /) -> Any:
    return tensordot(a, b, (-1, -1)) if np.ndim(a) and np.ndim(b) else dot(a, b)


def ufunc_outer(ufunc: Callable[..., Any]) -> Callable[[Any, Any], Any]:
    def outer(a: Any, b: Any, /) -> Any:
        return ufunc(a[(..., *[None] * np.ndim(b))] if np.ndim(a) else a, b)

    return outer


def outer(a: Any, b: Any) -> Any:
    return ufunc_outer(np.multiply)(*(x if np.ndim(x) == 1 else np.ravel(x) for x in (a, b)))


def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    a, b = np.moveaxis(x1.conj(), axis, -1), np.moveaxis(x2, axis, -1)
    _require_equal(a.shape[-1], b.shape[-1])
    return einsum("...i,...i->...", a, b)


def kron(a: Any, b: Any) -> Any:
    if not np.ndim(a) or not np.ndim(b):
        return dot(a, b)
    rank = max(a.ndim, b.ndim)
    a, b = (x[(None,) * (rank - x.ndim)] for x in (a, b))
    y = a[(slice(None), None) * rank] * b[(None, slice(None)) * rank]
    return y.reshape([m * n for m, n in zip(a.shape, b.shape)])


def cross(a: Any, b: Any, axis: int = -1) -> Any:
    a, b = np.moveaxis(a, axis, -1), np.moveaxis(b, axis, -1)
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise InputError(f"np.cross takes vectors of 3, not of {a.shape[-1]} and {b.shape[-1]}")
    pairs = ((1, 2), (2, 0), (0, 1))
    parts = [
        a[..., i, None] * b[..., j, None] - a[..., j, None] * b[..., i, None] for i, j in pairs
    ]
    return np.moveaxis(np.concatenate(parts, -1), -1, axis)


UFUNCS: dict[Any, Callable[..., Any]] = {
    np.vecdot: vecdot,
    np.matvec: lambda a, b: (a @ b[..., None])[..., 0],
    np.vecmat: lambda a, b: (a.conj()[..., None, :] @ b)[..., 0, :],
}
FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.einsum: einsum,
    np.tensordot: tensordot,
    np.dot: dot,
    np.inner: inner,
    np.outer: outer,
    np.vdot: lambda a, b: vecdot(np.ravel(a), np.ravel(b)),
    np.kron: kron,
    np.cross: cross,
    np.linalg.cross: cross,
    np.linalg.matmul: np.matmul,
    np.linalg.multi_dot: lambda arrays: reduce(dot, arrays),
    np.linalg.outer: outer,
    np.linalg.tensordot: tensordot,
    np.linalg.vecdot: vecdot,
}
