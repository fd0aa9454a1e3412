"""The row of the table that carries out a step on given dtypes, and what it asks of scratch."""

import re
from collections.abc import Iterable, Iterator
from functools import cache, cached_property

import attrs

from tilecore.graph.maps import CAST, MAPS, MUL_ADD, WHERE
from tilecore.graph.primitive import Primitive
from tilecore.kernel.instructions import maps
from tilecore.kernel.instructions.maps import Row
from tilecore.kernel.instructions.sets import CASTS, InstructionSet
from tilecore.values.dtypes import is_inexact, itemsize, kind_of, promote, widened
from tilecore.values.errors import Decline, InputError

SLOT_BYTES = 512  # the least that a temporary, or a source on its way, takes of scratch
LIBRARY_BYTES = 2048  # with so much, every library call works in pieces
MOVE, FILL = "Move(y, a)", "Duplicate(y, a)"  # instructions that the tile functions define
CHAINING = ("Add", "Mul", "Max", "Min")  # a repeat may read what the one before it wrote
_BUILT_IN = {*MAPS.values(), MUL_ADD}
_BOOL_AS = "float16"


@attrs.frozen
class Operand:
    """A source of a step. A number or a register is a scalar, whose dtype counts by its kind."""

    dtype: str
    is_scalar: bool = False


@attrs.frozen(slots=False)
class Recipe:
    """A row, with the dtypes that it works in. The tile functions cast to and from those."""

    name: str
    row: Row
    dtype: str
    result: str
    sources: tuple[Operand, ...]
    target: str
    condition: str = ""  # the dtype in which the first source is tested, if it is a condition
    constant: int | None = None  # the result, if no source matters

    @cached_property
    def calls(self) -> list[str]:
        return [call.strip() for call in re.split(r"[;\n]", self.row.calls) if call.strip()]

    @cached_property
    def instruction(self) -> str:
        """The name of its one call, or nothing for a routine."""
        return "" if self.uses("n") else self.calls[0].partition("(")[0]

    @cached_property
    def arguments(self) -> list[str]:
        """The sources of its tile function: "a", "b", "c", a negated one, or a number."""
        if not self.instruction:
            return list("abc"[: len(self.sources)])
        given = self.calls[0].removesuffix(")").split(", ")[1:]
        return [each for each in given if "::" not in each]

    @cached_property
    def temporaries(self) -> list[str]:
        return sorted(set(re.findall(r"\b(?:[tfi]\d|bits)\b", self.row.calls)))

    @cached_property
    def operands(self) -> list[Operand]:
        return [self.operand(each) for each in self.arguments]

    @cached_property
    def conversions(self) -> int:
        """The casts on the way to the row and back."""
        wanted = [self.condition or self.dtype, self.dtype, self.dtype]
        casts = sum(not x.is_scalar and x.dtype != to for x, to in zip(self.operands, wanted))
        return casts + (self.result != self.target)

    @property
    def instructions(self) -> int:
        """For each element, where no source needs moving. A library call counts as one."""
        return len(self.calls) + self.conversions

    @cached_property
    def selects(self) -> bool:
        return self.uses("Select")

    @cached_property
    def is_apart(self) -> bool:
        """Whether `y` must not be a source: the library says so, and so may a plugin's calls."""
        writes_early = any(re.search(r"\by\b", call) for call in self.calls[:-1])
        is_known = any(self.row in rows for rows in maps.ROWS.values())
        return (
            "tmp" in self.calls[-1] or (writes_early and self.row.result != "bool") or not is_known
        )

    def uses(self, word: str) -> bool:
        return bool(re.search(rf"\b{word}\b", self.row.calls))

    def operand(self, argument: str) -> Operand:
        letter = argument.lstrip("-")
        return self.sources["abc".index(letter)] if letter.isalpha() else Operand(self.dtype, True)

    def least_scratch(self, regular: bool) -> int:
        """`regular` says that all its tiles have dense rows that start on blocks."""
        if self.row.dense:
            return 0
        tiles = sum(not each.is_scalar for each in self.operands)
        slots = len(self.operands) - tiles - (self.instruction in maps.WITH_SCALAR)
        if not regular and tiles:
            slots += 2 * tiles + 1  # its values and its offsets, and one to spare
        elif self.instruction:
            slots += self.conversions - (self.result != self.target)
        else:
            slots += tiles
        slots += len(self.temporaries) + (self.result != self.target or not self.instruction)
        return slots * SLOT_BYTES + LIBRARY_BYTES * self.uses("tmp")


def map_recipe(
    chip: InstructionSet, op: Primitive, target: str, sources: tuple[Operand, ...]
) -> Recipe:
    """How `op` makes a tile of the dtype `target`. If it cannot, `Decline` says why."""
    if op is CAST:
        return _cast_recipe(chip, target, sources[0])
    if op.ascendc is None and op not in _BUILT_IN:
        raise Decline(f"the primitive '{op.name}' has no Ascend C: give it `ascendc`")
    return _map_recipe(chip, op.name, op.ascendc, op.takes, target, sources)


@cache
def _map_recipe(
    chip: InstructionSet,
    name: str,
    own: str | None,
    takes: str,
    target: str,
    sources: tuple[Operand, ...],
) -> Recipe:
    if len(sources) > 3:
        raise Decline(f"a tile function takes up to 3 sources, and '{name}' has {len(sources)}")
    key = name if own is None else own
    chooses = key == WHERE.name
    dtype = _common(sources[chooses:], target)
    if takes == "float" and not is_inexact(dtype):
        dtype = "float32"
    if takes == "bool" and dtype != "bool":
        raise Decline(f"{name} takes bool, not {dtype}")
    if kind_of(dtype) in maps.COPIES.get(key, ()):
        return _cast_recipe(chip, target, sources[0])
    value, kinds = maps.CONSTANTS.get(key, (0, ()))
    if kind_of(dtype) in kinds:
        return attrs.evolve(_cast_recipe(chip, target, Operand(target, True)), constant=value)
    if key not in maps.ROWS and own is not None and not re.search(r"\bn\b", own):
        raise Decline(
            f"`ascendc` of '{name}' must give its calls the count n, or name a numpy function"
        )
    rows = maps.ROWS.get(key, [] if own is None else [Row(own, maps.F32)])
    name = key if key in maps.ROWS else name
    condition = ""
    if chooses:
        is_narrow = sources[0].is_scalar or sources[0].dtype in ("bool", "int8", "uint8", "float16")
        condition = "float16" if is_narrow else "float32"
    for each in (dtype, *_wider(dtype, key in maps.PICKING)):
        for found in _fitting(chip, name, rows, each, target, sources, condition):
            if target != "bool" or "bool" in (dtype, found.row.result):
                return found
    given = " and ".join(dict.fromkeys(each.dtype for each in sources if not each.is_scalar))
    listed = {each for row in rows if row.npu_arch in (0, chip.npu_arch) for each in row.dtypes}
    if dtype in listed or widened(dtype) in listed:
        raise Decline(f"no instruction computes {name} of {given or 'scalars'} as {target}")
    raise Decline(f"no instruction computes {name} in {dtype}")


def fold_recipe(
    chip: InstructionSet, op: Primitive, target: str, sources: tuple[Operand, ...]
) -> Recipe:
    """The instruction that combines terms. A second source is their weights."""
    dtype = target
    if op.name in ("add", "multiply"):
        dtype = widened(target)
    if op.takes == "bool" and {target, sources[0].dtype} != {"bool"}:
        raise Decline(f"a reduction by {op.name} takes bool, not {sources[0].dtype}")
    if len(sources) == 2:
        found = map_recipe(chip, MUL_ADD, dtype, (Operand(dtype),) * 3)
    else:
        found = map_recipe(chip, op, dtype, (Operand(dtype),) * 2)
    if found.instruction not in maps.FOLDS or found.row.dense:
        raise Decline(f"no instruction reduces {target} by {op.name}")
    terms = sources if len(sources) == 2 else (*sources, Operand(found.dtype))
    if not all(_casts(each.dtype, found.dtype) for each in terms):
        raise Decline(f"no instruction reduces {sources[0].dtype} into {target}")
    return attrs.evolve(found, sources=terms, target=target)


@cache
def _cast_recipe(chip: InstructionSet, target: str, source: Operand) -> Recipe:
    sources, dtype = (source,), source.dtype
    if source.is_scalar:
        if target not in CASTS and kind_of(target) != "int":
            raise Decline(f"no instruction fills {target}")
        if itemsize(target) == 1:
            return Recipe("fill", Row(MOVE, ()), _BOOL_AS, target, sources, target)
        return Recipe("fill", Row(FILL, ()), target, target, sources, target)
    if target == "bool" and dtype != "bool":
        zero = Operand("bool", True)
        return _map_recipe(chip, "not_equal", None, "any", target, (source, zero))
    worked = _BOOL_AS if dtype in ("bool", *maps.BYTES) else dtype
    if itemsize(worked) > 1 and (target == dtype or _casts(worked, target)):
        return Recipe("copy", Row(MOVE, ()), worked, target, sources, target)
    nearest = "int32" if kind_of(dtype) == "int" else "float32"
    for each in (dtype, nearest):
        rows = maps.NARROWINGS.get(target, [])
        for found in _fitting(chip, f"to_{target}", rows, each, target, sources):
            return found
    for between in ("float32", "float16"):
        if _casts(worked, between) and _casts(between, target):
            return Recipe("cast", Row(MOVE, ()), worked, between, sources, target)
    raise Decline(f"no instruction casts {dtype} to {target}")


def _fitting(
    chip: InstructionSet,
    name: str,
    rows: Iterable[Row],
    dtype: str,
    target: str,
    sources: tuple[Operand, ...],
    condition: str = "",
) -> Iterator[Recipe]:
    for row in rows:
        if dtype not in row.dtypes or row.npu_arch not in (0, chip.npu_arch):
            continue
        worked, result = (_BOOL_AS if x == "bool" else x for x in (dtype, row.result or dtype))
        found = Recipe(name, row, worked, result, sources, target, condition)
        scalars = [each.is_scalar for each in found.operands]
        keeps_scalar = found.instruction in maps.WITH_SCALAR
        if keeps_scalar and not scalars[-1]:
            continue
        if found.instruction in maps.ACCUMULATING and result != target:
            continue
        if row.dense and (found.conversions or sum(scalars) > keeps_scalar):
            continue
        wanted = zip(found.operands, (condition or worked, worked, worked))
        reads = all(each.is_scalar or _casts(each.dtype, to) for each, to in wanted)
        if reads and _casts(result, "uint8" if target == "bool" else target):
            yield found


def _casts(source: str, target: str) -> bool:
    """Whether it takes one Cast at most."""
    return source == target or target in CASTS.get(source, ())


def _wider(dtype: str, picks: bool) -> tuple[str, ...]:
    """The dtypes that may stand in for one that a row lacks."""
    if dtype in ("float16", "bfloat16") or (picks and dtype == "int16"):
        return ("float32",)
    return (_BOOL_AS,) if picks and dtype in ("bool", *maps.BYTES) else ()


def _common(sources: tuple[Operand, ...], target: str) -> str:
    """The dtype that numpy computes in."""
    tiles = [each.dtype for each in sources if not each.is_scalar]
    weak = {"bool": "bool", "int": "int32", "float": "float32", "complex": "complex64"}
    scalars = [weak[kind_of(each.dtype)] for each in sources if each.is_scalar]
    try:
        dtype = promote(*tiles or [target])
    except InputError as error:
        raise Decline(str(error)) from error
    kinds = list(weak)
    higher = [x for x in scalars if kinds.index(kind_of(x)) > kinds.index(kind_of(dtype))]
    return promote(*higher) if higher else dtype
