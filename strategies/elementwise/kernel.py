"""The kernel of `elementwise`."""

from tilecore.plugin import Core, Runner, share
from tilecore.strategies.elementwise.planner import ElementwiseFacts, EleWiseParam

_DTYPE_OF_WIDTH = {1: "uint8", 2: "uint16", 4: "uint32", 8: "uint64"}


def elementwise_kernel(core: Core, r: EleWiseParam, facts: ElementwiseFacts) -> None:
    tiles = r.num_per_block * r.block_num + r.tail_block_cnt
    if core.index >= r.block_num:
        return
    program, spare = facts.program, facts.temp_bytes
    buffers = []
    for name, buffer in zip(facts.names, program.buffers):
        copies = r.n_buffer_num if buffer.transferred else 1
        dtype = _DTYPE_OF_WIDTH[buffer.element_bytes]
        buffers.append(core.alloc(name, "ub", (r.tiled_cnt,), dtype, copies))
        spare -= 0 if buffer.transferred else buffer.element_bytes
    if spare:
        core.alloc("reserved", "ub", (r.tiled_cnt, spare), "uint8")
    runner = Runner(core, program, buffers)

    def tile(at: int, length: int) -> None:
        runner.run(
            (length,),
            lambda leaf, view, _: core.load(view, leaf.name, at),
            lambda port, view: core.store(facts.outputs[port], at, view),
        )

    for number in core.loop(*share(tiles, r.block_num, core.index)):
        tile(number * r.tiled_cnt, r.tiled_cnt)
    if r.tail_elem_cnt and core.index == r.block_num - 1:
        tile(tiles * r.tiled_cnt, r.tail_elem_cnt)
