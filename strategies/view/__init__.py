"""Elementwise work and pure movement on views."""

from collections.abc import Iterator, Mapping
from typing import Any

import attrs

from tilecore.plugin import (
    Decline,
    Graph,
    Hardware,
    KeyField,
    Layout,
    Shapes,
    Stage,
    Strategy,
    fuse,
    itemsize,
    layout_of,
    product,
    region,
    tile_count,
)
from tilecore.strategies.matching import require_only_maps
from tilecore.strategies.pacing import promising_splits
from tilecore.strategies.view.invariants import view_contradictions
from tilecore.strategies.view.kernel import view_kernel
from tilecore.strategies.view.planner import key_of, plan_view, spaces_of
from tilecore.strategies.view.record import (
    RANKS,
    Operand,
    Section,
    ViewFacts,
    ViewSettings,
    ViewTilingData,
)


class Strided(Strategy[ViewFacts, ViewSettings, ViewTilingData]):
    """Boxes of tensors that are sliced, reversed, transposed or joined.

    for section in the outputs:         # those of one shape
        for tile in this core's share:   # the last along each axis takes what is left
            load the windows            # dense runs of GM, for accesses without contiguous rows
            for step in the schedule:
                load or pick an input, compute, or store or place an output
            store the windows
    """

    name = "view.strided"
    priority = -10  # the last resort, after plugins too
    takes_views = True
    record = ViewTilingData
    settings = ViewSettings
    key = (KeyField("rank", RANKS, bits=8),)
    plan = staticmethod(plan_view)
    kernel = staticmethod(view_kernel)
    contradictions = staticmethod(view_contradictions)

    def match(self, graph: Graph, hw: Hardware, config: ViewSettings) -> ViewFacts:
        require_only_maps(graph)
        reads_all = set(graph.inputs) <= set(region(graph.outputs)[0])
        if not graph.has_views and len(graph.sections) == 1 and reads_all:
            raise Decline("it supports views, or outputs of several shapes", kind="unrelated")
        tensors = [*(node.tensor for node in graph.inputs), *graph.output_names]

        def operand(position: int, is_output: bool = False, is_scalar: bool = False) -> Operand:
            dtype = (graph.outputs if is_output else graph.inputs)[position].dtype
            tensor = tensors.index(tensors[position + is_output * len(graph.inputs)])
            return Operand(position, tensor, dtype, itemsize(dtype), is_output, is_scalar)

        sections: list[Section] = []
        operands: list[Operand] = []
        followers: list[int] = []
        planes = 0
        for outputs in graph.sections:
            work = fuse(graph, hw, config.compute, outputs=outputs, expand=False)
            work = work.with_scratch(hw, staged=True)
            start = len(operands)
            operands += [operand(position) for position in work.loads]
            operands += [operand(position, is_scalar=True) for position in work.scalars]
            operands += [operand(position, is_output=True) for position in work.stores]
            sections.append(Section(work, start, len(operands)))
            for at in range(len(operands) - len(work.stores) + 1, len(operands)):
                if operands[at].tensor == operands[at - 1].tensor:
                    followers.append(at)
                    planes = max(planes, len(work.stores))
        shared = sections[0].region.widened_for([section.region for section in sections])
        return ViewFacts(
            tuple(sections), tuple(operands), shared, hw.block_bytes, tuple(followers), planes
        )

    def layout(self, facts: ViewFacts, tiling_key: int) -> Layout:
        if not 0 <= tiling_key < len(RANKS):
            raise Decline(f"the tiling key is 0 to {len(RANKS) - 1}, not {tiling_key}")
        return layout_of(
            self.record,
            axes=RANKS[tiling_key],
            sections=len(facts.sections),
            accesses=len(facts.operands),
        )

    def expected_key(self, r: ViewTilingData, facts: ViewFacts) -> int:
        return key_of(len(r.shapes[0]))

    def expected_sizes(self, shapes: Shapes, facts: ViewFacts) -> Mapping[str, Any]:
        return attrs.asdict(spaces_of(shapes, facts))

    def candidates(
        self, shapes: Shapes, facts: ViewFacts, hw: Hardware, config: ViewSettings
    ) -> Iterator[dict[str, int]]:
        sizes = [product(shape) for shape in spaces_of(shapes, facts).shapes]
        moved = sum(
            size * operand.element_bytes
            for size, section in zip(sizes, facts.sections)
            for operand in facts.operands_of(section)
        )
        most = facts.shared.capacity(hw, 2)
        yield {"n_buffer_num": 1}
        for part in (2, 4, 8, 16):
            yield {"n_buffer_num": 2, "tile_elements": max(1, most // part)}
        for cores, tiles in promising_splits(moved, hw, config.max_cores):
            elements = min(most, sum(sizes) // (cores * tiles)) + 1
            yield {"n_buffer_num": 2, "max_cores": cores, "tile_elements": elements}

    def stages(self, shapes: Shapes, r: ViewTilingData, facts: ViewFacts) -> Iterator[Stage]:
        yield "the outputs' pieces", shapes.outputs
        yield "each section, on merged axes", r.shapes

    def describe(self, r: ViewTilingData, facts: ViewFacts) -> Iterator[str]:
        for section, shape, tile in zip(facts.sections, r.shapes, r.tiles):
            axis = next((at for at, size in enumerate(shape) if size != 1), len(shape) - 1)
            widths = r.widths[section.start : section.stop]
            yield (
                f"{list(shape[axis:])} is cut into {tile_count(shape, tile)} tiles of "
                f"{list(tile[axis:])}; {sum(map(bool, widths))} of its {len(widths)} loads "
                "and stores are rearranged in UB"
            )


STRATEGIES = (Strided(),)
