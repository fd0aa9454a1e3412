"""The kernels of the reductions."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from tilecore.plugin import (
    Barrier,
    Core,
    Node,
    View,
    align_down,
    align_up,
    dense_strides,
    itemsize,
    neutral,
    offset_of,
    product,
    share,
)
from tilecore.strategies.reduction.facts import Fold, ReductionFacts, Sweep
from tilecore.strategies.reduction.folding import Search, Tree
from tilecore.strategies.reduction.records import ReduceEmptyTilingData, ReduceTilingData
from tilecore.strategies.reduction.stages import Finisher, Strides, Tiles
from tilecore.strategies.reduction.tiles import row_unit
from tilecore.strategies.reduction.walk import Piece, Walk, corner

Record = ReduceTilingData | ReduceEmptyTilingData


def base_kernel(core: Core, r: ReduceTilingData, facts: ReductionFacts) -> None:
    reducer = Reducer(core, r, facts)

    def fold_all(fold: Fold, job: Piece, result: View) -> None:
        partials = reducer.folder(fold).fold_tiles(fold, job, 0, r.r_loop_cnt_total)
        reducer.conclude(fold, partials, result)

    if core.index < r.used_core_num:
        for sweep in facts.sweeps:
            finisher = reducer.finisher(sweep, reducer.lanes)
            for number in core.loop(*share(r.a_loop_cnt_total, r.used_core_num, core.index)):
                finisher.finish(reducer.lanes.piece(number), fold_all)


def group_kernel(core: Core, r: ReduceTilingData, facts: ReductionFacts) -> Iterator[Barrier]:
    reducer = Reducer(core, r, facts)
    lanes, groups = reducer.lanes, r.r_group_cnt
    results = product(lanes.sizes)
    matrices = [
        (core.workspace(f"partials{index}.{dtype}", groups * results, dtype), dtype)
        for index, dtype in enumerate(facts.partials)
    ]
    for number, sweep in enumerate(facts.sweeps):
        if number:
            yield core.barrier()  # the last sweep has read the workspace
        tensors = _assigned(sweep, matrices)
        reducer.fold_own_tiles(sweep, tensors)
        yield core.barrier()
        columns = reducer.columns()
        finisher = reducer.finisher(sweep, columns)
        for chunk in core.loop(*share(columns.pieces, r.used_core_num, core.index)):
            finisher.finish(columns.piece(chunk), partial(reducer.fold_group, columns, tensors))


def arg_kernel(core: Core, r: ReduceTilingData, facts: ReductionFacts) -> Iterator[Barrier]:
    if r.r_group_cnt:
        yield from group_kernel(core, r, facts)
    else:
        base_kernel(core, r, facts)


def empty_kernel(core: Core, r: ReduceEmptyTilingData, facts: ReductionFacts) -> None:
    if not r.a_total:
        return
    buffers = _buffers(core, "post", facts.post_in_use, r.post_buf_size)
    lanes = empty_walk(r)

    def fold_nothing(fold: Fold, job: Piece, result: View) -> None:
        core.fill(result, math.nan if fold.averages else neutral(fold.combine, fold.dtype))

    if core.index < r.used_core_num:
        held = _registers(core, facts)
        for sweep in facts.sweeps:
            finisher = Finisher(core, sweep, lanes, _post_strides(r, facts), held, buffers)
            for number in core.loop(*share(lanes.pieces, r.used_core_num, core.index)):
                finisher.finish(lanes.piece(number), fold_nothing)


class Reducer:
    """One core's buffers, and the steps that the kernels with something to fold share."""

    def __init__(self, core: Core, r: ReduceTilingData, facts: ReductionFacts) -> None:
        self._core, self._r, self._facts = core, r, facts
        pre = _buffers(core, "pre", facts.p_pre, r.pre_buf_size)
        extra = _buffers(core, "pre.ext", facts.p_pre_ext, r.pre_buf_size)
        self._post = _buffers(core, "post", facts.p_post, r.post_buf_size)
        narrow = _buffers(core, "post.ext", facts.p_post_ext, r.post_buf_size)
        cache = _buffers(core, "cache", bool(facts.level_bytes), r.cache_buf_ub_size)
        self._rows = (pre[0], extra[0])
        self.lanes, slots = walks_of(r, facts)
        self._held = _registers(core, facts)
        strides = dict(zip([facts.inputs[at] for at in facts.pre_inputs], r.pre_stride))
        strides = strides or {facts.inputs[0]: r.axis_stride}
        tiles = Tiles(core, self.lanes, slots, strides, self._held, pre, extra[0])
        self._folders: dict[bool, Tree | Search] = {}
        if cache:
            self._folders[False] = Tree(core, tiles, cache[0], facts.block_bytes)
        if narrow:
            self._folders[True] = Search(core, tiles, extra, narrow)

    def folder(self, fold: Fold) -> Tree | Search:
        return self._folders[fold.searches]

    def finisher(self, sweep: Sweep, lanes: Walk) -> Finisher:
        strides = _post_strides(self._r, self._facts)
        return Finisher(self._core, sweep, lanes, strides, self._held, self._post)

    def conclude(self, fold: Fold, partials: Sequence[View], result: View) -> None:
        """Turn what is known of all tiles into the fold's result."""
        self._core.copy(result, partials[-1])
        if fold.averages:
            self._core.map(np.multiply, result, result, self._r.inv_r_total)

    def fold_own_tiles(self, sweep: Sweep, tensors: dict[Node, list[str]]) -> None:
        """Phase 1: this core's share of its job's tiles, into its row of workspace."""
        core, lanes = self._core, self.lanes
        number, row = divmod(core.index, self._r.r_group_cnt)
        job = lanes.piece(number)
        first, stop = share(self._r.r_loop_cnt_total, self._r.r_group_cnt, row)
        strides = dense_strides(lanes.sizes)
        at = row * product(lanes.sizes) + offset_of(job.place, strides)
        for fold in sweep.folds:
            partials = self.folder(fold).fold_tiles(fold, job, first, int(stop - first))
            for tensor, view in zip(tensors[fold.node], partials):
                real = corner(view.reshape(*lanes.shape), job.shape)
                core.store(tensor, at, real, lanes.steps(strides))

    def columns(self) -> Walk:
        """Phase 2's chunks of outputs: as many as a pre buffer has room for in every row."""
        r, facts, sizes = self._r, self._facts, self.lanes.sizes
        row_bytes = align_down(r.pre_buf_size // r.r_group_cnt, facts.block_bytes)
        length = min(row_bytes // facts.partial_bytes, r.post_buf_size // facts.post_bytes)
        self._core.require(
            length > 0, f"{r.pre_buf_size} bytes cannot hold {r.r_group_cnt} rows of partials"
        )
        # Inputs that broadcast along the outputs need whole rows of them.
        return Walk.within(sizes if facts.post_inputs else [product(sizes)], length)

    def fold_group(
        self, columns: Walk, tensors: dict[Node, list[str]], fold: Fold, chunk: Piece, result: View
    ) -> None:
        """Phase 2: the rows that a group has left in workspace, in one step."""
        at = offset_of(chunk.place, dense_strides(columns.sizes))
        length, rows = product(chunk.shape), []
        for tensor, dtype, buffer in zip(tensors[fold.node], fold.partials, self._rows):
            pitch = align_up(length, self._facts.block_bytes // itemsize(dtype))
            rows.append(buffer.carve((self._r.r_group_cnt, pitch), dtype)[:, :length])
            self._core.load(rows[-1], tensor, at, (product(columns.sizes), 1))
        self.conclude(fold, self.folder(fold).fold_rows(fold, rows), result[:length])


def walks_of(r: ReduceTilingData, facts: ReductionFacts) -> tuple[Walk, Walk]:
    """The walks over the kept axes and over the folded ones."""
    shape, unit = r.axis_shape[: r.axis_num], row_unit(r.axis_num, facts)
    lane_unit, slot_unit = (unit, 1) if r.axis_num % 2 else (1, unit)
    return (
        Walk(shape[0::2], r.a_split_idx // 2, r.a_ub_factor, r.a_ub_factor, lane_unit),
        Walk(shape[1::2], r.r_split_idx // 2, r.r_ub_factor, r.r_ub_factor_align, slot_unit),
    )


def empty_walk(r: ReduceEmptyTilingData) -> Walk:
    return Walk.within(r.axis_shape[0::2] or (r.a_total,), r.a_ub_factor)


def _buffers(core: Core, name: str, count: int, size: int) -> list[View]:
    """Buffers of `size` bytes, which each step carves as the dtype that it needs."""
    names = [name] if count == 1 else [f"{name}{index}" for index in range(count)]
    return [core.alloc(each, "ub", (size // 4,), "float32") for each in names]


def _registers(core: Core, facts: ReductionFacts) -> dict[Node, View]:
    held = {leaf: core.alloc(leaf.name, "reg", (), dtype) for leaf, dtype in facts.registers}
    for leaf, register in held.items():
        core.load(register, leaf.name, 0)
    return held


def _post_strides(r: Record, facts: ReductionFacts) -> Strides:
    return {facts.inputs[at]: each[0::2] for at, each in zip(facts.post_inputs, r.post_stride)}


def _assigned(sweep: Sweep, matrices: Sequence[tuple[str, str]]) -> dict[Node, list[str]]:
    """A matrix of workspace for each partial result of each fold."""
    free = {dtype: [name for name, its in matrices if its == dtype] for _, dtype in matrices}
    return {fold.node: [free[dtype].pop(0) for dtype in fold.partials] for fold in sweep.folds}
