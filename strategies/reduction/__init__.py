"""Folds along any axes, with the maps before and after them."""

from collections.abc import Iterator
from typing import ClassVar, TypeVar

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
    layout_of,
    padded,
)
from tilecore.strategies.reduction.facts import ReductionFacts, match_reduction
from tilecore.strategies.reduction.invariants import (
    base_contradictions,
    either_contradictions,
    empty_contradictions,
    group_contradictions,
)
from tilecore.strategies.reduction.kernel import (
    base_kernel,
    either_kernel,
    empty_kernel,
    group_kernel,
)
from tilecore.strategies.reduction.pattern import kept_shape, operand_shape, pattern_of
from tilecore.strategies.reduction.planner import (
    BASE_KEY,
    EMPTY_KEY,
    GROUP_KEY,
    plan_base,
    plan_either,
    plan_empty,
    plan_group,
    plan_strided,
)
from tilecore.strategies.reduction.records import (
    BALANCE_THRESHOLD,
    NO_CAP,
    ReduceEmptyTilingData,
    ReduceTilingData,
    ReductionSettings,
)

R = TypeVar("R")


class Reduction(Strategy[ReductionFacts, ReductionSettings, R]):
    """What the reductions share: their match, their settings and their tiling key."""

    settings = ReductionSettings
    key: ClassVar[tuple[KeyField, ...]] = (KeyField("is_group"), KeyField("is_empty_tensor"))
    tiling_key: ClassVar[int]  # the one that its kernel is built for
    positions: ClassVar[bool | None] = False  # whether its graphs have an arg-reduce; None: either

    def match(self, graph: Graph, hw: Hardware, config: ReductionSettings) -> ReductionFacts:
        if self.takes_views and not graph.has_views:
            raise Decline("it supports reductions of views", kind="unrelated")
        facts = match_reduction(graph, hw, config)
        if self.positions not in (None, facts.searches):
            wanted = "positions" if self.positions else "values"
            raise Decline(f"it reduces to {wanted}, and this graph does not")
        return facts

    def layout(self, facts: ReductionFacts, tiling_key: int) -> Layout:
        if tiling_key != self.tiling_key:
            raise Decline(f"the tiling key of {self.name} is {self.tiling_key}, not {tiling_key}")
        return layout_of(
            self.record,
            axes=facts.axis_slots,
            means=facts.means,
            pre_inputs=len(facts.pre_inputs),
            post_inputs=len(facts.post_inputs),
            views=facts.has_views,
            inputs=facts.input_count,
            outputs=facts.output_count,
        )

    def expected_key(self, r: R, facts: ReductionFacts) -> int:
        return self.tiling_key

    def resolved(
        self, plan: Plan[R], facts: ReductionFacts, config: ReductionSettings
    ) -> dict[str, float]:
        return {
            "p_pre": facts.p_pre,
            "p_post": facts.p_post,
            "basic_block": NO_CAP,
            "max_inner_a": NO_CAP,
            "balance_threshold": BALANCE_THRESHOLD,
        }

    def stages(self, shapes: Shapes, r: R, facts: ReductionFacts) -> Iterator[Stage]:
        full = operand_shape(shapes, facts)
        axes = [axis for axis, is_folded in enumerate(facts.folded) if is_folded]
        yield f"what is reduced, along axes {axes}", [full]
        if isinstance(r, ReduceTilingData):
            yield "without its axes of size 1", [[size for size in full if size != 1]]
            yield "merged, as kept and reduced axes in turn", [r.axis_shape[: r.axis_num]]


class Folding(Reduction[ReduceTilingData]):
    """What those with something to fold share."""

    record = ReduceTilingData

    def describe(self, r: ReduceTilingData, facts: ReductionFacts) -> Iterator[str]:
        shape = r.axis_shape[: r.axis_num]
        axes = ", ".join(f"{'AR'[axis % 2]} {size}" for axis, size in enumerate(shape))
        lanes = r.a_ub_factor * r.inner_a_prod_align
        slots = r.r_ub_factor_align * r.inner_r_prod_align
        yield f"the axes, kept (A) and reduced (R), are [{axes}]"
        yield (
            f"axis {r.a_split_idx} is cut into chunks of {r.a_ub_factor}, "
            f"and axis {r.r_split_idx} into chunks of {r.r_ub_factor}"
        )
        yield f"{r.a_loop_cnt_total} x {r.r_loop_cnt_total} tiles (A x R) of {lanes} x {slots}"
        if r.r_group_cnt:
            yield f"{r.r_group_cnt} cores share each tile of outputs, through workspace"
        else:
            yield f"a core takes at most {r.a_big_core_loop_cnt} of the tiles of outputs"

    def candidates(
        self, shapes: Shapes, facts: ReductionFacts, hw: Hardware, config: ReductionSettings
    ) -> Iterator[dict[str, object]]:
        """Closer balance, the vendor's rule, then fewer cores and smaller tiles."""
        for threshold in (0.95, 1.0, 0.7):
            yield {"fill_cores": True, "balance_threshold": threshold}
        yield {"fill_cores": False}
        cores = hw.vector_cores
        while cores := cores // 2:
            yield {"fill_cores": True, "max_cores": cores}
        for parts in (8, 16):
            yield {"fill_cores": True, "basic_block": max(1, hw.usable_ub_bytes // parts)}


class Base(Folding):
    """Reductions in which each core computes a share of the outputs.

    for job in this core's share:            # a tile of the outputs
        for k in the job's pairs of tiles:  # short chunks and padding are made neutral after pre
            load two tiles; pre; combine them; reduce the slots; merge into the cache tree
        post; store
    """

    name = "reduction.base"
    priority = 79
    tiling_key = BASE_KEY
    plan = staticmethod(plan_base)
    kernel = staticmethod(base_kernel)
    contradictions = staticmethod(base_contradictions)


class Group(Folding):
    """Reductions with few outputs, where groups of cores also split the reduced axes.

    reduce this core's share of its job's tiles, as reduction.base does; store them in workspace
    barrier
    for chunk in this core's share of the outputs:
        load a row from each core of the group; reduce the rows; post; store
    """

    name = "reduction.group"
    priority = 80
    tiling_key = GROUP_KEY
    plan = staticmethod(plan_group)
    kernel = staticmethod(group_kernel)
    contradictions = staticmethod(group_contradictions)


class Arg(Folding):
    """The index of the largest or smallest value. The lowest index wins a tie.

    for job in this core's share:            # or its share of one job, as in reduction.group
        for tile in order:
            load; pre; find each lane's best value and its first slot
            keep the earlier position unless this value is better
        post; store
    """

    name = "reduction.arg"
    priority = 78
    key = ()
    tiling_key = BASE_KEY
    positions = True
    plan = staticmethod(plan_either)
    kernel = staticmethod(either_kernel)
    contradictions = staticmethod(either_contradictions)


class Empty(Reduction[ReduceEmptyTilingData]):
    """Reductions of empty tensors. The elementwise work after them gets the neutral value.

    for chunk in this core's share of the outputs:    # none, if there are no outputs
        fill with the neutral value; post; store
    """

    name = "reduction.empty"
    priority = 77
    record = ReduceEmptyTilingData
    tiling_key = EMPTY_KEY
    positions = None
    plan = staticmethod(plan_empty)
    kernel = staticmethod(empty_kernel)
    contradictions = staticmethod(empty_contradictions)

    def expected_sizes(self, shapes: Shapes, facts: ReductionFacts) -> dict[str, object]:
        kept = kept_shape(operand_shape(shapes, facts), facts)
        if all(kept) and facts.post_inputs:
            return {"post_stride": pattern_of(kept, shapes, facts).post_strides}
        return {}

    def describe(self, r: ReduceEmptyTilingData, facts: ReductionFacts) -> Iterator[str]:
        if r.a_total:
            yield f"{r.a_total} outputs reduce no values, in chunks of at most {r.a_ub_factor}"
        else:
            yield "there are no outputs, so the one core returns at once"

    def candidates(
        self, shapes: Shapes, facts: ReductionFacts, hw: Hardware, config: ReductionSettings
    ) -> Iterator[dict[str, object]]:
        yield {"max_cores": 1}


class Strided(Folding):
    """Reductions whose inputs or outputs are views: slices, transposes, concatenations.

    the loop of reduction.base, reduction.group or reduction.arg, with an offset and strides for
    each tensor; a tile that `DataCopyPad` cannot move as it is passes through a staging buffer
    """

    name = "reduction.strided"
    priority = 76
    key = ()
    tiling_key = BASE_KEY
    positions = None
    takes_views = True
    plan = staticmethod(plan_strided)
    kernel = staticmethod(either_kernel)
    contradictions = staticmethod(either_contradictions)

    def expected_sizes(self, shapes: Shapes, facts: ReductionFacts) -> dict[str, object]:
        pattern = pattern_of(operand_shape(shapes, facts), shapes, facts)
        return {
            "axis_shape": padded(pattern.shape, facts.axis_slots, 1),
            "pre_stride": pattern.pre_strides,
            "post_stride": pattern.post_strides,
            "out_stride": pattern.out_strides,
            "in_offset": pattern.in_offsets,
            "out_offset": pattern.out_offsets,
        }


STRATEGIES = (Base(), Group(), Arg(), Empty(), Strided())
