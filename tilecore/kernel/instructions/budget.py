"""The UB that a planner leaves free, so that its kernel's steps can be carried out."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from tilecore.graph.lowering import FILL
from tilecore.graph.maps import CAST, MAPS, WHERE, primitive_of
from tilecore.graph.primitive import Primitive
from tilecore.graph.schedule import Program, Slot
from tilecore.kernel.instructions.recipes import Operand, map_recipe
from tilecore.kernel.instructions.sets import instruction_set, select_reserve
from tilecore.kernel.instructions.steps import FOLD_BYTES
from tilecore.values.arith import align_up
from tilecore.values.dtypes import number_dtype
from tilecore.values.errors import Decline
from tilecore.values.hardware import Hardware
from tilecore.values.watched import at_launch

# Well over what any step needs, so that the start of each call is a small part of its time.
PIECES_BYTES = 24576
Map = tuple[Primitive, str, tuple[Operand, ...]]
_PREDICATES = {op for op in MAPS.values() if op.dtype and op.dtype("float32") == "bool"}


def scratch_bytes(
    hw: Hardware, *ops: Any, dtype: str = "float32", staged: bool = False, tight: bool = False
) -> int:
    """The UB to leave free for a kernel that maps these `ops` over tiles of `dtype`.

    Say `staged` if it also folds or takes, casts in more than one step, or has an operand that is
    a column, strided, or off a block. Of several results, leave the largest. On a chip with no
    table of instructions, it is 0. With `tight` it is the least that works, in small pieces.
    """
    return _enough(hw, _maps_on(ops, dtype), staged, tight)


def program_scratch(
    hw: Hardware, program: Program | None, ops: Iterable[Any], staged: bool, tight: bool
) -> int:
    """The same for a scheduled region, with `ops` on float32 beside it."""
    return _enough(
        hw, [*_maps_on(ops, "float32"), *(_maps_of(program) if program else ())], staged, tight
    )


def _enough(hw: Hardware, steps: Iterable[Map], staged: bool, tight: bool) -> int:
    """A small UB gives smaller pieces, and a tiny one no scratch at all."""
    chip = instruction_set(hw)
    if chip is None:
        return 0
    least, in_pieces, selects = FOLD_BYTES * staged, staged, False
    for step in steps:
        with suppress(Decline):  # no scratch helps it, and the audit says so
            recipe = map_recipe(chip, *step)
            least = max(least, recipe.least_scratch(regular=not staged))
            in_pieces |= bool(recipe.conversions or not recipe.instruction)
            selects |= recipe.selects
    reserve = select_reserve(hw) if selects else 0
    return _fitted(least, in_pieces and not tight, reserve, hw.usable_ub_bytes, hw.block_bytes)


@at_launch
def _fitted(least: int, in_pieces: bool, reserve: int, ub_bytes: int, block_bytes: int) -> int:
    size = max(least, min(PIECES_BYTES, ub_bytes // 8) * in_pieces)
    size = align_up(size, block_bytes) + reserve
    return size if 2 * size <= ub_bytes else 0


def _maps_on(ops: Iterable[Any], dtype: str) -> Iterator[Map]:
    for op in map(primitive_of, ops):
        sources = (Operand(dtype),) * getattr(op.reference, "nin", 3)
        sources = (Operand("bool"), *sources[1:]) if op is WHERE else sources
        yield op, "bool" if op in _PREDICATES else dtype, sources


def _maps_of(program: Program) -> Iterator[Map]:
    for step in program.instructions:
        if step.op is FILL:
            yield CAST, step.slot.dtype, (_operand(step.args[-1]),)
        elif step.op is not None:
            yield step.op, step.slot.dtype, tuple(map(_operand, step.args))


def _operand(arg: Any) -> Operand:
    if isinstance(arg, int | float | complex):
        return Operand(number_dtype(arg), True)
    return Operand(arg.dtype, not isinstance(arg, Slot) and arg.single)
