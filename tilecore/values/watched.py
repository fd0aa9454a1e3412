"""Values that an exported tiler learns only at launch: ranks, axes and the sizes of the chip.

An export runs the operator and each `match` on `Watched` values. One acts as the int, bool or
tuple of an example call, and knows its term. Code that only stores it, adds to it or passes it to
an `at_launch` function stays free of it. Whatever else is learned from it becomes a guard.
"""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from typing import Any, TypeVar, cast

import attrs

from tilecore.values import expr
from tilecore.values.expr import Expr, Op

F = TypeVar("F", bound=Callable[..., Any])

# Terms here may also be lists, and so may the constants among their arguments.
LIST = Op("list", cast(Any, lambda *items: items), "")
LENGTH = Op("length", len, "len({})")
ITEM = Op("item", operator.getitem, "{}[{}]")
SAME = Op("same", operator.eq, "({} == {})")


@attrs.frozen(eq=False)
class Invocation(Op):
    """A call of a function in the planner subset. `keywords` name its last arguments."""

    function: Callable[..., Any] = attrs.field(kw_only=True)
    keywords: tuple[str, ...] = attrs.field(default=(), kw_only=True)

    @property
    def title(self) -> str:
        return str(getattr(self.function, "func", self.function).__name__)


def invocation(function: Callable[..., Any], name: str, keywords: tuple[str, ...] = ()) -> Op:
    """Two with the same `name` are taken for the same function."""

    def value(*given: Any) -> Any:
        split = len(given) - len(keywords)
        return as_tuples(function(*given[:split], **dict(zip(keywords, given[split:]))))

    return Invocation(f"{name}{keywords}", value, "", function=function, keywords=keywords)


def as_tuples(value: Any) -> Any:
    return tuple(map(as_tuples, value)) if type(value) in (list, tuple) else value


class Guards:
    """What one run has learned: the value of each term, in order."""

    def __init__(self) -> None:
        self.values: dict[Expr, Any] = {}
        self.invoked: dict[Expr, None] = {}  # any of these may raise for another call
        self.worded: set[Expr] = set()  # learned only by printing them
        self._implied: set[Expr] = set()
        self.failed = False  # something has raised that may pass for another call
        self.is_on = False  # while it is off, its watched values are plain ones

    @contextmanager
    def switched(self, on: bool) -> Iterator[None]:
        before, self.is_on = self.is_on, on
        try:
            yield
        finally:
            self.is_on = before

    def watch(self, term: Any, value: Any) -> Any:
        if not isinstance(term, Expr):
            return value
        if type(value) in (tuple, list):
            return WatchedList(term, value, self)
        if type(value) in (int, bool):
            return WatchedNumber(term, value, self)
        return self.note(term, value)

    def note(self, term: Any, value: Any) -> Any:
        if self.is_on and not self.knows(term):
            rest, offset = without_constant(term)
            self.values[rest] = value - offset if offset else as_tuples(value)
            if term.op is expr.EQUAL and value and not isinstance(term.args[1], Expr):
                self._implied.add(without_constant(term.args[0])[0])
        return value

    def note_same(self, one: object, other: object) -> None:
        x, y = term_of(one), term_of(other)
        if x is not y:
            same = as_tuples(example_of(one)) == as_tuples(example_of(other))
            self.note(expr.apply(SAME, x, y), same)

    def knows(self, term: Any) -> bool:
        """Whether the guards so far decide its value."""
        if not isinstance(term, Expr) or term in self.values or term in self._implied:
            return True
        rest, offset = without_constant(term)
        return self.knows(rest) if offset else bool(term.args) and all(map(self.knows, term.args))


def without_constant(term: Expr) -> tuple[Expr, int]:
    last = term.args[-1] if term.op is expr.ADD else 0
    return (term, 0) if isinstance(last, Expr) or not last else (cast(Expr, term - last), last)


class Watched:
    __slots__ = ("_guards", "_term", "_value")

    def __init__(self, term: Expr, value: Any, guards: Guards) -> None:
        self._term, self._value, self._guards = term, value, guards

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._value)

    def __getattr__(self, name: str) -> Any:
        getattr(self._value, name)
        return getattr(revealed(self), name)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return type(self._value), (revealed(self),)


class WatchedNumber(Watched):
    __slots__ = ()

    def __bool__(self) -> bool:
        return bool(revealed(self) if type(self._value) is bool else _binary("ne", self, 0))


class WatchedList(Watched):
    __slots__ = ()

    def __bool__(self) -> bool:
        return bool(length(self))

    def __len__(self) -> int:
        return int(length(self))

    def __iter__(self) -> Iterator[Any]:
        for at in range(len(self)):
            yield self[at]

    def __getitem__(self, index: Any) -> Any:
        if type(index) is not int or not -len(self) <= index < len(self):
            return revealed(self)[index]
        return self._guards.watch(applied(ITEM, self, index), self._value[index])


def is_watched(value: object) -> bool:
    """Whether it is watched, or is a list that holds something that is."""
    if isinstance(value, Watched):
        return value._guards.is_on
    return type(value) in (list, tuple) and any(map(is_watched, cast(Any, value)))


def example_of(value: Any) -> Any:
    """Its value in the example call, without a guard."""
    if isinstance(value, Watched):
        return value._value
    return type(value)(map(example_of, value)) if type(value) in (list, tuple) else value


def revealed(value: Any) -> Any:
    """Its value in the example call, under the guard that it has that value."""
    return value._guards.note(value._term, value._value) if isinstance(value, Watched) else value


def term_of(value: Any) -> Any:
    if not is_watched(value):
        return as_tuples(example_of(value))
    return value._term if isinstance(value, Watched) else applied(LIST, *value)


def applied(op: Op, *values: Any) -> Any:
    return expr.apply(op, *map(term_of, values))


def length(items: Any) -> Any:
    if not isinstance(items, Watched):
        return len(items)
    return items._guards.watch(applied(LENGTH, items), len(items._value))


def at_launch(function: F) -> F:
    """Mark a function in the planner subset that an operator or a `match` calls on ranks or axes.

    An exported tiler then calls it at launch, and one variant serves all ranks and axes. It takes
    and returns ints, bools and lists of them, and its result depends on its arguments alone.
    """
    name = f"{function.__qualname__}@{id(function)}"

    @wraps(function)
    def launched(*given: Any, **named: Any) -> Any:
        values = (*given, *named.values())
        if not is_watched(values):
            return function(*given, **named)
        guards, term = _guards_of(values), applied(invocation(function, name, (*named,)), *values)
        guards.invoked[term] = None
        try:
            result = function(*example_of(given), **{k: example_of(x) for k, x in named.items()})
        except Exception:
            guards.failed = True
            raise
        return guards.watch(term, result)

    launched.translated = function  # type: ignore[attr-defined]
    return cast(F, launched)


def came_from(value: object, function: Any, last_argument: object) -> bool:
    """Whether a watched value is what an `at_launch` function gave, for this last argument."""
    term = term_of(value)
    if not isinstance(term, Expr) or not isinstance(term.op, Invocation):
        return False
    return term.op.function is function.translated and term.args[-1] == term_of(last_argument)


def _guards_of(value: Any) -> Guards:
    if isinstance(value, Watched):
        return value._guards
    return _guards_of(next(filter(is_watched, value)))


_ARITHMETIC = ("add", "sub", "mul", "floordiv", "mod")
# Each comparison as a term, whether its sides are swapped, and whether it is negated.
_COMPARISONS = {
    "eq": (expr.equal, False, False),
    "ne": (expr.equal, False, True),
    "lt": (expr.less, False, False),
    "ge": (expr.less, False, True),
    "gt": (expr.less, True, False),
    "le": (expr.less, True, True),
}


def _binary(name: str, left: Any, right: Any) -> Any:
    function = divmod if name == "divmod" else getattr(operator, f"__{name}__")
    if name in ("floordiv", "mod"):
        right = revealed(right)
    a, b = example_of(left), example_of(right)
    if not any(isinstance(each, Watched) and is_watched(each) for each in (left, right)):
        return function(a, b)
    guards, x, y = _guards_of((left, right)), term_of(left), term_of(right)
    if type(a) is type(b) is int and name in _ARITHMETIC:
        value = function(a, b)
        return guards.watch(function(x, y), value)
    if type(a) is type(b) is int and name in _COMPARISONS:
        compare, swapped, negated = _COMPARISONS[name]
        guards.note(compare(y, x) if swapped else compare(x, y), function(a, b) != negated)
        return function(a, b)
    if type(a) in (tuple, list) and type(a) is type(b) and name in ("eq", "ne"):
        guards.note_same(left, right)
        return function(a, b)
    return function(revealed(left), revealed(right))


def _printed(function: Callable[..., str], value: Watched, *rest: Any) -> str:
    if not value._guards.knows(value._term):
        value._guards.worded.add(value._term)
    return function(revealed(value), *rest)


def _method(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    return lambda self, *rest: function(*rest, self) if reflected else function(self, *rest)


def _revealing(name: str, value: Watched, *rest: Any) -> Any:
    return getattr(revealed(value), name)(*rest)


for _name in (*_ARITHMETIC, "truediv", "pow", "lshift", "rshift", "and", "or", "xor", "divmod"):
    setattr(Watched, f"__{_name}__", _method(partial(_binary, _name)))
    setattr(Watched, f"__r{_name}__", _method(partial(_binary, _name), reflected=True))
for _name in _COMPARISONS:
    setattr(Watched, f"__{_name}__", _method(partial(_binary, _name)))
for _print in (format, str, repr):
    setattr(Watched, f"__{_print.__name__}__", _method(partial(_printed, _print)))
for _owner, _names in {
    Watched: "hash",
    WatchedNumber: "index int float neg pos abs invert round floor ceil trunc",
    WatchedList: "contains",
}.items():
    for _name in _names.split():
        setattr(_owner, f"__{_name}__", _method(partial(_revealing, f"__{_name}__")))
