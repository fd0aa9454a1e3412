"""Functions of several launches: the time to tile them, and their estimates."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import tilecore as tc
from benchmarks.harness import Figure, seconds, tile_time


@tc.operator
def balanced(x: Any) -> Any:
    for axis in (0, 1) * 9:
        x = x / x.sum(axis, keepdims=True)
    return x


@tc.operator
def gated_layers(x: Any, w: Any) -> Any:
    for _ in range(5):
        gate, up = np.split(x @ w, 2, -1)
        x = np.tanh(gate) * up
        x = x - x.mean(0)
    return x


@tc.operator
def layer_norm_backward(dy: Any, x: Any, mean: Any, rstd: Any, w: Any) -> Any:
    n, g = (x - mean) * rstd, dy * w
    dx = rstd * (g - g.mean(-1, keepdims=True) - n * (g * n).mean(-1, keepdims=True))
    return dx, (dy * n).sum(0), dy.sum(0)


def figures() -> Iterator[Figure]:
    for op, shapes in (
        (balanced, lambda n: [(n, 300)]),
        (gated_layers, lambda n: [(n, 256), (256, 512)]),
    ):
        first = seconds(partial(tc.tile, op, shapes(999)))
        name = f"{op.name}, of {len(tc.tile(op, shapes(999)).parts)} parts"
        yield (again := tile_time(name, op, shapes, 5000))
        yield Figure(f"the first `tile`, {name}", first * 1e6, "us", "a later one", again.value)
    shapes = [(4096, 4096)] * 2 + [(4096, 1)] * 2 + [(4096,)]
    found = tc.estimate(tc.tile(layer_norm_backward, shapes, hw="ascend950"))
    name = "estimate, layer_norm_backward of (4096,4096)"
    yield Figure(name, found.time_us, "us", "its roofline", found.bound_us, 3, relative=True)
