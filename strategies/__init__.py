"""The built-in strategies: one folder a family, each of which lists its `STRATEGIES`."""

from collections.abc import Iterator
from importlib import import_module
from pkgutil import iter_modules

from tilecore.plugin import Strategy, hookimpl


@hookimpl
def tilecore_strategies() -> Iterator[Strategy]:
    for family in iter_modules(__path__):
        if family.ispkg:
            yield from import_module(f"{__name__}.{family.name}").STRATEGIES
