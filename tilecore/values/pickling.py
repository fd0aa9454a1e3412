"""What `pickle` cannot find by itself: plugin files, and what a decorator put in a module."""

import importlib.util
import os
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import attrs

_PREFIX = "_tilecore_plugin_"


def module_from(file: Path, name: str | None = None) -> ModuleType:
    """A name of its own keeps two files called `ops.py` apart, and apart from real modules."""
    name = name or f"{_PREFIX}{os.urandom(6).hex()}"
    if name in sys.modules:
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, file)
    if spec is None or spec.loader is None:
        raise ImportError(f"{file} is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


@attrs.frozen
class Module:
    """Unpickles as the module. For a plugin file, that lets later names in the pickle be found."""

    name: str

    def __reduce__(self) -> tuple[Any, ...]:
        root = self.name.partition(".")[0]
        file = sys.modules[root].__file__ if root.startswith(_PREFIX) else None
        return _imported, (self.name, file)


def _imported(name: str, file: str | None) -> ModuleType:
    if file is not None:
        module_from(Path(file), name.partition(".")[0])
    return import_module(name)


def name_of(value: object, module: str) -> str | None:
    """The name under which this module holds `value`, if it does."""
    members = getattr(sys.modules.get(module), "__dict__", {})
    return next((name for name, member in members.items() if member is value), None)


def reduced(value: Any, module: str) -> tuple[Any, ...]:
    """For the `__reduce__` of an attrs value: by its name in `module`, or else by its fields.

    A decorator's result has taken its function's name, so that function would not pickle.
    """
    # cloudpickle sends a script's own functions whole, to processes that never ran the script.
    sends_code = "cloudpickle" in sys._getframe(2).f_globals.get("__name__", "")
    if (name := name_of(value, module)) and not (sends_code and module == "__main__"):
        return getattr, (Module(module), name)
    return type(value), attrs.astuple(value, recurse=False)
