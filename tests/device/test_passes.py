"""Batched loops log exactly what plain ones do."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tilecore as tc
from tests.support import BIG_CHIPS, as_strategy
from tilecore.device.dry import record
from tilecore.engine.tiling import launch_of
from tilecore.plugin import lookup


def assert_same_steps(tiling):
    batched, plain = (record(launch_of(tiling), batched=flag) for flag in (True, False))
    assert batched.faults == plain.faults == ()
    for core in range(tiling.block_dim):
        assert list(batched.replay(core)) == list(plain.replay(core))
    return batched, plain


@pytest.mark.parametrize("hw", BIG_CHIPS)
@pytest.mark.parametrize("shapes", [[(20011,)] * 2, [(7, 5, 301), (5, 1)], [(3, 1, 2500), (4, 1)]])
def test_built_in_kernels(shapes, hw):
    chip = {"base": hw, "ub_bytes": 4096, "vector_cores": 5}
    batched, plain = assert_same_steps(tc.tile("add", shapes, "float16", chip))
    assert len(list(batched.steps())) < len(list(plain.steps()))


@given(st.integers(1, 5), st.integers(0, 9), st.integers(1, 4))
def test_nested_ragged_loops_with_branches(blocks, rows, every):
    def kernel(core):
        view = core.alloc("tile", "ub", (16,), "float32")
        for row in core.loop(core.index, rows):
            for column in core.loop(row % every, row + 1):
                length = min(16, 3 * column + 1)
                if (row + column) % every == 0 or core.index == 2:
                    core.load(view[:length], "x", row * 16 + lookup((5, 0, 9), column % 3))
            core.fill(view[: max(row, 4)], 0)

    engine = tc.Engine([as_strategy(kernel, blocks)], installed=False)
    assert_same_steps(engine.tile("exp", [(999,)], strategy="fixed"))
