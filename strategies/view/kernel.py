"""The kernel of `view.strided`."""

from collections.abc import Sequence

from tilecore.plugin import (
    Core,
    FusedTiles,
    Grid,
    Node,
    Tile,
    View,
    ceil_div,
    itemsize,
    load_input,
    offset_of,
)
from tilecore.strategies.view.record import ViewFacts, ViewTilingData
from tilecore.strategies.view.windows import plane_bytes, row_pitches

_BYTES = ("bool", "int8", "uint8")  # Gather takes 16 bits or more


class Route:
    """One access's way between GM and the rows of a tile."""

    def __init__(self, core: Core, r: ViewTilingData, at: int, tensor: str, stage: View) -> None:
        self.core, self.tensor, self.stage = core, tensor, stage
        self.offset, self.strides = r.offsets[at], r.strides[at]
        self.width, self.lead, self.run_stride = r.widths[at], r.leads[at], r.run_strides[at]
        self.pitches, self.place = r.pitches[at], r.places[at]
        self.steps = [abs(stride) for stride in self.strides]  # DMA only goes forward
        self.planes: View | None = None  # its own and the later ones, if it may share its window
        self.spacing = 0  # between the stores of its window, if it may be the first of several

    def load_window(self, tile: Tile) -> None:
        if self.width > 0 and self.lead == 0:
            window, steps = self._window(tile), [*self.steps, 1]
            load_input(self.core, window, self.tensor, self._start(tile), steps)

    def load(self, tile: Tile, rows: View) -> None:
        if self.width > 0:
            self.core.copy(rows, self._elements(tile))
        else:
            load_input(self.core, rows, self.tensor, self._start(tile), self.steps)

    def store(self, tile: Tile, rows: View) -> None:
        if self.planes is not None and self.width > 1:
            self.core.copy(self.planes[0].strided(rows.shape, rows.strides), rows)
        elif self.width > 0:
            self.core.copy(self._elements(tile), rows)
        else:
            self.core.store(self.tensor, self._start(tile), rows, self.steps)

    def store_window(self, tile: Tile, pitches: Sequence[int]) -> None:
        if self.width > 0 and self.lead == 0:
            if self.planes is not None and self.spacing > 0:
                self._interleave(tile, self.planes, pitches)
            self.core.store(self.tensor, self._start(tile), self._window(tile), [*self.steps, 1])

    def _interleave(self, tile: Tile, planes: View, pitches: Sequence[int]) -> None:
        shape = [*tile.shape, (self.width - 1) // self.spacing + 1]
        first = self.place + _back(tile, self.pitches)
        window = self.stage.strided(shape, [*self.pitches, self.spacing], first)
        self.core.copy(window, planes.strided(shape, [*pitches, planes.strides[0]]))

    def _start(self, tile: Tile) -> int:
        """The tile's lowest element in GM."""
        return self.offset + offset_of(tile.origin, self.strides) - _back(tile, self.strides)

    def _window(self, tile: Tile) -> View:
        rows = [size if step > self.run_stride else 1 for size, step in zip(tile.shape, self.steps)]
        run = self.width + offset_of([n - m for n, m in zip(tile.shape, rows)], self.steps)
        pitches = [abs(pitch) for pitch in self.pitches]
        return self.stage.strided([*rows, run], [*pitches, 1], self.place)

    def _elements(self, tile: Tile) -> View:
        """The tile, as it lies in the window."""
        first = self.place + self.lead + _back(tile, self.pitches)
        return self.stage.strided(tile.shape, self.pitches, first)


def _back(tile: Tile, strides: Sequence[int]) -> int:
    """How far negative strides reach back from a tile's first element."""
    return offset_of([size - 1 for size in tile.shape], [max(0, -stride) for stride in strides])


def view_kernel(core: Core, r: ViewTilingData, facts: ViewFacts) -> None:
    if core.index >= r.used_cores:
        return
    buffers = facts.shared.allocate(core, r.buffer_elements, r.n_buffer_num)
    loaded = core.alloc("loaded", "ub", (r.in_bytes,), "uint8", r.n_buffer_num)
    stored = core.alloc("stored", "ub", (r.out_bytes,), "uint8", r.n_buffer_num)
    shape = facts.planes, plane_bytes(r, facts)
    planes = core.alloc("planes", "ub", shape, "uint8") if shape[1] else stored.carve(shape)
    registers: dict[Node, View] = {}
    for number in range(len(facts.sections)):
        _run_section(core, r, facts, number, buffers, loaded, stored, planes, registers)


def _run_section(
    core: Core,
    r: ViewTilingData,
    facts: ViewFacts,
    number: int,
    buffers: Sequence[View],
    loaded: View,
    stored: View,
    planes: View,
    registers: dict[Node, View],
) -> None:
    section = facts.sections[number]
    region = section.region
    loads: dict[Node, Route] = {}
    stores: list[Route] = []
    scalars: dict[int, int] = {}
    for at, operand in enumerate(facts.operands_of(section), section.start):
        if operand.is_scalar:
            scalars[operand.position] = r.offsets[at]
        elif operand.is_output:
            stage = stored.carve((r.out_bytes // operand.element_bytes,), operand.dtype)
            route = Route(core, r, at, region.output_names[operand.position], stage)
            if at in facts.followers or at + 1 in facts.followers:
                dtype = "float16" if operand.dtype in _BYTES else operand.dtype
                shape = (facts.planes, planes.shape[1] // itemsize(dtype))
                route.planes = planes.carve(shape, dtype)[len(stores) :]
            if at + 1 in facts.followers:
                route.spacing = r.leads[at + 1]
            stores.append(route)
        else:
            leaf = region.inputs[operand.position]
            stage = loaded.carve((r.in_bytes // operand.element_bytes,), operand.dtype)
            loads[leaf] = Route(core, r, at, leaf.tensor, stage)
    work = FusedTiles(core, region, buffers, input_offsets=scalars, registers=registers)
    lanes = ceil_div(core.block_bytes, region.narrowest)

    def run(tile: Tile) -> None:
        pitches, room = row_pitches(tile.shape, r.row_axes[number], lanes)

        def load(leaf: Node, view: View, spare: View | None) -> None:
            core.discard(view)
            loads[leaf].load(tile, view.strided(tile.shape, pitches))

        def store(port: int, view: View) -> None:
            stores[port].store(tile, view.strided(tile.shape, pitches))

        for route in loads.values():
            route.load_window(tile)
        work.compute((room,), load, store)
        for route in stores:
            route.store_window(tile, pitches)

    grid = Grid(r.shapes[number], r.tiles[number])
    for tile in grid.tiles(core, r.used_cores, r.first_cores[number]):
        run(tile)
