"""Graphs that fold along some axes and use the result along the same ones: softmax, the norms."""

from collections.abc import Iterator
from typing import ClassVar

from tilecore.plugin import (
    Decline,
    Graph,
    Hardware,
    KeyField,
    Layout,
    Plan,
    Shapes,
    Stage,
    Strategy,
    ceil_div,
    layout_of,
)
from tilecore.strategies.rowwise.facts import facts_of
from tilecore.strategies.rowwise.invariants import (
    resident_contradictions,
    split_contradictions,
    streamed_contradictions,
)
from tilecore.strategies.rowwise.kernel import resident_kernel, split_kernel, streamed_kernel
from tilecore.strategies.rowwise.planner import (
    plan_resident,
    plan_split,
    plan_streamed,
    plan_transposed,
)
from tilecore.strategies.rowwise.record import RowwiseFacts, RowwiseSettings, RowwiseTilingData
from tilecore.strategies.rowwise.space import (
    FOLDED,
    KEPT,
    boxed,
    count_along,
    is_parameter,
    space_of,
    space_of_views,
)


class Rowwise(Strategy[RowwiseFacts, RowwiseSettings, RowwiseTilingData]):
    """What the regimes share."""

    record = RowwiseTilingData
    settings = RowwiseSettings
    key = (KeyField("has_views"),)
    takes_views = True
    in_chunks: ClassVar[bool] = True
    transposed: ClassVar[bool] = False
    tuned: ClassVar[tuple[str, ...]]

    def match(self, graph: Graph, hw: Hardware, config: RowwiseSettings) -> RowwiseFacts:
        return facts_of(
            graph, hw, config.compute, in_chunks=self.in_chunks, transposed=self.transposed
        )

    def layout(self, facts: RowwiseFacts, tiling_key: int) -> Layout:
        return layout_of(self.record, tensors=len(facts.tensors), views=facts.has_views)

    def expected_key(self, r: RowwiseTilingData, facts: RowwiseFacts) -> int:
        return int(facts.has_views)

    def expected_sizes(self, shapes: Shapes, facts: RowwiseFacts) -> dict[str, object]:
        if not facts.has_views:
            return {}
        space = space_of_views(shapes, facts, 0, 0)
        return {
            "tensor_shapes": space.tensors,
            "tensor_offsets": space.views.offsets,
            "tensor_strides": space.views.strides,
        }

    def resolved(
        self, plan: Plan[RowwiseTilingData], facts: RowwiseFacts, config: RowwiseSettings
    ) -> dict[str, int]:
        r = plan.data
        return {
            "tile_rows": count_along(r.tile, r.folded, KEPT),
            "chunk": count_along(r.tile, r.folded, FOLDED),
            "splits": r.splits,
            "n_buffer_num": r.n_buffer_num,
            "keep_parameters": bool(r.keep_parameters),
        }

    def stages(self, shapes: Shapes, r: RowwiseTilingData, facts: RowwiseFacts) -> Iterator[Stage]:
        yield "all tensors, with similar axes merged", [own[: r.rank] for own in r.tensor_shapes]
        yield "as rows", [[r.rows, r.row_length]]

    def describe(self, r: RowwiseTilingData, facts: RowwiseFacts) -> Iterator[str]:
        shape, tile = list(r.shape[: r.rank]), list(r.tile[: r.rank])
        axes = [axis for axis, flag in enumerate(r.folded) if flag == FOLDED]
        yield f"{r.rows} rows of {r.row_length}: {shape} is reduced along axes {axes}"
        most = ceil_div(r.row_tiles * r.splits, max(1, r.used_cores))
        most *= ceil_div(r.chunks, max(1, r.splits))
        yield f"{r.row_tiles} x {r.chunks} tiles of {tile}, at most {most} per core"
        if self.in_chunks:
            sweeps = sum(bool(sweep.body) for sweep in facts.sweeps)
            yield f"times that a row is read: {sweeps}; cores that share it: {r.splits}"
        shapes = zip(facts.tensors, r.tensor_shapes[: facts.inputs], facts.tensor_bytes)
        kept = [name for name, own, used in shapes if used and is_parameter(own, r.folded)]
        if kept and r.keep_parameters:
            yield f"loaded once by each core: {', '.join(kept)}"

    def candidates(
        self, shapes: Shapes, facts: RowwiseFacts, hw: Hardware, config: RowwiseSettings
    ) -> Iterator[dict[str, int]]:
        """The planner's own choice scaled up and down, one setting at a time."""
        space = space_of(shapes, facts, hw, config)
        try:
            chosen = self.resolved(self.plan(shapes, facts, hw, config), facts, config)
        except Decline:
            chosen = {"tile_rows": 16, "chunk": 4096, "splits": 8, "n_buffer_num": 2}
        for scale in (2, 0.5, 4, 0.25, 8, 0.125, 1):
            for name in self.tuned:
                value = max(1, int(chosen[name] * scale))
                if name != "splits":
                    group = KEPT if name == "tile_rows" else FOLDED
                    value = boxed(space, group, value)
                yield {name: value}
        yield {"n_buffer_num": 3 - chosen["n_buffer_num"]}
        if self.in_chunks:
            yield {"keep_parameters": not chosen.get("keep_parameters")}


class Resident(Rowwise):
    """Whole rows in UB, so that every element is loaded once.

    load gamma, and any other input that all rows share
    for tile in this core's share:           # as many whole rows as suit UB and the cores
        load; reduce and compute, level by level; store
    """

    name = "rowwise.resident"
    priority = 41
    last_resort: ClassVar = {"tile_rows": 1}  # a row that fits only by taking the scratch
    in_chunks = False
    tuned = ("tile_rows",)
    plan = staticmethod(plan_resident)
    kernel = staticmethod(resident_kernel)
    contradictions = staticmethod(resident_contradictions)


class Transposed(Resident):
    """Many short rows, transposed in UB so that the reduction becomes elementwise work.

    for tile in this core's share:           # one unbroken transfer, however short the rows
        load; transpose; reduce and compute, level by level; transpose back; store
    """

    name = "rowwise.transposed"
    priority = 43
    last_resort: ClassVar = {}
    transposed = True
    takes_views = False
    plan = staticmethod(plan_transposed)


class Streamed(Rowwise):
    """Rows longer than UB, read chunk by chunk as few times as the reductions allow.

    for tile of rows in this core's share:
        for each level of reductions:       # a mean and its variance are one, as are softmax's two
            for chunk in the row: load; reduce; merge into the running result
        for chunk in the row: load; compute; store
    """

    name = "rowwise.streamed"
    priority = 40
    tuned = ("tile_rows", "chunk")
    plan = staticmethod(plan_streamed)
    kernel = staticmethod(streamed_kernel)
    contradictions = staticmethod(streamed_contradictions)


class Split(Rowwise):
    """Few, long rows, each shared among cores that exchange partial results.

    for each level of reductions:           # this core has one tile of rows, and a run of chunks
        for chunk in the run: load; reduce; merge into the running result
        store it to workspace; barrier; load and merge those of the row's other cores
    for chunk in the run: load; compute; store      # a run of one chunk is loaded only once
    """

    name = "rowwise.split"
    priority = 42
    tuned = ("splits", "chunk")
    plan = staticmethod(plan_split)
    kernel = staticmethod(split_kernel)
    contradictions = staticmethod(split_contradictions)


STRATEGIES = (Transposed(), Split(), Resident(), Streamed())
