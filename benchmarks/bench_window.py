"""`check` on windows of real sizes, beside the operator's numpy reference alone."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import tilecore as tc
from benchmarks.harness import Figure, passing, side_by_side
from tilecore.operators import window

CHECK_SECONDS = 20
CASES: dict[str, tuple[Any, list[tuple[int, ...]], dict[str, Any]]] = {
    "ResNet-50's first convolution": (
        window.conv2d,
        [(1, 3, 224, 224), (64, 3, 7, 7)],
        {"strides": 2, "pads": 3},
    ),
    "ResNet-50's max-pool": (
        window.max_pool2d,
        [(1, 64, 112, 112)],
        {"kernel_shape": 3, "strides": 2, "pads": 1},
    ),
    "a depthwise 3 x 3 convolution of 144 x 56 x 56": (
        window.conv2d,
        [(1, 144, 56, 56), (144, 1, 3, 3)],
        {"pads": 1, "group": 144},
    ),
    "8192 taps over 100,000 samples": (window.fir, [(100_000,), (8192,)], {}),
    "edge of 1080 x 1920": (window.edge, [(1080, 1920)], {}),
}


def figures() -> Iterator[Figure]:
    rng = np.random.default_rng(0)
    for name, (op, shapes, values) in CASES.items():
        tiling = tc.tile(op, shapes, attrs=values, dtype="float16")
        inputs = [rng.standard_normal(shape) for shape in shapes]
        ours, plain = side_by_side(
            partial(passing, tc.check, tiling), partial(op, *inputs, **values), rounds=1
        )
        yield Figure(f"check of {name}", ours, "s", "numpy in float64", plain, CHECK_SECONDS)
