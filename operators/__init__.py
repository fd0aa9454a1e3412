"""The built-in operators: one file a family. They hold no tiling code."""

from collections.abc import Iterator
from importlib import import_module
from pkgutil import iter_modules

from tilecore.operators import spelled_attention, spelled_pairs, spelled_windows
from tilecore.operators.vendor_names import ALIASES
from tilecore.plugin import Alias, Library, Operator, Rewrite, hookimpl


@hookimpl
def tilecore_operators() -> Iterator[Operator | Library]:
    for family in iter_modules(__path__):
        if family.ispkg:
            yield Library(f"{__name__}.{family.name}")
            continue
        module = import_module(f"{__name__}.{family.name}")
        for member in vars(module).values():
            if isinstance(member, Operator) and member.function.__module__ == module.__name__:
                yield member


@hookimpl
def tilecore_rewrites() -> tuple[Rewrite, ...]:
    return spelled_attention.REWRITES + spelled_windows.REWRITES + spelled_pairs.REWRITES


@hookimpl
def tilecore_aliases() -> tuple[Alias, ...]:
    return ALIASES
