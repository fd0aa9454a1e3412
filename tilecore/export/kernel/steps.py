"""A step as C++: the call of its tile function, and the line that orders it after other steps."""

from collections.abc import Callable, Container
from typing import Any

from tilecore.export.kernel import ir
from tilecore.export.kernel.tiles import Arg, Calls
from tilecore.values.expr import Term

Code = Callable[["Term | ir.Global"], str]


# The tile functions that `VectorCore` of steps.h calls with their flags, and the file of each.
ORDERED = {"Load": "transfer.h", "Store": "transfer.h", "MapDense": "dense.h", "Fold": "fold.h"}
ORDERED |= dict.fromkeys(("Map", "Copy", "Fill"), "map.h")
SCRATCH = "core_.scratch"


def orders_itself(step: ir.Step) -> bool:
    """Whether it is a method of `VectorCore`."""
    memories = {x.memory for x in (step.writes, *step.reads) if isinstance(x, ir.Operand)}
    if step.kind in ("load", "store"):
        return memories == {"ub"} and step.anew is True
    writes_ub = isinstance(step.writes, ir.Operand) and step.writes.memory == "ub"
    return writes_ub and step.kind in ("map", "copy", "fill", "fold") and memories <= {"ub", "reg"}


def spelled(step: ir.Step, calls: Calls, code: Code) -> str:
    """Raises `Decline` if the chip cannot take the step."""
    is_method, named = orders_itself(step), ""

    def argument(arg: Any) -> Any:
        nonlocal named
        match arg:
            case ir.Operand(term, dtype, memory):
                return Arg("*" * (memory != "reg" and not is_method) + code(term), dtype, memory)
            case ir.Global():
                return Arg(code(arg), arg.dtype, "global")
            case ir.Integer(term):
                return code(term)
            case [ir.Integer(strides)] if isinstance(arg, list):
                text = code(strides)
                named = "" if text.startswith("{") else text
                return [named or text[1:-1]]
        return arg

    call: str = getattr(calls, step.kind)(*map(argument, step.args))
    call = call.replace(f"{{{named}}}", named) if named else call
    if not is_method:
        return call.replace("(scratch_,", f"({SCRATCH},", 1)
    return call.replace("tiles::", "core_.", 1).replace("(scratch_, ", "(", 1)


def ordering(step: ir.Step, code: Code, shared: Container[ir.Global]) -> str | None:
    """The call of `Pipes::Order`. Of the tensors in GM, only those in `shared` need it."""
    if orders_itself(step):
        return None

    def name(place: ir.Operand | ir.Global | None) -> str | None:
        if isinstance(place, ir.Global):
            return code(place) if place in shared else None
        return None if place is None or place.memory == "reg" else code(place.term)

    uses = []
    if written := name(step.writes):
        is_plain = step.anew is True or isinstance(step.writes, ir.Global)
        uses.append(f"Writes({written})" if is_plain else f"Writes({written}, {code(step.anew)})")
    uses += [f"Reads({each})" for each in dict.fromkeys(map(name, step.reads)) if each]
    if indices := name(step.indices):
        uses.append(f"Indices({indices})")
    return f"Order<PIPE_{step.pipe}>({', '.join(uses)})" if uses else None


def shared_tensors(body: ir.Block) -> set[ir.Global]:
    """Those in GM that a block may write and then use again."""
    steps = [each for each in ir.walk(body) if isinstance(each, ir.Step)]
    written = {each.writes for each in steps if isinstance(each.writes, ir.Global)}
    again = {x for each in steps for x in (each.reads if each.anew is True else [each.writes])}
    return {each for each in written if each in again}
