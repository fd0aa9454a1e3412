"""Sorting along one axis, and keeping the first results."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import attrs
import numpy as np

from tilecore.plugin import (
    ARGSORT,
    SORT,
    Decline,
    Graph,
    Hardware,
    Plan,
    Shapes,
    VectorSettings,
    ceil_div,
    fuse,
    itemsize,
    kind_of,
    neutral,
    staging_bytes,
    widened,
)
from tilecore.strategies.agreement import at_least
from tilecore.strategies.lines import LENGTH, AlongLines, LinesTilingData
from tilecore.strategies.matching import anchor_names
from tilecore.strategies.sort.kernels import merge_kernel, resident_kernel, select_kernel
from tilecore.strategies.sort.network import BUFFERS
from tilecore.strategies.sort.planner import (
    TAG_BYTES,
    SelectTilingData,
    SortFacts,
    SortTilingData,
    plan_merge,
    plan_resident,
    plan_select,
    power_of_two,
    sorted_lines,
)

R = TypeVar("R", bound=LinesTilingData)


class Sorting(AlongLines[SortFacts, VectorSettings, R]):
    settings = VectorSettings

    def match(self, graph: Graph, hw: Hardware, config: VectorSettings) -> SortFacts:
        sorts = [node for node in graph.anchors if node.op in (SORT, ARGSORT)]
        kinds = {(*x.operands, *map(x.params.get, ("axis", "descending", "kept"))) for x in sorts}
        if len(kinds) != 1 or len(sorts) != len(graph.anchors):
            reason = f"it supports one sort, and this graph has {anchor_names(graph)}"
            raise Decline(reason, kind="unrelated")
        operand, params = graph.anchors[0].operands[0], graph.anchors[0].params
        has_nan = kind_of(operand.dtype) == "float"
        dtype = widened(operand.dtype) if has_nan or itemsize(operand.dtype) >= 4 else "int32"
        size, compute = itemsize(dtype), config.compute
        before = fuse(graph, hw, compute, results={operand: dtype}, name="before", expand=False)
        for name, each in zip(BUFFERS, (size, size, TAG_BYTES, TAG_BYTES, 1, 1, 1)):
            before = before.with_buffer(name, each)
        held = {node: dtype if node.op is SORT else "int32" for node in sorts}
        after = fuse(graph, hw, compute, held=held, name="after", expand=False)
        return SortFacts(
            params["axis"] - operand.rank,
            before.with_scratch(hw, np.where, np.less, np.logical_and, staged=True),
            after.with_scratch(hw, staged=True),
            staging_bytes(hw),
            graph.anchors,
            params["descending"],
            params["kept"],
            dtype,
            size,
            has_nan,
            neutral(np.maximum if params["descending"] else np.minimum, dtype),
        )

    def expected_sizes(self, shapes: Shapes, facts: SortFacts) -> Mapping[str, Any]:
        return attrs.asdict(sorted_lines(shapes, facts))


def _tile_contradictions(r: SortTilingData, least: int) -> Iterator[str]:
    yield from at_least(r, shape=0, tile_length=least, tile_lines=1)
    if r.tile_length != power_of_two(r.tile_length):
        yield f"tile_length is {r.tile_length}, but must be a power of two"


class Select(Sorting[SelectTilingData]):
    """The first k of a long line, which lie in the k groups that have the best elements.

    for line in this core's share:
        for tile along the line: make the operand; find the best of each group
        sort the groups' best; load the first k groups again; sort them; make the outputs
    """

    name = "sort.select"
    priority = 21
    record = SelectTilingData
    plan = staticmethod(plan_select)
    kernel = staticmethod(select_kernel)

    def match(self, graph: Graph, hw: Hardware, config: VectorSettings) -> SortFacts:
        if not (facts := super().match(graph, hw, config)).kept:
            raise Decline("it supports a sort of which only the first results are kept")
        return facts

    def contradictions(self, plan: Plan[SelectTilingData], facts: SortFacts) -> Iterator[str]:
        r = plan.data
        yield from at_least(r, shape=0, group=1, tile_groups=1)
        if (groups := ceil_div(r.shape[LENGTH], r.group)) < facts.kept:
            yield f"group is {r.group}, which makes {groups} groups to choose {facts.kept} from"

    def describe(self, r: SelectTilingData, facts: SortFacts) -> Iterator[str]:
        groups = ceil_div(r.shape[LENGTH], r.group)
        yield f"of each line's {groups} groups of {r.group}, the best {facts.kept} are sorted"


class Resident(Sorting[SortTilingData]):
    """Whole lines in UB, side by side, through a bitonic network.

    for tile in this core's share:
        make the operand; pad it to a power of two; sort it; make the outputs
    """

    name = "sort.resident"
    priority = 20
    record = SortTilingData
    plan = staticmethod(plan_resident)
    kernel = staticmethod(resident_kernel)

    def contradictions(self, plan: Plan[SortTilingData], facts: SortFacts) -> Iterator[str]:
        return _tile_contradictions(plan.data, max(1, plan.data.shape[LENGTH]))

    def describe(self, r: SortTilingData, facts: SortFacts) -> Iterator[str]:
        yield f"a tile has {r.tile_lines} lines of {r.shape[LENGTH]}, padded to {r.tile_length}"


class Merge(Sorting[SortTilingData]):
    """Lines longer than UB, as sorted blocks in workspace that all cores merge.

    for tile in this core's share: make the operand; sort it; store it as two blocks
    for stage of a bitonic network on the blocks:       # all cores wait before each
        for pair in this core's share: load both blocks; merge them; store the halves
    for block in this core's share: make the outputs
    """

    name = "sort.merge"
    priority = 19
    record = SortTilingData
    plan = staticmethod(plan_merge)
    kernel = staticmethod(merge_kernel)

    def contradictions(self, plan: Plan[SortTilingData], facts: SortFacts) -> Iterator[str]:
        return _tile_contradictions(plan.data, 2)

    def describe(self, r: SortTilingData, facts: SortFacts) -> Iterator[str]:
        tiles = ceil_div(r.shape[LENGTH], r.tile_length)
        yield f"{r.tile_lines} lines are sorted in {tiles} tiles of {r.tile_length}, then merged"


STRATEGIES = (Select(), Resident(), Merge())
