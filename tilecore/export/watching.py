"""Noting what a strategy's `match` learns about the chip, so that no more than that is fixed.

A `match` gets the core counts and memory sizes as `Formula`s. If it only stores one in its facts,
C++ computes it again at launch. If it compares one, the outcome is compiled in. Any other use
compiles in the number itself.
"""

import operator
from collections.abc import Callable, Collection
from typing import Any, TypeVar

import attrs

from tilecore.values.frozen import remembered
from tilecore.values.hardware import Hardware

T = TypeVar("T")
# A number, the name of a field, or (symbol, left, right).
Term = Any

SIZES = (
    *("vector_cores", "cube_cores", "ub_bytes", "ub_reserved_bytes"),
    *("l1_bytes", "l0a_bytes", "l0b_bytes", "l0c_bytes", "bias_bytes", "l2_bytes"),
)
_ARITHMETIC = {"add": "+", "sub": "-", "mul": "*", "floordiv": "/", "mod": "%"}
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
_OPERATORS = {x: getattr(operator, name) for name, x in (_ARITHMETIC | _COMPARISONS).items()}
_OTHERS = "truediv pow lshift rshift and or xor divmod"
_UNARY = "index int float hash neg pos abs invert round floor ceil trunc format str repr"


def value_of(term: Term, hw: Hardware) -> Any:
    if isinstance(term, tuple):
        return _OPERATORS[term[0]](value_of(term[1], hw), value_of(term[2], hw))
    return getattr(hw, term) if isinstance(term, str) else term


def essential(terms: Collection[Term]) -> tuple[Term, ...]:
    """The terms that do not follow from the others."""

    def follows(term: Term) -> bool:
        parts = term[1:] if isinstance(term, tuple) else ()
        return bool(parts) and all(type(x) is int or x in terms or follows(x) for x in parts)

    return tuple(sorted((term for term in terms if not follows(term)), key=repr))


def text_of(term: Term, owner: str = "") -> str:
    """The term in C++, with `owner` before each field."""
    if not isinstance(term, tuple):
        return f"{owner}{term}" if isinstance(term, str) else str(term)
    sides = (
        f"({text_of(x, owner)})" if isinstance(x, tuple) else text_of(x, owner) for x in term[1:]
    )
    return f" {term[0]} ".join(sides)


class Formula:
    """An int that knows its `term`. Whatever is learned from it is added to `known`."""

    def __init__(self, term: Term, hw: Hardware, known: set[Term]) -> None:
        self.term, self._hw, self._known = term, hw, known

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return int

    def revealed(self) -> Any:
        self._known.add(self.term)
        return value_of(self.term, self._hw)

    def __getattr__(self, name: str) -> Any:
        getattr(0, name)
        return getattr(self.revealed(), name)

    def __bool__(self) -> bool:
        return bool(self.combined("ne", 0))

    def combined(self, name: str, other: Any, reflected: bool = False) -> Any:
        left, right = (other, self) if reflected else (self, other)
        symbol = (_ARITHMETIC | _COMPARISONS).get(name)
        if symbol in ("/", "%"):
            right = revealed(right)
        kinds = {type(left), type(right)}
        if symbol is None or Formula not in kinds or kinds - {Formula, int}:
            function = divmod if name == "divmod" else getattr(operator, f"__{name}__")
            return function(revealed(left), revealed(right))
        term = (symbol, *(x.term if type(x) is Formula else x for x in (left, right)))
        value_of(term, self._hw)  # raises where the int would
        result = Formula(term, self._hw, self._known)
        return result.revealed() if name in _COMPARISONS else result


def revealed(value: Any) -> Any:
    return value.revealed() if type(value) is Formula else value


def _binary(name: str, reflected: bool) -> Callable[..., Any]:
    return lambda self, other: self.combined(name, other, reflected)


def _unary(name: str) -> Callable[..., Any]:
    return lambda self, *rest: getattr(self.revealed(), f"__{name}__")(*rest)


for _name in (*_ARITHMETIC, *_COMPARISONS, *_OTHERS.split()):
    setattr(Formula, f"__{_name}__", _binary(_name, False))
    setattr(Formula, f"__r{_name}__", _binary(_name, True))
for _name in _UNARY.split():
    setattr(Formula, f"__{_name}__", _unary(_name))


def watched(value: T, known: set[Term], formulas: Collection[str] = ()) -> T:
    """A copy of an attrs value that adds to `known` the name of each field that is read."""
    original: Any = value
    copy: T = object.__new__(_watching(original.__class__))
    for name in attrs.fields_dict(original.__class__):
        own = Formula(name, original, known) if name in formulas else getattr(value, name)
        object.__setattr__(copy, name, own)
    object.__setattr__(copy, "_attrs_cached_hash", None)
    object.__setattr__(copy, "_known", known)
    return copy


@remembered
def _watching(cls: type[Any]) -> type[Any]:
    fields = attrs.fields_dict(cls)

    def attribute(self: Any, name: str) -> Any:
        found = object.__getattribute__(self, name)
        if name in fields and type(found) is not Formula:
            object.__getattribute__(self, "_known").add(name)
        return found

    return type(cls.__name__, (cls,), {"__getattribute__": attribute})
