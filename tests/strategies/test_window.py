import attrs
import numpy as np
import pytest

import tilecore as tc
from tests.support import BIG_CHIPS, assert_right, edited
from tilecore.operators.window import avg_pool2d, conv2d, fir, max_pool2d
from tilecore.testing import assert_batches

IMAGE = (1, 2, 8, 8)
POOL = {"kernel_shape": 3, "strides": 2, "pads": 1}
CALLS = {
    "window.pool": ("avg_pool2d", [(2, 3, 30, 31)], POOL),
    "window.fir": ("fir", [(3, 5000), (40,)], {}),
    "window.depthwise": ("conv2d", [(2, 6, 20, 21), (12, 1, 3, 3), (12,)], {"group": 6}),
    "window.conv2d": ("conv2d", [(2, 6, 20, 21), (8, 3, 3, 3), (8,)], {"group": 2, "strides": 2}),
    "window.direct": ("conv2d", [(1, 2, 9, 400), (3, 2, 2, 2)], {"dilations": (1, 300)}),
}


def tiled(strategy, hw="ascend910b", **options):
    op, shapes, values = CALLS[strategy]
    tiling = tc.tile(op, shapes, attrs=values, dtype="float16", hw=hw, **options)
    assert tiling.strategy == strategy
    return tiling


def result(op, *arrays, **values):
    arrays = [np.asarray(each, np.float32) for each in arrays]
    return tc.run(tc.tile(op, arrays, attrs=values), *arrays)[0].squeeze().tolist()


def test_attributes_mean_what_they_do_in_onnx():
    x = np.arange(1, 17).reshape(1, 1, 4, 4)
    overhanging = {"kernel_shape": 3, "strides": 2, "ceil_mode": True}
    assert result(max_pool2d, x, **overhanging) == [[11, 12], [15, 16]]
    assert result(avg_pool2d, x, **overhanging, count_include_pad=True) == [[6, 7.5], [12, 13.5]]
    assert result(max_pool2d, x, kernel_shape=2, dilations=2) == [[11, 12], [15, 16]]
    corner = {"kernel_shape": 2, "strides": 3, "pads": (1, 1, 0, 0)}
    assert result(avg_pool2d, x, **corner) == [[1, 3.5], [11, 13.5]]
    assert result(avg_pool2d, x, **corner, count_include_pad=1) == [[0.25, 1.75], [5.5, 13.5]]
    assert result(max_pool2d, -x, **corner) == [[-1, -3], [-9, -11]]
    # The window that would start past the input is dropped.
    assert result(max_pool2d, x[..., :2, :2], kernel_shape=1, strides=2, ceil_mode=True) == 1
    assert result(conv2d, x, [[[[1, 0, -2]]]], [10], strides=3, pads=(0, 1, 0, 0)) == [6, -18]
    assert result(fir, [1, 0, 0, 2], [1, 10, 100]) == [1, 10, 100, 2]


def test_the_reference_counts_the_pads_of_both_axes():
    means = avg_pool2d(np.ones((1, 1, 1, 1)), kernel_shape=2, pads=1, count_include_pad=True)
    assert means.squeeze().tolist() == [[0.25, 0.25], [0.25, 0.25]]


@pytest.mark.parametrize("strategy", CALLS)
def test_each_strategy_is_right_and_tunes(strategy):
    tiling = tiled(strategy)
    assert_right(tiling)
    assert_batches(tiling)
    assert tiled(strategy, config=tiling.config) == tiling
    op, shapes, values = CALLS[strategy]
    best = tc.tune(op, shapes, attrs=values, dtype="float16", hw="ascend910b", strategy=strategy)
    assert tc.audit(best).ok


@pytest.mark.parametrize(
    ("op", "shapes", "values", "dtype"),
    [
        ("max_pool2d", [(1, 2, 400, 400)], {"kernel_shape": 390, "strides": 9}, "float32"),
        ("avg_pool2d", [(1, 1, 2, 90000)], {"kernel_shape": (2, 89999), "pads": 1}, "float16"),
        ("fir", [(2, 3000), (70000,)], {}, "float16"),
        ("fir", [(12000,), (9000,)], {}, "float32"),
    ],
)
def test_a_window_too_large_for_ub_is_split(op, shapes, values, dtype):
    tiling = tc.tile(op, shapes, attrs=values, dtype=dtype, hw="ascend910b")
    assert tiling.data.part_shape != tiling.data.kernel_shape
    assert_right(tiling)


def test_sums_are_kept_in_float32_even_when_compute_is_native():
    ones = np.ones((1, 1, 64, 128), np.float16)
    tiling = tc.tile(
        avg_pool2d, [ones], attrs={"kernel_shape": (64, 128)}, config={"compute": "native"}
    )
    assert tc.run(tiling, ones)[0].item() == 1


def test_a_long_integer_filter_is_split_into_parts_that_have_instructions():
    tiling = tc.tile("fir", [(64,), (1025,)], "int32", "ascend910b")
    assert tiling.data.part_shape == (1, 513) and tc.check(tiling, strict=True).ok


@pytest.mark.parametrize(
    ("image", "window"),
    [((9, 16), {"pads": 1}), ((11, 31), {"pads": [0, 2, 3, 2], "strides": 2, "dilations": 2})],
)
def test_the_taps_of_a_column_share_one_shifted_copy(image, window):
    shapes, values = [(2, 3, *image), (6, 1, 3, 3)], window | {"group": 3}
    tiling = tc.tile("conv2d", shapes, "float16", attrs=values, config={"tile_w": 8, "tile_h": 4})
    assert tiling.outputs[0][-1] == 16 and tc.check(tiling, strict=True).ok


def test_a_padded_pooling_is_near_its_roofline():
    window = {"kernel_shape": 3, "strides": 2, "pads": 1}
    found = tc.estimate(tc.tile("max_pool2d", [(32, 64, 112, 112)], "float16", attrs=window))
    assert found.time_us < 1.5 * found.bound_us


def test_integer_pixels_are_averaged_and_convolved_as_floats():
    @tc.operator
    def shrink(x):
        return avg_pool2d(x, **POOL)

    @tc.operator
    def blend(x, w):
        return conv2d(x, w)

    assert_right(tc.tile(shrink, [IMAGE], dtype="uint8"))
    assert_right(tc.tile(blend, [IMAGE, (3, 2, 3, 3)], dtype="int8"))
    with pytest.raises(tc.TilecoreError, match="not complex64"):
        tc.tile(shrink, [IMAGE], dtype="complex64")


def test_few_outputs_of_many_channels_still_spread_over_the_cores():
    shapes = [(1, 61, 4, 127), (1, 61, 4, 7)]
    assert tc.tile(conv2d, shapes, strategy="window.direct").block_dim >= 28


def test_padding_never_wins_a_maximum_and_nan_always_does():
    x = np.full(IMAGE, -128, np.int8)
    assert (tc.run(tc.tile(max_pool2d, [x], attrs=POOL), x)[0] == -128).all()
    assert np.isnan(result(max_pool2d, [[[[1, np.nan], [3, 4]]]], kernel_shape=2))


@pytest.mark.parametrize("hw", ["ascend910b", "ascend950", "ascend910"])
def test_a_convolution_keeps_no_expanded_windows_in_global_memory(hw):
    @tc.operator
    def residual(x, w, bias):
        return np.maximum(conv2d(x, w, bias, pads=1) + x, 0)

    def tiling(op, side):
        shapes = [(1, 24, side, side), (24, 24, 3, 3), (24,)]
        return tc.tile(op, shapes, dtype="float16", hw=hw, strategy="window.conv2d")

    assert tiling(conv2d, 500).workspace_bytes == 0
    assert tiling(residual, 5000).workspace_bytes <= 24 * 2 * 131072  # two L0C tiles a core
    assert_right(tiling(residual, 19))


def test_a_dtype_that_the_cube_lacks_goes_to_the_vector_cores():
    shapes = [(1, 3, 9, 9), (5, 3, 3, 3)]
    assert tc.tile(conv2d, shapes, hw="ascend910b").strategy == "window.conv2d"
    assert tc.tile(conv2d, shapes, hw="ascend910").strategy == "window.direct"


@pytest.mark.parametrize(
    ("op", "shapes", "values"),
    [
        ("max_pool2d", [(0, 2, 8, 8)], POOL),
        ("avg_pool2d", [(1, 2, 0, 8)], {"kernel_shape": 2, "pads": 1}),
        ("conv2d", [(1, 0, 8, 8), (4, 0, 3, 3), (4,)], {}),
        ("conv2d", [(1, 3, 8, 8), (0, 3, 3, 3)], {}),
        ("fir", [(0,), (3,)], {}),
    ],
)
def test_empty_tensors(op, shapes, values):
    assert_right(tc.tile(op, shapes, attrs=values))


@pytest.mark.parametrize(
    ("op", "shapes", "values", "words"),
    [
        ("max_pool2d", [IMAGE], {"kernel_shape": 11, "pads": 1}, "11 .* padded input of 10"),
        ("conv2d", [IMAGE, (2, 2, 3, 3)], {"dilations": 4}, "window of 9 .* input of 8"),
        ("avg_pool2d", [IMAGE], {"kernel_shape": 2, "strides": (1, 0)}, "strides must be from 1"),
        ("max_pool2d", [IMAGE], {"kernel_shape": 2, "pads": (1, 1, 1)}, "4 whole numbers"),
        ("max_pool2d", [IMAGE], {"kernel_shape": 2.5}, "whole numbers"),
        ("max_pool2d", [(8, 8)], {"kernel_shape": 2}, "batch, channels, height, width"),
        ("conv2d", [(1, 5, 8, 8), (4, 2, 3, 3)], {"group": 2}, "divide the 5 input channels"),
        ("conv2d", [IMAGE, (3, 1, 3, 3)], {"group": 2}, "divide the 3 filters"),
        ("conv2d", [IMAGE, (4, 3, 3, 3)], {}, "takes 3 channels, but x has 2"),
        ("conv2d", [IMAGE, (4, 2, 3, 3), (3,)], {}, r"bias must be \[4\]"),
        ("fir", [(5,), (0,)], {}, "at least 1"),
    ],
)
def test_bad_input_is_named(op, shapes, values, words):
    with pytest.raises(tc.TilecoreError, match=words):
        tc.tile(op, shapes, attrs=values)


def test_pins_are_kept_or_refused_with_the_nearest_that_fit():
    pool = {"op": max_pool2d, "inputs": [(1, 4, 560, 560)], "attrs": {"kernel_shape": 3}}
    with pytest.raises(tc.TilecoreError, match="tile_h 31, tile_w 500"):
        tc.tile(**pool, config={"tile_h": 500, "tile_w": 500})
    assert tc.tile(**pool, config={"tile_h": 31, "tile_w": 500}).data.tile_shape[3:] == (31, 500)
    with pytest.raises(tc.TilecoreError, match="nearest valid setting is bm = 96"):
        tiled("window.conv2d", config={"bm": 100})
    assert_right(tiled("window.conv2d", config={"bm": 96, "l1_channels": 2, "bk0": 16}))


@pytest.mark.parametrize("strategy", ["window.pool", "window.fir", "window.conv2d"])
def test_a_wrong_size_in_the_record_fails_the_audit(strategy):
    tiling = tiled(strategy)
    free = {"tile_shape", "part_shape", "l1_channels", "l0c_copies", "n_buffer_num"}
    for name, value in attrs.asdict(tiling.data).items():
        for at in np.ndindex(np.shape(value)):
            wrong = np.array(value)
            wrong[at] = -1 if name in free else wrong[at] + 1
            assert not tc.audit(edited(tiling, **{name: wrong.tolist()})).ok, (name, at)


@pytest.mark.parametrize(
    ("op", "shapes", "values"),
    [
        ("max_pool2d", [(256, 256, 448, 448)], POOL),
        ("conv2d", [(256, 256, 56, 56), (512, 256, 3, 3)], {"pads": 1}),
        ("fir", [(10**10,), (512,)], {}),
    ],
)
def test_huge_sizes_are_audited(op, shapes, values):
    tiling = tc.tile(op, shapes, attrs=values, dtype="float16", hw="ascend910b")
    assert tiling.block_dim >= 24
    assert tc.audit(tiling).ok


@pytest.mark.parametrize("chip", BIG_CHIPS)
def test_inputs_broadcast_before_a_window(chip):
    from tilecore.operators.window import conv2d, max_pool2d

    @tc.operator
    def normed_pool(scale, x, shift, gain):
        return (
            max_pool2d(np.maximum(x * scale + shift, 0), kernel_shape=3, strides=2, pads=1) * gain
        )

    @tc.operator
    def scaled_conv(x, scale, w):
        return conv2d(x * scale, w, pads=1, group=2)

    hw = tc.hardware(chip, ub_bytes=8192, vector_cores=3)
    assert_right(tc.tile(normed_pool, [(3, 1, 1), (2, 3, 13, 21), (), (11,)], "float16", hw))
    assert_right(tc.tile(scaled_conv, [(2, 4, 9, 11), (4, 1, 11), (6, 2, 3, 3)], "float32", hw))
    assert_right(tc.tile(scaled_conv, [(2, 4, 9, 11), (), (6, 2, 3, 3)], "float32", hw))


@pytest.mark.parametrize("hw", BIG_CHIPS)
@pytest.mark.parametrize(
    ("op", "shapes", "values"),
    [
        ("max_pool2d", [(32, 64, 112, 112)], {"kernel_shape": 3, "strides": 2, "pads": 1}),
        ("avg_pool2d", [(32, 64, 112, 112)], {"kernel_shape": 3, "strides": 2, "pads": 1}),
        ("conv2d", [(32, 144, 56, 56), (144, 1, 3, 3)], {"pads": 1, "group": 144}),
        ("fir", [(64, 480000), (16,)], {}),
        ("edge", [(4096, 4096)], {}),
    ],
)
def test_large_windows_are_strict_and_their_bound_counts_the_image(op, shapes, values, hw):
    tiling = tc.tile(op, shapes, "float16", hw, values)
    assert tc.audit(tiling, strict=True).faults == ()
    estimate = tc.estimate(tiling)
    costs = tiling.hw.costs
    loading_us = 2 * np.prod(shapes[0]) / costs.hbm_gb_per_s / costs.hbm_peak_factor / 1000
    assert loading_us < estimate.bound_us < estimate.time_us


def test_the_bound_never_counts_what_no_window_covers():
    from tilecore.operators.window import MAX_POOL

    for size, taps, stride, dilation, pad in np.ndindex(9, 3, 4, 3, 3):
        size, taps, stride, dilation = size + 7, taps + 1, stride + 1, dilation + 1
        window = {"kernel_shape": (1, taps), "strides": (1, stride), "dilations": (1, dilation)}
        window |= {"pads": (0, pad, 0, pad), "ceil_mode": size % 2, "count_include_pad": False}
        places = MAX_POOL.shape((1, 1, 1, size), **window)[-1]
        under = {o * stride + t * dilation - pad for o, t in np.ndindex(places, taps)}
        covered, (counted,) = (
            len(under & set(range(size))),
            MAX_POOL.reads((1, 1, 1, size), **window),
        )
        assert counted == covered if dilation == 1 and stride <= taps else counted <= covered
