"""The default tilings of folds take only steps that the chips have, in the UB that they leave."""

import numpy as np
import pytest

import tilecore as tc
from tests.support import CHIPS, assert_right

SHAPES = [((100000, 7), 1), ((4096, 4096), 0), ((2, 300000), 1), ((600, 100000), 1)]
each_chip = pytest.mark.parametrize("hw", CHIPS[:2])


@each_chip
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "int32"])
@pytest.mark.parametrize(("op", "name"), [("reduce_max", "axes"), ("argmax", "axis")])
def test_reductions(op, name, dtype, hw):
    for shape, axis in SHAPES:
        assert tc.audit(tc.tile(op, [shape], dtype, hw, {name: axis}), strict=True).faults == ()


@each_chip
@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_every_regime_of_rows(dtype, hw):
    tilings = [tc.tile("softmax", [shape], dtype, hw, {"axis": axis}) for shape, axis in SHAPES]
    assert len({each.strategy for each in tilings}) >= 3
    for tiling in tilings:
        assert tc.audit(tiling, strict=True).faults == ()


@each_chip
def test_a_row_that_fills_ub_is_streamed_unless_its_tile_is_set(hw):
    shape = (600, tc.hardware(hw).usable_ub_bytes // 12 - 64)  # x, the result and a temporary
    default = tc.tile("softmax", [shape], hw=hw)
    assert default.strategy == "rowwise.streamed" and tc.audit(default, strict=True).ok
    pinned = tc.tile("softmax", [shape], hw=hw, config={"tile_rows": 1})
    assert pinned.strategy == "rowwise.resident" and tc.audit(pinned).ok
    assert {fault.rule for fault in tc.audit(pinned, strict=True).faults} == {"instruction"}


def test_positions_beyond_int32_are_counted_in_int64():
    assert tc.audit(tc.tile("argmax", [(2**31 + 5,)], "float16")).ok


def test_a_group_finds_a_late_position():
    x = np.zeros(300000, "float32")
    x[-2:] = 1
    tiling = tc.tile("argmax", [x])
    assert tiling.data.r_group_cnt and tc.run(tiling, x)[0] == 299998
    assert_right(tiling)
