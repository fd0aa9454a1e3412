"""Reductions of rows and of columns in one kernel, as in the backward of a norm."""

from collections.abc import Iterator, Mapping
from functools import reduce
from operator import or_
from typing import Any

import attrs

from tilecore.plugin import (
    COMBINE,
    Decline,
    Graph,
    Hardware,
    Layout,
    Plan,
    Shapes,
    ceil_div,
    fuse,
    itemsize,
    layout_of,
    scratch_bytes,
    widened,
)
from tilecore.strategies.agreement import COPIES, SingleKernel, at_least, within
from tilecore.strategies.pacing import halves
from tilecore.strategies.two_axis.axes import roles_of
from tilecore.strategies.two_axis.kernel import two_axis_kernel
from tilecore.strategies.two_axis.planner import (
    TwoAxisFacts,
    TwoAxisSettings,
    TwoAxisTilingData,
    extents_of,
    plan_two_axis,
)
from tilecore.strategies.two_axis.program import RowProgram, buffers_of
from tilecore.strategies.two_axis.steps import Accumulate, Compute, Load, Store

_MOST_TENSORS = 24  # the shapes that an exported planner can list


class Resident(SingleKernel[TwoAxisFacts, TwoAxisSettings, TwoAxisTilingData]):
    """Whole rows in UB, which are reduced along both axes, so that every input is read once.

    load gamma, and any other input that all rows share
    for tile of rows in this core's run:
        load; reduce and compute along the rows; store; add to each column's running result
    store the running results to workspace; wait for all cores
    for this core's columns: reduce the results of all cores in order; compute; store
    """

    name = "two_axis.resident"
    priority = -20  # it takes the place of several launches, never of another strategy
    takes_views = True  # but only reshapes
    record = TwoAxisTilingData
    settings = TwoAxisSettings
    plan = staticmethod(plan_two_axis)
    kernel = staticmethod(two_axis_kernel)

    def match(self, graph: Graph, hw: Hardware, config: TwoAxisSettings) -> TwoAxisFacts:
        roles = roles_of(graph)
        if config.compute != "float32":
            raise Decline(f"it computes in float32, and compute is {config.compute}")
        if (count := len(graph.inputs + graph.outputs)) > _MOST_TENSORS:
            raise Decline(f"it takes {_MOST_TENSORS} inputs and outputs, not {count}")
        program = RowProgram(graph, hw, roles)
        buffers, homes = buffers_of(program)
        steps = [*program.once, *program.body]
        held = {fold: widened(fold.dtype) for fold in roles.column_folds}
        after = fuse(graph, hw, outputs=roles.column_outputs, held=held, name="after")
        regions = [after, *(step.region for step in steps if isinstance(step, Compute))]

        def scratch(tight: bool) -> int:
            how = {"staged": True, "tight": tight}
            sizes = [each.with_scratch(hw, **how).scratch_bytes for each in regions]
            for fold in graph.anchors:
                sizes += [
                    scratch_bytes(hw, COMBINE[fold.op.name], dtype=widened(fold.dtype), **how)
                ]
            return max(sizes)

        tensors = [node.tensor for node in graph.inputs]
        loaded = {step.tensor for step in steps if isinstance(step, Load)}
        loaded |= {graph.inputs[at].tensor for at in after.loads + after.scalars}
        moved = [step.result.dtype for step in steps if isinstance(step, Load)]
        moved += [step.source.dtype for step in steps if isinstance(step, Store | Accumulate)]
        return TwoAxisFacts(
            trailing=roles.trailing,
            dropped=tuple(int(node in roles.dropped) for node in graph.inputs + graph.outputs),
            used=(*(int(name in loaded) for name in tensors), *(1 for _ in graph.outputs)),
            aliases=tuple(map(tensors.index, tensors)),
            feeds=_feeds(graph),
            terms=program.terms,
            buffers=buffers,
            total_bytes=sum(map(itemsize, held.values())),
            lanes=ceil_div(hw.block_bytes, min(map(itemsize, moved))),
            least_scratch=scratch(tight=True),
            ample_scratch=scratch(tight=False),
            after=after,
            once=tuple(program.once),
            body=tuple(program.body),
            totals=tuple(step for step in steps if isinstance(step, Accumulate)),
            homes=homes,
        )

    def layout(self, facts: TwoAxisFacts, tiling_key: int) -> Layout:
        return layout_of(self.record, inputs=len(facts.after.inputs))

    def expected_sizes(self, shapes: Shapes, facts: TwoAxisFacts) -> Mapping[str, Any]:
        return attrs.asdict(extents_of(shapes, facts))

    def contradictions(self, plan: Plan[TwoAxisTilingData], facts: TwoAxisFacts) -> Iterator[str]:
        r = plan.data
        yield from at_least(r, rows=0, columns=1, tile_rows=1, pitch=r.columns, strip=1)
        yield from within(r, n_buffer_num=COPIES)

    def resolved(
        self, plan: Plan[TwoAxisTilingData], facts: TwoAxisFacts, config: TwoAxisSettings
    ) -> Mapping[str, Any]:
        return {"tile_rows": plan.data.tile_rows, "n_buffer_num": plan.data.n_buffer_num}

    def candidates(
        self, shapes: Shapes, facts: TwoAxisFacts, hw: Hardware, config: TwoAxisSettings
    ) -> Iterator[Mapping[str, Any]]:
        plan = plan_two_axis(shapes, facts, hw, config)
        rows = plan.data.tile_rows
        yield from ({"tile_rows": each} for each in (2 * rows, *halves(rows), 4 * rows))
        yield from ({"max_cores": each} for each in halves(plan.block_dim))
        yield {"n_buffer_num": 3 - plan.data.n_buffer_num}

    def describe(self, r: TwoAxisTilingData, facts: TwoAxisFacts) -> Iterator[str]:
        tiles, strips = ceil_div(r.rows, r.tile_rows), ceil_div(r.columns, r.strip)
        yield f"{r.rows} rows of {r.columns}, in {tiles} tiles of {r.tile_rows} whole rows"
        yield f"the columns' results are finished in {strips} strips of {r.strip}"


def _feeds(graph: Graph) -> tuple[int, ...]:
    bits = {node: 1 << at for at, node in enumerate(graph.inputs)}
    for node in graph.nodes[len(bits) :]:
        bits[node] = reduce(or_, map(bits.__getitem__, node.sources))
    return tuple({bits[fold]: 0 for fold in graph.anchors})


STRATEGIES = (Resident(),)
