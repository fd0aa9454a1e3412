"""The estimate is what a plain replay of every pass gives."""

from collections import defaultdict
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tilecore as tc
from tests.support import BIG_CHIPS, as_strategy
from tilecore.cost.model import Model
from tilecore.cost.timeline import replay
from tilecore.device.dry import record
from tilecore.engine.tiling import launch_of
from tilecore.engine.timing import timeline

FEW_CORES = {"vector_cores": 6, "cube_cores": 3, "ub_bytes": 32768, "l2_bytes": 2**18}
CALLS = [
    ("gelu", [(300007,)], {}),
    ("add", [(37, 5, 3001), (5, 1)], {}),
    ("reduce_sum", [(3, 200000)], {"attrs": {"axes": [1]}}),
    ("softmax", [(50, 9000)], {}),
    ("matmul", [(700, 900), (900, 500)], {"attrs": {"activation": "gelu"}}),
    ("matmul", [(40, 9000), (9000, 50)], {"config": {"split_k": 3}}),
    ("flash_attention", [(1, 2, 600, 64)] * 3, {"attrs": {"causal": True}}),
    ("gather", [(5000, 96), (3000,)], {}),
]


def finish(spans):
    return max((span.end_us + span.latency_us for span in spans), default=0)


@pytest.mark.parametrize("hw", BIG_CHIPS)
@pytest.mark.parametrize(("op", "inputs", "more"), CALLS)
def test_the_timeline_of_a_built_in_kernel_ends_at_its_estimate(op, inputs, more, hw):
    tiling = tc.tile(op, inputs, "float16", {"base": hw, **FEW_CORES}, **more)
    found = tc.estimate(tiling)
    lines = [timeline(tiling, core, 10**6) for core in range(len(found.core_us))]
    assert max(finish(line.spans) for line in lines) == pytest.approx(found.time_us, rel=1e-5)
    assert found.bound_us <= found.time_us

    lanes = defaultdict(list)
    for span in lines[found.busiest_core].spans:
        if span.step.kind != "barrier":
            lanes[span.pipe, span.unit].append(span)
    for spans in lanes.values():
        assert all(a.end_us <= b.start_us + 1e-9 for a, b in pairwise(spans))
    for pipe, us in found.pipes.items():
        busy = [sum(s.duration_us for s in spans) for (p, _), spans in lanes.items() if p == pipe]
        assert max(busy, default=0) == pytest.approx(us)


@given(st.integers(1, 7), st.integers(0, 18), st.integers(1, 4), st.integers(1, 3))
def test_ragged_loops_with_branches_on_more_blocks_than_cores(blocks, rows, every, copies):
    def kernel(core):
        tile = core.alloc("tile", "ub", (4096,), "float32", copies)
        total = core.alloc("total", "ub", (4096,), "float32", 2)
        for row in core.loop(core.index, rows):
            core.fill(total, 0)
            for column in core.loop(row % every, row + 1):
                length = 4096 if (row + column) % every else 512
                core.load(tile[:length], "x", 0)
                core.copy(total[:length], tile[:length])
            if row % 3 or core.index == 2:
                core.store("out0", 0, total)

    engine = tc.Engine([as_strategy(kernel, blocks)], installed=False)
    hw = tc.hardware(vector_cores=3)
    model = Model(record(launch_of(engine.tile("exp", [(4096,)], hw=hw, strategy="fixed"))))
    (phase,) = model.phases(hw)
    replayed = [finish(replay(model, core, [0], [phase.prices])) for core in range(min(3, blocks))]
    assert model.core_times(0, phase.prices).tolist() == pytest.approx(replayed)


def test_a_timeline_stops_at_its_cap():
    tiling = tc.tile("exp", [(10**9,)])
    line = timeline(tiling, 3, max_steps=50)
    assert (len(line.spans), line.complete) == (50, False)
    with pytest.raises(tc.TilecoreError, match="cores 0 to 55, not 56"):
        timeline(tiling, 56)
