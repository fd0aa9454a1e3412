"""The kernels of the reductions."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from tilecore.plugin import (
    Barrier,
    Core,
    FusedTiles,
    Node,
    Staging,
    Tile,
    View,
    align_down,
    align_up,
    ceil_div,
    dense_strides,
    itemsize,
    neutral,
    offset_of,
    product,
    share,
)
from tilecore.strategies.reduction.axes import Axes, axes_of, empty_lanes, largest_tiles
from tilecore.strategies.reduction.facts import Fold, ReductionFacts, Sweep
from tilecore.strategies.reduction.folding import Operands, Search, Tree
from tilecore.strategies.reduction.records import ReduceEmptyTilingData, ReduceTilingData


def base_kernel(core: Core, r: ReduceTilingData, facts: ReductionFacts) -> None:
    if core.index >= r.used_core_num:
        return
    reducer = Reducer(core, r, facts)
    lanes = reducer.lanes
    for sweep in facts.sweeps:
        post = reducer.post(sweep, lanes)
        for job in lanes.tiles(core, r.used_core_num):
            post.run(job, room=lanes.room, make=partial(reducer.fold_job, job))


def group_kernel(core: Core, r: ReduceTilingData, facts: ReductionFacts) -> Iterator[Barrier]:
    reducer = Reducer(core, r, facts)
    size = r.r_group_cnt * product(reducer.lanes.sizes)
    matrices = [
        core.workspace(f"partials{index}.{dtype}", size, dtype)
        for index, dtype in enumerate(facts.partials)
    ]
    for number, sweep in enumerate(facts.sweeps):
        if number:
            yield core.barrier()  # the last sweep has read the workspace
        for fold in sweep.folds:
            reducer.fold_share(fold, matrices)
        yield core.barrier()
        columns = reducer.columns()
        post = reducer.post(sweep, columns)
        for chunk in columns.tiles(core, r.used_core_num):
            fold_group = partial(reducer.fold_group, matrices, columns, chunk)
            post.run(chunk, room=columns.room, make=fold_group)


def either_kernel(core: Core, r: ReduceTilingData, facts: ReductionFacts) -> Iterator[Barrier]:
    if r.r_group_cnt:
        yield from group_kernel(core, r, facts)
    else:
        base_kernel(core, r, facts)


def empty_kernel(core: Core, r: ReduceEmptyTilingData, facts: ReductionFacts) -> None:
    if not r.a_total or core.index >= r.used_core_num:
        return
    buffers = facts.post_in_use.allocate(core, ceil_div(r.post_buf_size, facts.post_bytes), 1)
    lanes = empty_lanes(r)
    registers: dict[Node, View] = {}

    def fold_nothing(node: Node, result: View) -> None:
        fold = facts.folds[node]
        core.fill(result, math.nan if fold.averages else neutral(fold.combine, fold.dtype))

    inputs = _on_lanes(facts.post_inputs, r.post_stride, lanes)
    for sweep in facts.sweeps:
        outputs = dict.fromkeys(sweep.post.stores, dense_strides(lanes.sizes))
        post = FusedTiles(core, sweep.post, buffers, inputs, outputs, registers=registers)
        for chunk in lanes.tiles(core, r.used_core_num):
            post.run(chunk, room=lanes.room, make=fold_nothing)


class Reducer:
    """One core's buffers, and the steps that the kernels with something to fold share."""

    def __init__(self, core: Core, r: ReduceTilingData, facts: ReductionFacts) -> None:
        self._core, self._r, self._facts = core, r, facts
        pre = facts.pre.allocate(core, ceil_div(r.pre_buf_size, facts.pre_bytes), 1)
        self._post = facts.post.allocate(core, ceil_div(r.post_buf_size, facts.post_bytes), 1)
        self._rows = (pre[0], pre[facts.p_pre])
        self._bind = partial(
            FusedTiles,
            core,
            input_offsets=r.in_offset or None,
            output_offsets=r.out_offset or None,
            registers={},
            staging=Staging(core, r.staging_bytes) if facts.has_views else None,
        )
        self.lanes, slots = axes_of(r, facts)
        operands = Operands(core, r, facts, self.lanes, slots, pre, self._bind)
        self._folders: dict[bool, Tree | Search] = {}
        if facts.level_bytes:
            cache = core.alloc("cache", "ub", (r.cache_buf_ub_size,), "uint8")
            self._folders[False] = Tree(core, operands, cache)
        if facts.searches:
            spare = (pre[facts.p_pre :], self._post[facts.p_post :])
            self._folders[True] = Search(core, operands, *spare)

    def post(self, sweep: Sweep, lanes: Axes) -> FusedTiles:
        """The maps after a sweep's folds, on tiles of `lanes`."""
        r, facts = self._r, self._facts
        outputs: dict[int, Sequence[int]]
        outputs = dict.fromkeys(sweep.post.stores, dense_strides(lanes.sizes))
        if facts.has_views:
            outputs = _on_lanes(range(len(r.out_stride)), r.out_stride, lanes)
        inputs = _on_lanes(facts.post_inputs, r.post_stride, lanes)
        return self._bind(sweep.post, self._post, inputs, outputs)

    def fold_job(self, job: Tile, node: Node, result: View) -> None:
        """Fold all tiles of one job."""
        fold = self._facts.folds[node]
        partials = self._folders[fold.searches].fold_tiles(fold, job, 0, self._r.r_loop_cnt_total)
        self._conclude(fold, partials, result)

    def fold_share(self, fold: Fold, matrices: Sequence[str]) -> None:
        """Phase 1: this core's share of its job's tiles, into its row of workspace."""
        core, lanes = self._core, self.lanes
        number, row = divmod(core.index, self._r.r_group_cnt)
        job, strides = lanes.tile(number), dense_strides(lanes.sizes)
        first, stop = share(self._r.r_loop_cnt_total, self._r.r_group_cnt, row)
        partials = self._folders[fold.searches].fold_tiles(fold, job, first, int(stop - first))
        at = row * product(lanes.sizes) + offset_of(job.origin, strides)
        for matrix, dtype, known in zip(fold.matrices, fold.partials, partials):
            view = known
            if known.dtype != dtype:
                view = self._post[0].carve(known.shape, dtype)
                core.copy(view, known)
            core.store(matrices[matrix], at, view.strided(job.shape, lanes.pitches), strides)

    def columns(self) -> Axes:
        """Phase 2's chunks of outputs: as many as a pre buffer has room for in every row."""
        r, facts, sizes = self._r, self._facts, self.lanes.sizes
        row_bytes = align_down(r.pre_buf_size // r.r_group_cnt, facts.block_bytes)
        length = min(row_bytes // facts.partial_bytes, r.post_buf_size // facts.post_bytes)
        self._core.require(
            length > 0, f"{r.pre_buf_size} bytes cannot hold {r.r_group_cnt} rows of partials"
        )
        is_flat = not facts.post_inputs and not facts.has_views  # strides need whole rows
        return largest_tiles([product(sizes)] if is_flat else sizes, length)

    def fold_group(
        self, matrices: Sequence[str], columns: Axes, chunk: Tile, node: Node, result: View
    ) -> None:
        """Phase 2: the rows that a group has left in workspace, in one step."""
        core, fold = self._core, self._facts.folds[node]
        at = offset_of(chunk.origin, dense_strides(columns.sizes))
        length, rows = product(chunk.shape), []
        for matrix, dtype, buffer in zip(fold.matrices, fold.partials, self._rows):
            pitch = align_up(length, core.block_bytes // itemsize(dtype))
            rows.append(buffer.carve((self._r.r_group_cnt, pitch), dtype)[:, :length])
            core.load(rows[-1], matrices[matrix], at, (product(columns.sizes), 1))
        self._conclude(fold, self._folders[fold.searches].fold_rows(fold, rows), result)

    def _conclude(self, fold: Fold, partials: Sequence[View], buffer: View) -> None:
        """Turn what is known of all tiles into the fold's result."""
        result = buffer.carve(partials[-1].shape)
        self._core.copy(result, partials[-1])
        if fold.averages:
            self._core.map(np.multiply, result, result, self._r.inv_r_total)


def _on_lanes(
    positions: Iterable[int], strides: Iterable[Sequence[int]], lanes: Axes
) -> dict[int, Sequence[int]]:
    """Each tensor's strides along the kept axes, by its position."""
    return {at: each[0::2][: len(lanes.sizes)] for at, each in zip(positions, strides)}
