"""The kernel of `broadcast.single_split`."""

from functools import partial

from tilecore.plugin import (
    Core,
    Node,
    Runner,
    View,
    broadcast_strides,
    ceil_div,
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
    if core.index == 0:
        _require_agreement(core, r, facts)


def _require_agreement(core: Core, r: BroadcastTilingData, facts: BroadcastFacts) -> None:
    """The record says several things twice, and a kernel on the board may rely on either."""
    full, split = r.max_bro_shape, r.ub_split_idx
    core.require(0 <= split < r.rank <= len(full), f"axis {split} of {r.rank} is cut")
    for name, given, implied in (
        ("ub_outer", r.ub_outer, ceil_div(full[split], r.ub_factor)),
        ("total_tiles", r.total_tiles, product(full[:split]) * r.ub_outer),
        ("total_tiles", r.total_tiles, (r.main_tiles - 1) * r.used_core_num + r.main_core_num),
        ("used_core_num", r.used_core_num, min(r.used_core_num, core.blocks)),
        ("main_core_num", r.main_core_num, min(r.main_core_num, r.used_core_num)),
        ("num_inputs", r.num_inputs, len(facts.inputs)),
        ("num_outputs", r.num_outputs, len(facts.outputs)),
        *(("output_shapes", shape, full) for shape in r.output_shapes),
    ):
        core.require(given == implied, f"{name} is {given}, but the other fields imply {implied}")
    for shape, strides in zip(
        (*r.input_shapes, *r.output_shapes), (*r.input_strides, *r.output_strides)
    ):
        fits = all(size in (1, whole) for size, whole in zip(shape, full))
        core.require(fits, f"the shape {list(shape)} does not broadcast to {list(full)}")
        implied = broadcast_strides(shape)
        core.require(list(strides) == implied, f"strides {list(strides)} should be {implied}")
