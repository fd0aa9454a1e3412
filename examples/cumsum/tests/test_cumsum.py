import numpy as np
import pytest
import tilecore_cumsum
from tilecore_cumsum.operators import CUMSUM

import tilecore as tc
from tilecore.testing import StrategyContract, assert_right

engine = tc.Engine([tilecore_cumsum])


class TestScan(StrategyContract):
    strategy = "scan"
    plugins = (tilecore_cumsum,)
    budget = 40


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_it_equals_numpy(axis):
    x = np.arange(5 * 700 * 33, dtype=np.int32).reshape(5, 700, 33) % 11
    (y,) = engine.run(engine.tile("cumsum", [x], attrs={"axis": axis}), x)
    np.testing.assert_array_equal(y, np.cumsum(x, axis))


def test_halves_are_summed_in_float32():
    x = np.ones(4096, np.float16)
    assert engine.run(engine.tile("cumsum", [x]), x)[0][-1] == 4096


@pytest.mark.parametrize("hw", ["ascend950", "ascend910b"])
def test_it_fuses_work_before_and_after(hw):
    share = tc.operator(lambda x: CUMSUM(np.abs(x), axis=0) - x, name="share")
    assert_right(engine.tile(share, [(700, 33)], "float16", hw))


def test_one_long_row_fills_the_cores():
    tiling = engine.tile("cumsum", [(500_000,)])
    assert (tiling.block_dim, tiling.schedule_mode) == (56, 1)
    assert_right(tiling)
    alone = engine.tile("cumsum", [(500_000,)], config={"split": False})
    assert engine.estimate(tiling).time_us < engine.estimate(alone).time_us / 2


def test_it_passes_the_audit_beyond_32_bits():
    assert engine.audit(engine.tile("cumsum", [(3, 2**31 + 5)])).ok
