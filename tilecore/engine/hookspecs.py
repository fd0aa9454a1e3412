"""The hooks. They only register things; the work happens on the objects they return."""

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any

import pluggy

from tilecore.graph.operator import Library, Operator
from tilecore.graph.rewrites import Rewrite
from tilecore.kernel.strategy import Family, Strategy
from tilecore.values.alias import Alias
from tilecore.values.hardware import Hardware

PROJECT = "tilecore"  # also the entry-point group
hookspec = pluggy.HookspecMarker(PROJECT)


@hookspec
def tilecore_strategies() -> Iterable[Strategy | Family]:
    """Instances of `Strategy` subclasses, or families of them that are imported on demand."""
    return ()


@hookspec
def tilecore_operators() -> Iterable[Operator | Library]:
    """Functions decorated with `tilecore.operator`, or libraries of them, imported on demand."""
    return ()


@hookspec
def tilecore_hardware() -> Iterable[PathLike[str] | str | Mapping[str, Any] | Hardware]:
    """Chips: paths of profile files, tables with the same keys, or profiles.

    The `Path` of a folder offers each `NAME.toml` in it, to be read only when it is named.
    """
    return ()


@hookspec
def tilecore_rewrites() -> Iterable[Rewrite]:
    """Ways to recognise a primitive in what users spell out. A later plugin's are tried first."""
    return ()


@hookspec
def tilecore_aliases() -> Iterable[Alias]:
    """What other tools' case tables call the operators."""
    return ()
