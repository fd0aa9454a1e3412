"""The cube's operands on their way into L1: as they are, or through a prologue in UB."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import attrs

from tilecore.plugin import (
    Core,
    Decline,
    FusedRegion,
    FusedTiles,
    Graph,
    Grid,
    Hardware,
    Node,
    Staging,
    Tile,
    View,
    align_up,
    at_launch,
    ceil_div,
    cut_tile,
    dense_strides,
    fuse,
    itembits,
    itemsize,
    kind_of,
    largest,
    largest_cut,
    offset_of,
    product,
    promote,
    region,
    staging_bytes,
    widened,
)
from tilecore.strategies.cube import CubeRules, even_block, staged_elements
from tilecore.strategies.cube_unit import stage_start

STAGING_BYTES = 4096
REPEATS = 8  # a factor has room for this part of a piece; a larger one makes the pieces smaller


@attrs.frozen
class Operand:
    prologue: FusedRegion  # a plain transfer, if it has no program
    dtype: str  # in L1
    reads: tuple[int, ...]  # the positions of its inputs, with the largest first
    # The others, such as scales, are loaded without their repeats, and broadcast as operands.
    factors: tuple[FusedRegion, ...] = ()
    piece: int = 0  # elements that a vector core prepares at a time
    ub_bytes: int = 0
    staged: bool = False  # UB does not reach L1, so blocks pass through workspace
    source_bits: int = 0  # of an element of its largest input
    cost: int = 0  # bytes that the vector unit writes for each element

    @property
    def buffers(self) -> object:
        """Operands that are equal in this can share a `Feeder`."""
        regions = (self.prologue, *self.factors)
        sizes = [[(each.element_bytes, each.moved) for each in work.buffers] for work in regions]
        return self.dtype, self.piece, sizes


def operand_of(
    graph: Graph, hw: Hardware, rules: CubeRules, node: Node, dtype: str, ub_bytes: int, label: str
) -> Operand:
    """`node` in L1 as `dtype`. A prologue gets up to `ub_bytes` of each vector core.

    `label` starts the names of its buffers, where several operands have prologues.
    """
    leaves, maps = region([node])
    if any(each.op.shape is not None for each in maps):
        raise Decline(f"an operand may not be made by broadcasting alone, as {node} is")
    if len(leaves) > 1:  # else an export would depend on the rank
        leaves.sort(key=lambda leaf: (leaf.single, -leaf.rank, itemsize(leaf.dtype)))
    is_native = _dequantises_in_halves(leaves, maps, dtype)
    held = {leaf: dtype if is_native else widened(leaf.dtype) for leaf in leaves[1:]}
    # Buffers of their own let the next piece be loaded while this one is computed.
    ending_in = partial(fuse, graph, hw, "native" if is_native else "float32", dedicated=True)
    factors = [_named(ending_in(results={x: to}), f"{label}{x.name} ") for x, to in held.items()]
    prologue = _named(ending_in(results={node: dtype}, held=held, direct=True), label)
    reads = tuple(map(graph.inputs.index, leaves))
    if prologue.program is None:
        return Operand(prologue, dtype, reads)

    def used(elements: int) -> int:
        own = sum(work.ub_bytes(hw, elements // REPEATS, rules.copies) for work in factors)
        return own + prologue.ub_bytes(hw, elements, rules.copies)

    least = hw.block_bytes * (REPEATS if factors else 1)
    piece = (ub_bytes - used(0)) // (used(least) - used(0)) * least
    if piece <= 0:
        raise Decline(f"computing {node} needs {used(least)} bytes of ub, but has {ub_bytes}")
    cost = 0.0
    for step in prologue.program.instructions:
        repeats = any(isinstance(arg, Node) for arg in step.args)
        factor = hw.costs.broadcast_factor if repeats else 1
        cost += step.op.cost * itemsize(step.slot.dtype) * factor if step.op else 0
    bits, staged = itembits(leaves[0].dtype), not rules.linked
    return Operand(
        prologue, dtype, reads, tuple(factors), piece, used(piece), staged, bits, round(cost)
    )


def _dequantises_in_halves(leaves: Sequence[Node], maps: Sequence[Node], dtype: str) -> bool:
    """Small integers, offset and scaled in float16 as numpy does: a third of float32's work."""
    steps = all(x.op.name in ("cast", "add", "subtract", "multiply") for x in maps)
    halves = {dtype, *(x.dtype for x in maps)} == {"float16"}
    is_small = all(x.dtype in ("int8", "uint8", "int4", "float16") for x in leaves)
    return steps and halves and is_small and leaves[0].dtype != "float16"


def check_forward(strides: Sequence[int]) -> None:
    """For a tensor that passes through no UB, where it could be reversed."""
    if min(strides) < 0:
        raise Decline("the cube's loads and stores cannot walk backward")


def staging_size(hw: Hardware) -> int:
    """The UB for strides that no transfer can follow. They are rare here, so it is small."""
    return min(STAGING_BYTES, staging_bytes(hw))


def stagings(core: Core, size: int) -> list[Staging | None]:
    """One for each vector core, unless `size` is 0."""
    return [Staging(core, size, unit) if size else None for unit in range(core.vectors)]


def keeps_values(source: str, target: str) -> bool:
    """Whether `target` is wider, and holds every value of `source`."""
    if target in ("bool", "int4") or (itemsize(target) == 1 and kind_of(target) == "float"):
        return False
    if kind_of(source) != kind_of(target):
        return itemsize(source) == 1 and kind_of(source) != "float"
    if kind_of(source) == "float" and itemsize(source) == 1:
        return largest(source) <= largest(target)
    is_narrower = itemsize(source) < itemsize(target) or source == "int4"
    return is_narrower and promote(source, target) == target


def peeled(node: Node) -> tuple[Node, bool]:
    """What lies behind transposes and casts that change no value, and whether it is transposed."""
    transposed = False
    while True:
        if node.op.name == "transpose":
            if not _swaps_last_two(node.params["axes"]):
                axes = list(node.params["axes"])
                raise Decline(f"an operand may have its last two axes swapped, but not {axes}")
            transposed = not transposed
        elif node.op.name != "cast" or not keeps_values(node.operands[0].dtype, node.dtype):
            return node, transposed
        node = node.operands[0]


@at_launch
def _swaps_last_two(axes: tuple[int, ...]) -> bool:
    return list(axes) == [*range(len(axes) - 2), len(axes) - 1, len(axes) - 2]


class Feeder:
    """Fills views of L1 with blocks of an operand, of up to `size` elements."""

    def __init__(
        self,
        core: Core,
        rules: CubeRules,
        operand: Operand,
        name: str,
        size: int,
        staging: Sequence[Staging | None],
    ) -> None:
        self._core, self._stage, self._size = core, f"staged {name}", size
        self._staging = staging if operand.piece or not rules.on_cube else [None]
        sizes = [(operand.prologue, operand.piece)]
        sizes += [(work, operand.piece // REPEATS) for work in operand.factors]
        self._buffers = [
            [work.allocate(core, elements, rules.copies, unit) for work, elements in sizes]
            for unit in range(core.vectors if operand.piece else 1)
        ]
        if operand.staged and size:
            core.workspace(self._stage, staged_elements(rules, core.blocks, size), operand.dtype)

    def begin(
        self, operand: Operand, strides: Mapping[int, Sequence[int]], offsets: Mapping[int, int]
    ) -> None:
        """Turn to an operand with the same buffers, whose inputs lie so."""
        core, regions = self._core, (operand.prologue, *operand.factors)
        self._operand, self._strides = operand, strides
        self._lanes = ceil_div(core.block_bytes, min([work.narrowest for work in regions]))
        self._units = [
            [
                FusedTiles(
                    core,
                    work,
                    own,
                    strides,
                    input_offsets=offsets,
                    unit=unit,
                    staging=self._staging[unit],
                )
                for work, own in zip(regions, buffers)
            ]
            for unit, buffers in enumerate(self._buffers)
        ]

    def prepare(self, block: Tile, turn: int) -> None:
        """Compute a `staged` operand's block. Do it a turn ahead, or the cube will wait."""
        start = stage_start(self._core, self._size, turn)
        self.store(block, self._stage, start, dense_strides(block.shape))

    def store(self, block: Tile, tensor: str, offset: int, strides: Sequence[int]) -> None:
        """Compute a block into workspace."""
        for corner, view in self._computed(block):
            self._core.store(tensor, offset + offset_of(corner, strides), view, strides)

    def fill(self, view: View, origin: Sequence[int], turn: int) -> None:
        block = Tile(origin, view.shape)
        if self._operand.staged:
            self._core.load(view, self._stage, stage_start(self._core, self._size, turn))
        elif self._operand.piece:
            for corner, done in self._computed(block):
                box = tuple([slice(at, at + size) for at, size in zip(corner, done.shape)])
                self._core.copy(view[box], done)
        else:
            self._units[0][0].run(block, into=view)

    def _computed(self, block: Tile) -> Iterator[tuple[Sequence[int], View]]:
        """The pieces of a block in UB, with their corners. The vector cores take turns."""
        operand, units, outer = (
            self._operand,
            len(self._units),
            len(block.origin) - len(block.shape),
        )
        pieces, small = (
            _pieces(block.shape, self._lanes, operand.piece, units),
            operand.piece // REPEATS,
        )
        if any(self._unrepeated(work, pieces.tile(0).shape)[2] > small for work in operand.factors):
            pieces = _pieces(block.shape, self._lanes, small, units)
        for first in range(0, pieces.count, units):
            for unit in range(units):
                if first + unit < pieces.count:
                    corner, shape = pieces.tile(first + unit)
                    inner = [at + more for at, more in zip(block.origin[outer:], corner)]
                    yield corner, self._piece(unit, [*block.origin[:outer], *inner], shape)

    def _piece(self, unit: int, origin: Sequence[int], shape: tuple[int, ...]) -> View:
        (prologue, *factors), held = self._units[unit], {}
        for work, tiles in zip(self._operand.factors, factors):
            own, pitches, size = self._unrepeated(work, shape)
            (view,) = tiles.run(Tile(origin, own), room=(size,), pitches=pitches)
            whole = own if own[-1] == 1 else _room(own, self._lanes)
            held[work.inputs[work.loads[0]]] = view.strided(whole, pitches)
        (view,) = prologue.run(Tile(origin, shape), held, room=_room(shape, self._lanes))
        return view[..., : shape[-1]]

    def _unrepeated(
        self, factor: FusedRegion, shape: Sequence[int]
    ) -> tuple[tuple[int, ...], list[int], int]:
        """A factor's part of a piece: its shape, and its pitches and elements in UB."""
        steps = self._strides[factor.loads[0]][-len(shape) :]
        own = tuple([size if step else 1 for size, step in zip(shape, steps)])
        room = _room(own, self._lanes)
        if own[-1] == 1 and steps[-2] == 1:  # a column, which lies in GM as a row
            room = (*_room(own[:-1], self._lanes), 1)
        return own, dense_strides(room), product(room)


def _named(work: FusedRegion, label: str) -> FusedRegion:
    """Each region has a `temp1`, and the audit tells buffers apart by their names."""
    buffers = (attrs.evolve(each, name=label + each.name) for each in work.buffers)
    return attrs.evolve(work, buffers=tuple(buffers))


def _room(shape: Sequence[int], lanes: int) -> tuple[int, ...]:
    return (*shape[:-1], align_up(shape[-1], lanes))


def _pieces(shape: Sequence[int], lanes: int, most: int, units: int) -> Grid:
    """Pieces of up to `most` elements, with padded rows, so that each unit gets as much."""
    rooms = _room(shape, lanes)
    count = align_up(ceil_div(product(rooms), most), units)
    share = align_up(ceil_div(product(rooms), max(1, count)), max(lanes, rooms[-1]))
    split, factor = largest_cut(rooms, min(most, max(lanes, share)))
    factor = even_block(rooms[split], factor, lanes if split == len(shape) - 1 else 1)
    return Grid(shape, cut_tile(rooms, split, factor))
