"""Random views, on random chips and tiles: the values are numpy's, and the audit finds nothing."""

import numpy as np
import pytest

import tilecore as tc
from tests.support import CHIPS, assert_right

DTYPES = ["int8", "float16", "int32", "float32", "int64"]
SIZES = [1, 2, 2, 3, 4, 5, 7, 16, 33, 70]


def random_view(rng, shape):
    """A function that shows an array of some other shape in this one, and that other shape."""
    order = rng.permutation(len(shape)) if rng.random() < 0.5 else np.arange(len(shape))
    parts, source = [], []
    for axis in order:
        step = int(rng.choice([1, 1, 1, 1, -1, 2, 3, -2, 19] if shape[axis] < 9 else [1, 1, -1, 2]))
        before, after = map(int, rng.choice([0, 0, 0, 1, 5], 2))
        span = (shape[axis] - 1) * abs(step) + 1 if rng.random() < 0.85 else 1
        parts.append((slice(before, before + span), slice(None, None, step)))
        source.append(before + span + after)
    box, steps = zip(*parts)
    back = np.argsort(order).tolist()
    return lambda x: np.broadcast_to(x[box][steps].transpose(back), shape), tuple(source)


def random_call(rng):
    while True:
        shape = tuple(map(int, rng.choice(SIZES, rng.integers(1, 5))))
        (first, x_shape), (second, y_shape) = (random_view(rng, shape) for _ in range(2))
        if max(np.prod(x_shape), np.prod(y_shape)) < 40_000 and np.prod(shape) < 4000:
            break
    kind, axis = rng.integers(6), int(rng.integers(len(shape)))

    def function(x, y):
        a, b = first(x), second(y)
        if kind == 0:
            return a, b[..., ::2]
        if kind == 1:
            return np.stack([a, np.maximum(a, b), b], -1)
        if kind == 2:
            return np.concatenate([a, np.flip(b, axis), a + b], axis)
        if kind == 3:
            return np.stack([np.stack([a, b], -1), np.stack([b, -a], -1)], axis)
        if kind == 4:
            return np.roll(a, 1, axis) - b, a > b
        return (a - b).repeat(2, axis), x.reshape(-1)[1:] + x.reshape(-1)[:-1]

    return function, [x_shape, y_shape]


@pytest.mark.parametrize("seed", range(60))
def test_random_views(seed):
    rng = np.random.default_rng(seed)
    function, shapes = random_call(rng)
    dtype, hw = str(rng.choice(DTYPES)), CHIPS[seed % len(CHIPS)]
    config = {"max_cores": int(rng.choice([1, 3, 64])), "n_buffer_num": int(rng.integers(1, 3))}
    if seed % 3:
        config["tile_elements"] = int(rng.choice([9, 40, 150, 700]))
    tiling = tc.tile(tc.operator(function), shapes, dtype, hw, config=config, strategy="view")
    arrays = [rng.integers(-60, 60, shape).astype(dtype) for shape in shapes]
    assert_right(tiling, arrays)
    if dtype not in ("int8", "int64"):  # on which the chips lack arithmetic
        assert tc.audit(tiling, strict=True).ok
    wanted = function(*arrays)
    for got, want in zip(tc.run(tiling, *arrays), wanted if type(wanted) is tuple else [wanted]):
        np.testing.assert_array_equal(got, want, strict=True)
