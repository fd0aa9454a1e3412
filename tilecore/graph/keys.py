"""When an earlier trace may serve again."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from enum import Enum
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from tilecore.graph.graph import Graph, Node

UNBOUND = object()


def exact_key(value: Any, other: Callable[[Any], Hashable] = lambda _: object()) -> Any:
    """A key that tells apart 1, 1.0 and True, 0.0 and -0.0, and arrays however long.

    `other` keys the objects that we cannot see into. By default such a key equals no other.
    """
    kind = type(value)
    if value is None or kind is str or kind is int:
        return value
    if kind in (bool, float, complex, range) or isinstance(value, bytes):
        return kind, repr(value)
    if kind is tuple or kind is list:
        return kind, *[exact_key(each, other) for each in value]
    if kind is dict or isinstance(value, Mapping):
        return dict, *[(exact_key(k, other), exact_key(v, other)) for k, v in value.items()]
    if (kind is np.ndarray or isinstance(value, np.generic)) and not value.dtype.hasobject:
        return kind, value.dtype, value.shape, value.tobytes()
    if isinstance(value, np.dtype | np.ufunc | type | Enum):
        return kind, value
    return other(value)


class Bindings:
    """The objects that a function's globals and closure named when it was traced.

    It sees a name that is bound anew. Only tracing again, as `check` does, sees every change.
    """

    def __init__(self, function: Any = None) -> None:
        is_plain = isinstance(function, FunctionType)
        self._globals = function.__globals__ if is_plain else {}
        names = {*names_in(function.__code__)} & self._globals.keys() if is_plain else ()
        self._named = [(name, self._globals[name]) for name in names]
        cells = function.__closure__ or () if is_plain else ()
        self._cells = [(cell, contents_of(cell)) for cell in cells]
        self.outdated = False  # `check` sets it

    def hold(self) -> bool:
        for name, value in self._named:
            if self._globals.get(name, UNBOUND) is not value:
                return False
        if self._cells and any(contents_of(cell) is not value for cell, value in self._cells):
            return False
        return not self.outdated


def first_difference(old: Graph, new: Graph) -> tuple[str, str] | None:
    """The first step in which two traces of one function differ, as each has it."""
    for (one, key), (other, other_key) in zip(_steps(old), _steps(new)):
        if key != other_key:
            return one, other
    return None


def _steps(graph: Graph) -> Iterator[tuple[str, Hashable]]:
    places = {node: place for place, node in enumerate(graph.nodes)}
    for node in graph.nodes:
        args = [places[arg] if isinstance(arg, Node) else repr(arg) for arg in node.args]
        # A primitive, or a parameter that is an object, may be made anew in each call.
        params = {k: None if callable(v) else v for k, v in node.params.items()}
        key = (node.op.name, node.dtype, node.rank, *args, exact_key(params, type))
        yield str(node), key
    yield f"return {list(graph.outputs)}", tuple(map(places.get, graph.outputs))


def names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from names_in(each)


def contents_of(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return UNBOUND
