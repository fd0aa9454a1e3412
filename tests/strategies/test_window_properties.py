"""Pooling, filtering and convolution of any geometry, against loops over each output's taps."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import tilecore as tc
from tests.support import CHIPS, assert_right
from tilecore.operators.window import avg_pool2d, conv2d, fir, max_pool2d


def places(size, taps, stride, dilation, before, after, ceil_mode=False):
    """For each output along an axis, the positions of its taps."""
    found, start, reach = [], -before, (taps - 1) * dilation + 1
    while start + reach <= size + after or (
        ceil_mode and start < size and start - stride + reach < size + after
    ):
        found.append(range(start, start + reach, dilation))
        start += stride
    return found[:-1] if ceil_mode and found and found[-1][0] >= size else found


def windows_of(x, kernel, attrs):
    return [
        places(
            x.shape[2 + axis],
            kernel[axis],
            attrs["strides"][axis],
            attrs["dilations"][axis],
            *attrs["pads"][axis::2],
            attrs.get("ceil_mode"),
        )
        for axis in (0, 1)
    ]


def pooled(x, largest, attrs):
    down, across = windows_of(x, attrs["kernel_shape"], attrs)
    (height, width), (_, _, bottom, right) = x.shape[2:], attrs["pads"]
    y = np.empty((*x.shape[:2], len(down), len(across)))
    for i, j in np.ndindex(y.shape[2:]):
        cells = [(r, c) for r in down[i] for c in across[j]]
        values = [x[:, :, r, c] for r, c in cells if 0 <= r < height and 0 <= c < width]
        padded = [1 for r, c in cells if r < height + bottom and c < width + right]
        if largest:
            y[:, :, i, j] = np.max(values, 0) if values else -np.inf
        else:
            y[:, :, i, j] = sum(values) / (
                len(padded if attrs["count_include_pad"] else values) or 1
            )
    return y


def convolved(x, w, bias, attrs):
    down, across = windows_of(x, w.shape[2:], attrs)
    y = np.zeros((len(x), len(w), len(down), len(across)))
    first = np.arange(len(w)) // (len(w) // attrs["group"]) * w.shape[1]
    seen = x[:, first[:, None] + np.arange(w.shape[1])]
    for i, j, p, q in np.ndindex(*y.shape[2:], *w.shape[2:]):
        r, c = down[i][p], across[j][q]
        if 0 <= r < x.shape[2] and 0 <= c < x.shape[3]:
            y[:, :, i, j] += (seen[..., r, c] * w[:, :, p, q]).sum(-1)
    return y if bias is None else y + bias[:, None, None]


def whole_numbers(*shapes):
    """Small enough that float16 holds every sum exactly."""
    rng = np.random.default_rng(2)
    return [None if s is None else rng.integers(-2, 3, s).astype(np.float64) for s in shapes]


def pairs(most):
    return st.tuples(st.integers(1, most), st.integers(1, most))


@st.composite
def geometries(draw, widest):
    attrs = {
        "strides": draw(pairs(3)),
        "dilations": draw(pairs(3)),
        "pads": draw(st.tuples(*[st.sampled_from([1, 0, 0, 2, 4])] * 4)),
    }
    kernel = (draw(st.integers(1, 4)), draw(st.integers(1, widest)))
    image = [
        max(1, (kernel[axis] - 1) * attrs["dilations"][axis] + 1 - sum(attrs["pads"][axis::2]))
        + draw(st.integers(0, most))
        for axis, most in enumerate((8, 30))
    ]
    return image, kernel, attrs


@st.composite
def chips(draw):
    tiny = {
        "ub_bytes": st.sampled_from([2048, 4096, 16384]),
        "l1_bytes": st.sampled_from([2048, 16384]),
        "l0a_bytes": st.sampled_from([512, 2048]),
        "l0b_bytes": st.sampled_from([1024, 4096]),
        "l0c_bytes": st.sampled_from([1024, 8192]),
    }
    changes = draw(st.fixed_dictionaries({}, optional=tiny))
    return tc.hardware(draw(st.sampled_from(CHIPS)), **changes)


cores = st.sampled_from([{}, {"max_cores": 1}, {"max_cores": 3, "tile_h": 2, "tile_w": 3}])
dtypes = st.sampled_from(["float16", "float32"])


def assert_gives(op, inputs, want, dtype, **options):
    arrays = [x.astype(dtype) for x in inputs if x is not None]
    tiling = tc.tile(op, arrays, **options)
    (got,) = tc.run(tiling, *arrays)
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want, rtol=2e-3 if dtype == "float16" else 1e-6)
    again = options | {"strategy": tiling.strategy, "config": tiling.config}
    assert tc.tile(op, arrays, **again) == tiling
    return tiling


@given(geometries(12), pairs(3), st.tuples(*[st.booleans()] * 3), dtypes, chips(), cores)
def test_pooling(geometry, planes, flags, dtype, hw, config):
    (image, kernel, attrs), (largest, ceil_mode, with_pads) = geometry, flags
    attrs |= {"kernel_shape": kernel, "ceil_mode": ceil_mode, "count_include_pad": with_pads}
    (x,) = whole_numbers((*planes, *image))
    op, want = max_pool2d if largest else avg_pool2d, pooled(x, largest, attrs)
    np.testing.assert_allclose(op(x, **attrs), want, atol=1e-12)
    assert_gives(op, [x], want, dtype, attrs=attrs, hw=hw, config=config)


@given(
    geometries(10),
    st.tuples(st.integers(1, 3), st.integers(1, 3), st.integers(1, 7), st.sampled_from([1, 2, 19])),
    st.booleans(),
    dtypes,
    chips(),
    cores,
)
def test_convolution(geometry, counts, biased, dtype, hw, config):
    (image, kernel, attrs), (batch, group, channels, filters) = geometry, counts
    attrs["group"] = group
    inputs = whole_numbers(
        (batch, group * channels, *image),
        (group * filters, channels, *kernel),
        (group * filters,) if biased else None,
    )
    want = convolved(*inputs, attrs)
    assert np.array_equal(conv2d(*inputs, **attrs), want)
    assert_gives(conv2d, inputs, want, dtype, attrs=attrs, hw=hw, config=config)


@given(
    st.lists(st.integers(1, 3), max_size=4),
    st.integers(1, 300),
    st.integers(1, 9) | st.integers(100, 400),
    st.sampled_from(["float16", "float32", "int32", "complex64"]),
    chips(),
    cores,
)
def test_filtering(rows, length, count, dtype, hw, config):
    x, taps = whole_numbers((*rows, length), (count,))
    want = np.stack([x[..., n::-1][..., :count] @ taps[: n + 1] for n in range(length)], -1)
    assert np.array_equal(fir(x, taps), want)
    assert_gives(fir, [x, taps], want, dtype, hw=hw, config=config)


@given(
    geometries(3),
    st.sampled_from(["pool", "depthwise", "grouped"]),
    st.tuples(*[st.booleans()] * 4),
    dtypes,
    chips(),
    cores,
)
def test_an_epilogue_fuses_whatever_its_operand_broadcasts_along(
    geometry, kind, kept, dtype, hw, config
):
    image, kernel, attrs = geometry
    group = 2 if kind == "grouped" else 6

    def slid(x, w, bias):
        if kind == "pool":
            return avg_pool2d(np.abs(x) + 1, kernel_shape=kernel, **attrs)
        return conv2d(x, w, bias, group=group, **attrs)

    @tc.operator
    def block(x, w, bias, other, scale):
        y = slid(x, w, bias) * scale + other
        return np.maximum(y, 0), y > 1

    shapes = [(2, 6, *image), (6, 6 // group, *kernel), (6,)]
    full = slid(*whole_numbers(*shapes)).shape
    other = [size if keep else 1 for size, keep in zip(full, kept)]
    hw = tc.hardware(hw, ub_bytes=max(hw.ub_bytes, 4096))
    assert_right(tc.tile(block, [*shapes, other, ()], dtype=dtype, hw=hw, config=config))
