"""What scans and sorts share: tensors as lines along one axis, and the work fused around them.

Their grid is [batch..., outer, length, inner]. A tile has one index of each batch axis.
"""

from collections.abc import Sequence
from typing import Any, TypeVar

import attrs

from tilecore.plugin import (
    Core,
    Decline,
    FusedRegion,
    FusedTiles,
    Grid,
    Hardware,
    Layout,
    Settings,
    Shapes,
    Staging,
    View,
    axis_runs,
    c_field,
    joined,
    joined_strides,
    layout_of,
    product,
    staging_bytes,
)
from tilecore.strategies.agreement import SingleKernel

AXES = 6
OUTER, LENGTH, INNER = AXES - 3, AXES - 2, AXES - 1
COPIES = 2  # of each buffer that is loaded or stored


@attrs.frozen
class LinesTilingData:
    shape: Sequence[int] = c_field("int64", AXES, doc="batch axes, then outer, length and inner")
    strides: Sequence[Sequence[int]] = c_field(
        "int64", "accesses", AXES, doc="inputs, then outputs"
    )
    offsets: Sequence[int] = c_field("int64", "accesses", doc="where each access starts")


@attrs.frozen
class LinesFacts:
    axis: int  # counted from the end
    before: FusedRegion  # makes the operand. The kernel's own buffers follow its program's.
    after: FusedRegion  # makes the outputs
    staging_bytes: int

    def capacity(self, hw: Hardware, least: int) -> int:
        """The most elements in a tile."""
        room = self.before.capacity(hw, COPIES, staging_bytes(hw), self.after)
        if room < least:
            raise Decline(
                f"a tile of {least} elements does not fit {hw.usable_ub_bytes} bytes of UB"
            )
        return room


def lines_of(shapes: Shapes, facts: LinesFacts, kept: int, across: bool) -> LinesTilingData:
    """Each line gives `kept` results, which is fewer than it has; or all, if that is 0.

    With `across`, neighbouring lines lie along `inner` even if the axis is the last.
    """
    full = list(shapes.outputs[0])
    for shape in shapes.outputs:
        if list(shape) != full or len(shape) < -facts.axis:
            raise Decline(
                f"its outputs have one shape, not {product(shape)} elements and {product(full)}"
            )
    axis, length = len(full) + facts.axis, 1
    for position in facts.before.loads:
        shape = shapes.inputs[position]
        if len(shape) >= -facts.axis and shape[facts.axis] != 1:
            length = shape[facts.axis]
    if full[axis] != (kept if kept > 0 else length) or 0 < kept >= length:
        raise Decline(f"it does not broadcast lines of {length} elements to {full[axis]}")

    walks: list[list[int]] = []
    offsets: list[int] = []
    for access in shapes.input_accesses + shapes.output_accesses:
        walk = [0] * len(full)
        for back in range(1, min(len(full), len(access.shape)) + 1):
            walk[-back] = access.strides[-back] if access.shape[-back] > 1 else 0
        walks.append(walk)
        offsets.append(access.offset)
    outer = axis_runs(full[:axis], [], [each[:axis] for each in walks])
    inner = axis_runs(full[axis + 1 :], [], [each[axis + 1 :] for each in walks])
    if len(outer) + len(inner) - 1 > AXES:
        raise Decline(f"{len(outer) + len(inner) - 1} axes remain, and its TilingData holds {AXES}")
    swap = across and product(full[axis + 1 :]) == 1
    strides: list[list[int]] = []
    for steps in walks:
        left = joined_strides(full[:axis], steps[:axis], outer)
        right = joined_strides(full[axis + 1 :], steps[axis + 1 :], inner)
        strides.append(_placed(left, steps[axis], right, swap, 0))
    sizes = _placed(joined(full[:axis], outer), length, joined(full[axis + 1 :], inner), swap, 1)
    return LinesTilingData(shape=sizes, strides=strides, offsets=offsets)


def _placed(outer: list[int], along: int, inner: list[int], swap: bool, unused: int) -> list[int]:
    """Something of each merged axis, in the grid's order."""
    batch = [unused] * (AXES - 1 - len(outer) - len(inner)) + outer[:-1] + inner[:-1]
    return batch + ([inner[-1], along, outer[-1]] if swap else [outer[-1], along, inner[-1]])


def fused_around(
    core: Core, r: LinesTilingData, facts: LinesFacts, elements: int, results: int
) -> tuple[FusedTiles, FusedTiles, list[View]]:
    """The work before, on `elements`; that after, on `results`; the first one's buffers."""
    inputs, staging = len(facts.before.inputs), Staging(core, facts.staging_bytes)
    registers: dict[Any, View] = {}

    def tiles(region: FusedRegion, buffers: Sequence[View]) -> FusedTiles:
        return FusedTiles(
            core,
            region,
            buffers,
            r.strides[:inputs],
            r.strides[inputs:],
            input_offsets=r.offsets[:inputs],
            output_offsets=r.offsets[inputs:],
            registers=registers,
            staging=staging,
        )

    first = facts.before.allocate(core, elements, COPIES)
    second = facts.after.allocate(core, results, COPIES)
    return tiles(facts.before, first), tiles(facts.after, second), first


def strips_of(shape: Sequence[int], outer: int, inner: int) -> Grid:
    """The grid, in tiles that take the axis whole."""
    return Grid(shape, [1, 1, 1, outer, max(1, shape[LENGTH]), inner])


F = TypeVar("F", bound=LinesFacts)
S = TypeVar("S", bound=Settings)
R = TypeVar("R", bound=LinesTilingData)


class AlongLines(SingleKernel[F, S, R]):
    takes_views = True

    def layout(self, facts: F, tiling_key: int) -> Layout:
        return layout_of(self.record, accesses=len(facts.after.inputs) + len(facts.after.stores))
