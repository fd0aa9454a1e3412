"""Telling whether an operator is still the function that was tiled. A name cannot tell."""

import hashlib
import inspect
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache, partial
from tokenize import TokenError
from typing import Any

import attrs
import numpy as np

from tilecore.engine.problem import Problem, Signature
from tilecore.graph.graph import Graph, Node
from tilecore.graph.operator import Operator
from tilecore.graph.primitive import Primitive
from tilecore.values.errors import InputError, brief
from tilecore.values.pickling import name_of
from tilecore.values.version import VERSION

_LIBRARIES = ("tilecore", "numpy", "ml_dtypes")
_KEYS = ("call", "graph", "source")
_REMEMBERED = 256


def fingerprint(problem: Problem) -> dict[str, str] | None:
    """A built-in has none: its name keeps its meaning, however a later release traces it."""
    return None if _is_built_in(problem.signature.operator) else _digests(problem)


def has_graph(stored: Any, problem: Problem) -> bool:
    return isinstance(stored, Mapping) and stored.get("graph") == graph_digest(problem.traced)


def require_same(stored: Any, problem: Problem) -> None:
    """Refuse a problem whose operator is not the one that the `stored` fingerprint was taken of.

    Graphs compare only if one release traced them for one call. Otherwise the sources do.
    """
    if stored is None:
        return
    if not isinstance(stored, Mapping) or not all(isinstance(stored.get(k), str) for k in _KEYS):
        raise InputError(f"a tiling's fingerprint has {', '.join(_KEYS)}, not {brief(stored)}")
    now = _digests(problem)
    if now["graph"] == stored["graph"]:
        return
    if now["call"] != stored["call"] and now["source"] == stored["source"]:
        return
    operator = problem.signature.operator
    why = (
        "the built-in of that name is another function. Give yours a name of its own, and load it"
        if _is_built_in(operator)
        else "the one that is loaded now is another function, or was edited. Tile it again"
    )
    raise InputError(
        f"the tiling is of a user's operator '{operator.name}', and {why}; "
        "or remove the tiling's 'fingerprint' to use its TilingData as it is"
    )


@lru_cache(_REMEMBERED)
def graph_digest(graph: Graph) -> str:
    """Equal for graphs that compute alike, whatever their values are called."""
    places = {node: place for place, node in enumerate(graph.nodes)}

    def step(node: Node) -> tuple[Any, ...]:
        args = [[places[arg]] if isinstance(arg, Node) else arg for arg in node.args]
        return node.op, node.dtype, node.operand_dtype, args, node.params

    outputs = [places[node] for node in graph.outputs]
    return _digest([*map(step, graph.nodes), outputs])


def _digests(problem: Problem) -> dict[str, str]:
    signature = problem.signature
    return {
        "call": _digest([VERSION, problem.inputs, signature.dtypes, signature.attrs]),
        "graph": graph_digest(problem.traced),
        "source": _source_digest(signature),
    }


@lru_cache(_REMEMBERED)
def _source_digest(signature: Signature) -> str:
    return _digest(signature.operator)


@lru_cache(_REMEMBERED)
def _is_built_in(operator: Operator) -> bool:
    module = operator._module
    return module.startswith("tilecore.") and name_of(operator, module) is not None


def _digest(value: Any) -> str:
    return hashlib.sha256(ascii(_content(value, ())).encode()).hexdigest()[:16]


def _content(value: Any, within: tuple[int, ...]) -> Any:
    """`value` as lists and text that are the same in every process."""
    if id(value) in within:  # a function that calls itself, or a list that holds itself
        return "..."
    of = partial(_content, within=(*within, id(value)))
    if isinstance(value, Operator):
        return of(value.function)
    if isinstance(value, Primitive):
        return [value.name, of(value.reference)]
    if isinstance(value, tuple | list):
        return [*map(of, value)]
    if isinstance(value, Mapping):
        return [[of(key), of(item)] for key, item in value.items()]
    if isinstance(value, set | frozenset):
        return sorted(map(ascii, map(of, value)))
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind != "O":
        return [value.dtype.name, value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
    if isinstance(value, partial):
        return of([value.func, value.args, value.keywords])
    if inspect.isfunction(value) or inspect.ismethod(value):
        return of(_parts(value))
    if inspect.ismodule(value) or inspect.isclass(value):
        return type(value).__name__  # a plugin file's module has another name in each process
    if attrs.has(type(value)):
        return of(attrs.astuple(value, recurse=False))
    return re.sub(r" at 0x[0-9a-fA-F]+|_tilecore_plugin_\w+", "", repr(value))


def _parts(function: Any) -> Any:
    """A user's function is its text, and the values and functions that it refers to."""
    if (function.__module__ or "").partition(".")[0] in _LIBRARIES:
        return function.__name__
    code = function.__code__
    text: Any = [code.co_code, code.co_names, code.co_consts]
    with suppress(OSError, SyntaxError, TokenError):  # typed at a prompt, or its file has changed
        text = inspect.getsource(function).split()
    with suppress(ValueError):  # a variable of its closure has no value
        outer = inspect.getclosurevars(function)
        return [text, outer.nonlocals, sorted(outer.globals.items())]
    return text
