import numpy as np
import pytest

import tilecore as tc
from tests.support import CHIPS, assert_matches, assert_right, edited, vectors

VENDOR_TILE = {"tiled_cnt_h": 16, "tiled_cnt_w": 16}


def prewitt(x):
    """`edge`, pixel by pixel in float32."""
    height, width = x.shape

    def at(r, c):
        return x[r, c] if 0 <= r < height and 0 <= c < width else np.float32(0)

    y = np.empty_like(x)
    for r, c in np.ndindex(x.shape):
        up, here, down = (at(row, c + 1) - at(row, c - 1) for row in (r - 1, r, r + 1))
        y[r, c] = min(abs(((up + down) + here) * np.float32(1 / 3)), 255)
    return y


def test_every_record_equals_the_vendors():
    for number, case in enumerate(vectors("stencil")):
        tiling = assert_matches(case)
        if number % 10 == 0:
            assert tc.audit(tiling).ok, case


def test_the_record_and_the_budget_are_the_vendors():
    tiling = tc.tile("edge", [(2517, 1023)], hw="ascend910b", config=VENDOR_TILE)
    assert len(tiling.pack()) == 44
    assert (tiling.data.num_per_block, tiling.data.tail_block_cnt) == (210, 32)
    assert sum(each.bytes * each.count for each in tiling.buffers) == 11520


@pytest.mark.parametrize("config", [VENDOR_TILE, None])
@pytest.mark.parametrize("shape", [(100, 100), (2, 16400), (1, 1), (17, 3)])
def test_every_pixel_of_a_partial_tile_is_right(shape, config):
    x = np.random.default_rng(0).uniform(-600, 600, shape).astype(np.float32)
    (y,) = tc.run(tc.tile("edge", [x], config=config), x)
    assert np.array_equal(y, prewitt(x))


@pytest.mark.parametrize("chip", CHIPS)
def test_edge_takes_batches_and_half_precision(chip):
    assert_right(tc.tile("edge", [(2, 3, 37, 45)], dtype="float16", hw=chip))


def test_left_to_itself_it_fills_the_ub_and_the_cores():
    tiling = tc.tile("edge", [(8192, 8192)], hw="ascend910b")
    assert tiling.block_dim == 48
    assert sum(each.bytes * each.count for each in tiling.buffers) > 0.85 * 196608
    again = tc.tile("edge", [(8192, 8192)], hw="ascend910b", config=tiling.config)
    assert again == tiling


@pytest.mark.parametrize(
    ("shape", "config", "words"),
    [
        ((512, 512), {"tiled_cnt_h": 128, "tiled_cnt_w": 128}, "374400 bytes.*86 x 128"),
        ((512, 512), {"tiled_cnt_w": 21}, "multiple of 8.*nearest is 24"),
        ((512, 512), {"tiled_cnt_h": 0}, "from 1 to"),
        ((512, 512), {"temp_bytes": 2}, "needs 4"),
        ((65536, 65536), {}, "32-bit"),
        ((0, 16), {}, "no elements"),
        ((16,), {}, "at least 2 axes"),
    ],
)
def test_what_the_vendor_gets_wrong_is_refused(shape, config, words):
    with pytest.raises(tc.TilecoreError, match=words):
        tc.tile("edge", [shape], config=config)


def test_a_wrong_field_fails_the_audit():
    tiling = tc.tile("edge", [(100, 100)], hw="ascend910b", config=VENDOR_TILE)
    for name, value in tiling.to_dict()["data"].items():
        for wrong in {value + 1, 0} - {value}:
            if name != "tail_elem_cnt":  # the vendor leaves it unset
                assert not tc.audit(edited(tiling, **{name: wrong})).ok, (name, wrong)
