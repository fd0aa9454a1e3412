"""Fused regions on a tensor that a kernel sees as a matrix, whatever its real axes are.

The gather and FFT families cut rows and columns without regard to those axes. So an input that
broadcasts is loaded in a few boxes, and repeated within UB.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol, TypeVar

import attrs

from tilecore.plugin import (
    Core,
    Decline,
    FusedRegion,
    FusedTiles,
    Graph,
    Hardware,
    KeyField,
    Layout,
    Node,
    Settings,
    Shapes,
    Strategy,
    Tile,
    View,
    broadcast_shape,
    c_field,
    dense_strides,
    fuse,
    itemsize,
    layout_of,
    load_input,
    product,
    unravel,
    with_rank,
)

T = TypeVar("T")
RUNS = 4  # of axes: an input lacks the first and the third, and has the second and the fourth


@attrs.frozen
class MatrixData:
    broadcast_runs: Sequence[Sequence[int]] = c_field(
        "int64",
        "loads",
        RUNS,
        when="loads",
        doc="for each fused input, the sizes of the runs of axes that it lacks, has, lacks and has",
    )


def runs_last(record: type, fields: list["attrs.Attribute[T]"]) -> list["attrs.Attribute[T]"]:
    """A record's `field_transformer`, so that its other fields lie alike under both keys."""
    return sorted(fields, key=lambda field: field.name == "broadcast_runs")


@attrs.frozen
class Fused:
    """The work that makes an operand of the anchor, or the outputs from its result."""

    node: Node
    rank: int
    sources: tuple[int, ...]  # positions of the inputs that an operand is made from
    dense: FusedRegion
    broadcasting: FusedRegion  # with one more buffer, if it has `loads`
    loads: tuple[int, ...]  # none for a plain transfer
    first: int  # the place of `loads` in `broadcast_runs`

    def region(self, broadcasts: bool) -> FusedRegion:
        return self.broadcasting if broadcasts else self.dense

    def shape(self, shapes: Shapes) -> Sequence[int]:
        """Of an operand."""
        if len(self.sources) == 1 and len(shapes.inputs[self.sources[0]]) == self.rank:
            return shapes.inputs[self.sources[0]]
        return with_rank(broadcast_shape([shapes.inputs[at] for at in self.sources]), self.rank)


class Fuser:
    """Makes the regions around one anchor. Each may have `buffers` of the kernel's own.

    Those are a name, the bytes for each element, and whether the buffer is loaded or stored.
    `ops` and `staged` say what scratch the kernel's own steps need, as for `scratch_bytes`.
    """

    def __init__(
        self, graph: Graph, hw: Hardware, compute: str, *ops: object, staged: bool = False
    ) -> None:
        self._ops, self._staged = ops, staged
        self._graph, self._hw, self._compute = graph, hw, compute
        self.loads = 0

    def before(self, node: Node, dtype: str, name: str, *buffers: tuple[str, int, bool]) -> Fused:
        region = self._fuse(name, results={node: dtype})
        return self._fused(node, dtype, _sources(node), region, buffers)

    def between(
        self, anchor: Node, node: Node, dtype: str, name: str, *buffers: tuple[str, int, bool]
    ) -> Fused:
        """From one anchor's result to `node`, an operand of the next."""
        region = self._fuse(name, {node: dtype}, {anchor: anchor.dtype}, direct=False)
        return self._fused(node, dtype, [], region, buffers)

    def after(self, anchor: Node, dtype: str, *buffers: tuple[str, int, bool]) -> Fused:
        return self._fused(anchor, dtype, [], self._fuse("after", held={anchor: dtype}), buffers)

    def _fuse(
        self,
        name: str,
        results: dict[Node, str] | None = None,
        held: dict[Node, str] | None = None,
        direct: bool = True,
    ) -> FusedRegion:
        graph, hw, compute = self._graph, self._hw, self._compute
        return fuse(
            graph, hw, compute, results=results, held=held, name=name, expand=False, direct=direct
        )

    def _fused(
        self,
        node: Node,
        dtype: str,
        sources: Sequence[Node],
        region: FusedRegion,
        buffers: Sequence[tuple[str, int, bool]],
    ) -> Fused:
        inputs, loads = self._graph.inputs, region.loads if region.program else ()
        region = attrs.evolve(region, narrowest=min(region.narrowest, itemsize(dtype)))
        for name, size, moved in buffers:
            region = region.with_buffer(name, size, moved=moved, first=True)
        region = region.with_scratch(self._hw, *self._ops, staged=self._staged)
        broadcasting = region.with_scratch(self._hw, *self._ops, staged=True)
        if loads:
            widest = max(itemsize(inputs[at].dtype) for at in loads)
            broadcasting = broadcasting.with_buffer(f"repeated for {node.name}", widest, moved=True)
        first, self.loads = self.loads, self.loads + len(loads)
        positions = tuple(map(inputs.index, sources))
        return Fused(node, node.rank, positions, region, broadcasting, loads, first)


def _sources(operand: Node) -> list[Node]:
    """The inputs whose shapes broadcast to the operand's."""
    nodes = [operand]
    for node in nodes:
        nodes += [each for each in node.operands if each not in nodes]
    return [node for node in nodes if node.kind == "input"]


def output_shape(shapes: Shapes, elements: int) -> Sequence[int]:
    """The shape of the outputs, which must be no larger than the anchor's result."""
    for shape in shapes.outputs:
        if product(shape) != elements:
            raise Decline(f"it makes {elements} elements, but an output has {product(shape)}")
    return shapes.outputs[0]


def broadcast_runs(
    shapes: Shapes, regions: Sequence[Fused], fulls: Sequence[Sequence[int]]
) -> list[list[int]]:
    """The record's field, for regions on tensors of these shapes. Empty if nothing broadcasts."""
    found: list[list[int]] = []
    broadcasts = False
    for region, full in zip(regions, fulls):
        for position in region.loads:
            runs = _runs(shapes.inputs[position], full, position)
            broadcasts = broadcasts or runs[0] * runs[2] > 1
            found.append(runs)
    return found if broadcasts else found[:0]


def _runs(shape: Sequence[int], full: Sequence[int], position: int) -> list[int]:
    runs, run = [1] * RUNS, RUNS - 1
    if product(shape) == product(full) or product(full) == 0:
        runs[run] = product(full)
        return runs
    sizes = with_rank(shape, len(full))
    for axis in range(len(full) - 1, -1, -1):
        back = axis - len(full)
        if full[axis] != 1 and (sizes[back] == 1) == (run % 2 == 1):
            run -= 1
        if run < 0 or (sizes[back] != 1 and sizes[back] != full[axis]):
            raise Decline(f"input {position} does not broadcast in {RUNS} runs of axes or fewer")
        runs[run] *= full[axis]
    if runs[1] * runs[3] != product(shape):
        raise Decline(f"input {position} has more axes than the tensor that it is fused with")
    return runs


class MatrixFacts(Protocol):
    @property
    def loads(self) -> int: ...


F = TypeVar("F", bound=MatrixFacts)
S = TypeVar("S", bound=Settings)
R = TypeVar("R", bound=MatrixData)


class MatrixStrategy(Strategy[F, S, R]):
    """Under tiling key 1 a fused input broadcasts, and the record has `broadcast_runs`."""

    key = (KeyField("broadcast"),)

    def layout(self, facts: F, tiling_key: int) -> Layout:
        return layout_of(self.record, loads=facts.loads if tiling_key == 1 else 0)

    def expected_key(self, r: R, facts: F) -> int:
        return int(len(r.broadcast_runs) > 0)


class MatrixTiles:
    """Runs a region on tiles of up to `elements`, of a matrix with `columns`.

    A tile with one axis is part of a row. In UB, rows lie as far apart as those of `view`.
    """

    def __init__(
        self, core: Core, r: MatrixData, fused: Fused, columns: int, elements: int, copies: int
    ) -> None:
        self._core, self._fused, self._columns = core, fused, columns
        self._runs = r.broadcast_runs[fused.first : fused.first + len(fused.loads)]
        region = fused.region(len(self._runs) > 0)
        self._buffers = region.allocate(core, elements, copies)
        self._names = [each.name for each in region.buffers]
        strides = [(columns, 1)] * len(region.stores)
        self._work = FusedTiles(core, region, self._buffers, output_strides=strides)

    def carve(self, name: str, shape: Sequence[int], dtype: str | None = None) -> View:
        """A tile in one of the kernel's own buffers, by default in the dtype of the operand."""
        return self._buffers[self._names.index(name)].carve(shape, dtype or self._fused.node.dtype)

    def load(self, tile: Tile, view: View, held: dict[Node, View] | None = None) -> View:
        """Make a tile of the operand in `view`, which is returned."""
        self._work.run(tile, held, room=view.shape, make=self._loader(tile), into=view)
        return view

    def gather(self, view: View, width: int, indices: View, rows: int, offset: int) -> View:
        """The same for the rows that `indices` name, as `Core.gather`. Nothing may broadcast."""

        def pick(leaf: Node, room: View) -> None:
            self._core.gather(room[:, :width], leaf.tensor, indices, rows, self._columns, offset)

        self._work.run(Tile((0, 0), view.shape), make=pick, into=view)
        return view

    def store(self, tile: Tile, view: View) -> None:
        """Make a tile of the outputs from the anchor's result in `view`."""
        self._work.run(tile, {self._fused.node: view}, room=view.shape, make=self._loader(tile))

    def _loader(self, tile: Tile) -> Callable[[Node, View], None]:
        (row, column), shape = tile

        def load(leaf: Node, room: View) -> None:
            if len(self._runs) > 0:
                position = self._fused.dense.inputs.index(leaf)
                runs = self._runs[self._fused.loads.index(position)]
                if runs[0] * runs[2] > 1:
                    self._repeat(room, leaf.tensor, tile, runs)
                    return
            at, strides = row * self._columns + column, (self._columns, 1)[-len(shape) :]
            load_input(self._core, room[..., : shape[-1]], leaf.tensor, at, strides)

        return load

    def _repeat(self, room: View, tensor: str, tile: Tile, runs: Sequence[int]) -> None:
        """The input is a smaller matrix, and each box of the tile repeats a rectangle of it."""
        across = [max(1, min(n, self._columns // by)) for n, by in zip(runs, dense_strides(runs))]
        down = [size // part for size, part in zip(runs, across)]
        length, pitch = across[1] * across[3], room.shape[-1]
        spare = self._buffers[-1].carve((room.size,), room.dtype)
        for y, row, tall in _boxes(tile.origin[0], product(tile.shape[:-1]), down):
            for x, column, wide in _boxes(tile.origin[1], tile.shape[-1], across):
                height, width = tall[1] * tall[3], wide[1] * wide[3]
                gap = length if width == length else pitch
                rows = spare.strided((height, width), (gap, 1))
                self._core.load(rows, tensor, row * length + column, (length, 1))
                pitches = [*(by * pitch for by in dense_strides(tall)), *dense_strides(wide)]
                repeats = (0, tall[3] * gap, 0, gap, 0, wide[3], 0, 1)
                box = room.strided([*tall, *wide], pitches, y * pitch + x)
                self._core.copy(box, spare.strided([*tall, *wide], repeats))


def _boxes(start: int, count: int, runs: Sequence[int]) -> Iterator[tuple[int, int, list[int]]]:
    """Cut a range into boxes of `runs`: each one's place in it, place in the input, and shape."""
    done = 0
    while done < count:
        origin, box, size, whole = unravel(start + done, runs), [1] * RUNS, 1, True
        for axis in reversed(range(RUNS)):
            if whole:
                box[axis] = int(min(runs[axis] - origin[axis], (count - done) // size))
                size, whole = size * box[axis], box[axis] == runs[axis]
        yield done, origin[1] * runs[3] + origin[3], box
        done += size
