"""A copy of a user's function that finds other objects under its global names.

numpy asks a tensor only where that is an argument. `np.zeros(n)` and `table[i]` never do, so such
a function is given other objects for `np` and `table`. Its own module stays as it is.
"""

import sys
from collections.abc import Callable, Mapping
from functools import wraps
from types import CellType, FunctionType, ModuleType
from typing import Any

import attrs
import numpy as np

from tilecore.graph.keys import UNBOUND, contents_of, names_in

Replace = Callable[[Any], Any]
_LIBRARIES = {"tilecore", "numpy", "ml_dtypes", *sys.stdlib_module_names}


def is_users(function: Any) -> bool:
    if not isinstance(function, FunctionType):
        return False
    return function.__globals__.get("__name__", "").partition(".")[0] not in _LIBRARIES


def rebound(value: Any, replace: Replace, builtins: Mapping[str, Any]) -> Any:
    """`replace` of a value, or of what a function names. So too for the functions that it calls."""
    if isinstance(value, ModuleType) and value.__name__.partition(".")[0] in ("numpy", "math"):
        return _Module(value, lambda each: rebound(each, replace, builtins))
    if attrs.has(type(value)) and is_users(getattr(value, "function", None)):  # an operator
        return attrs.evolve(value, function=rebound(value.function, replace, builtins))
    if not is_users(value):
        return replace(value)

    @wraps(value)
    def call(*args: Any, **options: Any) -> Any:
        names = {**builtins, **value.__globals__}
        for name in names.keys() & names_in(value.__code__):
            names[name] = rebound(names[name], replace, builtins)
        cells = tuple(
            cell
            if (held := contents_of(cell)) is UNBOUND
            else CellType(rebound(held, replace, builtins))
            for cell in value.__closure__ or ()
        )
        copy = FunctionType(value.__code__, names, value.__name__, value.__defaults__, cells)
        copy.__kwdefaults__ = value.__kwdefaults__
        return copy(*args, **options)

    return call


class _Module:
    def __init__(self, module: ModuleType, replace: Replace) -> None:
        self._module, self._replace = module, replace

    def __getattr__(self, name: str) -> Any:
        return self._replace(getattr(self._module, name))


def with_sorts_for_partitions(function: Callable[..., Any]) -> Any:
    """The function, where a partition has the one order that its graph gives it."""
    sorts = {
        id(np.partition): lambda a, kth, axis=-1, kind=None: np.sort(a, axis),
        id(np.argpartition): lambda a, kth, axis=-1, kind=None: np.argsort(a, axis, stable=True),
    }
    return rebound(function, lambda value: sorts.get(id(value), value), {})
