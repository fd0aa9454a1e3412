"""What a stencil's kernel has compiled in: its stages, their windows and the halo."""

from collections.abc import Sequence

import attrs

from tilecore.plugin import (
    ConfigError,
    Graph,
    Hardware,
    TileBuffer,
    align_down,
    align_up,
    itemsize,
    on_chip,
)
from tilecore.strategies.window.stencil.planner import StencilFacts, StencilSettings
from tilecore.strategies.window.stencil.stages import Reach, Stage, periodic_axes, stages_of


def stencil_facts(graph: Graph, hw: Hardware, config: StencilSettings) -> StencilFacts:
    stages = stages_of(graph, hw, config.compute)
    periodic = periodic_axes(graph, stages)
    loads = [stage for stage in stages if stage.work is None]
    moved = [*graph.outputs, *(stage.nodes[0] for stage in loads)]
    unit = max(1, hw.block_bytes // min(itemsize(node.dtype) for node in moved))
    stages = [_in_whole_blocks(each, unit) if each.work is None else each for each in stages]
    windows, stage_windows = _windows(stages, graph, config.compute, 1 in periodic)
    needed = sum(each.element_bytes for each in windows if not each.moved)
    if config.temp_bytes is not None and config.temp_bytes != needed:
        if config.temp_bytes < needed:
            raise ConfigError(f"temp_bytes is {config.temp_bytes}, but the schedule needs {needed}")
        windows.append(TileBuffer("reserved", config.temp_bytes - needed, False))
    rows, columns = (max(s.reach[a].high - s.reach[a].low for s in stages) for a in (0, 1))
    regions = [stage.work for stage in stages if stage.work]
    scratch = max(each.with_scratch(hw, staged=True).scratch_bytes for each in regions)
    return StencilFacts(
        stages=tuple(stages),
        periodic=periodic,
        compute=config.compute,
        windows=attrs.evolve(regions[-1], buffers=tuple(windows), scratch_bytes=scratch),
        stage_windows=tuple(stage_windows),
        images=tuple(graph.inputs.index(stage.nodes[0]) for stage in loads),
        extra_rows=tuple(stage.reach[0].extra for stage in loads),
        extra_columns=tuple(stage.reach[1].extra for stage in loads),
        unit=unit,
        halo_rows=rows,
        halo_columns=align_up(columns, unit),
    )


def _in_whole_blocks(stage: Stage, unit: int) -> Stage:
    down, across = stage.reach
    grown = Reach(align_down(across.low, unit), align_up(across.high, unit), across.extra)
    return attrs.evolve(stage, reach=(down, grown))


def _windows(
    stages: Sequence[Stage], graph: Graph, compute: str, columns_wrap: bool
) -> tuple[list[TileBuffer], list[tuple[int, ...]]]:
    """Each stage keeps its result in a window of its own. Scratch windows are shared."""
    windows: list[TileBuffer] = []
    scratch: list[int] = []

    def own(name: str, cell_bytes: int, transferred: bool) -> int:
        repeats = sum(each.name.rstrip("'") == name for each in windows)
        windows.append(TileBuffer(name + "'" * repeats, cell_bytes, transferred))
        return len(windows) - 1

    def shared(position: int, cell_bytes: int) -> int:
        if position == len(scratch):
            scratch.append(own(f"temp{position}", 0, False))
        window = windows[scratch[position]]
        windows[scratch[position]] = TileBuffer(
            window.name, max(window.element_bytes, cell_bytes), False
        )
        return scratch[position]

    assigned = []
    for number, stage in enumerate(stages):
        node, is_last = stage.nodes[0], stage is stages[-1]
        if stage.work is None:
            taken = [own(node.name, itemsize(node.dtype), True)]
            if columns_wrap:
                taken.append(shared(0, itemsize(node.dtype)))
            if (dtype := on_chip(node.dtype, compute)) != node.dtype:
                taken.append(own(f"{node.name}.{dtype}", itemsize(dtype), False))
        else:
            steps = stage.work.program.instructions if stage.work.program else ()
            ports = {step.slot.buffer: step.port for step in steps if step.kind == "store"}
            taken = []
            for index, buffer in enumerate(stage.work.buffers):
                if index in ports:
                    name = graph.output_names[ports[index]] if is_last else f"stage{number}"
                    taken.append(own(name, buffer.element_bytes, is_last))
                else:
                    taken.append(
                        shared(sum(each in scratch for each in taken), buffer.element_bytes)
                    )
        assigned.append(tuple(taken))
    return windows, assigned
