"""A small strategy that uses a region before an anchor and one after it, in each of their forms."""

import attrs
import numpy as np
import pytest

import tilecore as tc
from tests.support import BIG_CHIPS
from tilecore import plugin as tp
from tilecore.testing import assert_batches, assert_right

DOUBLE = tp.Primitive(
    "double", lambda x: x + x, shape=lambda x: x, rounding="sum", exact=True, reads_all=True
)


@attrs.frozen
class Record:
    shape: list = tp.c_field("int64", 3)
    tile: list = tp.c_field("int64", 3)
    strides: list = tp.c_field("int64", 4, 3)


@attrs.frozen
class Budget:
    elements: int = tp.c_field("int64")
    ub_bytes: int = tp.c_field("int64")


class Doubling(tp.Strategy):
    """Doubles tiles that are short on every axis."""

    name, record = "doubling", Record
    pitched = direct = made = False

    def match(self, graph, hw, config):
        (node,) = graph.anchors
        before = tp.fuse(graph, hw, results={node.operands[0]: "float32"}, direct=self.direct)
        how = {"made" if self.made else "held": {node: "float32"}}
        after = tp.fuse(graph, hw, name="after", direct=self.direct, **how)
        return node, before.with_buffer("own", 4, first=True), after

    def plan(self, shapes, facts, hw, config):
        strides = [tp.broadcast_strides(tp.with_rank(shape, 3)) for shape in shapes.inputs]
        strides = tp.padded(strides, 4, [0] * 3)
        return tp.Plan(Record(shape=shapes.outputs[0], tile=[2, 3, 32], strides=strides), 3)

    def kernel(self, core, r, facts):
        node, first, last = facts
        room, registers = (tuple(r.tile), {})
        layout = {"room": (192,), "pitches": (96, 32, 1)} if self.pitched else {"room": room}
        *buffers, own = first.allocate(core, 192, 2)
        before = tp.FusedTiles(core, first, buffers, r.strides, registers=registers)
        stores = [tp.dense_strides(r.shape)] * len(last.stores)
        buffers = last.allocate(core, 192, 2)
        after = tp.FusedTiles(core, last, buffers, r.strides, stores, registers=registers)
        own = own.carve(layout["room"], "float32")
        for tile in tp.Grid(r.shape, r.tile).tiles(core, core.blocks):
            (terms,) = before.run(tile, into=own if self.direct else None, **layout)
            if self.made:
                after.run(tile, make=lambda _, to, x=terms: core.map(np.add, to, x, x), **layout)
            else:
                core.map(np.add, own, terms, terms)
                after.run(tile, {node: own}, **layout)


def tiled(function, shapes, dtype, hw, **form):
    engine = tc.Engine([type("Form", (Doubling,), form)()])
    return engine.tile(tc.operator(function, name="f"), shapes, dtype, hw, strategy="doubling")


@pytest.mark.parametrize("hw", BIG_CHIPS)
@pytest.mark.parametrize("form", [None, "pitched", "direct", "made"])
@pytest.mark.parametrize("other", [(5, 7, 41), (41,), (7, 1), (5, 7, 1), (5, 1, 41)])
def test_inputs_broadcast_before_and_after_an_anchor(hw, form, other):
    def function(x, y, scale):
        doubled = DOUBLE(x * scale + y)
        return doubled * y + scale, doubled

    options = {form: True} if form else {}
    tiling = tiled(function, [(5, 7, 41), other, ()], "float32", hw, **options)
    assert_right(tiling)
    assert_batches(tiling)


@pytest.mark.parametrize("hw", BIG_CHIPS)
def test_a_region_without_steps_is_a_plain_transfer(hw):
    tiling = tiled(lambda x: DOUBLE(x), [(5, 7, 41)], "float32", hw, direct=True)
    assert [buffer.name for buffer in tiling.buffers] == ["own"]
    assert_right(tiling)


@pytest.mark.parametrize("hw", BIG_CHIPS)
def test_the_budget_is_what_the_kernel_allocates(hw):
    class Full(tp.Strategy):
        """Allocates for the largest tile."""

        name, record = "full", Budget

        def match(self, graph, hw, config):
            return attrs.evolve(tp.fuse(graph, hw), scratch_bytes=512)

        def plan(self, shapes, region, hw, config):
            size = region.capacity(hw, 2)
            assert region.ub_bytes(hw, size + 1, 2) > hw.usable_ub_bytes
            return tp.Plan(Budget(elements=size, ub_bytes=region.ub_bytes(hw, size, 2)), 1)

        def kernel(self, core, r, region):
            region.allocate(core, r.elements, 2)

    op = tc.operator(lambda x, y: np.where(x > y, np.exp(x), y), name="f")
    tiling = tc.Engine([Full()]).tile(op, [(9, 9), (9,)], "float16", hw, strategy="full")
    used = sum(buffer.bytes * buffer.count for buffer in tiling.buffers)
    assert used + 512 == tiling.data.ub_bytes <= tc.hardware(hw).usable_ub_bytes


def test_unrelated_reasons_come_last_whatever_their_words():
    def declining(name, priority, error):
        def match(self, graph, hw, config):
            raise error

        return type("D", (Doubling,), {"name": name, "priority": priority, "match": match})()

    far = declining("no.far", 2, tp.Decline("it is for others", kind="unrelated"))
    near = declining("no.near", 1, tp.Decline("it serves up to 3 rows"))
    with pytest.raises(tc.TilecoreError, match=r"no\.near.*\n.*no\.far"):
        tc.Engine([far, near]).tile("exp", [(4,)], strategy="no")


@pytest.mark.parametrize("hw", BIG_CHIPS)
def test_tensors_are_walked_from_any_offset(hw):
    swap = tp.Primitive("swap", lambda x: np.roll(x, 5, 0), shape=lambda x: x, exact=True)

    class Swapping(Doubling):
        """Stores each half of the rows in the place of the other."""

        def kernel(self, core, r, facts):
            node, first, last = facts
            buffers = first.allocate(core, 192, 2), last.allocate(core, 192, 2)
            for source, target in ((0, 205), (205, 0)):
                before = tp.FusedTiles(core, first, buffers[0], [(41, 1)], input_offsets=[source])
                after = tp.FusedTiles(
                    core, last, buffers[1], (), [(41, 1)], output_offsets=[target]
                )
                for tile in tp.Grid([5, 41], [2, 32]).tiles(core, core.blocks):
                    after.run(tile, {node: before.run(tile, room=(2, 32))[0]}, room=(2, 32))

    op, engine = tc.operator(lambda x: swap(-x) + 1, name="f"), tc.Engine([Swapping()])
    x = np.arange(410, dtype=np.float32).reshape(10, 1, 41)
    (y,) = engine.run(engine.tile(op, [x], hw=hw, strategy="doubling"), x)
    np.testing.assert_array_equal(y, 1 - np.roll(x, 5, 0))
