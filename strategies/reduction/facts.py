"""The match: a graph of maps, folds and maps, as the facts that a kernel has compiled in."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import count

import attrs
import numpy as np

from tilecore.plugin import (
    COMBINE,
    ConfigError,
    Decline,
    FusedRegion,
    Graph,
    Hardware,
    Node,
    Switches,
    TileBuffer,
    align_up,
    at_launch,
    broadcast_shape,
    fuse,
    itemsize,
    kind_of,
    region,
    scratch_bytes,
    widened,
    with_rank,
)
from tilecore.strategies.matching import anchor_names, axis_flags, folded_axes
from tilecore.strategies.reduction.records import AXIS_SLOTS, ReductionSettings

SEARCHES = {"argmax": np.maximum, "argmin": np.minimum}
POSITION = "int64"
LEAST_PRICE = 4  # bytes reserved for an element, however narrow it is


@attrs.frozen
class Fold:
    node: Node
    combine: np.ufunc
    dtype: str  # of the values that it combines
    pre: FusedRegion
    matrices: tuple[int, ...] = ()  # where in `ReductionFacts.partials` a group leaves its own

    @property
    def result_buffer(self) -> int:
        """The buffer in which `pre` leaves a tile."""
        assert self.pre.program is not None
        return self.pre.program.instructions[-1].slot.buffer

    @property
    def searches(self) -> bool:
        """Whether its result is the position of the winner, not its value."""
        return self.node.op.name in SEARCHES

    @property
    def averages(self) -> bool:
        return self.node.op.name == "mean"

    @property
    def partials(self) -> tuple[str, ...]:
        """The dtypes of what it knows about each output part of the way."""
        return (self.dtype, POSITION) if self.searches else (self.dtype,)


@attrs.frozen
class Sweep:
    """One run of the kernel from start to finish: outputs, and the folds that they share."""

    folds: tuple[Fold, ...]
    post: FusedRegion


@attrs.frozen(kw_only=True, eq=False)
class ReductionFacts:
    # What the kernel runs.
    sweeps: tuple[Sweep, ...]
    folds: Mapping[Node, Fold]
    partials: tuple[str, ...]  # the dtype of each matrix of workspace, widest first
    searches: bool
    means: bool
    repeated_steps: int  # of `pre`, before its values meet positions
    block_bytes: int

    # How the shapes at launch give the pattern. Inputs are named by their positions.
    has_views: bool
    plain: bool  # one input is all there is, so it has the operands' shape and sets the outputs'
    folded: tuple[bool, ...]  # for each axis of the folds' operands
    keepdims: bool
    single: tuple[int, ...]
    pre_inputs: tuple[int, ...]  # those with strides in the record
    post_inputs: tuple[int, ...]
    input_count: int
    output_count: int
    fold_count: int
    feeds: tuple[bool, ...]  # [fold][input]: whether the operand's shape depends on the input
    least_shapes: tuple[int, ...]  # [fold][axis]: what `broadcast_to` makes of the operand
    axis_slots: int  # where inputs broadcast, each given axis may take two

    # The buffers that all folds and sweeps share, as the vendor divides UB.
    pre: FusedRegion  # p_pre tile-sized ones, then the extra ones that folding needs
    post: FusedRegion  # p_post output-sized ones, then those of a search
    post_in_use: FusedRegion  # those of p_post that the schedule needs
    scratch_bytes: int  # what the steps need beside them
    p_pre: int
    p_post: int
    load_bytes: int  # the narrowest element that is loaded into a tile
    transfer_bytes: int  # the narrowest of any transfer
    pre_bytes: int  # reserved for an element of a tile
    post_bytes: int  # and for an output
    level_bytes: int  # of a partial result in the cache; 0 if no fold uses the cache
    partial_bytes: int  # of the widest element in workspace
    workspace_bytes: int  # for each output and each core that shares it


def match_reduction(graph: Graph, hw: Hardware, config: ReductionSettings) -> ReductionFacts:
    nodes = _fold_nodes(graph)
    folded = _folded_axes(nodes)
    operands = [node.operands[0] for node in nodes]
    before = region(operands)[0]
    after = [leaf for leaf in region(graph.outputs)[0] if leaf.kind == "input"]
    shapers = [_ancestors(operand) for operand in operands]
    broadcasts = any(node.kind == "map" and node.op.shape for node in graph.nodes)
    plain = len(graph.inputs) == 1 and not (after or broadcasts or graph.has_views)
    single = [] if plain else [leaf for leaf in graph.inputs if leaf.single]
    before, after = ([leaf for leaf in leaves if leaf not in single] for leaves in (before, after))
    load_bytes = min((itemsize(leaf.dtype) for leaf in before), default=LEAST_PRICE)
    folds = [_fold(graph, node, hw, config.compute, plain, load_bytes) for node in nodes]
    sweeps = list(_sweeps(graph, folds, hw, config.compute))
    partials = _partials(sweeps)
    sweeps = [_with_matrices(sweep, partials) for sweep in sweeps]

    searches = any(fold.searches for fold in folds)
    pre, post = [fold.pre for fold in folds], [sweep.post for sweep in sweeps]
    p_pre, p_post = _reserved("p_pre", config.p_pre, pre), _reserved("p_post", config.p_post, post)
    pre_bytes, post_bytes = _widest(pre, LEAST_PRICE), _widest(post, _price(partials[0]))
    transferred = [*partials, *(node.dtype for node in (*after, *graph.outputs))]
    levels = [_price(fold.dtype) for fold in folds if not fold.searches]
    return ReductionFacts(
        sweeps=tuple(sweeps),
        folds={fold.node: fold for sweep in sweeps for fold in sweep.folds},
        partials=partials,
        searches=searches,
        means=any(fold.averages for fold in folds),
        repeated_steps=0 if searches or broadcasts else _before_positions(operands),
        block_bytes=hw.block_bytes,
        has_views=graph.has_views,
        plain=plain,
        folded=folded,
        keepdims=_keepdims(graph, folded),
        single=tuple(map(graph.inputs.index, single)),
        pre_inputs=() if plain else tuple(map(graph.inputs.index, before)),
        post_inputs=tuple(map(graph.inputs.index, after)),
        input_count=len(graph.inputs),
        output_count=len(graph.outputs),
        fold_count=len(folds),
        feeds=tuple(leaf in each for each in shapers for leaf in graph.inputs),
        least_shapes=_at_rank([_least_shape(each) for each in shapers], folded),
        axis_slots=AXIS_SLOTS if plain else _axis_slots(folded),
        pre=_shared(pre, "pre", p_pre, 3 if searches else 1, pre_bytes),
        post=_shared(post, "post", p_post, 3 if searches else 0, post_bytes),
        post_in_use=_shared(post, "post", _reserved("p_post", None, post), 0, post_bytes),
        scratch_bytes=_scratch(folds, post, hw),
        p_pre=p_pre,
        p_post=p_post,
        load_bytes=load_bytes,
        transfer_bytes=min(load_bytes, *map(itemsize, transferred)),
        pre_bytes=pre_bytes,
        post_bytes=post_bytes,
        level_bytes=max(levels, default=0),
        partial_bytes=_price(partials[0]),
        workspace_bytes=sum(map(_price, partials)),
    )


def _before_positions(operands: Sequence[Node]) -> int:
    leaves, maps = region(operands)
    later = {leaf for leaf in leaves if leaf.counted}
    for node in maps:
        if not later.isdisjoint(node.sources):
            later.add(node)
    return len(set(maps) - later) if later else 0


def _fold_nodes(graph: Graph) -> tuple[Node, ...]:
    nodes = graph.anchors
    if not nodes or any(node.kind != "fold" for node in nodes):
        raise Decline(
            f"it supports reductions, and this graph has {anchor_names(graph)}",
            kind="unrelated",
        )
    for node in nodes:
        if any(each.kind == "fold" for each in _ancestors(node.operands[0])):
            raise Decline(f"its {node.op.name} needs the result of another reduction")
    for name, output in zip(graph.output_names, graph.outputs):
        if not _folds_under(output):
            raise Decline(f"the output {name} depends on no reduction")
    return nodes


def _ancestors(node: Node) -> set[Node]:
    """The node, and all that its value or its shape depends on."""
    found, pending = {node}, [node]
    while pending:
        fresh = set(pending.pop().operands) - found
        found |= fresh
        pending += fresh
    return found


def _folds_under(output: Node) -> set[Node]:
    return {leaf for leaf in region([output])[0] if leaf.kind == "fold"}


def _folded_axes(nodes: Sequence[Node]) -> tuple[bool, ...]:
    """Operands line up from the right, as when they broadcast."""
    first, *others = map(folded_axes, nodes)
    for each in others:
        if each != first:
            raise Decline(
                f"its reductions must share their axes, but have {list(first)} and {list(each)}"
            )
    return axis_flags(first, max(node.operands[0].rank for node in nodes))


def _keepdims(graph: Graph, folded: Sequence[bool]) -> bool:
    """Whether values that meet a fold's result line up with its operand, or with the kept axes."""
    if _folds_come_first(folded):
        return True  # with no kept axis before a folded one, both are the same
    meeting = [output for output in graph.outputs if len(region([output])[0]) > 1]
    choices = {fold.params["keepdims"] for output in meeting for fold in _folds_under(output)}
    if len(choices) > 1:
        raise Decline("reductions whose results meet other values must agree on keepdims")
    return True in choices


@at_launch
def _folds_come_first(folded: Sequence[bool]) -> bool:
    return all(folded[: folded.count(True)])


@at_launch
def _axis_slots(folded: Sequence[bool]) -> int:
    return align_up(max(1, 2 * len(folded)), AXIS_SLOTS - 1) + 1


def _least_shape(shapers: Iterable[Node]) -> list[int]:
    fixed = [node.params["shape"] for node in shapers if node.op.name == "broadcast_to"]
    return broadcast_shape([[], *fixed])


@at_launch
def _at_rank(shapes: Sequence[Sequence[int]], folded: Sequence[bool]) -> tuple[int, ...]:
    """The shapes one after another, each with a size for every axis."""
    sizes: list[int] = []
    for shape in shapes:
        sizes += with_rank(shape, len(folded))
    return tuple(sizes)


def _fold(
    graph: Graph, node: Node, hw: Hardware, compute: str, plain: bool, load_bytes: int
) -> Fold:
    name, operand = node.op.name, node.operands[0]
    dtype = widened(node.operand_dtype or node.dtype)
    if name == "mean" and kind_of(operand.dtype) in ("int", "bool") and itemsize(operand.dtype) < 8:
        dtype = "int64"  # so that the sum is exact, and only the division rounds
    expand = False if plain or graph.has_views else None
    pre = fuse(graph, hw, compute, results={operand: dtype}, expand=expand, registers=not plain)
    pre = attrs.evolve(pre, narrowest=load_bytes)  # rows are padded for the loads alone
    return Fold(node, SEARCHES.get(name) or COMBINE[name], dtype, pre)


def _sweeps(graph: Graph, folds: Sequence[Fold], hw: Hardware, compute: str) -> Iterable[Sweep]:
    """Outputs that share no fold take turns, so that they can share buffers and workspace."""
    groups: list[set[Node]] = []
    for needed in map(_folds_under, graph.outputs):
        linked = [group for group in groups if group & needed]
        groups = [*(group for group in groups if group not in linked), needed.union(*linked)]
    for group in groups:
        post = fuse(
            graph,
            hw,
            compute,
            outputs=[at for at, node in enumerate(graph.outputs) if _folds_under(node) & group],
            made={node: widened(node.dtype) for node in group},
            expand=False if graph.has_views else None,
            switches=Switches(narrow_in_place=True),
        )
        yield Sweep(tuple(fold for fold in folds if fold.node in group), post)


def _partials(sweeps: Sequence[Sweep]) -> tuple[str, ...]:
    most: Counter[str] = Counter()
    for sweep in sweeps:
        most |= Counter(dtype for fold in sweep.folds for dtype in fold.partials)
    return tuple(sorted(most.elements(), key=itemsize, reverse=True))


def _with_matrices(sweep: Sweep, partials: Sequence[str]) -> Sweep:
    """Give each partial result of each fold a matrix of workspace."""
    free = {dtype: count(partials.index(dtype)) for dtype in partials}
    folds = (
        attrs.evolve(fold, matrices=tuple(next(free[dtype]) for dtype in fold.partials))
        for fold in sweep.folds
    )
    return Sweep(tuple(folds), sweep.post)


def _scratch(folds: Sequence[Fold], post: Sequence[FusedRegion], hw: Hardware) -> int:
    regions = [*post, *(fold.pre for fold in folds)]
    sizes = [each.with_scratch(hw, staged=True).scratch_bytes for each in regions]
    for fold in folds:
        ops = (fold.combine, np.where) if fold.searches else (fold.combine,)
        sizes.append(scratch_bytes(hw, *ops, dtype=fold.dtype, staged=True))
    return max(sizes)


def _price(dtype: str) -> int:
    return max(LEAST_PRICE, itemsize(dtype))


def _widest(regions: Sequence[FusedRegion], least: int) -> int:
    return max(least, *(buffer.element_bytes for each in regions for buffer in each.buffers))


def _reserved(name: str, given: int | None, regions: Sequence[FusedRegion]) -> int:
    needed = max(len(each.buffers) for each in regions)
    if given is not None and given < needed:
        raise ConfigError(f"{name} is {given}, but the schedule needs {needed}")
    return given or needed


def _shared(
    regions: Sequence[FusedRegion], name: str, reserved: int, extra: int, element_bytes: int
) -> FusedRegion:
    """Buffers of one size that serve each of the regions in turn. None is double-buffered."""
    buffers = tuple(
        TileBuffer(stem if number == 1 else f"{stem}{index}", element_bytes, moved=False)
        for stem, number in ((name, reserved), (f"{name}.ext", extra))
        for index in range(number)
    )
    return attrs.evolve(regions[0], buffers=buffers)
