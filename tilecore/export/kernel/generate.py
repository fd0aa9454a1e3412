"""From a strategy and an example of its record to the kernel's Ascend C."""

import re
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

import attrs

from tilecore.export.kernel import steps
from tilecore.export.kernel.printer import Printer, text_of
from tilecore.export.kernel.spelling import ROUTINES
from tilecore.export.kernel.staging.entry import NotStaged, stage, values_of
from tilecore.export.kernel.staging.values import Unstageable
from tilecore.export.kernel.tiles import Calls
from tilecore.kernel.launch import Launch, Tensor
from tilecore.kernel.strategy import Plan, Strategy
from tilecore.values import expr
from tilecore.values.expr import Term
from tilecore.values.hardware import Hardware
from tilecore.values.record import Layout

__all__ = ["INCLUDES", "NAMESPACE", "KernelText", "NotStaged", "headers_of", "kernel_text"]

INCLUDES = ("integers.h", "steps.h")  # what a file with a kernel includes
NAMESPACE = "staged"  # and where it puts the class


@attrs.frozen
class KernelText:
    """One class, for `NAMESPACE`. Its entry makes a `TPipe`, and calls `Init` and `Process`.

    `Init` takes each tensor in the order given, the user's workspace, the TilingData and the pipe.
    A guard's variables are `terms.field`s, `terms.BLOCK_DIM` and `terms.TILING_KEY`.
    """

    text: str
    guards: tuple[Term, ...]  # it serves the records for which all of them hold
    headers: Mapping[str, str]  # by file name, with the tile functions that it needs
    has_barrier: bool
    _layout: Layout = attrs.field(repr=False)

    def serves(self, plan: Plan) -> bool:
        values = values_of(plan, self._layout)
        return all(expr.evaluate(guard, values) for guard in self.guards)


def kernel_text(
    strategy: Strategy,
    facts: Any,
    example: Plan,
    hw: Hardware,
    tensors: Mapping[str, Tensor],
    *,
    name: str,
    record_type: str,
    constants: Mapping[float, str] | None = None,
    library: Calls | None = None,
) -> KernelText:
    """The class `name`, which reads the C++ struct `record_type`. Raises `NotStaged`.

    Wherever a step has one of the float `constants` as an operand, it reads that field of the
    struct instead. Those fields follow the record's own. Kernels of one `library` share headers.
    """
    launch = Launch(_unused, hw, tensors, example.block_dim, uses_cube=strategy.uses_cube)
    layout = strategy.layout(facts, example.tiling_key)
    library = library or Calls([hw])
    kernel = stage(strategy, facts, example, launch, constants or {}, library.routines)
    try:
        printer = Printer(kernel, launch, layout, name, library.on(hw))
    except Unstageable as error:
        raise NotStaged(f"the kernel of {strategy.name} cannot be generated: {error}") from None
    text = printer.text(record_type)
    library.routines |= printer.routines()
    return KernelText(text, kernel.guards, headers_of(library), printer.has_barrier, layout)


def headers_of(library: Calls) -> dict[str, str]:
    folder, tiles = files(__package__), library.headers()
    own = {each: (folder / each).read_text(encoding="utf-8") for each in ("buffers.h", *INCLUDES)}
    parts = own["steps.h"].split("\n\n")
    absent = {name for name, file in steps.ORDERED.items() if file not in tiles}
    kept = (x for x in parts if absent.isdisjoint(re.findall(r"inline void (\w+)", x)))
    own["steps.h"] = "\n\n".join(kept)
    if library.routines:
        space = f"namespace {NAMESPACE}::{ROUTINES}"
        lines = "\n\n".join([f"{space} {{", *library.routines.values(), f"}}  // {space}"])
        own["integers.h"] += (
            f"\n// The strategies' own functions of axes.\n{text_of(lines.splitlines())}"
        )
    return own | tiles


def _unused(core: Any) -> None:
    """Staging calls the strategy's kernel itself."""
