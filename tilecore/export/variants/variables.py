"""The parts of a call that guards and facts are written in, and their values for one call."""

import attrs

from tilecore.export.samples import Call
from tilecore.export.variants.free import FreeAttributes, as_list
from tilecore.values import expr
from tilecore.values.expr import Expr, Op
from tilecore.values.frozen import remembered
from tilecore.values.hardware import Hardware

# A `match` can store these and compute with them. It learns the others by reading them.
HW_SIZES = (
    *("vector_cores", "cube_cores", "ub_bytes", "ub_reserved_bytes"),
    *("l1_bytes", "l0a_bytes", "l0b_bytes", "l0c_bytes", "bias_bytes", "l2_bytes"),
)
HW_NUMBERS = (*HW_SIZES, "block_bytes", "cache_line_bytes", "vector_bytes")  # a call gives these

DTYPES = expr.variable("the dtypes")
CHIP = expr.variable("the chip")
STRATEGY = expr.variable("the strategy")
SHAPES = expr.variable("the shapes")  # of the inputs that are present
# The place of its first argument among the others, or -1.
PLACE = Op("place", lambda value, *known: known.index(value) if value in known else -1, "")


@remembered
def part(kind: str, name: str | int) -> Expr:
    """A field of "attrs", "settings" or "hw", or the "shape", "rank" or "single" of an input."""
    return expr.variable(f"{kind}.{name}")


def kind_of(term: Expr) -> str:
    """The `kind` of a `part`."""
    return term.name.partition(".")[0]


def name_of(term: Expr) -> str:
    return term.name.partition(".")[2]


@remembered
def chip_of(hw: Hardware) -> Hardware:
    """A profile without the numbers that a call gives."""
    return attrs.evolve(hw, **dict.fromkeys(HW_NUMBERS, 0))  # type: ignore[arg-type]


class Values(dict[Expr, object]):
    """The value of any term for one call. Each is worked out when it is first asked for."""

    def __init__(self, call: Call, free: FreeAttributes) -> None:
        super().__init__({DTYPES: call.dtype, CHIP: chip_of(call.hw), STRATEGY: call.strategy})
        self._call, self._free = call, free

    def __missing__(self, term: Expr) -> object:
        if term.args:
            value: object = term.op.value(*[self[x] if type(x) is Expr else x for x in term.args])
        else:
            value = self._call.shapes if term is SHAPES else self._part(term)
        self[term] = value
        return value

    def _part(self, term: Expr) -> object:
        call, (kind, _, name) = self._call, term.name.partition(".")
        if kind == "attrs":
            return as_list(call.attrs[name]) if name in self._free.lists else call.attrs.get(name)
        if kind in ("hw", "settings"):
            return getattr(call.hw, name) if kind == "hw" else call.config.get(name)
        shape = call.inputs[int(name)] or ()
        return shape if kind == "shape" else len(shape) if kind == "rank" else {*shape} <= {1}
