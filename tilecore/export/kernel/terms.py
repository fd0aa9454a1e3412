"""The values of a staged kernel: `Expr`s, with a few more operators and kinds of variable."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache, partial
from typing import Any, Literal, cast

import attrs

from tilecore.values import expr
from tilecore.values.arith import share
from tilecore.values.expr import Expr, Op, Term, variable

Kind = Literal["int", "bool", "float", "buffer", "dims", "view"]

BLOCK_DIM, TILING_KEY = variable("block_dim"), variable("tiling_key")
BLOCK_INDEX = variable("index:int")
_DIMS_MARK = variable(":dims")  # keeps an array of constants an expression


def _op(name: str, value: Callable[..., Any], form: str) -> Op:
    return Op(name, value, form, partial=True)


def _ceil_div(count: int, size: int) -> int:
    return (count + size - 1) // size if size else 0


# What Python has given a name. The simplifier leaves it whole, so that C++ can name it too.
NAMED = _op("named", lambda value: value, "{}")
CEIL_DIV = _op("ceil_div", _ceil_div, "ceil_div({}, {})")
ALIGN_UP = _op("align_up", lambda count, unit: _ceil_div(count, unit) * unit, "align_up({}, {})")
BIT_AND = _op("bit_and", operator.and_, "({} & {})")
BIT_OR = _op("bit_or", operator.or_, "({} | {})")
BIT_XOR = _op("bit_xor", operator.xor, "({} ^ {})")
POWER_OF_TWO = _op("power_of_two", lambda bits: 1 << max(bits, 0), "(1 << {})")
BIT_LENGTH = _op("bit_length", int.bit_length, "bit_length({})")
ISQRT = _op("isqrt", lambda value: math.isqrt(max(value, 0)), "isqrt({})")
WITHIN = _op("within", lambda at, stop, step: (stop - at) * step > 0, "within({}, {}, {})")
SHARE_START = _op("share_start", lambda *args: share(*args)[0], "share({}, {}, {})[0]")
TO_INT = _op("to_int", int, "int({})")
TO_FLOAT = _op("to_float", float, "float({})")
FLOAT_ADD = _op("float_add", operator.add, "({} + {})")
FLOAT_SUBTRACT = _op("float_subtract", operator.sub, "({} - {})")
FLOAT_MULTIPLY = _op("float_multiply", operator.mul, "({} * {})")
FLOAT_DIVIDE = _op("float_divide", lambda a, b: a / b if b else math.nan, "({} / {})")

# Arrays of integers. Only C++ works these out, with the functions of integers.h that they name.
_array_op = partial(_op, value=tuple, form="{}, {}")
DIMS, ITEM = map(_array_op, ("dims", "item"))
PRODUCT, OFFSET_OF = map(_array_op, ("Product", "OffsetOf"))
DENSE_STRIDES, UNRAVEL, CUT_TILE = map(_array_op, ("tiles::DenseStrides", "Unravel", "CutTile"))
COUNTS, TAILS = map(_array_op, ("Counts", "Tails"))
TILE_ORIGIN, TILE_SHAPE = map(_array_op, ("TileOrigin", "TileShape"))
_ARRAYS: tuple[Op, ...] = (DENSE_STRIDES, UNRAVEL, CUT_TILE, COUNTS, TAILS, TILE_ORIGIN, TILE_SHAPE)
PREPEND, APPEND = map(_array_op, ("Prepend", "Append"))
_ARRAYS += (USED_AXES := _array_op("UsedAxes"), PREPEND, APPEND)
ARRAY_FUNCTIONS = (PRODUCT, OFFSET_OF, *_ARRAYS)


@attrs.frozen(eq=False)
class Routine(Op):
    """A kernel's own function of arrays. `texts` has its C++, after that of all that it calls."""

    title: str = ""
    kind: Kind = "int"
    texts: Mapping[str, str] = {}


COMPARISONS = (expr.EQUAL, expr.UNEQUAL, expr.LESS, expr.AT_MOST)
_CONDITIONS = {*COMPARISONS, expr.NOT, expr.AND, expr.OR, WITHIN}
_FLOATS = {TO_FLOAT, FLOAT_ADD, FLOAT_SUBTRACT, FLOAT_MULTIPLY, FLOAT_DIVIDE}


def field(name: str, *indices: int) -> Expr:
    """A number of the record, such as `r.shape[2]`."""
    return variable(f"r.{name}" + "".join(f"[{index}]" for index in indices))


def field_of(term: Expr) -> tuple[str, tuple[int, ...]] | None:
    """The name and indices that `field` was given, if it made this term."""
    if not term.name.startswith("r."):
        return None
    name, *indices = term.name[2:].replace("]", "").split("[")
    return name, tuple(map(int, indices))


def local(number: int, kind: Kind) -> Expr:
    """A variable that a loop or a step sets. A later one has a higher number."""
    return variable(f"#{number}:{kind}")


def buffer(number: int) -> Expr:
    return variable(f"{number}:buffer")


def real(value: float) -> Expr:
    return variable(f"{float(value)!r}:float")


def dims(sizes: Sequence[Term]) -> Expr:
    return _dims(tuple(sizes))


@lru_cache(maxsize=2**12)
def _dims(sizes: tuple[Term, ...]) -> Expr:
    if (whole := _whole(sizes)) is not None:
        return whole
    if (whole := _whole(sizes[1:])) is not None:
        return array(PREPEND, sizes[0], whole)
    if (whole := _whole(sizes[:-1])) is not None:
        return array(APPEND, whole, sizes[-1])
    return array(DIMS, _DIMS_MARK, *sizes)


def _whole(sizes: tuple[Term, ...]) -> Expr | None:
    """The array that these are the items of."""
    first = sizes[0] if sizes else None
    if isinstance(first, Expr) and first.op is ITEM:
        whole = cast(Expr, first.args[0])
        return whole if items_of(whole) == sizes else None
    choices = [each.args for each in sizes if isinstance(each, Expr) and each.op is expr.CHOICE]
    if len(choices) < len(sizes) or len({test for test, _, _ in choices}) != 1:
        return None
    test, yes, no = zip(*choices)
    a, b = _whole(yes), _whole(no)
    return None if a is None or b is None else array(expr.CHOICE, test[0], a, b)


def array(op: Op, *args: Term) -> Expr:
    return cast(Expr, expr.apply(op, *args))


def view(dtype: str, home: Term, offset: Term, shape: Expr, strides: Expr | None = None) -> Expr:
    """Part of the buffer `home`. Without `strides` it is dense."""
    parts = (home, offset, shape) if strides is None else (home, offset, shape, strides)
    return cast(Expr, expr.apply(_view_op(dtype), *parts))


@cache
def _view_op(dtype: str) -> Op:
    return _op(f"view {dtype}", tuple, "{}, {}")


def dtype_of(view: Expr) -> str:
    return view.op.name.removeprefix("view ")


def parts_of(term: Expr) -> tuple[Term, ...]:
    return term.args[1:] if term.op is DIMS else term.args


def rank_of(array: Term) -> int:
    assert isinstance(array, Expr)
    if array.op is DIMS:
        return len(array.args) - 1
    inner = rank_of(next(each for each in array.args if kind_of(each) == "dims"))
    return inner + (array.op in (PREPEND, APPEND))


@lru_cache(maxsize=2**12)
def items_of(array: Expr) -> tuple[Term, ...]:
    if array.op is DIMS:
        return array.args[1:]
    return tuple(expr.apply(ITEM, array, at) for at in range(rank_of(array)))


def kind_of(term: Term) -> Kind:
    if isinstance(term, Expr):
        return _kind_of(term)
    return "bool" if isinstance(term, bool) else "int"


@lru_cache(maxsize=2**16)
def _kind_of(term: Expr) -> Kind:
    if not term.args:
        return cast(Kind, term.name.partition(":")[2] or "int")
    if term.op is expr.CHOICE:
        return next((k for k in map(kind_of, term.args[1:]) if k not in ("int", "bool")), "int")
    if isinstance(term.op, Routine):
        return term.op.kind
    if term.op.name.startswith("view "):
        return "view"
    if term.op is DIMS or term.op in _ARRAYS:
        return "dims"
    return "bool" if term.op in _CONDITIONS else "float" if term.op in _FLOATS else "int"


@lru_cache(maxsize=2**16)
def leaves(term: Term) -> frozenset[Expr]:
    if not isinstance(term, Expr):
        return frozenset()
    return frozenset[Expr]().union(*map(leaves, parts_of(term))) if term.args else frozenset([term])


def is_local(leaf: Expr) -> bool:
    return leaf.name.startswith("#")


def locals_of(term: Term) -> frozenset[Expr]:
    return frozenset(filter(is_local, leaves(term)))


def newest(term: Term) -> int:
    """The highest number of a local variable in it, or 0."""
    return max((int(each.name[1:].partition(":")[0]) for each in locals_of(term)), default=0)


def is_uniform(term: Term) -> bool:
    """Whether the record and its launch decide it, so that the host can work it out."""
    return all(":" not in each.name for each in leaves(term))


def bare(term: Term) -> Term:
    """The term under a name."""
    return term.args[0] if isinstance(term, Expr) and term.op is NAMED else term


def difference(a: Term, b: Term) -> Term:
    """`a - b`. It looks under names where something then cancels."""
    return min((a - b, bare(a) - b, a - bare(b), bare(a) - bare(b)), key=_addends)


def _addends(term: Term) -> int:
    if not isinstance(term, Expr):
        return 0
    return len(term.args) if term.op is expr.ADD else 1


def chosen(test: Expr, a: Term, b: Term) -> Term:
    """`a if test else b`, as logic where both are conditions."""
    if bare(a) == bare(b):
        return a
    if kind_of(a) == kind_of(b) == "bool":
        opposite = expr.negation(test)
        if not isinstance(a, Expr):
            return expr.any_of(test, b) if a else expr.all_of(opposite, b)
        if not isinstance(b, Expr):
            return expr.any_of(opposite, a) if b else expr.all_of(test, a)
        return expr.any_of(expr.all_of(test, a), expr.all_of(opposite, b))
    if test.op is expr.NOT:
        return chosen(cast(Expr, test.args[0]), b, a)
    # Where the test says that both are equal, one of them will do.
    parts = test.args if test.op in (expr.AND, expr.OR) else (test,)
    for part in parts:
        if isinstance(part, Expr) and {*map(bare, part.args)} == {bare(a), bare(b)}:
            if part.op is expr.EQUAL and test.op is not expr.OR:
                return b
            if part.op is expr.UNEQUAL and test.op is not expr.AND:
                return a
    return expr.choice(test, a, b)


def has_arrays(term: Term) -> bool:
    return any(kind_of(each) == "dims" for each in expr.walk([term]))


def for_host(term: Term, meanings: Mapping[Expr, Term]) -> Term:
    """The same value without arrays, and with the operators of values/expr.py where they do."""
    done: dict[Term, Term] = {}

    def plain(each: Term) -> Term:
        if isinstance(each, Expr) and each.args and each not in done:
            if each in meanings:
                done[each] = plain(meanings[each])
            else:
                spelt = _SPELT.get(each.op, partial(expr.apply, each.op))
                done[each] = spelt(*map(plain, each.args))
        return done.get(each, each) if isinstance(each, Expr) else each

    return expr.substitute(plain(term), {})


_SPELT: dict[Op, Callable[..., Term]] = {
    NAMED: lambda term: term,
    SHARE_START: lambda jobs, n, at: expr.divide(jobs, n) * at + expr.minimum(at, jobs % n),
    CEIL_DIV: lambda count, size: expr.divide(count + size - 1, size),
    ALIGN_UP: lambda count, unit: expr.divide(count + unit - 1, unit) * unit,
}
