"""What the model accounts for, each on a kernel small enough to work out by hand."""

import json
from itertools import combinations, groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tilecore as tc
from tests.support import CHIPS, ROOT, as_strategy, edited, tile_case
from tilecore.engine.timing import bound_of

# A tile of 1000 float32 takes 1 us to load, 2 for its 16 repeats and 1 to store. All else is free.
FREE = "launch_us block_us latency_us transfer_cycles issue_cycles row_cycles unaligned_row_bytes"
ROUND = {
    "base": "ascend950",
    "clock_mhz": 1000,
    "costs": dict.fromkeys(FREE.split(), 0)
    | {f"{way}_bytes_per_cycle": 4 for way in ("read", "cold", "write")}
    | {"vector_cycles": 125, "hbm_gb_per_s": 1e9, "barrier_us": 7},
}


def streamed(copies, halves=False, blocks=1, hw=ROUND):
    def kernel(core):
        source = core.alloc("source", "ub", (2, 1000), "float32", copies)
        result = core.alloc("result", "ub", (2, 1000), "float32", copies)
        for tile in core.loop(0, 10):
            at, half = (core.index * 10 + tile) * 1000, tile % 2 * halves
            core.load(source[half], "x", at)
            core.map(np.negative, result[half], source[half])
            core.store("out0", at, result[half])
        if blocks > 1:
            yield core.barrier()

    engine = tc.Engine([as_strategy(kernel, blocks, schedule_mode=1)], installed=False)
    return engine.estimate(engine.tile("relu", [(blocks * 10000,)], hw=hw, strategy="fixed"))


def time_of(*call, **more):
    return tc.estimate(tc.tile(*call, **more)).time_us


def test_a_second_copy_of_each_buffer_hides_the_transfers():
    assert streamed(1).time_us == pytest.approx(10 * (1 + 2) + 1)
    assert streamed(2).time_us == pytest.approx(1 + 10 * 2 + 1)
    assert streamed(1, halves=True).time_us == pytest.approx(1 + 10 * 2 + 1)


def test_what_it_reports():
    found = streamed(2)
    assert found.pipes == pytest.approx({"MTE2": 10, "V": 20, "MTE3": 10})
    assert found.idle_us["V"] == pytest.approx(2)
    assert found.shares["V"] == pytest.approx(20 / 22)
    assert (found.read_bytes, found.written_bytes, found.hbm_bytes) == (40000, 40000, 40000)
    assert found.core_efficiency == pytest.approx(1 / 56)
    assert found.limit == "Only 1 of the 56 cores has work."


def test_a_barrier_and_the_memory_that_cores_share():
    assert streamed(2, blocks=50).time_us == pytest.approx(22 + 7)
    slow = ROUND | {"costs": ROUND["costs"] | {"hbm_gb_per_s": 2, "l2_gb_per_s": 1e9}}
    found = streamed(2, blocks=50, hw=slow)
    assert found.time_us == pytest.approx(50 * 40000 / 2000 + 7, rel=1e-3)
    assert found.limit.startswith("HBM bandwidth")


def test_data_that_is_read_again_comes_from_l2_only_while_it_fits():
    def hbm_bytes(l2_bytes):
        hw = {"base": "ascend910b", "l2_bytes": l2_bytes}
        return tc.estimate(tc.tile("matmul", [(4096, 4096)] * 2, "float16", hw)).hbm_bytes

    assert hbm_bytes(2**30) == 2 * 4096 * 4096 * 2
    assert hbm_bytes(2**30) < hbm_bytes(2**25) < hbm_bytes(0)


def test_unaligned_rows_cost_more_on_the_a2_than_on_the_950():
    def penalty(hw):
        config = {"bm": 16, "bn": 256, "bk": 256, "split_k": 1}
        shapes = ([(16, 4096), (4096, n)] for n in (16383, 16384))
        odd, even = (time_of("matmul", each, "float16", hw, config=config) for each in shapes)
        return odd / even

    assert 1 < penalty("ascend950") < 1.2 and 1.7 < penalty("ascend910b") < 2.1


def test_a_profile_prices_a_primitive():
    dear = {"base": "ascend950", "costs.instructions.exp": 400}
    assert time_of("exp", [(10**7,)], hw=dear) > 5 * time_of("exp", [(10**7,)])
    assert time_of("sqrt", [(10**7,)], hw=dear) == time_of("sqrt", [(10**7,)])


def test_measured_tilings_are_ranked_in_their_order():
    lines = (ROOT / "benchmarks" / "data" / "tilings.jsonl").read_text().splitlines()
    for _, group in groupby(map(json.loads, lines), lambda case: case["id"]):
        times = sorted((case["time_us"], tc.estimate(tile_case(case)).time_us) for case in group)
        for (fast, its), (slow, other) in combinations(times, 2):
            assert its < other or slow <= 1.05 * fast


sizes = st.sampled_from([0, 1, 3, 17, 256, 1000, 4099])


@given(st.sampled_from(CHIPS), sizes, sizes, st.sampled_from([None, 1, 3]), st.data())
def test_the_bound_is_the_problems_and_no_tiling_beats_it(hw, m, n, max_cores, data):
    problems = [
        ("mish", [(m, n)]),
        ("addcmul", [(m, n), (n,), (m, 1)]),
        ("reduce_sum", [(m, n)]),
        ("rms_norm", [(m, n), (n,)]),
        ("matmul", [(m, 300), (300, n)]),
    ]
    call = (*data.draw(st.sampled_from(problems)), "float16", hw)
    usual, other = (tc.estimate(tc.tile(*call, config={"max_cores": c})) for c in (None, max_cores))
    assert usual.bound_us == other.bound_us <= min(usual.time_us, other.time_us)


def test_it_says_where_its_constants_come_from():
    def basis(hw):
        return tc.estimate(tc.tile("exp", [(99,)], hw=hw)).basis

    assert "measured on ascend910b2" in basis("ascend910b2")
    assert "no measurements of its own" in basis("ascend910b4")
    assert "unfitted" in basis("ascend310p")


def test_a_tiling_that_breaks_a_rule_has_no_time():
    with pytest.raises(tc.TilecoreError, match="total_cnt is 1000000"):
        tc.estimate(edited(tc.tile("exp", [(10**6,)]), num_per_block=1))


def test_within_a_model_a_launch_overlaps_but_every_core_fetches_the_kernel():
    def both(size):
        tiling = tc.tile("cast", [(size,)], "float32", "ascend910b", {"to": "float16"})
        return tc.estimate(tiling), tc.estimate(tiling, in_model=True)

    (alone, within), (wide_alone, wide_within) = both(8), both(2**20)
    assert within.bound_us <= within.time_us < alone.time_us
    assert wide_within.launch_us > 2 * wide_alone.launch_us
    assert wide_within.hbm_bytes < wide_alone.hbm_bytes / 2
    assert "within a model" in within.basis and "within a model" not in alone.basis


def test_within_a_model_the_weights_still_come_from_hbm():
    tiling = tc.tile("matmul", [(1024, 1024)] * 2, "float16", "ascend910b")
    assert 2**21 < tc.estimate(tiling, in_model=True).hbm_bytes < tc.estimate(tiling).hbm_bytes


@pytest.mark.parametrize("function", [np.negative, np.zeros_like])
def test_the_bound_of_a_tiny_kernel_is_near_its_estimate(function):
    found = tc.estimate(tc.tile(tc.operator(lambda x: function(x)), [(8,)]), in_model=True)
    assert found.bound_us <= found.time_us < 1.4 * found.bound_us


def test_the_bound_reads_nothing_of_an_input_that_gives_only_its_shape():
    only_stores = tc.operator(lambda x: np.zeros_like(x, shape=x.shape))
    found = tc.estimate(tc.tile(only_stores, [(2**27,)]))
    assert (
        found.read_bytes == 0
        and tc.estimate(tc.tile("zeros_like", [(2**27,)])).bound_us == found.bound_us
    )


def test_no_measured_time_is_below_the_bound():
    for name in ("times", "serving"):
        lines = (ROOT / "benchmarks" / "data" / f"{name}.jsonl").read_text().splitlines()
        for case in map(json.loads, lines):
            assert bound_of(tile_case(case), in_model=False) < case["time_us"], case


def test_bandwidth_grows_with_the_busy_cores_up_to_the_chips_own():
    def gb_per_s(hw, cores):
        found = tc.estimate(tc.tile("add", [(2**22,)] * 2, hw=hw, config={"max_cores": cores}))
        return found.read_bytes / found.time_us / 1000

    few, many = gb_per_s("ascend910b1", 4), gb_per_s("ascend910b1", 40)
    assert few == pytest.approx(4 * 78, rel=0.25) and 3 * few < many < 5 * few
    assert gb_per_s("ascend910b4", 40) == pytest.approx(0.64 * many, rel=0.1)
    with_all_memory = {"base": "ascend910b4", "l2_bytes": 192 * 2**20}
    assert gb_per_s(with_all_memory, 40) == pytest.approx(many, rel=0.15)
