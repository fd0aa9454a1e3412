"""The kernel of `broadcast.single_split`."""

from functools import partial

from tilecore.plugin import (
    Core,
    Node,
    Runner,
    View,
    offset_of,
    product,
    unravel,
)
from tilecore.strategies.broadcast.planner import BroadcastFacts, BroadcastTilingData


def broadcast_kernel(core: Core, r: BroadcastTilingData, facts: BroadcastFacts) -> None:
    if core.index >= r.used_core_num or not product(r.max_bro_shape):
        return
    program, split = facts.program, r.ub_split_idx
    buffers = [
        core.alloc(
            f"buffer{index}",
            "ub",
            (r.per_buf_bytes,),
            "uint8",
            facts.copies
            if index < len(program.buffers) and program.buffers[index].transferred
            else 1,
        )
        for index in range(facts.phys_nodes)
    ]
    runner = Runner(core, program, buffers)
    held = {}
    for position, dtype in facts.registers:
        leaf = facts.inputs[position]
        held[leaf] = core.alloc(leaf.name, "reg", (), dtype)
        core.load(held[leaf], leaf.name, 0)
    strides = dict(zip(facts.inputs, r.input_strides))
    inner = tuple(r.max_bro_shape[split + 1 : r.rank])

    def load(place: list[int], leaf: Node, view: View, spare: View | None) -> None:
        at, steps = offset_of(place, strides[leaf]), strides[leaf][split : r.rank]
        if spare is None or all(steps):
            core.load(view, leaf.name, at, steps)
        else:
            # Without NDDMA, load each element once and expand it in UB.
            source = spare.carve([size if step else 1 for size, step in zip(view.shape, steps)])
            core.load(source, leaf.name, at, steps)
            core.copy(view, source)

    def store(place: list[int], port: int, view: View) -> None:
        steps = r.output_strides[port]
        core.store(facts.outputs[port], offset_of(place, steps), view, steps[split : r.rank])

    first = core.index * (r.main_tiles - 1) + min(core.index, r.main_core_num)
    count = r.main_tiles if core.index < r.main_core_num else r.main_tiles - 1
    grid = [*r.max_bro_shape[:split], r.ub_outer]
    for tile in core.loop(first, first + count):
        place = unravel(tile, grid)
        length = r.ub_tail if place[-1] == r.ub_outer - 1 else r.ub_factor
        place[-1] = place[-1] * r.ub_factor
        runner.run((length, *inner), partial(load, place), partial(store, place), held)
