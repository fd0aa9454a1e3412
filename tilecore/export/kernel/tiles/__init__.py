"""The tile functions, which carry out `Core` steps in Ascend C, and the calls of them.

A kernel gives each call a `tiles::Scratch`: all the UB that its buffers leave, so it is allocated
last. A strict audit shows that this is enough. Calls read the same on every chip.
"""

import math
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import attrs

from tilecore.graph.maps import MAPS
from tilecore.graph.primitive import Primitive
from tilecore.values.dtypes import DTYPES
from tilecore.values.hardware import Hardware


@attrs.frozen
class Arg:
    """A C++ expression: a `tiles::Tile`, a `GlobalTensor` ("global") or a scalar ("reg").

    A register is a variable of `c_type(dtype)`. A number known only at run time is a "reg" too, of
    the dtype "int64" or "float32".
    """

    code: str
    dtype: str
    memory: str = "ub"


Source = Arg | bool | int | float


def c_type(dtype: str) -> str:
    """The element type of a tile, a `GlobalTensor` or a register."""
    return "tiles::Bool" if dtype == "bool" else DTYPES[dtype].c_name


class Calls:
    """One kernel's calls, as C++ without the semicolon. The methods mirror those of `Core`.

    Integers are C++ expressions. A step that one of `chips` cannot take raises `Decline`.
    """

    def __init__(self, chips: Sequence[Hardware], scratch: str = "scratch_") -> None:
        self._chips, self._scratch = chips, scratch

    def headers(self) -> dict[str, str]:
        """The files that the calls so far need, by name. A kernel includes "tiles.h"."""
        return {"tiles.h": (files(__name__) / "tile.h").read_text(encoding="utf-8")}

    def load(self, view: Arg, tensor: Arg, offset: str, strides: Sequence[str] | None) -> str:
        if view.memory == "reg":
            return f"{view.code} = {_call(f'LoadScalar<{c_type(view.dtype)}>', tensor, offset)}"
        return _call("Load", view, tensor, offset, *_braced(strides))

    def store(
        self, tensor: Arg, offset: str, view: Arg, strides: Sequence[str] | None, accumulate: bool
    ) -> str:
        name = "StoreAdd" if accumulate else "Store"
        return _call(name, tensor, offset, view, *_braced(strides))

    def gather(
        self, view: Arg, tensor: Arg, indices: Arg, rows: str, pitch: str, offset: str
    ) -> str:
        """It reads `indices` on pipe S, as `scatter` does."""
        return _call("GatherRows", view, tensor, indices, rows, pitch, offset)

    def scatter(
        self, tensor: Arg, indices: Arg, view: Arg, rows: str, pitch: str, offset: str
    ) -> str:
        return _call("ScatterRows", tensor, indices, view, rows, pitch, offset)

    def take(self, dst: Arg, src: Arg, indices: Arg) -> str:
        return _call("Take", self._scratch, dst, src, indices)

    def map(self, op: Any, dst: Arg, *srcs: Source) -> str:
        return _call(f"Map<{self._operation(op)}>", self._scratch, dst, *srcs)

    def fold(
        self, op: Any, dst: Arg, src: Arg, axes: Sequence[int], weights: Arg | None = None
    ) -> str:
        """`axes` are not negative."""
        mask = f"0b{sum(1 << axis for axis in axes):b}"
        given = [src] if weights is None else [src, weights]
        return _call(f"Fold<{self._operation(op)}, {mask}>", self._scratch, dst, *given)

    def mmad(self, acc: Arg, a: Arg, b: Arg, init: str) -> str:
        return _call("Mmad", acc, a, b, init)

    def copy(self, dst: Arg, src: Arg) -> str:
        if dst.memory == "reg":
            return f"{dst.code} = {_call(f'Read<{c_type(dst.dtype)}>', src)}"
        return _call("Copy", self._scratch, dst, src)

    def fill(self, dst: Arg, value: Source) -> str:
        if dst.memory == "reg":
            return f"{dst.code} = {_call(f'Convert<{c_type(dst.dtype)}>', value)}"
        return _call("Copy", self._scratch, dst, value)

    def iota(self, dst: Arg, start: Source, step: Source) -> str:
        return _call("Iota", self._scratch, dst, start, step)

    def read(self, view: Arg, low: str, high: str) -> str:
        """An expression of the type int64_t. A value outside the range stops the kernel."""
        return _call("ReadBound", view, low, high)

    def _operation(self, op: Any) -> str:
        name = (op if isinstance(op, Primitive) else MAPS[op]).name
        return "tiles::" + name.title().replace("_", "")


def _call(name: str, *args: Source | str) -> str:
    return f"tiles::{name}({', '.join(map(_spelled, args))})"


def _braced(strides: Sequence[str] | None) -> list[str]:
    return [] if strides is None else [f"{{{', '.join(strides)}}}"]


def _spelled(arg: Source | str) -> str:
    if isinstance(arg, Arg):
        return arg.code
    if isinstance(arg, str):
        return arg
    if not isinstance(arg, float):
        return str(int(arg))
    if math.isnan(arg):
        return "tiles::NaN()"
    if abs(arg) > DTYPES["float32"].largest:
        return "-tiles::Infinity()" if arg < 0 else "tiles::Infinity()"
    return f"{arg!r}f"
