import numpy as np
import pytest

import tilecore as tc
from tests.strategies.cube_support import ALL_CHIPS, assert_edits_fail
from tests.support import CHIPS, assert_right
from tilecore.engine.execution import sound_log
from tilecore.strategies.attention.tasks import Tasks


def attention(q, k, v=None, dtype="float16", hw="ascend910b", attrs=None, **config):
    return tc.tile("flash_attention", [q, k, v or k], dtype, hw, attrs, config)


def products_by_core(tiling):
    """The multiplications that each core's cube makes."""
    work = np.zeros(tiling.block_dim)
    for step, batch, _ in sound_log(tiling).steps():
        if step.kind == "mmad":
            np.add.at(work, batch.cores, np.prod(step.reads[0].shape) * step.writes[0].shape[1])
    return work


@pytest.mark.parametrize("hw", CHIPS)
def test_it_is_softmax_attention_with_a_mask_from_the_bottom_right(hw):
    rng = np.random.default_rng(0)
    q, k, v = (
        rng.standard_normal(shape, np.float32)
        for shape in ((1, 4, 9, 16), (1, 2, 40, 16), (1, 2, 40, 24))
    )
    weights = np.exp(q @ k.repeat(2, 1).mT / 4) * np.tri(9, 40, 31)
    expected = weights / weights.sum(-1, keepdims=True) @ v.repeat(2, 1)
    tiling = tc.tile("flash_attention", [q, k, v], hw=hw, attrs={"causal": True}, config={"bn": 16})
    np.testing.assert_allclose(tc.run(tiling, q, k, v)[0], expected, atol=1e-5)


@pytest.mark.parametrize("split_kv", [1, 2])
@pytest.mark.parametrize("keys", [0, 3])
def test_a_row_with_no_visible_key_gives_zeros(keys, split_kv):
    q, k = np.ones((1, 1, 40, 8), "float16"), np.ones((1, 1, keys, 8), "float16")
    tiling = attention(q.shape, k.shape, attrs={"causal": True}, bm=16, split_kv=split_kv)
    assert tc.run(tiling, q, k, k)[0][0, 0, :, 0].tolist() == [0] * (40 - keys) + [1] * keys


def test_large_scores_do_not_overflow():
    rng = np.random.default_rng(0)
    inputs = [(100 * rng.standard_normal((1, 1, 50, 16))).astype("float16") for _ in "qkv"]
    tiling = attention((1, 1, 50, 16), (1, 1, 50, 16), bn=16, split_kv=2)
    assert np.isfinite(tc.run(tiling, *inputs)[0]).all()
    assert_right(tiling, inputs)


@pytest.mark.parametrize("hw", ["ascend950", "ascend910b", "ascend910b3", "ascend950pr_9599"])
def test_causal_work_is_halved_and_balanced(hw):
    shape = (1, 32, 4096, 128)
    tiling = attention(shape, shape, hw=hw, attrs={"causal": True})
    work = products_by_core(tiling)
    assert tiling.block_dim == tiling.hw.cube_cores
    assert work.max() <= 1.1 * work.mean()
    assert work.sum() < 0.6 * 32 * 4096 * 4096 * 256


def test_decoding_stacks_heads_and_splits_the_keys():
    tiling = attention((1, 8, 1, 128), (1, 1, 32768, 128))
    assert tiling.data.block_heads == 8
    assert tiling.data.split_kv == tiling.block_dim >= 12
    assert tiling.schedule_mode == 1
    assert tc.audit(tiling).ok


def test_the_scores_never_exist_whole():
    short, long = (attention((1, 32, n, 128), (1, 32, n, 128)) for n in (2**13, 2**20))
    assert long.workspace_bytes <= 2 * short.workspace_bytes < 2**26


@pytest.mark.parametrize("hw", ALL_CHIPS)
def test_heads_of_512(hw):
    assert_right(attention((1, 2, 20, 512), (1, 1, 70, 512), hw=hw, attrs={"causal": True}))


def test_a_head_that_no_memory_holds_is_cut():
    hw = tc.hardware("ascend910b", l1_bytes=16384, ub_bytes=8192)
    tiling = attention((1, 1, 20, 512), (1, 1, 40, 512), hw=hw)
    assert max(tiling.data.l1_k, tiling.data.bv) < 512
    assert_right(tiling)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"bn": 100}, "bn = 100 is not a multiple of 16; the nearest valid setting is bn = 96"),
        ({"bm": 256, "bn": 256}, "l0c needs 262144 bytes .* bm = 128, or bn = 128"),
        ({"bn": 256, "bk": 128}, "l0b needs 131072 bytes .* bn = 128, or bk = 64"),
    ],
)
def test_a_bad_pin_is_refused_as_a_matmuls_is(config, message):
    with pytest.raises(tc.TilecoreError, match=message):
        attention((1, 1, 512, 128), (1, 1, 512, 128), **config)


@pytest.mark.parametrize(
    ("q", "k", "v", "attrs", "message"),
    [
        ((1, 6, 4, 8), (1, 4, 4, 8), None, {}, "4 key heads do not divide 6 query heads"),
        ((1, 2, 4, 8), (1, 2, 4, 16), None, {}, "head sizes of q and k differ, 8 and 16"),
        ((1, 2, 4, 8), (1, 2, 4, 8), (1, 2, 5, 8), {}, "lengths of k and v differ, 4 and 5"),
        ((2, 2, 4, 8), (1, 2, 4, 8), None, {}, "batch sizes of q and k differ"),
        ((4, 8), (4, 8), None, {}, "must each have 4 axes"),
        ((1, 2, 4, 8), (1, 2, 4, 8), None, {"layout": "sbnd"}, "bnsd or bsnd"),
        ((1, 2, 4, 8), (1, 2, 4, 8), None, {"scale": "big"}, "scale must be a number"),
    ],
)
def test_bad_input_is_named(q, k, v, attrs, message):
    with pytest.raises(tc.TilecoreError, match=message):
        attention(q, k, v, attrs=attrs)


def test_a_wrong_record_field_fails_the_audit():
    tiling = attention((2, 4, 5, 24), (2, 2, 40, 24), bn=16, split_kv=2)
    assert_edits_fail(tiling, free={"ub_rows", "split_kv"})


def test_check_notices_a_dropped_block_of_keys(monkeypatch):
    tiling = attention((1, 1, 16, 16), (1, 1, 65, 16), bn=16, split_kv=4)
    parts = {0: (0, 1), 1: (1, 2), 2: (3, 3), 3: (3, 5)}
    monkeypatch.setattr(Tasks, "key_blocks", lambda self, task, part: parts[part])
    assert {fault.rule for fault in tc.check(tiling).faults} == {"numeric"}
