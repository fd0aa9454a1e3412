"""A log's steps, held to the table of instructions: what each needs, and what the chip lacks."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import attrs
import numpy as np

from tilecore.device.fractals import check_cube_step
from tilecore.device.log import Log, Region, Step, Transfer
from tilecore.graph.maps import CAST
from tilecore.kernel.instructions import maps, steps
from tilecore.kernel.instructions.recipes import Operand, Recipe, fold_recipe, map_recipe
from tilecore.kernel.instructions.sets import (
    BLOCK_BYTES,
    REPEAT_BYTES,
    InstructionSet,
    instruction_set,
    select_reserve,
)
from tilecore.kernel.launch import fault_at
from tilecore.values.dtypes import Array, itemsize
from tilecore.values.errors import Decline
from tilecore.values.hardware import Hardware
from tilecore.values.report import Fault

_VECTOR_KINDS = ("map", "copy", "fill", "fold", "take", "iota")


@attrs.frozen
class Lowering:
    """How the tile functions carry out a vector step."""

    scratch_bytes: int = 0  # the least
    reason: str = ""  # what it needs scratch for
    recipe: Recipe | None = None
    staged: bool = False  # some operand passes through scratch, by Gather, Brcb or Copy


def instruction_findings(log: Log) -> tuple[list[Fault], list[str]]:
    """The steps that the chip cannot take, or not in the UB that is left; and some notes."""
    hw, chip = log.launch.hw, instruction_set(log.launch.hw)
    if chip is None:
        return [], []
    distinct: dict[Step, int] = {}
    for step, batch, _ in log.steps():
        distinct.setdefault(step, int(batch.cores[0]))
    found: dict[object, Fault] = {}
    notes: dict[str, None] = {}
    needs: list[tuple[Step, Lowering]] = []
    for step, core in distinct.items():
        try:
            if step.pipe == "V" and step.kind in _VECTOR_KINDS:
                needs.append((step, lowering(chip, step)))
            elif any(each.memory not in ("ub", "reg") for each in step.reads + step.writes):
                notes |= dict.fromkeys(check_cube_step(chip, step, log))
            elif step.transfer:
                _check_transfer(chip, hw, step, step.transfer)
        except Decline as reason:
            fault = fault_at("instruction", core, f"on {hw.name}, {reason}", step.source)
            found.setdefault((step.source, step.kind, step.op and step.op.name), fault)
    faults = [*found.values(), *_lacking_scratch(log, needs, distinct)]
    used = log.allocated.get(("l1", 0), 0)
    if used > hw.l1_bytes - chip.l1_reserved_bytes > 0:
        message = f"the buffers take {used} bytes of L1, and a kernel on {hw.name} gets"
        faults.append(Fault("instruction", f"{message} {hw.l1_bytes - chip.l1_reserved_bytes}"))
    return faults, list(notes)


def _lacking_scratch(
    log: Log, needs: Sequence[tuple[Step, Lowering]], cores: dict[Step, int]
) -> Iterator[Fault]:
    """One finding for each reason, from the step that needs the most."""
    hw = log.launch.hw
    selects = any(each.recipe and each.recipe.selects for _, each in needs)
    end = hw.usable_ub_bytes - select_reserve(hw) * selects
    told = set()
    for step, each in sorted(needs, key=lambda pair: -pair[1].scratch_bytes):
        used = log.allocated.get(("ub", step.writes[0].unit), 0)
        if each.scratch_bytes > max(0, end - used) and each.reason not in told:
            told.add(each.reason)
            message = (
                f"{each.reason}, which needs {each.scratch_bytes} bytes of scratch on {hw.name}, "
                f"but the buffers take {used} of {end} bytes of UB"
            )
            why = " (Select writes to the rest)" if end < hw.usable_ub_bytes else ""
            yield fault_at("instruction", cores[step], message + why, step.source)


@lru_cache(maxsize=4096)
def lowering(chip: InstructionSet, step: Step) -> Lowering:
    """For a step on pipe V, within UB. If it has none, `Decline` says why."""
    if step.kind == "copy" and {x.dtype for x in step.reads + step.writes} == {"float8_e8m0fnu"}:
        src, dst = (attrs.evolve(x, dtype="uint8") for x in step.reads + step.writes)
        return lowering(chip, attrs.evolve(step, reads=(src,), writes=(dst,)))  # it moves bytes
    dst, tiles = step.writes[0], [each for each in step.reads if each.memory != "reg"]
    if step.kind == "take":
        return _take(chip, dst, *step.reads)
    if step.kind == "iota":
        steps.check_iota(chip, dst.dtype)
        if dst.dtype in ("int32", "float32") and _Nest.of(dst).is_dense():
            return Lowering()
        return Lowering(
            steps.IOTA_BYTES, f"the iota of {_named(dst)} is made in pieces", None, True
        )
    sources = [Operand(each.dtype, each.memory == "reg") for each in step.reads]
    for position, dtype in step.numbers:
        sources.insert(position, Operand(dtype, True))
    if step.kind == "fold":
        assert step.op is not None
        return _fold(fold_recipe(chip, step.op, dst.dtype, tuple(sources)), step)
    recipe = map_recipe(chip, step.op or CAST, dst.dtype, tuple(sources or [Operand("bool", True)]))
    nest, name = _Nest.of(dst, *tiles), "cast" if step.op is CAST else recipe.name
    for tile in tiles:
        _check_overlap(name, dst, tile)
    if recipe.instruction in maps.ACCUMULATING and not _same_lanes(dst, step.reads[-1]):
        raise Decline(f"{recipe.instruction} adds to its result, which is not the third source")
    if recipe.row.dense and not nest.is_dense():
        raise Decline(
            f"{name} in {recipe.dtype} takes only dense tiles that start on a 32-byte block"
        )
    oddity = nest.oddity()
    if oddity and recipe.name != "copy" and any(itemsize(each.dtype) == 8 for each in tiles):
        raise Decline(f"{oddity}, and 64-bit elements are read only where they lie")
    if oddity and itemsize(recipe.dtype) == 8 and recipe.dtype != dst.dtype:
        raise Decline(f"{oddity}, and 64-bit elements are cast only where they lie")
    reason = f"{name} in {recipe.dtype} takes {recipe.instructions} calls"
    if recipe.uses("tmp"):
        reason = f"{name} calls the library"
    elif recipe.conversions and recipe.instruction:
        reason = (
            f"the {name} of {sources[0].dtype} to {dst.dtype} takes {recipe.instructions} calls"
        )
    elif recipe.instruction:
        reason = f"{recipe.instruction} takes its scalar as a tensor"
    staged = bool(oddity and tiles)
    return Lowering(recipe.least_scratch(not oddity), oddity if staged else reason, recipe, staged)


def _fold(recipe: Recipe, step: Step) -> Lowering:
    dst, src = step.writes[0], step.reads[0]
    kept = [axis for axis in range(len(src.shape)) if axis not in step.axes]
    strides = [dst.strides[a] for a in kept] if len(dst.shape) == len(src.shape) else dst.strides
    shape = tuple(src.shape[axis] for axis in kept)
    results = attrs.evolve(dst, shape=shape, strides=tuple(strides))
    first = attrs.evolve(src, shape=shape, strides=tuple(src.strides[axis] for axis in kept))
    if not _same_lanes(results, first):
        for tile in step.reads:
            _check_overlap("fold", dst, tile, may_coincide=False)
    lanes = BLOCK_BYTES // itemsize(src.dtype)
    walked = [(axis, by) for axis, by in enumerate(src.strides) if src.shape[axis] > 1]
    row = [axis for axis, by in walked if by % lanes or by <= 0]
    is_plain = len(step.reads) == 1 and src.dtype == dst.dtype == recipe.dtype
    if is_plain and len(row) == 1 and src.strides[row[0]] == 1 and src.start % lanes == 0:
        if row[0] in kept and not _Nest.of(results, first).oddity():
            return Lowering(0, "", recipe)
        reduces = maps.FOLDS[recipe.instruction] and recipe.dtype in maps.FLOATS
        if row[0] not in kept and reduces and src.shape[row[0]] > 4:
            return Lowering(REPEAT_BYTES, "a reduction along rows keeps partial results", recipe)
    return Lowering(
        steps.FOLD_BYTES, f"the reduction of {_named(src)} works in pieces", recipe, True
    )


def _take(chip: InstructionSet, dst: Region, table: Region, indices: Region) -> Lowering:
    steps.check_take(chip, table.dtype, indices.dtype)
    _check_overlap("take", dst, table, may_coincide=False)
    width = itemsize(table.dtype)
    if table.stop * width > chip.gather_reach[width] and _row(dst, table) < steps.LONG_ROW_BYTES:
        raise Decline(
            f"Gather of {table.dtype} reaches {chip.gather_reach[width]} bytes, "
            f"and {_named(table)} ends at byte {table.stop * width}"
        )
    return Lowering(steps.TAKE_BYTES, f"a take from {_named(table)} needs offsets", None, True)


def _row(dst: Region, table: Region) -> int:
    """The bytes of the dense run in one row of a take."""
    rows = [attrs.evolve(x, shape=x.shape[1:], strides=x.strides[1:]) for x in (dst, table)]
    axes = _Nest.of(*rows).axes
    return axes[0][0] * itemsize(dst.dtype) if axes and axes[0][1][0] == 1 else 0


@attrs.frozen
class _Nest:
    """The loops over a result, innermost first, as `tiles::Nest` joins them."""

    regions: tuple[Region, ...]
    starts: list[int]
    axes: list[tuple[int, list[int]]]  # a size, and the stride of each region

    @staticmethod
    def of(*regions: Region) -> "_Nest":
        starts, walks = [each.start for each in regions], []
        for back, size in enumerate(reversed(regions[0].shape), 1):
            if size > 1:
                strides = [stride_of(each, back) for each in regions]
                if strides[0] < 0:
                    starts = [start + (size - 1) * by for start, by in zip(starts, strides)]
                    strides = [-by for by in strides]
                walks.append((size, strides))
        axes: list[tuple[int, list[int]]] = []
        for size, strides in sorted(walks, key=lambda walk: walk[1][0]):
            if axes and strides == [by * axes[-1][0] for by in axes[-1][1]]:
                axes[-1] = axes[-1][0] * size, axes[-1][1]
            else:
                axes.append((size, strides))
        return _Nest(regions, starts, axes)

    def is_dense(self) -> bool:
        return len(self.axes) < 2 and all(by[0] == 1 for _, by in self.axes) and not self.oddity()

    def oddity(self) -> str:
        """Why an operand is not dense rows that start on blocks, if one is not."""
        has_row = bool(self.axes) and self.axes[0][1][0] == 1
        for at, region in enumerate(self.regions):
            width, what = itemsize(region.dtype), f"buffer '{region.buffer}'"
            if self.starts[at] * width % BLOCK_BYTES:
                return f"a vector operand in {what} is not 32-byte aligned"
            if has_row and (step := self.axes[0][1][at]) != 1:
                how = f"has a stride of {step} between lanes" if step else "is broadcast along rows"
                return f"a vector operand in {what} {how}"
            if any(strides[at] * width % BLOCK_BYTES for _, strides in self.axes[has_row:]):
                return f"a vector operand in {what} has rows that are not 32-byte aligned"
        return ""


def stride_of(region: Region, back: int) -> int:
    return region.strides[-back] if back <= len(region.shape) and region.shape[-back] > 1 else 0


def _named(region: Region) -> str:
    return f"{region.dtype} buffer '{region.buffer}'"


def _same_lanes(dst: Region, src: Region) -> bool:
    backs = range(1, len(dst.shape) + 1)
    same = all(stride_of(dst, back) == stride_of(src, back) for back in backs)
    return same and (dst.place, dst.start) == (src.place, src.start)


def _check_overlap(name: str, dst: Region, src: Region, may_coincide: bool = True) -> None:
    """A step goes piece by piece, so it must not write what a later piece reads."""
    if dst.place != src.place:
        return
    widths = itemsize(dst.dtype), itemsize(src.dtype)
    if may_coincide and _same_lanes(dst, src):
        if widths[0] == widths[1]:
            return
        if widths[0] < widths[1] and dst.start == 0 and _Nest.of(dst).is_dense():
            return
    if name == "cast" and dst.dtype == src.dtype:  # a column may spread over its own rows
        nest = _Nest.of(dst, src)
        if dst.start == src.start and [by for _, by in nest.axes if by[0] != by[1]] == [[1, 0]]:
            return
    room = np.empty(max(dst.stop * widths[0], src.stop * widths[1]), np.uint8)
    if np.shares_memory(_bytes_in(room, dst), _bytes_in(room, src)):
        raise Decline(f"the result of {name} overlaps a source in other lanes of '{dst.buffer}'")


def _bytes_in(room: Array, region: Region) -> Array:
    width = itemsize(region.dtype)
    strides = [by * width for by in region.strides]
    return np.ndarray(region.shape, f"u{width}", room, region.start * width, strides)


def _check_transfer(chip: InstructionSet, hw: Hardware, step: Step, transfer: Transfer) -> None:
    """Each call starts on a block of UB, so only the axes within one call may leave blocks."""
    region = (step.writes or step.reads)[0]
    if transfer.mode == "accumulate":
        steps.check_atomic(chip, region.dtype)
    if region.memory != "ub" or not hw.dma.compact_rows:  # the rule `alignment` has the rest
        return
    lanes = BLOCK_BYTES // itemsize(region.dtype)
    sizes = [region.shape[0], region.shape[1]] if transfer.indexed else [n for n, _ in transfer.box]
    odd = sum(pitch % lanes != 0 for pitch in _pitches(region, sizes)[:-1])
    most = 1 if transfer.mode != "read" else hw.dma.nddma_axes - (sizes[-1] > 1)
    if odd > (0 if transfer.indexed else most):
        raise Decline(
            f"the {step.kind} between '{transfer.tensor}' and buffer '{region.buffer}' takes "
            "several calls, and not all of them start on a 32-byte block"
        )


def _pitches(region: Region, sizes: Sequence[int]) -> list[int]:
    """The region's stride along each of these axes, which join neighbours of its own."""
    own = [(size, by) for size, by in zip(region.shape, region.strides) if size > 1]
    pitches = []
    for size in reversed(sizes):
        pitches.append(own[-1][1] if size > 1 else 0)
        while size > 1:
            size //= own.pop()[0]
    return pitches[::-1]
