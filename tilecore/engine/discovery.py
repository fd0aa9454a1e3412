"""Finding plugins: built in, installed, or named by the user."""

import importlib
import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

import attrs

from tilecore.engine.hookspecs import PROJECT
from tilecore.values.errors import PluginError
from tilecore.values.pickling import module_from

_BUILT_IN = ("tilecore.hw_profiles", "tilecore.operators", "tilecore.strategies")


@attrs.frozen
class Found:
    """A plugin that is not loaded yet, since loading may fail."""

    name: str
    origin: str  # "built-in", "installed" or "given"
    load: Callable[[], Any]


def discover(given: Iterable[Any], installed: bool) -> Iterator[Found]:
    for name in _BUILT_IN:
        yield Found(name, "built-in", partial(importlib.import_module, name))
    if installed:
        for point in sorted(entry_points(group=PROJECT), key=lambda point: point.name):
            yield Found(point.name, "installed", point.load)
    for plugin in given:
        if isinstance(plugin, str | os.PathLike):
            yield Found(os.fspath(plugin), "given", partial(_import, os.fspath(plugin)))
        else:
            name = getattr(plugin, "__name__", getattr(plugin, "name", type(plugin).__name__))
            yield Found(str(name), "given", partial(_itself, plugin))


def _itself(plugin: Any) -> Any:
    return plugin


def _import(name: str) -> ModuleType:
    """A module by its name, or by the path of its file or folder."""
    path = Path(name)
    if path.suffix != ".py" and os.sep not in name:
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            if error.name != name:
                raise
            path = path if path.is_dir() else Path(f"{name}.py")
            if not path.exists():
                raise
    file = path / "__init__.py" if path.is_dir() else path
    if not file.exists():
        raise PluginError(f"there is no file {file}; give a .py file, or the folder of a package")
    return module_from(file.resolve())
