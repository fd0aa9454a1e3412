"""The reductions' records: the vendor's, and ours with `fill_cores`."""

import math

import attrs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tilecore as tc
from tests.support import assert_matches, assert_right, edited, rules, tile_case, vectors

VENDOR = {"fill_cores": False}


def chip(**overrides):
    return tc.hardware("ascend950", **{"vector_cores": 64} | overrides)


def tile(shape, axes, op="reduce_sum", dtype="float32", hw=None, strategy=None, **config):
    return tc.tile(op, [shape], dtype, hw or chip(), {"axes": axes}, config, strategy)


def lanes(tiling):
    return tiling.data.a_ub_factor * tiling.data.inner_a_prod_align


def test_every_record_equals_the_vendors():
    for number, case in enumerate(vectors("reduction")):
        tiling = assert_matches(case)
        if number % 4 == 0 and math.prod(case["inputs"][0]) < 2**24:
            assert tc.audit(tiling).ok, case


def test_fill_cores_uses_most_cores_and_never_fewer_than_the_vendor():
    for case in vectors("reduction"):
        tiling = tile_case(case | {"config": case.get("config", {}) | {"fill_cores": True}})
        assert tiling.block_dim >= case["expect"]["block_dim"], case
        if math.prod(case["inputs"][0]) >= 2**18:
            assert tiling.block_dim >= 0.7 * tiling.hw.vector_cores, case


@pytest.mark.parametrize(
    ("shape", "dtype", "vendor", "ours"),
    [
        ((256, 512), "float32", 7, 64),
        ((32, 768), "float16", 2, 32),
        ((33, 10**6), "float32", 33, 55),
        ((22, 10**7), "float32", 44, 55),
    ],
)
def test_fill_cores_mends_idle_cores(shape, dtype, vendor, ours):
    assert tile(shape, 1, "euclidean_norm", dtype).block_dim == vendor
    filled = tile(shape, 1, "euclidean_norm", dtype, fill_cores=True)
    assert filled.block_dim >= ours
    assert tc.audit(filled).ok


def test_records_have_the_vendors_sizes_and_a_mean_appends_its_factor():
    assert len(tile((8, 100), 1).pack()) == 280
    assert len(tile((8, 0), 1).pack()) == 56
    mean = tile((8, 100), 1, "reduce_mean")
    assert len(mean.pack()) == 288
    assert mean.data.inv_r_total == pytest.approx(0.01)


def test_the_budget_is_the_records():
    tiling = tile((256, 512), 1, "euclidean_norm", "float16", p_pre=3, p_post=5)
    r = tiling.data
    expected = 4 * r.pre_buf_size + 5 * r.post_buf_size + 16384
    assert sum(each.bytes * each.count for each in tiling.buffers) == expected


def test_a_tuple_reduce_reuses_buffers_and_workspace():
    pair = tile((8, 100000), 1, "sum_and_square_sum", "float16")
    one = tile((8, 100000), 1, "reduce_sum", "float16")
    assert pair.strategy == "reduction.group"
    assert (pair.buffers, pair.data) == (one.buffers, one.data)
    assert pair.workspace_bytes == 4 * pair.data.r_group_cnt * 8


@pytest.mark.parametrize(
    ("shape", "axes", "dtype", "ub_bytes", "config"),
    [
        ((5000, 2), 1, "float32", 253952, {"p_pre": 3, "p_post": 5}),  # UB overflows by 32 bytes
        ((100000,), 0, "float32", 16800, {}),  # phase 2 has chunks of nothing
        ((100000,), 0, "float32", 19488, {}),  # phase 2 overflows a pre buffer
    ],
)
def test_tiles_that_the_vendor_overflows_are_shrunk(shape, axes, dtype, ub_bytes, config):
    assert_right(tile(shape, axes, "euclidean_norm", dtype, chip(ub_bytes=ub_bytes), **config))


def test_a_deep_tree_fits_the_cache():
    tiling = tile((2**40, 8192), 0, "euclidean_norm", "float16")
    levels = (tiling.data.r_loop_cnt_total - 1).bit_length()
    assert levels * lanes(tiling) * 4 <= 16384


def test_a_product_that_would_overflow_is_refused():
    with pytest.raises(tc.TilecoreError, match="2\\^64"):
        tile((2**32, 2**32), [])


def test_ub_without_room_for_the_vendors_cache_needs_fill_cores():
    small = chip(ub_bytes=2048)
    assert_right(tile((40, 300), 0, hw=small))
    with pytest.raises(tc.TilecoreError, match="cache 16384, but UB has 2048"):
        tile((40, 300), 0, hw=small, **VENDOR)


def test_base_serves_when_named_even_where_a_group_is_better():
    tiling = tile((2, 100000), 1, strategy="reduction.base")
    assert (tiling.block_dim, tiling.workspace_bytes) == (2, 0)
    assert_right(tiling)


@pytest.mark.parametrize("fill_cores", [True, False])
@pytest.mark.parametrize(("shape", "axis"), [((300, 900), 0), ((300, 900), 1), ((9000, 6), 1)])
def test_caps_are_kept(shape, axis, fill_cores):
    tiling = tile(shape, axis, basic_block=1024, fill_cores=fill_cores)
    assert tiling.data.pre_buf_size <= 1024
    assert_right(tiling)
    tiling = tile(shape, axis, max_inner_a=9, max_cores=5, fill_cores=fill_cores)
    assert lanes(tiling) <= 9
    assert tiling.block_dim <= 5
    assert_right(tiling)


def test_balance_threshold_sets_how_even_the_cores_must_be():
    assert tile((33, 10**6), 1, balance_threshold=0.5).block_dim == 33
    assert tile((33, 10**6), 1, balance_threshold=0.99).block_dim == 64


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"p_pre": 1}, "p_pre is 1, but the schedule needs 2"),
        ({"basic_block": 16}, "basic_block is 16, but the smallest tile takes 64 bytes"),
        ({"max_inner_a": 3}, "max_inner_a is 3.*at least 16"),
        ({"balance_threshold": 1.5}, "from 0 to 1"),
        ({"p_pre": 4096}, "smallest tile needs"),
    ],
)
def test_settings_that_cannot_be_kept_are_refused(config, message):
    with pytest.raises(tc.TilecoreError, match=message):
        tile((300, 900), 0, dtype="float16", **config)


@pytest.mark.parametrize(
    ("axes", "message"), [([2], "out of range"), ([0, -2], "twice"), ([0.5], "whole number")]
)
def test_bad_axes_are_refused(axes, message):
    with pytest.raises(tc.TilecoreError, match=message):
        tile((3, 4), axes)


def test_more_than_nine_runs_of_axes_are_refused():
    assert tile((2,) * 12, [0, 1, 2, 7]).data.axis_num == 5
    with pytest.raises(tc.TilecoreError, match="11 axes remain"):
        tile((2,) * 10, [0, 2, 4, 6, 8])


IGNORED_BY_GROUP = {"a_big_core_loop_cnt", "a_small_core_loop_cnt", "a_big_core_cnt"}
ROOM = {"pre_buf_size", "post_buf_size", "cache_buf_ub_size"}


@pytest.mark.parametrize(
    ("shape", "axes"), [((70, 3, 50, 1000), [1, 3]), ((3000, 2, 40), [0]), ((9000, 0), [1])]
)
def test_a_wrong_field_fails_the_audit(shape, axes):
    tiling = tile(shape, axes, "reduce_mean", **VENDOR)
    ignored = IGNORED_BY_GROUP if tiling.strategy == "reduction.group" else set()
    for name, value in tiling.to_dict()["data"].items():
        if name in ROOM:
            wrong = [0, 10**6]
        elif isinstance(value, list):
            wrong = [[each + (at == i) for i, each in enumerate(value)] for at in (0, 1, 2, 8)]
        else:
            wrong = [] if name in ignored else [value + 1, -1]
        for each in wrong:
            assert not tc.audit(edited(tiling, **{name: each})).ok, (name, each)


def test_a_group_needs_its_launch_values():
    tiling = tile((8, 100000), 1)
    assert (tiling.schedule_mode, tiling.tiling_key) == (1, 1)
    assert rules(tc.audit(edited(tiling, schedule_mode=0))) == {"launch"}
    assert rules(tc.audit(edited(tiling, workspace_bytes=tiling.workspace_bytes - 4))) == {
        "workspace"
    }
    assert not tc.audit(edited(tiling, block_dim=tiling.block_dim - 1)).ok


def test_a_sound_record_from_elsewhere_passes():
    tiling = tile((256, 512), 1, **VENDOR)
    fewer = {"used_core_num": 2, "a_big_core_cnt": 1}
    fewer |= {"a_big_core_loop_cnt": 3, "a_small_core_loop_cnt": 2}
    assert_right(edited(tiling, **fewer))


def test_workspace_has_a_row_for_each_core_beyond_64():
    tiling = tile((720000, 8), 0, hw=tc.hardware("ascend950pr_9599"))
    assert tiling.block_dim > 64
    assert tiling.workspace_bytes == tiling.block_dim * 8 * 4
    assert tc.audit(tiling).ok


def test_a_tile_of_many_short_rows_is_split_into_transfers():
    report = tc.audit(tile((20000, 3), 0, hw=tc.hardware("ascend310b", ub_bytes=2**19)))
    assert report.ok
    assert any("rows exceed the limit of 4095" in note for note in report.notes)


def test_offsets_beyond_32_bits_are_audited():
    report = tc.audit(tile((13108, 257, 658), [2]))
    assert report.ok
    assert any("64 bits" in note for note in report.notes)


@given(st.data())
def test_large_problems_fill_the_cores_and_tile_again_from_their_config(data):
    sizes = st.one_of(st.integers(1, 9), st.integers(1, 300), st.integers(1, 10**5))
    shape = data.draw(
        st.lists(sizes, min_size=1, max_size=5).filter(lambda s: math.prod(s) < 2**50)
    )
    axes = sorted(data.draw(st.sets(st.integers(0, len(shape) - 1))))
    dtype = data.draw(st.sampled_from(["float32", "float16"]))
    hw = chip(vector_cores=data.draw(st.sampled_from([8, 40, 48, 56, 64, 72])))
    tiling = tile(shape, axes, dtype=dtype, hw=hw)
    if math.prod(shape) >= 2**18:
        assert tiling.block_dim >= 0.7 * hw.vector_cores
    assert sum(each.bytes * each.count for each in tiling.buffers) <= hw.ub_bytes
    assert (
        tile(shape, axes, dtype=dtype, hw=hw, strategy=tiling.strategy, **tiling.config) == tiling
    )


def test_a_run_of_one_record_does_not_vouch_for_another():
    tiling, x = tile((256, 512), 1), np.ones((256, 512), np.float32)
    assert (tc.run(tiling, x)[0] == 512).all()
    wrong = tiling.with_data(edited(tiling, a_loop_cnt_total=1).pack())
    for _ in range(2):
        with pytest.raises(tc.TilecoreError, match="a_loop_cnt_total is 1"):
            tc.run(wrong, x)


@pytest.mark.parametrize("field", ["pre_stride", "post_stride"])
def test_a_wrong_stride_of_an_extra_input_fails_the_audit(field):
    scaled = tc.operator(lambda x, w, scale: (x * w).sum(1) / scale)
    tiling = tc.tile(scaled, [(6, 50, 7), (50, 1), (7,)])
    strides = tiling.to_dict()["data"][field]
    for axis in range(3):
        for change in (1, -strides[-1][axis]):
            wrong = [*strides[:-1], [s + change * (at == axis) for at, s in enumerate(strides[-1])]]
            record = attrs.evolve(tiling.data, **{field: wrong})
            assert tc.audit(attrs.evolve(tiling, data=record)).ok == (change == 0)
