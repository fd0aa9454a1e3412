"""The tile functions, which carry out `Core` steps in Ascend C, and the calls of them.

A kernel gives each call a `tiles::Scratch`: all the UB that its buffers leave below
`tiles::kUbBytes`. A strict audit shows that this is enough. Calls read the same on every chip.
"""

import math
import re
from collections.abc import Callable, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import attrs
import numpy as np

from tilecore.export.kernel.tiles.operations import c_type, struct, struct_arguments, struct_name
from tilecore.graph.folds import neutral
from tilecore.graph.maps import CAST, MAPS, primitive_of
from tilecore.kernel.instructions import recipes, steps
from tilecore.kernel.instructions.recipes import Operand, Recipe
from tilecore.kernel.instructions.sets import InstructionSet, instruction_set, select_reserve
from tilecore.values.dtypes import DTYPES, FLOATS, is_inexact, number_dtype
from tilecore.values.errors import Decline
from tilecore.values.hardware import Hardware

__all__ = ["Arg", "Calls", "Source", "c_type"]

_ON_CUBE = (*FLOATS, "int8", "int32")
_TO_L0 = {("l1", "l0a"): "LoadL0A", ("l1", "l0b"): "LoadL0B", ("l1", "bias"): "LoadBias"}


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


class Calls:
    """One kernel's calls, as C++ without the semicolon. The methods mirror those of `Core`.

    Integers are C++ expressions. A step that one of `chips` cannot take raises `Decline`.
    """

    def __init__(self, chips: Sequence[Hardware], scratch: str = "scratch_") -> None:
        self._chips: list[tuple[Hardware, InstructionSet]] = []
        for hw in chips:
            if (chip := instruction_set(hw)) is None:
                raise Decline(f"{hw.name} has no table of instructions")
            self._chips.append((hw, chip))
        self._scratch = scratch
        self._files = {"tile.h"}
        self._structs: dict[str, str] = {}
        self._selects = False
        self.routines: dict[str, str] = {}  # the C++ of the kernels' own functions, by name

    def on(self, hw: Hardware) -> "Calls":
        """For one of several kernels that share these headers. It leaves Select its UB itself."""
        own = Calls([hw], self._scratch)
        own._files, own._structs = self._files, self._structs
        return own

    @property
    def reserved(self) -> str:
        """The bytes of UB that the calls so far keep for themselves."""
        return "tiles::kSelectBytes" if self._selects else "0"

    def headers(self) -> dict[str, str]:
        """The files that the calls so far need, by name. A kernel includes "tiles.h"."""
        found, pending = {}, sorted(self._files)
        while pending:
            name = pending.pop()
            found[name] = _text(name)
            pending += set(re.findall(r'#include "(\w+\.h)"', found[name])) - {"kernel_operator.h"}
        includes = "".join(f'#include "{name}"\n' for name in sorted(self._files))
        parts = [
            f"// The tile functions that this kernel uses, and its operations.\n#pragma once\n\n"
            f"{includes}\nnamespace tiles {{\n",
            self._ub_bytes(),
            self._select_bytes(),
            *self._structs.values(),
            "}  // namespace tiles\n",
        ]
        return {"tiles.h": "\n".join(parts), **dict(sorted(found.items()))}

    def load(self, view: Arg, tensor: Arg, offset: str, strides: Sequence[str] | None) -> str:
        if view.memory == "reg":
            name = f"LoadScalar<{c_type(view.dtype)}>"
            return f"{view.code} = {self._call('scalar.h', name, tensor, offset)}"
        if view.memory == "l1":
            _on_cube(view)
            return self._call("cube.h", "LoadL1", view, tensor, offset, *_braced(strides))
        return self._call("transfer.h", "Load", view, tensor, offset, *_braced(strides))

    def store(
        self,
        tensor: Arg,
        offset: str,
        view: Arg,
        strides: Sequence[str] | None,
        accumulate: bool,
        relu: bool = False,
    ) -> str:
        """Only a store from L0C has a `relu`."""
        given: list[Arg | str] = [tensor, offset, view, *_braced(strides)]
        if view.memory == "l0c":
            if accumulate or tensor.dtype not in (*FLOATS, view.dtype):
                raise Decline(f"no tile function adds L0C to a tensor, or stores {tensor.dtype}")
            return self._call("cube.h", "StoreL0C" + "<true>" * relu, self._scratch, *given)
        if accumulate:
            self._on_each(steps.check_atomic, view.dtype)
        return self._call("transfer.h", "StoreAdd" if accumulate else "Store", *given)

    def gather(
        self, view: Arg, tensor: Arg, indices: Arg, rows: str, pitch: str, offset: str
    ) -> str:
        """It reads `indices` on pipe S, as `scatter` does."""
        return self._call("rows.h", "GatherRows", view, tensor, indices, rows, pitch, offset)

    def scatter(
        self, tensor: Arg, indices: Arg, view: Arg, rows: str, pitch: str, offset: str
    ) -> str:
        self._on_each(steps.check_atomic, view.dtype)
        return self._call("rows.h", "ScatterRows", tensor, indices, view, rows, pitch, offset)

    def put(self, tensor: Arg, indices: Arg, view: Arg, rows: str, pitch: str, offset: str) -> str:
        return self._call("rows.h", "PutRows", tensor, indices, view, rows, pitch, offset)

    def take(self, dst: Arg, src: Arg, indices: Arg) -> str:
        self._on_each(steps.check_take, src.dtype, indices.dtype)
        return self._call("take.h", "Take", self._scratch, dst, src, indices)

    def map(self, op: Any, dst: Arg, *srcs: Source) -> str:
        operands = tuple(map(_operand, srcs))
        recipe = self._on_each(recipes.map_recipe, primitive_of(op), dst.dtype, operands)
        if recipe.name == "fill":
            return self._call("map.h", "Fill", self._scratch, dst, _filling(recipe, srcs[0]))
        if recipe.name == "copy":
            return self._call("map.h", "Copy", self._scratch, dst, srcs[0])
        given = [_argument(each, recipe, (*srcs, 0)) for each in recipe.arguments]
        if recipe.row.dense:
            self._files.add("issue.h")
            return self._call("dense.h", f"MapDense<{self._operation(recipe)}>", dst, *given)
        return self._call("map.h", f"Map<{self._operation(recipe)}>", self._scratch, dst, *given)

    def fold(
        self, op: Any, dst: Arg, src: Arg, axes: Sequence[int] | None, weights: Arg | None = None
    ) -> str:
        """`axes` are not negative. None stands for those along which `dst` has the size 1."""
        given = [src] if weights is None else [src, weights]
        operands = tuple(map(_operand, given))
        recipe = self._on_each(recipes.fold_recipe, primitive_of(op), dst.dtype, operands)
        bits = "tiles::kToShape" if axes is None else f"0b{sum(1 << axis for axis in axes):b}"
        parameters = [self._operation(recipe), bits]
        if weights is not None:
            terms = (Operand(recipe.dtype),) * 2
            product = self._on_each(recipes.map_recipe, MAPS[np.multiply], recipe.dtype, terms)
            parameters.append(self._operation(product))
        empty = neutral(primitive_of(op).reference, dst.dtype)  # type: ignore[arg-type]
        name = f"Fold<{', '.join(parameters)}>"
        return self._call("fold.h", name, self._scratch, dst, empty, *given)

    def mmad(self, acc: Arg, a: Arg, b: Arg, init: str) -> str:
        _on_cube(a)
        return self._call("cube.h", "Mmad", self._scratch, acc, a, b, init)

    def copy(self, dst: Arg, src: Arg) -> str:
        way = src.memory, dst.memory
        if way == ("ub", "reg"):
            return f"{dst.code} = {self._call('scalar.h', f'Read<{c_type(dst.dtype)}>', src)}"
        if dst.memory == "ub" and src.memory in ("ub", "reg"):
            return self.map(CAST, dst, src)
        if way == ("bias", "l0c"):
            return self._call("cube.h", "StartFromBias", self._scratch, src)
        if way not in _TO_L0:
            raise Decline(f"no tile function copies from {src.memory} to {dst.memory}")
        if dst.memory == "bias":
            self._on_each(steps.check_bias, src.dtype)
        return self._call("cube.h", _TO_L0[way], dst, src)

    def fill(self, dst: Arg, value: Source) -> str:
        if dst.memory == "reg":
            return f"{dst.code} = {self._call('tile.h', f'Convert<{c_type(dst.dtype)}>', value)}"
        if (
            dst.memory == "l0c"
        ):  # a kernel has this for an empty product, which a strict audit names
            return "AscendC::Trap()"
        if dst.memory == "l1":
            return self._call("cube.h", "FillL1", dst, value)
        if dst.memory != "ub":
            raise Decline(f"no tile function fills {dst.memory}")
        return self.map(CAST, dst, value)

    def iota(self, dst: Arg, start: Source, step: Source) -> str:
        self._on_each(steps.check_iota, dst.dtype)
        return self._call("iota.h", "Iota", self._scratch, dst, start, step)

    def read(self, view: Arg, low: str, high: str) -> str:
        """An expression of the type int64_t. A value outside the range stops the kernel."""
        value = view.code if view.memory == "reg" else f"tiles::Read<int64_t>({view.code})"
        return self._call("scalar.h", "Checked", value, low, high)

    def _on_each(self, ask: Callable[..., Any], *args: Any) -> Any:
        """The table's answer. A row that several chips have is the same on all."""
        for hw, chip in self._chips:
            try:
                answer = ask(chip, *args)
            except Decline as reason:
                raise Decline(f"on {hw.name}, {reason}") from None
        return answer

    def _call(self, file: str, name: str, *args: Source | str) -> str:
        self._files.add(file)
        return f"tiles::{name}({', '.join(map(_spelled, args))})"

    def _operation(self, recipe: Recipe) -> str:
        if recipe.row.calls == recipes.MOVE:
            return f"tiles::Move<{c_type(recipe.result)}, {c_type(recipe.dtype)}>"
        self._selects |= recipe.selects
        first = struct_name(recipe)
        for name in (
            first,
            f"{first}Of{recipe.dtype.title()}",
            *(f"{first}{n}" for n in range(99)),
        ):
            text = struct(name, recipe)
            if name not in _defined() and self._structs.setdefault(name, text) == text:
                return f"tiles::{name}<{struct_arguments(recipe)}>"
        raise Decline(f"too many different primitives have the name '{recipe.name}'")

    def _select_bytes(self) -> str:
        most = max(select_reserve(hw) for hw, _ in self._chips)
        why = "// What Select keeps at the end of UB."
        return f"{why}\nconstexpr int64_t kSelectBytes = TILES_950 ? 0 : {most};\n"

    def _ub_bytes(self) -> str:
        sizes: dict[bool, int] = {}
        for hw, chip in self._chips:
            size, is_950 = (
                hw.usable_ub_bytes - select_reserve(hw) * self._selects,
                chip.npu_arch == 3510,
            )
            sizes[is_950] = min(size, sizes.get(is_950, size))
        value = f"TILES_950 ? {sizes[True]} : {sizes[False]}" if len(sizes) > 1 else size
        why = " Select keeps the end of the 910B's." if self._selects and False in sizes else ""
        return f"// The UB for buffers and scratch.{why}\nconstexpr int64_t kUbBytes = {value};\n"


@cache
def _text(name: str) -> str:
    return (files(__name__) / name).read_text(encoding="utf-8")


@cache
def _defined() -> set[str]:
    """The names that the headers take."""
    texts = (_text(each.name) for each in files(__name__).iterdir() if each.name.endswith(".h"))
    pattern = r"(?m)^(?:struct|class|using) (\w+)|^__aicore__ inline .*?(\w+)\("
    return {a or b for text in texts for a, b in re.findall(pattern, text)}


def _on_cube(operand: Arg) -> None:
    if operand.dtype not in _ON_CUBE:
        raise Decline(f"the cube's tile functions take {', '.join(_ON_CUBE)}, not {operand.dtype}")


def _operand(source: Source) -> Operand:
    if isinstance(source, Arg):
        return Operand(source.dtype, source.memory == "reg")
    return Operand(number_dtype(source), True)


def _argument(name: str, recipe: Recipe, sources: Sequence[Source]) -> Source | str:
    """A source as the row names it."""
    if not name.lstrip("-").isalpha():
        return name
    source = sources["abc".index(name.lstrip("-"))]
    if not name.startswith("-"):
        return source
    wide = "float" if is_inexact(recipe.dtype) else "int64_t"
    return f"-tiles::Convert<{wide}>({source.code})" if isinstance(source, Arg) else -source


def _filling(recipe: Recipe, value: Source) -> Source | str:
    if recipe.constant is not None:
        return recipe.constant
    if recipe.target != "bool":
        return value
    return f"tiles::Convert<float>({value.code}) != 0" if isinstance(value, Arg) else bool(value)


def _braced(strides: Sequence[str] | None) -> list[str]:
    return [] if strides is None else [f"{{{', '.join(strides)}}}"]


def _spelled(arg: Source | str) -> str:
    if isinstance(arg, Arg):
        return arg.code
    if isinstance(arg, str):
        return arg
    if isinstance(arg, complex):
        raise Decline(f"no tile function takes the complex number {arg}")
    if number_dtype(arg) != "float32":
        return "INT64_MIN" if arg == -(2**63) else f"{int(arg)}{'ULL' * (arg >= 2**63)}"
    if math.isnan(arg):
        return "tiles::NaN()"
    if abs(arg) > DTYPES["float32"].largest * (1 + 2**-25):
        return "-tiles::Infinity()" if arg < 0 else "tiles::Infinity()"
    return f"{float(arg) if abs(arg) > 2**-150 else arg * 0.0!r}f"
