"""A fused region: the elementwise work before or after an anchor, or alone, and the UB it takes."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

import attrs

from tilecore.graph.graph import Graph, Node, region
from tilecore.graph.lowering import on_chip
from tilecore.graph.ordering import Switches
from tilecore.graph.schedule import Program, schedule
from tilecore.kernel.core import Core
from tilecore.kernel.instructions.budget import program_scratch
from tilecore.kernel.view import View
from tilecore.values.arith import align_down, align_up, ceil_div
from tilecore.values.dtypes import itemsize
from tilecore.values.errors import Decline
from tilecore.values.hardware import Hardware


@attrs.frozen
class TileBuffer:
    """A UB buffer that grows with the tile."""

    name: str
    element_bytes: int
    moved: bool  # loaded into or stored from, so it has several copies
    first: bool = False  # allocated before the others


@attrs.frozen(kw_only=True)
class FusedRegion:
    """What `fuse` makes, for a strategy's facts.

    A planner asks it what fits, and a kernel lets it allocate. Both read `buffers`.
    """

    program: Program | None  # none for a plain transfer
    buffers: tuple[TileBuffer, ...]  # the program's, then any others
    loads: tuple[int, ...]  # the positions of the inputs that it loads tile by tile
    scalars: tuple[int, ...]  # and of those that it keeps in registers
    stores: tuple[int, ...]  # the positions of the outputs that it stores
    narrowest: int  # bytes of the narrowest element that is loaded, stored or a result
    inputs: tuple[Node, ...] = attrs.field(repr=False)
    output_names: tuple[str, ...] = attrs.field(repr=False)
    compute: str
    scratch_bytes: int = 0  # UB that the budget leaves free for its steps; no buffer has it

    moved_bytes: int = attrs.field(init=False)  # for each element, in one copy of the moved buffers
    kept_bytes: int = attrs.field(init=False)  # and in the others
    thinnest: int = attrs.field(init=False)  # bytes for each element in the smallest buffer

    @moved_bytes.default
    def _moved_bytes(self) -> int:
        return sum(each.element_bytes for each in self.buffers if each.moved)

    @kept_bytes.default
    def _kept_bytes(self) -> int:
        return sum(each.element_bytes for each in self.buffers if not each.moved)

    @thinnest.default
    def _thinnest(self) -> int:
        return min((each.element_bytes for each in self.buffers), default=self.narrowest)

    def element_bytes(self, copies: int) -> int:
        """UB for each element of a tile."""
        return copies * self.moved_bytes + self.kept_bytes

    def lanes(self, hw: Hardware) -> int:
        """The elements to pad a row to, so that it starts on a block in every transfer."""
        return ceil_div(hw.block_bytes, self.narrowest)

    def ub_bytes(self, hw: Hardware, elements: int, copies: int) -> int:
        """The UB that is enough for tiles of `elements`."""
        whole = align_up(elements, ceil_div(hw.block_bytes, self.thinnest))
        return whole * self.element_bytes(copies) + self.scratch_bytes

    def capacity(
        self, hw: Hardware, copies: int, reserved: int = 0, beside: "FusedRegion | None" = None
    ) -> int:
        """The most elements in a tile, when `reserved` bytes of UB go to something else.

        A region `beside` this one has buffers for tiles of the same size.
        """
        room = hw.usable_ub_bytes - reserved - self.scratch_bytes
        element_bytes, thinnest = self.element_bytes(copies), self.thinnest
        if beside is not None:
            room -= max(0, beside.scratch_bytes - self.scratch_bytes)
            element_bytes += beside.element_bytes(copies)
            thinnest = min(thinnest, beside.thinnest)
        return align_down(max(0, room) // max(1, element_bytes), ceil_div(hw.block_bytes, thinnest))

    def allocate(self, core: Core, elements: int, copies: int, unit: int = 0) -> list[View]:
        """Reserve `buffers` for tiles of up to `elements`. Use `carve` to see one as a tile."""
        views = {}
        for index, each in sorted(enumerate(self.buffers), key=lambda pair: not pair[1].first):
            size, count = elements * each.element_bytes, copies if each.moved else 1
            views[index] = core.alloc(each.name, "ub", (size,), "uint8", count, unit)
        return [views[index] for index in range(len(self.buffers))]

    def with_scratch(
        self, hw: Hardware, *ops: Any, staged: bool = False, tight: bool = False
    ) -> "FusedRegion":
        """Leave free what its steps need on the chip, and the kernel's own maps of `ops`.

        The arguments are as for `scratch_bytes`. An input that is expanded counts as staged.
        """
        steps = self.program.instructions if self.program else ()
        staged = staged or any(step.spare is not None for step in steps)
        staged = staged or any(self.inputs[at].counted for at in self.loads)
        size = program_scratch(hw, self.program, ops, staged, tight)
        return attrs.evolve(self, scratch_bytes=size)

    def with_buffer(
        self, name: str, element_bytes: int, *, moved: bool = False, first: bool = False
    ) -> "FusedRegion":
        """Budget and allocate one of the kernel's own buffers too. It is last in `buffers`."""
        own = TileBuffer(name, element_bytes, moved, first)
        return attrs.evolve(self, buffers=(*self.buffers, own))

    def widened_for(self, others: Sequence["FusedRegion"]) -> "FusedRegion":
        """With buffers that each of `others` can use too, when they run one after another."""
        regions = (self, *others)
        buffers = []
        for column in zip_longest(*(each.buffers for each in regions)):
            uses = [each for each in column if each is not None]
            size, moved = max(each.element_bytes for each in uses), any(each.moved for each in uses)
            buffers.append(attrs.evolve(uses[0], element_bytes=size, moved=moved))
        scratch_bytes = max(each.scratch_bytes for each in regions)
        return attrs.evolve(self, buffers=tuple(buffers), scratch_bytes=scratch_bytes)

    def uniform(self, count: int, element_bytes: int, name: str = "buffer") -> "FusedRegion":
        """Divide UB into `count` buffers of one size, as the vendor's templates do."""
        moved = {index for index, each in enumerate(self.buffers) if each.moved}
        buffers = (TileBuffer(f"{name}{n}", element_bytes, n in moved) for n in range(count))
        return attrs.evolve(self, buffers=tuple(buffers))


def fuse(
    graph: Graph,
    hw: Hardware,
    compute: str = "float32",
    *,
    outputs: Sequence[int] | None = None,
    results: Mapping[Node, str] | None = None,
    held: Mapping[Node, str] | None = None,
    made: Mapping[Node, str] | None = None,
    name: str = "buffer",
    expand: bool | None = None,
    direct: bool = False,
    dedicated: bool = False,
    registers: bool = True,
    switches: Switches | None = None,
) -> FusedRegion:
    """The elementwise work that ends in the graph's outputs, or in those at positions `outputs`.

    Work before an anchor ends in `results` instead, which stay in UB. Work after one starts from
    values that the kernel has `held` on chip, or that are `made` in a buffer when they are needed.
    All three give each node's dtype on chip. Inputs of one element go to `registers`.

    Buffers are called `name` and a number. With `expand`, which is the default on chips without
    NDDMA, inputs broadcast through a spare buffer. With `direct`, a region that computes nothing
    is a plain transfer, and has no buffers. With `dedicated`, as in ATVC, each input and output
    has a buffer of its own name, and nothing broadcasts.
    """
    results, held, made = results or {}, held or {}, made or {}
    if outputs is None:
        outputs = () if results else range(len(graph.outputs))
    stored = [graph.outputs[position] for position in outputs]
    ends, dtypes = [*stored, *results], [*(node.dtype for node in stored), *results.values()]
    leaves = [leaf for leaf in region(ends, held)[0] if leaf not in held and leaf not in made]
    for leaf in leaves:
        if leaf.kind != "input":
            raise Decline(f"it fuses elementwise work only, not {leaf.op.name}")

    plain = direct and len(ends) == 1 and ends[0].dtype == dtypes[0]
    plain = plain and (ends[0] in leaves if results else held.get(ends[0]) == dtypes[0])
    scalars = (
        [] if dedicated or plain or not registers else [leaf for leaf in leaves if leaf.single]
    )
    loads = [leaf for leaf in leaves if leaf not in scalars]
    program, buffers = None, []
    if not plain:
        if expand is None:
            expand = not dedicated and not hw.dma.nddma_axes
        program = schedule(
            ends,
            compute=compute,
            dtypes=dtypes,
            held={**held, **{leaf: on_chip(leaf.dtype, compute) for leaf in scalars}},
            loaded_as=made,
            expand=loads if expand else (),
            dedicated=dedicated,
            # A result must still be in its buffer when the last one is ready.
            switches=switches or Switches(early_stores=not results or len(ends) == 1),
        )
        names = [f"{name}{index}" for index in range(len(program.buffers))]
        if dedicated:
            names = _own_names(program, [graph.output_names[position] for position in outputs])
        buffers = [
            TileBuffer(called, each.element_bytes, each.transferred)
            for called, each in zip(names, program.buffers)
        ]
    return FusedRegion(
        program=program,
        buffers=tuple(buffers),
        loads=tuple(map(graph.inputs.index, loads)),
        scalars=tuple(map(graph.inputs.index, scalars)),
        stores=tuple(outputs),
        narrowest=min(map(itemsize, [*dtypes, *(leaf.dtype for leaf in loads)])),
        inputs=graph.inputs,
        output_names=graph.output_names,
        compute=compute,
    )


def _own_names(program: Program, outputs: Sequence[str]) -> list[str]:
    names = {}
    for step in program.instructions:
        if step.kind == "load":
            names[step.slot.buffer] = step.value
        elif step.kind == "store" and step.port < len(outputs):
            names[step.slot.buffer] = outputs[step.port]
        else:
            names.setdefault(step.slot.buffer, f"temp{step.slot.buffer}.{step.slot.dtype}")
    return [name for _, name in sorted(names.items())]
