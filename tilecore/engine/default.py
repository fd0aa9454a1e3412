"""The default engine's methods, as plain functions. The engine is built on first use."""

import warnings
from collections.abc import Callable
from functools import cache, wraps
from inspect import signature
from typing import Concatenate, ParamSpec, TypeVar

from tilecore.engine.engine import Engine

P = ParamSpec("P")
R = TypeVar("R")


@cache
def default_engine() -> Engine:
    engine = Engine()
    for problem in engine.plugin_errors:
        warnings.warn(problem, stacklevel=3)
    return engine


def _of_default(method: Callable[Concatenate[Engine, P], R]) -> Callable[P, R]:
    @wraps(method)
    def function(*args: P.args, **options: P.kwargs) -> R:
        return method(default_engine(), *args, **options)

    unbound = signature(method)
    parameters = list(unbound.parameters.values())[1:]
    vars(function)["__signature__"] = unbound.replace(parameters=parameters)
    function.__module__, function.__qualname__ = __name__, method.__name__
    return function


hardware = _of_default(Engine.hardware)
tile = _of_default(Engine.tile)
run = _of_default(Engine.run)
check = _of_default(Engine.check)
audit = _of_default(Engine.audit)
estimate = _of_default(Engine.estimate)
tune = _of_default(Engine.tune)
