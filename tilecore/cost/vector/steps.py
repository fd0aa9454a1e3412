"""The calls of a step on pipe V, from its row in the table of instructions."""

import math
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache

import attrs

from tilecore.cost.vector.folds import Folder, Folding
from tilecore.cost.vector.maps import Operation, Source, copying, count_map
from tilecore.cost.vector.nest import Axis, Nest
from tilecore.cost.vector.takes import count_iota, count_take
from tilecore.cost.vector.tally import Compute, Form, Tally
from tilecore.device.instructions import lowering, stride_of
from tilecore.device.log import Region, Step
from tilecore.graph.primitive import Primitive
from tilecore.kernel.instructions import maps
from tilecore.kernel.instructions.budget import PIECES_BYTES
from tilecore.kernel.instructions.cycles import CYCLES, MOVES, Cycles, library
from tilecore.kernel.instructions.recipes import CHAINING, LIBRARY_BYTES, Recipe
from tilecore.kernel.instructions.sets import SETS, InstructionSet, instruction_set
from tilecore.values.arith import ceil_div
from tilecore.values.dtypes import itemsize
from tilecore.values.errors import Decline
from tilecore.values.hardware import Hardware

_USUAL = SETS["dav-2201"]  # for a chip that has no table of its own


def chip_of(hw: Hardware) -> InstructionSet:
    return instruction_set(hw) or _USUAL


def compute_of(step: Step, hw: Hardware, scratch: int | None) -> Compute:
    """`scratch` is the UB that the kernel's buffers leave, or None for the usual amount."""
    sizes = hw.block_bytes, hw.vector_bytes
    return _counted(step, chip_of(hw), sizes, scratch if instruction_set(hw) else None)


def selects(step: Step, hw: Hardware) -> bool:
    recipe, _ = _lowered(chip_of(hw), step)
    return bool(recipe and recipe.selects)


@lru_cache(maxsize=4096)
def _lowered(chip: InstructionSet, step: Step) -> tuple[Recipe | None, float]:
    """Its row, and the least scratch that it needs."""
    try:
        found = lowering(chip, step)
    except Decline:
        return None, math.inf
    return found.recipe, found.scratch_bytes


@lru_cache(maxsize=4096)
def _counted(
    step: Step, chip: InstructionSet, sizes: tuple[int, int], scratch: int | None
) -> Compute:
    """A step that lacks its scratch, or an instruction, is priced as if a kernel had both."""
    tally, dst = Tally(chip.npu_arch, *sizes), step.writes[0]
    own: Sequence[str | Cycles] = ()
    if step.call:
        own = [_count_call(tally, step)]
    elif math.prod(dst.shape):
        recipe, least = _lowered(chip, step)
        scratch = PIECES_BYTES if scratch is None or scratch < least else scratch
        if step.kind == "take":
            count_take(tally, dst, step.reads[0], step.reads[1], scratch)
        elif step.kind == "iota":
            count_iota(tally, dst, scratch)
        elif step.kind == "fold":
            own = [_count_fold(tally, step, recipe, scratch)]
        else:
            op, operands = _operation(chip.npu_arch, step, recipe)
            count_map(tally, op, Nest(*_loops(dst, operands, dst.shape)), scratch)
            own = [call for call, _ in op.calls]
    int64 = any(each.dtype in maps.LONGS for each in (dst, *step.reads))
    computing = [call for call in own if isinstance(call, Cycles)]
    return tally.total(step.op.name if step.op else "", computing, int64)


def _loops(
    dst: Region, sources: Sequence[Region | None], shape: Sequence[int]
) -> tuple[tuple[int, ...], list[Axis]]:
    """Each operand's start, and the axes from the last. A scalar is None."""
    regions = dst, *sources
    axes = [
        Axis(size, tuple([stride_of(each, back) if each else 0 for each in regions]))
        for back, size in enumerate(reversed(shape), 1)
    ]
    return tuple([each.start if each else 0 for each in regions]), axes


def _operation(
    npu_arch: int, step: Step, recipe: Recipe | None
) -> tuple[Operation, list[Region | None]]:
    """What the step does to a piece, and the tiles that it reads."""
    dst, target = step.writes[0], itemsize(step.writes[0].dtype)
    given: list[Region | None] = [each if each.memory != "reg" else None for each in step.reads]
    if recipe is None:
        tiles = [each for each in given if each]
        widths = [itemsize(each.dtype) for each in tiles]
        is_move = not step.op or step.op.name == "cast"
        call = "Cast" if is_move else _unlisted(step.op)
        sources = tuple(Source(width, width) for width in widths)
        return Operation(((call, max([target, *widths])),), sources, target, target), [*tiles]
    for position, _ in step.numbers:
        given.insert(position, None)
    given.append(None)  # the 0 that a cast to bool compares with
    if recipe.name == "fill":
        return _of_recipe(npu_arch, recipe, 1), [None] * (target == 1)
    op = _of_recipe(npu_arch, recipe, step.op.cost if step.op else 1)
    letters = [each.lstrip("-") for each in recipe.arguments][: len(op.sources)]
    operands = [given["abc".index(each)] if each.isalpha() else None for each in letters]
    if recipe.is_apart and any(each and each.place == dst.place for each in operands):
        op = op._replace(is_apart=True)
    return op, operands


def _named(table: Mapping[str, Cycles], name: str, otherwise: Cycles) -> str | Cycles:
    """A call as `Tally.add` takes it."""
    return name if name in MOVES and name in table else table.get(name, otherwise)


def _unlisted(op: Primitive | None) -> Cycles:
    """A primitive that the chip has no row for takes as many instructions as it says."""
    return library(op.cost if op else 1)


@cache
def _of_recipe(npu_arch: int, recipe: Recipe, cost: float) -> Operation:
    """`cost` is the primitive's own, which its calls share that the table does not list."""
    table = CYCLES[npu_arch]
    worked, result, target = map(itemsize, (recipe.dtype, recipe.result, recipe.target))
    converts = recipe.result != recipe.target
    names = [call.partition("(")[0].removeprefix("AscendC::") for call in recipe.calls]
    if names == ["Move"]:
        names = ["Copy" if recipe.dtype == recipe.result else "Cast"]
    listed = [table[name].repeat for name in names if name in table]
    unlisted = library(max(1, (cost - sum(listed)) / max(1, len(names) - len(listed))))
    calls = []
    for name, text in zip(names, recipe.calls):
        width = result if recipe.row.result == "bool" and "(y," in text else max(worked, result)
        width = itemsize(recipe.condition) if recipe.condition and "Condition" in text else width
        calls.append((_named(table, name, unlisted), width))
    wanted = recipe.condition or recipe.dtype, recipe.dtype, recipe.dtype
    operands = recipe.operands[: -1 if recipe.instruction in maps.WITH_SCALAR else None]
    sources = tuple(
        Source(0, itemsize(to))
        if each.is_scalar
        else Source(itemsize(each.dtype), itemsize(to), each.dtype != to)
        for each, to in zip(operands, wanted)
    )
    return Operation(
        tuple(calls),
        sources,
        target,
        result,
        converts,
        is_routine=not recipe.instruction,
        chains=recipe.instruction in CHAINING and recipe.dtype != "int16",
        temporaries=len(recipe.temporaries),
        library_bytes=LIBRARY_BYTES * recipe.uses("tmp"),
        compares=recipe.uses("whole"),
    )


def _count_fold(tally: Tally, step: Step, recipe: Recipe | None, scratch: int) -> Cycles:
    dst, src = step.writes[0], step.reads[0]
    dtype = recipe.dtype if recipe else dst.dtype
    width, name = itemsize(dtype), recipe.instruction if recipe else ""
    terms = [Source(itemsize(x.dtype), width, x.dtype != dtype) for x in step.reads]
    cycles = tally.table[name] if name else _unlisted(step.op)
    sources = (*terms, Source(width, width))[:2]
    chains = name != "MulAddDst" and dtype != "int16"
    combine = Operation(((cycles, width),), sources, width, width, chains=chains)
    first = copying(width, terms[0].width, terms[0].converts)
    if len(terms) > 1:
        first = combine._replace(calls=((tally.table["Mul"], width),), chains=True)
    converts = dst.dtype != dtype
    op = Folding(
        first,
        combine,
        copying(itemsize(dst.dtype), width, converts),
        width,
        converts,
        reduces=bool(maps.FOLDS.get(name)) and dtype in maps.FLOATS,
        in_groups=name == "Add" and dtype == "float32",
    )
    if len(dst.shape) < len(src.shape):
        kept = iter(zip(dst.shape, dst.strides))
        sides = [(1, 0) if axis in step.axes else next(kept) for axis in range(len(src.shape))]
        shape, strides = zip(*sides)
        dst = attrs.evolve(dst, shape=shape, strides=strides)
    start, axes = _loops(dst, [*step.reads, None][:2], src.shape)
    places = [len(src.shape) - 1 - axis for axis in step.axes]
    folded = Nest((0, 0, 0), (each for at, each in enumerate(axes) if at in places), 1)
    results = Nest(start, (each for at, each in enumerate(axes) if at not in places))
    if folded.count:
        Folder(tally, op, scratch).run(results.merged(), folded.merged())
    else:
        tally.add_dense("Duplicate", width, results.count, 1)
    return cycles


def _count_call(tally: Tally, step: Step) -> str | Cycles:
    """One call of a source kernel."""
    dst = step.writes[0]
    is_mask = dst.dtype == "uint8" and step.call.startswith("Compare")
    by_source = step.kind == "fold" or step.call == "Scatter" or is_mask
    lanes = step.reads[0] if step.reads and by_source else dst
    values = step.reads if step.kind == "map" else ()
    width = max(itemsize(each.dtype) for each in (lanes, *values))
    *outer, row = lanes.shape or (1,)
    repeats = ceil_div(math.prod(outer[1:]) * row, tally.repeat_lanes(width))
    repeats *= outer[0] if outer else 1
    if step.kind == "fold" and step.call not in tally.table:
        if outer and len(outer) != 2:  # the library first adds lane by lane
            tally.add(tally.table["Add"], width, 1, repeats)
            repeats = min(repeats, math.prod(dst.shape))
        tally.add_lane_folds(1, repeats)
        return tally.table["Add"]
    form: Form = "plain"
    if len(outer) == 2 and outer[0] > 1 and not dst.strides[0]:
        form = "chained"
    elif any(_is_broadcast(each) for each in step.reads):
        form = "broadcast"
    call = _named(tally.table, step.call, library(step.repeats * (step.op.cost if step.op else 1)))
    tally.add(call, width, 1, repeats, form)
    return call


def _is_broadcast(region: Region) -> bool:
    """Whether its repeats share a row, or each spreads a block of its own."""
    if len(region.shape) != 3 or region.shape[0] == 1:
        return False
    is_spread = region.shape[1] > 1 and not region.strides[1]
    return is_spread == bool(region.strides[0])
