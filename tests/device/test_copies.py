"""Double buffering: where a buffer turns to its next copy, and what is lost there."""

import numpy as np
import pytest

import tilecore as tc
from tests.device.test_rules import tiling_of
from tests.support import rules
from tilecore.engine.execution import sound_log
from tilecore.sync import synchronised
from tilecore.sync.listing import Next, walk
from tilecore.values.report import DeviceError

N, TILES = 64, 6


def half_filled_once(count, constant, loop):
    def kernel(core):
        both = core.alloc("both", "ub", (2, N), "float32", count)
        result = core.alloc("result", "ub", (N,), "float32", 2)
        core.fill(both[constant], 1)
        for tile in core.loop(0, TILES) if loop == "classes" else range(TILES):
            core.load(both[1 - constant], "x", tile * N)
            core.map(np.multiply, result, both[0], both[1])
            core.store("out0", tile * N, result)

    return tiling_of(kernel, size=N * TILES)


@pytest.mark.parametrize("loop", ["classes", "range"])
@pytest.mark.parametrize("constant", [0, 1])
@pytest.mark.parametrize("count", [2, 3])
def test_half_of_a_double_buffer_that_is_filled_once_is_lost(count, constant, loop):
    tiling = half_filled_once(count, constant, loop)
    (fault,) = tc.check(tiling).faults
    assert fault.rule == "undefined" and f"'both' has {count} copies" in fault.message
    with pytest.raises(DeviceError):
        tc.run(tiling, np.ones(N * TILES, np.float32))
    assert tc.check(half_filled_once(1, constant, loop)).ok


def test_it_is_lost_too_where_each_pass_loads_for_the_next():
    def kernel(core):
        both = core.alloc("both", "ub", (2, N), "float32", 2)
        result = core.alloc("result", "ub", (N,), "float32")
        core.fill(both[1], 1)
        core.load(both[0], "x", 0)
        for tile in core.loop(0, TILES):
            core.map(np.multiply, result, both[0], both[1])
            core.store("out0", tile * N, result)
            if tile + 1 < TILES:
                core.load(both[0], "x", (tile + 1) * N)

    assert rules(tc.audit(tiling_of(kernel, size=N * TILES))) == {"undefined"}


def test_a_refill_turns_at_its_first_write_and_every_reading_follows():
    def kernel(core):
        both = core.alloc("both", "ub", (2, N), "float32", 2)
        result = core.alloc("result", "ub", (N,), "float32")
        for tile in core.loop(0, TILES):
            core.fill(both[1], 1)
            core.load(both[0], "x", tile * N)
            core.map(np.multiply, result, both[0], both[1])
            core.store("out0", tile * N, result)

    tiling = tiling_of(kernel, size=N * TILES)
    assert tc.check(tiling).ok
    turning = [each.step.kind for each in sound_log(tiling).replay(0) if each.step.turns]
    assert turning == ["fill"] * TILES
    statements = list(walk(synchronised(tiling).items))
    assert [str(each) for each in statements if isinstance(each, Next)] == ["next both"]


def test_columns_that_lie_between_those_read_are_no_refill():
    def kernel(core):
        rows = core.alloc("rows", "ub", (4, 16), "float32", 2)
        for left in (0, 8):
            core.load(rows[:, left : left + 8], "x", left, (16, 1))
            core.map(np.multiply, rows[:, left : left + 8], rows[:, left : left + 8], 1)
        core.store("out0", 0, rows)

    assert tc.check(tiling_of(kernel)).ok


def test_classes_of_passes_that_run_out_of_order_lose_nothing():
    shapes = [(1, 8, 1200, 64)] * 3
    assert tc.audit(tc.tile("flash_attention", shapes, "float16", attrs={"causal": True})).ok
